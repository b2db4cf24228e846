"""The commands that commission and operate a workcell through its running ROS graph."""

import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.output_checks import check_flag_output
from ros_rl.cli.parser import check_count
from ros_rl.cli.settings import command_settings, graph_address
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.files import back_up_file, write_atomically
from ros_rl.core.settings import Settings
from ros_rl.nodes.tools import run_tool

_VERDICTS = ("success", "failure", "discard")
ORDERS = ("status", "enable", "disable", "start", "pause", "stop", "park", "grip", "release", *_VERDICTS)
_BACKGROUND_FRAMES = 9  # combined into one heightmap, to suppress depth noise
_MAX_POSES = 200


def doctor(arguments: Namespace) -> int:
    """Check that a running workcell is ready, without moving the arm.

    Each check that fails names its remedy, and makes the exit status 1.
    """

    def prepare(node: Any) -> Callable[[], list[Any]]:
        from ros_rl.nodes.tools.doctor import Doctor

        print_progress("Checking the workcell. Each missing topic or server is awaited for a few seconds.")
        checks = Doctor(node).check_readiness()
        return lambda: list(checks)

    checks = run_tool("doctor", command_settings(arguments, {}, effects.LIVE), graph_address(arguments), prepare)
    failed, width = sum(not each.ready for each in checks), max(len(each.name) for each in checks)
    lines = [f"{'ok' if each.ready else 'NOT READY':9}  {each.name:{width}}  {each.message}" for each in checks]
    lines.append(f"{failed} of {len(checks)} checks are not ready." if failed else "The workcell is ready.")
    print_result(arguments, {"ready": not failed, "checks": [asdict(each) for each in checks]}, "\n".join(lines))
    return 1 if failed else 0


def operate(arguments: Namespace) -> None:
    """Control a running workcell: see its status, enable the arm, start or pause the run.

    enable and disable allow and forbid motion. start, pause and stop control the run. park sends the arm home. grip and
    release close and open the gripper. success, failure and discard relabel a finished action.
    """
    if arguments.order not in ORDERS:
        raise unknown_name_error("order", arguments.order, ORDERS)
    if not -1 <= arguments.action < 2**63:
        raise RosRlError(f"There is no action {arguments.action}. They are numbered from 0.")
    if arguments.action >= 0 and arguments.order not in _VERDICTS:
        raise RosRlError(f"--action has no effect on '{arguments.order}'. Use it with {', '.join(_VERDICTS)}.")
    if arguments.order == "status":
        _show_status(arguments)
        return

    def prepare(node: Any) -> Callable[[], str]:
        from ros_rl.nodes.tools.operator import Operator

        return lambda: Operator(node).send_command(arguments.order, arguments.action)

    answer = run_tool("operate", Settings(), graph_address(arguments), prepare)
    print_result(arguments, {"answer": answer}, answer)


def _show_status(arguments: Namespace) -> None:
    def prepare(node: Any) -> Callable[[], Any]:
        from ros_rl.nodes.tools.status import StatusListener

        return StatusListener(node).status

    status = run_tool("operate", Settings(), graph_address(arguments), prepare)
    print_result(arguments, asdict(status), str(status))


def board(arguments: Namespace) -> None:
    """Write the calibration board as a PDF to print."""
    from ros_rl.commissioning.printing import board_pdf
    from ros_rl.perception.board import Board
    from ros_rl.store.outputs import PDF

    check_flag_output(arguments, "out", PDF)
    write_atomically(arguments.out, board_pdf(Board(arguments.square)))
    text = f"{arguments.out}: print it at 100 %, glue it to something flat, and measure a square for --square."
    print_result(arguments, {"square": arguments.square}, text)


