"""Evaluation trials of a skill, in a simulated or a real workcell."""

import numpy as np

from ros_rl.core.errors import NotSeenError, RosRlError
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.library import SkillLibrary
from ros_rl.skills.trials import check_trial_success, set_scene

_LOGGED_TASKS = (tasks.REACH, *tasks.PUSHES)  # Their steps are kept, since the look-ahead planner can learn from them.


def check_has_trials(name: str) -> None:
    """Raise `RosRlError` unless the skill is a task with its own scene and success check."""
    if name not in tasks.SKILL_TASKS:
        raise RosRlError(f"The skill '{name}' has no trials of its own. Choose from: {', '.join(tasks.SKILL_TASKS)}.")


def run_trial(library: SkillLibrary, context: SkillContext, number: int, reset_scene: bool = True) -> Episode:
    """Run one trial of the skill `skills.name`.

    Args:
        library: Provides the skill.
        context: The workcell to run it in.
        number: The trial's number, which with `run.seed` fixes its scene and goal.
        reset_scene: Lay out the scene first, and check the result against ground truth. Otherwise the trial runs on
            the table as it is, and its success is what the skill reports.

    Returns:
        An episode whose reward is 1 for success and 0 for failure, and whose terms count the calls of each skill.
    """
    name = context.settings.skills.name
    seed = scene_seed("eval", context.settings.run.seed, number)
    if reset_scene:
        goal_m = set_scene(context, name, seed)
    else:
        goal_m = np.zeros(0) if (drawn_m := tasks.sample_goal_m(name, seed, context.workspace)) is None else drawn_m
        context.forget()
        context.begin()
    try:
        achieved = library.run(name, context, goal_m)
    except NotSeenError:
        if not reset_scene:
            raise
        achieved = False  # The scene does hold the object, so missing it is the skill's failure.
    context.end_call()  # Otherwise a bag would label the arm's withdrawal as part of the skill.
    terms = {f"calls of {skill}": float(context.calls.count(skill)) for skill in dict.fromkeys(context.calls)}
    terms["seen achieved"] = float(achieved)
    success = check_trial_success(context, name, achieved) if reset_scene else achieved
    episode_data = context.episode_data if name in _LOGGED_TASKS else {}
    return Episode(context.steps, float(success), success, terms, context.paths_m, episode_data)


class SimulatedTrials:
    """Runs trials of the skill `skills.name` in an in-process simulator. For `search`, the camera is on the wrist."""

    def __init__(self, settings: Settings) -> None:
        name = settings.skills.name
        check_has_trials(name)
        settings = settings.updated({"sim.wrist_down": settings.sim.wrist_down or name == tasks.SEARCH})
        self._library = SkillLibrary(settings)
        self._context = SkillContext(simulated_cell(World(settings)), settings)
        self._library.load(name)

    def run(self, number: int) -> Episode:
        """Run the trial with this number, and return its result."""
        return run_trial(self._library, self._context, number)
