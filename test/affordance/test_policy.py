import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import WORKSPACE, act, configured, table

from ros_rl.affordance.grid import ActionIndex, Grid, action_at, index_of
from ros_rl.affordance.loading import load_policy
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.core.actions import Observation, Primitive
from ros_rl.tasks import make_task

ONE_CUBE = table((0.5, 0.0, 0.05))


def with_values(values, **changes):
    return AffordancePolicy(configured(**changes), lambda grid, masks: values)


def masks_of(heightmap, **changes):
    return Grid.of(heightmap, make_task(configured(**changes))).masks


def peaked():
    """Values whose one good action is a grasp at the rim of ONE_CUBE."""
    values = np.zeros((3, 16, 112, 112), np.float32)
    values[Primitive.GRASP, 3, 56, 61] = 1
    return values


@given(st.builds(ActionIndex, st.integers(0, 2), st.integers(0, 15), st.integers(0, 111), st.integers(0, 111)))
def test_an_index_survives_the_way_through_metres(index):
    assert index_of(action_at(index, ONE_CUBE, 0.0), WORKSPACE) == index


def test_a_yaw_just_under_a_turn_is_rotation_0_not_16():
    assert index_of(act("grasp", yaw_rad=math.tau - 0.01), WORKSPACE).rotation == 0


def test_pushes_start_beside_objects_and_grasps_and_places_on_them():
    masks = masks_of(ONE_CUBE)
    for x_m, expected in ((0.5, [False, True, True]), (0.56, [True, False, False]), (0.65, [False] * 3)):
        _, _, row, column = index_of(act("push", x_m), WORKSPACE)
        assert masks[:, row, column].tolist() == expected


def test_a_row_may_also_be_placed_beside_objects_and_the_masks_can_be_switched_off():
    beside, far = (index_of(act("place", x_m), WORKSPACE) for x_m in (0.56, 0.65))
    masks = masks_of(ONE_CUBE, task__name="row")[Primitive.PLACE]
    assert (masks[beside.row, beside.column], masks[far.row, far.column]) == (True, False)
    assert masks_of(ONE_CUBE, learner__masks=False).all()


def test_a_sliver_is_acted_on_only_when_nothing_else_is_left():
    alone, beside_cube = table(), table((0.4, 0, 0.05))
    for heightmap in (alone, beside_cube):
        heightmap.height_m[100:124, 150:154] = 0.04
    assert [masks_of(each)[Primitive.GRASP, 56, 75] for each in (alone, beside_cube)] == [True, False]


def test_pushes_can_be_switched_off():
    values = peaked()
    values[Primitive.PUSH] = 9
    for pushes, primitive in ((True, Primitive.PUSH), (False, Primitive.GRASP)):
        assert with_values(values, task__pushes=pushes).choose(Observation(ONE_CUBE)).primitive == primitive


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("holding", [False, True])
def test_the_masks_hold_for_every_primitive_however_good_the_rest_looks(holding, explore):
    masks = masks_of(ONE_CUBE)
    policy = with_values(np.where(masks, -1, 9).astype(np.float32)[:, None].repeat(16, axis=1))
    for _ in range(10):
        action = policy.choose(Observation(ONE_CUBE, holding), explore)
        primitive, _, row, column = index_of(action, WORKSPACE)
        assert masks[primitive, row, column]
        assert (primitive == Primitive.PLACE) == holding


@pytest.mark.parametrize("name", ["scratch", "random", "heuristic", "bundled"])
def test_an_empty_table_gives_no_action(name):
    assert load_policy(configured(run__policy=name)).choose(Observation(table())) is None


def test_values_that_are_not_numbers_give_no_action():
    assert with_values(np.full((3, 16, 112, 112), np.nan, np.float32)).choose(Observation(ONE_CUBE)) is None


def test_the_middle_of_a_plateau_beats_a_peak_at_its_rim():
    values = np.zeros((3, 16, 112, 112), np.float32)
    values[Primitive.GRASP] = 1
    values[Primitive.GRASP, :, 56, 61] = 1.2
    action = with_values(values).choose(Observation(ONE_CUBE))
    assert math.dist((action.x_m, action.y_m), (0.5, 0.0)) < 0.008


def test_of_equal_places_on_a_cube_the_middle_is_chosen_even_where_the_mask_is_wider():
    values = np.zeros((3, 16, 112, 112), np.float32)
    values[Primitive.PLACE, :, 46:66, 50:66] = 1
    action = with_values(values, task__name="square").choose(Observation(ONE_CUBE, holding=True))
    assert math.dist((action.x_m, action.y_m), (0.5, 0.0)) < 0.006


def test_failures_widen_the_draw_but_not_to_what_is_worthless():
    values = peaked()
    values[Primitive.GRASP, :, 54, 52:58] = 0.7
    policy = with_values(values, learner__tolerance_m=0)
    draws = [{policy.choose(Observation(ONE_CUBE, failures=count)) for _ in range(10)} for count in (0, 5)]
    assert len(draws[0]) == 1
    assert len(draws[1]) > 5
    assert min(action.value for action in draws[1]) > 0.6


