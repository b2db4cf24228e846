import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import act, configured, table, transition

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.policy import AffordancePolicy, q_function_of
from ros_rl.affordance.replay_buffer import ReplayBuffer
from ros_rl.bench.device import learn_on_device, relative_error
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.tasks import make_task

SETTINGS = configured(
    workspace__x_min_m=0.42,
    workspace__x_max_m=0.58,
    workspace__y_min_m=-0.08,
    workspace__y_max_m=0.08,
    learner__batch_size=24,
    task__reward="progress",
)
CUBE = table((0.5, 0.0, 0.05), workspace=SETTINGS.workspace)


def bar(angle_rad):
    y, x = (np.indices((80, 80)) - 39.5) * 0.002
    across, along = x * math.cos(angle_rad) + y * math.sin(angle_rad), y * math.cos(angle_rad) - x * math.sin(angle_rad)
    height = np.where((abs(across) < 0.015) & (abs(along) < 0.06), 0.04, 0).astype(np.float32)
    return Heightmap(SETTINGS.workspace, height, np.zeros((80, 80, 3), np.uint8))


def constant_learner(push, grasp, place, **changes):
    """Its network gives the same three values everywhere."""
    settings = SETTINGS.updated(changes)
    start = QLearner(settings).checkpoint(0, "")
    for name, value in (("push", push), ("grasp", grasp), ("place", place)):
        start.tensors[f"{name}.output.weight"][:] = start.tensors[f"{name}.context.weight"][:] = 0
        start.tensors[f"{name}.output.bias"][:] = 0, 2 * value  # an even chance of twice as much
    return QLearner(settings, start)


def values_on(heightmap, learner):
    grid = Grid.of(heightmap, make_task(SETTINGS))
    return q_function_of(learner.average)(grid, np.ones_like(grid.masks))


@pytest.mark.parametrize(
    "changes",
    [
        {"learner.augment": False},  # so the other angles can come only from the network's symmetry
        {"network.name": "pyramid", "learner.weight_decay": 0.3, "learner.learning_rate": 0.001},
        {"learner.method": "reactive", "task.pushes": False},
        {"learner.mixed_precision": True},
        {"learner.replay": "surprise", "learner.exploration": "epsilon", "network.depth_history": True},
        {"learner.optimizer": "sgd", "learner.learning_rate": 0.05, "learner.weight_decay": 1e-4},
    ],
)
def test_it_learns_how_to_rotate_the_jaws_to_a_bar_at_angles_it_never_saw(changes):
    settings, rng = SETTINGS.updated(changes), np.random.default_rng(0)
    learner = QLearner(settings)
    policy = AffordancePolicy(settings, q_function_of(learner.average))

    def works(action, angle_rad):
        return (
            action.primitive == Primitive.GRASP
            and abs(math.remainder(action.yaw_rad - angle_rad - goal_rad, math.pi)) < 0.45
        )

    def test_score():
        return sum(works(policy.choose(Observation(bar(angle))), angle) for angle in np.linspace(0, 3, 20))

    goal_rad = 0.0
    if test_score() > 10:  # untrained, an equivariant network is right at every angle or at none
        goal_rad = math.pi / 2
    assert test_score() <= 10
    for _ in range(70):
        scene = bar(0.0)
        action = act("grasp", 0.5, rng.uniform(-0.05, 0.05), rng.integers(16) * math.tau / 16)
        action = policy.choose(Observation(scene), explore=True) if rng.random() < 0.3 else action
        learner.learn(transition(scene, action, scene, float(works(action, 0.0)), finished=True))
    assert test_score() >= 18


@pytest.mark.parametrize(("device", "mixed"), [("cpu", True), ("cuda", False), ("cuda", True)])
def test_another_device_or_precision_learns_what_the_cpu_does(device, mixed):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    cube = table((0.5, 0.0, 0.05))
    log = [transition(cube, act("grasp", 0.5 + 0.01 * at), cube, float(at < 2), at, finished=True) for at in range(4)]
    distance = relative_error(learn_on_device(log, device, mixed, 16)[0], learn_on_device(log, "cpu", False, 16)[0])
    assert 0 < distance < 0.1  # at 0, the setting would have changed nothing


