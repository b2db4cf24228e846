"""Measures the extent of the object in the gripper from heightmaps, for collision checking."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.obstacles import UNBOUNDED_Z_M
from ros_rl.core.settings import Settings
from ros_rl.execution.clearance import Footprint, collision_map_of
from ros_rl.perception.floor import floor_of
from ros_rl.robots.gripper import GripperShape

GRIP_PATCH_M = 0.016  # The side of the patch on an object's top from which a grasp's depth is measured.
OUTLINE_STEP_M = 0.008  # The spacing of an outline's points.
KEEP_OUT_MARGIN_M = 0.01
_MIN_WIDTH_M = 0.04
_UNMEASURED_LENGTH_M = 0.1
_UNMEASURED_OVERHANG_M = 0.08
_ABOVE_TABLE_M = 0.008  # Lower pixels do not join two objects.
_REMOVED_M = 0.01  # A pixel that is this much lower after a grasp showed a part of the object.
_MIN_HEAP_AREA_M2 = 0.02  # A 50 x 4 cm bar, or eight 5 cm cubes.
_HEIGHT_STEP_M = 0.012  # Between pixels that are two apart. A steeper slope divides two objects in a heap.
_CHROMA_STEP = 25  # Out of 255, between pixels that are two apart.
_GRASP_CENTRE_M = 0.02  # In a heap, the gripped object comes this near to the TCP.
_MAX_LEANING_M = 0.04
_CUP_SAG = 0.3  # The sine of the angle by which an object may tilt under a suction cup.
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_LONG_ASPECT_RATIO = 2.5
_COMPACT_RATIO = 0.95  # A cube that was gripped askew or off its centre reaches this many widths from the TCP.


@dataclass(frozen=True, eq=False)
class AttachedObject:
    """The collision model of a held object: a box between the jaws, and vertical lines through all beyond it.

    Attributes:
        width_m: Along the jaws' travel.
        length_m: Across it.
        overhang_m: How far it reaches below the fingertips, as it was picked up.
        outline_m: (n, 2): the lines' x and y in the tool's frame.
        swing_m: How far it would reach below the fingertips if it pivoted between the jaws and hung down.
        rise_m: How far it reaches above the fingertips.
        grip_gap_m: The gap between the fingers that hold it; 0 if that has not been measured.
    """

    width_m: float
    length_m: float
    overhang_m: float
    outline_m: Array = field(default_factory=lambda: np.zeros((0, 2)))
    swing_m: float = 0.0
    rise_m: float = 0.0
    grip_gap_m: float = 0.0

    @classmethod
    def unmeasured(cls, gap_m: float) -> "AttachedObject":
        """Return a cautious model of an object that no heightmap showed, such as one that an operator put in."""
        return cls(max(gap_m, _MIN_WIDTH_M), _UNMEASURED_LENGTH_M, _UNMEASURED_OVERHANG_M)

    @property
    def radius_m(self) -> float:
        """The horizontal distance from the TCP to its farthest point."""
        farthest_m = float(np.linalg.norm(self.outline_m, axis=1).max(initial=0))
        return max(math.hypot(self.width_m, self.length_m) / 2, farthest_m)

    @property
    def narrowest_direction_rad(self) -> float:
        """The direction, in the tool's frame, along which its outline reaches least far from the TCP either way."""
        angles_rad = np.linspace(0, math.pi, 24, endpoint=False)
        reaches_m = np.abs(self.outline_m @ np.array([np.cos(angles_rad), np.sin(angles_rad)])).max(axis=0, initial=0)
        return float(angles_rad[reaches_m.argmin()])

    def hanging(self) -> "AttachedObject":
        """Return the object as it is checked once lifted, when it may have pivoted to hang down."""
        return replace(self, overhang_m=max(self.overhang_m, self.swing_m))

    def outline_in_base_m(self, base_from_tool: Array) -> Array:
        """Return the outline (..., n, 3) at the height of the fingertips, for tool poses (..., 4, 4)."""
        axes = np.swapaxes(base_from_tool[..., :3, :2], -1, -2)
        return np.asarray(self.outline_m @ axes + base_from_tool[..., None, :3, 3])


