"""A batch of chains as a picture, to check by eye that frames, actions and rewards share one time axis."""

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.learning.augmentation import POINTS
from ros_rl.learning.sequence_buffer import SequenceBatch

_SIDE_PX, _LINE_PX, _GAP_PX, _MAX_NUMBERS = 144, 14, 4, 2
_INK, _NOW, _PAPER, _UNREAD, _MARK = (230, 230, 230), (255, 210, 60), 32, (90, 40, 110), (255, 80, 80)


def chain_picture(chain: SequenceBatch) -> Array:
    """RGB: a row for each chain, and a tile for each time. Times outside the episode are dimmed."""
    rows, times = chain.inside.shape
    return np.vstack([np.hstack([_tile(chain, row, time) for time in range(times)]) for row in range(rows)])


def captions(chain: SequenceBatch, row: int, time: int) -> list[str]:
    lines = [f"{time - chain.now:+d}".replace("+0", "now")]
    for name, signal in chain.signals.items():
        if signal.ndim < 5 and not name.endswith(POINTS):
            numbers = signal[row, time].ravel()
            text = " ".join(f"{each:.2g}" if np.isfinite(each) else "-" for each in numbers[:_MAX_NUMBERS])
            lines.append(f"{name.rpartition('/')[2][:10]} {text}{' ...' * (len(numbers) > _MAX_NUMBERS)}")
    return lines


def _tile(chain: SequenceBatch, row: int, time: int) -> Array:
    images = [_shown(signal[row, time]) for signal in chain.signals.values() if signal.ndim == 5]
    for points in (signal[row, time].reshape(-1, 2) for name, signal in chain.signals.items() if name.endswith(POINTS)):
        if images and np.isfinite(points).all():
            pixels = ((points * [1, -1] + 1) / 2 * _SIDE_PX).astype(int).tolist()
            cv2.arrowedLine(images[0], pixels[0], pixels[-1], _MARK, 1, cv2.LINE_AA, tipLength=0.2)
    lines = captions(chain, row, time)
    text = np.full((_LINE_PX * len(lines) + _GAP_PX, _SIDE_PX, 3), _PAPER, np.uint8)
    for at, line in enumerate(lines, 1):
        ink = _NOW if time == chain.now else _INK
        cv2.putText(text, line, (2, at * _LINE_PX - 2), cv2.FONT_HERSHEY_SIMPLEX, 0.35, ink, 1, cv2.LINE_AA)
    tile = np.vstack([text, *images]) // (1 if chain.inside[row, time] else 3)
    return np.pad(tile, [(0, _GAP_PX), (0, _GAP_PX), (0, 0)])


def _shown(image: Array) -> Array:
    """Heights have +y up, as in every top view. Of more than three channels it shows the last three."""
    pixels = image[-3:] if image.dtype == np.uint8 else (40 + 150 * np.nan_to_num(image[-3:, ::-1])).clip(0, 255)
    rgb = np.moveaxis(pixels[[0, min(1, len(pixels) - 1), 0 if len(pixels) < 3 else 2]], 0, 2).astype(np.uint8)
    if image.dtype != np.uint8:
        rgb[np.isnan(image[0, ::-1])] = _UNREAD
    return cv2.resize(np.ascontiguousarray(rgb), (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_NEAREST)
