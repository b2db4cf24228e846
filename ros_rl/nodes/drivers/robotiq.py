"""A Robotiq 2F-85, through either of ros2_control's gripper actions."""

import math
from collections.abc import Callable
from typing import Any

from action_msgs.msg import GoalStatus
from control_msgs.action import GripperCommand, ParallelGripperCommand
from rclpy.action import get_action_names_and_types

from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import GoalClient
from ros_rl.nodes.drivers.base import GripperDriver, Interlock
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.drivers.strokes import StrokeCheck
from ros_rl.robots.gripper import gap_from_knuckle_m, knuckle_from_gap_rad

_ACTION_TYPES = {"plain": GripperCommand, "parallel": ParallelGripperCommand}
_TRAVEL_S = 5.0
_REST_WINDOW_S = 0.3  # Longer than the fingers take to start.
_REST_TOLERANCE_RAD = 0.005  # One step of the position register is 0.0035 rad.
_GOAL_TOLERANCE_M = 0.004  # Twice the controller's goal tolerance of 0.02 rad.
_MIN_TRAVEL_M = 0.001  # The reading changes in steps of 0.4 mm.
_REMEDY = "Check its power, its serial link and its driver's log, and that nothing blocks the fingers."


class Robotiq(GripperDriver):
    """The `Gripper` protocol for a Robotiq 2F-85. It finds the action's type on the graph, unless that is set."""

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._settings = node.settings.gripper
        self._name = node.resolve_topic_name(node.settings.robot.gripper_action)
        self._clients: dict[Any, GoalClient] = {}
        open_gap_m = gap_from_knuckle_m(knuckle_from_gap_rad(self._settings.open_gap_m))
        self._strokes = StrokeCheck(open_gap_m, _GOAL_TOLERANCE_M, _MIN_TRAVEL_M, _REMEDY)

    def check_readiness(self) -> list[CheckResult]:
        """Check that the gripper's action is served and that its joint is published."""
        try:
            action_type = self._action_type()
            self._client_for(action_type).await_server(self._timeout_s)
            message = f"'{self._name}' takes {action_type.__name__}; it is {self.gap_m() * 1000:.0f} mm open."
            return [CheckResult("gripper", True, message)]
        except DeadlineError as error:
            return [CheckResult("gripper", False, str(error))]

    def gap_m(self) -> float:
        """Return the distance between the fingers, from a fresh state of the knuckle joint."""
        return gap_from_knuckle_m(self._joints.positions([self._settings.joint])[0])

    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Return once the fingers have settled, at the gap or on an object. Raise MotionError otherwise."""
        action_type = self._action_type()
        joint = self._settings.joint
        knuckle_rad = knuckle_from_gap_rad(gap_m)
        before_m = self.gap_m()
        target_m = gap_from_knuckle_m(knuckle_rad)
        goal = action_type.Goal()
        if action_type is GripperCommand:
            goal.command.position = knuckle_rad
            goal.command.max_effort = self._settings.force_n
        else:
            goal.command.name = [joint]
            goal.command.position = [knuckle_rad]
            goal.command.effort = [self._settings.force_n]
        check_abort = self._make_watchdog(self._name, _TRAVEL_S, also=check)
        done = self._client_for(action_type).run(goal, math.inf, check_abort)
        # A good grasp is a stall, which some configurations report as an abort, and while the fingers still move.
        if not done.result.stalled and done.status != GoalStatus.STATUS_SUCCEEDED:
            raise MotionError(f"'{self._name}' ended with status {done.status}. Check the gripper.")
        if done.result.stalled or not self._strokes.arrived(self.gap_m(), target_m):
            since_s = self._joints.latest_stamp_s(joint)

            def settled() -> bool:
                check_abort()
                return self._joints.at_rest([joint], _REST_WINDOW_S, _REST_TOLERANCE_RAD, since_s)

            self._node.wait(settled, "the fingers to come to rest. Check the gripper.", _TRAVEL_S + self._timeout_s)
        self._strokes.check(before_m, self.gap_m(), target_m)

    def _action_type(self) -> Any:
        if self._settings.action_type != "auto":
            return _ACTION_TYPES[self._settings.action_type]

        def served() -> Any:
            if live := [action_type for action_type, client in self._clients.items() if client.is_ready()]:
                return live[0]
            types = dict(get_action_names_and_types(self._node)).get(self._name, [])
            offered = (each for each in _ACTION_TYPES.values() if f"control_msgs/action/{each.__name__}" in types)
            return next(offered, None)

        awaited = f"the action '{self._name}'. Start the gripper's driver, or correct robot.gripper_action."
        return self._node.wait(served, awaited, self._timeout_s)

    def _client_for(self, action_type: Any) -> GoalClient:
        if action_type not in self._clients:
            advice = "Check that the gripper is activated and its controller is active."
            self._clients[action_type] = self._node.call_on_spin_thread(
                lambda: GoalClient(self._node, action_type, self._name, self._timeout_s, advice)
            )
        return self._clients[action_type]
