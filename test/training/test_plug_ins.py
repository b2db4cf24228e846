"""Policies, networks and tasks of the user's own, from examples/."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import act, configured, table, transition

import ros_rl
from ros_rl.affordance.grid import Grid, index_of
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.networks import create_network
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.run import Run
from ros_rl.tasks import make_task

EXAMPLES = Path(__file__).parents[2] / "examples"
POLICY, NETWORK, TASK = "highest_first:HighestFirst", "small_net:SmallNet", "sort_colors:SortColors"
FEW = "--task", "clear", "--set", "task.train_objects=2", "--set", "task.train_packs=0"


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def test_a_policy_class_is_trained_resumed_and_evaluated(cli, tmp_path):
    for actions in (2, 4):
        assert cli("train", *FEW, "--policy", POLICY, "--actions", actions, "--out", tmp_path)[0] == 0
    assert Checkpoint.read(tmp_path / "policy.safetensors").tensors["counts"].sum() == 6 + 4
    for policy in ([POLICY], [tmp_path, "--network", POLICY]):
        words = "--task", "clear", "--set", "task.eval_objects=3", "--trials", 1, "--json"
        assert json.loads(cli("eval", "--policy", *policy, *words)[1])["objects_lifted"] == 3


def test_a_policy_object_learns_in_place(tmp_path):
    from highest_first import HighestFirst

    settings = {"task.name": "clear", "task.train_objects": 2, "task.train_packs": 0, "task.eval_objects": 2}
    policy = HighestFirst()
    assert ros_rl.train(policy, settings, actions=3, out=tmp_path / "run") is policy
    assert policy.counts.sum() == 6 + 3
    assert ros_rl.evaluate(policy, trials=1, out=tmp_path / "evaluation").objects_lifted == 2
    with Run(tmp_path / "evaluation") as run:
        assert run.settings["run.policy"] == POLICY


def test_a_policy_that_returns_no_action_is_told_so():
    class Wrong(ros_rl.Policy):
        def choose(self, observation, explore=False):
            return 0.5, 0.0

    with pytest.raises(ros_rl.RosRlError, match=r"Wrong.choose returned \(0.5, 0.0\)"):
        ros_rl.evaluate(Wrong(), trials=1)


@pytest.mark.parametrize(
    "words", [["--task", TASK], [*FEW, "--network", NETWORK], [*FEW, "--policy", POLICY]], ids=["task", "net", "policy"]
)
def test_a_stored_run_never_causes_an_import_and_named_classes_get_q_maps(cli, tmp_path, words):
    run, (flag, name) = tmp_path / "run", words[-2:]
    assert cli("train", *words, "--actions", 1, "--out", run)[0] == 0
    del sys.modules[module := name.partition(":")[0]]
    status, _, err = cli("eval", "--policy", run, "--trials", 1)
    assert (status, name in err) == (2, True)
    assert cli("report", run)[0] == cli("export", run, "--csv", tmp_path / "a.csv")[0] == 0
    assert cli("video", run, 0, "--out", tmp_path / "a.gif")[0] == 0
    cli("train", "--policy", run, "--actions", 1, "--out", tmp_path / "next")
    cli("correct", run, 0, "failure")
    assert module not in sys.modules
    if flag != "--policy":
        assert '"values": ""' in (run / "report.html").read_text()
        assert cli("report", run, flag, name)[0] == 0
        assert '"values": "data:' in (run / "report.html").read_text()


def test_a_custom_networks_maps_agree_with_its_training_crops_and_it_learns_a_yaw():
    settings = configured(task__name="clear", network__name=NETWORK, learner__averaging=0.2, learner__batch_size=32)
    bar = table((0.5, 0, 0.04), (0.54, 0, 0.04), (0.46, 0, 0.04), edge_m=0.04)
    learner = QLearner(settings)
    for number in range(24):
        grasp = act("grasp", yaw_rad=np.pi / 2 * (number % 2))
        learner.learn(transition(bar, grasp, bar, float(number % 2), number, trial=number, finished=True))
    network, grid = learner.average, Grid.of(bar, make_task(settings))
    across, along = (index_of(act("grasp", yaw_rad=yaw), bar.workspace) for yaw in (np.pi / 2, 0))
    q_values = network.values(state := network.encode(grid), grid.masks)
    assert q_values[across] > q_values[along] + 0.5
    with torch.no_grad():
        direct = network.value(network([state] * 2, [across, along], None), 1)
    np.testing.assert_allclose([q_values[across], q_values[along]], direct, atol=0.08)


@pytest.mark.parametrize(
    ("name", "message"), [("torch.nn:Identity", "6 output channels"), ("json:JSONDecoder", "not a network")]
)
def test_a_class_that_is_no_such_network_is_refused(name, message):
    with pytest.raises(ros_rl.RosRlError, match=message):
        create_network(configured(network__name=name))


def test_a_task_brings_its_scene_and_its_check_and_is_told_what_is_held():
    settings = configured(task__name=TASK)
    world, task = World(settings), make_task(settings)
    cell = simulated_cell(world)
    assert cell.reset(task.request(3, 0)) == 4
    for index, side in enumerate((-1, -1, 1, 1)):
        assert not cell.ground_truth().completed
        before, (x_m, y_m, _) = cell.observe(), world.block_positions_m[index]
        yaw_rad = np.arctan2(*world.block_rotations[index, 1::-1, 0]) + np.pi / 2
        assert cell.execute(act("grasp", x_m, y_m, yaw_rad), before, False).holding
        wanted = Grid.of(after := cell.observe(), task, (before,), holding=True).reading.wanted
        assert (side * after.workspace.centres_m()[wanted, 1] > 0.1).all() and wanted.any()  # noqa: PT018
        cell.execute(act("place", x_m, side * 0.16, np.pi / 2), after, False)
    assert cell.ground_truth().completed
    assert task.read(cell.observe()).progress == 1


class Idle(ros_rl.Policy):
    def choose(self, observation, explore=False):
        return None


class Forgetful(Idle):
    def state(self):
        return {"count": np.zeros(1)}


class Misread(ros_rl.Task):
    reading = None

    def read(self, heightmap):
        return self.reading


@pytest.mark.parametrize(
    ("policy", "message"), [(Idle(), "no action in 20 trials"), (Forgetful(), "`load_state`"), (Idle, "the class Idle")]
)
def test_a_policy_that_cannot_train_is_refused_by_name(policy, message, tmp_path):
    with pytest.raises(ros_rl.RosRlError, match=message):
        ros_rl.train(policy, {"task": {"blocks": np.int64(2)}}, actions=1, out=tmp_path)


@pytest.mark.parametrize(
    "reading", [0.5, ros_rl.Reading(50), ros_rl.Reading(np.nan), ros_rl.Reading(0, np.ones((3, 3)))]
)
def test_a_tasks_reading_is_checked(reading, monkeypatch):
    monkeypatch.setattr(Misread, "reading", reading)
    with pytest.raises(ros_rl.RosRlError, match=r"Misread\.read returned"):
        make_task(configured(task__name=f"{__name__}:Misread")).read(table())
