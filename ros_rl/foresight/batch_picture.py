"""Drawing a batch of sequences, to check by eye that frames, actions and rewards are aligned in time."""

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.learning.augmentation import POINT_SUFFIX
from ros_rl.learning.sequence_buffer import SequenceBatch

_TILE_SIDE_PX = 144
_LINE_HEIGHT_PX = 14
_GAP_PX = 4
_MAX_VALUES_PER_LINE = 2
_IMAGE_NDIM = 5  # Batch, time, channels, rows and columns.
_TEXT_RGB = (230, 230, 230)
_CURRENT_STEP_RGB = (255, 210, 60)
_MISSING_RGB = (90, 40, 110)
_ARROW_RGB = (255, 80, 80)
_BACKGROUND_GREY = 32


def draw_batch(batch: SequenceBatch) -> Array:
    """Return an RGB image with a row for each sequence and a tile for each step. Steps outside the episode are dim."""
    rows, times = batch.inside.shape
    return np.vstack([np.hstack([_tile(batch, row, time) for time in range(times)]) for row in range(rows)])


def tile_captions(batch: SequenceBatch, row: int, time: int) -> list[str]:
    """Return a tile's lines of text: its time relative to the current step, and the first values of each signal."""
    lines = ["now" if time == batch.now else f"{time - batch.now:+d}"]
    for name, signal in batch.signals.items():
        if signal.ndim < _IMAGE_NDIM and not name.endswith(POINT_SUFFIX):
            values = signal[row, time].ravel()
            text = " ".join(f"{value:.2g}" if np.isfinite(value) else "-" for value in values[:_MAX_VALUES_PER_LINE])
            ellipsis = " ..." if len(values) > _MAX_VALUES_PER_LINE else ""
            lines.append(f"{name.rpartition('/')[2][:10]} {text}{ellipsis}")
    return lines


def _tile(batch: SequenceBatch, row: int, time: int) -> Array:
    images = [_to_rgb(signal[row, time]) for signal in batch.signals.values() if signal.ndim == _IMAGE_NDIM]
    for points in (
        signal[row, time].reshape(-1, 2) for name, signal in batch.signals.items() if name.endswith(POINT_SUFFIX)
    ):
        if images and np.isfinite(points).all():
            pixels = ((points * [1, -1] + 1) / 2 * _TILE_SIDE_PX).astype(int).tolist()
            cv2.arrowedLine(images[0], pixels[0], pixels[-1], _ARROW_RGB, 1, cv2.LINE_AA, tipLength=0.2)
    lines = tile_captions(batch, row, time)
    header = np.full((_LINE_HEIGHT_PX * len(lines) + _GAP_PX, _TILE_SIDE_PX, 3), _BACKGROUND_GREY, np.uint8)
    color = _CURRENT_STEP_RGB if time == batch.now else _TEXT_RGB
    for number, line in enumerate(lines, 1):
        origin = (2, number * _LINE_HEIGHT_PX - 2)
        cv2.putText(header, line, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.35, color, 1, cv2.LINE_AA)
    tile = np.vstack([header, *images]) // (1 if batch.inside[row, time] else 3)
    return np.pad(tile, [(0, _GAP_PX), (0, _GAP_PX), (0, 0)])


def _to_rgb(image: Array) -> Array:
    """Show an image's last three channels at most. Heights are drawn with +y up, as in every top view."""
    pixels = image[-3:] if image.dtype == np.uint8 else (40 + 150 * np.nan_to_num(image[-3:, ::-1])).clip(0, 255)
    rgb = np.moveaxis(pixels[[0, min(1, len(pixels) - 1), 0 if len(pixels) < 3 else 2]], 0, 2).astype(np.uint8)
    if image.dtype != np.uint8:
        rgb[np.isnan(image[0, ::-1])] = _MISSING_RGB
    return cv2.resize(np.ascontiguousarray(rgb), (_TILE_SIDE_PX, _TILE_SIDE_PX), interpolation=cv2.INTER_NEAREST)
