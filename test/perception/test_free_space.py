"""Unknown space counts as occupied, and a table counts as empty only once it has been seen to be."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import cell_of_scene, configured

from ros_rl.commissioning.coverage import check_camera_coverage
from ros_rl.core.errors import DisturbedError
from ros_rl.core.frames import Frame
from ros_rl.core.obstacles import UNBOUNDED_Z_M
from ros_rl.execution.clearance import collision_map_of
from ros_rl.execution.observation import observe
from ros_rl.tasks import make_task


def ceiling_at(heightmap, x_m, y_m, reach_m=0.002):
    return float(collision_map_of(heightmap).highest_near_z_m(np.array([[x_m, y_m]]), reach_m)[0])


@settings(max_examples=25)
@given(st.floats(0.4, 0.68), st.floats(-0.28, 0.2), st.floats(0.005, 0.08), st.floats(0.03, 0.25), st.booleans())
def test_the_ceiling_is_never_below_what_stands_there(x_m, y_m, width_m, height_m, gives_depth):
    post = {"box": [width_m, width_m, height_m], "at": [x_m, y_m], "fixed": True}
    _, cell = cell_of_scene(post | ({} if gives_depth else {"depth": "missing"}))
    try:
        heightmap = cell.observe()
    except DisturbedError:  # its outline reaches the edge of the image
        assert height_m > 0.15
        return
    corners_m = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1), (0, 0)]) * width_m / 2 + (x_m, y_m)
    assert min(ceiling_at(heightmap, *corner_m, 0.005) for corner_m in corners_m) > height_m - 0.005


def test_a_shadow_is_as_high_as_the_line_of_sight_until_a_second_camera_sees_into_it():
    tower = {"box": [0.05, 0.05, 0.2], "at": [0.55, 0.0]}
    one, two = (cell_of_scene(tower, **more)[1].observe() for more in ({}, {"camera2__preset": "realsense"}))
    assert ceiling_at(one, 0.45, 0.0) == pytest.approx(0.2 - 0.075 * 0.485 / 0.434, abs=0.015)
    assert max(ceiling_at(one, 0.62, 0.0), ceiling_at(two, 0.45, 0.0)) < 0.01


def test_a_slab_without_readings_is_covered_where_it_overhangs_its_post():
    post = {"box": [0.04, 0.04, 0.15], "at": [0.5, 0.0], "fixed": True}
    _, cell = cell_of_scene(post, {"box": [0.3, 0.06, 0.02], "at": [0.5, 0.0], "fixed": True, "depth": "missing"})
    assert ceiling_at(cell.observe(), 0.645, 0.0) >= 0.17


@pytest.mark.parametrize(
    "changes",
    [
        {"sim__missing_depth": 0.32},
        {"sim__depth_noise_m": 0.004},
        {"sim__pose_error_m": 0.005, "sim__pose_error_deg": 0.5},
    ],
)
def test_dropouts_noise_and_a_calibration_error_leave_an_empty_table_empty(changes):
    world, cell = cell_of_scene(**changes)
    for _ in range(5):
        heightmap = cell.observe()
        assert collision_map_of(heightmap).ceiling_z_m.max() < 0.035
        assert make_task(world.settings).read(heightmap).progress == 1


def test_space_that_is_out_of_view_over_the_workspace_has_no_bound():
    world, cell = cell_of_scene(sim__camera_distance_m=0.4)
    frame = cell.camera.capture()
    heightmap = observe({"camera": frame}, world.settings).heightmap
    assert (ceiling_at(heightmap, 0.71, 0.21), ceiling_at(heightmap, 0.5, 0.0) < 0.01) == (UNBOUNDED_Z_M, True)
    result = check_camera_coverage([frame], world.settings.workspace)
    assert (result.ready, "table itself is out of view" in result.message) == (False, True)


def test_the_doctor_says_which_part_of_the_volume_no_camera_covers():
    world, cell = cell_of_scene()
    result = check_camera_coverage([cell.camera.capture()], world.settings.workspace)
    assert result.ready
    assert "x 0.28 to 0.3" in result.message
    assert "over 0.23 m high stops the arm" in result.message


def test_a_wall_in_a_keep_out_box_beside_the_workspace_does_not_stop_the_arm():
    wall = {"box": [0.02, 0.1, 0.5], "at": [0.26, 0.15], "fixed": True}
    with pytest.raises(DisturbedError, match="keep_out"):
        cell_of_scene(wall)[1].observe()
    assert not cell_of_scene(wall, safety__keep_out="0.24 0.275 0.09 0.21 0 0.5")[1].observe().obstacles.open_top_m


@pytest.mark.parametrize(
    ("leftover", "expected"),
    [
        ({"box": [0.015, 0.015, 0.04]}, "Something remains"),
        ({"box": [0.08, 0.08, 0.01]}, "Something remains"),
        ({"box": [0.18, 0.012, 0.004]}, "Something remains"),
        ({"cylinder": [0.0025, 0.1], "fixed": True}, "Something remains"),
        ({"box": [0.05, 0.05, 0.05], "depth": "missing"}, "no depth readings"),
        ({"cylinder": [0.003, 0.05], "fixed": True, "depth": "missing"}, "no depth readings"),
    ],
)
def test_a_table_with_anything_on_it_is_not_clear_and_the_remark_says_where(leftover, expected):
    world, cell = cell_of_scene(leftover | {"at": [0.6, -0.1]})
    task, heightmap = make_task(world.settings), cell.observe()
    assert task.read(heightmap).progress == 0
    remark = task.remark(heightmap)
    assert expected in remark
    x_m, y_m = map(float, remark.partition("(")[2].partition(")")[0].split(","))
    assert (x_m, y_m) == pytest.approx((0.6, -0.1), abs=0.03)


def test_the_detection_threshold_follows_the_noise():
    def is_clear(noise_m, *objects):
        world, cell = cell_of_scene(*objects, sim__depth_noise_m=noise_m)
        return make_task(world.settings).read(replace(cell.observe(), obstacles=None)).progress == 1

    assert not is_clear(0.001, {"box": [0.05, 0.05, 0.003], "at": [0.6, 0.0]})
    assert is_clear(0.005)  # where the noise is higher than that plate


def test_a_plate_is_found_on_a_table_that_appears_too_low():
    for objects, progress in (([], 1), ([{"box": [0.1, 0.1, 0.004], "at": [0.5, 0.0]}], 0)):
        world, cell = cell_of_scene(*objects)
        frame = cell.camera.capture()
        pose = frame.depth.base_from_camera - np.outer([0, 0, 0.0048, 0], [0, 0, 0, 1])
        frames = {"camera": Frame(replace(frame.depth, base_from_camera=pose))}
        assert make_task(world.settings).read(observe(frames, world.settings).heightmap).progress == progress


def test_a_sheet_that_covers_most_of_the_table_is_not_taken_for_it():
    world, cell = cell_of_scene({"box": [0.39, 0.448, 0.008], "at": [0.471, 0.0]})
    assert make_task(world.settings).read(cell.observe()).progress == 0


def test_stored_settings_that_name_shun_shadows_still_open():
    assert configured(safety__shun_shadows=True) == configured()