def measure_before_grasp(
    heightmap: Heightmap, base_from_tool: Array, settings: Settings, opening_m: float = 0.0
) -> Iterator[AttachedObject]:
    """Yield estimates of what closing the jaws at this pose (4, 4) may pick up, the most cautious first.

    All that touches what is between the jaws, seen or not, is one object, unless it covers as much as a heap does.
    A heap is divided where its height steps. The second estimate, for heaps alone, also divides it by colour.
    `opening_m` is the gap between the fingers before they close, or 0 if they are fully open.
    """
    collision_map, shape = collision_map_of(heightmap), GripperShape.of(settings.gripper)
    shape = replace(shape, open_gap_m=opening_m or shape.open_gap_m)
    floor_z_m = np.full_like(collision_map.ceiling_z_m, heightmap.workspace.z_min_m)
    floor_z_m[collision_map.workspace_pixels] = heightmap.floor_z_m
    level_m = float(np.quantile(heightmap.surface_m[::4, ::4], 0.1))  # A table that is seen too high is no object.
    floor_z_m += level_m + _ABOVE_TABLE_M
    occupied = (collision_map.ceiling_z_m > floor_z_m) & (collision_map.ceiling_z_m < UNBOUNDED_Z_M)
    inside = collision_map.workspace_pixels
    occupied[inside] |= floor_of(heightmap).raised  # A thin part is lower than the threshold above.
    _clear_boxes(occupied, heightmap, settings.safety.keep_out_m)
    if settings.tote.height_m:  # Neither the walls, nor the strip that one hides, is a part of the object.
        in_tote = occupied[inside] & ((collision_map.likely_z_m > floor_z_m)[inside] | floor_of(heightmap).raised)
        occupied[:] = False
        occupied[inside] = in_tote
    tip_z_m = float(base_from_tool[2, 3])

    def measured(points_m: Array, pixels: tuple[Array, Array]) -> AttachedObject:
        gripped = np.zeros_like(occupied)  # Only what reaches above the fingertips can pivot between the pads.
        gripped[pixels] = collision_map.likely_z_m[pixels] > tip_z_m
        gripped_m = _attached_pixels(gripped, heightmap, base_from_tool, shape)[0]
        bridged = np.zeros_like(occupied)  # A bar may continue through another object's shadow.
        bridged[pixels] = collision_map.ceiling_z_m[pixels] > tip_z_m
        bridged_m, bridged_pixels = _attached_pixels(bridged, heightmap, base_from_tool, shape)
        overhang_m = tip_z_m - heightmap.workspace.z_min_m
        # A leaning object goes on below the fingertips. On an open table the travel's clearance allows for that.
        leaning_m = min(overhang_m, _MAX_LEANING_M) if settings.tote.height_m else 0.0
        swing_m = float(np.linalg.norm(bridged_m[gripped[bridged_pixels]], axis=1).max(initial=0)) + leaning_m
        farthest_m = float(np.linalg.norm(points_m, axis=1).max(initial=0))
        if shape.suction:
            swing_m = overhang_m + _CUP_SAG * farthest_m
        elif settings.tote.height_m:  # An object that is gripped at its raised end hangs down by its whole length.
            swing_m = max(swing_m, farthest_m)
        return AttachedObject(
            shape.open_gap_m,
            shape.finger_width_m,
            overhang_m,
            _thinned(np.vstack([points_m, _aligned_by_jaws(gripped_m)])),
            swing_m,
            float(collision_map.likely_z_m[pixels].max(initial=tip_z_m)) - tip_z_m,
        )

    points_m, pixels = _attached_pixels(occupied, heightmap, base_from_tool, shape)
    if (collision_map.seen_z_m[pixels] > floor_z_m[pixels]).sum() * collision_map.resolution_m**2 < _MIN_HEAP_AREA_M2:
        yield measured(points_m, pixels)
        return
    occupied &= cv2.morphologyEx(collision_map.likely_z_m, cv2.MORPH_GRADIENT, _NEIGHBOURS) < _HEIGHT_STEP_M
    occupied &= collision_map.likely_z_m > floor_z_m
    yield measured(*_attached_pixels(occupied, heightmap, base_from_tool, shape, _GRASP_CENTRE_M))
    occupied[collision_map.workspace_pixels] &= ~_color_edges(heightmap)
    yield measured(*_attached_pixels(occupied, heightmap, base_from_tool, shape, _GRASP_CENTRE_M))


