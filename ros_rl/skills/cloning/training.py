"""Fitting the skill network: to actions, or as a regressor of the cube's and the bowl's places."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.learning.optimizer import Optimizer
from ros_rl.learning.weights import seeded
from ros_rl.skills.cloning.augmentation import Augmentation, augmented, parse_pipeline
from ros_rl.skills.cloning.dataset import Batch, Dataset
from ros_rl.skills.cloning.network import LOCATED, SkillNetwork, SkillNetworkConfig, pixel_centres_m
from ros_rl.skills.settings import CloningSettings

_GRIPPER_WEIGHT, _LATER_WEIGHT, _LOCATING_WEIGHT = 0.3, 0.15, 0.1
_JITTER_M, _SIGNAL_NOISE, _HEAT_M = 0.002, 0.05, 0.008
_VALIDATION_ROWS, _REPORTS = 1024, 10


def untrained(data: Dataset, settings: CloningSettings, seed: int) -> SkillNetwork:
    shown, rows, of_joints = data.shown, data.training_rows, settings.actions == "joints"
    if settings.sees in ("color", "both") and not shown.color.shape[2]:
        raise RosRlError("These demonstrations hold no colour. Record them with cloning.sees set to color or both.")
    if settings.sees == "positions" and not shown.located.all():
        raise RosRlError("Demonstrations from a bag do not say where the objects are. Set cloning.sees to depth.")
    signals = SkillNetworkConfig.signals_of(shown.signals.shape[1], settings.joints or of_joints)
    sizes = len(data.offsets), data.velocity.shape[1]
    with seeded(seed):
        network = SkillNetwork(
            SkillNetworkConfig(data.names, settings.sees, settings.frames, signals, of_joints, *sizes)
        )
    network.signal_mean[:] = torch.from_numpy(shown.signals[rows, :signals].mean(0))
    network.signal_spread[:] = torch.from_numpy(shown.signals[rows, :signals].std(0) + 0.002)
    network.velocity_spread[:] = torch.from_numpy(data.velocity[rows].std(0) + 1e-6)
    return network


def fit(
    network: SkillNetwork,
    data: Dataset,
    settings: CloningSettings,
    seed: int,
    on_progress: ProgressCallback,
    acts: bool = True,
) -> dict[str, float]:
    """Gives the validation's figures. Unless it `acts`, it learns only to locate."""
    rng, pipeline = np.random.default_rng(seed), parse_pipeline(settings.augment)
    adamw = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=0.01, fused=True)
    optimizer = Optimizer(adamw, network.parameters())
    for update in range(1, settings.updates + 1):
        share = update / (settings.updates + 1)
        optimizer.scale_learning_rate(min(share / 0.05, (1 - share) / 0.95))
        losses = _losses(network, data, data.sample(settings.batch_size, rng), pipeline, rng)
        loss = acts * (losses["velocity"] + _GRIPPER_WEIGHT * losses["gripper"]) + _LOCATING_WEIGHT * losses["locating"]
        optimizer.step([loss], max_norm=1.0)
        if update % max(settings.updates // _REPORTS, 1) == 0 and data.validates:
            figures = ", ".join(f"{name} {value:.3g}" for name, value in validate(network, data).items())
            on_progress(f"{update} of {settings.updates} updates; held out: {figures}")
    return validate(network, data) if data.validates else {}


@torch.no_grad()
def validate(network: SkillNetwork, data: Dataset, held_out: bool = True) -> dict[str, float]:
    """The losses, and the cube's median error where its place is known."""
    batch = data.sample(_VALIDATION_ROWS, np.random.default_rng(0), held_out)
    return {name: float(value) for name, value in _losses(network, data, batch, [], None).items()}


def _losses(
    network: SkillNetwork,
    data: Dataset,
    batch: Batch,
    pipeline: Sequence[Augmentation],
    rng: np.random.Generator | None,
) -> dict[str, Tensor]:
    shown, skill, losses = data.shown, torch.from_numpy(batch.skill), {"locating": torch.zeros(())}
    spots_m, signals = torch.from_numpy(shown.spots_m[batch.rows]), torch.from_numpy(shown.signals[batch.rows])
    if rng:
        noise = torch.from_numpy(rng.normal(0, _SIGNAL_NOISE, (len(skill), network.design.signals)).astype("f4"))
        signals[:, 3 : network.design.signals] += (noise * network.signal_spread)[:, 3:]
    if network.design.sees == "positions":
        keypoints_m = (
            spots_m + torch.from_numpy(rng.normal(0, _JITTER_M, spots_m.shape).astype("f4")) if rng else spots_m
        )
    else:
        depth, color, moves = batch.depth, batch.color, np.tile(np.eye(2, 3, dtype="f4"), (len(skill), 1, 1))
        if pipeline and rng:
            depth, color, moves = map(
                np.array,
                zip(*(augmented(*each, pipeline, rng) for each in zip(depth, color, strict=True)), strict=True),
            )
        turns, shifts_m = torch.from_numpy(moves[..., :2]), torch.from_numpy(moves[:, None, :, 2])
        keypoints_m, logs = network.locate(torch.from_numpy(depth), torch.from_numpy(color), skill)
        keypoints_m = (keypoints_m - shifts_m) @ turns  # back to where the tool and the labels are
        if (located := torch.from_numpy(shown.located[batch.rows])).any():
            apart_m = torch.cdist(spots_m @ turns.mT + shifts_m, pixel_centres_m(*depth.shape[2:]))
            heat = ((apart_m / _HEAT_M).square() / -2).softmax(2)
            losses["locating"] = -(heat * logs[:, :LOCATED]).sum(2)[located].mean()
            losses["error_cm"] = 100 * (keypoints_m[:, 0] - spots_m[:, 0]).detach().norm(dim=1)[located].median()
    velocity, logits = network(keypoints_m, signals, skill)
    weights = torch.tensor([1.0] + [_LATER_WEIGHT] * (network.design.offsets - 1))
    wanted, closed = torch.from_numpy(batch.velocity) / network.velocity_spread, torch.from_numpy(batch.closed).float()
    misses = nn.functional.smooth_l1_loss(velocity, wanted, reduction="none", beta=0.1).mean(2)
    errors = nn.functional.binary_cross_entropy_with_logits(logits, closed, reduction="none")
    return losses | {"velocity": misses.mean(0) @ weights, "gripper": errors.mean(0) @ weights}
