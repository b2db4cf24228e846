"""What `run.policy` names: a bundled policy, a run, a checkpoint, a baseline or fresh weights."""

from functools import partial
from pathlib import Path

from ros_rl.affordance.baselines import heuristic_values, uniform_values
from ros_rl.affordance.network import ValueNetwork
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import POLICY
from ros_rl.tasks import make_task

_BUNDLED = Path(__file__).parent / "bundled"
_BASELINES = ("random", "heuristic")


def load_policy(settings: Settings) -> AffordancePolicy:
    if settings.run.policy == "random":
        return AffordancePolicy(settings.updated({"learner.tolerance_m": 0}), uniform_values)
    if settings.run.policy == "heuristic":
        return AffordancePolicy(settings, partial(heuristic_values, builds=make_task(settings).places))
    checkpoint = starting_checkpoint(settings)
    if checkpoint is None:
        return AffordancePolicy(settings, ValueNetwork.untrained(settings.run.seed).values)
    return AffordancePolicy.from_checkpoint(settings, checkpoint)


def starting_checkpoint(settings: Settings) -> Checkpoint | None:
    """The weights that `run.policy` names; None for `scratch`."""
    name = settings.run.policy
    if name == "scratch":
        return None
    if name in _BASELINES:
        raise RosRlError(f"The policy '{name}' has no weights to train. Evaluate it, or train from 'scratch'.")
    path = _BUNDLED / f"{settings.task.name}.safetensors" if name == "bundled" else Path(name).expanduser()
    if not path.exists():
        raise RosRlError(
            f"There is no policy '{name}'. Name a run folder, a checkpoint, bundled, scratch, random or heuristic."
        )
    checkpoint = Checkpoint.read(path / POLICY if path.is_dir() else path)
    checkpoint.check_fits(settings.task.name, settings.workspace.resolution_m)
    return checkpoint
