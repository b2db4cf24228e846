"""Playing an environment, and keeping count of its episodes."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Episode
from ros_rl.learning.agent import Actor, Env

OnEpisode = Callable[[Episode], None]


def training_seed(rng: np.random.Generator) -> int:
    """Even, since evaluation's are odd."""
    return 2 * int(rng.integers(2**30))


class RolloutRunner:
    """Begins each episode itself. Of an `info` it heeds `reward_terms`; at the end `is_success`, `paths_m`, `track`."""

    _steps: int
    _reward: float
    _terms: Counter[str]

    def __init__(self, env: Env, seed: int, on_episode: OnEpisode) -> None:
        self.env, self._on_episode = env, on_episode
        self._begin(seed)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """As the environment's. After an episode's last step, `observation` is already the next one's first."""
        after, reward, terminated, truncated, info = self.env.step(action)
        if not math.isfinite(reward := float(reward)):
            raise RosRlError(f"The environment gave a reward of {reward}. Mend it; what was saved is kept.")
        self.observation, self._steps, self._reward = after, self._steps + 1, self._reward + reward
        if "reward_terms" in info:
            self._terms.update(info["reward_terms"])
        if terminated or truncated:
            success = bool(info["is_success"]) if "is_success" in info else None
            terms = {str(name): float(total) for name, total in self._terms.items()}
            kept = info.get("paths_m", {}), info.get("track", {})
            self._on_episode(Episode(self._steps, self._reward, success, terms, *kept))
            self._begin(None)
        return after, reward, bool(terminated), bool(truncated), info

    def _begin(self, seed: int | None) -> None:
        self.observation, _ = self.env.reset(seed=seed)
        self._steps, self._reward, self._terms = 0, 0.0, Counter[str]()


def play(
    env: Env,
    new_actor: Callable[[], Actor],
    count: int,
    seed: int,
    on_progress: OnEpisode | None = None,
    least_steps: int = 0,
) -> list[Episode]:
    """Whole episodes, with no learning: that many, and more until they have `least_steps` in all."""
    episodes: list[Episode] = []
    player = RolloutRunner(env, seed, episodes.append)
    while (done := len(episodes)) < count or least_steps > 0:
        act = new_actor()
        while len(episodes) == done:
            player.step(act(player.observation))
        least_steps -= episodes[-1].steps
        if on_progress:
            on_progress(episodes[-1])
    return episodes
