"""What the settings of the section `skills` name."""

from collections.abc import Callable
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.rl.agent import Actor, Agent
from ros_rl.skills.cloning.clone import Clone
from ros_rl.skills.master import Repertoire, Scripted
from ros_rl.skills.planner import BUNDLED
from ros_rl.skills.problem import Problem


def load_repertoire(settings: Settings) -> Repertoire:
    return Scripted() if settings.skills.cloned == "scripts" else Clone.load(_path(settings, "cloned", ("scripts",)))


def load_actor(problem: Problem, role: str, baselines: dict[str, Callable[[], Actor]]) -> Callable[[], Actor]:
    """`role` is the setting's name in its section."""
    if (name := getattr(problem.settings.skills, role)) in baselines:
        return baselines[name]
    agent = Agent.load(_path(problem.settings, role, tuple(baselines)))
    agent.design.check_fits(problem.observations, problem.actions, f"skills.{role}")
    return agent.actor


def _path(settings: Settings, role: str, others: tuple[str, ...]) -> Path:
    name = getattr(settings.skills, role)
    if not (path := BUNDLED / f"{role}.safetensors" if name == "bundled" else Path(name).expanduser()).exists():
        raise RosRlError(f"skills.{role} is '{name}', which does not exist. Give a path, bundled, {', '.join(others)}.")
    return path
