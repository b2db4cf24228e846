"""Orthographic projection of an RGB-D frame: each heightmap pixel takes the highest point that falls in it."""

from dataclasses import replace

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import MAX_PIXELS, Frame, View
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.poses import BODY_FROM_OPTICAL, inverse, pose_from, quaternion_of
from ros_rl.core.workspace import Workspace
from ros_rl.perception.lens import pixel_rays, project_points

_BELOW_TABLE_M = 0.1  # points down to here are a table that is not level; lower ones are the floor beyond it
_HEIGHT_STEP_M = 1e-6  # heights are quantised to this, so that they can be packed into integers
_PIXEL_BITS = (MAX_PIXELS - 1).bit_length()  # of an image pixel's index in such an integer
_CHUNK_PIXELS = 2**15  # pixels at a time, which keeps the work in the cache
_RGB = np.dtype("V3")  # a colour as one item, which NumPy scatters several times faster
MIN_COVERAGE = 0.1  # The fraction of the workspace's area that a frame must show.
_PATCHES = 32  # Coverage is counted on this many a side, so that it does not depend on the resolution.
# Factors by which a depth scale is commonly wrong.
_UNIT_MISTAKES = (0.1, 10.0, 0.001, 1000.0, 0.25, 4.0, 0.01, 100.0, 0.0001, 10000.0, 0.2)


def project(
    frame: Frame, workspace: Workspace, background: Heightmap | None = None, min_coverage: float = MIN_COVERAGE
) -> Heightmap:
    """Project an RGB-D frame to a heightmap.

    Args:
        frame: The depth and optional colour images, with their intrinsics and extrinsics.
        workspace: The box and resolution of the heightmap.
        background: A heightmap of the empty table, from which heights are then measured.
        min_coverage: The fraction of the workspace's area that the frame must show; 0 skips the check.

    Raises:
        RosRlError: The workspace is out of view, or the background does not fit it. The message names the likely cause.
    """
    map_pixels, image_pixels, height_m = _highest_points(frame.depth, workspace)
    size = workspace.shape[0] * workspace.shape[1]
    if min_coverage and len(map_pixels) < MIN_COVERAGE * size:
        _check_coverage(frame, workspace, min_coverage)

    heights = np.full(size, np.nan, np.float32)
    heights[map_pixels] = np.maximum(height_m, 0)
    colors = np.zeros(3 * size, np.uint8)
    if frame.color is not None:
        colors.view(_RGB)[map_pixels] = _colors_at(image_pixels, frame.depth, frame.color).reshape(-1).view(_RGB)
    heightmap = Heightmap(workspace, heights.reshape(workspace.shape), colors.reshape(*workspace.shape, 3))
    return heightmap if background is None else subtract_background(heightmap, background)


def points_over_workspace(depth: View, workspace: Workspace, stride: int = 4) -> Array:
    """Return the subsampled point cloud (n, 3), in the base frame, within the workspace's x and y at any height."""
    depth_m = depth.image[::stride, ::stride].reshape(-1)
    rays = pixel_rays(depth.intrinsics).reshape(3, *depth.image.shape)[:, ::stride, ::stride].reshape(3, -1)
    x, y, _ = points_m = depth.base_from_camera[:3, :3] @ (rays * depth_m) + depth.base_from_camera[:3, 3:]
    x0, x1, y0, y1, _, _ = workspace.bounds_m
    return np.asarray(points_m.T[(x >= x0) & (x < x1) & (y >= y0) & (y < y1)])


def check_background(background: Heightmap, workspace: Workspace) -> None:
    """Raise RosRlError unless the background is a plain heightmap with this workspace's bounds and resolution."""
    if replace(background.workspace, frame=workspace.frame) != workspace or background.background_m is not None:
        raise RosRlError(
            f"The background was made for the workspace {background.workspace.bounds_m} at "
            f"{background.workspace.resolution_m} m, or has a background subtracted itself. Project the empty table "
            f"again, plainly, for {workspace.bounds_m} at {workspace.resolution_m} m."
        )


def _highest_points(depth: View, workspace: Workspace) -> tuple[Array, Array, Array]:
    """Return the flat indices of the seen heightmap pixels, and each one's highest image pixel and its height."""
    rows, columns = workspace.shape
    pose = depth.base_from_camera
    corner_m = (workspace.x_min_m, workspace.y_min_m, workspace.z_min_m - _BELOW_TABLE_M)
    steps_m = np.array([[workspace.resolution_m], [workspace.resolution_m], [_HEIGHT_STEP_M]])
    rotation = (pose[:3, :3] / steps_m).astype(np.float32)
    translation = ((pose[:3, 3] - corner_m)[:, None] / steps_m).astype(np.float32)
    limits = np.array([[columns], [rows], [(workspace.z_max_m - corner_m[2]) / _HEIGHT_STEP_M]], np.float32)
    rays, depth_m = pixel_rays(depth.intrinsics), depth.image.reshape(-1)
    best = np.full(rows * columns, -1, np.int64)
    for start in range(0, len(depth_m), _CHUNK_PIXELS):
        points = rotation @ rays[:, start : start + _CHUNK_PIXELS]
        points *= depth_m[start : start + _CHUNK_PIXELS]
        points += translation
        # Read as unsigned, floats from 0 up keep their order, and negative ones and NaN lie above them all.
        pixels = np.flatnonzero((points.view(np.uint32) < limits.view(np.uint32)).all(axis=0))
        x, y, z = points.take(pixels, axis=1, mode="clip").astype(np.int32)
        # With the height in the high bits and the pixel in the low ones, one scatter finds both, and nothing is sorted.
        keys = np.left_shift(z, _PIXEL_BITS, dtype=np.int64)
        keys += pixels
        keys += start
        np.maximum.at(best, (y * columns + x).astype(np.intp), keys)
    seen = np.flatnonzero(best >= 0)
    best = best[seen]
    return seen, best & (MAX_PIXELS - 1), (best >> _PIXEL_BITS) * _HEIGHT_STEP_M - _BELOW_TABLE_M


