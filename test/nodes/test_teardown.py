"""A process leaves DDS even while one of Fast DDS's discovery callbacks is running."""

import subprocess
import sys
from pathlib import Path

import pytest
from graph_tools import TIMEOUT_S

from ros_rl.nodes.launching.domains import free_domain

# The race lasts microseconds, so the participant gets a C++ listener with a callback that takes a second. Ignoring a
# peer runs it on a thread of our own. On a receiving thread it would hold up the deletion of the endpoints instead.
SLOW_DISCOVERY = """
import ctypes, gc, os, sys, threading, time, types
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.nodes import main, spinning, tools

entered = threading.Event()

@ctypes.CFUNCTYPE(None)
def callback():
    if threading.current_thread().name == "discovery" and not entered.is_set():
        entered.set()
        time.sleep(1)

vtable = (type(callback) * 64)(*[callback] * 64)
listener = (ctypes.c_void_p * 8)(*[ctypes.addressof(vtable)] * 8)  # Each base class has a vtable pointer.

def call(name, *arguments, library="librmw_fastrtps_cpp.so"):
    function = ctypes.CDLL(library)[name]
    function.restype = ctypes.c_void_p
    return function(*map(ctypes.c_void_p, arguments))

def participant_of(node):
    rmw_node = call("rcl_node_get_rmw_handle", node.handle.pointer, library="librcl.so")
    return call("_ZN16rmw_fastrtps_cpp22get_domain_participantEP10rmw_node_s", rmw_node)

def call_method(participant, name, *arguments):
    return call(name.format("8eprosima7fastdds3dds17DomainParticipant"), participant, *arguments)

def begin_callback(node):
    global peer
    import rclpy
    rclpy.init(context=(context := rclpy.Context()), signal_handler_options=rclpy.SignalHandlerOptions.NO)
    peer = rclpy.create_node("peer", context=context)
    while "peer" not in node.get_node_names():
        time.sleep(0.05)
    ours, theirs = participant_of(node), call_method(participant_of(peer), "_ZNK{}19get_instance_handleEv")
    call_method(ours, "_ZN{}12set_listenerEPNS1_25DomainParticipantListenerENSt6chrono8durationIlSt5ratioILl1ELl1EEEE",
                ctypes.addressof(listener), 60)
    ignore = "_ZN{}18ignore_participantERKNS_8fastrtps4rtps16InstanceHandle_tE"
    threading.Thread(target=call_method, args=[ours, ignore, theirs], name="discovery").start()
    assert entered.wait(60)

def slow_node():
    from ros_rl.nodes.base import BaseNode
    node = BaseNode("slow", settings=Settings())
    begin_callback(node)
    if sys.argv[1] == "failed constructor":
        raise RosRlError("The settings are wrong.")
    node.ended = True
    return node

if sys.argv[1] == "tool":
    spinning.limit_teardown_time(10)
    status = tools.run_tool("slow", Settings(), tools.GraphAddress(), lambda node: begin_callback(node) or (lambda: 0))
else:
    sys.modules["ros_rl.nodes.slow"] = types.SimpleNamespace(SlowNode=slow_node)
    status = main.main("slow")
gc.collect()  # This deletes the participant of a node that was never destroyed.
os._exit(status)
"""


@pytest.mark.parametrize(("case", "status"), [("node", 0), ("failed constructor", 2), ("tool", 0)])
def test_a_process_leaves_dds_during_a_discovery_callback(monkeypatch, case, status):
    if not any(Path(sys.prefix, "lib").glob("libfastrtps.so.2.*")):
        pytest.skip("the test calls into the wheel of Fast DDS 2")
    monkeypatch.setenv("ROS_DOMAIN_ID", str(free_domain()))
    done = subprocess.run([sys.executable, "-c", SLOW_DISCOVERY, case], timeout=TIMEOUT_S, check=False)
    assert done.returncode == status
