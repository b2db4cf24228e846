"""Says which hosts can reach the DDS participants on this one, the arm's driver among them."""

import os
from contextlib import suppress
from pathlib import Path

from ros_rl.core.check_result import CheckResult
from ros_rl.nodes.network.discovery import RANGE_VARIABLE, Discovery
from ros_rl.nodes.network.sockets import DdsSocket, socket_inodes


def check_network_exposure(discovery: Discovery, sockets: list[DdsSocket]) -> CheckResult:
    """Report who can reach the participants. It goes by their sockets, since a driver's environment may not be ours.

    Args:
        discovery: What the user has chosen for ros_rl's own processes.
        sockets: The sockets of the workcell's DDS domain on this host.
    """
    ours = socket_inodes(os.getpid())
    others = [each for each in sockets if each.inode not in ours]
    scope = f"ros_rl discovers {discovery}."
    if not discovery.is_loopback_only:
        scope += " A driver on another host cannot be checked from here."
    if multicast := [each for each in others if each.is_multicast_discovery]:
        exposure = f"{scope} Any host on the subnet can discover and command {_owners(multicast)}."
        if discovery.uses_multicast:
            return CheckResult("network", True, exposure)
        return CheckResult("network", False, f"{exposure} Restart each with {RANGE_VARIABLE}=LOCALHOST.")
    if exposed := [each for each in others if not each.address.is_loopback]:
        exposure = (
            f"A host that names this one as a static peer can reach {_owners(exposed)}, unless a firewall stops it."
        )
        return CheckResult("network", True, f"{scope} Nothing here is announced to the subnet. {exposure}")
    return CheckResult("network", True, f"{scope} Only processes on this host can reach those that run here.")


def _owners(sockets: list[DdsSocket]) -> str:
    inodes = {each.inode for each in sockets}
    names = []
    unexplained = set(inodes)
    for folder in Path("/proc").glob("[0-9]*"):
        if owned := inodes & socket_inodes(int(folder.name)):
            with suppress(OSError):
                names.append(f"{(folder / 'comm').read_text(errors='replace').strip()} (process {folder.name})")
                unexplained -= owned
    return ", ".join([*names, *(["a process of another user or container"] if unexplained else [])])
