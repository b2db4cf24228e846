"""The extent of the object in the gripper, measured from heightmaps."""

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
from ros_rl.robots.gripper import GripperShape

GRIP_PATCH_M = 0.016  # the part of an object's top that a grasp is measured from
OUTLINE_STEP_M = 0.008
KEEP_OUT_MARGIN_M = 0.01
_MIN_WIDTH_M = 0.04
_UNMEASURED_LENGTH_M = 0.1
_UNMEASURED_OVERHANG_M = 0.08
_ABOVE_TABLE_M = 0.008  # lower cells do not join two objects
_REMOVED_M = 0.01  # a cell that is this much lower after a grasp held a part of the object
_HEAP_M2 = 0.02  # a 50 x 4 cm bar, or eight 5 cm cubes
_STEP_M = 0.012  # between cells that are two apart; a steeper slope divides two objects in a heap
_HUE_STEP = 25  # of the chroma channels' 255, between cells that are two apart
_GRASP_CENTRE_M = 0.02  # in a heap, the gripped object comes this near to the TCP
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_LONG_RATIO = 2.5  # of length to width
_COMPACT_RATIO = 0.95  # a cube that was gripped askew or off its centre reaches this many widths from the TCP


@dataclass(frozen=True, eq=False)
class AttachedObject:
    """A box between the jaws, and vertical lines through whatever reaches beyond that box.

    Attributes:
        width_m: Along the jaws' travel.
        length_m: Across it.
        overhang_m: How far it reaches below the fingertips, as it was picked up.
        outline_m: (n, 2): the lines' x and y in the tool's frame.
        swing_m: How far it would reach below the fingertips if it turned between the jaws and hung down.
        rise_m: How far it reaches above the fingertips.
    """

    width_m: float
    length_m: float
    overhang_m: float
    outline_m: Array = field(default_factory=lambda: np.zeros((0, 2)))
    swing_m: float = 0.0
    rise_m: float = 0.0

    @classmethod
    def unmeasured(cls, gap_m: float) -> "AttachedObject":
        """An object that an operator put into the gripper."""
        return cls(max(gap_m, _MIN_WIDTH_M), _UNMEASURED_LENGTH_M, _UNMEASURED_OVERHANG_M)

    @property
    def radius_m(self) -> float:
        """Its horizontal reach from the TCP."""
        farthest_m = float(np.linalg.norm(self.outline_m, axis=1).max(initial=0))
        return max(math.hypot(self.width_m, self.length_m) / 2, farthest_m)

    def hanging(self) -> "AttachedObject":
        """As it is checked once it has been lifted."""
        return replace(self, overhang_m=max(self.overhang_m, self.swing_m))

    def outline_in_base_m(self, base_from_tool: Array) -> Array:
        """(..., n, 3) for tool poses (..., 4, 4): the outline at the height of the fingertips."""
        axes = np.swapaxes(base_from_tool[..., :3, :2], -1, -2)
        return np.asarray(self.outline_m @ axes + base_from_tool[..., None, :3, 3])


def measure_before_grasp(heightmap: Heightmap, base_from_tool: Array, settings: Settings) -> Iterator[AttachedObject]:
    """What closing the jaws at this pose may pick up, the most cautious estimate first.

    All that touches what is between the jaws, seen or not, is one object, unless it covers as much as a heap does.
    A heap is divided where its height steps. The second estimate, for heaps alone, also divides it by colour.
    """
    collision_map, shape = collision_map_of(heightmap), GripperShape.of(settings.gripper)
    floor_z_m = np.full_like(collision_map.ceiling_z_m, heightmap.workspace.z_min_m)
    floor_z_m[collision_map.workspace_pixels] = heightmap.floor_z_m
    level_m = float(np.quantile(heightmap.surface_m[::4, ::4], 0.1))  # a table that is seen too high is no object
    floor_z_m += level_m + _ABOVE_TABLE_M
    occupied = (collision_map.ceiling_z_m > floor_z_m) & (collision_map.ceiling_z_m < UNBOUNDED_Z_M)
    _clear_boxes(occupied, heightmap, settings.safety.keep_out_m)
    tip_z_m = float(base_from_tool[2, 3])

    def measured(points_m: Array, cells: tuple[Array, Array]) -> AttachedObject:
        gripped = np.zeros_like(occupied)  # only what reaches above the fingertips can turn between the pads
        gripped[cells] = collision_map.likely_z_m[cells] > tip_z_m
        gripped_m = _attached_cells(gripped, heightmap, base_from_tool, shape)[0]
        bridged = np.zeros_like(occupied)  # a bar may go on through another object's shadow
        bridged[cells] = collision_map.ceiling_z_m[cells] > tip_z_m
        bridged_m, bridged_cells = _attached_cells(bridged, heightmap, base_from_tool, shape)
        return AttachedObject(
            shape.open_gap_m,
            shape.finger_width_m,
            tip_z_m - heightmap.workspace.z_min_m,
            _thinned(np.vstack([points_m, _aligned_by_jaws(gripped_m)])),
            float(np.linalg.norm(bridged_m[gripped[bridged_cells]], axis=1).max(initial=0)),
            float(collision_map.likely_z_m[cells].max(initial=tip_z_m)) - tip_z_m,
        )

    points_m, cells = _attached_cells(occupied, heightmap, base_from_tool, shape)
    if (collision_map.seen_z_m[cells] > floor_z_m[cells]).sum() * collision_map.resolution_m**2 < _HEAP_M2:
        yield measured(points_m, cells)
        return
    occupied &= cv2.morphologyEx(collision_map.likely_z_m, cv2.MORPH_GRADIENT, _NEIGHBOURS) < _STEP_M
    occupied &= collision_map.likely_z_m > floor_z_m
    yield measured(*_attached_cells(occupied, heightmap, base_from_tool, shape, _GRASP_CENTRE_M))
    occupied[collision_map.workspace_pixels] &= ~_color_edges(heightmap)
    yield measured(*_attached_cells(occupied, heightmap, base_from_tool, shape, _GRASP_CENTRE_M))


