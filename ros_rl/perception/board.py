"""The ChArUco calibration board: rendering it, and estimating its pose in an image."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import View
from ros_rl.perception.lens import undistort_pixels

COLUMNS = 7
ROWS = 5
_MARKER_FRACTION = 0.75  # of a square's side
_MIN_CORNERS = 10  # of 24


@dataclass(frozen=True, eq=False)
class BoardDetection:
    """The board's corners in one image, and its pose in the camera's optical frame."""

    corners_m: Array  # (n, 3), in the board's frame
    directions: Array  # (n, 2), each corner's normalised image coordinates: x and y at a depth of 1
    camera_from_board: Array
    focal_px: float


@dataclass(frozen=True)
class Board:
    """A ChArUco board. Its frame is at its top left corner, with x to the right, y down and z into the paper."""

    square_m: float

    def __post_init__(self) -> None:
        if not 0.005 <= self.square_m <= 0.2:
            raise RosRlError(f"A square of {self.square_m:g} m fits no board. Give its edge in metres, such as 0.025.")

    @property
    def centre_m(self) -> Array:
        """The board's centre in its own frame."""
        return np.array([COLUMNS * self.square_m / 2, ROWS * self.square_m / 2, 0.0])

    @property
    def reach_m(self) -> float:
        """The distance from the middle of the upper edge, where it is gripped, to the far corners of the margin."""
        return math.hypot((COLUMNS + 1) / 2, ROWS + 1) * self.square_m

    def picture(self, square_px: int) -> Array:
        """Return a greyscale image of the board, with a white margin of half a square."""
        draw = getattr(self._board, "generateImage", None) or self._board.draw
        picture: Array = np.pad(draw((COLUMNS * square_px, ROWS * square_px)), square_px // 2, constant_values=255)
        return picture

    def find(self, color: View) -> BoardDetection | None:
        """Detect the board in a colour image and estimate its pose. Return None if too few corners are visible."""
        pixels, corner_ids = self._detect_corners(cv2.cvtColor(color.image, cv2.COLOR_RGB2GRAY))
        if corner_ids is None or len(corner_ids) < _MIN_CORNERS:
            return None
        row, column = np.divmod(corner_ids.ravel(), COLUMNS - 1)
        corners_m = np.column_stack([column + 1, row + 1, 0 * row]) * self.square_m
        directions = undistort_pixels(pixels.reshape(-1, 2), color.intrinsics)
        found, rotvec, translation = cv2.solvePnP(
            corners_m, directions, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_IPPE
        )
        if not found:
            return None
        rotvec, translation = cv2.solvePnPRefineLM(corners_m, directions, np.eye(3), np.zeros(4), rotvec, translation)
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(rotvec)[0], translation.ravel()
        return BoardDetection(corners_m, directions, pose, color.intrinsics.fx)

    @cached_property
    def _board(self) -> Any:
        if not hasattr(cv2, "aruco"):  # before 4.7, only builds with the contributed modules have it, as Ubuntu's does
            raise RosRlError("This OpenCV has no ArUco module. Install opencv-python-headless 4.7 or later.")
        aruco: Any = cv2.aruco
        sizes_m = (self.square_m, self.square_m * _MARKER_FRACTION)
        markers = aruco.getPredefinedDictionary(aruco.DICT_4X4_50)
        if hasattr(aruco, "CharucoDetector"):
            return aruco.CharucoBoard((COLUMNS, ROWS), *sizes_m, markers)
        return aruco.CharucoBoard_create(COLUMNS, ROWS, *sizes_m, markers)  # OpenCV 4.6, as Jazzy has it

    def _detect_corners(self, grey: Array) -> tuple[Array, Array | None]:
        board = self._board  # first, since it checks for the module
        aruco: Any = cv2.aruco
        if hasattr(aruco, "CharucoDetector"):
            pixels, corner_ids, _, _ = aruco.CharucoDetector(board).detectBoard(grey)
        else:
            markers, marker_ids, _ = aruco.detectMarkers(grey, board.dictionary)
            if marker_ids is None:
                return np.zeros((0, 2)), None
            _, pixels, corner_ids = aruco.interpolateCornersCharuco(markers, marker_ids, grey, board)
        if corner_ids is None:
            return np.zeros((0, 2)), None
        # OpenCV's versions differ by half a pixel in where they put a corner. This puts it in the pixels' own grid.
        criteria = cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_COUNT, 50, 0.001
        return cv2.cornerSubPix(
            grey, np.array(pixels, np.float32).reshape(-1, 1, 2), (2, 2), (-1, -1), criteria
        ), corner_ids
