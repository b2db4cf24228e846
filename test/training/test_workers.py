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

import doomed
import numpy as np
import pytest

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import RunSettings
from ros_rl.store.run import Run
from ros_rl.training.parallel.calls import answer
from ros_rl.training.parallel.pool import Pool


def sets(*assignments):
    return [word for each in assignments for word in ("--set", each)]


FEW = sets("task.eval_objects=2", "task.train_objects=2", "task.train_packs=0", "task.stall_actions=2")
QUICK = sets("learner.batch_size=8", "learner.updates_per_action=1")
FEW_IN_EVAL = sets("task.eval_objects=2", "task.stall_actions=2")
DOOMED_IN_EVAL = ["--task", "doomed:Clear", *FEW_IN_EVAL]
DOOMED = ["--task", "doomed:Clear", *FEW, *QUICK]
SCENE = "4.obj 1 0 0 -0.5 0 0.03 0 0 0\n"


@pytest.fixture
def doom(tmp_path, monkeypatch):
    """Touch it, and the next worker to play trial 1 is killed."""
    monkeypatch.setenv("DOOM", str(tmp_path / "doom"))
    return tmp_path / "doom"


def logged(folder):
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
    os.mkfifo(pipe := tmp_path / "pipe")  # its reader cannot end before its writer has begun
    jobs = [("read", pipe.read_text), ("write", partial(pipe.write_text, "four")), ("last", os.getpid)]
    with Pool(RunSettings(workers=2), print) as pool:
        read, written, pid = pool.in_order(jobs, 2)
        assert (read, written, is_running(pid)) == ("four", 4, True)
    assert not is_running(pid)


def test_a_lost_worker_costs_its_own_work_alone_and_work_that_always_kills_is_given_up(doom):
    told = []
    with Pool(RunSettings(), told.append) as pool:
        first = pool.do("a", os.getpid)
        doom.touch()
        assert pool.do("b", partial(doomed.die_once, doom)) != first
        assert told == ["A worker was lost (signal 9) during b, which another now takes over."]
        with pytest.raises(RosRlError, match="3 workers in a row were lost during c"):
            pool.do("c", doomed.die)
        with pytest.raises(RuntimeError, match="ValueError: invalid literal"):
            pool.do("d", partial(int, "one"))
    assert len(told) == 3
    assert "Install the same" in str(answer(os.getpid, "0.0.1"))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_busy_worker_ends_with_its_command(ending):
    code = """
import functools, signal
from ros_rl.core.settings import RunSettings
from ros_rl.training.parallel.pool import Pool
signal.signal(signal.SIGINT, signal.default_int_handler)
work = functools.partial(exec, "import os, time; print(os.getpid(), flush=True); time.sleep(600)")
with Pool(RunSettings(), print) as pool:
    list(pool.in_order([("", work)], 1))"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as command:
        pid = int(command.stderr.readline())
        command.send_signal(ending)
        command.wait(60)
    wait_until(lambda: not is_running(pid))


def untimed(text):
    """Without picks per hour, the one figure that counts this computer's own time."""
    return re.sub(r', "picks_per_hour": [\d.]+', "", text)


def test_two_workers_give_the_figures_of_one_though_one_is_killed(cli, doom):
    words = "eval", *DOOMED_IN_EVAL, "--policy", "random", "--trials", 3, "--seed", 5, "--json"
    _, alone, trials = cli(*words)
    doom.touch()
    status, together, err = cli(*words, "--workers", 2)
    lost = "A worker was lost (signal 9) during trial 1, which another now takes over.\n"
    assert (status, untimed(together), err.replace(lost, ""), lost in err) == (0, untimed(alone), trials, True)


def test_workers_feed_one_run_to_its_exact_limit_and_one_process_goes_on_with_it(cli, tmp_path, caplog):
    words = "train", "--policy", "bundled", *QUICK, "--set", "task.blocks=2", "--out", tmp_path, "--json", "--actions"
    figures = json.loads(cli(*words, 7, "--workers", 2)[1])
    actions, trials, weights = logged(tmp_path)
    assert (figures["actions"], figures["interrupted"], weights.number) == (7, 0, 7)
    assert [each[0] for each in actions] == list(range(7))
    whole = [trial.number for trial in trials for _ in range(trial.actions)]
    assert [each[1] for each in actions] == whole + [len(trials)] * (7 - len(whole))
    assert 2 < len(whole) < 7
    assert cli(*words, 9)[0] == 0
    resumed, more, _ = logged(tmp_path)
    assert (resumed[:7], more[len(trials)].number, caplog.text) == (actions, len(trials), "")  # the cut trial goes on


