import math
from dataclasses import replace

import numpy as np
import pytest
from scenes import WORKSPACE, act, configured, table, transition

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.networks import create_network
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.cli import effects
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.obstacles import NOTHING_Z_M, ObstacleMap, obstacle_region
from ros_rl.tasks import make_task

ONE_CUBE = table((0.5, 0.0, 0.05))
TWO_CUBES = table((0.4, 0.0, 0.05), (0.6, 0.0, 0.05))
SWITCHES = ["learner.q_smoothing", "learner.edge_weighting", "learner.feasibility_mask", "learner.avoid_repeats"]


def policy_with(q_values, **changes):
    return AffordancePolicy(configured(**changes), lambda grid, masks: q_values)


def grasp_values(everywhere):
    q_values = np.zeros((3, 16, 112, 112), np.float32)
    q_values[Primitive.GRASP] = everywhere
    return q_values


def peak_at_the_rim():
    q_values = grasp_values(1)
    q_values[Primitive.GRASP, :, 56, 61] = 1.2
    return q_values


def left_cube_is_better():
    q_values = grasp_values(0.5)
    q_values[Primitive.GRASP, 0, :, :56] = 1
    return q_values


@pytest.mark.parametrize(
    ("changes", "centred"),
    [
        ({"learner__q_smoothing": False}, True),
        ({"learner__edge_weighting": False}, True),
        ({"learner__q_smoothing": False, "learner__edge_weighting": False}, False),
        ({"learner__tolerance_m": 0}, False),
    ],
)
def test_smoothing_and_edge_weighting_each_centre_a_grasp_without_the_other(changes, centred):
    action = policy_with(peak_at_the_rim(), **changes).choose(Observation(ONE_CUBE))
    assert (math.dist((action.x_m, action.y_m), (0.5, 0.0)) < 0.008) == centred


@pytest.mark.parametrize(("smoothing", "value"), [(True, 1.0), (False, 1.2)])
def test_the_bootstrap_value_follows_the_smoothing_switch(monkeypatch, smoothing, value):
    learner = QLearner(configured(learner__q_smoothing=smoothing))
    monkeypatch.setattr(learner.average, "values", lambda encoding, masks: peak_at_the_rim())
    assert learner.memory.add(transition(ONE_CUBE, act("grasp"), ONE_CUBE, 1.0)).after.value == pytest.approx(value)


@pytest.mark.parametrize(("on", "x_m"), [(True, 0.6), (False, 0.4)])
def test_the_feasibility_mask_avoids_a_grasp_that_leaves_the_palm_no_room(on, x_m):
    region = obstacle_region(WORKSPACE)
    top_z_m = np.full(region.shape, NOTHING_Z_M, np.float32)
    top_z_m[region.pixel_at(0.4, 0.015)] = 0.25
    scene = replace(TWO_CUBES, obstacles=ObstacleMap(top_z_m))
    action = policy_with(left_cube_is_better(), learner__feasibility_mask=on).choose(Observation(scene))
    assert action.x_m == pytest.approx(x_m, abs=0.01)


@pytest.mark.parametrize("on", [True, False])
def test_an_action_that_twice_changed_nothing_is_repeated_only_on_request(on):
    policy = policy_with(left_cube_is_better(), learner__avoid_repeats=on, learner__retry_temperature=0)
    actions = [policy.choose(Observation(TWO_CUBES, step=step, failures=step)) for step in range(3)]
    assert [action.value for action in actions] == [1, 1, 0.5 if on else 1]


@pytest.mark.parametrize("temperature", [0.05, 0])
def test_retries_are_random_only_with_a_retry_temperature(temperature):
    policy = policy_with(left_cube_is_better(), learner__retry_temperature=temperature)
    values = {policy.choose(Observation(TWO_CUBES, failures=5)).value for _ in range(30)}
    assert values == ({1, 0.5} if temperature else {1})


@pytest.mark.parametrize("on", [True, False])
def test_the_contact_masks_keep_a_grasp_off_the_bare_table(on):
    q_values = grasp_values(0.1)
    q_values[Primitive.GRASP, :, 5:20, 5:20] = 1
    action = policy_with(q_values, learner__masks=on).choose(Observation(ONE_CUBE))
    assert (action.z_m > 0.04) == on


@pytest.mark.parametrize("on", [True, False])
def test_the_network_sees_the_reading_only_with_task_marks(on):
    settings = configured(network__marks=on)
    network, grid = create_network(settings), Grid.of(table((0.5, 0.0, 0.1)), make_task(settings))
    unmarked = replace(grid, reading=replace(grid.reading, progress=0.0, built=None))
    marked_values, unmarked_values = (network.values(network.encode(each), grid.masks) for each in (grid, unmarked))
    assert np.array_equal(marked_values, unmarked_values) != on


def test_a_checkpoint_from_before_the_switches_loads_and_acts_alike():
    checkpoint = QLearner(configured()).checkpoint(0, "")
    older = replace(
        checkpoint, settings={key: each for key, each in checkpoint.settings.items() if key not in SWITCHES}
    )
    assert len(older.settings) == len(checkpoint.settings) - len(SWITCHES)
    new, old = (AffordancePolicy.from_checkpoint(configured(), each) for each in (checkpoint, older))
    assert new.choose(Observation(ONE_CUBE)) == old.choose(Observation(ONE_CUBE))


@pytest.mark.parametrize("name", SWITCHES)
def test_an_evaluation_accepts_each_switch_unless_it_can_have_no_effect(name):
    assert effects.in_scope(name, effects.POLICY)
    assert not effects.reason_unused(name, configured())
    assert bool(effects.reason_unused(name, configured(learner__tolerance_m=0))) == (name in SWITCHES[:2])
    clear = configured(task__name="clear", run__policy="bundled:clear")
    assert bool(effects.reason_unused(name, clear)) == (name == "learner.edge_weighting")
    assert effects.reason_unused(name, configured(task__name="clear"))  # The grasp network has none of them.
