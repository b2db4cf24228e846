"""Commands that train, measure and report."""

import importlib
import shlex
from argparse import Namespace
from dataclasses import asdict

from ros_rl.cli import agents
from ros_rl.cli.output import progress, show
from ros_rl.cli.settings import settings_of
from ros_rl.core.errors import RosRlError, unknown_name

BENCHMARKS = {
    "heightmap": ("heightmap", "measure_heightmap"),
    "latency": ("latency", "measure_latency"),
    "graph": ("graph", "measure_graph"),
    "learn": ("learn", "measure_learn"),
    "growth": ("growth", "measure_growth"),
    "device": ("device", "measure_device"),
    "workers": ("workers", "measure_workers"),
    "language": ("language", "measure_language"),
    "imitation": ("imitation", "measure_imitation"),
    "seeding": ("imitation", "measure_seeding"),
    "skills": ("skills", "measure_skills"),
    "goals": ("goals", "measure_goals"),
    "planner": ("goals", "measure_planner"),
    "gym": ("gym", "measure_gym"),
    "lookahead": ("lookahead", "measure_lookahead"),
    "dynamics": ("dynamics", "measure_dynamics"),
    "imagined": ("imagined", "measure_imagined"),
    "soak": ("soak", "measure_soak"),
    "long-run": ("long_run", "measure_long_run"),
}
RETRAINED = ("language", "skills", "goals", "planner", "lookahead", "dynamics")


def train(arguments: Namespace) -> None:
    """train in the simulator, from bags and runs, or on a Gymnasium environment; the same command resumes"""
    settings = settings_of(arguments, {"run.actions": 0 if arguments.sources else 2000, "run.policy": "scratch"})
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


def bench(arguments: Namespace) -> None:
    """measure speed or skill against its target"""
    if arguments.name not in BENCHMARKS:
        raise unknown_name("benchmark", arguments.name, BENCHMARKS)
    if arguments.retrain and arguments.name not in RETRAINED:
        raise RosRlError(f"Only {', '.join(RETRAINED)} have models to --retrain. Leave the flag out.")
    module, function = BENCHMARKS[arguments.name]
    measure = getattr(importlib.import_module(f"ros_rl.bench.{module}"), function)
    result = measure(progress, retrain=True) if arguments.retrain else measure(progress)
    lines = [
        f"{check['name']}: {check['value']:g} (target {check['target']:g}, {'met' if check['met'] else 'missed'})"
        for check in result["checks"]
    ]
    show(arguments, result, "\n".join(lines))


def settings_reference(_: Namespace) -> None:
    """list every setting"""
    from ros_rl.reports.reference import settings_page

    print(settings_page(), end="")
