"""Bags that were recorded without this software."""

import json

import cv2
import numpy as np
import pytest
import zstandard
from bag_tools import (
    COLOR,
    DEPTH,
    WorkcellRecorder,
    compress_file,
    corrupt,
    frame_messages,
    mount,
    truncate,
    write_humble,
    write_mcap,
    write_ros1,
)
from mcap.writer import CompressionType
from messages import millimetres
from perception.test_real_frame import BOUNDS_M, calibration
from scenes import BOX, CAMERA, CUBE, act, assert_shows_box, cell_with, view_of_box

from ros_rl.core.frames import Intrinsics
from ros_rl.core.settings import Settings
from ros_rl.foresight.episode_sources import episodes_in
from ros_rl.store.heightmap_file import read_heightmap
from ros_rl.store.run import Run

INTRINSICS = Intrinsics(320, 240, 400.0, 400.0, 160.0, 120.0)


@pytest.fixture(scope="module")
def stream():
    """Twelve frames of a box, a second apart. The noise keeps them from being compressed to nothing."""
    (depth, rgb), rng = view_of_box(INTRINSICS), np.random.default_rng(0)
    noisy = (millimetres(depth + rng.normal(0, 0.0001, depth.shape)) for _ in range(12))
    return mount(CAMERA) + [
        each for index, image in enumerate(noisy) for each in frame_messages(1.0 * index, image, rgb, INTRINSICS)
    ]


def preview(cli, bag, out, *arguments):
    status, text, err = cli(
        "bag", "preview", bag, "--out", out, "--task", "clear", "--every", 0.9, "--json", *arguments
    )
    assert status == 0, err
    return json.loads(text)


def split(folder, messages):
    for number in range(12):  # tf_static is only in the first, and 10 comes after 9
        write_mcap(folder / f"bag_{number}.mcap", messages[4 * number + bool(number) : 4 * number + 5])
    return folder


BAG_WRITERS = {
    "mcap": lambda folder, messages: write_mcap(folder / "bag_0.mcap", messages).parent,
    "one file, lz4": lambda folder, messages: write_mcap(folder / "é b.mcap", messages, CompressionType.LZ4),
    "no chunks": lambda folder, messages: write_mcap(folder / "b.mcap", messages, use_chunking=False),
    "message compression": lambda folder, messages: write_mcap(
        folder / "b.mcap", messages, compress=zstandard.compress
    ),
    "file compression": lambda folder, messages: compress_file(write_humble(folder / "bag_0.db3", messages)),
    "humble": lambda folder, messages: write_humble(folder / "bag_0.db3", messages).parent,
    "split": split,
    "ros 1": lambda folder, messages: write_ros1(folder.with_suffix(".bag"), messages),
}


@pytest.mark.parametrize("form", BAG_WRITERS)
def test_a_camera_bag_in_any_storage_format_can_be_previewed(cli, tmp_path, stream, form):
    report = preview(cli, BAG_WRITERS[form](tmp_path / "bag", stream), tmp_path / "out")
    assert ([round(each["time"]) for each in report["frames"]], report["problems"]) == (list(range(12)), [])
    last = report["frames"][-1]
    assert (last["primitive"], last["x"], last["y"]) == (
        "grasp",
        *(pytest.approx(value, abs=0.03) for value in BOX[:2]),
    )
    assert cv2.imread(last["picture"]).shape[1] > 3 * 336  # Three panels, with their axes.
    assert_shows_box(read_heightmap(tmp_path / "out" / "00011.npz"))


