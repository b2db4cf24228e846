"""Calibration and the table's checks, on the simulated arm and camera."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from scenes import CUBE, cell_with, table

from ros_rl.commissioning.calibration_poses import collect_samples_by_arm, collect_samples_by_hand
from ros_rl.commissioning.hand_eye import calibrate
from ros_rl.commissioning.table import check_table_plane, locate_board_m, median_background
from ros_rl.commissioning.topic_monitor import TopicMonitor
from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import pose_difference, pose_from_rpy
from ros_rl.perception.board import Board
from ros_rl.perception.table_plane import fit_table_plane
from ros_rl.store.pose_files import CameraMount, read_mount, write_mount

WRIST = {"camera__on_wrist": True, "robot__home_z_m": 0.42, "sim__board": "table", "sim__board_square_m": 0.04}


class SimCalibrationRig:
    def __init__(self, **changes):
        self.world, self.cell = cell_with(**{"sim__board": "tool"} | changes)
        self.board, self.move = Board(self.world.settings.sim.board_square_m), self.cell.executor.move

    def base_from_flange(self):
        return self.world.kinematics.link_poses(self.world.joints_rad[None])[0, -1]

    def color(self):
        return replace(self.cell.camera.capture().color, base_from_camera=np.eye(4))

    def collect(self, count=12):
        return collect_samples_by_arm(self, self.world.settings, self.board, self.cell.camera.on_wrist, count, print)


@pytest.fixture(scope="module")
def collected():
    rig = SimCalibrationRig()
    return rig.collect(), rig.cell.camera.parent_from_camera


def assert_true_pose(found, truth):
    error_m, error_rad = pose_difference(found.parent_from_camera, truth)
    print(f"{error_m * 1000:.2f} mm, {math.degrees(error_rad):.3f} degrees, residual {found.residual_px:.2f} px")
    assert error_m < 0.002
    assert error_rad < math.radians(0.3)


@pytest.mark.parametrize("changes", [{}, WRIST, {"robot__model": "baxter"}], ids=["fixed", "wrist", "baxter"])
def test_the_arm_shows_the_board_by_itself_and_the_true_pose_is_found(changes):
    rig = SimCalibrationRig(**changes)
    camera = rig.cell.camera
    assert_true_pose(calibrate(rig.collect(15), camera.on_wrist, 0.003), camera.parent_from_camera)


def test_guided_by_hand_it_takes_each_new_pose_at_rest_once(collected):
    samples, truth = collected
    rig, pictures = SimCalibrationRig(), []
    stops = iter([sample.base_from_flange for sample in samples])

    def color():
        """The hand lets the arm rest for two pictures, and moves it during the third."""
        pictures.append(SimCalibrationRig.color(rig))
        if len(pictures) % 3 == 1:
            rig.move(next(stops), 0.0, 0.0)
        return pictures[-1]

    rig.color = color
    taken = collect_samples_by_hand(rig, rig.board, 8, print)
    assert len({each.base_from_flange[:3, 3].round(2).tobytes() for each in taken}) == 8
    assert_true_pose(calibrate(taken, False, 0.003), truth)


def test_one_pose_at_which_the_arm_swayed_is_left_out(collected):
    (first, *others), truth = collected
    swayed = replace(first, base_from_flange=first.base_from_flange @ pose_from_rpy((0.02, 0.02, 0)))
    found = calibrate([swayed, *others], False, 0.003)
    assert found.poses == len(others)
    assert_true_pose(found, truth)


def test_a_poor_calibration_is_refused(collected):
    samples, rng = collected[0], np.random.default_rng(0)
    slipping = [
        replace(each, base_from_flange=each.base_from_flange @ pose_from_rpy(rng.normal(0, 0.008, 3)))
        for each in samples
    ]
    spun = [
        replace(each, base_from_flange=samples[0].base_from_flange @ pose_from_rpy((0, 0, 0), (0, 0, 0.1 * index)))
        for index, each in enumerate(samples)
    ]
    for poor, on_wrist, message in (
        (samples[:7], False, "8 are needed"),
        (spun, False, "one axis"),
        (slipping, False, r"residual is \d+\.\d mm"),
        (samples, True, "camera is on the wrist"),
    ):
        with pytest.raises(RosRlError, match=message):
            calibrate(poor, on_wrist, 0.003)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"sim__board": "none"}, "never saw the board"), ({"safety__keep_out": "0.4 0.6 -0.1 0.1 0 1"}, "keep-out box")],
)
def test_a_board_that_cannot_be_shown_is_reported(changes, message):
    with pytest.raises(RosRlError, match=message):
        SimCalibrationRig(**changes).collect()


@pytest.mark.parametrize("on_wrist", [False, True])
def test_a_pose_file_round_trips_and_an_earlier_one_is_kept(tmp_path, on_wrist):
    path, pose = tmp_path / "camera.calib", pose_from_rpy((0.1, 0.2, 0.3), (0.4, 0.5, 0.6))
    path.write_text("earlier")
    write_mount(path, CameraMount(pose, on_wrist, camera_frame="optical"), "base_link", "tool0", "a note")
    mount = read_mount(path)
    np.testing.assert_allclose(mount.parent_from_camera, pose, atol=1e-12)
    assert (mount.on_wrist, mount.parent_frame) == (on_wrist, "tool0" if on_wrist else "base_link")
    assert (tmp_path / "camera.calib.1").read_text() == "earlier"


def test_the_printed_board_is_true_to_size(cli, tmp_path):
    assert cli("board", "--out", tmp_path / "board.pdf", "--square", 0.03)[0] == 0
    width_pt = float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", (tmp_path / "board.pdf").read_bytes())[1])
    assert width_pt / 72 * 0.0254 == pytest.approx(8 * 0.03 + 0.01, abs=1e-4)
    assert "in metres" in cli("board", "--out", tmp_path / "board.pdf", "--square", 25)[2]


def test_an_opencv_without_aruco_is_named_with_its_remedy(cli, tmp_path, monkeypatch):
    monkeypatch.delattr("cv2.aruco")
    status, _, error = cli("board", "--out", tmp_path / "board.pdf")
    assert (status, "4.7 or later" in error) == (2, True)


def test_the_board_is_located_by_depth_and_a_wrong_square_size_shows():
    _, cell = cell_with(sim__board="table")
    frame, workspace = cell.camera.capture(), cell.settings.workspace
    middle_m, error_m = locate_board_m(frame, Board(0.025), workspace)
    np.testing.assert_allclose(middle_m, [0.5, 0, 0.001], atol=0.001)
    assert error_m < 0.004 < 0.02 < locate_board_m(frame, Board(0.026), workspace)[1]


@pytest.mark.parametrize(
    ("error", "background", "unready"),
    [
        (((0, 0, 0), (0, 0, 0)), False, []),
        (((0, 0, 0.012), (0, 0, 0)), False, ["table height"]),
        (((0, 0, 0.012), (0, 0, 0)), True, []),
        (((0, 0, -0.012), (0, 0, 0)), True, ["table height"]),
        (((0, 0, 0), (0.03, 0, 0)), False, ["table tilt"]),
    ],
)
def test_the_table_is_measured_under_what_stands_on_it(error, background, unready):
    _, cell = cell_with(*[(CUBE, 0.35 + 0.08 * index, 0.15 - 0.07 * index, 0) for index in range(5)])
    depth, workspace = cell.camera.capture().depth, cell.settings.workspace
    frame = replace(
        cell.camera.capture(), depth=replace(depth, base_from_camera=pose_from_rpy(*error) @ depth.base_from_camera)
    )
    plane = fit_table_plane(frame, workspace)
    assert (plane.z_m, plane.tilt_rad) == pytest.approx((error[0][2], error[1][0]), abs=0.001)
    assert [each.name for each in check_table_plane(plane, workspace, background) if not each.ready] == unready


def test_the_empty_table_has_less_noise_than_a_frame_and_nothing_may_move():
    _, cell = cell_with()
    frames = [cell.observe() for _ in range(5)]
    assert np.nanstd(median_background(frames).height_m) < 0.7 * np.nanstd(frames[0].height_m)
    with pytest.raises(RosRlError, match="Something moved"):
        median_background([table(), table((0.5, 0, 0.05))])


@pytest.mark.parametrize(
    ("measured", "unready"),
    [
        ({}, ""),
        ({"offers": []}, "correct robot.joint_topic"),
        ({"arrivals_s": []}, "Nothing comes"),
        ({"arrivals_s": [0, 1], "best_effort": True}, "make its publisher reliable"),
        ({"ages_s": [-2.0]}, "2.00 s ahead of this host's clock. Run chrony"),
        ({"ages_s": [-2.0], "clock_matters": False}, ""),
    ],
)
def test_a_topic_is_checked_by_its_rate_and_its_clock(measured, unready):
    monitor = TopicMonitor(
        "joints", "/joint_states", "robot.joint_topic", 10, True, ["reliable"], False, [0, 0.01], [0.002]
    )
    messages = [each.message for each in replace(monitor, **measured).check() if not each.ready]
    assert [unready in message for message in messages] == [True] * bool(unready)
