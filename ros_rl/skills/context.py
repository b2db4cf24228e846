"""A skill's interface to the workcell: the arm's state and motion, coarse heightmaps, and the tracked objects."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import NotSeenError
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.protocols import StreamingWorkcell
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import STEP_PERIOD_S, YAW_RADIUS_M, ArmState, StreamStep
from ros_rl.robots.gripper import GripperShape
from ros_rl.skills.tracking import Tracker

HOVER_M = 0.1  # Fingertip height above the table at which a held cube clears the bowl.
SPEED_M_S = 0.2  # Tool speed at which skills are learned.
YAW_RAD = math.pi / 2  # The palm's long side lies across the camera's line of sight, where it hides least.
CROP_MARGIN_M = 0.045  # Coarse heightmaps end this far above the fingertips, which leaves out the palm.
_FINGER_BLUR_M = 0.007  # Pixels this close to a finger may show it.
_FINGER_CORE_M = 0.002  # Pixels this close to a lowered finger cannot hold an object.
_ARRIVAL_TOLERANCE_M = 0.0005
_MIN_OBJECT_PIXELS = 12
_MAX_FRAME_AGE_STEPS = 3  # A camera frame may show the arm as it was up to this many steps ago.


class SkillContext:
    """Everything that a running skill observes and commands, over a simulated or a real workcell.

    Positions are in the robot's base frame. Heights are above the table.

    Attributes:
        rng: In a trial, draws where a skill starts and which skills are made to fail; otherwise None.
        steps: The number of control steps since `begin`.
        calls: The names of the skills that were called since `begin`.
        paths_m: The (x, y) paths of the tool, the cube and the goal, for reports.
        episode_data: The observations, actions and rewards of the last agent that ran.
    """

    def __init__(
        self,
        cell: StreamingWorkcell,
        settings: Settings,
        before_step: Callable[[], None] = lambda: None,
        on_skill: Callable[[str], None] = lambda name: None,
    ) -> None:
        """Create a context in which nothing has been observed yet.

        Args:
            cell: The workcell to act in.
            settings: All settings.
            before_step: Called before each step. It raises to cancel the skill.
            on_skill: Called with each skill's name as it begins, and with an empty name by `end_call`.
        """
        self.cell = cell
        self.settings = settings
        self.workspace = settings.workspace
        self._before_step = before_step
        self._on_skill = on_skill
        self._gripper = GripperShape.of(settings.gripper)
        self._recent_states = deque[ArmState](maxlen=_MAX_FRAME_AGE_STEPS)
        self.forget()
        self.begin()

    def begin(self, rng: np.random.Generator | None = None) -> None:
        """Reset the step count and the logs for a new trial or request. Only a trial has an `rng`."""
        self.rng = rng
        self.steps = 0
        self.calls: list[str] = []
        self.paths_m: dict[str, list[list[float]]] = {}
        self.episode_data: EpisodeData = {}

    def forget(self) -> None:
        """Discard all observations, because the table may have changed or the arm may have been moved."""
        self._table: Heightmap | None = None
        self._tracker: Tracker | None = None
        self._latest_heightmap: Heightmap | None = None
        self._recent_states.clear()

    def start_call(self, name: str) -> None:
        """Log and announce that the named skill begins."""
        self.calls.append(name)
        self._on_skill(name)

    def end_call(self) -> None:
        """Announce that no skill is active."""
        self._on_skill("")

    @property
    def entered(self) -> bool:
        """Whether the arm has entered the workspace, and so may take steps."""
        return bool(self._recent_states)

    @property
    def arm(self) -> ArmState:
        """The arm's latest state. Reading it moves an arm that has not entered to above the workspace's centre."""
        if not self._recent_states:
            self.enter(np.array(self.workspace.centre_m), HOVER_M)
        return self._recent_states[-1]

    @property
    def height_m(self) -> float:
        """The height of the fingertips above the table."""
        return float(self.arm.tool[2]) - self.table_z_m(self.arm.tool[:2])

    def table_z_m(self, xy_m: Array) -> float:
        """Return the z of the table under a point: that of the background if there is one, or else the workspace's."""
        if self._table is None or self._table.background_m is None:
            return self.workspace.z_min_m
        row, column = self.workspace.pixel_at(*xy_m)
        around = np.s_[max(row - 4, 0) : row + 5, max(column - 4, 0) : column + 5]
        return float(np.median(self._table.floor_z_m[around]))

    def park(self) -> bool:
        """Move the arm home without releasing its grip, and return whether it holds an object."""
        self.forget()
        return self.cell.park(keep_grip=True)

    def table_heightmap(self) -> Heightmap:
        """Return the full heightmap from when the arm was last out of view. If there is none, park and capture it."""
        if self._table is None:
            self.park()
            self._table = self.cell.observe()
            self._latest_heightmap = self.cell.observe_coarse(self.workspace.z_max_m, False)
            self._tracker = Tracker(self._latest_heightmap)
        return self._table

    def fingers_mask(self, heightmap: Heightmap) -> Array:
        """Return the pixels of a coarse heightmap that may show the fingers, even if its frame is some steps old."""
        centres_m = heightmap.workspace.centres_m()
        masks = [self._finger_mask(state, centres_m, _FINGER_BLUR_M) for state in self._recent_states]
        return np.asarray(np.any(masks, axis=0))

    def enter(self, xy_m: Array, height_m: float, blind: bool = False, yaw_rad: float = YAW_RAD) -> None:
        """Plan a motion into the workspace, from where the arm may take steps. With `blind`, capture no heightmap."""
        table = None if blind else self.table_heightmap()
        self._recent_states.clear()
        self._record_state(self.cell.enter(np.array([*xy_m, self.table_z_m(xy_m) + height_m, yaw_rad]), table))

    def step(self, step: StreamStep) -> None:
        """Execute one control step, limited to `SPEED_M_S`. An arm that must move slower splits it into several."""
        arm = self.arm
        self.steps += 1
        speed_m_s = SPEED_M_S if step.of_joints else min(math.hypot(*step.velocity[:3]), SPEED_M_S)
        substeps = 1 if step.closed != arm.closed else max(math.ceil(speed_m_s / arm.speed_m_s - 0.01), 1)
        overspeed = 1.0 if step.of_joints else max(math.hypot(*step.velocity[:3]) / SPEED_M_S, 1.0)
        for _ in range(substeps):
            self._before_step()
            substep = replace(step, velocity=step.velocity / (substeps * overspeed))
            self._record_state(self.cell.step(substep))
            if self.arm.refusal:
                break
        self.paths_m.setdefault("tool", []).append(self.arm.tool[:2].round(3).tolist())

    def rest(self, closed: bool | None = None) -> None:
        """Hold the tool still for one step, and close or open the gripper if `closed` is given."""
        self.step(StreamStep(np.zeros(4), self.arm.closed if closed is None else closed))

    def open_to(self, opening_m: float) -> None:
        """Hold the tool still, and open the fingers to a gap. Those that cannot be positioned open fully."""
        self.step(StreamStep(np.zeros(4), False, opening_m=opening_m))

    def move_to(self, xy_m: Array, height_m: float) -> None:
        """Move the tool along a straight line in equal steps, stopping early if a step is refused."""
        offset_m = np.array([*xy_m, self.table_z_m(xy_m) + height_m]) - self.arm.tool[:3]
        count = math.ceil((math.hypot(*offset_m) - _ARRIVAL_TOLERANCE_M) / (SPEED_M_S * STEP_PERIOD_S))
        for _ in range(count):
            self.step(StreamStep(np.append(offset_m / (count * STEP_PERIOD_S), 0), self.arm.closed))
            if self.arm.refusal:
                return

    def step_towards(self, tool: Array, steps_left: int = 1) -> None:
        """Take one of that many equal steps to a pose (x, y, z, yaw), or as long a step as the speed limits allow."""
        velocity = (tool - self.arm.tool) / (steps_left * STEP_PERIOD_S)
        velocity[3] = math.remainder(tool[3] - self.arm.tool[3], math.pi) / (steps_left * STEP_PERIOD_S)
        velocity[:3] /= max(math.hypot(*velocity[:3]) / self.arm.speed_m_s, 1)
        velocity[3] /= max(abs(velocity[3]) * YAW_RADIUS_M / self.arm.speed_m_s, 1)
        self.step(StreamStep(velocity, self.arm.closed))

    def turn(self, turn_rad: float, rate_rad_s: float) -> float:
        """Turn the tool about its own axis, and return by how much. That is less if a step is refused."""
        turned_rad, max_step_rad = 0.0, STEP_PERIOD_S * min(rate_rad_s, self.arm.speed_m_s / YAW_RADIUS_M)
        count = math.ceil(abs(turn_rad) / max_step_rad)
        for _ in range(count):
            before_rad = self.arm.tool[3]
            self.step(StreamStep(np.array([0, 0, 0, turn_rad / (count * STEP_PERIOD_S)]), self.arm.closed))
            turned_rad += math.remainder(self.arm.tool[3] - before_rad, math.tau)
            if self.arm.refusal:
                break
        return turned_rad

    def scan_at(self, xy_m: Array) -> Array | None:
        """Move the wrist camera over a point, and return the (x, y) centroid of any object that it sees."""
        self.move_to(xy_m, HOVER_M)
        self.rest()
        heightmap = self.latest_heightmap
        occupied = (heightmap.height_m > MIN_OBJECT_HEIGHT_M) & (
            heightmap.height_m < self.settings.safety.blind_height_m
        )
        return heightmap.workspace.centres_m()[occupied].mean(0) if occupied.sum() >= _MIN_OBJECT_PIXELS else None

    @property
    def crop_z_m(self) -> float:
        """The z above which coarse heightmaps drop points, so that even a late frame does not show the palm."""
        return min(float(state.tool[2]) for state in (self.arm, *self._recent_states)) + CROP_MARGIN_M

    @property
    def latest_heightmap(self) -> Heightmap:
        """The coarse heightmap of the current step. The first read in a step captures it and updates the tracker."""
        if self._latest_heightmap is None:
            states = self._recent_states
            moving = len(states) > 1 and not np.array_equal(self.arm.tool, states[-2].tool)
            self._latest_heightmap = self.cell.observe_coarse(self.crop_z_m, moving)
            if self._tracker:
                self._update_tracker(self._tracker, self._latest_heightmap, list(states) if moving else [self.arm])
        return self._latest_heightmap

    @property
    def cube_m(self) -> Array:
        """The cube's tracked (x, y). Reading it raises `NotSeenError` if no cube was detected."""
        return self._tracked_position_m("cube", lambda tracker: tracker.cube_m)

    @property
    def bowl_m(self) -> Array:
        """The bowl's tracked (x, y). Reading it raises `NotSeenError` if no bowl was detected."""
        return self._tracked_position_m("bowl", lambda tracker: tracker.bowl_m)

    def sees(self, object_name: str) -> bool:
        """Return whether the tracker has detected the object, which is "cube" or "bowl"."""
        self.table_heightmap()
        return getattr(self._tracker, f"{object_name}_m") is not None

    def _tracked_position_m(self, object_name: str, read: Callable[[Tracker], Array | None]) -> Array:
        self.table_heightmap()
        _ = self.latest_heightmap  # Brings the tracker up to date.
        if self._tracker is None or (position_m := read(self._tracker)) is None:
            raise NotSeenError(f"The camera sees no {object_name} on the table. Put one there, clear of other objects.")
        return position_m

    def _record_state(self, arm: ArmState) -> None:
        self._recent_states.append(arm)
        self._latest_heightmap = None

    def _update_tracker(self, tracker: Tracker, heightmap: Heightmap, states: list[ArmState]) -> None:
        """Update the tracker, masking out the fingers in each of the states that the heightmap may show."""
        arm, centres_m = self.arm, heightmap.workspace.centres_m()
        max_height_m = self.settings.safety.blind_height_m
        low_states = [state for state in states if state.tool[2] - self.table_z_m(state.tool[:2]) < max_height_m]
        ignored, vacant = np.zeros((2, *heightmap.height_m.shape), bool)
        for state in low_states:
            ignored |= self._finger_mask(state, centres_m, _FINGER_BLUR_M)
        if len(low_states) == len(states) == 1 and self.height_m < 2 * MIN_OBJECT_HEIGHT_M:
            vacant = self._finger_mask(arm, centres_m, _FINGER_CORE_M)
        tracker.update(heightmap, ignored, vacant)
        if arm.holding:
            tracker.cube_m = arm.tool[:2].copy()

    def _finger_mask(self, arm: ArmState, centres_m: Array, margin_m: float) -> Array:
        gripper = self._gripper
        cos, sin = math.cos(arm.tool[3]), math.sin(arm.tool[3])
        along_m, across_m = np.moveaxis(np.abs((centres_m - arm.tool[:2]) @ np.array([[cos, -sin], [sin, cos]])), 2, 0)
        from_finger_m = np.abs(along_m - (arm.gap_m + gripper.finger_thickness_m) / 2)
        return np.asarray(
            (from_finger_m < gripper.finger_thickness_m / 2 + margin_m)
            & (across_m < gripper.finger_width_m / 2 + margin_m)
        )
