import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import WORKSPACE, act, configured, table

from ros_rl.affordance.crops import crop
from ros_rl.affordance.grid import Grid, Index, action_at, index_of
from ros_rl.affordance.loading import load_policy
from ros_rl.affordance.network import CROP, REACH, ValueNetwork
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.core.actions import Observation, Primitive

ONE_CUBE = table((0.5, 0.0, 0.05))


def with_values(values, **changes):
    return AffordancePolicy(configured(**changes), lambda grid: values)


def test_a_crop_and_the_whole_map_give_the_same_values():
    network, rng = ValueNetwork.untrained(0), np.random.default_rng(0)
    grid = Grid(rng.uniform(0, 0.1, (37, 61)).astype(np.float32), 0.11, 0.004)
    values = network.values(grid)
    assert values.shape == (3, 16, 37, 61)
    for row, column in [(0, 0), (36, 60), (17, 30), (18, 31), (5, 58)]:
        patch, _ = crop(grid.height_m, Index(0, 0, row, column))
        at_centre = network(torch.from_numpy(patch)[None], torch.tensor([0.11]))[0].detach()
        np.testing.assert_allclose(at_centre, values[:, :, row, column], atol=1e-5)
    assert np.abs(network.values(replace(grid, top_m=0.2)) - values).max() > 1e-3  # the whole table's context counts


def test_grasps_and_places_half_a_turn_apart_share_a_value_and_pushes_do_not():
    values = ValueNetwork.untrained(0).values(Grid.of(ONE_CUBE))
    np.testing.assert_array_equal(values[1:, :8], values[1:, 8:])
    assert np.abs(values[0, :8] - values[0, 8:]).max() > 1e-3


@given(st.integers(0, 15), st.integers(0, 15), st.booleans())
def test_an_augmented_action_still_points_at_the_same_thing(rotation, turns, mirrored):
    heights, angle = np.zeros((80, 80), np.float32), rotation * math.tau / 16
    row, column = round(40 + 15 * math.sin(angle)), round(30 + 15 * math.cos(angle))
    heights[row - 1 : row + 2, column - 1 : column + 2] = 1
    patch, seen = crop(heights, Index(0, rotation, 40, 30), turns, mirrored)
    found = (np.indices((CROP, CROP)) * patch).sum(axis=(1, 2)) / patch.sum() - REACH
    np.testing.assert_allclose(
        found, [15 * math.sin(seen * math.tau / 16), 15 * math.cos(seen * math.tau / 16)], atol=1
    )


@given(st.builds(Index, st.integers(0, 2), st.integers(0, 15), st.integers(0, 111), st.integers(0, 111)))
def test_an_index_survives_the_way_through_metres(index):
    assert index_of(action_at(index, ONE_CUBE, 0.0), WORKSPACE) == index


def test_a_yaw_just_under_a_turn_is_rotation_0_not_16():
    assert index_of(act("grasp", yaw_rad=math.tau - 0.01), WORKSPACE).rotation == 0


def test_pushes_start_beside_objects_and_grasps_and_places_on_them():
    masks = Grid.of(ONE_CUBE).contact_masks()
    for x_m, expected in ((0.5, [False, True, True]), (0.56, [True, False, False]), (0.65, [False] * 3)):
        _, _, row, column = index_of(act("push", x_m), WORKSPACE)
        assert masks[:, row, column].tolist() == expected


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("holding", [False, True])
def test_the_masks_hold_for_every_primitive_however_good_the_rest_looks(holding, explore):
    masks = Grid.of(ONE_CUBE).contact_masks()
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


def test_a_futile_action_is_not_chosen_again_nor_its_twin():
    policy, futile = load_policy(configured()), []
    for _ in range(6):
        futile.append(policy.choose(Observation(ONE_CUBE), avoid=futile))
    assert len({(each.primitive, each.x_m, each.y_m, round(each.yaw_rad / math.tau * 16) % 8) for each in futile}) == 6


def test_exploration_samples_by_boltzmanns_law():
    scene, values = table((0.4, 0, 0.05), (0.6, 0, 0.05)), np.zeros((3, 16, 112, 112), np.float32)
    values[Primitive.PLACE, :, :, 56:] = 0.1 * math.log(3)
    policy = with_values(values, learner__temperature_start=0.1, learner__tolerance_m=0)
    on_right = [policy.choose(Observation(scene, holding=True), explore=True).x_m > 0.5 for _ in range(400)]
    assert np.mean(on_right) == pytest.approx(0.75, abs=0.07)
