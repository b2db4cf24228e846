"""Lists the UDP sockets on which the DDS participants of this host listen."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

# The RTPS standard gives each domain a block of ports. The first one is for multicast discovery.
_FIRST_PORT = 7400
_PORTS_PER_DOMAIN = 250


@dataclass(frozen=True)
class DdsSocket:
    """A UDP socket that listens on one of a DDS domain's ports."""

    address: IPv4Address  # 0.0.0.0 if it listens on every interface
    is_multicast_discovery: bool
    inode: int


def dds_sockets(domain: int) -> list[DdsSocket]:
    """Return the sockets of every process that listens on a port of the domain."""
    first_port = _FIRST_PORT + _PORTS_PER_DOMAIN * domain
    sockets = []
    for columns in map(str.split, Path("/proc/net/udp").read_text().splitlines()[1:]):
        address, port = (int(part, 16) for part in columns[1].split(":"))
        if first_port <= port < first_port + _PORTS_PER_DOMAIN:
            sockets.append(
                DdsSocket(IPv4Address(address.to_bytes(4, sys.byteorder)), port == first_port, int(columns[9]))
            )
    return sockets


def socket_inodes(pid: int) -> set[int]:
    """Return the inodes of a process's sockets. The set is empty if it has ended, or is another user's."""
    inodes = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if (target := os.fspath(descriptor.readlink())).startswith("socket:["):
                    inodes.add(int(target.removeprefix("socket:[").removesuffix("]")))
    return inodes
