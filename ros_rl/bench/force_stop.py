"""How fast the executor stops at the force limit, and what it costs, at a UR5e's message rates."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import at_least, at_most
from ros_rl.bench.processes import LiveGraph, launched_graph
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import Address, run_tool

_DURATION_S = 130.0
_WHOLE_ACTIONS_S = 30.0  # the CPU's use is measured over these; later ones are cut short, for more stops
_WARM_UP_ACTIONS = 4  # while the other nodes finish starting
_TAIL_MS = 30.0
_CORE_SHARE = 0.5
_MIN_RATE_HZ = 490.0  # below this, the machine did not deliver the load that the other figures stand for
# Short and fast motions beside the home position give the most stops in the time.
_CELL = (
    "robot.model: ur5e, robot.home_x_m: 0.4, robot.home_y_m: -0.34, robot.home_z_m: 0.06, "
    "robot.travel_speed_m_s: 1.0, robot.acceleration_m_s2: 5.0, safety.look_again: false"
)
_GRASP = Action(Primitive.GRASP, x_m=0.4, y_m=-0.17, z_m=0.0, yaw_rad=0.0)


def measure_force_stop(on_progress: Callable[[str], None]) -> dict[str, Any]:
    """Repeat a grasp whose descent meets one wrench over the limit, in a launched simulation that runs in real time.

    The simulator sends 500 messages a second each of the arm's joints, the gripper's, wrench, speed scaling and tf.
    """
    with (
        tempfile.TemporaryDirectory(prefix="ros_rl-force-stop-") as name,
        launched_graph(Path(name), "mode:=eval", "autostart:=false", parameters=_CELL) as graph,
    ):
        on_progress(f"timing force stops for {_DURATION_S:g} s")
        return run_tool("force_stop", Settings(), Address(True, graph.domain), lambda node: _prepare(node, graph))


def _prepare(node: Any, graph: LiveGraph) -> Callable[[], dict[str, Any]]:
    from ros_rl.nodes.tools.force_stop_timer import ForceStopTimer

    timer = ForceStopTimer(node)

    def job() -> dict[str, Any]:
        timer.start()
        for _ in range(_WARM_UP_ACTIONS):
            timer.delay_s(_GRASP, retreat=True)
        before, wrenches, began = graph.node_usage(), timer.wrench_count, time.monotonic()
        delays_s = []
        while (elapsed_s := time.monotonic() - began) < _WHOLE_ACTIONS_S:
            delays_s.append(timer.delay_s(_GRASP, retreat=True))
        shares = {name: (use.cpu_s - before[name].cpu_s) / elapsed_s for name, use in graph.node_usage().items()}
        while (elapsed_s := time.monotonic() - began) < _DURATION_S:
            delays_s.append(timer.delay_s(_GRASP, retreat=False))
        return _result(delays_s, shares, (timer.wrench_count - wrenches) / elapsed_s)

    return job


def _result(delays_s: list[float | None], core_shares: dict[str, float], rate_hz: float) -> dict[str, Any]:
    delays_ms = [1000 * delay_s for delay_s in delays_s if delay_s is not None]
    if not delays_ms:
        raise RosRlError("The executor cancelled no trajectory. The nodes' messages above may say why.")
    checks = [
        at_most("99th percentile from wrench to cancel, in ms", float(np.percentile(delays_ms, 99)), _TAIL_MS),
        at_most("share of a core that the executor uses", core_shares["executor"], _CORE_SHARE),
        at_most("descents that were not stopped", len(delays_s) - len(delays_ms), 0),
        at_least("wrench messages a second", rate_hz, _MIN_RATE_HZ),
    ]
    details = {
        "stops": len(delays_ms),
        "median_ms": round(float(np.median(delays_ms)), 1),
        "worst_ms": round(max(delays_ms), 1),
        "core_shares": {name: round(share, 3) for name, share in core_shares.items()},
    }
    return {"checks": checks, "details": details}
