"""The calibration board in simulation. It is drawn into the camera's images, and has no physics."""

import math

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import View
from ros_rl.core.poses import inverse, pose_from_rpy
from ros_rl.perception.board import COLUMNS, Board
from ros_rl.perception.lens import pixel_rays
from ros_rl.sim.world import World

_SQUARE_PX = 48  # In the texture.
_OVERSAMPLING = 3  # Against aliasing.
_BLACK_LEVEL = 30
_WHITE_LEVEL = 225
_NOISE_LEVELS = 2.0  # A standard deviation.


def base_from_board(world: World) -> Array:
    """Return the board's 4 x 4 pose: flat in the middle of the workspace, or gripped by its upper edge."""
    settings, workspace = world.settings, world.settings.workspace
    board = Board(settings.sim.board_square_m)
    if settings.sim.board == "table":
        base_from_centre = pose_from_rpy((*workspace.centre_m, workspace.z_min_m + 0.001), (math.pi, 0, 1.3))
        return np.asarray(base_from_centre @ pose_from_rpy((-board.centre_m).tolist()))
    tool_from_edge = pose_from_rpy((0, 0, 0.005), (math.pi / 2, 0, -math.pi / 2))
    base_from_tool = world.base_from_flange @ world.kinematics.flange_from_tool
    return np.asarray(base_from_tool @ tool_from_edge @ pose_from_rpy((-COLUMNS * board.square_m / 2, 0, 0)))


def draw_board(world: World, depth: View, color: Array, rng: np.random.Generator) -> None:
    """Draw the board into the depth and colour images in place, wherever nothing occludes it. Its back is blank."""
    board, intrinsics = Board(world.settings.sim.board_square_m), depth.intrinsics
    camera_from_board = inverse(depth.base_from_camera) @ base_from_board(world)
    normal, origin_m = camera_from_board[:3, 2], camera_from_board[:3, 3]
    texel_m = board.square_m / _SQUARE_PX
    first_texel_m = board.square_m * (0.5 / _SQUARE_PX - 0.5)
    board_from_texel = np.array([[texel_m, 0, first_texel_m], [0, texel_m, first_texel_m], [0, 0, 1]])
    centring_px = (_OVERSAMPLING - 1) / 2
    oversampled_matrix = [
        [_OVERSAMPLING * intrinsics.fx, 0, _OVERSAMPLING * intrinsics.cx + centring_px],
        [0, _OVERSAMPLING * intrinsics.fy, _OVERSAMPLING * intrinsics.cy + centring_px],
        [0, 0, 1],
    ]
    homography = oversampled_matrix @ camera_from_board[:3, [0, 1, 3]] @ board_from_texel

    def warped(texture: Array) -> Array:
        width, height = intrinsics.width, intrinsics.height
        oversampled = cv2.warpPerspective(texture, homography, (_OVERSAMPLING * width, _OVERSAMPLING * height))
        return cv2.resize(oversampled, (width, height), interpolation=cv2.INTER_AREA)

    front = board.picture(_SQUARE_PX)
    blank = np.full_like(front, 255)
    grey = cv2.GaussianBlur(warped(front if normal @ origin_m > 0 else blank), (0, 0), 0.5)
    with np.errstate(divide="ignore"):
        plane_depth_m = (normal @ origin_m / (normal @ pixel_rays(intrinsics))).reshape(depth.image.shape)
    visible = (warped(blank) == 255) & (plane_depth_m > 0) & ~(depth.image < plane_depth_m)
    noise = rng.normal(0, _NOISE_LEVELS, visible.sum())
    levels = _BLACK_LEVEL + grey[visible] / 255 * (_WHITE_LEVEL - _BLACK_LEVEL) + noise
    depth.image[visible] = plane_depth_m[visible]
    color[visible] = levels[:, None]
