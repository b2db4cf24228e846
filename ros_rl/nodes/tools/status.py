"""The state of a running workcell, read from its nodes' diagnostics."""

from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode

_DISCOVERY_TIMEOUT_S = 10.0
_LISTEN_S = 2.5  # Every node reports once a second, but the nodes are not all discovered at once.
# Only these are listed, since drivers and temporary nodes publish diagnostics too.
_NODE_NAMES = (
    *("affordance", "commander", "coordinator", "executor", "foresight", "heightmap"),
    *("logger", "player", "recorder", "simulator", "skills", "trainer"),
)
_LEVELS = {DiagnosticStatus.OK: "ok", DiagnosticStatus.WARN: "warning"}


@dataclass(frozen=True)
class NodeStatus:
    """One node's latest diagnostics."""

    level: str  # ok, warning or error
    message: str
    values: dict[str, str]


@dataclass(frozen=True)
class WorkcellStatus:
    """The state of the arm, the run and each node.

    A field is None if its node does not run, or has not reported it yet.
    """

    enabled: bool | None
    run: str | None  # running, paused or stopped
    actions: int | None
    trials: int | None
    nodes: dict[str, NodeStatus]

    def __str__(self) -> str:
        arm = {True: "enabled", False: "disabled", None: "unknown"}[self.enabled]
        counts = "" if self.actions is None else f", after {self.actions} actions and {self.trials} trials"
        width = max(map(len, self.nodes))
        rows = [f"{each.level:7}  {name:{width}}  {each.message}" for name, each in self.nodes.items()]
        return "\n".join([f"Arm: {arm}", *([f"Run: {self.run}{counts}"] if self.run else []), *rows])


class StatusListener:
    """Collects the diagnostics of the nodes in its own namespace."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._nodes: dict[str, NodeStatus] = {}
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)

    def status(self) -> WorkcellStatus:
        """Listen for a few seconds and return the workcell's state. Raise RosRlError if no node reports."""
        node = self._node
        if not node.try_wait(lambda: self._nodes, _DISCOVERY_TIMEOUT_S):
            raise RosRlError(
                f"No node was heard in the namespace '{node.get_namespace()}' of the DDS domain "
                f"{node.context.get_domain_id()} within {_DISCOVERY_TIMEOUT_S:g} s. Launch the cell, or find it "
                "with --sim, --domain and --namespace."
            )
        node.try_wait(lambda: False, _LISTEN_S)
        node.try_wait(lambda: not self._silent_nodes(), _DISCOVERY_TIMEOUT_S)
        silent = NodeStatus("error", "It is on the graph but silent. It may hang, or have been killed just now.", {})
        nodes = dict(sorted((dict.fromkeys(self._silent_nodes(), silent) | self._nodes).items()))
        executor, run = (nodes[name].values if name in nodes else {} for name in ("executor", "coordinator"))
        actions, trials = (int(run[key]) if key in run else None for key in ("actions", "trials"))
        enabled = executor["enabled"] == "True" if "enabled" in executor else None
        return WorkcellStatus(enabled, run.get("state"), actions, trials, nodes)

    def _silent_nodes(self) -> set[str]:
        on_graph = self._node.get_node_names_and_namespaces()
        names = {name for name, namespace in on_graph if namespace == self._node.get_namespace()}
        return names.intersection(_NODE_NAMES).difference(self._nodes)

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            namespace, _, name = status.name.rpartition("/")
            if name in _NODE_NAMES and namespace == self._node.get_namespace().rstrip("/"):
                values = {each.key: each.value for each in status.values}
                self._nodes[name] = NodeStatus(_LEVELS.get(status.level, "error"), status.message, values)
