"""Runs that are interrupted, outgrow their replay buffer, or fill their disk."""

import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from scenes import act, configured, table, transition
from training.test_trainer import QUICK

from ros_rl.core.errors import RosRlError, StorageError
from ros_rl.core.prefetch import Prefetcher
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.trainer import Trainer

SMALL = {"replay_capacity": 16, "snapshot_actions": 7, "batch_size": 16, "updates_per_action": 2, "replay": "surprise"}
OPTIONS = ["--policy", "bundled", *(word for name in SMALL for word in ("--set", f"learner.{name}={SMALL[name]}"))]


def outcome(folder):
    with Run(folder) as run:
        return run.latest_checkpoint(), [each.intent.action for each in run.transitions(0, 99)], run.trials()


@pytest.mark.parametrize(("kills", "actions"), [((), 24), pytest.param((24, 33), 40, marks=pytest.mark.slow)])
def test_the_same_seed_gives_the_same_weights_whether_it_is_stopped_killed_or_left_alone(cli, tmp_path, kills, actions):
    args = ["train", *OPTIONS, "--out"]
    assert cli(*args, tmp_path / "whole", "--actions", actions)[0] == 0
    broken = tmp_path / "broken"
    assert cli(*args, broken, "--actions", 19)[0] == 0
    for count in kills:
        command = [sys.executable, "-m", "ros_rl", *args, broken, "--actions", str(actions)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with Run(broken) as run:
                    if run.transition_count >= count:
                        process.kill()
                time.sleep(0.02)
        assert process.returncode == -signal.SIGKILL
    assert cli(*args, broken, "--actions", actions)[0] == 0
    (weights, *whole), (resumed, *log) = outcome(tmp_path / "whole"), outcome(broken)
    assert log == whole
    np.testing.assert_equal(resumed.tensors, weights.tensors)
    assert (resumed.number, resumed.total_actions, resumed.loss) == (actions, weights.total_actions, weights.loss)


def test_a_run_that_dies_before_its_first_regular_snapshot_resumes_to_the_same_weights(cli, tmp_path, monkeypatch):
    args, save = ["train", *OPTIONS, "--actions", 5, "--out"], RunWriter.save

    def dying(run, checkpoint):
        save(run, checkpoint)
        if checkpoint.number == 3:
            raise KeyboardInterrupt

    assert cli(*args, tmp_path / "whole")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(RunWriter, "save", dying)
        assert cli(*args, tmp_path / "broken")[0] == 130
    assert cli(*args, tmp_path / "broken")[0] == 0
    np.testing.assert_equal(outcome(tmp_path / "broken")[0].tensors, outcome(tmp_path / "whole")[0].tensors)


def test_a_trial_that_cannot_be_replayed_gives_way_to_a_new_one(cli, tmp_path, caplog):
    assert cli("train", *OPTIONS, "--out", tmp_path, "--actions", 2)[0] == 0
    assert cli("train", *OPTIONS, "--out", tmp_path, "--actions", 4, "--set", "task.block_size_m=0.06")[0] == 0
    assert "a new one begins" in caplog.text
    with Run(tmp_path) as run:
        assert [each.intent.trial for each in run.transitions()] == [0, 0, 1, 1]


def test_a_run_logs_its_versions_and_its_calibration_and_survives_the_loss_of_its_snapshot(cli, tmp_path):
    args = "train", *OPTIONS, "--out", tmp_path, "--actions"
    assert cli(*args, 2)[0] == 0
    with Run(tmp_path) as run:
        assert run.notes("versions")[0]["numpy"] == np.__version__
        (calibration,) = run.notes("calibration")
    assert calibration["camera"]["depth"]["intrinsics"]["fx"] == 618.62
    snapshot = tmp_path / "trainer.safetensors"
    snapshot.write_bytes(snapshot.read_bytes()[:-9])
    assert "Delete the run's trainer.safetensors" in cli(*args, 3)[2]
    snapshot.unlink()
    assert cli(*args, 3)[0] == 0
    assert outcome(tmp_path)[0].number == 3


def test_replay_keeps_to_its_capacity_and_old_trials_come_back_whole():
    scene = table((0.5, 0, 0.05))
    log = [transition(scene, act("grasp"), scene, 1.0 + index, index, trial=index // 3) for index in range(120)]
    settings = configured(run__policy="scratch", learner__replay_capacity=30, **QUICK)
    trainer = Trainer(settings, None, None, lambda cursor: log[cursor : cursor + 2], lambda _: None, "")
    trainer.catch_up()
    trainer.close()
    replay = trainer.learner.memory.replay
    held = {int(each.reward) - 1: each for each in replay.sample(2000, np.random.default_rng(0))}
    assert 27 < len(replay) <= 30
    old = [index for index in held if index < 90]
    assert (set(range(111, 120)) <= set(held), 9 <= len(old) <= 18) == (True, True)
    for index in old:  # The trial reward counts the last step double.
        rewards = np.arange(index + 1.0, index // 3 * 3 + 4)
        assert held[index].trial_target == pytest.approx(
            rewards @ 0.5 ** np.arange(len(rewards)) + rewards[-1] * 0.5 ** (len(rewards) - 1)
        )


def test_a_prefetcher_reads_only_a_little_ahead_stops_when_closed_and_reports_errors():
    read = []

    def endless():
        while True:
            read.append(len(read))
            yield read[-1]

    threads = threading.active_count()
    with Prefetcher(endless(), ahead=3) as prefetcher:
        assert next(iter(prefetcher)) == 0
    assert (len(read) <= 5, threading.active_count() <= threads) == (True, True)
    with (
        Prefetcher(1 // number for number in (1, 0)) as prefetcher,
        pytest.raises(RosRlError, match=r"died \(ZeroDivision"),
    ):
        list(prefetcher)


def test_no_action_begins_without_disk_space_and_a_write_that_fails_can_be_repeated(tmp_path):
    step = transition(table(), act("push"), table((0.5, 0, 0.05)))
    with RunWriter(configured(run__folder=str(tmp_path), run__reserve_mb=2**31 - 1), "") as run:
        with pytest.raises(StorageError, match="nearly full"):
            run.record(step.intent)
        assert run.position().next_sequence == 0
    noisy = replace(table(), height_m=np.random.default_rng(0).random((224, 224), np.float32))
    result = replace(step.result, after=replace(step.result.after, heightmap=noisy))
    with RunWriter(configured(run__folder=str(tmp_path)), "") as run:
        run.record(step.intent)
        run.rows("PRAGMA max_page_count = 1")
        with pytest.raises(StorageError, match="full"):
            run.record(result)
        assert (run.transition_count, run.interrupted()) == (0, [0])
        run.rows("PRAGMA max_page_count = 100000")
        run.record(result)
        assert (run.transition_count, run.interrupted()) == (1, [])


def test_a_noisy_colour_image_is_stored_compactly_with_little_error(tmp_path):
    scene, rng = table((0.5, 0, 0.05)), np.random.default_rng(0)
    scene.height_m[rng.random((224, 224)) < 0.05] = np.nan
    color = np.clip(scene.color + rng.normal(0, 3, scene.color.shape), 0, 255) * np.isfinite(scene.height_m)[..., None]
    scene = replace(scene, color=color.astype(np.uint8))
    with RunWriter(configured(run__folder=str(tmp_path)), "") as run:
        run.import_transition(transition(scene, act("push"), scene), "cell")
        stored = run.transitions()[0].intent.before.heightmap
        assert run.rows("SELECT max(length(data)) FROM images")[0][0] < 18_000
    assert np.abs(stored.color - color).mean() < 4
    assert not stored.color[np.isnan(scene.height_m)].any()
