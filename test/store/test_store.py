"""The run's database, checkpoints, snapshots and heightmap files."""

import io
import json
import pickle
import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from scenes import act, configured, table, transition

from ros_rl.affordance.loading import load_policy, starting_checkpoint
from ros_rl.core.errors import RosRlError
from ros_rl.core.learning_settings import TASKS
from ros_rl.core.records import RunCursor, Trial, Verdict
from ros_rl.store.checkpoint import Checkpoint, Snapshot
from ros_rl.store.heightmap_file import read_heightmap, write_heightmap
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter


@pytest.fixture
def settings(tmp_path):
    return configured(run__folder=str(tmp_path / "a run's 100% café #1?"))


@pytest.fixture
def step():
    before = table((0.5, 0, 0.0512))
    before.height_m[:5] = np.nan
    after = replace(table(), background_m=before.surface_m)
    return transition(before, act("grasp", 0.5, 0.01, 1.0), after, 0.25, holding=True)


def test_what_is_recorded_comes_back_and_repeats_change_nothing(settings, step):
    trial = Trial(0, 1, "limit", Verdict(False, 1, 2), Verdict(True, 3, 0))
    with RunWriter(settings, "") as writer:
        for entry in (step.intent, step.intent, step.result, trial, step.result, trial):
            writer.record(entry)
    with Run(writer.folder) as run:
        (stored,) = run.transitions()
        assert (run.trials(), run.position(), run.transitions(1)) == ([trial], RunCursor(1, 1, 1, 1), [])
    assert (stored.intent.action, stored.result.score) == (step.intent.action, step.result.score)
    assert stored.result.outcome == step.result.outcome
    np.testing.assert_allclose(
        stored.intent.before.heightmap.height_m, step.intent.before.heightmap.height_m, atol=0.00025
    )
    np.testing.assert_array_equal(stored.intent.before.heightmap.color, step.intent.before.heightmap.color)
    np.testing.assert_allclose(
        stored.result.after.heightmap.floor_z_m, step.result.after.heightmap.floor_z_m, atol=0.00025
    )


def test_entries_that_contradict_the_log_are_refused(settings, step):
    with RunWriter(settings, "") as run:
        with pytest.raises(RosRlError, match="no intent"):
            run.record(step.result)
        run.record(step.intent)
        with pytest.raises(RosRlError, match="another entry"):
            run.record(replace(step.intent, action=act("push")))
        run.record(replace(step.intent, action=act("push")), "other cell")
        assert run.position("other cell") == run.position() == RunCursor(1, 1, 0, 0)


def test_an_acknowledged_entry_survives_a_kill(settings):
    code = """
import os, sys
from scenes import *
from ros_rl.store.run_writer import RunWriter
run, step = RunWriter(configured(run__folder=sys.argv[1]), ""), transition(table(), act("push"), table())
run.record(step.intent), run.record(step.result), os.kill(os.getpid(), 9)"""
    done = subprocess.run([sys.executable, "-c", code, settings.run.folder], cwd=Path(__file__).parents[1], check=False)
    assert done.returncode == -9
    with Run(Path(settings.run.folder)) as run:
        assert run.transition_count == 1
    with RunWriter(settings, "") as run:
        assert len(run.transitions()) == 1


def test_an_evaluation_is_not_resumed_with_another_policy(settings):
    RunWriter(settings.updated({"run.mode": "eval"}), "").close()
    with pytest.raises(RosRlError, match="policy bundled, not random"):
        RunWriter(settings.updated({"run.mode": "eval", "run.policy": "random"}), "")


def test_a_run_has_one_writer_and_one_task(settings):
    with RunWriter(settings, ""), pytest.raises(RosRlError, match="Another process"):
        RunWriter(settings, "")
    with pytest.raises(RosRlError, match="name stack, not clear"):
        RunWriter(settings.updated({"task.name": "clear"}), "")


@pytest.mark.parametrize(
    ("pragma", "message"), [("user_version = 99", "Upgrade"), ("application_id = 5", "not a ros_rl run")]
)
def test_a_newer_or_foreign_database_is_refused_untouched(settings, pragma, message):
    RunWriter(settings, "").close()
    path = Path(settings.run.folder, "run.sqlite")
    sqlite3.connect(path).execute(f"PRAGMA {pragma}").connection.close()
    content = path.read_bytes()
    with pytest.raises(RosRlError, match=message):
        RunWriter(settings, "")
    assert path.read_bytes() == content


