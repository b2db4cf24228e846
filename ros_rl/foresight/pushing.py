"""A quasi-static model of pushing an object over a table, whose parameters are fitted to the pushes so far.

It uses the ellipsoidal limit surface of Lynch, Maekawa and Tanie (1992), on an outline that a camera saw. Positions
are complex numbers x + iy, in the object's frame, so that a rotation is a multiplication.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ros_rl.core.arrays import Array

STEP_M = 0.003  # Of a simulated push.
_ITERATIONS = 3  # Of each step.
_FACE_POINTS = np.linspace(-1, 1, 7)  # Across the fingers, close enough that a pointed end does not pass between them.
_PIXEL_M = 0.002
_MARGIN_M = 0.04  # Of the distance field, around the object.
# Between a finger and the object. It is below the true coefficient, since a contact also slides up and down.
_FRICTION = 0.3
_FRICTION_SPREAD = 0.6  # The standard deviation of its logarithm.
_AIM_ERROR_M = 0.002
# Each row holds the signs by which one member varies the centre's x and y, the radius, the aim and the friction.
_ENSEMBLE = np.array([(1, 1, 1, 1, 1), (1, -1, -1, 1, -1), (-1, 1, -1, -1, 1), (-1, -1, 1, -1, -1)])
_HYPOTHESES = 200
_CENTRE_SPREAD = 0.2  # The prior's standard deviation of the centre of friction, in radii of gyration,
_RADIUS_SPREAD = 0.3  # and of the logarithm of the limit surface's radius.
_ERROR_M = 0.005  # The standard deviation of a prediction's error.


@dataclass(frozen=True, eq=False)
class Pushes:
    """Straight pushes (n,) by the closed fingers: where their front face starts, and the unit vector of the motion."""

    start_m: Array
    direction: Array

    def __getitem__(self, index: Array | slice) -> "Pushes":
        return Pushes(self.start_m[index], self.direction[index])


class PushModel:
    """Predicts how an object moves under a push.

    Attributes:
        centre_m: The estimated centre of friction.
        radius_m: The estimated ratio of the table's largest friction torque to its largest friction force.
        friction: The estimated coefficient of friction at the fingers.
    """

    def __init__(self, points_m: Array, heights_m: Array, finger_width_m: float) -> None:
        """Take the prior from the object's pixels (n,) and their heights, as if it were solid and uniform."""
        self._half_width_m = finger_width_m / 2
        self._reach_m = float(np.abs(points_m).max()) + _MARGIN_M
        side_px = 2 * round(self._reach_m / _PIXEL_M) + 1
        inside: Array = np.zeros((side_px, side_px), np.uint8)
        inside[self._pixels(points_m, side_px)] = 1
        inside = cv2.morphologyEx(inside, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        outside_px, inside_px = (cv2.distanceTransform(each, cv2.DIST_L2, 5) for each in (1 - inside, inside))
        self._distance_m = cv2.GaussianBlur(_PIXEL_M * (outside_px - inside_px + inside - 0.5), (0, 0), 1.0)
        dy, dx = np.gradient(cv2.GaussianBlur(self._distance_m, (0, 0), 1.0))
        self._inwards = -np.exp(1j * np.arctan2(dy, dx))

        self.centre_m = complex(np.average(points_m, weights=heights_m))
        self.radius_m = float(np.sqrt(np.average(np.abs(points_m - self.centre_m) ** 2, weights=heights_m)))
        self.friction = _FRICTION
        x, y, log_radius, log_friction = np.random.default_rng(0).normal(size=(4, _HYPOTHESES))
        self._centres_m = self.centre_m + _CENTRE_SPREAD * self.radius_m * (x + 1j * y)
        self._radii_m = self.radius_m * np.exp(_RADIUS_SPREAD * log_radius)
        self._frictions = _FRICTION * np.exp(_FRICTION_SPREAD * log_friction)
        self._log_weights = np.zeros(_HYPOTHESES)

    def distance_m(self, points_m: Array) -> Array:
        """Return the signed distances from points to the outline, which are negative inside it."""
        return np.asarray(self._distance_m[self._pixels(points_m, len(self._distance_m))])

    def inwards(self, points_m: Array) -> Array:
        """Return the unit normals of the outline nearest to these points."""
        return np.asarray(self._inwards[self._pixels(points_m, len(self._distance_m))])

    def predict(self, pushes: Pushes, steps: int) -> Array:
        """Return the object's poses (ensemble, n, steps, 3) after each `STEP_M`, relative to its pose before the push.

        The ensemble's members vary the parameters and the fingers' place. They disagree about an unstable push.
        """
        count = len(pushes.start_m)
        x, y, log_radius, sideways, friction = np.repeat(_ENSEMBLE, count, axis=0).T
        repeated = pushes[np.tile(np.arange(count), len(_ENSEMBLE))]
        poses = self._simulate(
            Pushes(repeated.start_m + 1j * sideways * _AIM_ERROR_M * repeated.direction, repeated.direction),
            steps,
            self.centre_m + _CENTRE_SPREAD / 2 * self.radius_m * (x + 1j * y),
            self.radius_m * np.exp(_RADIUS_SPREAD / 2 * log_radius),
            self.friction * np.exp(_FRICTION_SPREAD * friction),
        )
        return poses.reshape(len(_ENSEMBLE), count, steps, 3)

    def fit(self, push: Pushes, steps: int, motion: Array) -> None:
        """Weigh the hypotheses about the parameters by how well each predicts the motion (3,) that one push caused."""
        errors = (
            self._simulate(push[np.zeros(_HYPOTHESES, int)], steps, self._centres_m, self._radii_m, self._frictions)[
                :, -1
            ]
            - motion
        )
        squares = np.square(errors * (1, 1, self.radius_m) / _ERROR_M).sum(axis=1)
        self._log_weights -= 2 * np.log1p(squares / 3)  # Heavy tails, since an object may also roll or tip.
        weights = np.exp(self._log_weights - self._log_weights.max())
        self.centre_m = complex(np.average(self._centres_m, weights=weights))
        self.radius_m = float(np.average(self._radii_m, weights=weights))
        self.friction = float(np.exp(np.average(np.log(self._frictions), weights=weights)))

    def _simulate(self, pushes: Pushes, steps: int, centre_m: Array, radius_m: Array, friction: Array) -> Array:
        position_m = np.zeros(len(pushes.start_m), complex) + centre_m  # Of the centre of friction.
        yaw_rad = np.zeros(len(position_m))
        poses = np.zeros((len(position_m), steps, 3))
        face_m = pushes.start_m + 1j * self._half_width_m * np.outer(_FACE_POINTS, pushes.direction)
        for step in range(steps):
            for _ in range(_ITERATIONS):
                rotation = np.exp(1j * yaw_rad)
                arms_m = face_m + (pushes.direction * (step + 1) * STEP_M - position_m)
                pixels = self._pixels(arms_m * rotation.conj() + centre_m, len(self._distance_m))
                depths_m = np.maximum(-self._distance_m[pixels], 0)
                # The face acts at one point, its centre of pressure.
                weights = depths_m**2 + 1e-18
                arm_m = (weights * arms_m).sum(axis=0) / weights.sum(axis=0)
                normal = np.exp(1j * np.angle((weights * self._inwards[pixels]).sum(axis=0))) * rotation
                force = _contact_force(depths_m.max(axis=0), normal, pushes.direction, arm_m / radius_m, friction)
                position_m += force
                yaw_rad += (arm_m.conj() * force).imag / radius_m**2
            origin_m = position_m - centre_m * np.exp(1j * yaw_rad)
            poses[:, step] = np.column_stack([origin_m.real, origin_m.imag, yaw_rad])
        return poses

    @staticmethod
    def _pixels(points_m: Array, side_px: int) -> tuple[Array, Array]:
        rows, columns = (
            np.rint(part / _PIXEL_M + side_px // 2).astype(int).clip(0, side_px - 1)
            for part in (points_m.imag, points_m.real)
        )
        return rows, columns


def _contact_force(depth_m: Array, normal: Array, direction: Array, arm: Array, friction: Array) -> Array:
    """Return the force that removes half of a penetration, in units of the displacement that it causes.

    The contact sticks if that takes a force inside the friction cone, and otherwise slides. `arm` leads from the centre
    of friction to the contact, in radii of the limit surface.
    """
    swing = 1j * arm / normal  # The direction in which a torque moves the contact, with the normal as the real axis.
    motion = direction / normal
    sticking = motion - swing * (swing.conj() * motion).real / (1 + np.abs(swing) ** 2)
    force = 1 + 1j * np.clip(sticking.imag / np.maximum(sticking.real, 1e-6), -friction, friction)
    compliance = 1 + swing.real * (swing.conj() * force).real
    return np.asarray(normal * force * depth_m / (2 * np.maximum(compliance, 0.5)))
