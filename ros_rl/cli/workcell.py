"""Commands that commission and operate a live cell."""

import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ros_rl.cli import effects
from ros_rl.cli.output import progress, show
from ros_rl.cli.outputs import check_flag_output
from ros_rl.cli.settings import address_of, settings_of
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.files import keep_a_copy, write_atomically
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import run_tool

_VERDICTS = ("success", "failure", "discard")
ORDERS = ("status", "enable", "disable", "start", "pause", "stop", "park", "grip", "release", *_VERDICTS)
_BACKGROUND_FRAMES = 9
_MAX_POSES = 200


def doctor(arguments: Namespace) -> int:
    """say what is ready in a live cell and what is not, without moving the arm"""

    def prepare(node: Any) -> Callable[[], list[Any]]:
        from ros_rl.nodes.tools.doctor import Doctor

        progress("Listening to the cell. Whatever is absent is waited for a few seconds.")
        findings = Doctor(node).findings()
        return lambda: list(findings)

    findings = run_tool("doctor", settings_of(arguments, {}, effects.LIVE), address_of(arguments), prepare)
    unready, width = sum(not each.ready for each in findings), max(len(each.name) for each in findings)
    lines = [f"{'ok' if each.ready else 'NOT READY':9}  {each.name:{width}}  {each.message}" for each in findings]
    lines.append(f"{unready} of {len(findings)} checks are not ready." if unready else "The cell is ready.")
    show(arguments, {"ready": not unready, "checks": [asdict(each) for each in findings]}, "\n".join(lines))
    return 1 if unready else 0


def operate(arguments: Namespace) -> None:
    """show the cell's state, enable the arm, start or pause the run, or correct an outcome"""
    if arguments.order not in ORDERS:
        raise unknown_name("order", arguments.order, ORDERS)
    if not -1 <= arguments.action < 2**63:
        raise RosRlError(f"There is no action {arguments.action}. They are numbered from 0.")
    if arguments.action >= 0 and arguments.order not in _VERDICTS:
        raise RosRlError(f"--action has no effect on '{arguments.order}'. Use it with {', '.join(_VERDICTS)}.")
    if arguments.order == "status":
        _show_status(arguments)
        return

    def prepare(node: Any) -> Callable[[], str]:
        from ros_rl.nodes.tools.operator import Operator

        return lambda: Operator(node).order(arguments.order, arguments.action)

    answer = run_tool("operate", Settings(), address_of(arguments), prepare)
    show(arguments, {"answer": answer}, answer)


def _show_status(arguments: Namespace) -> None:
    def prepare(node: Any) -> Callable[[], Any]:
        from ros_rl.nodes.tools.status import StatusListener

        return StatusListener(node).status

    status = run_tool("operate", Settings(), address_of(arguments), prepare)
    show(arguments, asdict(status), str(status))


def board(arguments: Namespace) -> None:
    """write the calibration board as a PDF"""
    from ros_rl.commissioning.printing import board_pdf
    from ros_rl.perception.board import Board
    from ros_rl.store.outputs import PDF

    check_flag_output(arguments, "out", PDF)
    write_atomically(arguments.out, board_pdf(Board(arguments.square)))
    text = f"{arguments.out}: print it at 100 %, glue it to something flat, and measure a square for --square."
    show(arguments, {"square": arguments.square}, text)


