"""The hand-written priors of the affordance policy. Everything else in its choice of an action is learned.

Each prior can be switched off alone, for ablations:

| prior            | function                 | switched off by                  | applies in           |
|------------------|--------------------------|----------------------------------|----------------------|
| task marks       | `task_marks`             | `network.marks=false`            | the network's input  |
| contact masks    | `contact_masks`          | `learner.masks=false`            | acting and targets   |
| Q smoothing      | `smooth_q_values`        | `learner.q_smoothing=false`      | acting and targets   |
| edge weighting   | `edge_distance_weight`   | `learner.edge_weighting=false`   | acting               |
| feasibility mask | `discount_infeasible`    | `learner.feasibility_mask=false` | acting, if greedy    |
| random retries   | `relative_log_scores`    | `learner.retry_temperature=0`    | acting               |
| no repeats       | `discount_repeats`       | `learner.avoid_repeats=false`    | acting, if greedy    |

`learner.tolerance_m=0` switches off both Q smoothing and edge weighting. Unless a docstring says otherwise, arrays are
on the action grid, and Q-values have the shape (primitives, rotations, rows, columns).
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from ros_rl.core.actions import PREHENSILE, Primitive, Reading
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.learning_settings import LearnerSettings
from ros_rl.core.settings import Settings
from ros_rl.execution.clearance import PALM_MARGIN_M, collision_map_of
from ros_rl.execution.primitives import PRIMITIVES
from ros_rl.execution.primitives.place import MAX_RELEASE_HEIGHT_M
from ros_rl.robots.gripper import GripperShape
from ros_rl.tasks import Task

_SLIVER_RADIUS_M = 0.004
_PUSH_REACH_M = 0.05  # A push starts at most this far from something higher.
_PUSH_FINGERS_RADIUS_M = 0.012
_PUSH_MIN_RISE_M = 0.01  # How much higher than the surface under the fingers that thing must be.

_KERNEL_SIGMAS = 4

_EDGE_STEP_M = 0.015  # A larger height difference between neighbouring pixels is an edge.
_FULL_WEIGHT_DISTANCE_M = 0.024

_INFEASIBLE_FACTOR = 0.05
_MIN_GRIP_DEPTH_M = 0.01  # How far the fingertips must get below an object's top.
_HELD_SIDE_M = 0.06  # The policy is not told what is held, so it allows for a cube.
_HELD_OVERHANG_M = 0.015

_MAX_RETRIES = 5  # Further failures do not raise the retry temperature.
_TINY = 1e-6

_REPEAT_RADIUS_M = 0.035
_REPEAT_ROTATIONS = 2  # Either way, so that two grasps at right angles cover every yaw.
_REPEAT_FACTOR = 0.05


def task_marks(reading: Reading, shape: tuple[int, int]) -> Array:
    """Return a float32 layer of the heightmap's shape: 1 on what the task wants next, -1 on what is built, else 0."""
    marks = np.zeros(shape, np.float32)
    for mask, mark in ((reading.built, -1), (reading.wanted, 1)):
        if mask is not None:
            marks[np.asarray(mask, bool)] = mark
    return marks


def contact_masks(height_m: Array, pixel_m: float, task: Task) -> Array:
    """Return where each primitive can touch an object, as bool (primitives, rows, columns)."""
    if not task.settings.learner.masks:
        return np.ones((len(Primitive), *height_m.shape), bool)

    def square(radius_m: float) -> Array:
        return np.ones((2 * round(radius_m / pixel_m) + 1,) * 2, np.uint8)

    # Opening drops slivers, such as what is left of a wall after the background is subtracted.
    solid_m = cv2.morphologyEx(height_m, cv2.MORPH_OPEN, square(_SLIVER_RADIUS_M))
    if not (solid_m > MIN_OBJECT_HEIGHT_M).any():  # But a wedge that slopes away from the camera shows only its ridge.
        solid_m = height_m
    on_object = solid_m > MIN_OBJECT_HEIGHT_M
    nearby_m = cv2.dilate(solid_m * on_object, square(_PUSH_REACH_M))
    beside_object = nearby_m > cv2.dilate(height_m, square(_PUSH_FINGERS_RADIUS_M)) + _PUSH_MIN_RISE_M
    from_object_m = cv2.distanceTransform((~on_object).astype(np.uint8), cv2.DIST_L2, 5) * pixel_m
    place_area = (from_object_m <= task.place_reach_m) & on_object.any()
    regions = {"on_object": on_object, "beside_object": beside_object, "place_area": place_area}
    return np.stack([regions[PRIMITIVES[primitive].contact_region] for primitive in Primitive])


