"""Loads what `run.policy` names: a bundled policy, a run, a checkpoint, demonstrations, a baseline or new weights."""

import inspect
from pathlib import Path
from typing import Any

from ros_rl.affordance.baselines import heuristic_values, uniform_values
from ros_rl.affordance.grasps.learner import GraspLearner
from ros_rl.affordance.grasps.network import GraspNetwork, grasp_network
from ros_rl.affordance.grasps.policy import GraspPolicy
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.networks import check_class_confirmed, create_network
from ros_rl.affordance.policy import AffordancePolicy, q_function_of
from ros_rl.affordance.supervised import SupervisedLearner
from ros_rl.affordance.user_policy import Policy, UserPolicyAdapter, UserPolicyLearner
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import ARRANGE_TASK, GRASP_NETWORK, PLACEMENT_NETWORK, TASKS
from ros_rl.core.plugins import load_plugin
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import check_signature, import_class, is_class_name
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.model_paths import BUILT_IN_POLICIES, resolve_model
from ros_rl.store.run import POLICY
from ros_rl.store.tensor_files import IMITATION_FORMAT

AnyLearner = QLearner | SupervisedLearner[Any] | UserPolicyLearner
_BUNDLED_FOLDER = Path(__file__).parent / "bundled"
_OTHER_POLICIES = (*BUILT_IN_POLICIES[1:], "module:Class")
_BASELINES = ("random", "heuristic", "antipodal", "template")


def load_policy(settings: Settings) -> AffordancePolicy:
    """Return the policy that `run.policy` names.

    That is `bundled`, `bundled:TASK`, `bundled:grasp`, `scratch`, `random`, `heuristic`, `antipodal`, `template`, a run
    folder, a checkpoint, or a file of `ros-rl imitate`.
    It may also be a class of the user's own, as module:Class.
    `random` acts without Q smoothing and edge weighting, so that it is uniform inside the masks.

    Raises:
        RosRlError: If it cannot be read, or was made for another task or resolution.
    """
    if settings.run.policy == "random":
        return AffordancePolicy(settings.updated({"learner.tolerance_m": 0}), uniform_values)
    if settings.run.policy == "heuristic":
        return AffordancePolicy(settings, heuristic_values)
    if settings.run.policy == "antipodal":
        return GraspPolicy(settings)
    if settings.run.policy == "template":
        return _arrange_policy(settings, None)
    if is_class_name(settings.run.policy):
        return UserPolicyAdapter(settings, _user_policy(settings, None)[1])
    if IMITATION_FORMAT.matches(path := Path(settings.run.policy).expanduser()):
        imitation: AffordancePolicy = load_plugin("imitation policy")(settings, path)
        return imitation
    checkpoint = _named_checkpoint(settings)
    if checkpoint:
        return policy_of(settings, checkpoint)
    if settings.task.name == ARRANGE_TASK:  # Its untrained network acts as the baseline does.
        return _arrange_policy(settings, None)
    if settings.network.name == GRASP_NETWORK:
        return GraspPolicy(settings, grasp_network(settings.run.seed))
    return AffordancePolicy(settings, q_function_of(create_network(settings)))


def load_grasp_policy(settings: Settings) -> GraspPolicy:
    """Return the policy that `run.policy` names, for the task `clear`. Raise RosRlError unless it ranks grasps."""
    settings = settings.updated({"task.name": "clear", "task.colors": ""})
    if settings.run.policy == "scratch":
        settings = settings.updated({"network.name": GRASP_NETWORK})
    if not isinstance(policy := load_policy(settings), GraspPolicy):
        raise RosRlError(
            f"The policy '{settings.run.policy}' gives no grasps with a width and a score. Use bundled, antipodal, or "
            "weights of the grasp network."
        )
    return policy


def policy_of(settings: Settings, checkpoint: Checkpoint) -> AffordancePolicy:
    """Return the policy that acts with a checkpoint's weights."""
    if checkpoint.network == GRASP_NETWORK:
        return GraspPolicy(settings, grasp_network(0, checkpoint))
    if checkpoint.network == PLACEMENT_NETWORK:
        return _arrange_policy(settings, checkpoint)
    if _is_of_user_policy(settings, checkpoint):
        adapter = UserPolicyAdapter(settings, _user_policy(settings, checkpoint)[1])
        adapter.load(checkpoint)
        return adapter
    return AffordancePolicy.from_checkpoint(settings, checkpoint)


