"""Conversion between an episode's per-step data and ros_rl's Signal messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ros_rl.conversions.records import MessageFactory
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData


def write_signals(episode: EpisodeData, make: MessageFactory) -> list[Any]:
    """Return one float32 Signal message for each array of an episode."""
    return [
        make("Signal", {"name": name, "shape": list(each.shape), "values": each.astype(np.float32).ravel()})
        for name, each in episode.items()
    ]


def read_signals(signals: Iterable[Any]) -> EpisodeData:
    """Return an episode's arrays from its Signal messages. Raise RosRlError unless all have the same length."""
    try:
        episode = {str(each.name): np.array(each.values, np.float32).reshape(list(each.shape)) for each in signals}
        if len({len(each) for each in episode.values()}) == 1:
            return episode
    except (ValueError, TypeError):
        pass
    raise RosRlError("An episode's signals do not fit their shapes, or differ in length. Fix their publisher.")
