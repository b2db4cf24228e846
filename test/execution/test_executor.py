"""The executor, on the full simulated arm."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scenes import CUBE, act, cell_with, configured, table

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest
from ros_rl.robots.arms import kinematics_of
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World


def run(cell, *action, drop_off=False):
    return cell.execute(act(*action), cell.observe(), drop_off)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"robot__model": "ur5e", "gripper__model": "rg2", "robot__tool_yaw_rad": 0.8, "robot__wrist_max_rad": -0.5},
        {"robot__model": "baxter"},
    ],
)
def test_the_jaws_close_across_a_long_bar_at_every_angle(changes):
    for yaw in np.arange(16) * math.tau / 16:
        world, cell = cell_with(((0.045, 0.16, 0.03), 0.55, 0.14, yaw), **changes)
        heightmap = cell.observe()
        assert not cell.execute(act("grasp", 0.55, 0.14, yaw + math.pi / 2), heightmap, False).grasped
        assert cell.execute(act("grasp", 0.55, 0.14, yaw), heightmap, False).grasped
        assert world.gap_m == pytest.approx(0.045, abs=0.002)
        assert world.block_positions_m[0, 2] > world.settings.workspace.z_min_m + 0.15


@pytest.mark.parametrize("robot", ["ur5", "ur5e", "baxter"])
@pytest.mark.parametrize("seed", range(2))
def test_a_script_that_knows_the_true_poses_builds_a_stack(robot, seed):
    world = World(configured(robot__model=robot))
    cell = simulated_cell(world)
    cell.reset(SceneRequest("stack", 4, seed))
    for cube in (1, 2, 3):
        assert not cell.ground_truth().completed
        x, y, _, w, _, _, z = world.data.qpos[7 * (cube - 4) :][:7]
        assert run(cell, "grasp", x, y, 2 * math.atan2(z, w)).holding
        assert not run(cell, "place", *world.block_positions_m[0, :2]).holding
    assert cell.ground_truth().completed


def test_a_held_cube_stays_where_it_was_gripped():
    world, cell = cell_with((CUBE, 0.4, 0.1, 0))
    run(cell, "grasp", 0.4, 0.1)
    robot = world.settings.robot
    np.testing.assert_allclose(world.block_positions_m[0, :2], [robot.home_x_m, robot.home_y_m], atol=0.002)


def test_a_push_moves_a_block_along_the_yaw():
    world, cell = cell_with((CUBE, 0.5, 0.0, 0))
    outcome = run(cell, "push", 0.5, -0.05, math.pi / 2)
    assert not outcome.holding
    np.testing.assert_allclose(world.block_positions_m[0, :2], [0.5, 0.083], atol=0.01)


def test_closing_on_nothing_is_a_failed_grasp():
    _, cell = cell_with((CUBE, 0.4, 0.1, 0))
    assert not run(cell, "grasp", 0.6, -0.1).grasped


def test_an_object_that_slips_out_is_a_failed_grasp():
    world, cell = cell_with((CUBE, 0.5, 0.0, 0))
    world.model.body_mass[-1] = 5.0  # more than friction can hold
    gaps = []
    world.after_advance.append(lambda: gaps.append(world.gap_m))
    assert not run(cell, "grasp", 0.5, 0.0).grasped
    assert sum(abs(gap - 0.05) < 0.002 for gap in gaps) > 2  # it was pinched at first


def test_a_cleared_object_is_dropped_off_and_counted_as_lifted():
    world, cell = cell_with((CUBE, 0.5, 0.0, 0))
    outcome = run(cell, "grasp", 0.5, 0.0, drop_off=True)
    assert (outcome.grasped, outcome.holding) == (True, False)
    assert (cell.ground_truth().lifted, cell.ground_truth().completed) == (1, True)
    assert world.gap_m > 0.08


def test_an_object_pushed_out_is_lost_and_completes_nothing():
    _, cell = cell_with((CUBE, 0.5, 0.18, 0))
    run(cell, "push", 0.5, 0.135, math.pi / 2)
    assert (cell.ground_truth().lost, cell.ground_truth().completed) == (1, False)


@pytest.mark.parametrize("neighbour", [(CUBE, 0.555, 0.0, 0), ((0.05, 0.05, 0.2), 0.5, 0.052, 0)])
def test_neither_finger_nor_palm_comes_down_on_a_neighbour(neighbour):
    world, cell = cell_with((CUBE, 0.5, 0.0, 0), neighbour)
    before = world.block_positions_m
    assert not run(cell, "grasp", 0.5, 0.0).grasped
    np.testing.assert_allclose(world.block_positions_m, before, atol=0.001)


def test_the_model_moves_as_the_kinematics_say_and_stays_above_the_table():
    world, cell = cell_with()
    kinematics, tips = kinematics_of(world.settings.robot), []

    def note():
        fingers = world.data.geom_xpos[-2:].mean(axis=0) - [0, 0, 0.0325]
        tips.append((fingers, kinematics.tool_pose(world.joints_rad)[:3]))

    world.after_advance.append(note)
    run(cell, "grasp", 0.7, 0.2, 1.0)
    np.testing.assert_allclose(*zip(*tips, strict=True), atol=0.003)  # geoms are placed one step before the joints
    assert 0.002 < min(tip[2] for _, tip in tips) < 0.006


@pytest.mark.parametrize(
    ("action", "heightmap", "reason"),
    [
        (act("grasp", 0.8, 0.0), table(), "outside the workspace"),
        (act("push", math.nan, 0.0), table(), "NaN"),
        (act("grasp"), table(workspace=replace(table().workspace, x_max_m=0.7)), "another workspace"),
        (act("grasp"), replace(table(), height_m=table().height_m * np.nan), "shows nothing"),
    ],
)
def test_a_refused_action_moves_nothing(action, heightmap, reason):
    world, cell = cell_with()
    assert reason in cell.execute(action, heightmap, False).refusal
    assert world.time_s == 0


def test_a_held_object_must_be_placed_first_and_parking_lets_go():
    world, cell = cell_with((CUBE, 0.5, 0.0, 0))
    run(cell, "grasp", 0.5, 0.0)
    outcome = run(cell, "grasp", 0.6, 0.1)
    assert "Place it first" in outcome.refusal
    assert outcome.holding
    cell.executor.park()
    assert world.gap_m > 0.08


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workspace__x_max_m": 1.0}, "out of the arm's reach"),
        ({"workspace__x_min_m": 0.0, "robot__home_x_m": -0.3}, "out of the arm's reach"),
        ({"robot__home_x_m": 0.4, "robot__home_y_m": 0.0}, "camera would see the gripper"),
        ({"workspace__frame": "base"}, "half a turn"),
        ({"robot__model": "baxter", "workspace__x_max_m": 1.0}, "out of the arm's reach"),
        ({"gripper__model": "baxter"}, "does not fit"),
        ({"robot__drop_off": "0.5 0 0.2"}, "over the workspace"),
        ({"reset__tray": "0.3 0.6 -0.3 0"}, "overlaps"),
    ],
)
def test_a_workcell_that_cannot_work_is_refused(changes, message):
    with pytest.raises(RosRlError, match=message):
        cell_with(**changes)
