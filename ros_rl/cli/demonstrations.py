"""The commands that record demonstrations and imitate them: `teach` and `imitate`."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.output_checks import check_model_output
from ros_rl.cli.settings import command_settings, graph_address, is_live
from ros_rl.core.files import back_up_file, write_atomically
from ros_rl.core.learning_settings import FREEFORM_TASK
from ros_rl.nodes.tools import run_tool

if TYPE_CHECKING:
    from ros_rl.core.protocols import Workcell


def teach(arguments: Namespace) -> None:
    """Record demonstrations by clicking grasps and places in a web page.

    It prints the page's address. It uses its own simulator, or a running ROS graph with --live or --sim.
    """
    from ros_rl.imitation.click_teleop import ClickTeleopPolicy, PageSupervisor
    from ros_rl.store.run_writer import RunWriter
    from ros_rl.training.auto_reset import with_reset
    from ros_rl.training.loop import TrialLoop

    defaults = {"task.name": FREEFORM_TASK, "run.trials": 2}
    if is_live(arguments) and not arguments.sim:
        defaults["reset.by"] = "operator"
    scope = f"{effects.LIVE if is_live(arguments) else effects.SIMULATOR} {effects.RUN} task.* run.trials run.seed"
    settings = command_settings(arguments, defaults, scope)
    settings = settings.updated({"run.mode": "eval", "run.policy": FREEFORM_TASK, "run.actions": 0})

    def record(cell: "Workcell", check_cancelled: Callable[[], None]) -> tuple[int, int]:
        """Return the run's numbers of trials and actions, once it has enough demonstrations."""
        with ClickTeleopPolicy(arguments.port, check_cancelled) as page, RunWriter(settings, arguments.command) as run:
            print_progress(f"Open {page.address}")
            supervisor = PageSupervisor(page)
            loop = TrialLoop(settings, with_reset(cell, settings, supervisor), page, run, None, supervisor)
            for trial in loop.trials():
                print_progress(trial)
                page.announce(trial)
            cursor = run.position()
        return cursor.finished_trials, cursor.finished_actions

    def prepare(node: Any) -> Callable[[], tuple[int, int]]:
        from ros_rl.nodes.tools.command_client import connect_workcell

        cell, check_cancelled = connect_workcell(node)
        return lambda: record(cell, check_cancelled)

    if is_live(arguments):
        trials, actions = run_tool("teach", settings, graph_address(arguments), prepare)
    else:
        from ros_rl.sim.devices import simulated_cell
        from ros_rl.sim.world import World

        trials, actions = record(simulated_cell(World(settings)), lambda: None)
    command = f"ros-rl imitate {shlex.quote(settings.run.folder)} --task {settings.task.name} --out FILE"
    text = f"{settings.run.folder}: {trials} demonstrations, {actions} actions. Make a policy with `{command}`."
    print_result(arguments, {"trials": trials, "actions": actions}, text)


def imitate(arguments: Namespace) -> None:
    """Make a policy from one or two demonstrations, without training.

    The policy acts where the scene looks most like a demonstration, in the embeddings of other tasks' policies.
    """
    from ros_rl.imitation.examples import FORMAT
    from ros_rl.imitation.from_trials import embed_demonstrations

    settings = command_settings(arguments, {"run.mode": "eval"}, f"{effects.SOURCES} network.device learner.masks")
    check_model_output(arguments, FORMAT)
    embedded = embed_demonstrations(
        arguments.sources, arguments.show, arguments.policies or [], settings, print_progress
    )
    back_up_file(arguments.out)
    data = embedded.to_bytes(arguments.command)
    write_atomically(arguments.out, data)
    tasks, count = [checkpoint.task for checkpoint in embedded.checkpoints], len(embedded.actions)
    text = (
        f"{arguments.out}: {count} actions, embedded by the policies for {', '.join(tasks)}: {len(data) / 1e6:.1f} MB. "
        f"Try it with `ros-rl eval --task {embedded.task} --policy {shlex.quote(str(arguments.out))}`."
    )
    print_result(arguments, {"actions": count, "policies": tasks, "bytes": len(data)}, text)
