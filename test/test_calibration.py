import numpy as np
import pytest

from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics
from ros_rl.store.calibration import read_intrinsics, read_pose

LENS = Intrinsics(640, 480, 619.5, 618.25, 314.5, 238.75)
MATRIX = "619.5 0 314.5\n0 618.25 238.75\n0 0 1\n"
POSE = "0 -1 0 0.5\n1 0 0 0.25\n0 0 1 1\n0 0 0 1\n"
HANDEYE = """
parameters: {name: cell, calibration_type: eye_on_base, robot_base_frame: base_link}
transform:
  translation: {x: .5, y: 25e-2, z: 1}
  rotation: {x: 0, y: 0, z: 0.70710678, w: 0.70710678}
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "text",
    [
        MATRIX,
        *(MATRIX.replace(" ", separator) for separator in ("\t", ",", ", ", ";")),
        MATRIX.replace(" ", ";").replace(".", ","),
        MATRIX.replace("\n", "\t\r\n"),
        "\ufeff# from the calibration of 3 May\n" + MATRIX + "\n\n",
        "Camera matrix\n" + MATRIX,
        "[[619.5, 0, 314.5],\n [0, 6.1825e+02, 238.75],\n [0, 0, 1.]]",
        "image_width: 640\nimage_height: 480\ncamera_matrix:\n  data: [619.5, 0, 314.5, 0., 618.25, 238.75, 0, 0, 1]",
    ],
)
def test_intrinsics_in_any_ordinary_form(saved, text):
    assert read_intrinsics(saved(text), 640, 480) == LENS


def test_a_pose_as_a_matrix_or_from_easy_handeye2(saved):
    matrix, _ = read_pose(saved(POSE))
    pose, frame = read_pose(saved(HANDEYE))
    np.testing.assert_allclose(pose, matrix, atol=1e-7)
    assert frame == "base_link"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POSE.replace("-1", "-2"), "scales or shears"),
        (POSE.replace("-1", "1"), "mirrors"),
        (POSE.replace("0.5", "nan"), "NaN"),
        ("0 1 0 0\n-1 0 0 0\n0 0 1 0\n0.5 0.25 1 1", "transposed"),
        (MATRIX, "4 rows of 4"),
        ("", "4 rows of 4"),
        (HANDEYE.replace("w: 0.70710678", "w: 2"), "not rigid"),
        (HANDEYE.replace("eye_on_base", "eye_in_hand"), "on the wrist"),
        (HANDEYE.replace("eye_on_base", "Eye-in-hand"), "on the wrist"),
        (HANDEYE.replace("eye_on_base", "eye_in_hnad"), "Did you mean 'eye_in_hand'"),
        (HANDEYE.replace("rotation", "orientation"), "needs transform"),
    ],
)
def test_bad_poses_are_refused_saying_why(saved, text, message):
    with pytest.raises(RosRlError, match=message):
        read_pose(saved(text))


def test_intrinsics_for_another_size_or_of_zeros_are_refused(saved):
    with pytest.raises(RosRlError, match="for this size"):
        read_intrinsics(saved(MATRIX), 1280, 720)
    with pytest.raises(RosRlError, match="not calibrated"):
        read_intrinsics(saved("0 0 0\n" * 3), 640, 480)


def test_real_calibration_files(shared_data):
    real = shared_data / "good_robot" / "real"
    assert read_intrinsics(real / "rgb_PS1080_PrimeSense.yaml", 640, 480).distortion[0] == 0.019236
    assert read_intrinsics(real / "depth_PS1080_PrimeSense.yaml", 640, 480).fx == pytest.approx(526.14078)
    for path in (real / "robot_base_to_camera_pose.txt", shared_data / "vpg" / "real" / "camera_pose.txt"):
        np.testing.assert_array_equal(read_pose(path)[0], np.loadtxt(path))
