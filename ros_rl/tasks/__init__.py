"""The tasks: progress and rewards, from what a real workcell can measure, which is heightmaps and the gripper."""

import importlib
import inspect

from ros_rl.core.actions import Reading
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.tasks.base import Task
from ros_rl.tasks.clear import Clear
from ros_rl.tasks.freeform import FreeformTask
from ros_rl.tasks.row import Row
from ros_rl.tasks.square import Square
from ros_rl.tasks.stack import Stack
from ros_rl.tasks.unstack import Unstack

__all__ = ["Reading", "Task", "make_task"]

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
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise RosRlError(f"Cannot load the task '{name}': {error}. Check the name and PYTHONPATH.") from None
    if not (isinstance(found, type) and issubclass(found, Task)) or inspect.isabstract(found):
        raise RosRlError(f"'{name}' is not a task. Derive it from ros_rl.tasks.Task, and give it a `read` method.")
    return found
