"""Setting up a skill's trial and checking its result, for evaluation, environments and demonstrations alike."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.records import SceneRequest
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext


def set_scene(context: SkillContext, skill_task: str, seed: int) -> Array:
    """Park the arm, lay out the task's scene for this seed, and return its goal, which is empty if it has none."""
    context.park()
    context.cell.reset(SceneRequest(skill_task, 1, seed))
    context.begin(np.random.default_rng([seed, 4]))
    goal_m = tasks.sample_goal_m(skill_task, seed, context.workspace)
    return np.zeros(0) if goal_m is None else goal_m


def check_trial_success(context: SkillContext, skill_task: str, achieved: bool) -> bool:
    """Return whether a trial succeeded: by ground truth in simulation, and otherwise by the skill's own `achieved`.

    The arm withdraws first, unless its own pose is part of the task. A search must also have detected the object, and
    `fetch` must have parked the arm.
    """
    if skill_task in (*tasks.PUSHES, tasks.PUSH_OBJECT, tasks.BOWL):
        context.park()
    elif context.entered:
        context.rest()  # On the ROS graph, the last step may still be executing.
    ground_truth = context.cell.ground_truth()
    if ground_truth is None:
        return achieved
    return (
        ground_truth.completed
        and (achieved or skill_task != tasks.SEARCH)
        and not (skill_task == tasks.FETCH and context.entered)
    )
