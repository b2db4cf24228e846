"""The frame predictor's loss, training loop and validation."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import EpisodeData
from ros_rl.foresight.dynamics.network import FrameNetwork, PredictorConfig
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.dynamics.primitives import (
    FRAME,
    PRIMITIVE,
    STROKE,
    action_images,
    predict_outcomes,
    prediction_errors_m,
)
from ros_rl.foresight.settings import DynamicsSettings, augmentations
from ros_rl.learning.augmentation import augment_batch
from ros_rl.learning.optimizer import NetworkOptimizer, warmup_linear_decay
from ros_rl.learning.sequence_buffer import SequenceBatch, SequenceReplayBuffer, is_held_out, prefetch_batches

ACTION_INDEX = "choice"  # The signal that holds a discrete action, which has no position in the frame.
_MAX_BURN_IN_STEPS = 3  # Real steps that fill the recurrent state before a prediction is scored.
_CHANGE_THRESHOLD = 0.1  # A pixel has changed if it differs from the last real frame by more than this.
_LOSS_SCALE = 100  # Without it, Adam's epsilon would drown the gradients.
_MAX_GRADIENT_NORM = 0.5
_VALIDATION_BATCH_SIZE = 64
_MAX_VALIDATION_SEQUENCES = 1024
_FALSE_ALARM_RATE = 0.05
_UPDATES_PER_REPORT = 250


def replay_buffer_for(config: PredictorConfig, horizon: int, capacity: int = 10**8) -> SequenceReplayBuffer:
    """Return an empty buffer whose sequences suit this architecture. A model of primitives learns single steps."""
    if config.drawn:
        return SequenceReplayBuffer(0, 1, capacity)
    return SequenceReplayBuffer(config.frames - 1 + _MAX_BURN_IN_STEPS, horizon, capacity, full_history=True)


def _predict_batch(
    network: FrameNetwork, batch: SequenceBatch, burn_in_steps: int = _MAX_BURN_IN_STEPS
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the predicted future frames, the real ones, the mask of their observed pixels, and the current frame.

    The recurrent state is burned in on each sequence's own past, so it cannot come from another episode.
    """
    frames, valid = batch.read(FRAME)
    now, stack_size = batch.now, network.config.frames

    def action_at(time: int) -> Tensor | None:
        if network.config.drawn:
            return action_images(batch.read(PRIMITIVE)[0][:, time], batch.read(STROKE)[0][:, time], frames.shape[-2:])
        return batch.read(ACTION_INDEX)[0][:, time].long() if network.config.choices else None

    state = None
    with torch.no_grad():
        for time in range(max(now - burn_in_steps, stack_size - 1), now):
            _, state = network(frames[:, time - stack_size + 1 : time + 1], state, action_at(time))
    actions = [action_at(time) for time in range(now, frames.shape[1] - 1)]
    predicted, _ = network.roll_out(frames[:, now - stack_size + 1 : now + 1], state, actions)
    return predicted, frames[:, now + 1 :], valid[:, now + 1 :], frames[:, now : now + 1]


class PredictorTrainer:
    """Takes gradient steps on a predictor's multi-step squared error."""

    def __init__(self, predictor: Predictor, dynamics: DynamicsSettings) -> None:
        self._network = predictor.network
        self._change_weight = dynamics.emphasis
        self._optimizer = NetworkOptimizer(predictor.network, dynamics.learning_rate, "dynamics.learning_rate")
        self._updates = 0

    def update(self, batch: SequenceBatch, lr_scale: float) -> float:
        """Take one step at `lr_scale` times the learning rate, and return the loss.

        Pixels that change weigh more, because a plain mean over the frame would hardly notice a lost object.
        """
        burn_in_steps = self._updates % (_MAX_BURN_IN_STEPS + 1)
        predicted, real, valid, current = _predict_batch(self._network, batch, burn_in_steps)
        weights = valid * (1 + self._change_weight * ((real - current).abs() > _CHANGE_THRESHOLD))
        self._updates += 1
        loss = (weights * (predicted - real).square()).sum() / valid.sum().clamp(min=1)
        return self._optimizer.minimize(_LOSS_SCALE * loss, lr_scale, _MAX_GRADIENT_NORM) / _LOSS_SCALE


def fit(
    predictor: Predictor,
    episodes: Iterable[EpisodeData],
    dynamics: DynamicsSettings,
    seed: int,
    on_progress: ProgressCallback,
) -> dict[str, float]:
    """Train a predictor in place. For a model of primitives, also calibrate its `alarm_m`.

    Returns:
        The mean squared errors at the horizon on the held-out episodes: the predictor's `error`, and the
        `last_frame_error` of repeating the current frame. It is empty if nothing was held out.
    """
    config = predictor.network.config
    training = replay_buffer_for(config, dynamics.horizon)
    validation = replay_buffer_for(config, dynamics.horizon)
    for number, episode in enumerate(episodes):
        (validation if is_held_out(number, dynamics.held_out) else training).add(episode)
    if not len(training):
        raise RosRlError(f"No episode has more than {config.frames + _MAX_BURN_IN_STEPS} frames. Record longer ones.")
    trainer = PredictorTrainer(predictor, dynamics)
    augmentation_names = augmentations(dynamics.augment)

    def sample_batch(rng: np.random.Generator) -> SequenceBatch:
        return augment_batch(training.sample(dynamics.batch_size, rng), augmentation_names, rng)

    losses = []
    for update, batch in enumerate(prefetch_batches(sample_batch, seed, range(dynamics.updates), dynamics.workers)):
        losses.append(trainer.update(batch, warmup_linear_decay(update, dynamics.updates)))
        if len(losses) % _UPDATES_PER_REPORT == 0:
            recent_loss = np.mean(losses[-_UPDATES_PER_REPORT:])
            on_progress(f"{len(losses)} of {dynamics.updates} updates, loss {recent_loss:.3g}")
    if config.drawn:
        predictor.alarm_m = _alarm_threshold_m(predictor, validation if len(validation) else training)
    return _validate(predictor, validation)


@torch.inference_mode()
def _validate(predictor: Predictor, buffer: SequenceReplayBuffer) -> dict[str, float]:
    totals = torch.zeros(3)  # The two summed squared errors, and the count of observed pixels.
    for batch in buffer.iter_batches(_VALIDATION_BATCH_SIZE, _MAX_VALIDATION_SEQUENCES):
        predicted, real, valid, current = (each[:, -1] for each in _predict_batch(predictor.network, batch))
        errors = [(estimate - real).square()[valid].sum() for estimate in (predicted.clamp(min=0), current)]
        totals += torch.stack([*errors, valid.sum()])
    if not totals[2]:
        return {}
    error, last_frame_error = (totals[:2] / totals[2]).tolist()
    return {"error": error, "last_frame_error": last_frame_error}


def _alarm_threshold_m(predictor: Predictor, buffer: SequenceReplayBuffer) -> float:
    surprises_m = []
    for batch in buffer.iter_batches(_VALIDATION_BATCH_SIZE, _MAX_VALIDATION_SEQUENCES):
        predictions = predict_outcomes(predictor, *(batch.read(name)[0][:, 0] for name in (FRAME, PRIMITIVE, STROKE)))
        pushes = batch.signals[PRIMITIVE][:, 0] == Primitive.PUSH
        for predicted, (before, after), pushed in zip(predictions, batch.signals[FRAME], pushes, strict=True):
            surprises_m.append(prediction_errors_m(predicted, before, after, pushed).max())
    return float(np.quantile(surprises_m, 1 - _FALSE_ALARM_RATE))
