"""A tote from andyzeng/arc-robot-vision. No policy was trained, tuned or selected on it."""

import json

import cv2
import numpy as np
import pytest
from fake_camera import FakeCamera
from scenes import cell_with, plain_projection

from ros_rl import msg, srv
from ros_rl.affordance.loading import load_policy
from ros_rl.core.actions import Observation
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics
from ros_rl.execution.observation import observe
from ros_rl.nodes.convert import from_message
from ros_rl.perception.projection import project
from ros_rl.store.frame_files import read_depth_file, read_frame
from ros_rl.store.heightmap_file import read_heightmap

BOUNDS_M = [0.75, 1.198, -0.04, 0.408, -0.30, 0.10]
# Pixel boxes (left, top, right, bottom) around the torch, the whisk's handle, its wires, and the scissors and glass.
OBJECTS = [(268, 292, 356, 338), (362, 212, 426, 300), (298, 88, 384, 224), (212, 355, 462, 468)]


@pytest.fixture
def arc(shared_data):
    return shared_data / "arc"


@pytest.fixture
def projected(arc, cli, tmp_path):
    def project(name, *options):
        out = tmp_path / f"{name}{len(options)}.npz"
        files = ("--color", arc / f"{name}-0.color.png", "--depth", arc / f"{name}-0.depth.png", "--out", out)
        camera = ("--intrinsics", arc / "camera-0.intrinsics.txt", "--pose", arc / "camera-0.pose.txt")
        assert cli("heightmap", *files, *camera, "--depth-scale", 1e-4, "--workspace", *BOUNDS_M, *options)[0] == 0
        return out

    return project


def calibration(arc):
    return np.loadtxt(arc / "camera-0.intrinsics.txt"), np.loadtxt(arc / "camera-0.pose.txt")


def assert_on_an_object(arc, point_m):
    matrix, pose = calibration(arc)
    u, v, w = matrix @ (np.linalg.inv(pose) @ [*point_m, 1])[:3]
    assert any(left < u / w < right and top < v / w < bottom for left, top, right, bottom in OBJECTS)


def test_as_files(arc, projected, cli):
    depth_m = cv2.imread(str(arc / "input-0.depth.png"), cv2.IMREAD_UNCHANGED) * 1e-4
    height = np.load(projected("input"))["height"]
    assert (
        np.isclose(height, plain_projection(depth_m, *calibration(arc), BOUNDS_M), atol=1e-4, equal_nan=True).mean()
        > 0.99
    )
    assert np.isfinite(height).mean() == pytest.approx(0.86, abs=0.01)
    assert np.nanmedian(height) == pytest.approx(0.038, abs=0.001)

    levelled = projected("input", "--background", arc / "background-0.depth.png")
    action = json.loads(cli("infer", levelled, "--task", "clear", "--json")[1])
    assert action["primitive"] == "grasp"
    assert_on_an_object(arc, [action[axis] for axis in "xyz"])


def test_as_messages_through_the_nodes(arc, projected, graph):
    names = [f"workspace__{axis}_{end}_m" for axis in "xyz" for end in ("min", "max")]
    graph.start(
        "heightmap",
        "affordance",
        **dict(zip(names, BOUNDS_M, strict=True)),
        camera__depth_scale_m=1e-4,
        camera__background=str(projected("background")),
        task__name="clear",
        run__mode="eval",
    )
    matrix, pose = calibration(arc)
    depth, bgr = (cv2.imread(str(arc / f"input-0.{kind}.png"), cv2.IMREAD_UNCHANGED) for kind in ("depth", "color"))
    lens = Intrinsics(640, 480, *matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())
    FakeCamera(graph, depth, bgr[..., 2::-1], lens, pose)

    observed = graph.call(srv.Observe, "heightmap/observe")
    from_files = read_heightmap(projected("input", "--background", arc / "background-0.depth.png"))
    same = np.isclose(from_message(observed.heightmap).height_m, from_files.height_m, atol=1e-4, equal_nan=True)
    assert same.mean() > 0.99
    (action,) = graph.call(
        srv.Choose, "affordance/choose", observation=msg.Observation(heightmap=observed.heightmap)
    ).action
    assert action.primitive == msg.Action.GRASP
    assert_on_an_object(arc, [action.x_m, action.y_m, action.z_m])


def test_the_executor_accepts_the_grasp_that_the_policy_chooses(arc):
    """The tote is moved to where the arm reaches, with a shelf's wall between it and the arm's home."""
    _, cell = cell_with(task__name="clear", run__mode="eval", safety__dry_run=True, safety__look_again=False)
    settings, pose = cell.settings, calibration(arc)[1]
    pose[:3, 3] += np.subtract(settings.workspace.bounds_m[::2], BOUNDS_M[::2])
    frame, empty = (
        read_frame(
            read_depth_file(arc / f"{name}-0.depth.png"),
            arc / f"{name}-0.color.png",
            1e-4,
            arc / "camera-0.intrinsics.txt",
            pose,
        )
        for name in ("input", "background")
    )
    assert np.isnan(frame.depth.image).mean() > 0.14
    heightmap = observe({"camera": frame}, settings, background=project(empty, settings.workspace)).heightmap
    action = load_policy(settings).choose(Observation(heightmap))
    with pytest.raises(RosRlError, match=r"would grasp .* passed all checks"):
        cell.execute(action, heightmap, True)


def test_a_real_eight_bit_depth_image_is_refused(arc, cli, shared_data, tmp_path):
    depth = shared_data / "good_robot" / "real" / "eight_bit_depth.png"
    camera = ("--intrinsics", arc / "camera-0.intrinsics.txt", "--pose", arc / "camera-0.pose.txt")
    options = ("--depth-scale", 1e-3, "--workspace", *BOUNDS_M, "--out", tmp_path / "map.npz")
    status, _, err = cli("heightmap", "--depth", depth, *camera, *options)
    assert status == 2
    assert "cannot hold depth" in err
