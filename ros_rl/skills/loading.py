"""Loading the cloned skills and the agents that the settings section `skills` names."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ros_rl.core.settings import Settings
from ros_rl.learning.agent import Actor, Agent
from ros_rl.skills.cloning.policy import BehaviorCloningPolicy
from ros_rl.skills.master import ScriptedSkillSet, SkillSet
from ros_rl.skills.mdp import SkillMdp
from ros_rl.skills.skill_graph import BUNDLED
from ros_rl.store.model_paths import resolve_model

ActorFactory = Callable[[], Actor]  # Creates an actor for one episode.


def load_skill_set(settings: Settings) -> SkillSet:
    """Return the low-level skills that `skills.cloned` names: a behaviour-cloning policy, or the scripts."""
    if settings.skills.cloned == "scripts":
        return ScriptedSkillSet()
    return BehaviorCloningPolicy.load(_resolve(settings, "cloned", ("scripts",)))


def load_actor(mdp: SkillMdp, setting_name: str, baselines: Mapping[str, ActorFactory]) -> ActorFactory:
    """Return a function that creates an actor for one episode of the MDP.

    Args:
        mdp: The MDP whose observation and action spaces a trained agent must have.
        setting_name: The setting in the section `skills` that names the agent or a baseline, such as "pusher".
        baselines: The actor factories for the values of that setting that are not agents.
    """
    if (name := getattr(mdp.settings.skills, setting_name)) in baselines:
        return baselines[name]
    agent = Agent.load(_resolve(mdp.settings, setting_name, tuple(baselines)))
    agent.config.check_fits(mdp.observation_space, mdp.action_space, f"skills.{setting_name}")
    return agent.actor


def _resolve(settings: Settings, setting_name: str, other_values: tuple[str, ...]) -> Path:
    bundled = BUNDLED / f"{setting_name}.safetensors"
    return resolve_model(getattr(settings.skills, setting_name), bundled, f"skills.{setting_name}", other_values)
