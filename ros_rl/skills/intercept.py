"""The skill `intercept`, which catches a moving object by lowering the open jaws around it.

The jaws lie along the object's path, so that it runs into the finger ahead of it and stays there until they close.
That tolerates a timing error several times as large as jaws that close across the path do.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, Heightmap
from ros_rl.core.streaming import STEP_PERIOD_S, YAW_RADIUS_M
from ros_rl.execution.clearance import collision_map_of, highest_bounded_z_m
from ros_rl.foresight.height_frames import FRAME_S
from ros_rl.skills.context import HOVER_M, YAW_RAD, SkillContext
from ros_rl.skills.motion_models import LinearMotion, MotionModel

_WAIT_CLEARANCE_M = 0.014  # Of the fingertips, above all that is on the table.
_CROP_BELOW_TIPS_M = 0.007  # Heightmaps end here, so that the fingers are not taken for the object.
_GRIP_HEIGHT_M = 0.012
_FINGER_RADIUS_M = 0.016  # Of the space around a finger that must be free.
_STRIKE_ALONG_M = 0.022  # The descent may correct this much along the object's path,
_STRIKE_ACROSS_M = 0.012  # this much across it,
_STRIKE_YAW_RAD = 0.2  # and this much of a turn.
_MAX_BLIND_S = 1.0  # The arm does not descend on an object that has been hidden for longer.
_SPEED_FRACTION = 0.7  # Of the speed limit. The arm brakes whenever it waits for a frame.
_MIN_SPEED_M_S = 0.01  # A slower object has no direction.
_LEADS_S = np.arange(0, 8, STEP_PERIOD_S)
_MAX_FRAME_AGE_S = 5.0
_TIMEOUT_S = 40.0


def intercept(context: SkillContext, estimate: MotionModel) -> bool:
    """Try once to catch the moving object, and return whether the gripper holds it.

    The tool heads for the first point of the object's path that it can reach in time. All times are taken from the
    frames' stamps and the workcell's clock, so the camera's latency needs no setting.
    """
    table = context.table_heightmap()
    centre_m = np.array(context.workspace.centre_m)
    wait_z_m = highest_bounded_z_m(table) + _WAIT_CLEARANCE_M
    # Between chances the tool waits on the side of the arm's base, where the arm hides least of the table.
    idle_m = centre_m * max(1 - 0.1 / max(math.hypot(*centre_m), 1e-9), 0)
    context.enter(idle_m, wait_z_m - context.table_z_m(idle_m))
    drop_m = wait_z_m - context.table_z_m(centre_m) - _GRIP_HEIGHT_M
    strike_steps = math.ceil(drop_m / (0.85 * context.arm.speed_m_s * STEP_PERIOD_S))
    strike_s = strike_steps * STEP_PERIOD_S  # The fingertips then pass the middle of the object's height.
    deadline_s = context.cell.now_s() + _TIMEOUT_S
    while context.cell.now_s() < deadline_s:
        heightmap = context.cell.observe_coarse(wait_z_m - _CROP_BELOW_TIPS_M, True)
        if not abs(age_s := context.cell.now_s() - heightmap.stamp_s) < _MAX_FRAME_AGE_S:
            raise RosRlError(
                f"A frame's stamp is {age_s:.3g} s behind this node's clock, so the object's motion cannot be timed. "
                "Synchronise the camera's clock, and check use_sim_time."
            )
        motion = estimate(_without_still_objects(heightmap, table))
        target = np.array([*idle_m, wait_z_m, context.arm.tool[3]])
        if motion and (meeting := _first_meeting(context, motion, strike_s)) is not None:
            target[[0, 1, 3]] = meeting
        for _ in range(round(FRAME_S / STEP_PERIOD_S)):
            if motion and (grip := _strike_pose(context, motion, strike_s)) is not None:
                for steps_left in range(strike_steps, 0, -1):
                    context.step_towards(grip, steps_left)
                context.rest(closed=True)
                context.move_to(context.arm.tool[:2], HOVER_M)
                return context.arm.holding
            context.step_towards(target)
    return False


def _without_still_objects(heightmap: Heightmap, table: Heightmap) -> Heightmap:
    """Return a coarse heightmap with the table's height wherever something stood when the skill began."""
    stood_m = cv2.resize(table.surface_m, heightmap.height_m.shape[::-1], interpolation=cv2.INTER_AREA)
    stood = cv2.dilate(stood_m, np.ones((5, 5), np.uint8)) > MIN_OBJECT_HEIGHT_M / 2
    return replace(heightmap, height_m=np.where(stood, np.float32(0), heightmap.height_m))


def _first_meeting(context: SkillContext, motion: LinearMotion, strike_s: float) -> Array | None:
    """Return the first (x, y, yaw) on the object's path at which the tool can be ready in time, if there is one."""
    arm, now_s, yaw_rad = context.arm, context.cell.now_s(), _jaws_yaw_rad(motion)
    turn_m = abs(math.remainder(yaw_rad - arm.tool[3], math.pi)) * YAW_RADIUS_M
    for lead_s in _LEADS_S:
        xy_m = motion.at(now_s + lead_s + strike_s)
        if context.workspace.margin_m(*xy_m) < 0:
            return None
        in_time = max(math.dist(xy_m, arm.tool[:2]), turn_m) <= _SPEED_FRACTION * arm.speed_m_s * lead_s
        if in_time and _has_room(context, xy_m, yaw_rad):
            return np.append(xy_m, yaw_rad)
    return None


def _strike_pose(context: SkillContext, motion: LinearMotion, strike_s: float) -> Array | None:
    """Return the pose (x, y, z, yaw) to descend to, if a descent that begins now ends around the object."""
    tool, now_s, yaw_rad = context.arm.tool, context.cell.now_s(), _jaws_yaw_rad(motion)
    xy_m = motion.at(now_s + strike_s)
    offset_m = complex(*(xy_m - tool[:2])) * np.exp(-1j * yaw_rad)
    if (
        now_s - motion.stamp_s < _MAX_BLIND_S
        and abs(offset_m.real) < _STRIKE_ALONG_M
        and abs(offset_m.imag) < _STRIKE_ACROSS_M
        and abs(math.remainder(yaw_rad - tool[3], math.pi)) < _STRIKE_YAW_RAD
        and _has_room(context, xy_m, yaw_rad)
    ):
        return np.array([*xy_m, context.table_z_m(xy_m) + _GRIP_HEIGHT_M, yaw_rad])
    return None


def _jaws_yaw_rad(motion: LinearMotion) -> float:
    if math.hypot(*motion.velocity_m_s) < _MIN_SPEED_M_S:
        return YAW_RAD
    return math.atan2(*motion.velocity_m_s[::-1])


def _has_room(context: SkillContext, xy_m: Array, yaw_rad: float) -> bool:
    """Return whether both fingers can descend at full speed: inside the workspace, and where the table was bare."""
    reach_m = (context.arm.gap_m + context.settings.gripper.finger_thickness_m) / 2
    fingers_m = xy_m + np.outer([-reach_m, 0, reach_m], [math.cos(yaw_rad), math.sin(yaw_rad)])
    if min(context.workspace.margin_m(*each) for each in fingers_m) < _FINGER_RADIUS_M:
        return False
    highest_z_m = collision_map_of(context.table_heightmap()).highest_near_z_m(fingers_m[::2], _FINGER_RADIUS_M)
    return bool(highest_z_m.max() < context.table_z_m(xy_m) + _GRIP_HEIGHT_M)
