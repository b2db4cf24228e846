"""A coarse heightmap that is quick enough for a closed loop, and leaves out the arm above its fingers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, reduce

import numpy as np

from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace
from ros_rl.perception.fusion import higher
from ros_rl.perception.projection import project

CELL_M = 0.007
_COLUMNS = 160  # of a depth image, at least


def stride_of(lens: Intrinsics) -> int:
    return max(lens.width // _COLUMNS, 1)


@lru_cache(maxsize=8)
def thinned(lens: Intrinsics) -> Intrinsics:
    """Of the pixels that a glance uses."""
    stride = stride_of(lens)
    width, height = -(-lens.width // stride), -(-lens.height // stride)
    return replace(
        lens, width=width, height=height, **{name: getattr(lens, name) / stride for name in ("fx", "fy", "cx", "cy")}
    )


def coarse_heightmap(frames: Iterable[Frame], workspace: Workspace, below_z_m: float) -> Heightmap:
    """Of what lies below that z. A wrist camera sees little of the table, so no view is too poor for it."""
    top_z_m = float(np.clip(round(below_z_m, 3), workspace.z_min_m + 0.01, workspace.z_max_m))
    region = _region(workspace, top_z_m)
    return reduce(higher, (project(_thinned_frame(frame), region, least_coverage=0) for frame in frames))


@lru_cache(maxsize=512)
def _region(workspace: Workspace, top_z_m: float) -> Workspace:
    return replace(workspace, z_max_m=top_z_m, resolution_m=CELL_M)


def _thinned_frame(frame: Frame) -> Frame:
    def thin(view: View) -> View:
        stride = stride_of(view.intrinsics)
        return View(view.image[::stride, ::stride], thinned(view.intrinsics), view.base_from_camera)

    return replace(frame, depth=thin(frame.depth), color=frame.color and thin(frame.color))
