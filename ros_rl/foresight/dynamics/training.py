"""The entry point for training a frame predictor, on generated clips or on episodes from runs and bags."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.arena import arena_clips
from ros_rl.foresight.dynamics.network import PredictorConfig
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.dynamics.primitives import ACTION_CHANNELS, FRAME, PRIMITIVE
from ros_rl.foresight.dynamics.trainer import ACTION_INDEX, fit
from ros_rl.foresight.settings import augmentations
from ros_rl.learning.episode_recording import ACTION
from ros_rl.learning.sequence_buffer import describe_signals

PRETRAINING_CLIPS = 1000
_MAX_ACTION_COUNT = 256


def generated_clips(seed: int, count: int = PRETRAINING_CLIPS, channels: int = 1) -> Iterable[EpisodeData]:
    """Return this many clips of bouncing shapes, for pretraining."""
    return itertools.islice(arena_clips(seed, channels), count)


def as_frames(episode: EpisodeData, with_actions: bool) -> EpisodeData:
    """Reduce an environment's episode to its image, and optionally its action. An episode of frames is unchanged.

    Raises:
        RosRlError: The episode has not exactly one image, or the action is wanted and is not one discrete value.
    """
    if FRAME in episode:
        return episode
    if len(images := [signal for signal in episode.values() if signal.ndim == 4]) != 1:
        raise RosRlError(
            f"These steps hold {describe_signals(episode)}, but a predictor needs one image. Name the logs of an "
            "environment that has one."
        )
    if not with_actions:
        return {FRAME: images[0]}
    actions = episode[ACTION][:-1]
    if actions.shape[1] > 1 or ((actions != actions.round()) | (actions < 0) | (actions >= _MAX_ACTION_COUNT)).any():
        raise RosRlError(f"--actions needs a discrete action with up to {_MAX_ACTION_COUNT} values. Leave it out.")
    return {FRAME: images[0], ACTION_INDEX: episode[ACTION][:, 0]}


def train_predictor(
    settings: Settings,
    episodes: Iterable[EpisodeData],
    start: Predictor | None = None,
    partly: bool = False,
    on_progress: ProgressCallback = lambda message: None,
) -> tuple[Predictor, dict[str, float]]:
    """Train a predictor, and return it with its held-out errors, as `fit` gives them.

    Args:
        settings: The section `dynamics` gives the architecture and the training schedule.
        episodes: At least one. Their signals decide the number of channels and the kind of action.
        start: A predictor whose weights are the initial ones.
        partly: Skip the tensors of `start` that do not fit, instead of raising `RosRlError`.
        on_progress: Called with progress messages.
    """
    dynamics = settings.dynamics
    first = next(episodes := iter(episodes))
    episodes = itertools.chain([first], episodes)
    config = PredictorConfig(first[FRAME].shape[1], dynamics.frames, dynamics.width, dynamics.memory)
    if PRIMITIVE in first:  # The table is at rest between primitives, so one frame is its whole state.
        config = replace(config, frames=1, drawn=ACTION_CHANNELS)
    if ACTION_INDEX in first:
        episodes = list(episodes)
        config = replace(config, choices=int(max(episode[ACTION_INDEX][:-1].max() for episode in episodes)) + 1)
        if {"turn", "spin"} & set(augmentations(dynamics.augment)):
            raise RosRlError(
                f"dynamics.augment is '{dynamics.augment}', but discrete actions cannot be rotated with the image. "
                "Leave out turn and spin."
            )
    predictor = Predictor.untrained(config, settings.run.seed)
    if start:
        predictor.start_from(start, partly, on_progress)
    return predictor, fit(predictor, episodes, dynamics, settings.run.seed, on_progress)
