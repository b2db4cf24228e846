"""Streaming velocity control for closed-loop skills: bounded steps, each of which ends at rest by itself."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import ContactError, MotionError, UnsafeMotionError
from ros_rl.core.protocols import Arm
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import STEP_PERIOD_S, YAW_RADIUS_M, StreamStep
from ros_rl.core.trajectory import Trajectory
from ros_rl.execution.attached_object import AttachedObject, measure_before_grasp
from ros_rl.execution.clearance import Footprint
from ros_rl.execution.collisions import PlanningScene
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import plan_joint_path

_TIMES_S = np.array([1e-6, STEP_PERIOD_S, 2 * STEP_PERIOD_S])
_MAX_TILT_RAD = 0.1
_WORKSPACE_TOLERANCE_M = 0.002
_MIN_OBJECT_LENGTH_M = 0.04
_RISE_MARGIN_N = 10.0
_HISTORY_STEPS = 32  # More than an arm ever lags behind.


class StepStream:
    """Turns each velocity command into a trajectory that reaches the velocity in one period, and brakes in the next.

    A step that comes on time replaces the braking. So the watchdog is the trajectory itself: whatever falls silent,
    this process included, the arm is at rest 0.2 s later, at a point that was checked.

    Attributes:
        rest_rad: The joint angles at which the arm comes to rest if no further step arrives.
        tool: The tool pose (x, y, z, yaw) at those angles.
        speed_m_s: The TCP's speed limit.
    """

    rest_rad: Array
    tool: Array
    _velocity_m_s: Array

    def __init__(
        self,
        arm: Arm,
        settings: Settings,
        validator: TrajectoryValidator | None,
        scene: PlanningScene,
        start_rad: Array,
        speed_scale: float,
    ) -> None:
        robot, safety, workspace = settings.robot, settings.safety, settings.workspace
        self._arm = arm
        self._robot = robot
        self._validator = validator
        self._scene = scene
        self._settings = settings
        self._max_contact_step_m = speed_scale * safety.contact_speed_m_s * STEP_PERIOD_S
        self._kinematics = kinematics_of(robot)
        self._force_limit_n = safety.force_limit_n
        self._max_velocity_change_m_s = robot.acceleration_m_s2 * STEP_PERIOD_S
        self.speed_m_s = speed_scale * min(
            safety.step_speed_m_s, robot.approach_speed_m_s, self._max_velocity_change_m_s
        )
        self._max_step_rad = (
            speed_scale * STEP_PERIOD_S * np.minimum(self._kinematics.speed_limits_rad_s, robot.joint_speed_rad_s)
        )
        self._low_m, self._high_m = np.array(workspace.bounds_m[::2]), np.array(workspace.bounds_m[1::2])
        if scene.heightmap is None:
            self._low_m[2] += safety.blind_height_m
        self._clearance_m = settings.primitives.clearance_m
        self._history_rad = deque([start_rad], maxlen=_HISTORY_STEPS)
        self._speed_scale = speed_scale
        self._rise_limit_n = 0.0  # The force limit of a step straight up after a contact; 0 at other times.
        self._rest_at(start_rad)

    def step(self, step: StreamStep, gap_m: float, held: AttachedObject | None) -> str:
        """Take one step, and return why it was refused or taken back, or an empty string."""
        scene = replace(self._scene, gap_m=gap_m, held=held)
        try:
            end_rad, tool = self._end_of(step, max(held.overhang_m if held else 0.0, self._clearance_m))
            if self._validator:
                self._validator.check(self._towards(end_rad), self.rest_rad, scene)
            start_rad, start_tool = self.rest_rad, self.tool
            if (
                self._rise_limit_n
                and tool[2] > start_tool[2]
                and np.allclose(tool[[0, 1, 3]], start_tool[[0, 1, 3]], 0, 1e-4)
            ):
                return self._rise(end_rad)
            periods = self._periods_for(tool, scene) if self._validator else 1
            for fraction in np.arange(1, periods + 1) / periods:
                self._advance(start_rad + fraction * (end_rad - start_rad), start_tool + fraction * (tool - start_tool))
        except UnsafeMotionError as refusal:
            return self.settle() or str(refusal)
        except ContactError as contact:
            return self._back_off(contact)
        self._rise_limit_n = 0.0
        if (tool != start_tool).any():
            self._history_rad.append(end_rad)
        return ""

    def measure_grasp(self, gap_m: float) -> AttachedObject:
        """Return a model of the object on which the fingers have just closed.

        It reaches down to the table, and has the outline that the heightmap showed when the stream was opened.
        """
        height_m = self.tool[2] - self._settings.workspace.z_min_m
        compact = AttachedObject(gap_m, max(gap_m, _MIN_OBJECT_LENGTH_M), height_m)
        if (heightmap := self._scene.heightmap) is None:
            return compact
        seen = next(measure_before_grasp(heightmap, self._kinematics.forward(self.rest_rad), self._settings))
        return replace(compact, outline_m=seen.outline_m, rise_m=seen.rise_m)

    def _periods_for(self, tool: Array, scene: PlanningScene) -> int:
        """Return over how many periods to spread a step, so that it is slow wherever it may run into something."""
        if scene.heightmap is None or tool[2] > self.tool[2] + math.dist(tool[:2], self.tool[:2]):
            return 1
        under = Footprint(scene.heightmap, self._settings, tool[0], tool[1], tool[3])
        touches_z_m = under.under_fingers_z_m(scene.gap_m, scene.gap_m, guarded=False)
        if held := scene.held:
            touches_z_m = max(touches_z_m, under.ceiling_z_m(held.width_m, held.length_m) + held.overhang_m)
        if tool[2] > touches_z_m:
            return 1
        return max(math.ceil(math.dist(tool[:3], self.tool[:3]) / self._max_contact_step_m), 1)

    def _rise(self, end_rad: Array) -> str:
        """Move straight up from a contact. A part under the fingertips may keep the force high until then."""
        path = plan_joint_path([self.rest_rad, end_rad], self._robot).slowed(self._speed_scale)
        self._arm.follow(path, self._rise_limit_n)
        self._history_rad.append(end_rad)
        self._rest_at(end_rad)
        if self._arm.force_n() < self._force_limit_n / 2:
            self._rise_limit_n = 0.0
        return ""

    def _advance(self, end_rad: Array, tool: Array) -> None:
        velocity_m_s = (tool[:3] - self.tool[:3]) / STEP_PERIOD_S
        if math.dist(velocity_m_s, self._velocity_m_s) > 1.01 * self._max_velocity_change_m_s:
            self._send(self._towards(self.rest_rad))  # The velocity changes too sharply, so brake first.
        self._send(self._towards(end_rad))
        self.rest_rad, self.tool, self._velocity_m_s = end_rad, tool, velocity_m_s

    def settle(self) -> str:
        """Wait until the arm is at rest. Return why it had to back off on the way, or an empty string."""
        try:
            self._send(self._towards(self.rest_rad))
        except ContactError as contact:
            return self._back_off(contact)
        self._arm.follow(plan_joint_path([self.rest_rad], self._robot))
        self._rest_at(self.rest_rad)
        return ""

    def _end_of(self, step: StreamStep, min_height_m: float) -> tuple[Array, Array]:
        """Return the joint angles and the tool pose at the end of a step.

        A step that is too fast is shortened. A Cartesian step that would leave the workspace slides along its boundary.
        """
        kinematics, size = self._kinematics, len(self.rest_rad) if step.of_joints else 4
        if np.shape(step.velocity) != (size,) or not np.isfinite(step.velocity).all():
            raise UnsafeMotionError(f"A step's velocity must be {size} finite numbers. Check the policy that sent it.")
        delta, max_step_m = np.clip(step.velocity, -1e3, 1e3) * STEP_PERIOD_S, self.speed_m_s * STEP_PERIOD_S
        low_m = np.minimum(self._low_m + np.array([0, 0, min_height_m]), self.tool[:3])
        high_m = np.maximum(self._high_m, self.tool[:3])
        if not delta.any():
            return self.rest_rad, self.tool
        if step.of_joints:
            delta /= max(np.abs(delta / self._max_step_rad).max(), 1)
            delta /= max(math.dist(kinematics.tool_pose(self.rest_rad + delta)[:3], self.tool[:3]) / max_step_m, 1)
            pose = kinematics.forward(self.rest_rad + delta)
            if (pose[:3, 3] < low_m - 1e-4).any() or (pose[:3, 3] > high_m + _WORKSPACE_TOLERANCE_M).any():
                raise UnsafeMotionError("The step would take the tool out of the workspace. Step the other way.")
            if pose[2, 2] > -math.cos(_MAX_TILT_RAD):
                raise UnsafeMotionError("The step would tilt the tool. Keep it pointing down.")
            return self.rest_rad + delta, kinematics.tool_pose(self.rest_rad + delta)
        tool = self.tool + delta / max(
            math.hypot(*delta[:3]) / max_step_m, abs(delta[3]) * YAW_RADIUS_M / max_step_m, 1
        )
        tool[:3] = tool[:3].clip(low_m, high_m)
        delta = kinematics.inverse(tool, self.rest_rad)[0] - self.rest_rad
        if (excess := np.abs(delta / self._max_step_rad).max()) > 1:
            return self.rest_rad + delta / excess, kinematics.tool_pose(self.rest_rad + delta / excess)
        return self.rest_rad + delta, tool

    def _towards(self, end_rad: Array) -> Trajectory:
        delta_rad = end_rad - self.rest_rad
        return Trajectory(
            _TIMES_S, self.rest_rad + np.outer([0, 0.5, 1], delta_rad), np.outer([0, 1 / STEP_PERIOD_S, 0], delta_rad)
        )

    def _back_off(self, contact: ContactError) -> str:
        """Move back after a contact, along steps that were already validated, and return the reason."""
        joints_rad = self._arm.joints_rad()
        # An arm that lags has not reached the last steps' ends, so going to one of those would press harder.
        apart_rad = [np.abs(joints_rad - each).max() for each in reversed(self._history_rad)]
        for _ in range(min(int(np.argmin(apart_rad)) + 1, len(self._history_rad) - 1)):
            self._history_rad.pop()
        back_rad = self._history_rad[-1]
        if not np.abs(joints_rad - back_rad).max() <= 3 * self._max_step_rad.max():
            raise MotionError(f"{contact} But it is too far off its path to do so. Check what moved it.")
        self._arm.follow(plan_joint_path([joints_rad, back_rad], self._robot))
        self._rest_at(back_rad)
        if self._force_limit_n and not self._rise_limit_n:  # It is set once, so that it cannot creep up.
            self._rise_limit_n = max(self._force_limit_n, self._arm.force_n() + _RISE_MARGIN_N)
        return str(contact)

    def _rest_at(self, joints_rad: Array) -> None:
        """Record that the arm is at rest, and reopen its stream, which any other motion has ended."""
        self._send = self._arm.open_stream(self._force_limit_n)
        self.rest_rad = joints_rad
        self.tool = self._kinematics.tool_pose(joints_rad)
        self._velocity_m_s = np.zeros(3)
