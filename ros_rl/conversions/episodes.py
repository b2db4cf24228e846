"""Between a track and ros_rl's Signal messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ros_rl.conversions.records import Make
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import EpisodeData


def write_signals(track: EpisodeData, make: Make) -> list[Any]:
    return [
        make("Signal", {"name": name, "shape": list(each.shape), "values": each.astype(np.float32).ravel()})
        for name, each in track.items()
    ]


def read_signals(signals: Iterable[Any]) -> EpisodeData:
    try:
        track = {str(each.name): np.array(each.values, np.float32).reshape(list(each.shape)) for each in signals}
        if len({len(each) for each in track.values()}) == 1:
            return track
    except (ValueError, TypeError):
        pass
    raise RosRlError("A track's signals do not fit their shapes, or differ in length. Mend what published it.")