def test_it_learns_to_grasp_the_named_colour():
    settings, rng = SETTINGS.updated({"task.name": "clear", "task.colors": "blue"}), np.random.default_rng(0)
    learner = QLearner(settings)

    def scene(blue_y):
        heightmap = table((0.5, -0.04, 0.04), (0.5, 0.04, 0.04), edge_m=0.04, workspace=SETTINGS.workspace)
        heightmap.color[np.s_[40:] if blue_y > 0 else np.s_[:40]] = (20, 60, 150)
        return heightmap

    for blue_y, grasp_y in rng.choice([-0.04, 0.04], (40, 2)):
        action = act("grasp", 0.5, grasp_y, rng.uniform(0, 6))
        learner.learn(transition(scene(blue_y), action, scene(blue_y), float(blue_y == grasp_y), finished=True))
    policy = AffordancePolicy(settings, q_function_of(learner.average))
    for blue_y in (-0.04, 0.04):
        assert policy.choose(Observation(scene(blue_y))).y_m == pytest.approx(blue_y, abs=0.02)


def test_the_reactive_classifier_learns_a_chance_and_ignores_rewards():
    learner = QLearner(SETTINGS.updated({"learner.method": "reactive"}))
    for number in range(60):
        learner.learn(transition(CUBE, act("grasp"), CUBE, 7.0, succeeded=number % 4 > 0))
    assert values_on(CUBE, learner)[Primitive.GRASP, 0, 20, 20] == pytest.approx(0.75, abs=0.15)


def test_spot_q_pulls_a_forbidden_best_action_to_zero():
    learner = constant_learner(0, 1, 0, **{"task.name": "clear"})
    for _ in range(80):
        learner.learn(transition(CUBE, act("grasp"), CUBE, 1.0, finished=True))
    grasps = values_on(CUBE, learner)[Primitive.GRASP, 0]
    assert learner.zero_targets > 0
    assert grasps[0, 0] < 0.75  # from 1, though no action was ever taken there; it stops once it is not the best
    assert grasps[20, 20] > 0.8


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        ({"holding": True}, 1 + 0.5 * 3),  # only a place can follow
        ({"holding": False}, 1 + 0.5 * 2),  # and only then
        ({"finished": True}, 1),
        ({"setback": True}, 1),
        ({"changed": False, "succeeded": False}, 1),
    ],
)
def test_the_target_bootstraps_from_what_can_follow_and_never_past_the_end(flags, target):
    experience = constant_learner(1, 2, 3).memory.add(transition(CUBE, act("grasp"), CUBE, 1.0, **flags))
    assert experience.target(SETTINGS.learner) == pytest.approx(target)


def test_the_bootstrap_ignores_what_the_masks_forbid():
    empty = table(workspace=SETTINGS.workspace)
    assert (
        constant_learner(1, 2, 3).memory.add(transition(CUBE, act("grasp"), empty, 1.0)).target(SETTINGS.learner) == 1
    )


@pytest.mark.parametrize(
    ("primitive", "before", "gain"), [("push", 0.4, 0.25 * 1.6), ("push", 3, 0), ("grasp", 0.4, 0)]
)
def test_a_push_also_earns_the_rise_in_the_best_grasp(primitive, before, gain):
    experience = constant_learner(1, 2, 3).memory.add(transition(CUBE, act(primitive), CUBE, 0.1))
    experience.before.grasp_value = before
    assert experience.target(replace(SETTINGS.learner, push_gain=0.25)) == pytest.approx(0.1 + gain + 0.5 * 2)


