"""Timed joint motion."""

from dataclasses import dataclass

from ros_rl.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Points that a controller joins with cubic splines. Joints are in chain order, from the base out."""

    times_s: Array  # (points,), strictly increasing
    positions_rad: Array  # (points, joints)
    velocities_rad_s: Array  # (points, joints)

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1])
