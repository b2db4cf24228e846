"""Projection beside VPG's way of doing it, which sorts the whole point cloud by height."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ros_rl.bench.common import at_least, fresh_frames
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import project

_RATIO, _AGREEMENT, _SAME_M = 20.0, 0.99, 1e-4


def measure_heightmap(on_progress: Callable[[str], None]) -> dict[str, Any]:
    """Both take turns on the same 640 x 480 frames of heaps."""
    settings = Settings().updated({"task.name": "clear", "run.mode": "eval"})
    times_s, agreements = [], []
    for frame in fresh_frames(settings):
        began = time.perf_counter()
        theirs_m, _ = project_by_sorting(frame, settings.workspace)
        between = time.perf_counter()
        ours_m = project(frame, settings.workspace).height_m
        times_s.append((between - began, time.perf_counter() - between))
        agreements.append(np.isclose(ours_m, theirs_m, rtol=0, atol=_SAME_M, equal_nan=True).mean())
    sorting_ms, ours_ms = np.median(times_s, axis=0) * 1000
    on_progress(f"{len(times_s)} frames: {ours_ms:.2f} ms, and {sorting_ms:.1f} ms by sorting")
    checks = [
        at_least("times faster than sorting", sorting_ms / ours_ms, _RATIO),
        at_least("share of the cells on which both agree", min(agreements), _AGREEMENT),
    ]
    details = {"median_ms": round(ours_ms, 2), "baseline_median_ms": round(sorting_ms, 1)}
    return {"checks": checks, "ratio": round(sorting_ms / ours_ms, 1), "details": details}


def project_by_sorting(frame: Frame, workspace: Workspace) -> tuple[Array, Array]:
    """Heights and colours. In double precision, all points are sorted, and later ones overwrite earlier ones."""
    assert frame.color is not None
    lens, pose = frame.depth.intrinsics, frame.depth.base_from_camera
    depth_m = np.nan_to_num(frame.depth.image).astype(np.float64)
    row, column = np.indices(depth_m.shape)
    cloud_m = np.dstack([(column - lens.cx) * depth_m / lens.fx, (row - lens.cy) * depth_m / lens.fy, depth_m])
    cloud_m = cloud_m.reshape(-1, 3) @ pose[:3, :3].T + pose[:3, 3]
    order = np.argsort(cloud_m[:, 2])
    cloud_m, colors = cloud_m[order], frame.color.image.reshape(-1, 3)[order]
    (x0, x1, y0, y1, z0, z1), (x, y, z) = workspace.bounds_m, cloud_m.T
    inside = (x >= x0) & (x < x1) & (y >= y0) & (y < y1) & (z < z1)
    cloud_m, colors = cloud_m[inside], colors[inside]
    columns, rows = np.floor((cloud_m[:, :2] - (x0, y0)) / workspace.resolution_m).astype(int).T
    height_m, color = np.full(workspace.shape, np.nan), np.zeros((*workspace.shape, 3), np.uint8)
    height_m[rows, columns], color[rows, columns] = np.maximum(cloud_m[:, 2] - z0, 0), colors
    return height_m, color
