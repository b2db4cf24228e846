"""The commands `train`, `eval` and `pretrain`. With --env, the first two hand over to `agents`."""

import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ros_rl.cli import agents, effects
from ros_rl.cli.console import print_progress, print_result, progress_bar
from ros_rl.cli.settings import command_line_settings, command_settings, policy_settings, user_settings
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.learning_settings import ARRANGE_TASK, GENERATED_GOALS, GRASP_NETWORK
from ros_rl.core.records import RunCursor, Trial
from ros_rl.core.settings import GENERATED_OBJECTS, Settings
from ros_rl.core.user_classes import is_class_name

if TYPE_CHECKING:
    from ros_rl.execution.local_workcell import LocalWorkcell

_MAX_HEAPS = 50_000  # Their grasps take 18 GB of memory while they are read.


def train(arguments: Namespace) -> None:
    """Train a policy in simulation, from recorded data, or on a Gymnasium environment.

    Run the same command again to resume, or with a larger --actions to train for longer.
    """
    defaults: dict[str, object] = {"run.actions": 0 if arguments.sources else 2000, "run.policy": "scratch"}
    if user_settings(arguments).get("agent.env"):
        return agents.train(arguments)
    if arguments.algorithm:
        raise RosRlError("--algorithm is for a Gymnasium environment. Name one with --env.")

    def scope(settings: Settings) -> str:
        patterns = f"{effects.LEARNER} -imitation.* {effects.RUN} run.actions run.trials"
        if settings.run.actions or settings.run.trials:
            patterns += f" {effects.SIMULATOR} {effects.WORKERS} sim.view"
        if arguments.sources or arguments.demos or settings.source.paths:
            patterns += f" {effects.SOURCES}"
        return patterns

    defaults |= _implied_task(arguments)
    given = Settings().updated(defaults | user_settings(arguments))
    if given.task.name == "clear" and given.is_bin_picking and given.run.policy == "scratch":
        defaults["network.name"] = GRASP_NETWORK
    settings = _with_absolute_paths(command_settings(arguments, defaults, scope))
    done = _compare_with_run(settings, "run.policy" in command_line_settings(arguments))

    from ros_rl.training import in_process

    sources, demos = arguments.sources, arguments.demos
    simulation = _simulation(settings) if settings.run.actions or settings.run.trials else nullcontext()
    with simulation as cell, _trial_progress(settings, done) as after_trial:
        summary = in_process.train(settings, cell, arguments.command, sources, after_trial, print_progress, demos)
    text = f"{summary}\nThese include exploration. " if summary.actions else ""
    command = f"ros-rl eval --task {settings.task.name} --policy {shlex.quote(settings.run.folder)}"
    command += "".join(
        f" --network {name}" for name in filter(is_class_name, (settings.network.name, settings.run.policy))
    )
    return print_result(arguments, asdict(summary), f"{text}Evaluate the result with `{command}`.")


def _implied_task(arguments: Namespace) -> dict[str, object]:
    given = Settings().updated(user_settings(arguments))
    if given.task.goal:
        return {"task.name": ARRANGE_TASK}
    return {"task.name": "clear"} if arguments.scenes or given.is_bin_picking else {}


def pretrain(arguments: Namespace) -> None:
    """Pretrain the grasp network for bin picking, on simulated grasps of generated objects.

    Run the same command again to resume, or with more --heaps to go on.
    """
    if not (1 <= arguments.heaps <= _MAX_HEAPS and 1 <= arguments.workers <= 256):
        raise RosRlError(f"--heaps must be from 1 to {_MAX_HEAPS:,}, and --workers from 1 to 256. Change them.")

    from ros_rl.training.pretraining.rounds import pretrain

    with progress_bar(arguments.heaps, "heaps") as bar:
        job = arguments.out, arguments.heaps, arguments.workers, arguments.command
        path = pretrain(*job, print_progress, arguments.suction, lambda labelled: bar.update(labelled - bar.n))
    command = f"ros-rl eval --objects generated --tote --policy {shlex.quote(str(path))}"
    command += " --gripper suction" * arguments.suction
    print_result(arguments, {"checkpoint": str(path)}, f"Wrote {path}. Evaluate it with `{command}`.")


