"""`--workers` and `sweep`, on processes of this machine."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import worker_faults

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import RunSettings
from ros_rl.store.run import Run
from ros_rl.training.parallel.calls import run_in_worker
from ros_rl.training.parallel.pool import WorkerPool


def set_flags(*assignments):
    return [word for each in assignments for word in ("--set", each)]


FEW_OBJECTS = set_flags("task.eval_objects=2", "task.train_objects=2", "task.train_packs=0", "task.stall_actions=2")
QUICK = set_flags("learner.batch_size=8", "learner.updates_per_action=1")
FEW_OBJECTS_IN_EVAL = set_flags("task.eval_objects=2", "task.stall_actions=2")
CRASHING_IN_EVAL = ["--task", "worker_faults:Clear", *FEW_OBJECTS_IN_EVAL]
CRASHING = ["--task", "worker_faults:Clear", *FEW_OBJECTS, *QUICK]
SCENE = "4.obj 1 0 0 -0.5 0 0.03 0 0 0\n"


@pytest.fixture
def crash_token(tmp_path, monkeypatch):
    """Return a path. If it is touched, the next worker to run trial 1 is killed."""
    monkeypatch.setenv("CRASH_TOKEN", str(tmp_path / "crash_token"))
    return tmp_path / "crash_token"


def read_log(folder):
    with Run(folder) as run:
        intents = [each.intent for each in run.transitions(0, 999)]
        return [(each.sequence, each.trial, each.action) for each in intents], run.trials(), run.latest_checkpoint()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_workers_work_at_once_and_results_keep_their_order(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")  # Its reader cannot finish before its writer has begun.
    jobs = [("read", pipe.read_text), ("write", partial(pipe.write_text, "four")), ("last", os.getpid)]
    with WorkerPool(RunSettings(workers=2), print) as pool:
        read, written, pid = pool.in_order(jobs, 2)
        assert (read, written, is_running(pid)) == ("four", 4, True)
    assert not is_running(pid)


def test_a_lost_worker_costs_its_own_work_alone_and_work_that_always_kills_is_given_up(crash_token):
    messages = []
    with WorkerPool(RunSettings(), messages.append) as pool:
        first = pool.call("a", os.getpid)
        crash_token.touch()
        assert pool.call("b", partial(worker_faults.die_once, crash_token)) != first
        assert messages == ["A worker was lost (signal 9) during b, which another now takes over."]
        with pytest.raises(RosRlError, match="3 workers in a row were lost during c"):
            pool.call("c", worker_faults.die)
        with pytest.raises(RuntimeError, match="ValueError: invalid literal"):
            pool.call("d", partial(int, "one"))
    assert len(messages) == 3
    assert "Install the same" in str(run_in_worker(os.getpid, "0.0.1"))


@pytest.mark.parametrize("hang", [signal.pause, partial(signal.raise_signal, signal.SIGSTOP)])
def test_a_worker_that_hangs_is_replaced_and_at_last_given_up(hang):
    with WorkerPool(RunSettings(worker_timeout_s=0.5), print) as pool:
        with pytest.raises(RosRlError, match=r"lost during a .no result within 0.5 s.*run.worker_timeout_s"):
            pool.call("a", hang)
        assert is_running(pool.call("b", os.getpid, trials=200))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_busy_worker_ends_with_its_command(ending):
    code = """
import functools, signal
from ros_rl.core.settings import RunSettings
from ros_rl.training.parallel.pool import WorkerPool
signal.signal(signal.SIGINT, signal.default_int_handler)
work = functools.partial(exec, "import os, time; print(os.getpid(), flush=True); time.sleep(600)")
with WorkerPool(RunSettings(), print) as pool:
    list(pool.in_order([("", work)], 1))"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as command:
        pid = int(command.stderr.readline())
        command.send_signal(ending)
        command.wait(60)
    wait_until(lambda: not is_running(pid))


def without_timing(text):
    """Remove picks per hour, the one metric that depends on this computer's speed."""
    return re.sub(r', "picks_per_hour": [\d.]+', "", text)


def test_two_workers_give_the_metrics_of_one_though_one_is_killed(cli, crash_token):
    args = "eval", *CRASHING_IN_EVAL, "--policy", "random", "--trials", 3, "--seed", 5, "--json"
    _, alone, trials = cli(*args)
    crash_token.touch()
    status, together, err = cli(*args, "--workers", 2)
    lost = "A worker was lost (signal 9) during trial 1, which another now takes over.\n"
    assert (status, without_timing(together), err.replace(lost, ""), lost in err) == (
        0,
        without_timing(alone),
        trials,
        True,
    )


