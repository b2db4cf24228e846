"""A cell as a skill finds it: the arm's state, the latest glance, and where the cube and the bowl are."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import NotSeenError
from ros_rl.core.heightmap import OCCUPIED_M, Heightmap
from ros_rl.core.protocols import StreamingWorkcell
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import PERIOD_S, ArmState, StreamStep
from ros_rl.robots.gripper import GripperShape
from ros_rl.skills.tracking import Tracker

HOVER_M = 0.1  # over the table: a held cube passes over the bowl
SPEED_M_S = 0.2  # at which skills are learned
YAW_RAD = math.pi / 2  # the palm's long side lies across the camera's line of sight, where it hides least
CUT_M = 0.045  # over the fingertips: a glance leaves out the palm
_BLUR_M, _THERE_M, _FOUND_CELLS = 0.007, 0.0005, 12


class SkillContext:
    """`watch` is called before each step, and raises to give up. `announce` hears of each skill as it begins."""

    def __init__(
        self,
        cell: StreamingWorkcell,
        settings: Settings,
        watch: Callable[[], None] = lambda: None,
        announce: Callable[[str], None] = lambda name: None,
    ) -> None:
        self.cell, self.settings, self.workspace = cell, settings, settings.workspace
        self._watch, self._announce, self._shape = watch, announce, GripperShape.of(settings.gripper)
        self._trail = deque[ArmState](maxlen=3)  # a frame may be that many steps old
        self.forget()
        self.begin()

    def begin(self, rng: np.random.Generator | None = None) -> None:
        """Counts from nothing. In a trial, `rng` draws where a skill starts, and which skills are made to fail."""
        self.rng, self.steps, self.calls = rng, 0, list[str]()
        self.paths_m: dict[str, list[list[float]]] = {}
        self.track: EpisodeData = {}  # of the last agent that played

    def forget(self) -> None:
        """The table may have changed, and the arm may have been moved."""
        self._table: Heightmap | None = None
        self._tracker: Tracker | None = None
        self._glance: Heightmap | None = None
        self._trail.clear()

    def call(self, name: str) -> None:
        self.calls.append(name)
        self._announce(name)

    def end_call(self) -> None:
        self._announce("")

    @property
    def entered(self) -> bool:
        return bool(self._trail)

    @property
    def arm(self) -> ArmState:
        """An arm that is not in the workspace yet enters over its centre."""
        if not self._trail:
            self.enter(np.array(self.workspace.centre_m), HOVER_M)
        return self._trail[-1]

    @property
    def height_m(self) -> float:
        return float(self.arm.tool[2]) - self.workspace.z_min_m

    def park(self) -> bool:
        """Whether it holds something."""
        self.forget()
        return self.cell.park(keep_grip=True)

    def look(self) -> Heightmap:
        """The table as it was when the arm was last out of the way."""
        if self._table is None:
            self.park()
            self._table, self._glance = self.cell.observe(), self.cell.observe_coarse(self.workspace.z_max_m, False)
            self._tracker = Tracker(self._glance)
        return self._table

    def enter(self, spot_m: Array, height_m: float, blind: bool = False) -> None:
        table = None if blind else self.look()
        self._trail.clear()
        self._note(self.cell.enter(np.array([*spot_m, self.workspace.z_min_m + height_m, YAW_RAD]), table))

    def step(self, step: StreamStep) -> None:
        """An arm that must be slower than the skill takes several steps for it."""
        arm = self.arm
        self.steps += 1
        speed_m_s = SPEED_M_S if step.of_joints else min(math.hypot(*step.velocity[:3]), SPEED_M_S)
        parts = 1 if step.closed != arm.closed else max(math.ceil(speed_m_s / arm.speed_m_s - 0.01), 1)
        too_fast = 1.0 if step.of_joints else max(math.hypot(*step.velocity[:3]) / SPEED_M_S, 1.0)
        for _ in range(parts):
            self._watch()
            self._note(self.cell.step(StreamStep(step.velocity / (parts * too_fast), step.closed, step.of_joints)))
            if self.arm.refusal:
                break
        self.paths_m.setdefault("tool", []).append(self.arm.tool[:2].round(3).tolist())

    def rest(self, closed: bool | None = None) -> None:
        self.step(StreamStep(np.zeros(4), self.arm.closed if closed is None else closed))

    def go(self, spot_m: Array, height_m: float) -> None:
        """In a straight line and even steps, as far as it is allowed."""
        way_m = np.array([*spot_m, self.workspace.z_min_m + height_m]) - self.arm.tool[:3]
        count = math.ceil((math.hypot(*way_m) - _THERE_M) / (SPEED_M_S * PERIOD_S))
        for _ in range(count):
            self.step(StreamStep(np.append(way_m / (count * PERIOD_S), 0), self.arm.closed))
            if self.arm.refusal:
                return

    def survey(self, spot_m: Array) -> Array | None:
        """Takes the wrist camera there, and gives the middle of whatever it sees on the table."""
        self.go(spot_m, HOVER_M)
        self.rest()
        heights_m = self.glance.height_m
        standing = (heights_m > OCCUPIED_M) & (heights_m < self.settings.safety.blind_height_m)
        return self.glance.workspace.centres_m()[standing].mean(0) if standing.sum() >= _FOUND_CELLS else None

    @property
    def cut_z_m(self) -> float:
        return min(float(each.tool[2]) for each in (self.arm, *self._trail)) + CUT_M

    @property
    def glance(self) -> Heightmap:
        """Taken only when it is wanted, and once for each step."""
        if self._glance is None:
            moving = len(self._trail) > 1 and not np.array_equal(self.arm.tool, self._trail[-2].tool)
            self._glance = self.cell.observe_coarse(self.cut_z_m, moving)
            if self._tracker:
                self._track(self._tracker, self._glance, list(self._trail) if moving else [self.arm])
        return self._glance

    @property
    def cube_m(self) -> Array:
        return self._seen("cube", lambda tracker: tracker.cube_m)

    @property
    def bowl_m(self) -> Array:
        return self._seen("bowl", lambda tracker: tracker.bowl_m)

    def sees(self, what: str) -> bool:
        """A cube or a bowl."""
        self.look()
        return getattr(self._tracker, f"{what}_m") is not None

    def _seen(self, what: str, read: Callable[[Tracker], Array | None]) -> Array:
        self.look()
        _ = self.glance
        if self._tracker is None or (spot_m := read(self._tracker)) is None:
            raise NotSeenError(f"The camera sees no {what} on the table. Put one there, clear of the other.")
        return spot_m

    def _note(self, arm: ArmState) -> None:
        self._trail.append(arm)
        self._glance = None

    def _track(self, tracker: Tracker, glance: Heightmap, states: list[ArmState]) -> None:
        arm, cells_m = self.arm, glance.workspace.centres_m()
        low = [each for each in states if each.tool[2] - self.workspace.z_min_m < self.settings.safety.blind_height_m]
        ignored, vacant = np.zeros((2, *glance.height_m.shape), bool)
        for each in low:
            ignored |= self._fingers(each, cells_m, _BLUR_M)
        if len(low) == len(states) == 1 and self.height_m < 2 * OCCUPIED_M:
            vacant = self._fingers(arm, cells_m, 0.002)
        tracker.update(glance, ignored, vacant)
        if arm.holding:
            tracker.cube_m = arm.tool[:2].copy()

    def _fingers(self, arm: ArmState, cells_m: Array, margin_m: float) -> Array:
        shape, cos, sin = self._shape, math.cos(arm.tool[3]), math.sin(arm.tool[3])
        along_m, across_m = np.moveaxis(np.abs((cells_m - arm.tool[:2]) @ np.array([[cos, -sin], [sin, cos]])), 2, 0)
        off_middle_m = np.abs(along_m - (arm.gap_m + shape.finger_thickness_m) / 2)
        return np.asarray(
            (off_middle_m < shape.finger_thickness_m / 2 + margin_m) & (across_m < shape.finger_width_m / 2 + margin_m)
        )
