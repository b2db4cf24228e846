"""Training the skill network: by behaviour cloning, or only as a regressor of the cube's and the bowl's positions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.learning.optimizer import Optimizer
from ros_rl.learning.weights import seeded
from ros_rl.skills.cloning.augmentation import Augmentation, apply_pipeline, parse_pipeline
from ros_rl.skills.cloning.dataset import Batch, Dataset
from ros_rl.skills.cloning.network import (
    OBJECT_KEYPOINTS,
    TOOL_SIGNALS,
    SkillNetwork,
    SkillNetworkConfig,
    heatmap_centres_m,
)
from ros_rl.skills.settings import CloningSettings

_GRIPPER_WEIGHT = 0.3
_KEYPOINT_WEIGHT = 0.1
_FUTURE_ACTION_WEIGHT = 0.15  # Of each predicted action after the one that is executed.
_POSITION_NOISE_M = 0.002  # Added to true object positions that stand in for the tracker's.
_SIGNAL_NOISE = 0.05  # Added to the gripper and joint inputs, in units of their standard deviation.
_HEATMAP_SIGMA_M = 0.008  # Of the Gaussian target around a true position.
_VALIDATION_SAMPLES = 1024
_PROGRESS_REPORTS = 10


def create_skill_network(data: Dataset, settings: CloningSettings, seed: int) -> SkillNetwork:
    """Return a randomly initialised network for the dataset, with the training set's normalisation statistics.

    Raises:
        RosRlError: The demonstrations lack the input that `cloning.sees` asks for.
    """
    demos, rows = data.demonstrations, data.training_rows
    if settings.sees in ("color", "both") and not demos.color.shape[2]:
        raise RosRlError("These demonstrations hold no colour. Record them with cloning.sees set to color or both.")
    if settings.sees == "positions" and not demos.located.all():
        raise RosRlError("Demonstrations from a bag do not say where the objects are. Set cloning.sees to depth.")
    joint_actions = settings.actions == "joints"
    signal_count = demos.signals.shape[1] if settings.joints or joint_actions else TOOL_SIGNALS
    output_shape = len(data.offsets), data.velocity.shape[1]
    config = SkillNetworkConfig(data.names, settings.sees, settings.frames, signal_count, joint_actions, *output_shape)
    with seeded(seed):
        network = SkillNetwork(config)
    network.signal_mean[:] = torch.from_numpy(demos.signals[rows, :signal_count].mean(0))
    network.signal_spread[:] = torch.from_numpy(demos.signals[rows, :signal_count].std(0) + 0.002)
    network.velocity_spread[:] = torch.from_numpy(data.velocity[rows].std(0) + 1e-6)
    return network


def fit(
    network: SkillNetwork,
    data: Dataset,
    settings: CloningSettings,
    seed: int,
    on_progress: ProgressCallback,
    learn_actions: bool = True,
) -> dict[str, float]:
    """Train the network in place, and return the metrics of `validate`, or none if no episode is held out.

    Without `learn_actions`, only the keypoint loss has any weight.
    """
    rng = np.random.default_rng(seed)
    pipeline = parse_pipeline(settings.augment)
    adamw = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=0.01, fused=True)
    optimizer = Optimizer(adamw, network.parameters())
    action_weight = 1.0 if learn_actions else 0.0
    for update in range(1, settings.updates + 1):
        progress = update / (settings.updates + 1)
        optimizer.scale_learning_rate(min(progress / 0.05, (1 - progress) / 0.95))  # Warm up, then decay linearly.
        losses = _losses(network, data, data.sample(settings.batch_size, rng), pipeline, rng)
        action_loss = losses["velocity"] + _GRIPPER_WEIGHT * losses["gripper"]
        optimizer.step([action_weight * action_loss + _KEYPOINT_WEIGHT * losses["locating"]], max_norm=1.0)
        if update % max(settings.updates // _PROGRESS_REPORTS, 1) == 0 and data.has_validation:
            metrics = ", ".join(f"{name} {value:.3g}" for name, value in validate(network, data).items())
            on_progress(f"{update} of {settings.updates} updates; held out: {metrics}")
    return validate(network, data) if data.has_validation else {}


@torch.no_grad()
def validate(network: SkillNetwork, data: Dataset, held_out: bool = True) -> dict[str, float]:
    """Return the losses on a fixed sample of the validation set, or without `held_out` of the training set.

    The keys are `locating`, `velocity` and `gripper`. Where a network with images is given the cube's true position,
    `error_cm` is its median error.
    """
    batch = data.sample(_VALIDATION_SAMPLES, np.random.default_rng(0), held_out)
    return {name: float(value) for name, value in _losses(network, data, batch, [], None).items()}


def _losses(
    network: SkillNetwork,
    data: Dataset,
    batch: Batch,
    pipeline: Sequence[Augmentation],
    rng: np.random.Generator | None,
) -> dict[str, Tensor]:
    """Return a batch's losses. With `rng`, its inputs get noise and augmentation."""
    demos, config = data.demonstrations, network.config
    skill = torch.from_numpy(batch.skill)
    objects_m = torch.from_numpy(demos.spots_m[batch.rows])
    signals = torch.from_numpy(demos.signals[batch.rows])
    losses = {"locating": torch.zeros(())}
    if rng:
        noise = torch.from_numpy(rng.normal(0, _SIGNAL_NOISE, (len(skill), config.signals)).astype("f4"))
        signals[:, 3 : config.signals] += (noise * network.signal_spread)[:, 3:]  # All but the tool's position.

    if config.sees == "positions":
        keypoints_m = objects_m
        if rng:
            keypoints_m = objects_m + torch.from_numpy(rng.normal(0, _POSITION_NOISE_M, objects_m.shape).astype("f4"))
    else:
        depth, color = batch.depth, batch.color
        transforms = np.tile(np.eye(2, 3, dtype="f4"), (len(skill), 1, 1))
        if pipeline and rng:
            samples = [apply_pipeline(*images, pipeline, rng) for images in zip(depth, color, strict=True)]
            depth, color, transforms = map(np.array, zip(*samples, strict=True))
        rotations, shifts_m = torch.from_numpy(transforms[..., :2]), torch.from_numpy(transforms[:, None, :, 2])
        keypoints_m, log_probabilities = network.locate(torch.from_numpy(depth), torch.from_numpy(color), skill)
        keypoints_m = (keypoints_m - shifts_m) @ rotations  # Back to the frame of the tool and the labels.
        if (located := torch.from_numpy(demos.located[batch.rows])).any():
            distances_m = torch.cdist(objects_m @ rotations.mT + shifts_m, heatmap_centres_m(*depth.shape[2:]))
            target_heatmaps = ((distances_m / _HEATMAP_SIGMA_M).square() / -2).softmax(2)
            losses["locating"] = -(target_heatmaps * log_probabilities[:, :OBJECT_KEYPOINTS]).sum(2)[located].mean()
            losses["error_cm"] = 100 * (keypoints_m[:, 0] - objects_m[:, 0]).detach().norm(dim=1)[located].median()

    velocity, close_logits = network(keypoints_m, signals, skill)
    weights = torch.tensor([1.0] + [_FUTURE_ACTION_WEIGHT] * (config.offsets - 1))
    target_velocity = torch.from_numpy(batch.velocity) / network.velocity_spread
    target_closed = torch.from_numpy(batch.closed).float()
    velocity_errors = nn.functional.smooth_l1_loss(velocity, target_velocity, reduction="none", beta=0.1).mean(2)
    gripper_errors = nn.functional.binary_cross_entropy_with_logits(close_logits, target_closed, reduction="none")
    return losses | {"velocity": velocity_errors.mean(0) @ weights, "gripper": gripper_errors.mean(0) @ weights}
