"""Grasps, places and their outcomes, worked out from a bag that other software recorded."""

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
from ros_rl.store.bags.cameras import BagCameras
from ros_rl.store.bags.motions import BagArm
from ros_rl.store.bags.reader import Bag
from ros_rl.tasks import make_task
from ros_rl.tasks.change import scene_changed

_TURNS_M = 0.006  # fingers that go back this far have turned from opening to closing, or the other way
_UPRIGHT = -math.cos(math.radians(20))
_CLEAR_ABOVE_M = 0.1  # over the workspace's top
_SETTLING_S = 1.0  # of frames after the arm has left, if it stays away that long


@dataclass
class _GripperEvent:
    primitive: Primitive
    base_from_tool: Array
    time_s: float
    held: bool = False  # a grasp had something, for as long as the fingers stayed closed


class _Fingers:
    """Notes where they begin to close, and where they let go of something, over the workspace."""

    def __init__(self, settings: Settings) -> None:
        self._workspace, self._shape = settings.workspace, GripperShape.of(settings.gripper)
        self._closing, self._extreme_m = False, -math.inf
        self._grasp: _GripperEvent | None = None
        self.deeds: list[_GripperEvent] = []

    @property
    def holding(self) -> bool:
        return self._closing and self._shape.holds(self._extreme_m)

    def follow(self, time_s: float, base_from_tool: Array, gap_m: float) -> None:
        x_m, y_m, z_m = base_from_tool[:3, 3]
        inside = self._workspace.margin_m(x_m, y_m) >= 0 and z_m <= self._workspace.z_max_m
        if (gap_m - self._extreme_m) * (1 if self._closing else -1) > _TURNS_M:
            if inside and self.holding:
                self.deeds.append(_GripperEvent(Primitive.PLACE, base_from_tool, time_s))
            self._closing, self._extreme_m = not self._closing, gap_m
            self._grasp = _GripperEvent(Primitive.GRASP, base_from_tool, time_s) if inside and self._closing else None
            self.deeds += [self._grasp] if self._grasp else []
        self._extreme_m = (min if self._closing else max)(self._extreme_m, gap_m)
        if self._grasp:
            self._grasp.held = self.holding


class ActionRecovery:
    """The table is known only from frames without the arm. Each of its visits between two such views is one stretch."""

    def __init__(self, bag: Bag, settings: Settings) -> None:
        self._bag, self._settings, self._task = bag, settings, make_task(settings)
        self._cameras, self._arm, self._fingers = BagCameras(bag, settings), BagArm(bag, settings), _Fingers(settings)
        self._before: Observation | None = None
        self._last: Transition | None = None
        self.times_s: list[float] = []  # of each transition so far, into the bag

    def transitions(self) -> Iterator[Transition]:
        cameras, arm, clear_s = self._cameras, self._arm, math.inf
        for message in cameras.messages(arm.topics):
            if message.topic not in arm.topics:
                if message.time_s >= clear_s + self._settings.camera.latency_s or message.topic not in cameras.images:
                    cameras.feed(message)
                if self._fingers.deeds and message.time_s > clear_s + _SETTLING_S:
                    yield from self._look()
                continue
            arm.feed(message)
            if arm.base_from_tool is None or arm.gap_m is None:
                continue
            if self._is_clear(arm.base_from_tool):
                clear_s = min(clear_s, message.time_s)
            elif math.isfinite(clear_s):
                yield from self._look()
                cameras.forget()
                clear_s = math.inf
            self._fingers.follow(message.time_s, arm.base_from_tool, arm.gap_m)
        arm.check_heard()
        yield from self._look()
        self._leave_out("the arm never left the view afterwards")

    def _is_clear(self, base_from_tool: Array) -> bool:
        (x_m, y_m, z_m), workspace = base_from_tool[:3, 3], self._settings.workspace
        beside = workspace.margin_m(x_m, y_m) < -GripperShape.of(self._settings.gripper).palm_thickness_m
        return bool(beside or z_m > workspace.z_max_m + _CLEAR_ABOVE_M)

    def _look(self) -> Iterator[Transition]:
        if not self._cameras.has_frames:
            return
        before, after = self._before, Observation(self._cameras.heightmap(), self._fingers.holding)
        deeds, self._before = self._fingers.deeds, after
        moves = [deed for deed in deeds if deed.held or deed.primitive == Primitive.PLACE]
        if not before:
            self._leave_out("no frame without the arm came before")
        elif any(deed.base_from_tool[2, 2] > _UPRIGHT for deed in deeds):
            self._leave_out("the tool did not point down")
        elif len(moves) > 1 and [deed.primitive for deed in moves] != [Primitive.GRASP, Primitive.PLACE]:
            self._leave_out("several objects were moved before the arm left the view")
        else:
            for deed in deeds:
                then = after if deed is deeds[-1] or (moves and deed is moves[-1]) else before
                if len(moves) == 2 and deed is moves[0]:  # an object on its way is in neither of its two places
                    then = Observation(_lower(before.heightmap, after.heightmap), holding=True)
                yield self._transition(before, deed, then)
                before = then
            deeds.clear()

    def _transition(self, before: Observation, deed: _GripperEvent, after: Observation) -> Transition:
        last, (x_m, y_m) = self._last, deed.base_from_tool[:2, 3].tolist()
        sequence, trial = (last.intent.sequence + 1, last.intent.trial) if last else (0, -1)
        if not last or last.result.score.finished or scene_changed(last.result.after.heightmap, before.heightmap):
            trial += 1
            self._task.begin(before.heightmap)
        yaw_rad = math.atan2(deed.base_from_tool[1, 0], deed.base_from_tool[0, 0])
        action = Action(deed.primitive, x_m, y_m, before.heightmap.surface_z_m(x_m, y_m), yaw_rad)
        outcome = Outcome(deed.held, after.holding)
        score = self._task.score(before.heightmap, action, outcome, after.heightmap)
        before = replace(before, holding=deed.primitive == Primitive.PLACE)
        self._last = Transition(Intent(sequence, trial, before, action), Result(sequence, outcome, after, score))
        self.times_s.append(deed.time_s - self._bag.start_s)
        return self._last

    def _leave_out(self, reason: str) -> None:
        if deeds := self._fingers.deeds:
            at_s = deeds[0].time_s - self._bag.start_s
            self._bag.complain(f"{len(deeds)} grasps and places from {at_s:.1f} s on are left out: {reason}.")
            deeds.clear()


def _lower(a: Heightmap, b: Heightmap) -> Heightmap:
    from_b = (b.surface_m < a.surface_m - 0.01) & np.isfinite(b.height_m) | np.isnan(a.height_m)
    return replace(
        a, height_m=np.where(from_b, b.height_m, a.height_m), color=np.where(from_b[..., None], b.color, a.color)
    )
