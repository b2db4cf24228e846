import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline

from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.gripper import gap_from_knuckle_m, knuckle_from_gap_rad
from ros_rl.robots.paths import Waypoint, plan_path

ROBOT = RobotSettings()
UR5 = kinematics_of(ROBOT)
poses = st.tuples(st.floats(0.276, 0.724), st.floats(-0.224, 0.224), st.floats(0, 0.3), st.floats(-1.5, 1.5))


@pytest.mark.parametrize(
    ("model", "flange_m"), [("ur5", (0.81725, 0.19145, -0.005491)), ("ur5e", (0.8172, 0.2329, 0.0628))]
)
def test_the_flange_at_zero_is_where_ur_says(model, flange_m):
    pose = kinematics_of(RobotSettings(model=model)).forward(np.zeros(6))
    np.testing.assert_allclose(pose[:3, 3] - ROBOT.tool_length_m * pose[:3, 2], flange_m, atol=1e-6)


@given(poses, st.sampled_from(["ur5", "ur5e"]))
def test_inverse_then_forward_returns_the_pose_pointing_down(pose, model):
    arm = kinematics_of(RobotSettings(model=model))
    joints = arm.inverse(np.array(pose))[0]
    np.testing.assert_allclose(arm.tool_pose(joints), pose, atol=1e-9)
    np.testing.assert_allclose(arm.forward(joints)[:3, 2], [0, 0, -1], atol=1e-9)


@given(poses, poses, st.sampled_from([0.3, 2.0]))
def test_paths_are_straight_within_the_speed_limits_and_end_at_rest(start, end, limit_rad_s):
    path = plan_path(
        UR5.inverse(np.array(start))[0], [Waypoint(*end, 0.5)], RobotSettings(joint_speed_rad_s=limit_rad_s)
    )
    np.testing.assert_allclose(UR5.tool_pose(path.positions_rad[-1]), end, atol=1e-3)
    assert not path.velocities_rad_s[-1].any()
    if len(path.times_s) > 1:
        spline = CubicHermiteSpline(path.times_s, path.positions_rad, path.velocities_rad_s)
        times_s = np.linspace(path.times_s[0], path.duration_s, 60)
        points = np.array([UR5.tool_pose(joints)[:3] for joints in spline(times_s)])
        detour = np.linalg.norm(points - start[:3], axis=1) + np.linalg.norm(points - end[:3], axis=1)
        assert detour.max() < math.dist(start[:3], end[:3]) + 1e-4
        assert np.abs(spline(times_s, 1)).max() < 1.02 * limit_rad_s
        assert np.linalg.norm(np.diff(points, axis=0), axis=1).max() / (times_s[1] - times_s[0]) < 0.51


def test_a_wrist_that_is_a_revolution_away_does_not_unwind():
    start = UR5.inverse(np.array([0.5, 0, 0.2, 0]))[0] + [0, 0, 0, 0, 0, math.tau]
    path = plan_path(start, [Waypoint(0.5, 0.1, 0.2, 0.3, 0.5)], ROBOT)
    assert np.abs(path.positions_rad - start).max() < 0.5


@pytest.mark.parametrize(
    ("offset_rad", "waypoint", "message"),
    [
        ([0] * 6, (1.2, 0, 0.1, 0), "out of the arm's reach"),
        ([0] * 6, (-0.5, 0, 0.2, 0), "out of the arm's reach"),
        ([0, 0, 0, 0.5, 0, 0], (0.5, 0, 0.1, 0), "working posture"),
    ],
)
def test_unsafe_paths_are_refused(offset_rad, waypoint, message):
    start = UR5.inverse(np.array([0.5, 0, 0.2, 0]))[0] + offset_rad
    with pytest.raises(UnsafeMotionError, match=message):
        plan_path(start, [Waypoint(*waypoint, 0.5)], ROBOT)


@pytest.mark.parametrize(("knuckle_rad", "gap_m"), [(0, 0.084), (0.4, 0.0443), (0.7, 0.0106), (0.7929, 0)])
def test_the_gripper_opens_as_a_2f_85_does(knuckle_rad, gap_m):
    assert gap_from_knuckle_m(knuckle_rad) == pytest.approx(gap_m, abs=2e-4)
    assert knuckle_from_gap_rad(gap_m) == pytest.approx(knuckle_rad, abs=2e-3)
