"""Real nodes in their own processes, and a node of the test's own to talk to them."""

import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from ros_rl.action import Execute
from sensor_msgs.msg import JointState

from ros_rl import srv
from ros_rl.nodes.convert import from_message, to_message

TIMEOUT_S = 120  # reached only when something is broken
GLOBAL_TOPICS = ("tf", "tf_static", "clock", "diagnostics")
AS_LAUNCHED = {"safety.simulated": True, "safety.self_enable": True, "safety.slow_goals": 0, "safety.resume_s": 0.5}


def executable(name):
    paths = (Path(prefix, "lib", "ros_rl", name) for prefix in os.environ["AMENT_PREFIX_PATH"].split(":"))
    return next(path for path in paths if path.exists())


class Graph:
    """Each has a namespace of its own, so that nothing left of an earlier test is heard."""

    def __init__(self, folder):
        self.folder, self.namespace, self.processes = folder, f"/test_{uuid.uuid4().hex[:8]}", {}
        self.node = rclpy.create_node("probe", namespace=self.namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.diagnostics, self._clients = {}, {}
        self.node.create_subscription(DiagnosticArray, "diagnostics", self._on_diagnostics, 20)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name, process in self.processes.items():
            process.kill()
            process.wait()
            print(f"--- {name}\n{self.output(name)}")
        self.executor.shutdown()
        self.node.destroy_node()

    def start(self, *names, **settings):
        for name in names:
            parameters = {key.replace("__", "."): value for key, value in settings.items()}
            parameters = AS_LAUNCHED | {"run.folder": str(self.folder / "run")} | parameters
            parameters.setdefault("use_sim_time", name in ("executor", "skills"))
            file = self.folder / f"{name}.yaml"
            file.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
            remaps = [f"__ns:={self.namespace}", *(f"/{topic}:={self.namespace}/{topic}" for topic in GLOBAL_TOPICS)]
            options = ["--params-file", file, *(word for remap in remaps for word in ("-r", remap))]
            with (self.folder / f"{name}.log").open("w") as log:
                command = [sys.executable, executable(name), "--ros-args", *options]
                self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)

    def tool(self, *words):
        """Runs a `ros-rl` command on this graph, and gives its status, standard output and standard error."""
        where = ["--sim", "--namespace", self.namespace, "--domain", os.environ["ROS_DOMAIN_ID"]]
        with (self.folder / "tool.json").open("w") as out, (self.folder / "tool.log").open("w") as log:
            command = [sys.executable, "-m", "ros_rl", *map(str, words), *where]
            self.processes["tool"] = subprocess.Popen(command, stdout=out, stderr=log)
        return self.exit_status("tool"), (self.folder / "tool.json").read_text(), self.output("tool")

    def fault(self, name, active=True):
        assert self.call(srv.SetFault, "simulator/set_fault", name=name, active=active).error == ""

    def finish(self, kind, name, goal):
        return self.result_of(self.send(kind, name, goal).get_result_async()).result

    def execute(self, action, heightmap):
        goal = Execute.Goal(action=to_message(action), heightmap=to_message(heightmap))
        return self.finish(Execute, "executor/execute", goal)

    def observe(self):
        seen = self.call(srv.Observe, "heightmap/observe")
        assert seen.error == ""
        return from_message(seen.heightmap)

    def says(self, name):
        """The node's next diagnostic message."""
        self.diagnostics.pop(name, None)
        return self.until(lambda: self.diagnostics.get(name)).message

    def output(self, name):
        return (self.folder / f"{name}.log").read_text()

    def exit_status(self, name):
        self.until(lambda: self.processes[name].poll() is not None)
        return self.processes[name].returncode

    def interrupt(self, name):
        self.processes[name].send_signal(signal.SIGINT)
        return self.exit_status(name)

    def until(self, ready):
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := ready()):
            assert time.monotonic() < deadline, "waited in vain"
            self.executor.spin_once(timeout_sec=0.02)
        return value

    def ask(self, kind, name, /, **fields):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, name)
            self._meet(self._clients[name].service_is_ready)
        return self._clients[name].call_async(kind.Request(**fields))

    def call(self, kind, name, /, **fields):
        return self.result_of(self.ask(kind, name, **fields))

    def send(self, kind, name, goal, feedback=None):
        if name not in self._clients:
            self._clients[name] = ActionClient(self.node, kind, name)
            self._meet(self._clients[name].server_is_ready)
        return self.result_of(self._clients[name].send_goal_async(goal, feedback))

    def result_of(self, future):
        self.until(future.done)
        return future.result()

    def listen(self, kind, topic, qos=50):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def figure(self, name, key):
        values = self.diagnostics[name].values if name in self.diagnostics else []
        return next((value.value for value in values if value.key == key), None)

    def _meet(self, is_ready):
        """An answer is dropped if the server has not yet found the client that has found it."""
        self.until(is_ready)
        met = time.monotonic()
        self.until(lambda: time.monotonic() > met + 1)

    def _on_diagnostics(self, message):
        self.diagnostics |= {status.name.rpartition("/")[2]: status for status in message.status}


class JointMonitor:
    """The simulated arm's joints, as they are published."""

    def __init__(self, graph, topic="joint_states"):
        self._graph, self._states = graph, graph.listen(JointState, topic, 5)

    def next(self, count):
        """Positions and speeds of the next states."""
        self._states.clear()
        self._graph.until(lambda: len(self._states) >= count)
        return tuple(np.array([getattr(each, part) for each in self._states]) for part in ("position", "velocity"))

    def await_motion(self, rad_s=0.05):
        self._graph.until(lambda: np.abs(self.next(1)[1]).max() > rad_s)

    def assert_holds(self):
        self.next(40)
        positions, _ = self.next(30)
        assert np.ptp(positions, axis=0).max() < 0.002
        return positions[-1]
