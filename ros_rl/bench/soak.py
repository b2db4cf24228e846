"""Thousands of actions through the graph: does it stall, and does its memory grow?"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import at_least, at_most
from ros_rl.bench.processes import launched_graph
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import Address, run_tool
from ros_rl.store.run import Run

_ACTIONS, _REPLAY_SHARE = 5000, 0.2  # a small replay, so that it is full for most of the run
_LOOK_S, _STALL_S, _GROWTH = 5.0, 30.0, 0.02


def measure_soak(on_progress: Callable[[str], None], actions: int = _ACTIONS) -> dict[str, Any]:
    """The bundled `stack` policy goes on learning. Growth is from 30 to 40 % of the way to the last tenth."""
    capacity = f"learner.replay_capacity: {int(actions * _REPLAY_SHARE)}"
    with tempfile.TemporaryDirectory(prefix="ros_rl-soak-") as scratch:
        with launched_graph(Path(scratch), "real_time:=false", parameters=capacity) as graph:
            began, samples, processes, done = time.monotonic(), [], set[int](), 0
            while done < actions:
                time.sleep(_LOOK_S)
                done, nodes = graph.finished_actions(), graph.node_usage()
                processes |= {use.pid for use in nodes.values()}
                samples.append((done, {name: use.private_mb for name, use in nodes.items()}))
                on_progress(f"{done} actions, {sum(samples[-1][1].values()):.0f} MB")
            speed = _simulated_s(graph.domain) / (wall_s := time.monotonic() - began)
        with Run(graph.folder) as run:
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


def _simulated_s(domain: str) -> float:
    def prepare(node: Any) -> Callable[[], float]:
        return lambda: float(node.wait(lambda: node.now_s, "the simulator's clock", _STALL_S))

    return run_tool("soak", Settings(), Address(True, domain), prepare)
