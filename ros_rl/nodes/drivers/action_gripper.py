"""A parallel gripper, through either of ros2_control's gripper actions or through a trajectory controller."""

import math
from collections.abc import Callable
from typing import Any

from action_msgs.msg import GoalStatus
from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory, GripperCommand, ParallelGripperCommand
from control_msgs.msg import JointTolerance
from rclpy.action import get_action_names_and_types
from trajectory_msgs.msg import JointTrajectoryPoint

from ros_rl.conversions.stamps import stamp_fields
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError, MotionError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import GoalClient
from ros_rl.nodes.drivers.base import GripperDriver, Interlock
from ros_rl.nodes.drivers.joints import JointStateMonitor
from ros_rl.nodes.drivers.strokes import StrokeCheck
from ros_rl.robots.gripper import gap_at_position_m, position_at_gap

_ACTION_TYPES = {"plain": GripperCommand, "parallel": ParallelGripperCommand, "trajectory": FollowJointTrajectory}
_TRAVEL_S = 5.0
_REST_WINDOW_S = 0.3  # Longer than the fingers take to start.
_REST_TOLERANCE = 0.0063  # As a fraction of the stroke. One step of a Robotiq's position register is 0.0044.
_SPEED_M_S = 0.1  # At which a trajectory changes the gap.
_MIN_TRAJECTORY_S = 0.1
_GOAL_TOLERANCE_M = 0.004  # Twice the controller's goal tolerance of 0.02 rad.
_MIN_TRAVEL_M = 0.001  # The reading changes in steps of 0.4 mm.
_REMEDY = "Check its power, its link and its driver's log, and that nothing blocks the fingers."
_IF_FRANKA_ABORTS = (
    "A Franka Hand aborts every grasp of an object unless its node starts with default_grasp_epsilon.outer at 0.08."
)


class ActionGripper(GripperDriver):
    """The `Gripper` protocol on `robot.gripper_action`. It finds the action's type on the graph, unless that is set."""

    def __init__(self, node: BaseNode, joints: JointStateMonitor, interlock: Interlock) -> None:
        super().__init__(node, joints, interlock)
        self._settings = node.settings.gripper
        self._name = node.resolve_topic_name(node.settings.robot.gripper_action)
        self._clients: dict[Any, GoalClient] = {}
        opened, closed = (position_at_gap(gap_m, self._settings) for gap_m in (self._settings.open_gap_m, 0.0))
        self._rest_tolerance = _REST_TOLERANCE * abs(opened - closed)
        self._strokes = StrokeCheck(
            gap_at_position_m(opened, self._settings), _GOAL_TOLERANCE_M, _MIN_TRAVEL_M, _REMEDY
        )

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
        """Return the distance between the fingers, from a fresh state of the gripper's joint."""
        return gap_at_position_m(self._joints.positions([self._settings.joint])[0], self._settings)

    def move(self, gap_m: float, check: Callable[[], None] | None = None) -> None:
        """Return once the fingers have settled, at the gap or on an object. Raise MotionError otherwise."""
        action_type = self._action_type()
        joint = self._settings.joint
        position = position_at_gap(gap_m, self._settings)
        before_m, target_m = self.gap_m(), gap_at_position_m(position, self._settings)
        check_abort = self._make_watchdog(self._name, _TRAVEL_S, also=check)
        if not self._settings.positionable and self._settings.closed_gap_m < gap_m < before_m + _MIN_TRAVEL_M:
            return  # It is open, and a Franka Hand would take a slightly narrower goal for a grasp.
        goal = self._goal(action_type, position, abs(target_m - before_m))
        done = self._client_for(action_type).run(goal, math.inf, check_abort)
        # A good grasp is a stall, which some configurations report as an abort, and while the fingers still move.
        stalled = action_type is not FollowJointTrajectory and done.result.stalled
        if not stalled and done.status != GoalStatus.STATUS_SUCCEEDED:
            advice = _IF_FRANKA_ABORTS if self._settings.model == "franka_hand" else "Check the gripper."
            raise MotionError(f"'{self._name}' ended with status {done.status}. {advice}")
        if stalled or not self._strokes.arrived(self.gap_m(), target_m):
            since_s = self._joints.latest_stamp_s(joint)

            def settled() -> bool:
                check_abort()
                return self._joints.at_rest([joint], _REST_WINDOW_S, self._rest_tolerance, since_s)

            self._node.wait(settled, "the fingers to come to rest. Check the gripper.", _TRAVEL_S + self._timeout_s)
        self._strokes.check(before_m, self.gap_m(), target_m)

    def _goal(self, action_type: Any, position: float, travel_m: float) -> Any:
        goal, joint = action_type.Goal(), self._settings.joint
        if action_type is GripperCommand:
            goal.command.position = position
            goal.command.max_effort = self._settings.force_n
        elif action_type is ParallelGripperCommand:
            goal.command.name = [joint]
            goal.command.position = [position]
            goal.command.effort = [self._settings.force_n]
        else:
            duration = Duration(**stamp_fields(max(travel_m / _SPEED_M_S, _MIN_TRAJECTORY_S)))
            goal.trajectory.joint_names = [joint]
            goal.trajectory.points = [JointTrajectoryPoint(positions=[position], time_from_start=duration)]
            # An object stops the fingers short of the goal, and -1 removes the controller's tolerances.
            goal.path_tolerance = goal.goal_tolerance = [JointTolerance(name=joint, position=-1.0, velocity=-1.0)]
        return goal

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
