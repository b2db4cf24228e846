"""Environment wrappers, subprocess environments, the external suites, and action validation."""

import json
import multiprocessing
import os
import signal

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from scenes import configured

from ros_rl.core.errors import RosRlError
from ros_rl.envs.imagined import ImaginedFrames
from ros_rl.envs.workers import SubprocessEnv
from ros_rl.envs.wrappers import (
    ColorJitter,
    PeriodicDisturbance,
    RandomAction,
    RandomRepeat,
    add_observation_wrappers,
    to_lab,
)
from ros_rl.foresight.dynamics.network import PredictorConfig
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.imagination import OnlinePredictorTrainer
from ros_rl.learning.agent import Agent
from ros_rl.store.run import Run
from ros_rl.training.agents import make_env


class RecordingEnv(gymnasium.Env):
    """Records each action, gives a reward of 1 for it, and always shows the same orange image."""

    action_space, observation_space = spaces.Discrete(1000), spaces.Box(0, 255, (8, 12, 3), np.uint8)

    def __init__(self, length=10**9):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.taken = []
        return np.full((8, 12, 3), (200, 100, 50), np.uint8), {}

    def step(self, action):
        self.taken.append(int(action))
        return np.full((8, 12, 3), (200, 100, 50), np.uint8), 1.0, len(self.taken) == self.length, False, {}


def actions_taken(wrapper, seed=0):
    np.random.seed()  # The global generator must have no effect.
    (env := wrapper(recording := RecordingEnv())).reset(seed=seed)
    assert sum(env.step(0)[1] for _ in range(1000)) == len(recording.taken)
    return recording.taken


@pytest.mark.parametrize(
    ("wrapper", "steps", "random"),
    [(RandomRepeat, 2000, 0), (RandomAction, 1000, 0.1), (PeriodicDisturbance, 1400, 2 / 7)],
)
def test_a_disturbance_comes_as_often_as_it_should_sums_its_rewards_and_follows_the_seed(wrapper, steps, random):
    taken = actions_taken(wrapper)
    assert len(taken) == pytest.approx(steps, rel=0.05)
    assert np.mean(np.array(taken) != 0) == pytest.approx(random, abs=0.02)
    assert taken == actions_taken(wrapper) != actions_taken(wrapper, seed=1)


def test_a_disturbance_stops_where_the_episode_ends():
    (env := PeriodicDisturbance(RecordingEnv(2), every=1)).reset()
    assert env.step(0)[1:3] == (2, True)


def test_colours_are_jittered_for_a_whole_episode_from_its_first_frame_and_hue_goes_both_ways():
    env, greens = ColorJitter(RecordingEnv()), []
    for seed in range(12):
        first = env.reset(seed=seed)[0]
        assert (first == env.step(0)[0]).all()
        greens.append(int(first[0, 0, 1]) - int(first[0, 0, 2]))
    assert min(greens) < 0 < 70 < max(greens)


def test_lab_has_the_published_values():
    lab = to_lab(np.array([[[255, 255, 255], [255, 0, 0]]], np.uint8))[0]
    np.testing.assert_allclose(
        (lab + np.array([1, 0, 0])) * [50, 110, 110], [[100, 0, 0], [53.24, 80.09, 67.2]], atol=0.3
    )


@pytest.mark.parametrize(("color", "channels"), [("rgb", 6), ("grey", 2), ("lab", 6)])
def test_images_in_a_dictionary_are_resized_and_stacked_as_their_space_says(color, channels):
    space = spaces.Dict(image=RecordingEnv.observation_space, state=spaces.Box(0, 1, (5,)))
    env = gymnasium.wrappers.TransformObservation(
        RecordingEnv(), lambda image: {"image": image, "state": np.zeros(5, "f")}, space
    )
    env = add_observation_wrappers(
        env, configured(wrappers__side_px=10, wrappers__jitter=0.2, wrappers__color=color, wrappers__frames=2).wrappers
    )
    observation = env.reset(seed=0)[0]
    assert (observation["image"].shape, observation["state"].shape, observation in env.observation_space) == (
        (10, 10, channels),
        (10,),
        True,
    )


@pytest.mark.parametrize("game", ["Goal", "Forage", "Shooter"])
def test_each_game_in_the_arena_can_be_won_and_lost(game):
    check_env(
        (env := gymnasium.make(f"ros_rl.envs:ros_rl/Arena{game}-v0", side_px=8)).unwrapped, skip_render_check=True
    )
    rewards, _ = set(), (env.reset(seed=0), env.action_space.seed(0))
    for _ in range(300):
        _, reward, *ends, _ = env.step(env.action_space.sample())
        rewards.add(reward)
        if any(ends):
            env.reset()
    assert rewards >= {-1, 0, 1}


