"""Commands that train, measure and report."""

import shlex
from argparse import Namespace
from dataclasses import asdict

from ros_rl.cli.output import progress, show
from ros_rl.cli.settings import settings_of
from ros_rl.core.errors import unknown_name


def train(arguments: Namespace) -> None:
    """train in the simulator, or from bags and runs; the same command resumes"""
    settings = settings_of(arguments, {"run.actions": 0 if arguments.sources else 2000, "run.policy": "scratch"})

    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.training import in_process

    cell = simulated_cell(World(settings)) if settings.run.actions or settings.run.trials else None
    summary = in_process.train(settings, cell, arguments.command, arguments.sources, progress, progress)
    text = f"{summary}\nThose count exploration too. " * bool(summary.actions)
    text += (
        f"Judge the result with `ros-rl eval --task {settings.task.name} --policy {shlex.quote(settings.run.folder)}`."
    )
    show(arguments, asdict(summary), text)


def evaluate(arguments: Namespace) -> None:
    """measure a policy in the simulator"""
    settings = settings_of(arguments, {"run.trials": 100} | ({"task.name": "clear"} if arguments.scenes else {}))

    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.training import in_process

    summary = in_process.evaluate(settings, simulated_cell(World(settings)), progress)
    show(arguments, asdict(summary), str(summary))


def bench(arguments: Namespace) -> None:
    """measure speed against its target"""
    if arguments.name != "latency":
        raise unknown_name("benchmark", arguments.name, ["latency"])

    from ros_rl.bench.latency import measure_latency

    result = measure_latency()
    lines = [
        f"{check['name']}: {check['value']:g} (target {check['target']:g}, {'met' if check['met'] else 'missed'})"
        for check in result["checks"]
    ]
    show(arguments, result, "\n".join(lines))


def settings_reference(_: Namespace) -> None:
    """list every setting"""
    from ros_rl.reports.reference import settings_page

    print(settings_page(), end="")
