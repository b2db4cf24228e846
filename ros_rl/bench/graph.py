"""What the graph costs: from a fresh frame to the executor's goal, and while it idles."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.affordance.loading import load_policy
from ros_rl.bench.checks import at_most
from ros_rl.bench.processes import launched
from ros_rl.core.arrays import Array
from ros_rl.core.frames import Frame
from ros_rl.core.protocols import Camera
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import Address, run_tool
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import POLICY
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.loop import TrialLoop

_ACTIONS, _TRAINING_ACTIONS, _WARM_UP = 40, 120, 3
_MORE_MS, _TAIL_MS, _IDLE_SHARE = 15.0, 100.0, 0.1
_SETTLE_S, _IDLE_S, _PATIENCE_S = 10.0, 10.0, 1200.0


def measure_graph(on_progress: Callable[[str], None]) -> dict[str, Any]:
    """Of `stack`. The work is the same on both sides: project, score, log the result, choose, and log the intent."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-graph-") as name:
        scratch = Path(name)
        local_ms = float(np.median(_in_process_ms(scratch / "local")))
        on_progress(f"in one process: {local_ms:.1f} ms")
        graph_ms = float(np.median(_on_graph_ms(scratch, "eval", _ACTIONS)))
        on_progress(f"through the graph: {graph_ms:.1f} ms")
        training_ms, idle = _on_graph_ms(scratch, "train", _TRAINING_ACTIONS), _idle_shares(scratch)
    checks = [
        at_most("median ms more than in one process", graph_ms - local_ms, _MORE_MS),
        at_most("99th percentile while training, in ms", float(np.percentile(training_ms, 99)), _TAIL_MS),
        at_most("share of a core that the idle graph uses", sum(idle.values()), _IDLE_SHARE),
    ]
    medians_ms = {"median_ms": graph_ms, "baseline_median_ms": local_ms, "training_median_ms": np.median(training_ms)}
    details = {key: round(float(each), 1) for key, each in medians_ms.items()} | {"idle": idle}
    return {"checks": checks, "ratio": round(local_ms / graph_ms, 2), "details": details}


@dataclass
class _TimedCamera:
    camera: Camera
    taken_at: float = 0.0

    def capture(self) -> Frame:
        frame, self.taken_at = self.camera.capture(), time.perf_counter()
        return frame

    def capture_subsampled(self) -> Frame:
        return self.camera.capture_subsampled()


def _in_process_ms(folder: Path) -> Array:
    settings = Settings().updated({"run.mode": "eval", "run.actions": _WARM_UP + _ACTIONS, "run.folder": str(folder)})
    cell, delays_s = simulated_cell(World(settings)), list[float]()
    camera, execute = _TimedCamera(cell.camera), cell.executor.execute

    def timed(*goal: Any) -> Any:
        delays_s.append(time.perf_counter() - camera.taken_at)
        return execute(*goal)

    cell = replace(cell, cameras={"camera": camera})
    cell.execute = timed  # type: ignore[method-assign, assignment]
    with RunWriter(settings, "ros-rl bench graph") as run:
        TrialLoop(settings, cell, load_policy(settings), run).run()
    return np.multiply(delays_s[_WARM_UP:], 1000)


def _on_graph_ms(scratch: Path, mode: str, actions: int) -> Array:
    def prepare(node: Any) -> Callable[[], list[float]]:
        from ros_rl.nodes.tools.stopwatch import Stopwatch

        watch = Stopwatch(node)

        def job() -> list[float]:
            deadline = time.monotonic() + _PATIENCE_S
            while graph.actions() < _WARM_UP + actions and time.monotonic() < deadline and not node.stopping.wait(1):
                continue
            return watch.delays_s()

        return job

    with launched(scratch, f"mode:={mode}", "real_time:=false") as graph:
        delays_s = run_tool("stopwatch", Settings(), Address(True, graph.domain), prepare)
    return np.multiply(delays_s[_WARM_UP:], 1000)


def _idle_shares(scratch: Path) -> dict[str, float]:
    with launched(scratch, "autostart:=false") as graph:
        while not (graph.actions() or (graph.folder / POLICY).exists()):  # the last sign of a start
            time.sleep(1)
        time.sleep(_SETTLE_S)
        before = graph.nodes()
        time.sleep(_IDLE_S)
        return {name: round((use.cpu_s - before[name].cpu_s) / _IDLE_S, 3) for name, use in graph.nodes().items()}
