"""The skill tasks' names, goals and tolerances, which the skills and the ground-truth checks share."""

import math

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.workspace import Workspace

REACH = "reach"
PUSH = "push-to-goal"
PICK = "pick"
BOWL = "bowl"
FETCH = "fetch"
SEARCH = "search"
PUSH_AHEAD = "push-ahead"
INTERCEPT = "intercept"
PICK_OBJECT = "pick-object"
PUSH_OBJECT = "push-object"
OBJECT_TASKS = (PICK_OBJECT, PUSH_OBJECT)  # These take any object, and the others a cube or a ball.
SKILL_TASKS = (REACH, PUSH, PICK, BOWL, FETCH, SEARCH, PUSH_AHEAD, INTERCEPT, *OBJECT_TASKS)
PUSHES = (PUSH, PUSH_AHEAD)  # The same task, solved by an agent or by the look-ahead planner.

REACH_TOLERANCE_M = 0.015
PUSH_TOLERANCE_M = 0.025
PUSH_TOLERANCE_RAD = math.radians(10)
IN_BOWL_M = 0.04  # The cube is in the bowl within this distance of its centre.
RAISED_M = 0.08  # An object has been picked up once its centre is this high above the table.
PAD_RADIUS_M = 0.05  # `fetch` grips only on the pad, a disc at the workspace's centre.
GOAL_MARGIN_M = 0.08  # Goals lie this far inside the workspace in x and y.
_GOAL_Z_MARGIN_M = 0.03
_OBJECT_MARGIN_M = 0.1  # Likewise, for an unknown object and its goal.


def sample_goal_m(skill_task: str, seed: int, workspace: Workspace) -> Array | None:
    """Return the goal of the scene with this seed, in the base frame.

    It is the tool's (x, y, z) for reaching, the cube's (x, y) for pushing it, and the target's (x, y) for
    `pick-object`. For `push-object` it is that, the (x, y) to push it to, and a turn. Other tasks have None.
    """
    if skill_task in OBJECT_TASKS:
        rng = np.random.default_rng([seed, 3])
        half_m = np.maximum(np.ptp(np.reshape(workspace.bounds_m[:4], (2, 2)), axis=1) / 2 - _OBJECT_MARGIN_M, 0)
        points_m = workspace.centre_m + half_m * rng.uniform(-1, 1, (2, 2))
        return np.append(points_m, rng.uniform(-math.pi, math.pi))[: 2 if skill_task == PICK_OBJECT else 5]
    low_m, high_m = np.array(workspace.bounds_m[::2]), np.array(workspace.bounds_m[1::2])
    margin_m = np.minimum([GOAL_MARGIN_M, GOAL_MARGIN_M, _GOAL_Z_MARGIN_M], (high_m - low_m) / 2)
    point_m: Array = np.random.default_rng([seed, 3]).uniform(low_m + margin_m, high_m - margin_m)
    if skill_task == REACH:
        return point_m
    return point_m[:2] if skill_task in PUSHES else None
