"""Visualisation of heightmaps and actions, seen from above with +x to the right and +y up."""

import io
import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.workspace import Workspace

SIDE_PX = 336  # the longer side of a picture
_UNSEEN_RGB = (70, 70, 76)
_JAW_OFFSET_M = 0.042  # from a grasp's centre to each drawn jaw
_ARROW_LENGTH_M = 0.07
_AXIS_PX = (44, 36)  # left of a picture, and below it
_MARGIN_GREY = 32
_WHITE = (255, 255, 255)


def top_view(heightmap: Heightmap) -> Array:
    """Return an RGB picture of a heightmap. Higher is brighter, so that a stack stands out; unseen pixels are grey."""
    unseen = np.isnan(heightmap.height_m)
    color = heightmap.color if heightmap.color.any() else np.full_like(heightmap.color, 200)
    color = np.where(unseen[..., None], cv2.morphologyEx(color, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)), color)
    light = 0.75 + 0.4 * heightmap.surface_m / max(heightmap.top_m, 0.05)
    picture = np.minimum(color * light[..., None], 255).astype(np.uint8)
    picture[unseen & ~color.any(axis=2)] = _UNSEEN_RGB
    return resize_to_view(picture, heightmap.workspace)


def height_view(heightmap: Heightmap, top_m: float) -> Array:
    """Return an RGB picture of the heights alone, on a colour scale from 0 to `top_m`."""
    levels = np.clip(255 * np.nan_to_num(heightmap.height_m) / max(top_m, 0.05), 0, 255).astype(np.uint8)
    picture = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1].copy()
    picture[np.isnan(heightmap.height_m)] = _UNSEEN_RGB
    return resize_to_view(picture, heightmap.workspace)


def resize_to_view(image: Array, workspace: Workspace) -> Array:
    """Resize and flip an array over the workspace to the size and orientation of a top view."""
    rows, columns = workspace.shape
    size = max(columns * SIDE_PX // max(rows, columns), 1), max(rows * SIDE_PX // max(rows, columns), 1)
    return cv2.resize(np.ascontiguousarray(image[::-1]), size, interpolation=cv2.INTER_NEAREST)


def draw_action(view: Array, action: Action, workspace: Workspace) -> None:
    """Draw an action on a top view, in place: an arrow for a push, the jaws for a grasp, a ring for a place."""
    px_per_m = view.shape[1] / (workspace.x_max_m - workspace.x_min_m)
    cos, sin = math.cos(action.yaw_rad), math.sin(action.yaw_rad)

    def pixel(along_m: float, across_m: float = 0.0) -> tuple[int, int]:
        x_m, y_m = action.x_m + along_m * cos - across_m * sin, action.y_m + along_m * sin + across_m * cos
        return round((x_m - workspace.x_min_m) * px_per_m), round((workspace.y_max_m - y_m) * px_per_m)

    for color, width in (((0, 0, 0), 4), ((255, 255, 255), 2)):
        cv2.circle(view, pixel(0), 1, color, width, cv2.LINE_AA)
        if action.primitive == Primitive.PUSH:
            cv2.arrowedLine(view, pixel(0), pixel(_ARROW_LENGTH_M), color, width, cv2.LINE_AA, tipLength=0.25)
        elif action.primitive == Primitive.GRASP:
            for side in np.array([-1, 1]) * (action.opening_m / 2 or _JAW_OFFSET_M):
                cv2.line(view, pixel(side, -0.012), pixel(side, 0.012), color, width, cv2.LINE_AA)
        else:
            cv2.circle(view, pixel(0), round(0.02 * px_per_m), color, width, cv2.LINE_AA)


def with_caption(view: Array, text: str) -> Array:
    """Return the RGB picture with a line of text above it."""
    strip = np.full((26, view.shape[1], 3), _MARGIN_GREY, np.uint8)
    cv2.putText(strip, text, (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([strip, view])


def with_axes(view: Array, workspace: Workspace) -> Array:
    """Return a top view with the x of the workspace's frame marked below it, and the y to its left, in metres."""
    rows, columns = view.shape[:2]
    picture = np.pad(view, ((0, _AXIS_PX[1]), (_AXIS_PX[0], 0), (0, 0)), constant_values=_MARGIN_GREY)
    x0, x1, y0, y1, _, _ = workspace.bounds_m
    step_m = next((each for each in (0.02, 0.05, 0.1, 0.2) if max(x1 - x0, y1 - y0) < 6 * each), 0.5)
    for x_m in np.arange(math.ceil(x0 / step_m), x1 / step_m) * step_m:
        column = _AXIS_PX[0] + round((x_m - x0) / (x1 - x0) * columns)
        cv2.line(picture, (column, rows), (column, rows + 4), _WHITE)
        _write(picture, f"{x_m:.2f}", column - 14, rows + 17)
    for y_m in np.arange(math.ceil(y0 / step_m), y1 / step_m) * step_m:
        row = round((y1 - y_m) / (y1 - y0) * rows)
        cv2.line(picture, (_AXIS_PX[0] - 4, row), (_AXIS_PX[0] - 1, row), _WHITE)
        _write(picture, f"{y_m:5.2f}", 1, max(row + 4, 10))
    _write(picture, "x across, y up, in m", _AXIS_PX[0] + columns // 2 - 62, rows + 31)
    return picture


def with_color_bar(picture: Array, highest: float, label: str) -> Array:
    """Return the RGB picture with a viridis colour bar from 0 to `highest` on its right."""
    strip = np.full((len(picture), 62, 3), _MARGIN_GREY, np.uint8)
    top, bottom = 30, min(len(picture) - 8, 30 + SIDE_PX)
    levels = np.linspace(255, 0, max(bottom - top, 0)).astype(np.uint8)[:, None]
    if len(levels):
        strip[top:bottom, 8:20] = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    for fraction in (0, 0.5, 1):
        _write(strip, f"{fraction * highest:.2f}", 24, round(bottom - fraction * (bottom - top - 8)))
    _write(strip, label, 8, 18)
    return np.hstack([picture, strip])


def _write(picture: Array, text: str, column: int, row: int) -> None:
    cv2.putText(picture, text, (column, row), cv2.FONT_HERSHEY_SIMPLEX, 0.38, _WHITE, 1, cv2.LINE_AA)


def encode_png(picture: Array) -> bytes:
    """Encode an RGB picture as PNG.

    The file is tagged as written by ros_rl, so that a later command may overwrite it, but never a camera's image.
    """
    file, metadata = io.BytesIO(), PngImagePlugin.PngInfo()
    metadata.add_text("Software", "ros_rl")
    Image.fromarray(picture).save(file, "PNG", pnginfo=metadata, compress_level=3)
    return file.getvalue()


def encode_gif(pictures: Sequence[Array], frame_s: float) -> bytes:
    """Encode RGB pictures as a looping GIF that pauses on the last. A shared palette prevents flicker."""
    palette = Image.fromarray(np.vstack(pictures[:: len(pictures) // 8 + 1])).quantize(255)
    first, *rest = (Image.fromarray(each).quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=[frame_s * 1000] * len(rest) + [2000], loop=0)
    return file.getvalue()
