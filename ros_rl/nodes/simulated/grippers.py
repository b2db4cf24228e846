"""The simulator's gripper drivers. Their behaviour follows each real driver's source."""

from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory, GripperCommand, ParallelGripperCommand
from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from ros_rl.conversions.stamps import seconds
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.simulated.controllers import Controller
from ros_rl.robots.gripper import VACUUM_LEAKING_M, VACUUM_OFF_M, VACUUM_SEALED_M, gap_at_position_m, position_at_gap
from ros_rl.sim.world import World

_EARLY_STALL_S = 0.05  # A driver that reports no velocity looks stalled this soon.
_ARRIVED_M = 0.001
_FRANKA_SAME_WIDTH_M = 0.0001
_FRANKA_GRASP_EPSILON_M = 0.005  # The driver's default, which the fault `narrow_grasp_epsilon` restores.


class GripperController(Controller):
    """A gripper action controller of ros2_control, as for a Robotiq.

    With the plain action's defaults, a stall aborts the goal. With the parallel action a stall succeeds, as Robotiq
    configures it, and since the real driver reports no velocity it comes 50 ms into any motion.

    When the serial link is dead, the real driver only logs it. It goes on publishing the last position, so goals end as
    stalls, and it sends the latest command once the link is back.

    Attributes:
        position: Of the gripper's joint, as the driver last read it.
    """

    def __init__(self, node: BaseNode, world: World, faults: set[str], action_type: Any) -> None:
        super().__init__(node, world, faults, action_type, node.settings.robot.gripper_action)
        self._settings = node.settings.gripper
        self._started_s = 0.0
        self._target_m = world.gap_m
        self.position = position_at_gap(world.gap_m, self._settings)
        self._link_dead = False

    @property
    def _gap_m(self) -> float:
        return gap_at_position_m(self.position, self._settings)

    def read_hardware(self) -> None:
        """Update `position`, unless the link is dead."""
        was_dead = self._link_dead
        self._link_dead = "dead_gripper" in self._faults
        if not self._link_dead:
            self.position = position_at_gap(self._world.gap_m, self._settings)
            if was_dead:
                self._command(self._target_m)

    def _command(self, gap_m: float) -> None:
        self._target_m = gap_m
        if "dead_gripper" not in self._faults:
            self._world.command_gripper(gap_m)

    def _positions(self, goal: Any) -> Any:
        return np.atleast_1d(goal.command.position)

    def _goal_gap_m(self, goal: Any) -> float:
        gap_m = gap_at_position_m(float(self._positions(goal)[0]), self._settings)
        return gap_at_position_m(position_at_gap(gap_m, self._settings), self._settings)  # Within the stroke.

    def _rejection_reason(self, goal: Any) -> str:
        positions = self._positions(goal)
        return "" if len(positions) == 1 and np.isfinite(positions[0]) else "there is not one finite position"

    def _start(self, goal: Any) -> None:
        self._command(self._goal_gap_m(goal))
        self._started_s = self._world.time_s

    def _check_progress(self, goal: Any) -> None:
        world, parallel = self._world, self._action_type is ParallelGripperCommand
        early = (parallel or "early_stall" in self._faults) and world.time_s > self._started_s + _EARLY_STALL_S
        arrived = abs(self._gap_m - self._target_m) < _ARRIVED_M if self._link_dead else world.gripper_arrived
        if arrived or world.gripper_stalled or early:
            result = self._action_type.Result(reached_goal=arrived, stalled=not arrived)
            if parallel:
                result.state.position = [self.position]
            else:
                result.position = self.position
            self._end("succeed" if arrived or parallel else "abort", result)

    def _hold(self) -> None:
        self._command(self._gap_m)


class FrankaHand(GripperController):
    """franka_gripper's action. Any narrower goal is a grasp, which closes until it meets something. It never stalls."""

    def _start(self, goal: Any) -> None:
        gap_m = self._goal_gap_m(goal)
        self._command(0.0 if gap_m < self._gap_m - _FRANKA_SAME_WIDTH_M else gap_m)

    def _check_progress(self, goal: Any) -> None:
        if self._world.gripper_arrived or self._world.gripper_stalled:
            beyond_m = self._gap_m - self._goal_gap_m(goal)
            wide = "narrow_grasp_epsilon" in self._faults and beyond_m > _FRANKA_GRASP_EPSILON_M
            succeeded = not wide and beyond_m > -_FRANKA_GRASP_EPSILON_M
            result = GripperCommand.Result(position=self._gap_m, reached_goal=succeeded)
            self._end("succeed" if succeeded else "abort", result)


class XarmGripper(GripperController):
    """xarm_gripper's action. It succeeds with an empty result once the fingers stop, and it ignores a cancel."""

    def _check_progress(self, goal: Any) -> None:
        if self._world.gripper_arrived or self._world.gripper_stalled:
            self._end("succeed", GripperCommand.Result())

    def _hold(self) -> None:
        pass


class GripperTrajectoryController(GripperController):
    """A joint_trajectory_controller on the gripper's joint, which is configured with a goal tolerance."""

    def _positions(self, goal: Any) -> Any:
        points = goal.trajectory.points
        return points[-1].positions if points and list(goal.trajectory.joint_names) == [self._settings.joint] else []

    def _check_progress(self, goal: Any) -> None:
        result = FollowJointTrajectory.Result
        if self._world.time_s >= self._started_s + seconds(goal.trajectory.points[-1].time_from_start):
            if self._world.gripper_arrived or any(each.position < 0 for each in goal.goal_tolerance):
                self._end("succeed", result())
            elif self._world.gripper_stalled:
                self._hold()
                self._end("abort", result(error_code=result.GOAL_TOLERANCE_VIOLATED))


def make_gripper_controller(node: BaseNode, world: World, faults: set[str]) -> GripperController:
    """Return the controller of the gripper that the settings describe, which must have an action."""
    gripper = node.settings.gripper
    if gripper.action_type == "trajectory":
        return GripperTrajectoryController(node, world, faults, FollowJointTrajectory)
    if vendors := {"franka_hand": FrankaHand, "xarm": XarmGripper}.get(gripper.model):
        return vendors(node, world, faults, GripperCommand)
    parallel = gripper.action_type == "parallel" or (
        gripper.action_type == "auto" and node.settings.sim.parallel_gripper
    )
    return GripperController(node, world, faults, ParallelGripperCommand if parallel else GripperCommand)


class VacuumDriver:
    """Offers `gripper.vacuum_service` and `gripper.vacuum_topic`, where those are not empty."""

    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        self._world = world
        self._faults = faults
        gripper = node.settings.gripper
        self._publisher = gripper.vacuum_topic and node.create_publisher(Bool, gripper.vacuum_topic, 10)
        if gripper.vacuum_service:
            node.create_service(SetBool, gripper.vacuum_service, self._switch)

    def publish(self) -> None:
        """Publish whether the cup seals."""
        if self._publisher:
            self._publisher.publish(Bool(data=self._world.gap_m == VACUUM_SEALED_M))

    def _switch(self, request: Any, response: Any) -> Any:
        if "dead_gripper" not in self._faults:  # A valve gives no feedback.
            self._world.command_gripper(VACUUM_LEAKING_M if request.data else VACUUM_OFF_M)
        response.success = True
        return response