def _with_absolute_paths(settings: Settings) -> Settings:
    """Make input paths absolute, since an evaluation of the run reads the files again, perhaps from another folder."""
    from ros_rl.robots.urdf.documents import absolute_uri

    settings = settings.updated({"robot.urdf": absolute_uri(settings.robot.urdf)})
    values = settings.flat()
    names = "sim.scenes", "sim.camera_pose", "robot.kinematics", *(f"{camera.key}.pose" for camera in settings.cameras)
    paths = {name: [expand_home(line).absolute() for line in str(values[name]).splitlines() if line] for name in names}
    if settings.task.goal and settings.task.goal not in GENERATED_GOALS:
        paths["task.goal"] = [expand_home(settings.task.goal).absolute()]
    objects = filter(None, settings.sim.objects.splitlines())
    paths["sim.objects"] = [
        Path(line) if line in GENERATED_OBJECTS else expand_home(line).absolute() for line in objects
    ]
    return settings.updated({name: "\n".join(map(str, lines)) for name, lines in paths.items()})


def _compare_with_run(settings: Settings, policy_given: bool) -> RunCursor:
    """Return how far the run has come. If it is resumed, refuse another starting policy, and name changed settings."""
    from ros_rl.store.run import DATABASE, Run

    if not ((folder := Path(settings.run.folder).expanduser()) / DATABASE).is_file():
        return RunCursor()
    with Run(folder) as run:
        if policy_given:
            run.check_initial_policy(settings.run.policy)
        stored, done = run.settings, run.position()
    changes = [
        f"{name} from {stored[name]!r} to {value!r}"
        for name, value in settings.flat().items()
        if stored.get(name, value) != value and effects.in_scope(name, f"{effects.SIMULATOR} {effects.LEARNER} -run.*")
    ]
    if changes:
        print_progress(f"This command changes the run's {', '.join(changes)}.")
    return done


def evaluate(arguments: Namespace) -> None:
    """Evaluate a policy in simulation, and print its success rate and other metrics."""
    if user_settings(arguments).get("agent.env"):
        return agents.evaluate(arguments)

    def scope(settings: Settings) -> str:
        patterns = f"{effects.POLICY} {effects.SIMULATOR} {effects.WORKERS} run.trials run.mode -task.train_*"
        patterns += f" sim.view {effects.RUN * bool(arguments.folder)}"
        patterns += " network.name" * is_class_name(settings.network.name)
        if settings.run.mode == "adapt":
            patterns += " learner.*"
        return patterns + effects.architecture_scope(settings)

    defaults = {"run.trials": 100} | _implied_task(arguments)
    settings = policy_settings(arguments, defaults, scope, inherit_scene=True)
    command = arguments.command if arguments.folder else None
    if command:  # Its report and its videos read these files again.
        settings = _with_absolute_paths(settings)
    if settings.run.on_workers:  # The workers need not wait for this process to load PyTorch.
        from ros_rl.training.parallel.trials import evaluate_on_workers

        with _trial_progress(settings, RunCursor()) as after_trial:
            summary = evaluate_on_workers(settings, after_trial, print_progress, command)
    else:
        from ros_rl.training import in_process

        with _simulation(settings) as cell, _trial_progress(settings, RunCursor()) as after_trial:
            summary = in_process.evaluate(settings, cell, after_trial, command=command)
    text = f"{summary}\nSee it with `ros-rl report {shlex.quote(settings.run.folder)}`." if command else str(summary)
    return print_result(arguments, asdict(summary), text)


@contextmanager
def _simulation(settings: Settings) -> Iterator["LocalWorkcell"]:
    """Yield a simulated workcell. With `sim.view`, first wait for a browser to show it."""
    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.live_view import LiveView
    from ros_rl.sim.world import World

    cell = simulated_cell(world := World(settings))
    with ExitStack() as stack:
        if settings.sim.view:
            view = stack.enter_context(closing(LiveView(world, paces=True)))
            print_progress(
                f"Open {view.url} for the live view. Without it, this starts in {settings.run.timeout_s:g} s."
            )
            view.await_browser(settings.run.timeout_s)
        yield cell


@contextmanager
def _trial_progress(settings: Settings, done: RunCursor) -> Iterator[Callable[[Trial], None]]:
    """Yield a function that prints a finished trial, and advances a progress bar to the run's limit."""
    run = settings.run
    counts = (
        (run.actions, "actions", done.finished_actions) if run.actions else (run.trials, "trials", done.finished_trials)
    )
    with progress_bar(*counts) as bar:

        def after_trial(trial: Trial) -> None:
            print_progress(trial)
            bar.update(trial.actions if run.actions else 1)

        yield after_trial
