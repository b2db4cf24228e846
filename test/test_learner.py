import math
from dataclasses import replace

import numpy as np
import pytest
from scenes import act, configured, table, transition

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.affordance.replay import Replay
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.heightmap import Heightmap

SETTINGS = configured(
    workspace__x_min_m=0.42,
    workspace__x_max_m=0.58,
    workspace__y_min_m=-0.08,
    workspace__y_max_m=0.08,
    learner__batch_size=24,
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
    start.tensors["output.weight"][:] = 0
    start.tensors["output.bias"][:] = [push] * 16 + [grasp] * 8 + [place] * 8
    return QLearner(settings, start)


def test_it_learns_to_grasp_across_a_bar_at_angles_it_never_saw():
    learner, rng = QLearner(SETTINGS), np.random.default_rng(0)
    policy = AffordancePolicy(SETTINGS, learner.average.values)

    def works(action, angle_rad):
        return action.primitive == Primitive.GRASP and abs(math.remainder(action.yaw_rad - angle_rad, math.pi)) < 0.45

    def test_score():
        return sum(works(policy.choose(Observation(bar(angle))), angle) for angle in np.linspace(0, 3, 20))

    assert test_score() < 12
    for _ in range(70):
        scene = bar(0.0)  # only this one: the other angles must come from the augmentation
        action = act("grasp", 0.5, rng.uniform(-0.05, 0.05), rng.integers(16) * math.tau / 16)
        action = policy.choose(Observation(scene), explore=True) if rng.random() < 0.3 else action
        learner.learn(transition(scene, action, scene, float(works(action, 0.0)), finished=True))
    assert test_score() >= 18


def test_spot_q_pulls_a_forbidden_favourite_to_zero():
    learner = constant_learner(0, 1, 0, **{"task.name": "clear"})
    for _ in range(40):
        learner.learn(transition(CUBE, act("grasp"), CUBE, 1.0, finished=True))
    grasps = learner.average.values(Grid.of(CUBE))[Primitive.GRASP, 0]
    assert learner.zero_targets > 0
    assert grasps[0, 0] < 0.4  # no action was ever taken there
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
    experience = constant_learner(1, 2, 3).remember(transition(CUBE, act("grasp"), CUBE, 1.0, **flags))
    assert experience.target(0.5) == pytest.approx(target)


def test_the_bootstrap_ignores_what_the_masks_forbid():
    empty = table(workspace=SETTINGS.workspace)
    assert constant_learner(1, 2, 3).remember(transition(CUBE, act("grasp"), empty, 1.0)).target(0.5) == 1


def test_replay_gives_the_fresh_failure_itself_first_and_keeps_to_its_capacity():
    first = QLearner(SETTINGS).remember(transition(CUBE, act("grasp"), CUBE))
    replay = Replay(50)
    for number in range(75):
        replay.add(replace(first, reward=number, succeeded=number != 74))
    batch = [item.reward for item in replay.sample(2000, np.random.default_rng(0))]
    assert batch[:250] == [74] * 250
    assert set(batch[250:]) == set(range(25, 75))


def test_a_nan_loss_is_dropped_and_reported_and_the_weights_stay(caplog):
    learner = QLearner(SETTINGS)
    before = learner.average.tensors()
    learner.learn(transition(CUBE, act("grasp"), CUBE, math.nan))
    assert learner.dropped_updates == SETTINGS.learner.updates_per_action
    assert "dropped" in caplog.text
    np.testing.assert_equal(learner.average.tensors(), before)
