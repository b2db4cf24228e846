"""DQN and PPO on CartPole and Acrobot: the training time to a target return, beside Stable-Baselines3's."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ros_rl.bench.common import TEST_ENV_SEED, TEST_TRIALS, Overrides, Report, at_least, measurement
from ros_rl.bench.sb3_baseline import matched_dqn, sb3_actor, zoo_learner
from ros_rl.core.agent_settings import ALGORITHMS
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor
from ros_rl.learning.rollouts import run_episodes
from ros_rl.training.agents import make_env, make_learner, tuned_defaults

_TARGET_RETURNS = {"CartPole-v1": 475.0, "Acrobot-v1": -90.0}
_VALIDATION_INTERVAL = 2048  # In steps.
# Each validation runs only if the one before passes. A few episodes in a hundred fail outright on Acrobot, and a short
# validation that misses them would stop training too early.
_VALIDATION_EPISODES = (3, 20, 200)
_SEEDS = (0, 1, 2)
_RETURN_MARGIN = 5.0  # So that a lucky validation does not end training short of the target.


class _EarlyStopping:
    """Times training, and ends it when validation, on seeds of its own, passes the target. Validation is not timed.

    Every learner uses one thread, so the process's CPU time is the wall time that it would take with a core to itself.
    """

    def __init__(self, settings: Settings) -> None:
        self._env = make_env(settings, False)
        self._target = _TARGET_RETURNS[settings.agent.env]
        self._training_s = 0.0
        self._steps = 0
        self._passed = False
        self._resumed_at_s = time.process_time()

    def should_continue(self, steps: int, make_actor: Callable[[], Actor]) -> bool:
        if steps < self._steps + _VALIDATION_INTERVAL:
            return True
        self._training_s += time.process_time() - self._resumed_at_s
        self._steps = steps
        self._passed = all(
            self._mean_return(make_actor, episodes, 2 * steps + 1) >= self._target + _RETURN_MARGIN
            for episodes in _VALIDATION_EPISODES
        )
        self._resumed_at_s = time.process_time()
        return not self._passed

    def test(self, make_actor: Callable[[], Actor]) -> dict[str, float]:
        return {
            "return": round(self._mean_return(make_actor, TEST_TRIALS, TEST_ENV_SEED), 1),
            "steps": self._steps,
            "seconds": round(self._training_s, 1),
            "passed validation": self._passed,
        }

    def _mean_return(self, make_actor: Callable[[], Actor], episodes: int, seed: int) -> float:
        return float(np.mean([episode.reward for episode in run_episodes(self._env, make_actor, episodes, seed)]))


def measure_gym(on_progress: ProgressCallback) -> Report:
    """Train each of our learners and Stable-Baselines3's to the target return, then test each on further episodes.

    Stable-Baselines3 has RL Zoo's hyperparameters. Its DQN there is twice as wide as ours and is not tuned for time,
    so it also runs with our hyperparameters. The times come from one seed, so they neither pass nor fail.
    """
    checks, measurements, details = [], [], {}
    for env in _TARGET_RETURNS:
        for algorithm in ALGORITHMS:
            name = f"{env}, {algorithm}"
            settings = Settings().updated(tuned_defaults(env, algorithm))
            results = {"ours": _train_ours(settings)}
            results["Stable-Baselines3"] = _train_sb3(settings, *zoo_learner(env, algorithm, settings.run.seed))
            if algorithm == "dqn":
                model = matched_dqn(settings, make_env(settings, True), "MlpPolicy", settings.run.actions)
                results["Stable-Baselines3 with our settings"] = _train_sb3(settings, model, settings.run.actions)
            details[name] = results
            on_progress(f"{name}: {results}")
            checks += check_seeds(env, algorithm, {}, on_progress)
            for learner, result in results.items():
                ending = "to the target" if result["passed validation"] else "without reaching the target"
                measurements.append(measurement(f"{name}: {learner}, seconds {ending}", result["seconds"]))
    checks += check_seeds("Acrobot-v1", "dqn", {"agent.normalize": True}, on_progress)
    return {"checks": checks, "measurements": measurements, "details": details}


def check_seeds(env: str, algorithm: str, overrides: Overrides, on_progress: ProgressCallback) -> list[dict[str, Any]]:
    """Train for all of the tuned steps, as `ros-rl train` does, and test the final weights of each seed."""
    checks = []
    for seed in _SEEDS:
        settings = Settings().updated({**tuned_defaults(env, algorithm), **overrides, "run.seed": seed})
        learner = make_learner(settings, lambda episode: None)
        learner.learn(settings.run.actions)
        name = ", ".join([env, algorithm, *overrides, f"seed {seed}: final return"])
        checks.append(
            at_least(name, _EarlyStopping(settings).test(learner.agent.actor)["return"], _TARGET_RETURNS[env])
        )
        on_progress(str(checks[-1]))
    return checks


def _train_ours(settings: Settings) -> dict[str, float]:
    learner = make_learner(settings, lambda episode: None)
    stopping = _EarlyStopping(settings)
    while stopping.should_continue(learner.steps, learner.agent.actor) and learner.steps < settings.run.actions:
        learner.learn(learner.steps + _VALIDATION_INTERVAL)
    return stopping.test(learner.agent.actor)


def _train_sb3(settings: Settings, model: Any, max_steps: int) -> dict[str, float]:
    stopping = _EarlyStopping(settings)
    model.learn(max_steps, lambda *_: stopping.should_continue(model.num_timesteps, lambda: sb3_actor(model)))
    return stopping.test(lambda: sb3_actor(model))
