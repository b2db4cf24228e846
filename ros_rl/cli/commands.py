"""Declares every command and its flags.

A command's help is its handler's docstring. The list of commands shows only the first line.
"""

import argparse
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ros_rl import __version__
from ros_rl.cli import (
    bags,
    benchmarks,
    demonstrations,
    foresight,
    frames,
    goals,
    graph,
    init,
    language,
    learning,
    networks,
    options,
    runs,
    skills,
    sweeps,
    workcell,
)
from ros_rl.cli.parser import Parser
from ros_rl.cli.settings import list_settings
from ros_rl.core.learning_settings import NETWORKS

_DESCRIPTION = (
    "Train, evaluate and run reinforcement-learning policies that make a robot arm push, grasp and place, in "
    "simulation or through ROS 2."
)
_EPILOG = "Start with `ros-rl demo`. For a command's flags, run `ros-rl COMMAND --help`."
_NETWORK_HELP = (
    f"the Q-network architecture: {', '.join(NETWORKS)} (default: {NETWORKS[0]}), or your own as module:Class"
)
_OWN_CLASS_HELP = "for weights of a class of your own: that class, as module:Class"
_SCENES_HELP = "scene files (YAML, or VPG's test cases), or folders of them; the trials start from each scene in turn"
_ENV_HELP = "use a Gymnasium environment instead of a task, such as CartPole-v1 or ros_rl/PushToGoal-v0"
_POLICY_HELP = (
    "a run folder, a checkpoint file, bundled:NAME, random, heuristic, antipodal, template, or your own as "
    "module:Class (default: the task's bundled policy)"
)
_INITIAL_POLICY_HELP = (
    "initial weights: a run folder, a checkpoint file or bundled[:TASK]; or your own policy as module:Class "
    "(default: random weights)"
)
_NAMES_HELP = "the objects that you have named with `ros-rl language show`"
_HEIGHTMAP_HELP = "a heightmap file from `ros-rl heightmap`"


@dataclass(frozen=True)
class _CommandGroup:
    """The subcommands of `ros-rl`, or of a group such as `ros-rl skill`."""

    subparsers: Any

    def command(self, name: str, handler: Callable[..., int | None], json: bool = True) -> options.AddArgument:
        """Declare a command, with a --json flag unless `json` is false, and return its `add_argument`."""
        description = inspect.getdoc(handler) or ""
        parser: argparse.ArgumentParser = self.subparsers.add_parser(
            name, help=description.partition("\n")[0], description=description, allow_abbrev=False
        )
        parser.set_defaults(handler=handler)
        if json:
            parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
        return parser.add_argument

    def group(self, name: str, description: str) -> "_CommandGroup":
        """Declare a command that has subcommands, and return their group."""
        parser = self.subparsers.add_parser(name, help=description, description=description)
        return _CommandGroup(parser.add_subparsers(title="commands", metavar="COMMAND", required=True))


def build_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    """Return the argument parser and the names of its subcommands."""
    parser = Parser(prog="ros-rl", description=_DESCRIPTION, epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=__version__)
    commands = _CommandGroup(parser.add_subparsers(title="commands", metavar="COMMAND", required=True))
    for declare in (
        _graph,
        _learning,
        _runs,
        _bags,
        _language,
        _demonstrations,
        _skills,
        _foresight,
        _frames,
        _networks,
        _workcell,
        _others,
    ):
        declare(commands)
    return parser, list(commands.subparsers.choices)


def _graph(commands: _CommandGroup) -> None:
    add = commands.command("demo", graph.demo)
    add("--task", choices=("stack", "clear"), default="stack", help="stack cubes, or empty a tote (default: stack)")
    add("--out", type=Path, metavar="RUN", help="the run folder to log to (default: a new one in runs/)")
    options.view_option(add)

    add = commands.command("launch", graph.launch, json=False)
    add("file", help="the launch file, such as sim.launch.xml")
    add("arguments", nargs="*", default=[], metavar="name:=value", help="the launch file's arguments")