@pytest.mark.parametrize(
    ("damaged", "frames"),
    [
        (lambda folder, messages: truncate(write_mcap(folder / "b.mcap", messages), 0.6), range(6, 9)),
        (
            lambda folder, messages: truncate(write_mcap(folder / "b.mcap", messages, use_chunking=False), 0.6),
            range(6, 9),
        ),
        (lambda folder, messages: truncate(write_humble(folder / "b.db3", messages), 0.6), range(5, 9)),
        (lambda folder, messages: corrupt(write_mcap(folder / "b.mcap", messages), 0.5), range(11, 13)),
        (lambda folder, messages: truncate(split(folder, messages) / "bag_11.mcap", 0), [11]),
    ],
)
def test_the_intact_part_of_a_damaged_bag_is_used_and_the_rest_is_reported(cli, tmp_path, stream, damaged, frames):
    file = damaged(tmp_path / "bag", stream)
    before = file.read_bytes()
    report = preview(cli, file.parent, tmp_path / "out")
    assert len(report["frames"]) in frames
    assert [file.name in problem for problem in report["problems"]] == [True]
    assert file.read_bytes() == before


def test_a_topic_of_the_wrong_type_is_named(cli, tmp_path, stream):
    bag = write_mcap(tmp_path / "b.mcap", stream[:5])
    remaps = f"{DEPTH}/image_raw:=/unused", f"{COLOR}/camera_info:={DEPTH}/image_raw"
    status, _, err = cli("bag", "preview", bag, "--out", tmp_path / "out", "--remap", *remaps)
    assert (status, "has a sensor_msgs/msg/CameraInfo" in err, f"{DEPTH}/image_raw" in err) == (2, True, True)
    assert "not ros_rl's" in cli("bag", "inspect", bag, "--remap", "tf_static:=logger/entries")[1]
    assert "begin it with ~/" in cli("bag", "inspect", "~cell-7/bag")[2]


def test_a_missing_topic_or_transform_is_named_and_can_be_supplied(cli, tmp_path, stream):
    renamed = [(topic.replace(DEPTH, "/kinect/depth"), *rest) for topic, *rest in stream[1:5]]
    bag, out = write_mcap(tmp_path / "b.mcap", renamed), tmp_path / "out"
    err = cli("bag", "preview", bag, "--out", out)[2]
    assert (f"no '{DEPTH}/image_raw'" in err, "It holds: " in err, "/kinect/depth/image_raw" in err) == (True,) * 3
    remaps = "--remap", *(f"/kinect/depth/{name}:={DEPTH}/{name}" for name in ("image_raw", "camera_info"))
    err = cli("bag", "preview", bag, "--out", out, *remaps)[2]
    assert ("No transform joins 'optical'" in err, "It holds: " in err, out.exists()) == (True, True, False)
    np.savetxt(tmp_path / "pose.txt", CAMERA)
    supplied = *remaps, "--calibration", tmp_path / "pose.txt"
    assert len(preview(cli, bag, out, *supplied)["frames"]) == 1
    uses = json.loads(cli("bag", "inspect", bag, "--json", *supplied)[1])["uses"]
    assert {each["name"]: each["ready"] for each in uses} == {"train": False, "reproject": False, "preview": True}
    assert "no '/joint_states'" in uses[0]["message"]
    assert "no '/joint_states'" in cli("train", "--from", bag, "--out", tmp_path / "run", *supplied)[2]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "content", [b"", b"plain text", b"\x89MCAP0\r\n", b"SQLite format 3\0" + bytes(99), b"#ROSBAG V2.0\n"]
)
def test_a_file_that_is_not_a_bag_gets_a_one_line_error(cli, tmp_path, content):
    (tmp_path / "b.mcap").write_bytes(content)
    status, out, err = cli("bag", "inspect", tmp_path)
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_the_real_frame_in_another_librarys_bag_gives_the_same_heightmap_as_its_files(cli, shared_data, tmp_path):
    arc = shared_data / "arc"
    (matrix, _), files = calibration(arc), [arc / f"input-0.{kind}.png" for kind in ("depth", "color")]
    depth, bgr = (cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in files)
    intrinsics = Intrinsics(640, 480, *matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())
    bag = write_mcap(tmp_path / "b.mcap", frame_messages(0.0, depth, bgr[..., 2::-1], intrinsics))
    edges = (f"workspace.{axis}_{end}_m" for axis in "xyz" for end in ("min", "max"))
    settings = [*map("{}={}".format, edges, BOUNDS_M), "camera.depth_scale_m=0.0001"]
    camera = "--calibration", arc / "camera-0.pose.txt"
    preview(cli, bag, tmp_path, *camera, *(word for each in settings for word in ("--set", each)))
    camera = "--intrinsics", arc / "camera-0.intrinsics.txt", "--pose", arc / "camera-0.pose.txt", "--depth-scale", 1e-4
    cli(
        "heightmap",
        "--depth",
        files[0],
        "--color",
        files[1],
        *camera,
        "--workspace",
        *BOUNDS_M,
        "--out",
        tmp_path / "f.npz",
    )
    from_bag, from_files = (read_heightmap(tmp_path / name) for name in ("00000.npz", "f.npz"))
    np.testing.assert_array_equal(from_bag.height_m, from_files.height_m)
    np.testing.assert_array_equal(from_bag.color, from_files.color)


