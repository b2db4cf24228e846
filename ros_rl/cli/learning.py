"""`train` and `eval`."""

import shlex
from argparse import Namespace
from dataclasses import asdict

from ros_rl.cli import agents
from ros_rl.cli.output import progress, show
from ros_rl.cli.settings import settings_of
from ros_rl.core.errors import RosRlError


def train(arguments: Namespace) -> None:
    """train in the simulator, from bags and runs, or on a Gymnasium environment; the same command resumes"""
    defaults = {"run.actions": 0 if arguments.sources else 2000, "run.policy": "scratch"}
    settings = settings_of(arguments, defaults | ({"task.name": "clear"} if arguments.scenes else {}))
    if settings.agent.env:
        return agents.train(arguments)
    if arguments.algorithm:
        raise RosRlError("--algorithm is for a Gymnasium environment. Name one with --env.")

    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.training import in_process

    cell = simulated_cell(World(settings)) if settings.run.actions or settings.run.trials else None
    sources, demos = arguments.sources, arguments.demos
    summary = in_process.train(settings, cell, arguments.command, sources, progress, progress, demos)
    text = f"{summary}\nThose count exploration too. " * bool(summary.actions)
    text += (
        f"Judge the result with `ros-rl eval --task {settings.task.name} --policy {shlex.quote(settings.run.folder)}`."
    )
    return show(arguments, asdict(summary), text)


def evaluate(arguments: Namespace) -> None:
    """measure a policy in the simulator"""
    settings = settings_of(arguments, {"run.trials": 100} | ({"task.name": "clear"} if arguments.scenes else {}))
    if settings.agent.env:
        return agents.evaluate(arguments)
    if settings.run.on_workers:  # they need not wait for this process to load PyTorch
        from ros_rl.training.parallel.trials import evaluate_on_workers

        summary = evaluate_on_workers(settings, progress, progress)
    else:
        from ros_rl.sim.devices import simulated_cell
        from ros_rl.sim.world import World
        from ros_rl.training import in_process

        summary = in_process.evaluate(settings, simulated_cell(World(settings)), progress)
    return show(arguments, asdict(summary), str(summary))
