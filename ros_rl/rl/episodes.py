"""Playing an environment, and keeping count of its episodes."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Episode
from ros_rl.rl.agent import Actor, Env

OnEpisode = Callable[[Episode], None]


class Player:
    """Begins each episode itself. Of an `info` it heeds `is_success`, `reward_terms`, and at the end `paths_m`."""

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
            self._on_episode(Episode(self._steps, self._reward, success, terms, info.get("paths_m", {})))
            self._begin(None)
        return after, reward, bool(terminated), bool(truncated), info

    def _begin(self, seed: int | None) -> None:
        self.observation, _ = self.env.reset(seed=seed)
        self._steps, self._reward, self._terms = 0, 0.0, Counter[str]()


def play(
    env: Env, new_actor: Callable[[], Actor], count: int, seed: int, tell: OnEpisode | None = None
) -> list[Episode]:
    """Whole episodes, with no learning."""
    episodes: list[Episode] = []
    player = Player(env, seed, episodes.append)
    while (done := len(episodes)) < count:
        act = new_actor()
        while len(episodes) == done:
            player.step(act(player.observation))
        if tell:
            tell(episodes[-1])
    return episodes
