"""The force limit of an arm without a force-torque sensor, from the efforts in its joint states."""

import math
from collections import deque
from typing import Any

import numpy as np

from ros_rl.conversions.stamps import seconds
from ros_rl.core.check_result import CheckResult
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.drivers.wrench import ForceMonitor
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.efforts import ForceEstimator

_MIN_PERIOD_S = 0.007  # A Franka's states come at 1 kHz, and an estimate for each would take a third of a core.
_MAX_PERIOD_S = 0.04  # At 0.08 m/s the tool moves 3 mm in this time.
_RATE_SAMPLES = 10
_MAX_OFFSET_N = 60.0  # The weight of a heavy gripper, and the joints' friction.


class EffortMonitor(ForceMonitor):
    """A `ForceMonitor` whose readings are estimated from the joint torques."""

    def __init__(self, node: BaseNode, joints: JointStateMonitor) -> None:
        self._estimator = ForceEstimator(kinematics_of(node.settings.robot))
        self._state: dict[str, tuple[float, float]] = {}  # The position and the effort of each joint.
        self._stamps_s = deque[float](maxlen=_RATE_SAMPLES)
        self._offset_n = 0.0
        super().__init__(node, joints)

    def check_readiness(self) -> CheckResult:
        """Also check that the efforts come often, and are the torques that the URDF's masses would cause."""
        if not (result := super().check_readiness()).ready or not self._topic:
            return result
        self._stamps_s.clear()
        self._node.try_wait(lambda: len(self._stamps_s) == _RATE_SAMPLES, self._node.settings.robot.timeout_s)
        period_s = float(np.median(np.diff(stamps_s))) if len(stamps_s := list(self._stamps_s)) > 1 else math.inf
        if period_s > _MAX_PERIOD_S and not self._node.settings.safety.simulated:  # An idle simulator slows down.
            problem = f"come at {1 / period_s:.0f} Hz, too seldom for the force limit. Raise that to 25 Hz or more."
        elif self._offset_n > _MAX_OFFSET_N:
            problem = (
                f"differ from the arm's weight by {self._offset_n:.0f} N at the tool. Check that it touches nothing, "
                "and that they are torques in N m with gravity included, as a UR's are not."
            )
        else:
            return CheckResult(result.name, True, f"{result.message} It is estimated from the joint efforts.")
        return CheckResult(result.name, False, f"The efforts on '{self._topic}' {problem}")

    def _subscribe(self, msg_type: Any) -> str:
        self._joints.listeners.append(self._on_joint_state)
        return self._joints.topic

    def _silence_reason(self) -> str:
        return (
            f"'{self._topic}' has no fresh efforts of the arm's joints, so the force limit cannot work. Check that the "
            "driver reports them, or give robot.wrench_topic and set robot.force_from to wrench."
        )

    def _on_joint_state(self, message: Any) -> None:
        self._state |= zip(message.name, zip(message.position, message.effort, strict=False), strict=False)
        names, stamp_s = self._joints.arm_names, seconds(message.header.stamp)
        if not message.effort or names[-1] not in message.name or 0 < stamp_s - self._stamp_s < _MIN_PERIOD_S:
            return
        joints_rad, torques_nm = np.transpose([self._state.get(name, (math.nan, math.nan)) for name in names])
        if np.isfinite(joints_rad + torques_nm).all() and torques_nm.any():  # Mock hardware reports zeros.
            x_n, y_n, z_n = self._estimator.force_n(joints_rad, torques_nm).tolist()
            self._offset_n = math.hypot(x_n, y_n, z_n)
            self._stamps_s.append(stamp_s)
            self._on_force(stamp_s, (x_n, y_n, z_n))
