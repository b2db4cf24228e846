"""Intrinsics and poses, in the forms in which other programs save them."""

import json

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from messages import camera_info
from scipy.spatial.transform import Rotation

from ros_rl.conversions import images
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_text
from ros_rl.core.frames import Intrinsics
from ros_rl.core.poses import BODY_FROM_OPTICAL, pose_from_rpy, quaternion_of
from ros_rl.perception.lens import undistort_pixels
from ros_rl.store.intrinsics_files import read_intrinsics
from ros_rl.store.pose_files import read_mount, read_pose

INTRINSICS = Intrinsics(640, 480, 619.5, 618.25, 314.5, 238.75)
K = np.array([[619.5, 0, 314.5], [0, 618.25, 238.75], [0, 0, 1]])
D = (0.125, -0.25, 0.001, 0.002, 0.0625)
K_FLAT = K.ravel().tolist()
SIZE = {"width": 640, "height": 480}
NAMED = {"fx": 619.5, "fy": 618.25, "cx": 314.5, "cy": 238.75}
MATRIX = "619.5 0 314.5\n0 618.25 238.75\n0 0 1\n"
ROI = dict.fromkeys(("x_offset", "y_offset", "height", "width"), 0)
CAMERA_INFO_ECHO = {
    "header": {"frame_id": "optical"},
    **SIZE,
    "distortion_model": "plumb_bob",
    "binning_x": 0,
    "roi": ROI,
}

RPY = (-2.6, 0.05, 1.5)
TRUE_POSE = pose_from_rpy((0.9, 0.05, 0.7), RPY)
XYZ, XYZW = TRUE_POSE[:3, 3].tolist(), quaternion_of(TRUE_POSE).tolist()
XYZ_QUATERNION = dict(zip(("x", "y", "z", "qx", "qy", "qz", "qw"), XYZ + XYZW, strict=True))
FRAMES = {"robot_base_frame": "base_link", "robot_effector_frame": "tool0", "tracking_base_frame": "optical"}
PUBLISHER_FLAGS = ["--frame-id", "base_link", "--child-frame-id", "optical"]
PUBLISHER_FLAGS += [word for name, value in XYZ_QUATERNION.items() for word in (f"--{name}", str(value))]
NODE = 'Node(package="tf2_ros", executable="static_transform_publisher", arguments={})'
PYTHON_LAUNCH = "from launch_ros.actions import Node\nraise SystemExit('It was run.')\n"
XML_LAUNCH = '<launch><!-- a comment --><node pkg="tf2_ros" {}="static_transform_publisher" args="{}"/></launch>'
POSE = "0 -1 0 0.5\n1 0 0 0.25\n0 0 1 1\n0 0 0 1\n"


def words(*values):
    return " ".join(map(str, values))


def rows(matrix):
    return "".join(words(*row) + "\n" for row in matrix.tolist())


def transform(pose=TRUE_POSE, names=("translation", "rotation")):
    parts = pose[:3, 3].tolist(), quaternion_of(pose).tolist()
    return {name: dict(zip("xyzw", part, strict=False)) for name, part in zip(names, parts, strict=True)}


def handeye2(pose=TRUE_POSE, **changes):
    parameters = {"calibration_type": "eye_on_base", **FRAMES, **changes}
    return yaml.safe_dump({"parameters": parameters, "transform": transform(pose)})


def file_storage(suffix):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("cameraMatrix", K)
    storage.write("distCoeffs", np.array([D]))
    return storage.releaseAndGetString()


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return save


@given(st.text(st.characters(exclude_categories=("Cs", "Cc"), exclude_characters="\ufeff\xa0"), max_size=40))
def test_text_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "file"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_bytes(f"# {text}".encode(encoding))
        assert read_text(path, "file") == f"# {text}"


