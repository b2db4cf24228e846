"""Clients that ask a running graph to follow an instruction, to run a skill, or to lend its arm for teaching."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

import ros_rl.action as action
from ros_rl.core.arrays import Array
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.core.records import CommandResult
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.clients import GoalClient
from ros_rl.nodes.remote import BUSY_MESSAGE, RemoteWorkcell

_DISCOVERY_TIMEOUT_S = 30.0
_PICTURE_TIMEOUT_S = 2.0


class CommandClient:
    """A client of the commander node."""

    def __init__(self, node: BaseNode, on_picture: Callable[[Array], None]) -> None:
        """Create the client. `on_picture` gets the RGB picture, (rows, columns, 3), of what the node understood."""
        self._node = node
        self._client = GoalClient(node, action.Follow, "commander/follow", _DISCOVERY_TIMEOUT_S, BUSY_MESSAGE)
        self._on_picture = on_picture
        self._picture_count = 0

    def say(self, steps: Sequence[str], on_progress: Callable[[str], None]) -> CommandResult:
        """Have the instructions executed in order, and return the result. A refusal is a result, and a fault raises."""

        def on_feedback(message: Any) -> None:
            on_progress(f"Step {message.feedback.step + 1}: {message.feedback.understood}")

        result = self._client.run(action.Follow.Goal(steps=list(steps)), math.inf, on_feedback=on_feedback).result
        if result.error and not result.refusal:
            raise RosRlError(result.error)
        self._node.call_on_spin_thread(
            lambda: self._node.create_subscription(Image, "commander/understood", self._on_image, latched())
        )
        self._node.try_wait(lambda: self._picture_count, _PICTURE_TIMEOUT_S)
        return CommandResult(result.error or "Done.", result.refusal, result.steps_done, result.actions)

    def _on_image(self, image: Any) -> None:
        self._on_picture(np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3))
        self._picture_count += 1


def make_skill_caller(node: BaseNode) -> Callable[[str, list[float], Callable[[str], None]], dict[str, Any]]:
    """Return a function that runs a skill on the skills node.

    It takes the skill's name, its goal position in metres and a progress callback. It returns `achieved`, `steps` and
    `calls` in a dict.
    """
    client = GoalClient(node, action.Skill, "skills/run", _DISCOVERY_TIMEOUT_S, BUSY_MESSAGE)

    def call(name: str, goal_m: list[float], on_progress: Callable[[str], None]) -> dict[str, Any]:
        goal = action.Skill.Goal(name=name, goal_m=goal_m)
        result = client.run(goal, math.inf, on_feedback=lambda message: on_progress(message.feedback.skill)).result
        if result.error:
            raise RosRlError(result.error)
        return {"achieved": result.achieved, "steps": result.steps, "calls": list(result.calls)}

    return call


def connect_workcell(node: BaseNode) -> tuple[RemoteWorkcell, Callable[[], None]]:
    """Return the graph's workcell, and a check that raises CancelledError after Ctrl-C."""

    def check_abort() -> None:
        if node.stopping.is_set():
            raise CancelledError

    return RemoteWorkcell(node, check_abort), check_abort
