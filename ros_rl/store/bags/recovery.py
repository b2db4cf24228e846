"""Recovering grasps, places and their outcomes from a bag that other software recorded."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Result, Transition
from ros_rl.core.settings import Settings
from ros_rl.robots.gripper import GripperShape
from ros_rl.store.bags.arm_state import BagArmState
from ros_rl.store.bags.cameras import BagCameras
from ros_rl.store.bags.reader import Bag
from ros_rl.tasks import make_task
from ros_rl.tasks.change import scene_changed

_REVERSAL_M = 0.006  # Fingers that move back this far have switched between opening and closing.
_MAX_TOOL_AXIS_Z = -math.cos(math.radians(20))  # The tool must point down to within 20 degrees.
_CLEAR_ABOVE_M = 0.1  # A tool this far above the workspace's top is out of the camera's view.
_SETTLING_S = 1.0  # The scene is observed this long after the arm has left, if it stays away that long.


@dataclass
class _GripperEvent:
    """The fingers began to close (a grasp) or let go of an object (a place)."""

    primitive: Primitive
    base_from_tool: Array
    time_s: float
    held: bool = False  # For a grasp: it held an object for as long as the fingers stayed closed.


class _GripperEventDetector:
    """Detects grasps and places inside the workspace from the gripper's opening over time."""

    def __init__(self, settings: Settings) -> None:
        self._workspace = settings.workspace
        self._shape = GripperShape.of(settings.gripper)
        self._closing = False
        self._extreme_m = -math.inf  # The smallest gap of this closing, or the largest of this opening.
        self._grasp: _GripperEvent | None = None
        self.events: list[_GripperEvent] = []

    @property
    def holding(self) -> bool:
        """Whether the fingers have closed, and stopped at the width of an object."""
        return self._closing and self._shape.holds(self._extreme_m)

    def update(self, time_s: float, base_from_tool: Array, gap_m: float) -> None:
        """Process the next state of the arm, appending to `events` if the fingers have reversed."""
        x_m, y_m, z_m = base_from_tool[:3, 3]
        inside = self._workspace.margin_m(x_m, y_m) >= 0 and z_m <= self._workspace.z_max_m
        moved_back_m = gap_m - self._extreme_m if self._closing else self._extreme_m - gap_m
        if moved_back_m > _REVERSAL_M:
            if inside and self.holding:
                self.events.append(_GripperEvent(Primitive.PLACE, base_from_tool, time_s))
            self._closing, self._extreme_m = not self._closing, gap_m
            self._grasp = _GripperEvent(Primitive.GRASP, base_from_tool, time_s) if inside and self._closing else None
            if self._grasp:
                self.events.append(self._grasp)
        self._extreme_m = (min if self._closing else max)(self._extreme_m, gap_m)
        if self._grasp:
            self._grasp.held = self.holding