@pytest.mark.parametrize(
    "text",
    [
        MATRIX,
        *(MATRIX.replace(" ", separator) for separator in ("\t", ",", ", ", ";")),
        MATRIX.replace(" ", ";").replace(".", ","),
        MATRIX.replace("\n", "\t\r\n"),
        "\ufeff# from the calibration of 3 May\n" + MATRIX + "\n\n",
        "Camera matrix:\n" + MATRIX,
        str(K),
        repr(K.astype(np.float32)),
        f"K = np.{K!r}",
        "[[619.5, 0, 314.5],\n [0, 6.1825e+02, 238.75],\n [0, 0, 1.]]",
        "image_width: 640\nimage_height: 480\ncamera_matrix:\n  data: [619.5, 0, 314.5, 0., 618.25, 238.75, 0, 0, 1]",
        json.dumps(SIZE | {"intrinsic_matrix": K.T.ravel().tolist()}, indent="\t"),
        json.dumps(NAMED),
        json.dumps(NAMED | {"ImageSize": [480, 640]}),
        json.dumps(SIZE | {"intrinsics": NAMED}),
        json.dumps({f"_{name}": value for name, value in (NAMED | SIZE | {"K": 0, "frame": "phoxi"}).items()}),
        json.dumps({"K": K.tolist()}, indent=1),
    ],
    ids=lambda text: text[:30],
)
def test_intrinsics_in_any_ordinary_form(saved, text):
    assert read_intrinsics(saved(text), 640, 480) == INTRINSICS


REALSENSE = SIZE | {"fx": 619.5, "fy": 618.25, "ppx": 314.5, "ppy": 238.75, "coeffs": D}


@pytest.mark.parametrize(
    "text",
    [
        (yaml.safe_dump(CAMERA_INFO_ECHO | {"d": D, "k": K_FLAT}) + "---\n") * 2,
        yaml.safe_dump(CAMERA_INFO_ECHO | {"D": D, "K": K_FLAT}, default_flow_style=None) + "---\n",
        "A message was lost!!!\n\ttotal count: 1---\n"
        + yaml.safe_dump(CAMERA_INFO_ECHO | {"d": D, "k": K_FLAT}, sort_keys=False),
        yaml.safe_dump(
            {"cam0": {"intrinsics": [*NAMED.values()], "distortion_model": "radtan", "distortion_coeffs": D}}
        ),
        *map(file_storage, (".yml", ".xml", ".json")),
        json.dumps(REALSENSE | {"model": "distortion.inverse_brown_conrady"}),
        json.dumps(REALSENSE | {"model": "Brown Conrady"}),
        json.dumps(NAMED | dict(zip(("k1", "k2", "p1", "p2", "k3"), D, strict=True))),
    ],
    ids=lambda text: text[:30],
)
def test_distortion_is_read_with_the_intrinsics(saved, text):
    assert read_intrinsics(saved(text), 640, 480) == Intrinsics(640, 480, 619.5, 618.25, 314.5, 238.75, D)


@pytest.mark.parametrize("name", ["fisheye", "Kannala Brandt4", "RS2_DISTORTION_KANNALA_BRANDT4", "equidistant"])
def test_a_fisheye_model_is_known_by_any_of_its_names(name):
    intrinsics = Intrinsics(640, 480, 300, 300, 320, 240, (0.1, 0.2, 0.3, 0.4, 0.0), name)
    assert (intrinsics.distortion_model, intrinsics.distortion) == ("equidistant", (0.1, 0.2, 0.3, 0.4))


def test_a_fisheye_without_coefficients_is_no_pinhole_and_a_stated_size_counts(saved):
    intrinsics = read_intrinsics(
        saved(json.dumps(NAMED | {"fisheye_model": 1, "D": [0] * 4, "resolution": [640, 512]})), 640, 480
    )
    assert (undistort_pixels(np.array([[314.5 + 619.5, 238.75]]), intrinsics)[0, 0], intrinsics.height) == (
        pytest.approx(np.tan(1)),
        512,
    )


def test_a_matrix_may_be_a_numpy_file(tmp_path):
    np.save(tmp_path / "K.npy", K)
    np.save(tmp_path / "T.npy", TRUE_POSE)
    assert read_intrinsics(tmp_path / "K.npy", 640, 480) == INTRINSICS
    np.testing.assert_array_equal(read_pose(tmp_path / "T.npy")[0], TRUE_POSE)


