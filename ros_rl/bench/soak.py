"""Thousands of actions through the graph: does it stall, and does its memory grow?"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.checks import at_least, at_most
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.nodes.launching.domains import free_domain
from ros_rl.nodes.tools import Address, run_tool
from ros_rl.store.run import Run

_ACTIONS, _REPLAY_SHARE = 5000, 0.2  # a small replay, so that it is full for most of the run
_LOOK_S, _STALL_S, _GROWTH = 5.0, 30.0, 0.02
_CELL = "camera.latency_s: 0.0, safety.slow_goals: 0, safety.resume_s: 0.5"  # as config/sim.yaml has them


def measure_soak(tell: Callable[[str], None], actions: int = _ACTIONS) -> dict[str, Any]:
    """The bundled `stack` policy goes on learning. Growth is from 30 to 40 % of the way to the last tenth."""
    capacity, domain = int(actions * _REPLAY_SHARE), str(free_domain())
    with tempfile.TemporaryDirectory(prefix="ros_rl-soak-") as scratch:
        folder, cell = Path(scratch, "run"), Path(scratch, "cell.yaml")
        cell.write_text(f"/**: {{ros__parameters: {{{_CELL}, learner.replay_capacity: {capacity}}}}}")
        words = ["launch", "sim", f"config:={cell}", f"run:={folder}", "real_time:=false", f"domain:={domain}"]
        launch = subprocess.Popen([sys.executable, "-m", "ros_rl", *words], stdout=sys.stderr, start_new_session=True)
        try:
            began, samples, processes, done = time.monotonic(), [], set[int](), 0
            while done < actions:
                time.sleep(_LOOK_S)
                if launch.poll() is not None:
                    raise RosRlError(f"The graph ended after {done} actions. The nodes' messages above say why.")
                with suppress(RosRlError), Run(folder) as run:  # which is not there at first
                    done = run.transition_count
                nodes = _nodes(launch.pid)
                processes |= {pid for pid, _ in nodes.values()}
                samples.append((done, {name: megabytes for name, (_, megabytes) in nodes.items()}))
                tell(f"{done} actions, {sum(samples[-1][1].values()):.0f} MB")
            speed = _simulated_s(domain) / (wall_s := time.monotonic() - began)
        finally:
            if launch.poll() is None:
                os.kill(launch.pid, signal.SIGINT)
            launch.wait()
        with Run(folder) as run:
            gaps_s = np.diff([row[0] for row in run.rows("SELECT time_s FROM results ORDER BY position")])
            details = {"actions": done, "minutes": round(wall_s / 60, 1), "interrupted": len(run.interrupted())}

    def median_mb(first: float, last: float) -> dict[str, float]:
        within = [each for count, each in samples if first * actions <= count <= last * actions]
        return {name: round(float(np.median([each.get(name, 0) for each in within]))) for name in nodes}

    early, late = median_mb(0.3, 0.4), median_mb(0.9, 1.0)
    checks = [
        at_least("simulated seconds in a second", speed, 1.0),
        at_most("longest wait between two results, in seconds", gaps_s.max(), _STALL_S),
        at_most("nodes that were restarted", len(processes) - len(nodes), 0),
        at_most(
            "growth of all nodes' memory once replay is full", sum(late.values()) / sum(early.values()) - 1, _GROWTH
        ),
    ]
    return {"checks": checks, "details": details | {"early_mb": early, "late_mb": late}}


def _nodes(group: int) -> dict[str, tuple[int, float]]:
    """For each node in a process group, its process and its own megabytes.

    Mapped libraries do not count: the kernel drops their idle pages, which would hide a leak.
    """
    nodes = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name = re.search(r"/lib/ros_rl/(\w+)\0", (folder / "cmdline").read_text(errors="replace"))
            if name and os.getpgid(pid := int(folder.name)) == group:
                resident, shared = map(int, (folder / "statm").read_text().split()[1:3])
                nodes[name[1]] = pid, (resident - shared) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return nodes


def _simulated_s(domain: str) -> float:
    def prepare(node: Any) -> Callable[[], float]:
        return lambda: float(node.wait(lambda: node.now_s, "the simulator's clock", _STALL_S))

    return run_tool("soak", Settings(), Address(True, domain), prepare)