def test_the_predictor_learns_from_an_episode_that_never_ends():
    predictor = Predictor.untrained(PredictorConfig(3, 1, 4, "spatial"), 0)
    trainer = OnlinePredictorTrainer(
        predictor, configured(dynamics__batch_size=2, dynamics__horizon=1, dynamics__learning_rate=0.03).dynamics, 1
    )
    env = ImaginedFrames(RecordingEnv(), predictor, 2, trainer)
    errors = [np.abs(env.reset()[0].astype(int) - [200, 100, 50] * 3).mean()]
    with torch.no_grad():
        errors += [np.abs(env.step(0)[0].astype(int) - [200, 100, 50] * 3).mean() for _ in range(80)]
    assert errors[-1] < errors[20] / 2


def test_ppo_trains_with_imagined_frames_and_is_evaluated_with_its_runs_predictor(cli, tmp_path):
    overrides = [
        "wrappers.imagine=bundled",
        "wrappers.side_px=12",
        "wrappers.tune_every=16",
        "ppo.envs=1",
        "ppo.epochs=1",
    ]
    game = "--env", "ros_rl/ArenaShooter-v0"
    status, _, err = cli(
        "train", *game, "--actions", 1, "--out", tmp_path, *(word for each in overrides for word in ("--set", each))
    )
    assert (status, "Not loaded" in err, Agent.load(tmp_path).config.inputs[0].shape) == (0, True, [12, 12, 12])
    assert Predictor.load(tmp_path / "predictor.safetensors").network.config.channels == 3
    assert json.loads(cli("eval", *game, "--policy", tmp_path, "--trials", 1, "--json")[1])["trials"] == 1


@pytest.mark.slow
def test_workers_change_nothing_in_what_ppo_learns(cli, tmp_path):
    episodes = []
    for workers in ("false", "true"):
        overrides = "--set", f"ppo.workers={workers}", "--set", "ppo.envs=2", "--set", "ppo.epochs=1"
        assert cli("train", "--env", "CartPole-v1", "--actions", 200, "--out", tmp_path / workers, *overrides)[0] == 0
        with Run(tmp_path / workers) as run:
            episodes.append(run.episodes())
    assert episodes[0] == episodes[1] != []


def test_a_dead_worker_is_reported():
    others = set(multiprocessing.active_children())
    (worker := SubprocessEnv(RecordingEnv, 60)).reset()
    (process,) = set(multiprocessing.active_children()) - others
    process.kill()
    process.join()
    with pytest.raises(RosRlError, match="has died"):
        worker.step(0)
    worker.close()


def test_a_worker_that_hangs_is_reported():
    others = set(multiprocessing.active_children())
    worker = SubprocessEnv(RecordingEnv, 0.2)
    (process,) = set(multiprocessing.active_children()) - others
    os.kill(process.pid, signal.SIGSTOP)
    with pytest.raises(RosRlError, match="did not answer"):
        worker.reset()
    process.kill()
    process.join()
    worker.close()


def test_an_atari_game_is_ready_for_pixels():
    env = make_env(
        configured(
            agent__env="ALE/Breakout-v5", wrappers__color="grey", wrappers__frames=4, wrappers__repeat_chance=0.5
        ),
        True,
    )
    assert env.reset(seed=0)[0].shape == (84, 84, 4)
    assert any(env.step(0)[2] for _ in range(100))  # the ball was fired, and a lost life ends it


def test_dm_control_gives_what_its_space_says_and_ends_with_its_own_episode():
    pytest.importorskip("shimmy", reason="the extra dm_control is not installed")
    env = make_env(
        configured(agent__env="dm_control/cartpole-balance-v0", wrappers__side_px=16, wrappers__repeat_chance=0.95),
        True,
    )
    observation, steps = env.reset(seed=0)[0], 0
    assert (observation["pixels"].shape, observation["state"].shape, observation in env.observation_space) == (
        (16, 16, 3),
        (5,),
        True,
    )
    while not env.step(np.zeros(1))[3]:
        steps += 1
    assert env.unwrapped._env.physics.time() == pytest.approx(10)
    env.close()


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("Stack", [[1, 0, 999, 0], [1, 0, -1, 0], [1, 0.5, 0, 0], [1, 0, 0]]),
        ("Reach", [[0, 0, 5], [0, 0, float("nan")], [0, 0], "up"]),
        ("ArenaGoal", [4, -1, 1.5, None]),
    ],
)
def test_an_action_outside_the_space_is_refused(name, actions):
    env = gymnasium.make(f"ros_rl.envs:ros_rl/{name}-v0", disable_env_checker=True)
    env.reset(seed=0)
    for action in actions:
        with pytest.raises(ValueError, match="not in the action space"):
            env.step(action)
    assert env.step(env.action_space.sample().tolist())[0] in env.observation_space
