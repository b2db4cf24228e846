"""The arm and the gripper that the settings name, and whether they may be enabled."""

import math
import os
import socket
import time
from typing import TYPE_CHECKING, Any

from std_msgs.msg import String

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, RosRlError
from ros_rl.core.poses import difference
from ros_rl.core.real_workcell import cell_file_finding, tool_length_finding
from ros_rl.core.settings import Settings
from ros_rl.execution.reach import check_reach
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.drivers.base import Interlock
from ros_rl.nodes.drivers.joints import Joints
from ros_rl.nodes.transforms import Transforms
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.baxter import mount_frame, mount_setting

if TYPE_CHECKING:
    from ros_rl.nodes.drivers.baxter import BaxterArm
    from ros_rl.nodes.drivers.baxter_gripper import BaxterGripper
    from ros_rl.nodes.drivers.rg2 import Rg2
    from ros_rl.nodes.drivers.robotiq import Robotiq
    from ros_rl.nodes.drivers.ur import UrArm

STILL_S, STILL_RAD = 0.3, 0.002
_TF_TOLERANCE_RAD = 0.01
_CLAIM_S, _LISTEN_S = 0.2, 1.5


class RobotDrivers:
    arm: "UrArm | BaxterArm"
    gripper: "Robotiq | Rg2 | BaxterGripper"

    def __init__(self, node: BaseNode, transforms: Transforms) -> None:
        self._node, self._transforms, self.interlock = node, transforms, Interlock()
        self.joints = Joints(node, self.interlock.trip)
        parts = node, self.joints, self.interlock
        # A cell has only its own vendors' message packages.
        if node.settings.robot.model == "baxter":
            from ros_rl.nodes.drivers import baxter, baxter_bridge, baxter_gripper

            bridge = baxter_bridge.Bridge(node)
            self.arm, self.gripper = baxter.BaxterArm(*parts, bridge), baxter_gripper.BaxterGripper(*parts, bridge)
        else:
            from ros_rl.nodes.drivers import rg2, robotiq, ur

            self.arm = ur.UrArm(*parts)
            self.gripper = rg2.Rg2(*parts) if node.settings.gripper.model == "rg2" else robotiq.Robotiq(*parts)
        self._claim_topic, self._claims = f"{self.arm.command_name}_executors", dict[str, float]()
        self._claim: Any = None
        node.create_subscription(
            String, self._claim_topic, lambda name: self._claims.update({name.data: time.monotonic()}), 10
        )

    def claim(self) -> None:
        """From now on, tells every other executor of this arm that there is this one."""
        name = String(data=f"{self._node.get_fully_qualified_name()} (process {os.getpid()} on {socket.gethostname()})")
        self._claim = self._node.create_publisher(String, self._claim_topic, 1)
        self._node.every(_CLAIM_S, lambda: self._claim.publish(name))

    def findings(self) -> list[CheckResult]:
        """All must be ready before the arm is enabled. Nothing is sent."""
        joints = self._joints()
        settings = self._node.settings
        tool = [self._arm_mount()] if joints.ready and settings.robot.model == "baxter" else []
        if joints.ready and all(each.ready for each in tool):
            tool.append(self._tool_pose())
        real = [] if settings.safety.simulated else [cell_file_finding(settings), tool_length_finding(settings)]
        return [*real, self._time(), self._executors(), joints, *tool, *self.arm.findings(), *self.gripper.findings()]

    def calibrated_settings(self) -> Settings:
        """Return the node's settings with this robot's own geometry: for a Baxter, the arm's mount from tf."""
        settings = self._node.settings
        robot = settings.robot
        if robot.model != "baxter" or robot.arm_mount:
            return settings
        what = f"the pose of '{mount_frame(robot)}' on tf, which robot.arm_mount can replace"
        pose = self._transforms.since({}, settings.workspace.frame, mount_frame(robot), what, robot.timeout_s)
        return settings.updated({"robot.arm_mount": mount_setting(pose)})

    def _time(self) -> CheckResult:
        simulated_time = self._node.get_parameter("use_sim_time").value
        if simulated_time == self._node.settings.safety.simulated:
            return CheckResult("time", True, "Simulated, as the arm is." if simulated_time else "The system's.")
        if simulated_time:
            return CheckResult("time", False, "use_sim_time is set, but the arm is a real one. Start without it.")
        return CheckResult("time", False, "safety.simulated is set, but time is not. For a real arm, start without it.")

    def _executors(self) -> CheckResult:
        """By their voices, since DDS lists a killed process for twenty seconds more."""
        node, since = self._node, time.monotonic()
        others = node.count_publishers(self._claim_topic) - bool(self._claim)
        heard = others > 0 and node.within(lambda: len(self._heard_since(since)) > 1, _LISTEN_S)
        names = ", ".join(self._heard_since(since - _LISTEN_S))
        if heard:
            return CheckResult(
                "executors", False, f"Another executor commands this arm: there are {names}. Stop all but one."
            )
        return CheckResult("executors", True, names or "None is heard.")

    def _heard_since(self, moment: float) -> list[str]:
        return sorted(name for name, heard_at in list(self._claims.items()) if heard_at > moment)

    def _joints(self) -> CheckResult:
        joints, timeout_s = self.joints, self._node.settings.robot.timeout_s
        try:
            joints.positions(joints.arm_names)
        except DeadlineError as error:
            return CheckResult("joints", False, str(error))
        since_s = joints.latest_stamp_s(joints.arm_names[0])
        at_rest = self._node.within(
            lambda: joints.rival or joints.at_rest(joints.arm_names, STILL_S, STILL_RAD, since_s), timeout_s
        )
        trouble = joints.rival or ("" if at_rest else "The arm is moving. Wait until it stands still.")
        return CheckResult(
            "joints", not trouble, trouble or f"Fresh on '{joints.topic}', from one source, and at rest."
        )

    def _arm_mount(self) -> CheckResult:
        """The workspace was checked for the nominal mount at the start, and this robot's may reach less of it."""
        try:
            settings = self.calibrated_settings()
            check_reach(settings)
        except RosRlError as error:
            return CheckResult("arm mount", False, str(error))
        source = "robot.arm_mount" if self._node.settings.robot.arm_mount else "tf"
        return CheckResult("arm mount", True, f"'{settings.robot.arm_mount}', from {source}.")

    def _tool_pose(self) -> CheckResult:
        settings = self._node.settings
        base, flange = settings.workspace.frame, settings.robot.flange_frame
        kinematics = kinematics_of(self.calibrated_settings().robot)
        try:
            theirs = self._transforms.since(
                self._transforms.mark(), base, flange, "the flange's pose on tf", settings.robot.timeout_s
            )
        except DeadlineError as error:
            return CheckResult("tool pose", False, str(error))
        ours = kinematics.forward(self.joints.latest(self.joints.arm_names))
        apart_m, apart_rad = difference(ours, theirs @ kinematics.flange_from_tool)
        message = (
            f"Ours is {apart_m * 1000:.1f} mm and {math.degrees(apart_rad):.2f}° from tf's, by '{flange}' in '{base}'."
        )
        if apart_m <= settings.safety.tf_tolerance_m and apart_rad <= _TF_TOLERANCE_RAD:
            return CheckResult("tool pose", True, message)
        if settings.robot.model == "baxter":
            remedy = "Check robot.side and the two frames, and leave robot.arm_mount empty to take the mount from tf."
        else:
            remedy = "Check robot.model and the two frames, and give robot.kinematics the file that the driver has."
        return CheckResult("tool pose", False, f"{message} {remedy}")
