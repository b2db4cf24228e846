"""Picks with their own opening and depth, along blended paths and in a tote. Every safety check still holds."""

import math

import numpy as np
import pytest
from scenes import act, cell_of_scene, table

from ros_rl.affordance.loading import load_policy
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.errors import MotionError
from ros_rl.sim.blocks import UNPAINTED, UPRIGHT, Block, Material, Piece
from ros_rl.sim.contacts import ContactMonitor
from ros_rl.sim.devices import SimGripper

CUBE = {"box": [0.04, 0.04, 0.04], "at": [0.55, 0.05]}


def grasp(x_m=0.55, y_m=0.05, yaw_rad=0.0, top_m=0.04, opening_m=0.055, depth_m=0.02):
    return Action(Primitive.GRASP, x_m, y_m, top_m, yaw_rad, 0.0, opening_m, depth_m)


def test_a_grasp_has_the_opening_and_the_depth_that_it_asks_for():
    world, cell = cell_of_scene(CUBE)
    at_phase = {}

    def note(phase):
        at_phase[phase] = world.gap_m, world.kinematics.tool_pose(world.joints_rad)[2]

    assert cell.executor.execute(grasp(depth_m=0.012), cell.observe(), True, note).grasped
    assert at_phase["grip"] == pytest.approx((0.055, 0.028), abs=0.001)


def test_a_depth_below_the_table_ends_above_it():
    world, cell = cell_of_scene(CUBE)
    monitor = ContactMonitor(world)
    outcome = cell.execute(grasp(depth_m=0.5), cell.observe(), True)
    assert (outcome.grasped, outcome.refusal, monitor.collision) == (True, "", "")


@pytest.mark.parametrize("changes", [{"opening_m": math.nan}, {"opening_m": 55.0}, {"depth_m": -0.01}])
def test_a_senseless_opening_or_depth_is_refused(changes):
    _, cell = cell_of_scene(CUBE)
    assert "Give both in metres" in cell.execute(grasp(**changes), cell.observe(), True).refusal


def test_a_blended_pick_is_faster_than_one_that_stops_at_each_corner():
    durations_s = []
    for blend_m in (0.12, 0.0):
        world, cell = cell_of_scene(CUBE, robot__blend_m=blend_m)
        monitor, start_s = ContactMonitor(world), world.time_s
        assert (cell.execute(grasp(), cell.observe(), True).grasped, monitor.collision) == (True, "")
        durations_s.append(world.time_s - start_s)
    assert durations_s[0] < 0.8 * durations_s[1]


@pytest.mark.parametrize("kind", ["descent", "lift"])
def test_a_blended_pick_that_meets_a_fixture_stays_under_150_n(kind):
    world, cell = cell_of_scene(CUBE | {"fixed": True, "yaw": 0.2})
    monitor, heightmap, action = ContactMonitor(world), cell.observe(), grasp(0.553, opening_m=0.07)
    if kind == "descent":  # a wrong heightmap, on which a finger has room where the fixture is
        heightmap, action = table((0.58, 0.05, 0.04), edge_m=0.02), grasp(0.58)
    outcome = cell.executor.execute(action, heightmap, True)
    assert kind == "lift" or "over the limit" in outcome.refusal
    assert (outcome.holding, monitor.collision) == (False, "")
    assert 20 < monitor.peak_force_n <= 150


def test_the_arm_does_not_descend_while_the_fingers_still_move(monkeypatch):
    world, cell = cell_of_scene(CUBE)
    monkeypatch.setattr(SimGripper, "start_move", lambda self, gap_m: lambda wait: wait)
    with pytest.raises(MotionError, match="fingers had not reached their gap"):
        cell.execute(grasp(), cell.observe(), True)
    assert world.kinematics.tool_pose(world.joints_rad)[2] > 0.045


def test_fingers_that_are_at_their_gap_are_ready_before_their_driver_says_so(monkeypatch):
    _, cell = cell_of_scene(CUBE)
    start_move = SimGripper.start_move

    def start_move_and_report_late(gripper, gap_m):
        ended = start_move(gripper, gap_m)
        return lambda wait: wait and ended(True)

    monkeypatch.setattr(SimGripper, "start_move", start_move_and_report_late)
    assert cell.execute(grasp(), cell.observe(), True).grasped


def test_a_compliant_arm_that_is_bent_by_less_than_the_force_limit_backs_off():
    fixture = {"box": [0.05, 0.2, 0.05], "at": [0.62, 0.25], "fixed": True}
    _, cell = cell_of_scene(fixture, robot__model="baxter", safety__force_limit_n=100)
    outcome = cell.execute(act("push", 0.55, 0.25), cell.observe(), True)
    assert "kept the arm off its path" in outcome.refusal


def test_an_empty_gripper_is_not_carried_to_the_drop_off_position():
    phases = {}
    for name, action in (("hit", grasp()), ("miss", grasp(0.4, -0.1))):
        _, cell = cell_of_scene(CUBE, robot__drop_off="0.4 -0.5 0.15")
        cell.executor.execute(action, cell.observe(), True, phases.setdefault(name, []).append)
    assert ("release" in phases["hit"], "release" in phases["miss"]) == (True, False)


def test_the_palm_keeps_off_a_wall_of_the_tote_that_the_heightmap_does_not_show():
    world, cell = cell_of_scene(CUBE | {"at": [0.695, 0.0]}, tote__height_m=0.15)
    monitor = ContactMonitor(world)
    outcome = cell.executor.execute(grasp(0.695, 0.0), table((0.695, 0.0, 0.04), edge_m=0.04), True)
    assert (bool(outcome.refusal), monitor.collision, monitor.peak_force_n) == (True, "", 0)


def test_fingers_that_wedge_a_round_object_against_the_table_open_again():
    world, cell = cell_of_scene()
    ball = (Piece("sphere", np.array([0.035])),)
    world.load([Block(ball, UNPAINTED, np.array([0.55, 0.05, 0.035]), UPRIGHT, material=Material(0.2))])
    monitor, phases = ContactMonitor(world), []
    shallow = grasp(top_m=0.07, opening_m=0.06, depth_m=0.004)
    outcome = cell.executor.execute(shallow, table((0.55, 0.05, 0.07), edge_m=0.02), True, phases.append)
    assert ("grip" in phases, outcome.holding) == (True, False)
    assert "over the limit" in outcome.refusal
    assert monitor.peak_force_n < 100


def test_a_box_in_a_corner_of_the_tote_is_dragged_out_and_picked():
    box = {"box": [0.075, 0.034, 0.055], "at": [0.332, 0.194]}
    _, cell = cell_of_scene(box, tote__height_m=0.1, sim__camera_tilt_deg=10)
    policy, done = load_policy(cell.settings), []
    for step in range(3):
        heightmap = cell.observe()
        action = policy.choose(Observation(heightmap, step=step))
        done.append((action.primitive, action.opening_m > 0))
        if grasped := cell.execute(action, heightmap, True).grasped:
            break
    assert (done[0], grasped) == ((Primitive.PUSH, True), True)
