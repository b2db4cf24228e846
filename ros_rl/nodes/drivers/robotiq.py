"""A Robotiq 2F-85, through either of ros2_control's gripper actions."""

import math
from typing import Any

from action_msgs.msg import GoalStatus
from control_msgs.action import GripperCommand, ParallelGripperCommand
from rclpy.action import get_action_names_and_types

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import Goals
from ros_rl.nodes.drivers.base import Driver, Interlock
from ros_rl.nodes.drivers.joints import Joints
from ros_rl.nodes.drivers.strokes import StrokeCheck
from ros_rl.robots.gripper import gap_from_knuckle_m, knuckle_from_gap_rad

_KINDS = {"plain": GripperCommand, "parallel": ParallelGripperCommand}
_TRAVEL_S = 5.0
_STILL_S, _STILL_RAD = 0.3, 0.005  # longer than the fingers take to start; a register step is 0.0035 rad
_ARRIVED_M = 0.004  # twice the controller's goal tolerance of 0.02 rad
_MIN_TRAVEL_M = 0.001  # the reading changes in steps of 0.4 mm
_REMEDY = "Check its power, its serial link and its driver's log, and that nothing blocks the fingers."


class Robotiq(Driver):
    def __init__(self, node: BaseNode, joints: Joints, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._settings, self._name = node.settings.gripper, node.resolve_topic_name(node.settings.robot.gripper_action)
        self._clients: dict[Any, Goals] = {}
        open_gap_m = gap_from_knuckle_m(knuckle_from_gap_rad(self._settings.open_gap_m))
        self._strokes = StrokeCheck(open_gap_m, _ARRIVED_M, _MIN_TRAVEL_M, _REMEDY)

    def findings(self) -> list[CheckResult]:
        try:
            kind = self._kind()
            self._goals(kind).await_server(self._timeout_s)
            return [
                CheckResult(
                    "gripper", True, f"'{self._name}' takes {kind.__name__}; it is {self.gap_m() * 1000:.0f} mm open."
                )
            ]
        except DeadlineError as error:
            return [CheckResult("gripper", False, str(error))]

    def gap_m(self) -> float:
        return gap_from_knuckle_m(self._joints.positions([self._settings.joint])[0])

    def move(self, gap_m: float) -> None:
        kind, joint, knuckle_rad = self._kind(), self._settings.joint, knuckle_from_gap_rad(gap_m)
        before_m, target_m = self.gap_m(), gap_from_knuckle_m(knuckle_rad)
        goal = kind.Goal()
        if kind is GripperCommand:
            goal.command.position, goal.command.max_effort = knuckle_rad, self._settings.force_n
        else:
            goal.command.name, goal.command.position, goal.command.effort = (
                [joint],
                [knuckle_rad],
                [self._settings.force_n],
            )
        watch = self._watchdog(self._name, _TRAVEL_S)
        done = self._goals(kind).run(goal, math.inf, watch)
        # A good grasp is a stall, which some configurations report as an abort, and while the fingers still move.
        if not done.result.stalled and done.status != GoalStatus.STATUS_SUCCEEDED:
            raise MotionError(f"'{self._name}' ended with status {done.status}. Check the gripper.")
        if done.result.stalled or not self._strokes.arrived(self.gap_m(), target_m):
            since_s = self._joints.latest_stamp_s(joint)

            def settled() -> bool:
                watch()
                return self._joints.at_rest([joint], _STILL_S, _STILL_RAD, since_s)

            self._node.wait(settled, "the fingers to come to rest. Check the gripper.", _TRAVEL_S + self._timeout_s)
        self._strokes.check(before_m, self.gap_m(), target_m)

    def _kind(self) -> Any:
        if self._settings.action_type != "auto":
            return _KINDS[self._settings.action_type]

        def served() -> Any:
            if live := [kind for kind, goals in self._clients.items() if goals.is_ready()]:
                return live[0]
            types = dict(get_action_names_and_types(self._node)).get(self._name, [])
            return next((kind for kind in _KINDS.values() if f"control_msgs/action/{kind.__name__}" in types), None)

        what = f"the action '{self._name}'. Start the gripper's driver, or correct robot.gripper_action."
        return self._node.wait(served, what, self._timeout_s)

    def _goals(self, kind: Any) -> Goals:
        if kind not in self._clients:
            advice = "Check that the gripper is activated and its controller is active."
            self._clients[kind] = self._node.on_spinner(
                lambda: Goals(self._node, kind, self._name, self._timeout_s, advice)
            )
        return self._clients[kind]
