"""The calibration board, which the cameras see and the physics does not."""

import math

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import View
from ros_rl.core.poses import inverse, pose_from_rpy
from ros_rl.perception.board import COLUMNS, Board
from ros_rl.perception.lens import pixel_rays
from ros_rl.sim.world import World

_SQUARE_PX, _OVERSAMPLING = 48, 3
_INK, _PAPER, _GRAIN = 30, 225, 2.0  # grey levels


def base_from_board(world: World) -> Array:
    """Flat in the middle of the workspace, or gripped by its upper edge."""
    settings = world.settings
    board = Board(settings.sim.board_square_m)
    if settings.sim.board == "table":
        middle = pose_from_rpy((*settings.workspace.centre_m, settings.workspace.z_min_m + 0.001), (math.pi, 0, 1.3))
        return np.asarray(middle @ pose_from_rpy((-board.centre_m).tolist()))
    tool_from_edge = pose_from_rpy((0, 0, 0.005), (math.pi / 2, 0, -math.pi / 2))
    tool = world.base_from_flange @ world.kinematics.flange_from_tool
    return np.asarray(tool @ tool_from_edge @ pose_from_rpy((-COLUMNS * board.square_m / 2, 0, 0)))


def draw_board(world: World, depth: View, color: Array, rng: np.random.Generator) -> None:
    """Into both images, where nothing is in front of it. Its back is blank."""
    board, lens = Board(world.settings.sim.board_square_m), depth.intrinsics
    camera_from_board = inverse(depth.base_from_camera) @ base_from_board(world)
    normal, origin_m = camera_from_board[:3, 2], camera_from_board[:3, 3]
    texel_m, first_m = board.square_m / _SQUARE_PX, board.square_m * (0.5 / _SQUARE_PX - 0.5)
    board_from_texel = np.array([[texel_m, 0, first_m], [0, texel_m, first_m], [0, 0, 1]])
    scale, centring = _OVERSAMPLING, (_OVERSAMPLING - 1) / 2
    matrix = [
        [scale * lens.fx, 0, scale * lens.cx + centring],
        [0, scale * lens.fy, scale * lens.cy + centring],
        [0, 0, 1],
    ]
    homography = matrix @ camera_from_board[:3, [0, 1, 3]] @ board_from_texel

    def warped(texture: Array) -> Array:
        fine = cv2.warpPerspective(texture, homography, (scale * lens.width, scale * lens.height))
        return cv2.resize(fine, (lens.width, lens.height), interpolation=cv2.INTER_AREA)

    picture = board.picture(_SQUARE_PX)
    blank = np.full_like(picture, 255)
    grey = cv2.GaussianBlur(warped(picture if normal @ origin_m > 0 else blank), (0, 0), 0.5)
    with np.errstate(divide="ignore"):
        plane_m = (normal @ origin_m / (normal @ pixel_rays(lens))).reshape(depth.image.shape)
    shown = (warped(blank) == 255) & (plane_m > 0) & ~(depth.image < plane_m)
    levels = _INK + grey[shown] / 255 * (_PAPER - _INK) + rng.normal(0, _GRAIN, shown.sum())
    depth.image[shown], color[shown] = plane_m[shown], levels[:, None]
