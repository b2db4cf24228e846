"""The check of how much of the volume above the table the cameras cover."""

from collections.abc import Iterable

import numpy as np

from ros_rl.core.check_result import CheckResult
from ros_rl.core.frames import Frame
from ros_rl.core.workspace import Workspace
from ros_rl.perception.rays import DepthRays

_STEP_M = 0.01  # between the sampled points
_MIN_COVERED_HEIGHT_M = 0.1  # with less than this in view over a place, an ordinary object there stops the arm


def check_camera_coverage(frames: Iterable[Frame], workspace: Workspace) -> CheckResult:
    """Check that the cameras cover the workspace's volume, and report where they do not.

    Only the fields of view are used, so the result does not depend on what stands on the table.
    """
    bounds_m = np.reshape(workspace.bounds_m, (3, 2))
    axes_m = [np.arange(low + _STEP_M / 2, high, _STEP_M) for low, high in bounds_m]
    points_m = np.stack(np.meshgrid(*axes_m, indexing="ij"), axis=-1)
    views = [DepthRays(frame.depth).look_up(points_m.reshape(-1, 3))[0] for frame in frames]
    covered = np.any(views, axis=0).reshape(points_m.shape[:3])
    if covered.all():
        return CheckResult("coverage", True, "The cameras cover the whole volume above the table.")
    heights_m = np.logical_and.accumulate(covered, axis=2).sum(axis=2) * _STEP_M
    x_m, y_m, _ = points_m[np.unravel_index(heights_m.argmin(), heights_m.shape)][0]
    low_m, high_m = points_m[~covered].min(axis=0) - _STEP_M / 2, points_m[~covered].max(axis=0) + _STEP_M / 2
    spans = ", ".join(f"{axis} {low:.2f} to {high:.2f}" for axis, low, high in zip("xyz", low_m, high_m, strict=True))
    message = f"No camera covers {1 - covered.mean():.0%} of the volume above the table, within {spans} m. "
    if not heights_m.min():
        return CheckResult(
            "coverage",
            False,
            f"{message}The table itself is out of view at ({x_m:.2f}, {y_m:.2f}) m, so the arm keeps away from there. "
            "Move a camera back, add another, or make the workspace smaller.",
        )
    message += (
        f"The view is lowest at ({x_m:.2f}, {y_m:.2f}) m, where an object over {heights_m.min():.2f} m high "
        "stops the arm."
    )
    ready = bool(heights_m.min() >= min(_MIN_COVERED_HEIGHT_M, np.ptp(bounds_m[2]) - _STEP_M))
    return CheckResult("coverage", ready, message if ready else f"{message} Move a camera back.")
