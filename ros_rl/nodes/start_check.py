"""The check that the arm may move, which is made before a run is started."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.task import Future

from ros_rl.nodes.base import BaseNode

_REFRESH_S = 0.2  # The executor brings its diagnostics up to date twice within this time.
_TIMEOUT_S = 10.0


async def start_refusal(node: BaseNode) -> str:
    """Return why the node's run cannot start, or an empty string. Await it in a callback of `node.reentrant_group`."""
    safety = node.settings.safety
    if safety.dry_run or (safety.self_enable and node.fault):  # Such an arm enables itself after a fault.
        return ""
    report = await _next_executor_report(node)
    enabled = report and {each.key: each.value for each in report.values}.get("enabled")
    if enabled == "True" or (safety.self_enable and not enabled):  # The run waits for one that is still starting up.
        return ""
    if not report:
        return f"Not started. The executor has been silent for {_TIMEOUT_S:g} s. Check that its node runs."
    if not enabled:
        return "Not started. The executor is still starting up. Call `ros-rl operate enable` first."
    return f"Not started. {report.message}"


async def _next_executor_report(node: BaseNode) -> Any:
    """Return a DiagnosticStatus that is newer than any call that came before this one, or None if none arrives."""
    executor_name = f"{node.get_namespace().rstrip('/')}/executor"
    report = Future()
    fresh_after = time.monotonic() + _REFRESH_S

    def finish(status: Any = None) -> None:
        if not report.done():
            report.set_result(status)

    def on_diagnostics(message: Any) -> None:
        for status in message.status:
            if status.name == executor_name and time.monotonic() > fresh_after:
                finish(status)

    group = MutuallyExclusiveCallbackGroup()  # rclpy's default group never forgets a destroyed subscription.
    subscription = node.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 20, callback_group=group)
    timer = node.create_steady_timer(_TIMEOUT_S, finish)
    try:
        return await report
    finally:
        node.destroy_timer(timer)
        node.destroy_subscription(subscription)
