"""The latent model's losses on a batch of sequences, and its self-supervised pretraining objectives."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.foresight.lookahead.model import ImageDecoder, LatentModel
from ros_rl.learning.episode_recording import REWARD, TERMINATED
from ros_rl.learning.sequence_buffer import SequenceBatch

_LOSS_WEIGHTS = {"reward": 0.3, "termination": 1.0, "q": 10.0, "reconstruction": 1.0, "transition": 2.0}
_IMAGE_RECONSTRUCTION_WEIGHT = 10


@dataclass(frozen=True)
class GradientGates:
    """Which gradients flow in an update. Training opens them one by one.

    Attributes:
        imagined: The heads also learn from imagined states, which the transition model predicts.
        joint: The transition model's gradient reaches the encoder.
        image_encoder: The image encoders are trained.
    """

    imagined: bool = True
    joint: bool = True
    image_encoder: bool = True


def two_hot(rewards: Tensor, centres: Tensor) -> Tensor:
    """Return distributions (..., bins) over the two bins nearest to each reward, whose means are the rewards."""
    return (1 - (rewards.clamp(centres[0], centres[-1])[..., None] - centres).abs() / (centres[1] - centres[0])).relu()


def q_targets(
    rewards: Tensor, continues: Tensor, next_values: Tensor, valid: Tensor, discount: float, trace_lambda: float
) -> Tensor:
    """Return the λ-return of each step. All tensors are (batch, steps).

    Args:
        rewards: Each step's reward.
        continues: 0 where the step terminated the episode, and otherwise 1.
        next_values: The value of the best action in the state that the step led to.
        valid: Whether the step lies inside its episode.
        discount: The discount factor.
        trace_lambda: How far a target relies on the following steps instead of `next_values`.
    """
    targets = torch.zeros_like(rewards)
    for step in reversed(range(rewards.shape[1])):
        future = next_values[:, step]
        if step + 1 < rewards.shape[1]:
            future = future.lerp(targets[:, step + 1], trace_lambda * valid[:, step + 1])
        targets[:, step] = rewards[:, step] + discount * continues[:, step] * future
    return targets


def model_losses(
    model: LatentModel, target: LatentModel, batch: SequenceBatch, gates: GradientGates, trace_lambda: float
) -> dict[str, Tensor]:
    """Return the reward, termination, double-Q, transition and reconstruction losses, by name.

    Step k is the action at time `batch.now + k`. It leads from state k to state k + 1, from which the heads predict the
    step's reward and termination.
    """
    all_actions = model.one_hot_actions(batch)
    steps = slice(batch.now, -1)
    rewards, valid = (each[:, steps] for each in batch.read(REWARD))
    terminated = batch.read(TERMINATED)[0][:, steps]
    real = model.encode(batch, all_actions, gates.image_encoder)
    actions = all_actions[:, steps]
    imagined = model.imagine(real[:, 0] if gates.joint else real[:, 0].detach(), actions)
    with torch.no_grad():
        greedy_actions = model.q_values(real[:, 1:]).argmax(2, keepdim=True)
        next_values = target.q_values(target.encode(batch, all_actions)[:, 1:]).gather(2, greedy_actions)[..., 0]
        targets = q_targets(rewards, 1 - terminated, next_values, valid, model.config.discount, trace_lambda)

    # The real states and the imagined ones pass through each head together.
    states = torch.stack([real, torch.cat([real[:, :1], imagined], 1)] if gates.imagined else [real])
    logits = model.outcome(states[:, :, 1:])
    values = (model.q_values(states[:, :, :-1]) * actions).sum(3)
    errors = {
        "reward": -(two_hot(rewards, model.centres) * logits[..., 1:].log_softmax(3)).sum(3),
        "termination": functional.binary_cross_entropy_with_logits(
            logits[..., 0], terminated.expand_as(values), reduction="none"
        ),
        "q": functional.smooth_l1_loss(values, targets.expand_as(values), reduction="none"),
        "transition": (imagined - real[:, 1:].detach()).square().mean(2),
    }
    losses = {name: _masked_mean(error, valid) for name, error in errors.items()}
    return losses | {"reconstruction": _reconstruction_loss(model, batch, states)}


def weighted_total(losses: dict[str, Tensor]) -> Tensor:
    """Return the weighted sum of named losses. Those of pretraining have a weight of 1."""
    return torch.stack([_LOSS_WEIGHTS.get(name, 1.0) * loss for name, loss in losses.items()]).sum()


class PretextHeads(nn.Module):
    """Auxiliary heads that pretrain the encoder without rewards.

    From a state they predict the actions around it, whether its history was reversed, and each image's edges and
    motion.
    """

    def __init__(self, model: LatentModel) -> None:
        super().__init__()
        width, action_count = model.config.width, model.config.actions.choices
        # These two attributes name tensors in stored snapshots.
        self.facts = nn.Linear(width, 4 * action_count + 1)  # Logits: the reversal, then four action distributions.
        self.painters = nn.ModuleList(ImageDecoder(width, (2, *each.image_shape[1:])) for each in model.image_inputs)

    def losses(self, model: LatentModel, batch: SequenceBatch, reverse: Tensor) -> dict[str, Tensor]:
        """Return the pretraining losses by name. Where `reverse` (batch,) is set, the history is encoded backwards."""
        now = batch.now
        actions = model.one_hot_actions(batch)
        inputs = with_history_reversed(batch, reverse)
        states = model.encode(inputs, model.one_hot_actions(inputs))[:, :1]
        past_mean, future_mean = actions[:, : max(now, 1)].mean(1), actions[:, now:].mean(1)
        action_targets = torch.cat([actions[:, now], actions[:, now + 1], past_mean, future_mean], 1)
        logits = self.facts(states[:, 0])
        losses = {
            "actions": functional.binary_cross_entropy_with_logits(logits[:, 1:], action_targets),
            "order": functional.binary_cross_entropy_with_logits(logits[:, 0], reverse.float()),
        }
        for image, decoder in zip(model.image_inputs, self.painters, strict=True):
            grey = batch.read(image.name)[0].mean(2)
            edges = torch.stack(torch.gradient(grey[:, now], dim=(1, 2))).norm(dim=0)
            motion = (grey[:, now] - grey[:, max(now - 1, 0)]).abs()
            maps = torch.stack([edges, motion], 1)
            losses[f"edges and motion of {image.name}"] = functional.mse_loss(decoder(states[:, 0]), maps)
        return losses | {"reconstruction": _reconstruction_loss(model, batch, states[None])}


def with_history_reversed(batch: SequenceBatch, reverse: Tensor) -> SequenceBatch:
    """Return a copy of the batch with the steps before `now` in reverse order, in the sequences that are flagged."""
    signals = {name: signal.copy() for name, signal in batch.signals.items()}
    rows = reverse.numpy()
    for signal in signals.values():
        signal[rows, : batch.now] = signal[rows, : batch.now][:, ::-1]
    return replace(batch, signals=signals)


def _reconstruction_loss(model: LatentModel, batch: SequenceBatch, states: Tensor) -> Tensor:
    """Return the error of the observations decoded from states (real and imagined, batch, times from now, width).

    Images cost more to decode, so only those of the first and the last time count.
    """
    times = slice(batch.now, batch.now + states.shape[2])
    values, valid = (each[:, times] for each in model.read_vectors(batch))
    loss = _masked_mean((model.decoder(states)[..., : values.shape[2]] - model.standardizer(values)).square(), valid)
    for image, decoder in zip(model.image_inputs, model.painters, strict=True):
        images, valid = (each[:, times][:, [0, -1]] for each in batch.read(image.name))
        errors = (decoder(states[-1][:, [0, -1]]) - images).square()
        loss = loss + _IMAGE_RECONSTRUCTION_WEIGHT * _masked_mean(errors, valid)
    return loss


def _masked_mean(errors: Tensor, valid: Tensor) -> Tensor:
    return (errors * valid).sum() / valid.expand_as(errors).sum().clamp(min=1)
