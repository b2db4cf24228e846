"""Finding a tote in a heightmap, and keeping its walls from counting as objects."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import WORKSPACE, cell_of_scene, configured, table

from ros_rl.core.errors import RosRlError
from ros_rl.execution.observation import observe
from ros_rl.perception.tote import find_tote, without_walls
from ros_rl.store.heightmap_file import write_heightmap
from ros_rl.tasks import make_task

FAR_CUBE = {"box": [0.04, 0.04, 0.04], "at": [0.5, 0.0]}


def tote_at(first_row, last_row, first_column, last_column, height_m):
    heightmap = table()
    heightmap.height_m[first_row - 5 : last_row + 5, first_column - 5 : last_column + 5] = height_m
    heightmap.height_m[first_row:last_row, first_column:last_column] = 0
    return heightmap


@given(*[st.integers(10, 70), st.integers(150, 210)] * 2, st.floats(0.04, 0.2))
def test_any_tote_is_measured(first_row, last_row, first_column, last_column, height_m):
    found = find_tote(tote_at(first_row, last_row, first_column, last_column, height_m))
    x_m, y_m = (
        WORKSPACE.x_min_m + 0.002 * np.array([first_column, last_column]),
        WORKSPACE.y_min_m + 0.002 * np.array([first_row, last_row]),
    )
    assert list(found.values()) == pytest.approx([*x_m, *y_m, 0, height_m, 0.01], abs=0.0011)


def test_an_object_in_the_middle_is_not_taken_for_the_floor():
    heightmap = tote_at(30, 190, 30, 190, 0.08)
    heightmap.height_m[90:135, 90:135] = 0.045
    with pytest.raises(RosRlError, match="not empty"):
        find_tote(heightmap)


def test_a_stray_reading_of_a_wall_is_no_object():
    heightmap, settings = table(), configured(task__name="clear", tote__height_m=0.1)
    heightmap.height_m[4, 4] = heightmap.height_m[100, 4] = 0.08
    assert make_task(settings).read(without_walls(heightmap, settings.tote)).progress == 1


def test_a_bare_table_is_no_tote():
    with pytest.raises(RosRlError, match="No tote was found"):
        find_tote(table())


@pytest.mark.parametrize("sensor", ["simple", "realistic"])
def test_the_command_measures_a_tote_through_the_camera(cli, tmp_path, sensor):
    sides = {"x_min_m": 0.35, "x_max_m": 0.65, "y_min_m": -0.17, "y_max_m": 0.13}
    sides = {f"workspace.{name}": each for name, each in sides.items()}
    world, cell = cell_of_scene(FAR_CUBE, tote__height_m=0.08, sim__sensor=sensor, **sides)
    world.teleport_block(0, (0, 20, -0.4))
    world.advance(0.01)
    write_heightmap(file := tmp_path / "empty.npz", observe({"camera": cell.camera.capture()}, configured()).heightmap)
    found = json.loads(cli("tote", file, "--json")[1])
    assert found == pytest.approx(
        sides | {"workspace.z_min_m": 0, "tote.height_m": 0.08, "tote.wall_m": 0.012}, abs=0.006
    )


def test_a_tote_is_complete_only_if_the_camera_sees_all_of_its_floor():
    for tilt_deg, complete in ((0, True), (35, False)):
        world, cell = cell_of_scene(FAR_CUBE, tote__height_m=0.1, sim__camera_tilt_deg=tilt_deg)
        task = make_task(world.settings)
        assert task.read(cell.observe()).progress < 1
        world.teleport_block(0, (0, 20, -0.4))
        world.advance(0.01)
        assert (task.read(cell.observe()).progress == 1) == complete
