"""The settings that a policy was trained with, of which an evaluation takes over the task and the scene."""

from collections.abc import Mapping
from contextlib import suppress

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import home_expanded
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import Value
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.model_paths import BUILT_IN_POLICIES
from ros_rl.store.run import Run

_TASK = ("task.", "workspace.resolution_m")
_SCENE = ("sim.", "skills.", "primitives.")
_WORKCELL = ("workspace.", "robot.", "gripper.", "camera", "safety.keep_out", "safety.tall_m", "safety.force_limit_n")
_DEVICES = ("robot.model", "robot.side", "robot.joint_prefix", "gripper.model")  # Each brings defaults of its own.
_OBJECTS = ("sim.scenes", "sim.blocks")
_OTHER_OBJECTS = (*_OBJECTS, "task.eval_objects", "task.eval_packs")
# A real table's background does not belong on the simulator's flat one.
_NEVER = ("camera.background", "sim.film", "sim.board", "skills.name")
_CALIBRATIONS = (".pose", ".kinematics")


def stored_settings(policy: str) -> dict[str, Value]:
    """Return the settings of the run or checkpoint that `run.policy` names; none for any other policy."""
    if policy in BUILT_IN_POLICIES:
        return {}
    # Whatever loads the policy says what is wrong with it.
    with suppress(OSError, RosRlError):
        if (path := home_expanded(policy)).is_dir():
            with Run(path) as run:
                return run.settings
        return Checkpoint.read(path).settings
    return {}


def inherited_settings(stored: Mapping[str, Value], given: Mapping[str, object], scene: bool) -> dict[str, Value]:
    """Return those of the stored settings that still hold beside the given ones, and are not the defaults.

    Another arm brings its own workcell, and other objects replace the run's. A calibration file that is not on this
    machine is left out, since the simulator has a camera and an arm without one.

    Args:
        stored: By dotted name, as `stored_settings` returns them.
        given: What the user has set, in any way.
        scene: Whether to take the scene and the workcell too, or the task alone.
    """
    known = Settings().flat()
    same_arm = all(str(given[name]) == stored.get(name) for name in _DEVICES[:2] if name in given)
    prefixes = (*_TASK, *(_SCENE if scene else ()), *(_WORKCELL if scene and same_arm else ()))
    dropped = (*_NEVER, *(_OBJECTS if any(name in given for name in _OTHER_OBJECTS) else ()))
    kept = {
        name: value
        for name, value in stored.items()
        if name in known and name.startswith(prefixes) and name not in dropped
        if not (value and name.endswith(_CALIBRATIONS) and not home_expanded(str(value)).exists())
    }
    devices = {name: value for name, value in kept.items() if name in _DEVICES or name.endswith(".preset")}
    defaults = Settings().updated(devices).flat()
    return {
        name: value
        for name, value in kept.items()
        if name not in given and value != (known if name in devices else defaults)[name]
    }
