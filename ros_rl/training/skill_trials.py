"""Trials of a skill, over any cell."""

import numpy as np

from ros_rl.core.errors import NotSeenError, RosRlError
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.station import Station
from ros_rl.skills.trials import judge, set_scene
from ros_rl.tasks import errands
from ros_rl.training.loop import scene_seed
from ros_rl.training.skill_library import SkillLibrary

_TRACKED = (errands.REACH, *errands.PUSHES)  # whose steps a look-ahead planner can learn from


def check_has_trials(name: str) -> None:
    if name not in errands.ERRANDS:
        raise RosRlError(f"The skill '{name}' has no trials of its own. Choose from: {', '.join(errands.ERRANDS)}.")


def run_trial(library: SkillLibrary, station: Station, number: int, sets_table: bool = True) -> Episode:
    """Of `skills.name`. Its reward is 1 if it succeeded; its terms count the calls of each skill."""
    name, seed = station.settings.skills.name, scene_seed("eval", station.settings.run.seed, number)
    if sets_table:
        goal_m = set_scene(station, name, seed)
    else:
        goal_m = np.zeros(0) if (drawn_m := errands.goal_of(name, seed, station.workspace)) is None else drawn_m
        station.forget()
        station.begin()
    try:
        achieved = library.run(name, station, goal_m)
    except NotSeenError:
        if not sets_table:
            raise
        achieved = False  # it is there, so the failure is the skill's
    station.end_call()  # so that a bag does not take the arm's withdrawal for a part of the skill
    calls = {f"calls of {each}": float(station.calls.count(each)) for each in dict.fromkeys(station.calls)}
    success = judge(station, name, achieved) if sets_table else achieved
    terms, track = calls | {"seen achieved": float(achieved)}, station.track if name in _TRACKED else {}
    return Episode(station.steps, float(success), success, terms, station.paths_m, track)


class SimulatedTrials:
    """A search has the camera on the wrist."""

    def __init__(self, settings: Settings) -> None:
        check_has_trials(name := settings.skills.name)
        settings = settings.updated({"sim.wrist_down": settings.sim.wrist_down or name == errands.SEARCH})
        self._library, self._station = SkillLibrary(settings), Station(simulated_cell(World(settings)), settings)
        self._library.load(name)

    def run(self, number: int) -> Episode:
        return run_trial(self._library, self._station, number)
