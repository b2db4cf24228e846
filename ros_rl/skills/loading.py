"""What the settings of the section `skills` name."""

from collections.abc import Callable
from pathlib import Path

from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor, Agent
from ros_rl.skills.cloning.policy import BehaviorCloningPolicy
from ros_rl.skills.master import Scripted, SkillSet
from ros_rl.skills.mdp import SkillMdp
from ros_rl.skills.planner import BUNDLED
from ros_rl.store.model_paths import resolve_model


def load_skill_set(settings: Settings) -> SkillSet:
    return (
        Scripted()
        if settings.skills.cloned == "scripts"
        else BehaviorCloningPolicy.load(_path(settings, "cloned", ("scripts",)))
    )


def load_actor(problem: SkillMdp, role: str, baselines: dict[str, Callable[[], Actor]]) -> Callable[[], Actor]:
    """`role` is the setting's name in its section."""
    if (name := getattr(problem.settings.skills, role)) in baselines:
        return baselines[name]
    agent = Agent.load(_path(problem.settings, role, tuple(baselines)))
    agent.design.check_fits(problem.observations, problem.actions, f"skills.{role}")
    return agent.actor


def _path(settings: Settings, role: str, others: tuple[str, ...]) -> Path:
    return resolve_model(getattr(settings.skills, role), BUNDLED / f"{role}.safetensors", f"skills.{role}", others)
