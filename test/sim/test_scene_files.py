"""YAML scene files, and the objects that they name."""

import json

import numpy as np
import pytest
import trimesh
from scenes import WORKSPACE, cell_of_scene

from ros_rl.core.errors import RosRlError
from ros_rl.sim.object_files import read_object
from ros_rl.sim.scene_files import read_yaml_scene

CUBE = "{box: [0.05, 0.05, 0.05], at: [0.55, 0.1]}"
URDF = """<robot name="part"><link name="body"><inertial><mass value="0.3"/></inertial>
<collision><origin xyz="0 0 0.04"/>
<geometry><mesh filename="package://parts/cube.stl" scale="0.001 0.001 0.001"/></geometry>
</collision><collision><geometry><cylinder radius="0.02" length="0.04"/></geometry></collision></link></robot>"""


def test_objects_are_placed_as_written_and_rest_on_what_is_below_them():
    world, _ = cell_of_scene(
        {"box": [0.1, 0.1, 0.04], "at": [0.5, 0.0], "fixed": True},
        {"cylinder": [0.02, 0.06], "at": [0.52, 0.02]},
        {"box": [0.05, 0.05, 0.05], "at": [0.575, 0.0]},
        {"box": [0.03, 0.03, 0.01], "at": [0.52, 0.02], "yaw": 0.3},
    )
    expected_m = [(0.52, 0.02, 0.07), (0.575, 0.0, 0.025), (0.52, 0.02, 0.105)]
    np.testing.assert_allclose([block.position_m for block in world.blocks], expected_m, atol=1e-6)
    np.testing.assert_allclose(world.block_positions_m, expected_m, atol=0.001)
    assert world.blocks[2].rotation.as_euler("xyz")[2] == pytest.approx(0.3)


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply"])
def test_a_concave_mesh_keeps_its_hollow(tmp_path, suffix):
    trimesh.creation.annulus(0.03, 0.045, 0.03).export(file := tmp_path / f"ring.{suffix}")
    _, cell = cell_of_scene({"mesh": str(file), "at": [0.6, 0.0]}, sim__camera_tilt_deg=0)
    heightmap = cell.observe()
    assert [heightmap.surface_z_m(x_m, 0.0) for x_m in (0.6, 0.638)] == pytest.approx([0, 0.03], abs=0.004)


def test_a_urdf_object_has_its_pieces_and_its_mass(tmp_path):
    (tmp_path / "parts").mkdir()
    trimesh.creation.box([40, 40, 40]).export(tmp_path / "parts" / "cube.stl")
    (file := tmp_path / "parts" / "part.urdf").write_text(URDF)
    world, _ = cell_of_scene({"mesh": str(file), "at": [0.6, 0.0]})
    assert (world.model.body_mass[-1], world.blocks[0].corners_m[:, 2].max()) == pytest.approx((0.3, 0.08), rel=0.01)
    with pytest.raises(RosRlError, match="Export it in metres"):
        read_object(tmp_path / "parts" / "cube.stl")


def test_a_scanned_object_is_read(shared_data):
    shape, mass_kg = read_object(sorted((shared_data / "ycb" / "graspable").rglob("*.urdf"))[0])
    assert (len(shape) >= 1, mass_kg > 0) == (True, True)


def test_workers_get_the_meshes_of_a_scene_and_the_same_metrics(cli, tmp_path):
    trimesh.creation.box([0.04, 0.05, 0.05]).export(tmp_path / "part.stl")
    (file := tmp_path / "scene.yaml").write_text("objects:\n  - {mesh: part.stl, at: [0.5, 0.0]}\n")
    one_worker, two_workers = (
        json.loads(cli("eval", "--scene", file, "--trials", 2, "--workers", n, "--json")[1]) for n in (1, 2)
    )
    assert one_worker["objects_lifted"] == 2
    assert one_worker | {"picks_per_hour": 0} == two_workers | {"picks_per_hour": 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("objects: []", "0 objects"),
        (f"version: 2\nobjects: [{CUBE}]", "format version"),
        (f"objects: [{CUBE}]\nkeep_out: 1", "Unknown key 'keep_out'"),
        ("objects: [{box: [0.05, 0.05, 0.05], at: [0.5, 0], obstacel: true}]", "Object 1 .* 'obstacle'"),
        (f"objects: [{CUBE}, {{box: [50, 50, 50], at: [0.5, 0]}}]", "Object 2 .* in metres"),
        ("objects: [{box: [0,05, 0,05, 0,05], at: [0.5, 0]}]", "decimal mark"),
        ("objects: [{box: [0.05, 0.05, 0.05]}]", "at must be"),
        ("objects: [{box: [0.05, 0.05, 0.05], at: [0.9, 0]}]", "outside the workspace"),
        ("objects: [{box: [0.05, 0.05, 0.05], at: [0.5, 0], yaw: 45}]", "radians"),
        ("objects: [{box: [0.05, 0.05, 0.05], at: [0.5, 0], depth: none}]", "depth: missing"),
        ("objects: [{mesh: absent.stl, at: [0.5, 0]}]", "There is no file"),
        ("objects: [{mesh: scene.yaml, at: [0.5, 0]}]", "not an STL"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(tmp_path, text, message):
    (file := tmp_path / "scene.yaml").write_text(text)
    with pytest.raises(RosRlError, match=message):
        read_yaml_scene(file, WORKSPACE)
