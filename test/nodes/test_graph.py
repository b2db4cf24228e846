"""The whole graph."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from graph_tools import TIMEOUT_S
from PIL import Image
from scenes import act, table, transition
from std_srvs.srv import Trigger

from ros_rl import msg
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import latched
from ros_rl.nodes.convert import checkpoint_from_message
from ros_rl.nodes.launching.domains import free_domain
from ros_rl.nodes.remote import PipelinedRecorder
from ros_rl.store.run import Run

ROS_RL = [sys.executable, "-m", "ros_rl"]  # it hands over to `ros2 launch` wherever that is on the PATH


def run_to_the_end(*words, **options):
    with subprocess.Popen(
        [*ROS_RL, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            out, err = process.communicate(timeout=5 * TIMEOUT_S)
        finally:
            process.terminate()
    assert "Traceback" not in err
    return process.returncode, out, err


def test_the_demo_stacks_cubes_learns_from_every_action_and_leaves_a_report(tmp_path):
    status, out, err = run_to_the_end("demo", "--out", "démo #1: a, b", "--json", cwd=tmp_path)
    assert status == 0, err
    metrics, folder = json.loads(out), tmp_path / "démo #1: a, b"
    assert metrics["trials"] == 10
    assert metrics["completion"] >= 0.6
    with Run(folder) as run:
        position = run.position()
        assert position.next_sequence == position.finished_actions == sum(trial.actions for trial in run.trials())
        assert run.latest_checkpoint().number == position.finished_actions
        assert all(trial.truth for trial in run.trials())
    assert Image.open(folder / "film.gif").n_frames > 20
    assert (folder / "report.html").read_text().count("data:image/gif") == 1


@pytest.mark.parametrize(
    ("robot", "task"),
    [
        ("sim", "stack"),
        ("sim", "clear"),
        ("ur5", "stack"),
        ("ur5", "clear"),
        ("baxter", "stack"),
        pytest.param("baxter", "clear", marks=pytest.mark.slow),
    ],
)
def test_every_robots_launch_file_runs_to_its_end_with_its_stock_cell_file(tmp_path, robot, task):
    words = [f"task:={task}", "mode:=eval", "actions:=3", "seed:=1", "real_time:=false", f"domain:={free_domain()}"]
    words += [] if robot == "sim" else ["sim:=true"]
    status, _, err = run_to_the_end("launch", robot, *words, "run:=run", cwd=tmp_path)
    assert status == 0, err
    with Run(tmp_path / "run") as run:
        assert run.transition_count == 3


def test_a_run_that_started_by_itself_never_waits_forever(graph):
    settings = {"run__mode": "eval", "run__policy": "heuristic", "sim__real_time": False, "camera__latency_s": 0}
    names = "simulator", "heightmap", "affordance", "executor", "logger"
    graph.start(*names, **settings)
    graph.until(lambda: set(names) <= set(graph.diagnostics) and graph.figure("executor", "enabled") == "True")
    too_tall = {"safety__tall_m": 0.02}  # lower than a cube
    for changes, causes in (
        (too_tall, ["disturbed for 8 s", "too tall"]),
        (too_tall | {"safety__resume_s": 0}, ["No operator answered within 8 s", "too tall"]),
        ({"reset__by": "operator"}, ["No operator answered within 8 s", "Set the table"]),
    ):
        graph.start("coordinator", **settings, **changes, run__autostart=True, run__timeout_s=8)
        assert graph.exit_status("coordinator") == 2
        assert [cause for cause in causes if cause not in graph.output("coordinator").splitlines()[-1]] == []


def test_ctrl_c_ends_a_launch_cleanly_and_leaves_no_process(tmp_path):
    log = tmp_path / "log"
    words = ["launch", "sim", f"run:={tmp_path / 'run'}", f"domain:={free_domain()}", "real_time:=false", "mode:=eval"]
    with log.open("w") as file:
        process = subprocess.Popen([*ROS_RL, *words], stderr=file, start_new_session=True)
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while "trial 0" not in log.read_text():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.1)
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.wait(TIMEOUT_S) == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert "Traceback" not in log.read_text()
    with Run(tmp_path / "run") as run:
        assert run.trials()
        assert run.latest_checkpoint() is None


def test_a_result_is_logged_while_the_loop_goes_on_but_before_anything_else():
    step, logged, release = transition(table(), act("push"), table(), 0.0), [], threading.Event()

    def record(entry):
        if entry is step.result:
            assert release.wait(TIMEOUT_S)
        logged.append(entry)
        if len(logged) == 3:
            raise RosRlError("no logger")

    log = PipelinedRecorder(SimpleNamespace(record=record))
    log.record(step.result)
    threading.Timer(0.1, release.set).start()
    log.record(step.intent)
    assert logged == [step.result, step.intent]
    log.record(step.result)
    with pytest.raises(RosRlError, match="no logger"):
        log.record(step.intent)
    assert len(logged) == 3


def test_start_pause_a_fault_and_stop(graph):
    names = "simulator", "heightmap", "affordance", "executor", "logger", "coordinator"
    settings = {"run__mode": "eval", "run__policy": "heuristic", "sim__real_time": False, "camera__latency_s": 0}
    graph.start(*names, **settings)
    recorded = graph.listen(msg.Recorded, "logger/recorded", latched(100))

    def results():
        return sum(entry.kind == "result" for entry in recorded)

    def coordinator_reports(count):
        for _ in range(count):
            graph.diagnostics.pop("coordinator", None)
            graph.until(lambda: "coordinator" in graph.diagnostics)
        return graph.diagnostics["coordinator"].message

    graph.until(lambda: set(names) <= set(graph.diagnostics))
    assert (coordinator_reports(2), recorded) == ("paused", [])
    assert graph.call(Trigger, "coordinator/start").success
    graph.until(results)
    assert graph.call(Trigger, "coordinator/pause").success
    coordinator_reports(2)
    graph.until(lambda: graph.figure("coordinator", "holding still") == "True")
    so_far = len(recorded)
    assert (coordinator_reports(2), len(recorded)) == ("paused", so_far)

    assert graph.interrupt("heightmap") == 0
    graph.start("heightmap", **settings, camera__depth_scale_m=0.01)
    graph.until(lambda: graph.node.count_services(f"{graph.namespace}/heightmap/observe"))
    graph.call(Trigger, "coordinator/start")
    graph.until(lambda: "Try a depth scale of 0.001" in coordinator_reports(1))
    assert graph.interrupt("heightmap") == 0
    graph.start("heightmap", **settings)
    graph.until(lambda: graph.node.count_services(f"{graph.namespace}/heightmap/observe"))
    so_far = results()
    graph.call(Trigger, "coordinator/start")
    graph.until(lambda: results() > so_far)

    assert graph.call(Trigger, "coordinator/stop").success
    assert graph.exit_status("coordinator") == 0
    for name in names:
        assert graph.interrupt(name) == 0
        assert "Traceback" not in graph.output(name)
    with Run(Path(graph.folder, "run")) as run:
        assert run.transition_count >= results() > 1


@pytest.mark.slow
def test_a_colour_goal_is_trained_through_the_graph_with_the_other_methods_and_a_camera_that_moves(tmp_path):
    settings = {
        "camera": {"latency_s": 0.0},
        "task": {"blocks": 2, "colors": "blue, yellow", "block_size_m": 0.04, "reward": "trial"},
        "network": {"depth_history": True},
        "learner": {"replay": "surprise", "exploration": "epsilon", "rescue_after": 1, "rating_actions": 5},
        "sim": {"camera_spread_m": 0.1, "friction_spread": 0.1},
    }
    (tmp_path / "cell.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": settings}}))
    words = "config:=cell.yaml", "policy:=scratch", "trials:=3", "run:=run", "real_time:=false"
    status, _, err = run_to_the_end("launch", "sim", *words, f"domain:={free_domain()}", cwd=tmp_path)
    assert status == 0, err
    with Run(tmp_path / "run") as run:
        assert any(trial.truth.completed and trial.seen.completed for trial in run.trials())
        assert run.latest_checkpoint().number == run.transition_count
        assert run.best_checkpoint().settings["network.depth_history"]
        for trial in run.trials():  # a stale pose would tilt the table, or lift it
            first = run.trial_transitions(trial.number)[0].intent.before.heightmap
            assert first.top_m == pytest.approx(0.04, abs=0.003)


def test_scene_files_are_cleared_through_the_graph_while_it_learns_within_each_trial(graph):
    (graph.folder / "scene.txt").write_text("4.obj 1 0 0 -0.5 0 0.026 0 0 0\n8.obj 0 1 0 -0.38 0 0.026 0 1.5708 0")
    weights = graph.listen(msg.Weights, "trainer/weights", latched(20))
    settings = {"task__name": "clear", "run__mode": "adapt", "run__trials": 2, "run__autostart": True}
    settings |= {"sim__scenes": str(graph.folder / "scene.txt"), "sim__real_time": False, "camera__latency_s": 0}
    graph.start("simulator", "heightmap", "affordance", "executor", "logger", "trainer", "coordinator", **settings)
    assert graph.exit_status("coordinator") == 0
    with Run(graph.folder / "run") as run:
        trials = run.trials()
    assert [trial.truth.lifted for trial in trials] == [2, 2]
    expected = [True, *(restored for trial in trials for restored in [False] * trial.actions + [True])]
    graph.until(lambda: len(weights) == len(expected))
    biases = [checkpoint_from_message(each).tensors["output.bias"] for each in weights]
    assert [bool((bias == biases[0]).all()) for bias in biases] == expected
