"""Updating the latent model from logged episodes."""

import copy
from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.lookahead.losses import GradientGates, PretextHeads, model_losses, weighted_total
from ros_rl.foresight.lookahead.model import LatentModel, LatentModelConfig
from ros_rl.foresight.settings import augmentations
from ros_rl.learning.augmentation import SignalTransform, augment_batch
from ros_rl.learning.episode_recording import ACTION, REWARD, TERMINATED
from ros_rl.learning.optimizer import NetworkOptimizer, warmup_linear_decay
from ros_rl.learning.sequence_buffer import (
    SequenceBatch,
    SequenceReplayBuffer,
    describe_signals,
    is_held_out,
    prefetch_batches,
)
from ros_rl.learning.weights import arrays_to_tensors, seeded, weights_to_arrays
from ros_rl.store.checkpoint import Snapshot

_MAX_GRADIENT_NORM = 10.0
_TARGET_UPDATE_RATE = 0.02  # Of the target network's Polyak averaging.
_REVERSAL_PROBABILITY = 0.2  # That pretraining reverses a sequence's history.
_MAX_SWEEP_SEQUENCES = 4096  # For the input statistics, and for validation.


def check_episode(episode: EpisodeData, config: LatentModelConfig, source: str) -> None:
    """Raise `RosRlError`, naming `source`, unless the episode's signals are those of the model's environment."""
    shapes = {each.name: each.image_shape if each.kind == "image" else (each.size,) for each in config.inputs}
    shapes |= {ACTION: (len(config.actions.low),), REWARD: (), TERMINATED: ()}
    expected = describe_signals({name: np.zeros((0, *shape)) for name, shape in shapes.items()})
    if (found := describe_signals(episode)) != expected:
        raise RosRlError(
            f"{source} holds steps of {found}, which are not those of '{config.env}': {expected}. Name logs of that "
            "environment."
        )


