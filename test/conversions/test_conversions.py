import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from messages import camera_info, compressed, header, image, tf
from scenes import LENS
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest

from ros_rl.conversions.images import read_color, read_depth, read_intrinsics
from ros_rl.conversions.pairing import FramePairer
from ros_rl.conversions.rvl import decode_rvl
from ros_rl.conversions.stamps import seconds
from ros_rl.conversions.topics import canonical_action, list_controllers_service, trajectory_actions
from ros_rl.conversions.transforms import TransformTree
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics
from ros_rl.core.poses import pose_from
from ros_rl.core.settings import Settings

MM = np.array([[0, 500, 1000], [750, 0, 1300]], np.uint16)
METRES = np.where(MM, MM / 1000, np.nan).astype(np.float32)
RGB = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 10
RGBA = np.dstack([RGB, np.full((2, 3), 255, np.uint8)])
A, B = 10100.0, 1 - 10100.0 / 10
INVERSE = np.where(MM, np.rint(A / np.nan_to_num(METRES, nan=1) + B), 0).astype(np.uint16)


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def rvl(pixels):
    numbers, previous, rest = [], 0, [int(pixel) for pixel in pixels]
    while rest:
        empty = next((at for at, pixel in enumerate(rest) if pixel), len(rest))
        end = next((at for at in range(empty, len(rest)) if not rest[at]), len(rest))
        numbers += [empty, end - empty]
        for pixel in rest[empty:end]:
            numbers.append(2 * (pixel - previous) if pixel >= previous else 2 * (previous - pixel) - 1)
            previous = pixel
        rest = rest[end:]
    digits = ""
    for number in numbers:
        *low, high = f"{number:o}"[::-1]
        digits += "".join(f"{int(digit) + 8:x}" for digit in low) + high
    return b"".join(struct.pack("<I", int(digits[at : at + 8].ljust(8, "0"), 16)) for at in range(0, len(digits), 8))


DEPTH_FORMS = {
    "16UC1": image(MM, "16UC1"),
    "mono16": image(MM, "mono16"),
    "saturated": image(np.where(MM, MM, 65535).astype(np.uint16), "16UC1"),
    "padded": image(MM, "16UC1", padding=3),
    "big-endian": image(MM, "16UC1", big_endian=True),
    "32FC1": image(METRES, "32FC1", padding=4, big_endian=True),
    **{f"32FC1 {none}": image(np.nan_to_num(METRES, nan=none), "32FC1") for none in (0, np.inf, -np.inf)},
    "png": compressed("16UC1; compressedDepth png", b"\xff" * 12 + png(MM)),
    "humble png": compressed("16UC1; compressedDepth", bytes(12) + png(MM)),
    "float png": compressed("32FC1; compressedDepth png", struct.pack("<iff", 0, A, B) + png(INVERSE)),
    "rvl": compressed("16UC1; compressedDepth rvl", bytes(12) + struct.pack("<II", 3, 2) + rvl(MM.flat)),
    "float rvl": compressed("32FC1; compressedDepth rvl", struct.pack("<iffII", 0, A, B, 3, 2) + rvl(INVERSE.flat)),
}
COLOR_FORMS = {
    "rgb8": image(RGB, "rgb8", padding=2),
    "bgr8": image(RGB[..., ::-1], "bgr8"),
    "rgba8": image(RGBA, "rgba8"),
    "bgra8": image(RGBA[..., [2, 1, 0, 3]], "bgra8"),
    "compressed": compressed("rgb8; png compressed bgr8", png(RGB[..., ::-1].copy())),
}


@pytest.mark.parametrize("form", DEPTH_FORMS)
def test_every_form_of_depth_gives_the_same_metres(form):
    np.testing.assert_allclose(read_depth(DEPTH_FORMS[form], Settings().camera)[0], METRES, atol=1e-4)


@pytest.mark.parametrize("form", COLOR_FORMS)
def test_every_form_of_colour_gives_the_same_rgb(form):
    np.testing.assert_array_equal(read_color(COLOR_FORMS[form]), RGB)


def test_mono_is_grey():
    np.testing.assert_array_equal(read_color(image(RGB[..., 0], "mono8")), RGB[..., [0, 0, 0]])


def test_cv_bridge_reads_the_same_colours():
    bridge = pytest.importorskip("cv_bridge", reason="cv_bridge comes only with a ROS installation").CvBridge()
    for form in ("bgr8", "rgba8", "bgra8"):
        np.testing.assert_array_equal(read_color(COLOR_FORMS[form]), bridge.imgmsg_to_cv2(COLOR_FORMS[form], "rgb8"))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (image(MM.astype(np.uint8), "mono8"), "8-bit"),
        (image(RGB, "rgb8"), "carries colour"),
        (image(MM, ""), "no encoding"),
        (image(MM.astype(np.uint8), "16UC1"), "Check the camera's driver"),
        (Image(encoding="16UC1", width=60000, height=60000), "must have 1 to"),
        (compressed("16UC1; jpeg compressed mono8", cv2.imencode(".jpg", RGB)[1]), "JPEG"),
        (compressed("16UC1; compressedDepth png", bytes(12) + png(MM)[:-20]), "cut off"),
        (compressed("16UC1; compressedDepth rvl", bytes(12) + struct.pack("<II", 9, 9) + rvl(MM.flat)), "damaged"),
        (compressed("16UC1; compressedDepth rvl", b"abc"), "cut off"),
    ],
)
def test_what_cannot_be_depth_is_refused(message, expected):
    with pytest.raises(RosRlError, match=expected):
        read_depth(message, Settings().camera)


