"""The command `goal`, which makes the goal of the task `arrange`."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.output_checks import check_flag_output
from ros_rl.cli.settings import command_settings, graph_address
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import back_up_file
from ros_rl.core.settings import Settings

if TYPE_CHECKING:
    from ros_rl.core.heightmap import Heightmap


def goal(arguments: Namespace) -> None:
    """Capture the arrangement on the table, as the goal of the task `arrange`.

    Park the arm first. With --from, the goal is the last frame of a demonstration instead.
    """
    from ros_rl.arrangement.goals import check_goal, parts_of
    from ros_rl.arrangement.segmentation import surface_of
    from ros_rl.store.heightmap_file import write_heightmap
    from ros_rl.store.outputs import HEIGHTMAP

    if arguments.trial is not None and not arguments.source:
        raise RosRlError("--trial names a trial of a demonstration. Give its run folder or bag with --from.")
    if arguments.source and (arguments.sim or arguments.domain or arguments.namespace):
        raise RosRlError(
            "--from reads a recording, and needs no running graph. Leave --sim, --domain and --namespace out."
        )
    settings = command_settings(arguments, {}, effects.BAG if arguments.source else effects.LIVE)
    check_flag_output(arguments, "out", HEIGHTMAP)
    heightmap = _last_frame(arguments, settings) if arguments.source else _capture(arguments, settings)
    check_goal(heightmap, replace(settings, workspace=heightmap.workspace), "The picture")
    back_up_file(arguments.out)
    write_heightmap(arguments.out, heightmap)
    parts = [part.describe() for part in parts_of(surface_of(heightmap))]
    text = "\n".join([f"Wrote {arguments.out}. From above, it shows:", *(f"  {part}" for part in parts)])
    print_result(arguments, {"goal": str(arguments.out), "parts": parts}, text)


def _capture(arguments: Namespace, settings: Settings) -> "Heightmap":
    from ros_rl.nodes.tools import run_tool

    def prepare(node: Any) -> Callable[[], "Heightmap"]:
        from ros_rl.nodes.remote import RemoteWorkcell
        from ros_rl.nodes.tools.parked import ParkedCheck

        cell, parked_check = RemoteWorkcell(node, lambda: None), ParkedCheck(node)

        def capture() -> "Heightmap":
            parked_check.require()
            heightmap = cell.observe()  # The heightmap node's own, with its background and its corrections.
            parked_check.require()
            return heightmap

        return capture

    return run_tool("goal", settings, graph_address(arguments), prepare)


def _last_frame(arguments: Namespace, settings: Settings) -> "Heightmap":
    from ros_rl.arrangement.demonstrations import last_frame

    return last_frame(arguments.source, arguments.trial, settings, print_progress)
