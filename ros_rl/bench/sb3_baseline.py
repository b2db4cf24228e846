"""Stable-Baselines3's DQN and PPO as baselines, with RL Zoo's hyperparameters or with ours."""

import math
from typing import Any

import gymnasium
import numpy as np

from ros_rl.bench.common import TEST_ENV_SEED
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor, Env
from ros_rl.learning.rollouts import run_episodes
from ros_rl.learning.spaces import ActionSpec
from ros_rl.training.agents import make_env, tuned_defaults

try:
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
except ModuleNotFoundError:
    raise RosRlError("This benchmark needs Stable-Baselines3. Install it, with `pip install ros_rl[bench]`.") from None

_ZOO_DQN_NETWORK = {"policy_kwargs": {"net_arch": [256, 256]}}
# RL Baselines3 Zoo's tuned hyperparameters: the steps, the copies of the environment, and the learner's arguments.
_ZOO: dict[tuple[str, str], tuple[int, int, dict[str, Any]]] = {
    ("CartPole-v1", "dqn"): (
        50_000,
        1,
        {
            "learning_rate": 2.3e-3,
            "batch_size": 64,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "target_update_interval": 10,
            "train_freq": 256,
            "gradient_steps": 128,
            "exploration_fraction": 0.16,
            "exploration_final_eps": 0.04,
            **_ZOO_DQN_NETWORK,
        },
    ),
    ("Acrobot-v1", "dqn"): (
        100_000,
        1,
        {
            "learning_rate": 6.3e-4,
            "batch_size": 128,
            "buffer_size": 50_000,
            "learning_starts": 0,
            "target_update_interval": 250,
            "train_freq": 4,
            "gradient_steps": -1,
            "exploration_fraction": 0.12,
            "exploration_final_eps": 0.1,
            **_ZOO_DQN_NETWORK,
        },
    ),
    ("CartPole-v1", "ppo"): (
        100_000,
        8,
        {
            "n_steps": 32,
            "batch_size": 256,
            "gae_lambda": 0.8,
            "gamma": 0.98,
            "n_epochs": 20,
            "learning_rate": lambda remaining: 1e-3 * remaining,
            "clip_range": lambda remaining: 0.2 * remaining,
        },
    ),
    ("Acrobot-v1", "ppo"): (1_000_000, 16, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
}


def zoo_learner(env: str, algorithm: str, seed: int) -> tuple[Any, int]:
    """Return an untrained model with RL Zoo's hyperparameters, and the number of steps that they are tuned for."""
    steps, copies, options = _ZOO[env, algorithm]
    envs: Any = DummyVecEnv([lambda: gymnasium.make(env, disable_env_checker=True)] * copies)
    if (env, algorithm) == ("Acrobot-v1", "ppo"):
        envs = VecNormalize(envs)
    return (DQN if algorithm == "dqn" else PPO)("MlpPolicy", envs, seed=seed, device="cpu", **options), steps


def matched_dqn(settings: Settings, env: Env, policy: str, steps: int) -> Any:
    """Return an untrained DQN with our network size, replay, n-step returns and schedules.

    Stable-Baselines3 has no double DQN. `policy` is its name for the network class, and `steps` the length of
    training, of which it expresses schedules as fractions.
    """
    dqn = settings.dqn
    return DQN(
        policy,
        env,
        buffer_size=dqn.capacity,
        learning_starts=dqn.warm_up,
        train_freq=dqn.update_every,
        n_steps=dqn.rewards,
        target_update_interval=dqn.target_every * dqn.update_every,  # Ours counts updates, and theirs steps.
        exploration_fraction=dqn.explore_steps / steps,
        exploration_final_eps=dqn.epsilon,
        **_matched_options(settings, steps),
    )


def sb3_actor(model: Any) -> Actor:
    """Return a model's deterministic policy, as a function from an observation to an action."""
    normalizer = model.get_vec_normalize_env()

    def act(observation: Any) -> Any:
        inputs = normalizer.normalize_obs(observation) if normalizer else observation
        return model.predict(inputs, deterministic=True)[0]

    return act


def zoo_return(env: str, algorithm: str, trials: int, scale: float = 1.0) -> float:
    """Train with RL Zoo's hyperparameters for `scale` times its steps, and return the mean test return."""
    model, steps = zoo_learner(env, algorithm, 0)
    model.learn(math.ceil(scale * steps))
    episodes = run_episodes(gymnasium.make(env), lambda: sb3_actor(model), trials, TEST_ENV_SEED)
    return float(np.mean([episode.reward for episode in episodes]))


def sb3_success_rate(env: str, algorithm: str, trials: int, scale: float = 1.0) -> float:
    """Train on a goal environment with our settings, for `scale` times our steps, and return the test success rate.

    There is no hindsight experience replay: Stable-Baselines3's cannot recompute features that depend on the goal.
    """
    settings = Settings().updated(tuned_defaults(env, algorithm))
    ppo, steps = settings.ppo, settings.run.actions

    def make(training: bool) -> Env:
        unwrapped = make_env(settings, training)
        if algorithm != "dqn":
            return unwrapped
        actions = ActionSpec.of(unwrapped.action_space)
        flat_space = gymnasium.spaces.Discrete(actions.choices)
        return gymnasium.wrappers.TransformAction(unwrapped, lambda index: actions.from_choice(int(index)), flat_space)

    if algorithm == "dqn":
        model = matched_dqn(settings, make(True), "MultiInputPolicy", steps)
    else:
        envs = DummyVecEnv([lambda: make(True)] * ppo.envs)
        options = _matched_options(settings, steps)
        model = PPO("MultiInputPolicy", envs, n_steps=ppo.horizon, gae_lambda=ppo.gae, ent_coef=ppo.entropy, **options)
    model.learn(math.ceil(scale * steps))
    episodes = run_episodes(make(False), lambda: sb3_actor(model), trials, TEST_ENV_SEED)
    return float(np.mean([bool(episode.success) for episode in episodes]))


def _matched_options(settings: Settings, steps: int) -> dict[str, Any]:
    """Return the arguments that give either of their learners our `agent` settings."""
    agent = settings.agent
    decay = steps / agent.anneal_steps if agent.anneal_steps else 0.0  # Over the whole of training.
    return {
        "gamma": agent.discount,
        "batch_size": agent.batch_size,
        "seed": settings.run.seed,
        "device": "cpu",
        "learning_rate": lambda remaining: agent.learning_rate * max(decay * remaining + (1 - decay), 0.1),
        "policy_kwargs": {"net_arch": [agent.width] * 2},
    }
