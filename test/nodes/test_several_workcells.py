"""Several workcells that feed one trainer."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from graph_tools import TIMEOUT_S
from scenes import act, configured, table, transition

from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Correction, Trial, Verdict
from ros_rl.nodes.launching.description import read_launch_file
from ros_rl.store.checkpoint import Snapshot
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.store.sources import Source, iter_trials
from ros_rl.training.success_rate import RollingSuccessRate
from ros_rl.training.trainer import Trainer

LAUNCH = Path(__file__).parents[2] / "launch"
CELLS, CUBE = ("left", "right"), table((0.5, 0, 0.05))
QUICK = {"learner__updates_per_action": 1, "learner__batch_size": 4, "learner__refreshes_per_action": 0}
ROS_RL = sys.executable, "-m", "ros_rl"
WEIGHTS_IN_USE = """
import sys
from diagnostic_msgs.msg import DiagnosticArray
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import GraphAddress, run_tool

def prepare(node):
    heard = []
    node.create_subscription(DiagnosticArray, "diagnostics", lambda each: heard.extend(each.status[0].values), 10)
    new = lambda: any(each.key == "weights" and int(each.value) >= int(sys.argv[2]) for each in heard)
    return lambda: node.wait(new, "the weights", 120)

run_tool("probe", Settings(), GraphAddress(True, namespace=f"/sim/{sys.argv[1]}"), prepare)
"""


def interleaved_transitions(count):
    """Both have the same sequence and trial numbers. Each trial has three steps, and each reward is unique."""
    steps = (transition(CUBE, act("grasp"), CUBE, 1.0 + at, at // 2, trial=at // 6) for at in range(count))
    return [replace(step, cell=CELLS[at % 2]) for at, step in enumerate(steps)]


def trained(log, capacity, latest=None, snapshot=None):
    settings, kept = configured(run__policy="scratch", learner__replay_capacity=capacity, **QUICK), []
    trainer = Trainer(settings, latest, None, lambda at: log[at : at + 2], lambda _: None, "", snapshot, kept.append)
    trainer.catch_up()
    trainer.save()
    trainer.close()
    return trainer, kept[-1]


def held_by(trainer):
    return {int(each.reward) - 1: each for each in trainer.learner.memory.replay.sample(2000, np.random.default_rng(0))}


def test_workcells_that_take_turns_keep_their_own_trials_through_recall_a_restart_and_a_correction():
    log = interleaved_transitions(120)
    first, snapshot = trained(log[:99], 30)
    trainer, _ = trained(log, 30, first.checkpoint(), snapshot)
    held = held_by(trainer)
    assert (len(held) <= 30, sum(at < 90 for at in held) >= 6, set(range(114, 120)) <= set(held)) == (True,) * 3
    for at in (at for at in held if at < 114):  # with the trial reward, whose last step counts double
        rewards = np.arange(at + 1.0, at // 6 * 6 + 7, 2)
        weights = 0.5 ** np.arange(len(rewards))
        assert held[at].trial_target == pytest.approx(rewards @ weights + rewards[-1] * weights[-1])
    trainer.amend(117, replace(log[117], result=replace(log[117].result, discarded=True)))
    assert [at for at, each in held.items() if each.discarded] == [117]


def test_a_snapshot_that_lists_no_cursors_gives_the_same_weights():
    log = [replace(step, cell="") for step in interleaved_transitions(24)[::2]]
    first, whole = trained(log[:8], 30)
    older = Snapshot({name: each for name, each in whole.tensors.items() if name != "memory.cursors"}, whole.metadata)
    ours, theirs = (trained(log, 30, first.checkpoint(), each)[0].checkpoint() for each in (whole, older))
    assert len(older.tensors) < len(whole.tensors)
    assert all(np.array_equal(ours.tensors[name], theirs.tensors[name]) for name in ours.tensors)


def test_trials_of_the_same_number_in_two_workcells_are_rated_as_two():
    rating = RollingSuccessRate(8)
    for number in range(4):
        for cell, good in zip(CELLS, (False, True), strict=True):
            rating.add(replace(transition(CUBE, act("grasp"), CUBE, good, trial=number, finished=good), cell=cell))
    assert rating.rates() == [0.5, 0.5]


def test_a_hubs_bag_gives_whole_trials_with_their_corrections():
    entries = [(step.cell, step) for step in interleaved_transitions(12)]
    entries.insert(7, ("right", Correction(1, "discard")))  # the other cell has begun its next trial
    source = Source(Path(), "", lambda: iter(entries))
    trials = list(iter_trials([source, source]))
    assert [[each.result.score.reward for each in trial] for trial in trials] == [
        [1, 3, 5],
        [2, 4, 6],
        [7, 9, 11],
        [8, 10, 12],
    ]
    assert [each.result.score.reward for trial in trials for each in trial if each.result.discarded] == [4]


def test_a_cell_that_has_fallen_silent_holds_no_trial_back():
    step = interleaved_transitions(1)[0]
    others = (("right", replace(step, intent=replace(step.intent, trial=number))) for number in range(10_000))
    assert next(iter_trials([Source(Path(), "", lambda: itertools.chain([("left", step)], others))])) == [step]
    assert next(others, None)


def test_a_hubs_run_is_reported_and_corrected_by_cell(cli, tmp_path):
    with RunWriter(configured(run__folder=str(tmp_path), run__policy="scratch"), "") as run:
        for step in interleaved_transitions(5):
            run.record(step.intent, step.cell)
            run.record(step.result, step.cell)
        for cell in CELLS:
            run.record(Trial(0, 3, "finished", Verdict(cell == "left"), None), cell)
    metrics = json.loads(cli("report", tmp_path, "--json", "--out", tmp_path / "page.html")[1])["runs"]
    assert [(each["actions"], each["completion"]) for each in metrics] == [(3, 1), (2, 0)]
    assert all(f"{tmp_path}: {cell}" in (tmp_path / "page.html").read_text() for cell in CELLS)
    assert cli("correct", tmp_path, 1, "discard", "--name", "right")[0] == 0
    with Run(tmp_path) as run:
        assert [each.result.discarded for each in run.transitions()] == [False, False, False, True, False]


@pytest.mark.parametrize(("sim", "root"), [("true", "/sim/"), ("false", "/")])
def test_a_named_cell_has_its_own_namespace_and_uses_the_hub_of_its_own_kind(sim, root):
    nodes = read_launch_file(LAUNCH / "ur5.launch.xml", {"sim": sim, "name": "left"})
    hub = read_launch_file(LAUNCH / "hub.launch.xml", {"sim": sim})
    assert {node.executable for node in nodes} & {node.executable for node in hub} == {"keeper"}
    assert all(f"__ns:={root}hub" in node.remaps for node in hub)
    for node in nodes:
        assert {f"__ns:={root}left", f"trainer/weights:={root}hub/trainer/weights"} <= set(node.remaps)
        assert node.parameters["run.cell"] == "left"


@pytest.fixture
def hosts():
    """The commands that enter two network namespaces, whose only link is to each other."""
    if not all(map(shutil.which, ("ip", "nsenter", "unshare"))) or subprocess.call(["unshare", "-nm", "true"]):
        pytest.skip("it needs iproute2, and the right to make namespaces")
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holders = [
            stack.enter_context(subprocess.Popen(["unshare", "-n", "sh", "-c", "echo; cat"], **pipes)) for _ in "ab"
        ]
        assert all(holder.stdout.readline() for holder in holders)
        enter = [["nsenter", "-n", "-t", str(holder.pid)] for holder in holders]
        subprocess.check_call(
            [*enter[0], *f"ip link add cable type veth peer name cable netns {holders[1].pid}".split()]
        )
        for number, host in enumerate(enter, 1):
            for words in (f"addr add 192.0.2.{number}/24 dev cable", "link set cable up", "link set lo up"):
                subprocess.check_call([*host, "ip", *words.split()])
        yield enter


@pytest.mark.slow
def test_two_workcells_feed_a_trainer_on_another_host_through_a_cut_link(hosts, tmp_path):
    (robots, workstation), launches, folder = hosts, [], tmp_path / "run"

    def start(*words):
        launches.append(subprocess.Popen(list(map(str, words)), cwd=tmp_path))

    def state():
        with suppress(RosRlError), Run(folder) as run:
            weights = run.latest_checkpoint()
            return weights.number if weights else -1, *(run.position(cell).finished_actions for cell in CELLS)
        return None

    def until(ready):
        deadline = time.monotonic() + 3 * TIMEOUT_S
        while not ((now := state()) and ready(*now)):
            assert all(each.poll() is None for each in launches)
            assert time.monotonic() < deadline, f"waited in vain at {now}"
            time.sleep(0.5)
        return now

    def link(how):
        subprocess.check_call([*workstation, "ip", "link", "set", "cable", how])

    def order_all(order):
        for cell in CELLS:
            subprocess.check_call([*robots, *ROS_RL, "operate", order, "--sim", "--namespace", f"/sim/{cell}"])

    try:
        start(*robots, *ROS_RL, "launch", "hub", "sim:=true", "trainer:=false", f"run:={folder}")
        hidden = 'mount -t tmpfs none "$PWD" && mount -t tmpfs none /dev/shm && cd "$PWD" && exec "$@"'
        trainer = *ROS_RL, "launch", "hub", "sim:=true", "logger:=false", "peer:=192.0.2.1"
        start(*workstation, "unshare", "-m", "sh", "-c", hidden, "sh", *trainer)
        until(lambda learned, *_: learned == 0)
        for seed, cell in enumerate(CELLS):
            start(*robots, *ROS_RL, "launch", "sim", f"name:={cell}", f"seed:={seed}", "real_time:=false")
        until(lambda learned, *actions: learned >= 4 and min(actions) >= 3)

        link("down")
        time.sleep(2)
        stale, *before = state()
        mended_at = time.monotonic() + 70  # past DDS's lease, and the nodes' timeouts
        until(lambda _, *now: min(np.subtract(now, before)) >= 1)
        order_all("pause")  # which spares the cores until the time is up
        until(lambda *_: time.monotonic() > mended_at)
        _, *paused = state()
        order_all("start")
        learned, *after = until(
            lambda _, *now: min(np.subtract(now, paused)) >= 2 and min(np.subtract(now, before)) >= 6
        )
        assert learned == stale
        order_all("pause")  # The trainer has the lowest priority, and would fall further behind.
        link("up")
        until(lambda learned, *_: learned >= sum(after))
        for cell in CELLS:
            subprocess.check_call([*robots, sys.executable, "-c", WEIGHTS_IN_USE, cell, str(sum(after))])

        operate = *robots, *ROS_RL, "operate"
        subprocess.check_call([*operate, "discard", "--action", "1", "--sim", "--namespace", "/sim/right"])
        for cell, launch in zip(CELLS, launches[2:], strict=True):
            subprocess.check_call([*operate, "stop", "--sim", "--namespace", f"/sim/{cell}"])
            assert launch.wait(TIMEOUT_S) == 0
        with Run(folder) as run:
            assert run.latest_checkpoint().number == run.transition_count
            assert [tuple(row) for row in run.rows("SELECT cell, sequence FROM corrections")] == [("right", 1)]
            assert [view.cell for view in run.by_cell() if len(view.interrupted()) <= 1] == list(CELLS)
            print(f"{before} actions at the cut, {after} when it was mended, {run.transition_count} learned in all")
    finally:
        for launch in launches:
            launch.send_signal(signal.SIGTERM)
            launch.wait()
