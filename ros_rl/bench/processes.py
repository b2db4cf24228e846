"""Commands and ROS graphs that a benchmark starts as a user would, and the resources that they use."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.nodes.launching.domains import free_domain
from ros_rl.store.run import Run

_ROS_RL = sys.executable, "-m", "ros_rl"
_SIM_SETTINGS = "camera.latency_s: 0.0, safety.slow_goals: 0, safety.resume_s: 0.5"  # As in config/sim.yaml.


def timed_command(*arguments: object) -> tuple[float, float]:
    """Run `ros-rl` with these arguments. Return its wall time in seconds and its peak resident memory in megabytes."""
    began = time.monotonic()
    process = subprocess.Popen([*_ROS_RL, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RosRlError(f"`ros-rl {arguments[0]}` ended with status {process.returncode}. Its message above says why.")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


@dataclass(frozen=True)
class NodeUsage:
    """The resources that a node's process has used.

    Attributes:
        pid: Its process id, which changes if the node is restarted.
        cpu_s: User and system time since it started.
        private_mb: Resident memory without mapped libraries. The kernel drops their idle pages, which would hide
            a leak.
    """

    pid: int
    cpu_s: float
    private_mb: float


@dataclass(frozen=True)
class LiveGraph:
    """A running simulation: its launcher's process, its ROS domain id and its run folder."""

    launcher: subprocess.Popen[bytes]
    domain: str
    folder: Path

    def finished_actions(self) -> int:
        """Return how many finished actions are logged. Raise `RosRlError` if the graph has ended."""
        if self.launcher.poll() is not None:
            raise RosRlError("The graph has ended too soon. The nodes' messages above say why.")
        with suppress(RosRlError), Run(self.folder) as run:  # The run does not exist at first.
            return run.transition_count
        return 0

    def node_usage(self) -> dict[str, NodeUsage]:
        """Return each node's use of resources, by its executable's name, from /proc."""
        usage = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                _, _, command = (folder / "cmdline").read_text(errors="replace").partition("/lib/ros_rl/")
                if command and os.getpgid(pid := int(folder.name)) == self.launcher.pid:
                    ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:13]))
                    resident_pages, shared_pages = map(int, (folder / "statm").read_text().split()[1:3])
                    private_mb = (resident_pages - shared_pages) * os.sysconf("SC_PAGE_SIZE") / 1e6
                    usage[command.partition("\0")[0]] = NodeUsage(pid, ticks / os.sysconf("SC_CLK_TCK"), private_mb)
        return usage


@contextmanager
def launched_graph(scratch: Path, *launch_arguments: str, parameters: str = "") -> Iterator[LiveGraph]:
    """Launch the simulation in a ROS domain of its own, and stop it on leaving.

    Args:
        scratch: Where its settings file and its run folder go.
        launch_arguments: Each as `name:=value`.
        parameters: Further settings for all nodes, as the entries of a YAML flow mapping.
    """
    domain = str(free_domain())
    folder, config = scratch / f"run-{time.monotonic_ns()}", scratch / "cell.yaml"
    config.write_text(f"/**: {{ros__parameters: {{{_SIM_SETTINGS}, {parameters}}}}}")
    command = "launch", "sim", f"config:={config}", f"run:={folder}", f"domain:={domain}", *launch_arguments
    launcher = subprocess.Popen([*_ROS_RL, *command], stdout=sys.stderr, start_new_session=True)
    try:
        yield LiveGraph(launcher, domain, folder)
    finally:
        if launcher.poll() is None:
            launcher.send_signal(signal.SIGINT)
        launcher.wait()
