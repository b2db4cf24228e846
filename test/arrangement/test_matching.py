"""Template matching, planning and the task's comparison, on synthetic heightmaps."""

import math
from dataclasses import replace

import numpy as np
import pytest
from arrangements import ANGLE, BEAM, BLUE, CUBE, GREEN, RED, arranging, drawn, planned
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import WORKSPACE, act

from ros_rl.affordance.loading import load_policy
from ros_rl.arrangement.planar import compose, invert, transform_points
from ros_rl.arrangement.segmentation import surface_of
from ros_rl.core.actions import Observation, Outcome
from ros_rl.core.errors import GoalRefusedError
from ros_rl.tasks import make_task

poses = st.tuples(st.floats(0.35, 0.65), st.floats(-0.15, 0.15), st.floats(-math.pi, math.pi)).map(np.array)


def cubes_apart(*colors, top_m=0.044):
    return [(CUBE, 0.33 + 0.066 * n, -0.17, 0.3 * n, top_m, rgb) for n, rgb in enumerate(colors)]


def task_with(goal, **changes):
    task = make_task(arranging(**changes))
    task.goal = goal
    return task


@given(poses, poses)
def test_planar_poses_compose_as_their_transforms_do(a, b):
    points = np.array([[0.1, 0.2], [-0.3, 0.05]])
    np.testing.assert_allclose(
        transform_points(compose(a, b), points), transform_points(a, transform_points(b, points)), atol=1e-9
    )
    np.testing.assert_allclose(compose(invert(a), a), 0, atol=1e-9)


@settings(max_examples=10)
@given(poses, poses)
def test_an_asymmetric_object_is_found_to_within_a_pixel_at_any_pose(start, end):
    layout = planned(drawn((ANGLE, *start, 0.02, RED)), drawn((ANGLE, *end, 0.02, RED), seed=1))
    if not layout.placements:  # It lies there already.
        assert math.dist(start[:2], end[:2]) < 0.01
        return
    (placement,) = layout.placements
    moved = compose(compose(placement.pose, invert(placement.template.pose)), start)
    assert math.dist(moved[:2], end[:2]) < 0.002
    assert abs(math.remainder(moved[2] - end[2], math.tau)) < math.radians(3)


@pytest.mark.parametrize("use_color", [True, False])
def test_a_pyramid_s_hidden_cube_is_inferred_and_the_bottom_level_comes_first(use_color):
    places = [(-0.048, 0), (0.0, 0), (0.048, 0), (-0.024, 1), (0.024, 1), (0.0, 2)]
    goal = drawn(*[(CUBE, 0.5, 0.05 + y, 0, 0.044 * (level + 1), RED) for y, level in places])
    layout = planned(drawn(*cubes_apart(*[RED] * 6)), goal, use_color)
    found = sorted((round(each.base_m / 0.044), each.pose[1] - 0.05, each.pose[0] - 0.5) for each in layout.placements)
    assert not layout.gaps
    np.testing.assert_allclose(found, [(level, y, 0) for y, level in places], atol=0.004)
    assert [each.base_m for each in layout.ready] == [0, 0, 0]


def test_a_beam_gets_a_pillar_under_each_end_and_a_distractor_of_another_height_stays():
    table = drawn(*cubes_apart(RED, GREEN), (CUBE, 0.65, -0.17, 0, 0.03, RED), (BEAM, 0.4, 0.15, 0.4, 0.02, BLUE))
    layout = planned(table, drawn((BEAM, 0.55, 0.0, 0.0, 0.064, BLUE)))
    assert sorted(each.pose[0] for each in layout.ready) == pytest.approx([0.503, 0.597], abs=0.006)
    assert [round(each.top_m, 2) for each in layout.spare] == [0.03]


def test_pillars_that_already_stand_are_left_alone():
    pillars = [(CUBE, x_m, 0.0, 0, 0.044, RED) for x_m in (0.508, 0.592)]
    layout = planned(drawn(*pillars, (BEAM, 0.4, 0.15, 0.4, 0.02, BLUE)), drawn((BEAM, 0.55, 0.0, 0.0, 0.064, BLUE)))
    assert [round(each.base_m, 2) for each in layout.ready] == [0.04]


