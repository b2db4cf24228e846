"""Predicting the heightmap after a push, a grasp or a place, and the surprise: how far the real one differs."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import EpisodeData, Surprise
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.height_frames import (
    HEIGHT_UNIT_M,
    frame_to_heightmap,
    heightmap_to_frame,
    pixel_to_base_m,
    to_image_coordinates,
)

# The names of an episode's signals.
FRAME = "frame"
PRIMITIVE = "primitive"
STROKE = "stroke_xy"

ACTION_CHANNELS = 4  # One for each primitive, and one for a push's direction.
_JAW_OFFSET_M = 0.02  # From a grasp's or a place's centre to each end of its stroke.
_PATCH_PX = (3, 3)  # Errors are averaged over this patch.
_PUSH_NEIGHBOURHOOD_PX = (9, 9)


def encode_episode(heightmaps: Sequence[Heightmap], actions: Sequence[Action], push_length_m: float) -> EpisodeData:
    """Return the signals of an episode of primitives. There is one heightmap more than actions, whose row has NaN."""
    strokes = [_stroke(action, heightmaps[0].workspace, push_length_m) for action in actions]
    return {
        FRAME: np.array([heightmap_to_frame(heightmap) for heightmap in heightmaps]),
        PRIMITIVE: np.array([*(action.primitive for action in actions), np.nan], np.float32),
        STROKE: np.array([*strokes, np.full((2, 2), np.nan)], np.float32),
    }


def _stroke(action: Action, workspace: Workspace, push_length_m: float) -> Array:
    """Return two points in image coordinates: a push's start and end, or one at each jaw."""
    along_m = (0, push_length_m) if action.primitive == Primitive.PUSH else (-_JAW_OFFSET_M, _JAW_OFFSET_M)
    offsets_m = np.outer(along_m, (math.cos(action.yaw_rad), math.sin(action.yaw_rad)))
    return to_image_coordinates(np.array([action.x_m, action.y_m]) + offsets_m, workspace)


def action_images(primitives: Tensor, strokes: Tensor, shape: Sequence[int]) -> Tensor:
    """Draw each action as a line in its primitive's channel. In the last channel, a push brightens towards its end.

    Args:
        primitives: (batch,) values of `Primitive`.
        strokes: (batch, 2, 2): each line's two ends, in image coordinates.
        shape: The frames' rows and columns.

    Returns:
        (batch, ACTION_CHANNELS, rows, columns) from 0 to 1.
    """
    start, end = ((strokes + 1) / 2 * torch.tensor([shape[1], shape[0]]))[:, :, None, None].unbind(1)
    pixels = torch.stack(torch.meshgrid(torch.arange(shape[1]), torch.arange(shape[0]), indexing="xy"), 2) + 0.5
    segment = end - start
    along = (((pixels - start) * segment).sum(3) / segment.square().sum(3).clamp(min=1e-6)).clamp(0, 1)
    line = (-(pixels - start - along[..., None] * segment).square().sum(3) / 2).exp()
    lines = line[:, None] * (primitives[:, None] == torch.arange(len(Primitive)))[..., None, None]
    return torch.cat([lines, (along * lines[:, Primitive.PUSH])[:, None]], 1)


def prediction_errors_m(predicted: Array, before: Array, after: Array, pushed: bool) -> Array:
    """Return the height error (rows, columns) of a predicted frame, averaged over the patch around each pixel.

    Only pixels that were observed both before and after the action count. A pushed cube may veer, and a pushed stack
    may or may not fall. So by a hand-written rule, near a change that a push is predicted to make, an error as large as
    that change is subtracted.
    """

    def patch_error(frame: Array) -> Array:
        differences = np.nan_to_num(frame[0] - predicted[0]) * np.isfinite(before[0])
        return np.asarray(np.abs(cv2.blur(differences, _PATCH_PX, borderType=cv2.BORDER_CONSTANT)))

    errors = patch_error(after)
    if pushed:
        neighbourhood = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, _PUSH_NEIGHBOURHOOD_PX)
        errors = np.maximum(errors - cv2.dilate(patch_error(before), neighbourhood), 0)
    return np.asarray(errors * HEIGHT_UNIT_M)


@torch.inference_mode()
def predict_outcomes(predictor: Predictor, frames: Tensor, primitives: Tensor, strokes: Tensor) -> Array:
    """Return the frames (batch, 1, rows, columns) after one action on each of `frames`.

    Each is the mean prediction over the four mirror images, which varies less than any one of them.
    """
    total = torch.zeros_like(frames)
    for flips in ([], [-1], [-2], [-1, -2]):
        stack = frames.flip(flips)[:, None].expand(-1, predictor.network.config.frames, -1, -1, -1)
        predicted, _ = predictor.network(stack, None, action_images(primitives, strokes, frames.shape[-2:]).flip(flips))
        total += predicted.flip(flips)
    return np.asarray((total / 4).clamp(min=0).numpy())


class ActionOutcomePredictor:
    """Previews an action with the model `dynamics.primitives`, and compares the preview with what happened."""

    def __init__(self, settings: Settings) -> None:
        self._predictor = Predictor.of_heightmaps(settings.dynamics, "primitives")
        self._settings = settings

    def expected(self, before: Heightmap, action: Action) -> Heightmap:
        """Return the heightmap that the action is predicted to leave, at the resolution of a height frame.

        Raises:
            RosRlError: The action is not finite, or is outside the heightmap.
        """
        finite = math.isfinite(action.yaw_rad + action.x_m + action.y_m)
        if not finite or before.workspace.margin_m(action.x_m, action.y_m) < 0:
            raise RosRlError(
                f"The action at ({action.x_m:.3f}, {action.y_m:.3f}) m with a yaw of {action.yaw_rad:.3f} rad cannot "
                "be previewed. Give a position inside the heightmap, and a finite yaw."
            )
        stroke = _stroke(action, before.workspace, self._settings.primitives.push_length_m)
        inputs = np.nan_to_num(heightmap_to_frame(before), posinf=0, neginf=0), np.array(action.primitive), stroke
        frames = predict_outcomes(self._predictor, *(torch.from_numpy(each[None]).float() for each in inputs))
        return frame_to_heightmap(frames[0], before.workspace)

    def surprise(self, expected: Heightmap, before: Heightmap, action: Action, after: Heightmap) -> Surprise:
        """Return the largest of `prediction_errors_m`, its position in the base frame, and whether it is an alarm.

        Args:
            expected: The prediction, from the method of that name.
            before: The heightmap that it was made from.
            action: The action that was executed.
            after: The heightmap after the action.
        """
        if before.workspace != after.workspace:
            raise RosRlError("The two heightmaps are of different workspaces. Send those before and after one action.")
        errors_m = prediction_errors_m(
            expected.height_m[None] / np.float32(HEIGHT_UNIT_M),
            heightmap_to_frame(before),
            heightmap_to_frame(after),
            action.primitive == Primitive.PUSH,
        )
        worst_pixel = np.array(np.unravel_index(errors_m.argmax(), errors_m.shape))
        x_m, y_m = pixel_to_base_m(worst_pixel, errors_m.shape, before.workspace)
        alarm_m = self._settings.dynamics.alarm_m or self._predictor.alarm_m
        return Surprise(float(errors_m.max()), float(x_m), float(y_m), bool(errors_m.max() > alarm_m))
