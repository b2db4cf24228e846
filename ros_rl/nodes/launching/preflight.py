"""The checks of a launch's settings that are made before any of its nodes starts."""

from collections.abc import Mapping
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.robot_settings import DESCRIPTION_TOPIC
from ros_rl.core.settings import Settings
from ros_rl.nodes.launching.query import SETTINGS_FILE_VARIABLE

ROBOTS_VARIABLE = "ROS_RL_ROBOTS"  # The models that a launch file is for; unset or empty for any.
_LAUNCH_FILES = {"baxter": "baxter", "urdf": "arm"}


def check_launch(environment: Mapping[str, str], parameters: Mapping[str, object]) -> None:
    """Raise RosRlError for a bad setting, another robot's cell file, or a calibration file that cannot be read."""
    settings = Settings().updated(parameters)
    robots = environment.get(ROBOTS_VARIABLE, "").split()
    if robots and (model := settings.robot.model) not in robots:
        raise RosRlError(
            f"The cell file '{environment.get(SETTINGS_FILE_VARIABLE)}' has robot.model {model}, but this launch file "
            f"is for {' or '.join(robots)}. Use {_LAUNCH_FILES.get(model, 'ur5')}.launch.xml, or correct it."
        )
    if "safety.simulated" in parameters:  # Only a workcell's launch gives it. A hub's host need not have the files.
        _read_named_files(settings)


def _read_named_files(settings: Settings) -> None:
    """Read each file that the settings name. The imports are late, since every node waits for this check."""
    for camera in settings.cameras:
        if camera.pose:
            from ros_rl.store.pose_files import read_mount

            read_mount(Path(camera.pose).expanduser())
    if settings.camera.background:
        from ros_rl.store.heightmap_file import read_background

        read_background(settings)
    if settings.robot.urdf == DESCRIPTION_TOPIC and not settings.safety.simulated:
        return
    if settings.robot.kinematics or settings.robot.urdf:
        from ros_rl.robots.arms import kinematics_of

        kinematics_of(settings.robot)
