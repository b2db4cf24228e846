"""Progress and rewards, from what a real cell can measure: heightmaps and the gripper."""

from ros_rl.core.settings import Settings
from ros_rl.tasks.base import Task
from ros_rl.tasks.clear import Clear
from ros_rl.tasks.stack import Stack

_TASKS: dict[str, type[Task]] = {"stack": Stack, "clear": Clear}


def make_task(settings: Settings) -> Task:
    return _TASKS[settings.task.name](settings)
