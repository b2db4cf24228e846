"""Each of the executor's safety checks, in process."""

import math
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scenes import CUBE, act, cell_with, configured, table

from ros_rl.core.errors import DisturbedError, MotionError, RosRlError, UnsafeMotionError
from ros_rl.execution.attached_object import AttachedObject
from ros_rl.execution.clearance import ceiling_z_m
from ros_rl.execution.collisions import PlanningScene
from ros_rl.execution.validator import TrajectoryValidator
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import Waypoint, plan_joint_path, plan_path

SETTINGS = configured(safety__keep_out="0.3 0.7 0.3 0.5 0 0.6", robot__wrist_min_rad=-4.0)
START = kinematics_of(SETTINGS.robot).inverse(np.array([0.5, -0.15, 0.12, 0]))[0]
OPEN = PlanningScene(0.084)


def line(x_m=0.5, y_m=0.15, z_m=0.12):
    return plan_path(START, [Waypoint(x_m, y_m, z_m, 0.0, 0.5)], SETTINGS.robot)


def joint_move(joint, by_rad):
    return plan_joint_path([START, START + by_rad * np.eye(6)[joint]], SETTINGS.robot)


@pytest.mark.parametrize(
    ("trajectory", "scene", "message"),
    [
        (replace(line(), positions_rad=line().positions_rad * np.nan), OPEN, "NaN"),
        (replace(line(), velocities_rad_s=line().velocities_rad_s + 0.01), OPEN, "rest to rest"),
        (replace(line(), positions_rad=line().positions_rad + 0.1), OPEN, "not where its path begins"),
        (line().slowed(4), OPEN, "too fast"),
        (joint_move(5, -3.0), OPEN, "wrist_3_joint past its limit"),
        (joint_move(4, 1.8), OPEN, "flip the wrist"),
        (joint_move(2, 0.9), OPEN, "into itself|into the table"),
        (joint_move(3, 2.6), OPEN, "into itself"),
        (line(z_m=-0.005), OPEN, "gripper into the table"),
        (line(z_m=0.03), replace(OPEN, held=AttachedObject(0.05, 0.05, 0.04)), "object into the table"),
        (line(y_m=0.28), OPEN, "into a keep-out box"),
        (line(), replace(OPEN, heightmap=table((0.54, 0, 0.13))), "gripper into what stands"),
        (
            line(),
            replace(OPEN, heightmap=table((0.5, 0, 0.1)), held=AttachedObject(0.05, 0.05, 0.03)),
            "object into what stands",
        ),
        (line(), replace(OPEN, heightmap=table((0.37, 0, 0.45))), "link into what stands"),
    ],
)
def test_the_validator_refuses(trajectory, scene, message):
    with pytest.raises(UnsafeMotionError, match=message):
        TrajectoryValidator(SETTINGS).check(trajectory, START, scene)


def test_the_validator_passes_a_path_that_clears_all_of_it():
    path, scene = line(), replace(OPEN, heightmap=table((0.5, 0, 0.08)), held=AttachedObject(0.05, 0.05, 0.03))
    assert TrajectoryValidator(SETTINGS).check(path, START, scene) is path


def test_without_an_obstacle_map_an_unseen_patch_is_as_high_as_the_workspace():
    heightmap = table((0.5, 0, 0.05))
    heightmap.height_m[10:30, 10:30] = heightmap.height_m[60, 60] = np.nan
    assert ceiling_z_m(heightmap)[[112, 20, 60], [112, 20, 60]] == pytest.approx([0.05, 0.3, 0])
    world, cell = cell_with()
    assert "no camera sees" in cell.execute(act("grasp", 0.35, -0.15), heightmap, False).refusal
    assert world.time_s == 0


@pytest.mark.parametrize("robot", ["ur5", "baxter"])
def test_the_first_move_rises_out_from_between_towers(robot):
    tower = (0.04, 0.04, 0.18)
    world, cell = cell_with((tower, 0.55, 0.04, 0), (tower, 0.55, 0.26, 0), robot__model=robot)
    low = world.kinematics.inverse(np.array([0.55, 0.15, world.settings.workspace.z_min_m + 0.02, 0]))[0]
    low[-2] += 0.1  # out of its working posture
    world.load(world.blocks, np.append(low, [0.036, 0.036]))
    before = world.block_positions_m
    cell.park()
    np.testing.assert_allclose(
        world.kinematics.tool_pose(world.joints_rad)[:3], world.settings.robot.home_m, atol=0.005
    )
    np.testing.assert_allclose(world.block_positions_m, before, atol=0.001)


@pytest.mark.parametrize("action", [act("grasp", 0.542, 0.0), act("push", 0.44, 0.0)])
def test_the_force_limit_ends_a_descent_or_a_push_and_the_arm_backs_off(action):
    def press(**changes):
        world, cell = cell_with((CUBE, 0.5, 0.0, 0), **changes)
        world.model.body_mass[-1] = 200.0
        mujoco.mj_setConst(world.model, mujoco.MjData(world.model))
        return world, cell.execute(action, table((0.35, 0.15, 0.05)), False)  # which does not show this block

    world, outcome = press()
    assert ("over the limit of 50 N" in outcome.refusal, outcome.grasped) == (True, False)
    np.testing.assert_allclose(world.kinematics.tool_pose(world.joints_rad)[:3], SETTINGS.robot.home_m, atol=0.005)
    with pytest.raises(MotionError, match="not where its path begins"):
        press(safety__force_limit_n=0)


def test_a_dry_run_says_what_it_would_do_and_moves_nothing():
    world, cell = cell_with((CUBE, 0.5, 0.0, 0), safety__dry_run=True)
    cell.park()
    with pytest.raises(RosRlError, match=r"would grasp at \(0.500, 0.000, 0.02"):
        cell.execute(act("grasp"), cell.observe(), False)
    assert world.time_s == 0


@pytest.mark.parametrize(("height_m", "changes"), [(0.4, {}), (0.15, {"safety__tall_m": 0.1})])
def test_something_as_tall_as_a_hand_stops_everything(height_m, changes):
    world, cell = cell_with(((0.06, 0.06, height_m), 0.5, 0.0, 0), **changes)
    with pytest.raises(DisturbedError, match="too tall"):
        cell.execute(act("grasp", 0.6, 0.1), table((0.5, 0, height_m)), False)
    assert world.time_s == 0
    with pytest.raises(DisturbedError, match="too tall"):
        cell.observe()


def test_a_cleared_object_goes_to_the_drop_off_and_the_wrist_keeps_its_range():
    limits = {"robot__wrist_min_rad": 0.2, "robot__wrist_max_rad": 3.6}
    world, cell = cell_with((CUBE, 0.5, 0.0, 1.2), robot__drop_off="0.3, 0.5, 0.15", **limits)
    wrists, reached_m = [], []
    world.after_advance.append(
        lambda: (wrists.append(world.joints_rad[-1]), reached_m.append(world.block_positions_m[0, :2]))
    )
    assert cell.execute(act("grasp", 0.5, 0.0, 1.2), cell.observe(), True).grasped
    assert min(math.dist(each, (0.3, 0.5)) for each in reached_m) < 0.005
    assert 0.2 < min(wrists) < max(wrists) < 3.6
    assert cell.ground_truth().lifted == 1


def test_a_block_that_is_in_the_air_is_waited_for():
    world, cell = cell_with(((0.05, 0.05, 0.05), 0.5, 0.0, 0))
    world.teleport_block(0, (0.5, 0.0, 0.36))
    world.advance(0.004)
    assert cell.observe().top_m < 0.06
