import itertools

import numpy as np
import pytest
from scenes import configured

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Score
from ros_rl.tasks.rewards import trial_targets, with_reward


@pytest.mark.parametrize(
    ("kind", "plain", "with_setback"),
    [("base", 1, 1), ("situation_removal", 1, 0), ("progress", 0.75, 0), ("trial", 0.75, 0), ("discounted", 0.75, 0)],
)
def test_each_reward_builds_on_the_one_before(kind, plain, with_setback):
    def reward(primitive, succeeded=True, setback=False, **changes):
        task = configured(task__reward=kind, **changes).task
        return with_reward(Score(0, 0.75, succeeded, True, setback), primitive, 0.75, task).reward

    assert (reward(Primitive.GRASP), reward(Primitive.GRASP, setback=True)) == (plain, with_setback)
    assert reward(Primitive.PLACE, succeeded=False) == 0
    assert (reward(Primitive.PUSH), reward(Primitive.PUSH, task__push_reward=0)) == (pytest.approx(plain / 10), 0)


@pytest.mark.parametrize(
    ("changes", "targets"),
    [
        ({"task__reward": "trial"}, [1, 0, 2 + 0.5 * 8, 8]),
        ({"task__reward": "trial", "task__last_step": "discount"}, [1, 0, 2 + 0.5 * 6, 6]),
        ({"task__reward": "discounted"}, [0.5, 1, 2, 4]),
        ({"task__reward": "progress"}, None),
        ({"task__name": "stack"}, [1, 0, 2 + 0.5 * 8, 8]),
        ({"task__name": "row"}, None),
    ],
)
def test_rewards_over_a_trial(changes, targets):
    assert trial_targets([1, 0, 2, 4], configured(**changes)) == targets


def test_the_trial_reward_reproduces_good_robots_own_log_exactly(shared_data):
    def log(name):
        return np.loadtxt(shared_data / "good_robot" / "stack_run" / "transitions" / f"{name}.log.txt")

    settings = configured(task__reward="trial", task__last_step="discount", learner__discount=0.5)
    rewards, ends = log("reward-value").tolist(), [0, *log("clearance").astype(int)]
    trials = [rewards[start:end] for start, end in itertools.pairwise(ends) if end > start]
    ours = [target for trial in trials for target in trial_targets(trial, settings)]
    assert len(ours) == 3561
    assert ours == log("trial-reward-value").tolist()
