"""What the latent model learns from a batch of chains."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from ros_rl.foresight.lookahead.model import Decoder, LatentModel
from ros_rl.learning.episode_recording import REWARD, TERMINATED
from ros_rl.learning.sequence_buffer import SequenceBatch

_WEIGHTS = {"reward": 0.3, "ending": 1.0, "q": 10.0, "seen": 1.0, "successor": 2.0}


@dataclass(frozen=True)
class Gates:
    """Which gradients flow."""

    imagined: bool = True  # from the heads, on imagined states
    joint: bool = True  # from the successor into the encoder
    thawed: bool = True  # into the encoder of images


def two_hot(rewards: Tensor, centres: Tensor) -> Tensor:
    """Shared between the two nearest bins, so that its mean is the reward."""
    return (1 - (rewards.clamp(centres[0], centres[-1])[..., None] - centres).abs() / (centres[1] - centres[0])).relu()


def q_targets(rewards: Tensor, goes_on: Tensor, best: Tensor, valid: Tensor, discount: float, trace: float) -> Tensor:
    """All are (chains, steps). `best` is the value of the best action where each step led."""
    targets = torch.zeros_like(rewards)
    for step in reversed(range(rewards.shape[1])):
        future = best[:, step]
        if step + 1 < rewards.shape[1]:
            future = future.lerp(targets[:, step + 1], trace * valid[:, step + 1])
        targets[:, step] = rewards[:, step] + discount * goes_on[:, step] * future
    return targets


def losses_of(
    model: LatentModel, target: LatentModel, chain: SequenceBatch, gates: Gates, trace: float
) -> dict[str, Tensor]:
    """Step k is the action at now + k. It leads from state k to state k + 1, which is labelled with what it paid."""
    taken, steps = model.taken(chain), slice(chain.now, -1)
    (rewards, valid), ended = (each[:, steps] for each in chain.read(REWARD)), chain.read(TERMINATED)[0][:, steps]
    real, actions = model.encode(chain, taken, gates.thawed), taken[:, steps]
    imagined = model.imagine(real[:, 0] if gates.joint else real[:, 0].detach(), actions)
    with torch.no_grad():
        picked = model.values(real[:, 1:]).argmax(2, keepdim=True)
        best = target.values(target.encode(chain, taken)[:, 1:]).gather(2, picked)[..., 0]
        wanted = q_targets(rewards, 1 - ended, best, valid, model.blueprint.discount, trace)

    # The real states and the imagined ones pass through each head together.
    states = torch.stack([real, torch.cat([real[:, :1], imagined], 1)] if gates.imagined else [real])
    logits, values = model.outcome(states[:, :, 1:]), (model.values(states[:, :, :-1]) * actions).sum(3)
    errors = {
        "reward": -(two_hot(rewards, model.centres) * logits[..., 1:].log_softmax(3)).sum(3),
        "ending": functional.binary_cross_entropy_with_logits(
            logits[..., 0], ended.expand_as(values), reduction="none"
        ),
        "q": functional.smooth_l1_loss(values, wanted.expand_as(values), reduction="none"),
        "successor": (imagined - real[:, 1:].detach()).square().mean(2),
    }
    losses = {name: _mean(error, valid) for name, error in errors.items()}
    return losses | {"seen": _reconstruction(model, chain, states)}


def total_of(losses: dict[str, Tensor]) -> Tensor:
    return torch.stack([_WEIGHTS.get(name, 1.0) * loss for name, loss in losses.items()]).sum()


class Pretext(nn.Module):
    """Heads that only teach the encoder: of actions, of the order of its history, and of edges and motion."""

    def __init__(self, model: LatentModel) -> None:
        super().__init__()
        width, choices = model.blueprint.width, model.blueprint.actions.choices
        self.facts = nn.Linear(width, 4 * choices + 1)
        self.painters = nn.ModuleList(Decoder(width, (2, *each.image_shape[1:])) for each in model.images)

    def losses(self, model: LatentModel, chain: SequenceBatch, swapped: Tensor) -> dict[str, Tensor]:
        """The chains that are `swapped` are shown their history backwards."""
        now, taken = chain.now, model.taken(chain)
        states = model.encode(shown := with_history_reversed(chain, swapped), model.taken(shown))[:, :1]
        actions = taken[:, now], taken[:, now + 1], taken[:, : max(now, 1)].mean(1), taken[:, now:].mean(1)
        logits, entropy = self.facts(states[:, 0]), functional.binary_cross_entropy_with_logits
        losses = {
            "actions": entropy(logits[:, 1:], torch.cat(actions, 1)),
            "order": entropy(logits[:, 0], swapped.float()),
        }
        for each, painter in zip(model.images, self.painters, strict=True):
            grey = chain.read(each.name)[0].mean(2)
            edges = torch.stack(torch.gradient(grey[:, now], dim=(1, 2))).norm(dim=0)
            maps = torch.stack([edges, (grey[:, now] - grey[:, max(now - 1, 0)]).abs()], 1)
            losses[f"edges and motion of {each.name}"] = functional.mse_loss(painter(states[:, 0]), maps)
        return losses | {"seen": _reconstruction(model, chain, states[None])}


def with_history_reversed(chain: SequenceBatch, swapped: Tensor) -> SequenceBatch:
    signals, rows = {name: each.copy() for name, each in chain.signals.items()}, swapped.numpy()
    for each in signals.values():
        each[rows, : chain.now] = each[rows, : chain.now][:, ::-1]
    return replace(chain, signals=signals)


def _reconstruction(model: LatentModel, chain: SequenceBatch, states: Tensor) -> Tensor:
    """States are (kinds, chains, times from now, width). Images cost more, so only the first and the last are drawn."""
    times = slice(chain.now, chain.now + states.shape[2])
    values, valid = (each[:, times] for each in model.numbers(chain))
    loss = _mean((model.decoder(states)[..., : values.shape[2]] - model.standardizer(values)).square(), valid)
    for each, painter in zip(model.images, model.painters, strict=True):
        images, valid = (part[:, times][:, [0, -1]] for part in chain.read(each.name))
        loss = loss + 10 * _mean((painter(states[-1][:, [0, -1]]) - images).square(), valid)
    return loss


def _mean(errors: Tensor, valid: Tensor) -> Tensor:
    return (errors * valid).sum() / valid.expand_as(errors).sum().clamp(min=1)
