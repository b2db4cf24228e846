"""Every command and its flags. A command's help is its handler's docstring."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ros_rl import __version__
from ros_rl.cli import (
    bags,
    benchmarks,
    foresight,
    frames,
    graph,
    learning,
    networks,
    options,
    reference,
    runs,
    skills,
    sweeps,
    teaching,
    workcell,
)
from ros_rl.cli.parser import Parser
from ros_rl.core.learning_settings import NETWORKS
from ros_rl.core.robot_settings import ROBOTS

_NETWORK = f"{', '.join(NETWORKS)} (default: {NETWORKS[0]})"
_SCENES = "scene files (YAML, or VPG's) or folders of them, to clear in turn"
_ENV = "a Gymnasium environment in place of a task, such as CartPole-v1 or ros_rl/PushToGoal-v0"
_POLICY = "a run folder, a checkpoint, random or heuristic (default: the bundled policy)"


@dataclass(frozen=True)
class _Commands:
    """Of `ros-rl`, or of a group such as `ros-rl skill`."""

    subparsers: Any

    def command(self, name: str, handler: Callable[..., int | None], json: bool = True) -> options.Add:
        parser: argparse.ArgumentParser = self.subparsers.add_parser(
            name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False
        )
        parser.set_defaults(handler=handler)
        if json:
            parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        return parser.add_argument

    def group(self, name: str, about: str) -> "_Commands":
        parser = self.subparsers.add_parser(name, help=about, description=about)
        return _Commands(parser.add_subparsers(metavar="WHAT", required=True))


def build_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    """And the commands' names."""
    parser = Parser(prog="ros-rl", description="An arm that teaches itself to push, grasp and place.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = _Commands(parser.add_subparsers(title="commands", metavar="COMMAND", required=True))
    subjects = _graph, _learning, _runs, _bags, _teaching, _skills, _foresight, _frames, _networks, _cell, _others
    for declare in subjects:
        declare(commands)
    return parser, list(commands.subparsers.choices)


def _graph(commands: _Commands) -> None:
    add = commands.command("demo", graph.demo)
    add("--out", type=Path, metavar="RUN", help="the run folder (default: a new one in runs/)")

    add = commands.command("launch", graph.launch, json=False)
    add("file", help="such as sim.launch.xml")
    add("arguments", nargs="*", default=[], metavar="name:=value", help="the launch file's arguments")


def _learning(commands: _Commands) -> None:
    add = commands.command("train", learning.train)
    options.simulation_options(add)
    add(
        "--actions",
        metavar="N",
        help="train until the run holds this many of its own (default: 2000; 0 with --from; with --env, as tuned)",
    )
    add("--env", metavar="ID", help=_ENV)
    add("--algorithm", help="with --env: dqn, ppo or lookahead (default: ppo)")
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder")
    add("--policy", metavar="P", help="a run folder, a checkpoint or bundled[:TASK] to start from (default: scratch)")
    add("--network", help=_NETWORK)
    options.sources_option(add, "bags and runs to learn from first")
    add("--demos", type=Path, nargs="+", default=[], metavar="PATH", help="bags and runs whose successes to favour")
    add("--rescore", action="store_const", const=True, help="work their rewards out anew, for this task and settings")
    add("--reproject", action="store_const", const=True, help="make the bags' heightmaps anew from their frames")
    add("--scene", dest="scenes", nargs="+", action="extend", metavar="FILE", help=_SCENES)
    options.worker_options(add, "simulators that act")
    options.reading_options(add)

    add = commands.command("eval", learning.evaluate)
    options.simulation_options(add)
    add("--trials", metavar="N", help="(default: 100)")
    add("--env", metavar="ID", help=_ENV)
    add("--policy", metavar="P", help=_POLICY)
    add("--scene", dest="scenes", nargs="+", action="extend", metavar="FILE", help=_SCENES)
    add("--learn", dest="mode", action="store_const", const="adapt", help="learn within each trial, then forget it")
    options.worker_options(add, "trials to play")

    add = commands.command("sweep", sweeps.sweep)
    options.settings_options(add)
    add("--out", dest="folder", metavar="DIR", required=True, help="the folder for the runs")
    add("--seeds", nargs="+", default=["0"], metavar="S", help="to train with (default: 0)")
    add("--vary", nargs="+", action="append", default=[], metavar=("NAME", "VALUE"), help="may be repeated")
    add("--actions", metavar="N", help="to train each run for (default: 2000)")
    add("--trials", metavar="N", help="to evaluate each run on (default: 100)")
    add("--eval-seed", dest="seed", metavar="S", help="seeds those trials, which are the same for all (default: 0)")
    add("--policy", metavar="P", help="a run folder, a checkpoint or bundled[:TASK] to start from (default: scratch)")
    add("--robot", help=f"{', '.join(ROBOTS)} (default: ur5)")
    options.worker_options(add, "runs to train")


def _runs(commands: _Commands) -> None:
    add = commands.command("report", runs.report)
    add("runs", type=Path, nargs="+", metavar="RUN", help="run folders")
    add("--out", type=Path, metavar="HTML", help="where to write the page (default: report.html, in RUN if it is one)")
    add(
        "--show", type=int, nargs="+", default=[], metavar="TRIAL", help="the trials to step through (default: a dozen)"
    )
    add("--follow", action="store_true", help="keep the page up with a live run, until Ctrl-C")

    add = commands.command("export", runs.export)
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("--bag", type=Path, metavar="DIR", help="a new rosbag2 of its whole log")
    add("--csv", type=Path, metavar="FILE", help="one row for each action")
    add("--tensorboard", type=Path, metavar="DIR", help="completion, successes, reward and loss")
    add("--follow", action="store_true", help="keep the last two up with a live run, until Ctrl-C")

    add = commands.command("correct", runs.correct)
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("action", type=int, metavar="N", help="the action's number")
    add("verdict", help="success, failure or discard")
    add("--name", default="", help="in a hub's run, the name of the cell")


def _bags(commands: _Commands) -> None:
    uses = commands.group("bag", "look into a bag")
    add = uses.command("inspect", bags.inspect)
    options.bag_options(add)
    add = uses.command("preview", bags.preview)
    options.bag_options(add)
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for the pictures and heightmaps")
    add("--policy", metavar="P", help=_POLICY)
    add("--every", type=float, default=1.0, metavar="S", help="seconds from one frame to the next (default: 1)")

    kinds = commands.group("import", "make a run of what other software recorded")
    add = kinds.command("bag", bags.import_bag)
    options.bag_options(add)
    add("--out", dest="folder", metavar="RUN", required=True, help="the new run folder")
    add = kinds.command("good-robot", bags.import_good_robot)
    add("log", type=Path, metavar="DIR", help="the folder that holds transitions/")
    add("--out", dest="folder", metavar="RUN", required=True, help="the new run folder")
    add("--task", help=f"{options.TASK} (default: as the log says)")
    options.file_options(add)


def _teaching(commands: _Commands) -> None:
    add = commands.command("say", teaching.say)
    add("steps", nargs="+", metavar="STEP", help="such as 'put the red block on the green one'")
    add("--model", metavar="FILE", help="of `language train`, or random (default: the bundled one)")
    add("--picture", type=Path, metavar="PNG", help="draw what was understood")
    add("--heightmap", type=Path, metavar="NPZ", help="only say what one step means on this table")
    add("--blocks", metavar="LIST", help="in simulation: such as 'red, blue arch' (default: red, green, blue, yellow)")
    options.any_cell_options(add)

    add = commands.group("language", "the model that understands commands").command("train", teaching.train_language)
    options.kept_out_option(add, "the .safetensors file")
    options.sources_option(add, "go on, with your runs and bags")
    add("--captions", type=Path, metavar="CSV", help="your own words for the moves of one run: action, command")
    add("--model", metavar="FILE", help="with --from: the model to go on from (default: the bundled one)")
    add("--steps", type=int, metavar="N", help="updates (default: 6000, or 600 with --from)")
    add("--tables", type=int, metavar="N", help="simulated tables (default: 2400, or 200 with --from)")
    add("--seed", metavar="S", help="(default: 0)")
    options.settings_options(add)

    add = commands.command("teach", teaching.teach)
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder for the demonstrations")
    add("--task", help=f"{options.TASK} (default: shown, which is whatever you show)")
    add("--trials", metavar="N", help="end when the run holds this many (default: 2)")
    add("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: a free one)")
    options.any_cell_options(add)

    add = commands.command("imitate", teaching.imitate)
    add("sources", type=Path, nargs="+", metavar="PATH", help="runs and bags that show the task")
    options.kept_out_option(add, "the policy")
    add(
        "--show",
        type=int,
        nargs="+",
        default=[],
        metavar="TRIAL",
        help="the trials to imitate (default: the first two)",
    )
    add("--with", dest="policies", nargs="+", metavar="P", help="whose embeddings (default: the other building tasks')")
    options.settings_options(add, task_required=True)
    options.reading_options(add)


def _skills(commands: _Commands) -> None:
    uses = commands.group("skill", "closed-loop skills, their master and their planner")
    add = uses.command("run", skills.run)
    add("name", help=skills.NAMES)
    add("--trials", metavar="N", help="in simulation (default: 100)")
    add("--out", dest="folder", metavar="RUN", help="in simulation: a run folder to log them in")
    add("--goal", type=float, nargs="+", default=[], metavar="M", help="on a live graph: x and y, and z for reach")
    options.any_cell_options(add)
    add = uses.command("plan", skills.plan)
    add("--graph", default="bundled", metavar="FILE", help="a skill graph in YAML (default: that of fetch)")
    add("--have", nargs="+", action="extend", default=[], metavar="FACT", help="repeat a fact to have several")
    add("--want", nargs="+", action="extend", default=[], metavar="FACT", help="(default: the graph's goal)")
    add = uses.command("record", skills.record)
    options.kept_out_option(add, "the .safetensors file")
    add("--episodes", type=int, default=200, metavar="N", help="(default: 200)")
    add("--views", type=int, default=2, metavar="N", help="camera poses in each (default: 2)")
    options.sources_option(add, "bags, instead of scripts", "BAG")
    add("--skill", default="", metavar="NAME", help="the one that the bags show (default: as skills/active says)")
    options.simulation_options(add)
    options.reading_options(add)
    for name, handler in (("clone", skills.clone), ("locate", skills.locate), ("search", skills.search)):
        add = uses.command(name, handler)
        add("demonstrations", type=Path, metavar="FILE", help="of `skill record`")
        if name == "clone":
            options.kept_out_option(add, "the file")
            add("--flat", action="store_true", help="one policy for the whole task, which is told no skill")
        else:
            add("--test", type=Path, metavar="FILE", required=True, help="demonstrations from the other sensor")
        if name == "search":
            add("--rounds", type=int, default=40, metavar="N", help="pipelines to try (default: 40)")
        add("--seed", metavar="S", help="(default: 0)")
        options.file_options(add)


def _foresight(commands: _Commands) -> None:
    uses = commands.group("foresight", "predicting what the table will do")
    add = uses.command("record", foresight.record)
    add("kind", choices=foresight.KINDS)
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder")
    add("--episodes", type=int, default=200, metavar="N", help="end when it holds this many (default: 200)")
    options.simulation_options(add)
    add = uses.command("train", foresight.train)
    options.kept_out_option(add, "the file")
    options.sources_option(add, "runs and bags")
    add("--start", metavar="FILE", help="a predictor to go on from, or bundled (default: scratch)")
    add("--partly", action="store_true", help="load what fits of it, and say what did not")
    add("--actions", dest="with_actions", action="store_true", help="show it an environment's actions too")
    add("--rgb", action="store_true", help="generate clips in colour")
    add("--seed", metavar="S", help="(default: 0)")
    options.file_options(add)
    options.reading_options(add)
    add = uses.command("preview", foresight.preview)
    add("heightmap", type=Path, metavar="NPZ", help="from `ros-rl heightmap`")
    add("--push", type=float, nargs=3, metavar=("X", "Y", "YAW"), required=True, help="its start in metres; degrees")
    add("--out", type=Path, metavar="PNG", required=True, help="the picture to write")
    options.file_options(add)
    add = uses.command("batch", foresight.batch)
    add("sources", type=Path, nargs="+", metavar="PATH", help="runs and bags")
    add("--out", type=Path, metavar="PNG", required=True, help="the picture to write")
    add("--chains", type=int, default=6, metavar="N", help="(default: 6)")
    add("--env", metavar="ID", help="whose steps they are, if lookahead.augment is to move its actions and goals")
    add("--seed", metavar="S", help="(default: 0)")
    options.file_options(add)
    options.reading_options(add)


def _frames(commands: _Commands) -> None:
    add = commands.command("heightmap", frames.heightmap)
    add("--color", type=Path, metavar="PNG", help="colour, aligned with the depth")
    add("--depth", type=Path, metavar="FILE", required=True, help="16-bit PNG, float TIFF, .npy or .npz")
    add("--depth-scale", type=float, metavar="M", help="metres in one step of depth; float depth needs none")
    add("--intrinsics", type=Path, metavar="FILE", required=True, help="a 3 x 3 matrix, or YAML, JSON or XML")
    add("--pose", type=Path, metavar="FILE", required=True, help="camera to base: a matrix, or a calibration's file")
    add("--workspace", type=float, nargs=6, metavar=("X0", "X1", "Y0", "Y1", "Z0", "Z1"), required=True, help="metres")
    add("--resolution", type=float, metavar="M", default=0.002, help="the edge of a cell (default: 0.002)")
    add("--background", type=Path, metavar="FILE", help="depth of the empty table, to be subtracted")
    add("--out", type=Path, metavar="NPZ", required=True, help="the heightmap file to write")

    add = commands.command("infer", frames.infer)
    add("heightmap", type=Path, metavar="NPZ", help="from `ros-rl heightmap`")
    options.settings_options(add, task_required=True)
    add("--policy", metavar="P", help=_POLICY)
    add("--holding", action="store_true", help="the gripper has an object, so choose where to place it")
    add("--picture", type=Path, metavar="PNG", help="also draw the values")


def _networks(commands: _Commands) -> None:
    add = commands.command("network", networks.network)
    add("network", nargs="?", help=_NETWORK)
    add("--policy", metavar="P", help="instead, the network of a run folder, a checkpoint or bundled")
    options.settings_options(add)

    add = commands.command("convert", networks.convert)
    add("snapshot", type=Path, metavar="PTH", help="such as snapshot.reinforcement.pth")
    add("--out", type=Path, metavar="FILE", required=True, help="the .safetensors file to write")
    options.settings_options(add, task_required=True)


def _cell(commands: _Commands) -> None:
    options.live_options(commands.command("doctor", workcell.doctor))

    add = commands.command("operate", workcell.operate)
    add("order", help=", ".join(workcell.ORDERS))
    add("--action", type=int, default=-1, metavar="N", help="for the last three: its number (default: the latest)")
    options.live_options(add, cell_file=False)

    add = commands.command("board", workcell.board)
    add("--out", type=Path, metavar="PDF", required=True, help="the file to write")
    options.board_options(add, camera=False)

    add = commands.command("calibrate", workcell.calibrate)
    options.kept_out_option(add, "the pose file")
    add("--by-hand", action="store_true", help="you guide the arm, and it is sent nothing")
    add("--poses", type=int, default=15, metavar="N", help="(default: 15)")
    add("--most-residual", type=float, default=0.003, metavar="M", help="a worse result is refused (default: 0.003)")
    options.board_options(add)

    add = commands.command("hover", workcell.hover)
    add("--height", type=float, default=0.02, metavar="M", help="over the board (default: 0.02)")
    options.board_options(add)

    add = commands.command("background", workcell.background)
    add("--out", type=Path, metavar="NPZ", required=True, help="the heightmap file to write; an earlier one is kept")
    options.live_options(add)


def _others(commands: _Commands) -> None:
    commands.command("settings", reference.settings, json=False)

    add = commands.command("bench", benchmarks.bench)
    add("name", help=", ".join(benchmarks.BENCHMARKS))
    add("--retrain", action="store_true", help=f"for {', '.join(benchmarks.RETRAINED)}: train the models anew first")
