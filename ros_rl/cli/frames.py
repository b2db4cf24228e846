"""The commands that work on one saved camera frame: `heightmap`, `tote`, `infer` and `grasps`."""

import math
from argparse import Namespace
from dataclasses import replace

import yaml

from ros_rl.cli import effects
from ros_rl.cli.console import action_fields, action_text, print_result
from ros_rl.cli.output_checks import check_flag_output
from ros_rl.cli.settings import policy_settings
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace


def heightmap(arguments: Namespace) -> None:
    """Project a saved RGB-D frame to a top-down heightmap."""
    from ros_rl.execution.observation import observe
    from ros_rl.perception.projection import project
    from ros_rl.store.frame_files import read_depth_file, read_frame
    from ros_rl.store.heightmap_file import write_heightmap
    from ros_rl.store.outputs import HEIGHTMAP
    from ros_rl.store.pose_files import read_pose

    check_flag_output(arguments, "out", HEIGHTMAP)
    pose, frame_id = read_pose(arguments.pose)
    workspace = Workspace.from_bounds(arguments.workspace, arguments.resolution, frame_id or Workspace().frame)
    depths = [read_depth_file(path) for path in (arguments.depth, arguments.background) if path]
    # If one image holds integers and the other floats, --depth-scale is for the integers alone.
    all_floats = all(each.dtype.kind == "f" for each in depths)
    scales_m = [arguments.depth_scale if all_floats or each.dtype.kind != "f" else None for each in depths]
    camera, background = (arguments.intrinsics, pose), None
    if arguments.background:
        background = project(read_frame(depths[1], None, scales_m[1], *camera), workspace)
    frames = {"camera": read_frame(depths[0], arguments.color, scales_m[0], *camera)}
    result = observe(frames, Settings(workspace), background=background, arm_parked=False).heightmap
    write_heightmap(arguments.out, result)
    (rows, columns), seen = workspace.shape, float((result.height_m >= 0).mean())
    text = f"{arguments.out}: {columns} x {rows} pixels, {seen:.0%} seen, up to {result.top_m:.3f} m high"
    print_result(arguments, {"rows": rows, "columns": columns, "seen": seen, "top": result.top_m}, text)


def tote(arguments: Namespace) -> None:
    """Measure an empty tote in a heightmap, and print the settings that describe it.

    The heightmap must show all four walls, so make it for a workspace that is a few centimetres larger than the tote.
    """
    from ros_rl.perception.tote import find_tote
    from ros_rl.store.heightmap_file import read_heightmap

    found = find_tote(read_heightmap(arguments.heightmap))
    sections: dict[str, dict[str, float]] = {}
    for name, value_m in found.items():
        section, _, key = name.partition(".")
        sections.setdefault(section, {})[key] = value_m
    print_result(
        arguments, found, f"# Put these in the cell file.\n{yaml.safe_dump(sections, sort_keys=False).strip()}"
    )


def infer(arguments: Namespace) -> None:
    """Run a policy on a heightmap file, and print the action that it chooses."""
    from ros_rl.store.heightmap_file import read_heightmap
    from ros_rl.store.outputs import PICTURE

    scope = f"{effects.POLICY} -workspace.*"  # The heightmap brings its own workspace.
    if arguments.picture:
        scope += " picture.*"
    settings = policy_settings(
        arguments, {"run.mode": "eval"}, lambda given: scope + effects.architecture_scope(given), inherit_scene=False
    )
    check_flag_output(arguments, "picture", PICTURE)
    scene = read_heightmap(arguments.heightmap)

    from ros_rl.affordance.loading import load_policy
    from ros_rl.affordance.picture import value_picture
    from ros_rl.core.actions import Observation
    from ros_rl.perception.pictures import encode_png

    decision = load_policy(replace(settings, workspace=scene.workspace)).decide(Observation(scene, arguments.holding))
    if arguments.picture:
        picture = value_picture(decision, settings.picture.masks, settings.picture.rotations)
        write_atomically(arguments.picture, encode_png(picture))
    print_result(arguments, action_fields(decision.action), action_text(decision.action))


def grasps(arguments: Namespace) -> None:
    """Print the best distinct grasps in a heightmap file, each with its pose, width and chance of success."""
    from ros_rl.store.frame_files import read_mask_file
    from ros_rl.store.heightmap_file import read_heightmap

    defaults = {"run.mode": "eval", "task.name": "clear"}
    scope = effects.GRASPS + " language.* -language.attempts" * (arguments.describe is not None)
    settings = policy_settings(arguments, defaults, scope, inherit_scene=False)
    if arguments.mask and arguments.describe is not None:
        raise RosRlError("--mask and --describe both say what to grasp. Give one of them.")
    scene, mask = read_heightmap(arguments.heightmap), arguments.mask and read_mask_file(arguments.mask)

    from ros_rl.affordance.loading import load_grasp_policy
    from ros_rl.perception.tote import without_walls

    scene = without_walls(scene, settings.tote)
    if arguments.describe is not None:
        from ros_rl.language.interpreter import Interpreter

        mask = Interpreter(settings).mask_of(arguments.describe, scene)
    found = load_grasp_policy(replace(settings, workspace=scene.workspace)).grasps(scene, arguments.top, mask)
    rows = [
        {"position": each.position_m, "orientation": each.orientation, "yaw": each.yaw_rad}
        | {"width_m": each.width_m, "score": each.score}
        for each in found
    ]
    lines = [
        "({:.3f}, {:.3f}, {:.3f}) m, ".format(*each.position_m)
        + f"yaw {math.degrees(each.yaw_rad):.0f} degrees, width {each.width_m:.3f} m, score {each.score:.2f}"
        for each in found
    ]
    text = "\n".join([f"In the frame '{scene.workspace.frame}':", *lines]) if found else "Nothing can be grasped."
    text += " The mask is all black." * (mask is not None and not mask.any())
    print_result(arguments, {"frame_id": scene.workspace.frame, "grasps": rows}, text)
