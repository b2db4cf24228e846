"""Reading and writing a camera's extrinsics: matrices, easy_handeye files, tf2_echo output and launch files."""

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
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.files import back_up_file, parse_yaml, write_atomically
from ros_rl.core.poses import check_rigid, is_body_frame, pose_from, pose_from_rpy, quaternion_of
from ros_rl.store.calibration_parsing import (
    MALFORMED_ERRORS,
    Fields,
    find_all,
    first_value,
    parse_document,
    parse_number_table,
    parse_numbers,
    read_calibration_text,
)

_KNOWN_FORMS = (
    "a 4 x 4 or 3 x 4 matrix, x y z qx qy qz qw, a file of easy_handeye or easy_handeye2, or the launch file of "
    "MoveIt's calibration"
)
_ON_WRIST_BY_CALIBRATION_TYPE = {"eye_on_base": False, "eye_to_hand": False, "eye_in_hand": True, "eye_on_hand": True}
_WRIST_FRAME = re.compile(r"tool0|flange|wrist|ee_link|tcp|gripper|_hand$", re.IGNORECASE)
_PUBLISHER = "static_transform_publisher"
_XYZ_QUATERNION = ("x", "y", "z", "qx", "qy", "qz", "qw")
_PUBLISHER_NUMBER_FLAGS = (*_XYZ_QUATERNION, "roll", "pitch", "yaw")
_PUBLISHER_FLAGS = (*_PUBLISHER_NUMBER_FLAGS, "frame-id", "child-frame-id")
_TF_ECHO = re.compile(r"Translation: *\[([^]]{,200})\]\s*- Rotation: in Quaternion[^[]{,20}\[([^]]{,200})\]")


@dataclass(frozen=True, eq=False)
class CameraMount:
    """A camera's extrinsics: its pose relative to the robot's base or wrist.

    Attributes:
        parent_from_camera: The 4 x 4 transform, in metres.
        on_wrist: True for eye-in-hand, False for a fixed camera.
        parent_frame: The base's or the wrist's tf frame; empty if the file does not name it.
        camera_frame: The camera's tf frame; empty if the file does not name it.
    """

    parent_from_camera: Array
    on_wrist: bool = False
    parent_frame: str = ""
    camera_frame: str = ""


def read_mount(path: Path, on_wrist: bool = False) -> CameraMount:
    """Read a pose file in any of the forms that docs/formats.md lists.

    Args:
        path: The pose file.
        on_wrist: Whether the camera is on the wrist, for a file that names no parent frame.
    """
    text, source = read_calibration_text(path, "pose file"), f"The pose file '{path}'"
    try:
        mount = next(filter(None, (parse(text, source) for parse in _PARSERS)), None)
    except (ElementTree.ParseError, MemoryError, SyntaxError, *MALFORMED_ERRORS):
        mount = None
    if not mount:
        raise RosRlError(
            f"{source} does not hold 4 rows of 4 numbers, or another form that is known. Give {_KNOWN_FORMS}."
        )
    return mount if mount.parent_frame else replace(mount, on_wrist=mount.on_wrist or on_wrist)


def read_pose(path: Path) -> tuple[Array, str | None]:
    """Return a fixed camera's 4 x 4 base_from_optical, and the base frame's name if the file gives it.

    Raises:
        RosRlError: If the pose is of no use without tf: it is relative to the wrist, or not of an optical frame.
    """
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


def write_mount(path: Path, mount: CameraMount, base_frame: str, flange_frame: str, comment: str) -> None:
    """Write a pose file in easy_handeye2's format, under a one-line comment. An earlier file is kept as a backup."""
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
    back_up_file(path)
    write_atomically(path, f"# {comment}\n{content}".encode())


def _from_table(text: str, source: str) -> CameraMount | None:
    if re.search(r"^\W*(translation|position)\W*:", text, re.MULTILINE | re.IGNORECASE):
        return None
    if (values := parse_number_table(text, 12, 16, row_length=4)) is not None:
        return CameraMount(_from_matrix(values.tolist(), source))
    if (values := parse_number_table(text, 7)) is None:
        return None
    # The column labels in a title, if there is one.
    labels = re.findall(r"\b(?:[xyzw]|q_?[xyzw])\b", text.lower().replace("wxyz", "x y z qw qx qy qz"))[-7:]
    labels = [{"w": "qw"}.get(label, label).replace("_", "") for label in labels]
    if sorted(labels) == sorted(_XYZ_QUATERNION):  # A title may give another order.
        values = values[[labels.index(name) for name in _XYZ_QUATERNION]]
    elif "qw" in labels[:4]:
        raise RosRlError(f"{source} has a title whose order is not clear. Write it as x y z qx qy qz qw.")
    return CameraMount(pose_from(values[:3].tolist(), values[3:].tolist()))


