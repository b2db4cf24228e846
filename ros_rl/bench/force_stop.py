"""The latency of the executor's force stop, and its CPU load, at a UR5e's message rates."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import Report, at_least, at_most
from ros_rl.bench.processes import LiveGraph, launched_graph
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import GraphAddress, run_tool

_DURATION_S = 130.0
_WHOLE_ACTIONS_S = 30.0  # The CPU load is measured over these. Later actions are cut short, for more stops.
_WARM_UP_ACTIONS = 4  # While the other nodes finish starting.
_TARGET_P99_MS = 30.0
_MAX_CPU_LOAD = 0.5  # Of one core.
_MIN_RATE_HZ = 490.0  # Below this, the machine did not deliver the load that the other figures stand for.
# Short and fast motions beside the home position give the most stops in the time.
_PARAMETERS = (
    "robot.model: ur5e, robot.home_x_m: 0.4, robot.home_y_m: -0.34, robot.home_z_m: 0.06, "
    "robot.travel_speed_m_s: 1.0, robot.acceleration_m_s2: 5.0, safety.look_again: false"
)
_GRASP = Action(Primitive.GRASP, x_m=0.4, y_m=-0.17, z_m=0.0, yaw_rad=0.0)


def measure_force_stop(on_progress: ProgressCallback) -> Report:
    """Repeat a grasp whose descent meets one wrench over the limit, in a launched simulation that runs in real time.

    The simulator sends 500 messages a second each of the arm's joints, the gripper's, wrench, speed scaling and tf.
    """
    with (
        tempfile.TemporaryDirectory(prefix="ros_rl-force-stop-") as name,
        launched_graph(Path(name), "mode:=eval", "autostart:=false", parameters=_PARAMETERS) as graph,
    ):
        on_progress(f"timing force stops for {_DURATION_S:g} s")
        return run_tool("force_stop", Settings(), GraphAddress(True, graph.domain), lambda node: _prepare(node, graph))


def _prepare(node: Any, graph: LiveGraph) -> Callable[[], Report]:
    from ros_rl.nodes.tools.force_stop_timer import ForceStopTimer

    timer = ForceStopTimer(node)

    def job() -> Report:
        timer.start()
        for _ in range(_WARM_UP_ACTIONS):
            timer.delay_s(_GRASP, retreat=True)
        usage_before, wrenches_before = graph.node_usage(), timer.wrench_count
        began = time.monotonic()
        delays_s = []
        while (elapsed_s := time.monotonic() - began) < _WHOLE_ACTIONS_S:
            delays_s.append(timer.delay_s(_GRASP, retreat=True))
        cpu_loads = {
            name: (usage.cpu_s - usage_before[name].cpu_s) / elapsed_s for name, usage in graph.node_usage().items()
        }
        while (elapsed_s := time.monotonic() - began) < _DURATION_S:
            delays_s.append(timer.delay_s(_GRASP, retreat=False))
        return _report(delays_s, cpu_loads, (timer.wrench_count - wrenches_before) / elapsed_s)

    return job


def _report(delays_s: list[float | None], cpu_loads: dict[str, float], rate_hz: float) -> Report:
    delays_ms = [1000 * delay_s for delay_s in delays_s if delay_s is not None]
    if not delays_ms:
        raise RosRlError("The executor cancelled no trajectory. The nodes' messages above may say why.")
    checks = [
        at_most("99th percentile from wrench to cancel, in ms", float(np.percentile(delays_ms, 99)), _TARGET_P99_MS),
        at_most("fraction of a core that the executor uses", cpu_loads["executor"], _MAX_CPU_LOAD),
        at_most("descents that were not stopped", len(delays_s) - len(delays_ms), 0),
        at_least("wrench messages a second", rate_hz, _MIN_RATE_HZ),
    ]
    details = {
        "stops": len(delays_ms),
        "median_ms": round(float(np.median(delays_ms)), 1),
        "worst_ms": round(max(delays_ms), 1),
        "core_shares": {name: round(load, 3) for name, load in cpu_loads.items()},
    }
    return {"checks": checks, "details": details}