class ActionRecovery:
    """Turns a bag's joint states, gripper states and camera frames into transitions.

    The scene is known only from frames without the arm. So the gripper events between two such frames are scored
    together, and are dropped with a warning if the two frames cannot tell their outcomes apart.

    Attributes:
        times_s: The time of each transition so far, in seconds into the bag.
    """

    def __init__(self, bag: Bag, settings: Settings) -> None:
        self._bag = bag
        self._settings = settings
        self._task = make_task(settings)
        self._cameras = BagCameras(bag, settings)
        self._arm = BagArmState(bag, settings)
        self._detector = _GripperEventDetector(settings)
        self._before: Observation | None = None
        self._last: Transition | None = None
        self.times_s: list[float] = []

    def transitions(self) -> Iterator[Transition]:
        """Read the bag, and yield a transition for each grasp and place that can be scored."""
        cameras, arm = self._cameras, self._arm
        clear_since_s = math.inf  # When the arm left the view; infinite while it is in view.
        for message in cameras.messages(arm.topics):
            if message.topic not in arm.topics:
                arm_is_absent = message.time_s >= clear_since_s + self._settings.camera.latency_s
                if arm_is_absent or message.topic not in cameras.images:
                    cameras.feed(message)
                if self._detector.events and message.time_s > clear_since_s + _SETTLING_S:
                    yield from self._observe()
                continue
            arm.feed(message)
            if arm.base_from_tool is None or arm.gap_m is None:
                continue
            if self._is_clear(arm.base_from_tool):
                clear_since_s = min(clear_since_s, message.time_s)
            elif math.isfinite(clear_since_s):
                yield from self._observe()
                cameras.forget()
                clear_since_s = math.inf
            self._detector.update(message.time_s, arm.base_from_tool, arm.gap_m)
        arm.check_joints_received()
        yield from self._observe()
        self._drop_events("the arm never left the view afterwards")

    def _is_clear(self, base_from_tool: Array) -> bool:
        (x_m, y_m, z_m), workspace = base_from_tool[:3, 3], self._settings.workspace
        beside = workspace.margin_m(x_m, y_m) < -GripperShape.of(self._settings.gripper).palm_thickness_m
        return bool(beside or z_m > workspace.z_max_m + _CLEAR_ABOVE_M)

    def _observe(self) -> Iterator[Transition]:
        """Observe the scene, and yield the transitions of the events since the last observation."""
        if not self._cameras.has_frames:
            return
        before, after = self._before, Observation(self._cameras.heightmap(), self._detector.holding)
        events, self._before = self._detector.events, after
        moves = [event for event in events if event.held or event.primitive == Primitive.PLACE]
        if not before:
            self._drop_events("no frame without the arm came before")
        elif any(event.base_from_tool[2, 2] > _MAX_TOOL_AXIS_Z for event in events):
            self._drop_events("the tool did not point down")
        elif len(moves) > 1 and [event.primitive for event in moves] != [Primitive.GRASP, Primitive.PLACE]:
            self._drop_events("several objects were moved before the arm left the view")
        else:
            for event in events:
                next_observation = after if event is events[-1] or (moves and event is moves[-1]) else before
                if len(moves) == 2 and event is moves[0]:  # A carried object is at neither its start nor its goal.
                    next_observation = Observation(_pixelwise_lower(before.heightmap, after.heightmap), holding=True)
                yield self._transition(before, event, next_observation)
                before = next_observation
            events.clear()

    def _transition(self, before: Observation, event: _GripperEvent, after: Observation) -> Transition:
        last, (x_m, y_m) = self._last, event.base_from_tool[:2, 3].tolist()
        sequence, trial = (last.intent.sequence + 1, last.intent.trial) if last else (0, -1)
        if not last or last.result.score.finished or scene_changed(last.result.after.heightmap, before.heightmap):
            trial += 1
            self._task.begin(before.heightmap)
        yaw_rad = math.atan2(event.base_from_tool[1, 0], event.base_from_tool[0, 0])
        action = Action(event.primitive, x_m, y_m, before.heightmap.surface_z_m(x_m, y_m), yaw_rad)
        outcome = Outcome(event.held, after.holding)
        score = self._task.score(before.heightmap, action, outcome, after.heightmap)
        before = replace(before, holding=event.primitive == Primitive.PLACE)
        self._last = Transition(Intent(sequence, trial, before, action), Result(sequence, outcome, after, score))
        self.times_s.append(event.time_s - self._bag.start_s)
        return self._last

    def _drop_events(self, reason: str) -> None:
        if events := self._detector.events:
            at_s = events[0].time_s - self._bag.start_s
            self._bag.warn(f"{len(events)} grasps and places from {at_s:.1f} s on are left out: {reason}.")
            events.clear()


def _pixelwise_lower(a: Heightmap, b: Heightmap) -> Heightmap:
    """Return `a`, with the pixels of `b` where that is over 1 cm lower or `a` is unobserved."""
    from_b = (b.surface_m < a.surface_m - 0.01) & np.isfinite(b.height_m) | np.isnan(a.height_m)
    return replace(
        a, height_m=np.where(from_b, b.height_m, a.height_m), color=np.where(from_b[..., None], b.color, a.color)
    )
