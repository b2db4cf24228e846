"""Joint-space trajectories."""

import itertools
from dataclasses import dataclass

import numpy as np

from ros_rl.core.arrays import Array

SETTLED_RAD_S = 0.004  # an arm that trails its commands has come to rest when no joint is faster


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Timed points that a controller joins with cubic Hermite splines. Joints are ordered from the base outwards."""

    times_s: Array  # (points,), strictly increasing
    positions_rad: Array  # (points, joints)
    velocities_rad_s: Array  # (points, joints)

    @property
    def duration_s(self) -> float:
        """The time of the last point."""
        return float(self.times_s[-1])

    def at(self, times_s: Array | float, derivative: int = 0) -> Array:
        """Return the joint positions at the given times as (..., joints), or with `derivative=1` the velocities.

        Times before the first point or after the last are clamped to it.
        """
        knots_s, last = self.times_s, len(self.times_s) - 1
        times_s = np.clip(times_s, knots_s[0], knots_s[-1])
        first = np.clip(knots_s.searchsorted(times_s, "right") - 1, 0, max(last - 1, 0))
        second = np.minimum(first + 1, last)
        # SciPy's spline takes as long to build as a streamed step takes to simulate.
        span_s = np.asarray(knots_s[second] - knots_s[first] + (not last))[..., None]
        phase = np.asarray(times_s - knots_s[first])[..., None] / span_s
        start = self.positions_rad[first]
        delta = self.positions_rad[second] - start
        slope0, slope1 = (self.velocities_rad_s[knot] * span_s for knot in (first, second))
        quadratic = 3 * delta - 2 * slope0 - slope1
        cubic = slope0 + slope1 - 2 * delta
        if derivative:
            return np.asarray((slope0 + phase * (2 * quadratic + 3 * phase * cubic)) / span_s)
        return np.asarray(start + phase * (slope0 + phase * (quadratic + phase * cubic)))

    def slowed(self, speed_scale: float) -> "Trajectory":
        """Return the same path at `speed_scale` times the speed."""
        return Trajectory(self.times_s / speed_scale, self.positions_rad, self.velocities_rad_s * speed_scale)

    def starting_at(self, time_s: float) -> "Trajectory":
        """Return the same motion, with its first point at that time."""
        return Trajectory(self.times_s - self.times_s[0] + time_s, self.positions_rad, self.velocities_rad_s)

    def followed_by(self, other: "Trajectory") -> "Trajectory":
        """Return this trajectory joined to `other`, which begins at rest where this one ends."""
        return Trajectory(
            np.append(self.times_s, self.duration_s + other.times_s[1:] - other.times_s[0]),
            np.vstack([self.positions_rad, other.positions_rad[1:]]),
            np.vstack([self.velocities_rad_s, other.velocities_rad_s[1:]]),
        )

    def without_start(self) -> "Trajectory":
        """Return the trajectory without its first point, for a controller that starts from the arm's current state."""
        return Trajectory(self.times_s[1:], self.positions_rad[1:], self.velocities_rad_s[1:])

    def legs(self) -> list["Trajectory"]:
        """Split the trajectory into its rest-to-rest segments, each timed from 0."""
        rests = np.flatnonzero(~self.velocities_rad_s.any(axis=1))
        parts = [slice(first, last + 1) for first, last in itertools.pairwise(rests.tolist())] or [slice(None)]
        return [
            Trajectory(
                self.times_s[part] - self.times_s[part][0], self.positions_rad[part], self.velocities_rad_s[part]
            )
            for part in parts
        ]