def test_an_echos_binning_and_region_of_interest_apply(saved):
    text = yaml.safe_dump(
        CAMERA_INFO_ECHO | {"k": K_FLAT, "binning_x": 2, "binning_y": 2, "roi": ROI | {"x_offset": 40, "width": 600}}
    )
    assert read_intrinsics(saved(text), 300, 240) == Intrinsics(300, 240, 309.75, 309.125, 137.25, 119.375)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATRIX.replace("314.5", "418.2"), "seems to be for 848 x 480"),
        (MATRIX.replace("238.75", "201"), "seems to be for 640 x 400"),
        (json.dumps(SIZE | NAMED | {"cx": 636, "cy": 365}), "seems to be for 1280 x 720"),
        (MATRIX.replace("238.75", "288"), "seems to be for 640 x 576"),
        (json.dumps({"K": K_FLAT, "RadialDistortion": [0.2, -0.4]}), "not read"),
        (rows(K.T), "transposed"),
        (yaml.safe_dump(CAMERA_INFO_ECHO | {"k": K.T.ravel().tolist()}), "transposed"),
        (json.dumps({"fx": 0.97, "fy": 1.29, "cx": 0.49, "cy": 0.5}), "in pixels"),
        (json.dumps({"color": NAMED, "depth": NAMED | {"fx": 385}}), "2 cameras"),
        (json.dumps(REALSENSE | {"model": "FTheta"}), "Unknown distortion model"),
        (json.dumps(NAMED)[:-5], "cut off"),
        ("0 0 0\n" * 3, "not calibrated"),
        (POSE, "3 rows of 3"),
    ],
    ids=lambda value: value[:30],
)
def test_intrinsics_that_cannot_belong_to_the_image_are_refused_with_the_cause(saved, text, message):
    with pytest.raises(RosRlError, match=message):
        read_intrinsics(saved(text), 640, 480)


def test_a_camera_info_gets_the_same_checks_and_an_off_centre_sensor_passes(saved):
    with pytest.raises(RosRlError, match="seems to be for 848 x 480"):
        images.read_intrinsics(camera_info(Intrinsics(640, 480, 600.0, 600.0, 424.0, 240.0)))
    assert read_intrinsics(saved("504 0 322\n0 504 341\n0 0 1"), 640, 576).cy == 341  # an Azure Kinect's depth camera


WITHOUT_FRAMES = [
    rows(TRUE_POSE),
    rows(TRUE_POSE[:3]),
    repr(TRUE_POSE * (1 + 1e-12) + [[1e-9, 0, 0, 0], [0] * 4, [0] * 4, [1e-12] * 4]),
    json.dumps({"camera_pose": TRUE_POSE.tolist()}),
    f"qx qy qz qw x y z\n{words(*XYZW, *XYZ)}",
    np.array2string(TRUE_POSE, precision=10),
    words(*XYZ, *XYZW),
    f"{XYZ}\n{XYZW}\n",
    f"x,y,z,qw,qx,qy,qz\n{','.join(map(str, XYZ + XYZW[3:] + XYZW[:3]))}",
    yaml.safe_dump(transform(names=("position", "orientation"))),
    yaml.safe_dump({"translation": XYZ, "quaternion": XYZW}),
    json.dumps({"extrinsics": {"translation": XYZ, "quaternion_wxyz": XYZW[3:] + XYZW[:3]}}),
    json.dumps({"rotation": TRUE_POSE[:3, :3].tolist(), "translation": XYZ}),
    json.dumps({"matrix": TRUE_POSE.tolist()}),
    f"At time 0.0\n- Translation: {XYZ}\n- Rotation: in Quaternion (xyzw) {XYZW}\n- Rotation: in RPY [1, 2, 3]",
]
WITH_FRAMES = [
    handeye2(),
    yaml.safe_dump({"parameters": {"eye_on_hand": False, **FRAMES}, "transformation": XYZ_QUATERNION}),
    yaml.safe_dump({"eye_on_hand": False, **FRAMES, "transformation": XYZ_QUATERNION}),
    yaml.safe_dump({"header": {"frame_id": "base_link"}, "child_frame_id": "optical", "transform": transform()}),
    PYTHON_LAUNCH + NODE.format(PUBLISHER_FLAGS),
    f"{PYTHON_LAUNCH}words = {PUBLISHER_FLAGS}\n{NODE.format('words')}",
    XML_LAUNCH.format("exec", words(*PUBLISHER_FLAGS)),
    XML_LAUNCH.format("type", words(*XYZ, *XYZW, "/base_link", "/optical")),
    XML_LAUNCH.format("type", words(*XYZ, *RPY[::-1], "base_link", "optical", 100)),
    yaml.safe_dump({"launch": [{"node": {"exec": "static_transform_publisher", "args": words(*PUBLISHER_FLAGS)}}]}),
    f"ros2 run tf2_ros static_transform_publisher {words(*PUBLISHER_FLAGS[:10])} \\\n"
    " --roll -2.6 --pitch 0.05 --yaw 1.5\n",
]


