"""Finding out which DDS domains are in use on this host."""

import os
import random
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from ros_rl.core.errors import RosRlError

_DOMAINS = range(20, 101)  # higher ones reach into Linux's ephemeral ports; low ones are what real robots use


def domain_is_free(domain: int) -> bool:
    """Each participant holds one of its domain's discovery ports, counted up from a port that the standard fixes."""
    try:
        for participant in range(16):
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", 7410 + 250 * domain + 2 * participant))
    except OSError:
        return False
    return True


def domain_number(domain: str) -> int:
    if not (domain.isdecimal() and len(domain) <= 3 and int(domain) <= 232):
        raise RosRlError(f"'{domain}' is no DDS domain. Choose one from 0 to 232.")
    return int(domain)


@contextmanager
def claimed(domain: str, node: str) -> Iterator[None]:
    """Keeps a second node of that full name out of a domain, where the two would answer each other's calls."""
    with socket.socket(socket.AF_UNIX) as claim:
        try:
            # An abstract name goes with its process.
            claim.bind(f"\0ros_rl domain {domain_number(domain)} {zlib.crc32(os.fsencode(node))}")
        except OSError:
            raise RosRlError(f"Another launch is using the DDS domain {domain}. Add domain:={free_domain()}.") from None
        yield


def free_domain() -> int:
    for domain in random.sample(_DOMAINS, len(_DOMAINS)):
        if domain_is_free(domain):
            return domain
    raise RosRlError("All DDS domains are in use on this host. Stop another simulation.")
