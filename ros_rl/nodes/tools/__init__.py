"""Commands that join a running graph for one job.

Unlike its submodules, this module imports no ROS until a job is run.
"""

import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.nodes.launching.distro import distro_error
from ros_rl.nodes.launching.domains import domain_number
from ros_rl.nodes.network.transport import configured_transport
from ros_rl.nodes.spinning import captured_signals, create_node, spin

if TYPE_CHECKING:
    from ros_rl.nodes.base import BaseNode

T = TypeVar("T")
# These two are the defaults of launch/nodes.launch.xml.
_SIM_DOMAIN = "77"
_SIM_NAMESPACE = "/sim"
_GLOBAL_TOPICS = ("/clock", "/tf", "/tf_static", "/diagnostics")


@dataclass(frozen=True)
class GraphAddress:
    """The DDS domain and the namespace of a running graph. An empty field means the launch file's default."""

    simulated: bool = False
    domain: str = ""
    namespace: str = ""

    def configure_process(self) -> list[str]:
        """Point this process's environment at the graph, and return the arguments for `rclpy.init`."""
        default_domain, default_namespace = (_SIM_DOMAIN, _SIM_NAMESPACE) if self.simulated else ("", "")
        namespace = "/" + (self.namespace or default_namespace).strip("/")
        if not re.fullmatch(r"/|(/[A-Za-z_]\w*)+", namespace, re.ASCII):
            raise RosRlError(f"'{self.namespace}' is no ROS namespace. Use letters, digits and underscores.")
        if domain := self.domain or default_domain:
            os.environ["ROS_DOMAIN_ID"] = str(domain_number(domain))
        arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
        if self.simulated:
            os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_STATIC_PEERS="")
            arguments += ["-p", "use_sim_time:=true"]
            for topic in _GLOBAL_TOPICS:
                arguments += ["-r", f"{topic}:={namespace.rstrip('/')}{topic}"]
        return arguments


def run_tool(
    name: str, settings: Settings, address: GraphAddress, prepare: "Callable[[BaseNode], Callable[[], T]]"
) -> T:
    """Join a graph with a temporary node, run one job on its worker thread, and return the job's result.

    Args:
        name: A part of the node's name.
        settings: The node's settings.
        address: The graph to join.
        prepare: Creates its subscriptions and clients before the node spins, and returns the job.

    Raises:
        KeyboardInterrupt: A signal arrived before the job had finished.
    """
    results: list[T] = []
    arguments = address.configure_process()
    if problem := distro_error():
        raise RosRlError(problem)
    safety = {"safety.simulated": address.simulated, "safety.self_enable": False}
    with captured_signals() as signals, ExitStack() as teardown:
        try:
            with configured_transport():
                import rclpy
                from rclpy.signals import SignalHandlerOptions

                from ros_rl.nodes.base import BaseNode

                rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
                node_name = f"ros_rl_{name}_{os.getpid()}"
                node = create_node(lambda: BaseNode(node_name, settings=settings.updated(safety)), teardown)
            job = prepare(node)

            def work() -> None:
                results.append(job())
                node.ended = True

            node.run_in_background(work)
            spin(node, signals)
        except ModuleNotFoundError as error:
            raise RosRlError(
                f"{error}. This command needs ROS 2, the built package and the arm's messages: use ./run in a clone, "
                "or source your workspace."
            ) from None
    if not results:
        raise KeyboardInterrupt
    return results[0]
