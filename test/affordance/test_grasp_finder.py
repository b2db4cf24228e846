"""Ranked grasps for a caller that moves its own arm: by the command, in Python, and from a point cloud."""

import itertools
import json
import math

import numpy as np
import pytest
from messages import point_cloud
from PIL import Image
from scenes import BOX, CAMERA, LENS, assert_shows_box, cell_of_scene, frame_of_box, table, view_of_box
from scipy.spatial.transform import Rotation

import ros_rl
from ros_rl.bench.grasps import calibration_error
from ros_rl.conversions.clouds import read_cloud
from ros_rl.core.poses import BODY_FROM_OPTICAL, inverse
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import project
from ros_rl.store.heightmap_file import write_heightmap

TOWERS = (0.4, -0.1, 0.05), (0.6, 0.1, 0.04), (0.45, 0.12, 0.03)
MATRIX = [[LENS.fx, 0, LENS.cx], [0, LENS.fy, LENS.cy], [0, 0, 1]]


@pytest.fixture
def grasps(cli, tmp_path):
    write_heightmap(tmp_path / "table.npz", table(*TOWERS))

    def run(*words):
        status, out, err = cli("grasps", tmp_path / "table.npz", "--json", *words)
        return json.loads(out)["grasps"] if status == 0 else err

    return run


def test_the_grasps_are_distinct_ranked_repeatable_and_point_down(grasps):
    found = grasps("--top", 6)
    assert (len(found), found) == (6, grasps("--top", 6))
    assert [each["score"] for each in found] == sorted((each["score"] for each in found), reverse=True)
    for a, b in itertools.combinations(found, 2):
        assert math.dist(a["position"][:2], b["position"][:2]) >= 0.02 or abs(math.sin(a["yaw"] - b["yaw"])) > 0.6
    for each in found:
        x_axis, _, z_axis = Rotation.from_quat(each["orientation"]).as_matrix().T
        np.testing.assert_allclose(
            [x_axis, z_axis], [[math.cos(each["yaw"]), math.sin(each["yaw"]), 0], [0, 0, -1]], atol=1e-6
        )
        assert any(
            math.dist(each["position"][:2], tower[:2]) < 0.025 and each["position"][2] < tower[2] for tower in TOWERS
        )
        assert 0.05 < each["width_m"] <= 0.0841


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16", "labels"])
def test_a_mask_in_any_image_mode_limits_them_to_one_object(grasps, tmp_path, mode):
    pixels = (table(TOWERS[2]).height_m > 0).astype(np.uint8)
    image = Image.fromarray(
        pixels if mode == "labels" else pixels.astype(np.uint16) if mode == "I;16" else 255 * pixels
    )
    (image if mode in ("labels", "I;16") else image.convert(mode)).save(tmp_path / "mask.png")
    found = grasps("--mask", tmp_path / "mask.png")
    assert len(found) >= 2
    assert all(math.dist(each["position"][:2], TOWERS[2][:2]) < 0.025 for each in found)


def test_bad_requests_name_their_cause(grasps, tmp_path):
    Image.new("L", (640, 480)).save(tmp_path / "mask.png")
    assert "The mask is 640 x 480, but the heightmap is 224 x 224" in grasps("--mask", tmp_path / "mask.png")
    assert "is not an image" in grasps("--mask", tmp_path / "table.npz")
    assert "Ask for 1 to 100" in grasps("--top", 0)
    assert "gives no grasps with a width" in grasps("--policy", "bundled:clear")
    Image.new("L", (224, 224)).save(tmp_path / "mask.png")
    assert grasps("--mask", tmp_path / "mask.png") == []


def test_an_object_outside_the_mask_is_still_an_obstacle_and_the_grasp_works():
    cube, wall = {"box": [0.04] * 3, "at": [0.5, 0]}, {"box": [0.1, 0.04, 0.04], "at": [0.5, 0.042], "fixed": True}
    world, cell = cell_of_scene(cube, wall)
    heightmap = cell.observe()
    found = ros_rl.find_grasps(heightmap, mask=table((0.5, 0, 0.04), edge_m=0.04).height_m)
    assert all(abs(math.sin(each.yaw_rad)) < 0.6 and each.position_m[1] < 0.015 for each in found)
    assert cell.execute(found[0].action(heightmap), heightmap, False).grasped
    assert world.block_positions_m[0, 2] > 0.1


def test_arrays_become_grasps_and_a_mask_may_be_on_the_camera_image():
    depth_m, rgb = view_of_box()
    frame = ros_rl.make_frame(np.rint(depth_m * 1000).astype(np.uint16), MATRIX, CAMERA, rgb, depth_scale_m=0.001)
    on_box = rgb[..., 0] > 150
    assert math.dist(ros_rl.find_grasps(frame, mask=on_box)[0].position_m[:2], BOX[:2]) < 0.015
    assert ros_rl.find_grasps(frame, mask=np.roll(on_box, 150, axis=1)) == []
    with pytest.raises(ros_rl.RosRlError, match="depth_scale_m"):
        ros_rl.make_frame(np.ones((480, 640), np.uint16), MATRIX, CAMERA)


@pytest.mark.parametrize("cloud_from_optical", [np.eye(4), BODY_FROM_OPTICAL])
def test_an_organised_cloud_gives_the_heightmap_of_its_images(cloud_from_optical):
    depth_m, rgb = view_of_box()
    depth_m[:40] = np.nan
    frame = read_cloud(point_cloud(depth_m, rgb, LENS, cloud_from_optical), CAMERA @ inverse(cloud_from_optical))
    assert_shows_box(heightmap := project(frame, Workspace()))
    assert np.nanmedian(np.abs(heightmap.height_m - project(frame_of_box(), Workspace()).height_m)) < 1e-5


def test_a_cloud_that_is_unordered_or_not_at_the_camera_is_refused():
    cloud = point_cloud(*view_of_box(), LENS, CAMERA)
    with pytest.raises(ros_rl.RosRlError, match="camera's own frame"):
        read_cloud(cloud, np.eye(4))
    cloud.height, cloud.width = 1, cloud.height * cloud.width
    with pytest.raises(ros_rl.RosRlError, match="not organised"):
        read_cloud(cloud, np.eye(4))


def test_the_calibration_error_weighs_each_bin_by_its_grasps():
    scores, successes = np.array([0.95] * 8 + [0.25] * 2), np.array([1] * 6 + [0] * 4)
    assert calibration_error(scores, successes)[0] == pytest.approx(0.8 * 0.2 + 0.2 * 0.25)


def test_of_equally_certain_grasps_the_one_near_a_bars_middle_comes_first():
    bar = table(*((0.5, y_m, 0.04) for y_m in np.linspace(-0.04, 0.04, 9)), edge_m=0.04)
    assert abs(ros_rl.find_grasps(bar)[0].position_m[1]) < 0.02
