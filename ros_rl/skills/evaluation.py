"""Trials of a skill, over any cell."""

import numpy as np

from ros_rl.core.errors import NotSeenError, RosRlError
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.library import SkillLibrary
from ros_rl.skills.trials import judge, set_scene
from ros_rl.training.loop import scene_seed

_TRACKED = (tasks.REACH, *tasks.PUSHES)  # whose steps a look-ahead planner can learn from


def check_has_trials(name: str) -> None:
    if name not in tasks.SKILL_TASKS:
        raise RosRlError(f"The skill '{name}' has no trials of its own. Choose from: {', '.join(tasks.SKILL_TASKS)}.")


def run_trial(library: SkillLibrary, context: SkillContext, number: int, sets_table: bool = True) -> Episode:
    """Of `skills.name`. Its reward is 1 if it succeeded; its terms count the calls of each skill."""
    name, seed = context.settings.skills.name, scene_seed("eval", context.settings.run.seed, number)
    if sets_table:
        goal_m = set_scene(context, name, seed)
    else:
        goal_m = np.zeros(0) if (drawn_m := tasks.goal_of(name, seed, context.workspace)) is None else drawn_m
        context.forget()
        context.begin()
    try:
        achieved = library.run(name, context, goal_m)
    except NotSeenError:
        if not sets_table:
            raise
        achieved = False  # it is there, so the failure is the skill's
    context.end_call()  # so that a bag does not take the arm's withdrawal for a part of the skill
    calls = {f"calls of {each}": float(context.calls.count(each)) for each in dict.fromkeys(context.calls)}
    success = judge(context, name, achieved) if sets_table else achieved
    terms, track = calls | {"seen achieved": float(achieved)}, context.track if name in _TRACKED else {}
    return Episode(context.steps, float(success), success, terms, context.paths_m, track)


class SimulatedTrials:
    """A search has the camera on the wrist."""

    def __init__(self, settings: Settings) -> None:
        check_has_trials(name := settings.skills.name)
        settings = settings.updated({"sim.wrist_down": settings.sim.wrist_down or name == tasks.SEARCH})
        self._library, self._station = SkillLibrary(settings), SkillContext(simulated_cell(World(settings)), settings)
        self._library.load(name)

    def run(self, number: int) -> Episode:
        return run_trial(self._library, self._station, number)
