"""Ways to foresee a table with balls on it that learn nothing."""

import copy

import cv2
import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.foresight.height_frames import FRAME_S, blob, to_image
from ros_rl.sim.model import STEP_S
from ros_rl.sim.world import World
from ros_rl.skills.intercept import Foresee

_OBJECT, _FASTEST_CELLS = 0.25, 3.5


def last_frame(frame: Array, steps: int) -> Array:
    return np.array([np.nan_to_num(frame)] * steps)


def constant_velocity() -> Foresee:
    """Each object goes on as it came over the last two frames."""
    earlier: list[Array] = []

    def foresee(frame: Array, steps: int) -> Array:
        heights, (parts, centres) = np.nan_to_num(frame[0]), objects_in(frame)
        future = np.zeros((steps, *frame.shape), np.float32)
        for part, centre in zip(parts, centres, strict=True):
            was, count = centre, 0
            for others in earlier:
                if not len(others) or (apart := np.linalg.norm(others - was, axis=1)).min() > _FASTEST_CELLS:
                    break
                was, count = others[apart.argmin()], count + 1
            for step in range(steps):
                shift = np.column_stack([np.eye(2), (centre - was)[::-1] * (step + 1) / max(count, 1)])
                future[step, 0] += cv2.warpAffine(heights * part, shift, heights.shape[::-1])
        earlier[:] = [centres, *earlier[:1]]
        return future

    return foresee


def true_future(world: World) -> Foresee:
    """A copy of the physics runs ahead."""

    def foresee(frame: Array, steps: int) -> Array:
        data, frames = copy.copy(world.data), []
        for _ in range(steps):
            mujoco.mj_step(world.model, data, round(FRAME_S / STEP_S))
            frames.append(blob(to_image(data.qpos[-7:-5], world.settings.workspace), frame.shape[1:])[None])
        return np.array(frames)

    return foresee


def objects_in(frame: Array) -> tuple[list[Array], Array]:
    """Each one's cells with their fringe, and its middle as a row and a column."""
    heights = np.maximum(np.nan_to_num(frame[0]), 0)
    count, labels = cv2.connectedComponents((heights > _OBJECT).astype(np.uint8))
    parts = [cv2.dilate((labels == at).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0 for at in range(1, count)]
    return parts, np.array([np.average(np.argwhere(each), 0, heights[each]) for each in parts]).reshape(-1, 2)
