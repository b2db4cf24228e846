"""Hand-eye calibration: the camera's extrinsics, from views of a board at known poses of the flange."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import inverse, pose_from
from ros_rl.perception.board import BoardDetection

MIN_POSES = 8
_MIN_SPREAD_RAD = math.radians(4)  # about the second axis; rotations about one alone leave the position unobservable
_OUTLIER_MEDIANS = 4.0  # a sample with this many times the median error is an outlier
_MAX_OUTLIER_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class CalibrationSample:
    """One calibration measurement: the flange's pose, and the board as the camera saw it at that pose."""

    base_from_flange: Array
    detection: BoardDetection


@dataclass(frozen=True, eq=False)
class Calibration:
    """The camera's extrinsics, and how well they explain the samples."""

    parent_from_camera: Array  # the parent is the base, or the flange for a camera on the wrist
    poses: int  # the number of samples used, without outliers
    residual_px: float  # RMS reprojection error over all corners
    residual_m: float  # the same error as a distance across the line of sight, at the board's depth


def calibrate(samples: Sequence[CalibrationSample], on_wrist: bool, max_residual_m: float) -> Calibration:
    """Estimate the camera's extrinsics, leaving out outliers.

    Args:
        samples: Views of the board at different poses of the flange.
        on_wrist: True for eye-in-hand (the board is fixed), false for eye-to-hand (the arm carries the board).
        max_residual_m: The largest acceptable RMS error at the board.

    Raises:
        RosRlError: The poses are too few or too alike, or the residual is over the limit.
    """
    _check_pose_diversity(samples)
    fit = _HandEyeFit(samples, on_wrist)
    # A pose at which the arm still swayed, or the board was misread, spoils all the others.
    while len(fit.samples) > max((1 - _MAX_OUTLIER_FRACTION) * len(samples), MIN_POSES):
        errors_m = [_rms(each) for each in fit.errors_m]
        if max(errors_m) < max(_OUTLIER_MEDIANS * float(np.median(errors_m)), max_residual_m / 3):
            break
        fit = _HandEyeFit([each for index, each in enumerate(fit.samples) if index != np.argmax(errors_m)], on_wrist)
    _check_pose_diversity(fit.samples)
    residual_px, residual_m = _rms(np.vstack(fit.errors_px)), _rms(np.vstack(fit.errors_m))
    if not residual_m <= max_residual_m:
        raise RosRlError(
            f"The calibration is refused: its residual is {residual_m * 1000:.1f} mm ({residual_px:.1f} px), and the "
            f"limit is {max_residual_m * 1000:g} mm. Measure the squares again, and check that the board is flat and "
            f"cannot slip, that the camera {'is' if on_wrist else 'is not'} on the wrist, and its intrinsics."
        )
    return Calibration(fit.parent_from_camera, len(fit.samples), residual_px, residual_m)


def _check_pose_diversity(samples: Sequence[CalibrationSample]) -> None:
    if len(samples) < MIN_POSES:
        raise RosRlError(
            f"The board was seen at {len(samples)} poses, and {MIN_POSES} are needed. Light it evenly, and let it "
            "face the camera."
        )
    rotations = Rotation.from_matrix([each.base_from_flange[:3, :3] for each in samples])
    deviations_rad = (rotations.mean().inv() * rotations).as_rotvec()
    spreads_rad = np.linalg.svd(deviations_rad, compute_uv=False) / math.sqrt(len(samples))
    if spreads_rad[1] < _MIN_SPREAD_RAD:
        raise RosRlError(
            "The poses rotate about one axis at most, which leaves the camera's position undetermined. Tilt the tool "
            "by 15 degrees or more, in two directions."
        )


class _HandEyeFit:
    """Park's closed form, refined to minimise the reprojection error. The board's mount is estimated with it."""

    def __init__(self, samples: Sequence[CalibrationSample], on_wrist: bool) -> None:
        self.samples = samples
        # Of the base and the flange, "parent" is the one that holds the camera and "carrier" the one with the board.
        self._parent_from_carrier = [
            inverse(each.base_from_flange) if on_wrist else each.base_from_flange for each in samples
        ]
        carrier_from_parents = [inverse(each) for each in self._parent_from_carrier]
        camera_from_boards = [each.detection.camera_from_board for each in samples]
        camera = np.eye(4)
        rotation, translation = cv2.calibrateHandEye(
            *_rotations_and_translations(carrier_from_parents),
            *_rotations_and_translations(camera_from_boards),
            method=cv2.CALIB_HAND_EYE_PARK,
        )
        camera[:3, :3], camera[:3, 3] = rotation, translation.ravel()
        if not np.isfinite(camera).all() or np.linalg.det(rotation) < 0:  # the views contradict the poses
            camera = np.eye(4)
        start = np.append(_to_vector(camera), _to_vector(carrier_from_parents[0] @ camera @ camera_from_boards[0]))
        best = least_squares(lambda guess: np.vstack(self._errors(guess)[0]).ravel(), start, max_nfev=40).x
        self.parent_from_camera = _to_pose(best[:6])
        self.errors_px, self.errors_m = self._errors(best)

    def _errors(self, guess: Array) -> tuple[list[Array], list[Array]]:
        camera_from_parent, carrier_from_board = inverse(_to_pose(guess[:6])), _to_pose(guess[6:])
        errors_px, errors_m = [], []
        for sample, parent_from_carrier in zip(self.samples, self._parent_from_carrier, strict=True):
            detection, pose = sample.detection, camera_from_parent @ parent_from_carrier @ carrier_from_board
            corners_m = detection.corners_m @ pose[:3, :3].T + pose[:3, 3]
            error = corners_m[:, :2] / corners_m[:, 2:] - detection.directions
            errors_px.append(error * detection.focal_px)
            errors_m.append(error * detection.camera_from_board[2, 3])
        return errors_px, errors_m


def _rotations_and_translations(poses: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    return [pose[:3, :3].copy() for pose in poses], [pose[:3, 3].copy() for pose in poses]


def _to_vector(pose: Array) -> Array:
    return np.append(pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_rotvec())


def _to_pose(vector: Array) -> Array:
    return pose_from(vector[:3].tolist(), Rotation.from_rotvec(vector[3:]).as_quat())


def _rms(errors: Array) -> float:
    return math.sqrt(np.mean(np.sum(errors**2, axis=1)))
