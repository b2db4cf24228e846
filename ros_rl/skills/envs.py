"""The closed-loop skills' problems."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.envs.actions import check_action
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.context import SkillContext
from ros_rl.skills.explorer import Search
from ros_rl.skills.goals import GoalMdp, Push, PushOnHeightmap, Reach
from ros_rl.skills.loading import load_skill_set
from ros_rl.skills.master import Bowl, Master, Pick
from ros_rl.skills.mdp import SkillMdp
from ros_rl.skills.privileged_context import PrivilegedSkillContext
from ros_rl.skills.trials import judge, set_scene

_PROBLEMS: dict[str, Callable[[Settings], SkillMdp]] = {
    "Reach": Reach,
    "PushToGoal": Push,
    "PushOnHeightmap": PushOnHeightmap,
    "Pick": Pick,
    "Bowl": Bowl,
    "BowlSkills": lambda settings: Master(settings, load_skill_set(settings)),
    "Search": Search,
}


def skill_env(name: str, settings: Mapping[str, object] | None = None, draft: bool = False) -> "SkillEnv":
    problem = _PROBLEMS[name](Settings().updated({**(settings or {}), "sim.wrist_down": name == "Search"}))
    return (GoalEnv if isinstance(problem, GoalMdp) else SkillEnv)(problem, draft)


class SkillEnv(gymnasium.Env[Any, Any]):
    """`is_success` is the judge's word, from true poses; in a draft it is the problem's own. The two share no scene."""

    def __init__(self, problem: SkillMdp, draft: bool) -> None:
        self.problem, self._draft, settings = problem, draft, problem.settings
        self.context = (
            PrivilegedSkillContext(settings) if draft else SkillContext(simulated_cell(World(settings)), settings)
        )
        self.observation_space, self.action_space = problem.observations, problem.actions
        self.script, self.move_signals = (getattr(problem, name, None) for name in ("script", "move_signals"))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        scene = 2 * int(self.np_random.integers(2**61)) + (not self._draft)
        self.problem.begin(self.context, set_scene(self.context, self.problem.skill_task, scene))
        self._left = self.problem.limit
        return self.problem.observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        check_action(action, self.action_space)
        problem, self._left = self.problem, self._left - 1
        terms = {} if problem.achieved else problem.act(action)  # a search may end where it begins
        observation, terminated = problem.observe(), problem.achieved or problem.lost
        info: dict[str, Any] = {"reward_terms": terms, **getattr(problem, "info", {})}
        if terminated or self._left <= 0:
            info["paths_m"] = self.context.paths_m
            if not self._draft:
                info["is_success"] = judge(self.context, problem.skill_task, problem.achieved)
            elif not isinstance(problem, Search):
                info["is_success"] = problem.achieved
        return observation, float(sum(terms.values())), bool(terminated), self._left <= 0 and not terminated, info


class GoalEnv(SkillEnv):
    """With what hindsight needs."""

    problem: GoalMdp

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: dict[str, Any]) -> float:
        return float(np.sum([*self.problem.terms(achieved_goal, desired_goal, info).values()]))

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: dict[str, Any]) -> bool:
        return self.problem.is_there(achieved_goal, desired_goal) or bool(info.get("lost"))

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        return self.problem.with_goal(observation, goal)
