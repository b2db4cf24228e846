"""Places a held object among the others: clear of its neighbours at the goal, or aside on the free table."""

import itertools
import math
from dataclasses import replace

import cv2
import numpy as np

from ros_rl.arrangement.features import base_z_m
from ros_rl.arrangement.grasping import DROP_M
from ros_rl.arrangement.hindsight import lifted_object
from ros_rl.arrangement.planar import compose, invert, transform_points
from ros_rl.arrangement.planning import Placement
from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M, Surface
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.robot_settings import RobotSettings
from ros_rl.robots.arms import kinematics_of
from ros_rl.training.reset_policies import place_in_free_space

_CANDIDATES = 600
_ENOUGH_ROOM_M = 0.04  # For the fingers to come back, and for its shadow to hide nothing.
_EDGE_ROOM_M = 0.02  # The workspace's edge counts as this much further away than an object.
_NUDGES_M = np.array([(*each, 0) for each in itertools.product(np.arange(-0.003, 0.0031, 0.0005), repeat=2)])
_CLEARANCE_PX = 1.5
_NUDGE_COST_PER_M2 = 3000  # Against the mean square overlap of the outline, which is at most 1.
_RETRY_SHIFT_M = 0.0015
_RETRY_RISE_M = 0.003


def nudged(place: Action, placement: Placement, surface: Surface, refusals: int, rng: np.random.Generator) -> Action:
    """Return a place moved by a few millimetres, so that the object clears what is seen to stand beside it.

    After a refusal, such as a contact with the rim of a recess, it is also shifted at random and raised a little.
    """
    template = placement.template
    outline = template.mask & ~template.surface.grown(template.mask, -0.002)
    outline_m = template.surface.points_m(outline) - template.pose[:2]
    taller = surface.height_m > placement.base_m + 1.5 * HEIGHT_TOLERANCE_M
    beside = cv2.GaussianBlur(taller.astype(np.float32), (0, 0), _CLEARANCE_PX)
    overlaps = np.square(
        surface.sample(beside, transform_points(placement.pose + _NUDGES_M, outline_m), smooth=True)
    ).mean(axis=1)
    shift_m = _NUDGES_M[(overlaps + _NUDGE_COST_PER_M2 * np.square(_NUDGES_M).sum(axis=1)).argmin(), :2]
    if refusals:
        direction = shift_m / 0.0005 + rng.normal(0, 0.5, 2)
        shift_m = shift_m + _RETRY_SHIFT_M * refusals * direction / np.linalg.norm(direction)
    x_m, y_m = (shift_m + np.array([place.x_m, place.y_m])).tolist()
    return replace(place, x_m=x_m, y_m=y_m, z_m=place.z_m + _RETRY_RISE_M * refusals)


def turns_freely(robot: RobotSettings) -> bool:
    """Return whether the wrist's range lets the tool take every yaw."""
    low_rad, high_rad = kinematics_of(robot).wrist_range_rad
    return high_rad - low_rad >= math.tau


def place_aside(
    before: Surface, now: Surface, grasp: Action, reserved: Array, robot: RobotSettings, rng: np.random.Generator
) -> Action:
    """Return a place for the held object, at a random yaw, away from the other objects and the reserved pixels.

    Args:
        before: The table before the grasp.
        now: The table without the object.
        grasp: The action that lifted it.
        reserved: The pixels to keep free.
        robot: With a wrist that cannot make a whole turn, the yaw changes by a quarter turn at most.
        rng: Chooses among the places that have enough room.
    """
    if not (held := lifted_object(before, now, grasp)):
        return place_in_free_space(now.heightmap, rng)
    workspace = now.workspace
    taken = now.without_thin_parts(now.raised | now.unseen, 0.004) | reserved
    room_m = cv2.distanceTransform((~taken).view(np.uint8), cv2.DIST_L2, 3) * np.float32(workspace.resolution_m)
    to_edge_m = cv2.distanceTransform(np.pad(np.ones(taken.shape, np.uint8), 1), cv2.DIST_L2, 3)[
        1:-1, 1:-1
    ] * np.float32(workspace.resolution_m)
    room_m = np.minimum(room_m, np.minimum(2 * to_edge_m, to_edge_m + np.float32(_EDGE_ROOM_M)))
    tool_from_object = compose(invert(np.array([grasp.x_m, grasp.y_m, grasp.yaw_rad])), held.pose)
    points_m = transform_points(tool_from_object, held.points_m[:: len(held.points_m) // 60 + 1])
    points_m = np.vstack([points_m, [(side * grasp.opening_m / 2, 0) for side in (-1, 0, 1)]])
    x0, x1, y0, y1, _, _ = workspace.bounds_m
    turn_rad = math.pi if turns_freely(robot) else math.pi / 2
    tools = rng.uniform((x0, y0, grasp.yaw_rad - turn_rad), (x1, y1, grasp.yaw_rad + turn_rad), (_CANDIDATES, 3))
    rooms_m = now.sample(room_m, transform_points(tools, points_m)).min(axis=1)
    x_m, y_m, yaw_rad = tool = tools[np.minimum(rooms_m, _ENOUGH_ROOM_M).argmax()]
    z_m = grasp.z_m - base_z_m(held) + now.table_z_m(tool) + DROP_M
    return Action(
        Primitive.PLACE, float(x_m), float(y_m), z_m, float(yaw_rad % math.tau), 0.0, grasp.opening_m, grasp.depth_m
    )
