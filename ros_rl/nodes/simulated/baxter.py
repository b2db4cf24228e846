"""A simulated Baxter, as it appears through baxter_bridge."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from baxter_core_msgs.msg import AssemblyState, EndEffectorCommand, EndEffectorState, EndpointState, JointCommand
from geometry_msgs.msg import Vector3
from std_msgs.msg import Bool, Empty, Float64, Header
from tf2_msgs.msg import TFMessage

from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.simulated.baxter_bridge import SimBridge
from ros_rl.nodes.simulated.driver import SimDriver, transform
from ros_rl.robots.baxter import FINGER_TRAVEL_M, mount_frame, mount_pose
from ros_rl.robots.gripper import GripperShape
from ros_rl.sim.world import World

_STATE_PERIOD_S = 0.05  # Of the robot's and the gripper's state messages.
_CALIBRATION_S = 1.5
_AFTER_GRIP_S = 0.3  # In which a client makes sure that the fingers have settled.
_FAST_FORWARD_S = 0.04  # For each joint command.
_GRIPPER_ID = 65538
_UNKNOWN = EndEffectorState.STATE_UNKNOWN
_ENCODER_RAD = math.tau / 2**14  # One encoder count.
_WRENCH_BIAS_N = np.array([3.0, -5.0, 9.0])  # the wrench is estimated from joint torques, and is not zero at rest


class SimBaxter(SimDriver):
    """One arm of a Baxter, which starts disabled and with an uncalibrated gripper.

    The other arm appears only in the joint states.
    """

    def __init__(
        self, node: BaseNode, world: World, faults: set[str], request_fast_forward: Callable[[], None]
    ) -> None:
        """Declare the robot's topics. `request_fast_forward` is called after each joint command."""
        super().__init__(node, world, faults)
        self._request_fast_forward = request_fast_forward
        side = node.settings.robot.side
        limb = f"robot/limb/{side}"
        gripper_prefix = f"robot/end_effector/{side}_gripper"
        self._shape = GripperShape.of(node.settings.gripper)
        self._state = AssemblyState()
        self._gripper = EndEffectorState(id=_GRIPPER_ID, enabled=1, ready=1, gripping=_UNKNOWN, missed=_UNKNOWN)
        self._gripper_topic = f"{gripper_prefix}/state"
        self._endpoint_topic = f"{limb}/endpoint_state"
        self._bridge = bridge = SimBridge(node)
        bridge.add_state_topic(AssemblyState, "robot/state")
        bridge.add_state_topic(EndEffectorState, self._gripper_topic)
        bridge.add_state_topic(EndpointState, self._endpoint_topic)
        bridge.add_command_topic(Bool, "robot/set_super_enable", self._on_enable, published_in_ros1=True)
        bridge.add_command_topic(Empty, "robot/set_super_reset", self._on_reset, published_in_ros1=True)
        bridge.add_command_topic(EndEffectorCommand, f"{gripper_prefix}/command", self._on_grip, published_in_ros1=True)
        bridge.add_command_topic(Float64, f"{limb}/set_speed_ratio", self._on_speed_ratio, published_in_ros1=False)
        bridge.add_command_topic(Float64, f"{limb}/joint_command_timeout", self._on_timeout, published_in_ros1=False)
        # Each joint command fast-forwards time, so a queue of them would add to the arm's lag.
        bridge.add_command_topic(
            JointCommand, f"{limb}/joint_command", self._on_command, published_in_ros1=False, depth=1
        )
        bridge.open(f"{limb}/joint_command")
        robot = node.settings.robot
        mount = transform(node.settings.workspace.frame, mount_frame(robot), mount_pose(robot))
        node.create_publisher(TFMessage, "/tf_static", latched()).publish(TFMessage(transforms=[mount]))
        world.speed_ratio = 0.3
        self._timeout_s = 0.2
        self._command_expires_s = self._calibrated_s = math.inf
        self._states_at_s = self._gripping_until_s = 0.0
        self._commanded = self._fingers_commanded = False

    def update(self, stamp: Any) -> None:
        """Stop the arm if its command has timed out, and publish the robot's state."""
        world = self._world
        if "protective_stop" in self._faults:
            self._state.stopped = True
            self._state.enabled = False
        if math.isfinite(self._command_expires_s) and (
            world.time_s > self._command_expires_s or not self._state.enabled
        ):
            world.hold_arm()  # it stops short of a command that is not repeated
            self._command_expires_s = math.inf
        joints = {
            name: (round(position_rad / _ENCODER_RAD) * _ENCODER_RAD, speed_rad_s)
            for name, (position_rad, speed_rad_s) in self._arm_joints().items()
        }
        other = "right" if self._node.settings.robot.side == "left" else "left"
        others = [f"{other}_{name.rpartition('_')[2]}" for name in joints] + ["head_nod", "head_pan", "torso_t0"]
        self._publish_joints(stamp, joints | dict.fromkeys(others, (0.0, 0.0)))
        self._publish_flange(stamp)
        if "silent_wrench" not in self._faults:
            self._publish_wrench(stamp)
        if world.time_s >= self._states_at_s + _STATE_PERIOD_S:
            self._states_at_s = world.time_s
            self._bridge.publish("robot/state", self._state)
            self._publish_gripper(stamp)

    def fast_forward_s(self) -> float:
        """Allow one stretch for each command, so that time never outruns their sender, and none during a contact."""
        commanded = self._commanded
        self._commanded = False
        return (
            _FAST_FORWARD_S
            if (commanded or self._world.time_s < self._gripping_until_s) and not self.in_contact
            else 0.0
        )

    def _on_speed_ratio(self, ratio: Any) -> None:
        self._world.speed_ratio = self._node.diagnostic_values["speed ratio"] = min(max(ratio.data, 0.0), 1.0)

    def _on_timeout(self, timeout: Any) -> None:
        self._timeout_s = timeout.data

    def _on_command(self, command: Any) -> None:
        world = self._world
        given = dict(zip(command.names, command.command, strict=False))
        if not self._state.enabled or not np.isfinite(command.command).all():
            return
        values = np.array([given.get(name, math.nan) for name in world.kinematics.joint_names])
        if command.mode != JointCommand.POSITION_MODE:  # the bridge turns every other mode into velocities
            values = world.joints_rad + values * world.kinematics.lag_s
        world.command_joints(np.where(np.isnan(values), world.desired_rad, values).clip(*world.kinematics.limits_rad.T))
        self._command_expires_s = world.time_s + self._timeout_s
        self._commanded = True
        self._request_fast_forward()

    def _on_enable(self, enable: Any) -> None:
        self._state.enabled = self._state.ready = enable.data and not self._state.stopped

    def _on_reset(self, _: Any) -> None:
        self._state.stopped = "protective_stop" in self._faults

    def _on_grip(self, command: Any) -> None:
        state, world = self._gripper, self._world
        repeated = (command.sender, command.sequence) == (state.command_sender, state.command_sequence)
        if command.id != _GRIPPER_ID or repeated:
            return
        state.command = command.command
        state.command_sender = command.sender
        state.command_sequence = command.sequence
        if "dead_gripper" in self._faults:  # the robot's computer acknowledges a command, not the gripper
            return
        if command.command == "calibrate":
            state.calibrated = state.ready = 0
            self._fingers_commanded = False
            self._calibrated_s = self._gripping_until_s = world.time_s + _CALIBRATION_S
            world.command_gripper(self._shape.open_gap_m)
        elif command.command == "go" and state.calibrated:
            try:
                world.command_gripper(self._shape.gap_at_m(float(json.loads(command.args)["position"]) / 100))
            except (KeyError, TypeError, ValueError):
                state.error = 1
            self._fingers_commanded = True
            self._gripping_until_s = world.time_s + _AFTER_GRIP_S

    def _publish_wrench(self, stamp: Any) -> None:
        message = EndpointState(header=Header(stamp=stamp))
        x, y, z = (self._world.base_from_flange[:3, :3].T @ self._world.tool_force_n + _WRENCH_BIAS_N).tolist()
        message.wrench.force = Vector3(x=x, y=y, z=z)
        self._bridge.publish(self._endpoint_topic, message)

    def _publish_gripper(self, stamp: Any) -> None:
        """Publish the gripper's state, and its finger joint in a joint state of its own.

        The bridge leaves the state's `position` and `force` at 0.
        """
        state, world = self._gripper, self._world
        if world.time_s >= self._calibrated_s:
            state.calibrated = 1
            state.ready = 1
            self._calibrated_s = math.inf
        state.timestamp = stamp
        state.moving = int(not (world.gripper_arrived or world.gripper_stalled))
        if state.moving:
            self._gripping_until_s = max(self._gripping_until_s, world.time_s + _AFTER_GRIP_S)
        if state.calibrated:
            state.gripping = int(not state.moving and not world.gripper_arrived)
            state.missed = int(self._fingers_commanded and world.gripper_arrived)  # at either end of the stroke
        self._bridge.publish(self._gripper_topic, state)
        if joint := self._node.settings.gripper.joint:  # a robot with software 1.0 does not publish it
            finger_m = FINGER_TRAVEL_M * self._shape.open_fraction_at(world.gap_m) * state.calibrated
            self._publish_joints(stamp, {joint: (finger_m, 0.0)})
