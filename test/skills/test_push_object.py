"""Twisting an unknown object, planning around others, and noticing that it has rolled or is half a turn off."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import configured
from scipy.spatial.transform import Rotation

from ros_rl.arrangement.objects import object_at, objects_in
from ros_rl.arrangement.planar import compose, transform_points
from ros_rl.foresight.twisting import find_straddle
from ros_rl.robots.gripper import GripperShape
from ros_rl.sim.blocks import UPRIGHT, Block, Material, box, centred_meshes
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.context import SkillContext
from ros_rl.skills.push_execution import execute_stroke
from ros_rl.skills.push_object import push_object
from ros_rl.skills.push_scene import PushScene
from ros_rl.skills.push_shape import ObjectShape
from ros_rl.skills.push_strokes import TIP_HEIGHT_M, StrokeSet
from ros_rl.skills.push_tracking import has_rolled, locate

GRIPPER = GripperShape.of(configured().gripper)
START_M = np.array([0.5, -0.08])


def rod(flattening=1.0, taper=1.0):
    """Return a rod of 24 facets along x, which is 12 cm long and 26 mm wide."""
    angles_rad = (np.arange(24) + 0.5) * math.tau / 24
    rings_m = (-0.06, 0.013), (0.06, 0.013 * taper)
    return centred_meshes(
        [np.array([(x, r * math.cos(a), flattening * r * math.sin(a)) for x, r in rings_m for a in angles_rad])]
    )


def table_with(shape, *others, **changes):
    """Return a world and a skill's context, with a shape at `START_M`, and boxes that are (size, x, y)."""
    world = World(settings := configured(run__mode="eval", camera__self_correct=False, **changes))
    blocks = [Block(shape, (0.8, 0.2, 0.2), np.array([*START_M, 0.016]), UPRIGHT, 0.05, material=Material())]
    blocks += [Block(box(*size), (0.2, 0.2, 0.8), np.array([x, y, size[2] / 2]), UPRIGHT) for size, x, y in others]
    world.load(blocks)
    world.advance(0.5)
    return world, SkillContext(simulated_cell(world), settings)


def look(context):
    context.forget()
    return object_at(objects_in(context.table_heightmap()), START_M)


def turn_in_place(world, axis, angle_deg):
    rotation = Rotation.from_matrix(world.block_rotations[0]) * Rotation.from_euler(axis, angle_deg, degrees=True)
    world.teleport_block(0, [*world.block_positions_m[0, :2], 0.016], rotation)
    world.advance(0.5)


def tilt_deg(world):
    return math.degrees(math.acos(min(world.block_rotations[0][2, 2], 1)))


def yaw_rad(world):
    return math.atan2(world.block_rotations[0][1, 0], world.block_rotations[0][0, 0])


def rectangle_m(length_m, width_m):
    return np.add.outer(np.arange(-length_m / 2, length_m / 2, 0.001), 1j * np.arange(-width_m / 2, width_m / 2, 0.001))


@given(st.floats(0.01, 0.035), st.floats(-math.pi, math.pi), st.floats(0.1, 2), st.sampled_from((-1, 1)))
def test_after_a_twist_the_object_has_made_the_turn_and_just_fits_between_the_fingers(
    width_m, axis_rad, turn_rad, sign
):
    axis = np.exp(1j * axis_rad)
    points_m = rectangle_m(0.1, width_m)[::2].ravel() * axis
    straddle = find_straddle(points_m, 0j, axis, GRIPPER)
    wrist_rad = straddle.wrist_turn_rad(sign * turn_rad)
    (motion,) = straddle.predict(np.array([wrist_rad]))
    assert motion[2] == pytest.approx(sign * turn_rad)
    moved_m = transform_points(motion, np.column_stack([points_m.real, points_m.imag])) @ (1, 1j)
    in_tool_m = (moved_m - complex(*straddle.pose[:2])) * np.exp(-1j * (straddle.pose[2] + wrist_rad))
    between_m = in_tool_m.real[np.abs(in_tool_m.imag) < GRIPPER.finger_width_m / 2]
    np.testing.assert_allclose((-between_m.min(), between_m.max()), straddle.opening_m / 2, atol=0.002)


def test_a_disc_and_a_plate_that_is_wider_than_the_gripper_cannot_be_twisted():
    square_m = rectangle_m(0.04, 0.04)[::2, ::2]
    assert find_straddle(square_m[np.abs(square_m) < 0.02], 0j, 1, GRIPPER) is None
    assert find_straddle(rectangle_m(0.15, 0.09)[::2, ::2].ravel(), 0j, 1, GRIPPER) is None


@pytest.mark.parametrize("turn_rad", [2.0, -2.0])
def test_a_twist_turns_a_rod_within_a_narrow_wrist_range_and_then_lets_go_and_rises(turn_rad):
    world, context = table_with(rod(), robot__wrist_min_rad=-4.8, robot__wrist_max_rad=1.4)
    template = look(context)
    twist = StrokeSet(ObjectShape(template), context.settings).twist(turn_rad)
    assert execute_stroke(context, twist, compose(template.pose, twist.start), TIP_HEIGHT_M) is twist
    assert yaw_rad(world) == pytest.approx(turn_rad, abs=0.15)
    assert context.arm.gap_m > twist.opening_m + 0.01
    assert context.height_m > template.top_m > world.block_positions_m[0, 2]


