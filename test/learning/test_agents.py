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
from ros_rl.learning.agent import Agent, AgentConfig, batched
from ros_rl.learning.dqn import Dqn
from ros_rl.learning.encoders import Pixels, resnet18
from ros_rl.learning.ppo import Ppo, advantages_of
from ros_rl.learning.rollouts import play
from ros_rl.store.run import Run

QUICK = {"agent__width": 32, "agent__learning_rate": 0.005, "agent__batch_size": 64, "agent__discount": 0.9}
QUICK |= {"dqn__warm_up": 50, "dqn__target_every": 20, "dqn__explore_steps": 400, "ppo__envs": 4, "ppo__horizon": 32}


class Toy(gymnasium.Env):
    """`move` gives the next state, the reward and whether that ends it."""

    def __init__(self, observations, actions, start, move, limit=20, see=lambda state: state):
        self.observation_space, self.action_space, self.resets = observations, actions, 0
        self._start, self._move, self._limit, self._see = start, move, limit, see

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self._steps, self.resets = self._start(self.np_random), 0, self.resets + 1
        return self._see(self.state), {}

    def step(self, action):
        (self.state, reward, ended), self._steps = self._move(self.state, action), self._steps + 1
        return self._see(self.state), reward, ended, self._steps >= self._limit, {}


def chain():
    def move(at, right):
        return (at := at + 1 if right else 0), float(at == 5), at == 5

    return Toy(spaces.Discrete(6), spaces.Discrete(2), lambda rng: int(rng.integers(5)), move)


def constant(ends):
    return lambda: Toy(spaces.Discrete(1), spaces.Discrete(2), lambda rng: 0, lambda *_: (0, 1.0, ends), limit=3)


def learned(make_env, algorithm, steps, **changes):
    settings = configured(**{**QUICK, "agent__algorithm": algorithm, **changes})
    learner = (Dqn if algorithm == "dqn" else Ppo)(make_env, settings, lambda episode: None)
    learner.learn(steps)
    return learner


def mean_return(learner, make_env):
    return np.mean([each.reward for each in play(make_env(), learner.agent.actor, 40, 1)])


def value(learner, observation):
    inputs, network = batched([learner.agent.read(observation)]), learner.agent.network
    with torch.no_grad():
        return float(
            network(inputs).max() if isinstance(learner, Dqn) else network.critic(inputs, torch.zeros(1, 32))[0]
        )


def test_dqn_carries_a_reward_back_along_a_chain_through_a_target_that_has_no_gradient():
    learner = learned(chain, "dqn", 700)
    assert value(learner, 0) == pytest.approx(0.9**4, abs=0.05)
    assert all(each.grad is None for each in learner.target.parameters())
    assert value(learned(chain, "dqn", 400, dqn__target_every=10**6), 0) < 0.4


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize(("ends", "expected"), [(True, 1), (False, 2)])
def test_an_ending_cuts_the_future_off_and_a_time_limit_does_not(algorithm, ends, expected):
    learner = learned(constant(ends), algorithm, 300 if algorithm == "dqn" else 1000, agent__discount=0.5, ppo__kl=0)
    assert value(learner, 0) == pytest.approx(expected, abs=0.1)


def test_several_steps_rewards_give_the_same_values():
    assert value(learned(constant(False), "dqn", 300, agent__discount=0.5, dqn__rewards=2), 0) == pytest.approx(
        2, abs=0.1
    )


def test_advantages_do_not_reach_across_episodes():
    rewards, ended = np.array([[1.0], [2], [4]]), np.array([[False], [True], [False]])
    gains = advantages_of(rewards, np.zeros((3, 1)), np.array([[0.0], [10], [0]]), ended, 0.5, 0.5)
    assert gains.ravel().tolist() == [1 + 0.25 * 7, 7, 4]


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_the_same_seed_gives_the_same_weights_and_each_episode_is_reset_once(algorithm):
    envs = []

    def counted():
        envs.append(constant(False)())
        return envs[-1]

    weights = [learned(chain, algorithm, 100, run__seed=seed).agent.to_bytes("") for seed in (1, 1, 2)]
    assert weights[0] == weights[1] != weights[2]
    steps = learned(counted, algorithm, 120, ppo__horizon=30).steps
    assert sum(env.resets - 1 for env in envs) == steps / 3


def test_ppo_learns_factored_choices_and_numbers_from_a_dict_whose_goals_are_negative():
    seen = spaces.Dict(goal=spaces.Box(-2, -1, (1,)), other=spaces.Discrete(3))

    def toy(actions, reward):
        def start(rng):
            return {"goal": -rng.integers(1, 3, 1).astype("f4"), "other": int(rng.integers(3))}

        return lambda: Toy(seen, actions, start, lambda state, action: (state, reward(state, action), True))

    factored = toy(
        spaces.MultiDiscrete([2, 3]), lambda at, a: float(a[0] == -at["goal"][0] - 1) + (a[1] == at["other"])
    )
    assert mean_return(learned(factored, "ppo", 1500), factored) == 2
    numbers = toy(spaces.Box(-3, 0, (1,)), lambda at, a: -abs(a[0] - at["goal"][0]))
    assert mean_return(learned(numbers, "ppo", 2000), numbers) > -0.2


