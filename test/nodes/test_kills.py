"""kill -9, and a full disk, in a live graph."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import rclpy
from graph_tools import TIMEOUT_S, JointMonitor
from rclpy.executors import SingleThreadedExecutor
from scenes import act, table
from std_srvs.srv import SetBool, Trigger

from ros_rl import action, msg
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import to_message
from ros_rl.nodes.launching.domains import free_domain
from ros_rl.store.run import Run

NODES = "simulator", "heightmap", "affordance", "executor", "trainer", "logger", "recorder", "coordinator"


def child(launch, name):
    """The launch's own process of that node."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            group, words = stat.read_text().rpartition(")")[2].split()[2], (stat.parent / "cmdline").read_text()
        except OSError:
            continue
        if int(group) == launch.pid and f"/ros_rl/{name}\0" in words:
            return int(stat.parent.name)
    return None


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing_double_nothing_and_the_run_goes_on(tmp_path, pytestconfig):
    domain, folder, rng, context = free_domain(), tmp_path / "run", random.Random(0), rclpy.Context()
    (tmp_path / "cell.yaml").write_text(
        "/**: {ros__parameters: {camera.latency_s: 0.0, safety.slow_goals: 0, safety.resume_s: 0.3, "
        "learner.updates_per_action: 1, learner.snapshot_actions: 3, run.timeout_s: 120.0}}"
    )
    words = "launch", "sim", "config:=cell.yaml", "run:=run", "real_time:=false", "record:=true", f"domain:={domain}"
    rclpy.init(context=context, domain_id=domain)
    node, executor, heard = rclpy.create_node("probe", context=context), SingleThreadedExecutor(context=context), {}
    executor.add_node(node)

    def on_entry(entry):  # an announcement comes only once its entry is on disk
        if entry.kind == "result":
            assert heard.setdefault(entry.number, entry.transitions) <= entry.transitions

    def until(ready):
        deadline = time.monotonic() + 2 * TIMEOUT_S
        while not (value := ready()):
            assert launch.poll() is None
            assert time.monotonic() < deadline, "waited in vain"
            executor.spin_once(timeout_sec=0.05)
        return value

    def advance():
        count = len(heard)
        until(lambda: len(heard) > count)

    node.create_subscription(msg.Recorded, "/sim/logger/recorded", on_entry, latched(100))
    launch = subprocess.Popen([sys.executable, "-m", "ros_rl", *words], cwd=tmp_path, start_new_session=True)
    try:
        for number in range(pytestconfig.getoption("kills")):
            advance()
            name, moment = NODES[number % len(NODES)], time.monotonic() + rng.uniform(0, 1.5)
            until(lambda: time.monotonic() > moment)  # noqa: B023
            victim = until(lambda: child(launch, name))  # noqa: B023
            os.kill(victim, signal.SIGKILL)
            with Run(folder) as run:
                assert set(heard) <= {row[0] for row in run.rows("SELECT sequence FROM results")}
                assert run.latest_checkpoint().number <= run.transition_count
            until(lambda: child(launch, name) not in (None, victim))  # noqa: B023
        advance()
        stop = node.create_client(Trigger, "/sim/coordinator/stop")
        deadline = time.monotonic() + 2 * TIMEOUT_S
        while launch.poll() is None and time.monotonic() < deadline:
            executor.spin_until_future_complete(stop.call_async(Trigger.Request()), 1.0)
            time.sleep(0.5)
        assert launch.returncode == 0
    finally:
        if launch.poll() is None:
            launch.send_signal(signal.SIGINT)
            launch.wait(TIMEOUT_S)
        context.shutdown()
    with Run(folder) as run:
        results = [row[0] for row in run.rows("SELECT sequence FROM results ORDER BY position")]
        print(f"{len(results)} actions, {len(run.interrupted())} interrupted, {len(heard)} heard")
        assert (set(heard) <= set(results), results == sorted(set(results))) == (True, True)
        assert sorted(results + run.interrupted()) == list(range(run.position().next_sequence))
        latest = run.latest_checkpoint()
        assert (latest.number, latest.total_actions) == (len(results), 2000 + len(results))  # each learned from once


@pytest.mark.slow
def test_a_restarted_executor_cancels_what_was_under_way_keeps_its_grip_and_waits(graph):
    real = {"safety__self_enable": False, "safety__look_again": False, "robot__travel_speed_m_s": 0.015}
    graph.start("simulator", "executor", **real)
    arm = JointMonitor(graph)
    graph.until(lambda: graph.call(Trigger, "executor/enable").success)
    assert graph.call(SetBool, "executor/grip", data=True).success
    goal = action.Execute.Goal(action=to_message(act("push", 0.7, 0.2)), heightmap=to_message(table()))
    graph.send(action.Execute, "executor/execute", goal)
    arm.await_motion(0.01)
    graph.processes["executor"].kill()
    arm.await_motion(0.01)
    graph.start("executor", **real)
    graph.until(lambda: "not been enabled" in graph.output("executor"))
    graph.until(lambda: abs(arm.next(1)[1]).max() < 0.001)
    _, knuckle, _, pan, *_ = arm.assert_holds()
    assert (knuckle > 0.75, pan < -0.3) == (True, True)  # the push would begin at a pan of 0.13


def test_a_full_disk_pauses_the_robot_and_nothing_is_lost(graph):
    fast = {"run__mode": "eval", "run__autostart": True, "sim__real_time": False, "camera__latency_s": 0}
    graph.start("simulator", "heightmap", "affordance", "executor", "logger", "coordinator", **fast)
    recorded, arm = graph.listen(msg.Recorded, "logger/recorded", latched(100)), JointMonitor(graph)
    graph.until(lambda: recorded)
    limits = resource.prlimit(graph.processes["logger"].pid, resource.RLIMIT_FSIZE)
    resource.prlimit(graph.processes["logger"].pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    graph.until(lambda: "is full or failing" in graph.says("coordinator"))
    arm.assert_holds()
    count = len(recorded)
    resource.prlimit(graph.processes["logger"].pid, resource.RLIMIT_FSIZE, limits)
    graph.call(Trigger, "coordinator/start")
    graph.until(lambda: len(recorded) > count + 3)
    with Run(graph.folder / "run") as run:
        assert run.interrupted() in ([], [run.position().next_sequence - 1])