def test_equal_shapes_are_told_apart_by_colour_and_touching_ones_are_divided():
    table = drawn((CUBE, 0.4, -0.1, 0, 0.044, RED), (CUBE, 0.444, -0.09, 0, 0.044, GREEN))
    layout = planned(table, drawn((CUBE, 0.6, 0.1, 0, 0.044, RED), (CUBE, 0.4, 0.1, 0, 0.044, GREEN)))
    moves = sorted((each.template.pose[0], each.pose[0]) for each in layout.placements)
    np.testing.assert_allclose(moves, [(0.4, 0.6), (0.444, 0.4)], atol=0.003)


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ((BEAM, 0.55, 0.1, 0, 0.02, BLUE), "missing: the blue object of 13. x 4. mm, 20 mm high, at .0.550, 0.100"),
        ((CUBE, 0.55, 0.1, 0, 0.044, GREEN), "missing: the green object"),
        (
            ([(-0.022, 0.022, -0.011, 0.011)], 0.55, 0.1, 0, 0.044, RED),
            "flip: the red object of 4. x 4. mm, 22 mm high",
        ),
        ((CUBE, 0.55, 0.1, 0, 0.08, RED), "support that is missing: the red object"),
    ],
)
def test_a_goal_that_cannot_be_built_is_refused_by_name_before_anything_moves(goal, words):
    table = drawn((CUBE, 0.4, -0.1, 0.2, 0.022, RED))
    with pytest.raises(GoalRefusedError, match=words):
        load_policy(arranging()).choose(Observation(table, goal=drawn(goal)))


@pytest.mark.parametrize(
    ("offset", "complete"),
    [((0.002, 0.002, 0.05), True), ((0.01, 0, 0), False), ((0, 0, 0.26), False), ((0, 0, math.pi), False)],
)
def test_the_task_is_complete_only_within_the_tolerances_whatever_else_lies_about(offset, complete):
    task = task_with(drawn((ANGLE, 0.5, 0.0, 0.0, 0.02, RED)))
    table = drawn((ANGLE, *np.add((0.5, 0, 0), offset), 0.02, RED), (CUBE, 0.4, 0.15, 0, 0.044, BLUE), seed=1)
    assert task.verdict(table).completed == complete


def test_a_cube_that_is_missing_from_a_row_is_noticed_in_its_neighbour_s_shadow():
    row = [(CUBE, 0.4 + 0.044 * n, 0, 0, 0.044, RED) for n in range(5)]
    table = drawn(*row[1:])
    table.height_m[101:123, 57:73] = np.nan
    assert not task_with(drawn(*row)).verdict(table).completed


def test_an_object_that_is_too_wide_for_the_gripper_is_refused_by_name():
    table, goal = (drawn(([(-0.05, 0.05, -0.05, 0.05)], 0.5, y, 0, 0.03, RED)) for y in (-0.1, 0.1))
    with pytest.raises(GoalRefusedError, match="cannot hold: the red object"):
        load_policy(arranging()).choose(Observation(table, goal=goal))


def test_the_colour_counts_unless_it_is_switched_off():
    goal, table = (drawn((CUBE, 0.5, 0, 0, 0.044, rgb)) for rgb in (RED, GREEN))
    assert not task_with(goal).verdict(table).completed
    assert task_with(goal, task__goal_color=False).verdict(table).completed
    assert task_with(replace(goal, color=goal.color * 0)).verdict(table).completed


def test_a_missing_roof_is_noticed_although_it_has_no_flat_face():
    beam = drawn((BEAM, 0.5, 0.0, 0.0, 0.02, BLUE))
    x, y = np.moveaxis(WORKSPACE.centres_m() - (0.5, 0), -1, 0)
    roof = np.maximum(0.04 - 1.5 * np.abs(x), 0) * (np.abs(y) < 0.024)
    task = task_with(replace(beam, height_m=(beam.height_m + roof).astype(np.float32)))
    assert task.verdict(task.goal).completed
    assert not task.verdict(beam).completed


def test_a_hidden_support_is_progress_and_losing_it_is_a_setback():
    task = task_with(drawn((CUBE, 0.5, 0, 0, 0.132, RED)))
    levels = [drawn((CUBE, 0.5, 0, 0, 0.044 * level, GREEN)) for level in range(3)]
    assert [task.read(each).progress for each in levels] == pytest.approx([0, 1 / 3, 2 / 3], abs=0.03)
    up, down = (task.score(levels[a], act("place"), Outcome(), levels[b]) for a, b in ((1, 2), (2, 1)))
    assert (up.succeeded, up.setback, down.succeeded, down.setback) == (True, False, False, True)


def test_flying_pixels_in_a_shadow_are_no_object():
    table, rng = drawn((CUBE, 0.5, 0, 0, 0.044, RED)), np.random.default_rng(0)
    height = table.height_m.copy()
    height[100:124, 70:100] = np.where(rng.random((24, 30)) < 0.15, 0.03, np.nan)
    assert not surface_of(replace(table, height_m=height)).raised[102:122, 72:98].any()
