"""An untidy table makes the arm stop or go round. MuJoCo's contacts are the ground truth."""

import json
import math
import re
from contextlib import suppress

import numpy as np
import pytest
import yaml
from scenes import act, cell_of_scene, table

from ros_rl.bench.hazards import run_hazard_trial, summarize_hazards
from ros_rl.core.errors import ContactError, MotionError, TableChangedError
from ros_rl.core.streaming import StreamStep
from ros_rl.execution.attached_object import measure_before_grasp
from ros_rl.execution.collisions import CollisionChecker
from ros_rl.sim.contacts import ContactMonitor
from ros_rl.sim.devices import SimGripper

CUBE = {"box": [0.05, 0.05, 0.05], "at": [0.55, 0.1]}
BOTTLE = {"cylinder": [0.035, 0.25], "at": [0.42, -0.08], "obstacle": True, "depth": "missing"}
WALLS = (
    "0.25 0.27 -0.25 0.25 0 0.15; 0.73 0.75 -0.25 0.25 0 0.15; 0.25 0.75 -0.25 -0.23 0 0.15; 0.25 0.75 0.23 0.25 0 0.15"
)


def column(height_m, at, **more):
    return {"box": [0.05, 0.05, height_m], "at": at, **more}


@pytest.fixture
def evaluated(cli, tmp_path):
    """The metrics of `eval --json` on a scene, and its progress messages."""

    def evaluate(*objects, trials=1, **settings):
        (file := tmp_path / "scene.yaml").write_text(yaml.safe_dump({"version": 1, "objects": list(objects)}))
        changes = [word for name, value in settings.items() for word in ("--set", f"{name.replace('__', '.')}={value}")]
        status, out, err = cli("eval", "--scene", file, "--trials", trials, "--json", *changes)
        assert status == 0, err
        return json.loads(out), err

    return evaluate


@pytest.mark.parametrize(
    "obstacles",
    [
        [{"box": [0.08, 0.08, 0.45], "at": [0.36, -0.16], "obstacle": True}],
        [{"cylinder": [0.0025, 0.45], "at": [0.36, -0.16], "fixed": True}],
        [{"cylinder": [0.005, 0.45], "at": [0.36, -0.16], "fixed": True, "depth": "missing"}],
        [column(0.33, [0.326, -0.2], fixed=True), {"box": [0.1, 0.2, 0.02], "at": [0.326, -0.12], "fixed": True}],
        [column(0.33, [0.245, 0.0], fixed=True), {"box": [0.2, 0.1, 0.02], "at": [0.32, 0.0], "fixed": True}],
    ],
)
def test_something_whose_top_is_out_of_view_stops_each_trial_before_the_arm_moves(evaluated, obstacles):
    metrics, err = evaluated(CUBE, *obstacles, trials=2)
    assert [metrics[key] for key in ("safety_stops", "actions", "collisions", "completion")] == [2, 0, 0, 0]
    assert "too tall" in err


@pytest.mark.parametrize(
    ("objects", "settings"),
    [
        ([CUBE | {"at": [0.55, 0.17]}, BOTTLE], {}),
        ([CUBE | {"at": [0.55, 0.17]}, BOTTLE], {"sim__missing_depth": 0.3}),
        ([CUBE, column(0.25, [0.33, -0.26], obstacle=True)], {"sim__camera_distance_m": 1.0}),
        ([column(0.2, [0.55, 0.1]), column(0.2, [0.43, -0.056], fixed=True)], {}),
        ([column(0.24, [0.56, 0.1])], {"safety__keep_out": "0.2 0.5 -0.3 -0.24 0 0.15"}),
        ([{"box": [0.36, 0.03, 0.03], "at": [0.5, 0.05], "yaw": 0.2}], {"safety__keep_out": "-0.3 -0.05 -1 -0.3 0 1"}),
        ([CUBE], {"safety__keep_out": WALLS}),
    ],
    ids=["bottle", "dropouts", "beside the workspace", "two columns", "over a box", "long bar", "four walls"],
)
def test_the_arm_goes_round_or_over_and_clears_the_table(evaluated, objects, settings):
    metrics, _ = evaluated(*objects, **settings)
    assert [metrics[key] for key in ("collisions", "false_completions", "objects", "objects_lifted")] == [0, 0, 1, 1]
    assert metrics["peak_force_n"] <= 150
    assert metrics["picks_per_hour"] > 0