def _colors_at(pixels: Array, depth: View, color: View) -> Array:
    """Return the colours of some depth pixels, registering them to the colour camera if that is another one."""
    if color.intrinsics == depth.intrinsics and np.array_equal(color.base_from_camera, depth.base_from_camera):
        return np.take(color.image.reshape(-1, 3), pixels, axis=0)
    color_from_depth = inverse(color.base_from_camera) @ depth.base_from_camera
    points_m = (pixel_rays(depth.intrinsics)[:, pixels] * depth.image.reshape(-1)[pixels]).T
    points_m = points_m @ color_from_depth[:3, :3].T + color_from_depth[:3, 3]
    column, row = np.rint(project_points(points_m, color.intrinsics)).T
    height, width = color.image.shape[:2]
    inside = (points_m[:, 2] > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    colors = np.zeros((len(pixels), 3), np.uint8)
    colors[inside] = color.image[row[inside].astype(int), column[inside].astype(int)]
    return colors


def subtract_background(heightmap: Heightmap, background: Heightmap) -> Heightmap:
    """Return the heightmap with its heights measured from the empty table `background`."""
    check_background(background, heightmap.workspace)
    unseen = np.isnan(background.height_m)
    floor_m = np.where(unseen, np.float32(-1), background.height_m)
    floor_m = np.where(unseen, cv2.dilate(floor_m, np.ones((5, 5), np.uint8)), floor_m)
    # Where the empty table was not seen even nearby, nothing can be said of what stands on it.
    height_m = np.where(floor_m < 0, np.float32(np.nan), np.maximum(heightmap.height_m - floor_m, 0))
    return replace(heightmap, height_m=height_m, background_m=np.maximum(floor_m, 0))


def _coverage(depth: View, workspace: Workspace) -> float:
    """Return the fraction of the workspace's area in which the depth image has points."""
    rows, columns = workspace.shape
    seen = _highest_points(depth, workspace)[0]
    patch_rows, patch_columns = min(rows, _PATCHES), min(columns, _PATCHES)
    patches = seen // columns * patch_rows // rows * patch_columns + seen % columns * patch_columns // columns
    return len(np.unique(patches)) / (patch_rows * patch_columns)


def _check_coverage(frame: Frame, workspace: Workspace, min_coverage: float) -> None:
    """Refuse a frame that shows too little of the workspace, or much less than it would without a usual mistake."""
    depth = frame.depth
    if np.isnan(depth.image).all():
        raise RosRlError("The depth image holds no reading at all. Check that nothing covers the camera.")
    if (coverage := _coverage(depth, workspace)) > 0.5:
        return
    coverages = {advice: _coverage(guess, workspace) for advice, guess in _usual_mistakes(frame).items()}
    advice = max(coverages, key=lambda text: coverages[text])
    if coverages[advice] < max(2 * MIN_COVERAGE, 4 * coverage):
        if coverage >= min_coverage:
            return
        advice = "Check the workspace, the camera's pose and the depth scale."
    raise RosRlError(f"The workspace is out of view: the frame covers {coverage:.0%} of it. {advice}")


def _usual_mistakes(frame: Frame) -> dict[str, View]:
    """Return, for each piece of advice, the depth view as it would be once that was followed."""
    depth, pose = frame.depth, frame.depth.base_from_camera
    in_metres = pose.copy()
    in_metres[:3, 3] /= 1000
    poses = {
        "The pose looks like the inverse of what is needed. Give the camera's pose in the base frame "
        "(camera to base).": inverse(pose),
        "The pose's translation looks like millimetres. Give it in metres.": in_metres,
        "The pose looks like that of camera_link, with x forward. Give that of the optical frame, with z forward.": pose
        @ BODY_FROM_OPTICAL,
        "The pose's quaternion looks as if it had w first. Write it as x y z w.": pose_from(
            pose[:3, 3].tolist(), np.roll(quaternion_of(pose), -1).tolist()
        ),
    }
    guesses = {advice: replace(depth, base_from_camera=guess) for advice, guess in poses.items()}
    median_m = np.nanmedian(depth.image)
    for factor in _UNIT_MISTAKES:
        advice = (
            f"The median depth is {median_m:.3g} m, so the depth looks to be in other units than declared. Try a "
            f"depth scale of {frame.depth_scale_m * factor:g} instead of {frame.depth_scale_m:g}: set "
            f"{frame.depth_scale_option} to it."
        )
        with np.errstate(over="ignore"):
            guesses[advice] = replace(depth, image=depth.image * np.float32(factor))
    return guesses
