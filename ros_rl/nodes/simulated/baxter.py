"""A Baxter behind baxter_bridge."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from baxter_core_msgs.msg import AssemblyState, EndEffectorCommand, EndEffectorState, JointCommand
from std_msgs.msg import Bool, Empty, Float64

from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.simulated.driver import SimDriver
from ros_rl.robots.gripper import GripperShape
from ros_rl.sim.world import World

_POLL_S = 1.0  # the bridge looks for new topics this often
_STATE_PERIOD_S, _CALIBRATION_S, _AFTER_GRIP_S = 0.05, 1.5, 0.3
_LEAP_S = 0.04
_GRIPPER_ID, _UNKNOWN = 65538, EndEffectorState.STATE_UNKNOWN
_ENCODER_RAD = math.tau / 2**14


class SimBaxter(SimDriver):
    """It starts disabled and with its gripper not calibrated. Its other arm only shows in the joint states."""

    def __init__(self, node: BaseNode, world: World, faults: set[str], hurry: Callable[[], None]) -> None:
        super().__init__(node, world, faults)
        self._hurry = hurry
        side = node.settings.robot.side
        limb, hand = f"robot/limb/{side}", f"robot/end_effector/{side}_gripper"
        self._shape = GripperShape.of(node.settings.gripper)
        self._state = AssemblyState()
        self._gripper = EndEffectorState(id=_GRIPPER_ID, enabled=1, ready=1, gripping=_UNKNOWN, missed=_UNKNOWN)
        self._states = node.create_publisher(AssemblyState, "robot/state", 10)
        self._gripper_states = node.create_publisher(EndEffectorState, f"{hand}/state", 10)
        self._closed: dict[str, tuple[Any, Callable[[Any], None]]] = {
            f"{limb}/joint_command": (JointCommand, self._on_command),
            f"{limb}/set_speed_ratio": (
                Float64,
                lambda ratio: setattr(world, "speed_ratio", min(max(ratio.data, 0), 1)),
            ),
            f"{limb}/joint_command_timeout": (Float64, lambda timeout: setattr(self, "_timeout_s", timeout.data)),
            f"{hand}/command": (EndEffectorCommand, self._on_gripper_command),
            "robot/set_super_enable": (Bool, self._on_enable),
            "robot/set_super_reset": (Empty, self._on_reset),
        }
        world.speed_ratio, self._timeout_s = 0.3, 0.2
        self._lapses_s = self._calibrated_s = math.inf
        self._states_at_s = self._gripping_until_s = 0.0
        self._commanded = False
        node.every(_POLL_S, self._open_topics)

    def update(self, stamp: Any) -> None:
        world = self._world
        if "protective_stop" in self._faults:
            self._state.stopped, self._state.enabled = True, False
        if math.isfinite(self._lapses_s) and (world.time_s > self._lapses_s or not self._state.enabled):
            world.hold_arm()  # it stops short of a command that is not repeated
            self._lapses_s = math.inf
        joints = {
            name: (round(at / _ENCODER_RAD) * _ENCODER_RAD, speed) for name, (at, speed) in self._arm_joints().items()
        }
        other = "right" if self._node.settings.robot.side == "left" else "left"
        others = [f"{other}_{name.rpartition('_')[2]}" for name in joints] + ["head_nod", "head_pan", "torso_t0"]
        self._publish_joints(stamp, joints | dict.fromkeys(others, (0.0, 0.0)))
        self._publish_flange(stamp)
        if world.time_s >= self._states_at_s + _STATE_PERIOD_S:
            self._states_at_s = world.time_s
            self._states.publish(self._state)
            self._publish_gripper(stamp)

    def leap_s(self) -> float:
        """One short leap for each command, so that time never outruns whoever streams them."""
        commanded, self._commanded = self._commanded, False
        return _LEAP_S if commanded or self._world.time_s < self._gripping_until_s else 0.0

    def _open_topics(self) -> None:
        for topic in [
            topic for topic in self._closed if self._node.count_publishers(self._node.resolve_topic_name(topic))
        ]:
            kind, callback = self._closed.pop(topic)
            # Each joint command makes time leap, so a queue of them would add to the arm's lag.
            self._node.create_subscription(kind, topic, callback, 1 if kind is JointCommand else 10)

    def _on_command(self, command: Any) -> None:
        world, given = self._world, dict(zip(command.names, command.command, strict=False))
        if not self._state.enabled or not np.isfinite(command.command).all():
            return
        values = np.array([given.get(name, math.nan) for name in world.kinematics.joint_names])
        if command.mode != JointCommand.POSITION_MODE:  # the bridge turns every other mode into velocities
            values = world.joints_rad + values * world.kinematics.lag_s
        world.command_joints(np.where(np.isnan(values), world.desired_rad, values).clip(*world.kinematics.limits_rad.T))
        self._lapses_s, self._commanded = world.time_s + self._timeout_s, True
        self._hurry()

    def _on_enable(self, wanted: Any) -> None:
        self._state.enabled = self._state.ready = wanted.data and not self._state.stopped

    def _on_reset(self, _: Any) -> None:
        self._state.stopped = "protective_stop" in self._faults

    def _on_gripper_command(self, command: Any) -> None:
        state, world = self._gripper, self._world
        if command.id != _GRIPPER_ID or (command.sender, command.sequence) == (
            state.command_sender,
            state.command_sequence,
        ):
            return
        state.command, state.command_sender, state.command_sequence = command.command, command.sender, command.sequence
        if command.command == "calibrate":
            state.calibrated = state.ready = 0
            self._calibrated_s = self._gripping_until_s = world.time_s + _CALIBRATION_S
            world.command_gripper(self._shape.open_gap_m)
        elif command.command == "go" and state.calibrated:
            try:
                world.command_gripper(self._shape.gap_at_m(float(json.loads(command.args)["position"]) / 100))
            except (KeyError, TypeError, ValueError):
                state.error = 1
            self._gripping_until_s = world.time_s + _AFTER_GRIP_S

    def _publish_gripper(self, stamp: Any) -> None:
        state, world = self._gripper, self._world
        if world.time_s >= self._calibrated_s:
            state.calibrated, state.ready, self._calibrated_s = 1, 1, math.inf
        state.timestamp, state.position = stamp, 100.0 * self._shape.share_at(world.gap_m) * state.calibrated
        state.moving = int(not (world.gripper_arrived or world.gripper_stalled))
        if state.moving:
            self._gripping_until_s = max(self._gripping_until_s, world.time_s + _AFTER_GRIP_S)
        if state.calibrated:
            state.gripping, state.missed = int(not state.moving and not world.gripper_arrived), int(state.position < 1)
        self._gripper_states.publish(state)
