"""The launcher, which starts a launch file's nodes, restarts those that respawn, and stops all when another ends."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.settings_file import read_parameter_file, without_ros_parameters
from ros_rl.nodes.launching.claims import claimed
from ros_rl.nodes.launching.description import NodeLaunch, read_launch_file
from ros_rl.nodes.launching.distro import distro_error
from ros_rl.nodes.launching.preflight import check_launch
from ros_rl.nodes.launching.query import file_settings
from ros_rl.nodes.launching.watchdog import LAUNCHERS_VARIABLE, STOP_TIMEOUT_S
from ros_rl.nodes.network.discovery import chosen_discovery
from ros_rl.nodes.spinning import TEARDOWN_SIGNAL

_SIMULATION_ARGUMENTS = {"domain", "film", "real_time"}


def launch(name: str, arguments: Mapping[str, str]) -> int:
    """Run a launch file, with `ros2 launch` where that exists, and return the exit status."""
    if error := distro_error():
        raise RosRlError(error)
    path = find_launch_file(name)
    nodes = read_launch_file(path, arguments)
    for node in nodes:
        _check(node)
    if any(node.parameters.get("safety.simulated") is False for node in nodes):
        for argument in arguments.keys() & _SIMULATION_ARGUMENTS:
            raise RosRlError(f"{argument}:= has no effect on a real arm. Leave it out, or add sim:=true.")
    commands = [[sys.executable, str(_find_executable(node))] for node in nodes]
    if ros2 := shutil.which("ros2"):
        words = [f"{key}:={value}" for key, value in arguments.items() if value]
        return _supervise([_Child([ros2, "launch", "--noninteractive", str(path), *words], {})])
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as folder:
        for index, (node, command) in enumerate(zip(nodes, commands, strict=True)):
            command += _ros_arguments(node, Path(folder, f"{index}.yaml"))
        pairs = zip(commands, nodes, strict=True)
        return _supervise([_Child(command, node.environment, node.respawn_s) for command, node in pairs])


def _check(node: NodeLaunch) -> None:
    """Raise what the node or the keeper would, so that it is reported once, with status 2, under either launcher."""
    environment = {**os.environ, **node.environment}
    parameters = file_settings(environment)
    for file in node.parameter_files:
        parameters |= read_parameter_file(file)
    parameters |= without_ros_parameters(node.parameters)
    check_launch(environment, parameters)
    chosen_discovery(environment)
    with claimed(environment, node.namespace, parameters):
        pass


def _prefixes() -> list[Path]:
    return [Path(part) for part in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if part]


def _find_executable(node: NodeLaunch) -> Path:
    for prefix in _prefixes():
        if (path := prefix / "lib" / node.package / node.executable).is_file():
            return path
    raise RosRlError(
        f"The package '{node.package}' has no '{node.executable}' here. Build it, and source its workspace."
    )


def find_launch_file(name: str) -> Path:
    """Return the launch file that a path, an installed file's name or a short name such as "sim" refers to."""
    folders = [folder for prefix in _prefixes() if (folder := prefix / "share" / "ros_rl" / "launch").is_dir()]
    if not folders:
        raise RosRlError("The graph needs ROS 2 and the built package. Use ./run in a clone, or source your workspace.")
    for path in (Path(name), folders[0] / Path(name).name, folders[0] / f"{name}.launch.xml"):
        if path.is_file():
            return path
    raise unknown_name_error("launch file", name, sorted(path.name for path in folders[0].glob("*.launch.xml")))


def _ros_arguments(node: NodeLaunch, file: Path) -> list[str]:
    file.write_text(yaml.safe_dump({"/**": {"ros__parameters": node.parameters}}, allow_unicode=True), "utf-8")
    files = [*node.parameter_files, file] if node.parameters else node.parameter_files
    options = [("-r", remap) for remap in node.remaps] + [("--params-file", str(path)) for path in files]
    return ["--ros-args", *(word for option in options for word in option)]


@dataclass
class _Child:
    command: list[str]
    environment: Mapping[str, str]
    respawn_s: float | None = None
    process: subprocess.Popen[bytes] | None = None
    start_at: float = 0.0  # When to start or restart the process, by the monotonic clock.

    def keep_running(self) -> bool:
        """Start or restart the process if that is due. Return False once it has ended for good."""
        if self.process and (status := self.process.poll()) is not None:
            if self.respawn_s is None:
                return False
            if status < 0:
                print(f"{Path(self.command[1]).name}: killed by signal {-status}; it is restarted.", file=sys.stderr)
            self.process = None
            self.start_at = time.monotonic() + self.respawn_s
        if not self.process and time.monotonic() >= self.start_at:
            environment = {**os.environ, LAUNCHERS_VARIABLE: str(os.getpid()), **self.environment}
            self.process = subprocess.Popen(self.command, env=environment, stdout=sys.__stderr__)
        return True


def _supervise(children: Sequence[_Child]) -> int:
    """Run the children until one ends for good or a signal arrives, then stop them all.

    Returns:
        130 after a signal, or else the first exit status that is not 0, or 0.
    """
    signals: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    previous = [signal.signal(number, lambda received, _: signals.append(received)) for number in numbers]
    try:
        while children and not signals and all(child.keep_running() for child in children):
            time.sleep(0.1)
    finally:
        processes = sorted(filter(None, (child.process for child in children)), key=lambda each: each.poll() is None)
        for process in processes:
            process.send_signal(signal.SIGINT)
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for process in processes:
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired as expired:
                print(
                    f"{Path(expired.cmd[1]).name}: it did not end within {STOP_TIMEOUT_S:g} s, so it is killed.",
                    file=sys.stderr,
                )
                process.kill()
                process.wait()
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
    # A node that was only just restarted has no handler yet, and dies of our own signal.
    clean = 0, -signal.SIGINT, -TEARDOWN_SIGNAL
    failures = [process.returncode for process in processes if process.returncode not in clean]
    if signals:
        return 130
    if not failures:
        return 0
    return failures[0] if failures[0] > 0 else 128 - failures[0]  # A shell reports a fatal signal as 128 + its number.
