"""Change detection between two heightmaps."""

import cv2
import numpy as np

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap

_CHANGED_HEIGHT_M = 0.01
_CHANGED_AREA_M2 = 0.00012  # A tenth of Good Robot's, which misses a 4 cm cube that moved by a centimetre.
_LOST_VOLUME_M3 = 30e-6  # Most of the smallest block.
_EDGE_ZONE_M = 0.06
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def scene_changed(before: Heightmap, after: Heightmap) -> bool:
    """Return whether two heightmaps of one workspace differ by more than sensor noise."""
    differs = np.zeros(before.workspace.shape, np.uint8)
    for one, other in ((before, after), (after, before)):
        # Comparing with the highest reading nearby keeps a dark object's dropouts from counting as its absence.
        highest_m = cv2.dilate(np.nan_to_num(other.height_m), _NEIGHBOURS)
        differs |= one.surface_m > np.maximum(highest_m, other.surface_m) + _CHANGED_HEIGHT_M
    for heightmap in (before, after):  # A face seen at a grazing angle comes and goes with the noise.
        differs &= cv2.blur(np.isfinite(heightmap.height_m).astype(np.float32), (3, 3)) > 0.3
    # Noise makes every object's outline flicker, which in a heap adds up. Opening drops such thin lines.
    changed_pixels = np.count_nonzero(cv2.morphologyEx(differs, cv2.MORPH_OPEN, _NEIGHBOURS))
    return bool(changed_pixels * before.workspace.resolution_m**2 > _CHANGED_AREA_M2)


def pushed_out(before: Heightmap, action: Action, after: Heightmap, push_length_m: float) -> bool:
    """Return whether a push took an object over the workspace's edge."""
    # A heap that slumps also loses volume as seen from above, so the push must have ended near the edge.
    end_m = action.push_end_m(push_length_m, before.workspace)
    near_edge = action.primitive == Primitive.PUSH and before.workspace.margin_m(*end_m) < _EDGE_ZONE_M
    return near_edge and volume_m3(before) - volume_m3(after) > _LOST_VOLUME_M3


def volume_m3(heightmap: Heightmap) -> float:
    """Return the volume under the surface of all objects, as seen from above."""
    surface_m = heightmap.surface_m
    return float(surface_m[surface_m > MIN_OBJECT_HEIGHT_M].sum()) * heightmap.workspace.resolution_m**2