def _learning(commands: _CommandGroup) -> None:
    add = commands.command("train", learning.train)
    options.simulation_options(add)
    add(
        "--actions",
        metavar="N",
        help="train until the run has taken this many actions, not counting imported ones (default: 2000; 0 with "
        "--from; with --env, the number tuned for that environment)",
    )
    add("--env", metavar="ID", help=_ENV_HELP)
    add("--algorithm", help="with --env: dqn, ppo or lookahead (default: ppo)")
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder for the log and the checkpoints")
    add("--policy", metavar="P", help=_INITIAL_POLICY_HELP)
    add("--network", help=f"{_NETWORK_HELP}; or grasp, which is the default with --objects or a tote")
    options.sources_option(add, "bags and run folders to learn from offline, before acting")
    add(
        "--demos",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="bags and run folders of demonstrations, whose successful actions are replayed more often",
    )
    add(
        "--rescore",
        action="store_const",
        const=True,
        help="recompute the rewards of the imported actions, for this task and these settings",
    )
    add("--reproject", action="store_const", const=True, help="recompute a bag's heightmaps from its camera frames")
    add("--scene", dest="scenes", nargs="+", action="extend", metavar="FILE", help=_SCENES_HELP)
    options.goal_option(add)
    options.object_options(add)
    options.view_option(add)
    options.worker_options(add, "simulators to run")
    options.bag_reading_options(add)

    add = commands.command("eval", learning.evaluate)
    options.simulation_options(add)
    add("--trials", metavar="N", help="the number of trials, or episodes (default: 100)")
    add("--env", metavar="ID", help=_ENV_HELP)
    add("--policy", metavar="P", help=_POLICY_HELP)
    add("--scene", dest="scenes", nargs="+", action="extend", metavar="FILE", help=_SCENES_HELP)
    options.goal_option(add)
    options.object_options(add)
    add(
        "--learn",
        dest="mode",
        action="store_const",
        const="adapt",
        help="keep learning during each trial, and restore the weights after it",
    )
    add("--network", help=_OWN_CLASS_HELP)
    add("--out", dest="folder", metavar="RUN", help="keep the evaluation as a run in this new folder")
    options.view_option(add)
    options.worker_options(add, "trials to run")

    add = commands.command("pretrain", learning.pretrain)
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for the labelled grasps and the checkpoints")
    add("--heaps", type=int, default=3000, metavar="N", help="heaps to label, with 58 grasps each (default: 3000)")
    add("--workers", type=int, default=1, metavar="N", help="how many simulators to run in parallel (default: 1)")
    add("--suction", action="store_true", help="pretrain for a suction cup, instead of parallel jaws")

    add = commands.command("sweep", sweeps.sweep)
    options.settings_options(add)
    add("--out", dest="folder", metavar="DIR", required=True, help="the folder that will hold all the runs")
    add("--seeds", nargs="+", default=["0"], metavar="S", help="the training seeds (default: 0)")
    add(
        "--vary",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="a setting and the values to try; repeat the flag to vary several",
    )
    add("--actions", metavar="N", help="training actions for each run (default: 2000)")
    add("--trials", metavar="N", help="evaluation trials for each run (default: 100)")
    add("--eval-seed", dest="seed", metavar="S", help="the seed of the evaluation, the same for all runs (default: 0)")
    add("--policy", metavar="P", help=_INITIAL_POLICY_HELP)
    options.robot_option(add)
    options.worker_options(add, "runs to train")


