"""The simulator's trajectory controller, and what it shares with the gripper's. They behave as ros2_control's do."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory

from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import trajectory_topic
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.simulated.servo import servo_response
from ros_rl.sim.world import World

_Result = FollowJointTrajectory.Result
_PATH_TOLERANCE_RAD = 0.2  # This and the next apply where a goal gives none.
_GOAL_TOLERANCE_RAD = 0.1
_STOPPED_RAD_S = 0.05
_STREAM_TIMEOUT_S = 0.3  # A stream counts as ended this long after its last step.


class Controller(ABC):
    """An action server with one live goal, which a newer one replaces. `update` ends the goal when it is due."""

    def __init__(self, node: BaseNode, world: World, faults: set[str], action_type: Any, name: str) -> None:
        self._node = node
        self._world = world
        self._faults = faults
        self._action_type = action_type
        self._active_goal: tuple[Any, Any] | None = None  # The active goal's handle, and the future of its result.
        ActionServer(
            node,
            action_type,
            name,
            self._run,
            goal_callback=self._accept_goal,
            cancel_callback=self._cancel,
            callback_group=node.reentrant_group,
            result_timeout=10,
        )

    @property
    def has_goal(self) -> bool:
        """Whether a goal is active."""
        return self._active_goal is not None

    def update(self) -> None:
        """End the active goal if it was cancelled, has succeeded or has failed."""
        if self._active_goal and self._active_goal[0].is_cancel_requested:
            self._end("canceled", self._action_type.Result())
        elif self._active_goal:
            self._check_progress(self._active_goal[0].request)

    def _accept_goal(self, goal: Any) -> Any:
        if reason := self._rejection_reason(goal):
            self._node.get_logger().error(f"Goal rejected: {reason}.")
        return GoalResponse.REJECT if reason else GoalResponse.ACCEPT

    def _cancel(self, handle: Any) -> Any:
        """Hold at once, as the real controllers do. The result follows at the next update."""
        if self._active_goal and self._active_goal[0] is handle:
            self._hold()
        return CancelResponse.ACCEPT

    async def _run(self, handle: Any) -> Any:
        if self._active_goal:
            self._end("abort", self._preempted_result())
        ended = Future()
        self._active_goal = handle, ended
        self._start(handle.request)
        return await ended

    def _end(self, transition: str, result: Any) -> None:
        assert self._active_goal is not None
        (handle, ended) = self._active_goal
        self._active_goal = None
        getattr(handle, transition)()
        ended.set_result(result)

    @abstractmethod
    def _rejection_reason(self, goal: Any) -> str: ...

    @abstractmethod
    def _start(self, goal: Any) -> None: ...

    @abstractmethod
    def _check_progress(self, goal: Any) -> None: ...

    @abstractmethod
    def _hold(self) -> None: ...

    def _preempted_result(self) -> Any:
        return self._action_type.Result()


class TrajectoryController(Controller):
    """A joint_trajectory_controller, which takes goals on its action and streamed steps on its topic."""

    def __init__(self, node: BaseNode, world: World, faults: set[str], action: str) -> None:
        super().__init__(node, world, faults, FollowJointTrajectory, action)
        self.action = action
        self.active = False  # an inactive controller still serves its action, and rejects every goal
        self._names = world.kinematics.joint_names
        self._ends_s = 0.0
        self._delayed_steps = deque[tuple[float, Any]]()  # Streamed steps, each with the time at which it arrives.
        self._streams_until_s = 0.0
        node.create_subscription(JointTrajectory, trajectory_topic(action), self._on_trajectory, 10)

    @property
    def streaming(self) -> bool:
        """Whether a streamed step has been received recently."""
        return self._world.time_s < self._streams_until_s

    def update(self) -> None:
        """Start the streamed steps that have arrived, and end the active goal if it is due."""
        self._start_steps()
        super().update()

    def _start_steps(self) -> None:
        """Start the trajectories that have arrived on the topic. They replace any goal."""
        while self._delayed_steps and self._delayed_steps[0][0] <= self._world.time_s:
            goal = FollowJointTrajectory.Goal(trajectory=self._delayed_steps.popleft()[1])
            if self._accept_goal(goal) == GoalResponse.ACCEPT:
                if self._active_goal:
                    self._end("abort", self._preempted_result())
                self._world.command_arm(servo_response(self._world, self._trajectory(goal)))

    def _on_trajectory(self, trajectory: Any) -> None:
        self._delayed_steps.append((self._world.time_s + self._node.settings.sim.driver_lag_s, trajectory))
        self._streams_until_s = self._world.time_s + _STREAM_TIMEOUT_S
        self._start_steps()

    def _rejection_reason(self, goal: Any) -> str:
        points = goal.trajectory.points
        stamp_s = seconds(goal.trajectory.header.stamp)
        times_s = [seconds(point.time_from_start) for point in points]
        if not self.active or "rejected_goals" in self._faults:
            return "the controller is not running"
        if sorted(goal.trajectory.joint_names) != sorted(self._names):
            return "the joints are not the controller's"
        if not points or times_s[0] < 0 or (np.diff(times_s) <= 0).any():
            return "there are no points, or their times do not increase"
        count = len(self._names)
        if any(len(point.positions) != count or len(point.velocities) not in (0, count) for point in points):
            return "a point has the wrong number of positions or velocities"
        if not all(np.isfinite([*point.positions, *point.velocities]).all() for point in points):
            return "a point is not finite"
        if np.abs(points[-1].velocities).max(initial=0) > np.finfo(np.float32).eps:
            return "the last point is not at rest"
        return "it ends in the past" if 0 < stamp_s < self._world.time_s - times_s[-1] else ""

    def _start(self, goal: Any) -> None:
        self._delayed_steps.clear()  # Steps that were sent before the goal could not arrive after it.
        self._world.command_arm(self._trajectory(goal))
        self._ends_s = self._world.time_s
        self._streams_until_s = 0.0

    def _trajectory(self, goal: Any) -> Trajectory:
        points = goal.trajectory.points
        order = [goal.trajectory.joint_names.index(name) for name in self._names]
        return Trajectory(
            np.array([seconds(point.time_from_start) for point in points]),
            np.array([point.positions for point in points])[:, order],
            np.array([point.velocities or [0.0] * len(order) for point in points])[:, order],
        )

    def _check_progress(self, goal: Any) -> None:
        world = self._world
        error_rad = np.abs(world.joints_rad - world.desired_rad)
        if not self.active:
            self._abort(_Result.INVALID_GOAL, "the controller was deactivated")
        elif "endless_goals" in self._faults:
            return
        elif world.arm_remaining_s > 0:
            self._ends_s = world.time_s
            if (error_rad > self._tolerances(goal.path_tolerance, _PATH_TOLERANCE_RAD)).any():
                self._abort(_Result.PATH_TOLERANCE_VIOLATED, "the arm fell behind its path")
        elif (error_rad <= self._tolerances(goal.goal_tolerance, _GOAL_TOLERANCE_RAD)).all() and (
            np.abs(world.joint_speeds_rad_s).max() < _STOPPED_RAD_S
        ):
            self._end("succeed", _Result())
        elif 0 < seconds(goal.goal_time_tolerance) < world.time_s - self._ends_s:
            self._abort(_Result.GOAL_TOLERANCE_VIOLATED, "the arm did not reach its goal")

    def _abort(self, code: int, reason: str) -> None:
        self._hold()
        self._end("abort", _Result(error_code=code, error_string=reason))

    def _hold(self) -> None:
        self._world.hold_arm()

    def _preempted_result(self) -> Any:
        return _Result(error_code=_Result.INVALID_GOAL, error_string="replaced by a newer goal")

    def _tolerances(self, given: Any, default_rad: float) -> list[float]:
        """Return each joint's tolerance. A value above 0 overrides the default, 0 keeps it, and below 0 removes it."""
        by_name = {tolerance.name: tolerance.position for tolerance in given}
        return [np.inf if by_name.get(name, 0) < 0 else by_name.get(name) or default_rad for name in self._names]
