"""Anomaly detection for a run: the foresight node compares each action's result with its prediction."""

from collections.abc import Callable

import ros_rl.srv as srv
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Recorder
from ros_rl.core.records import Intent, Result, RunCursor, Surprise, Trial
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import ServiceClient
from ros_rl.nodes.convert import from_optional, optional_message, to_message


class SurpriseMonitor:
    """A recorder that passes each entry on to another. `on_alarm` gets an action's sequence number and its surprise."""

    def __init__(self, node: BaseNode, recorder: Recorder, on_alarm: Callable[[int, Surprise], None]) -> None:
        self._foresee = ServiceClient(node, srv.Foresee, "foresight/foresee")
        self._recorder = recorder
        self._on_alarm = on_alarm

    def position(self) -> RunCursor:
        """Return the other recorder's cursor."""
        return self._recorder.position()

    def record(self, entry: Intent | Result | Trial) -> None:
        """Record the entry. An intent is also previewed, and a result compared with that preview."""
        if isinstance(entry, Intent):
            self._intent = entry
            self._query_foresight(None)
        self._recorder.record(entry)
        if isinstance(entry, Result) and not entry.outcome.refusal:
            self._query_foresight(entry.after.heightmap)

    def _query_foresight(self, after: Heightmap | None) -> None:
        before = to_message(self._intent.before.heightmap)
        action = to_message(self._intent.action)
        surprise = from_optional(self._foresee(before=before, action=action, after=optional_message(after)).surprise)
        if surprise and surprise.alarm:
            self._on_alarm(self._intent.sequence, surprise)
