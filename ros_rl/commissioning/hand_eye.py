"""Hand-eye calibration: where the camera is, from views of a board at known poses of the flange."""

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
_MIN_SPREAD_RAD = math.radians(4)  # about the second axis; turns about one alone leave a position open
_OUTLIER_MEDIANS, _OUTLIER_SHARE = 4.0, 0.2


@dataclass(frozen=True, eq=False)
class Sample:
    base_from_flange: Array
    sighting: BoardDetection


@dataclass(frozen=True, eq=False)
class Calibration:
    parent_from_camera: Array  # in the base's frame, or for a camera on the wrist in the flange's
    poses: int  # that were used
    residual_px: float  # root mean square, over all corners
    residual_m: float  # the same, across the line of sight at each corner


def calibrate(samples: Sequence[Sample], on_wrist: bool, most_residual_m: float) -> Calibration:
    """Refuses poses that are too few or too alike, and a result that does not explain them."""
    _check_variety(samples)
    fit = _Fit(samples, on_wrist)
    # A pose at which the arm still swayed, or the board was misread, spoils all the others.
    while len(fit.samples) > max((1 - _OUTLIER_SHARE) * len(samples), MIN_POSES):
        errors_m = [_rms(each) for each in fit.errors_m]
        if max(errors_m) < max(_OUTLIER_MEDIANS * float(np.median(errors_m)), most_residual_m / 3):
            break
        fit = _Fit([each for at, each in enumerate(fit.samples) if at != np.argmax(errors_m)], on_wrist)
    _check_variety(fit.samples)
    residual_px, residual_m = _rms(np.vstack(fit.errors_px)), _rms(np.vstack(fit.errors_m))
    if not residual_m <= most_residual_m:
        raise RosRlError(
            f"The calibration is refused: its residual is {residual_m * 1000:.1f} mm ({residual_px:.1f} px), and the "
            f"limit is {most_residual_m * 1000:g} mm. Measure the squares again, and check that the board is flat and "
            f"cannot slip, that the camera {'is' if on_wrist else 'is not'} on the wrist, and its intrinsics."
        )
    return Calibration(fit.parent_from_camera, len(fit.samples), residual_px, residual_m)


def _check_variety(samples: Sequence[Sample]) -> None:
    if len(samples) < MIN_POSES:
        raise RosRlError(
            f"The board was seen at {len(samples)} poses, and {MIN_POSES} are needed. Light it evenly, and let it "
            "face the camera."
        )
    turns = Rotation.from_matrix([each.base_from_flange[:3, :3] for each in samples])
    spreads_rad = np.linalg.svd((turns.mean().inv() * turns).as_rotvec(), compute_uv=False) / math.sqrt(len(samples))
    if spreads_rad[1] < _MIN_SPREAD_RAD:
        raise RosRlError(
            "The poses turn about one axis at most, which leaves the camera's position open. Tilt the tool by 15 "
            "degrees or more, in two directions."
        )


class _Fit:
    """OpenCV's closed form, refined to the least reprojection error. The board's mount is found along with it."""

    def __init__(self, samples: Sequence[Sample], on_wrist: bool) -> None:
        self.samples = samples
        # What bears the camera is its parent, and what bears the board its carrier.
        self._parent_from_carrier = [
            inverse(each.base_from_flange) if on_wrist else each.base_from_flange for each in samples
        ]
        moves = [inverse(each) for each in self._parent_from_carrier]
        views = [each.sighting.camera_from_board for each in samples]
        camera = np.eye(4)
        turn, shift = cv2.calibrateHandEye(*_parts(moves), *_parts(views), method=cv2.CALIB_HAND_EYE_PARK)
        camera[:3, :3], camera[:3, 3] = turn, shift.ravel()
        if not np.isfinite(camera).all() or np.linalg.det(turn) < 0:  # the views contradict the poses
            camera = np.eye(4)
        start = np.append(_vector(camera), _vector(moves[0] @ camera @ views[0]))
        best = least_squares(lambda guess: np.vstack(self._errors(guess)[0]).ravel(), start, max_nfev=40).x
        self.parent_from_camera = _pose(best[:6])
        self.errors_px, self.errors_m = self._errors(best)

    def _errors(self, guess: Array) -> tuple[list[Array], list[Array]]:
        camera_from_parent, carrier_from_board = inverse(_pose(guess[:6])), _pose(guess[6:])
        errors_px, errors_m = [], []
        for sample, parent_from_carrier in zip(self.samples, self._parent_from_carrier, strict=True):
            seen, pose = sample.sighting, camera_from_parent @ parent_from_carrier @ carrier_from_board
            corners_m = seen.corners_m @ pose[:3, :3].T + pose[:3, 3]
            off = corners_m[:, :2] / corners_m[:, 2:] - seen.directions
            errors_px.append(off * seen.focal_px)
            errors_m.append(off * seen.camera_from_board[2, 3])
        return errors_px, errors_m


def _parts(poses: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    return [pose[:3, :3].copy() for pose in poses], [pose[:3, 3].copy() for pose in poses]


def _vector(pose: Array) -> Array:
    return np.append(pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_rotvec())


def _pose(vector: Array) -> Array:
    return pose_from(vector[:3].tolist(), Rotation.from_rotvec(vector[3:]).as_quat())


def _rms(errors: Array) -> float:
    return math.sqrt(np.mean(np.sum(errors**2, axis=1)))
