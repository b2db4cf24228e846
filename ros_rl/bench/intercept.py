"""Catching a moving ball, in one process and through the ROS graph."""

import tempfile
from pathlib import Path

from ros_rl.bench.common import TEST_SEED, TEST_TRIALS, Report, at_least, measurement
from ros_rl.bench.processes import launched_graph
from ros_rl.bench.skills import evaluate_skill_task
from ros_rl.core.protocols import ProgressCallback
from ros_rl.skills import tasks
from ros_rl.store.run import Run

_GRAPH_TRIALS = 50


def measure_intercept(on_progress: ProgressCallback) -> Report:
    """Measure the catch rate with both ways to forecast, and with the default through the graph in real time."""
    rates = {
        name: evaluate_skill_task(tasks.INTERCEPT, {"dynamics.intercept_by": name}, TEST_TRIALS, on_progress)
        for name in ("line", "predictor")
    }
    arguments = f"skill:={tasks.INTERCEPT}", f"trials:={_GRAPH_TRIALS}", f"seed:={TEST_SEED}"
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch, launched_graph(Path(scratch), *arguments) as graph:
        graph.launcher.wait()
        with Run(graph.folder) as run:
            through_graph = sum(bool(episode.success) for episode in run.episodes()) / _GRAPH_TRIALS
    return {
        "checks": [
            at_least("catch rate in one process", rates["line"]["completion"], 0.85),
            at_least("catch rate through the graph", through_graph, 0.75),
        ],
        "measurements": [measurement("catch rate in one process, by the predictor", rates["predictor"]["completion"])],
        "details": rates,
    }