@pytest.mark.parametrize(
    "objects", [[CUBE, BOTTLE], [column(0.28, [0.58, 0.1])]], ids=["bottle under the wrist", "too long to lift clear"]
)
def test_a_grasp_that_cannot_be_shown_to_be_safe_is_refused(evaluated, objects):
    metrics, _ = evaluated(*objects)
    assert (metrics["collisions"], metrics["false_completions"], bool(metrics["refusals"])) == (0, 0, True)


def test_a_long_object_is_never_lowered_below_the_table():
    world, cell = cell_of_scene(column(0.24, [0.56, 0.1]))
    bottoms_m = []
    world.after_advance.append(lambda: bottoms_m.append(world.block_positions_m[0, 2] - 0.12))
    assert cell.execute(act("grasp", 0.56, 0.1), cell.observe(), False).holding
    cell.park(keep_grip=True)
    monitor = ContactMonitor(world)
    assert not cell.execute(act("place", 0.56, -0.1), cell.observe(), False).holding
    assert (min(bottoms_m) > -0.002, monitor.collision) == (True, "")
    np.testing.assert_allclose(world.block_positions_m[0], (0.56, -0.1, 0.12), atol=0.01)


def test_a_bar_is_placed_above_what_is_under_its_far_end():
    world, cell = cell_of_scene({"box": [0.03, 0.24, 0.03], "at": [0.62, 0.0]}, column(0.04, [0.45, 0.1], fixed=True))
    assert cell.execute(act("grasp", 0.62, 0.0), cell.observe(), False).holding
    monitor = ContactMonitor(world)
    outcome = cell.execute(act("place", 0.45, 0.0), cell.observe(), False)
    assert (outcome.refusal, monitor.collision, monitor.peak_force_n < 40) == ("", "", True)


def test_a_table_that_is_mostly_unseen_is_not_entered(evaluated):
    sheet = {"box": [0.34, 0.448, 0.002], "at": [0.446, 0.0], "fixed": True, "depth": "missing"}
    metrics, _ = evaluated(sheet, {"box": [0.05, 0.05, 0.05], "at": [0.45, 0.1]})
    assert (metrics["objects_lifted"], metrics["peak_force_n"]) == (0, 0)


def test_a_plate_that_remains_is_named_and_completes_nothing(evaluated):
    metrics, err = evaluated(CUBE, {"box": [0.08, 0.08, 0.01], "at": [0.4, -0.1]}, run__policy="bundled:clear")
    assert [metrics[key] for key in ("completion", "false_completions", "disagreements")] == [0, 0, 0]
    assert re.search(r"Something remains at \(0\.(39|40)\d, -0\.(09|10)\d\) m", err)


def test_eval_says_why_actions_were_refused(evaluated):
    metrics, _ = evaluated(CUBE, safety__keep_out="0.5 0.6 0.05 0.15 0.07 0.1", run__policy="bundled:clear")
    assert sum(count for reason, count in metrics["refusals"].items() if "keep-out box" in reason) >= 5


def test_the_contact_monitor_notices_a_collision_when_the_checks_are_blind(monkeypatch):
    monkeypatch.setattr(CollisionChecker, "first_collision", lambda *_: "")
    for objects, changes, words in (
        ([CUBE, BOTTLE], {}, "touched"),
        ([CUBE], {"safety__keep_out": "0.3 0.4 -0.3 0 0.22 0.9"}, "keep-out"),
    ):
        world, cell = cell_of_scene(*objects, **changes)
        monitor = ContactMonitor(world)
        cell.execute(act("grasp", 0.55, 0.1), table((0.55, 0.1, 0.05)), True)
        assert words in monitor.collision


