"""Commands that join a live graph for one job. This module alone imports no ROS until a job is run."""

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
from ros_rl.nodes.spinning import noted_signals, spin

if TYPE_CHECKING:
    from ros_rl.nodes.base import BaseNode

T = TypeVar("T")
_SIM_DOMAIN, _SIM_NAMESPACE = "77", "/sim"  # as launch/nodes.launch.xml has them
_GLOBAL_TOPICS = ("/clock", "/tf", "/tf_static", "/diagnostics")


@dataclass(frozen=True)
class Address:
    """Of a graph. What is left empty is as its launch file has it."""

    simulated: bool = False
    domain: str = ""
    namespace: str = ""

    def enter(self) -> list[str]:
        """Sets this process's environment, and gives its ROS arguments."""
        namespace = "/" + (self.namespace or _SIM_NAMESPACE * self.simulated).strip("/")
        if not re.fullmatch(r"/|(/[A-Za-z_]\w*)+", namespace, re.ASCII):
            raise RosRlError(f"'{self.namespace}' is no ROS namespace. Use letters, digits and underscores.")
        if domain := self.domain or _SIM_DOMAIN * self.simulated:
            os.environ["ROS_DOMAIN_ID"] = str(domain_number(domain))
        arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
        if self.simulated:
            os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_STATIC_PEERS="")
            arguments += ["-p", "use_sim_time:=true"]
            for topic in _GLOBAL_TOPICS:
                arguments += ["-r", f"{topic}:={namespace.rstrip('/')}{topic}"]
        return arguments


def run_tool(name: str, settings: Settings, address: Address, prepare: "Callable[[BaseNode], Callable[[], T]]") -> T:
    """`prepare` subscribes to what it needs before the node spins, and gives the job for the worker thread."""
    results: list[T] = []
    arguments = address.enter()
    if problem := distro_error():
        raise RosRlError(problem)
    safety = {"safety.simulated": address.simulated, "safety.self_enable": False}
    with noted_signals() as signals, ExitStack() as teardown:
        try:
            with configured_transport():
                import rclpy
                from rclpy.signals import SignalHandlerOptions

                from ros_rl.nodes.base import BaseNode

                rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
                teardown.callback(rclpy.shutdown)
                node = BaseNode(f"ros_rl_{name}_{os.getpid()}", settings=settings.updated(safety))
                teardown.callback(node.destroy_node)
            job = prepare(node)

            def work() -> None:
                results.append(job())
                node.ended = True

            node.background(work)
            spin(node, signals)
        except ModuleNotFoundError as error:
            raise RosRlError(
                f"{error}. This command needs ROS 2, the built package and the arm's messages: use ./run in a clone, "
                "or source your workspace."
            ) from None
    if not results:
        raise KeyboardInterrupt
    return results[0]
