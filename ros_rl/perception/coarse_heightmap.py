"""A coarse heightmap that is fast enough for closed-loop control, and leaves out the arm above its fingers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, reduce

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.perception.fusion import merge_heightmaps
from ros_rl.perception.projection import project

COARSE_PIXEL_M = 0.007  # the side of a pixel
_MAX_FLOOR_STEP_M = 0.008  # within one pixel; at a higher step in the background, a height is unknown
_MIN_COLUMNS = 160  # subsampling keeps at least this many columns of an image


def _stride(intrinsics: Intrinsics) -> int:
    return max(intrinsics.width // _MIN_COLUMNS, 1)


@lru_cache(maxsize=8)
def subsampled_intrinsics(intrinsics: Intrinsics) -> Intrinsics:
    """Return the intrinsics of the subsampled image that a coarse heightmap uses."""
    stride = _stride(intrinsics)
    width, height = -(-intrinsics.width // stride), -(-intrinsics.height // stride)
    return replace(
        intrinsics,
        width=width,
        height=height,
        **{name: getattr(intrinsics, name) / stride for name in ("fx", "fy", "cx", "cy")},
    )


def coarse_heightmap(
    frames: Iterable[Frame], workspace: Workspace, below_z_m: float, background: Heightmap | None = None
) -> Heightmap:
    """Return a low-resolution heightmap of what lies below `below_z_m`, fused from all frames.

    Coverage is not checked, because a wrist camera sees little of the table. `background` is the empty table at full
    resolution, from which the heights are then measured.
    """
    top_z_m = float(np.clip(round(below_z_m, 3), workspace.z_min_m + 0.01, workspace.z_max_m))
    region = _region(workspace, top_z_m)
    fused = reduce(merge_heightmaps, (project(_subsample_frame(frame), region, min_coverage=0) for frame in frames))
    if background is None:
        return fused
    floor_m, at_step = _coarse_floor_m(background)
    height_m = np.where(at_step, np.float32(np.nan), np.maximum(fused.height_m - floor_m, 0))
    return replace(fused, height_m=height_m, background_m=floor_m)


@lru_cache(maxsize=2)
def _coarse_floor_m(background: Heightmap) -> tuple[Array, Array]:
    """Return the empty table's height in coarse pixels, and a mask of those that straddle a step in it."""
    size_px = replace(background.workspace, resolution_m=COARSE_PIXEL_M).shape[::-1]
    pixel = np.ones((background.workspace.to_pixels(COARSE_PIXEL_M) + 1,) * 2, np.uint8)
    seen = np.isfinite(background.height_m)
    highest_m = cv2.dilate(background.surface_m, pixel)
    lowest_m = cv2.erode(np.where(seen, background.surface_m, highest_m), pixel)
    highest_m, lowest_m = (cv2.resize(each, size_px, interpolation=cv2.INTER_AREA) for each in (highest_m, lowest_m))
    return (highest_m + lowest_m) / 2, highest_m - lowest_m > _MAX_FLOOR_STEP_M


@lru_cache(maxsize=512)
def _region(workspace: Workspace, top_z_m: float) -> Workspace:
    return replace(workspace, z_max_m=top_z_m, resolution_m=COARSE_PIXEL_M)


def _subsample_frame(frame: Frame) -> Frame:
    def subsample(view: View) -> View:
        stride = _stride(view.intrinsics)
        return View(view.image[::stride, ::stride], subsampled_intrinsics(view.intrinsics), view.base_from_camera)

    return replace(frame, depth=subsample(frame.depth), color=frame.color and subsample(frame.color))