@pytest.mark.parametrize(
    ("words", "message"),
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
def test_a_mistake_gets_one_message_and_makes_no_folder(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "ray", None)  # as where the extra is not installed
    status, out, err = cli(*words.split())
    assert (status, out, err.count("\n"), message in err) == (2, "", 1, True), err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", ["--learn --task clear", "--robot baxter --policy heuristic", "--scene scenes"])
def test_workers_also_agree_when_learning_on_another_arm_and_on_scene_files(cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    Path("scenes").mkdir()
    Path("scenes/a.txt").write_text(SCENE)
    Path("scenes/b.txt").write_text(SCENE + SCENE.replace("-0.5", "-0.4"))
    options = [*FEW_IN_EVAL, *QUICK] if "--learn" in words else sets("task.stall_actions=2")
    words = "eval", *words.split(), *options, "--trials", 4, "--json"
    (status, out, err), (_, shared_out, shared_err) = cli(*words), cli(*words, "--workers", 2)
    assert (status, untimed(shared_out), shared_err) == (0, untimed(out), err)


def test_a_workers_complaint_names_the_users_own_file(cli, tmp_path):
    (path := tmp_path / "policy.safetensors").write_text("no weights")
    alone = cli("eval", "--policy", path)
    assert (alone[0], cli("eval", "--policy", path, "--workers", 2)) == (2, alone)


def test_a_killed_worker_changes_nothing_in_what_is_learned(cli, tmp_path, doom):
    words = "train", *DOOMED, "--workers", 2, "--actions", 16, "--out"
    assert cli(*words, tmp_path / "calm")[0] == 0
    doom.touch()
    assert "A worker was lost" in cli(*words, tmp_path / "killed")[2]
    (*calm, weights), (*killed, others) = logged(tmp_path / "calm"), logged(tmp_path / "killed")
    assert killed == calm
    np.testing.assert_equal(others.tensors, weights.tensors)

    words = *words[:-3], "--actions", 0, "--set", f"run.trials={len(calm[1]) + 2}", "--out", tmp_path / "calm"
    assert cli(*words)[0] == 0
    actions, trials, _ = logged(tmp_path / "calm")
    assert (len(trials), [each[0] for each in actions]) == (len(calm[1]) + 2, list(range(len(actions))))


def test_workers_play_with_the_weights_that_were_learned_meanwhile(cli, tmp_path):
    values = []
    for rate in (1e-7, 0.01):
        rates = sets(f"learner.learning_rate={rate}", "learner.averaging=1")
        assert cli("train", "--task", "clear", *FEW, *QUICK, *rates, "--workers", 2, "--actions", 0, "--set",
                   "run.trials=4", "--out", tmp_path / str(rate))[0] == 0  # fmt: skip
        actions = logged(tmp_path / str(rate))[0]
        values.append([[action.value for _, trial, action in actions if trial == number] for number in range(4)])
    assert [slow == fast for slow, fast in zip(*values, strict=True)] == [True, True, True, False]


def test_workers_are_the_copies_of_ppo(cli, tmp_path):
    assert cli("train", "--env", "CartPole-v1", "--actions", 100, "--workers", 2, "--out", tmp_path)[0] == 0
    with Run(tmp_path) as run:
        assert (run.settings["ppo.envs"], run.settings["ppo.workers"]) == (2, True)


def test_a_sweep_gives_what_train_and_eval_give_survives_losses_and_resumes(cli, tmp_path, doom):
    words = "sweep", *DOOMED, "--vary", "learner.discount", "0.3", "0.6", "--trials", 2, "--eval-seed", 4
    words = *words, "--out", tmp_path / "sweep", "--workers", 2, "--actions"
    doom.touch()
    status, out, err = cli(*words, 8, "--seeds", 1, 2, "--json")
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
    assert cli("train", *DOOMED, "--set", "learner.discount=0.6", "--seed", 2, "--actions", 8, "--out", alone)[0] == 0
    np.testing.assert_equal(logged(Path(rows[3]["folder"]))[2].tensors, logged(alone)[2].tensors)
    figures = json.loads(untimed(cli("eval", *DOOMED, "--policy", alone, "--trials", 2, "--seed", 4, "--json")[1]))
    assert figures.items() <= rows[3].items()

    assert cli(*words, 8, "--seeds", 1, 2, "--json") == (0, out, "")
    assert "has learner.averaging 0.01, not 0.5" in cli(*words, 8, "--seeds", 1, "--set", "learner.averaging=0.5")[2]
    assert "8 actions already" in cli(*words, 7, "--seeds", 1)[2]
    status, table, _ = cli(*words, 9, "--seeds", 1, 13)
    assert (status, table.count("Unlucky."), table.count("%"), "median" in table) == (1, 2, 6, False)
    assert logged(Path(rows[0]["folder"]))[2].number == 9


def test_the_benchmark_compares_the_same_trials():
    from ros_rl.bench.workers import measure_workers

    result = measure_workers(print, trials=2)
    speed, differing = result["checks"]
    assert (round(speed["value"], 1), differing["met"]) == (pytest.approx(result["ratio"], abs=0.06), True)
    assert result["details"]["figures"]["trials"] == 2
