"""Showing the board to the camera at a series of poses: the arm by itself, or guided by hand."""

import math
import time
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.commissioning.hand_eye import Sample
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DeadlineError, RosRlError, UnsafeMotionError
from ros_rl.core.frames import View
from ros_rl.core.poses import difference, inverse, pose_from, pose_from_rpy
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.perception.board import Board
from ros_rl.robots.arms import kinematics_of

_TURN_RAD, _SHIFT_M, _NEARER = math.radians(24), np.array([0.08, 0.08, 0.03]), 0.3
_SEARCH_TILT_RAD, _SEARCH_YAWS, _HEADROOM_M = math.radians(30), 8, 0.05
_TRIES_PER_POSE = 6
_BOARD_THICKNESS_M = 0.02  # with whatever it lies on
_STILL_M, _STILL_RAD = 0.001, 0.002
_NEW_M, _NEW_RAD, _PATIENCE_S = 0.05, math.radians(8), 600.0


class CalibrationRig(Protocol):
    """An arm and one camera."""

    def base_from_flange(self) -> Array: ...

    def color(self) -> View:
        """Taken after this call began."""

    def move(self, base_from_flange: Array, load_radius_m: float, table_load_m: float) -> None:
        """Raises UnsafeMotionError, having moved nothing, if there is no safe way."""


def gather_by_arm(
    stand: CalibrationRig, settings: Settings, board: Board, on_wrist: bool, count: int, on_progress: ProgressCallback
) -> list[Sample]:
    """Looks for one pose at which the board is seen, and then goes to others about it. Nothing need be known before."""
    load = (0.0, _BOARD_THICKNESS_M) if on_wrist else (board.reach_m, 0.0)
    refusal, reached = "", False

    def visit(flange: Array) -> Sample | None:
        nonlocal refusal, reached
        try:
            stand.move(flange, *load)
        except UnsafeMotionError as error:
            refusal = str(error)
            return None
        reached = True
        return _sample(stand, board)

    workspace, flange_from_tool = settings.workspace, kinematics_of(settings.robot).flange_from_tool
    centre_m = np.array([*workspace.centre_m, workspace.z_min_m])
    search = _nearer(stand.base_from_flange(), centre_m) if on_wrist else _about(centre_m, board, flange_from_tool)
    first = next(filter(None, map(visit, search)), None)
    if first is None and not reached:
        raise RosRlError(f"The arm can reach no pose at which to show the board. {refusal} Or use --by-hand.")
    if first is None:
        where = "lies in the middle of the workspace" if on_wrist else "is gripped by its upper edge"
        raise RosRlError(f"The camera never saw the board. Check that it {where}, or use --by-hand.")

    samples, rng, start = [first], np.random.default_rng(0), first.base_from_flange
    pivot_m = centre_m if on_wrist else (start @ flange_from_tool)[:3, 3]
    on_progress(_news(samples, count))
    for _ in range(_TRIES_PER_POSE * count):
        if len(samples) >= count:
            break
        turn = Rotation.from_rotvec(rng.uniform(-_TURN_RAD, _TURN_RAD, 3))
        lever_m = turn.apply(start[:3, 3] - pivot_m) * (1 - on_wrist * rng.uniform(0, _NEARER))
        position_m = pivot_m + lever_m + rng.uniform(-_SHIFT_M, _SHIFT_M)
        if sample := visit(pose_from(position_m.tolist(), (turn * Rotation.from_matrix(start[:3, :3])).as_quat())):
            samples.append(sample)
            on_progress(_news(samples, count))
    return samples


def gather_by_hand(stand: CalibrationRig, board: Board, count: int, on_progress: ProgressCallback) -> list[Sample]:
    """Takes each new pose at which the arm rests with the board in view, so that nobody need reach for a key."""
    samples: list[Sample] = []
    deadline = time.monotonic() + _PATIENCE_S
    on_progress("Guide the arm to a pose at which the camera sees the board, and let it rest. Then tilt and move it.")
    while len(samples) < count:
        if time.monotonic() > deadline:
            raise DeadlineError(f"Waited {_PATIENCE_S:g} s for a new pose with the board in view. Start again.")
        sample = _sample(stand, board)
        if sample and not any(
            _near(sample.base_from_flange, old.base_from_flange, _NEW_M, _NEW_RAD) for old in samples
        ):
            samples.append(sample)
            deadline = time.monotonic() + _PATIENCE_S
            on_progress(_news(samples, count))
    return samples


def _sample(stand: CalibrationRig, board: Board) -> Sample | None:
    """None also if the arm moved while the picture was taken."""
    before, color, after = stand.base_from_flange(), stand.color(), stand.base_from_flange()
    sighting = board.find(color) if _near(before, after, _STILL_M, _STILL_RAD) else None
    return Sample(after, sighting) if sighting else None


def _near(a: Array, b: Array, within_m: float, within_rad: float) -> bool:
    apart_m, apart_rad = difference(a, b)
    return apart_m < within_m and apart_rad < within_rad


def _news(samples: list[Sample], count: int) -> str:
    return f"Pose {len(samples)} of {count}: {len(samples[-1].sighting.corners_m)} corners."


def _about(centre_m: Array, board: Board, flange_from_tool: Array) -> Iterator[Array]:
    """Over the middle of the table, with either face of a gripped board turned upwards, and to each side in turn."""
    tips_m = centre_m + np.array([0, 0, board.reach_m + _HEADROOM_M])
    for tilt_rad in (_SEARCH_TILT_RAD, -_SEARCH_TILT_RAD):
        for yaw_rad in np.arange(_SEARCH_YAWS) * math.tau / _SEARCH_YAWS:
            yield pose_from_rpy(tips_m.tolist(), (math.pi, tilt_rad, yaw_rad)) @ inverse(flange_from_tool)


def _nearer(base_from_flange: Array, centre_m: Array) -> Iterator[Array]:
    """From where a camera on the wrist sees the whole table, part of the way to its middle."""
    for share in (_NEARER, _NEARER / 2, 0.0):
        pose = base_from_flange.copy()
        pose[:3, 3] += share * (centre_m - pose[:3, 3])
        yield pose
