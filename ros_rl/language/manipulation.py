"""The grasp and the place of one move: planning them in a heightmap, and checking their result."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.affordance.loading import bundled_grasp_network, checkpoint_named
from ros_rl.arrangement.grasping import DROP_M, RELEASE_ROOM_M, MovePlanner
from ros_rl.arrangement.network import placement_network
from ros_rl.arrangement.planar import compose, invert, transform_points
from ros_rl.arrangement.planning import Placement
from ros_rl.arrangement.segmentation import Surface, surface_of
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import ARRANGE_TASK
from ros_rl.core.settings import Settings
from ros_rl.language.appearance import core_of
from ros_rl.language.grounding import Grounder, RefusalError
from ros_rl.language.moves import Move, TrackedObject
from ros_rl.language.objects import SceneObject
from ros_rl.language.parser import HOLD, REMOVE
from ros_rl.language.picture import Grounding
from ros_rl.language.placing import PlaceFinder
from ros_rl.robots.gripper import GripperShape

_TALL_M = 0.058  # A higher object may stand on another, so it is grasped near its top.
_MOVED_M = 0.15  # How far from its place a failed move may have left an object.
_PLACE_TOLERANCE_M = 0.025
_HEIGHT_TOLERANCE_M = 0.012
_RISE_PER_REFUSAL_M = 0.012


@dataclass(frozen=True, eq=False)
class HeldObject:
    """An object in the gripper, with the grasp that lifted it, and the height of what it had stood on."""

    tracked: TrackedObject
    grasp: Action
    base_m: float


class Manipulator:
    """Plans with the grasp network and the precise places of `arrange`, so it needs no knowledge of an object."""

    def __init__(self, settings: Settings) -> None:
        if settings.gripper.is_suction:
            raise RosRlError(
                "Language commands need a gripper with fingers. With a cup, use `ros-rl grasps --describe`."
            )
        self._settings = settings
        self._gripper = GripperShape.of(settings.gripper)
        self._facing_rad = math.radians(settings.language.viewpoint_deg)
        arranging = checkpoint_named("bundled", settings.updated({"task.name": ARRANGE_TASK}))
        self._networks = bundled_grasp_network(), placement_network(0, arranging)
        self._rng = np.random.default_rng(settings.run.seed)

    def preview(self, move: Move, grounder: Grounder, heightmap: Heightmap, held: HeldObject | None) -> Grounding:
        """Find the move's objects again, and return what will be done. Raise `RefusalError` if it cannot be."""
        if not held:
            if not (seen := move.moved.find(grounder.objects) or move.moved.find(grounder.objects, _MOVED_M)):
                raise RefusalError("absent", f"'{move.moved.label}' is not in view any more.")
            move.moved.seen, move.moved.xy_m = seen, seen.xy_m
            if any(_lies_on(each, seen) for each in grounder.objects):
                raise RefusalError("no room", f"Something lies on or in '{move.moved.label}'. Move that first.", [seen])
        moved = () if held else (move.moved.seen.template.mask,)
        if move.action in (HOLD, REMOVE):
            return Grounding(heightmap, str(move), "", moved)
        placement, reference = self.placement(move, grounder, heightmap, held)
        references = (reference.template.mask,) if reference else ()
        return Grounding(heightmap, str(move), "", moved, references, placement.mask)

    def grasp(self, seen: SceneObject, failed: list[Action]) -> Action | None:
        """Return the best grasp of an object that is unlike the failed ones, or None if the fingers have no room."""
        template = seen.template
        poses = np.reshape([(each.x_m, each.y_m, each.yaw_rad) for each in failed], (-1, 3))
        planner = MovePlanner(template.surface, self._settings, self._networks, self._rng, poses)
        move = planner.aside(template, top_only=template.top_m > _TALL_M and seen.has_flat_top) or planner.aside(
            template
        )
        return move.grasp if move else None

    def held_object(self, tracked: TrackedObject, grasp: Action, after: Heightmap) -> HeldObject:
        """Return the object that a grasp has lifted, given the table without it."""
        template = tracked.seen.template
        base_m = float(np.median(surface_of(after).height_m[core_of(template)]))
        return HeldObject(tracked, grasp, base_m if base_m < template.top_m - 0.004 else 0.0)

    def placement(
        self, move: Move, grounder: Grounder, heightmap: Heightmap, held: HeldObject | None
    ) -> tuple[Placement, SceneObject | None]:
        """Return where the object is to go, and the reference as it is seen now."""
        moved, reference = move.moved.seen, None
        objects = [each for each in grounder.objects if each is not moved]
        if move.reference:
            reference = move.reference.find(objects)
            if not reference and move.action not in ("on", "in") and (xy_m := move.reference.xy_m) is not None:
                # Beside a stack is beside each object in it.
                reference = next((each for each in objects if each.hull[heightmap.workspace.pixel_at(*xy_m)]), None)
            if not reference:
                raise RefusalError("absent", f"'{move.reference.label}' is not in view any more.")
        fingers_m = self._fingers_m(held) if held else np.zeros((0, 2))
        finder = PlaceFinder(surface_of(heightmap), moved.template, objects, fingers_m, self._facing_rad)
        try:
            return finder.find(move.action, reference), reference
        except RefusalError as refusal:
            raise RefusalError(
                refusal.kind, f"{str(move).replace(' goes ', ' cannot go ', 1)} {refusal}", [moved]
            ) from None

    def place(self, held: HeldObject, placement: Placement, surface: Surface, refusals: int) -> Action:
        """Return the precise place that takes the held object to a placement; after a refusal, a little higher."""
        grasp, template = held.grasp, placement.template
        x_m, y_m, yaw_rad = compose(placement.pose, self._grasp_in_object(held)).tolist()
        rise_m = (
            surface.table_z_m(placement.pose)
            + placement.base_m
            - template.surface.table_z_m(template.pose)
            - held.base_m
        )
        z_m = grasp.z_m + rise_m + DROP_M + _RISE_PER_REFUSAL_M * refusals
        return replace(
            grasp,
            primitive=Primitive.PLACE,
            x_m=x_m,
            y_m=y_m,
            z_m=z_m,
            yaw_rad=yaw_rad % math.tau,
            opening_m=self._opening_m(held),
        )

    def is_placed(self, move: Move, held: HeldObject, placement: Placement, grounder: Grounder) -> bool:
        """Return whether the camera shows the object at its place, and note where it is."""
        move.moved.xy_m = placement.pose[:2]
        container = move.reference and move.reference.seen.is_hollow and move.action in ("in", "on", "to")
        objects = [each for each in grounder.objects if not (container and each.fits["hollow"])]
        if move.reference and container:
            hull = move.reference.seen.hull
            if seen := move.moved.find(objects, _MOVED_M):
                move.moved.seen, move.moved.xy_m = seen, seen.xy_m
                return bool(hull[seen.template.surface.workspace.pixel_at(*seen.xy_m)])
            # Only a low object can be hidden by the rim.
            return placement.template.top_m - held.base_m < move.reference.seen.template.top_m
        if not (seen := move.moved.find(objects)):
            return False
        top_m = placement.base_m + placement.template.top_m - held.base_m
        on_support = (
            seen.template.top_m > placement.base_m + 0.004
            if placement.base_m
            else seen.template.top_m < top_m + 2 * _HEIGHT_TOLERANCE_M
        )
        placed = on_support and math.dist(seen.xy_m, placement.pose[:2]) < _PLACE_TOLERANCE_M
        move.moved.seen, move.moved.xy_m = seen, seen.xy_m
        return placed

    def _grasp_in_object(self, held: HeldObject) -> Array:
        grasp = held.grasp
        return compose(invert(held.tracked.seen.template.pose), np.array([grasp.x_m, grasp.y_m, grasp.yaw_rad]))

    def _opening_m(self, held: HeldObject) -> float:
        """Return the gap to which the fingers open at the place. The executor widens it if they would not let go."""
        along_m, across_m = transform_points(invert(self._grasp_in_object(held)), held.tracked.seen.template.points_m).T
        between = (np.abs(across_m) < self._gripper.finger_width_m / 2) & (np.abs(along_m) < held.grasp.opening_m / 2)
        return self._gripper.reachable_gap_m(float(np.ptp(along_m[between])) + RELEASE_ROOM_M if between.any() else 1.0)

    def _fingers_m(self, held: HeldObject) -> Array:
        """Return the outer corners and the middle of each open finger, in the frame of the object's template."""
        gripper = self._gripper
        reach_m = self._opening_m(held) / 2 + gripper.finger_thickness_m
        corners_m = np.array(
            [(side * reach_m, edge * gripper.finger_width_m / 2) for side in (-1, 1) for edge in (-1, 0, 1)]
        )
        return transform_points(self._grasp_in_object(held), corners_m)


def _lies_on(upper: SceneObject, lower: SceneObject) -> bool:
    """Return whether an object is on or in another. It may hide so much of that one that only an L-shape is seen."""
    higher = lower.is_hollow or upper.template.top_m > lower.template.top_m + 0.004
    return upper is not lower and higher and bool(lower.hull[upper.template.mask].mean() > 0.2)
