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
    from ros_rl.core.protocols import Cell
    from ros_rl.core.records import Answer

_MOST_STEPS, _MOST_TABLES = 1_000_000, 100_000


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


def _say_live(arguments: Namespace, steps: list[str], pictures: "list[Array]") -> "Answer":
    def prepare(node: Any) -> "Callable[[], Answer]":
        from ros_rl.nodes.tools.speaker import Speaker

        speaker = Speaker(node, pictures.append)
        return lambda: speaker.say(steps, progress)

    return run_tool("say", Settings(), address_of(arguments), prepare)


def _say_here(arguments: Namespace, settings: Settings, steps: list[str], pictures: "list[Array]") -> "Answer":
    from ros_rl.affordance.language.grounding import Grounder, Grounding
    from ros_rl.affordance.language.picture import grounding_picture
    from ros_rl.core.records import Answer
    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.store.heightmap_file import read_heightmap
    from ros_rl.tasks import make_task
    from ros_rl.training.commands import Commander
    from ros_rl.training.loop import scene_seed

    def note(step: int, grounding: Grounding) -> None:
        pictures[:] = [grounding_picture(grounding)]
        if not grounding.refusal and not arguments.heightmap:
            progress(f"Step {step + 1}: {grounding.answer}")

    if arguments.heightmap:
        if len(steps) != 1:
            raise RosRlError("A heightmap shows the table before one step only. Give one.")
        note(0, grounding := Grounder(settings).ground(steps[0], read_heightmap(arguments.heightmap)))
        return Answer(grounding.answer, grounding.refusal)
    cell = simulated_cell(World(settings))
    cell.reset(make_task(settings).request(scene_seed("eval", settings.run.seed, 0), 0))
    return Commander(settings, cell).follow(steps, note)


def train_language(arguments: Namespace) -> None:
    """train the grounding model on simulated tables, or go on from one with your own runs"""
    from ros_rl.affordance.language.grounding import MAX_CHARACTERS, load_model
    from ros_rl.affordance.language.model import FORMAT
    from ros_rl.bench.phrasings import NOT_COMMANDS, PATTERNS
    from ros_rl.store.captions import read_captions
    from ros_rl.store.sources import opened_sources, trials_of
    from ros_rl.training import language

    scope = f"{effects.SIMULATOR} -task.name language.* network.device" + f" {effects.SOURCES}" * bool(
        arguments.sources
    )
    settings = settings_of(arguments, {"task.name": SHOWN, "source.rescore": True}, scope)
    usual = language.ONWARD if arguments.sources else language.FROM_SCRATCH
    course = language.Course(
        usual.tables if arguments.tables is None else arguments.tables,
        usual.steps if arguments.steps is None else arguments.steps,
    )
    if not (1 <= course.steps <= _MOST_STEPS and 1 <= course.tables <= _MOST_TABLES):
        raise RosRlError(f"Ask for 1 to {_MOST_STEPS:,} steps, and 1 to {_MOST_TABLES:,} tables.")
    if (arguments.captions and len(arguments.sources) != 1) or (arguments.model and not arguments.sources):
        raise RosRlError("--model needs --from. So does --captions, with the one run whose actions it numbers.")
    check_model_output(arguments, FORMAT)
    if arguments.sources:
        captions = read_captions(arguments.captions, MAX_CHARACTERS) if arguments.captions else {}
        with opened_sources(arguments.sources, settings, progress) as sources:
            start, trials = load_model(settings.language.model), trials_of(sources)
            model, moves = language.train_on(settings, start, trials, captions, course, progress)
    else:
        model, moves = language.train_from_scratch(settings, course, PATTERNS + NOT_COMMANDS, progress), 0
    keep_a_copy(arguments.out)
    write_atomically(arguments.out, model.to_bytes(arguments.command))
    text = f"{arguments.out}: {len(model.numbers)} words" + f", and {moves} of your moves" * bool(moves)
    show(arguments, {"words": len(model.numbers), "moves": moves}, f"{text}. Use it with `ros-rl say --model`.")


def teach(arguments: Namespace) -> None:
    """show a task by clicking grasps and places in a page"""
    from ros_rl.reports.lectern import Lectern
    from ros_rl.store.run_writer import RunWriter
    from ros_rl.training.loop import TrialLoop

    by_hand = {"reset.by": "operator"} if is_live(arguments) and not arguments.sim else {}
    scope = f"{effects.LIVE if is_live(arguments) else effects.SIMULATOR} {effects.RUN} task.* run.trials run.seed"
    settings = settings_of(arguments, {"task.name": SHOWN, "run.trials": 2, **by_hand}, scope)
    settings = settings.updated({"run.mode": "eval", "run.policy": SHOWN, "run.actions": 0})

    def lesson(cell: "Cell", watch: Callable[[], None]) -> tuple[int, int]:
        def after_trial(trial: object) -> None:
            progress(trial)
            page.announce(trial)

        with Lectern(arguments.port, watch) as page, RunWriter(settings, arguments.command) as run:
            progress(f"Open {page.address}")
            position = TrialLoop(
                settings,
                cell,
                page,
                run,
                after_trial=after_trial,
                on_disturbance=lambda error: page.confirm(str(error)),
                ask_operator=page.confirm,
            ).run()
        return position.finished_trials, position.finished_actions

    def prepare(node: Any) -> Callable[[], tuple[int, int]]:
        from ros_rl.nodes.tools.speaker import borrowed_cell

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
    from ros_rl.affordance.imitation.examples import FORMAT
    from ros_rl.training.demonstrations import examples_from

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
