"""Three Gymnasium games among bouncing shapes, after Du and Narasimhan (2019).

One step is one frame of the clips on which the frame predictor is pretrained. Lengths are in units of the arena's side.
"""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ros_rl.core.arrays import Array
from ros_rl.envs.actions import check_action
from ros_rl.foresight.arena import Arena

_PLAYER_RADIUS = 0.045
_MARKER_RADIUS = _PLAYER_RADIUS / 1.5
_PLAYER_SPEED = 0.06
_SHOT_SPEED = 0.12
_GOAL_TOLERANCE = 0.12
_WHITE = (1.0, 1.0, 1.0)
_GREEN = (0.1, 1.0, 0.1)
_RED = (1.0, 0.1, 0.1)
_BLUE = (0.2, 0.4, 1.0)
_DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.arange(8) * math.pi / 4])


class _ArenaEnv(gymnasium.Env[Array, Any]):
    """A white player among red squares and green discs. A fatal touch, or leaving the arena, ends it with reward -1."""

    _action_count = 4
    _body_count_range = (3, 5)

    def __init__(self, side_px: int = 32) -> None:
        self.observation_space = spaces.Box(0, 255, (side_px, side_px, 3), np.uint8)
        self.action_space = spaces.Discrete(self._action_count)
        self._side_px = side_px

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Put the player at the centre of a new arena, and return its RGB image."""
        super().reset(seed=seed)
        body_count = int(self.np_random.integers(*self._body_count_range, endpoint=True))
        self._arena = arena = Arena(body_count, 0, self.np_random)
        self._player = np.full(2, 0.5)
        self._markers: list[Array] = []  # The position of the goal or of the shot, if there is one.
        arena.is_square = np.arange(body_count) % 2 == 0
        arena.colors = np.where(arena.is_square[:, None], _RED, _GREEN)
        for body in range(body_count):
            arena.respawn(body, self._player)
        self._set_up()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Advance the bodies by one frame, and then apply the action."""
        check_action(action, self.action_space)
        self._arena.advance()
        reward, fatal = self._apply(int(action))
        terminated = fatal or bool((np.abs(self._player - 0.5) > 0.5).any())
        return self._observe(), -1.0 if terminated else reward, terminated, False, {}

    def _set_up(self) -> None: ...

    def _apply(self, action: int) -> tuple[float, bool]:
        """Return the action's reward, and whether the player touched something fatal."""
        raise NotImplementedError

    def _touching(self, position: Array, radius: float = _PLAYER_RADIUS) -> list[int]:
        distances = np.linalg.norm(self._arena.positions - position, axis=1)
        return np.flatnonzero(distances < self._arena.radii + radius).tolist()

    def _observe(self) -> Array:
        discs = [(self._player, _PLAYER_RADIUS, _WHITE), *((each, _MARKER_RADIUS, _BLUE) for each in self._markers)]
        return np.asarray(np.moveaxis(255 * self._arena.render(self._side_px, discs), 0, 2).round(), np.uint8)


class Goal(_ArenaEnv):
    """A game of moving in four directions to the blue goal, which then respawns. Every body is fatal."""

    def _set_up(self) -> None:
        self._arena.colors[:] = _RED
        self._markers = [self.np_random.uniform(0.15, 0.85, 2)]

    def _apply(self, action: int) -> tuple[float, bool]:
        self._player = self._player + _PLAYER_SPEED * _DIRECTIONS[2 * action]
        if arrived := math.dist(self._player, self._markers[0]) < _GOAL_TOLERANCE:
            self._set_up()
        return float(arrived), bool(self._touching(self._player))


class Forage(_ArenaEnv):
    """A game of moving in four directions to collect the green discs, while avoiding the red squares."""

    _body_count_range = (4, 8)

    def _apply(self, action: int) -> tuple[float, bool]:
        self._player = self._player + _PLAYER_SPEED * _DIRECTIONS[2 * action]
        touched = self._touching(self._player)
        for body in touched:
            self._arena.respawn(body, self._player)
        return float(len(touched)), bool(self._arena.is_square[touched].any())


class Shooter(_ArenaEnv):
    """A game of waiting, or firing in one of eight directions. A disc scores 1 and a square -1; both are fatal."""

    _action_count = 9
    _body_count_range = (4, 8)

    def _apply(self, action: int) -> tuple[float, bool]:
        if action and not self._markers:
            self._markers = [self._player]
            self._shot_direction = _DIRECTIONS[action - 1]
        shots = [shot + _SHOT_SPEED * self._shot_direction for shot in self._markers]
        hit = [body for shot in shots for body in self._touching(shot, _MARKER_RADIUS)][:1]
        self._markers = [shot for shot in shots if not hit and (np.abs(shot - 0.5) < 0.5).all()]
        for body in hit:
            self._arena.respawn(body, self._player)
        reward = sum(-1 if self._arena.is_square[body] else 1 for body in hit)
        return float(reward), bool(self._touching(self._player))