def calibrate(arguments: Namespace) -> None:
    """find a camera's pose from views of the board; this moves the arm unless it is guided by hand"""
    from ros_rl.commissioning import hand_eye, posing
    from ros_rl.perception.board import Board
    from ros_rl.store.outputs import POSE
    from ros_rl.store.pose_files import Mount, write_mount

    settings, pattern, count = settings_of(arguments, {}, effects.LIVE), Board(arguments.square), arguments.poses
    camera = _camera(arguments, settings)
    if not hand_eye.MIN_POSES <= count <= _MAX_POSES:
        raise RosRlError(f"--poses is {count}. Ask for {hand_eye.MIN_POSES} to {_MAX_POSES}.")
    if not 0 < arguments.most_residual <= 0.05:
        raise RosRlError(f"--most-residual is {arguments.most_residual:g}. Give it in metres, up to 0.05.")
    check_flag_output(arguments, "out", POSE)

    def prepare(node: Any) -> Callable[[], tuple[list[hand_eye.Sample], str]]:
        from ros_rl.nodes.tools.calibration_rig import RosCalibrationRig

        stand = RosCalibrationRig(node, camera, calibrated=False)

        def gather() -> tuple[list[hand_eye.Sample], str]:
            if arguments.by_hand:
                return posing.gather_by_hand(stand, pattern, count, progress), stand.camera.optical_frame
            stand.color()  # a silent camera is found before anything moves
            if camera.on_wrist:
                stand.operator.order("park")
            samples = posing.gather_by_arm(stand, settings, pattern, camera.on_wrist, count, progress)
            return samples, stand.camera.optical_frame

        return gather

    samples, optical_frame = run_tool("calibrate", settings, address_of(arguments), prepare)
    found = hand_eye.calibrate(samples, camera.on_wrist, arguments.most_residual)
    summary = f"{found.poses} poses, residual {found.residual_m * 1000:.2f} mm ({found.residual_px:.2f} px)"
    mount = Mount(found.parent_from_camera, camera.on_wrist, camera_frame=optical_frame)
    comment = f"ros-rl calibrate, {time.strftime('%Y-%m-%d')}: {summary}"
    write_mount(arguments.out, mount, settings.workspace.frame, settings.robot.flange_frame, comment)
    figures = {"poses": found.poses, "residual": found.residual_m, "residual_px": found.residual_px}
    text = f"{arguments.out}: {summary}. Name it as {camera.key}.pose in the cell file, and launch again."
    show(arguments, figures | {"pose": found.parent_from_camera.tolist()}, text)


def hover(arguments: Namespace) -> None:
    """check the calibration: take the fingertips over the middle of the board, which lies on the table"""
    from ros_rl.perception.board import Board

    settings, pattern = settings_of(arguments, {}, effects.LIVE), Board(arguments.square)
    camera = _camera(arguments, settings)
    if not 0.005 <= arguments.height <= 0.2:
        raise RosRlError(f"--height is {arguments.height:g}. Give it in metres, from 0.005 to 0.2.")

    def prepare(node: Any) -> Callable[[], tuple[Any, float]]:
        from ros_rl.nodes.tools.calibration_rig import RosCalibrationRig

        stand = RosCalibrationRig(node, camera, calibrated=True)
        return lambda: stand.hover(pattern, arguments.height)

    (x_m, y_m, z_m), apart_m = run_tool("hover", settings, address_of(arguments), prepare)
    text = (
        f"The fingertips should now be {arguments.height * 1000:g} mm over the board's middle, which is at "
        f"({x_m:.4f}, {y_m:.4f}, {z_m:.4f}) m. Measure how far off they are.\n"
        f"Depth and the board's size differ by {apart_m * 1000:.1f} mm on where it is."
    )
    show(arguments, {"x": x_m, "y": y_m, "z": z_m, "depth_error": apart_m}, text)


def background(arguments: Namespace) -> None:
    """capture the empty table, with the arm parked"""
    from ros_rl.commissioning.table import empty_table
    from ros_rl.core.heightmap import Heightmap
    from ros_rl.perception.fusion import fuse
    from ros_rl.store.heightmap_file import write_heightmap
    from ros_rl.store.outputs import HEIGHTMAP

    settings = settings_of(arguments, {}, effects.LIVE)
    check_flag_output(arguments, "out", HEIGHTMAP)

    def prepare(node: Any) -> Callable[[], list[Heightmap]]:
        from ros_rl.nodes.camera import Cameras
        from ros_rl.nodes.tools.parked import ParkedCheck

        cameras, parked = Cameras(node), ParkedCheck(node)

        def capture() -> list[Heightmap]:
            parked.require()
            heightmaps = []
            for _ in range(_BACKGROUND_FRAMES):
                heightmaps.append(fuse(cameras.capture(), settings).heightmap)
                parked.require()  # A run may be under way.
            return heightmaps

        return capture

    table = empty_table(run_tool("background", settings, address_of(arguments), prepare))
    keep_a_copy(arguments.out)
    write_heightmap(arguments.out, table)
    seen = float((table.height_m >= 0).mean())
    text = (
        f"{arguments.out}: {seen:.0%} seen, up to {table.top_m * 1000:.0f} mm high; all of that will count as table. "
        "Name it as camera.background in the cell file, and launch again."
    )
    show(arguments, {"seen": seen, "top": table.top_m}, text)


def _camera(arguments: Namespace, settings: Settings) -> CameraConfig:
    cameras = {camera.key: camera for camera in settings.cameras}
    if arguments.camera not in cameras:
        raise unknown_name("camera of this cell", arguments.camera, cameras)
    return cameras[arguments.camera]
