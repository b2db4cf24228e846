"""Joining streamed steps so that a trajectory controller's setpoint stays continuous."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.trajectory import Trajectory

_MAX_LAG_S = 0.15  # The servo's 0.03 s, with room for the delays of a step and of a joint state.
_AT_REST_RAD = 0.002  # How far the joints of an arm at rest may be from their setpoint.


class SetpointTracker:
    """Follows where the controller is in the last step, and starts the next step there.

    With the UR driver's stock configuration, the controller interpolates from the measured state to a trajectory's
    first point. A moving arm lags its setpoint, so each step would pull the setpoint back and then rush to catch up.
    A first point at time 0 leaves the controller nothing to interpolate.
    """

    def __init__(self) -> None:
        self._step: Trajectory | None = None
        self._elapsed_s = self._now_s = 0.0

    def advance(self, now_s: float, speed_scaling: float) -> None:
        """Let the last step's time pass until `now_s`, at the rate at which it does in the controller."""
        self._elapsed_s += (now_s - self._now_s) * speed_scaling
        self._now_s = now_s

    def join(self, step: Trajectory, joints_rad: Array) -> Trajectory:
        """Return the points to send now for a step, whose own first point is replaced by the present setpoint.

        If the measured `joints_rad` contradict that setpoint, as after a lost step, it is left out. The controller
        then starts from the measured state, and the arm does not jump.
        """
        points = step.without_start()
        start_rad = joints_rad
        start_rad_s = np.zeros_like(joints_rad)
        continuous = False
        if last := self._step:
            setpoint_rad = last.at(self._elapsed_s)
            lag_rad = np.abs(setpoint_rad - last.at(self._elapsed_s - _MAX_LAG_S)).max()
            lag_rad = max(lag_rad, _MAX_LAG_S * np.abs(last.velocities_rad_s[0]).max())
            if continuous := bool(np.abs(setpoint_rad - joints_rad).max() <= lag_rad + _AT_REST_RAD):
                start_rad = setpoint_rad
                start_rad_s = last.at(self._elapsed_s, derivative=1)
        self._step = Trajectory(
            np.append(0.0, points.times_s),
            np.vstack([start_rad, points.positions_rad]),
            np.vstack([start_rad_s, points.velocities_rad_s]),
        )
        self._elapsed_s = 0.0
        return self._step if continuous else points