def test_trial_rewards_replace_the_bootstrap_once_the_trial_is_over_however_it_ends():
    memory = constant_learner(1, 2, 3, **{"task.reward": "trial"}).memory

    def add(sequence, trial, **flags):
        return memory.add(transition(CUBE, act("grasp"), CUBE, sequence + 1.0, sequence, trial=trial, **flags))

    experiences = [add(0, 0), add(1, 0)]
    assert [each.trial_target for each in experiences] == [None, None]
    experiences += [add(2, 1), add(3, 1), add(4, 1, finished=True)]
    assert [each.target(SETTINGS.learner) for each in experiences] == [3, 4, 7.5, 9, 10]


def test_the_learner_sees_the_same_depth_history_as_the_policy():
    settings = SETTINGS.updated({"network.depth_history": True})
    learner, policy = QLearner(settings), AffordancePolicy(settings, lambda grid, masks: np.zeros((3, 16, 40, 40)))
    scenes = [table((0.45 + 0.02 * number, 0, 0.05), workspace=SETTINGS.workspace) for number in range(7)]
    for sequence, (trial, step) in enumerate([(0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1)]):
        before, after = scenes[sequence : sequence + 2]
        stored = learner.memory.add(transition(before, act("push"), after, 0.1, sequence, trial=trial)).before.encoding
        grid = policy.decide(Observation(before, step=step)).grid
        np.testing.assert_array_equal(stored.layers, learner.average.encode(grid).layers)
        assert np.array_equal(stored.layers, learner.average.encode(replace(grid, earlier=())).layers) == (step == 0)


def filled_replay(count, **changes):
    """Each experience's reward is its number, and so is its TD error. Every fifth failed."""
    first = QLearner(SETTINGS).memory.add(transition(CUBE, act("grasp"), CUBE))
    replay = ReplayBuffer(replace(SETTINGS.learner, **changes))
    for number in range(count):
        replay.add(replace(first, reward=number, td_error=number, succeeded=number % 5 != 4))
    return replay


def test_replay_gives_the_fresh_failure_itself_first():
    batch = [item.reward for item in filled_replay(75).sample(2000, np.random.default_rng(0))]
    assert batch[:125] == [74] * 125
    assert set(batch[125:]) == set(range(75))


def test_prioritised_replay_is_linear_in_the_rank_and_favours_the_very_actions_with_the_opposite_outcome():
    batch = filled_replay(101, replay="surprise").sample(4000, np.random.default_rng(0))[1:]
    assert np.mean([item.reward > 50 for item in batch]) == pytest.approx(0.75, abs=0.03)
    assert np.mean([not item.succeeded for item in batch]) == pytest.approx(0.25 + 0.75 * 0.2, abs=0.03)


def test_an_update_records_the_td_error():
    learner = constant_learner(1, 2, 3, **{"learner.updates_per_action": 1})
    learner.learn(transition(CUBE, act("grasp"), CUBE, 0.5, finished=True))
    assert learner.memory.replay.sample(1, np.random.default_rng(0))[0].td_error == pytest.approx(1.5)


@pytest.mark.parametrize("network", ["equivariant", "pyramid"])
def test_a_cold_primitive_is_not_trained_and_starts_afresh_until_it_has_succeeded_twice(network):
    learner = QLearner(SETTINGS.updated({"learner.cold_start": True, "network.name": network}))

    def changes_after(*rewards):
        before = values_on(CUBE, learner)[Primitive.GRASP]
        for reward in rewards:
            learner.learn(transition(CUBE, act("grasp"), CUBE, reward, finished=True))
        return not np.array_equal(values_on(CUBE, learner)[Primitive.GRASP], before)

    assert [changes_after(1.0, *[0.0] * 8), changes_after(0.0), changes_after(1.0)] == [False, True, False]
    assert learner.loss == 0
    assert changes_after(1.0)
    assert learner.loss > 0


def test_a_nan_loss_is_dropped_and_reported_and_the_weights_stay(caplog):
    learner = QLearner(SETTINGS)
    before = learner.average.tensors()
    learner.learn(transition(CUBE, act("grasp"), CUBE, math.nan, succeeded=True))
    assert learner.dropped_updates == SETTINGS.learner.updates_per_action
    assert "dropped" in caplog.text
    np.testing.assert_equal(learner.average.tensors(), before)