# The primitive, x, y, the yaw, and whether it succeeds.
ACTIONS = [
    ("grasp", 0.6, -0.15, 0.0, False),
    ("grasp", 0.4, 0.1, 0.5, True),
    ("place", 0.55, 0.0, 0.0, True),
    ("grasp", 0.62, 0.15, -0.8, True),
    ("place", 0.55, 0.0, 0.0, True),
]


@pytest.mark.parametrize("observe_between", [True, False], ids=["a frame after each", "pick and place in one go"])
def test_grasps_places_and_outcomes_are_recovered_reviewed_and_learned_from(cli, tmp_path, observe_between):
    world, cell = cell_with((CUBE, 0.55, 0, 0), (CUBE, 0.4, 0.1, 0.5), (CUBE, 0.62, 0.15, -0.8))
    recorder = WorkcellRecorder(world, cell.camera)
    recorder.look()
    for *action, _ in ACTIONS:
        if not cell.execute(act(*action), cell.observe(), False).holding or observe_between:
            recorder.look()
    bag, run = write_mcap(tmp_path / "b.mcap", recorder.messages), tmp_path / "run"
    status, out, err = cli("import", "bag", bag, "--out", run, "--json", "--set", "task.blocks=3")
    assert status == 0, err
    assert json.loads(out)["problems"] == []
    for recovered, (primitive, x_m, y_m, yaw_rad, succeeded) in zip(json.loads(out)["actions"], ACTIONS, strict=True):
        assert (recovered["primitive"], recovered["succeeded"], recovered["trial"]) == (primitive, succeeded, 0)
        assert (recovered["x"], recovered["y"], recovered["yaw"]) == pytest.approx((x_m, y_m, yaw_rad), abs=0.003)
    assert json.loads(cli("report", run, "--json")[1])["completion"] == 1

    assert cli("correct", run, 1, "discard")[0] == 0
    for source, discarded in ((run, [1]), (bag, [])):
        learner = tmp_path / f"from {source.name}"
        assert cli("train", "--from", source, "--out", learner, "--set", "task.blocks=3")[0] == 0
        with Run(learner) as learned:
            assert learned.latest_checkpoint().number == 5
            assert [each.intent.sequence for each in learned.transitions() if each.result.discarded] == discarded


def test_a_cameras_frames_become_clips_of_one_time_step_that_break_at_a_gap(tmp_path):
    (depth, rgb), times_s = view_of_box(INTRINSICS), [*np.arange(9) / 10, *(3 + np.arange(5) / 10)]
    frames = [each for time_s in times_s for each in frame_messages(time_s, millimetres(depth), rgb, INTRINSICS)]
    clips = list(episodes_in([write_mcap(tmp_path / "b.mcap", mount(CAMERA) + frames)], Settings(), print))
    assert [clip["frame"].shape for clip in clips] == [(5, 1, 32, 32), (3, 1, 32, 32)]