def test_only_a_recurrent_policy_remembers_a_cue():
    def move(state, action):
        (cue, step) = state
        return (cue, step + 1), float(step == 2 and action == cue), step == 2

    def toy():
        def see(state):
            return 2 if state[1] else state[0]

        return Toy(spaces.Discrete(3), spaces.Discrete(2), lambda rng: (int(rng.integers(2)), 0), move, see=see)

    options = {"ppo__envs": 16, "ppo__horizon": 6, "ppo__epochs": 4, "agent__batch_size": 96}
    assert mean_return(learned(toy, "ppo", 2500, ppo__recurrent=True, **options), toy) == 1
    assert mean_return(learned(toy, "ppo", 500, **options), toy) < 0.7


def test_a_round_of_ppo_ends_when_the_policy_has_moved_too_far():
    hasty = {"agent__learning_rate": 0.05, "ppo__epochs": 30}
    assert (
        learned(chain, "ppo", 1, ppo__kl=0.001, **hasty).updates
        < 10
        < learned(chain, "ppo", 1, ppo__kl=0, **hasty).updates
    )


class Bits(Toy):
    def __init__(self, count=9):
        def start(rng):
            return dict(zip(("achieved_goal", "desired_goal"), rng.integers(2, size=(2, count)), strict=True))

        def move(state, bit):
            state = state | {"achieved_goal": state["achieved_goal"] ^ (np.arange(count) == bit)}
            return state, self.compute_reward(*state.values(), {}), self.compute_terminated(*state.values(), {})

        bits = spaces.MultiBinary(count)
        super().__init__(spaces.Dict(achieved_goal=bits, desired_goal=bits), spaces.Discrete(count), start, move, count)

    def compute_terminated(self, achieved, goal, info):
        return bool((achieved == goal).all())

    def compute_reward(self, achieved, goal, info):
        return float(self.compute_terminated(achieved, goal, info))


def test_bits_are_flipped_only_with_hindsight():
    options = {"agent__width": 128, "agent__learning_rate": 0.002, "agent__discount": 0.7, "dqn__target_every": 100}
    assert mean_return(learned(Bits, "dqn", 5000, **options), Bits) > 0.8
    assert mean_return(learned(Bits, "dqn", 5000, dqn__hindsight=0, **options), Bits) < 0.3


def lit_side():
    def see(side):
        return {"image": np.repeat(np.array([[1 - side] * 8 + [side] * 8] * 16, np.uint8)[..., None] * 255, 3, 2)}

    images = spaces.Dict(image=spaces.Box(0, 255, (16, 16, 3), np.uint8))
    return Toy(
        images, spaces.Discrete(2), lambda rng: int(rng.integers(2)), lambda at, a: (at, float(a == at), True), see=see
    )


def test_a_new_encoder_already_tells_where_a_small_shape_is():
    images = torch.zeros(2, 3, 32, 32)
    images[0, :, 4:7, 4:7] = images[1, :, 20:23, 24:27] = 1
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        first, second = Pixels((3, 32, 32))(images)
    assert (first - second).norm() > 0.5 * first.norm()


def test_images_are_learned_from():
    assert mean_return(learned(lit_side, "dqn", 120, agent__batch_size=16), lit_side) == 1


def test_a_frozen_encoder_embeds_each_frame_and_is_no_part_of_the_agent(tmp_path):
    safetensors.torch.save_file(resnet18().state_dict(), path := tmp_path / "resnet.safetensors")
    agent = Agent(AgentConfig.of(env := lit_side(), configured(agent__encoder=str(path))))
    embeddings = [agent.read(env._see(side))[0] for side in (0, 1, 0)]
    assert (embeddings[0].shape, len(agent.to_bytes("")) < 10**6) == ((512,), True)
    assert [np.array_equal(embeddings[0], other) for other in embeddings[1:]] == [False, True]
    safetensors.torch.save_file({"other": torch.zeros(1)}, path)
    with pytest.raises(RosRlError, match="ResNet-18"):
        Agent(agent.design)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_an_agent_is_trained_resumed_measured_and_reported(cli, tmp_path, algorithm):
    options = "--env", "CartPole-v1", "--algorithm", algorithm, "--out", tmp_path / "run"
    options += ("--set", "dqn.warm_up=200") * (algorithm == "dqn")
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
    ("words", "complaint"),
    [
        (["--env", "CartPol-v1"], "Cannot make the environment"),
        (["--env", "nowhere:Thing-v0"], "Cannot make the environment"),
        (["--env", "CartPole-v1", "--algorithm", "sac"], "dqn, ppo"),
        (["--env", "CartPole-v1", "--task", "row"], "--task is for"),
        (["--algorithm", "dqn"], "--env"),
    ],
)
def test_a_mistake_leaves_no_folder(cli, tmp_path, words, complaint):
    status, _, err = cli("train", *words, "--out", tmp_path / "run")
    assert (status, complaint in err, (tmp_path / "run").exists()) == (2, True, False)
