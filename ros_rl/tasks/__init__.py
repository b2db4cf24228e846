"""The tasks: progress and rewards, from what a real workcell can measure, which is heightmaps and the gripper."""

import inspect

from ros_rl.core.actions import Reading
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import import_class
from ros_rl.tasks.base import ObjectPose, Task
from ros_rl.tasks.clear import Clear
from ros_rl.tasks.freeform import FreeformTask
from ros_rl.tasks.held import HeldObject
from ros_rl.tasks.row import Row
from ros_rl.tasks.square import Square
from ros_rl.tasks.stack import Stack
from ros_rl.tasks.unstack import Unstack

__all__ = ["HeldObject", "ObjectPose", "Reading", "Task", "make_task"]

_TASKS: dict[str, type[Task]] = {
    "stack": Stack,
    "row": Row,
    "square": Square,
    "unstack": Unstack,
    "clear": Clear,
    "shown": FreeformTask,
}


def make_task(settings: Settings) -> Task:
    """Return the task that `task.name` names: a built-in one, or a class given as module:Class."""
    name = settings.task.name
    return (_TASKS.get(name) or _import_task(name))(settings)


def _import_task(name: str) -> type[Task]:
    found = import_class(name, "task")
    if not issubclass(found, Task) or inspect.isabstract(found):
        raise RosRlError(f"'{name}' is not a task. Derive it from ros_rl.tasks.Task, and give it a `read` method.")
    return found
