"""DQN and PPO on CartPole and Acrobot: the time to a return, beside Stable-Baselines3's."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ros_rl.bench.checks import at_least, at_most
from ros_rl.bench.sb3_baseline import actor_of, zoo_learner
from ros_rl.bench.skills import SEED, TRIALS, ProgressCallback
from ros_rl.core.agent_settings import ALGORITHMS
from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor
from ros_rl.learning.rollouts import play
from ros_rl.training.agents import make_env, make_learner, tuned

TARGETS = {"CartPole-v1": 475.0, "Acrobot-v1": -90.0}
_EVERY, _FEW, _MANY = 2048, 3, 20  # steps between two probes, and a probe's episodes
_MARGIN = 5.0  # so that a lucky probe does not end training short of the target


class _Race:
    """Training ends when a probe, on seeds of its own, passes the target. Probes are not timed.

    Both learners use one thread, so the process's time is the wall time that each would take with a core to itself.
    """

    def __init__(self, settings: Settings) -> None:
        self._env, self._target = make_env(settings, False), TARGETS[settings.agent.env]
        self._seconds, self._steps, self._since = 0.0, 0, time.process_time()

    def goes_on(self, steps: int, new_actor: Callable[[], Actor]) -> bool:
        if steps < self._steps + _EVERY:
            return True
        self._seconds, self._steps = self._seconds + time.process_time() - self._since, steps
        there = all(self._mean(new_actor, count, 2 * steps + 1) >= self._target + _MARGIN for count in (_FEW, _MANY))
        self._since = time.process_time()
        return not there

    def result(self, new_actor: Callable[[], Actor]) -> dict[str, float]:
        mean = self._mean(new_actor, TRIALS, 2 * SEED + 1)
        return {"return": round(mean, 1), "steps": self._steps, "seconds": round(self._seconds, 1)}

    def _mean(self, new_actor: Callable[[], Actor], count: int, seed: int) -> float:
        return float(np.mean([each.reward for each in play(self._env, new_actor, count, seed)]))


def measure_gym(on_progress: ProgressCallback) -> dict[str, Any]:
    checks, details = [], {}
    for env, target in TARGETS.items():
        for algorithm in ALGORITHMS:
            name, settings = f"{env}, {algorithm}", Settings().updated(tuned(env, algorithm))
            details[name] = both = {"ours": ours(settings), "Stable-Baselines3": theirs(settings)}
            on_progress(f"{name}: {both}")
            ratio = both["ours"]["seconds"] / both["Stable-Baselines3"]["seconds"]
            checks += [
                at_least(f"{name}: return", both["ours"]["return"], target),
                at_most(f"{name}: our time over theirs", ratio, 1),
            ]
    return {"checks": checks, "details": details}


def ours(settings: Settings) -> dict[str, float]:
    learner = make_learner(settings, lambda episode: None)
    race = _Race(settings)
    while learner.steps < settings.run.actions and race.goes_on(learner.steps, learner.agent.actor):
        learner.learn(learner.steps + _EVERY)
    return race.result(learner.agent.actor)


def theirs(settings: Settings) -> dict[str, float]:
    model, steps = zoo_learner(settings.agent.env, settings.agent.algorithm, settings.run.seed)
    race = _Race(settings)
    model.learn(steps, lambda *_: race.goes_on(model.num_timesteps, lambda: actor_of(model)))
    return race.result(lambda: actor_of(model))
