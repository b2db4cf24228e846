"""Baseline forecasters of a table with rolling balls, none of which learns.

A forecaster takes a frame of shape (1, rows, columns) and a number of steps, and returns that many future frames.
"""

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.skills.motion_models import ForecastFunction

_MIN_OBJECT_HEIGHT = 0.25  # In a frame's units.
_MAX_TRAVEL_PX = 3.5  # From one frame to the next. Anything farther is taken for another object.


def last_frame(frame: Array, steps: int) -> Array:
    """Predict that nothing moves."""
    return np.array([np.nan_to_num(frame)] * steps)


def constant_velocity() -> ForecastFunction:
    """Return a forecaster that moves each object on at its mean velocity over the last two frames."""
    earlier_centres_px: list[Array] = []  # Newest first.

    def forecast(frame: Array, steps: int) -> Array:
        heights = np.nan_to_num(frame[0])
        masks, centres_px = find_objects(frame)
        future = np.zeros((steps, *frame.shape), np.float32)
        for mask, centre_px in zip(masks, centres_px, strict=True):
            origin_px, frames_tracked = centre_px, 0
            for candidates_px in earlier_centres_px:
                distances_px = np.linalg.norm(candidates_px - origin_px, axis=1)
                if not len(candidates_px) or distances_px.min() > _MAX_TRAVEL_PX:
                    break
                origin_px, frames_tracked = candidates_px[distances_px.argmin()], frames_tracked + 1
            for step in range(steps):
                shift_px = (centre_px - origin_px)[::-1] * (step + 1) / max(frames_tracked, 1)
                translation = np.column_stack([np.eye(2), shift_px])
                future[step, 0] += cv2.warpAffine(heights * mask, translation, heights.shape[::-1])
        earlier_centres_px[:] = [centres_px, *earlier_centres_px[:1]]
        return future

    return forecast


def find_objects(frame: Array) -> tuple[list[Array], Array]:
    """Return each object's mask, dilated by a pixel, and the (objects, 2) centroids as a row and a column."""
    heights = np.maximum(np.nan_to_num(frame[0]), 0)
    count, labels = cv2.connectedComponents((heights > _MIN_OBJECT_HEIGHT).astype(np.uint8))
    kernel = np.ones((3, 3), np.uint8)
    masks = [cv2.dilate((labels == label).astype(np.uint8), kernel) > 0 for label in range(1, count)]
    return masks, np.array([np.average(np.argwhere(mask), 0, heights[mask]) for mask in masks]).reshape(-1, 2)
