"""Packs, VPG's scene files, and the ground-truth checks of structures."""

import json
import math

import cv2
import numpy as np
import pytest
from scenes import configured
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest
from ros_rl.execution.clearance import Footprint
from ros_rl.sim import ground_truth
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.vpg_scenes import read_vpg_scene
from ros_rl.sim.world import World

LINE = "4.obj 0.3 0.6 0.3 -0.5 0.0 0.026 0 0 0.5"
PARKED = "0.obj 0.3 0.6 0.3 -0.9 0.0 0.026 0 0 0"


def reset_scene(request, **changes):
    world = World(configured(task__name=request.task, **changes))
    cell = simulated_cell(world)
    assert cell.reset(request) == len(world.blocks)
    return world, cell


def drift_m(world):
    return np.linalg.norm(world.block_positions_m - [block.position_m for block in world.blocks], axis=1).max()


@pytest.mark.parametrize("seed", range(4))
def test_in_a_sealed_pack_no_block_has_room_for_the_fingers(seed):
    world, cell = reset_scene(SceneRequest("clear", 10, seed, packing="sealed"))
    assert drift_m(world) < 0.001
    heightmap = cell.observe()
    rows, columns = np.nonzero(cv2.erode((heightmap.surface_m > 0.04).astype("u1"), np.ones((7, 7), "u1")))
    points_m = np.column_stack([0.277 + 0.002 * columns, -0.223 + 0.002 * rows])
    outermost = points_m[ConvexHull(points_m).vertices]  # 6 mm inside the corners, where a pinch would be easiest
    for x, y in [*world.block_positions_m[:, :2], *outermost[::2]]:
        for yaw in np.arange(8) * math.pi / 8:
            assert Footprint(heightmap, configured(), x, y, yaw).under_fingers_z_m(0.084, 0.084) > 0.045


def test_tight_packs_stand_still_and_vary():
    worlds = [reset_scene(SceneRequest("clear", 10, seed, packing="tight"))[0] for seed in range(20)]
    assert max(map(drift_m, worlds)) < 0.002
    assert len({len(world.blocks) for world in worlds}) > 3
    for world in worlds:
        points_m = world.block_positions_m[:, :2]
        assert np.linalg.norm(points_m - points_m.mean(axis=0), axis=1).max() < 0.15


def test_vpgs_scenes_hold_their_known_blocks_and_stand_still(shared_data):
    folder = shared_data / "vpg" / "test-cases"
    for trial, count in enumerate([4, 5, 5, 5, 3, 6, 5, 4]):  # The folder holds seven, so the last repeats the first.
        world, _ = reset_scene(SceneRequest("clear", 30, trial, trial), sim__scenes=str(folder))
        assert len(world.blocks) == count
        assert drift_m(world) < 0.004


@pytest.mark.parametrize(
    ("mesh", "axes"), [(0, "z y -x"), (1, "z y -x"), (3, "x y z"), (4, "x y z"), (6, "x y z"), (7, "z x y")]
)
def test_our_shapes_are_vpgs_meshes_in_the_frames_of_its_poses(shared_data, tmp_path, mesh, axes):
    lines = (shared_data / "vpg" / "blocks" / f"{mesh}.obj").read_text().splitlines()
    x, y, z = np.array([line.split()[1:4] for line in lines if line.startswith("v ")], float).T
    theirs = np.column_stack([{"x": x, "y": y, "z": z, "-x": -x}[axis] for axis in axes.split()])
    theirs -= (theirs.min(axis=0) + theirs.max(axis=0)) / 2
    (tmp_path / "scene.txt").write_text(f"{mesh}.obj 1 1 1 -0.5 0 0.1 0.3 0.6 0.9")
    (block,) = read_vpg_scene(tmp_path / "scene.txt")
    ours = Rotation.from_euler("XYZ", [0.3, 0.6, 0.9]).inv().apply(block.corners_m - block.position_m)
    for points, hull in ((ours, ConvexHull(theirs)), (theirs, ConvexHull(ours))):
        assert (points @ hull.equations[:, :3].T + hull.equations[:, 3]).max() < 0.0025  # theirs are bevelled


