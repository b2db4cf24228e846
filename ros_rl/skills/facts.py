"""The facts that a plan can be steered by, as the camera and the gripper tell them."""

import math
from collections.abc import Callable

from ros_rl.skills.master import is_in_bowl
from ros_rl.skills.scripts import LOWERED_M
from ros_rl.skills.station import Station
from ros_rl.tasks.errands import PAD_M

_OVER_M = 0.02


def _holds(station: Station) -> bool:
    return station.entered and station.arm.holding


def _is_loose(station: Station) -> bool:
    return not _holds(station) and station.sees("cube") and not (station.sees("bowl") and is_in_bowl(station))


def _is_central(station: Station) -> bool:
    return math.dist(station.cube_m, station.workspace.centre_m) <= PAD_M


def _is_over_cube(station: Station) -> bool:
    is_open = station.entered and not station.arm.closed
    return is_open and station.sees("cube") and math.dist(station.arm.tool[:2], station.cube_m) < _OVER_M


FACTS: dict[str, Callable[[Station], bool]] = {
    "cube_off_pad": lambda station: _is_loose(station) and not _is_central(station),
    "cube_on_pad": lambda station: _is_loose(station) and _is_central(station),
    "cube_on_table": _is_loose,
    "over_cube": _is_over_cube,
    "cube_gripped": lambda station: _holds(station) and station.height_m < LOWERED_M,
    "cube_lifted": lambda station: _holds(station) and station.height_m >= LOWERED_M,
    "cube_in_bowl": lambda station: station.sees("cube") and is_in_bowl(station),
    "parked": lambda station: not station.entered,
}
