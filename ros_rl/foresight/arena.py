"""Discs and squares that bounce in a walled square of side 1, with no gravity. A time step is one frame."""

from collections.abc import Iterator, Sequence

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.records import EpisodeData

_ELASTICITY, _SUBSTEPS, _WALL = 0.95, 2, 0.012
_RADII, _SPEEDS, _CLIP_FRAMES = (0.04, 0.07), (0.01, 0.08), 24


class Arena:
    """Squares keep their sides along the axes, and collide as discs do. Walls lie along the axes too."""

    def __init__(self, bodies: int, walls: int, rng: np.random.Generator) -> None:
        self.radii, self.squares = rng.uniform(*_RADII, bodies), rng.random(bodies) < 1 / 3
        self.paints = rng.uniform(0.4, 1.0, (bodies, 3))
        middles, halves = rng.uniform(0.2, 0.8, (walls, 2)), rng.uniform(0.08, 0.2, (walls, 1))
        halves = halves * np.eye(2)[rng.integers(2, size=walls)]
        self._walls, self._rng = (middles - halves, middles + halves), rng
        self.places, self.velocities = np.full((bodies, 2), -1.0), np.zeros((bodies, 2))
        for body in range(bodies):
            self.respawn(body)

    def respawn(self, body: int, away_from: Array | None = None) -> None:
        """In the freest of a few places, at a new velocity."""
        spots = self._rng.uniform(0.1, 0.9, (8, 2))
        others = np.vstack([np.delete(self.places, body, 0), [[-1, -1]]])
        room = np.linalg.norm(np.concatenate([spots[:, None] - others, self._off_walls(spots)], 1), axis=2).min(1)
        if away_from is not None:
            room = np.minimum(room, np.linalg.norm(spots - away_from, axis=1) / 2)
        angle, speed = self._rng.uniform(0, 2 * np.pi), self._rng.uniform(*_SPEEDS)
        self.places[body] = spots[room.argmax()]
        self.velocities[body] = speed * np.array([np.cos(angle), np.sin(angle)])

    def advance(self, time: float = 1.0) -> None:
        radii = self.radii[:, None]
        for _ in range(_SUBSTEPS):
            self.places += self.velocities * (time / _SUBSTEPS)
            beyond = self.places - self.places.clip(radii, 1 - radii)
            self.places -= 2 * beyond
            self.velocities[beyond * self.velocities > 0] *= -_ELASTICITY
            self._bounce(self._off_walls(self.places), self.velocities[:, None], radii + _WALL, 1.0)
            relative = self.velocities[:, None] - self.velocities
            self._bounce(self.places[:, None] - self.places, relative, radii + self.radii, 0.5)

    def picture(self, side_px: int, marks: Sequence[tuple[Array, float, tuple[float, ...]]] = ()) -> Array:
        """(3, rows, columns) from 0 to 1, with soft edges. A mark is a disc's place, radius and paint."""
        low, high = self._walls
        shapes = [(self.places, self.radii[:, None] * [1, 1], self.squares, self.paints)]
        shapes.append(
            ((low + high) / 2, (high - low) / 2 + _WALL, np.ones(len(low), bool), np.full((len(low), 3), 0.6))
        )
        shapes += [
            (at[None], np.full((1, 2), radius), np.zeros(1, bool), np.array([paint])) for at, radius, paint in marks
        ]
        middles, halves, squares, paints = (np.concatenate(column) for column in zip(*shapes, strict=True))
        east, north = np.abs((np.arange(side_px) + 0.5) / side_px - middles.T[..., None]).astype(np.float32)
        boxes = np.maximum((north - halves[:, 1:])[:, :, None], (east - halves[:, :1])[:, None])
        discs = np.hypot(north[:, :, None], east[:, None]) - halves[:, :1, None]
        covers = np.clip(0.5 - side_px * np.where(squares[:, None, None], boxes, discs), 0, 1)
        return np.asarray(np.minimum(np.tensordot(paints.T, covers, 1), 1), np.float32)

    def _off_walls(self, places: Array) -> Array:
        return np.asarray(places[:, None] - places[:, None].clip(*self._walls))

    def _bounce(self, apart: Array, relative: Array, reach: Array, share: float) -> None:
        distances = np.linalg.norm(apart, axis=2)
        normals = apart / np.maximum(distances, 1e-9)[..., None]
        closing = np.minimum((relative * normals).sum(2), 0) * (distances < reach)
        self.velocities -= share * (1 + _ELASTICITY) * (closing[..., None] * normals).sum(1)


def clips(seed: int, channels: int = 1, side_px: int = 32) -> Iterator[EpisodeData]:
    """Without end. At 32 pixels, their bodies are as large and as fast as balls in a coarse heightmap."""
    rng = np.random.default_rng([seed, 8])
    while True:
        arena, frames = Arena(int(rng.integers(2, 7)), int(rng.integers(3)), rng), []
        for _ in range(_CLIP_FRAMES):
            frames.append(arena.picture(side_px)[:channels])
            arena.advance()
        yield {"frame": np.array(frames)}
