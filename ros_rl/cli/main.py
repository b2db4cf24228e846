"""The command line's grammar, and how its errors are shown."""

import argparse
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ros_rl import __version__
from ros_rl.cli import bags, cell, foresight, frames, graph, learning, networks, runs, skills, sweeps, teaching
from ros_rl.core.cell_settings import ROBOTS
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.heap import keep_freed_memory
from ros_rl.core.learning_settings import NETWORKS, TASKS

_TASK = f"{', '.join(TASKS)}, or your own as module:Class"
_NETWORK = f"{', '.join(NETWORKS)} (default: {NETWORKS[0]})"
_ENV = "a Gymnasium environment in place of a task, such as CartPole-v1 or ros_rl/PushToGoal-v0"
_POLICY = "a run folder, a checkpoint, random or heuristic (default: the bundled policy)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RosRlError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def main(words: Sequence[str] | None = None) -> int:
    # Small networks gain little from more threads, and several runs often share the cores.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    keep_freed_memory()
    words = list(sys.argv[1:] if words is None else words)
    parser, names = _parser()
    try:
        if words and not words[0].startswith("-") and words[0] not in names:
            raise unknown_name("command", words[0], names)
        # argparse would take -1e-4 for a flag.
        arguments = parser.parse_args([f"{float(w):.12f}" if re.fullmatch(r"-\d+\.?\d*e-\d+", w) else w for w in words])
        arguments.command = shlex.join(["ros-rl", *words])
        return int(arguments.handler(arguments) or 0)
    except RosRlError as error:
        print(f"ros-rl: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ros-rl: Interrupted. What was logged is kept, and the same command resumes a run.", file=sys.stderr)
        return 130


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = _Parser(prog="ros-rl", description="An arm that teaches itself to push, grasp and place.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str, handler: Callable[..., int | None], json: bool = True, within: Any = commands
    ) -> Callable[..., object]:
        sub: argparse.ArgumentParser = within.add_parser(
            name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False
        )
        sub.set_defaults(handler=handler)
        if json:
            sub.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        return sub.add_argument

    def group(name: str, about: str) -> Any:
        return commands.add_parser(name, help=about, description=about).add_subparsers(metavar="WHAT", required=True)

    def reading_options(add: Callable[..., object]) -> None:
        add("--remap", nargs="+", action="extend", metavar="FROM:=TO", help="renames a bag's topics")
        add("--calibration", metavar="FILE", help="the camera's pose, in place of what the bag says")

    def bag_options(add: Callable[..., object]) -> None:
        add("bag", type=Path, metavar="BAG", help="a bag's folder, or one file of it")
        settings_options(add)
        reading_options(add)

    def file_options(add: Callable[..., object]) -> None:
        add("--config", "--cell", type=Path, metavar="FILE", help="a settings or cell file, like config/ur5.yaml")
        add("--set", action="append", default=[], metavar="NAME=VALUE", help="one setting; may be repeated")

    def settings_options(add: Callable[..., object], task_required: bool = False) -> None:
        add("--task", required=task_required, help=_TASK + ("" if task_required else " (default: stack)"))
        add("--device", help="cpu, cuda or cuda:N (default: CUDA where there is one)")
        file_options(add)

    def simulation_options(add: Callable[..., object]) -> None:
        settings_options(add)
        add("--seed", metavar="S", help="seeds the scenes, the weights and exploration (default: 0)")
        add("--robot", help=f"{', '.join(ROBOTS)} (default: ur5)")

    def worker_options(add: Callable[..., object], what: str) -> None:
        add("--workers", metavar="N", help=f"{what} side by side (default: 1)")
        add("--ray", metavar="ADDRESS", help="run them on this Ray cluster: HOST:PORT, or auto")

    def live_options(add: Callable[..., object], cell_file: bool = True) -> None:
        if cell_file:
            file_options(add)
        add("--sim", action="store_true", help="the graph was launched with sim:=true")
        add("--domain", default="", metavar="N", help="its DDS domain (default: ROS_DOMAIN_ID, or 77 with --sim)")
        add("--namespace", default="", metavar="NS", help="its namespace (default: none, or /sim with --sim)")

    def any_cell_options(add: Callable[..., object]) -> None:
        add("--seed", metavar="S", help="in simulation: seeds the scenes (default: 0)")
        add("--robot", help=f"{', '.join(ROBOTS)} (default: ur5)")
        add("--live", action="store_true", help="use a running graph, instead of a simulator in this process")
        live_options(add)

    def board_options(add: Callable[..., object], camera: bool = True) -> None:
        add("--square", type=float, default=0.025, metavar="M", help="the edge of the board's squares (default: 0.025)")
        if camera:
            add("--camera", default="camera", metavar="SECTION", help="camera (default), camera2, camera3 or camera4")
            live_options(add)

    add = command("demo", graph.demo)
    add("--out", type=Path, metavar="RUN", help="the run folder (default: a new one in runs/)")

    add = command("launch", graph.launch, json=False)
    add("file", help="such as sim.launch.xml")
    add("arguments", nargs="*", default=[], metavar="name:=value", help="the launch file's arguments")

    add = command("train", learning.train)
    simulation_options(add)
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
    add(
        "--from",
        dest="sources",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="bags and runs to learn from first",
    )
    add("--demos", type=Path, nargs="+", default=[], metavar="PATH", help="bags and runs whose successes to favour")
    add("--rescore", action="store_const", const=True, help="work their rewards out anew, for this task and settings")
    add("--reproject", action="store_const", const=True, help="make the bags' heightmaps anew from their frames")
    worker_options(add, "simulators that act")
    reading_options(add)

    add = command("eval", learning.evaluate)
    simulation_options(add)
    add("--trials", metavar="N", help="(default: 100)")
    add("--env", metavar="ID", help=_ENV)
    add("--policy", metavar="P", help=_POLICY)
    add("--scene", dest="scenes", nargs="+", action="extend", metavar="FILE", help="VPG scenes to clear, in turn")
    add("--learn", dest="mode", action="store_const", const="adapt", help="learn within each trial, then forget it")
    worker_options(add, "trials to play")

    add = command("sweep", sweeps.sweep)
    settings_options(add)
    add("--out", dest="folder", metavar="DIR", required=True, help="the folder for the runs")
    add("--seeds", nargs="+", default=["0"], metavar="S", help="to train with (default: 0)")
    add("--vary", nargs="+", action="append", default=[], metavar=("NAME", "VALUE"), help="may be repeated")
    add("--actions", metavar="N", help="to train each run for (default: 2000)")
    add("--trials", metavar="N", help="to evaluate each run on (default: 100)")
    add("--eval-seed", dest="seed", metavar="S", help="seeds those trials, which are the same for all (default: 0)")
    add("--policy", metavar="P", help="a run folder, a checkpoint or bundled[:TASK] to start from (default: scratch)")
    add("--robot", help=f"{', '.join(ROBOTS)} (default: ur5)")
    worker_options(add, "runs to train")

    add = command("report", runs.report)
    add("runs", type=Path, nargs="+", metavar="RUN", help="run folders")
    add("--out", type=Path, metavar="HTML", help="where to write the page (default: report.html, in RUN if it is one)")
    add(
        "--show", type=int, nargs="+", default=[], metavar="TRIAL", help="the trials to step through (default: a dozen)"
    )
    add("--follow", action="store_true", help="keep the page up with a live run, until Ctrl-C")

    add = command("export", runs.export)
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("--bag", type=Path, metavar="DIR", help="a new rosbag2 of its whole log")
    add("--csv", type=Path, metavar="FILE", help="one row for each action")
    add("--tensorboard", type=Path, metavar="DIR", help="completion, successes, reward and loss")
    add("--follow", action="store_true", help="keep the last two up with a live run, until Ctrl-C")

    add = command("correct", runs.correct)
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("action", type=int, metavar="N", help="the action's number")
    add("verdict", help="success, failure or discard")
    add("--name", default="", help="in a hub's run, the name of the cell")

    uses = group("bag", "look into a bag")
    add = command("inspect", bags.inspect, within=uses)
    bag_options(add)
    add = command("preview", bags.preview, within=uses)
    bag_options(add)
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for the pictures and heightmaps")
    add("--policy", metavar="P", help=_POLICY)
    add("--every", type=float, default=1.0, metavar="S", help="seconds from one frame to the next (default: 1)")

    kinds = group("import", "make a run of what other software recorded")
    add = command("bag", bags.import_bag, within=kinds)
    bag_options(add)
    add("--out", dest="folder", metavar="RUN", required=True, help="the new run folder")
    add = command("good-robot", bags.import_good_robot, within=kinds)
    add("log", type=Path, metavar="DIR", help="the folder that holds transitions/")
    add("--out", dest="folder", metavar="RUN", required=True, help="the new run folder")
    add("--task", help=f"{_TASK} (default: as the log says)")
    file_options(add)

    add = command("say", teaching.say)
    add("steps", nargs="+", metavar="STEP", help="such as 'put the red block on the green one'")
    add("--model", metavar="FILE", help="of `language train`, or random (default: the bundled one)")
    add("--picture", type=Path, metavar="PNG", help="draw what was understood")
    add("--heightmap", type=Path, metavar="NPZ", help="only say what one step means on this table")
    add("--blocks", metavar="LIST", help="in simulation: such as 'red, blue arch' (default: red, green, blue, yellow)")
    any_cell_options(add)

    add = command("train", teaching.train_language, within=group("language", "the model that understands commands"))
    add(
        "--out", type=Path, metavar="FILE", required=True, help="the .safetensors file to write; an earlier one is kept"
    )
    add(
        "--from",
        dest="sources",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="go on, with your runs and bags",
    )
    add("--captions", type=Path, metavar="CSV", help="your own words for the moves of one run: action, command")
    add("--model", metavar="FILE", help="with --from: the model to go on from (default: the bundled one)")
    add("--steps", type=int, metavar="N", help="updates (default: 6000, or 600 with --from)")
    add("--tables", type=int, metavar="N", help="simulated tables (default: 2400, or 200 with --from)")
    add("--seed", metavar="S", help="(default: 0)")
    settings_options(add)

    add = command("teach", teaching.teach)
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder for the demonstrations")
    add("--task", help=f"{_TASK} (default: shown, which is whatever you show)")
    add("--trials", metavar="N", help="end when the run holds this many (default: 2)")
    add("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: a free one)")
    any_cell_options(add)

    add = command("imitate", teaching.imitate)
    add("sources", type=Path, nargs="+", metavar="PATH", help="runs and bags that show the task")
    add("--out", type=Path, metavar="FILE", required=True, help="the policy to write; an earlier one is kept")
    add(
        "--show",
        type=int,
        nargs="+",
        default=[],
        metavar="TRIAL",
        help="the trials to imitate (default: the first two)",
    )
    add("--with", dest="policies", nargs="+", metavar="P", help="whose embeddings (default: the other building tasks')")
    settings_options(add, task_required=True)
    reading_options(add)

    uses = group("skill", "closed-loop skills, their master and their planner")
    add = command("run", skills.run, within=uses)
    add("name", help=skills.NAMES)
    add("--trials", metavar="N", help="in simulation (default: 100)")
    add("--out", dest="folder", metavar="RUN", help="in simulation: a run folder to log them in")
    add("--goal", type=float, nargs="+", default=[], metavar="M", help="on a live graph: x and y, and z for reach")
    any_cell_options(add)
    add = command("plan", skills.plan, within=uses)
    add("--graph", default="bundled", metavar="FILE", help="a skill graph in YAML (default: that of fetch)")
    add("--have", nargs="+", action="extend", default=[], metavar="FACT", help="repeat a fact to have several")
    add("--want", nargs="+", action="extend", default=[], metavar="FACT", help="(default: the graph's goal)")
    add = command("record", skills.record, within=uses)
    add(
        "--out", type=Path, metavar="FILE", required=True, help="the .safetensors file to write; an earlier one is kept"
    )
    add("--episodes", type=int, default=200, metavar="N", help="(default: 200)")
    add("--views", type=int, default=2, metavar="N", help="camera poses in each (default: 2)")
    add("--from", dest="sources", type=Path, nargs="+", default=[], metavar="BAG", help="bags, instead of scripts")
    add("--skill", default="", metavar="NAME", help="the one that the bags show (default: as skills/active says)")
    simulation_options(add)
    reading_options(add)
    for name, handler in (("clone", skills.clone), ("locate", skills.locate), ("search", skills.search)):
        add = command(name, handler, within=uses)
        add("demonstrations", type=Path, metavar="FILE", help="of `skill record`")
        if name == "clone":
            add("--out", type=Path, metavar="FILE", required=True, help="the file to write; an earlier one is kept")
            add("--flat", action="store_true", help="one policy for the whole task, which is told no skill")
        else:
            add("--test", type=Path, metavar="FILE", required=True, help="demonstrations from the other sensor")
        if name == "search":
            add("--rounds", type=int, default=40, metavar="N", help="pipelines to try (default: 40)")
        add("--seed", metavar="S", help="(default: 0)")
        file_options(add)

    uses = group("foresight", "predicting what the table will do")
    add = command("record", foresight.record, within=uses)
    add("kind", choices=foresight.KINDS)
    add("--out", dest="folder", metavar="RUN", required=True, help="the run folder")
    add("--episodes", type=int, default=200, metavar="N", help="end when it holds this many (default: 200)")
    simulation_options(add)
    add = command("train", foresight.train, within=uses)
    add("--out", type=Path, metavar="FILE", required=True, help="the file to write; an earlier one is kept")
    add("--from", dest="sources", type=Path, nargs="+", default=[], metavar="PATH", help="runs and bags")
    add("--start", metavar="FILE", help="a predictor to go on from, or bundled (default: scratch)")
    add("--partly", action="store_true", help="load what fits of it, and say what did not")
    add("--actions", dest="with_actions", action="store_true", help="show it an environment's actions too")
    add("--rgb", action="store_true", help="generate clips in colour")
    add("--seed", metavar="S", help="(default: 0)")
    file_options(add)
    reading_options(add)
    add = command("preview", foresight.preview, within=uses)
    add("heightmap", type=Path, metavar="NPZ", help="from `ros-rl heightmap`")
    add("--push", type=float, nargs=3, metavar=("X", "Y", "YAW"), required=True, help="its start in metres; degrees")
    add("--out", type=Path, metavar="PNG", required=True, help="the picture to write")
    file_options(add)
    add = command("batch", foresight.batch, within=uses)
    add("sources", type=Path, nargs="+", metavar="PATH", help="runs and bags")
    add("--out", type=Path, metavar="PNG", required=True, help="the picture to write")
    add("--chains", type=int, default=6, metavar="N", help="(default: 6)")
    add("--env", metavar="ID", help="whose steps they are, if lookahead.augment is to move its actions and goals")
    add("--seed", metavar="S", help="(default: 0)")
    file_options(add)
    reading_options(add)

    add = command("heightmap", frames.heightmap)
    add("--color", type=Path, metavar="PNG", help="colour, aligned with the depth")
    add("--depth", type=Path, metavar="PNG", required=True, help="16-bit depth")
    add("--depth-scale", type=float, metavar="M", required=True, help="metres in one step of depth")
    add("--intrinsics", type=Path, metavar="FILE", required=True, help="a 3 x 3 matrix or a ROS camera YAML")
    add("--pose", type=Path, metavar="FILE", required=True, help="camera to base: 4 x 4, or an easy_handeye2 file")
    add("--workspace", type=float, nargs=6, metavar=("X0", "X1", "Y0", "Y1", "Z0", "Z1"), required=True, help="metres")
    add("--resolution", type=float, metavar="M", default=0.002, help="the edge of a cell (default: 0.002)")
    add("--background", type=Path, metavar="DEPTH_PNG", help="depth of the empty table, to be subtracted")
    add("--out", type=Path, metavar="NPZ", required=True, help="the heightmap file to write")

    add = command("infer", frames.infer)
    add("heightmap", type=Path, metavar="NPZ", help="from `ros-rl heightmap`")
    settings_options(add, task_required=True)
    add("--policy", metavar="P", help=_POLICY)
    add("--holding", action="store_true", help="the gripper has an object, so choose where to place it")
    add("--picture", type=Path, metavar="PNG", help="also draw the values")

    add = command("network", networks.network)
    add("network", nargs="?", help=_NETWORK)
    add("--policy", metavar="P", help="instead, the network of a run folder, a checkpoint or bundled")
    settings_options(add)

    add = command("convert", networks.convert)
    add("snapshot", type=Path, metavar="PTH", help="such as snapshot.reinforcement.pth")
    add("--out", type=Path, metavar="FILE", required=True, help="the .safetensors file to write")
    settings_options(add, task_required=True)

    live_options(command("doctor", cell.doctor))

    add = command("operate", cell.operate)
    add("order", help=", ".join(cell.ORDERS))
    add("--action", type=int, default=-1, metavar="N", help="for the last three: its number (default: the latest)")
    live_options(add, cell_file=False)

    add = command("board", cell.board)
    add("--out", type=Path, metavar="PDF", required=True, help="the file to write")
    board_options(add, camera=False)

    add = command("calibrate", cell.calibrate)
    add("--out", type=Path, metavar="FILE", required=True, help="the pose file to write; an earlier one is kept")
    add("--by-hand", action="store_true", help="you guide the arm, and it is sent nothing")
    add("--poses", type=int, default=15, metavar="N", help="(default: 15)")
    add("--most-residual", type=float, default=0.003, metavar="M", help="a worse result is refused (default: 0.003)")
    board_options(add)

    add = command("hover", cell.hover)
    add("--height", type=float, default=0.02, metavar="M", help="over the board (default: 0.02)")
    board_options(add)

    add = command("background", cell.background)
    add("--out", type=Path, metavar="NPZ", required=True, help="the heightmap file to write; an earlier one is kept")
    live_options(add)

    command("settings", learning.settings_reference, json=False)

    add = command("bench", learning.bench)
    add("name", help=", ".join(learning.BENCHMARKS))
    add("--retrain", action="store_true", help=f"for {', '.join(learning.RETRAINED)}: train the models anew first")
    return parser, list(commands.choices)