def _runs(commands: _CommandGroup) -> None:
    add = commands.command("report", runs.report)
    add("runs", type=Path, nargs="+", metavar="RUN", help="one or more run folders")
    add("--out", type=Path, metavar="HTML", help="the page to write (default: report.html; for one run, in its folder)")
    add(
        "--show",
        type=int,
        nargs="+",
        default=[],
        metavar="TRIAL",
        help="the numbers of the trials to show action by action (default: a dozen of them)",
    )
    add("--follow", action="store_true", help="keep updating the page as the run goes on, until Ctrl-C")
    add("--task", help="for the Q-maps of a run of your own task: that task, as module:Class")
    add("--network", help=_OWN_CLASS_HELP)

    add = commands.command("video", runs.video)
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("trial", type=int, metavar="TRIAL", help="the trial's number, as the report shows it")
    add("--out", type=Path, metavar="FILE", required=True, help="the .gif or .mp4 file to write")
    add("--task", help="for a run of your own task: that task, as module:Class")

    add = commands.command("export", runs.export)
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("--bag", type=Path, metavar="DIR", help="write the whole log as a new rosbag2")
    add("--csv", type=Path, metavar="FILE", help="write a table with one row for each action")
    add("--lerobot", type=Path, metavar="DIR", help="write a new LeRobot v3 dataset, with an episode for each trial")
    add("--tensorboard", type=Path, metavar="DIR", help="write completion, successes, reward and loss as scalars")
    add("--follow", action="store_true", help="keep updating --csv and --tensorboard as the run goes on, until Ctrl-C")

    add = commands.command("correct", runs.correct)
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("action", type=int, metavar="N", help="the action's number, as the report shows it")
    add("verdict", help="the new label: success, failure or discard")
    add("--name", default="", help="in a run that several workcells share, the name of the one that took the action")


def _bags(commands: _CommandGroup) -> None:
    group = commands.group("bag", "Inspect a ROS bag, or preview a policy on its camera frames.")
    add = group.command("inspect", bags.inspect)
    options.bag_options(add)

    add = group.command("preview", bags.preview)
    options.bag_options(add)
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for the pictures and heightmaps")
    add("--policy", metavar="P", help=_POLICY_HELP)
    add(
        "--every",
        type=float,
        default=1.0,
        metavar="S",
        help="seconds between the frames used, or 0 for all (default: 1)",
    )

    group = commands.group("import", "Convert other software's recordings into a run folder.")
    add = group.command("bag", bags.import_bag)
    options.bag_options(add)
    add("--out", dest="folder", metavar="RUN", required=True, help="the new run folder")

    add = group.command("good-robot", bags.import_good_robot)
    add("log", type=Path, metavar="DIR", help="the log folder, which contains transitions/")
    add("--out", dest="folder", metavar="RUN", required=True, help="the new run folder")
    add("--task", help=f"{options.TASK_HELP} (default: the one in the log)")
    options.config_options(add)


def _language(commands: _CommandGroup) -> None:
    add = commands.command("say", language.say)
    add("steps", nargs="+", metavar="STEP", help="a command in English, such as 'put the red block on the green one'")
    add(
        "--model",
        metavar="FILE",
        help="a model from `ros-rl language train`, or random for a baseline (default: the bundled model)",
    )
    add("--picture", type=Path, metavar="PNG", help="save a picture of the objects and the place that were understood")
    add("--heightmap", type=Path, metavar="NPZ", help="interpret one step on this heightmap file, and move nothing")
    add("--names", metavar="FILE", help=_NAMES_HELP)
    add("--scene", dest="scenes", metavar="FILE", help="simulate the objects of this scene file")
    add(
        "--blocks",
        metavar="LIST",
        help="the simulated blocks, such as 'red, blue arch' (default: red, green, blue and yellow cubes)",
    )
    options.simulated_or_live_options(add)

    group = commands.group("language", "Teach `ros-rl say` your own objects and words.")
    add = group.command("show", language.show)
    add("name", metavar="NAME", help="what commands will call the object, such as 'marker' or 'tennis ball'")
    add(
        "--out",
        type=Path,
        metavar="FILE",
        required=True,
        help="the file of named objects (.safetensors) to add it to; it is first copied to FILE.1, FILE.2 and so on",
    )
    add("--heightmap", type=Path, metavar="NPZ", help="a heightmap file that shows the object")
    add("--scene", dest="scenes", metavar="FILE", help="a scene file with the object, for the simulator to render")
    add("--at", type=float, nargs=2, metavar=("X", "Y"), help="a point on the object in metres, if others are in view")
    add("--live", action="store_true", help="take the heightmap from a real arm's running ROS graph")
    options.live_options(add)

    add = group.command("train", language.train)
    options.backed_up_output_option(add, "the model (.safetensors)")
    options.sources_option(add, "run folders and bags to fine-tune on, instead of training from scratch")
    add(
        "--captions",
        type=Path,
        metavar="CSV",
        help="with one run in --from: your own commands for its moves, in the columns action and command",
    )
    add("--model", metavar="FILE", help="with --from: the model to fine-tune (default: the bundled model)")
    add("--steps", type=int, metavar="N", help="the number of gradient steps (default: 6000, or 600 with --from)")
    add("--tables", type=int, metavar="N", help="the number of simulated scenes (default: 2400, or 200 with --from)")
    options.seed_option(add)
    options.settings_options(add)


