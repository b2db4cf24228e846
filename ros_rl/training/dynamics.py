"""Training a predictor of frames, on generated clips or on runs and bags."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from ros_rl.core.errors import RosRlError
from ros_rl.core.foresight_settings import augmentations
from ros_rl.core.protocols import Tell
from ros_rl.core.records import Track
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.fitting import CHOICE, fit, layout_for
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.rl.chains import layout_of
from ros_rl.rl.tracks import ACTION
from ros_rl.sim.arena import clips

CLIPS = 1000
_MOST_CHOICES = 256


def generated_clips(seed: int, count: int = CLIPS, channels: int = 1) -> Iterable[Track]:
    return itertools.islice(clips(seed, channels), count)


def as_frames(track: Track, with_actions: bool) -> Track:
    """Of an environment's steps: its image, and its action if that is wanted."""
    if FRAME in track:
        return track
    if len(images := [signal for signal in track.values() if signal.ndim == 4]) != 1:
        raise RosRlError(f"These steps hold {layout_of(track)}, and not one image. A predictor learns from frames.")
    if not with_actions:
        return {FRAME: images[0]}
    taken = track[ACTION][:-1]
    if taken.shape[1] > 1 or ((taken != taken.round()) | (taken < 0) | (taken >= _MOST_CHOICES)).any():
        raise RosRlError(f"--actions needs an action that is one of up to {_MOST_CHOICES} choices. Leave it out.")
    return {FRAME: images[0], CHOICE: track[ACTION][:, 0]}


def train_predictor(
    settings: Settings,
    tracks: Iterable[Track],
    start: Predictor | None = None,
    partly: bool = False,
    tell: Tell = lambda news: None,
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
        predictor.start_from(start, partly, tell)
    return predictor, fit(predictor, tracks, settings.dynamics, settings.run.seed, tell)
