"""Catching an object that moves, by gripping where it is going to be."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.streaming import PERIOD_S, StreamStep
from ros_rl.foresight.height_frames import FRAME_S, frame_of, highest_spot_m
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext

Foresee = Callable[[Array, int], Array]  # takes each frame in turn, and gives that many after it
_WAITING_M, _GRIPPING_M, _CUT_M = 0.07, 0.012, 0.06  # over the table: the fingers wait above what a glance shows
_BACK_M, _EDGE_M, _ALONG_M, _ACROSS_M = 0.09, 0.075, 0.035, 0.02
_STRIKE_STEPS, _SEEN_FRAMES, _PATIENCE_S, _MAX_TURN_RAD, _MOVING_M = 4, 4, 40.0, 1.0, 0.008


def intercept(context: SkillContext, foresee: Foresee) -> bool:
    """Waits like a goalkeeper on the side of the arm's base, where it hides least of the table, and strikes once."""
    workspace, lead = context.workspace, context.settings.dynamics.lead_s / FRAME_S
    outwards = np.array(workspace.centre_m) / max(math.hypot(*workspace.centre_m), 1e-9)
    sideways, post_m = np.array([-outwards[1], outwards[0]]), workspace.centre_m - _BACK_M * outwards
    context.enter(post_m, _WAITING_M)
    facing_rad, seen = math.atan2(*sideways[::-1]), 0
    for _ in range(round(_PATIENCE_S / FRAME_S)):
        frame = frame_of(context.cell.observe_coarse(workspace.z_min_m + _CUT_M, True))
        spots_m = [highest_spot_m(each, workspace) for each in (frame, *foresee(frame, max(round(lead), 2)))]
        seen, tool = 0 if spots_m[0] is None else seen + 1, context.arm.tool
        if seen < _SEEN_FRAMES or spots_m[-1] is None or spots_m[-3] is None:
            _move(context, tool[:2], _WAITING_M, tool[3], round(FRAME_S / PERIOD_S))
            continue
        way_m = spots_m[-1] - spots_m[-3]
        aim_m = spots_m[-1] + way_m / 2 * (lead - len(spots_m) + 1)
        heading = way_m / math.hypot(*way_m) if math.hypot(*way_m) > _MOVING_M else -outwards
        # The jaws close across its way, so that it runs in between them.
        turn_rad = math.remainder(math.atan2(*heading[::-1]) + math.pi / 2 - facing_rad, math.pi)
        yaw_rad = facing_rad + float(np.clip(turn_rad, -_MAX_TURN_RAD, _MAX_TURN_RAD))
        off_m = aim_m - tool[:2]
        near = abs(off_m @ heading) < _ALONG_M and abs(off_m[1] * heading[0] - off_m[0] * heading[1]) < _ACROSS_M
        if near and workspace.margin_m(*aim_m) > _EDGE_M:
            _move(context, aim_m, _GRIPPING_M, yaw_rad, _STRIKE_STEPS)
            context.rest(closed=True)
            context.go(aim_m, HOVER_M)
            return context.arm.holding
        crossing_m = aim_m + heading * np.clip((post_m - aim_m) @ outwards / min(heading @ outwards, -0.3), 0, 0.1)
        spot_m = post_m + sideways * ((crossing_m - post_m) @ sideways)
        inside_m = np.add(workspace.bounds_m[0:4:2], _EDGE_M), np.subtract(workspace.bounds_m[1:4:2], _EDGE_M)
        _move(context, spot_m.clip(*inside_m), _WAITING_M, yaw_rad, round(FRAME_S / PERIOD_S))
    return False


def _move(context: SkillContext, spot_m: Array, height_m: float, yaw_rad: float, steps: int) -> None:
    """In just that many steps, however far it gets."""
    for left in range(steps, 0, -1):
        way = np.array([*spot_m, context.workspace.z_min_m + height_m, yaw_rad]) - context.arm.tool
        way[3] = math.remainder(way[3], math.pi)
        velocity = way / (left * PERIOD_S)
        velocity[:3] /= max(math.hypot(*velocity[:3]) / SPEED_M_S, 1)
        velocity[3] = np.clip(velocity[3], -1.3, 1.3)
        context.step(StreamStep(velocity, False))
