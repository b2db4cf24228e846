"""A camera's intrinsics and pose, in the files that people have."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import OneCamera
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.files import keep_a_copy, parse_yaml, read_text, write_atomically
from ros_rl.core.frames import Intrinsics
from ros_rl.core.poses import check_rigid, pose_from, quaternion_of
from ros_rl.core.settings import Settings

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)
_ON_WRIST = {"eye_on_base": False, "eye_to_hand": False, "eye_in_hand": True, "eye_on_hand": True}


def read_intrinsics(path: Path, width: int, height: int) -> Intrinsics:
    """From a ROS camera YAML, or from a 3 x 3 matrix that is taken to describe an image of the given size."""
    text, source = read_text(path, "intrinsics file"), f"The intrinsics file '{path}'"
    if re.search(r"^\W*camera_matrix\W*:", text, re.MULTILINE):
        return _from_camera_yaml(parse_yaml(text, source), source)
    matrix = _matrix(text, 3, source, "a ROS camera YAML")
    (fx, _, cx), (_, fy, cy), last_row = matrix.tolist()
    intrinsics = Intrinsics(width, height, fx, fy, cx, cy)
    if last_row != [0, 0, 1]:
        raise RosRlError(f"{source} does not end in the row 0 0 1. Write it as fx 0 cx / 0 fy cy / 0 0 1.")
    if max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > 0.2:
        raise RosRlError(
            f"{source} has its centre at ({cx:g}, {cy:g}), far from that of a {width} x {height} image. "
            "Use the intrinsics for this size; for a cropped image, give them as a ROS camera YAML."
        )
    return intrinsics


@dataclass(frozen=True, eq=False)
class Mount:
    """Where a camera is fixed. A frame that its file does not name is empty."""

    parent_from_camera: Array
    on_wrist: bool = False
    parent_frame: str = ""  # the base's, or the wrist's
    camera_frame: str = ""


def read_mount(path: Path, on_wrist: bool = False) -> Mount:
    """From an easy_handeye2 file, which says itself whether it is on the wrist, or from a 4 x 4 matrix."""
    text, source = read_text(path, "pose file"), f"The pose file '{path}'"
    if re.search(r"^\W*transform\W*:", text, re.MULTILINE):
        return _from_handeye(parse_yaml(text, source), source)
    pose = _matrix(text, 4, source, "an easy_handeye2 file")
    check_rigid(pose, source)
    return Mount(pose, on_wrist)


class Placement:
    """Where a camera's frames are in the workspace's: by its pose file, or else by tf alone."""

    def __init__(self, camera: OneCamera, settings: Settings) -> None:
        self._mount = read_mount(Path(camera.pose).expanduser(), camera.on_wrist) if camera.pose else None
        self._base, self._flange = settings.workspace.frame, settings.robot.flange_frame

    def pose(self, frame: str, optical_frame: str, look_up: Callable[[str, str], Array]) -> Array:
        """`look_up` gives target_from_source. A matrix is taken to place the optical frame."""
        if not (mount := self._mount):
            return look_up(self._base, frame)
        parent = mount.parent_frame or (self._flange if mount.on_wrist else self._base)
        camera_from_frame = look_up(mount.camera_frame or optical_frame, frame)
        return np.asarray(look_up(self._base, parent) @ mount.parent_from_camera @ camera_from_frame)


def read_pose(path: Path) -> tuple[Array, str | None]:
    """base_from_camera of a fixed camera, and the base's frame if the file names it."""
    mount = read_mount(path)
    if mount.on_wrist:
        raise RosRlError(
            f"The pose file '{path}' places the camera on the wrist, not in the base frame. "
            "Give the camera's pose at the moment of the frame, as a 4 x 4 matrix."
        )
    return mount.parent_from_camera, mount.parent_frame or None


def write_mount(path: Path, mount: Mount, base_frame: str, flange_frame: str, comment: str) -> None:
    """In easy_handeye2's format. An earlier file is kept beside it."""
    parameters = {
        "name": path.stem,
        "calibration_type": "eye_in_hand" if mount.on_wrist else "eye_on_base",
        "robot_base_frame": base_frame,
        "robot_effector_frame": flange_frame,
        "tracking_base_frame": mount.camera_frame,
        "tracking_marker_frame": "board",
    }
    transform = {
        "translation": dict(zip("xyz", mount.parent_from_camera[:3, 3].tolist(), strict=True)),
        "rotation": dict(zip("xyzw", quaternion_of(mount.parent_from_camera).tolist(), strict=True)),
    }
    content = yaml.safe_dump({"parameters": parameters, "transform": transform}, sort_keys=False, allow_unicode=True)
    keep_a_copy(path)
    write_atomically(path, f"# {comment}\n{content}".encode())


def _from_camera_yaml(content: Any, source: str) -> Intrinsics:
    try:
        fx, _, cx, _, fy, cy, _, _, _ = map(float, content["camera_matrix"]["data"])
        distortion = tuple(map(float, content.get("distortion_coefficients", {}).get("data", ())))
        size = int(content["image_width"]), int(content["image_height"])
        return Intrinsics(*size, fx, fy, cx, cy, distortion, str(content.get("distortion_model", "plumb_bob")))
    except _MALFORMED:
        raise RosRlError(
            f"{source} needs image_width, image_height and the nine numbers of camera_matrix.data. "
            "Use the file that ROS's camera_calibration saves."
        ) from None


def _from_handeye(content: Any, source: str) -> Mount:
    try:
        parameters, transform = content.get("parameters", {}), content["transform"]
        kind = re.sub(r"\W", "_", parameters.get("calibration_type", "").strip().lower()) or "eye_on_base"
        if kind not in _ON_WRIST:
            raise RosRlError(f"{source}: {unknown_name('calibration_type', kind, _ON_WRIST)}")
        on_wrist = _ON_WRIST[kind]
        parent = parameters.get("robot_effector_frame" if on_wrist else "robot_base_frame", "").strip(" /")
        camera = parameters.get("tracking_base_frame", "").strip(" /")
        translation_m = [float(transform["translation"][axis]) for axis in "xyz"]
        quaternion = [float(transform["rotation"][axis]) for axis in "xyzw"]
    except _MALFORMED:
        raise RosRlError(
            f"{source} needs transform.translation.x, y, z and transform.rotation.x, y, z, w. "
            "Use the file that easy_handeye2 saves."
        ) from None
    return Mount(pose_from(translation_m, quaternion), on_wrist, parent, camera)


def _matrix(text: str, size: int, source: str, alternative: str) -> Array:
    lines = [re.split(r"#|%|//", line)[0] for line in text.replace("\N{MINUS SIGN}", "-").splitlines()]
    # A comma separates numbers, unless only reading it as a decimal mark gives the right shape.
    for comma in (" ", "."):
        rows = [re.sub(r"""[;|()\[\]"']""", " ", line.replace(",", comma)).split() for line in lines]
        rows = [row for row in rows if row]
        while rows and not _NUMBER.fullmatch(rows[0][0]):  # a title
            rows.pop(0)
        words = [word for row in rows for word in row]
        square = len(words) == size**2 and all(len(row) % size == 0 for row in rows)
        if square and all(_NUMBER.fullmatch(word) for word in words):
            return np.array(words, float).reshape(size, size)
    raise RosRlError(f"{source} does not hold {size} rows of {size} numbers. Give such a matrix, or {alternative}.")
