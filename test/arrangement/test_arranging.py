"""The task `arrange` with the simulated arm, through the command line."""

import json

import numpy as np
import pytest
import yaml
from arrangements import CUBE, RED, drawn
from scenes import table

from ros_rl.core.workspace import Workspace
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.heightmap_file import read_heightmap, write_heightmap
from ros_rl.store.run import Run

SMALL = {"box": [0.04, 0.04, 0.04]}
PLANK = {"box": [0.09, 0.04, 0.02]}


def scene(path, *objects):
    path.write_text(yaml.safe_dump({"objects": list(objects)}))
    return path


def metrics(cli, *words):
    status, out, err = cli(*words, "--json")
    assert status == 0, err
    return json.loads(out)


@pytest.fixture
def bridge(tmp_path):
    pillars = (SMALL | {"at": [x_m, 0.0]} for x_m in (0.47, 0.55))
    return scene(tmp_path / "goal.yaml", *pillars, {"box": [0.125, 0.045, 0.02], "at": [0.51, 0.0]})


def test_a_bridge_is_built_past_an_object_in_the_way_and_from_a_pile(cli, tmp_path, bridge):
    start = scene(
        tmp_path / "start.yaml",
        {"cylinder": [0.02, 0.025], "at": [0.48, 0.01]},
        {"box": [0.125, 0.045, 0.02], "at": [0.6, 0.14], "yaw": 1.0},
        SMALL | {"at": [0.4, -0.12], "yaw": 0.4},
        SMALL | {"at": [0.4, -0.12], "yaw": 0.4},
    )
    result = metrics(cli, "eval", "--goal", bridge, "--scene", start, "--trials", 1, "--out", tmp_path / "run")
    assert (result["completion"], result["disagreements"], result["collisions"]) == (1, 0, 0)
    assert result["actions"] <= 12

    # Its last frame is a goal too, which the camera alone then judges.
    assert len(metrics(cli, "goal", "--from", tmp_path / "run", "--out", tmp_path / "last.npz")["parts"]) == 2
    assert read_heightmap(tmp_path / "last.npz").surface_z_m(0.51, 0.0) == pytest.approx(0.06, abs=0.003)
    assert cli("report", tmp_path / "run")[0] == 0
    assert "no value maps" not in (tmp_path / "run" / "report.html").read_text()


def test_a_heightmap_is_a_goal(cli, tmp_path):
    write_heightmap(tmp_path / "goal.npz", drawn((CUBE, 0.55, 0.1, 0.5, 0.044, RED)))
    start = scene(tmp_path / "start.yaml", {"box": [0.044] * 3, "at": [0.4, -0.1], "color": "red"})
    result = metrics(cli, "eval", "--goal", tmp_path / "goal.npz", "--scene", start, "--trials", 1)
    assert (result["completion"], result["efficiency"], result["actions"]) == (1, 1, 2)


def test_the_arm_scatters_the_objects_itself_and_learns_from_the_log(cli, tmp_path):
    goal = scene(tmp_path / "goal.yaml", PLANK | {"at": [0.5, 0.0]}, {"box": [0.03] * 3, "at": [0.5, 0.0]})
    words = "train", "--goal", goal, "--policy", "bundled"
    result = metrics(cli, *words, "--actions", 8, "--set", "reset.by=arm", "--out", tmp_path / "run")
    assert (result["trials"], result["completion"]) == (2, 1)
    assert cli("export", tmp_path / "run", "--bag", tmp_path / "bag")[0] == 0
    metrics(
        cli, "train", "--task", "arrange", "--policy", "bundled", "--from", tmp_path / "bag", "--out", tmp_path / "copy"
    )
    with Run(tmp_path / "run") as run:
        online = run.latest_checkpoint()
    offline = Checkpoint.read(tmp_path / "copy" / "policy.safetensors")
    assert online.loss != 0
    np.testing.assert_allclose(offline.tensors["view.weight"], online.tensors["view.weight"], atol=1e-5)


def test_a_missing_object_or_a_flip_ends_the_command_with_its_name(cli, tmp_path):
    goal = scene(tmp_path / "goal.yaml", PLANK | {"at": [0.5, 0.1], "color": "blue"})
    for entry, words in (
        (SMALL, "is missing: the blue object"),
        ({"box": [0.09, 0.02, 0.04]}, "needs a flip: the blue"),
    ):
        start = scene(tmp_path / "start.yaml", entry | {"at": [0.5, -0.1], "color": "blue"})
        status, _, err = cli("eval", "--goal", goal, "--scene", start, "--trials", 1)
        assert (status, words in err) == (2, True), err


def test_a_bad_goal_gets_one_clear_error(cli, tmp_path, bridge):
    write_heightmap(tmp_path / "empty.npz", table())
    write_heightmap(tmp_path / "other.npz", table((0.5, 0, 0.04), workspace=Workspace(x_max_m=0.6)))
    write_heightmap(tmp_path / "good.npz", table((0.5, 0, 0.04)))
    falling = scene(tmp_path / "falling.yaml", SMALL | {"at": [0.5, 0]}, SMALL | {"at": [0.53, 0]})
    for words, cause in (
        (["--task", "arrange"], "needs a goal"),
        (["--goal", tmp_path / "empty.npz", "--scene", bridge], "shows an empty table"),
        (["--goal", tmp_path / "other.npz", "--scene", bridge], "is of the workspace"),
        (["--goal", tmp_path, "--scene", bridge], "ros-rl goal --from"),
        (["--goal", tmp_path / "good.npz"], "Add --scene"),
        (["--goal", scene(tmp_path / "tiny.yaml", {"box": [0.008] * 3, "at": [0.5, 0]})], "too small"),
        (["--goal", falling], "falls over"),
        (["--goal", "generated:pyramide"], "Did you mean"),
        (["--goal", bridge, "--task", "stack"], "no effect without the task 'arrange'"),
        (["--goal", bridge, "--policy", "bundled:stack"], "made for the task 'stack'"),
        (["--task", "stack", "--policy", "template"], "is for the task 'arrange'"),
    ):
        status, _, err = cli("eval", *words, "--trials", 1)
        assert (status, cause in err) == (2, True), err


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stack", "row", "square", "pyramid", "house", "kit"])
def test_the_bundled_policy_builds_each_kind_of_goal(cli, kind):
    result = metrics(cli, "eval", "--goal", f"generated:{kind}", "--trials", 4, "--seed", 7)
    assert result["completion"] >= 0.75
    assert result["collisions"] == 0
