"""No node outlives its launcher, and no two launches have one arm."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from graph_tools import GLOBAL_TOPICS, TIMEOUT_S, JointMonitor, executable
from scenes import act, table

from ros_rl import action
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.convert import to_message
from ros_rl.nodes.launching import launcher, query
from ros_rl.nodes.launching.claims import claimed
from ros_rl.nodes.launching.keeper import CLAIMS_VARIABLE
from ros_rl.nodes.launching.watchdog import LAUNCHERS_VARIABLE

EXECUTOR = {CLAIMS_VARIABLE: "executor", "ROS_DOMAIN_ID": os.environ["ROS_DOMAIN_ID"]}


@pytest.fixture
def launch(graph):
    """Starts `ros-rl launch` in a process group of its own, and kills what is left of that group afterwards."""

    def start(*words):
        with (graph.folder / "launch.log").open("w") as log:
            command = [sys.executable, "-m", "ros_rl", "launch", *map(str, words)]
            process = subprocess.Popen(command, cwd=graph.folder, stdout=log, stderr=log, start_new_session=True)
        graph.processes["launch"] = process
        return process

    yield start
    if live_processes(graph.processes["launch"].pid):
        os.killpg(graph.processes["launch"].pid, signal.SIGKILL)


def live_processes(group):
    """The processes of a group that have not exited."""
    pids = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, its_group = stat.read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                pids.append(int(stat.parent.name))
    return pids


def test_a_second_launch_is_refused_and_no_node_outlives_a_killed_launcher(graph, launch, cli):
    words = "ur5", "sim:=true", "autostart:=false", "mode:=eval", f"domain:={os.environ['ROS_DOMAIN_ID']}"
    first = launch(*words, "policy:=heuristic")
    graph.until(lambda: "not been enabled" in graph.output("launch") and (graph.folder / "runs").exists())
    status, _, err = cli("launch", *words, f"run:={graph.folder / 'second'}")
    assert (status, "Another launch already has the arm on /sim/joint_states" in err) == (2, True)
    assert len(live_processes(first.pid)) >= 8
    first.kill()  # It is not waited for, so it stays a zombie, as under a shell that is busy.
    graph.until(lambda: not live_processes(first.pid))
    assert "Traceback" not in graph.output("launch")
    with claimed(EXECUTOR, "/sim", {}):
        pass


def test_the_arm_stops_when_its_launcher_is_killed(graph, launch):
    parameters = {"safety.simulated": True, "safety.self_enable": True, "use_sim_time": True}
    parameters |= {"safety.look_again": False, "safety.slow_goals": 0, "robot.travel_speed_m_s": 0.015}
    elements = [f'<push_ros_namespace namespace="{graph.namespace}"/>']
    elements += [f'<set_remap from="/{topic}" to="{graph.namespace}/{topic}"/>' for topic in GLOBAL_TOPICS]
    elements += [f'<set_parameter name="{name}" value="{value}"/>' for name, value in parameters.items()]
    elements += ['<node pkg="ros_rl" exec="executor" output="screen" on_exit="shutdown"/>']
    (graph.folder / "executor.launch.xml").write_text(f"<launch>{''.join(elements)}</launch>")
    graph.start("simulator")  # As a real driver does, it outlives the launch.
    process, arm = launch("executor.launch.xml"), JointMonitor(graph)
    goal = action.Execute.Goal(action=to_message(act("push", 0.7, 0.2)), heightmap=to_message(table()))
    graph.send(action.Execute, "executor/execute", goal)
    arm.await_motion(0.01)
    process.kill()
    graph.until(lambda: not live_processes(process.pid))
    arm.assert_holds()


def test_a_node_ends_if_its_launcher_died_before_the_node_had_started():
    gone = subprocess.Popen(["true"])
    gone.wait()
    environment = os.environ | {LAUNCHERS_VARIABLE: f"{os.getpid()} {gone.pid}"}
    assert subprocess.call([sys.executable, executable("heightmap")], env=environment, timeout=TIMEOUT_S) == 0


def test_ros2_launch_adds_itself_to_the_launchers_that_its_nodes_watch():
    environment = os.environ | {LAUNCHERS_VARIABLE: "1"}
    assert subprocess.check_output([*query.COMMAND, "launchers"], env=environment, text=True) == f"1 {os.getpid()}"


def test_the_keeper_refuses_a_second_launch_of_a_real_arm_before_any_node_starts(monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(launcher, "_check", lambda node: None)  # `ros2 launch` makes no check of its own.
    with claimed(EXECUTOR, "/", {}):
        status = launcher.launch("ur5", {"run": str(tmp_path / "run")})
    assert "".join(capfd.readouterr()).count("Another launch already has the arm on /joint_states") == 1
    assert (status == 2 or shutil.which("ros2")) and not (tmp_path / "run").exists()  # noqa: PT018


def test_an_arm_is_known_by_its_driver_and_not_by_the_name_of_its_cell():
    def baxter(side):
        return {"robot.model": "baxter", "robot.side": side, "robot.joint_topic": "/robot/joint_states"}

    with claimed(EXECUTOR, "/left", baxter("left")), claimed(EXECUTOR, "/right", baxter("right")):
        with pytest.raises(RosRlError, match=r"the arm left_.*operate status"), claimed(EXECUTOR, "/c", baxter("left")):
            pass
        with pytest.raises(RosRlError, match="the node /left/executor"), claimed(EXECUTOR, "/left", {}):
            pass