def measure_after_grasp(
    before: Heightmap, after: Heightmap, base_from_tool: Array, gap_m: float, settings: Settings
) -> AttachedObject:
    """What has gone from the table. It reaches below the fingertips down to what it stood on."""
    old, new, shape = collision_map_of(before), collision_map_of(after), GripperShape.of(settings.gripper)
    # Unseen cells count as low in both, so that a shadow which has gone is not taken for a part of the object.
    removed = cv2.morphologyEx((old.seen_z_m - new.seen_z_m > _REMOVED_M).view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS)
    points_m, cells = _attached_cells(removed > 0, before, base_from_tool, shape)
    (x_m, y_m, tip_z_m), width_m = base_from_tool[:3, 3].tolist(), max(gap_m, _MIN_WIDTH_M)
    support_z_m = Footprint(after, settings, x_m, y_m, 0.0).typical_z_m(GRIP_PATCH_M)
    rise_m = float(old.seen_z_m[cells].max(initial=tip_z_m)) - tip_z_m
    if np.abs(points_m).max(initial=0) <= _COMPACT_RATIO * width_m:
        return AttachedObject(width_m, width_m, max(tip_z_m - support_z_m, 0.0), rise_m=rise_m)
    support_z_m = max(min(support_z_m, float(np.quantile(new.seen_z_m[cells], 0.1))), before.workspace.z_min_m)
    return AttachedObject(
        width_m,
        width_m,
        max(tip_z_m - support_z_m, 0.0),
        _thinned(np.vstack([points_m, _aligned_by_jaws(points_m)])),
        float(np.linalg.norm(points_m, axis=1).max()),
        rise_m,
    )


def _attached_cells(
    occupied: Array, heightmap: Heightmap, base_from_tool: Array, shape: GripperShape, within_m: float = math.inf
) -> tuple[Array, tuple[Array, Array]]:
    """The occupied cells that are connected to those between the jaws: (n, 2) in the tool's frame, and indices."""
    collision_map = collision_map_of(heightmap)
    _, pieces = cv2.connectedComponents(occupied.view(np.uint8))
    rows, columns = np.nonzero(occupied)
    corner_m = collision_map.x_min_m, collision_map.y_min_m
    centres_m = (np.column_stack([columns, rows]) + 0.5) * collision_map.resolution_m + corner_m
    points_m = (centres_m - base_from_tool[:2, 3]) @ base_from_tool[:2, :2]
    numbers = pieces[rows, columns]
    between = (np.abs(points_m) < (min(shape.open_gap_m / 2, within_m), shape.finger_width_m / 2)).all(axis=1)
    attached = np.isin(numbers, np.unique(numbers[between]))
    return points_m[attached], (rows[attached], columns[attached])


def _aligned_by_jaws(points_m: Array) -> Array:
    """Where a long object's (n, 2) points come to lie once the closing jaws have turned it square to them."""
    if len(points_m) < 3:
        return points_m
    variances_m2, axes = np.linalg.eigh(np.cov(points_m.T))
    if variances_m2[1] < _LONG_RATIO**2 * variances_m2[0]:
        return points_m
    along, across = axes[:, 1] * math.copysign(1, axes[1, 1])
    return np.asarray(points_m @ np.array([[across, along], [-along, across]]))


def _color_edges(heightmap: Heightmap) -> Array:
    chroma = cv2.medianBlur(cv2.cvtColor(heightmap.color, cv2.COLOR_RGB2YCrCb), 5)[..., 1:]
    return np.asarray(cv2.morphologyEx(chroma, cv2.MORPH_GRADIENT, _NEIGHBOURS).max(axis=2) > _HUE_STEP)


def _clear_boxes(occupied: Array, heightmap: Heightmap, boxes_m: Sequence[Sequence[float]]) -> None:
    """What stands in a keep-out box is a fixture. What stands within the box's margin is there already."""
    collision_map, margin_m = collision_map_of(heightmap), KEEP_OUT_MARGIN_M + heightmap.workspace.resolution_m
    for x0, x1, y0, y1, z0, _ in boxes_m:
        window = collision_map.window((x0 - margin_m, y0 - margin_m), (x1 + margin_m, y1 + margin_m))
        occupied[window] &= collision_map.ceiling_z_m[window] < z0


def _thinned(points_m: Array) -> Array:
    """One point in each square of OUTLINE_STEP_M: the one that is farthest from the TCP."""
    points_m = points_m[np.argsort(-np.square(points_m).sum(axis=1), kind="stable")]
    squares = np.floor(points_m / OUTLINE_STEP_M).astype(np.int64) @ (2**20, 1)
    return np.asarray(points_m[np.unique(squares, return_index=True)[1]])
