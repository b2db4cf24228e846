"""The tasks of the closed-loop skills: what each asks for, as far as both a skill and a judge must know it."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.workspace import Workspace

SKILL_TASKS = "reach", "push-to-goal", "pick", "bowl", "fetch", "search", "push-ahead", "intercept"
REACH, PUSH, PICK, BOWL, FETCH, SEARCH, PUSH_AHEAD, INTERCEPT = SKILL_TASKS
PUSHES = PUSH, PUSH_AHEAD  # one task, for two skills
REACHED_M, PUSHED_M, IN_BOWL_M, RAISED_M = 0.015, 0.025, 0.04, 0.08
PAD_M = 0.05  # `fetch` grips only this near to the workspace's centre
GOAL_MARGIN_M = 0.08


def goal_of(skill_task: str, seed: int, workspace: Workspace) -> Array | None:
    """Of the scene with that seed: a point for the tool, or a spot for the cube."""
    low_m, high_m = np.array(workspace.bounds_m[::2]), np.array(workspace.bounds_m[1::2])
    margin_m = np.minimum([GOAL_MARGIN_M, GOAL_MARGIN_M, 0.03], (high_m - low_m) / 2)
    point_m = np.random.default_rng([seed, 3]).uniform(low_m + margin_m, high_m - margin_m)
    return point_m if skill_task == REACH else point_m[:2] if skill_task in PUSHES else None
