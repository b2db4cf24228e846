"""Stable-Baselines3, as a baseline."""

import math
from typing import Any

import gymnasium
import numpy as np

from ros_rl.bench.skills import SEED
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor, Env
from ros_rl.learning.rollouts import play
from ros_rl.learning.spaces import Actions
from ros_rl.training.agents import make_env, tuned

try:
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
except ModuleNotFoundError:
    raise RosRlError("This benchmark needs Stable-Baselines3. Install it, with `pip install ros_rl[bench]`.") from None

_WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
# RL Baselines3 Zoo's tuned settings: the steps, the copies of the environment, and the learner's arguments.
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
            **_WIDE,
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
            **_WIDE,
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
            "learning_rate": lambda left: 1e-3 * left,
            "clip_range": lambda left: 0.2 * left,
        },
    ),
    ("Acrobot-v1", "ppo"): (1_000_000, 16, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
}


def zoo_learner(env: str, algorithm: str, seed: int) -> tuple[Any, int]:
    """And the steps that it is tuned for."""
    steps, copies, options = _ZOO[env, algorithm]
    envs: Any = DummyVecEnv([lambda: gymnasium.make(env, disable_env_checker=True)] * copies)
    envs = VecNormalize(envs) if (env, algorithm) == ("Acrobot-v1", "ppo") else envs
    return (DQN if algorithm == "dqn" else PPO)("MlpPolicy", envs, seed=seed, device="cpu", **options), steps


def actor_of(model: Any) -> Actor:
    normalizer = model.get_vec_normalize_env()
    return lambda seen: model.predict(normalizer.normalize_obs(seen) if normalizer else seen, deterministic=True)[0]


def zoo_return(env: str, algorithm: str, trials: int, scale: float = 1.0) -> float:
    model, steps = zoo_learner(env, algorithm, 0)
    model.learn(math.ceil(scale * steps))
    return float(
        np.mean([each.reward for each in play(gymnasium.make(env), lambda: actor_of(model), trials, 2 * SEED + 1)])
    )


def rival_completion(env: str, algorithm: str, trials: int, scale: float = 1.0) -> float:
    """With our own steps and settings. Its hindsight cannot redo features that depend on the goal, so it has none."""
    settings = Settings().updated(tuned(env, algorithm))
    agent, dqn, ppo, steps = settings.agent, settings.dqn, settings.ppo, math.ceil(scale * settings.run.actions)

    def made(training: bool) -> Env:
        actions = Actions.of((bare := make_env(settings, training)).action_space)
        flat = gymnasium.spaces.Discrete(actions.choices)
        return (
            gymnasium.wrappers.TransformAction(bare, lambda at: actions.from_choice(int(at)), flat)
            if algorithm == "dqn"
            else bare
        )

    shared: dict[str, Any] = {"gamma": agent.discount, "batch_size": agent.batch_size, "seed": 0, "device": "cpu"}
    shared |= {
        "learning_rate": lambda left: agent.learning_rate * max(left, 0.1),
        "policy_kwargs": {"net_arch": [agent.width] * 2},
    }
    if algorithm == "dqn":
        shared |= {"learning_starts": dqn.warm_up, "train_freq": 1, "target_update_interval": dqn.target_every}
        shared |= {
            "exploration_fraction": dqn.explore_steps / settings.run.actions,
            "exploration_final_eps": dqn.epsilon,
        }
        model: Any = DQN("MultiInputPolicy", made(True), buffer_size=dqn.capacity, **shared)
    else:
        envs = DummyVecEnv([lambda: made(True)] * ppo.envs)
        model = PPO("MultiInputPolicy", envs, n_steps=ppo.horizon, gae_lambda=ppo.gae, ent_coef=ppo.entropy, **shared)
    model.learn(steps)
    return float(
        np.mean([bool(each.success) for each in play(made(False), lambda: actor_of(model), trials, 2 * SEED + 1)])
    )