def test_the_heuristic_comes_to_the_rescue_only_on_request_and_after_repeated_failures():
    def from_middle_m(failures, rescue_after):
        changes = {"learner__rescue_after": rescue_after, "learner__retry_temperature": 0, "learner__tolerance_m": 0}
        action = with_values(peaked(), **changes).choose(Observation(ONE_CUBE, failures=failures))
        return math.dist((action.x_m, action.y_m), (0.5, 0))

    assert from_middle_m(2, 2) < 0.008 < 0.02 < from_middle_m(1, 2) == from_middle_m(9, 0)


def test_the_heuristic_pushes_what_it_cannot_grasp_and_spares_what_is_built():
    def choice(task, scene, holding=False):
        return load_policy(configured(run__policy="heuristic", task__name=task)).choose(Observation(scene, holding))

    push = choice("clear", table((0.5, 0, 0.05), edge_m=0.44 / 3))
    assert push.primitive == Primitive.PUSH or math.dist((push.x_m, push.y_m), (0.5, 0)) > 0.07  # or pinches a corner
    scene = table((0.4, 0, 0.1), (0.6, 0, 0.05))
    assert [round(choice(task, scene).x_m, 1) for task in ("stack", "unstack")] == [0.6, 0.4]
    assert choice("stack", scene, holding=True).x_m == pytest.approx(0.4, abs=0.005)
    beside = choice("square", scene, holding=True)
    assert 0.05 < math.dist((beside.x_m, beside.y_m), (0.4, 0)) < 0.075


def test_epsilon_exploration_picks_the_primitive_and_half_the_time_the_pixel():
    policy = with_values(peaked(), learner__exploration="epsilon", learner__epsilon_start=0.8, learner__tolerance_m=0)
    best = policy.choose(Observation(ONE_CUBE))
    actions = [policy.choose(Observation(ONE_CUBE), explore=True) for _ in range(400)]
    assert np.mean([action.primitive == Primitive.PUSH for action in actions]) == pytest.approx(0.8 * 0.2, abs=0.05)
    assert np.mean([action == best for action in actions]) == pytest.approx(0.2 + 0.8 * 0.8 * 0.5, abs=0.07)


def test_depth_history_is_the_two_heightmaps_before_and_begins_anew_with_each_trial():
    policy, scenes = with_values(peaked()), [table((0.5, 0, 0.02 + 0.01 * number)) for number in range(5)]
    calls = [(0, 0), (1, 1), (2, 2), (2, 2), (3, 3), (4, 0)]  # one request is sent twice
    histories = [policy.decide(Observation(scenes[scene], step=step)).grid.history for scene, step in calls]
    assert [[*map(scenes.index, each)] for each in histories] == [[0, 0], [0, 0], [1, 0], [1, 0], [2, 1], [4, 4]]


def test_exploration_samples_by_boltzmanns_law():
    scene, values = table((0.4, 0, 0.05), (0.6, 0, 0.05)), np.zeros((3, 16, 112, 112), np.float32)
    values[Primitive.PLACE, :, :, 56:] = 0.1 * math.log(3)
    policy = with_values(values, learner__temperature_start=0.1, learner__tolerance_m=0)
    on_right = [policy.choose(Observation(scene, holding=True), explore=True).x_m > 0.5 for _ in range(400)]
    assert np.mean(on_right) == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize(
    ("towers", "targets_m", "z_m"),
    [
        ([(0.5, 0, 0.05)], [(0.4375, 0), (0.5625, 0), (0.5, -0.0625), (0.5, 0.0625)], 0),
        ([(0.47, 0, 0.05), (0.53, 0, 0.05), (0.65, 0.15, 0.05)], [(0.47, 0), (0.53, 0)], 0.05),
        ([(0.47, 0, 0.1), (0.53, 0, 0.05)], [(0.53, 0)], 0.05),
    ],
    ids=["second cube", "third cube", "fourth cube"],
)
def test_the_heuristic_places_each_cube_of_a_square(towers, targets_m, z_m):
    policy = load_policy(configured(run__policy="heuristic", task__name="square"))
    action = policy.choose(Observation(table(*towers), holding=True))
    assert min(math.dist((action.x_m, action.y_m), target_m) for target_m in targets_m) < 0.005
    assert action.z_m == pytest.approx(z_m)
    # The jaws close across the line between the columns.
    line_rad = math.atan2(action.y_m, action.x_m - 0.5)
    assert abs(math.cos(action.yaw_rad - line_rad)) < 0.2


@pytest.mark.parametrize("task", ["row", "square"])
def test_the_heuristic_builds_the_structure_without_a_wasted_action(cli, task):
    status, out, err = cli("eval", "--task", task, "--policy", "heuristic", "--trials", 2, "--seed", 5, "--json")
    assert status == 0, err
    assert (json.loads(out)["completion"], json.loads(out)["efficiency"]) == (1, 1)
