"""Language commands and click teleoperation, through the ROS graph."""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import cv2
from action_msgs.msg import GoalStatus
from graph_tools import TIMEOUT_S, JointMonitor
from ros_rl.action import Follow

from ros_rl.nodes.launching.description import read_launch_file
from ros_rl.store.run import Run
from ros_rl.tasks.towers import find_towers

FREEFORM = {"task__name": "shown", "run__mode": "eval", "run__autostart": True, "camera__latency_s": 0}


def test_with_language_the_commander_replaces_the_coordinator():
    nodes = read_launch_file(Path(__file__).parents[2] / "launch" / "ur5.launch.xml", {"language": "true"})
    assert {node.executable for node in nodes} == {"keeper", "heightmap", "executor", "logger", "commander"}


def test_a_command_is_refused_with_the_arm_still_or_carried_out_and_logged(graph):
    graph.start("simulator", "heightmap", "executor", "logger", "commander", **FREEFORM, sim__real_time=False)
    refused = graph.finish(Follow, "commander/follow", Follow.Goal(steps=["put the pink block on the red one"]))
    assert (refused.refusal, refused.actions, "pink block" in refused.error) == ("absent", 0, True)
    picture = graph.folder / "understood.png"
    status, out, err = graph.tool("say", "put the red block on the green one", "--picture", picture, "--json")
    assert (status, json.loads(out)["steps_done"]) == (0, 1), err
    assert (cv2.imread(str(picture)).shape[1], find_towers(graph.observe()).all[0].levels) == (336, 2)
    with Run(graph.folder / "run") as run:
        assert (run.transition_count, len(run.trials())) == (json.loads(out)["actions"], 1)
    tower = find_towers(graph.observe()).all[0]
    status, out, err = graph.tool(
        "language", "show", "tower of two", "--at", *tower.centre_m, "--out", graph.folder / "names"
    )
    assert (status, "'tower of two' is the red object" in out) == (0, True), err


def test_a_command_can_be_cancelled_and_the_next_one_is_taken(graph):
    graph.start("simulator", "heightmap", "executor", "logger", "commander", **FREEFORM, robot__travel_speed_m_s=0.1)
    arm, goal = JointMonitor(graph), Follow.Goal(steps=["move blue next to yellow"])
    handle = graph.send(Follow, "commander/follow", goal)
    arm.await_motion()
    assert not graph.send(Follow, "commander/follow", goal).accepted
    handle.cancel_goal_async()
    assert graph.result_of(handle.get_result_async()).status == GoalStatus.STATUS_CANCELED
    arm.assert_holds()
    assert graph.tool("operate", "park")[0] == 0
    assert graph.finish(Follow, "commander/follow", Follow.Goal(steps=["hello"])).refusal == "not understood"


def test_a_click_moves_the_arm_of_a_live_graph(graph):
    graph.start("simulator", "heightmap", "executor", camera__latency_s=0, sim__real_time=False)
    words = "teach", "--trials", "1", "--out", graph.folder / "shown", "--sim", "--namespace", graph.namespace
    command = [sys.executable, "-m", "ros_rl", *words, "--domain", str(graph.node.context.get_domain_id())]
    with (graph.folder / "teach.log").open("w") as log:
        graph.processes["teach"] = subprocess.Popen(command, stdout=log, stderr=log)
    origin, key = graph.until(lambda: re.search(r"(http://.*)/#(\S+)", graph.output("teach"))).groups()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(path, **answer):
        request = urllib.request.Request(origin + path, json.dumps(answer).encode() if answer else None, {"X-Key": key})
        with direct.open(request, timeout=TIMEOUT_S) as response:
            return response.read()

    graph.until(lambda: b'"prompt": "grasp"' in send("/state"))
    send("/answer", prompt_id=1, button="act", right=0.5, up=0.5, yaw=0)
    graph.until(lambda: b'"prompt_id": 2' in send("/state"))
    send("/answer", prompt_id=2, button="end")
    assert graph.exit_status("teach") == 0
    with Run(graph.folder / "shown") as run:
        assert [(each.intent.action.x_m, each.result.outcome.refusal) for each in run.transitions()] == [(0.5, "")]
