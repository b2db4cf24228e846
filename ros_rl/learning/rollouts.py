"""Running episodes in an environment."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Episode
from ros_rl.learning.agent import Actor, Env

OnEpisode = Callable[[Episode], None]


class RolloutRunner:
    """Steps an environment, resets it after each episode, and reports finished episodes to `on_episode`.

    It reads `reward_terms` from the `info` of every step, and `is_success`, `paths_m` and `episode_data` from the last.

    Attributes:
        observation: The observation to act on next.
    """

    _steps: int
    _return: float
    _reward_terms: Counter[str]

    def __init__(self, env: Env, seed: int, on_episode: OnEpisode) -> None:
        self.env = env
        self._on_episode = on_episode
        self._reset(seed)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Return the result of `env.step`. After an episode's last step, `observation` is the next episode's first."""
        after, reward, terminated, truncated, info = self.env.step(action)
        if not math.isfinite(reward := float(reward)):
            raise RosRlError(
                f"The environment returned a reward of {reward}. Make its rewards finite; saved progress is kept."
            )
        self.observation = after
        self._steps += 1
        self._return += reward
        if "reward_terms" in info:
            self._reward_terms.update(info["reward_terms"])
        if terminated or truncated:
            success = bool(info["is_success"]) if "is_success" in info else None
            terms = {str(name): float(total) for name, total in self._reward_terms.items()}
            paths_m = info.get("paths_m", {})
            signals = info.get("episode_data", {})
            self._on_episode(Episode(self._steps, self._return, success, terms, paths_m, signals))
            self._reset(None)
        return after, reward, bool(terminated), bool(truncated), info

    def _reset(self, seed: int | None) -> None:
        self.observation, _ = self.env.reset(seed=seed)
        self._steps = 0
        self._return = 0.0
        self._reward_terms = Counter[str]()


def run_episodes(
    env: Env,
    new_actor: Callable[[], Actor],
    count: int,
    seed: int,
    on_progress: OnEpisode | None = None,
    min_steps: int = 0,
) -> list[Episode]:
    """Run whole episodes without learning: `count` of them, and more until they have `min_steps` steps in all.

    `new_actor` is called once for each episode, and `seed` seeds the first reset.
    """
    episodes: list[Episode] = []
    runner = RolloutRunner(env, seed, episodes.append)
    while (done := len(episodes)) < count or min_steps > 0:
        act = new_actor()
        while len(episodes) == done:
            runner.step(act(runner.observation))
        min_steps -= episodes[-1].steps
        if on_progress:
            on_progress(episodes[-1])
    return episodes
