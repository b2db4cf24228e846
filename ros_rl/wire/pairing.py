"""Choosing a depth and a colour message that belong together, and were taken after a given moment."""

from collections import deque
from typing import Any

from ros_rl.wire.stamps import seconds


class FramePairer:
    """Is given the messages that arrive after the moment.

    The camera's clock is never compared with ours. The first message to arrive was exposed at most `latency_s`
    before the moment, so any that is stamped `latency_s` after that first one was exposed after it.
    """

    def __init__(self, latency_s: float, pairing_s: float, kept: int = 8) -> None:
        self._latency_s, self._pairing_s = latency_s, pairing_s
        self._first_s: dict[str, float] = {}
        self._fresh: dict[str, deque[Any]] = {"depth": deque(maxlen=kept), "color": deque(maxlen=kept)}

    def add(self, stream: str, message: Any) -> None:
        stamp_s = seconds(message.header.stamp)
        if stamp_s >= self._first_s.setdefault(stream, stamp_s) + self._latency_s:
            self._fresh[stream].append(message)

    def has_heard(self, stream: str) -> bool:
        return stream in self._first_s

    def newest_depth(self) -> Any | None:
        return self._fresh["depth"][-1] if self._fresh["depth"] else None

    def pair(self) -> tuple[Any, Any] | None:
        """The depth and the colour whose stamps are closest, if those are close enough."""

        def apart_s(pair: tuple[Any, Any]) -> float:
            return abs(seconds(pair[0].header.stamp) - seconds(pair[1].header.stamp))

        depths, colors = list(self._fresh["depth"])[::-1], list(self._fresh["color"])  # of equals, the newest
        closest = min(((depth, color) for depth in depths for color in colors), key=apart_s, default=None)
        return closest if closest and apart_s(closest) <= self._pairing_s else None
