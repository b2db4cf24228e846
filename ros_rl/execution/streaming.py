"""Bounded steps, each of which ends at rest by itself."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, MotionError, UnsafeMotionError
from ros_rl.core.protocols import Arm
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import PERIOD_S, StreamStep
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.attached_object import AttachedObject, measure_before_grasp
from ros_rl.execution.clearance import Footprint
from ros_rl.execution.collisions import PlanningScene
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import plan_joint_path

_TIMES_S = np.array([1e-6, PERIOD_S, 2 * PERIOD_S])
_TURN_RADIUS_M = 0.15  # a turn is limited like an arc of this radius
_MAX_TILT_RAD, _SLACK_M = 0.1, 0.002
_MIN_LENGTH_M = 0.04
_TRAIL_STEPS = 32  # more than an arm ever lags behind


class StepStream:
    """Each step is a trajectory that reaches its velocity in one period, and brakes in the next.

    A step that comes on time replaces the braking. So the watchdog is the trajectory itself: whatever falls silent,
    this process included, the arm is at rest 0.2 s later, at a point that was checked.
    """

    rest_rad: Array
    tool: Array
    _velocity_m_s: Array

    def __init__(
        self,
        arm: Arm,
        settings: Settings,
        guard: TrajectoryValidator | None,
        planning_scene: PlanningScene,
        start_rad: Array,
        pace: float,
    ) -> None:
        robot, safety, workspace = settings.robot, settings.safety, settings.workspace
        self._arm, self._robot, self._guard, self._situation = arm, robot, guard, planning_scene
        self._settings = settings
        self._contact_stride_m = pace * safety.contact_speed_m_s * PERIOD_S
        self._kinematics, self._force_limit_n = kinematics_of(robot), safety.force_limit_n
        self._change_m_s = robot.acceleration_m_s2 * PERIOD_S
        self.speed_m_s = pace * min(safety.step_speed_m_s, robot.approach_speed_m_s, self._change_m_s)
        self._stride_rad = pace * PERIOD_S * np.minimum(self._kinematics.speed_limits_rad_s, robot.joint_speed_rad_s)
        self._low_m, self._high_m = np.array(workspace.bounds_m[::2]), np.array(workspace.bounds_m[1::2])
        if planning_scene.heightmap is None:
            self._low_m[2] += safety.blind_height_m
        self._clearance_m = settings.primitives.clearance_m
        self._trail = deque([start_rad], maxlen=_TRAIL_STEPS)
        self._rest_at(start_rad)

    def step(self, step: StreamStep, gap_m: float, held: AttachedObject | None) -> str:
        """Why it was refused or taken back, if it was."""
        planning_scene = replace(self._situation, gap_m=gap_m, held=held)
        try:
            end_rad, tool = self._end_of(step, max(held.overhang_m if held else 0.0, self._clearance_m))
            if self._guard:
                self._guard.check(self._towards(end_rad), self.rest_rad, planning_scene)
            start_rad, start_tool = self.rest_rad, self.tool
            parts = self._parts(tool, planning_scene) if self._guard else 1
            for fraction in np.arange(1, parts + 1) / parts:
                self._advance(start_rad + fraction * (end_rad - start_rad), start_tool + fraction * (tool - start_tool))
        except UnsafeMotionError as refusal:
            return self.settle() or str(refusal)
        except ContactError as contact:
            return self._back_off(contact)
        if (tool != start_tool)[:3].any():
            self._trail.append(end_rad)
        return ""

    def measure_grasp(self, gap_m: float) -> AttachedObject:
        """Of fingers that have just closed. The object reaches down to the table, and as far as it did on entering."""
        height_m = self.tool[2] - self._settings.workspace.z_min_m
        compact = AttachedObject(gap_m, max(gap_m, _MIN_LENGTH_M), height_m)
        if (heightmap := self._situation.heightmap) is None:
            return compact
        seen = next(measure_before_grasp(heightmap, self._kinematics.forward(self.rest_rad), self._settings))
        return replace(compact, outline_m=seen.outline_m, rise_m=seen.rise_m)

    def _parts(self, tool: Array, planning_scene: PlanningScene) -> int:
        """Into how many periods a step is divided, so that it is slow wherever it may run into something."""
        if planning_scene.heightmap is None or tool[2] > self.tool[2] + math.dist(tool[:2], self.tool[:2]):
            return 1
        under = Footprint(planning_scene.heightmap, self._settings, tool[0], tool[1], tool[3])
        touches_z_m = under.under_fingers_z_m(planning_scene.gap_m, planning_scene.gap_m, guarded=False)
        if held := planning_scene.held:
            touches_z_m = max(touches_z_m, under.ceiling_z_m(held.width_m, held.length_m) + held.overhang_m)
        if tool[2] > touches_z_m:
            return 1
        return max(math.ceil(math.dist(tool[:3], self.tool[:3]) / self._contact_stride_m), 1)

    def _advance(self, end_rad: Array, tool: Array) -> None:
        velocity_m_s = (tool[:3] - self.tool[:3]) / PERIOD_S
        if math.dist(velocity_m_s, self._velocity_m_s) > 1.01 * self._change_m_s:
            self._send(self._towards(self.rest_rad))  # too sharp a turn, so it brakes first
        self._send(self._towards(end_rad))
        self.rest_rad, self.tool, self._velocity_m_s = end_rad, tool, velocity_m_s

    def settle(self) -> str:
        """Returns once the arm is at rest."""
        try:
            self._send(self._towards(self.rest_rad))
        except ContactError as contact:
            return self._back_off(contact)
        self._arm.follow(plan_joint_path([self.rest_rad], self._robot))
        self._rest_at(self.rest_rad)
        return ""

    def _end_of(self, step: StreamStep, over_m: float) -> tuple[Array, Array]:
        """A step that is too fast is shortened, and one of the tool that would leave the workspace slides along it."""
        kinematics, size = self._kinematics, len(self.rest_rad) if step.of_joints else 4
        if np.shape(step.velocity) != (size,) or not np.isfinite(step.velocity).all():
            raise UnsafeMotionError(f"A step's velocity must be {size} finite numbers. Mend what sent it.")
        stride, stride_m = np.clip(step.velocity, -1e3, 1e3) * PERIOD_S, self.speed_m_s * PERIOD_S
        low_m = np.minimum(self._low_m + np.array([0, 0, over_m]), self.tool[:3])
        high_m = np.maximum(self._high_m, self.tool[:3])
        if not stride.any():
            return self.rest_rad, self.tool
        if step.of_joints:
            stride /= max(np.abs(stride / self._stride_rad).max(), 1)
            stride /= max(math.dist(kinematics.tool_pose(self.rest_rad + stride)[:3], self.tool[:3]) / stride_m, 1)
            pose = kinematics.forward(self.rest_rad + stride)
            if (pose[:3, 3] < low_m - 1e-4).any() or (pose[:3, 3] > high_m + _SLACK_M).any():
                raise UnsafeMotionError("The step would take the tool out of the workspace. Step the other way.")
            if pose[2, 2] > -math.cos(_MAX_TILT_RAD):
                raise UnsafeMotionError("The step would tilt the tool. Keep it pointing down.")
            return self.rest_rad + stride, kinematics.tool_pose(self.rest_rad + stride)
        tool = self.tool + stride / max(
            math.hypot(*stride[:3]) / stride_m, abs(stride[3]) * _TURN_RADIUS_M / stride_m, 1
        )
        tool[:3] = tool[:3].clip(low_m, high_m)
        stride = kinematics.inverse(tool, self.rest_rad)[0] - self.rest_rad
        if (excess := np.abs(stride / self._stride_rad).max()) > 1:
            return self.rest_rad + stride / excess, kinematics.tool_pose(self.rest_rad + stride / excess)
        return self.rest_rad + stride, tool

    def _towards(self, end_rad: Array) -> Trajectory:
        stride_rad = end_rad - self.rest_rad
        return Trajectory(
            _TIMES_S, self.rest_rad + np.outer([0, 0.5, 1], stride_rad), np.outer([0, 1 / PERIOD_S, 0], stride_rad)
        )

    def _back_off(self, contact: ContactError) -> str:
        """The way it came, which was checked then."""
        joints_rad = self._arm.joints_rad()
        # An arm that lags has not reached the last steps' ends, so going to one of those would press harder.
        apart_rad = [np.abs(joints_rad - each).max() for each in reversed(self._trail)]
        for _ in range(min(int(np.argmin(apart_rad)) + 1, len(self._trail) - 1)):
            self._trail.pop()
        back_rad = self._trail[-1]
        if not np.abs(joints_rad - back_rad).max() <= 3 * self._stride_rad.max():
            raise MotionError(f"{contact} But it is too far off its path to do so. Check what moved it.")
        self._arm.follow(plan_joint_path([joints_rad, back_rad], self._robot))
        self._rest_at(back_rad)
        return str(contact)

    def _rest_at(self, joints_rad: Array) -> None:
        """Any other motion ends the arm's stream, so it is opened anew."""
        self._send = self._arm.open_stream(self._force_limit_n)
        self.rest_rad, self.tool, self._velocity_m_s = joints_rad, self._kinematics.tool_pose(joints_rad), np.zeros(3)
