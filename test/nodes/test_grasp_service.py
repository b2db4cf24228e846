"""The grasp service with only a camera and tf, and the topics that show a workcell."""

import json
import math
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from fake_camera import FakeCamera
from messages import image, point_cloud, tf
from scenes import BOX, CAMERA, LENS, configured, view_of_box
from sensor_msgs.msg import Image, PointCloud2
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from ros_rl import srv
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics
from ros_rl.core.grasps import Grasp
from ros_rl.core.poses import BODY_FROM_OPTICAL, inverse
from ros_rl.nodes.base import latched
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.tasks import make_task
from ros_rl.training.metrics import wilson_interval

ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "examples" / "grasp_client.py"
SERVICE = {"task__name": "clear", "network__name": "grasp", "camera__latency_s": 0.0}


def position_of(grasp):
    position = grasp.pose.pose.position
    return position.x, position.y, position.z


def test_reports_are_logged_and_learned_from_and_masks_limit_the_grasps(graph):
    depth_m, rgb = view_of_box()
    FakeCamera(graph, np.rint(depth_m * 1000).astype(np.uint16), rgb, LENS, CAMERA)
    graph.start("grasp", "logger", "trainer", **SERVICE)
    best = graph.call(srv.FindGrasps, "grasp/find").grasps[0]
    assert math.dist(position_of(best)[:2], BOX[:2]) < 0.02
    assert (best.pose.header.frame_id, abs(best.pose.header.stamp.sec - time.time()) < 60) == ("base_link", True)
    on_box = (rgb[..., 0] > 150).astype(np.uint8)
    assert graph.call(srv.FindGrasps, "grasp/find", mask=image(on_box, "mono8")).grasps
    assert not graph.call(srv.FindGrasps, "grasp/find", mask=image(np.roll(on_box, 150, 1), "mono8")).grasps
    wrong = graph.call(srv.FindGrasps, "grasp/find", mask=image(on_box, "mono8"), mask_on_heightmap=True)
    assert "the heightmap is 224 x 224" in wrong.error
    assert graph.call(srv.FindGrasps, "grasp/find", description="the red thing").grasps
    assert "Nothing in view" in graph.call(srv.FindGrasps, "grasp/find", description="the blue thing").error

    for _ in range(25):
        last = graph.call(srv.FindGrasps, "grasp/find", top=1).grasps[0]
        assert graph.call(srv.ReportGrasp, "grasp/report", id=last.id, success=False).error == ""
    assert "reported already" in graph.call(srv.ReportGrasp, "grasp/report", id=last.id, success=True).error
    graph.until(lambda: graph.figure("grasp", "weights") == "25")
    assert graph.call(srv.FindGrasps, "grasp/find").grasps[0].score < best.score - 0.01
    with Run(graph.folder / "run") as run:
        action = run.transitions(24)[0].intent.action
        assert (action.x_m, action.y_m, action.z_m - action.depth_m) == pytest.approx(position_of(last))


def test_an_organised_cloud_in_a_body_frame_is_enough(graph):
    publisher, images = graph.node.create_publisher(PointCloud2, "points", 1), view_of_box()
    body = tf("base_link", "body", CAMERA @ inverse(BODY_FROM_OPTICAL))
    graph.node.create_publisher(TFMessage, "tf_static", latched()).publish(body)
    graph.node.create_timer(
        0.5, lambda: publisher.publish(point_cloud(*images, LENS, BODY_FROM_OPTICAL, time.time(), "body"))
    )
    graph.start("grasp", **SERVICE, run__mode="eval", camera__cloud_topic="points")
    assert math.dist(position_of(graph.call(srv.FindGrasps, "grasp/find").grasps[0])[:2], BOX[:2]) < 0.02


def test_the_example_client_gets_the_commands_grasps_of_a_real_frame_from_the_launch_file(graph, shared_data, cli):
    arc, bounds_m, folder = shared_data / "arc", [0.75, 1.198, -0.04, 0.408, -0.30, 0.10], graph.folder
    files = "--intrinsics", arc / "camera-0.intrinsics.txt", "--pose", arc / "camera-0.pose.txt", "--depth-scale", 1e-4
    empty = arc / "background-0.depth.png"
    for name, words in (("empty", [empty]), ("full", [arc / "input-0.depth.png", "--background", empty])):
        assert (
            cli("heightmap", *files, "--workspace", *bounds_m, "--out", folder / f"{name}.npz", "--depth", *words)[0]
            == 0
        )
    expected = json.loads(cli("grasps", folder / "full.npz", "--json")[1])["grasps"]

    names = [f"{axis}_{end}_m" for axis in "xyz" for end in ("min", "max")]
    camera = {"depth_scale_m": 1e-4, "background": str(folder / "empty.npz")}
    camera |= {"depth_topic": f"{graph.namespace}/camera/camera/aligned_depth_to_color/image_raw"}
    camera |= {"color_topic": f"{graph.namespace}/camera/camera/color/image_raw"}
    (cell := folder / "cell.yaml").write_text(
        json.dumps({"workspace": dict(zip(names, bounds_m, strict=True)), "camera": camera})
    )
    matrix, pose = np.loadtxt(arc / "camera-0.intrinsics.txt"), np.loadtxt(arc / "camera-0.pose.txt")
    depth, bgr = (cv2.imread(str(arc / f"input-0.{kind}.png"), cv2.IMREAD_UNCHANGED) for kind in ("depth", "color"))
    FakeCamera(graph, depth, bgr[..., 2::-1], Intrinsics(640, 480, *matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()), None)
    graph.node.create_publisher(TFMessage, "/tf_static", latched()).publish(tf("base_link", "optical", pose))
    launch = ["-m", "ros_rl", "launch", "grasp.launch.xml", f"cell:={cell}", f"run:={folder / 'run'}"]
    for name, words in (("launch", launch), ("client", [CLIENT])):
        with (folder / f"{name}.log").open("w") as log:
            graph.processes[name] = subprocess.Popen([sys.executable, *words], stdout=log, stderr=log)
    assert graph.exit_status("client") == 0
    printed = [[float(word) for word in line.split()[:3]] for line in graph.output("client").splitlines()]
    assert len(printed) == 5
    np.testing.assert_allclose(printed, [each["position"] for each in expected], atol=1e-3)
    assert graph.interrupt("launch") in (0, 130)


