"""Asking a live graph for something, by words, by example or by a skill's name."""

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
from ros_rl.nodes.clients import Goals
from ros_rl.nodes.remote import BUSY, RemoteWorkcell

_FIND_S, _PICTURE_S = 30.0, 2.0


class CommandClient:
    def __init__(self, node: BaseNode, on_picture: Callable[[Array], None]) -> None:
        self._node, self._goals = node, Goals(node, action.Follow, "commander/follow", _FIND_S, BUSY)
        self._on_picture, self._pictures = on_picture, 0

    def say(self, steps: Sequence[str], on_progress: Callable[[str], None]) -> CommandResult:
        """A refusal is an answer, and a fault is an error."""

        def hear(message: Any) -> None:
            on_progress(f"Step {message.feedback.step + 1}: {message.feedback.understood}")

        result = self._goals.run(action.Follow.Goal(steps=list(steps)), math.inf, on_feedback=hear).result
        if result.error and not result.refusal:
            raise RosRlError(result.error)
        self._node.on_spinner(
            lambda: self._node.create_subscription(Image, "commander/understood", self._see, latched())
        )
        self._node.within(lambda: self._pictures, _PICTURE_S)
        return CommandResult(result.error or "Done.", result.refusal, result.steps_done, result.actions)

    def _see(self, image: Any) -> None:
        self._on_picture(np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3))
        self._pictures += 1


def skill_caller(node: BaseNode) -> Callable[[str, list[float], Callable[[str], None]], dict[str, Any]]:
    goals = Goals(node, action.Skill, "skills/run", _FIND_S, BUSY)

    def call(name: str, goal_m: list[float], on_progress: Callable[[str], None]) -> dict[str, Any]:
        goal = action.Skill.Goal(name=name, goal_m=goal_m)
        result = goals.run(goal, math.inf, on_feedback=lambda message: on_progress(message.feedback.skill)).result
        if result.error:
            raise RosRlError(result.error)
        return {"achieved": result.achieved, "steps": result.steps, "calls": list(result.calls)}

    return call


def borrowed_cell(node: BaseNode) -> tuple[RemoteWorkcell, Callable[[], None]]:
    """The graph's arm and camera, and a check that raises on Ctrl-C."""

    def watch() -> None:
        if node.stopping.is_set():
            raise CancelledError

    return RemoteWorkcell(node, watch), watch
