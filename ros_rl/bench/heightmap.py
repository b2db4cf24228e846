"""The speed of heightmap projection, beside VPG's method, which sorts the whole point cloud by height."""

import time

import numpy as np

from ros_rl.bench.common import Report, at_least, fresh_frames
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import project

_TARGET_SPEED_UP = 20.0
_MIN_AGREEMENT = 0.99  # The fraction of pixels, in the worst frame.
_TOLERANCE_M = 1e-4


def measure_heightmap(on_progress: ProgressCallback) -> Report:
    """Time both methods alternately on the same 640 x 480 frames of heaps, and check that they agree."""
    settings = Settings().updated({"task.name": "clear", "run.mode": "eval"})
    times_s, agreements = [], []
    for frame in fresh_frames(settings):
        began = time.perf_counter()
        baseline_m, _ = _project_by_sorting(frame, settings.workspace)
        between = time.perf_counter()
        ours_m = project(frame, settings.workspace).height_m
        times_s.append((between - began, time.perf_counter() - between))
        agreements.append(np.isclose(ours_m, baseline_m, rtol=0, atol=_TOLERANCE_M, equal_nan=True).mean())
    baseline_ms, ours_ms = np.median(times_s, axis=0) * 1000
    on_progress(f"{len(times_s)} frames: {ours_ms:.2f} ms, and {baseline_ms:.1f} ms by sorting")
    checks = [
        at_least("times faster than sorting", baseline_ms / ours_ms, _TARGET_SPEED_UP),
        at_least("fraction of the pixels on which both agree", min(agreements), _MIN_AGREEMENT),
    ]
    details = {"median_ms": round(ours_ms, 2), "baseline_median_ms": round(baseline_ms, 1)}
    return {"checks": checks, "ratio": round(baseline_ms / ours_ms, 1), "details": details}


def _project_by_sorting(frame: Frame, workspace: Workspace) -> tuple[Array, Array]:
    """Return heights and colours. All points are sorted, in double precision, and higher ones overwrite lower ones."""
    assert frame.color is not None
    intrinsics, base_from_camera = frame.depth.intrinsics, frame.depth.base_from_camera
    depth_m = np.nan_to_num(frame.depth.image).astype(np.float64)
    v, u = np.indices(depth_m.shape)
    cloud_m = np.dstack(
        [(u - intrinsics.cx) * depth_m / intrinsics.fx, (v - intrinsics.cy) * depth_m / intrinsics.fy, depth_m]
    )
    cloud_m = cloud_m.reshape(-1, 3) @ base_from_camera[:3, :3].T + base_from_camera[:3, 3]
    order = np.argsort(cloud_m[:, 2])
    cloud_m, colors = cloud_m[order], frame.color.image.reshape(-1, 3)[order]
    x_min, x_max, y_min, y_max, z_min, z_max = workspace.bounds_m
    x, y, z = cloud_m.T
    inside = (x >= x_min) & (x < x_max) & (y >= y_min) & (y < y_max) & (z < z_max)
    cloud_m, colors = cloud_m[inside], colors[inside]
    columns, rows = np.floor((cloud_m[:, :2] - (x_min, y_min)) / workspace.resolution_m).astype(int).T
    height_m, color = np.full(workspace.shape, np.nan), np.zeros((*workspace.shape, 3), np.uint8)
    height_m[rows, columns] = np.maximum(cloud_m[:, 2] - z_min, 0)
    color[rows, columns] = colors
    return height_m, color