@pytest.mark.slow
def test_an_outside_client_with_its_own_arm_picks_and_reports(graph, pytestconfig):
    count = pytestconfig.getoption("reported_grasps")
    given = {"task__name": "clear", "sim__objects": "generated", "tote__height_m": 0.1}
    given["gripper__model"] = pytestconfig.getoption("reporting_gripper")
    cell = simulated_cell(World(settings := configured(**given)))
    camera = FakeCamera(graph, None, None, LENS, cell.camera.parent_from_camera)
    camera.encoding, camera.paused = "32FC1", True
    graph.start("grasp", "logger", "trainer", **SERVICE | given, run__policy="scratch", camera__color_topic="")
    graph.executor.remove_node(graph.node)
    client, successes = runpy.run_path(str(CLIENT))["GraspClient"](graph.node), []

    def execute(grasp):
        turn, heightmap, delivered = grasp.pose.pose.orientation, cell.observe(), cell.scene.delivered
        action = Grasp(position_of(grasp), 2 * math.atan2(turn.y, turn.x), grasp.width_m, grasp.score).action(heightmap)
        refusal = cell.executor.execute(action, heightmap, drop_off=True).refusal
        return None if refusal and "backed off" not in refusal else bool(cell.scene.delivered - delivered)

    heap = 0
    while len(successes) < count:
        cell.reset(make_task(settings).request(2 * (heap := heap + 1), heap))
        for _ in range(min(10, count - len(successes))):
            cell.scene.settle()
            camera.depth, camera.paused = cell.camera.capture().depth.image, False
            try:
                if (success := client.pick(execute)) is None:
                    break
            except RosRlError:  # A safety stop.
                break
            successes.append(success)
    for name, part in (("first 50", successes[:50]), ("last 100", successes[-100:])):
        print(name, np.mean(part), wilson_interval(sum(part), len(part)))
    with Run(graph.folder / "run") as run:
        assert [step.grasped for step in run.steps()] == successes
        assert run.latest_checkpoint().number > count // 2
    assert np.mean(successes) > 0.5


def test_every_display_of_the_rviz_configuration_gets_its_message(graph):
    types = {"MarkerArray": MarkerArray, "Marker": Marker, "PointCloud2": PointCloud2, "Image": Image}
    heard = {}
    for display in yaml.safe_load((ROOT / "config" / "ros_rl.rviz").read_text())["Visualization Manager"]["Displays"]:
        if topic := display.get("Topic"):
            qos = latched() if topic["Durability Policy"] == "Transient Local" else 5
            heard[topic["Value"]] = graph.listen(types[display["Class"].rpartition("/")[2]], topic["Value"], qos)
    given = {"task__name": "clear", "task__eval_objects": 3, "run__mode": "eval", "run__autostart": True}
    given |= {"sim__real_time": False, "camera__latency_s": 0, "safety__keep_out": "-1 -0.5 -1 1 0 1"}
    graph.start("simulator", "executor", "heightmap", "affordance", "logger", "coordinator", **given)
    graph.until(lambda: all(heard.values()))
    (box,) = (each for each in heard["executor/scene"][0].markers if each.ns == "keep-out")
    assert (box.pose.position.x, box.scale.y) == (-0.75, 2)
    graph.until(lambda: min(each.z for line in heard["executor/path"] for each in line.points) < 0.06)
    points = np.frombuffer(heard["heightmap/cloud"][0].data, np.float32).reshape(-1, 4)
    assert (len(points) > 30_000, abs(np.median(points[:, 2])) < 0.003) == (True, True)
    assert {each.ns for each in heard["executor/robot"][0].markers} == {"links", "gripper"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "own", [{"run__policy": "highest_first:HighestFirst"}, {"network__name": "small_net:SmallNet"}]
)
def test_a_policy_and_a_network_of_the_users_own_learn_on_the_graph(graph, monkeypatch, own):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'examples'}{os.pathsep}{os.environ['PYTHONPATH']}")
    given = {"task__name": "clear", "run__policy": "scratch", "run__autostart": True, "run__actions": 3}
    names = "simulator", "executor", "heightmap", "affordance", "logger", "trainer", "coordinator"
    graph.start(*names, **given | own, sim__real_time=False, camera__latency_s=0, task__train_objects=3)
    assert graph.exit_status("coordinator") == 0
    with Run(graph.folder / "run") as run:
        assert (run.latest_checkpoint().network, run.latest_checkpoint().number) == (*own.values(), 3)
