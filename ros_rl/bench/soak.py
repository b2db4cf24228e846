"""A soak test of thousands of actions through the ROS graph: whether it stalls, and whether its memory grows."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import Report, at_least, at_most
from ros_rl.bench.processes import launched_graph
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import GraphAddress, run_tool
from ros_rl.store.run import Run

_ACTIONS = 5000
_REPLAY_FRACTION = 0.2  # A small replay buffer, so that it is full for most of the run.
_SAMPLE_PERIOD_S = 5.0
_STALL_S = 30.0
_MAX_MEMORY_GROWTH = 0.02


def measure_soak(on_progress: ProgressCallback, actions: int = _ACTIONS) -> Report:
    """Let the bundled `stack` policy go on learning in the graph, and sample each node's memory.

    Growth compares the median over the last tenth of the actions with that between 30 and 40 % of them.
    """
    capacity = f"learner.replay_capacity: {int(actions * _REPLAY_FRACTION)}"
    samples: list[tuple[int, dict[str, float]]] = []  # The finished actions, and each node's megabytes.
    pids: set[int] = set()
    finished = 0
    with tempfile.TemporaryDirectory(prefix="ros_rl-soak-") as scratch:
        with launched_graph(Path(scratch), "real_time:=false", parameters=capacity) as graph:
            began = time.monotonic()
            while finished < actions:
                time.sleep(_SAMPLE_PERIOD_S)
                finished, nodes = graph.finished_actions(), graph.node_usage()
                pids |= {usage.pid for usage in nodes.values()}
                memory_mb = {name: usage.private_mb for name, usage in nodes.items()}
                samples.append((finished, memory_mb))
                on_progress(f"{finished} actions, {sum(memory_mb.values()):.0f} MB")
            simulated_s = _simulated_time_s(graph.domain)
            wall_s = time.monotonic() - began
        with Run(graph.folder) as run:
            gaps_s = np.diff([row[0] for row in run.rows("SELECT time_s FROM results ORDER BY position")])
            details = {"actions": finished, "minutes": round(wall_s / 60, 1), "interrupted": len(run.interrupted())}

    def median_mb(from_fraction: float, to_fraction: float) -> dict[str, float]:
        window = [sample for count, sample in samples if from_fraction * actions <= count <= to_fraction * actions]
        return {name: round(float(np.median([sample.get(name, 0) for sample in window]))) for name in nodes}

    early_mb, late_mb = median_mb(0.3, 0.4), median_mb(0.9, 1.0)
    growth = sum(late_mb.values()) / sum(early_mb.values()) - 1
    checks = [
        at_least("simulated seconds in a second", simulated_s / wall_s, 1.0),
        at_most("longest wait between two results, in seconds", gaps_s.max(), _STALL_S),
        at_most("nodes that were restarted", len(pids) - len(nodes), 0),
        at_most("growth of all nodes' memory once replay is full", growth, _MAX_MEMORY_GROWTH),
    ]
    return {"checks": checks, "details": details | {"early_mb": early_mb, "late_mb": late_mb}}


def _simulated_time_s(domain: str) -> float:
    def prepare(node: Any) -> Callable[[], float]:
        return lambda: float(node.wait(lambda: node.now_s, "the simulator's clock", _STALL_S))

    return run_tool("soak", Settings(), GraphAddress(True, domain), prepare)
