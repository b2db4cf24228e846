"""The player node: hands the actions of bags and runs to the logger, no faster than the trainer learns them."""

import ros_rl.srv as srv
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.core.records import Correction
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import Service
from ros_rl.nodes.remote import RemoteRecorder
from ros_rl.store.sources import opened_sources, source_paths

_AHEAD = 16  # actions


class PlayerNode(BaseNode):
    """It publishes nothing of what a bag holds, so it cannot command a robot."""

    def __init__(self) -> None:
        super().__init__("player", "workspace", "camera", "task", "source")
        if not source_paths(self.settings):
            raise RosRlError("There is nothing to replay. Name a bag with bag:=PATH.")
        self._recorder, self._correct = RemoteRecorder(self, _give_up), Service(self, srv.Correct, "logger/correct")
        self.background(self._play)

    def _play(self) -> None:
        on_progress, played = self.get_logger().info, 0
        with opened_sources(source_paths(self.settings), self.settings, on_progress) as sources:
            self._recorder.position()
            for cell, lesson in (each for source in sources for each in source.lessons()):
                if self.stopping.is_set():
                    raise CancelledError
                if isinstance(lesson, Correction):
                    self._correct(cell=cell, sequence=lesson.sequence, verdict=lesson.verdict)
                    continue
                self._recorder.take(lesson, cell)
                played = self.figures["played"] = played + 1
                if played % _AHEAD == 0:
                    self._recorder.await_trainer(_AHEAD)
        self._recorder.await_trainer()
        on_progress(f"The replay has ended, after {played} actions.")
        self.ended = True


def _give_up(message: str) -> None:
    raise RosRlError(f"{message} Then launch again, to go on.")
