"""`train --env` and `eval --env`."""

import shlex
from argparse import Namespace
from dataclasses import asdict

from ros_rl.cli import effects
from ros_rl.cli.output import progress, show
from ros_rl.cli.settings import given_settings, policy_settings, settings_of
from ros_rl.core.agent_settings import LOOKAHEAD
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings

_OF_TASKS = {
    "task": "--task",
    "network": "--network",
    "demos": "--demos",
    "scenes": "--scene",
    "mode": "--learn",
}
_ONLY_PPO = "With --env, only PPO's training takes --workers, and nothing takes --ray. Leave them out."


def train(arguments: Namespace) -> None:
    from ros_rl.foresight.lookahead.training import train_lookahead
    from ros_rl.training.agents import train_agent, tuned

    _refuse_others(arguments, _OF_TASKS | {"policy": "--policy"})
    agent = Settings().updated(given_settings(arguments)).agent
    if arguments.sources and agent.algorithm != LOOKAHEAD:
        raise RosRlError("--from is not for DQN or PPO, which learn from their own steps. Add --algorithm lookahead.")
    scope = f"{_environment_scope(agent.env)} {effects.RUN} run.actions agent.* dqn.* ppo.*"
    scope += " lookahead.* -lookahead.model" * (agent.algorithm == LOOKAHEAD) + " source.remap" * bool(
        arguments.sources
    )
    defaults = tuned(agent.env, agent.algorithm) | ({"run.actions": 0} if arguments.sources else {})
    settings = settings_of(arguments, defaults, scope)
    if settings.run.on_workers:
        if agent.algorithm != "ppo" or settings.run.ray:
            raise RosRlError(_ONLY_PPO)
        if (
            copies := settings_of(arguments, {"ppo.envs": settings.run.workers}, scope).ppo.envs
        ) != settings.run.workers:
            raise RosRlError(f"--workers is the number of PPO's copies, but ppo.envs is {copies}. Leave one out.")
        settings = settings.updated({"ppo.envs": copies, "ppo.workers": True})
    if agent.algorithm == LOOKAHEAD:
        summary = train_lookahead(settings, arguments.sources, arguments.command, progress)
    else:
        summary = train_agent(settings, arguments.command, progress)
    command = shlex.join(["ros-rl", "eval", "--env", agent.env, "--policy", arguments.folder])
    lately = f"Lately, {summary}\nThose explore too. " * bool(summary.trials)
    show(arguments, asdict(summary), f"{lately}Judge the result with `{command}`.")


def evaluate(arguments: Namespace) -> None:
    from ros_rl.training.agents import evaluate_agent
    from ros_rl.training.metrics import summarize_episodes

    _refuse_others(arguments, _OF_TASKS)
    scope = _environment_scope(str(given_settings(arguments)["agent.env"]))
    scope += " run.trials run.policy agent.env agent.encoder lookahead.horizon lookahead.commit lookahead.score"
    settings = policy_settings(arguments, {"run.trials": 100}, scope, scene=True)
    if settings.run.on_workers:
        raise RosRlError(_ONLY_PPO)
    summary = summarize_episodes(settings.agent.env, evaluate_agent(settings, progress))
    show(arguments, asdict(summary), str(summary))


def _environment_scope(env: str) -> str:
    """Only the environments of the simulated arm take its settings."""
    has_arm = "ros_rl/" in env and "ros_rl/Arena" not in env
    scope = f"run.seed wrappers.* dynamics.* network.device {effects.WORKERS}"
    return f"{scope} {effects.SIMULATOR} -task.name {effects.SKILLS}" if has_arm else scope


def _refuse_others(arguments: Namespace, flags: dict[str, str]) -> None:
    if given := [flag for name, flag in flags.items() if getattr(arguments, name, None)]:
        raise RosRlError(f"{given[0]} is for push, grasp and place, and not for --env. Leave one of them out.")
