"""The skills node, and streamed steps, on a running ROS graph."""

import json
from pathlib import Path

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from graph_tools import JointMonitor
from ros_rl.action import Enter, Skill

from ros_rl import srv
from ros_rl.nodes.convert import to_message
from ros_rl.nodes.launching.description import read_launch_file
from ros_rl.store.run import Run

NODES = "simulator", "heightmap", "executor", "skills"
LAGGING = {"camera__latency_s": 0, "sim__real_time": False, "sim__driver_lag_s": 0.05, "sim__frame_rate_hz": 10}


def reset_scene(graph, task):
    assert graph.call(srv.ResetScene, "scene/reset", task=task, objects=1, seed=1).error == ""


def test_with_a_skill_the_skills_node_replaces_the_coordinator():
    nodes = read_launch_file(Path(__file__).parents[2] / "launch" / "ur5.launch.xml", {"skill": "bowl"})
    assert {node.executable for node in nodes} == {"keeper", "heightmap", "executor", "skills"}


def test_the_master_puts_the_cube_into_the_bowl_and_its_trial_is_logged(graph):
    graph.start(*NODES, **LAGGING, skills__name="bowl", run__autostart=True, run__trials=1, run__mode="eval")
    assert graph.exit_status("skills") == 0
    with Run(graph.folder / "run") as run:
        assert [(each.success, each.terms["calls of grip"] >= 1) for each in run.episodes()] == [(True, True)]


@pytest.mark.parametrize(
    "name",
    [
        "pick-object",
        pytest.param("push-object", marks=pytest.mark.slow),
        pytest.param("intercept", marks=pytest.mark.slow),
    ],
)
def test_a_skill_on_unknown_or_moving_objects_completes_its_trial(graph, name):
    trial = {"skills__name": name, "run__autostart": True, "run__trials": 1, "run__mode": "eval"}
    ball = {"safety__look_again": False, "sim__real_time": True, "sim__frame_rate_hz": 5} if name == "intercept" else {}
    graph.start(*NODES, **LAGGING | ball, **trial)
    assert graph.exit_status("skills") == 0
    with Run(graph.folder / "run") as run:
        assert run.episodes()[0].success


def test_a_skill_can_be_cancelled_and_the_next_ones_continue_from_each_other(graph):
    graph.start(*NODES, **LAGGING, safety__step_speed_m_s=0.05)
    reset_scene(graph, "bowl")
    arm, feedback = JointMonitor(graph), []
    assert graph.finish(Skill, "skills/run", Skill.Goal(name="reach", goal_m=[0.5, 0.0, 0.12])).achieved
    handle = graph.send(Skill, "skills/run", Skill.Goal(name="reach", goal_m=[0.3, 0.2, 0.25]), feedback.append)
    arm.await_motion()
    assert not graph.send(Skill, "skills/run", Skill.Goal(name="lift")).accepted
    handle.cancel_goal_async()
    assert graph.result_of(handle.get_result_async()).status == GoalStatus.STATUS_CANCELED
    arm.assert_holds()
    assert [each.feedback.skill for each in feedback] == ["reach"]
    assert "Did you mean" in graph.finish(Skill, "skills/run", Skill.Goal(name="lfit")).error
    for name in ("approach", "grip"):
        assert graph.finish(Skill, "skills/run", Skill.Goal(name=name)).achieved
    status, out, _ = graph.tool("skill", "run", "lift", "--json")
    assert (status, json.loads(out)["calls"]) == (0, ["lift"])


def test_a_stream_stops_by_itself_at_the_force_limit_and_on_a_protective_stop(graph):
    graph.start("simulator", "heightmap", "executor", **LAGGING)
    reset_scene(graph, "pick")
    table, arm = graph.observe(), JointMonitor(graph)
    y_m, x_m = (np.argwhere(table.surface_m > 0.03).mean(0) + 0.5) * 0.002 + (-0.224, 0.276)

    def step(*velocity):
        return graph.call(srv.Step, "executor/step", velocity=[*map(float, velocity), 0.0], closed=True)

    assert "Enter first" in step(0, 0, 0).error
    goal = Enter.Goal(tool=[x_m, y_m, 0.1, 0.0], heightmap=[to_message(table)])
    assert graph.finish(Enter, "executor/enter", goal).error == ""
    assert [step(0, 0, 0.1).state.tool[2] for _ in range(2)] == pytest.approx([0.1, 0.11])
    arm.assert_holds()
    assert "over the limit" in "".join(step(0, 0, -0.1).state.refusal for _ in range(10))
    graph.fault("protective_stop")
    assert "PROTECTIVE_STOP" in graph.until(lambda: step(0, 0, 0.02).error)


def test_baxter_streams_too(graph):
    baxter = {"robot__model": "baxter", "camera__latency_s": 0, "sim__real_time": False}
    graph.start(*NODES, **baxter, skills__name="reach", run__autostart=True, run__trials=1, run__mode="eval")
    assert graph.exit_status("skills") == 0
    with Run(graph.folder / "run") as run:
        assert run.episodes()[0].success
