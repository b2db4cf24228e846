"""Finds a free place on the table for an object that is in the way."""

import math

import cv2
import numpy as np

from ros_rl.arrangement.features import base_z_m
from ros_rl.arrangement.grasping import DROP_M
from ros_rl.arrangement.hindsight import lifted_object
from ros_rl.arrangement.planar import compose, invert, transform_points
from ros_rl.arrangement.segmentation import Surface
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.training.reset_policies import place_in_free_space

_CANDIDATES = 600
_ENOUGH_ROOM_M = 0.04  # For the fingers to come back, and for its shadow to hide nothing.
_EDGE_ROOM_M = 0.02  # The workspace's edge counts as this much further away than an object.


def place_aside(before: Surface, now: Surface, grasp: Action, reserved: Array, rng: np.random.Generator) -> Action:
    """Return a place for the held object, at a random yaw, away from the other objects and the reserved pixels.

    Args:
        before: The table before the grasp.
        now: The table without the object.
        grasp: The action that lifted it.
        reserved: The pixels to keep free.
        rng: Chooses among the places that have enough room.
    """
    if not (held := lifted_object(before, now, grasp)):
        return place_in_free_space(now.heightmap, rng)
    workspace = now.workspace
    taken = now.without_thin_parts(now.raised | now.unseen, 0.004) | reserved
    room_m = cv2.distanceTransform((~taken).view(np.uint8), cv2.DIST_L2, 3) * np.float32(workspace.resolution_m)
    to_edge_m = cv2.distanceTransform(np.pad(np.ones(taken.shape, np.uint8), 1), cv2.DIST_L2, 3)[1:-1, 1:-1] * np.float32(workspace.resolution_m)
    room_m = np.minimum(room_m, np.minimum(2 * to_edge_m, to_edge_m + np.float32(_EDGE_ROOM_M)))
    tool_from_object = compose(invert(np.array([grasp.x_m, grasp.y_m, grasp.yaw_rad])), held.pose)
    points_m = transform_points(tool_from_object, held.points_m[:: len(held.points_m) // 60 + 1])
    points_m = np.vstack([points_m, [(side * grasp.opening_m / 2, 0) for side in (-1, 0, 1)]])
    x0, x1, y0, y1, _, _ = workspace.bounds_m
    tools = rng.uniform((x0, y0, 0), (x1, y1, math.tau), (_CANDIDATES, 3))
    rooms_m = now.sample(room_m, transform_points(tools, points_m)).min(axis=1)
    x_m, y_m, yaw_rad = tool = tools[np.minimum(rooms_m, _ENOUGH_ROOM_M).argmax()]
    z_m = grasp.z_m - base_z_m(held) + now.table_z_m(tool) + DROP_M
    return Action(Primitive.PLACE, float(x_m), float(y_m), z_m, float(yaw_rad), 0.0, grasp.opening_m, grasp.depth_m)
