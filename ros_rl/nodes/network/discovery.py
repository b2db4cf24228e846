"""Decides from the environment which hosts a process discovers."""

from collections.abc import Mapping
from dataclasses import dataclass

from ros_rl.core.errors import unknown_name_error

RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
PEERS_VARIABLE = "ROS_STATIC_PEERS"
LOCALHOST_ONLY_VARIABLE = "ROS_LOCALHOST_ONLY"  # Deprecated, but it overrides the other two where it is 1.
_RANGES = ("OFF", "LOCALHOST", "SUBNET", "SYSTEM_DEFAULT")


@dataclass(frozen=True)
class Discovery:
    """A ROS 2 discovery range, and the static peers that are contacted in addition."""

    range: str = "LOCALHOST"
    peers: tuple[str, ...] = ()

    @property
    def uses_multicast(self) -> bool:
        """Whether participants are announced to the whole subnet."""
        return self.range in ("SUBNET", "SYSTEM_DEFAULT")

    @property
    def is_loopback_only(self) -> bool:
        """Whether only processes on this host can be discovered."""
        return not self.uses_multicast and not self.peers

    def __str__(self) -> str:
        hosts = "the whole subnet" if self.uses_multicast else "this host"
        return f"{hosts} and {', '.join(self.peers)}" if self.peers else hosts


def chosen_discovery(environment: Mapping[str, str]) -> Discovery:
    """Return what the user has chosen, or this host alone if they have chosen nothing.

    Sourcing ROS 2 exports SUBNET whenever the range is unset, along with ROS_DISTRO. In such a shell SUBNET is
    therefore not a choice, and SYSTEM_DEFAULT is the way to ask for the subnet.
    """
    if environment.get(LOCALHOST_ONLY_VARIABLE) == "1":
        return Discovery()
    discovery_range = environment.get(RANGE_VARIABLE) or "LOCALHOST"
    if discovery_range not in _RANGES:
        raise unknown_name_error(RANGE_VARIABLE, discovery_range, _RANGES)
    if discovery_range == "SUBNET" and environment.get("ROS_DISTRO"):
        discovery_range = "LOCALHOST"
    return Discovery(discovery_range, tuple(environment.get(PEERS_VARIABLE, "").replace(";", " ").split()))