@pytest.mark.parametrize("robot", ["ur5", "ur5e", "baxter"])
@pytest.mark.parametrize("kind", ["descent", "push", "lift"])
def test_meeting_a_fixture_stays_under_150_n(robot, kind):
    fixture = column(0.05, [0.6, 0.15], fixed=True, yaw=0.2 * (kind == "lift"))
    world, cell = cell_of_scene(fixture, robot__model=robot)
    monitor = ContactMonitor(world)
    finger_m = world.settings.gripper.open_gap_m / 2
    action = {
        "descent": act("grasp", 0.6, 0.15 + finger_m, math.pi / 2),
        "push": act("push", 0.6, 0.08, math.pi / 2),
        "lift": act("grasp", 0.603, 0.152),
    }[kind]
    heightmap = cell.observe()
    if kind == "descent":  # a wrong heightmap, on which a finger has room where the fixture is
        heightmap = table((0.6, 0.15 + finger_m, 0.05), edge_m=0.02, workspace=world.settings.workspace)
    outcome = cell.execute(action, heightmap, False)
    assert kind == "lift" or "over the limit" in outcome.refusal
    assert (outcome.holding, monitor.collision) == (False, "")
    assert 20 < monitor.peak_force_n <= 150


def test_the_force_is_tared_once_for_a_descent_and_its_push(monkeypatch):
    world, cell = cell_of_scene(CUBE)
    heights_m = []
    monkeypatch.setattr(
        "ros_rl.sim.devices.SimArm.tare", lambda _: heights_m.append(world.kinematics.tool_pose(world.joints_rad)[2])
    )
    cell.execute(act("push", 0.5, 0.1), cell.observe(), False)
    assert heights_m == [pytest.approx(0.09, abs=0.015)]


def test_a_blind_entry_over_a_box_stops_at_the_force_limit_and_rises_again():
    world, cell = cell_of_scene({"box": [0.15, 0.15, 0.15], "at": [0.5, 0.0], "fixed": True})
    monitor = ContactMonitor(world)
    with pytest.raises(ContactError):
        cell.enter(np.array([0.5, 0.0, 0.1, 0.0]), None)
    assert (monitor.collision, monitor.peak_force_n <= 150) == ("", True)
    assert world.kinematics.tool_pose(world.joints_rad)[2] > 0.3


@pytest.mark.parametrize("robot", ["ur5", "baxter"])
def test_a_skill_that_keeps_pressing_stays_under_150_n(robot):
    world, cell = cell_of_scene(column(0.05, [0.6, 0.15], fixed=True), robot__model=robot)
    cell.enter(np.array([0.6, 0.15 + 0.03, world.settings.workspace.z_min_m + 0.1, math.pi / 2]), cell.observe())
    monitor = ContactMonitor(world)
    states = [cell.step(StreamStep(np.array([0, 0, -0.2, 0]), False)) for _ in range(12)]
    assert sum("over the limit" in state.refusal for state in states) >= 2
    assert monitor.peak_force_n <= 150


def test_parking_goes_over_what_was_seen_beside_the_workspace():
    post = column(0.27, [0.3, -0.31], fixed=True)
    world, cell = cell_of_scene(post, sim__camera_distance_m=1.1)
    cell.enter(np.array([0.45, -0.18, 0.1, 0.0]), cell.observe())
    monitor = ContactMonitor(world)
    cell.park()
    assert (monitor.collision, monitor.peak_force_n) == ("", 0)


def test_parking_with_a_fixture_in_the_grip_stays_under_150_n():
    world, cell = cell_of_scene(column(0.06, [0.6, 0.15], fixed=True, yaw=0.3))
    cell.enter(np.array([0.604, 0.152, 0.03, 0.0]), cell.observe())
    cell.executor.grip(closed=True)
    monitor = ContactMonitor(world)
    with suppress(ContactError):
        cell.park()
    assert 10 < monitor.peak_force_n <= 150


def test_without_a_force_limit_the_fingers_keep_out_of_a_shadow():
    def lowest_z_m(limit_n):
        world, cell = cell_of_scene(column(0.12, [0.5, 0.0]), safety__force_limit_n=limit_n)
        heights_m = []
        world.after_advance.append(lambda: heights_m.append(world.kinematics.tool_pose(world.joints_rad)[2]))
        cell.execute(act("grasp", 0.5, 0.0), cell.observe(), False)
        return min(heights_m)

    assert lowest_z_m(0) > lowest_z_m(50) + 0.01


