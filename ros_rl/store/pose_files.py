"""A camera's pose, in the files that people have."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.files import keep_a_copy, parse_yaml, write_atomically
from ros_rl.core.poses import check_rigid, is_body_frame, pose_from, pose_from_rpy, quaternion_of
from ros_rl.store.documents import (
    MALFORMED,
    Fields,
    find_all,
    first_of,
    numbers_of,
    read_calibration_text,
    read_document,
    table_in,
)

_FORMS = (
    "a 4 x 4 or 3 x 4 matrix, x y z qx qy qz qw, a file of easy_handeye or easy_handeye2, or the launch file of "
    "MoveIt's calibration"
)
_ON_WRIST = {"eye_on_base": False, "eye_to_hand": False, "eye_in_hand": True, "eye_on_hand": True}
_WRIST_FRAME = re.compile(r"tool0|flange|wrist|ee_link|tcp|gripper|_hand$", re.IGNORECASE)
_PUBLISHER = "static_transform_publisher"
_PUBLISHER_FLAGS = ("x", "y", "z", "qx", "qy", "qz", "qw", "roll", "pitch", "yaw", "frame-id", "child-frame-id")
_TF_ECHO = re.compile(r"Translation: *\[([^]]{,200})\]\s*- Rotation: in Quaternion[^[]{,20}\[([^]]{,200})\]")


@dataclass(frozen=True, eq=False)
class Mount:
    """Where a camera is fixed. A frame that its file does not name is empty."""

    parent_from_camera: Array
    on_wrist: bool = False
    parent_frame: str = ""  # the base's, or the wrist's
    camera_frame: str = ""


def read_mount(path: Path, on_wrist: bool = False) -> Mount:
    """Read a pose file. `on_wrist` holds for one that does not say itself where the camera is mounted."""
    text, source = read_calibration_text(path, "pose file"), f"The pose file '{path}'"
    try:
        mount = next(filter(None, (read(text, source) for read in _FORMATS)), None)
    except (ElementTree.ParseError, MemoryError, SyntaxError, *MALFORMED):
        mount = None
    if not mount:
        raise RosRlError(f"{source} does not hold 4 rows of 4 numbers, or another form that is known. Give {_FORMS}.")
    return mount if mount.parent_frame else replace(mount, on_wrist=mount.on_wrist or on_wrist)


def read_pose(path: Path) -> tuple[Array, str | None]:
    """Return base_from_optical of a fixed camera, and the base's frame if the file names it. It needs no tf."""
    mount = read_mount(path)
    pose = mount.parent_from_camera
    if mount.on_wrist:
        raise RosRlError(
            f"The pose file '{path}' places the camera on the wrist, not in the base frame. "
            "Give the camera's pose at the moment of the frame, as a 4 x 4 matrix."
        )
    if is_body_frame(mount.camera_frame) and pose[2, 0] < pose[2, 2]:  # Its x axis, and not its z axis, looks down.
        raise RosRlError(
            f"The pose file '{path}' places '{mount.camera_frame}', which is not an optical frame, and only the "
            "camera's driver knows the offset between the two. Save the output of `ros2 run tf2_ros tf2_echo "
            f"{mount.parent_frame or 'BASE'} OPTICAL_FRAME` as the pose file."
        )
    return pose, mount.parent_frame or None


def write_mount(path: Path, mount: Mount, base_frame: str, flange_frame: str, comment: str) -> None:
    """Write it in easy_handeye2's format. An earlier file is kept beside it."""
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


def _from_table(text: str, source: str) -> Mount | None:
    if re.search(r"^\W*(translation|position)\W*:", text, re.MULTILINE | re.IGNORECASE):
        return None
    if (values := table_in(text, 12, 16, row_length=4)) is not None:
        return Mount(_from_matrix(values.tolist(), source))
    if (values := table_in(text, 7)) is None:
        return None
    titles = re.findall(r"\b(?:[xyzw]|q_?[xyzw])\b", text.lower().replace("wxyz", "x y z qw qx qy qz"))[-7:]
    titles = [{"w": "qw"}.get(title, title).replace("_", "") for title in titles]
    if sorted(titles) == sorted(_PUBLISHER_FLAGS[:7]):  # A title may give another order.
        values = values[[titles.index(name) for name in _PUBLISHER_FLAGS[:7]]]
    elif "qw" in titles[:4]:
        raise RosRlError(f"{source} has a title whose order is not clear. Write it as x y z qx qy qz qw.")
    return Mount(pose_from(values[:3].tolist(), values[3:].tolist()))


def _from_matrix(values: list[float], source: str) -> Array:
    pose = np.reshape([*values, 0, 0, 0, 1] if len(values) == 12 else values, (4, 4))
    check_rigid(pose, source)
    return pose


def _from_tf_echo(text: str, source: str) -> Mount | None:
    """It prints three decimals, which places a point a metre away to within about 2 mm."""
    found = _TF_ECHO.search(text)
    return Mount(pose_from(numbers_of(found[1]), numbers_of(found[2]))) if found else None


