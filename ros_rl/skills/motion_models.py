"""Estimates of where a moving object will be, from coarse heightmaps and the times at which they were exposed."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.foresight.height_frames import FRAME_S, heightmap_to_frame, highest_object_m

# Takes an episode's frames one at a time, with a number of steps, and returns that many predicted frames.
ForecastFunction = Callable[[Array, int], Array]

_TOP_FRACTION = 0.75  # An oblique camera sees all of a ball above this fraction of its height.
_MIN_VISIBLE_FRACTION = 0.7  # Of that top's usual volume. The centroid of a smaller part is biased.
_WINDOW_S = 2.5
_MIN_SAMPLES = 4
_MAX_RESIDUAL_M = 0.005  # A position further off the line is from before a bounce.
_PREDICTED_FRAMES = 3


@dataclass(frozen=True, eq=False)
class LinearMotion:
    """Motion at a constant velocity, from the (x, y) at which an object was last seen, and the time of that frame."""

    stamp_s: float
    position_m: Array
    velocity_m_s: Array

    def at(self, time_s: float) -> Array:
        """Return the (x, y) at a time."""
        return self.position_m + self.velocity_m_s * (time_s - self.stamp_s)


# Takes each coarse heightmap, with only the moving object in it, and returns its motion if that is known.
MotionModel = Callable[[Heightmap], LinearMotion | None]


class LineFit:
    """Fits a line by least squares to the object's positions since it last changed its velocity."""

    def __init__(self) -> None:
        self._samples = deque[tuple[float, ...]]()  # Each is a time, an x and a y.
        self._top_volumes = deque[float](maxlen=30)

    def __call__(self, heightmap: Heightmap) -> LinearMotion | None:
        """Add a heightmap, and return the latest estimate."""
        if (position_m := self._locate(heightmap)) is not None:
            self._samples.append((heightmap.stamp_s, *position_m))
            while self._samples[0][0] < heightmap.stamp_s - _WINDOW_S:
                self._samples.popleft()
        for first in range(len(self._samples) - _MIN_SAMPLES + 1):
            motion, residual_m = _fit_line(np.array(self._samples)[first:])
            if residual_m < _MAX_RESIDUAL_M:
                return motion
        return None

    def _locate(self, heightmap: Heightmap) -> Array | None:
        """Return the centroid of the top of the highest object, unless it is partly hidden."""
        height_m = np.nan_to_num(heightmap.height_m)
        blurred_m = cv2.blur(height_m, (3, 3))
        if blurred_m.max() < MIN_OBJECT_HEIGHT_M:
            return None
        _, labels = cv2.connectedComponents((blurred_m > blurred_m.max() / 4).view(np.uint8))
        height_m = height_m * (labels == labels.flat[blurred_m.argmax()])
        weights = np.maximum(height_m - _TOP_FRACTION * np.sort(height_m, axis=None)[-3:].mean(), 0)
        self._top_volumes.append(float(weights.sum()))
        if weights.sum() < _MIN_VISIBLE_FRACTION * np.quantile(self._top_volumes, 0.75):
            return None
        return np.asarray(np.tensordot(weights, heightmap.workspace.centres_m()) / weights.sum())


class PredictedMotion:
    """Takes the motion from the frames that a video predictor expects. It needs a heightmap every `FRAME_S`."""

    def __init__(self, forecast: ForecastFunction) -> None:
        self._forecast = forecast
        self._visible_frames = 0

    def __call__(self, heightmap: Heightmap) -> LinearMotion | None:
        """Add a heightmap, and return the latest estimate."""
        frame = heightmap_to_frame(heightmap)
        frames = frame, *self._forecast(frame, _PREDICTED_FRAMES)
        path_m = [xy_m for each in frames if (xy_m := highest_object_m(each, heightmap.workspace)) is not None]
        self._visible_frames = self._visible_frames + 1 if len(path_m) == len(frames) else 0
        if self._visible_frames < _MIN_SAMPLES:
            return None
        times_s = heightmap.stamp_s + FRAME_S * np.arange(len(frames))
        motion, _ = _fit_line(np.column_stack([times_s, path_m]))
        return LinearMotion(heightmap.stamp_s, motion.at(heightmap.stamp_s), motion.velocity_m_s)


def _fit_line(samples: Array) -> tuple[LinearMotion, float]:
    """Return the best line through rows of a time, an x and a y, and the largest distance of one from it."""
    ages_s = samples[:, 0] - samples[-1, 0]
    velocity_m_s, position_m = np.linalg.lstsq(np.vander(ages_s, 2), samples[:, 1:], rcond=None)[0]
    residual_m = max(map(math.dist, samples[:, 1:], position_m + np.outer(ages_s, velocity_m_s)))
    return LinearMotion(samples[-1, 0], position_m, velocity_m_s), residual_m
