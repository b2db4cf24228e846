"""A camera's streams as drivers really send them give the heightmap of the clean stream, live and from a bag."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import ros_rl.srv as srv
from bag_tools import COLOR, DEPTH, EPOCH_S, write_mcap, write_ros1
from fake_camera import FakeCamera
from geometry_msgs.msg import Transform, Vector3
from hypothesis import given
from hypothesis import strategies as st
from messages import camera_info, header, image, millimetres, tf
from scenes import CAMERA, assert_shows_box, view_of_box
from sensor_msgs.msg import Image
from std_msgs.msg import Float32
from tf2_msgs.msg import TFMessage

from ros_rl.conversions.pairing import FramePairer
from ros_rl.core.frames import Intrinsics
from ros_rl.core.poses import pose_from_rpy
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import from_message
from ros_rl.store.heightmap_file import read_heightmap

LENS = Intrinsics(320, 240, 400.0, 400.0, 160.0, 120.0)
DEPTH_M, RGB = view_of_box(LENS)
DEPTH_MM = millimetres(DEPTH_M)
COLOR_FRAME, DEPTH_FRAME = "camera_color_optical_frame", "camera_depth_optical_frame"
COLOR_FROM_DEPTH = pose_from_rpy((0.06, 0, 0))
COLOR_POSE = CAMERA @ np.linalg.inv(COLOR_FROM_DEPTH)  # The depth camera is the one that sees `view_of_box`.
MOUNT = ("/tf_static", 0.0, tf("base_link", COLOR_FRAME, CAMERA))
EXTRINSICS = ("/tf_static", 0.0, tf(COLOR_FRAME, DEPTH_FRAME, COLOR_FROM_DEPTH))


def assert_has_box_heights(heightmap):
    assert_shows_box(replace(heightmap, color=np.zeros_like(heightmap.color)), colored=False)


def streams(depth_of, has_color, count=45, depth_frame=COLOR_FRAME, encoding="16UC1", color_delay_s=0.01):
    """Thirty frames a second, in the order of their arrival."""
    messages = []
    for at in range(count):
        time_s, stamp_s = at / 30, EPOCH_S + at / 30
        messages += [
            (f"{DEPTH}/camera_info", time_s, camera_info(LENS)),
            (f"{DEPTH}/image_raw", time_s, image(depth_of(at), encoding, stamp_s=stamp_s, frame=depth_frame)),
        ]
        messages += [
            (f"{COLOR}/camera_info", time_s, camera_info(LENS)),
            (f"{COLOR}/image_raw", time_s + color_delay_s, image(RGB, "rgb8", stamp_s=stamp_s, frame=COLOR_FRAME)),
        ] * has_color(at)
    return sorted(messages, key=lambda message: message[1])


@pytest.fixture
def preview(cli, tmp_path):
    def run(bag, *arguments, every_s=0.3):
        bag = write_mcap(tmp_path / "bag.mcap", bag) if isinstance(bag, list) else bag
        options = "--out", tmp_path / "out", "--task", "clear", "--policy", "heuristic", "--every", every_s, "--json"
        status, out, err = cli("bag", "preview", bag, *options, *arguments)
        assert status == 0, err
        frames = json.loads(out)["frames"]
        return {each["time"]: read_heightmap(tmp_path / "out" / f"{at:05d}.npz") for at, each in enumerate(frames)}

    return run


@pytest.fixture
def matrix(tmp_path):
    np.savetxt(tmp_path / "pose.txt", COLOR_POSE)
    return tmp_path / "pose.txt"


@pytest.mark.parametrize("color_delay_s", [0.01, 0.3])
def test_only_the_depth_of_a_colour_images_own_stamp_is_paired_with_it(preview, color_delay_s):
    flickering = streams(lambda at: DEPTH_MM - 40 * bool(at % 5), lambda at: at % 5 == 0, color_delay_s=color_delay_s)
    heightmaps = preview([MOUNT, *flickering], every_s=0)
    assert len(heightmaps) == 9
    for heightmap in heightmaps.values():
        assert_shows_box(heightmap)


def test_depth_goes_on_alone_when_colour_stops(preview):
    heightmaps = preview([MOUNT, *streams(lambda at: DEPTH_MM - 100 * (at > 15), lambda at: at <= 15)], every_s=0.2)
    assert [bool(np.nanmedian(each.height_m) > 0.05) for each in heightmaps.values()] == [False] * 3 + [True] * 5
    assert [bool(each.color.any()) for each in heightmaps.values()] == [True] * 3 + [False] * 5


@pytest.mark.parametrize("has_color", [lambda at: at % 8 == 0, lambda at: at == 44, lambda at: False])
def test_a_missing_colour_image_does_not_move_the_camera(preview, matrix, has_color):
    bag = [EXTRINSICS, *streams(lambda at: DEPTH_MM, has_color, depth_frame=DEPTH_FRAME)]
    clean = preview(
        [EXTRINSICS, *streams(lambda at: DEPTH_MM, lambda at: True, 1, DEPTH_FRAME)], "--calibration", matrix
    )
    assert_has_box_heights(clean[0])
    heightmaps = preview(bag, "--calibration", matrix)
    assert len(heightmaps) >= 3
    for heightmap in heightmaps.values():
        np.testing.assert_array_equal(heightmap.height_m, clean[0].height_m)


def test_a_missing_colour_image_does_not_move_the_camera_on_the_graph(graph, matrix):
    graph.start("heightmap", camera__pose=str(matrix), camera__timeout_s=60)
    graph.node.create_publisher(TFMessage, "tf_static", latched()).publish(EXTRINSICS[2])
    camera = FakeCamera(graph, DEPTH_MM, None, LENS, None, frames=(DEPTH_FRAME, COLOR_FRAME))
    for rgb in (None, RGB, None):
        camera.rgb = rgb
        assert_has_box_heights(from_message(graph.call(srv.Observe, "heightmap/observe").heightmap))


@given(st.integers(0, 6), st.integers(0, 6), st.integers(0, 4), st.integers(0, 4), st.integers(1, 5))
def test_live_pairs_have_the_same_stamp_whatever_the_order_of_arrival(
    depth_from, color_from, depth_lag, color_lag, step
):
    arrivals = [(at + depth_lag, "depth", at) for at in range(depth_from, 40)]
    arrivals += [(at + color_lag, "color", at) for at in range(color_from, 40) if at % step == 0]
    pairer, pairs = FramePairer(0.0, 0.035), []
    for _, stream, at in sorted(arrivals):
        pairer.add(stream, Image(header=header(100 + at / 30)))
        pairs += filter(None, [pairer.pair()])
    assert pairs
    assert all(depth.header.stamp == color.header.stamp for depth, color in pairs)


def test_a_static_transform_holds_from_the_bags_start(preview):
    heightmaps = preview([*streams(lambda at: DEPTH_MM, lambda at: True), ("/tf_static", 9.0, MOUNT[2])])
    assert len(heightmaps) == 5
    assert_shows_box(heightmaps[0])


def test_float_depth_in_millimetres_is_recognised_and_the_advice_for_another_unit_works(cli, preview, tmp_path):
    def bag(per_metre):
        return [MOUNT, *streams(lambda at: DEPTH_M.astype("f4") * per_metre, lambda at: True, 1, encoding="32FC1")]

    assert_shows_box(preview(bag(1000))[0])
    status, _, err = cli("bag", "preview", write_mcap(tmp_path / "b.mcap", bag(10_000)), "--out", tmp_path / "out")
    value, name = re.search(r"depth scale of (\S+) instead.* set (\S+) to it", err).groups()
    assert status == 2
    assert_shows_box(preview(tmp_path / "b.mcap", "--set", f"{name}={value}")[0])


def test_a_realsense_viewer_recording_needs_only_the_pose(preview, tmp_path, matrix):
    depth, color = "/device_0/sensor_0/Depth_0", "/device_0/sensor_1/Color_0"
    info = camera_info(LENS, d=[1e-4, 0.0, 0.0, 0.0, 0.0])
    info.distortion_model = "Inverse Brown Conrady"
    messages = [
        ("/device_0/sensor_0/option/Depth_Units/value", 0.0, Float32(data=0.00025)),
        (f"{depth}/info/camera_info", 0.0, info),
        (f"{color}/info/camera_info", 0.0, info),
        (f"{depth}/tf/0", 0.0, Transform()),
        (f"{color}/tf/0", 0.0, Transform(translation=Vector3(x=0.06))),
        (f"{depth}/image/data", 0.1, image(DEPTH_MM * 4, "mono16", stamp_s=5.0, frame="0")),
        (f"{color}/image/data", 0.1, image(RGB, "rgb8", stamp_s=5.004, frame="0")),
    ]
    (heightmap,) = preview(write_ros1(tmp_path / "viewer.bag", messages), "--calibration", matrix).values()
    assert_has_box_heights(heightmap)
    assert heightmap.color.any()
