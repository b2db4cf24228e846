"""DQN and PPO on toy problems, each of which one of Plan4MC's bugs would fail."""

import json

import gymnasium
import numpy as np
import pytest
import safetensors.torch
import torch
from gymnasium import spaces
from scenes import configured

from ros_rl.core.errors import RosRlError
from ros_rl.learning.agent import Agent, AgentConfig, stack_inputs
from ros_rl.learning.dqn import Dqn
from ros_rl.learning.encoders import ImageEncoder, resnet18
from ros_rl.learning.ppo import Ppo, estimate_advantages
from ros_rl.learning.rollouts import run_episodes
from ros_rl.store.run import Run

QUICK = {"agent__width": 32, "agent__learning_rate": 0.005, "agent__batch_size": 64, "agent__discount": 0.9}
QUICK |= {"dqn__warm_up": 50, "dqn__target_every": 20, "dqn__explore_steps": 400, "ppo__envs": 4, "ppo__horizon": 32}


class ToyEnv(gymnasium.Env):
    """An environment made of functions. `dynamics` returns the next state, the reward and whether it terminates."""

    def __init__(self, observations, actions, start, dynamics, limit=20, observe=lambda state: state):
        self.observation_space, self.action_space, self.resets = observations, actions, 0
        self._start, self._dynamics, self._limit, self._observe = start, dynamics, limit, observe

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self._steps, self.resets = self._start(self.np_random), 0, self.resets + 1
        return self._observe(self.state), {}

    def step(self, action):
        (self.state, reward, ended), self._steps = self._dynamics(self.state, action), self._steps + 1
        return self._observe(self.state), reward, ended, self._steps >= self._limit, {}


def chain_env():
    def dynamics(state, right):
        return (state := state + 1 if right else 0), float(state == 5), state == 5

    return ToyEnv(spaces.Discrete(6), spaces.Discrete(2), lambda rng: int(rng.integers(5)), dynamics)


def constant_reward_env(ends):
    return lambda: ToyEnv(spaces.Discrete(1), spaces.Discrete(2), lambda rng: 0, lambda *_: (0, 1.0, ends), limit=3)


def trained_learner(make_env, algorithm, steps, **changes):
    settings = configured(**{**QUICK, "agent__algorithm": algorithm, **changes})
    learner = (Dqn if algorithm == "dqn" else Ppo)(make_env, settings, lambda episode: None)
    learner.learn(steps)
    return learner


def mean_return(learner, make_env):
    return np.mean([each.reward for each in run_episodes(make_env(), learner.agent.actor, 40, 1)])


def value(learner, observation):
    inputs, network = stack_inputs([learner.agent.read(observation)]), learner.agent.network
    with torch.no_grad():
        return float(
            network(inputs).max() if isinstance(learner, Dqn) else network.critic(inputs, torch.zeros(1, 32))[0]
        )


def test_dqn_carries_a_reward_back_along_a_chain_through_a_target_that_has_no_gradient():
    learner = trained_learner(chain_env, "dqn", 700)
    assert value(learner, 0) == pytest.approx(0.9**4, abs=0.05)
    assert all(each.grad is None for each in learner.target.parameters())
    assert value(trained_learner(chain_env, "dqn", 400, dqn__target_every=10**6), 0) < 0.4


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize(("ends", "expected"), [(True, 1), (False, 2)])
def test_termination_stops_bootstrapping_and_truncation_does_not(algorithm, ends, expected):
    learner = trained_learner(
        constant_reward_env(ends), algorithm, 300 if algorithm == "dqn" else 1000, agent__discount=0.5, ppo__kl=0
    )
    assert value(learner, 0) == pytest.approx(expected, abs=0.1)


def test_only_repeated_random_actions_reach_a_reward_that_takes_twelve_steps_the_same_way():
    def far_goal_env():
        def dynamics(state, action):
            return (state := state + 1 if action == 2 else 0), float(state == 12), state == 12

        return ToyEnv(spaces.Discrete(13), spaces.Discrete(3), lambda rng: 0, dynamics, limit=50)

    def arrivals(max_repeat):
        episodes, exploring = [], {"dqn__explore_steps": 10**6, "dqn__warm_up": 10**6, "dqn__max_repeat": max_repeat}
        Dqn(far_goal_env, configured(**{**QUICK, "agent__algorithm": "dqn", **exploring}), episodes.append).learn(1500)
        return sum(each.reward for each in episodes)

    assert arrivals(1) == 0 < 5 < arrivals(8)


