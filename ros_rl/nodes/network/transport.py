"""Applies the discovery range and the transport to this process while it creates its first node.

Fast DDS's shared-memory transport guards its queues with locks that a killed process never releases, which can block
that process's peers for good. Our processes therefore use UDP alone. rmw_fastrtps adds shared memory, and listens on
every interface, whenever the range is LOCALHOST. So the range is written into a Fast DDS profile instead, and the
range SYSTEM_DEFAULT tells rmw_fastrtps to leave that profile as it is.
"""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.nodes.launching.domains import current_domain
from ros_rl.nodes.network.discovery import LOCALHOST_ONLY_VARIABLE, RANGE_VARIABLE, chosen_discovery
from ros_rl.nodes.network.profile import PROFILE_VARIABLES, profile_xml
from ros_rl.nodes.network.sockets import dds_sockets, socket_inodes

_USER_CONFIGURATION = (*PROFILE_VARIABLES, "ROS_DISCOVERY_SERVER")


@contextmanager
def configured_transport() -> Iterator[None]:
    """Configure DDS for the body, which must import rclpy, initialise it and create a node.

    The environment is restored afterwards, so that no child process inherits SYSTEM_DEFAULT without the profile.
    """
    discovery = chosen_discovery(os.environ)
    domain = current_domain(os.environ)
    if discovery.range == "OFF" or not _can_use_profile():
        with _environment({RANGE_VARIABLE: discovery.range}):
            yield
        return
    variable = _profile_variable()
    with tempfile.NamedTemporaryFile("w", prefix="ros_rl-", suffix=".xml") as profile:
        profile.write(profile_xml(discovery, variable))
        profile.flush()
        variables = {
            variable: profile.name,
            RANGE_VARIABLE: "SYSTEM_DEFAULT",
            LOCALHOST_ONLY_VARIABLE: "",
            "SKIP_DEFAULT_XML_FILE": "1",  # A profile in the working directory would replace ours.
        }
        with _environment(variables):
            yield
    if discovery.is_loopback_only:
        _check_loopback_only(domain)


def _can_use_profile() -> bool:
    # Fast DDS reads its profile once per process, which may have happened already if rclpy is loaded.
    if "rclpy" in sys.modules or any(map(os.environ.get, _USER_CONFIGURATION)):
        return False
    from rclpy.utilities import get_rmw_implementation_identifier

    return str(get_rmw_implementation_identifier()).startswith("rmw_fastrtps")


def _profile_variable() -> str:
    """Return the variable in which the loaded version of Fast DDS looks for a profile.

    Version 3 renamed the library, which asking for the rmw's identifier has loaded. ROS_DISTRO may be unset.
    """
    version_2, version_3 = PROFILE_VARIABLES
    return version_3 if b"/libfastdds" in Path("/proc/self/maps").read_bytes() else version_2


def _check_loopback_only(domain: int) -> None:
    """Raise if one of our sockets is not on loopback. Fast DDS uses the whole subnet if it cannot read a profile."""
    ours = socket_inodes(os.getpid())
    if any(each.inode in ours and not each.address.is_loopback for each in dds_sockets(domain)):
        raise RosRlError(
            "This version of Fast DDS did not apply the profile that keeps ros_rl on this host. Name a profile of "
            f"your own in {_profile_variable()}, or choose another RMW_IMPLEMENTATION."
        )


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous)
