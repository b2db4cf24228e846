"""The arm and the gripper that the settings name, and the checks that must pass before they are enabled."""

import math
import os
import socket
import time
from typing import TYPE_CHECKING, Any

from std_msgs.msg import String

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, RosRlError
from ros_rl.core.poses import pose_difference
from ros_rl.core.real_workcell import check_cell_file, check_tool_length
from ros_rl.core.settings import Settings
from ros_rl.execution.reach import check_reach
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import GripperDriver, Interlock
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.transforms import TransformListener
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.baxter import mount_frame, mount_setting

if TYPE_CHECKING:
    from ros_rl.nodes.drivers.baxter import BaxterArm
    from ros_rl.nodes.drivers.trajectory_arm import TrajectoryArm

_REST_WINDOW_S = 0.3
_REST_TOLERANCE_RAD = 0.002
_TF_TOLERANCE_RAD = 0.01
_CLAIM_PERIOD_S = 0.2
_CLAIM_LISTEN_S = 1.5  # How long another executor's claim is waited for.


class RobotDrivers:
    """The clients of one robot's arm and gripper, with the joint states and the interlock that they share."""

    arm: "TrajectoryArm | BaxterArm"
    gripper: GripperDriver

    def __init__(self, node: BaseNode, transforms: TransformListener) -> None:
        self._node = node
        self._transforms = transforms
        self.interlock = Interlock()
        self.joints = JointStateMonitor(node, self.interlock.trip)
        shared = node, self.joints, self.interlock
        # The imports are late, since a host may have only its own robot's message packages.
        if node.settings.robot.model == "baxter":
            from ros_rl.nodes.drivers import baxter, baxter_bridge, baxter_gripper

            bridge = baxter_bridge.BaxterBridge(node)
            self.arm = baxter.BaxterArm(*shared, bridge)
            self.gripper = baxter_gripper.BaxterGripper(*shared, bridge)
        else:
            self.arm = _arm_type(node.settings)(*shared)
            self.gripper = _gripper_type(node.settings)(*shared)
        self._claim_topic = f"{self.arm.command_name}_executors"
        self._claims: dict[str, float] = {}  # When each executor last announced itself, by the monotonic clock.
        self._claim_publisher: Any = None
        node.create_subscription(
            String, self._claim_topic, lambda name: self._claims.update({name.data: time.monotonic()}), 10
        )

    def claim(self) -> None:
        """Start announcing this executor to every other one that commands the same arm."""
        name = String(data=f"{self._node.get_fully_qualified_name()} (process {os.getpid()} on {socket.gethostname()})")
        self._claim_publisher = self._node.create_publisher(String, self._claim_topic, 1)
        self._node.create_steady_timer(_CLAIM_PERIOD_S, lambda: self._claim_publisher.publish(name))

    def check_readiness(self) -> list[CheckResult]:
        """Return the checks that must all pass before the arm is enabled. This commands nothing."""
        joints = self._check_joints()
        settings = self._node.settings
        geometry_checks = [self._check_arm_mount()] if joints.ready and settings.robot.model == "baxter" else []
        if joints.ready and all(each.ready for each in geometry_checks):
            geometry_checks.append(self._check_tool_pose())
        hardware_checks = [] if settings.safety.simulated else [check_cell_file(settings), check_tool_length(settings)]
        return [
            *hardware_checks,
            self._check_clock(),
            self._check_sole_executor(),
            joints,
            *geometry_checks,
            *self.arm.check_readiness(),
            *self.gripper.check_readiness(),
        ]

    def calibrated_settings(self) -> Settings:
        """Return the node's settings with this robot's own geometry: for a Baxter, the arm's mount from tf."""
        settings = self._node.settings
        robot = settings.robot
        if robot.model != "baxter" or robot.arm_mount:
            return settings
        awaited = f"the pose of '{mount_frame(robot)}' on tf, which robot.arm_mount can replace"
        pose = self._transforms.lookup_after({}, settings.workspace.frame, mount_frame(robot), awaited, robot.timeout_s)
        return settings.updated({"robot.arm_mount": mount_setting(pose)})

    def _check_clock(self) -> CheckResult:
        simulated_time = self._node.get_parameter("use_sim_time").value
        if simulated_time == self._node.settings.safety.simulated:
            return CheckResult("time", True, "Simulated, as the arm is." if simulated_time else "The system clock.")
        if simulated_time:
            return CheckResult("time", False, "use_sim_time is set, but the arm is a real one. Start without it.")
        return CheckResult("time", False, "safety.simulated is set, but time is not. For a real arm, start without it.")

    def _check_sole_executor(self) -> CheckResult:
        """Look for a second executor by its claims, since DDS lists a killed process for twenty seconds more."""
        node = self._node
        since = time.monotonic()
        others = node.count_publishers(self._claim_topic) - bool(self._claim_publisher)
        contested = others > 0 and node.try_wait(lambda: len(self._claimants_since(since)) > 1, _CLAIM_LISTEN_S)
        names = ", ".join(self._claimants_since(since - _CLAIM_LISTEN_S))
        if contested:
            return CheckResult(
                "executors", False, f"Another executor commands this arm: there are {names}. Stop all but one."
            )
        return CheckResult("executors", True, names or "No executor has announced itself.")

    def _claimants_since(self, moment: float) -> list[str]:
        return sorted(name for name, received_at in list(self._claims.items()) if received_at > moment)

    def _check_joints(self) -> CheckResult:
        joints, timeout_s = self.joints, self._node.settings.robot.timeout_s
        try:
            joints.positions(joints.arm_names)
        except DeadlineError as error:
            return CheckResult("joints", False, str(error))
        since_s = joints.latest_stamp_s(joints.arm_names[0])
        at_rest = self._node.try_wait(
            lambda: (
                joints.source_conflict or joints.at_rest(joints.arm_names, _REST_WINDOW_S, _REST_TOLERANCE_RAD, since_s)
            ),
            timeout_s,
        )
        problem = joints.source_conflict or ("" if at_rest else "The arm is moving. Wait until it stands still.")
        return CheckResult(
            "joints", not problem, problem or f"Fresh on '{joints.topic}', from one source, and at rest."
        )

    def _check_arm_mount(self) -> CheckResult:
        """Check the reach with this robot's own mount, since the start-up check used the nominal one."""
        try:
            settings = self.calibrated_settings()
            check_reach(settings)
        except RosRlError as error:
            return CheckResult("arm mount", False, str(error))
        source = "robot.arm_mount" if self._node.settings.robot.arm_mount else "tf"
        return CheckResult("arm mount", True, f"'{settings.robot.arm_mount}', from {source}.")

    def _check_tool_pose(self) -> CheckResult:
        """Compare our forward kinematics with the driver's, which it publishes on tf."""
        settings = self._node.settings
        base, flange = settings.workspace.frame, settings.robot.flange_frame
        kinematics = kinematics_of(self.calibrated_settings().robot)
        try:
            base_from_flange = self._transforms.lookup_after(
                self._transforms.latest_stamps_s(), base, flange, "the flange's pose on tf", settings.robot.timeout_s
            )
        except DeadlineError as error:
            return CheckResult("tool pose", False, str(error))
        base_from_tool = kinematics.forward(self.joints.latest(self.joints.arm_names))
        error_m, error_rad = pose_difference(
            base_from_tool, base_from_flange @ kinematics.link_from_flange @ kinematics.flange_from_tool
        )
        message = (
            f"Ours is {error_m * 1000:.1f} mm and {math.degrees(error_rad):.2f}° from tf's, by '{flange}' in '{base}'."
        )
        if error_m <= settings.safety.tf_tolerance_m and error_rad <= _TF_TOLERANCE_RAD:
            return CheckResult("tool pose", True, message)
        if settings.robot.model == "baxter":
            remedy = "Check robot.side and the two frames, and leave robot.arm_mount empty to take the mount from tf."
        elif settings.robot.urdf:
            remedy = "Check the two frames, and give robot.urdf and robot.xacro_args as the driver has them."
        else:
            remedy = "Check robot.model and the two frames, and give robot.kinematics the file that the driver has."
        return CheckResult("tool pose", False, f"{message} {remedy}")


def _arm_type(settings: Settings) -> "type[TrajectoryArm]":
    if settings.robot.has_ur_driver:
        from ros_rl.nodes.drivers.ur import UrArm

        return UrArm
    from ros_rl.nodes.drivers.trajectory_arm import TrajectoryArm

    return TrajectoryArm


def _gripper_type(settings: Settings) -> type[GripperDriver]:
    if settings.gripper.model == "rg2":
        from ros_rl.nodes.drivers.rg2 import Rg2

        return Rg2
    if settings.gripper.is_suction:
        from ros_rl.nodes.drivers.vacuum import VacuumGripper

        return VacuumGripper
    from ros_rl.nodes.drivers.action_gripper import ActionGripper

    return ActionGripper
