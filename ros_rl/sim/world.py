"""Physics, and the servos that follow the arm's and the gripper's commands."""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np
from scipy.interpolate import CubicHermiteSpline

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.gripper import OPEN_GAP_M
from ros_rl.robots.ur import UrKinematics
from ros_rl.sim.blocks import Block
from ros_rl.sim.model import DAMPING_S, FRICTION, STEP_S, build_model

_ROBOT = 8  # coordinates: six joints and two fingers
_FINGER_SPEED_M_S = 0.15
_STALL_WINDOW_S, _STALL_TRAVEL_M = 0.15, 0.0003


class World:
    """Blocks move by contact and friction alone, except through `load` and `put`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.time_s = 0.0
        self.friction = FRICTION  # from the next `load` on
        self.watchers: list[Callable[[], None]] = []  # called after each stretch of physics
        robot = settings.robot
        home_rad = UrKinematics.of(robot).inverse(np.array([robot.home_x_m, robot.home_y_m, robot.home_z_m, 0]))
        self.load([], np.append(home_rad, [OPEN_GAP_M / 2] * 2))

    def load(self, blocks: Sequence[Block], robot_state: Array | None = None) -> None:
        """Replaces all blocks. The robot stays where it is, at rest."""
        state = self.data.qpos[:_ROBOT].copy() if robot_state is None else robot_state
        self.blocks = list(blocks)
        self.model: mujoco.MjModel = build_model(self.settings, blocks, self.friction)
        self.data: mujoco.MjData = mujoco.MjData(self.model)
        self.data.qpos[:_ROBOT] = state
        self.data.ctrl[6] = self.gap_m
        self.hold_arm()
        self.command_gripper(self.gap_m)
        mujoco.mj_forward(self.model, self.data)

    @property
    def joints_rad(self) -> Array:
        return np.array(self.data.qpos[:6])

    @property
    def joint_speeds_rad_s(self) -> Array:
        return np.array(self.data.qvel[:6])

    @property
    def gap_m(self) -> float:
        return max(float(self.data.qpos[6] + self.data.qpos[7]), 0.0)

    @property
    def block_positions_m(self) -> Array:
        return np.array(self.data.qpos[_ROBOT:].reshape(-1, 7)[:, :3])

    @property
    def blocks_at_rest(self) -> bool:
        return bool(np.abs(self.data.qvel[_ROBOT:].reshape(-1, 6)[:, :3]).max(initial=0) < 0.01)

    def put(self, index: int, position_m: Sequence[float]) -> None:
        self.data.qpos[_ROBOT + 7 * index :][:3] = position_m
        self.data.qvel[_ROBOT + 6 * index :][:6] = 0

    def command_arm(self, trajectory: Trajectory) -> None:
        """Starts a trajectory from the present position, in place of any other."""
        times_s, positions, velocities = trajectory.times_s, trajectory.positions_rad, trajectory.velocities_rad_s
        if times_s[0] > 0 or len(times_s) == 1:
            times_s = np.append(0.0, np.maximum(times_s, 1e-9))
            positions, velocities = np.vstack([self.joints_rad, positions]), np.vstack([np.zeros(6), velocities])
        spline = CubicHermiteSpline(times_s, positions, velocities)
        steps_s = np.append(np.arange(0, trajectory.duration_s, STEP_S), trajectory.duration_s)
        self._desired_rad = spline(steps_s)
        self._commands = self._desired_rad + DAMPING_S * spline(steps_s, 1)  # the second term is feed-forward
        self._step = 0

    def hold_arm(self) -> None:
        self._desired_rad = self._commands = self.joints_rad[None]
        self._step = 0

    @property
    def arm_remaining_s(self) -> float:
        return (len(self._commands) - 1 - self._step) * STEP_S

    @property
    def desired_rad(self) -> Array:
        return np.array(self._desired_rad[self._step])

    def command_gripper(self, gap_m: float) -> None:
        if gap_m > self.gap_m:  # a grip leaves the set point inside the object, where opening would look stalled
            self.data.ctrl[6] = self.gap_m
        self._target_gap_m = gap_m
        self._gap_mark = self.time_s, self.gap_m

    @property
    def gripper_arrived(self) -> bool:
        return abs(self.gap_m - self._target_gap_m) < 0.001

    @property
    def gripper_stalled(self) -> bool:
        """Judged by travel over a window: contact jitter keeps the fingers' speed from ever reading zero."""
        return self.time_s - self._gap_mark[0] >= _STALL_WINDOW_S

    def advance(self, duration_s: float) -> None:
        steps = round(duration_s / STEP_S)
        while steps > 0:
            self._run(min(steps, 12))
            steps -= 12
            if abs(self.gap_m - self._gap_mark[1]) > _STALL_TRAVEL_M:
                self._gap_mark = self.time_s, self.gap_m
            for watcher in self.watchers:
                watcher()

    def _run(self, steps: int) -> None:
        control, last, stride_m = self.data.ctrl, len(self._commands) - 1, _FINGER_SPEED_M_S * STEP_S
        gap_m = float(control[6])
        for _ in range(steps):
            self._step = min(self._step + 1, last)
            gap_m += min(max(self._target_gap_m - gap_m, -stride_m), stride_m)
            control[:6], control[6] = self._commands[self._step], gap_m
            mujoco.mj_step(self.model, self.data)
        self.time_s += steps * STEP_S
