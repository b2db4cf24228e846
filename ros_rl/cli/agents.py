"""`train --env` and `eval --env`: agents on Gymnasium environments."""

import shlex
from argparse import Namespace
from dataclasses import asdict

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.settings import command_settings, policy_settings, user_settings
from ros_rl.core.agent_settings import LOOKAHEAD
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings

# The flags that only push, grasp and place tasks take, by attribute name.
_TASK_FLAGS = {
    "task": "--task",
    "network": "--network",
    "demos": "--demos",
    "scenes": "--scene",
    "mode": "--learn",
}
_ONLY_PPO = "With --env, only PPO's training takes --workers, and nothing takes --ray. Leave them out."


def train(arguments: Namespace) -> None:
    """Train DQN, PPO or the look-ahead planner on the environment of --env."""
    from ros_rl.foresight.lookahead.training import train_lookahead
    from ros_rl.store.trained_settings import stored_settings
    from ros_rl.training.agents import train_agent, tuned_defaults

    _refuse_task_flags(arguments, _TASK_FLAGS | {"policy": "--policy"})
    agent = Settings().updated(user_settings(arguments)).agent
    if arguments.sources and agent.algorithm != LOOKAHEAD:
        raise RosRlError("--from is not for DQN or PPO, which learn from their own steps. Add --algorithm lookahead.")
    scope = f"{_environment_scope(agent.env)} {effects.RUN} run.actions agent.* dqn.* ppo.*"
    if agent.algorithm == LOOKAHEAD:
        scope += " lookahead.* -lookahead.model"
    if arguments.sources:
        scope += " source.remap"
    tuned = tuned_defaults(agent.env, agent.algorithm)
    # A run that is resumed keeps the defaults that it began with, although a later release may have tuned them again.
    stored = stored_settings(str(user_settings(arguments).get("run.folder", "")))
    if (stored.get("agent.env"), stored.get("agent.algorithm")) == (agent.env, agent.algorithm):
        tuned |= {name: stored[name] for name in tuned.keys() & stored.keys() - {"run.actions"}}
    defaults = tuned | ({"run.actions": 0} if arguments.sources else {})
    settings = command_settings(arguments, defaults, scope)
    if settings.run.on_workers:
        if agent.algorithm != "ppo" or settings.run.ray:
            raise RosRlError(_ONLY_PPO)
        workers = settings.run.workers
        env_count = command_settings(arguments, {"ppo.envs": workers}, scope).ppo.envs
        if env_count != workers:
            raise RosRlError(
                f"--workers {workers} is the number of PPO's environments, but ppo.envs is {env_count}. Leave one out."
            )
        settings = settings.updated({"ppo.envs": env_count, "ppo.workers": True})
    if agent.algorithm == LOOKAHEAD:
        summary = train_lookahead(settings, arguments.sources, arguments.command, print_progress)
    else:
        summary = train_agent(settings, arguments.command, print_progress)
    command = shlex.join(["ros-rl", "eval", "--env", agent.env, "--policy", arguments.folder])
    recent = f"In the latest episodes, {summary}\nThese include exploration. " if summary.trials else ""
    print_result(arguments, asdict(summary), f"{recent}Evaluate the result with `{command}`.")


def evaluate(arguments: Namespace) -> None:
    """Evaluate an agent on the environment of --env."""
    from ros_rl.training.agents import evaluate_agent
    from ros_rl.training.metrics import summarize_episodes

    _refuse_task_flags(arguments, _TASK_FLAGS)
    scope = _environment_scope(str(user_settings(arguments)["agent.env"]))
    scope += " run.trials run.policy agent.env agent.encoder lookahead.horizon lookahead.commit lookahead.score"
    settings = policy_settings(arguments, {"run.trials": 100}, scope, inherit_scene=True)
    if settings.run.on_workers:
        raise RosRlError(_ONLY_PPO)
    summary = summarize_episodes(settings.agent.env, evaluate_agent(settings, print_progress))
    print_result(arguments, asdict(summary), str(summary))


def _environment_scope(env: str) -> str:
    """Return an environment's scope. Only those that simulate the arm use the workcell's settings."""
    has_arm = "ros_rl/" in env and "ros_rl/Arena" not in env
    scope = f"run.seed wrappers.* dynamics.* network.device {effects.WORKERS}"
    return f"{scope} {effects.SIMULATOR} -task.name {effects.SKILLS}" if has_arm else scope


def _refuse_task_flags(arguments: Namespace, flags: dict[str, str]) -> None:
    if given := [flag for name, flag in flags.items() if getattr(arguments, name, None)]:
        raise RosRlError(f"{given[0]} is for push, grasp and place, and not for --env. Leave one of them out.")
