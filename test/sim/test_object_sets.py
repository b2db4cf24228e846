"""The objects of a heap: users' files, the generator, and how the realistic sensor sees them."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scenes import cell_of_scene, configured

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest
from ros_rl.sim.depth_noise import Surfaces, realistic_noise
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.generated_objects import generate_object
from ros_rl.sim.object_files import read_object
from ros_rl.sim.object_sets import read_object_set
from ros_rl.sim.world import World
from ros_rl.tasks.change import scene_changed

MJCF = """<mujoco><asset><mesh name="part" file="part.stl" scale="0.001 0.001 0.001"/></asset><worldbody>
<geom type="plane" size="1 1 1"/><body><freejoint/><geom type="mesh" mesh="part" mass="0.2"/></body>
</worldbody></mujoco>"""


def sizes_m(*paths, **changes):
    entries = read_object_set(configured(sim__objects="\n".join(map(str, paths)), **changes)).entries
    return [sorted(np.ptp(each.corners_m, axis=0).round(4)) for each in entries]


def test_a_folder_gives_its_meshes_and_nothing_else(tmp_path):
    for name in ("a.STL", "b.obj", "below/c.ply"):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        trimesh.creation.box([0.02, 0.03, 0.04]).export(file, file_type=file.suffix[1:].lower())
    for name in ("._a.STL", "notes.txt", "package.xml"):
        (tmp_path / name).write_text("not an object")
    assert sizes_m(tmp_path) == [[0.02, 0.03, 0.04]] * 3


def test_a_folder_gives_the_meshes_that_no_model_uses_and_names_what_it_leaves_out(tmp_path, caplog):
    for name in ("parts", "parts/launch", "elsewhere"):
        (tmp_path / name).mkdir()
    trimesh.creation.box([20, 30, 40]).export((folder := tmp_path / "parts") / "part.stl")
    trimesh.creation.box([0.01, 0.01, 0.01]).export(folder / "loose part.stl")
    trimesh.creation.box([0.05, 0.05, 0.05]).export(tmp_path / "elsewhere" / "linked.stl")
    (folder / "link").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    for name, text in (("part.xml", MJCF), ("launch/view.launch.xml", "<launch/>"), ("bracket.step", "ISO-10303-21;")):
        (folder / name).write_text(text)
    assert sizes_m(folder) == [[0.02, 0.03, 0.04], [0.01] * 3, [0.05] * 3]
    assert "left out: bracket.step" in caplog.text


def test_a_mesh_with_holes_and_a_latin_1_name_is_simulated(tmp_path):
    mesh = trimesh.creation.box([0.03, 0.04, 0.05])
    mesh.update_faces(np.arange(12) > 1)
    (file := tmp_path / "open.obj").write_bytes(("o Würfel\n" + mesh.export(file_type="obj")).encode("latin-1"))
    world, _ = cell_of_scene({"mesh": str(file), "at": [0.5, 0.0]})
    assert world.block_positions_m[0] == pytest.approx((0.5, 0, 0.025), abs=0.004)


def test_an_evaluation_of_a_run_uses_its_objects_whatever_their_number(cli, tmp_path):
    trimesh.creation.box([0.12, 0.12, 0.12]).export(file := tmp_path / "too wide.stl")
    assert cli("train", "--objects", "generated", file, "--actions", 1, "--out", tmp_path / "run")[0] == 0
    file.unlink()
    status, _, err = cli("eval", "--policy", tmp_path / "run", "--trials", 1, "--set", "task.eval_objects=2")
    assert (status, "There is no file" in err) == (2, True)


def test_millimetres_are_refused_or_converted_on_request(tmp_path):
    trimesh.creation.box([20, 30, 40]).export(file := tmp_path / "part.stl")
    with pytest.raises(RosRlError, match=r"looks like millimetres.*sim\.mesh_unit=mm"):
        sizes_m(file)
    assert sizes_m(file, sim__mesh_unit="mm") == [[0.02, 0.03, 0.04]]


def test_an_mjcf_object_has_its_scale_and_its_mass_and_its_mesh_is_not_a_second_object(tmp_path):
    trimesh.creation.box([20, 30, 40]).export(tmp_path / "part.stl")
    (file := tmp_path / "part.xml").write_text(MJCF)
    assert (sizes_m(tmp_path), read_object(file)[1]) == ([[0.02, 0.03, 0.04]], pytest.approx(0.2))


def test_a_decomposition_is_cached_and_a_damaged_entry_is_computed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    trimesh.creation.annulus(0.03, 0.045, 0.03, sections=8).export(file := tmp_path / "ring.stl")
    pieces = len(read_object(file)[0])
    (entry,) = (tmp_path / "ros_rl").iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    assert len(read_object(file)[0]) == pieces > 1
    monkeypatch.delattr(trimesh.decomposition, "convex_decomposition")
    assert len(read_object(file)[0]) == pieces


@given(st.integers(0, 2**32))
def test_a_generated_thin_part_is_4_to_12_mm_thick(seed):
    part = generate_object(np.random.default_rng(seed), configured().gripper, "thin")
    assert 0.004 <= np.ptp(part.corners_m, axis=0).min() <= 0.012


def sensed_m(depth_m, incidence_deg=0.0, albedo=0.5, shiny=0.0):
    surfaces = Surfaces(*(np.full_like(depth_m, each) for each in (np.radians(incidence_deg), albedo, shiny)))
    return realistic_noise(depth_m, surfaces, 0.0015, 0.0, 1.0, np.random.default_rng(0))


def test_the_realistic_sensor_has_correlated_noise_that_grows_with_distance():
    near_m, far_m = (sensed_m(np.full((120, 160), each, np.float32)) for each in (0.8, 1.6))
    assert (near_m.std(), far_m.std()) == pytest.approx((0.0015, 0.0039), rel=0.1)
    assert np.corrcoef(near_m[:, 1:].ravel(), near_m[:, :-1].ravel())[0, 1] > 0.6


def test_the_realistic_sensor_drops_grazing_dark_and_shiny_surfaces():
    flat_m = np.full((120, 160), 0.8, np.float32)
    assert not np.isnan(sensed_m(flat_m, 60)).any()
    for surface in ({"incidence_deg": 80}, {"albedo": 0.02}, {"incidence_deg": 60, "shiny": 1.0}):
        assert 0.3 < np.isnan(sensed_m(flat_m, **surface)).mean() < 0.8


def test_the_realistic_sensor_fattens_an_edge_and_puts_flying_pixels_behind_it():
    depth_m = np.full((120, 160), 0.8, np.float32)
    depth_m[:, :80] = 0.7
    sensed = sensed_m(depth_m)
    assert 80.5 < (sensed < 0.71).sum(axis=1).mean() < 82
    assert 10 < (np.abs(sensed - 0.75) < 0.04).sum() < 60


def test_the_realistic_sensors_flicker_is_not_taken_for_a_change_of_the_scene():
    settings = configured(task__name="clear", sim__objects="generated", tote__height_m=0.1, sim__sensor="realistic")
    cell = simulated_cell(World(settings))
    for seed in (4, 6, 7, 13):  # These have dark or shiny objects.
        cell.scene.reset(SceneRequest("clear", 10, seed, 0))
        assert not scene_changed(cell.observe(), cell.observe())
    cubes = ({"box": [0.04] * 3, "at": [x_m, 0.0]} for x_m in (0.5, 0.51))
    assert scene_changed(*(cell_of_scene(cube, sim__sensor="realistic")[1].observe() for cube in cubes))
