"""Multi-camera fusion: one heightmap from several frames, with checks for tall objects and miscalibration."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from ros_rl.core.frames import Frame
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import MIN_COVERAGE, points_over_workspace, project, subtract_background
from ros_rl.perception.tote import without_walls

_HAND_BAND_M = (0.01, 0.15)  # the band over the box in which a hand is looked for; a parked arm's elbow may be higher
_TALL_AREA_M2 = 0.0008  # a smaller area in that band is ignored
_MAX_DISAGREEMENT_M2 = 0.0002  # two cameras may disagree on this much without a warning
_STRIDE = 4  # the subsampling of the search for a hand
_MIN_COVERAGE_OF_SEVERAL = 0.02  # A further camera may be there for one corner.
_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class FusedHeightmap:
    """A heightmap from all cameras, with the results of the checks on their frames."""

    heightmap: Heightmap
    too_tall: bool  # something reaches out of the top of the box
    disagreement: str  # a warning that two cameras' heights differ; empty if they agree


def fuse(
    frames: Mapping[str, Frame], settings: Settings, tray: bool = False, background: Heightmap | None = None
) -> FusedHeightmap:
    """Project and merge the frames. Each pixel takes the highest point that any camera sees in it.

    Args:
        frames: One frame from each camera, keyed by the camera's name.
        settings: Gives the region, the tote and the tolerance between cameras.
        tray: Map the tray instead of the workspace.
        background: The empty table, which is subtracted. It does not apply to the tray.
    """
    region = settings.region(tray)
    min_coverage = MIN_COVERAGE if len(frames) == 1 else _MIN_COVERAGE_OF_SEVERAL
    maps = {name: project(frame, region, None, min_coverage) for name, frame in frames.items()}
    fused = reduce(merge_heightmaps, maps.values())
    warnings = [
        f"'{a}' and '{b}' differ by over {settings.camera.agreement_m * 1000:g} mm on {area_m2 * 1e4:.0f} cm² of the "
        "table. Calibrate both again."
        for a, b in itertools.combinations(maps, 2)
        if (area_m2 := _disagreement_m2(maps[a], maps[b], settings.camera.agreement_m)) > _MAX_DISAGREEMENT_M2
    ]
    if not tray:
        fused = without_walls(subtract_background(fused, background) if background else fused, settings.tote)
    return FusedHeightmap(
        fused,
        any(_area_above_m2(frame, region) > _TALL_AREA_M2 for frame in frames.values()),
        " ".join(warnings),
    )


def merge_heightmaps(a: Heightmap, b: Heightmap) -> Heightmap:
    """Merge two heightmaps by taking the higher of each pixel, with the other's colour where it has none."""
    from_b = (b.height_m > a.height_m) | np.isnan(a.height_m)
    recolored = (from_b | ~a.color.any(axis=2)) & b.color.any(axis=2)
    return Heightmap(a.workspace, np.fmax(a.height_m, b.height_m), np.where(recolored[..., None], b.color, a.color))


def _disagreement_m2(a: Heightmap, b: Heightmap, agreement_m: float) -> float:
    differs = (np.abs(a.surface_m - b.surface_m) > agreement_m).astype(np.uint8)
    for heightmap in (a, b):
        differs &= cv2.blur(np.isfinite(heightmap.height_m).astype(np.float32), (3, 3)) > 0.5
    # Each camera sees an outline a pixel further out on its own side. Opening drops such thin lines.
    return np.count_nonzero(cv2.morphologyEx(differs, cv2.MORPH_OPEN, _KERNEL)) * a.workspace.resolution_m**2


def _area_above_m2(frame: Frame, region: Workspace) -> float:
    """Return the area, as the camera sees it, of what is just above the box."""
    points_m, intrinsics = points_over_workspace(frame.depth, region, _STRIDE), frame.depth.intrinsics
    over_m = points_m[:, 2] - region.z_max_m
    from_camera_m = (
        points_m[(over_m > _HAND_BAND_M[0]) & (over_m < _HAND_BAND_M[1])] - frame.depth.base_from_camera[:3, 3]
    )
    return float((from_camera_m**2).sum() * _STRIDE**2 / (intrinsics.fx * intrinsics.fy))
