"""A UR arm: a trajectory controller, with the safety mode, the program and the speed scaling of UR's driver."""

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import Interlock
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.drivers.trajectory_arm import TrajectoryArm
from ros_rl.nodes.drivers.ur_status import UrStatus

_FULL_SPEED_SCALING = 0.99


class UrArm(TrajectoryArm):
    """The `Arm` protocol for any arm that Universal Robots' driver runs."""

    _if_inactive = "Play the External Control program."

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._status = UrStatus(node, interlock)

    def check_readiness(self) -> list[CheckResult]:
        """Check the trajectory controller, the robot's status and the force limit."""
        controller, force_limit = super().check_readiness()
        if controller.ready and (mismatch := self._speed_mismatch()):
            controller = CheckResult(controller.name, False, mismatch)
        return [controller, self._status.check_readiness(), force_limit]

    def _speed_scaling(self) -> float:
        return self._status.speed_scaling

    def _check_speed(self) -> None:
        if mismatch := self._speed_mismatch():
            raise MotionError(mismatch)

    def _speed_mismatch(self) -> str:
        """Describe the fault if the arm is slowed and its controller is not, since it would leave the checked path."""
        if self._controller.scales_speed or self._status.speed_scaling >= _FULL_SPEED_SCALING:
            return ""
        return (
            f"The arm is at {self._status.speed_scaling:.0%} speed, but '{self._controller.client.name}' has no speed "
            "scaling. Activate scaled_joint_trajectory_controller instead, or set the speed slider to 100%."
        )
