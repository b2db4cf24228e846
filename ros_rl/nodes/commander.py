"""The commander node: carries out commands in words. It stands in the coordinator's place."""

from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import Header

import ros_rl.action as action
from ros_rl.core.errors import RosRlError, StorageError
from ros_rl.language.executor import InstructionExecutor
from ros_rl.language.grounding import Grounding
from ros_rl.language.picture import grounding_picture
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import image_message
from ros_rl.nodes.remote import RemoteRecorder, RemoteWorkcell
from ros_rl.nodes.single_goal import SingleGoalNode
from ros_rl.tasks import make_task
from ros_rl.training.loop import scene_seed


class CommanderNode(SingleGoalNode):
    """Takes one command at a time. Only a simulation that starts by itself has its table set."""

    def __init__(self) -> None:
        super().__init__("commander", "command", "workspace", "task", "language", "learner", "run", "safety")
        self._cell = RemoteWorkcell(self, self._watch)
        self._commander = InstructionExecutor(self.settings, self._cell, RemoteRecorder(self, _refuse))
        self._pictures = self.create_publisher(Image, "commander/understood", latched())
        self.status = "starting"
        self.background(self._prepare)

    def _prepare(self) -> None:
        run = self.settings.run
        if self.settings.safety.simulated and run.autostart and self.settings.reset.by == "service":
            self._cell.reset(make_task(self.settings).request(scene_seed("eval", run.seed, 0), 0))
        self.soon(self._offer)

    def _offer(self) -> None:
        self.status = "ready"
        self._offer_action(action.Follow, "commander/follow", self._follow)

    async def _follow(self, handle: Any) -> Any:
        result = action.Follow.Result()

        def show(step: int, grounding: Grounding) -> None:
            self.status = grounding.answer
            header = Header(frame_id=grounding.heightmap.workspace.frame)
            self._pictures.publish(image_message(grounding_picture(grounding), "rgb8", header))
            self.soon(lambda: handle.publish_feedback(action.Follow.Feedback(step=step, understood=grounding.answer)))

        try:
            answer = await self.in_worker(lambda: self._commander.follow(list(handle.request.steps), show))
            result.error, result.refusal = answer.text if answer.refusal else "", answer.refusal
        except RosRlError as error:
            result.error = str(error)
        finally:
            self._occupied, self.status = False, "ready"
        result.steps_done, result.actions = self._commander.steps_done, self._commander.actions
        if not result.error:
            handle.succeed()
        else:
            handle.canceled() if handle.is_cancel_requested else handle.abort()
        return result


def _refuse(reason: str) -> None:
    raise StorageError(reason)
