"""Commands and graphs that a benchmark runs as a user would."""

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
_CELL = "camera.latency_s: 0.0, safety.slow_goals: 0, safety.resume_s: 0.5"  # as config/sim.yaml has them


def timed_command(*words: object) -> tuple[float, float]:
    """Its seconds, and its peak resident megabytes."""
    began = time.monotonic()
    process = subprocess.Popen([*_ROS_RL, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RosRlError(f"`ros-rl {words[0]}` failed. Its message above says why.")
    return time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


@dataclass(frozen=True)
class NodeUse:
    pid: int
    cpu_s: float
    own_mb: float  # without mapped libraries: the kernel drops their idle pages, which would hide a leak


@dataclass(frozen=True)
class LiveGraph:
    launch: subprocess.Popen[bytes]
    domain: str
    folder: Path

    def actions(self) -> int:
        """That are finished. It is an error if the graph has ended."""
        if self.launch.poll() is not None:
            raise RosRlError("The graph has ended too soon. The nodes' messages above say why.")
        with suppress(RosRlError), Run(self.folder) as run:  # which is not there at first
            return run.transition_count
        return 0

    def nodes(self) -> dict[str, NodeUse]:
        nodes = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                _, _, rest = (folder / "cmdline").read_text(errors="replace").partition("/lib/ros_rl/")
                if rest and os.getpgid(pid := int(folder.name)) == self.launch.pid:
                    ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:13]))
                    resident, shared = map(int, (folder / "statm").read_text().split()[1:3])
                    own_mb = (resident - shared) * os.sysconf("SC_PAGE_SIZE") / 1e6
                    nodes[rest.partition("\0")[0]] = NodeUse(pid, ticks / os.sysconf("SC_CLK_TCK"), own_mb)
        return nodes


@contextmanager
def launched(scratch: Path, *arguments: str, setting: str = "") -> Iterator[LiveGraph]:
    """The simulation, in a domain of its own. `setting` is one more for all nodes, in YAML."""
    domain = str(free_domain())
    folder, cell = scratch / f"run-{time.monotonic_ns()}", scratch / "cell.yaml"
    cell.write_text(f"/**: {{ros__parameters: {{{_CELL}, {setting}}}}}")
    words = "launch", "sim", f"config:={cell}", f"run:={folder}", f"domain:={domain}", *arguments
    launch = subprocess.Popen([*_ROS_RL, *words], stdout=sys.stderr, start_new_session=True)
    try:
        yield LiveGraph(launch, domain, folder)
    finally:
        if launch.poll() is None:
            launch.send_signal(signal.SIGINT)
        launch.wait()
