"""Loads what `run.policy` names: a bundled policy, a run, a checkpoint, demonstrations, a baseline or new weights."""

from pathlib import Path

from ros_rl.affordance.baselines import heuristic_values, uniform_values
from ros_rl.affordance.networks import create_network
from ros_rl.affordance.policy import AffordancePolicy, q_function_of
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.plugins import load_plugin
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.model_paths import BUILT_IN_POLICIES, resolve_model
from ros_rl.store.run import POLICY
from ros_rl.store.tensor_files import IMITATION_FORMAT

_BUNDLED_FOLDER = Path(__file__).parent / "bundled"
_BASELINES = ("random", "heuristic")


def load_policy(settings: Settings) -> AffordancePolicy:
    """Return the policy that `run.policy` names.

    That is `bundled`, `bundled:TASK`, `scratch`, `random`, `heuristic`, a run folder, a checkpoint, or a file of
    `ros-rl imitate`. `random` acts without Q smoothing and edge weighting, so that it is uniform inside the masks.

    Raises:
        RosRlError: If it cannot be read, or was made for another task or resolution.
    """
    if settings.run.policy == "random":
        return AffordancePolicy(settings.updated({"learner.tolerance_m": 0}), uniform_values)
    if settings.run.policy == "heuristic":
        return AffordancePolicy(settings, heuristic_values)
    if IMITATION_FORMAT.matches(path := Path(settings.run.policy).expanduser()):
        imitation: AffordancePolicy = load_plugin("imitation policy")(settings, path)
        return imitation
    checkpoint = _named_checkpoint(settings)
    if checkpoint is None:
        return AffordancePolicy(settings, q_function_of(create_network(settings)))
    return AffordancePolicy.from_checkpoint(settings, checkpoint)


def starting_checkpoint(settings: Settings) -> Checkpoint | None:
    """Return the weights that learning starts from, or None for `scratch`. Training may start from another task's."""
    if settings.run.policy in _BASELINES:
        raise RosRlError(
            f"The policy '{settings.run.policy}' has no weights to train. Evaluate it, or train from 'scratch'."
        )
    checkpoint = _named_checkpoint(settings)
    if checkpoint:
        task = checkpoint.task if settings.run.mode == "train" else settings.task.name
        checkpoint.check_fits(task, settings.workspace.resolution_m)
    return checkpoint


def checkpoint_named(name: str, settings: Settings) -> Checkpoint:
    """Return the checkpoint of a policy that is named as in `run.policy`, whichever task it was trained for."""
    checkpoint = _named_checkpoint(settings.updated({"run.policy": name, "task.colors": ""}))
    if checkpoint is None:
        raise RosRlError("Untrained weights are of no use here. Name a run folder, a checkpoint or bundled:TASK.")
    checkpoint.check_fits(checkpoint.task, settings.workspace.resolution_m)
    return checkpoint


def _named_checkpoint(settings: Settings) -> Checkpoint | None:
    name = settings.run.policy
    if name == "scratch":
        return None
    bundled = name == "bundled" or name.startswith("bundled:")
    task = (bundled and name.partition(":")[2]) or settings.task.name
    if bundled and task not in TASKS:
        raise RosRlError(
            f"No policy is bundled for the task '{task}'. Train one from scratch, or from bundled:TASK with one of "
            f"{', '.join(TASKS)}."
        )
    path = resolve_model(
        "bundled" if bundled else name, _BUNDLED_FOLDER / f"{task}.safetensors", "The policy", BUILT_IN_POLICIES[1:]
    )
    if IMITATION_FORMAT.matches(path):
        raise RosRlError(
            f"'{name}' is an imitation policy, and has no weights of its own. Evaluate it, or train with --demos."
        )
    checkpoint = Checkpoint.read(path / POLICY if path.is_dir() else path)
    if settings.task.colors and not checkpoint.settings.get("task.colors") and settings.run.mode != "train":
        raise RosRlError(f"The policy '{name}' never learned to heed colours. Train one with task.colors set.")
    return checkpoint
