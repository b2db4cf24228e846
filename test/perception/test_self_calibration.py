"""The camera's extrinsics are corrected from the table and the gripper, within bounds."""

import numpy as np
import pytest
from scenes import CUBE, cell_with

from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import inverse, pose_from_rpy

CUBES = (CUBE, 0.42, 0.1, 0.0), (CUBE, 0.6, -0.12, 0.5)


def cube_error_m(cell):
    """Park, observe, and return how far the first cube's top is from its true place."""
    cell.park()
    heightmap = cell.observe()
    workspace, (rows, columns) = heightmap.workspace, np.nonzero(heightmap.surface_m > 0.04)
    points_m = (np.column_stack([columns, rows]) + 0.5) * 0.002 + (workspace.x_min_m, workspace.y_min_m)
    near_m = points_m[np.linalg.norm(points_m - (0.42, 0.1), axis=1) < 0.09]
    return np.linalg.norm(near_m.mean(axis=0) - (0.42, 0.1)) if len(near_m) else np.inf


@pytest.mark.parametrize("direction", [1, 2, 6])  # The last leaves the table's plane as it is.
def test_an_error_of_10_mm_and_2_degrees_is_corrected_and_logged(direction, caplog):
    error = {"sim__pose_error_m": 0.01, "sim__pose_error_deg": 2, "sim__pose_error_seed": direction}
    assert cube_error_m(cell_with(*CUBES, **error, camera__self_correct=False)[1]) > 0.008
    assert cube_error_m(cell_with(*CUBES, **error)[1]) < 0.002
    assert caplog.text.count("Corrected the calibration") == 1


@pytest.mark.parametrize("captured_with_the_error", [True, False])
def test_the_table_stays_flat_when_a_background_is_subtracted(captured_with_the_error):
    error = {"sim__pose_error_m": 0.004, "sim__pose_error_deg": 1, "sim__pose_error_seed": 2, "sim__depth_noise_m": 0}
    _, empty = cell_with(**error if captured_with_the_error else {}, camera__self_correct=False)
    _, cell = cell_with(*CUBES, **error)
    cell.background = empty.observe()
    assert cube_error_m(cell) < 0.003
    assert np.percentile(cell.observe().surface_m, 90) < 0.0015


def test_a_right_calibration_is_left_as_it_is(caplog):
    world, cell = cell_with(*CUBES, camera__check_every=500)
    assert cube_error_m(cell) < 0.002
    assert world.time_s > 3  # The gripper was shown.
    np.testing.assert_array_equal(cell._capture()["camera"].depth.base_from_camera, cell.camera.parent_from_camera)
    assert not caplog.text


def test_a_camera_that_is_knocked_during_a_run_is_corrected():
    _, cell = cell_with(*CUBES)
    cube_error_m(cell)
    cell.camera._nominal_from_true = inverse(pose_from_rpy((0.004, 0, 0), (0.02, 0, 0)))
    assert cube_error_m(cell) < 0.002


def test_an_error_beyond_the_bounds_stops_the_run():
    _, cell = cell_with(*CUBES, sim__pose_error_m=0.01, sim__pose_error_deg=2, camera__max_correction_deg=1)
    with pytest.raises(RosRlError, match="which is beyond camera"):
        cube_error_m(cell)
