"""One random change for each chain, the same at all its times."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch.nn import functional

from ros_rl.core.arrays import Array
from ros_rl.core.records import EpisodeData
from ros_rl.learning.sequence_buffer import SequenceBatch

# Moves a batch's other signals by a (2, 3) matrix for each chain. In its coordinates an image runs from -1 to 1.
Mover = Callable[[EpisodeData, Array], EpisodeData]
POINTS = "_xy"  # a signal whose name ends so is in those coordinates, and moves by itself
_SCALE, _SHIFT, _WARPED, _SPUN = 0.1, 0.1, 0.5, 0.5
_EMBOSS, _EDGES = np.array([[-1, -1, 0], [-1, 0, 1], [0, 1, 1]]), np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]])


def augmented(
    chain: SequenceBatch, kinds: Collection[str], rng: np.random.Generator, mover: Mover | None = None
) -> SequenceBatch:
    """An image is a signal of (channels, rows, columns)."""
    signals = dict(chain.signals)
    images = [name for name, each in signals.items() if each.ndim == 5]
    if {"turn", "spin", "warp"} & set(kinds):
        square = all(signals[name].shape[-1] == signals[name].shape[-2] for name in images)
        matrices = _drawn(len(chain.inside), kinds, square, rng)
        signals |= {name: _warped(signals[name], matrices) for name in images}
        signals |= {name: moved(each, matrices) for name, each in signals.items() if name.endswith(POINTS)}
        signals = mover(signals, matrices) if mover else signals
    if "pixels" in kinds:
        signals |= {name: np.array([_repainted(each, rng) for each in signals[name]]) for name in images}
    return replace(chain, signals=signals)


def moved(points: Array, matrices: Array) -> Array:
    """Points are (chains, ..., 2)."""
    flat = points.reshape(len(points), -1, 2) @ matrices[:, :, :2].swapaxes(1, 2) + matrices[:, None, :, 2]
    return np.asarray(flat.reshape(points.shape), np.float32)


def _drawn(count: int, kinds: Collection[str], square: bool, rng: np.random.Generator) -> Array:
    linear, shift = np.tile(np.eye(2), (count, 1, 1)), np.zeros((count, 2, 1))
    if "turn" in kinds:
        swapped = rng.random((count, 1, 1)) < 0.5 * square
        linear = np.where(swapped, linear[:, ::-1], linear) * rng.choice([-1, 1], (count, 2, 1))
    if "spin" in kinds and square:
        angles = rng.uniform(0, math.tau, count) * (rng.random(count) < _SPUN)
        linear = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).T @ linear
    if "warp" in kinds:
        scales, shifts = rng.uniform(-1, 1, (2, count, 2, 1)) * (rng.random((count, 1, 1)) < _WARPED)
        linear, shift = linear * (1 + _SCALE * scales), _SHIFT * shifts
    return np.concatenate([linear, shift], axis=2)


def _warped(images: Array, matrices: Array) -> Array:
    """What comes from beyond the edge has no reading; in bytes it is black."""
    pixels = torch.from_numpy(images).flatten(1, 2).float()
    whole = np.concatenate([matrices, np.tile([[[0, 0, 1]]], (len(matrices), 1, 1))], axis=1)
    grid = functional.affine_grid(torch.from_numpy(np.linalg.inv(whole)[:, :2]).float(), list(pixels.shape), False)
    both = torch.cat([pixels.nan_to_num(0), pixels.isfinite().float()], 1)
    values, known = functional.grid_sample(both, grid, align_corners=False).chunk(2, 1)
    values = values.round() if images.dtype == np.uint8 else (values / known).where(known > 0.5, torch.nan)
    return np.asarray(values.reshape(images.shape).numpy(), images.dtype)


def _repainted(images: Array, rng: np.random.Generator) -> Array:
    """Of one chain. Strengths are shares of 255 for bytes, and otherwise of its greatest value."""
    full = 255 if images.dtype == np.uint8 else max(float(np.nan_to_num(images).max()), 1e-6)
    pixels, (_, channels, *sides) = np.nan_to_num(images).astype(np.float32) / full, images.shape

    def by_channel(low: float, high: float) -> Array:
        return rng.uniform(low, high, (channels if rng.random() < 0.5 else 1, 1, 1))

    def filtered(old: Array, kernel: Array) -> Array:
        planes = [cv2.filter2D(each, -1, kernel.astype(np.float32)) for each in old.reshape(-1, *sides)]
        return np.reshape(planes, old.shape)

    def kept() -> Array:
        coarse = (rng.random(rng.integers(2, 17, 2)) > 0.2).astype(np.float32)
        return cv2.resize(coarse, sides[::-1], interpolation=cv2.INTER_NEAREST)

    changes: list[tuple[float, Callable[[Array], Array]]] = [
        (0.3, lambda old: old + rng.normal(0, rng.uniform(0, 0.01), old.shape[1:])),
        (0.3, lambda old: old * kept()),
        (0.3, lambda old: old + by_channel(-0.08, 0.08)),
        (0.3, lambda old: old * by_channel(0.8, 1.2)),
        (0.3, lambda old: 0.5 + (old - 0.5) * by_channel(0.8, 1.2)),
        (0.2, lambda old: old - rng.uniform(0, 0.1) * filtered(old, _EDGES)),  # blurs
        (0.1, lambda old: old + rng.uniform(0, 0.7) * filtered(old, _EDGES)),  # sharpens
        (0.1, lambda old: old + rng.uniform(0, 0.7) * filtered(old, _EMBOSS)),
        (0.1, lambda old: old + rng.uniform(0, 0.4) * (np.abs(filtered(old, _EDGES)) - old)),
    ]
    for at in rng.permutation(len(changes)):
        chance, change = changes[at]
        pixels = change(pixels).astype(np.float32) if rng.random() < chance else pixels
    if images.dtype == np.uint8:
        return np.asarray((pixels.clip(0, 1) * 255).round(), np.uint8)
    return np.where(np.isnan(images), images, pixels * full)
