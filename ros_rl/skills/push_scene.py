"""A pushed object among the others, and which of its strokes are collision-free."""

from functools import cached_property

import numpy as np

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.arrangement.objects import mask_of_others
from ros_rl.arrangement.planar import compose, transform_points
from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.foresight.pushing import STEP_M
from ros_rl.skills.push_obstacles import PushObstacles
from ros_rl.skills.push_strokes import PUSH_STEPS, TIP_HEIGHT_M, TWISTS_RAD, Stroke, StrokeSet

_CLEARANCE_M = 0.006  # That the object and the fingers keep from the other objects and from the workspace's sides.
_FAILED_RADIUS_M = 0.012  # No push starts this near to one that failed.


class PushScene:
    """The object at a pose on the table as it was last seen, and the strokes that are clear of the others there.

    Attributes:
        strokes: The object's strokes.
        pose: The pose of its template's frame.
        goal: The pose to which it is to go.
        workspace: The region that it must not leave.
        obstacles: The distances from the other objects, and to the goal.
        allowed_m: The least distance that the object keeps from them. It is less if it is already near one.
    """

    def __init__(self, strokes: StrokeSet, pose: Array, goal: Array, seen: Template, failed: list[Stroke]) -> None:
        """`seen` is the object in the latest heightmap. Strokes like the `failed` ones are not offered again."""
        self.strokes = strokes
        self.pose = pose
        self.goal = goal
        self.workspace = seen.surface.workspace
        self.obstacles = PushObstacles(seen, goal, strokes.width_m / 2)
        self.allowed_m = min(_CLEARANCE_M, float(self.room_m(pose)) - 0.002)
        self._seen = seen
        self._failed = failed
        self._table_z_m = seen.surface.table_z_m(pose)
        self._space = FreeSpace(seen.surface.heightmap, strokes.settings)

    def room_m(self, poses: Array, every: int = 1) -> Array:
        """Return the distance from the object to the nearest obstacle at each pose (..., 3).

        `every` thins out the points of its outline.
        """
        outline_m = transform_points(poses.astype(np.float32), self.strokes.outline_m[::every].astype(np.float32))
        return np.asarray(self.obstacles.clearance_m(outline_m).min(axis=-1))

    def tool_fits(self, tools: Array, gap_m: float) -> Array:
        """Return whether the gripper could be lowered at each pose (..., 3), if the object were not there."""
        radius_m = self.strokes.gripper.finger_width_m / 2 + _CLEARANCE_M
        tips_m = self._lowest_tips_m(self._space_around, tools.reshape(-1, 3), gap_m).reshape(tools.shape[:-1])
        return np.asarray((tips_m < self.strokes.max_tip_m) & (self.obstacles.clearance_m(tools[..., :2]) > radius_m))

    def tip_height_m(self, stroke: Stroke) -> float:
        """Return the fingertips' height above the table for a stroke: low, unless the palm must pass over something."""
        tools = compose(self.pose, stroke.start + np.outer(np.linspace(0, stroke.wrist_turn_rad, 12), (0, 0, 1)))
        lowest_m = self._lowest_tips_m(self._space, tools, stroke.opening_m, stroke.length_m, fingers=False).max()
        return float(np.clip(lowest_m, TIP_HEIGHT_M, self.strokes.max_tip_m))

    @cached_property
    def reachable(self) -> Array:
        """(pushes, lengths): whether the gripper can come down, and go that far, clear of the other objects."""
        gripper, starts = self.strokes.gripper, compose(self.pose, self.strokes.starts)
        fits = self._can_start(starts, gripper.closed_gap_m, 0.05)
        for stroke in self._failed:
            if not stroke.is_twist:
                fits &= np.linalg.norm(self.strokes.starts[:, :2] - stroke.start[:2], axis=1) > _FAILED_RADIUS_M
        path_m = transform_points(starts, np.outer(np.arange(PUSH_STEPS[-1] + 1) * STEP_M, (1, 0)))
        room_m = np.minimum.accumulate(self.obstacles.clearance_m(path_m), axis=1)[:, PUSH_STEPS]
        return np.asarray(fits[:, None] & (room_m > gripper.finger_width_m / 2 + _CLEARANCE_M))

    @cached_property
    def twist_range_rad(self) -> tuple[float, float]:
        """The furthest turns, clockwise and the other way, that a twist can make from here."""
        straddle = self.strokes.straddle
        if not straddle or any(each.is_twist for each in self._failed):
            return 0.0, 0.0
        start = compose(self.pose, straddle.pose[None])
        if not self._can_start(start, straddle.opening_m)[0]:
            return 0.0, 0.0
        limits_rad = []
        for sign, slack_rad in zip((-1, 1), straddle.slacks_rad, strict=True):
            wrist_turns_rad = slack_rad + sign * TWISTS_RAD
            clear = self.room_m(compose(self.pose, straddle.predict(wrist_turns_rad))) > self.allowed_m
            clear &= self.tool_fits(start + np.outer(wrist_turns_rad, (0, 0, 1)), straddle.opening_m)
            limits_rad.append(sign * float(TWISTS_RAD[np.logical_and.accumulate(clear)].max(initial=0)))
        return limits_rad[0], limits_rad[1]

    def _can_start(self, tools: Array, gap_m: float, stroke_m: float = 0.0) -> Array:
        """Return whether the gripper fits at each pose (n, 3). The poses are already clear of the object's outline."""
        # Only under a force limit may the fingers come down in the object's shadow.
        for_fingers = self._space_around if self.strokes.settings.force_guarded else self._space
        for_palm_m = self._lowest_tips_m(self._space, tools, gap_m, stroke_m, fingers=False)
        tips_m = np.maximum(for_palm_m, self._lowest_tips_m(for_fingers, tools, gap_m))
        return np.asarray(tips_m < self.strokes.max_tip_m)

    @cached_property
    def _space_around(self) -> FreeSpace:
        """The free space without the object and its shadow."""
        surface = self._seen.surface
        own = surface.grown(self._seen.mask, 0.008) | (surface.unseen & surface.grown(self._seen.mask, 0.03))
        return FreeSpace(surface.heightmap, self.strokes.settings, without=own & ~mask_of_others(self._seen))

    def _lowest_tips_m(
        self, space: FreeSpace, tools: Array, gap_m: float, stroke_m: float = 0.0, fingers: bool = True
    ) -> Array:
        """Return how low above the table the fingertips can be at each pose (n, 3)."""
        rows = np.column_stack([tools, np.full((len(tools), 2), (gap_m, self._table_z_m))]).astype(np.float32)
        return np.asarray(
            (space.lowest_tip_z_m if fingers else space.lowest_for_palm_z_m)(rows, stroke_m) - self._table_z_m
        )