def test_a_rod_that_a_sideways_push_rolls_is_moved_sideways_without_rolling():
    world, context = table_with(rod(), sim__friction=0.35)
    template = look(context)
    strokes = StrokeSet(ObjectShape(template), context.settings)
    sideways = strokes.push(np.linalg.norm(strokes.starts - (0, -0.03, math.pi / 2), axis=1).argmin(), 20)
    execute_stroke(context, sideways, compose(template.pose, sideways.start), TIP_HEIGHT_M)
    assert tilt_deg(world) > 45

    world, context = table_with(rod(), sim__friction=0.35)
    tilts_deg = []
    context = SkillContext(context.cell, context.settings, lambda: tilts_deg.append(tilt_deg(world)))
    assert push_object(context, np.array([*START_M, 0.5, 0.05, 0]))
    assert math.dist(world.block_positions_m[0, :2], (0.5, 0.05)) < 0.02
    assert abs(yaw_rad(world)) < 0.17
    assert max(tilts_deg) < 45


def test_an_object_is_pushed_around_a_wall_without_moving_it():
    world, context = table_with(box(0.07, 0.035, 0.025), ((0.14, 0.02, 0.03), 0.5, 0.0))
    assert push_object(context, np.array([*START_M, 0.5, 0.09, 1.0]))
    np.testing.assert_allclose(world.block_positions_m[:, :2], [(0.5, 0.09), (0.5, 0.0)], atol=0.015)
    assert abs(world.block_positions_m[1, 1]) < 0.002


def test_an_object_that_has_rolled_is_not_reported_as_at_its_goal(caplog):
    world, context = table_with(rod(0.85))
    park, rolls = context.park, [90]

    def park_and_roll():
        holding = park()
        if context.calls and rolls:
            turn_in_place(world, "x", rolls.pop())
        return holding

    context.park = park_and_roll
    assert not push_object(context, np.array([*START_M, 0.55, -0.08, 0]))
    assert "has probably rolled" in caplog.text


def test_an_object_that_is_fixed_to_the_table_is_given_up_after_four_strokes(caplog):
    world, context = table_with(box(0.07, 0.035, 0.032))
    world.load([replace(world.blocks[0], fixed=True)])
    assert not push_object(context, np.array([*START_M, 0.5, 0.05, 0]))
    assert "was stopped in 4 strokes" in caplog.text
    assert len(context.calls) < 8


@pytest.mark.parametrize("sensor", ["simple", "realistic"])
def test_an_object_that_has_only_turned_has_not_rolled(sensor):
    world, context = table_with(rod(0.85), sim__sensor=sensor)
    template = look(context)
    turn_in_place(world, "z", 70)
    context.forget()
    pose, seen, _ = locate(template, np.append(template.pose[:2], 1.2), template, context.table_heightmap())
    assert not has_rolled(template, pose, seen, can_roll=True)


def test_an_unexpected_half_turn_is_seen_if_the_ends_differ_and_a_large_surprise_is_ambiguous_if_they_do_not():
    sightings = []
    for shape, turn_deg in ((rod(taper=0.4), 170), (rod(), 100), (rod(), 20)):
        world, context = table_with(shape)
        template = look(context)
        turn_in_place(world, "z", turn_deg)
        context.forget()
        sightings.append(locate(template, template.pose, template, context.table_heightmap()))
    assert math.remainder(sightings[0].pose[2], math.tau) == pytest.approx(math.radians(170), abs=0.1)
    assert [each.is_ambiguous for each in sightings] == [False, True, False]


def test_only_under_a_force_limit_do_the_fingers_come_down_in_the_objects_shadow():
    reachable = []
    for limit_n in (50, 0):
        _, context = table_with(box(0.04, 0.09, 0.032), safety__force_limit_n=limit_n)
        template = look(context)
        strokes = StrokeSet(ObjectShape(template), context.settings)
        scene = PushScene(strokes, template.pose, template.pose, template, [])
        reachable.append(scene.reachable[strokes.starts[:, 0] < -0.025, 0].mean())
    assert reachable[0] > 0.9 > 0.3 > reachable[1]


def test_a_plan_across_a_large_workspace_reaches_its_goal():
    large = {
        "workspace__x_min_m": 0.25,
        "workspace__x_max_m": 0.62,
        "workspace__y_min_m": -0.5,
        "workspace__y_max_m": 0.5,
        "workspace__z_max_m": 0.15,
    }
    world, context = table_with(box(0.07, 0.035, 0.025), robot__home_y_m=-0.68, sim__camera_distance_m=1.3, **large)
    assert push_object(context, np.array([*START_M, 0.45, 0.28, 0]))
    assert math.dist(world.block_positions_m[0, :2], (0.45, 0.28)) < 0.025
