"""Which hosts our processes discover, and how large messages reach them. No packet leaves the loopback interface."""

import array
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from ipaddress import IPv4Address
from pathlib import Path

import pytest
from graph_tools import TIMEOUT_S
from sensor_msgs.msg import Image

from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import latched
from ros_rl.nodes.network.discovery import PEERS_VARIABLE, RANGE_VARIABLE, Discovery, chosen_discovery
from ros_rl.nodes.network.exposure import check_network_exposure
from ros_rl.nodes.network.profile import PROFILE_VARIABLES, profile_xml
from ros_rl.nodes.network.sockets import DdsSocket, dds_sockets, socket_inodes

SOURCED = {"ROS_DISTRO": "jazzy", RANGE_VARIABLE: "SUBNET"}  # what setup.bash exports
STOCK_BUFFERS = """
from ros_rl.nodes.network import profile
profile._RECEIVE_BUFFER_BYTES = 212_992  # the usual net.core.rmem_max
"""
TOOL = """
import array, json, os, sys
from sensor_msgs.msg import Image
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import GraphAddress, run_tool
"""
RECEIVER = """
def prepare(node):
    from ros_rl.nodes.base import latched
    sizes = []
    node.create_subscription(Image, "large", lambda image: sizes.append(len(image.data)), latched(2))
    return lambda: node.wait(lambda: sizes[-1:], "a frame", 100)[0]

print(run_tool("receiver", Settings(), GraphAddress(namespace=sys.argv[1]), prepare))
"""
SENDER = """
def prepare(node):
    from ros_rl.nodes.base import latched
    node.create_publisher(Image, "large", latched()).publish(Image(data=array.array("B", bytes(int(sys.argv[2])))))
    return lambda: node.try_wait(lambda: False, 100)

run_tool("sender", Settings(), GraphAddress(namespace=sys.argv[1]), prepare)
"""
DRIVER = """
import rclpy, sys
rclpy.init()
node = rclpy.create_node("driver")
sys.stdin.read()
"""
INSPECTOR = """
from ros_rl.nodes.network.discovery import chosen_discovery
from ros_rl.nodes.network.exposure import check_network_exposure
from ros_rl.nodes.network.sockets import dds_sockets, socket_inodes

def prepare(node):
    def job():
        node.wait(lambda: "driver" in node.get_node_names(), "the driver", 100)
        sockets = dds_sockets(node.context.get_domain_id())
        ours = [each for each in sockets if each.inode in socket_inodes(os.getpid())]
        finding = check_network_exposure(chosen_discovery(os.environ), sockets)
        exposed = any(not each.address.is_loopback for each in ours)
        return [exposed, any(each.is_multicast_discovery for each in ours), finding.ready, finding.message]
    return job

before = dict(os.environ)
print(json.dumps(run_tool("inspector", Settings(), GraphAddress(), prepare)))
assert dict(os.environ) == before
"""


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, Discovery("LOCALHOST")),
        (SOURCED, Discovery("LOCALHOST")),
        (SOURCED | {PEERS_VARIABLE: "10.0.0.2; robot"}, Discovery("LOCALHOST", ("10.0.0.2", "robot"))),
        (SOURCED | {RANGE_VARIABLE: "SYSTEM_DEFAULT"}, Discovery("SYSTEM_DEFAULT")),
        ({RANGE_VARIABLE: "SUBNET"}, Discovery("SUBNET")),
        ({RANGE_VARIABLE: "SUBNET", PEERS_VARIABLE: "robot", "ROS_LOCALHOST_ONLY": "1"}, Discovery("LOCALHOST")),
    ],
)
def test_only_this_host_is_discovered_unless_the_user_has_chosen_more(environment, expected):
    assert chosen_discovery(environment) == expected


def test_a_misspelt_range_is_refused():
    with pytest.raises(RosRlError, match="Did you mean 'LOCALHOST'"):
        chosen_discovery({RANGE_VARIABLE: "LOCALHST"})


