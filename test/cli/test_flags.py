"""Every flag or setting either has an effect or is refused."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from scenes import configured, table

from ros_rl.core.records import SceneRequest
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.heightmap_file import write_heightmap
from ros_rl.store.trained_settings import inherited_settings

CONFIG = Path(__file__).parents[2] / "config"
ONE_UPDATE = "--set", "learner.updates_per_action=1"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval --set sim.film=a.gif", "film:=FILE"),
        ("eval --set run.folder=runs/a", "writes no run"),
        ("eval --set camera.background=absent.npz", "No such file"),
        ("eval --set learner.discount=0.1", "learner.discount has no effect"),
        ("eval --set dqn.capacity=100", "dqn.capacity has no effect"),
        ("eval --set camera2.on_wrist=true", "without camera2.preset"),
        ("eval --set robot.side=right", "with a ur5"),
        ("eval --task clear --set task.block_size_m=0.04", "with the task 'clear'"),
        ("eval --task row --set task.eval_objects=3", "with the task 'row'"),
        (f"eval --config {CONFIG}/ur5.yaml --config {CONFIG}/sim.yaml", "--config is given twice"),
        ("eval --seed 1 --seed 2", "--seed is given twice"),
        ("eval --set task.blocks=2 --set task.blocks=3", "task.blocks is given twice"),
        ("eval --env CartPole-v1 --policy random --robot baxter", "--robot has no effect"),
        ("train --rescore --out run", "--rescore has no effect on this command. It is for the bags and runs of --from"),
        ("train --remap a:=b --out run", "--remap has no effect"),
        ("train --from bag --workers 2 --out run", "--workers has no effect"),
        ("train --env CartPole-v1 --set dqn.double=false --out run", "with the algorithm ppo"),
        ("sweep --vary sim.film a b --out run", "would be the same"),
        ("infer map.npz --task clear --set workspace.z_max_m=0.2", "has no effect"),
        ("bag inspect bag --device cpu", "--device has no effect"),
        ("report run --json --show 3", "write no page"),
        ("skill record --from bag --views 3 --out file", "--views has no effect"),
        ("skill run bowl --live --seed 3", "--seed has no effect"),
        ("say hello --sim --robot baxter", "--robot has no effect"),
        ("foresight train --partly --out file", "--partly has no effect"),
        ("correct run 99999999999999999999999 success", "up to 18 digits"),
        ("launch ur5 film:=a.gif", "no effect on a real arm"),
        (f"launch baxter sim:=true cell:={CONFIG}/ur5.yaml", "has robot.model ur5, but this launch file is for baxter"),
        (f"launch ur5 sim:=true cell:={CONFIG}/baxter.yaml", "Use baxter.launch.xml"),
    ],
    ids=lambda value: value[:40],
)
def test_what_can_have_no_effect_is_refused(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*words.split())
    assert (status, out, err.count("\n"), message in err) == (2, "", 1, True), err
    assert not list(tmp_path.iterdir())


def test_a_repeated_list_flag_adds_to_its_list(cli, tmp_path):
    status, _, err = cli(
        "train", "--from", tmp_path / "first", "--from", tmp_path / "second", "--out", tmp_path / "run"
    )
    assert (status, "first' is not a run" in err) == (2, True)


def test_the_suggested_evaluation_has_the_runs_task_and_scene(cli, tmp_path):
    words = "train", "--policy", "bundled", "--set", "task.blocks=2", "--set", "sim.depth_noise_m=0.001", *ONE_UPDATE
    suggested = shlex.split(cli(*words, "--actions", 2, "--out", tmp_path / "my run")[1].split("`")[1])[1:]
    _, out, err = cli(*suggested, "--trials", 2, "--json")
    assert (json.loads(out)["actions"], "task.blocks=2, sim.depth_noise_m=0.001." in err) == (4, True)
    checkpoint = tmp_path / "my run" / "policy.safetensors"
    assert json.loads(cli("eval", "--policy", checkpoint, "--trials", 1, "--json")[1])["actions"] == 2
    assert json.loads(cli(*suggested, "--trials", 1, "--set", "task.blocks=3", "--json")[1])["actions"] == 4


def test_another_arm_or_other_objects_replace_the_runs():
    stored = configured(robot__model="baxter", robot__home_z_m=0.1, sim__blocks="red", camera__pose="absent.txt").flat()
    expected = {"robot.model": "baxter", "gripper.model": "baxter", "robot.home_z_m": 0.1, "sim.blocks": "red"}
    assert inherited_settings(stored, {}, scene=True) == expected
    assert inherited_settings(stored, {"robot.model": "ur5", "sim.scenes": "scene.yaml"}, scene=True) == {}


def test_a_run_resumes_with_the_policy_that_began_it_or_none_and_refuses_another(cli, tmp_path):
    def train(actions, *words):
        return cli("train", "--out", tmp_path, "--actions", actions, *ONE_UPDATE, *words)

    assert [train(1, "--policy", "bundled")[0], train(2, "--policy", "bundled")[0]] == [0, 0]
    for policy in ("scratch", "bundled:row"):
        status, _, err = train(3, "--policy", policy)
        assert (status, "was begun from 'bundled'" in err) == (2, True)
    status, _, err = train(3, "--set", "task.pushes=false")
    assert (status, "changes the run's task.pushes from True to False" in err) == (0, True)
    assert train(4, "--policy", "scratch")[0] == 2


def test_a_run_is_evaluated_on_its_scene_file_from_any_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scene.yaml").write_text("version: 1\nobjects: [{box: [0.05, 0.05, 0.05], at: [0.5, 0]}]")
    assert (
        cli("train", "--scene", "scene.yaml", "--policy", "bundled", "--actions", 1, "--out", "run", *ONE_UPDATE)[0]
        == 0
    )
    monkeypatch.chdir("run")
    assert json.loads(cli("eval", "--policy", ".", "--trials", 1, "--json")[1])["objects"] == 1


def test_a_background_is_subtracted_in_one_process_as_on_the_graph(tmp_path):
    write_heightmap(tmp_path / "table.npz", table((0.5, 0.0, 0.004), edge_m=1.0))
    tops_m = []
    for background in ("", str(tmp_path / "table.npz")):
        cell = simulated_cell(World(configured(camera__background=background)))
        cell.reset(SceneRequest("stack", 4, 0))
        tops_m.append(cell.observe().top_m)
    assert -np.diff(tops_m)[0] == pytest.approx(0.004, abs=1e-4)
