"""Timed joint motion."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicHermiteSpline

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
        return np.asarray(self._spline(np.clip(times_s, self.times_s[0], self.duration_s), derivative))

    def slowed(self, share: float) -> "Trajectory":
        return Trajectory(self.times_s / share, self.positions_rad, self.velocities_rad_s * share)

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

    @cached_property
    def _spline(self) -> CubicHermiteSpline:
        points = np.s_[:] if len(self.times_s) > 1 else [0, 0]  # a spline needs two
        times_s = self.times_s if len(self.times_s) > 1 else self.duration_s + np.arange(2)
        return CubicHermiteSpline(times_s, self.positions_rad[points], self.velocities_rad_s[points])
