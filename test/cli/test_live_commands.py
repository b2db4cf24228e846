"""Commissioning and operating a live graph from the command line, as a new user would."""

import json
import math

import numpy as np
import pytest
from scenes import cell_with
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from ros_rl import msg
from ros_rl.core.poses import pose_difference
from ros_rl.nodes.base import latched
from ros_rl.store.pose_files import read_mount
from ros_rl.store.run import Run

FAST = {"sim__real_time": False, "camera__latency_s": 0}
NO_LATENCY = "--set", "camera.latency_s=0"


def failed_checks(graph, *words):
    status, out, _ = graph.tool("doctor", "--json", *NO_LATENCY, *words)
    found = {each["name"]: each["message"] for each in json.loads(out)["checks"] if not each["ready"]}
    assert status == bool(found)
    return found


def test_doctor_calibrate_background_and_hover_correct_wrong_camera_extrinsics(graph):
    pose_error = {"sim__pose_error_m": 0.03, "sim__pose_error_deg": 2.0}
    graph.start("simulator", "executor", **FAST, **pose_error, sim__board="tool")
    graph.until(lambda: graph.says("executor") == "ready")
    assert set(failed_checks(graph)) == {"camera table height", "camera table tilt"}

    file = graph.folder / "my camera.calib"
    status, out, err = graph.tool("calibrate", "--out", file, "--poses", 10, "--json", *NO_LATENCY)
    assert status == 0, err
    world, cell = cell_with(**pose_error)
    cell.camera.capture()
    error_m, error_rad = pose_difference(read_mount(file).parent_from_camera, cell.camera.caster.base_from_camera)
    assert (error_m < 0.002, error_rad < math.radians(0.3), json.loads(out)["residual"] < 0.001) == (True,) * 3

    for name in ("executor", "simulator"):
        graph.interrupt(name)
    graph.start("simulator", "executor", **FAST, **pose_error, sim__board="table", camera__pose=str(file))
    graph.until(lambda: graph.says("executor") == "ready")
    calibrated = "--set", f"camera.pose={file}"
    assert graph.tool("background", "--out", graph.folder / "table.npz", *calibrated, *NO_LATENCY)[0] == 0
    assert failed_checks(graph, *calibrated, "--set", f"camera.background={graph.folder / 'table.npz'}") == {}
    status, _, err = graph.tool("hover", *calibrated, *NO_LATENCY)
    assert status == 0, err
    poses = graph.listen(TFMessage, "tf")
    flange = graph.until(lambda: poses)[-1].transforms[0].transform.translation
    tips_m = flange.x, flange.y, flange.z - world.settings.robot.tool_length_m
    np.testing.assert_allclose(tips_m, [0.5, 0, 0.021], atol=0.002)

    status, _, err = graph.tool("background", "--out", graph.folder / "arm.npz", *calibrated, *NO_LATENCY)
    assert (status, "not parked" in err, (graph.folder / "arm.npz").exists()) == (2, True, False)


def test_start_is_refused_until_the_arm_is_enabled_and_status_shows_both(graph):
    def workcell_status():
        status, out, err = graph.tool("operate", "status", "--json")
        assert status == 0, err
        return json.loads(out)

    names = "simulator", "executor", "logger", "coordinator"
    graph.start(*names, **FAST, safety__self_enable=False, reset__by="operator", run__mode="eval")
    graph.until(lambda: set(names) <= set(graph.diagnostics) and graph.figure("executor", "enabled"))
    status, out, err = graph.tool("operate", "start")
    assert (status, out, "ros-rl operate enable" in err) == (2, "", True)
    found = workcell_status()
    assert (found["enabled"], found["run"], set(found["nodes"])) == (False, "paused", set(names))
    assert found["nodes"]["executor"]["level"] == "warning"

    graph.until(lambda: graph.call(Trigger, "executor/enable").success)
    assert graph.call(Trigger, "coordinator/start").success  # at once, before the executor's next diagnostics
    graph.until(lambda: "Set the table" in graph.says("coordinator"))
    status, out, _ = graph.tool("operate", "status")
    assert (status, out.splitlines()[:2]) == (0, ["Arm: enabled", "Run: paused, after 0 actions and 0 trials"])
    assert graph.call(Trigger, "executor/disable").success
    assert not graph.call(Trigger, "coordinator/start").success


def test_status_says_where_it_looked_if_no_workcell_runs(graph):
    status, out, err = graph.tool("operate", "status", "--json")
    assert (status, out, f"No node was heard in the namespace '{graph.namespace}'" in err) == (2, "", True)


def test_the_doctor_names_each_remedy(graph):
    graph.start("simulator", camera2__preset="kinect")
    graph.fault("stopped_program")
    wrong = (
        "camera.depth_scale_m=0.0001",
        "camera2.depth_topic=depth",
        "robot.gripper_action=grip",
        "robot.home_z_m=1.5",
    )
    found = failed_checks(graph, *(word for each in (*wrong, "robot.timeout_s=3") for word in ("--set", each)))
    remedies = {
        "reach": "out of the arm's reach",
        "controller": "Play the External Control program",
        "robot state": "Play it again",
        "gripper": "correct robot.gripper_action",
        "camera depth units": "Try a depth scale of 0.001",
        "camera2 depth topic": "correct camera2.depth_topic",
    }
    assert set(found) == set(remedies)
    assert [name for name in found if remedies[name] not in found[name]] == []


def test_an_operator_sets_the_table_confirms_and_corrects_an_outcome(graph):
    names = "simulator", "heightmap", "affordance", "executor", "logger", "trainer", "coordinator"
    settings = {"reset__by": "operator", "run__autostart": True, "run__timeout_s": 600, "task__blocks": 2}
    graph.start(*names, **FAST, **settings, run__policy="bundled")
    recorded = graph.listen(msg.Recorded, "logger/recorded", latched(100))
    graph.until(lambda: "Set the table for 'stack'" in graph.says("coordinator"))
    assert graph.node.count_services(f"{graph.namespace}/scene/reset") == 0
    assert "no finished action yet" in graph.tool("operate", "discard")[2]
    assert recorded == []
    assert graph.tool("operate", "start")[:2] == (0, "Running.\n")
    graph.until(
        lambda: any(entry.kind == "trial" for entry in recorded) and "Set the table" in graph.says("coordinator")
    )

    status, out, _ = graph.tool("operate", "failure", "--action", 0)
    assert (status, out.startswith("Action 0, a "), out.endswith("now counts as a failure.\n")) == (0, True, True)
    graph.until(lambda: graph.figure("trainer", "corrections") == "1")
    with Run(graph.folder / "run") as run:
        assert run.transitions()[0].result.score.reward == 0
    assert graph.call(Trigger, "coordinator/stop").success
    assert graph.exit_status("coordinator") == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["operate", "enabel"], "Did you mean 'enable'"),
        (["operate", "status", "--action", "3"], "no effect on 'status'"),
        (["doctor", "--sim", "--domain", "x"], "no DDS domain"),
        (["doctor", "--sim", "--namespace", "a b"], "no ROS namespace"),
        (["calibrate", "--out", "."], "Cannot write"),
        (["calibrate", "--out", "x", "--poses", "3"], "Ask for 8"),
        (["calibrate", "--out", "x", "--camera", "camera2"], "Unknown camera of this cell"),
        (["hover", "--height", "20"], "in metres"),
    ],
)
def test_a_mistake_is_refused_before_the_graph_is_joined(cli, words, message):
    status, _, err = cli(*words)
    assert (status, message in err) == (2, True)
