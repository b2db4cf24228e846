"""Supervised training of the grasp network on labelled grasps."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ros_rl.affordance.grasps.inputs import GraspDescriber
from ros_rl.affordance.grasps.network import GraspNetwork, mirrored
from ros_rl.core.protocols import ProgressCallback
from ros_rl.learning.optimizer import Optimizer, warmup_linear_decay
from ros_rl.training.pretraining.labelling import read_views

_BATCH_SIZE = 256
_LEARNING_RATE = 0.003
_WEIGHT_DECAY = 0.1


class Examples(NamedTuple):
    """The tensors of `GraspInputs`, with the patches in half precision, and 1 for each grasp that succeeded."""

    patches: Tensor
    features: Tensor
    labels: Tensor


def read_examples(paths: Sequence[Path]) -> Examples:
    """Return the network's inputs for every grasp in these files of labelled views. Each takes 3 kB of memory."""
    parts = []
    for path in paths:
        for view in read_views(path):
            settings = view.settings
            patches, features = GraspDescriber(view.heightmap(settings), settings).inputs(view.grasps)
            parts.append((patches.astype(np.float16), features, view.successes.astype(np.float32)))
    return Examples(*(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)))


def fit(
    network: GraspNetwork, training: Examples, validation: Examples, epochs: int, report: ProgressCallback
) -> float:
    """Train the network in place, and return its final cross-entropy on the validation examples."""
    rng, count = np.random.default_rng(0), len(training.labels)
    adamw = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    optimizer, batches = Optimizer(adamw, network.parameters()), max(count // _BATCH_SIZE, 1)
    loss = validation_loss(network, validation)
    for epoch in range(epochs):
        for number, batch in enumerate(torch.from_numpy(rng.permutation(count)).tensor_split(batches)):
            optimizer.scale_learning_rate(warmup_linear_decay(epoch * batches + number, epochs * batches))
            logits = network(mirrored(training.patches[batch].float(), rng), training.features[batch])
            optimizer.step([binary_cross_entropy_with_logits(logits, training.labels[batch])], max_norm=1.0)
        loss = validation_loss(network, validation)
        report(f"epoch {epoch + 1} of {epochs} on {count:,} grasps: validation loss {loss:.4f}")
    return loss


def validation_loss(network: GraspNetwork, examples: Examples) -> float:
    """Return the mean cross-entropy of the network's estimates."""
    with torch.inference_mode():
        batches = zip(*(torch.split(each, _BATCH_SIZE) for each in (examples.patches, examples.features)), strict=True)
        logits = torch.cat([network(patches.float(), features) for patches, features in batches])
        return float(binary_cross_entropy_with_logits(logits, examples.labels))