def _demonstrations(commands: _CommandGroup) -> None:
    add = commands.command("teach", demonstrations.teach)
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder for the demonstrations")
    add("--task", help=f"{options.TASK_HELP} (default: shown, a free-form task with no success check)")
    add("--trials", metavar="N", help="stop when the run holds this many demonstrations (default: 2)")
    add("--port", type=int, default=0, metavar="N", help="the page's port on 127.0.0.1 (default: any free port)")
    options.simulated_or_live_options(add)

    add = commands.command("imitate", demonstrations.imitate)
    add("sources", type=Path, nargs="+", metavar="PATH", help="run folders and bags that demonstrate the task")
    options.backed_up_output_option(add, "the policy (.safetensors)")
    add(
        "--show",
        type=int,
        nargs="+",
        default=[],
        metavar="TRIAL",
        help="the numbers of the trials to imitate (default: the first two that finish the task)",
    )
    add(
        "--with",
        dest="policies",
        nargs="+",
        metavar="P",
        help="the policies whose embeddings are matched (default: the bundled ones of the other building tasks)",
    )
    options.settings_options(add, task_required=True)
    options.bag_reading_options(add)


def _skills(commands: _CommandGroup) -> None:
    group = commands.group("skill", "Run, record, train and sequence closed-loop skills.")
    add = group.command("run", skills.run)
    add("name", help=skills.NAMES_HELP)
    add("--trials", metavar="N", help="in simulation: the number of trials (default: 100)")
    add("--out", dest="folder", metavar="RUN", help="in simulation: a run folder to log the trials to")
    add(
        "--goal",
        type=float,
        nargs="+",
        default=[],
        metavar="M",
        help="with --live or --sim: the goal in metres, as X Y; as X Y Z for reach; or as X Y GOAL_X GOAL_Y RADIANS "
        "for push-object",
    )
    add(
        "--objects",
        nargs="+",
        action="extend",
        metavar="PATH",
        help="in simulation: the files or folders from which pick-object and push-object draw (default: generated)",
    )
    options.simulated_or_live_options(add)

    add = group.command("plan", skills.plan)
    add(
        "--graph",
        default="bundled",
        metavar="FILE",
        help="a YAML file of skills with their preconditions and effects (default: the one that fetch uses)",
    )
    add(
        "--have",
        nargs="+",
        action="extend",
        default=[],
        metavar="FACT",
        help="the facts that hold at the start, such as cube_on_table; repeat one to have several of it",
    )
    add(
        "--want",
        nargs="+",
        action="extend",
        default=[],
        metavar="FACT",
        help="the facts that must hold at the end (default: the goal in the file)",
    )

    add = group.command("record", skills.record)
    options.backed_up_output_option(add, "the demonstrations (.safetensors)")
    add("--episodes", type=int, default=200, metavar="N", help="the number of episodes (default: 200)")
    add("--views", type=int, default=2, metavar="N", help="camera viewpoints for each episode (default: 2)")
    options.sources_option(add, "read the demonstrations from these bags, instead of simulating them", "BAG")
    add(
        "--skill",
        default="",
        metavar="NAME",
        help="with --from: the skill that the bags show (default: read from the topic skills/active)",
    )
    options.simulation_options(add)
    options.bag_reading_options(add)

    for name, handler in (("clone", skills.clone), ("locate", skills.locate), ("search", skills.search)):
        add = group.command(name, handler)
        add("demonstrations", type=Path, metavar="FILE", help="the training data, from `ros-rl skill record`")
        if name == "clone":
            options.backed_up_output_option(add, "the policy (.safetensors)")
            add("--flat", action="store_true", help="train one policy for the whole task, not divided into skills")
        else:
            add("--test", type=Path, metavar="FILE", required=True, help="the test data, from another depth sensor")
        if name == "search":
            add("--rounds", type=int, default=40, metavar="N", help="augmentation pipelines to try (default: 40)")
        options.seed_option(add)
        options.config_options(add)