def test_n_step_returns_give_the_same_values():
    assert value(
        trained_learner(constant_reward_env(False), "dqn", 300, agent__discount=0.5, dqn__rewards=2), 0
    ) == pytest.approx(2, abs=0.1)


def test_advantages_do_not_reach_across_episodes():
    rewards, ended = np.array([[1.0], [2], [4]]), np.array([[False], [True], [False]])
    advantages = estimate_advantages(rewards, np.zeros((3, 1)), np.array([[0.0], [10], [0]]), ended, 0.5, 0.5)
    assert advantages.ravel().tolist() == [1 + 0.25 * 7, 7, 4]


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_the_same_seed_gives_the_same_weights_and_each_episode_is_reset_once(algorithm):
    envs = []

    def counted():
        envs.append(constant_reward_env(False)())
        return envs[-1]

    weights = [trained_learner(chain_env, algorithm, 100, run__seed=seed).agent.to_bytes("") for seed in (1, 1, 2)]
    assert weights[0] == weights[1] != weights[2]
    steps = trained_learner(counted, algorithm, 120, ppo__horizon=30).steps
    assert sum(env.resets - 1 for env in envs) == steps / 3


def test_ppo_learns_multi_discrete_and_continuous_actions_from_a_dict_whose_goals_are_negative():
    observation_space = spaces.Dict(goal=spaces.Box(-2, -1, (1,)), other=spaces.Discrete(3))

    def toy(actions, reward):
        def start(rng):
            return {"goal": -rng.integers(1, 3, 1).astype("f4"), "other": int(rng.integers(3))}

        return lambda: ToyEnv(
            observation_space, actions, start, lambda state, action: (state, reward(state, action), True)
        )

    factored = toy(
        spaces.MultiDiscrete([2, 3]), lambda state, a: float(a[0] == -state["goal"][0] - 1) + (a[1] == state["other"])
    )
    assert mean_return(trained_learner(factored, "ppo", 1500), factored) == 2
    continuous = toy(spaces.Box(-3, 0, (1,)), lambda state, a: -abs(a[0] - state["goal"][0]))
    assert mean_return(trained_learner(continuous, "ppo", 2000), continuous) > -0.2


def test_only_a_recurrent_policy_remembers_a_cue():
    def dynamics(state, action):
        (cue, step) = state
        return (cue, step + 1), float(step == 2 and action == cue), step == 2

    def toy():
        def observe(state):
            return 2 if state[1] else state[0]

        return ToyEnv(
            spaces.Discrete(3), spaces.Discrete(2), lambda rng: (int(rng.integers(2)), 0), dynamics, observe=observe
        )

    options = {"ppo__envs": 16, "ppo__horizon": 6, "ppo__epochs": 4, "agent__batch_size": 96}
    assert mean_return(trained_learner(toy, "ppo", 2500, ppo__recurrent=True, **options), toy) == 1
    assert mean_return(trained_learner(toy, "ppo", 500, **options), toy) < 0.7


def test_ppo_stops_updating_when_the_kl_divergence_is_too_large():
    large_updates = {"agent__learning_rate": 0.05, "ppo__epochs": 30}
    assert (
        trained_learner(chain_env, "ppo", 1, ppo__kl=0.001, **large_updates).updates
        < 10
        < trained_learner(chain_env, "ppo", 1, ppo__kl=0, **large_updates).updates
    )


class BitFlipEnv(ToyEnv):
    def __init__(self, count=9):
        def start(rng):
            return dict(zip(("achieved_goal", "desired_goal"), rng.integers(2, size=(2, count)), strict=True))

        def dynamics(state, bit):
            state = state | {"achieved_goal": state["achieved_goal"] ^ (np.arange(count) == bit)}
            return state, self.compute_reward(*state.values(), {}), self.compute_terminated(*state.values(), {})

        bits = spaces.MultiBinary(count)
        super().__init__(
            spaces.Dict(achieved_goal=bits, desired_goal=bits), spaces.Discrete(count), start, dynamics, count
        )

    def compute_terminated(self, achieved, goal, info):
        return bool((achieved == goal).all())

    def compute_reward(self, achieved, goal, info):
        return float(self.compute_terminated(achieved, goal, info))


