"""Training a predictor of frames, on generated clips or on runs and bags."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.arena import clips
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.foresight.dynamics.trainer import CHOICE, fit, layout_for
from ros_rl.foresight.settings import augmentations
from ros_rl.learning.episode_recording import ACTION
from ros_rl.learning.sequence_buffer import layout_of

CLIPS = 1000
_MAX_CHOICES = 256


def generated_clips(seed: int, count: int = CLIPS, channels: int = 1) -> Iterable[EpisodeData]:
    return itertools.islice(clips(seed, channels), count)


def as_frames(track: EpisodeData, with_actions: bool) -> EpisodeData:
    """Of an environment's steps: its image, and its action if that is wanted."""
    if FRAME in track:
        return track
    if len(images := [signal for signal in track.values() if signal.ndim == 4]) != 1:
        raise RosRlError(f"These steps hold {layout_of(track)}, and not one image. A predictor learns from frames.")
    if not with_actions:
        return {FRAME: images[0]}
    taken = track[ACTION][:-1]
    if taken.shape[1] > 1 or ((taken != taken.round()) | (taken < 0) | (taken >= _MAX_CHOICES)).any():
        raise RosRlError(f"--actions needs an action that is one of up to {_MAX_CHOICES} choices. Leave it out.")
    return {FRAME: images[0], CHOICE: track[ACTION][:, 0]}


def train_predictor(
    settings: Settings,
    tracks: Iterable[EpisodeData],
    start: Predictor | None = None,
    partly: bool = False,
    on_progress: ProgressCallback = lambda news: None,
) -> tuple[Predictor, dict[str, float]]:
    """And its held-out errors. Its layout is what the settings and the tracks call for."""
    first = next(tracks := iter(tracks))
    layout, tracks = layout_for(first, settings.dynamics), itertools.chain([first], tracks)
    if CHOICE in first:
        tracks = list(tracks)
        layout = replace(layout, choices=int(max(track[CHOICE][:-1].max() for track in tracks)) + 1)
        if {"turn", "spin"} & set(augmentations(settings.dynamics.augment)):
            raise RosRlError(
                "These actions cannot be turned with the image. Leave turn and spin out of dynamics.augment."
            )
    predictor = Predictor.untrained(layout, settings.run.seed)
    if start:
        predictor.start_from(start, partly, on_progress)
    return predictor, fit(predictor, tracks, settings.dynamics, settings.run.seed, on_progress)
