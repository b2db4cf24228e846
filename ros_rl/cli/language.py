"""The commands for natural-language instructions: `say`, `language show` and `language train`."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.output_checks import check_flag_output, check_model_output
from ros_rl.cli.parser import check_count, refuse_flags
from ros_rl.cli.settings import command_settings, graph_address, is_live
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import back_up_file, write_atomically
from ros_rl.core.learning_settings import FREEFORM_TASK
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import run_tool

if TYPE_CHECKING:
    from ros_rl.core.arrays import Array
    from ros_rl.core.heightmap import Heightmap
    from ros_rl.core.protocols import Workcell
    from ros_rl.core.records import CommandResult

_MAX_LISTED = 8
_MAX_TRAINING_STEPS = 1_000_000
_MAX_TABLES = 100_000


def say(arguments: Namespace) -> int:
    """Move objects by commands in English.

    It uses its own simulator, or a running ROS graph with --live or --sim. The exit status is 1 if the command is
    refused or fails.
    """
    from ros_rl.perception.pictures import encode_png
    from ros_rl.store.outputs import PICTURE

    if arguments.heightmap:
        scope = f"language.* run.seed {effects.GRASPS} -run.policy"
    else:
        scope = f"{effects.SIMULATOR} language.*"
    settings = command_settings(arguments, {"task.name": FREEFORM_TASK, "run.mode": "eval"}, f"{scope} gripper.*_gap_m")
    steps = [step.strip() for text in arguments.steps for step in text.replace("\n", ";").split(";") if step.strip()]
    pictures: list[Array] = []
    check_flag_output(arguments, "picture", PICTURE)
    if is_live(arguments):
        if arguments.model or arguments.heightmap or arguments.blocks or arguments.set:
            raise RosRlError(
                "A running graph has its own settings and scene. Leave out --model, --heightmap, --blocks and --set."
            )
        refuse_flags(arguments, "config seed robot names scenes", "on a running graph, which has its own settings")
        result = _say_on_graph(arguments, steps, pictures)
    else:
        result = _say_in_process(arguments, settings, steps, pictures)
    if arguments.picture and pictures:
        write_atomically(arguments.picture, encode_png(pictures[-1]))
    print_result(arguments, asdict(result), result.text)
    return 1 if result.refusal else 0


def _say_on_graph(arguments: Namespace, steps: list[str], pictures: "list[Array]") -> "CommandResult":
    def prepare(node: Any) -> "Callable[[], CommandResult]":
        from ros_rl.nodes.tools.command_client import CommandClient

        client = CommandClient(node, pictures.append)
        return lambda: client.say(steps, print_progress)

    return run_tool("say", Settings(), graph_address(arguments), prepare)


def _say_in_process(
    arguments: Namespace, settings: Settings, steps: list[str], pictures: "list[Array]"
) -> "CommandResult":
    from ros_rl.core.records import CommandResult
    from ros_rl.language.executor import InstructionExecutor, preview
    from ros_rl.language.interpreter import Interpreter
    from ros_rl.language.picture import Grounding, grounding_picture
    from ros_rl.store.heightmap_file import read_heightmap

    def on_grounding(step: int, grounding: Grounding) -> None:
        pictures[:] = [grounding_picture(grounding)]
        if not grounding.refusal and not arguments.heightmap:
            print_progress(f"Step {step + 1}: {grounding.answer}")

    if arguments.heightmap:
        if len(steps) != 1:
            raise RosRlError(f"--heightmap shows the scene before one step, but there are {len(steps)}. Give one.")
        grounding = preview(settings, steps, read_heightmap(arguments.heightmap), Interpreter(settings))
        on_grounding(0, grounding)
        return CommandResult(grounding.answer, grounding.refusal)
    return InstructionExecutor(settings, _simulated_table(settings)).follow(steps, on_grounding)


def _simulated_table(settings: Settings) -> "Workcell":
    from ros_rl.learning.seeds import scene_seed
    from ros_rl.sim.devices import simulated_cell
    from ros_rl.sim.world import World
    from ros_rl.tasks import make_task

    cell = simulated_cell(World(settings))
    cell.reset(make_task(settings).request(scene_seed("eval", settings.run.seed, 0), 0))
    return cell


def show(arguments: Namespace) -> None:
    """Name an object by showing it to the camera once, so that commands can refer to it.

    Put it on the table by itself, or give a point on it with --at. Showing it again, on another face, adds a view.
    """
    import numpy as np

    from ros_rl.arrangement.objects import object_at, objects_in
    from ros_rl.language.names import FORMAT, NamedObjects, normalized_name
    from ros_rl.store.heightmap_file import read_heightmap

    if bool(arguments.heightmap) + bool(arguments.scenes) + is_live(arguments) != 1:
        raise RosRlError("The object must be shown in one way. Give one of --heightmap, --scene, --live and --sim.")
    settings = command_settings(arguments, {"task.name": FREEFORM_TASK}, effects.SIMULATOR * bool(arguments.scenes))
    name = normalized_name(arguments.name)
    if not np.isfinite(arguments.at or 0).all():
        raise RosRlError(f"--at is {arguments.at}. Give the x and y of a point on the object, in metres.")
    check_model_output(arguments, FORMAT)
    named = (
        NamedObjects.read(arguments.out) if arguments.out.exists() and arguments.out.stat().st_size else NamedObjects()
    )

    def prepare(node: Any) -> "Callable[[], Heightmap]":
        from ros_rl.nodes.tools.command_client import connect_workcell

        return connect_workcell(node)[0].observe

    if is_live(arguments):
        heightmap = run_tool("show", settings, graph_address(arguments), prepare)
    else:
        heightmap = read_heightmap(arguments.heightmap) if arguments.heightmap else _simulated_table(settings).observe()
    objects = objects_in(heightmap)
    if not arguments.at and len(objects) != 1:
        found = "".join(f"; a {each.describe()}" for each in objects[:_MAX_LISTED])
        raise RosRlError(
            f"{len(objects)} objects are in view{found}. Show one by itself, or give a point on it with --at."
        )
    shown = object_at(objects, np.array(arguments.at)) if arguments.at else objects[0]
    named = named.with_view(name, shown)
    back_up_file(arguments.out)
    write_atomically(arguments.out, named.to_bytes())
    names = list(dict.fromkeys(named.names))
    text = f"'{name}' is the {shown.describe()}. {arguments.out} now holds: {', '.join(names)}."
    print_result(arguments, {"name": name, "views": named.names.count(name), "names": names}, text)


def train(arguments: Namespace) -> None:
    """Train the colour and shape words on simulated scenes, or fine-tune them on your own runs."""
    from ros_rl.language import training
    from ros_rl.language.captions import read_captions
    from ros_rl.language.interpreter import MAX_CHARACTERS
    from ros_rl.language.model import FORMAT, load_model
    from ros_rl.store.sources import iter_trials, open_sources

    scope = f"{effects.SIMULATOR} -task.name language.model language.viewpoint_deg network.device"
    if arguments.sources:
        scope += f" {effects.SOURCES}"
    settings = command_settings(arguments, {"task.name": FREEFORM_TASK, "source.rescore": True}, scope)
    default = training.FINE_TUNING if arguments.sources else training.FROM_SCRATCH
    config = training.TrainingConfig(
        default.tables if arguments.tables is None else arguments.tables,
        default.steps if arguments.steps is None else arguments.steps,
    )
    check_count("--steps", config.steps, 1, _MAX_TRAINING_STEPS)
    check_count("--tables", config.tables, 1, _MAX_TABLES)
    if arguments.model and not arguments.sources:
        raise RosRlError("--model is the model to fine-tune, so it needs --from. Name the runs, or leave it out.")
    if arguments.captions and len(arguments.sources) != 1:
        raise RosRlError("--captions refers to the action numbers of one run. Name exactly that run with --from.")
    check_model_output(arguments, FORMAT)
    if arguments.sources:
        captions = read_captions(arguments.captions, MAX_CHARACTERS) if arguments.captions else {}
        with open_sources(arguments.sources, settings, print_progress) as sources:
            initial_model = load_model(settings.language.model)
            model, moves = training.fine_tune(
                settings, initial_model, iter_trials(sources), captions, config, print_progress
            )
    else:
        model, moves = training.train_from_scratch(settings, config, print_progress), 0
    back_up_file(arguments.out)
    write_atomically(arguments.out, model.to_bytes(arguments.command))
    text = f"{arguments.out}: a vocabulary of {len(model.vocabulary)} words"
    if moves:
        text += f", fine-tuned on {moves} of your moves"
    print_result(
        arguments, {"words": len(model.vocabulary), "moves": moves}, f"{text}. Use it with `ros-rl say --model`."
    )