def calibrate(arguments: Namespace) -> None:
    """Find a camera's extrinsics by hand-eye calibration. This moves the arm.

    The camera must see the board of `ros-rl board`. With --by-hand, you guide the arm instead.
    """
    from ros_rl.commissioning import calibration_poses, hand_eye
    from ros_rl.perception.board import Board
    from ros_rl.store.outputs import POSE
    from ros_rl.store.pose_files import CameraMount, write_mount

    settings, pattern, count = command_settings(arguments, {}, effects.LIVE), Board(arguments.square), arguments.poses
    camera = _camera(arguments, settings)
    check_count("--poses", count, hand_eye.MIN_POSES, _MAX_POSES)
    if not 0 < arguments.max_residual_m <= 0.05:
        raise RosRlError(f"--most-residual is {arguments.max_residual_m:g}. Give it in metres, up to 0.05.")
    check_flag_output(arguments, "out", POSE)

    def prepare(node: Any) -> Callable[[], tuple[list[hand_eye.CalibrationSample], str]]:
        from ros_rl.nodes.tools.calibration_rig import RosCalibrationRig

        rig = RosCalibrationRig(node, camera, calibrated=False)

        def gather() -> tuple[list[hand_eye.CalibrationSample], str]:
            if arguments.by_hand:
                return calibration_poses.collect_samples_by_hand(
                    rig, pattern, count, print_progress
                ), rig.camera.optical_frame
            rig.color()  # If the camera sends nothing, fail before the arm moves.
            if camera.on_wrist:
                rig.operator.send_command("park")
            samples = calibration_poses.collect_samples_by_arm(
                rig, settings, pattern, camera.on_wrist, count, print_progress
            )
            return samples, rig.camera.optical_frame

        return gather

    samples, optical_frame = run_tool("calibrate", settings, graph_address(arguments), prepare)
    calibration = hand_eye.calibrate(samples, camera.on_wrist, arguments.max_residual_m)
    summary = (
        f"{calibration.poses} poses, residual {calibration.residual_m * 1000:.2f} mm ({calibration.residual_px:.2f} px)"
    )
    mount = CameraMount(calibration.parent_from_camera, camera.on_wrist, camera_frame=optical_frame)
    comment = f"ros-rl calibrate, {time.strftime('%Y-%m-%d')}: {summary}"
    write_mount(arguments.out, mount, settings.workspace.frame, settings.robot.flange_frame, comment)
    metrics = {"poses": calibration.poses, "residual": calibration.residual_m, "residual_px": calibration.residual_px}
    text = f"{arguments.out}: {summary}. Name it as {camera.key}.pose in the workcell file, and launch again."
    print_result(arguments, metrics | {"pose": calibration.parent_from_camera.tolist()}, text)


def hover(arguments: Namespace) -> None:
    """Check the calibration by moving the fingertips above the board's centre.

    Lay the board flat on the table first. Then measure how far the fingertips are from its centre.
    """
    from ros_rl.perception.board import Board

    settings, pattern = command_settings(arguments, {}, effects.LIVE), Board(arguments.square)
    camera = _camera(arguments, settings)
    if not 0.005 <= arguments.height <= 0.2:
        raise RosRlError(f"--height is {arguments.height:g}. Give it in metres, from 0.005 to 0.2.")

    def prepare(node: Any) -> Callable[[], tuple[Any, float]]:
        from ros_rl.nodes.tools.calibration_rig import RosCalibrationRig

        rig = RosCalibrationRig(node, camera, calibrated=True)
        return lambda: rig.hover(pattern, arguments.height)

    (x_m, y_m, z_m), depth_error_m = run_tool("hover", settings, graph_address(arguments), prepare)
    text = (
        f"The fingertips should now be {arguments.height * 1000:g} mm above the board's centre, which is at "
        f"({x_m:.4f}, {y_m:.4f}, {z_m:.4f}) m. Measure how far off they are.\n"
        f"Its position from the depth image and from the board's known size differ by {depth_error_m * 1000:.1f} mm."
    )
    print_result(arguments, {"x": x_m, "y": y_m, "z": z_m, "depth_error": depth_error_m}, text)


def background(arguments: Namespace) -> None:
    """Capture a heightmap of the empty table, for background subtraction.

    Clear the table and park the arm first.
    """
    from ros_rl.commissioning.table import median_background
    from ros_rl.core.heightmap import Heightmap
    from ros_rl.perception.fusion import fuse
    from ros_rl.store.heightmap_file import write_heightmap
    from ros_rl.store.outputs import HEIGHTMAP

    settings = command_settings(arguments, {}, effects.LIVE)
    check_flag_output(arguments, "out", HEIGHTMAP)

    def prepare(node: Any) -> Callable[[], list[Heightmap]]:
        from ros_rl.nodes.camera import RosCameraSet
        from ros_rl.nodes.tools.parked import ParkedCheck

        cameras, parked_check = RosCameraSet(node), ParkedCheck(node)

        def capture() -> list[Heightmap]:
            parked_check.require()
            heightmaps = []
            for _ in range(_BACKGROUND_FRAMES):
                heightmaps.append(fuse(cameras.capture(), settings).heightmap)
                parked_check.require()  # A run may be under way.
            return heightmaps

        return capture

    table = median_background(run_tool("background", settings, graph_address(arguments), prepare))
    back_up_file(arguments.out)
    write_heightmap(arguments.out, table)
    seen = float((table.height_m >= 0).mean())
    text = (
        f"{arguments.out}: {seen:.0%} seen, up to {table.top_m * 1000:.0f} mm high; all of that will count as table. "
        "Name it as camera.background in the workcell file, and launch again."
    )
    print_result(arguments, {"seen": seen, "top": table.top_m}, text)


def _camera(arguments: Namespace, settings: Settings) -> CameraConfig:
    cameras = {camera.key: camera for camera in settings.cameras}
    if arguments.camera not in cameras:
        raise unknown_name_error("camera of this cell", arguments.camera, cameras)
    return cameras[arguments.camera]
