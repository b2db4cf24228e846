"""Three games among bouncing shapes, after Du and Narasimhan (2019). A step is a frame of the predictor's clips."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.envs.actions import check_action
from ros_rl.foresight.arena import Arena

_RADIUS, _SPEED, _SHOT_SPEED, _NEAR = 0.045, 0.06, 0.12, 0.12
_WHITE, _GREEN, _RED = (1.0, 1.0, 1.0), (0.1, 1.0, 0.1), (1.0, 0.1, 0.1)
_WAYS = np.array([(math.cos(at), math.sin(at)) for at in np.arange(8) * math.pi / 4])


class _Game(gymnasium.Env[Array, Any]):
    """Touching what is red, or leaving the arena, pays -1 and ends it."""

    _choices, _bodies = 4, (3, 5)

    def __init__(self, side_px: int = 32) -> None:
        self.observation_space = spaces.Box(0, 255, (side_px, side_px, 3), np.uint8)
        self.action_space, self._side_px = spaces.Discrete(self._choices), side_px

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.arena = arena = Arena(int(self.np_random.integers(*self._bodies, endpoint=True)), 0, self.np_random)
        self.place, self.mark = np.full(2, 0.5), list[Array]()  # the player's, and a goal's or a shot's
        arena.squares = np.arange(len(arena.radii)) % 2 == 0
        arena.paints = np.where(arena.squares[:, None], _RED, _GREEN)
        for body in range(len(arena.radii)):
            arena.respawn(body, self.place)
        self._begin()
        return self._picture(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        check_action(action, self.action_space)
        self.arena.advance()
        reward, fatal = self._play(int(action))
        lost = fatal or bool((np.abs(self.place - 0.5) > 0.5).any())
        return self._picture(), -1.0 if lost else reward, lost, False, {}

    def _begin(self) -> None: ...

    def _play(self, action: int) -> tuple[float, bool]:
        """The reward, and whether it touched something fatal."""
        raise NotImplementedError

    def _touched(self, place: Array, radius: float = _RADIUS) -> list[int]:
        return np.flatnonzero(np.linalg.norm(self.arena.places - place, axis=1) < self.arena.radii + radius).tolist()

    def _picture(self) -> Array:
        marks = [(self.place, _RADIUS, _WHITE), *((each, _RADIUS / 1.5, (0.2, 0.4, 1.0)) for each in self.mark)]
        return np.asarray(np.moveaxis(255 * self.arena.picture(self._side_px, marks), 0, 2).round(), np.uint8)


class Goal(_Game):
    """Reach the blue goal, which then moves. Every body is fatal."""

    def _begin(self) -> None:
        self.arena.paints[:], self.mark = _RED, [self.np_random.uniform(0.15, 0.85, 2)]

    def _play(self, action: int) -> tuple[float, bool]:
        self.place = self.place + _SPEED * _WAYS[2 * action]
        if there := math.dist(self.place, self.mark[0]) < _NEAR:
            self._begin()
        return float(there), bool(self._touched(self.place))


class Forage(_Game):
    """Collect the green discs, and avoid the red squares."""

    _bodies = (4, 8)

    def _play(self, action: int) -> tuple[float, bool]:
        self.place = self.place + _SPEED * _WAYS[2 * action]
        for body in (touched := self._touched(self.place)):
            self.arena.respawn(body, self.place)
        return float(len(touched)), bool(self.arena.squares[touched].any())


class Shooter(_Game):
    """Wait, or fire in one of eight directions. A disc pays 1 and a square -1, and both are fatal to touch."""

    _choices, _bodies = 9, (4, 8)

    def _play(self, action: int) -> tuple[float, bool]:
        if action and not self.mark:
            self.mark, self._way = [self.place], _WAYS[action - 1]
        self.mark = [each + _SHOT_SPEED * self._way for each in self.mark]
        hit = [body for each in self.mark for body in self._touched(each, _RADIUS / 1.5)][:1]
        self.mark = [each for each in self.mark if not hit and (np.abs(each - 0.5) < 0.5).all()]
        for body in hit:
            self.arena.respawn(body, self.place)
        return float(sum(-1 if self.arena.squares[body] else 1 for body in hit)), bool(self._touched(self.place))
