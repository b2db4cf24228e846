"""The settings that a policy was trained with, from which an evaluation inherits the task and the scene."""

from collections.abc import Mapping
from contextlib import suppress

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.settings import Settings
from ros_rl.core.settings_base import SettingValue
from ros_rl.core.user_classes import is_class_name
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.model_paths import BUILT_IN_POLICIES
from ros_rl.store.run import Run

_TASK_PREFIXES = ("task.", "workspace.resolution_m")
_SCENE_PREFIXES = ("sim.", "tote.", "skills.", "primitives.")
_WORKCELL_PREFIXES = (
    "workspace.",
    "robot.",
    "gripper.",
    "camera",
    "safety.keep_out",
    "safety.tall_m",
    "safety.force_limit_n",
)
_ARM_SETTINGS = ("robot.model", "robot.side", "robot.urdf")
# Each of these changes other settings' defaults.
_DEVICE_SETTINGS = (*_ARM_SETTINGS, "robot.joint_prefix", "robot.force_from", "gripper.model")
_OBJECT_SETTINGS = ("sim.scenes", "sim.blocks", "sim.objects", "sim.mesh_unit")
# If the user gives any of these, the run's own objects are not inherited.
_OBJECT_OVERRIDES = ("sim.scenes", "sim.blocks", "sim.objects", "task.eval_packs")
# A real table's background does not belong on the simulator's flat one.
_NEVER_INHERITED = ("camera.background", "sim.film", "sim.view", "sim.board", "skills.name")
_CALIBRATION_SUFFIXES = (".pose", ".camera_pose", ".kinematics")


def stored_settings(policy: str) -> dict[str, SettingValue]:
    """Return the settings of the run or checkpoint that `run.policy` names; an empty dict for any other policy."""
    if policy in BUILT_IN_POLICIES:
        return {}
    # Errors are left to the code that loads the policy.
    with suppress(OSError, RosRlError):
        if (path := expand_home(policy)).is_dir():
            with Run(path) as run:
                return run.settings
        return Checkpoint.read(path).settings
    return {}


def inherited_settings(
    stored: Mapping[str, SettingValue], given: Mapping[str, object], scene: bool
) -> dict[str, SettingValue]:
    """Return the stored settings that the user has not overridden, and that differ from the defaults.

    The workcell is not inherited if the user chose another arm, nor the objects if the user chose others. A calibration
    file that is not on this machine is left out, since the simulated camera and arm work without one.

    Args:
        stored: By dotted name, as `stored_settings` returns them.
        given: What the user has set, in any way.
        scene: Whether to inherit the scene and the workcell as well as the task.
    """
    defaults = Settings().flat()
    same_arm = all(str(given[name]) == stored.get(name) for name in _ARM_SETTINGS if name in given)
    prefixes: tuple[str, ...] = _TASK_PREFIXES
    if scene:
        prefixes += _SCENE_PREFIXES
    if scene and same_arm:
        prefixes += _WORKCELL_PREFIXES
    dropped: tuple[str, ...] = _NEVER_INHERITED
    if any(name in given for name in _OBJECT_OVERRIDES):
        dropped += _OBJECT_SETTINGS
    if "task.goal" in given:  # Another goal has other objects.
        dropped += _OBJECT_SETTINGS
    if "task.eval_objects" in given:  # It asks for a heap, which is still drawn from the run's objects.
        dropped += ("sim.scenes", "sim.blocks")
    kept = {
        name: value
        for name, value in stored.items()
        if name in defaults and name.startswith(prefixes) and name not in dropped
        if not (name == "task.name" and is_class_name(value))  # A stored file never causes an import.
        if not (value and name.endswith(_CALIBRATION_SUFFIXES) and not expand_home(str(value)).exists())
    }
    devices = {name: value for name, value in kept.items() if name in _DEVICE_SETTINGS or name.endswith(".preset")}
    device_defaults = Settings().updated(devices).flat()
    return {
        name: value
        for name, value in kept.items()
        if name not in given and value != (defaults if name in devices else device_defaults)[name]
    }