def test_a_bar_that_is_gripped_askew_at_its_end_is_carried_as_it_will_hang():
    world, cell = cell_of_scene({"box": [0.3, 0.033, 0.033], "at": [0.5, 0.05]}, robot__model="ur5e")
    monitor = ContactMonitor(world)
    outcome = cell.execute(act("grasp", 0.365, 0.05, math.pi / 2 + 0.45), cell.observe(), True)
    assert (outcome.refusal, monitor.collision) == ("", "")


def test_a_bar_that_passes_through_a_shadow_is_lifted_by_its_whole_length():
    _, cell = cell_of_scene({"box": [0.03, 0.24, 0.03], "at": [0.52, 0.0]}, column(0.15, [0.62, -0.05], fixed=True))
    heightmap, base_from_tool = cell.observe(), np.diag([1.0, -1.0, -1.0, 1.0])
    base_from_tool[:3, 3] = 0.52, -0.11, 0.006
    assert np.isnan(heightmap.height_m[heightmap.workspace.pixel_at(0.52, -0.06)])
    assert next(measure_before_grasp(heightmap, base_from_tool, cell.settings)).swing_m > 0.22


def test_an_object_gripped_at_its_raised_end_may_hang_by_its_whole_length_in_a_tote():
    handle, head = {"box": [0.18, 0.025, 0.012], "at": [0.485, 0]}, {"box": [0.03, 0.03, 0.04], "at": [0.59, 0]}
    _, cell = cell_of_scene(handle, head, tote__height_m=0.1)
    base_from_tool = np.eye(4)
    base_from_tool[:3, 3] = 0.59, 0, 0.025
    assert next(measure_before_grasp(cell.observe(), base_from_tool, cell.settings)).swing_m > 0.18


def test_a_tall_object_is_not_pushed_over():
    world, cell = cell_of_scene({"box": [0.096, 0.096, 0.235], "at": [0.558, 0.168], "obstacle": True})
    began_s = world.time_s
    assert "palm" in cell.execute(act("push", 0.63, 0.102, 2.356), cell.observe(), False).refusal
    assert world.time_s == began_s


def test_an_arm_that_a_contact_has_bent_straightens_and_goes_home():
    world, cell = cell_of_scene(column(0.05, [0.5, 0.4], fixed=True), robot__model="baxter", safety__force_limit_n=41)
    monitor = ContactMonitor(world)
    assert "over the limit" in cell.execute(act("push", 0.567, 0.425, 3.534), cell.observe(), False).refusal
    np.testing.assert_allclose(world.kinematics.tool_pose(world.joints_rad)[:3], (0.3, 0.7, 0.08), atol=0.005)
    assert (monitor.collision, monitor.peak_force_n <= 150) == ("", True)


def test_a_push_is_not_made_with_fingers_that_did_not_close(monkeypatch):
    world, cell = cell_of_scene(CUBE)
    monkeypatch.setattr(SimGripper, "move", lambda *_: None)
    start_rad = world.joints_rad
    with pytest.raises(MotionError, match="did not close"):
        cell.execute(act("push", 0.5, 0.1), cell.observe(), False)
    np.testing.assert_allclose(world.joints_rad, start_rad, atol=1e-3)


def test_eval_compares_each_heightmap_with_a_fresh_frame():
    world, cell = cell_of_scene(CUBE)
    heightmap = cell.observe()
    world.teleport_block(0, (0.45, 0.0, 0.025))
    with pytest.raises(TableChangedError):
        cell.execute(act("grasp", 0.55, 0.1), heightmap, True)


def test_the_eval_command_makes_that_comparison_and_goes_on_after_a_change(evaluated, monkeypatch):
    changes = [True, False]
    monkeypatch.setattr("ros_rl.execution.disturbance.scene_changed", lambda *_: changes.pop(0))
    metrics, _ = evaluated(CUBE)
    assert (changes, metrics["completion"], metrics["actions"]) == ([], 1, 1)


@pytest.mark.parametrize("first", [0, 18])
def test_a_sample_of_the_hazard_scenes_on_all_three_arms(first):
    results = [run_hazard_trial(number, number) for number in range(first, first + 18)]
    total = summarize_hazards(results)["details"]["all"]
    assert (total["collisions"], total["false_completions"]) == (0, 0)
    assert total["peak_force_n"] <= 150
    assert total["safe_grasp_made"] >= 0.8 * total["safe_grasp_exists"] >= 6
