"""The skill `intercept`: a script that catches a moving object by gripping where a forecast says it will be."""

import math
from collections.abc import Callable

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.streaming import STEP_PERIOD_S, StreamStep
from ros_rl.foresight.height_frames import FRAME_S, heightmap_to_frame, highest_object_m
from ros_rl.skills.context import HOVER_M, SPEED_M_S, SkillContext

# Takes an episode's frames one at a time, with a number of steps, and returns that many predicted frames.
ForecastFunction = Callable[[Array, int], Array]

_CROP_HEIGHT_M = 0.06  # Heightmaps leave out whatever is higher above the table.
_WAIT_HEIGHT_M = 0.07  # The fingers wait above the crop, so that they are not taken for the object.
_GRIP_HEIGHT_M = 0.012
_GUARD_OFFSET_M = 0.09  # From the table's centre towards the arm's base, to the line on which the tool waits.
_EDGE_MARGIN_M = 0.075  # The tool stays this far inside the workspace.
_STRIKE_ALONG_M = 0.035  # It strikes when the predicted position is this near the tool along the object's path,
_STRIKE_ACROSS_M = 0.02  # and this near across the path.
_STRIKE_STEPS = 4
_MIN_VISIBLE_FRAMES = 4  # Forecasts are trusted once the object has been visible for this many frames in a row.
_MIN_MOTION_M = 0.008  # A smaller displacement over two frames gives no direction.
_MAX_YAW_OFFSET_RAD = 1.0
_MAX_YAW_RATE_RAD_S = 1.3
_TIMEOUT_S = 40.0
_STEPS_PER_FRAME = round(FRAME_S / STEP_PERIOD_S)


def intercept(context: SkillContext, forecast: ForecastFunction) -> bool:
    """Try once to catch the moving object, and return whether the gripper holds it.

    The tool waits on a line on the side of the arm's base, where it hides least of the table. It slides along that line
    to where the object will cross it, and grips when the position forecast for `dynamics.lead_s` is within reach.
    """
    workspace = context.workspace
    lead_frames = context.settings.dynamics.lead_s / FRAME_S
    outwards = np.array(workspace.centre_m) / max(math.hypot(*workspace.centre_m), 1e-9)
    sideways = np.array([-outwards[1], outwards[0]])
    guard_m = workspace.centre_m - _GUARD_OFFSET_M * outwards
    context.enter(guard_m, _WAIT_HEIGHT_M)
    neutral_yaw_rad = math.atan2(*sideways[::-1])
    visible_frames = 0
    for _ in range(round(_TIMEOUT_S / FRAME_S)):
        frame = heightmap_to_frame(context.cell.observe_coarse(workspace.z_min_m + _CROP_HEIGHT_M, True))
        path_m = [highest_object_m(each, workspace) for each in (frame, *forecast(frame, max(round(lead_frames), 2)))]
        visible_frames = 0 if path_m[0] is None else visible_frames + 1
        tool = context.arm.tool
        if visible_frames < _MIN_VISIBLE_FRAMES or path_m[-1] is None or path_m[-3] is None:
            _move_for(context, tool[:2], _WAIT_HEIGHT_M, tool[3], _STEPS_PER_FRAME)
            continue
        motion_m = path_m[-1] - path_m[-3]
        target_m = path_m[-1] + motion_m / 2 * (lead_frames - len(path_m) + 1)  # The lead may fall between frames.
        heading = motion_m / math.hypot(*motion_m) if math.hypot(*motion_m) > _MIN_MOTION_M else -outwards
        # The jaws close across the object's path, so that it runs in between them.
        yaw_offset_rad = math.remainder(math.atan2(*heading[::-1]) + math.pi / 2 - neutral_yaw_rad, math.pi)
        yaw_rad = neutral_yaw_rad + float(np.clip(yaw_offset_rad, -_MAX_YAW_OFFSET_RAD, _MAX_YAW_OFFSET_RAD))
        offset_m = target_m - tool[:2]
        along_m = abs(offset_m @ heading)
        across_m = abs(offset_m[1] * heading[0] - offset_m[0] * heading[1])
        if along_m < _STRIKE_ALONG_M and across_m < _STRIKE_ACROSS_M and workspace.margin_m(*target_m) > _EDGE_MARGIN_M:
            _move_for(context, target_m, _GRIP_HEIGHT_M, yaw_rad, _STRIKE_STEPS)
            context.rest(closed=True)
            context.move_to(target_m, HOVER_M)
            return context.arm.holding
        to_line_m = np.clip((guard_m - target_m) @ outwards / min(heading @ outwards, -0.3), 0, 0.1)
        crossing_m = target_m + heading * to_line_m
        wait_m = guard_m + sideways * ((crossing_m - guard_m) @ sideways)
        low_m = np.add(workspace.bounds_m[0:4:2], _EDGE_MARGIN_M)
        high_m = np.subtract(workspace.bounds_m[1:4:2], _EDGE_MARGIN_M)
        _move_for(context, wait_m.clip(low_m, high_m), _WAIT_HEIGHT_M, yaw_rad, _STEPS_PER_FRAME)
    return False


def _move_for(context: SkillContext, xy_m: Array, height_m: float, yaw_rad: float, steps: int) -> None:
    """Move the open gripper towards a pose for exactly this many steps, whether or not it arrives."""
    for steps_left in range(steps, 0, -1):
        offset = np.array([*xy_m, context.workspace.z_min_m + height_m, yaw_rad]) - context.arm.tool
        offset[3] = math.remainder(offset[3], math.pi)
        velocity = offset / (steps_left * STEP_PERIOD_S)
        velocity[:3] /= max(math.hypot(*velocity[:3]) / SPEED_M_S, 1)
        velocity[3] = np.clip(velocity[3], -_MAX_YAW_RATE_RAD_S, _MAX_YAW_RATE_RAD_S)
        context.step(StreamStep(velocity, False))
