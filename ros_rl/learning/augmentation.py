"""Data augmentation for sequence batches: one random transform for each sequence, the same at all its time steps."""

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

# Transforms a batch's other signals, such as actions, by one (2, 3) affine matrix for each sequence.
# The matrices act on normalised image coordinates, which run from -1 to 1.
SignalTransform = Callable[[EpisodeData, Array], EpisodeData]
POINT_SUFFIX = "_xy"  # A signal with this suffix holds points in those coordinates, and is transformed automatically.
_MAX_SCALE_CHANGE = 0.1
_MAX_SHIFT = 0.1  # In normalised coordinates.
_WARP_PROBABILITY = 0.5
_SPIN_PROBABILITY = 0.5
_EMBOSS_KERNEL = np.array([[-1, -1, 0], [-1, 0, 1], [0, 1, 1]])
_LAPLACIAN_KERNEL = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]])


def augment_batch(
    batch: SequenceBatch,
    kinds: Collection[str],
    rng: np.random.Generator,
    transform_signals: SignalTransform | None = None,
) -> SequenceBatch:
    """Return a randomly augmented copy of the batch.

    Args:
        batch: A signal of shape (batch, time, channels, rows, columns) is treated as an image.
        kinds: Any of `turn` (flips, and quarter rotations of square images), `spin` (rotations of square images by
            any angle), `warp` (scale and shift) and `pixels` (noise, colour and filters).
        rng: The source of all random draws.
        transform_signals: Applies the geometric transforms to signals that are neither images nor points.
    """
    signals = dict(batch.signals)
    images = [name for name, each in signals.items() if each.ndim == 5]
    if {"turn", "spin", "warp"} & set(kinds):
        square = all(signals[name].shape[-1] == signals[name].shape[-2] for name in images)
        matrices = _random_matrices(len(batch.inside), kinds, square, rng)
        signals |= {name: _warp_images(signals[name], matrices) for name in images}
        signals |= {
            name: transform_points(each, matrices) for name, each in signals.items() if name.endswith(POINT_SUFFIX)
        }
        signals = transform_signals(signals, matrices) if transform_signals else signals
    if "pixels" in kinds:
        signals |= {name: np.array([_distort_pixels(each, rng) for each in signals[name]]) for name in images}
    return replace(batch, signals=signals)


def transform_points(points: Array, matrices: Array) -> Array:
    """Apply one (2, 3) affine matrix for each sequence to points of shape (batch, ..., 2)."""
    flat = points.reshape(len(points), -1, 2) @ matrices[:, :, :2].swapaxes(1, 2) + matrices[:, None, :, 2]
    return np.asarray(flat.reshape(points.shape), np.float32)


def _random_matrices(count: int, kinds: Collection[str], square: bool, rng: np.random.Generator) -> Array:
    linear = np.tile(np.eye(2), (count, 1, 1))
    shift = np.zeros((count, 2, 1))
    if "turn" in kinds:
        swapped = rng.random((count, 1, 1)) < 0.5 * square
        linear = np.where(swapped, linear[:, ::-1], linear) * rng.choice([-1, 1], (count, 2, 1))
    if "spin" in kinds and square:
        angles = rng.uniform(0, math.tau, count) * (rng.random(count) < _SPIN_PROBABILITY)
        linear = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).T @ linear
    if "warp" in kinds:
        scales, shifts = rng.uniform(-1, 1, (2, count, 2, 1)) * (rng.random((count, 1, 1)) < _WARP_PROBABILITY)
        linear = linear * (1 + _MAX_SCALE_CHANGE * scales)
        shift = _MAX_SHIFT * shifts
    return np.concatenate([linear, shift], axis=2)


def _warp_images(images: Array, matrices: Array) -> Array:
    """Warp the images. Pixels from beyond the edge become NaN, or black in uint8 images."""
    pixels = torch.from_numpy(images).flatten(1, 2).float()
    homogeneous = np.concatenate([matrices, np.tile([[[0, 0, 1]]], (len(matrices), 1, 1))], axis=1)
    grid = functional.affine_grid(
        torch.from_numpy(np.linalg.inv(homogeneous)[:, :2]).float(), list(pixels.shape), False
    )
    values_and_mask = torch.cat([pixels.nan_to_num(0), pixels.isfinite().float()], 1)
    values, valid = functional.grid_sample(values_and_mask, grid, align_corners=False).chunk(2, 1)
    values = values.round() if images.dtype == np.uint8 else (values / valid).where(valid > 0.5, torch.nan)
    return np.asarray(values.reshape(images.shape).numpy(), images.dtype)


def _distort_pixels(images: Array, rng: np.random.Generator) -> Array:
    """Distort one sequence's images. Strengths are fractions of 255 for uint8, and otherwise of the maximum."""
    full_scale = 255 if images.dtype == np.uint8 else max(float(np.nan_to_num(images).max()), 1e-6)
    pixels = np.nan_to_num(images).astype(np.float32) / full_scale
    _, channels, *sides = images.shape

    def by_channel(low: float, high: float) -> Array:
        return rng.uniform(low, high, (channels if rng.random() < 0.5 else 1, 1, 1))

    def filtered(image: Array, kernel: Array) -> Array:
        planes = [cv2.filter2D(each, -1, kernel.astype(np.float32)) for each in image.reshape(-1, *sides)]
        return np.reshape(planes, image.shape)

    def dropout_mask() -> Array:
        coarse = (rng.random(rng.integers(2, 17, 2)) > 0.2).astype(np.float32)
        return cv2.resize(coarse, sides[::-1], interpolation=cv2.INTER_NEAREST)

    # Each has its probability: noise, coarse dropout, brightness, gain, contrast, blur, sharpen, emboss, edges.
    distortions: list[tuple[float, Callable[[Array], Array]]] = [
        (0.3, lambda image: image + rng.normal(0, rng.uniform(0, 0.01), image.shape[1:])),
        (0.3, lambda image: image * dropout_mask()),
        (0.3, lambda image: image + by_channel(-0.08, 0.08)),
        (0.3, lambda image: image * by_channel(0.8, 1.2)),
        (0.3, lambda image: 0.5 + (image - 0.5) * by_channel(0.8, 1.2)),
        (0.2, lambda image: image - rng.uniform(0, 0.1) * filtered(image, _LAPLACIAN_KERNEL)),
        (0.1, lambda image: image + rng.uniform(0, 0.7) * filtered(image, _LAPLACIAN_KERNEL)),
        (0.1, lambda image: image + rng.uniform(0, 0.7) * filtered(image, _EMBOSS_KERNEL)),
        (0.1, lambda image: image + rng.uniform(0, 0.4) * (np.abs(filtered(image, _LAPLACIAN_KERNEL)) - image)),
    ]
    for index in rng.permutation(len(distortions)):
        probability, distort = distortions[index]
        pixels = distort(pixels).astype(np.float32) if rng.random() < probability else pixels
    if images.dtype == np.uint8:
        return np.asarray((pixels.clip(0, 1) * 255).round(), np.uint8)
    return np.where(np.isnan(images), images, pixels * full_scale)