def _from_matrix(values: list[float], source: str) -> Array:
    pose = np.reshape([*values, 0, 0, 0, 1] if len(values) == 12 else values, (4, 4))
    check_rigid(pose, source)
    return pose


def _from_tf_echo(text: str, source: str) -> CameraMount | None:
    """Read the output of tf2_echo. Its three decimals place a point a metre away to within about 2 mm."""
    found = _TF_ECHO.search(text)
    return CameraMount(pose_from(parse_numbers(found[1]), parse_numbers(found[2]))) if found else None


def _from_launch_file(text: str, source: str) -> CameraMount | None:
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
    return CameraMount(pose, on_wrist, parent.strip("/"), child.strip("/"))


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
        xyz, rotation = parse_numbers(numbers[:3]), parse_numbers(numbers[3:])
        return pose_from(xyz, rotation) if len(rotation) == 4 else pose_from_rpy(xyz, rotation[::-1]), parent, child
    flags = {flag.removeprefix("--"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    for flag in flags:
        if flag not in _PUBLISHER_FLAGS:
            raise RosRlError(f"{source}: {unknown_name_error('argument', flag, _PUBLISHER_FLAGS)}")
    values = [float(flags.get(flag, 1.0 if flag == "qw" else 0.0)) for flag in _PUBLISHER_NUMBER_FLAGS]
    has_quaternion = any(flag.startswith("q") for flag in flags)
    pose = pose_from(values[:3], values[3:7]) if has_quaternion else pose_from_rpy(values[:3], values[7:])
    return pose, flags["frame-id"], flags["child-frame-id"]


def _from_mapping(text: str, source: str) -> CameraMount | None:
    """Read easy_handeye's and easy_handeye2's files, a Pose or Transform message, and the like."""
    document = parse_document(text, source)
    poses = list(find_all(document, lambda fields: _pose_from_fields(fields, source)))
    if not poses:
        return None
    if any(not np.array_equal(pose, poses[0]) for pose in poses):
        raise RosRlError(f"{source} holds several poses. Keep only the camera's, in a copy of the file.")
    metadata = document | document.get("header", {}) | document.get("parameters", {})
    on_hand = str(metadata.get("eyeonhand")).lower() in ("true", "yes", "1")
    calibration_type = re.sub(r"\W", "_", str(metadata.get("calibrationtype", "")).strip().lower())
    if calibration_type and calibration_type not in _ON_WRIST_BY_CALIBRATION_TYPE:
        raise RosRlError(
            f"{source}: {unknown_name_error('calibration_type', calibration_type, _ON_WRIST_BY_CALIBRATION_TYPE)}"
        )
    on_wrist = _ON_WRIST_BY_CALIBRATION_TYPE.get(calibration_type, on_hand)
    parent = first_value(metadata, "roboteffectorframe" if on_wrist else "robotbaseframe", "frameid", default="").strip(
        " /"
    )
    camera = first_value(metadata, "trackingbaseframe", "childframeid", default="").strip(" /")
    return CameraMount(
        poses[0], on_wrist or bool("frameid" in metadata and _WRIST_FRAME.search(parent)), parent, camera
    )


def _pose_from_fields(fields: Fields, source: str) -> Array | None:
    def vector(value: Any, axes: str, prefix: str = "") -> list[float]:
        has_named_axes = isinstance(value, dict) and "data" not in value
        return [float(value[prefix + axis]) for axis in axes] if has_named_axes else parse_numbers(value)

    if "qw" in fields and "x" in fields:
        return pose_from(vector(fields, "xyz"), vector(fields, "xyzw", "q"))
    translation = first_value(fields, "translation", "position", "translationxyz", "xyz")
    rotation_key = next(
        (key for key in fields if re.fullmatch("(rotation|orientation|quat(ernion)?)([xyzw]{4})?", key)), ""
    )
    if translation is not None and rotation_key:
        xyz, rotation = vector(translation, "xyz"), vector(fields[rotation_key], "xyzw")
        if len(rotation) == 9:
            return _from_matrix(np.column_stack([np.reshape(rotation, (3, 3)), xyz]).ravel().tolist(), source)
        listed_scalar_first = rotation_key.endswith("wxyz") and not isinstance(fields[rotation_key], dict)
        return pose_from(xyz, np.roll(rotation, -1 if listed_scalar_first else 0).tolist())
    matrices = [value for value in fields.values() if isinstance(value, list) and list(np.shape(value[:1])) == [1, 4]]
    matrix = first_value(
        fields, "matrix", "pose", "transform", "transformation", default=matrices[0] if len(matrices) == 1 else None
    )
    if isinstance(matrix, list) or (isinstance(matrix, dict) and "data" in matrix):
        return _from_matrix(parse_numbers(matrix), source)
    return None


# They are tried in this order. Each returns None for a text in another format.
_PARSERS: tuple[Callable[[str, str], CameraMount | None], ...] = (
    _from_launch_file,
    _from_tf_echo,
    _from_table,
    _from_mapping,
)
