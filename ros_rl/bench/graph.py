"""The cost of the ROS graph: its latency from a fresh frame to the executor's goal, and its idle CPU load."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.affordance.loading import load_policy
from ros_rl.bench.common import Report, at_most, measurement
from ros_rl.bench.processes import launched_graph
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.protocols import Camera, ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import GraphAddress, run_tool
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import POLICY
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.loop import TrialLoop

_EVAL_ACTIONS = 40
_TRAINING_ACTIONS = 120
_WARM_UP_ACTIONS = 3
_TARGET_P99_MS = 100.0
_SETTLE_S = 10.0  # Between the graph's start and the idle measurement.
_IDLE_S = 10.0
_TIMEOUT_S = 1200.0


def measure_graph(on_progress: ProgressCallback) -> Report:
    """Time `stack` through the graph and in one process, and measure the CPU load of an idle graph.

    Both sides do the same work: project, score, log the result, choose, and log the intent.
    """
    with tempfile.TemporaryDirectory(prefix="ros_rl-graph-") as name:
        scratch = Path(name)
        local_ms = float(np.median(_in_process_latencies_ms(scratch / "local")))
        on_progress(f"in one process: {local_ms:.1f} ms")
        graph_ms = float(np.median(_graph_latencies_ms(scratch, "eval", _EVAL_ACTIONS)))
        on_progress(f"through the graph: {graph_ms:.1f} ms")
        training_ms = _graph_latencies_ms(scratch, "train", _TRAINING_ACTIONS)
        idle_loads = _idle_cpu_loads(scratch)
    checks = [at_most("99th percentile while training, in ms", float(np.percentile(training_ms, 99)), _TARGET_P99_MS)]
    measurements = [
        measurement("median ms through the graph", graph_ms),
        measurement("median ms more than in one process", graph_ms - local_ms),
        measurement("fraction of a core that the idle graph uses", sum(idle_loads.values())),
    ]
    medians_ms = {"median_ms": graph_ms, "baseline_median_ms": local_ms, "training_median_ms": np.median(training_ms)}
    details = {key: round(float(ms), 1) for key, ms in medians_ms.items()} | {"idle": idle_loads}
    return {"checks": checks, "measurements": measurements, "ratio": round(local_ms / graph_ms, 2), "details": details}


@dataclass
class _TimedCamera:
    camera: Camera
    captured_at_s: float = 0.0

    def capture(self) -> Frame:
        frame = self.camera.capture()
        self.captured_at_s = time.perf_counter()
        return frame

    def capture_subsampled(self) -> Frame:
        return self.camera.capture_subsampled()


def _in_process_latencies_ms(folder: Path) -> Array:
    actions = _WARM_UP_ACTIONS + _EVAL_ACTIONS
    settings = Settings().updated({"run.mode": "eval", "run.actions": actions, "run.folder": str(folder)})
    cell = simulated_cell(World(settings))
    camera, execute = _TimedCamera(cell.camera), cell.executor.execute
    latencies_s: list[float] = []

    def timed_execute(*goal: Any) -> Any:
        latencies_s.append(time.perf_counter() - camera.captured_at_s)
        return execute(*goal)

    cell = replace(cell, cameras={"camera": camera})
    cell.execute = timed_execute  # type: ignore[method-assign, assignment]
    with RunWriter(settings, "ros-rl bench graph") as run:
        TrialLoop(settings, cell, load_policy(settings), run).run()
    return np.multiply(latencies_s[_WARM_UP_ACTIONS:], 1000)


def _graph_latencies_ms(scratch: Path, mode: str, actions: int) -> Array:
    def prepare(node: Any) -> Callable[[], list[float]]:
        from ros_rl.nodes.tools.latency_probe import LatencyProbe

        stopwatch = LatencyProbe(node)

        def job() -> list[float]:
            deadline = time.monotonic() + _TIMEOUT_S
            while graph.finished_actions() < _WARM_UP_ACTIONS + actions and time.monotonic() < deadline:
                if node.stopping.wait(1):
                    break
            return stopwatch.delays_s()

        return job

    with launched_graph(scratch, f"mode:={mode}", "real_time:=false") as graph:
        latencies_s = run_tool("stopwatch", Settings(), GraphAddress(True, graph.domain), prepare)
    return np.multiply(latencies_s[_WARM_UP_ACTIONS:], 1000)


def _idle_cpu_loads(scratch: Path) -> dict[str, float]:
    """Return the fraction of a core that each node uses while no trial runs."""
    with launched_graph(scratch, "autostart:=false") as graph:
        # Saving the policy is the last step of the start.
        while not (graph.finished_actions() or (graph.folder / POLICY).exists()):
            time.sleep(1)
        time.sleep(_SETTLE_S)
        before = graph.node_usage()
        time.sleep(_IDLE_S)
        after = graph.node_usage()
    return {name: round((usage.cpu_s - before[name].cpu_s) / _IDLE_S, 3) for name, usage in after.items()}
