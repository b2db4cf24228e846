"""The check that the arm is parked, for commands that treat whatever the cameras see as the table."""

import math

from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.robots.arms import kinematics_of

_HOME_TOLERANCE_M = 0.02  # Baxter settles up to a centimetre from its goal.


class ParkedCheck:
    """Checks the arm's pose from the driver's joint states, so it needs no executor and moves nothing."""

    def __init__(self, node: BaseNode) -> None:
        self._robot = node.settings.robot
        self._kinematics = kinematics_of(self._robot)
        self._joints = JointStateMonitor(node)

    def require(self) -> None:
        """Raise unless fresh joint states put the fingertips at home."""
        tool_m = self._kinematics.forward(self._joints.positions(self._joints.arm_names))[:3, 3]
        if (distance_m := math.dist(tool_m, self._robot.home_m)) > _HOME_TOLERANCE_M:
            raise RosRlError(
                f"The arm is not parked: its fingertips are {distance_m * 1000:.0f} mm from home, so it could be taken "
                "for part of the table. Run `ros-rl operate park`, and give this command the launch's cell file."
            )
