"""The commander node, which executes natural-language instructions. It runs instead of the coordinator."""

from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import Header

import ros_rl.action as action
from ros_rl.core.errors import RosRlError, StorageError
from ros_rl.language.executor import InstructionExecutor
from ros_rl.language.picture import Grounding, grounding_picture
from ros_rl.learning.seeds import scene_seed
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import image_message
from ros_rl.nodes.remote import RemoteRecorder, RemoteWorkcell
from ros_rl.nodes.single_goal import SingleGoalNode
from ros_rl.tasks import make_task


class CommanderNode(SingleGoalNode):
    """Serves the `commander/follow` action, one command at a time.

    It resets the scene once, and only in a simulation that starts by itself.
    """

    def __init__(self) -> None:
        super().__init__("commander", "command", "workspace", "task", "gripper", "language", "run", "safety")
        self._cell = RemoteWorkcell(self, self._check_cancelled)
        self._instructions = InstructionExecutor(self.settings, self._cell, RemoteRecorder(self, _raise_storage_error))
        self._grounding_publisher = self.create_publisher(Image, "commander/understood", latched())
        self.status = "starting"
        self.run_in_background(self._prepare)

    def _prepare(self) -> None:
        run = self.settings.run
        if self.settings.safety.simulated and run.autostart and self.settings.reset.by == "service":
            self._cell.reset(make_task(self.settings).request(scene_seed("eval", run.seed, 0), 0))
        self.call_soon(self._offer_follow)

    def _offer_follow(self) -> None:
        self.status = "ready"
        self._offer_action(action.Follow, "commander/follow", self._follow)

    async def _follow(self, handle: Any) -> Any:
        result = action.Follow.Result()

        def report_grounding(step: int, grounding: Grounding) -> None:
            self.status = grounding.answer
            header = Header(frame_id=grounding.heightmap.workspace.frame)
            self._grounding_publisher.publish(image_message(grounding_picture(grounding), "rgb8", header))
            self.call_soon(
                lambda: handle.publish_feedback(action.Follow.Feedback(step=step, understood=grounding.answer))
            )

        try:
            answer = await self.run_in_worker(
                lambda: self._instructions.follow(list(handle.request.steps), report_grounding)
            )
            result.error = answer.text if answer.refusal else ""
            result.refusal = answer.refusal
        except RosRlError as error:
            result.error = str(error)
        finally:
            self._goal_active = False
            self.status = "ready"
        result.steps_done = self._instructions.steps_done
        result.actions = self._instructions.actions
        if not result.error:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        return result


def _raise_storage_error(reason: str) -> None:
    raise StorageError(reason)
