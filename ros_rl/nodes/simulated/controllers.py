"""The simulator's trajectory and gripper controllers, which behave as ros2_control's do."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory, GripperCommand, ParallelGripperCommand
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory

from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import trajectory_topic
from ros_rl.core.trajectory import Trajectory
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.simulated.servo import servo_response
from ros_rl.robots import gripper
from ros_rl.sim.world import World

_Result = FollowJointTrajectory.Result
_PATH_TOLERANCE_RAD, _GOAL_TOLERANCE_RAD, _STOPPED_RAD_S = 0.2, 0.1, 0.05
_EARLY_STALL_S, _STREAM_S = 0.05, 0.3
_KNUCKLE_TOLERANCE_RAD = 0.01


class _Controller(ABC):
    """An action server with one live goal, which a newer one replaces. `update` ends the goal when it is due."""

    def __init__(self, node: BaseNode, world: World, faults: set[str], kind: Any, name: str) -> None:
        self._node, self._world, self._faults, self._kind = node, world, faults, kind
        self._live: tuple[Any, Any] | None = None
        ActionServer(
            node,
            kind,
            name,
            self._run,
            goal_callback=self._admit,
            cancel_callback=self._cancel,
            callback_group=node.overlapping,
            result_timeout=10,
        )

    @property
    def has_goal(self) -> bool:
        return self._live is not None

    def update(self) -> None:
        if self._live and self._live[0].is_cancel_requested:
            self._end("canceled", self._kind.Result())
        elif self._live:
            self._judge(self._live[0].request)

    def _admit(self, goal: Any) -> Any:
        if fault := self._fault_in(goal):
            self._node.get_logger().error(f"Goal rejected: {fault}.")
        return GoalResponse.REJECT if fault else GoalResponse.ACCEPT

    def _cancel(self, handle: Any) -> Any:
        """Hold at once, as the real controllers do. The result follows at the next update."""
        if self._live and self._live[0] is handle:
            self._hold()
        return CancelResponse.ACCEPT

    async def _run(self, handle: Any) -> Any:
        if self._live:
            self._end("abort", self._replaced())
        ended = Future()
        self._live = handle, ended
        self._start(handle.request)
        return await ended

    def _end(self, how: str, result: Any) -> None:
        assert self._live is not None
        (handle, ended), self._live = self._live, None
        getattr(handle, how)()
        ended.set_result(result)

    @abstractmethod
    def _fault_in(self, goal: Any) -> str: ...

    @abstractmethod
    def _start(self, goal: Any) -> None: ...

    @abstractmethod
    def _judge(self, goal: Any) -> None: ...

    @abstractmethod
    def _hold(self) -> None: ...

    def _replaced(self) -> Any:
        return self._kind.Result()


class TrajectoryController(_Controller):
    def __init__(self, node: BaseNode, world: World, faults: set[str], action: str) -> None:
        super().__init__(node, world, faults, FollowJointTrajectory, action)
        self.action = action
        self.active = False  # an inactive controller still serves its action, and rejects every goal
        self._names, self._ends_s = world.kinematics.joint_names, 0.0
        self._on_their_way, self._streams_until_s = deque[tuple[float, Any]](), 0.0
        node.create_subscription(JointTrajectory, trajectory_topic(action), self._hear, 10)

    @property
    def streaming(self) -> bool:
        return self._world.time_s < self._streams_until_s

    def update(self) -> None:
        self._start_steps()
        super().update()

    def _start_steps(self) -> None:
        """Start the trajectories that have arrived on the topic. They replace any goal."""
        while self._on_their_way and self._on_their_way[0][0] <= self._world.time_s:
            goal = FollowJointTrajectory.Goal(trajectory=self._on_their_way.popleft()[1])
            if self._admit(goal) == GoalResponse.ACCEPT:
                if self._live:
                    self._end("abort", self._replaced())
                self._world.command_arm(servo_response(self._world, self._trajectory(goal)))

    def _hear(self, trajectory: Any) -> None:
        self._on_their_way.append((self._world.time_s + self._node.settings.sim.driver_lag_s, trajectory))
        self._streams_until_s = self._world.time_s + _STREAM_S
        self._start_steps()

    def _fault_in(self, goal: Any) -> str:
        points, stamp_s = goal.trajectory.points, seconds(goal.trajectory.header.stamp)
        times_s = [seconds(point.time_from_start) for point in points]
        if not self.active or "rejected_goals" in self._faults:
            return "the controller is not running"
        if sorted(goal.trajectory.joint_names) != sorted(self._names):
            return "the joints are not the controller's"
        if not points or times_s[0] < 0 or (np.diff(times_s) <= 0).any():
            return "there are no points, or their times do not increase"
        if any(len(point.positions) != 6 or len(point.velocities) not in (0, 6) for point in points):
            return "a point has the wrong number of positions or velocities"
        if not all(np.isfinite([*point.positions, *point.velocities]).all() for point in points):
            return "a point is not finite"
        if np.abs(points[-1].velocities).max(initial=0) > np.finfo(np.float32).eps:
            return "the last point is not at rest"
        return "it ends in the past" if 0 < stamp_s < self._world.time_s - times_s[-1] else ""

    def _start(self, goal: Any) -> None:
        self._on_their_way.clear()  # sent before it, they would not have come after it
        self._world.command_arm(self._trajectory(goal))
        self._ends_s, self._streams_until_s = self._world.time_s, 0.0

    def _trajectory(self, goal: Any) -> Trajectory:
        points, order = goal.trajectory.points, [goal.trajectory.joint_names.index(name) for name in self._names]
        return Trajectory(
            np.array([seconds(point.time_from_start) for point in points]),
            np.array([point.positions for point in points])[:, order],
            np.array([point.velocities or [0.0] * 6 for point in points])[:, order],
        )

    def _judge(self, goal: Any) -> None:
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

    def _replaced(self) -> Any:
        return _Result(error_code=_Result.INVALID_GOAL, error_string="replaced by a newer goal")

    def _tolerances(self, given: Any, default_rad: float) -> list[float]:
        """Above 0 overrides the default, 0 keeps it, and below 0 removes it."""
        by_name = {tolerance.name: tolerance.position for tolerance in given}
        return [np.inf if by_name.get(name, 0) < 0 else by_name.get(name) or default_rad for name in self._names]


class GripperController(_Controller):
    """Positions are knuckle angles.

    With the plain action's defaults a stall aborts the goal. With the parallel one it succeeds, as Robotiq configures
    it, and since the real driver reports no velocity it comes 50 ms into any motion.

    When the serial link is dead, the real driver only logs it. It goes on publishing the last position, so goals
    end as stalls, and it sends the latest command once the link is back.
    """

    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        wanted = node.settings.gripper.action_type
        self._parallel = wanted == "parallel" or (wanted == "auto" and node.settings.sim.parallel_gripper)
        kind = ParallelGripperCommand if self._parallel else GripperCommand
        super().__init__(node, world, faults, kind, node.settings.robot.gripper_action)
        self._began_s = 0.0
        self.knuckle_rad = self._target_rad = gripper.knuckle_from_gap_rad(world.gap_m)
        self._link_dead = False

    def read_hardware(self) -> None:
        """Update `knuckle_rad`, unless the link is dead."""
        was_dead, self._link_dead = self._link_dead, "dead_gripper" in self._faults
        if not self._link_dead:
            self.knuckle_rad = gripper.knuckle_from_gap_rad(self._world.gap_m)
            if was_dead:
                self._command(self._target_rad)

    def _command(self, knuckle_rad: float) -> None:
        self._target_rad = knuckle_rad
        if "dead_gripper" not in self._faults:
            self._world.command_gripper(gripper.gap_from_knuckle_m(knuckle_rad))

    def _fault_in(self, goal: Any) -> str:
        positions = np.atleast_1d(goal.command.position)
        return "" if len(positions) == 1 and np.isfinite(positions[0]) else "there is not one finite position"

    def _start(self, goal: Any) -> None:
        self._command(float(np.clip(np.atleast_1d(goal.command.position)[0], 0, gripper.KNUCKLE_CLOSED_RAD)))
        self._began_s = self._world.time_s

    def _judge(self, goal: Any) -> None:
        world = self._world
        early = (self._parallel or "early_stall" in self._faults) and world.time_s > self._began_s + _EARLY_STALL_S
        arrived = world.gripper_arrived
        if self._link_dead:
            arrived = abs(self.knuckle_rad - self._target_rad) < _KNUCKLE_TOLERANCE_RAD
        if arrived or world.gripper_stalled or early:
            result = self._kind.Result(reached_goal=arrived, stalled=not arrived)
            if self._parallel:
                result.state.position = [self.knuckle_rad]
            else:
                result.position = self.knuckle_rad
            self._end("succeed" if arrived or self._parallel else "abort", result)

    def _hold(self) -> None:
        self._command(self.knuckle_rad)