def test_numbered_checkpoints_are_kept_even_if_some_weights_never_arrive(settings):
    checkpoint = starting_checkpoint(settings)
    with RunWriter(settings, "") as run:
        for number in (0, 249, 251, 252, 500):
            run.save(replace(checkpoint, number=number))
        assert run.latest_checkpoint().number == 500
    assert sorted(path.stem for path in run.folder.glob("checkpoints/*")) == ["000251", "000500"]


@pytest.mark.parametrize("task", TASKS)
def test_bundled_policies_are_small_and_say_how_they_were_made(task):
    checkpoint = starting_checkpoint(configured(task__name=task, run__policy=f"bundled:{task}"))
    assert len(checkpoint.to_bytes()) < 3_000_000
    assert checkpoint.command.startswith(f"ros-rl train --task {task} ")
    assert checkpoint.settings["run.policy"] == "scratch"


def test_the_bundled_grasp_network_serves_clear_and_says_how_it_was_made():
    checkpoint = starting_checkpoint(configured(task__name="clear"))
    assert (checkpoint.network, checkpoint.total_actions >= 100_000) == ("grasp", True)
    assert checkpoint.command.startswith("ros-rl pretrain ")


def test_bad_checkpoints_are_refused_saying_what_differs(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    good, pickled = starting_checkpoint(configured()), io.BytesIO()
    torch.save({"a": torch.ones(1)}, pickled)
    cases = {
        "cut off": good.to_bytes()[:-100],
        "not a safetensors file": pickled.getvalue(),
        "pickles are never loaded": pickle.dumps(Trap()),
        "another program's": safetensors.numpy.save({"a": np.ones(1)}),
        "format version 7": good.to_bytes().replace(b'format\\": 1', b'format\\": 7'),
        "task 'clear', not 'stack'": replace(good, task="clear").to_bytes(),
        "resolution of 0.004 m, not 0.002": replace(good, resolution_m=0.004).to_bytes(),
        "NaN": replace(good, tensors=good.tensors | {"output.bias": np.full(32, np.nan, np.float32)}).to_bytes(),
        "do not fit": replace(good, tensors={"a": np.ones(1)}).to_bytes(),
    }
    for message, data in cases.items():
        (tmp_path / "policy").write_bytes(data)
        with pytest.raises(RosRlError, match=message):
            load_policy(configured(run__policy=str(tmp_path / "policy")))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "record_class"), [("policy.safetensors", Checkpoint), ("trainer.safetensors", Snapshot)]
)
def test_a_released_checkpoint_or_snapshot_is_written_back_byte_for_byte(name, record_class):
    data = (Path(__file__).parents[1] / "samples" / "v4-stack" / "run" / name).read_bytes()
    record = Checkpoint.from_bytes(data, "") if record_class is Checkpoint else Snapshot.from_bytes(data)
    assert record.to_bytes() == data


def test_a_snapshot_may_hold_nan_but_must_be_a_snapshot_of_this_version(settings):
    data = Snapshot({"replay.0": np.array([np.nan, np.inf])}, {"steps": 3}).to_bytes()
    np.testing.assert_array_equal(Snapshot.from_bytes(data).tensors["replay.0"], [np.nan, np.inf])
    cases = {
        "cut off.*Delete the run's": data[:-4],
        "holds no trainer snapshot": starting_checkpoint(settings).to_bytes(),
        "format version 2, not 1": safetensors.numpy.save({}, {"ros_rl trainer": json.dumps({"format": 2})}),
    }
    for message, bad in cases.items():
        with pytest.raises(RosRlError, match=message):
            Snapshot.from_bytes(bad)


def test_a_heightmap_file_round_trips_and_a_cut_one_is_refused(tmp_path, step):
    path = tmp_path / "map.npz"
    for heightmap in (step.intent.before.heightmap, step.result.after.heightmap):
        write_heightmap(path, heightmap)
        again = read_heightmap(path)
        assert again.workspace == heightmap.workspace
        np.testing.assert_equal((again.height_m, again.floor_z_m), (heightmap.height_m, heightmap.floor_z_m))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(RosRlError, match="cut off"):
        read_heightmap(path)