@pytest.mark.parametrize(
    "text",
    [
        f"{LINE}\n{PARKED}\n",
        f"\ufeff# a cube\r\n\r\n  {LINE}  \r\n",
        LINE.replace(" ", "\t"),
        LINE.replace(" ", ", "),
        LINE.replace(" ", ";").replace("0.", "0,"),
    ],
)
def test_a_scene_file_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "scene.txt").write_text(text)
    (block,) = read_vpg_scene(tmp_path / "scene.txt")
    np.testing.assert_allclose([*block.position_m, *block.rotation.as_rotvec()], [-0.5, 0, 0.025, 0, 0, 0.5], atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has 0 blocks"),
        (PARKED, "has 0 blocks"),
        (f"{LINE}\n" * 41, "has 41 blocks"),
        (f"{LINE}\n{LINE} 7", "Line 2 .* nine numbers"),
        (",,,", "nine numbers"),
        (LINE.replace("4.obj", "5.obj"), "mesh '5.obj'"),
        (LINE.replace("0.5", "nan"), "NaN"),
    ],
)
def test_a_bad_scene_file_is_refused(tmp_path, text, message):
    (tmp_path / "scene.txt").write_text(text)
    with pytest.raises(RosRlError, match=message):
        read_vpg_scene(tmp_path / "scene.txt")


def test_eval_cycles_through_the_scene_files_at_random_offsets_and_yaws(cli, tmp_path):
    one, two = tmp_path / "one.txt", tmp_path / "two, b:c.txt"
    one.write_text(LINE)
    two.write_text(f"{LINE}\n{LINE.replace('-0.5', '-0.36')}")
    metrics = json.loads(cli("eval", "--scene", one, two, "--trials", 3, "--json")[1])
    assert (metrics["completion"], metrics["efficiency"] * metrics["actions"]) == (1, pytest.approx(1 + 2 + 1))
    assert "for the task 'clear'" in cli("eval", "--task", "row", "--scene", one)[2]
    a, b = (reset_scene(SceneRequest("clear", 30, seed), sim__scenes=str(one))[0].blocks[0] for seed in (1, 2))
    assert math.dist(a.position_m, b.position_m) > 0.005
    assert (a.rotation.inv() * b.rotation).magnitude() > 0.05


@pytest.mark.parametrize(
    ("structure", "centres", "expected"),
    [
        ("stack", [(0.4, 0, 3), (0, 0, 0), (0, 0, 2), (0.2, 0, 1)], True),
        ("stack", [(0.52, 0, 3), (0, 0, 0), (0, 0, 2), (0.2, 0, 1)], False),
        ("stack", [(0, 0, 3.5), (0, 0, 0), (0, 0, 2), (0.2, 0, 1)], False),
        ("stack", [(1.2, 0, 0), (0, 0, 0), (0, 0, 2), (0.2, 0, 1)], False),
        ("row", [(0, 0, 0), (0, 2.4, 0), (0.3, 1.2, 0), (0, 3.85, 0)], True),  # the default limits admit a row
        ("row", [(0, 0, 0), (0, 2.4, 0), (0.3, 1.2, 0), (0, 3.95, 0)], False),
        ("row", [(0, 0, 0), (0, 2.4, 0), (0.7, 1.2, 0), (0, 3.6, 0)], False),
        ("row", [(0, 0, 0), (0, 2.4, 0), (0, 1.2, 1), (0, 3.6, 0)], False),
        ("square", [(0, 0, 0), (1.3, 0, 1), (1.45, 0, 0), (0.1, 0, 1)], True),
        ("square", [(0, 0, 0), (1.3, 0, 1), (1.55, 0, 0), (0.1, 0, 1)], False),
        ("square", [(0, 0, 0), (0, 0, 2), (1.2, 0, 0), (0.1, 0, 1)], False),
        ("flat", [(0, 0, 0), (2, 0, 0), (0, 2, 0), (2, 2, 0)], True),
        ("flat", [(0, 0, 0), (2, 0, 0), (0, 2, 0), (0.8, 0, 0.25)], False),
    ],
)
def test_ground_truth_structures_given_in_edges_and_levels(structure, centres, expected):
    assert (
        getattr(ground_truth, f"is_{structure}")((np.array(centres) + np.array([0, 0, 0.5])) * 0.05, 0.05) is expected
    )