def test_bits_are_flipped_only_with_hindsight():
    options = {"agent__width": 128, "agent__learning_rate": 0.002, "agent__discount": 0.7, "dqn__target_every": 100}
    assert mean_return(trained_learner(BitFlipEnv, "dqn", 5000, **options), BitFlipEnv) > 0.8
    assert mean_return(trained_learner(BitFlipEnv, "dqn", 5000, dqn__hindsight=0, **options), BitFlipEnv) < 0.3


def lit_side_env():
    def observe(side):
        return {"image": np.repeat(np.array([[1 - side] * 8 + [side] * 8] * 16, np.uint8)[..., None] * 255, 3, 2)}

    images = spaces.Dict(image=spaces.Box(0, 255, (16, 16, 3), np.uint8))
    return ToyEnv(
        images,
        spaces.Discrete(2),
        lambda rng: int(rng.integers(2)),
        lambda state, a: (state, float(a == state), True),
        observe=observe,
    )


def test_a_new_encoder_already_tells_where_a_small_shape_is():
    images = torch.zeros(2, 3, 32, 32)
    images[0, :, 4:7, 4:7] = images[1, :, 20:23, 24:27] = 1
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        first, second = ImageEncoder((3, 32, 32))(images)
    assert (first - second).norm() > 0.5 * first.norm()


def test_images_are_learned_from():
    assert mean_return(trained_learner(lit_side_env, "dqn", 120, agent__batch_size=16), lit_side_env) == 1


def test_a_frozen_encoder_embeds_each_frame_and_is_no_part_of_the_agent(tmp_path):
    safetensors.torch.save_file(resnet18().state_dict(), path := tmp_path / "resnet.safetensors")
    agent = Agent(AgentConfig.of(env := lit_side_env(), configured(agent__encoder=str(path))))
    embeddings = [agent.read(env._observe(side))[0] for side in (0, 1, 0)]
    assert (embeddings[0].shape, len(agent.to_bytes("")) < 10**6) == ((512,), True)
    assert [np.array_equal(embeddings[0], other) for other in embeddings[1:]] == [False, True]
    safetensors.torch.save_file({"other": torch.zeros(1)}, path)
    with pytest.raises(RosRlError, match="ResNet-18"):
        Agent(agent.config)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_an_agent_is_trained_resumed_evaluated_and_reported(cli, tmp_path, algorithm):
    options = "--env", "CartPole-v1", "--algorithm", algorithm, "--out", tmp_path / "run"
    if algorithm == "dqn":
        options += "--set", "dqn.warm_up=200"
    for steps in (256, 512):
        assert cli("train", *options, "--actions", steps)[0] == 0
    with Run(tmp_path / "run") as run:
        assert [each["steps"] for each in run.notes("learner")] == [256, 512]
        count = len(run.episodes())
    status, out, _ = cli("eval", "--env", "CartPole-v1", "--policy", tmp_path / "run", "--trials", 2, "--json")
    assert (status, json.loads(out)["trials"], json.loads(out)["completion"]) == (0, 2, None)
    assert (cli("report", tmp_path / "run")[0], "Return, over" in (tmp_path / "run" / "report.html").read_text()) == (
        0,
        True,
    )
    assert cli("export", tmp_path / "run", "--csv", tmp_path / "a.csv", "--tensorboard", tmp_path / "board")[0] == 0
    assert len((tmp_path / "a.csv").read_text().splitlines()) == count + 1
    assert "not those of 'Acrobot-v1'" in cli("eval", "--env", "Acrobot-v1", "--policy", tmp_path / "run")[2]
    assert "agent.width" in cli("train", *options, "--set", "agent.width=8")[2]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--env", "CartPol-v1"], "Cannot make the environment"),
        (["--env", "nowhere:Thing-v0"], "Cannot make the environment"),
        (["--env", "CartPole-v1", "--algorithm", "sac"], "dqn, ppo"),
        (["--env", "CartPole-v1", "--task", "row"], "--task is for"),
        (["--algorithm", "dqn"], "--env"),
    ],
)
def test_a_mistake_leaves_no_folder(cli, tmp_path, args, message):
    status, _, err = cli("train", *args, "--out", tmp_path / "run")
    assert (status, message in err, (tmp_path / "run").exists()) == (2, True, False)
