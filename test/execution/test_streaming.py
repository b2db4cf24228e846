"""Streamed steps, on the full simulated arm."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import CUBE, cell_with
from scipy.interpolate import CubicHermiteSpline

from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.streaming import StreamStep
from ros_rl.core.trajectory import Trajectory


def entered(x_m=0.5, y_m=0.0, z_m=0.1, blind=False, **changes):
    world, cell = cell_with((CUBE, 0.6, 0.1, 0), **changes)
    cell.park()
    cell.enter(
        np.array([x_m, y_m, world.settings.workspace.z_min_m + z_m, math.pi / 2]), None if blind else cell.observe()
    )
    return world, cell


def stream(cell, velocity, count, of_joints=False):
    return [cell.step(StreamStep(np.array(velocity, float), False, of_joints)) for _ in range(count)]


def tool_m(world):
    return world.kinematics.tool_pose(world.joints_rad)[:3]


@given(st.integers(0, 2**32), st.integers(2, 6))
def test_a_trajectory_is_the_cubic_spline_of_its_points(seed, count):
    rng = np.random.default_rng(seed)
    parts = np.cumsum(rng.uniform(0.01, 1, count)), *rng.normal(size=(2, count, 3))
    times_s = np.append(rng.uniform(parts[0][0], parts[0][-1], 5), parts[0])
    for order in (0, 1):
        np.testing.assert_allclose(
            Trajectory(*parts).at(times_s, order), CubicHermiteSpline(*parts)(times_s, order), atol=1e-9
        )


def test_steps_are_bounded_and_the_arm_is_at_rest_a_fifth_of_a_second_after_the_last():
    world, cell = entered()
    began_s, states = world.time_s, stream(cell, [-5, 0, 0, 0], 4)
    assert (world.time_s - began_s, states[-1].tool[0]) == pytest.approx((0.4, 0.5 - 4 * 0.02), abs=1e-3)
    assert np.abs(world.joint_speeds_rad_s).max() > 0.2
    world.advance(0.14)
    assert np.abs(world.joint_speeds_rad_s).max() < 0.05
    np.testing.assert_allclose(tool_m(world), states[-1].tool[:3], atol=0.001)


@pytest.mark.parametrize(
    ("changes", "velocity", "axis", "limit_m"),
    [
        ({"x_m": 0.33}, [-1, 0, 0, 0], 0, 0.276),
        ({}, [0, 0, -1, 0], 2, 0.004),
        ({"blind": True}, [0, 0, -1, 0], 2, 0.074),
    ],
)
def test_the_tool_stays_in_the_workspace_and_off_the_table(changes, velocity, axis, limit_m):
    world, cell = entered(**changes)
    stream(cell, velocity, 10)
    assert tool_m(world)[axis] == pytest.approx(limit_m, abs=0.001)


def test_a_keep_out_box_refuses_a_step():
    world, cell = entered(safety__keep_out="0.3 0.4 0.05 0.2 0 0.2;", y_m=0.1)
    assert "keep-out" in stream(cell, [-0.2, 0, 0, 0], 6)[-1].refusal
    assert tool_m(world)[0] > 0.43


def test_pressing_on_a_cube_ends_at_the_force_limit_and_backs_off():
    _, cell = entered(0.6, 0.1)
    cell.step(StreamStep(np.zeros(4), True))
    states = [cell.step(StreamStep(np.array([0, 0, -0.2, 0]), True)) for _ in range(5)]
    assert "over the limit" in "".join(each.refusal for each in states)
    assert min(each.tool[2] for each in states if each.refusal) > CUBE[2]


def test_a_turn_that_meets_the_force_limit_backs_off_by_one_step():
    world, cell = entered()
    stream(cell, [0, 0, 0, 1], 10)
    turned_rad = world.joints_rad[-1]
    arm, measure = cell.executor._arm, cell.executor._arm.force_n
    arm.force_n = lambda: measure() + 80
    (state,) = stream(cell, [0, 0, 0, 1], 1)
    assert "over the limit" in state.refusal
    assert abs(state.joints_rad[-1] - turned_rad) < 0.25


def test_while_the_force_stays_over_the_limit_only_a_step_straight_up_is_made():
    _, cell = entered()
    stream(cell, [0.02, 0, 0, 0], 5)
    arm, measure = cell.executor._arm, cell.executor._arm.force_n
    arm.force_n = lambda: measure() + 60
    velocities = [0.02, 0, 0, 0], [0, 0, -0.02, 0], [0, 0, 0.1, 0], [0.02, 0, 0.1, 0]
    states = [stream(cell, each, 1)[0] for each in velocities]
    assert [bool(each.refusal) for each in states] == [True, True, False, True]
    assert states[2].tool[2] - states[1].tool[2] == pytest.approx(0.01, abs=0.001)


def test_the_force_limit_of_rising_steps_does_not_creep_up():
    _, cell = entered()
    stream(cell, [0.02, 0, 0, 0], 5)
    cell.executor._arm.force_n = lambda: 60
    assert stream(cell, [0.02, 0, 0, 0], 1)[0].refusal
    refused = []
    for force_n in (66, 72, 78):
        cell.executor._arm.force_n = lambda force_n=force_n: force_n
        refused.append(bool(stream(cell, [0, 0, 0.05, 0], 1)[0].refusal))
    assert refused == [False, True, True]


def test_an_opening_that_would_not_release_a_held_object_is_refused():
    _, cell = entered(0.6, 0.1, 0.03)
    assert cell.step(StreamStep(np.zeros(4), True)).holding
    state = cell.step(StreamStep(np.zeros(4), False, opening_m=CUBE[0] - 0.002))
    assert (state.holding, "Open wider" in state.refusal) == (True, True)


def test_a_step_positions_the_fingers_but_does_not_close_them_on_an_object():
    _, cell = entered(0.6, 0.1, 0.03)
    gaps_m = (0.07, 0.03, -1.0)
    wider, narrower, bad = (cell.step(StreamStep(np.zeros(4), False, opening_m=each)) for each in gaps_m)
    assert (wider.gap_m, wider.refusal) == (pytest.approx(0.07, abs=0.002), "")
    assert (narrower.gap_m, narrower.closed) == (pytest.approx(0.07, abs=0.002), False)
    assert "met something" in narrower.refusal
    assert "in metres" in bad.refusal


@pytest.mark.parametrize(
    ("velocity", "of_joints", "why"),
    [([math.nan, 0, 0, 0], False, "finite"), ([0.1, 0], False, "4 finite"), ([0, 0, 0, 2, 0, 0], True, "tilt")],
)
def test_a_bad_step_is_refused(velocity, of_joints, why):
    _, cell = entered()
    assert why in stream(cell, velocity, 2, of_joints)[-1].refusal


def test_steps_need_an_entry_and_any_other_motion_ends_it():
    _, cell = entered()
    cell.park()
    with pytest.raises(UnsafeMotionError, match="Enter first"):
        stream(cell, [0, 0, 0, 0], 1)
    for tool in ([0.9, 0, 0.1, 0], [0.5, 0, -0.01, 0], [0.6, 0.1 + 0.046, 0.02, math.pi / 2]):
        with pytest.raises(UnsafeMotionError):
            cell.enter(np.array(tool), cell.observe())
