"""The bin-picking policy: its sampler, its baseline, its bundled network and its learner."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import cell_of_scene, configured, cubes, table, transition

from ros_rl.affordance.grasps.learner import GraspLearner
from ros_rl.affordance.grasps.policy import GraspPolicy
from ros_rl.affordance.grasps.ranking import GraspRanker
from ros_rl.affordance.loading import load_policy, policy_of
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run

CLEAR = configured(task__name="clear", run__mode="eval")
TOTE = CLEAR.updated({"sim.objects": "generated", "tote.height_m": 0.1})


@given(st.floats(0.35, 0.65), st.floats(-0.15, 0.15), st.floats(0, math.pi), st.floats(0.03, 0.06))
def test_the_baseline_grasps_any_cube_across_its_faces(x_m, y_m, yaw_rad, edge_m):
    action = GraspPolicy(CLEAR).choose(Observation(cubes(edge_m, (x_m, y_m, 1, yaw_rad))))
    assert action.primitive == Primitive.GRASP
    offset_m = complex(action.x_m - x_m, action.y_m - y_m) / np.exp(1j * action.yaw_rad)  # along and across the jaws
    assert abs(offset_m.imag) < 0.3 * edge_m
    assert abs(math.remainder(action.yaw_rad - yaw_rad, math.pi / 2)) < 0.2
    assert edge_m + 2 * abs(offset_m.real) + 0.004 < action.opening_m <= CLEAR.gripper.open_gap_m
    assert 0 < action.z_m - action.depth_m < edge_m - 0.015  # The fingertips are well below the top.


@pytest.mark.parametrize("gripper", ["robotiq", "rg2"])
def test_the_executor_accepts_the_sampled_grasps_in_a_tote(gripper):
    settings = TOTE.updated({"robot.model": "ur5e", "gripper.model": gripper, "safety.dry_run": True})
    cell, rng = simulated_cell(World(settings)), np.random.default_rng(0)
    cell.scene.reset(SceneRequest("clear", 10, 7, 0))
    heightmap = cell.observe()
    grasps = GraspRanker(heightmap, settings, None).search(rng).grasps
    assert len(grasps) > 50
    for x_m, y_m, yaw_rad, opening_m, tip_z_m in rng.permutation(grasps)[:20].tolist():
        action = Action(Primitive.GRASP, x_m, y_m, tip_z_m + 0.01, yaw_rad, 0.0, opening_m, 0.01)
        with pytest.raises(RosRlError, match="passed all checks") as dry_run:
            cell.executor.execute(action, heightmap, True)
        assert float(str(dry_run.value).partition(") m")[0].split()[-1]) == pytest.approx(tip_z_m, abs=0.003)


def test_a_heightmap_without_an_obstacle_map_gives_a_grasp_beside_a_shadow():
    _, cell = cell_of_scene({"box": [0.05, 0.05, 0.08], "at": [0.5, 0.0], "yaw": 0.8})
    action = load_policy(CLEAR).choose(Observation(replace(cell.observe(), obstacles=None)))
    assert (action.primitive, math.dist((action.x_m, action.y_m), (0.5, 0)) < 0.02) == (Primitive.GRASP, True)


def test_a_task_that_places_is_refused():
    with pytest.raises(RosRlError, match="cannot place"):
        load_policy(configured(task__name="stack", run__policy="antipodal"))


def evaluated(cli, *options):
    status, out, err = cli("eval", "--json", *options)
    assert status == 0, err
    return json.loads(out)


@pytest.mark.parametrize("sensor", ["simple", "realistic"])
def test_the_bundled_policy_empties_a_tote(cli, sensor):
    result = evaluated(cli, "--objects", "generated", "--tote", "--trials", 1, "--set", f"sim.sensor={sensor}")
    assert (result["objects_lifted"] >= 9, result["collisions"], result["false_completions"]) == (True, 0, 0)
    assert result["grasp_success"] >= 0.75


def test_a_part_of_4_mm_is_lifted():
    world, cell = cell_of_scene({"box": [0.03, 0.06, 0.004], "at": [0.55, 0.05], "yaw": 0.4})
    heightmap = cell.observe()
    action = load_policy(world.settings.updated({"run.policy": "bundled:grasp"})).choose(Observation(heightmap))
    assert cell.execute(action, heightmap, True).grasped


@pytest.mark.parametrize("kind", ["box: [0.04, 0.04, 0.04], fixed: true", "box: [0.08, 0.08, 0.01]"])
def test_an_object_that_cannot_be_picked_is_skipped_and_reported(cli, tmp_path, kind):
    (scene := tmp_path / "scene.yaml").write_text(
        f"objects:\n  - {{{kind}, at: [0.45, -0.1]}}\n  - {{cylinder: [0.02, 0.02], at: [0.55, 0.1]}}\n"
    )
    status, out, err = cli("eval", "--scene", scene, "--policy", "bundled:grasp", "--trials", 1, "--json")
    assert (status, json.loads(out)["objects_lifted"], json.loads(out)["actions"] <= 10) == (0, 1, True)
    assert "Something remains at" in err


@pytest.mark.parametrize("good_m", [0.03, 0.06])
def test_the_learner_learns_which_objects_can_be_held(good_m):
    settings = CLEAR.updated({"run.mode": "train", "network.name": "grasp"})
    learner, baseline, rng = GraspLearner(settings), GraspPolicy(settings), np.random.default_rng(0)
    for number in range(80):
        edge_m = (0.03, 0.06)[number % 2]
        before = cubes(edge_m, (0.5, 0.0, 1, rng.uniform(0, math.pi)))
        action = baseline.choose(Observation(before))
        learner.learn(transition(before, action, table(), float(edge_m == good_m), number))
    small, large = cubes(0.03, (0.4, -0.1, 1, 0.3)), cubes(0.06, (0.6, 0.1, 1, 0.9))
    both = replace(small, height_m=np.maximum(small.height_m, large.height_m))
    action = policy_of(settings, learner.checkpoint(0, "")).choose(Observation(both))
    assert (action.x_m < 0.5) == (good_m == 0.03)


def test_a_tote_run_resumes_exactly_and_its_bag_is_learned_from(cli, tmp_path):
    options = "--objects", "generated", "--tote", "--set", "task.train_objects=3"
    for name, limits in (("whole", [5]), ("resumed", [2, 5])):
        for actions in limits:
            assert cli("train", *options, "--actions", actions, "--out", tmp_path / name)[0] == 0
    assert cli("export", tmp_path / "whole", "--bag", tmp_path / "bag")[0] == 0
    offline = "--from", tmp_path / "bag", "--tote", "--policy", "bundled", "--out", tmp_path / "offline"
    assert cli("train", *offline)[0] == 0
    with Run(tmp_path / "whole") as whole, Run(tmp_path / "resumed") as resumed, Run(tmp_path / "offline") as learned:
        actions = [each.intent.action for each in whole.transitions()]
        assert all(each.depth_m > 0 for each in actions)
        assert [each.intent.action for each in learned.transitions()] == actions
        assert (learned.latest_checkpoint().network, learned.latest_checkpoint().number) == ("grasp", 5)
        np.testing.assert_equal(whole.latest_checkpoint().tensors, resumed.latest_checkpoint().tensors)