@pytest.mark.parametrize("variable", PROFILE_VARIABLES)
def test_a_named_peer_is_contacted_without_multicast(variable):
    profile = profile_xml(Discovery(peers=("127.0.0.2",)), variable)
    assert re.findall(r"<address>(.*?)</address>", profile) == ["127.0.0.1", "127.0.0.2"]
    assert ("metatrafficUnicast" in profile, "WhiteList" in profile) == (True, False)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [({}, [False, False, False]), (SOURCED, [False, False, False]), ({RANGE_VARIABLE: "SUBNET"}, [True, True, True])],
    ids=["unset", "sourced", "chosen"],
)
def test_a_real_workcells_command_finds_a_driver_that_is_open_to_the_subnet_and_says_so(environment, expected):
    """It runs in a network namespace that has only a loopback interface."""
    if not all(map(shutil.which, ("ip", "unshare"))) or subprocess.call(["unshare", "-n", "true"]):
        pytest.skip("it needs iproute2, and the right to make namespaces")
    driver = f'({RANGE_VARIABLE}=SUBNET "$1" -c "$2" <"$0" &)'  # It ends when the command closes the pipe.
    script = f'ip link set lo up && mkfifo "$0" && {driver} && "$1" -c "$3" 3>"$0"'
    unset = {name: value for name, value in os.environ.items() if name not in (RANGE_VARIABLE, "ROS_DISTRO")}
    with tempfile.TemporaryDirectory() as folder:
        command = ["unshare", "-n", "sh", "-c", script, f"{folder}/pipe", sys.executable, DRIVER, TOOL + INSPECTOR]
        *found, message = json.loads(subprocess.check_output(command, env=unset | environment, timeout=TIMEOUT_S))
    assert found == expected
    assert "Any host on the subnet can discover and command python" in message


def test_a_driver_that_listens_on_every_interface_without_multicast_is_ready_and_named():
    sockets = [DdsSocket(IPv4Address("0.0.0.0"), False, inode=-1)]
    finding = check_network_exposure(Discovery(), sockets)
    assert (finding.ready, "names this one as a static peer" in finding.message) == (True, True)
    assert "Only processes on this host" in check_network_exposure(Discovery(), []).message


def test_a_node_listens_on_loopback_alone_and_shares_no_memory_that_a_kill_could_leave_locked(graph):
    graph.start("heightmap")
    graph.says("heightmap")
    pid = graph.processes["heightmap"].pid
    sockets = [each for each in dds_sockets(int(os.environ["ROS_DOMAIN_ID"])) if each.inode in socket_inodes(pid)]
    assert {str(each.address) for each in sockets} == {"127.0.0.1"}
    assert "/dev/shm/fast" not in Path(f"/proc/{pid}/maps").read_text()
    assert (graph.interrupt("heightmap"), graph.output("heightmap")) == (0, "")


def received_bytes(graph):
    command = [sys.executable, "-c", STOCK_BUFFERS + TOOL + RECEIVER, graph.namespace]
    with (graph.folder / "receiver.log").open("w") as log:
        graph.processes["receiver"] = subprocess.Popen(command, stdout=log)
    assert graph.exit_status("receiver") == 0
    return int(graph.output("receiver"))


def test_the_largest_camera_frame_arrives_from_a_stock_driver_through_a_stock_socket_buffer(graph):
    frame = Image(data=array.array("B", bytes(2048 * 1536 * 4)))  # the Azure Kinect's colour image
    publisher = graph.node.create_publisher(Image, "large", latched(5))
    graph.node.create_timer(0.2, lambda: publisher.publish(frame))
    assert received_bytes(graph) == len(frame.data)


def test_one_large_message_arrives_from_a_node_of_ours_through_a_stock_socket_buffer(graph):
    size_bytes = 30_000_000  # No later message brings a heartbeat that would ask for what was dropped.
    with (graph.folder / "sender.log").open("w") as log:
        command = [sys.executable, "-c", TOOL + SENDER, graph.namespace, str(size_bytes)]
        graph.processes["sender"] = subprocess.Popen(command, stderr=log)
    assert received_bytes(graph) == size_bytes