def _foresight(commands: _CommandGroup) -> None:
    group = commands.group("foresight", "Record data for, train and preview models that predict future frames.")
    add = group.command("record", foresight.record)
    add("kind", choices=foresight.KINDS, help="bouncing balls, or the arm's pushes, grasps and places")
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder to log to")
    add("--episodes", type=int, default=200, metavar="N", help="stop when the run holds this many (default: 200)")
    options.simulation_options(add)

    add = group.command("train", foresight.train)
    options.backed_up_output_option(add, "the predictor (.safetensors)")
    options.sources_option(add, "run folders and bags to train on (default: generated clips of bouncing shapes)")
    add("--start", metavar="FILE", help="initial weights: a predictor file, or bundled (default: random weights)")
    add("--partly", action="store_true", help="with --start: load only the tensors that fit, and list the others")
    add(
        "--actions",
        dest="with_actions",
        action="store_true",
        help="with an environment's run in --from: condition the predictions on its actions",
    )
    add("--rgb", action="store_true", help="generate the clips in colour")
    options.seed_option(add)
    options.config_options(add)
    options.bag_reading_options(add)

    add = group.command("preview", foresight.preview)
    add("heightmap", type=Path, metavar="NPZ", help=_HEIGHTMAP_HELP)
    add(
        "--push",
        type=float,
        nargs=3,
        metavar=("X", "Y", "YAW"),
        required=True,
        help="the push's start in metres, and its direction in degrees",
    )
    add("--out", type=Path, metavar="PNG", required=True, help="the picture to write")
    options.config_options(add)

    add = group.command("batch", foresight.batch)
    add("sources", type=Path, nargs="+", metavar="PATH", help="run folders and bags to sample from")
    add("--out", type=Path, metavar="PNG", required=True, help="the picture to write")
    add("--chains", dest="sequences", type=int, default=6, metavar="N", help="the sequences to draw (default: 6)")
    add(
        "--env",
        metavar="ID",
        help="the environment that they were recorded in; lookahead.augment needs it to transform actions and goals",
    )
    options.seed_option(add)
    options.config_options(add)
    options.bag_reading_options(add)


def _frames(commands: _CommandGroup) -> None:
    add = commands.command("heightmap", frames.heightmap)
    add("--color", type=Path, metavar="PNG", help="the colour image, aligned with the depth image")
    add(
        "--depth",
        type=Path,
        metavar="FILE",
        required=True,
        help="the depth image: 16-bit PNG, float TIFF, .npy or .npz",
    )
    add("--depth-scale", type=float, metavar="M", help="metres per depth unit, such as 0.001; float depth needs none")
    add(
        "--intrinsics",
        type=Path,
        metavar="FILE",
        required=True,
        help="the camera intrinsics: a 3 x 3 matrix, or a YAML, JSON or XML calibration file",
    )
    add(
        "--pose",
        type=Path,
        metavar="FILE",
        required=True,
        help="the camera extrinsics, as its optical frame's pose in the robot's base frame: a matrix, or a hand-eye "
        "calibration file",
    )
    add(
        "--workspace",
        type=float,
        nargs=6,
        metavar=("X0", "X1", "Y0", "Y1", "Z0", "Z1"),
        required=True,
        help="the workspace's bounds in the base frame, in metres",
    )
    add("--resolution", type=float, metavar="M", default=0.002, help="the pixel size in metres (default: 0.002)")
    add("--background", type=Path, metavar="FILE", help="a depth image of the empty table, to subtract")
    add("--out", type=Path, metavar="NPZ", required=True, help="the heightmap file to write")

    add = commands.command("tote", frames.tote)
    add("heightmap", type=Path, metavar="NPZ", help="the empty tote, from `ros-rl background` or `ros-rl heightmap`")

    add = commands.command("infer", frames.infer)
    add("heightmap", type=Path, metavar="NPZ", help=_HEIGHTMAP_HELP)
    options.settings_options(add, task_required=True)
    add("--policy", metavar="P", help=_POLICY_HELP)
    options.goal_option(add, simulated=False)
    add("--holding", action="store_true", help="the gripper holds an object, so choose where to place it")
    add("--picture", type=Path, metavar="PNG", help="also save a picture of the Q-values")

    add = commands.command("grasps", frames.grasps)
    add("heightmap", type=Path, metavar="NPZ", help=_HEIGHTMAP_HELP)
    add("--top", type=int, default=5, metavar="N", help="how many grasps at the most, up to 100 (default: 5)")
    add("--mask", type=Path, metavar="PNG", help="grasp only what is not black in this image of the heightmap's size")
    add("--describe", metavar="TEXT", help="grasp only what these words describe, such as 'the leftmost red block'")
    add("--names", metavar="FILE", help=_NAMES_HELP)
    add("--policy", metavar="P", help="a run folder or a checkpoint of the grasp network, or antipodal")
    options.gripper_option(add)
    options.config_options(add)


