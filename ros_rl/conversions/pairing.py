"""Time synchronisation of depth and colour images, by one rule for the live graph and for bags."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from ros_rl.conversions.stamps import seconds

COLOR_TIMEOUT_S = 1.0  # Depth is used without colour only if no pair arrives within this time.
_SAME_STAMP_S = 1e-6


def matching_pairs(depths_s: Sequence[float], colors_s: Sequence[float], pairing_s: float) -> dict[int, int]:
    """Return, for each depth image that has a colour partner, its index and the partner's.

    Partners are each other's nearest by stamp, and at most `pairing_s` apart. If any two stamps are equal, the driver
    synchronises its streams, and only equal stamps make a pair. That matters because some drivers align only those
    depth images that have a colour image of their own.
    """
    if not depths_s or not colors_s:
        return {}
    differences_s = np.abs(np.subtract.outer(depths_s, colors_s))
    limit_s = _SAME_STAMP_S if differences_s.min() <= _SAME_STAMP_S else pairing_s
    nearest = (differences_s == differences_s.min(axis=0)) & (differences_s == differences_s.min(axis=1, keepdims=True))
    return {int(depth): int(color) for depth, color in np.argwhere(nearest & (differences_s <= limit_s))}


class FramePairer:
    """A synchroniser of live depth and colour messages that returns only images exposed after it was created.

    The camera's clock is never compared with ours. The first message to arrive was exposed at most `latency_s`
    before the creation, so any that is stamped `latency_s` after that first one was exposed after it.
    """

    def __init__(self, latency_s: float, pairing_s: float, kept: int = 8) -> None:
        self._latency_s, self._pairing_s = latency_s, pairing_s
        self._first_s: dict[str, float] = {}
        self._recent: dict[str, deque[Any]] = {"depth": deque(maxlen=kept), "color": deque(maxlen=kept)}

    def add(self, stream: str, message: Any) -> None:
        """Add an image message to the stream `depth` or `color`."""
        self._first_s.setdefault(stream, seconds(message.header.stamp))
        self._recent[stream].append(message)

    def has_received(self, stream: str) -> bool:
        """Return whether any message has arrived on the stream `depth` or `color`."""
        return stream in self._first_s

    def newest_depth(self) -> Any | None:
        """Return the newest depth message that is fresh enough, paired or not; None if there is none."""
        return next((each for each in list(self._recent["depth"])[::-1] if self._is_fresh("depth", each)), None)

    def pair(self, settled: bool = True) -> tuple[Any, Any] | None:
        """Return the newest fresh (depth, colour) pair, or None.

        With `settled`, only a pair counts that no late or missed image could improve on.
        """
        depths, colors = list(self._recent["depth"]), list(self._recent["color"])
        depths_s, colors_s = ([seconds(each.header.stamp) for each in stream] for stream in (depths, colors))
        for i, j in reversed(matching_pairs(depths_s, colors_s, self._pairing_s).items()):
            exact = abs(depths_s[i] - colors_s[j]) <= _SAME_STAMP_S
            enclosed = depths_s[0] <= colors_s[j] <= depths_s[-1] and colors_s[0] <= depths_s[i] <= colors_s[-1]
            fresh = self._is_fresh("depth", depths[i]) and self._is_fresh("color", colors[j])
            if fresh and (exact or enclosed or not settled):
                return depths[i], colors[j]
        return None

    def _is_fresh(self, stream: str, message: Any) -> bool:
        return seconds(message.header.stamp) >= self._first_s[stream] + self._latency_s