@pytest.mark.parametrize("text", WITHOUT_FRAMES + WITH_FRAMES, ids=lambda text: text[:30])
def test_a_pose_in_any_ordinary_form(saved, text):
    mount = read_mount(saved(text))
    np.testing.assert_allclose(mount.parent_from_camera, TRUE_POSE, atol=1e-7)
    frames = ("base_link", "optical") if text in WITH_FRAMES else ("", "")
    assert (mount.parent_frame, mount.camera_frame, mount.on_wrist) == (*frames, False)


@pytest.mark.parametrize(
    "text",
    [
        handeye2(calibration_type="Eye-in-hand"),
        yaml.safe_dump({"parameters": {"eye_on_hand": True, **FRAMES}, "transformation": XYZ_QUATERNION}),
        XML_LAUNCH.format("type", words(*XYZ, *XYZW, "tool0", "optical")),
    ],
    ids=lambda text: text[:30],
)
def test_an_eye_in_hand_pose_is_recognised(saved, text):
    assert (read_mount(saved(text)).on_wrist, read_mount(saved(text)).parent_frame) == (True, "tool0")
    with pytest.raises(RosRlError, match="on the wrist"):
        read_pose(saved(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POSE.replace("-1", "-2"), "scales or shears"),
        (POSE.replace("-1", "1"), "mirrors"),
        (POSE.replace("0.5", "nan"), "NaN"),
        ("0 1 0 0\n-1 0 0 0\n0 0 1 0\n0.5 0.25 1 1", "transposed"),
        (MATRIX, "4 rows of 4"),
        ("", "4 rows of 4"),
        (words(*XYZ, 0, 0, 0, 2), "not rigid"),
        (handeye2(calibration_type="eye_in_hnad"), "Did you mean 'eye_in_hand'"),
        (handeye2().replace("rotation", "turn"), "another form that is known"),
        (handeye2(TRUE_POSE @ BODY_FROM_OPTICAL.T, tracking_base_frame="camera_link"), "'camera_link', which is not"),
        (PYTHON_LAUNCH + NODE.format("[frame, *numbers]"), "never run"),
        (PYTHON_LAUNCH + "\n".join([NODE.format(PUBLISHER_FLAGS)] * 2), "2 transforms"),
        (json.dumps({"left": transform(), "right": transform(np.eye(4))}), "several poses"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_poses_are_refused_saying_why(saved, text, message):
    with pytest.raises(RosRlError, match=message):
        read_pose(saved(text))


def test_an_optical_frame_that_is_called_a_link_is_accepted(saved):
    pose, frame = read_pose(saved(handeye2(tracking_base_frame="camera_link")))
    assert (Rotation.from_matrix(pose[:3, :3]).as_euler("xyz"), frame) == (pytest.approx(RPY), "base_link")


def test_real_calibration_files(shared_data):
    real = shared_data / "good_robot" / "real"
    assert read_intrinsics(real / "rgb_PS1080_PrimeSense.yaml", 640, 480).distortion[0] == 0.019236
    assert read_intrinsics(real / "depth_PS1080_PrimeSense.yaml", 640, 480).fx == pytest.approx(526.14078)
    for path in (real / "robot_base_to_camera_pose.txt", shared_data / "vpg" / "real" / "camera_pose.txt"):
        np.testing.assert_array_equal(read_pose(path)[0], np.loadtxt(path))
