"""Collection of hand-eye calibration samples, with the arm moving by itself or guided by hand."""

import math
import time
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.commissioning.hand_eye import CalibrationSample
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DeadlineError, RosRlError, UnsafeMotionError
from ros_rl.core.frames import View
from ros_rl.core.poses import inverse, pose_difference, pose_from, pose_from_rpy
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.perception.board import Board
from ros_rl.robots.arms import kinematics_of

_MAX_ROTATION_RAD = math.radians(24)  # of a random pose from the first one, about each axis
_MAX_TRANSLATION_M = np.array([0.08, 0.08, 0.03])  # of a random pose, along x, y and z
_MAX_APPROACH = 0.3  # a wrist camera moves up to this fraction of the way towards the board
_SEARCH_TILT_RAD = math.radians(30)  # of the tool, in the search for a first view of a gripped board
_SEARCH_YAWS = 8
_HEADROOM_M = 0.05  # between a gripped board and the table
_TRIES_PER_POSE = 6
_BOARD_THICKNESS_M = 0.02  # with whatever it lies on
# The arm counts as still if it moves less than this while an image is taken.
_STILL_M = 0.001
_STILL_RAD = 0.002
# A hand-guided pose is new if it differs from every earlier one by this distance or this angle.
_NEW_POSE_M = 0.05
_NEW_POSE_RAD = math.radians(8)
_NEW_POSE_TIMEOUT_S = 600.0


class CalibrationRig(Protocol):
    """The arm and the one camera that a hand-eye calibration uses."""

    def base_from_flange(self) -> Array:
        """Return the flange's current 4 x 4 pose in the base frame."""

    def color(self) -> View:
        """Return a colour image that was exposed after this call began."""

    def move(self, base_from_flange: Array, load_radius_m: float, table_load_m: float) -> None:
        """Move the flange to a pose.

        Args:
            base_from_flange: The 4 x 4 target.
            load_radius_m: The radius of a sphere about the TCP that contains whatever the gripper holds.
            table_load_m: The greatest height of anything on the table.

        Raises:
            UnsafeMotionError: There is no safe path. Nothing has moved.
        """


def collect_samples_by_arm(
    rig: CalibrationRig, settings: Settings, board: Board, on_wrist: bool, count: int, on_progress: ProgressCallback
) -> list[CalibrationSample]:
    """Move the arm to collect up to `count` samples. No initial guess of the extrinsics is needed.

    It searches for one pose at which the camera sees the board, and then visits random poses around that one.
    """
    load = (0.0, _BOARD_THICKNESS_M) if on_wrist else (board.reach_m, 0.0)
    refusal, reached = "", False

    def visit(flange: Array) -> CalibrationSample | None:
        nonlocal refusal, reached
        try:
            rig.move(flange, *load)
        except UnsafeMotionError as error:
            refusal = str(error)
            return None
        reached = True
        return _take_sample(rig, board)

    workspace, flange_from_tool = settings.workspace, kinematics_of(settings.robot).flange_from_tool
    centre_m = np.array([*workspace.centre_m, workspace.z_min_m])
    if on_wrist:
        search = _search_poses_wrist_camera(rig.base_from_flange(), centre_m)
    else:
        search = _search_poses_fixed_camera(centre_m, board, flange_from_tool)
    first = next(filter(None, map(visit, search)), None)
    if first is None and not reached:
        raise RosRlError(f"The arm can reach no pose at which to show the board. {refusal} Or use --by-hand.")
    if first is None:
        where = "lies in the middle of the workspace" if on_wrist else "is gripped by its upper edge"
        raise RosRlError(f"The camera never saw the board. Check that it {where}, or use --by-hand.")

    samples = [first]
    rng = np.random.default_rng(0)
    start = first.base_from_flange
    pivot_m = centre_m if on_wrist else (start @ flange_from_tool)[:3, 3]
    on_progress(_progress_message(samples, count))
    for _ in range(_TRIES_PER_POSE * count):
        if len(samples) >= count:
            break
        rotation = Rotation.from_rotvec(rng.uniform(-_MAX_ROTATION_RAD, _MAX_ROTATION_RAD, 3))
        lever_m = rotation.apply(start[:3, 3] - pivot_m) * (1 - on_wrist * rng.uniform(0, _MAX_APPROACH))
        position_m = pivot_m + lever_m + rng.uniform(-_MAX_TRANSLATION_M, _MAX_TRANSLATION_M)
        orientation = rotation * Rotation.from_matrix(start[:3, :3])
        if sample := visit(pose_from(position_m.tolist(), orientation.as_quat())):
            samples.append(sample)
            on_progress(_progress_message(samples, count))
    return samples


def collect_samples_by_hand(
    rig: CalibrationRig, board: Board, count: int, on_progress: ProgressCallback
) -> list[CalibrationSample]:
    """Collect `count` samples while an operator guides the arm.

    Each new pose at which the arm rests with the board in view is taken, so that nobody need reach for a key.
    """
    samples: list[CalibrationSample] = []
    deadline = time.monotonic() + _NEW_POSE_TIMEOUT_S
    on_progress("Guide the arm to a pose at which the camera sees the board, and let it rest. Then tilt and move it.")
    while len(samples) < count:
        if time.monotonic() > deadline:
            raise DeadlineError(f"Waited {_NEW_POSE_TIMEOUT_S:g} s for a new pose with the board in view. Start again.")
        sample = _take_sample(rig, board)
        if sample and not any(
            _is_near(sample.base_from_flange, old.base_from_flange, _NEW_POSE_M, _NEW_POSE_RAD) for old in samples
        ):
            samples.append(sample)
            deadline = time.monotonic() + _NEW_POSE_TIMEOUT_S
            on_progress(_progress_message(samples, count))
    return samples


def _take_sample(rig: CalibrationRig, board: Board) -> CalibrationSample | None:
    """Return a sample, or None if the board is not seen or the arm moved while the image was taken."""
    before, color, after = rig.base_from_flange(), rig.color(), rig.base_from_flange()
    detection = board.find(color) if _is_near(before, after, _STILL_M, _STILL_RAD) else None
    return CalibrationSample(after, detection) if detection else None


def _is_near(a: Array, b: Array, within_m: float, within_rad: float) -> bool:
    distance_m, angle_rad = pose_difference(a, b)
    return distance_m < within_m and angle_rad < within_rad


def _progress_message(samples: list[CalibrationSample], count: int) -> str:
    return f"Pose {len(samples)} of {count}: {len(samples[-1].detection.corners_m)} corners."


def _search_poses_fixed_camera(centre_m: Array, board: Board, flange_from_tool: Array) -> Iterator[Array]:
    """Yield flange poses over the table's middle that tilt either face of a gripped board up, towards each side."""
    tcp_m = centre_m + np.array([0, 0, board.reach_m + _HEADROOM_M])
    for tilt_rad in (_SEARCH_TILT_RAD, -_SEARCH_TILT_RAD):
        for yaw_rad in np.arange(_SEARCH_YAWS) * math.tau / _SEARCH_YAWS:
            yield pose_from_rpy(tcp_m.tolist(), (math.pi, tilt_rad, yaw_rad)) @ inverse(flange_from_tool)


def _search_poses_wrist_camera(base_from_flange: Array, centre_m: Array) -> Iterator[Array]:
    """Yield flange poses between the start, where a wrist camera sees the whole table, and the table's middle."""
    for fraction in (_MAX_APPROACH, _MAX_APPROACH / 2, 0.0):
        pose = base_from_flange.copy()
        pose[:3, 3] += fraction * (centre_m - pose[:3, 3])
        yield pose
