"""Selection of the kinematic model for the configured arm."""

from functools import lru_cache

from ros_rl.core.errors import RosRlError
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.robots.baxter import BaxterKinematics
from ros_rl.robots.kinematics import Kinematics
from ros_rl.robots.ur import UrKinematics
from ros_rl.robots.urdf.arm import UrdfKinematics


@lru_cache(maxsize=8)
def kinematics_of(robot: RobotSettings) -> Kinematics:
    """Return the kinematic model of the arm that the settings describe. It is cached."""
    if robot.model == "baxter":
        return BaxterKinematics(robot)
    if robot.arm_mount:
        raise RosRlError(f"robot.arm_mount is for Baxter. Leave it empty for a {robot.model}.")
    return UrdfKinematics(robot) if robot.urdf else UrKinematics(robot)
