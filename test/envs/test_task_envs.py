"""The task environments give an outside learner what our own policy gets."""

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env

from ros_rl.affordance.grid import index_of
from ros_rl.affordance.loading import load_policy
from ros_rl.core.actions import Observation
from ros_rl.core.settings import Settings


def test_our_own_policy_acts_through_the_environment_inside_its_masks_and_gets_its_metrics():
    env = gymnasium.make("ros_rl.envs:ros_rl/Stack-v1", settings={"run.mode": "eval"}, render_mode="rgb_array")
    policy, (observation, info) = load_policy(Settings()), env.reset(seed=0)
    first, ended = env.render(), False
    while not ended:
        heightmap = env.unwrapped._grid.heightmap
        decision = policy.decide(Observation(heightmap, bool(observation["holding"])))
        np.testing.assert_array_equal(info["action_mask"], decision.grid.allowed(observation["holding"]))
        np.testing.assert_array_equal(observation["marks"], decision.grid.marks)
        observation, _, terminated, truncated, info = env.step(index_of(decision.action, heightmap.workspace))
        assert (env.unwrapped._chosen.x_m, env.unwrapped._chosen.y_m) == (decision.action.x_m, decision.action.y_m)
        ended = terminated or truncated
    assert (info["is_success"], info["metrics"]["efficiency"], info["metrics"]["collisions"]) == (True, 1, 0)
    assert (env.unwrapped.evaluation().trials, env.unwrapped.evaluation().actions) == (1, 6)
    assert (first.shape, first.dtype) == ((330, 480, 3), np.uint8)
    assert (first != env.render()).any()


def test_the_coarse_version_keeps_its_spaces_and_has_masks_too():
    env = gymnasium.make("ros_rl.envs:ros_rl/Row-v0", render_mode="rgb_array")
    assert (env.action_space.nvec.tolist(), set(env.observation_space)) == (
        [3, 16, 56, 56],
        {"height", "color", "holding"},
    )
    assert env.reset(seed=0)[1]["action_mask"].shape == (3, 56, 56)
    check_env(env.unwrapped, skip_render_check=True)