def _from_launch_file(text: str, source: str) -> Mount | None:
    """Read the arguments of its static_transform_publisher. A Python file is parsed, and never run."""
    if _PUBLISHER not in text:
        return None
    if text.lstrip().startswith("<"):
        nodes = [node.attrib for node in ElementTree.fromstring(text.strip()).iter("node")]
        calls = [node["args"].split() for node in nodes if _PUBLISHER in node.values()]
    elif re.search(r"^launch:", text, re.MULTILINE):
        nodes = [entry["node"] for entry in parse_yaml(text, source)["launch"] if "node" in entry]
        calls = [node["args"].split() for node in nodes if _PUBLISHER in node.values()]
    elif re.search(r"^(from|import) launch", text, re.MULTILINE):
        calls = _python_arguments(ast.parse(text), source)
    else:
        commands = re.findall(rf"^[^#\n]*\brun\b.*{_PUBLISHER}(.*)", text.replace("\\\n", " "), re.MULTILINE)
        calls = [command.split() for command in commands]
    if len(calls) > 1:
        raise RosRlError(f"{source} publishes {len(calls)} transforms. Keep only the camera's, in a copy of the file.")
    if not calls:
        return None
    pose, parent, child = _publisher_pose(calls[0], source)
    on_wrist = "EYE-IN-HAND" in text or ("EYE-TO-HAND" not in text and bool(_WRIST_FRAME.search(parent)))
    return Mount(pose, on_wrist, parent.strip("/"), child.strip("/"))


def _python_arguments(tree: ast.AST, source: str) -> list[list[str]]:
    assigned = [(node.targets[0], node.value) for node in ast.walk(tree) if isinstance(node, ast.Assign)]
    calls = []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if getattr(keywords.get("executable"), "value", None) == _PUBLISHER:
            words = keywords["arguments"]
            values = [value for name, value in assigned if ast.unparse(name) == getattr(words, "id", None)]
            try:
                calls.append(" ".join(ast.literal_eval(values[0] if len(values) == 1 else words)).split())
            except ValueError:
                raise RosRlError(
                    f"{source} computes the arguments of its {_PUBLISHER}, and it is never run. Write them out."
                ) from None
    return calls


def _publisher_pose(words: list[str], source: str) -> tuple[Array, str, str]:
    if not words[0].startswith("--"):
        # The old form: x y z, a quaternion or yaw pitch roll, the two frames, and in ROS 1's tf a period.
        *numbers, parent, child = words[:-1] if words[-1].replace(".", "").isdecimal() else words
        xyz, turn = numbers_of(numbers[:3]), numbers_of(numbers[3:])
        return pose_from(xyz, turn) if len(turn) == 4 else pose_from_rpy(xyz, turn[::-1]), parent, child
    flags = {flag.removeprefix("--"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    for flag in flags:
        if flag not in _PUBLISHER_FLAGS:
            raise RosRlError(f"{source}: {unknown_name('argument', flag, _PUBLISHER_FLAGS)}")
    values = [float(flags.get(flag, flag == "qw")) for flag in _PUBLISHER_FLAGS[:10]]
    has_quaternion = any(flag.startswith("q") for flag in flags)
    pose = pose_from(values[:3], values[3:7]) if has_quaternion else pose_from_rpy(values[:3], values[7:])
    return pose, flags["frame-id"], flags["child-frame-id"]


def _from_mapping(text: str, source: str) -> Mount | None:
    """Read easy_handeye's and easy_handeye2's files, a Pose or Transform message, and the like."""
    top = read_document(text, source)
    poses = list(find_all(top, lambda fields: _pose_in(fields, source)))
    if not poses:
        return None
    if any(not np.array_equal(pose, poses[0]) for pose in poses):
        raise RosRlError(f"{source} holds several poses. Keep only the camera's, in a copy of the file.")
    about = top | top.get("header", {}) | top.get("parameters", {})
    on_hand = str(about.get("eyeonhand")).lower() in ("true", "yes", "1")
    kind = re.sub(r"\W", "_", str(about.get("calibrationtype", "")).strip().lower())
    if kind and kind not in _ON_WRIST:
        raise RosRlError(f"{source}: {unknown_name('calibration_type', kind, _ON_WRIST)}")
    on_wrist = _ON_WRIST.get(kind, on_hand)
    parent = first_of(about, "roboteffectorframe" if on_wrist else "robotbaseframe", "frameid", default="").strip(" /")
    camera = first_of(about, "trackingbaseframe", "childframeid", default="").strip(" /")
    return Mount(poses[0], on_wrist or bool("frameid" in about and _WRIST_FRAME.search(parent)), parent, camera)


def _pose_in(fields: Fields, source: str) -> Array | None:
    def vector(value: Any, axes: str, prefix: str = "") -> list[float]:
        named = isinstance(value, dict) and "data" not in value
        return [float(value[prefix + axis]) for axis in axes] if named else numbers_of(value)

    if "qw" in fields and "x" in fields:
        return pose_from(vector(fields, "xyz"), vector(fields, "xyzw", "q"))
    shift = first_of(fields, "translation", "position", "translationxyz", "xyz")
    turn_key = next(
        (key for key in fields if re.fullmatch("(rotation|orientation|quat(ernion)?)([xyzw]{4})?", key)), ""
    )
    if shift is not None and turn_key:
        xyz, turn = vector(shift, "xyz"), vector(fields[turn_key], "xyzw")
        if len(turn) == 9:
            return _from_matrix(np.column_stack([np.reshape(turn, (3, 3)), xyz]).ravel().tolist(), source)
        listed_scalar_first = turn_key.endswith("wxyz") and not isinstance(fields[turn_key], dict)
        return pose_from(xyz, np.roll(turn, -1 if listed_scalar_first else 0).tolist())
    tables = [value for value in fields.values() if isinstance(value, list) and list(np.shape(value[:1])) == [1, 4]]
    matrix = first_of(
        fields, "matrix", "pose", "transform", "transformation", default=tables[0] if len(tables) == 1 else None
    )
    if isinstance(matrix, list) or (isinstance(matrix, dict) and "data" in matrix):
        return _from_matrix(numbers_of(matrix), source)
    return None


# Each returns None for a text that is not of its format.
_FORMATS: tuple[Callable[[str, str], Mount | None], ...] = (
    _from_launch_file,
    _from_tf_echo,
    _from_table,
    _from_mapping,
)
