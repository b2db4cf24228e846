"""The physics simulation, and the position servos that follow the arm's and the gripper's commands."""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.core.trajectory import Trajectory
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.paths import tool_down_joints_rad
from ros_rl.sim.blocks import Block
from ros_rl.sim.model import DAMPING_S, FINGER_STIFFNESS_N_M, STEP_S, build_model
from ros_rl.sim.suction_cup import SuctionCup

_BATCH_STEPS = 12  # `advance` steps the physics this many times between two rounds of its callbacks.
_HOME_TOLERANCE = 0.005  # In radians for a joint, and in metres for a finger.
_REST_SPEEDS = np.repeat([0.003, 0.1], 3)  # A block's linear speed in m/s and its angular speed in rad/s, by axis.
FINGER_SPEED_M_S = 0.15
_GAP_TOLERANCE_M = 0.001
_STALL_WINDOW_S = 0.15
_STALL_TRAVEL_M = 0.0003  # Fingers that travel less than this in the window have stalled.


class World:
    """A MuJoCo simulation of the workcell. Time passes only in `advance`.

    Blocks move by contact and friction alone, except through `load`, `teleport_block` and `set_block_velocity`.

    Attributes:
        settings: What the workcell is built from.
        kinematics: The arm's model.
        model: MuJoCo's model, which each `load` replaces.
        data: MuJoCo's state, likewise.
        blocks: The movable objects, at the poses in which they were loaded. A block's index refers to this list.
        fixtures: The objects that are fixed to the table.
        time_s: The simulated time.
        friction: The coefficient of sliding friction, from the next `load` on.
        speed_scaling: The rate at which a trajectory's time passes, as with a UR's speed slider.
        speed_ratio: The fraction of its joint speed limits that an arm with lag (Baxter) may use.
        after_advance: Called after each batch of up to 12 physics steps.
        after_step: Called after each physics step.
        force_guarded: Whether the in-process arm is moving under a force limit. `ContactMonitor` reads it.
        fingers_moving: Whether the in-process gripper is opening or closing. `ContactMonitor` reads it.
    """

    # The trajectory that is being followed, sampled at each physics step, and the fractional index reached in it.
    _desired_rad: Array
    _desired_rad_s: Array
    _sample_index: float

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.kinematics = kinematics_of(settings.robot)
        self.time_s = 0.0
        self.friction = settings.sim.friction
        self.speed_scaling = 1.0
        self.speed_ratio = 1.0
        self.after_advance: list[Callable[[], None]] = []
        self.after_step: Callable[[], None] | None = None
        self.force_guarded = False
        self.fingers_moving = False
        self._arm_dofs = len(self.kinematics.joint_names)
        self._robot_dofs = self._arm_dofs + 2  # With the two fingers.
        home_rad = tool_down_joints_rad(settings.robot.home_m, self.kinematics)
        self._shape = GripperShape.of(settings.gripper)
        self._home_state = np.append(home_rad, [self._shape.open_gap_m / 2] * 2)
        self.load([], self._home_state)

    def load(self, blocks: Sequence[Block], robot_state: Array | None = None) -> None:
        """Replace all objects. The robot is at rest afterwards.

        Args:
            blocks: The new objects, fixed ones included.
            robot_state: The joint positions and then the two fingers'. By default the robot stays where it is.
        """
        state = self.data.qpos[: self._robot_dofs].copy() if robot_state is None else robot_state
        if np.abs(state - self._home_state).max() < _HOME_TOLERANCE:
            state = self._home_state  # So that a trial does not depend on the one before it.
        self.blocks = [block for block in blocks if not block.fixed]
        self.fixtures = [block for block in blocks if block.fixed]
        self.model: mujoco.MjModel = build_model(self.settings, blocks, self.friction)
        self.data: mujoco.MjData = mujoco.MjData(self.model)
        self.data.qpos[: self._robot_dofs] = state
        self._cup = SuctionCup(self.model, self.data, self.settings.gripper) if self._shape.suction else None
        self._hold_robot()

    @property
    def joints_rad(self) -> Array:
        """The arm's joint positions, from the base to the wrist."""
        return np.array(self.data.qpos[: self._arm_dofs])

    @property
    def joint_speeds_rad_s(self) -> Array:
        """The arm's joint velocities."""
        return np.array(self.data.qvel[: self._arm_dofs])

    @property
    def joint_torques_nm(self) -> Array:
        """The torques of the arm's joints, with those that carry its weight."""
        return np.array((self.data.qfrc_actuator + self.data.qfrc_gravcomp)[: self._arm_dofs])

    @property
    def base_from_flange(self) -> Array:
        """The flange's 4 x 4 pose according to MuJoCo, independent of our own forward kinematics."""
        mujoco.mj_kinematics(self.model, self.data)
        site, pose = self.data.site("flange"), np.eye(4)
        pose[:3, :3], pose[:3, 3] = site.xmat.reshape(3, 3), site.xpos
        return pose

    @property
    def gap_m(self) -> float:
        """The distance between the fingers, or the gap that stands for a suction gripper's state."""
        if self._cup:
            return self._cup.gap_m
        return max(float(self.data.qpos[self._arm_dofs] + self.data.qpos[self._arm_dofs + 1]), 0.0)

    @property
    def body_on_cup(self) -> int:
        """MuJoCo's id of the object that a suction cup carries, or 0."""
        return self._cup.body if self._cup else 0

    @property
    def block_positions_m(self) -> Array:
        """The blocks' current centres, of shape (blocks, 3), in the base frame."""
        return np.array(self.data.qpos[self._robot_dofs :].reshape(-1, 7)[:, :3])

    @property
    def block_rotations(self) -> Array:
        """The blocks' current rotation matrices, of shape (blocks, 3, 3)."""
        wxyz = self.data.qpos[self._robot_dofs :].reshape(-1, 7)[:, 3:]
        return np.asarray(Rotation.from_quat(np.roll(wxyz, -1, axis=1)).as_matrix())

    @property
    def planned_rad(self) -> Array:
        """The latest trajectory's set points, (steps, joints). Each new trajectory gives a new array."""
        return self._desired_rad

    @property
    def blocks_at_rest(self) -> bool:
        """Whether no block moves. A cylinder that creeps, or a block that is beginning to tip, counts as moving."""
        return bool((np.abs(self.data.qvel[self._robot_dofs :].reshape(-1, 6)) < _REST_SPEEDS).all())

    def teleport_block(self, index: int, position_m: Sequence[float], rotation: Rotation | None = None) -> None:
        """Teleport a block to a position in the base frame. By default it keeps its orientation."""
        self.data.qpos[self._robot_dofs + 7 * index :][:3] = position_m
        if rotation is not None:
            self.data.qpos[self._robot_dofs + 7 * index :][3:7] = np.roll(rotation.as_quat(), 1)
        # It gets a small downward speed: at rest, MuJoCo may put it to sleep in mid-air.
        self.data.qvel[self._robot_dofs + 6 * index :][:6] = 0, 0, -0.02, 0, 0, 0

    def set_block_velocity(self, index: int, velocity_m_s: Sequence[float]) -> None:
        """Set a block's velocity along the base frame's x and y."""
        self.data.qvel[self._robot_dofs + 6 * index :][:2] = velocity_m_s

    def teleport_home(self) -> None:
        """Teleport the arm to its home position, at rest and with the gripper open."""
        self.teleport_arm(self._home_state[: self._arm_dofs])

    def teleport_arm(self, joints_rad: Array) -> None:
        """Teleport the arm to these joint positions, at rest and with the gripper open. It saves training the way."""
        self.data.qpos[: self._robot_dofs] = [*joints_rad, *self._home_state[-2:]]
        self.data.qvel[: self._robot_dofs] = 0
        if self._cup:
            self._cup.switch(False)
        self._hold_robot()

    def command_arm(self, trajectory: Trajectory, blend: bool = False) -> None:
        """Start following a trajectory, in place of any other.

        One with no point at time 0 starts from the measured position at rest or, with `blend`, from the present set
        point and its velocity.
        """
        times_s = trajectory.times_s
        positions_rad, velocities_rad_s = trajectory.positions_rad, trajectory.velocities_rad_s
        if times_s[0] > 0 or len(times_s) == 1:
            times_s = np.append(0.0, np.maximum(times_s, 1e-9))
            start_rad = self.desired_rad if blend else self.joints_rad
            start_rad_s = self._desired_rad_s[int(self._sample_index)] if blend else np.zeros(self._arm_dofs)
            positions_rad = np.vstack([start_rad, positions_rad])
            velocities_rad_s = np.vstack([start_rad_s, velocities_rad_s])
        trajectory = Trajectory(times_s, positions_rad, velocities_rad_s)
        sample_times_s = np.append(np.arange(0, trajectory.duration_s, STEP_S), trajectory.duration_s)
        self._desired_rad = trajectory.at(sample_times_s)
        self._desired_rad_s = trajectory.at(sample_times_s, derivative=1)
        self._sample_index = 0.0

    def command_joints(self, joints_rad: Array) -> None:
        """Servo to a constant joint set point, in place of any trajectory."""
        self._desired_rad = joints_rad[None]
        self._desired_rad_s = np.zeros((1, self._arm_dofs))
        self._sample_index = 0.0

    def hold_arm(self) -> None:
        """Stop the arm, by making its measured position the set point."""
        self._lagged_rad = self.joints_rad
        self.command_joints(self.joints_rad)

    @property
    def arm_remaining_s(self) -> float:
        """The time that is left of the trajectory, at a speed scaling of 1."""
        return (len(self._desired_rad) - 1 - self._sample_index) * STEP_S

    @property
    def desired_rad(self) -> Array:
        """The arm's current joint set point."""
        return np.array(self._desired_rad[int(self._sample_index)])

    @property
    def tool_force_n(self) -> Array:
        """The net force on the palm and the fingers, from contacts and a suction seal, in the base frame."""
        mujoco.mj_rnePostConstraint(self.model, self.data)
        palm = self.model.body("palm").id
        return np.asarray(self.data.cfrc_ext[palm : palm + 3, 3:].sum(axis=0))

    @property
    def grip_set_point_m(self) -> float:
        """The gap's set point while gripping. It is past closed, so that a thin part gets the full force too."""
        gripper = self.settings.gripper
        return gripper.closed_gap_m - gripper.force_n / 2 / FINGER_STIFFNESS_N_M

    def command_gripper(self, gap_m: float) -> None:
        """Start moving the fingers towards that gap, or switch the vacuum."""
        if self._cup:
            self._cup.switch(gap_m <= self._shape.closed_gap_m)
        elif gap_m > self.gap_m:  # A grip leaves the set point inside the object, where opening would look stalled.
            self.data.ctrl[self._arm_dofs] = self.gap_m
        self._target_gap_m = gap_m
        self._restart_stall_window()

    @property
    def gripper_arrived(self) -> bool:
        """Whether the fingers are within 1 mm of the commanded gap."""
        gap_m = max(self.gap_m, self._shape.closed_gap_m)  # A grip presses them a little past their stops.
        return abs(gap_m - self._target_gap_m) < _GAP_TOLERANCE_M

    @property
    def gripper_stalled(self) -> bool:
        """Whether the fingers have stopped, by their travel over a window: contact jitter keeps their speed above 0."""
        return self.time_s - self._stall_window_began_s >= _STALL_WINDOW_S

    def advance(self, duration_s: float) -> None:
        """Step the physics for that long, rounded to whole steps, and call the callbacks."""
        steps = round(duration_s / STEP_S)
        while steps > 0:
            self._step_physics(min(steps, _BATCH_STEPS))
            steps -= _BATCH_STEPS
            if abs(self.gap_m - self._stall_window_gap_m) > _STALL_TRAVEL_M:
                self._restart_stall_window()
            for callback in self.after_advance:
                callback()

    def _hold_robot(self) -> None:
        """Make the arm's and the fingers' positions their set points, after those positions were overwritten."""
        self.data.ctrl[self._arm_dofs] = self.gap_m
        self.hold_arm()
        self.command_gripper(self.gap_m)
        mujoco.mj_forward(self.model, self.data)

    def _restart_stall_window(self) -> None:
        self._stall_window_began_s = self.time_s
        self._stall_window_gap_m = self.gap_m

    def _step_physics(self, steps: int) -> None:
        control = self.data.ctrl
        gap_m = float(control[-1])
        max_change_m = FINGER_SPEED_M_S * STEP_S
        gripping = self._target_gap_m <= self._shape.closed_gap_m
        target_m = gap_m if self._cup else self.grip_set_point_m if gripping else self._target_gap_m
        for command_rad in self._servo_commands_rad(steps):
            gap_m += min(max(target_m - gap_m, -max_change_m), max_change_m)
            control[:-1], control[-1] = command_rad, gap_m
            mujoco.mj_step(self.model, self.data)
            if self.after_step:
                self.after_step()
        self.time_s += steps * STEP_S
        if self._cup:
            self._cup.update()

    def _servo_commands_rad(self, steps: int) -> Array:
        """Move along the trajectory, and return the (steps, joints) servo commands, with velocity feed-forward."""
        indices = self._sample_index + self.speed_scaling * np.arange(1, steps + 1)
        indices = np.minimum(indices, len(self._desired_rad) - 1)
        self._sample_index = float(indices[-1])
        samples = indices.astype(int)
        speeds_rad_s = self._desired_rad_s[samples]
        desired_rad = self._desired_rad[samples] + ((indices - samples) * STEP_S)[:, None] * speeds_rad_s
        if not self.kinematics.lag_s:
            return np.asarray(desired_rad + DAMPING_S * self.speed_scaling * speeds_rad_s)
        # A compliant arm trails its set point, as a first-order lag with a speed limit.
        limits_rad_s = self.speed_ratio * np.array(self.kinematics.speed_limits_rad_s)
        for step, target_rad in enumerate(desired_rad):
            speed_rad_s = ((target_rad - self._lagged_rad) / self.kinematics.lag_s).clip(-limits_rad_s, limits_rad_s)
            self._lagged_rad = self._lagged_rad + speed_rad_s * STEP_S
            desired_rad[step] = self._lagged_rad + DAMPING_S * speed_rad_s
        return np.asarray(desired_rad)
