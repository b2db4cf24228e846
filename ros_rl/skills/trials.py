"""The beginning and the end of a skill's trial."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.records import SceneRequest
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext


def set_scene(context: SkillContext, skill_task: str, seed: int) -> Array:
    """Gives its goal, which is empty if it has none."""
    context.park()
    context.cell.reset(SceneRequest(skill_task, 1, seed))
    context.begin(np.random.default_rng([seed, 4]))
    goal_m = tasks.goal_of(skill_task, seed, context.workspace)
    return np.zeros(0) if goal_m is None else goal_m


def judge(context: SkillContext, skill_task: str, achieved: bool) -> bool:
    """From true poses where they are known. The arm withdraws first, unless its own place is what is asked."""
    if skill_task in (*tasks.PUSHES, tasks.BOWL):
        context.park()
    elif context.entered:
        context.rest()  # on the graph, the last step may still be on its way
    verdict = context.cell.judge()
    if verdict is None:
        return achieved
    return (
        verdict.completed
        and (achieved or skill_task != tasks.SEARCH)
        and not (skill_task == tasks.FETCH and context.entered)
    )
