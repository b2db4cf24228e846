"""A kept evaluation: its failures' causes, its report, its videos and its LeRobot dataset."""

import io
import json
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
from PIL import Image
from scenes import act, cell_of_scene, table

from ros_rl.cli.main import main
from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.actions import Primitive
from ros_rl.store.run import Run

EVALUATE = (
    "eval",
    "--task",
    "clear",
    "--policy",
    "random",
    "--set",
    "task.eval_objects=1",
    "--set",
    "task.stall_actions=2",
)


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation") / "run"
    assert main([*EVALUATE, "--trials", "3", "--out", str(folder)]) == 0
    return folder


def test_the_report_of_a_kept_evaluation_counts_its_failures_and_picks(kept, cli):
    printed = json.loads(cli(*EVALUATE, "--trials", 3, "--json")[1])
    reported = json.loads(cli("report", kept, "--json", "--out", kept / "report.html")[1])
    assert all(printed[key] == reported[key] for key in ("trials", "actions", "completion", "efficiency"))
    page = (kept / "report.html").read_text()
    assert printed["failures"]
    assert all(f"<td>{cause}</td><td>{count}</td>" in page for cause, count in printed["failures"].items())
    assert ("picks per hour" in page) == bool(printed["objects_lifted"])
    assert "is a run already" in cli(*EVALUATE, "--out", kept)[2]


@pytest.mark.slow
def test_workers_keep_the_same_run(kept, cli, tmp_path):
    assert cli(*EVALUATE, "--trials", 3, "--workers", 2, "--out", tmp_path)[0] == 0
    with Run(kept) as one, Run(tmp_path) as two:
        assert (one.steps(), one.trials()) == (two.steps(), two.trials())


def test_a_slip_a_miss_a_contact_and_a_refusal_are_told_apart():
    def cause(thing, action, **changes):
        _, cell = cell_of_scene(thing, **changes)
        outcome = cell.executor.execute(action, table((0.5, 0, 0.05)), drop_off=True)
        return ActionSummary(
            0, Primitive.GRASP, outcome.grasped, outcome.grasped, outcome.refusal, outcome.slipped
        ).failure_cause

    cube = {"box": [0.05] * 3, "at": [0.5, 0]}
    assert cause(cube, act("grasp")) == ""
    assert (
        cause({"box": [0.05, 0.06, 0.05], "at": [0.5, 0]}, act("grasp"), gripper__force_n=4, sim__friction=0.1)
        == "slipped"
    )
    assert cause(cube, act("grasp", 0.65, 0.1)) == "closed on nothing"
    assert cause({"box": [0.15, 0.15, 0.045], "at": [0.5, 0], "fixed": True}, act("grasp")) == "force limit"
    assert cause(cube, act("grasp", 2.0)).startswith("refused: ")


def test_a_trial_is_simulated_again_for_its_video_or_else_shown_as_heightmaps(cli, tmp_path):
    run = tmp_path / "run"
    assert cli("eval", "--task", "clear", "--set", "task.eval_objects=1", "--trials", 2, "--out", run)[0] == 0
    assert "the simulated arm" in cli("video", run, 1, "--out", tmp_path / "a.mp4")[1]
    video = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    frames = np.array([frame for _, frame in (video.read() for _ in range(int(video.get(cv2.CAP_PROP_FRAME_COUNT))))])
    assert len(frames) > 20
    assert np.abs(frames[0].astype(int) - frames[12]).mean() > 1

    with Run(shutil.copytree(run, moved := tmp_path / "other")) as copy:
        settings = copy.settings | {"run.seed": 9}
    with sqlite3.connect(moved / "run.sqlite") as database:
        database.execute("UPDATE starts SET settings = ?", (json.dumps(settings),))
    assert "the table differs from the log" in cli("video", moved, 1, "--out", tmp_path / "a.mp4")[1]
    (tmp_path / "mine.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    assert "is not replaced" in cli("video", run, 1, "--out", tmp_path / "mine.mp4")[2]
    assert "no action in trial 7" in cli("video", run, 7, "--out", tmp_path / "a.gif")[2]


def test_the_lerobot_dataset_holds_each_action_with_its_images(kept, cli, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    folder = tmp_path / "set"
    assert cli("export", kept, "--lerobot", folder)[0] == 0
    rows, info = parquet.read_table(folder / "data").to_pylist(), json.loads((folder / "meta/info.json").read_text())
    with Run(kept) as run:
        transitions = run.transitions(0, 100)
    assert (info["total_frames"], info["total_episodes"], set(info["features"])) == (len(transitions), 3, set(rows[0]))
    for row, each in zip(rows, transitions, strict=True):
        action, heightmap = each.intent.action, each.intent.before.heightmap
        np.testing.assert_allclose(row["action"][:3], [action.primitive, action.x_m, action.y_m], atol=1e-6)
        levels = np.asarray(Image.open(io.BytesIO(row["observation.images.height"]["bytes"])))[..., 0]
        np.testing.assert_allclose(levels * 0.002, heightmap.surface_m, atol=0.00101)
    assert "is not empty" in cli("export", kept, "--lerobot", folder)[2]