class LookaheadLearner:
    """Trains a latent model off-policy. Each update depends only on the seed, its number and the episodes so far.

    Attributes:
        model: The model that is trained.
        target: Its Polyak-averaged copy, for the Q targets.
        training_buffer: The episodes that it learns from.
        validation_buffer: The held-out episodes.
        episode_count: The number of episodes added so far.
        updates: The number of gradient steps so far.
    """

    def __init__(
        self,
        config: LatentModelConfig,
        settings: Settings,
        move_signals: SignalTransform | None = None,
        snapshot: Snapshot | None = None,
    ) -> None:
        """Create a learner with empty buffers.

        Args:
            config: The model's architecture.
            settings: All settings.
            move_signals: The environment's function that transforms its other signals along with its images.
            snapshot: The weights and the optimiser's state to resume from.
        """
        self._settings = settings
        self._lookahead = settings.lookahead
        self._move_signals = move_signals
        self._augmentations = augmentations(self._lookahead.augment)
        if {"turn", "spin"} & set(self._augmentations) and not move_signals:
            raise RosRlError(
                f"'{config.env}' does not say how its actions rotate with its images. Leave turn and spin out of "
                "lookahead.augment, or give it `move_signals`."
            )
        self.model = LatentModel.untrained(config, settings.run.seed)
        with seeded(settings.run.seed):
            self._pretext_heads = PretextHeads(self.model)
        self.target = copy.deepcopy(self.model).requires_grad_(False)
        trained = nn.ModuleList([self.model, self._pretext_heads])
        self._optimizer = NetworkOptimizer(trained, settings.agent.learning_rate, "agent.learning_rate", snapshot)
        self.training_buffer = SequenceReplayBuffer(config.past, config.horizon, self._lookahead.capacity)
        self.validation_buffer = SequenceReplayBuffer(config.past, config.horizon, self._lookahead.capacity)
        self.episode_count = 0
        self.updates = 0
        self._min_reward = np.inf
        self._max_reward = -np.inf
        if snapshot:
            self.updates = snapshot.metadata["updates"]
            self.target.load_state_dict(arrays_to_tensors(snapshot.tensors_with_prefix("target.")))

    def add(self, episodes: Iterable[EpisodeData]) -> None:
        """Add each episode to the training or the validation buffer."""
        for episode in episodes:
            check_episode(episode, self.model.config, "The run")
            held_out = is_held_out(self.episode_count, self._lookahead.held_out)
            (self.validation_buffer if held_out else self.training_buffer).add(episode)
            self._min_reward = min(self._min_reward, float(np.nanmin(episode[REWARD])))
            self._max_reward = max(self._max_reward, float(np.nanmax(episode[REWARD])))
            self.episode_count += 1

    def learn(self, until_updates: int) -> None:
        """Take gradient steps until there have been this many in all, and leave the model in evaluation mode."""
        if until_updates <= self.updates:
            return
        self._fit_scales()
        seed = self._settings.run.seed
        for batch in prefetch_batches(
            self._sample_batch, seed, range(self.updates, until_updates), self._lookahead.workers
        ):
            with seeded(seed * 10**8 + self.updates):
                self._update(batch)
        self.model.eval()

    def snapshot(self) -> Snapshot:
        """Return all that resuming needs, apart from the episodes."""
        return Snapshot(
            self._optimizer.tensors() | weights_to_arrays(self.target, "target."), {"updates": self.updates}
        )

    def _sample_batch(self, rng: np.random.Generator) -> SequenceBatch:
        batch = self.training_buffer.sample(self._settings.agent.batch_size, rng)
        return augment_batch(batch, self._augmentations, rng, self._move_signals)

    def _fit_scales(self) -> None:
        """Fix the input statistics before the first update, and spread the reward bins over every reward so far."""
        model = self.model
        if not self.updates and model.vector_inputs:
            batch = next(self.training_buffer.iter_batches(_MAX_SWEEP_SEQUENCES, _MAX_SWEEP_SEQUENCES))
            values, valid = model.read_vectors(batch)
            means = values.sum((0, 1)) / valid.sum((0, 1)).clamp(min=1)
            model.standardizer.update(values.where(valid, means).flatten(0, 1))
            self.target.load_state_dict(model.state_dict())
        low, high = self._min_reward, self._max_reward
        model.centres[:] = torch.linspace(low, max(high, low + 1e-3), len(model.centres))

    def _update(self, batch: SequenceBatch) -> None:
        lookahead = self._lookahead
        model = self.model.train()
        since_pretraining = self.updates - lookahead.pretrain
        if since_pretraining < 0:
            probability = _REVERSAL_PROBABILITY if batch.now > 1 else 0.0  # One past step has no order.
            losses = self._pretext_heads.losses(model, batch, torch.rand(len(batch.inside)) < probability)
        else:
            gates = GradientGates(
                imagined=since_pretraining >= lookahead.imagine_after,
                joint=since_pretraining >= lookahead.joint_after,
                image_encoder=since_pretraining >= lookahead.thaw_after,
            )
            losses = model_losses(model, self.target, batch, gates, lookahead.trace)
        lr_scale = warmup_linear_decay(self.updates, lookahead.updates)
        self._optimizer.minimize(weighted_total(losses), lr_scale, _MAX_GRADIENT_NORM)
        with torch.no_grad():
            torch._foreach_lerp_(list(self.target.parameters()), list(model.parameters()), _TARGET_UPDATE_RATE)
        self.updates += 1


@torch.inference_mode()
def reward_errors(model: LatentModel, buffer: SequenceReplayBuffer) -> list[float]:
    """Return the mean absolute error of the predicted reward at each step ahead, where the episode lasts that long."""
    totals = torch.zeros(2, model.config.horizon)  # The summed errors, and their counts.
    for batch in buffer.iter_batches(256, _MAX_SWEEP_SEQUENCES):
        actions = model.one_hot_actions(batch)
        steps = slice(batch.now, -1)
        imagined = model.imagine(model.encode(batch, actions)[:, 0], actions[:, steps])
        rewards, valid = (each[:, steps] for each in batch.read(REWARD))
        errors = (model.predict_outcome(imagined)[0] - rewards).abs()
        totals += torch.stack([(errors * valid).sum(0), valid.sum(0)])
    return [float(error / count) for error, count in totals.T if count]
