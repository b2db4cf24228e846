"""Commands that ask for something by words or by example."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ros_rl.cli import effects
from ros_rl.cli.output import progress, show
from ros_rl.cli.outputs import check_flag_output, check_model_output
from ros_rl.cli.parser import refuse_flags
from ros_rl.cli.settings import address_of, is_live, settings_of
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import keep_a_copy, write_atomically
from ros_rl.core.learning_settings import SHOWN
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import run_tool

if TYPE_CHECKING:
    from ros_rl.core.arrays import Array
    from ros_rl.core.protocols import Workcell
    from ros_rl.core.records import CommandResult

_MAX_STEPS, _MAX_TABLES = 1_000_000, 100_000


def say(arguments: Namespace) -> int:
    """have the arm move blocks as you say, in the simulator or on a live graph"""
    from ros_rl.perception.pictures import encode_png
    from ros_rl.store.outputs import PICTURE

    scope = (
        "language.* run.seed" if arguments.heightmap else f"{effects.POLICY} -run.policy {effects.SIMULATOR} language.*"
    )
    settings = settings_of(arguments, {"task.name": SHOWN, "run.mode": "eval"}, f"{scope} gripper.*_gap_m")
    steps = [step.strip() for text in arguments.steps for step in text.replace("\n", ";").split(";") if step.strip()]
    pictures: list[Array] = []
    check_flag_output(arguments, "picture", PICTURE)
    if is_live(arguments):
        if arguments.model or arguments.heightmap or arguments.blocks or arguments.set:
            raise RosRlError(
                "A live graph has its own settings and table. Leave out --model, --heightmap, --blocks and --set."
            )
        refuse_flags(arguments, "config seed robot", "on a live graph, which has its own settings")
        answer = _say_live(arguments, steps, pictures)
    else:
        answer = _say_here(arguments, settings, steps, pictures)
    if arguments.picture and pictures:
        write_atomically(arguments.picture, encode_png(pictures[-1]))
    show(arguments, asdict(answer), answer.text)
    return 1 if answer.refusal else 0


def _say_live(arguments: Namespace, steps: list[str], pictures: "list[Array]") -> "CommandResult":
    def prepare(node: Any) -> "Callable[[], CommandResult]":
        from ros_rl.nodes.tools.command_client import CommandClient

        speaker = CommandClient(node, pictures.append)
        return lambda: speaker.say(steps, progress)

    return run_tool("say", Settings(), address_of(arguments), prepare)


def _say_here(arguments: Namespace, settings: Settings, steps: list[str], pictures: "list[Array]") -> "CommandResult":
    from ros_rl.core.records import CommandResult
    from ros_rl.language.executor import InstructionExecutor
    from ros_rl.language.grounding import Grounder, Grounding
    from ros_rl.language.picture import grounding_picture
    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.store.heightmap_file import read_heightmap
    from ros_rl.tasks import make_task
    from ros_rl.training.loop import scene_seed

    def note(step: int, grounding: Grounding) -> None:
        pictures[:] = [grounding_picture(grounding)]
        if not grounding.refusal and not arguments.heightmap:
            progress(f"Step {step + 1}: {grounding.answer}")

    if arguments.heightmap:
        if len(steps) != 1:
            raise RosRlError("A heightmap shows the table before one step only. Give one.")
        note(0, grounding := Grounder(settings).ground(steps[0], read_heightmap(arguments.heightmap)))
        return CommandResult(grounding.answer, grounding.refusal)
    cell = simulated_cell(World(settings))
    cell.reset(make_task(settings).request(scene_seed("eval", settings.run.seed, 0), 0))
    return InstructionExecutor(settings, cell).follow(steps, note)


def train_language(arguments: Namespace) -> None:
    """train the grounding model on simulated tables, or go on from one with your own runs"""
    from ros_rl.language import training
    from ros_rl.language.captions import read_captions
    from ros_rl.language.grounding import MAX_CHARACTERS, load_model
    from ros_rl.language.held_out_templates import NOT_COMMANDS, PATTERNS
    from ros_rl.language.model import FORMAT
    from ros_rl.store.sources import opened_sources, trials_of

    scope = f"{effects.SIMULATOR} -task.name language.* network.device" + f" {effects.SOURCES}" * bool(
        arguments.sources
    )
    settings = settings_of(arguments, {"task.name": SHOWN, "source.rescore": True}, scope)
    usual = training.ONWARD if arguments.sources else training.FROM_SCRATCH
    course = training.TrainingConfig(
        usual.tables if arguments.tables is None else arguments.tables,
        usual.steps if arguments.steps is None else arguments.steps,
    )
    if not (1 <= course.steps <= _MAX_STEPS and 1 <= course.tables <= _MAX_TABLES):
        raise RosRlError(f"Ask for 1 to {_MAX_STEPS:,} steps, and 1 to {_MAX_TABLES:,} tables.")
    if (arguments.captions and len(arguments.sources) != 1) or (arguments.model and not arguments.sources):
        raise RosRlError("--model needs --from. So does --captions, with the one run whose actions it numbers.")
    check_model_output(arguments, FORMAT)
    if arguments.sources:
        captions = read_captions(arguments.captions, MAX_CHARACTERS) if arguments.captions else {}
        with opened_sources(arguments.sources, settings, progress) as sources:
            start, trials = load_model(settings.language.model), trials_of(sources)
            model, moves = training.train_on(settings, start, trials, captions, course, progress)
    else:
        model, moves = training.train_from_scratch(settings, course, PATTERNS + NOT_COMMANDS, progress), 0
    keep_a_copy(arguments.out)
    write_atomically(arguments.out, model.to_bytes(arguments.command))
    text = f"{arguments.out}: {len(model.numbers)} words" + f", and {moves} of your moves" * bool(moves)
    show(arguments, {"words": len(model.numbers), "moves": moves}, f"{text}. Use it with `ros-rl say --model`.")


def teach(arguments: Namespace) -> None:
    """show a task by clicking grasps and places in a page"""
    from ros_rl.imitation.click_teleop import ClickTeleopPolicy, PageSupervisor
    from ros_rl.store.run_writer import RunWriter
    from ros_rl.training.auto_reset import with_reset
    from ros_rl.training.loop import TrialLoop

    by_hand = {"reset.by": "operator"} if is_live(arguments) and not arguments.sim else {}
    scope = f"{effects.LIVE if is_live(arguments) else effects.SIMULATOR} {effects.RUN} task.* run.trials run.seed"
    settings = settings_of(arguments, {"task.name": SHOWN, "run.trials": 2, **by_hand}, scope)
    settings = settings.updated({"run.mode": "eval", "run.policy": SHOWN, "run.actions": 0})

    def lesson(cell: "Workcell", watch: Callable[[], None]) -> tuple[int, int]:
        with ClickTeleopPolicy(arguments.port, watch) as page, RunWriter(settings, arguments.command) as run:
            progress(f"Open {page.address}")
            supervisor = PageSupervisor(page)
            for trial in TrialLoop(
                settings, with_reset(cell, settings, supervisor), page, run, None, supervisor
            ).trials():
                progress(trial)
                page.announce(trial)
            position = run.position()
        return position.finished_trials, position.finished_actions

    def prepare(node: Any) -> Callable[[], tuple[int, int]]:
        from ros_rl.nodes.tools.command_client import borrowed_cell

        cell, watch = borrowed_cell(node)
        return lambda: lesson(cell, watch)

    if is_live(arguments):
        trials, actions = run_tool("teach", settings, address_of(arguments), prepare)
    else:
        from ros_rl.sim.devices import simulated_cell
        from ros_rl.sim.world import World

        trials, actions = lesson(simulated_cell(World(settings)), lambda: None)
    command = f"ros-rl imitate {shlex.quote(settings.run.folder)} --task {settings.task.name} --out FILE"
    text = f"{settings.run.folder}: {trials} demonstrations, {actions} actions. Make a policy with `{command}`."
    show(arguments, {"trials": trials, "actions": actions}, text)


def imitate(arguments: Namespace) -> None:
    """make a policy from one or two demonstrations, with no training"""
    from ros_rl.imitation.examples import FORMAT
    from ros_rl.imitation.from_trials import examples_from

    settings = settings_of(arguments, {"run.mode": "eval"}, f"{effects.SOURCES} network.device learner.masks")
    check_model_output(arguments, FORMAT)
    examples = examples_from(arguments.sources, arguments.show, arguments.policies or [], settings, progress)
    keep_a_copy(arguments.out)
    write_atomically(arguments.out, data := examples.to_bytes(arguments.command))
    tasks, count = [each.task for each in examples.checkpoints], len(examples.all)
    text = (
        f"{arguments.out}: {count} actions, seen by the policies for {', '.join(tasks)}: {len(data) / 1e6:.1f} MB. "
        f"Try it with `ros-rl eval --task {examples.task} --policy {shlex.quote(str(arguments.out))}`."
    )
    show(arguments, {"actions": count, "policies": tasks, "bytes": len(data)}, text)
