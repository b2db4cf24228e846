"""Blended paths keep to their limits and to their legs, for any corner."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline

from ros_rl.core.settings import Settings
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.blending import Leg, plan_blended_path
from ros_rl.robots.paths import Waypoint, plan_path
from ros_rl.sim.world import World

ROBOT = Settings().robot
KINEMATICS = kinematics_of(ROBOT)
HOME_RAD = World(Settings()).joints_rad
SLOW_Z_M = 0.05
SLOW_M_S = 0.02


def legs_to(x_m, y_m, turn_rad, blend_m):
    _, _, z_m, yaw_rad = KINEMATICS.tool_pose(HOME_RAD)
    above, slow, low = (np.array([x_m, y_m, each, yaw_rad + turn_rad]) for each in (z_m, SLOW_Z_M, 0.03))
    return [Leg(above, 0.5, blend_end_m=blend_m), Leg(slow, 0.5, blend_start_m=blend_m), Leg(low, SLOW_M_S)]


@given(st.floats(0.3, 0.7), st.floats(-0.2, 0.2), st.floats(-1.5, 1.5), st.floats(0.0, 0.12))
def test_a_blended_path_keeps_to_its_limits_and_ends_on_its_goal(x_m, y_m, turn_rad, blend_m):
    legs = legs_to(x_m, y_m, turn_rad, blend_m)
    path = plan_blended_path(HOME_RAD, legs, ROBOT)
    spline = CubicHermiteSpline(path.times_s, path.positions_rad, path.velocities_rad_s)
    times_s, step_s = np.linspace(path.times_s[0], path.times_s[-1], 80, retstep=True)
    tips_m = np.array([KINEMATICS.forward(each)[:3, 3] for each in spline(times_s)])
    speeds_m_s = np.linalg.norm(np.diff(tips_m, axis=0), axis=1) / step_s

    np.testing.assert_allclose(tips_m[-1], legs[-1].end[:3], atol=1e-4)
    assert not path.velocities_rad_s[[0, -1]].any()
    assert np.abs(spline(times_s, 1)).max() <= ROBOT.joint_speed_rad_s
    assert speeds_m_s.max() <= 0.505
    assert speeds_m_s[tips_m[:-1, 2] < SLOW_Z_M].max() <= 1.05 * SLOW_M_S
    assert np.linalg.norm(np.diff(tips_m, 2, axis=0), axis=1).max() / step_s**2 <= 1.1 * ROBOT.acceleration_m_s2
    below_the_corner = tips_m[:, 2] < ROBOT.home_z_m - blend_m - 0.001
    assert np.abs(tips_m[below_the_corner, :2] - (x_m, y_m)).max() < 0.0005


def test_blending_is_faster_than_stopping_at_each_corner():
    legs = legs_to(0.5, 0.0, 0.0, 0.12)
    stopping = plan_path(HOME_RAD, [Waypoint(*leg.end[:3], None, leg.speed_m_s) for leg in legs], ROBOT)
    assert plan_blended_path(HOME_RAD, legs, ROBOT).duration_s < stopping.duration_s - 0.3
