"""The strokes that can move an unknown object: straight pushes, and twists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from ros_rl.arrangement.templates import bounding_rectangle
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.foresight.pushing import STEP_M, Pushes, PushModel
from ros_rl.foresight.twisting import find_straddle
from ros_rl.robots.gripper import GripperShape
from ros_rl.skills.push_shape import ObjectShape

TIP_HEIGHT_M = 0.005  # Of the fingertips above the table. A low push does not tip its object over.
RUN_UP_M = 0.009  # The fingers come down this far from the outline.
PUSH_STEPS = np.array([4, 5, 6, 8, 10, 13, 17, 22, 28, 35, 43])  # The lengths of a push, in `STEP_M`.
TWISTS_RAD = np.radians(np.arange(5, 121, 5))  # The turns of a twist, either way.
TURN_RADIUS_M = 0.06  # A turn counts as an arc of this radius.
_CONTACTS = 48
_ANGLES_RAD = np.radians([-50, -25, 0, 25, 50])  # Between a push and the outline's normal.
_LENGTHWISE_RAD = np.radians([-16, -8, -4, 0, 4, 8, 16])  # Between a push at an end and the line to the centre.
_MAX_TIP_FRACTION = 0.45  # Of the object's height and of its width.
_FITTED_STROKES = 6
_MAX_SLACK_CHANGE_RAD = 0.25  # A twist that is further off its prediction has slipped, and corrects nothing.


@dataclass(frozen=True, eq=False)
class Stroke:
    """One contact with the object: a straight push by the closed fingers, or a twist by the open ones.

    Attributes:
        start: The TCP's (x, y, yaw) in the object's frame. A push goes along that yaw.
        line: The push, or None for a twist.
        length_m: How far the fingers travel in a push.
        wrist_turn_rad: How far the wrist turns in a twist.
        opening_m: The gap between the fingers in a twist.
    """

    start: Array
    line: Pushes | None
    length_m: float = 0.0
    wrist_turn_rad: float = 0.0
    opening_m: float = 0.0

    @property
    def is_twist(self) -> bool:
        """Whether the stroke is a twist rather than a push."""
        return self.line is None


class StrokeSet:
    """The strokes on one object, in its template's frame, with the models that predict them.

    Attributes:
        model: Predicts a push.
        straddle: Predicts a twist; None if the object cannot be twisted.
        pushes: The candidate pushes.
        outline_m: Points (n, 2) around the object.
        axis: The unit vector along its length, as a complex number.
        width_m: The object's width.
        roll_risk: How easily the object rolls, from 0 to 1.
        max_tip_m: Fingertips that are higher above the table would tip it over, or pass over a part of it.
    """

    def __init__(self, shape: ObjectShape, settings: Settings, history: Sequence[tuple[Stroke, Array]] = ()) -> None:
        """`history` has the strokes so far, each with the motion (3,) that it caused. The models are fitted to it."""
        self.settings = settings
        self.gripper = GripperShape.of(settings.gripper)
        self.roll_risk = shape.roll_risk
        template, height_m = shape.template, shape.height_m
        centres_m = template.surface.workspace.centres_m() - template.pose[:2]
        reached = height_m > min(TIP_HEIGHT_M, np.median(height_m[height_m > 0]) / 2)
        points_m = centres_m[reached] @ (1, 1j)
        rectangle_pose, _, self.width_m = bounding_rectangle(centres_m[height_m > 0])
        self.axis = complex(np.exp(1j * rectangle_pose[2]))
        low_m = float(np.quantile(template.height_m[template.mask], 0.2))
        self.max_tip_m = max(TIP_HEIGHT_M + 0.003, _MAX_TIP_FRACTION * min(low_m, self.width_m))
        contours = cv2.findContours((height_m > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        columns, rows = np.vstack(contours)[:, 0].T
        self.outline_m = centres_m[rows, columns][np.linspace(0, len(rows), _CONTACTS, endpoint=False).astype(int)]
        self.model = PushModel(points_m, height_m[reached], self.gripper.finger_width_m)
        self.straddle = find_straddle(points_m, self.model.centre_m, self.axis, self.gripper)
        self.pushes = self._candidates(points_m)
        for stroke, motion in history[-_FITTED_STROKES:]:
            self._fit(stroke, motion)

    def push(self, line: int, steps: int) -> Stroke:
        """Return one of the candidate pushes, with a length in `STEP_M`."""
        return Stroke(self.starts[line], self.pushes[line : line + 1], steps * STEP_M)

    def twist(self, turn_rad: float) -> Stroke:
        """Return the twist that is to turn the object by this much."""
        assert self.straddle
        return Stroke(self.straddle.pose, None, 0.0, self.straddle.wrist_turn_rad(turn_rad), self.straddle.opening_m)

    def predict(self, stroke: Stroke) -> Array:
        """Return the object's pose after a stroke, relative to its pose before."""
        if stroke.line is None:
            assert self.straddle
            return np.asarray(self.straddle.predict(np.array([stroke.wrist_turn_rad]))[0])
        steps = max(round(stroke.length_m / STEP_M), 1)
        return np.asarray(self.model.predict(stroke.line, steps)[:, 0, -1].mean(axis=0))

    def _fit(self, stroke: Stroke, motion: Array) -> None:
        if stroke.line is not None:
            self.model.fit(stroke.line, max(round(stroke.length_m / STEP_M), 1), motion)
        elif self.straddle and math.dist(stroke.start, self.straddle.pose) < 0.004:
            error_rad = motion[2] - self.predict(stroke)[2]
            side = (np.arange(2) == (stroke.wrist_turn_rad > 0)) * (abs(error_rad) < _MAX_SLACK_CHANGE_RAD)
            self.straddle = replace(self.straddle, slacks_rad=self.straddle.slacks_rad - 0.7 * error_rad * side)

    @cached_property
    def starts(self) -> Array:
        """The TCP's (x, y, yaw) at the start of each candidate push."""
        centres_m = self.pushes.start_m - self.pushes.direction * self._finger_depth_m / 2
        return np.column_stack([centres_m.real, centres_m.imag, np.angle(self.pushes.direction)])

    @property
    def _finger_depth_m(self) -> float:
        return 2 * self.gripper.finger_thickness_m + self.gripper.closed_gap_m

    def _candidates(self, points_m: Array) -> Pushes:
        """Return pushes all around the outline and along the length, each drawn back until the fingers are clear."""
        around_m = np.repeat(self.outline_m @ (1, 1j), len(_ANGLES_RAD))
        along_m = (points_m / self.axis).real
        ends_m = [points_m[each < each.min() + 0.006].mean() for each in (along_m, -along_m)]
        contacts_m = np.append(around_m, np.repeat(ends_m, len(_LENGTHWISE_RAD)))
        directions = np.append(
            self.model.inwards(around_m) * np.exp(1j * np.tile(_ANGLES_RAD, _CONTACTS)),
            np.exp(1j * np.add.outer(np.angle(self.model.centre_m - np.array(ends_m)), _LENGTHWISE_RAD)),
        )
        corners_m = np.add.outer([0, -self._finger_depth_m], 0.5j * self.gripper.finger_width_m * np.arange(-1, 2))
        back_m = np.arange(0, 0.04, 0.001)
        fingers_m = contacts_m[:, None, None] + directions[:, None, None] * (corners_m.ravel() - back_m[:, None])
        clear = self.model.distance_m(fingers_m).min(axis=2) > 0.75 * RUN_UP_M
        return Pushes(contacts_m - directions * back_m[clear.argmax(axis=1)], directions)[clear.any(axis=1)]


def size_m(motions: Array) -> Array:
    """Return how far each motion (..., 3) moves an object, with its turn counted as an arc."""
    return np.asarray(np.linalg.norm(motions * (1, 1, TURN_RADIUS_M), axis=-1))
