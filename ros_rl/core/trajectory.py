"""Timed joint motion."""

import itertools
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array

SETTLED_RAD_S = 0.004  # an arm that trails its commands has come to rest when no joint is faster


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Points that a controller joins with cubic splines. Joints are in chain order, from the base out."""

    times_s: Array  # (points,), strictly increasing
    positions_rad: Array  # (points, joints)
    velocities_rad_s: Array  # (points, joints)

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1])

    def at(self, times_s: Array | float, derivative: int = 0) -> Array:
        """The positions, or their derivative. It stands still before its first point and after its last."""
        knots_s, last = self.times_s, len(self.times_s) - 1
        times_s = np.clip(times_s, knots_s[0], knots_s[-1])
        first = np.clip(knots_s.searchsorted(times_s, "right") - 1, 0, max(last - 1, 0))
        second = np.minimum(first + 1, last)
        # SciPy's spline takes as long to build as a streamed step takes to simulate.
        span_s = np.asarray(knots_s[second] - knots_s[first] + (not last))[..., None]
        share, start = np.asarray(times_s - knots_s[first])[..., None] / span_s, self.positions_rad[first]
        rise = self.positions_rad[second] - start
        out, into = (self.velocities_rad_s[at] * span_s for at in (first, second))
        square, cube = 3 * rise - 2 * out - into, out + into - 2 * rise
        if derivative:
            return np.asarray((out + share * (2 * square + 3 * share * cube)) / span_s)
        return np.asarray(start + share * (out + share * (square + share * cube)))

    def slowed(self, share: float) -> "Trajectory":
        return Trajectory(self.times_s / share, self.positions_rad, self.velocities_rad_s * share)

    def followed_by(self, other: "Trajectory") -> "Trajectory":
        """Joined to a trajectory that begins at rest where this one ends."""
        return Trajectory(
            np.append(self.times_s, self.duration_s + other.times_s[1:] - other.times_s[0]),
            np.vstack([self.positions_rad, other.positions_rad[1:]]),
            np.vstack([self.velocities_rad_s, other.velocities_rad_s[1:]]),
        )

    def without_start(self) -> "Trajectory":
        """For a controller that joins it to whatever the arm is doing."""
        return Trajectory(self.times_s[1:], self.positions_rad[1:], self.velocities_rad_s[1:])

    def legs(self) -> list["Trajectory"]:
        """Its stretches from rest to rest, each timed from 0."""
        rests = np.flatnonzero(~self.velocities_rad_s.any(axis=1))
        parts = [slice(first, last + 1) for first, last in itertools.pairwise(rests.tolist())] or [slice(None)]
        return [
            Trajectory(
                self.times_s[part] - self.times_s[part][0], self.positions_rad[part], self.velocities_rad_s[part]
            )
            for part in parts
        ]