def test_workers_feed_one_run_to_its_exact_limit_and_one_process_goes_on_with_it(cli, tmp_path, caplog):
    args = "train", "--policy", "bundled", *QUICK, "--set", "task.blocks=2", "--out", tmp_path, "--json", "--actions"
    metrics = json.loads(cli(*args, 7, "--workers", 2)[1])
    actions, trials, weights = read_log(tmp_path)
    assert (metrics["actions"], metrics["interrupted"], weights.number) == (7, 0, 7)
    assert [each[0] for each in actions] == list(range(7))
    whole = [trial.number for trial in trials for _ in range(trial.actions)]
    assert [each[1] for each in actions] == whole + [len(trials)] * (7 - len(whole))
    assert 2 < len(whole) < 7
    assert cli(*args, 9)[0] == 0
    resumed, more, _ = read_log(tmp_path)
    assert (resumed[:7], more[len(trials)].number, caplog.text) == (actions, len(trials), "")  # The cut trial resumes.


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("eval --workers 0", "must be from 1 to 256"),
        ("eval --workers 2 --trials 0", "1 or more"),
        ("eval --workers 2 --set reset.by=arm", "cannot share"),
        ("eval --workers 2 --scene nowhere.txt", "No such file"),
        ("eval --ray local", "HOST:PORT"),
        ("eval --ray 127.0.0.1:65536", "HOST:PORT"),
        ("eval --ray auto", "pip install 'ros_rl[ray]'"),
        ("train --ray auto --out run", "pip install 'ros_rl[ray]'"),
        ("sweep --ray auto --out runs", "pip install 'ros_rl[ray]'"),
        ("eval --env CartPole-v1 --workers 2", "only PPO's training"),
        ("train --env CartPole-v1 --algorithm dqn --workers 2 --out run", "only PPO's training"),
        ("train --env CartPole-v1 --workers 2 --set ppo.envs=3 --out run", "ppo.envs is 3"),
        ("sweep --out runs --vary learner.discount", "and its values"),
        ("sweep --out runs --vary learner.discont 0.5", "Did you mean 'learner.discount'"),
        ("sweep --out runs --vary learner.discount 0.5 7", "must be from 0"),
        ("sweep --out runs --vary learner.discount 0.5 0.50", "each seed and value once"),
        ("sweep --out runs --vary run.seed 1 2", "--seeds"),
        ("sweep --out runs --vary run.policy bundled nowhere", "policy is 'nowhere', which does not exist"),
        ("sweep --out runs --set agent.env=CartPole-v1", "agent.env has no effect"),
        ("sweep --out runs --trials 0", "1 or more"),
        (f"sweep --out runs --seeds{' 1' * 1001}", "limit is 1000"),
    ],
    ids=lambda value: value[:60],
)
def test_a_mistake_gets_one_message_and_makes_no_folder(cli, tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "ray", None)  # as where the extra is not installed
    status, out, err = cli(*args.split())
    assert (status, out, err.count("\n"), message in err) == (2, "", 1, True), err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("args", ["--learn --task clear", "--robot baxter --policy heuristic", "--scene scenes"])
@pytest.mark.slow
def test_workers_also_agree_when_learning_on_another_arm_and_on_scene_files(cli, tmp_path, monkeypatch, args):
    monkeypatch.chdir(tmp_path)
    Path("scenes").mkdir()
    Path("scenes/a.txt").write_text(SCENE)
    Path("scenes/b.txt").write_text(SCENE + SCENE.replace("-0.5", "-0.4"))
    options = [*FEW_OBJECTS_IN_EVAL, *QUICK] if "--learn" in args else set_flags("task.stall_actions=2")
    args = "eval", *args.split(), *options, "--trials", 4, "--json"
    (status, out, err), (_, shared_out, shared_err) = cli(*args), cli(*args, "--workers", 2)
    assert (status, without_timing(shared_out), shared_err) == (0, without_timing(out), err)


def test_a_workers_error_names_the_users_own_file(cli, tmp_path):
    (path := tmp_path / "policy.safetensors").write_text("no weights")
    alone = cli("eval", "--policy", path)
    assert (alone[0], cli("eval", "--policy", path, "--workers", 2)) == (2, alone)


