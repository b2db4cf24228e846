"""The skills' MDPs as Gymnasium environments, in the simulator."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings
from ros_rl.envs.actions import check_action
from ros_rl.learning.seeds import split_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.context import SkillContext
from ros_rl.skills.explorer import SearchMdp
from ros_rl.skills.goals import GoalMdp, PushMdp, PushOnHeightmapMdp, ReachMdp
from ros_rl.skills.loading import load_skill_set
from ros_rl.skills.master import BowlMdp, MasterMdp, PickMdp
from ros_rl.skills.mdp import SkillMdp
from ros_rl.skills.privileged_context import PrivilegedSkillContext
from ros_rl.skills.trials import check_trial_success, set_scene

_MDPS: dict[str, Callable[[Settings], SkillMdp]] = {
    "Reach": ReachMdp,
    "PushToGoal": PushMdp,
    "PushOnHeightmap": PushOnHeightmapMdp,
    "Pick": PickMdp,
    "Bowl": BowlMdp,
    "BowlSkills": lambda settings: MasterMdp(settings, load_skill_set(settings)),
    "Search": SearchMdp,
}


def skill_env(name: str, settings: Mapping[str, object] | None = None, draft: bool = False) -> "SkillEnv":
    """Create the environment `ros_rl/NAME-v0`.

    Args:
        name: The environment's id, without its namespace and version.
        settings: Settings that differ from the defaults, by their dotted names.
        draft: Use the faster `PrivilegedSkillContext`, as training does.
    """
    mdp = _MDPS[name](Settings().updated({**(settings or {}), "sim.wrist_down": name == "Search"}))
    return (GoalEnv if isinstance(mdp, GoalMdp) else SkillEnv)(mdp, draft)


class SkillEnv(gymnasium.Env[Any, Any]):
    """A skill's MDP in a simulated workcell.

    `info["is_success"]` is the ground-truth check, or with privileged state the MDP's own `achieved`. The two modes
    never draw the same scene, so evaluation is on scenes that training has not seen.

    Attributes:
        script: The MDP's scripted policy, or None.
        move_signals: The MDP's function for geometric augmentation, or None.
    """

    def __init__(self, mdp: SkillMdp, privileged: bool) -> None:
        self.mdp = mdp
        self._privileged = privileged
        settings = mdp.settings
        self.context = (
            PrivilegedSkillContext(settings) if privileged else SkillContext(simulated_cell(World(settings)), settings)
        )
        self.observation_space = mdp.observation_space
        self.action_space = mdp.action_space
        self.script = getattr(mdp, "script", None)
        self.move_signals = getattr(mdp, "move_signals", None)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Lay out a new scene, and return its first observation."""
        super().reset(seed=seed)
        # Training scenes have even seeds, and evaluation scenes odd ones.
        layout_seed = split_seed(int(self.np_random.integers(2**61)), training=self._privileged)
        self.mdp.begin(self.context, set_scene(self.context, self.mdp.skill_task, layout_seed))
        self._steps_left = self.mdp.max_steps
        return self.mdp.observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Execute one action. `info` holds `reward_terms`, and at the episode's end `paths_m` and `is_success`."""
        check_action(action, self.action_space)
        mdp = self.mdp
        self._steps_left -= 1
        terms = {} if mdp.achieved else mdp.act(action)  # A search may succeed before its first move.
        observation = mdp.observe()
        terminated = bool(mdp.achieved or mdp.failed)
        truncated = self._steps_left <= 0 and not terminated
        info: dict[str, Any] = {"reward_terms": terms, **getattr(mdp, "info", {})}
        if terminated or truncated:
            info["paths_m"] = self.context.paths_m
            if not self._privileged:
                info["is_success"] = check_trial_success(self.context, mdp.skill_task, mdp.achieved)
            elif not isinstance(mdp, SearchMdp):
                info["is_success"] = mdp.achieved
        return observation, float(sum(terms.values())), terminated, truncated, info


class GoalEnv(SkillEnv):
    """A goal-conditioned environment, with the methods that hindsight experience replay (HER) needs."""

    mdp: GoalMdp

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: dict[str, Any]) -> float:
        """Return the reward that the step with this `info` would have earned for `desired_goal`."""
        return float(np.sum([*self.mdp.reward_terms(achieved_goal, desired_goal, info).values()]))

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: dict[str, Any]) -> bool:
        """Return whether the step with this `info` would have ended an episode with `desired_goal`."""
        return self.mdp.is_at_goal(achieved_goal, desired_goal) or bool(info.get("lost"))

    def with_goal(self, observation: dict[str, Array], goal: Array) -> dict[str, Array]:
        """Return the observation as it would have been with another goal."""
        return self.mdp.with_goal(observation, goal)
