"""The player node, which replays the actions of bags and runs into the logger, no faster than the trainer learns."""

import ros_rl.srv as srv
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.core.records import Correction
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import ServiceClient
from ros_rl.nodes.remote import RemoteRecorder
from ros_rl.store.sources import open_sources, source_paths

_MAX_ACTIONS_AHEAD = 16  # Of the trainer.


class PlayerNode(BaseNode):
    """Replays its sources once, and then ends. It publishes none of a bag's topics, so it cannot command a robot."""

    def __init__(self) -> None:
        super().__init__("player", "workspace", "camera", "task", "source")
        if not source_paths(self.settings):
            raise RosRlError("There is nothing to replay. Name a bag with bag:=PATH.")
        self._recorder = RemoteRecorder(self, _raise_storage_full)
        self._correct = ServiceClient(self, srv.Correct, "logger/correct")
        self.run_in_background(self._play)

    def _play(self) -> None:
        on_progress = self.get_logger().info
        played = 0
        with open_sources(source_paths(self.settings), self.settings, on_progress) as sources:
            self._recorder.position()
            for cell, record in (each for source in sources for each in source.records()):
                if self.stopping.is_set():
                    raise CancelledError
                if isinstance(record, Correction):
                    self._correct(cell=cell, sequence=record.sequence, verdict=record.verdict)
                    continue
                self._recorder.record_transition(record, cell)
                played = self.diagnostic_values["played"] = played + 1
                if played % _MAX_ACTIONS_AHEAD == 0:
                    self._recorder.await_trainer(_MAX_ACTIONS_AHEAD)
        self._recorder.await_trainer()
        on_progress(f"The replay has ended, after {played} actions.")
        self.ended = True


def _raise_storage_full(message: str) -> None:
    raise RosRlError(f"{message} Then launch again, to go on.")
