"""Finding out which DDS domains are in use on this host."""

import random
import socket
from collections.abc import Mapping

from ros_rl.core.errors import RosRlError

_DOMAINS = range(20, 101)  # Higher ones reach into Linux's ephemeral ports, and real robots use the lower ones.


def domain_is_free(domain: int) -> bool:
    """Return whether no DDS participant on this host uses the domain.

    Each participant holds one of its domain's discovery ports, counted up from a port that the RTPS standard fixes.
    """
    try:
        for participant in range(16):
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", 7410 + 250 * domain + 2 * participant))
    except OSError:
        return False
    return True


def domain_number(domain: str) -> int:
    """Parse a DDS domain id, or raise RosRlError."""
    if not (domain.isdecimal() and len(domain) <= 3 and int(domain) <= 232):
        raise RosRlError(f"'{domain}' is no DDS domain. Choose one from 0 to 232.")
    return int(domain)


def current_domain(environment: Mapping[str, str]) -> int:
    """Return the domain that a process with this environment joins."""
    return domain_number(environment.get("ROS_DOMAIN_ID") or "0")


def free_domain() -> int:
    """Return a random DDS domain that nothing on this host uses."""
    for domain in random.sample(_DOMAINS, len(_DOMAINS)):
        if domain_is_free(domain):
            return domain
    raise RosRlError("All DDS domains are in use on this host. Stop another simulation.")
