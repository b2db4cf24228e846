"""A push, a grasp or a place as a picture; what it is expected to leave, and the surprise if it does not."""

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
from ros_rl.foresight.height_frames import UNIT_M, frame_of, half_sides_m, heightmap_of, to_image

FRAME, PRIMITIVE, STROKE, DRAWN = "frame", "primitive", "stroke_xy", 4
_JAW_M, _PATCH, _NEAR = 0.02, (3, 3), (9, 9)


def stroke_of(action: Action, workspace: Workspace, push_length_m: float) -> Array:
    """Two points in an image's coordinates: from where to where a push runs, or one at each jaw."""
    along_m = (0, push_length_m) if action.primitive == Primitive.PUSH else (-_JAW_M, _JAW_M)
    offsets_m = np.outer(along_m, (math.cos(action.yaw_rad), math.sin(action.yaw_rad)))
    return to_image(np.array([action.x_m, action.y_m]) + offsets_m, workspace)


def track_of(heightmaps: Sequence[Heightmap], actions: Sequence[Action], push_length_m: float) -> EpisodeData:
    """There is one more heightmap than there are actions."""
    strokes = [stroke_of(each, heightmaps[0].workspace, push_length_m) for each in actions]
    return {
        FRAME: np.array([frame_of(each) for each in heightmaps]),
        PRIMITIVE: np.array([*(each.primitive for each in actions), np.nan], np.float32),
        STROKE: np.array([*strokes, np.full((2, 2), np.nan)], np.float32),
    }


def drawn(primitives: Tensor, strokes: Tensor, shape: Sequence[int]) -> Tensor:
    """A line in the primitive's channel. In the last, a push's line grows brighter towards its end."""
    start, end = ((strokes + 1) / 2 * torch.tensor([shape[1], shape[0]]))[:, :, None, None].unbind(1)
    cells = torch.stack(torch.meshgrid(torch.arange(shape[1]), torch.arange(shape[0]), indexing="xy"), 2) + 0.5
    way = end - start
    along = (((cells - start) * way).sum(3) / way.square().sum(3).clamp(min=1e-6)).clamp(0, 1)
    line = (-(cells - start - along[..., None] * way).square().sum(3) / 2).exp()
    lines = line[:, None] * (primitives[:, None] == torch.arange(len(Primitive)))[..., None, None]
    return torch.cat([lines, (along * lines[:, Primitive.PUSH])[:, None]], 1)


def errors_m(expected: Array, before: Array, after: Array, pushed: bool) -> Array:
    """Over each patch, in the cells that both frames show.

    A pushed cube may veer, and a pushed stack may fall or not. So near a change that a push is expected to make, an
    error as large as that change is forgiven.
    """

    def off(frame: Array) -> Array:
        differences = np.nan_to_num(frame[0] - expected[0]) * np.isfinite(before[0])
        return np.asarray(np.abs(cv2.blur(differences, _PATCH, borderType=cv2.BORDER_CONSTANT)))

    forgiven = pushed * cv2.dilate(off(before), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, _NEAR))
    return np.asarray(np.maximum(off(after) - forgiven, 0) * UNIT_M)


@torch.inference_mode()
def expected_frames(predictor: Predictor, frames: Tensor, primitives: Tensor, strokes: Tensor) -> Array:
    """The mean over the four mirror images, which is steadier than any one."""
    total = torch.zeros_like(frames)
    for flips in ([], [-1], [-2], [-1, -2]):
        shown = frames.flip(flips)[:, None].expand(-1, predictor.network.layout.frames, -1, -1, -1)
        expected, _ = predictor.network(shown, None, drawn(primitives, strokes, frames.shape[-2:]).flip(flips))
        total += expected.flip(flips)
    return np.asarray((total / 4).clamp(min=0).numpy())


class ActionOutcomePredictor:
    def __init__(self, settings: Settings) -> None:
        self._predictor, self._settings = Predictor.of_heightmaps(settings.dynamics, "primitives"), settings

    def expected(self, before: Heightmap, action: Action) -> Heightmap:
        if (
            not (math.isfinite(action.yaw_rad + action.x_m + action.y_m))
            or before.workspace.margin_m(action.x_m, action.y_m) < 0
        ):
            raise RosRlError(
                f"({action.x_m:.3f}, {action.y_m:.3f}) m is off the heightmap, or the yaw is no number. Mend it."
            )
        stroke = stroke_of(action, before.workspace, self._settings.primitives.push_length_m)
        inputs = np.nan_to_num(frame_of(before), posinf=0, neginf=0), np.array(action.primitive), stroke
        frames = expected_frames(self._predictor, *(torch.from_numpy(each[None]).float() for each in inputs))
        return heightmap_of(frames[0], before.workspace)

    def surprise(self, expected: Heightmap, before: Heightmap, action: Action, after: Heightmap) -> Surprise:
        if (workspace := before.workspace) != after.workspace:
            raise RosRlError("The two heightmaps are of different workspaces. Send those before and after one action.")
        errors = errors_m(
            expected.height_m[None] / np.float32(UNIT_M),
            frame_of(before),
            frame_of(after),
            action.primitive == Primitive.PUSH,
        )
        worst = (2 * (np.array(np.unravel_index(errors.argmax(), errors.shape)) + 0.5) / errors.shape - 1)[::-1]
        x_m, y_m = workspace.centre_m + worst * half_sides_m(workspace)
        alarm_m = self._settings.dynamics.alarm_m or self._predictor.alarm_m
        return Surprise(float(errors.max()), float(x_m), float(y_m), bool(errors.max() > alarm_m))
