"""The beginning and the end of a skill's trial."""

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.records import SceneRequest
from ros_rl.skills.station import Station
from ros_rl.tasks import errands


def set_scene(station: Station, errand: str, seed: int) -> Array:
    """Gives its goal, which is empty if it has none."""
    station.park()
    station.cell.reset(SceneRequest(errand, 1, seed))
    station.begin(np.random.default_rng([seed, 4]))
    goal_m = errands.goal_of(errand, seed, station.workspace)
    return np.zeros(0) if goal_m is None else goal_m


def judge(station: Station, errand: str, achieved: bool) -> bool:
    """From true poses where they are known. The arm withdraws first, unless its own place is what is asked."""
    if errand in (*errands.PUSHES, errands.BOWL):
        station.park()
    elif station.entered:
        station.rest()  # on the graph, the last step may still be on its way
    verdict = station.cell.judge()
    if verdict is None:
        return achieved
    return (
        verdict.completed
        and (achieved or errand != errands.SEARCH)
        and not (errand == errands.FETCH and station.entered)
    )
