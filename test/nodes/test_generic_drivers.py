"""The generic arm and gripper clients in the executor node, against simulated drivers of other vendors."""

import json
from pathlib import Path

import pytest
from scenes import act, table
from std_srvs.srv import SetBool, Trigger
from urdf_arms import urdf_of

from ros_rl import action, srv
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file
from ros_rl.nodes.convert import from_message

FAST = {"sim.real_time": False, "camera.latency_s": 0, "safety.look_again": False, "robot.timeout_s": 3}


def cell_file(name):
    given = read_settings_file(Path(__file__).parents[2] / "config" / f"{name}.yaml")
    return given | {"robot.urdf": str(urdf_of(name)), "robot.xacro_args": ""}


def start(graph, scene, given):
    (file := graph.folder / "scene.yaml").write_text(json.dumps({"version": 1, "objects": [scene]}))
    given = given | FAST | {"task.name": "clear", "sim.scenes": str(file), "reset.by": "operator"}
    graph.start("simulator", "executor", **given)
    graph.until(lambda: graph.says("executor") == "ready")
    assert graph.finish(action.Park, "executor/park", action.Park.Goal()).error == ""
    return table((0.45, 0, 0.05), workspace=Settings().updated(given).workspace)


def grasp(graph, heightmap):
    result = graph.execute(act("grasp", 0.45), heightmap)
    return result.error or from_message(result.outcome)


CUBE = {"box": [0.05, 0.05, 0.05], "at": [0.45, 0]}
TRAJECTORY = {"gripper.model": "parallel", "gripper.action_type": "trajectory", "gripper.gap_table": "0 0.09; 1 0"}


@pytest.mark.parametrize(
    "given",
    [
        lambda: cell_file("xarm7"),
        lambda: TRAJECTORY | {"robot.driver": "generic"},
        lambda: {"gripper.model": "suction", "robot.driver": "generic"},
        lambda: {"gripper.model": "suction", "gripper.vacuum_service": "", "gripper.vacuum_topic": ""},
    ],
    ids=["xarm", "trajectory gripper", "vacuum service", "vacuum on a UR's tool IO"],
)
def test_a_gripper_takes_a_cube_lets_it_go_and_reports_a_miss(graph, given):
    heightmap = start(graph, CUBE, given())
    assert grasp(graph, heightmap).holding
    assert graph.call(SetBool, "executor/grip", data=False).success
    outcome = grasp(graph, heightmap)
    assert (outcome.holding, outcome.refusal) == (False, "")


def test_a_panda_is_guarded_by_its_efforts_and_its_hand_needs_a_wide_epsilon(graph):
    heightmap = start(graph, CUBE, cell_file("panda"))
    graph.fault("silent_wrench")
    assert "no fresh efforts" in graph.call(Trigger, "executor/enable").message
    graph.fault("silent_wrench", False)
    graph.fault("narrow_grasp_epsilon")
    graph.until(lambda: graph.call(Trigger, "executor/enable").success)
    assert "default_grasp_epsilon.outer" in grasp(graph, heightmap)


def test_efforts_stop_a_descent_onto_a_fixture(graph):
    heightmap = start(graph, {"box": [0.15, 0.15, 0.045], "at": [0.45, 0], "fixed": True}, cell_file("panda"))
    assert "over the limit" in grasp(graph, heightmap).refusal


def test_init_reads_a_live_driver_and_an_executor_takes_the_urdf_from_the_graph(graph):
    given = cell_file("xarm7")
    meshes = str(urdf_of("xarm7").parents[2])
    text = urdf_of("xarm7").read_text().replace("package://example-robot-data/robots", f"file://{meshes}")
    (urdf := graph.folder / "driver.urdf").write_text(text)
    graph.start("simulator", **given | FAST | {"robot.urdf": str(urdf), "gripper.joint_topic": ""})
    graph.call(srv.JudgeScene, "scene/judge")
    status, out, err = graph.tool("init", "--out", graph.folder / "cell.yaml", "--gripper", "xarm", "--json")
    assert status == 0, err
    found = json.loads(out)["settings"]
    for name in ("robot.trajectory_action", "robot.joint_topic", "robot.force_from", "workspace.frame"):
        assert found[name] == given[name]
    graph.start("executor", **found | FAST | {"robot.urdf": "robot_description"})
    graph.until(lambda: graph.says("executor") == "ready")


@pytest.mark.slow
def test_the_graph_corrects_its_calibration_and_then_stacks(graph):
    error = {"sim.pose_error_m": 0.01, "sim.pose_error_deg": 2.0, "run.mode": "eval", "run.trials": 1}
    names = "simulator", "executor", "heightmap", "affordance", "logger", "coordinator"
    graph.start(*names, **FAST | error | {"run.autostart": True})
    graph.until(lambda: "trial 0" in graph.output("coordinator"))
    assert "trial 0: completed after 6 actions" in graph.output("coordinator")
    assert "Corrected the calibration" in graph.output("heightmap")
