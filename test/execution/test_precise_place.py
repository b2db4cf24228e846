"""The place that gives its own height, opening and turn."""

import math

import numpy as np
import pytest
from scenes import cell_with

from ros_rl.core.actions import Action, Primitive
from ros_rl.sim.contacts import ContactMonitor

BAR, CUBE = (0.1, 0.03, 0.03), (0.04, 0.04, 0.04)


def moved(cell, grasp, place):
    assert cell.execute(Action(Primitive.GRASP, *grasp, 0.0, 0.06, 0.02), cell.observe(), False).grasped
    return cell.execute(Action(Primitive.PLACE, *place, 0.0, 0.046, 0.02), cell.observe(), False)


@pytest.mark.parametrize("changes", [{}, {"robot__wrist_min_rad": -4.8, "robot__wrist_max_rad": 1.6}])
@pytest.mark.parametrize(("grasp_yaw", "turn"), [(math.pi / 2, math.pi), (3 * math.pi / 2, -2.0)])
def test_the_object_turns_by_the_difference_of_the_yaws_and_not_half_a_turn_more(grasp_yaw, turn, changes):
    world, cell = cell_with((BAR, 0.5, -0.1, 0.0), **changes)
    assert not moved(cell, (0.51, -0.1, 0.03, grasp_yaw), (0.5, 0.1, 0.0315, grasp_yaw + turn)).refusal
    np.testing.assert_allclose(world.block_rotations[0][:2, 0], (math.cos(turn), math.sin(turn)), atol=0.05)
    centre_m = 0.5 - 0.01 * math.cos(turn), 0.1 - 0.01 * math.sin(turn)
    np.testing.assert_allclose(world.block_positions_m[0, :2], centre_m, atol=0.003)


def test_a_cube_is_set_down_close_beside_a_taller_block_without_moving_it():
    world, cell = cell_with((CUBE, 0.5, -0.1, 0.0), ((0.04, 0.04, 0.06), 0.5, 0.1, 0.0))
    lowest_m = []
    world.after_advance.append(lambda: lowest_m.append(world.block_positions_m[0, 2] if world.gap_m < 0.041 else 1))
    monitor = ContactMonitor(world)
    assert not moved(cell, (0.5, -0.1, 0.04, 0.0), (0.5, 0.146, 0.0415, 0.0)).refusal
    np.testing.assert_allclose(world.block_positions_m[:, :2], [(0.5, 0.146), (0.5, 0.1)], atol=0.003)
    assert [each for each in lowest_m if each < 1][-1] < 0.024  # It was let go under 4 mm above the table.
    assert not monitor.collision


def test_an_object_that_meets_another_stops_the_arm_before_it_slides_into_the_palm():
    world, cell = cell_with((CUBE, 0.5, -0.1, 0.0), ((0.04, 0.04, 0.06), 0.5, 0.1, 0.0))
    monitor = ContactMonitor(world)
    outcome = moved(cell, (0.5, -0.1, 0.04, 0.0), (0.5, 0.136, 0.0415, 0.0))
    assert (outcome.holding, "limit of 16 N" in outcome.refusal, monitor.collision) == (True, True, "")


def test_a_place_cannot_ask_for_a_height_inside_the_table():
    world, cell = cell_with((CUBE, 0.5, -0.1, 0.0))
    monitor = ContactMonitor(world)
    assert not moved(cell, (0.5, -0.1, 0.04, 0.0), (0.5, 0.1, -0.2, 0.0)).holding
    assert monitor.peak_force_n < 50


@pytest.mark.parametrize("grip_m", [-0.03, 0.03])
def test_a_long_object_is_parked_broadside_where_no_camera_takes_it_for_an_obstacle(grip_m):
    world, cell = cell_with(((0.28, 0.03, 0.03), 0.5, -0.1, 0.0))
    grasp = Action(Primitive.GRASP, 0.5 + grip_m, -0.1, 0.03, math.pi / 2, 0.0, 0.06, 0.02)
    assert cell.execute(grasp, cell.observe(), False).grasped
    ahead_m = np.subtract(world.settings.workspace.centre_m, world.settings.robot.home_m[:2])
    assert abs(world.block_rotations[0][:2, 0] @ ahead_m) < 0.25 * np.linalg.norm(ahead_m)
