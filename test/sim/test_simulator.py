"""The simulated scenes, the camera model and domain randomisation."""

import mujoco
import numpy as np
import pytest
from scenes import CUBE, cell_with, configured
from scipy.spatial.transform import Rotation

from ros_rl.core.records import SceneRequest
from ros_rl.sim.blocks import SHAPES, Block
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World


@pytest.fixture(scope="module")
def heap():
    world = World(configured())
    cell = simulated_cell(world)
    cell.reset(SceneRequest("clear", 30, 3))
    cell.observe()
    return world, cell


def test_a_heap_settles_inside_the_workspace(heap):
    world, _ = heap
    assert len(world.blocks) == 30
    assert min(world.settings.workspace.margin_m(x, y) for x, y, _ in world.block_positions_m) >= 0
    assert world.blocks_at_rest


def test_the_camera_has_the_configured_noise_and_missing_pixels(heap):
    world, cell = heap
    exact, noisy = cell.camera.caster.render(world.model, world.data)[0], cell.camera.capture().depth.image
    assert noisy.shape == (480, 640)
    assert np.nanstd(noisy - exact) == pytest.approx(0.0015, rel=0.05)
    on_edge = np.abs(np.diff(exact, axis=0)) > 0.01
    assert 0.02 <= np.isnan(noisy).mean() < 0.04
    assert np.isnan(noisy[1:][on_edge]).mean() > 0.2


def test_casting_only_covered_pixels_equals_casting_all(heap):
    world, cell = heap
    caster = cell.camera.caster
    depth, pose = caster.render(world.model, world.data)[0], caster.base_from_camera
    for row, column in np.random.default_rng(0).integers((480, 640), size=(2000, 2)):
        ray = pose[:3, :3] @ [(column - 320) / 618.62, (row - 240) / 618.62, 1]
        length = np.linalg.norm(ray)
        distance = mujoco.mj_ray(world.model, world.data, pose[:3, 3].copy(), ray / length, None, True, -1, None)
        assert depth[row, column] == pytest.approx(distance / length, abs=1e-4)


def test_a_seed_fixes_the_scene_and_the_parked_arm_is_out_of_view():
    cells = [simulated_cell(World(configured())) for _ in range(3)]
    for cell, seed in zip(cells, (5, 5, 6), strict=True):
        cell.reset(SceneRequest("stack", 4, seed))
    first, same, other = (cell.observe() for cell in cells)
    np.testing.assert_array_equal(first.height_m, same.height_m)
    assert np.abs(first.surface_m - other.surface_m).max() > 0.03
    assert 0.04 <= np.nanmax(first.height_m) < 0.058


def test_the_arch_is_hollow():
    world = World(configured())
    upright = Rotation.identity()
    arch = Block(SHAPES["arch"], (1, 0, 0), np.array([0.5, 0, 0.025]), upright)
    world.load([arch, Block(SHAPES["half cylinder"], (0, 1, 0), np.array([0.5, 0, 0.0125]), upright)])
    world.advance(1.0)
    np.testing.assert_allclose(world.block_positions_m, [[0.5, 0, 0.025], [0.5, 0, 0.0125]], atol=0.002)


def test_sizes_friction_noise_and_the_camera_vary_only_on_request_and_the_heightmap_stays_true():
    def conditions(**spreads):
        world = World(configured(task__block_size_m=0.05, **spreads))
        cell, rows = simulated_cell(world), []
        for seed in range(5):
            cell.reset(SceneRequest("stack", 4, seed))
            heightmap, caster = cell.observe(), cell.camera.caster
            for x, y, z in world.block_positions_m:
                assert heightmap.surface_z_m(x, y) == pytest.approx(2 * z, abs=0.005)
            noise = np.nanstd(cell.camera.capture().depth.image - caster.render(world.model, world.data)[0])
            rows.append([2 * z, world.model.geom_friction[-1, 0], noise, *caster.base_from_camera[:3, 3]])
        return np.ptp(rows, axis=0)

    min_ranges = [0.004, 0.1, 0.0003, 0.02, 0.02, 0.02]
    assert (conditions() < np.divide(min_ranges, 10)).all()
    spreads = {"size_spread": 0.2, "friction_spread": 0.3, "noise_spread": 0.5, "camera_spread_m": 0.08}
    assert (conditions(**{f"sim__{name}": value for name, value in spreads.items()}) > min_ranges).all()


def test_a_block_that_is_teleported_as_mujoco_puts_it_to_sleep_still_falls():
    for steps in range(1, 40):
        world, _ = cell_with((CUBE, 0.5, 0.0, 0))
        world.advance(0.004 * steps)
        world.teleport_block(0, (0.5, 0.0, 0.4))
        world.advance(0.1)
        assert world.block_positions_m[0, 2] < 0.39