def test_rvl_reads_a_vector_worked_by_hand():
    assert decode_rvl(bytes.fromhex("20F38A22"), 4).tolist() == [0, 0, 1000, 1001]


@given(st.lists(st.one_of(st.just(0), st.integers(0, 65535)), min_size=1, max_size=60))
def test_rvl_round_trip(pixels):
    assert decode_rvl(rvl(pixels), len(pixels)).tolist() == pixels


def test_intrinsics_follow_binning_and_the_region_of_interest():
    roi = RegionOfInterest(x_offset=40, y_offset=20, width=400, height=300)
    intrinsics = read_intrinsics(camera_info(LENS, binning_x=2, binning_y=2, roi=roi))
    assert intrinsics == Intrinsics(200, 150, 309.31, 309.31, 140.0, 110.0)


def test_a_rectified_image_is_described_by_the_projection_matrix():
    info = camera_info(LENS, d=[0.1] * 5, p=[500.0, 0.0, 310.0, 0.0, 0.0, 501.0, 230.0, 0.0, 0.0, 0.0, 1.0, 0.0])
    assert read_intrinsics(info, rectified=True) == Intrinsics(640, 480, 500, 501, 310, 230)
    assert read_intrinsics(info).distortion == (0.1,) * 5


def test_a_camera_info_of_zeros_is_refused():
    with pytest.raises(RosRlError, match="not calibrated"):
        read_intrinsics(CameraInfo())


@given(st.sampled_from([-2, 0, 2]), st.floats(0.005, 0.03), st.sets(st.integers(0, 25), max_size=8))
def test_pairs_are_exposed_after_the_request_whatever_the_cameras_clock(clock_error_s, lag_s, dropped):
    pairer, frame = FramePairer(0.25, 0.035), 0
    while not (pair := pairer.pair()):
        stamp_s = 100 - 0.24 + frame / 30 + clock_error_s  # the first frames were exposed before the request at 100 s
        pairer.add("color", Image(header=header(stamp_s + lag_s)))
        if frame not in dropped:
            pairer.add("depth", Image(header=header(stamp_s)))
        frame += 1
    depth_s, color_s = (seconds(message.header.stamp) - clock_error_s for message in pair)
    assert min(depth_s, color_s) >= 100
    assert abs(depth_s - color_s) <= 0.035


def test_a_cameras_odometry_does_not_replace_its_static_mount():
    tree, mount = TransformTree(), np.eye(4)
    mount[:3, 3] = 0.9, 0, 0.7
    tree.add(tf("base_link", "zed_camera_link", mount), static=True)
    tree.add(tf("odom", "zed_camera_link", np.eye(4), 1.0), static=False)
    np.testing.assert_allclose(tree.lookup("base_link", "zed_camera_link", 1.0), mount)


def test_transforms_are_chained_and_interpolated_but_not_extrapolated():
    tree, identity = TransformTree(), [0, 0, 0, 1]
    tree.add(tf("world", "/base", pose_from([0, 0, 1], identity)), static=True)
    tree.add(tf("wrist", "camera", pose_from([1, 0, 0], identity)), static=True)
    tree.add(tf("world", "wrist", pose_from([0, 0, 4], [0, 0, 1, 0.01]), 12), static=False)
    tree.add(tf("world", "wrist", pose_from([0, 0, 2], identity), 10), static=False)
    np.testing.assert_allclose(tree.lookup("base", "camera", 11)[:3, 3], [0, 1, 2], atol=0.011)
    with pytest.raises(RosRlError, match=r"known from 10\.00 to 12\.00"):
        tree.lookup("base", "camera", 13)
    with pytest.raises(RosRlError, match=r"No transform joins 'lost'.*'base'"):
        tree.lookup("base", "lost", 11)


def test_the_scaled_controllers_action_also_stands_for_its_successor_in_the_same_namespace():
    scaled, plain = (f"/left/{name}joint_trajectory_controller/follow_joint_trajectory" for name in ("scaled_", ""))
    assert trajectory_actions(scaled) == [scaled, plain]
    assert trajectory_actions(plain) == [plain]
    assert canonical_action(plain) == canonical_action(scaled) == scaled
    assert list_controllers_service(plain) == "/left/controller_manager/list_controllers"
    assert list_controllers_service("arm/follow_joint_trajectory") == "controller_manager/list_controllers"
