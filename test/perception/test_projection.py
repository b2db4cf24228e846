from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import CAMERA, LENS, WORKSPACE, assert_shows_box, frame_of_box, plain_projection, view_of_box
from transforms3d.quaternions import quat2mat

from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.poses import inverse, look_at_pose, pose_from
from ros_rl.perception.projection import project

SMALL = Intrinsics(80, 60, 77.0, 79.0, 41.0, 29.0)


@given(st.integers(0, 10**6))
def test_projection_agrees_with_sorting_the_cloud(seed):
    rng = np.random.default_rng(seed)
    pose = look_at_pose(rng.uniform((0.2, -0.3, 0.6), (0.8, 0.3, 0.9)), np.array([0.5, 0, 0]), np.array([0.3, 1, 0]))
    depth = view_of_box(SMALL, pose)[0] - rng.uniform(0, 0.4, (60, 80)).astype(np.float32)
    workspace = replace(WORKSPACE, resolution_m=0.016, y_max_m=0.096)
    height = project(Frame(View(depth, SMALL, pose)), workspace).height_m
    expected = plain_projection(depth, [[77, 0, 41], [0, 79, 29], [0, 0, 1]], pose, workspace.bounds_m, 0.016)
    assert np.isclose(height, expected, atol=1e-5, equal_nan=True).mean() > 0.99  # rounding moves a point on an edge


@given(st.tuples(*[st.floats(-1, 1)] * 4).filter(lambda q: np.linalg.norm(q) > 0.1))
def test_quaternions_are_xyzw_as_in_tf_transformations(quaternion):
    x, y, z, w = np.array(quaternion) / np.linalg.norm(quaternion)
    pose = pose_from([1, 2, 3], [x, y, z, w])
    np.testing.assert_allclose(pose[:3, :3], quat2mat([w, x, y, z]), atol=1e-12)
    np.testing.assert_allclose(inverse(pose) @ pose, np.eye(4), atol=1e-12)


@pytest.mark.parametrize(
    "lens", [LENS, Intrinsics(1280, 720, 920, 920, 640, 360), Intrinsics(848, 480, 610, 610, 420, 243)]
)
def test_any_image_size_and_an_oblong_workspace(lens):
    heightmap = project(frame_of_box(lens), replace(WORKSPACE, y_min_m=-0.1))
    assert heightmap.height_m.shape == (162, 224)
    assert_shows_box(heightmap)


def test_what_the_box_hides_is_marked_unseen():
    heightmap = project(frame_of_box(), WORKSPACE)
    assert np.isnan(heightmap.height_m[WORKSPACE.pixel_at(0.52, 0.08)])
    assert heightmap.height_m[WORKSPACE.pixel_at(0.60, 0.08)] < 0.001


@pytest.mark.parametrize("model", ["plumb_bob", "equidistant"])
def test_lens_distortion_is_undone(model):
    v, u = np.mgrid[:480, :640]
    seen = np.stack([(u - 150) / 618.62, (v - 100) / 618.62], axis=-1)  # off centre, where distortion is strong
    radius = np.maximum(np.linalg.norm(seen, axis=-1, keepdims=True), 1e-9)
    true = radius
    for _ in range(40):
        true = radius / (1 + 0.8 * true**2)
    true = np.tan(true) if model == "equidistant" else true
    rays = np.dstack([seen * true / radius, np.ones(u.shape)])
    pose = look_at_pose(np.array([0.7, 0, 0.7]), np.array([0.42, -0.14, 0]), np.array([0, 1.0, 0]))
    plain = replace(LENS, cx=150.0, cy=100.0)
    lens = replace(plain, distortion=(0.8, 0, 0, 0), distortion_model=model)
    assert_shows_box(project(frame_of_box(lens, pose, rays), WORKSPACE))
    with pytest.raises(AssertionError):
        assert_shows_box(project(frame_of_box(plain, pose, rays), WORKSPACE))


def test_colour_from_another_camera_is_registered_to_the_depth():
    lens, pose = Intrinsics(848, 480, 500, 500, 424, 240), CAMERA @ pose_from([0.08, 0, 0], [0, 0, 0, 1])
    assert_shows_box(project(replace(frame_of_box(), color=frame_of_box(lens, pose).color), WORKSPACE))


def test_depth_without_colour_gives_heights_alone():
    assert_shows_box(project(replace(frame_of_box(), color=None), WORKSPACE), colored=False)


def test_a_background_levels_a_table_that_is_not_where_the_workspace_says():
    workspace, frame = replace(WORKSPACE, z_min_m=-0.2), frame_of_box()
    v, u = np.mgrid[:480, :640]
    down = np.stack([(u - 320) / 618.62, (v - 240) / 618.62, np.ones(u.shape)], axis=-1) @ CAMERA[2, :3]
    empty = project(Frame(View((-CAMERA[2, 3] / down).astype(np.float32), LENS, CAMERA)), workspace)
    heightmap = project(frame, workspace, empty)
    assert_shows_box(heightmap)
    assert heightmap.surface_z_m(0.56, 0.08) == pytest.approx(0.05, abs=0.001)
    with pytest.raises(RosRlError, match="Project the empty table again"):
        project(frame, WORKSPACE, empty)


@pytest.mark.parametrize(
    ("depth_factor", "pose", "message"),
    [
        (10, CAMERA, "depth scale of 0.0001 instead of 0.001"),
        (0.1, CAMERA, "depth scale of 0.01 instead"),
        (1000, CAMERA, "depth scale of 1e-06"),
        (1, inverse(CAMERA), "inverse"),
        (1, CAMERA * np.array([1, 1, 1, 1000]), "millimetres"),
        (1, pose_from([0, 0, 5], [0, 0, 0, 1]), "Check the workspace"),
        (np.nan, CAMERA, "no reading"),
    ],
)
def test_a_workspace_out_of_view_is_explained(depth_factor, pose, message):
    frame = Frame(View(view_of_box()[0] * np.float32(depth_factor), LENS, pose), None, 0.001)
    with pytest.raises(RosRlError, match=message):
        project(frame, WORKSPACE)