def smoothing_sigma_px(learner: LearnerSettings, pixel_m: float) -> float:
    """Return the standard deviation for `smooth_q_values`, which is 0 if Q smoothing is switched off."""
    return learner.tolerance_m / pixel_m if learner.q_smoothing else 0.0


def smooth_q_values(q_values: Array, mask: Array, sigma_px: float) -> Array:
    """Blur each rotation's Q-map, so that actions which tolerate a small position error rank higher.

    Args:
        q_values: (rotations, rows, columns), of one primitive.
        mask: Boolean (rows, columns). Pixels outside it count as zero.
        sigma_px: Standard deviation of the expected position error. With 0 nothing is blurred.

    Returns:
        (rotations, masked pixels), in row-major order.
    """
    if not sigma_px or not mask.any():
        return np.asarray(q_values[:, mask])
    kernel = cv2.getGaussianKernel(2 * round(_KERNEL_SIGMAS * sigma_px) + 1, sigma_px, cv2.CV_32F)
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    reach = len(kernel) // 2
    window = np.s_[max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach]
    weights, pixels = mask[window].astype(np.float32), np.flatnonzero(mask[window])
    half = len(q_values) // 2
    copies = 2 if np.array_equal(q_values[:half], q_values[half:]) else 1  # A half turn often changes nothing.
    layers = q_values[: len(q_values) // copies]
    return np.array(
        [cv2.sepFilter2D(layer[window] * weights, -1, kernel, kernel).take(pixels) for layer in layers] * copies
    )


def weights_edges(primitive: Primitive, task: Task) -> bool:
    """Return whether `edge_distance_weight` applies, as it does to grasps and places in a task that places."""
    learner = task.settings.learner
    return bool(learner.edge_weighting and learner.tolerance_m and task.places and primitive in PREHENSILE)


def edge_distance_weight(height_m: Array, pixel_m: float) -> Array:
    """Return a weight for each pixel, which rises from 0.5 at an edge in the surface to 1 at 24 mm from any.

    Nothing in a grasp's outcome says that it was off centre, but the place that follows is off by as much.
    """
    flat = cv2.morphologyEx(height_m, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < _EDGE_STEP_M
    from_edge_m = cv2.distanceTransform(flat.astype(np.uint8), cv2.DIST_L2, 5) * pixel_m
    return np.asarray(0.5 + 0.5 * np.minimum(from_edge_m / _FULL_WEIGHT_DISTANCE_M, 1))


def discount_infeasible(
    q_values: Array, masks: Array, heightmap: Heightmap, pixel_m: float, holding: bool, settings: Settings
) -> Array:
    """Scale down the grasps or places that leave the palm or the held object no room, which the executor would refuse.

    The network sees neither tall obstacles nor unknown space well. A heightmap with no obstacle map changes nothing.

    Args:
        q_values: Left unmodified.
        masks: The contact masks. Only their bounding rectangle is checked.
        heightmap: At its own resolution, which is finer than the action grid's.
        pixel_m: The side of a pixel of the action grid.
        holding: Whether to check the places, or else the grasps.
        settings: For the switch, the gripper's shape and the clearance.
    """
    primitive = Primitive.PLACE if holding else Primitive.GRASP
    if not settings.learner.feasibility_mask or heightmap.obstacles is None or not masks[primitive].any():
        return q_values
    collision_map, shape = collision_map_of(heightmap), GripperShape.of(settings.gripper)
    pooling, rotations = round(pixel_m / heightmap.workspace.resolution_m), q_values.shape[1]
    left, top, width, height = cv2.boundingRect(masks[primitive].view(np.uint8))
    reach = math.ceil(math.hypot(shape.palm_thickness_m, shape.palm_width_m) / pixel_m / 2) + 2
    rows, columns = collision_map.workspace_pixels
    first_row, first_column = rows.start + pooling * top, columns.start + pooling * left
    window = np.s_[
        first_row : first_row + pooling * (height + 2 * reach),
        first_column : first_column + pooling * (width + 2 * reach),
    ]
    unpadded = np.s_[reach:-reach, reach:-reach]
    ceiling_z_m = _max_pooled(np.pad(collision_map.ceiling_z_m, pooling * reach, "edge")[window], pooling)
    surface_z_m = _max_pooled(np.pad(collision_map.likely_z_m, pooling * reach, "edge")[window], pooling)[unpadded]

    def highest_z_m(along_m: float, across_m: float, rotation: int) -> Array:
        kernel = _rectangle_kernel(along_m / pixel_m, across_m / pixel_m, rotation * (math.tau / rotations))
        return np.asarray(cv2.dilate(ceiling_z_m, kernel)[unpadded])

    q_values = q_values.copy()
    palm_m = shape.palm_thickness_m + 2 * PALM_MARGIN_M, shape.palm_width_m + 2 * PALM_MARGIN_M
    for rotation in range(rotations // 2):
        tip_z_m = highest_z_m(*palm_m, rotation) - shape.finger_length_m + settings.primitives.clearance_m
        if holding:
            release_z_m = np.maximum(tip_z_m - _HELD_OVERHANG_M, highest_z_m(_HELD_SIDE_M, _HELD_SIDE_M, rotation))
            blocked = release_z_m > surface_z_m + MAX_RELEASE_HEIGHT_M
        else:
            blocked = tip_z_m > surface_z_m - _MIN_GRIP_DEPTH_M
        both_half_turns = q_values[primitive, rotation :: rotations // 2, top : top + height, left : left + width]
        both_half_turns[:, blocked] *= _INFEASIBLE_FACTOR
    return q_values


def retry_temperature(failures: int, learner: LearnerSettings) -> float:
    """Return the temperature for `relative_log_scores` after this many failures in a row, or 0 for no random retry.

    A greedy policy would repeat a failed action for ever, since the same scene gives the same choice.
    """
    return learner.retry_temperature * min(failures, _MAX_RETRIES)


def relative_log_scores(scores: Array, temperature: float) -> tuple[Array, float]:
    """Return scores and a temperature for which Boltzmann sampling is proportional to score ** (1 / temperature).

    Plain Boltzmann sampling that is warm enough to leave the best action is swamped by the many worthless ones.
    """
    best = max(float(np.nanmax(scores, initial=0)), _TINY)
    return best * np.log(np.maximum(scores / best, _TINY)), best * temperature


def avoids_repeats(failures: int, learner: LearnerSettings) -> bool:
    """Return whether `discount_repeats` applies after this many failures in a row."""
    return learner.avoid_repeats and failures > 1


def discount_repeats(q_values: Array, tried: Sequence[tuple[int, int, int, int]], pixel_m: float) -> Array:
    """Scale down the actions near those that changed nothing, each given as (primitive, rotation, row, column).

    The network does not know what the executor refuses, or that an object is fixed to the table.
    """
    q_values = q_values.copy() if tried else q_values
    rotations, (rows, columns) = q_values.shape[1], np.indices(q_values.shape[2:])
    for primitive, tried_rotation, row, column in tried:
        near = np.hypot(rows - row, columns - column) * pixel_m < _REPEAT_RADIUS_M
        period = rotations // 2 if PRIMITIVES[Primitive(primitive)].half_turn_symmetric else rotations
        for rotation in range(rotations):
            if abs(math.remainder(rotation - tried_rotation, period)) <= _REPEAT_ROTATIONS:
                q_values[primitive, rotation, near] *= _REPEAT_FACTOR
    return q_values


def _max_pooled(z_m: Array, pooling: int) -> Array:
    highest_z_m = cv2.dilate(z_m, np.ones((pooling, pooling), np.uint8), anchor=(0, 0))
    return np.ascontiguousarray(highest_z_m[::pooling, ::pooling])


@lru_cache(maxsize=64)
def _rectangle_kernel(along_px: float, across_px: float, yaw_rad: float) -> Array:
    reach = math.ceil(math.hypot(along_px, across_px) / 2)
    rows, columns = np.indices((2 * reach + 1,) * 2) - reach
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    along, across = np.abs(columns * cos + rows * sin), np.abs(rows * cos - columns * sin)
    return ((along <= along_px / 2) & (across <= across_px / 2)).astype(np.uint8)
