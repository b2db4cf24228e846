"""Physics, and the servos that follow the arm's and the gripper's commands."""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import upright_joints_rad
from ros_rl.sim.blocks import Block
from ros_rl.sim.model import DAMPING_S, FRICTION, STEP_S, build_model

_FINGER_SPEED_M_S = 0.15
_AT_HOME = 0.005  # radians, and metres of a finger
_AT_REST = np.repeat([0.003, 0.1], 3)  # m/s and rad/s
_STALL_WINDOW_S, _STALL_TRAVEL_M = 0.15, 0.0003


class World:
    """Blocks move by contact and friction alone, except through `load`, `put` and `launch`."""

    _speeds_rad_s: Array  # of the trajectory that is being followed, at each step of the physics
    _step: float

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.time_s = 0.0
        self.friction = FRICTION  # from the next `load` on
        self.watchers: list[Callable[[], None]] = []  # called after each stretch of physics
        self.after_step: Callable[[], None] | None = None  # called after each step of it
        self.guarded = self.working_fingers = False  # what the in-process devices are doing, for a judge of contacts
        self.kinematics = kinematics_of(settings.robot)
        self.speed_scaling = 1.0  # the rate at which a trajectory's time passes
        self.speed_ratio = 1.0  # the share of its speed limits that an arm which lags may use
        self._joints = len(self.kinematics.joint_names)
        self._robot = self._joints + 2  # coordinates, with the fingers'
        home_rad = upright_joints_rad(settings.robot.home_m, self.kinematics)
        self._parked = np.append(home_rad, [settings.gripper.open_gap_m / 2] * 2)
        self.load([], self._parked)

    def load(self, blocks: Sequence[Block], robot_state: Array | None = None) -> None:
        """Replaces all blocks. The robot stays where it is, at rest."""
        state = self.data.qpos[: self._robot].copy() if robot_state is None else robot_state
        if np.abs(state - self._parked).max() < _AT_HOME:  # so that a trial does not depend on the one before it
            state = self._parked
        self.blocks = [block for block in blocks if not block.fixed]
        self.fixtures = [block for block in blocks if block.fixed]
        self.model: mujoco.MjModel = build_model(self.settings, blocks, self.friction)
        self.data: mujoco.MjData = mujoco.MjData(self.model)
        self.data.qpos[: self._robot] = state
        self.data.ctrl[self._joints] = self.gap_m
        self.hold_arm()
        self.command_gripper(self.gap_m)
        mujoco.mj_forward(self.model, self.data)

    @property
    def joints_rad(self) -> Array:
        return np.array(self.data.qpos[: self._joints])

    @property
    def joint_speeds_rad_s(self) -> Array:
        return np.array(self.data.qvel[: self._joints])

    @property
    def base_from_flange(self) -> Array:
        """As the physics has it."""
        mujoco.mj_kinematics(self.model, self.data)
        site, pose = self.data.site("flange"), np.eye(4)
        pose[:3, :3], pose[:3, 3] = site.xmat.reshape(3, 3), site.xpos
        return pose

    @property
    def gap_m(self) -> float:
        return max(float(self.data.qpos[self._joints] + self.data.qpos[self._joints + 1]), 0.0)

    @property
    def block_positions_m(self) -> Array:
        return np.array(self.data.qpos[self._robot :].reshape(-1, 7)[:, :3])

    @property
    def blocks_at_rest(self) -> bool:
        """A cylinder that creeps, or a block that is beginning to tip, is not."""
        return bool((np.abs(self.data.qvel[self._robot :].reshape(-1, 6)) < _AT_REST).all())

    def put(self, index: int, position_m: Sequence[float]) -> None:
        self.data.qpos[self._robot + 7 * index :][:3] = position_m
        self.data.qvel[self._robot + 6 * index :][:6] = 0, 0, -0.02, 0, 0, 0  # at rest, it may fall asleep in the air

    def launch(self, index: int, velocity_m_s: Sequence[float]) -> None:
        self.data.qvel[self._robot + 6 * index :][:2] = velocity_m_s

    def park_at_once(self) -> None:
        """As an operator would, after a safety stop."""
        self.place_arm(self._parked[: self._joints])

    def place_arm(self, joints_rad: Array) -> None:
        """At once, at rest, and with its fingers open. Training saves the way there."""
        self.data.qpos[: self._robot], self.data.qvel[: self._robot] = [*joints_rad, *self._parked[-2:]], 0
        self.data.ctrl[self._joints] = self.gap_m
        self.hold_arm()
        self.command_gripper(self.gap_m)
        mujoco.mj_forward(self.model, self.data)

    def command_arm(self, trajectory: Trajectory, blend: bool = False) -> None:
        """Starts a trajectory from the present position, in place of any other; to blend, at the present speed."""
        times_s, positions, velocities = trajectory.times_s, trajectory.positions_rad, trajectory.velocities_rad_s
        if times_s[0] > 0 or len(times_s) == 1:
            times_s = np.append(0.0, np.maximum(times_s, 1e-9))
            positions = np.vstack([self.desired_rad if blend else self.joints_rad, positions])
            velocities = np.vstack([blend * self._speeds_rad_s[int(self._step)], velocities])
        trajectory = Trajectory(times_s, positions, velocities)
        steps_s = np.append(np.arange(0, trajectory.duration_s, STEP_S), trajectory.duration_s)
        self._desired_rad, self._speeds_rad_s = trajectory.at(steps_s), trajectory.at(steps_s, derivative=1)
        self._step = 0.0

    def command_joints(self, joints_rad: Array) -> None:
        self._desired_rad, self._speeds_rad_s = joints_rad[None], np.zeros((1, self._joints))
        self._step = 0.0

    def hold_arm(self) -> None:
        self._trailing_rad = self.joints_rad
        self.command_joints(self.joints_rad)

    @property
    def arm_remaining_s(self) -> float:
        """At full speed."""
        return (len(self._desired_rad) - 1 - self._step) * STEP_S

    @property
    def desired_rad(self) -> Array:
        return np.array(self._desired_rad[int(self._step)])

    @property
    def tool_force_n(self) -> Array:
        """The sum of the contact forces on the gripper, in the base's axes."""
        mujoco.mj_rnePostConstraint(self.model, self.data)
        palm = self.model.body("palm").id
        return np.asarray(self.data.cfrc_ext[palm : palm + 3, 3:].sum(axis=0))

    def command_gripper(self, gap_m: float) -> None:
        if gap_m > self.gap_m:  # a grip leaves the set point inside the object, where opening would look stalled
            self.data.ctrl[self._joints] = self.gap_m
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
        control, stride_m = self.data.ctrl, _FINGER_SPEED_M_S * STEP_S
        gap_m = float(control[-1])
        for command_rad in self._servo_commands_rad(steps):
            gap_m += min(max(self._target_gap_m - gap_m, -stride_m), stride_m)
            control[:-1], control[-1] = command_rad, gap_m
            mujoco.mj_step(self.model, self.data)
            if self.after_step:
                self.after_step()
        self.time_s += steps * STEP_S

    def _servo_commands_rad(self, steps: int) -> Array:
        """For each step, where the joints should be, with their speed fed forward."""
        at = np.minimum(self._step + self.speed_scaling * np.arange(1, steps + 1), len(self._desired_rad) - 1)
        self._step, whole = float(at[-1]), at.astype(int)
        speeds_rad_s = self._speeds_rad_s[whole]
        desired_rad = self._desired_rad[whole] + ((at - whole) * STEP_S)[:, None] * speeds_rad_s
        if not self.kinematics.lag_s:
            return np.asarray(desired_rad + DAMPING_S * self.speed_scaling * speeds_rad_s)
        limits_rad_s = self.speed_ratio * np.array(self.kinematics.speed_limits_rad_s)
        for step, target_rad in enumerate(desired_rad):
            speed_rad_s = ((target_rad - self._trailing_rad) / self.kinematics.lag_s).clip(-limits_rad_s, limits_rad_s)
            self._trailing_rad = self._trailing_rad + speed_rad_s * STEP_S
            desired_rad[step] = self._trailing_rad + DAMPING_S * speed_rad_s
        return np.asarray(desired_rad)
