"""The tool pose and the gripper opening, from a bag's joint states and gripper topics."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ros_rl.conversions.transforms import TransformTree
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.core.settings import Settings
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.baxter import FINGER_TRAVEL_M, mount_frame, mount_setting
from ros_rl.robots.gripper import GripperShape, gap_at_position_m
from ros_rl.store.bags.reader import Bag, Message

_ASSUMED_GRIP_FRACTION = 0.5  # Of Baxter's finger stroke, when it holds an object whose width was not recorded.


class BagArmState:
    """Tracks the state of the arm and the gripper through a bag's messages.

    Attributes:
        topics: The topics whose messages `feed` needs.
        joints_rad: The arm's joint positions; None until they are known.
        base_from_tool: The tool's 4 x 4 pose, by forward kinematics; None until it is known.
        gap_m: The distance between the fingers; None until it is known.
    """

    def __init__(self, bag: Bag, settings: Settings) -> None:
        robot = settings.robot
        self._bag = bag
        self._gripper = settings.gripper
        self._kinematics = kinematics_of(_with_recorded_mount(bag, settings))
        self._shape = GripperShape.of(settings.gripper)
        self._joint_topic = bag.require(robot.joint_topic, "Give --remap FROM:=TO, or set robot.joint_topic.")
        if settings.gripper.is_suction:
            raise RosRlError(
                f"A suction gripper's actions cannot be recovered from '{bag.path}'. Use ros_rl's own bags."
            )
        gripper_topics = {
            "rg2": f"{robot.status_controller}/tool_data",
            "baxter": f"robot/end_effector/{robot.side}_gripper/state",
        }
        self._gripper_topic = bag.require(
            gripper_topics.get(self._gripper.model, self._gripper.joint_topic or self._joint_topic),
            "Check gripper.model and gripper.joint_topic.",
        )
        self.topics = {self._joint_topic, self._gripper_topic}
        self._command_topic = bag.find(f"robot/end_effector/{robot.side}_gripper/command")
        if self._command_topic and self._gripper.model == "baxter":
            self.topics.add(self._command_topic)
        self._commanded_percent = 100.0
        self._has_position = False
        self._joints: dict[str, float] = {}
        self.joints_rad: Array | None = None
        self.base_from_tool: Array | None = None
        self.gap_m: float | None = None

    def feed(self, message: Message) -> None:
        """Update the state from the bag's next message on one of `topics`."""
        content, gripper = message.content, self._gripper
        if message.topic == self._joint_topic or gripper.has_action:
            self._joints |= {
                name: position
                for name, position in zip(content.name, content.position, strict=False)
                if math.isfinite(position)
            }
            joints_rad = np.array([self._joints.get(name, math.nan) for name in self._kinematics.joint_names])
            moved = self.joints_rad is None or np.abs(joints_rad - self.joints_rad).max() > 1e-4
            if np.isfinite(joints_rad).all() and moved:
                self.joints_rad, self.base_from_tool = joints_rad, self._kinematics.forward(joints_rad)
            if gripper.has_action and gripper.joint in self._joints:
                self.gap_m = gap_at_position_m(self._joints[gripper.joint], gripper)
        elif gripper.model == "rg2":
            self.gap_m = self._shape.gap_at_m(
                (content.analog_input2 - gripper.empty_v) / (gripper.open_v - gripper.empty_v)
            )
        elif message.topic == self._command_topic:
            with suppress(KeyError, TypeError, ValueError):  # Only the command `go` has a position.
                if math.isfinite(percent := float(json.loads(content.args)["position"])):
                    self._commanded_percent = percent
        elif content.calibrated == 1:
            self._feed_baxter_gripper(content)

    def _feed_baxter_gripper(self, state: Any) -> None:
        """Take the gap from the best source in the bag. Through baxter_bridge, every `position` is 0."""
        self._has_position |= state.position > 0
        if self._has_position:
            self.gap_m = self._shape.gap_at_m(state.position / 100)
        elif self._gripper.joint in self._joints:
            self.gap_m = self._shape.gap_at_m(self._joints[self._gripper.joint] / FINGER_TRAVEL_M)
        elif state.moving != 1:
            fraction = _ASSUMED_GRIP_FRACTION if state.gripping == 1 else self._commanded_percent / 100
            self.gap_m = self._shape.gap_at_m(fraction)

    def check_joints_received(self) -> None:
        """Raise RosRlError if any joint that is needed has not appeared in the messages so far."""
        wanted = list(self._kinematics.joint_names)
        if self._gripper.has_action:
            wanted.append(self._gripper.joint)
        if missing := [name for name in wanted if name not in self._joints]:
            raise RosRlError(
                f"'{self._joint_topic}' of the bag '{self._bag.path}' lacks {', '.join(missing)}. Check robot.model, "
                f"robot.joint_prefix and gripper.joint. It has: {', '.join(sorted(self._joints)[:40])}."
            )


def _with_recorded_mount(bag: Bag, settings: Settings) -> RobotSettings:
    """Return the robot's settings, with a Baxter's arm mount from the bag's tf unless they give one."""
    robot, tree = settings.robot, TransformTree()
    if robot.model == "baxter" and not robot.arm_mount and (topic := bag.find("tf_static")):
        for message in bag.messages({topic}):
            tree.add(message.content, static=True)
            with suppress(RosRlError):  # It may be in a later message.
                pose = tree.lookup(settings.workspace.frame, mount_frame(robot), None)
                return replace(robot, arm_mount=mount_setting(pose))
    return robot