def measure_after_grasp(
    before: Heightmap, after: Heightmap, base_from_tool: Array, gap_m: float, settings: Settings
) -> AttachedObject:
    """Return the held object, measured as what has gone from the table between two heightmaps.

    It reaches below the fingertips down to what it stood on. `base_from_tool` is the pose (4, 4) of the grasp, and
    `gap_m` is the fingers' gap now.
    """
    old, new, shape = collision_map_of(before), collision_map_of(after), GripperShape.of(settings.gripper)
    # Unseen pixels count as low in both, so that a shadow which has gone is not taken for a part of the object.
    removed = cv2.morphologyEx((old.seen_z_m - new.seen_z_m > _REMOVED_M).view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS)
    points_m, pixels = _attached_pixels(removed > 0, before, base_from_tool, shape)
    (x_m, y_m, tip_z_m), width_m = base_from_tool[:3, 3].tolist(), max(gap_m, _MIN_WIDTH_M)
    support_z_m = Footprint(after, settings, x_m, y_m, 0.0).typical_z_m(GRIP_PATCH_M)
    rise_m = float(old.seen_z_m[pixels].max(initial=tip_z_m)) - tip_z_m
    if np.abs(points_m).max(initial=0) <= _COMPACT_RATIO * width_m:
        return AttachedObject(width_m, width_m, max(tip_z_m - support_z_m, 0.0), rise_m=rise_m, grip_gap_m=gap_m)
    support_z_m = max(min(support_z_m, float(np.quantile(new.seen_z_m[pixels], 0.1))), before.workspace.z_min_m)
    return AttachedObject(
        width_m,
        width_m,
        max(tip_z_m - support_z_m, 0.0),
        _thinned(np.vstack([points_m, _aligned_by_jaws(points_m)])),
        float(np.linalg.norm(points_m, axis=1).max()),
        rise_m,
        gap_m,
    )


def _attached_pixels(
    occupied: Array, heightmap: Heightmap, base_from_tool: Array, shape: GripperShape, within_m: float = math.inf
) -> tuple[Array, tuple[Array, Array]]:
    """Return the occupied pixels connected to those between the jaws: (n, 2) in the tool's frame, and as indices."""
    collision_map = collision_map_of(heightmap)
    _, components = cv2.connectedComponents(occupied.view(np.uint8))
    rows, columns = np.nonzero(occupied)
    corner_m = collision_map.x_min_m, collision_map.y_min_m
    centres_m = (np.column_stack([columns, rows]) + 0.5) * collision_map.resolution_m + corner_m
    points_m = (centres_m - base_from_tool[:2, 3]) @ base_from_tool[:2, :2]
    labels = components[rows, columns]
    between = (np.abs(points_m) < (min(shape.open_gap_m / 2, within_m), shape.finger_width_m / 2)).all(axis=1)
    attached = np.isin(labels, np.unique(labels[between]))
    return points_m[attached], (rows[attached], columns[attached])


def _aligned_by_jaws(points_m: Array) -> Array:
    """Return where a long object's points (n, 2) lie once the closing jaws have rotated it square to them."""
    if len(points_m) < 3:
        return points_m
    variances_m2, axes = np.linalg.eigh(np.cov(points_m.T))
    if variances_m2[1] < _LONG_ASPECT_RATIO**2 * variances_m2[0]:
        return points_m
    along, across = axes[:, 1] * math.copysign(1, axes[1, 1])
    return np.asarray(points_m @ np.array([[across, along], [-along, across]]))


def _color_edges(heightmap: Heightmap) -> Array:
    chroma = cv2.medianBlur(cv2.cvtColor(heightmap.color, cv2.COLOR_RGB2YCrCb), 5)[..., 1:]
    return np.asarray(cv2.morphologyEx(chroma, cv2.MORPH_GRADIENT, _NEIGHBOURS).max(axis=2) > _CHROMA_STEP)


def _clear_boxes(occupied: Array, heightmap: Heightmap, boxes_m: Sequence[Sequence[float]]) -> None:
    """Unmark, in place, what stands in a keep-out box or its margin: it is a fixture, and no part of the object."""
    collision_map, margin_m = collision_map_of(heightmap), KEEP_OUT_MARGIN_M + heightmap.workspace.resolution_m
    for x0, x1, y0, y1, z0, _ in boxes_m:
        window = collision_map.window((x0 - margin_m, y0 - margin_m), (x1 + margin_m, y1 + margin_m))
        occupied[window] &= collision_map.ceiling_z_m[window] < z0


def _thinned(points_m: Array) -> Array:
    """Keep one point in each square of OUTLINE_STEP_M: the one that is farthest from the TCP."""
    points_m = points_m[np.argsort(-np.square(points_m).sum(axis=1), kind="stable")]
    squares = np.floor(points_m / OUTLINE_STEP_M).astype(np.int64) @ (2**20, 1)
    return np.asarray(points_m[np.unique(squares, return_index=True)[1]])
