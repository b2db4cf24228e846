"""A 2-D physics toy that generates pretraining clips: discs and squares that bounce in a box, with no gravity.

Lengths are in units of the arena's side, and time is in frames.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.records import EpisodeData

_RESTITUTION = 0.95
_SUBSTEPS = 2
_WALL_HALF_THICKNESS = 0.012
_RADIUS_RANGE = (0.04, 0.07)
_SPEED_RANGE = (0.01, 0.08)
_CLIP_FRAMES = 24


class Arena:
    """Randomly drawn bodies and inner walls. Walls and squares are axis-aligned, and squares collide as discs do.

    Attributes:
        radii: (bodies,); for a square, half of its side.
        is_square: Boolean (bodies,).
        colors: (bodies, 3) RGB from 0 to 1.
        positions: (bodies, 2) from 0 to 1.
        velocities: (bodies, 2) per frame.
    """

    def __init__(self, body_count: int, wall_count: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self.radii = rng.uniform(*_RADIUS_RANGE, body_count)
        self.is_square = rng.random(body_count) < 1 / 3
        self.colors = rng.uniform(0.4, 1.0, (body_count, 3))
        wall_centres = rng.uniform(0.2, 0.8, (wall_count, 2))
        half_lengths = rng.uniform(0.08, 0.2, (wall_count, 1))
        half_extents = half_lengths * np.eye(2)[rng.integers(2, size=wall_count)]
        self._wall_ends = (wall_centres - half_extents, wall_centres + half_extents)
        self.positions = np.full((body_count, 2), -1.0)
        self.velocities = np.zeros((body_count, 2))
        for body in range(body_count):
            self.respawn(body)

    def respawn(self, body: int, away_from: Array | None = None) -> None:
        """Move a body to the one of a few random positions that has most clearance, and give it a new velocity."""
        candidates = self._rng.uniform(0.1, 0.9, (8, 2))
        others = np.vstack([np.delete(self.positions, body, 0), [[-1, -1]]])  # The last row keeps it from being empty.
        offsets = np.concatenate([candidates[:, None] - others, self._offsets_from_walls(candidates)], 1)
        clearance = np.linalg.norm(offsets, axis=2).min(1)
        if away_from is not None:
            clearance = np.minimum(clearance, np.linalg.norm(candidates - away_from, axis=1) / 2)
        angle_rad = self._rng.uniform(0, 2 * np.pi)
        speed = self._rng.uniform(*_SPEED_RANGE)
        self.positions[body] = candidates[clearance.argmax()]
        self.velocities[body] = speed * np.array([np.cos(angle_rad), np.sin(angle_rad)])

    def advance(self, frames: float = 1.0) -> None:
        """Simulate this many frames, with collisions against the border, the walls and other bodies."""
        radii = self.radii[:, None]
        for _ in range(_SUBSTEPS):
            self.positions += self.velocities * (frames / _SUBSTEPS)
            overshoot = self.positions - self.positions.clip(radii, 1 - radii)
            self.positions -= 2 * overshoot
            self.velocities[overshoot * self.velocities > 0] *= -_RESTITUTION
            from_walls = self._offsets_from_walls(self.positions)
            self._collide(from_walls, self.velocities[:, None], radii + _WALL_HALF_THICKNESS, 1.0)
            relative_velocities = self.velocities[:, None] - self.velocities
            self._collide(self.positions[:, None] - self.positions, relative_velocities, radii + self.radii, 0.5)

    def render(self, side_px: int, markers: Sequence[tuple[Array, float, tuple[float, ...]]] = ()) -> Array:
        """Return an anti-aliased image (3, rows, columns) from 0 to 1. A marker is a disc's position, radius, RGB."""
        low, high = self._wall_ends
        wall_half_extents = (high - low) / 2 + _WALL_HALF_THICKNESS
        shapes = [
            (self.positions, self.radii[:, None] * [1, 1], self.is_square, self.colors),
            ((low + high) / 2, wall_half_extents, np.ones(len(low), bool), np.full((len(low), 3), 0.6)),
        ]
        for position, radius, color in markers:
            shapes.append((position[None], np.full((1, 2), radius), np.zeros(1, bool), np.array([color])))
        centres, half_extents, is_box, colors = (np.concatenate(column) for column in zip(*shapes, strict=True))
        dx, dy = np.abs((np.arange(side_px) + 0.5) / side_px - centres.T[..., None]).astype(np.float32)
        box_distances = np.maximum((dy - half_extents[:, 1:])[:, :, None], (dx - half_extents[:, :1])[:, None])
        disc_distances = np.hypot(dy[:, :, None], dx[:, None]) - half_extents[:, :1, None]
        coverage = np.clip(0.5 - side_px * np.where(is_box[:, None, None], box_distances, disc_distances), 0, 1)
        return np.asarray(np.minimum(np.tensordot(colors.T, coverage, 1), 1), np.float32)

    def _offsets_from_walls(self, positions: Array) -> Array:
        return np.asarray(positions[:, None] - positions[:, None].clip(*self._wall_ends))

    def _collide(
        self, offsets: Array, relative_velocities: Array, contact_distances: Array, impulse_fraction: float
    ) -> None:
        """Apply each approaching contact's impulse. A body takes all of it from a wall, and half from another body."""
        distances = np.linalg.norm(offsets, axis=2)
        normals = offsets / np.maximum(distances, 1e-9)[..., None]
        closing_speeds = np.minimum((relative_velocities * normals).sum(2), 0) * (distances < contact_distances)
        self.velocities -= impulse_fraction * (1 + _RESTITUTION) * (closing_speeds[..., None] * normals).sum(1)


def arena_clips(seed: int, channels: int = 1, side_px: int = 32) -> Iterator[EpisodeData]:
    """Yield clips without end, each with one signal `frame` of shape (time, channels, rows, columns).

    At 32 pixels, the bodies are as large and as fast as the simulator's balls are in a height frame.
    """
    rng = np.random.default_rng([seed, 8])
    while True:
        arena = Arena(int(rng.integers(2, 7)), int(rng.integers(3)), rng)
        frames = []
        for _ in range(_CLIP_FRAMES):
            frames.append(arena.render(side_px)[:channels])
            arena.advance()
        yield {"frame": np.array(frames)}