def learner_of(settings: Settings, start: Checkpoint | None) -> AnyLearner:
    """Return the learner for a checkpoint's network, or without one for what the settings name."""
    if _is_of_user_policy(settings, start):
        return UserPolicyLearner(settings, *_user_policy(settings, start), start)
    if settings.task.name == ARRANGE_TASK:
        learner: AnyLearner = load_plugin("arrange learner")(settings, start)
        return learner
    if (start.network if start else settings.network.name) != GRASP_NETWORK:
        return QLearner(settings, start)
    if settings.network.name not in (GRASP_NETWORK, Settings().network.name):
        raise RosRlError(f"The policy has network.name grasp, not {settings.network.name}. Leave that setting out.")
    GraspPolicy(settings)  # It refuses a task that places.
    return GraspLearner(settings, start)


def starting_checkpoint(settings: Settings) -> Checkpoint | None:
    """Return the weights that learning starts from, or None for `scratch`. Training may start from another task's."""
    if settings.run.policy in _BASELINES:
        raise RosRlError(
            f"The policy '{settings.run.policy}' has no weights to train. Evaluate it, or train from 'scratch'."
        )
    checkpoint = _named_checkpoint(settings)
    if checkpoint and checkpoint.network not in (GRASP_NETWORK, PLACEMENT_NETWORK):  # Those work at any resolution.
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


def bundled_grasp_network() -> GraspNetwork:
    """Return the pretrained grasp network for parallel jaws."""
    return grasp_network(0, Checkpoint.read(_BUNDLED_FOLDER / f"{GRASP_NETWORK}.safetensors"))


def _arrange_policy(settings: Settings, checkpoint: Checkpoint | None) -> AffordancePolicy:
    policy: AffordancePolicy = load_plugin("arrange policy")(settings)
    if checkpoint:
        policy.load(checkpoint)
    return policy


def _is_of_user_policy(settings: Settings, checkpoint: Checkpoint | None) -> bool:
    if checkpoint is None:
        return is_class_name(settings.run.policy)
    check_class_confirmed(checkpoint, settings)
    return is_class_name(checkpoint.network) and issubclass(import_class(checkpoint.network, "network"), Policy)


def _user_policy(settings: Settings, checkpoint: Checkpoint | None) -> tuple[str, Policy]:
    """Return a new instance of the class of `run.policy`, or of a checkpoint's, which the caller has confirmed."""
    found = import_class(name := checkpoint.network if checkpoint else settings.run.policy, "policy")
    if not issubclass(found, Policy) or inspect.isabstract(found):
        raise RosRlError(f"'{name}' is not a policy. Derive it from ros_rl.Policy, and give it a `choose` method.")
    check_signature(found, 1, name, "__init__(self, settings=None)")
    return name, found(settings)


def _named_checkpoint(settings: Settings) -> Checkpoint | None:
    name = settings.run.policy
    if name == "scratch" or is_class_name(name):
        return None
    bundled = name == "bundled" or name.startswith("bundled:")
    task = (bundled and name.partition(":")[2]) or settings.task.name
    if name == "bundled" and task == "clear":
        task = GRASP_NETWORK
    if bundled and task not in (*TASKS, ARRANGE_TASK, GRASP_NETWORK):
        raise RosRlError(
            f"No policy is bundled for the task '{task}'. Train one from scratch, or from bundled:TASK with one of "
            f"{', '.join(TASKS)}."
        )
    if task == GRASP_NETWORK and settings.gripper.is_suction:
        task = "suction"
    path = resolve_model(
        "bundled" if bundled else name, _BUNDLED_FOLDER / f"{task}.safetensors", "The policy", _OTHER_POLICIES
    )
    if IMITATION_FORMAT.matches(path):
        raise RosRlError(
            f"'{name}' is an imitation policy, and has no weights of its own. Evaluate it, or train with --demos."
        )
    checkpoint = Checkpoint.read(path / POLICY if path.is_dir() else path)
    if ARRANGE_TASK in (checkpoint.task, settings.task.name) and not is_class_name(checkpoint.network):
        checkpoint.check_fits(settings.task.name, checkpoint.resolution_m)  # No other task has a network like its own.
    if checkpoint.network == GRASP_NETWORK:
        kinds = {True: "a suction cup", False: "a parallel-jaw gripper"}
        if (suction := checkpoint.settings.get("gripper.model") == "suction") != settings.gripper.is_suction:
            raise RosRlError(
                f"The policy '{name}' is for {kinds[suction]}, not {kinds[not suction]}. Check gripper.model."
            )
    heeds_colors = checkpoint.network == GRASP_NETWORK or checkpoint.settings.get("task.colors")
    if settings.task.colors and not heeds_colors and settings.run.mode != "train":
        raise RosRlError(f"The policy '{name}' never learned to heed colours. Train one with task.colors set.")
    return checkpoint
