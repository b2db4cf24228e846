"""The tasks: progress and rewards, from what a real workcell can measure, which is heightmaps and the gripper."""

import inspect
from collections.abc import Callable
from functools import partial

import numpy as np

from ros_rl.core.actions import Reading
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import ARRANGE_TASK
from ros_rl.core.plugins import load_plugin
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import check_signature, import_class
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
    if name == ARRANGE_TASK:
        task: Task = load_plugin("arrange task")(settings)
        return task
    return _TASKS[name](settings) if name in _TASKS else _user_task(name, settings)


def _user_task(name: str, settings: Settings) -> Task:
    found = import_class(name, "task")
    if not issubclass(found, Task) or inspect.isabstract(found):
        raise RosRlError(f"'{name}' is not a task. Derive it from ros_rl.tasks.Task, and give it a `read` method.")
    check_signature(found, 1, name, "__init__(self, settings)")
    task = found(settings)
    task.settings = settings
    for method in ("read", "read_holding"):
        setattr(task, method, partial(_checked_reading, getattr(task, method), f"{name}.{method}"))
    return task


def _checked_reading(read: Callable[..., object], name: str, heightmap: Heightmap, *others: object) -> Reading:
    reading, shape = read(heightmap, *others), heightmap.workspace.shape
    if not isinstance(reading, Reading):
        raise RosRlError(f"{name} returned a {type(reading).__name__}. Return a ros_rl.Reading.")
    if not 0 <= reading.progress <= 1:
        raise RosRlError(f"{name} returned a progress of {reading.progress}. Keep it from 0 to 1.")
    for mask in (reading.built, reading.wanted):
        if mask is not None and np.shape(mask) != shape:
            raise RosRlError(f"{name} returned a mask of shape {np.shape(mask)}. Give it the heightmap's, {shape}.")
    return reading
