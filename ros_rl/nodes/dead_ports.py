"""Keeping a node off the shared-memory port of one that was killed.

If that happened while it was reading, its peers never notice, and go on writing to the old memory. A successor with the
same port number would never hear them (https://github.com/eProsima/Fast-DDS/pull/4737).
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_MAPPING = re.compile(r"(/dev/shm/fast(?:rtps|dds)_port(\d+))( \(deleted\))?$", re.MULTILINE)
_FIRST_PORT, _PORTS_PER_DOMAIN = 7400, 250


@contextmanager
def dead_ports_shunned(domain: int) -> Iterator[None]:
    """Holds their locks, so that a participant that is made meanwhile takes the next port."""
    with ExitStack() as locks:
        for port, deleted in _mapped_ports(domain):
            with suppress(OSError):  # its owner lives, or left in order and took the lock's file along
                lock = os.open(f"{port}_el", os.O_RDONLY | os.O_NOFOLLOW | (os.O_CREAT if deleted else 0), 0o666)
                locks.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _mapped_ports(domain: int) -> set[tuple[str, bool]]:
    """Those that any process has open, and whether their file is gone."""
    ports = set()
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with suppress(OSError):  # it has ended, or is another user's
            for path, number, deleted in _MAPPING.findall(maps.read_text(errors="replace")):
                if (int(number) - _FIRST_PORT) // _PORTS_PER_DOMAIN == domain:
                    ports.add((path, bool(deleted)))
    return ports
