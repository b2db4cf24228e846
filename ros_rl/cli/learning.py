"""`train` and `eval`."""

import shlex
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from ros_rl.cli import agents, effects
from ros_rl.cli.output import progress, show
from ros_rl.cli.settings import given_settings, policy_settings, settings_of, typed_settings
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import home_expanded
from ros_rl.core.settings import Settings


def train(arguments: Namespace) -> None:
    """train in the simulator, from bags and runs, or on a Gymnasium environment; the same command resumes"""
    defaults = {"run.actions": 0 if arguments.sources else 2000, "run.policy": "scratch"}
    if given_settings(arguments).get("agent.env"):
        return agents.train(arguments)
    if arguments.algorithm:
        raise RosRlError("--algorithm is for a Gymnasium environment. Name one with --env.")

    def scope(settings: Settings) -> str:
        acts = bool(settings.run.actions or settings.run.trials)
        reads = bool(arguments.sources or arguments.demos or settings.source.paths)
        own = f"{effects.LEARNER} -imitation.* {effects.RUN} run.actions run.trials"
        return own + f" {effects.SIMULATOR} {effects.WORKERS}" * acts + f" {effects.SOURCES}" * reads

    settings = settings_of(arguments, defaults | ({"task.name": "clear"} if arguments.scenes else {}), scope)
    settings = _with_absolute_paths(settings)
    _compare_with_run(settings, "run.policy" in typed_settings(arguments))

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


def _with_absolute_paths(settings: Settings) -> Settings:
    """An evaluation of the run reads these files again, perhaps from another folder."""
    values, names = (
        settings.flat(),
        ("sim.scenes", "robot.kinematics", *(f"{each.key}.pose" for each in settings.cameras)),
    )
    paths = {
        name: [home_expanded(line).absolute() for line in str(values[name]).splitlines() if line] for name in names
    }
    return settings.updated({name: "\n".join(map(str, lines)) for name, lines in paths.items()})


def _compare_with_run(settings: Settings, policy_given: bool) -> None:
    """For a run that is resumed, refuse another starting policy, and say which of its settings change."""
    from ros_rl.store.run import DATABASE, Run

    if not ((folder := Path(settings.run.folder).expanduser()) / DATABASE).is_file():
        return
    with Run(folder) as run:
        if policy_given:
            run.check_begun_from(settings.run.policy)
        stored = run.settings
    changes = [
        f"{name} from {stored[name]!r} to {value!r}"
        for name, value in settings.flat().items()
        if stored.get(name, value) != value and effects.in_scope(name, f"{effects.SIMULATOR} {effects.LEARNER} -run.*")
    ]
    if changes:
        progress(f"This command changes the run's {', '.join(changes)}.")


def evaluate(arguments: Namespace) -> None:
    """measure a policy in the simulator"""
    if given_settings(arguments).get("agent.env"):
        return agents.evaluate(arguments)

    def scope(settings: Settings) -> str:
        own = f"{effects.POLICY} {effects.SIMULATOR} {effects.WORKERS} run.trials run.mode -task.train_*"
        return own + (" learner.*" if settings.run.mode == "adapt" else "") + effects.new_network(settings)

    defaults = {"run.trials": 100} | ({"task.name": "clear"} if arguments.scenes else {})
    settings = policy_settings(arguments, defaults, scope, scene=True)
    if settings.run.on_workers:  # they need not wait for this process to load PyTorch
        from ros_rl.training.parallel.trials import evaluate_on_workers

        summary = evaluate_on_workers(settings, progress, progress)
    else:
        from ros_rl.sim.devices import simulated_cell
        from ros_rl.sim.world import World
        from ros_rl.training import in_process

        summary = in_process.evaluate(settings, simulated_cell(World(settings)), progress)
    return show(arguments, asdict(summary), str(summary))
