"""Commands that train, measure and report."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from ros_rl.cli.output import progress, show
from ros_rl.cli.settings import settings_of
from ros_rl.core.errors import unknown_name
from ros_rl.core.files import write_atomically


def train(arguments: Namespace) -> None:
    """train in the simulator; the same command resumes"""
    settings = settings_of(arguments, {"run.actions": 2000, "run.policy": "scratch"})

    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.training import in_process

    summary = in_process.train(
        settings, simulated_cell(World(settings)), arguments.command, arguments.sources, progress
    )
    text = f"{summary}\nThose count exploration too. Judge the result with `ros-rl eval --policy`."
    show(arguments, asdict(summary), text)


def evaluate(arguments: Namespace) -> None:
    """measure a policy in the simulator"""
    settings = settings_of(arguments, {"run.trials": 100} | ({"task.name": "clear"} if arguments.scenes else {}))

    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.training import in_process

    summary = in_process.evaluate(settings, simulated_cell(World(settings)), progress)
    show(arguments, asdict(summary), str(summary))


def report(arguments: Namespace) -> None:
    """write a run's HTML page, or with --json give its figures"""
    report_run(arguments, arguments.run, arguments.out or (None if arguments.json else arguments.run / "report.html"))


def report_run(arguments: Namespace, folder: Path, page: Path | None) -> None:
    from ros_rl.reports.page import report_page
    from ros_rl.store.run import Run
    from ros_rl.training.metrics import summarize

    with Run(folder) as run:
        summary = summarize(run.settings, run.trials(), run.steps())
        if page:
            write_atomically(page, report_page(run).encode(errors="replace"))
    show(arguments, asdict(summary), f"{summary}\nReport: {page}")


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
