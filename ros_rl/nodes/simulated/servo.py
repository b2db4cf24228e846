"""How a UR responds to a trajectory that arrives on its controller's topic while it moves."""

import numpy as np

from ros_rl.core.trajectory import Trajectory
from ros_rl.sim.model import STEP_S
from ros_rl.sim.world import World

SERVO_LAG_S = 0.03  # the look-ahead time that the UR driver gives to servoj
_SETTLING_S = 5 * SERVO_LAG_S  # under 1 % of the lag is left after this


def servo_response(world: World, points: Trajectory) -> Trajectory:
    """Return the motion of the joints, from now on, if the controller starts these points now.

    In the driver's stock configuration, the setpoint runs from the measured state to the first point. The joints
    follow the setpoint with a first-order lag, so the setpoint of a moving arm jumps backwards. A first point at time
    0 leaves nothing to interpolate, and the setpoint starts there.
    """
    if points.times_s[0] > 0:
        points = Trajectory(
            np.append(0.0, points.times_s),
            np.vstack([world.joints_rad, points.positions_rad]),
            np.vstack([world.joint_speeds_rad_s, points.velocities_rad_s]),
        )
    times_s = np.arange(0, points.duration_s + _SETTLING_S, STEP_S)
    setpoints_rad = points.at(times_s)
    positions_rad = np.empty_like(setpoints_rad)
    velocities_rad_s = np.empty_like(setpoints_rad)
    joints_rad = world.desired_rad
    for index, setpoint_rad in enumerate(setpoints_rad):
        positions_rad[index] = joints_rad
        velocities_rad_s[index] = (setpoint_rad - joints_rad) / SERVO_LAG_S
        joints_rad = joints_rad + velocities_rad_s[index] * STEP_S
    positions_rad[-1] = setpoints_rad[-1]
    velocities_rad_s[-1] = 0.0
    return Trajectory(times_s, positions_rad, velocities_rad_s)
