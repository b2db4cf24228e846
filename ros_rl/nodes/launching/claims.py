"""Locks that keep a second launch on this host away from the arm, logger or trainer of a running one."""

import hashlib
import os
import posixpath
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.nodes.launching.domains import current_domain, free_domain
from ros_rl.nodes.launching.keeper import CLAIMS_VARIABLE


@contextmanager
def claimed(environment: Mapping[str, str], namespace: str, parameters: Mapping[str, object]) -> Iterator[None]:
    """Hold a launch's claims for the duration of the body, or raise if another process holds one of them.

    Args:
        environment: The environment of the launch's nodes, which names the DDS domain and the nodes to claim.
        namespace: The nodes' namespace.
        parameters: The settings that the nodes are given, by dotted name.
    """
    domain = current_domain(environment)
    nodes = environment.get(CLAIMS_VARIABLE, "").split()
    resources = [f"the node {posixpath.join('/', namespace, node)}" for node in nodes]
    if "executor" in nodes:  # Two namespaces can reach one driver through absolute topic names.
        resources.insert(0, _arm_resource(namespace, parameters))
    with ExitStack() as locks:
        for resource in resources:
            lock = locks.enter_context(socket.socket(socket.AF_UNIX))
            digest = hashlib.sha256(os.fsencode(resource)).hexdigest()
            try:
                lock.bind(f"\0ros_rl {domain} {digest}")  # The kernel frees an abstract name when its process ends.
            except OSError:
                raise _conflict_error(resource, domain, namespace) from None
        yield


def _arm_resource(namespace: str, parameters: Mapping[str, object]) -> str:
    robot = Settings().updated({name: value for name, value in parameters.items() if name.startswith("robot.")}).robot
    prefix = f"{robot.side}_" if robot.model == "baxter" else robot.joint_prefix
    return f"the arm{f' {prefix}*' if prefix else ''} on {posixpath.join('/', namespace, robot.joint_topic)}"


def _conflict_error(resource: str, domain: int, namespace: str) -> RosRlError:
    if namespace.split("/")[1:2] in (["sim"], ["replay"]):
        remedy = f"End that launch, or add domain:={free_domain()}."
    else:
        remedy = "End that launch first; `ros-rl operate status` shows what it is doing."
    return RosRlError(f"Another launch already has {resource} in the DDS domain {domain}. {remedy}")