@pytest.mark.slow
def test_a_killed_worker_changes_nothing_in_what_is_learned(cli, tmp_path, crash_token):
    args = "train", *CRASHING, "--workers", 2, "--actions", 16, "--out"
    assert cli(*args, tmp_path / "calm")[0] == 0
    crash_token.touch()
    assert "A worker was lost" in cli(*args, tmp_path / "killed")[2]
    (*calm, weights), (*killed, others) = read_log(tmp_path / "calm"), read_log(tmp_path / "killed")
    assert killed == calm
    np.testing.assert_equal(others.tensors, weights.tensors)

    args = *args[:-3], "--actions", 0, "--set", f"run.trials={len(calm[1]) + 2}", "--out", tmp_path / "calm"
    assert cli(*args)[0] == 0
    actions, trials, _ = read_log(tmp_path / "calm")
    assert (len(trials), [each[0] for each in actions]) == (len(calm[1]) + 2, list(range(len(actions))))


def test_workers_act_with_the_weights_that_were_learned_meanwhile(cli, tmp_path):
    values = []
    for rate in (1e-7, 0.01):
        rates = set_flags(f"learner.learning_rate={rate}", "learner.averaging=1")
        assert cli("train", "--task", "clear", *FEW_OBJECTS, *QUICK, *rates, "--workers", 2, "--actions", 0, "--set",
                   "run.trials=4", "--out", tmp_path / str(rate))[0] == 0  # fmt: skip
        actions = read_log(tmp_path / str(rate))[0]
        values.append([[action.value for _, trial, action in actions if trial == number] for number in range(4)])
    assert [slow == fast for slow, fast in zip(*values, strict=True)] == [True, True, True, False]


def test_the_workers_flag_sets_the_number_of_ppo_environments(cli, tmp_path):
    assert cli("train", "--env", "CartPole-v1", "--actions", 100, "--workers", 2, "--out", tmp_path)[0] == 0
    with Run(tmp_path) as run:
        assert (run.settings["ppo.envs"], run.settings["ppo.workers"]) == (2, True)


@pytest.mark.slow
def test_a_sweep_gives_what_train_and_eval_give_survives_losses_and_resumes(cli, tmp_path, crash_token):
    args = "sweep", *CRASHING, "--vary", "learner.discount", "0.3", "0.6", "--trials", 2, "--eval-seed", 4
    args = *args, "--out", tmp_path / "sweep", "--workers", 2, "--actions"
    crash_token.touch()
    status, out, err = cli(*args, 8, "--seeds", 1, 2, "--json")
    rows, medians = json.loads(out).values()
    assert (status, err.count("A worker was lost")) == (0, 1)
    assert [(row["settings"]["learner.discount"], row["seed"]) for row in rows] == [
        (0.3, 1),
        (0.3, 2),
        (0.6, 1),
        (0.6, 2),
    ]
    assert medians[1]["efficiency"] == pytest.approx((rows[2]["efficiency"] + rows[3]["efficiency"]) / 2)

    alone = tmp_path / "alone"
    assert cli("train", *CRASHING, "--set", "learner.discount=0.6", "--seed", 2, "--actions", 8, "--out", alone)[0] == 0
    np.testing.assert_equal(read_log(Path(rows[3]["folder"]))[2].tensors, read_log(alone)[2].tensors)
    metrics = json.loads(
        without_timing(cli("eval", *CRASHING, "--policy", alone, "--trials", 2, "--seed", 4, "--json")[1])
    )
    assert metrics.items() <= rows[3].items()

    assert cli(*args, 8, "--seeds", 1, 2, "--json") == (0, out, "")
    assert "has learner.averaging 0.01, not 0.5" in cli(*args, 8, "--seeds", 1, "--set", "learner.averaging=0.5")[2]
    assert "8 actions already" in cli(*args, 7, "--seeds", 1)[2]
    status, table, _ = cli(*args, 9, "--seeds", 1, 13)
    assert (status, table.count("Unlucky."), table.count("%"), "median" in table) == (1, 2, 6, False)
    assert read_log(Path(rows[0]["folder"]))[2].number == 9


@pytest.mark.slow
def test_the_benchmark_compares_the_same_trials():
    from ros_rl.bench.workers import measure_workers

    result = measure_workers(print, trials=2)
    speed, differing = result["checks"]
    assert (round(speed["value"], 1), differing["met"]) == (pytest.approx(result["ratio"], abs=0.06), True)
    assert result["details"]["figures"]["trials"] == 2
