"""The Robotiq's controller file and launch file, against what ros2_robotiq_gripper's hardware interface exports."""

import re
from pathlib import Path
from xml.etree import ElementTree

import rclpy
import yaml
from control_msgs.action import ParallelGripperCommand
from rclpy.action import ActionClient, ActionServer
from scenes import configured
from sensor_msgs.msg import JointState

ROOT = Path(__file__).parents[2]
CONTROLLERS = yaml.safe_load((ROOT / "config" / "robotiq_controllers.yaml").read_text())
LAUNCH = ElementTree.parse(ROOT / "launch" / "robotiq.launch.xml").getroot()
SETTINGS = configured()
# Of the driven joint, by robotiq_driver/src/hardware_interface.cpp.
EXPORTED_COMMANDS = {"position", "set_gripper_max_velocity", "set_gripper_max_effort"}
EXPORTED_STATES = {"position", "velocity"}


def expanded(text):
    values = {let.get("name"): let.get("value") for let in LAUNCH.iter("let")}
    return re.sub(r"\$\(var (\w+)\)", lambda match: expanded(values[match[1]]), text)


def spawner_arguments():
    spawners = [node.get("args").split() for node in LAUNCH.iter("node") if node.get("exec") == "spawner"]
    return {name: expanded(" ".join(words)) for name, *words in spawners}


def test_the_controller_claims_exactly_the_interfaces_that_the_hardware_exports():
    controller = CONTROLLERS["/**/robotiq_gripper_controller"]["ros__parameters"]
    joint = controller["joint"]
    claimed = {f"{joint}/position", controller["max_effort_interface"], controller["max_velocity_interface"]}
    assert joint == SETTINGS.gripper.joint
    assert claimed == {f"{joint}/{name}" for name in EXPORTED_COMMANDS}
    assert controller["max_effort_interface"].endswith("effort")
    assert set(controller["state_interfaces"]) == EXPORTED_STATES


def test_every_controller_is_spawned_in_a_namespace_apart_from_the_arms():
    declared = CONTROLLERS["/**/controller_manager"]["ros__parameters"]
    assert set(spawner_arguments()) == set(declared) - {"update_rate"}
    assert {node.get("namespace") for node in LAUNCH.iter("node")} == {"robotiq"}
    assert all("-c /robotiq/controller_manager" in words for words in spawner_arguments().values())


def test_the_remaps_put_the_joint_and_the_action_at_the_default_names(graph):
    def controller(name):
        remaps = spawner_arguments()[name].partition("--controller-ros-args")[2].split()
        return rclpy.create_node(name, namespace="robotiq", cli_args=["--ros-args", *remaps])

    broadcaster, gripper = controller("joint_state_broadcaster"), controller("robotiq_gripper_controller")
    try:
        publisher = broadcaster.create_publisher(JointState, "joint_states", 1)
        assert publisher.topic_name == f"/{SETTINGS.robot.joint_topic}"
        server = ActionServer(gripper, ParallelGripperCommand, "~/gripper_cmd", lambda _: None)
        client = ActionClient(graph.node, ParallelGripperCommand, f"/{SETTINGS.robot.gripper_action}")
        graph.until(client.server_is_ready)  # which needs all three services and both topics
        server.destroy()
    finally:
        broadcaster.destroy_node()
        gripper.destroy_node()
