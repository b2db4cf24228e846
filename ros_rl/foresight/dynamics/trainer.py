"""Teaching a predictor from tracks of frames."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import EpisodeData
from ros_rl.foresight.dynamics.network import FrameNetwork, PredictorConfig
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.dynamics.primitives import DRAWN, FRAME, PRIMITIVE, STROKE, drawn, errors_m, expected_frames
from ros_rl.foresight.settings import DynamicsSettings, augmentations
from ros_rl.learning.augmentation import augmented
from ros_rl.learning.optimizer import NetworkOptimizer, warmup_linear_decay
from ros_rl.learning.sequence_buffer import SequenceBatch, SequenceReplayBuffer, batches, is_held_out

CHOICE = "choice"  # an action that has no place in the frame, as one number
_WARM_UP = 3  # the most real steps that fill the memory before a prediction is judged
_CHANGED, _MAX_NORM, _JUDGED, _FALSE_ALARMS, _TELL_EVERY = 0.1, 0.5, 1024, 0.05, 250


def layout_for(track: EpisodeData, dynamics: DynamicsSettings) -> PredictorConfig:
    """A table is still between primitives, so one frame says all."""
    layout = PredictorConfig(track[FRAME].shape[1], dynamics.frames, dynamics.width, dynamics.memory)
    return replace(layout, frames=1, drawn=DRAWN) if PRIMITIVE in track else layout


def chains_for(layout: PredictorConfig, horizon: int, capacity: int = 10**8) -> SequenceReplayBuffer:
    if layout.drawn:
        return SequenceReplayBuffer(0, 1, capacity)
    return SequenceReplayBuffer(layout.frames - 1 + _WARM_UP, horizon, capacity, whole=True)


def predicted(
    network: FrameNetwork, chain: SequenceBatch, warm_up: int = _WARM_UP
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The frames after now: as predicted, as they were, and where they were seen; and the last real one.

    The memory is filled from the chain's own past, so a frame cannot be paired with another's.
    """
    (frames, valid), now, stack = chain.read(FRAME), chain.now, network.layout.frames

    def action(time: int) -> Tensor | None:
        if network.layout.drawn:
            return drawn(chain.read(PRIMITIVE)[0][:, time], chain.read(STROKE)[0][:, time], frames.shape[-2:])
        return chain.read(CHOICE)[0][:, time].long() if network.layout.choices else None

    memory = None
    with torch.no_grad():
        for time in range(max(now - warm_up, stack - 1), now):
            _, memory = network(frames[:, time - stack + 1 : time + 1], memory, action(time))
    actions = [action(time) for time in range(now, frames.shape[1] - 1)]
    imagined, _ = network.imagine(frames[:, now - stack + 1 : now + 1], memory, actions)
    return imagined, frames[:, now + 1 :], valid[:, now + 1 :], frames[:, now : now + 1]


class PredictorTrainer:
    def __init__(self, predictor: Predictor, dynamics: DynamicsSettings) -> None:
        self._network, self._emphasis, self.updates = predictor.network, dynamics.emphasis, 0
        self._optimizer = NetworkOptimizer(predictor.network, dynamics.learning_rate, "dynamics.learning_rate")

    def update(self, chain: SequenceBatch, pace: float) -> float:
        """The error over a whole frame would hardly notice a lost object, so what changes weighs more."""
        imagined, real, valid, last = predicted(self._network, chain, self.updates % (_WARM_UP + 1))
        weights = valid * (1 + self._emphasis * ((real - last).abs() > _CHANGED))
        self.updates += 1
        loss = (weights * (imagined - real).square()).sum() / valid.sum().clamp(min=1)
        return (
            self._optimizer.minimize(100 * loss, pace, _MAX_NORM) / 100
        )  # or Adam's epsilon would drown the gradients


def fit(
    predictor: Predictor,
    tracks: Iterable[EpisodeData],
    dynamics: DynamicsSettings,
    seed: int,
    on_progress: ProgressCallback,
) -> dict[str, float]:
    """Gives the squared errors at the horizon in the held-out episodes: its own, and that of the last frame."""
    layout = predictor.network.layout
    taught, held_out = (chains_for(layout, dynamics.horizon) for _ in range(2))
    for number, track in enumerate(tracks):
        (held_out if is_held_out(number, dynamics.held_out) else taught).add(track)
    if not len(taught):
        raise RosRlError(f"No episode has more than {layout.frames + _WARM_UP} frames. Record longer ones.")
    tuner, kinds, losses = PredictorTrainer(predictor, dynamics), augmentations(dynamics.augment), []

    def batch(rng: np.random.Generator) -> SequenceBatch:
        return augmented(taught.sample(dynamics.batch_size, rng), kinds, rng)

    for update, chain in enumerate(batches(batch, seed, range(dynamics.updates), dynamics.workers)):
        losses.append(tuner.update(chain, warmup_linear_decay(update, dynamics.updates)))
        if len(losses) % _TELL_EVERY == 0:
            on_progress(f"{len(losses)} of {dynamics.updates} updates, loss {np.mean(losses[-_TELL_EVERY:]):.3g}")
    if layout.drawn:
        predictor.alarm_m = _alarm_m(predictor, held_out if len(held_out) else taught)
    return judged(predictor, held_out)


@torch.inference_mode()
def judged(predictor: Predictor, chains: SequenceReplayBuffer) -> dict[str, float]:
    """Empty where there is nothing to judge by."""
    totals = torch.zeros(3)
    for chain in chains.sweep(64, _JUDGED):
        imagined, real, valid, last = (each[:, -1] for each in predicted(predictor.network, chain))
        errors = [(guess - real).square()[valid].sum() for guess in (imagined.clamp(min=0), last)]
        totals += torch.stack([*errors, valid.sum()])
    return dict(zip(("error", "last_frame_error"), (totals[:2] / totals[2]).tolist(), strict=True)) if totals[2] else {}


def _alarm_m(predictor: Predictor, chains: SequenceReplayBuffer) -> float:
    surprises_m = []
    for chain in chains.sweep(64, _JUDGED):
        expected = expected_frames(predictor, *(chain.read(name)[0][:, 0] for name in (FRAME, PRIMITIVE, STROKE)))
        cases = zip(expected, chain.signals[FRAME], chain.signals[PRIMITIVE][:, 0] == Primitive.PUSH, strict=True)
        surprises_m += [errors_m(each, before, after, pushed).max() for each, (before, after), pushed in cases]
    return float(np.quantile(surprises_m, 1 - _FALSE_ALARMS))
