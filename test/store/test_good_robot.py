"""Importing the log folders of Good Robot and VPG."""

import json
import math

import cv2
import numpy as np
import pytest
from scenes import table

from ros_rl.store.run import Run

LOGS = {
    "executed-action": "1 4 112 112\n0 0 100 90\n1 2 112 112\n1 0 50 60\n1 0 5 5\n",
    "reward-value": "0\n0.5\n1\n1\n",
    "clearance": "3\n3\n",
}


def write_vpg_log(folder, heightmaps=True, **changes):
    (folder / "transitions").mkdir(parents=True)
    for name, text in (LOGS | {key.replace("_", "-"): text for key, text in changes.items()}).items():
        (folder / "transitions" / f"{name}.log.txt").write_text(text)
    scene = table((0.5, 0, 0.05))
    scene.color[:10] = 0
    for kind, image in (("depth", np.rint(scene.height_m * 1e5).astype(np.uint16)), ("color", scene.color[..., ::-1])):
        (folder / "data" / f"{kind}-heightmaps").mkdir(parents=True)
        for number in range(5 * heightmaps):
            cv2.imwrite(str(folder / "data" / f"{kind}-heightmaps" / f"{number:06d}.0.{kind}.png"), image)
    return folder


def test_the_real_log_imports_whole(cli, shared_data, tmp_path):
    log = shared_data / "good_robot" / "stack_run"
    assert cli("import", "good-robot", log, "--out", tmp_path / "run")[0] == 0
    metrics = json.loads(cli("report", tmp_path / "run", "--json")[1])
    assert (metrics["task"], metrics["actions"], metrics["trials"]) == ("stack", 3570, 397)
    with Run(tmp_path / "run") as run:
        rewards = [row[0] for row in run.rows("SELECT reward FROM results ORDER BY position")]
    np.testing.assert_array_equal(rewards, np.loadtxt(log / "transitions" / "reward-value.log.txt"))
    assert cli("report", tmp_path / "run")[0] == 0
    assert "exists already" in cli("import", "good-robot", log, "--out", tmp_path / "run")[2]


def test_a_vpg_log_with_heightmaps_is_learned_from(cli, tmp_path):
    log = write_vpg_log(tmp_path / "2018-05-04.12:00:00")
    (log / "data" / "depth-heightmaps" / "000003.0.depth.png").write_bytes(b"\x89PNG cut")
    report = json.loads(cli("import", "good-robot", log, "--out", tmp_path / "run", "--json")[1])
    assert (report["task"], report["actions"], report["trials"], report["pictured"], len(report["problems"])) == (
        "clear",
        4,
        1,
        3,
        1,
    )
    with Run(tmp_path / "run") as run:
        first, *_ = transitions = run.transitions()
        assert [(trial.actions, trial.verdict.completed) for trial in run.trials()] == [(3, True)]
    assert [each.result.score.succeeded for each in transitions] == [False, True, True, True]
    action, heightmap = first.intent.action, first.intent.before.heightmap
    assert (action.x_m, action.y_m, action.z_m, action.yaw_rad) == pytest.approx(
        (-0.499, 0.001, 0.0499, math.pi / 2), abs=1e-4
    )
    assert (np.isnan(heightmap.height_m).sum(), tuple(heightmap.color[112, 112])) == (2240, (200, 30, 10))
    assert cli("train", "--task", "clear", "--from", tmp_path / "run", "--out", tmp_path / "learner")[0] == 0
    with Run(tmp_path / "learner") as run:
        assert run.latest_checkpoint().number == 3


def test_a_log_without_heightmaps_is_imported_but_not_learned_from(cli, tmp_path):
    log = write_vpg_log(tmp_path / "log", heightmaps=False, executed_action=LOGS["executed-action"][:-3])
    assert "cut off" in cli("import", "good-robot", log, "--out", tmp_path / "run")[1]
    assert (
        "with its pictures" in cli("train", "--task", "clear", "--from", tmp_path / "run", "--out", tmp_path / "x")[2]
    )


@pytest.mark.parametrize(
    ("name", "text"), [("commandline_args.json", '{"a": 1,}'), ("info/heightmap-boundaries.txt", "")]
)
def test_a_damaged_file_that_is_replaced_by_defaults_is_reported(cli, tmp_path, name, text):
    (write_vpg_log(tmp_path / "log", heightmaps=False) / "info").mkdir()
    (tmp_path / "log" / name).write_text(text)
    report = json.loads(cli("import", "good-robot", tmp_path / "log", "--out", tmp_path / "run", "--json")[1])
    assert [name.rpartition("/")[2] in problem for problem in report["problems"]] == [True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward_value": ""}, "is no log of"),
        ({"reward_value": "0\nnone\n1\n"}, "Row 2"),
        ({"executed_action": "1 4 112 112\n1 2\n1 4 112 112\n"}, "does not have 4 numbers"),
        ({"executed_action": "1 4 112 112\n1 2 300 5\n"}, "is no action in its 224 x 224"),
    ],
)
def test_a_broken_log_is_refused_and_leaves_nothing(cli, tmp_path, changes, message):
    status, _, err = cli("import", "good-robot", write_vpg_log(tmp_path / "log", **changes), "--out", tmp_path / "run")
    assert (status, message in err, [path.name for path in tmp_path.iterdir()]) == (2, True, ["log"])