def _networks(commands: _CommandGroup) -> None:
    add = commands.command("network", networks.network)
    add("network", nargs="?", help=_NETWORK_HELP)
    add("--policy", metavar="P", help="instead, use the network of a run folder, a checkpoint file or bundled")
    options.settings_options(add)

    add = commands.command("convert", networks.convert)
    add("snapshot", type=Path, metavar="PTH", help="the PyTorch weights, such as snapshot.reinforcement.pth")
    add("--out", type=Path, metavar="FILE", required=True, help="the checkpoint (.safetensors) to write")
    options.settings_options(add, task_required=True)


def _workcell(commands: _CommandGroup) -> None:
    add = commands.command("init", init.init)
    add("--out", type=Path, metavar="FILE", required=True, help="the cell file to write")
    options.urdf_options(add)
    add("--live", action="store_true", help="read the URDF, the topics and the actions from a running driver")
    options.live_options(add)

    options.live_options(commands.command("doctor", workcell.doctor))

    add = commands.command("operate", workcell.operate)
    add("order", help=f"what to do: {', '.join(workcell.ORDERS)}")
    add(
        "--action",
        type=int,
        default=-1,
        metavar="N",
        help="with success, failure or discard: the number of the action to relabel (default: the latest)",
    )
    options.live_options(add, with_config=False)

    add = commands.command("board", workcell.board)
    add("--out", type=Path, metavar="PDF", required=True, help="the file to write")
    options.board_options(add, with_camera=False)

    add = commands.command("calibrate", workcell.calibrate)
    options.backed_up_output_option(add, "the camera's pose file")
    add("--by-hand", action="store_true", help="guide the arm to each pose yourself; it is sent no commands")
    add("--poses", type=int, default=15, metavar="N", help="the number of arm poses to use (default: 15)")
    add(
        "--most-residual",
        dest="max_residual_m",
        type=float,
        default=0.003,
        metavar="M",
        help="refuse a result whose residual is larger than this, in metres (default: 0.003)",
    )
    options.board_options(add)

    add = commands.command("hover", workcell.hover)
    add("--height", type=float, default=0.02, metavar="M", help="the height above the board, in metres (default: 0.02)")
    options.board_options(add)

    add = commands.command("goal", goals.goal)
    options.backed_up_output_option(add, "the heightmap file", "NPZ")
    add(
        "--from", dest="source", type=Path, metavar="PATH", help="take the last frame of this run folder or bag instead"
    )
    add(
        "--trial",
        type=int,
        metavar="N",
        help="with a run or its bag: the trial whose last frame to take (default: the last)",
    )
    options.live_options(add)
    options.bag_reading_options(add)

    add = commands.command("background", workcell.background)
    options.backed_up_output_option(add, "the heightmap file", "NPZ")
    options.live_options(add)


def _others(commands: _CommandGroup) -> None:
    commands.command("settings", list_settings, json=False)

    add = commands.command("bench", benchmarks.bench)
    add("name", help=f"the benchmark: {', '.join(benchmarks.BENCHMARKS)}")
    add("--retrain", action="store_true", help=f"for {', '.join(benchmarks.RETRAINED)}: retrain the models first")
    add("--objects", metavar="SET", help="for names and objects: a folder of meshes, in place of generated objects")
