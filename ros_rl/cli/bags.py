"""The commands that read ROS bags and other programs' logs: `bag` and `import`."""

import tempfile
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ros_rl.cli import effects
from ros_rl.cli.console import action_fields, action_text, print_progress, print_result
from ros_rl.cli.settings import command_settings, policy_settings
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically
from ros_rl.core.learning_settings import FREEFORM_TASK
from ros_rl.core.settings import Settings


def inspect(arguments: Namespace) -> None:
    """List a bag's topics, and say what ros-rl can use it for."""
    from ros_rl.store.bags.inspection import inspect_bag
    from ros_rl.store.sources import open_bag

    settings = command_settings(arguments, {}, effects.BAG)
    with open_bag(arguments.bag, settings, lambda problem: None) as bag:
        uses = inspect_bag(bag, settings)
    topics = [
        {"name": name, "type": bag.message_types[name], "messages": count} for name, count in sorted(bag.counts.items())
    ]
    lines = [f"{arguments.bag}: {bag.counts.total():,} messages in {bag.duration_s:.1f} s, {bag.size / 1e6:,.1f} MB"]
    lines += ["{messages:>10,}  {name}  ({type})".format(**topic) for topic in topics]
    lines += [f"{'yes' if each.ready else 'no':3}  {each.name:9}  {each.message}" for each in uses]
    result = {"duration": bag.duration_s, "topics": topics, "uses": list(map(asdict, uses)), "problems": bag.problems}
    print_result(arguments, result, "\n".join([*lines, *bag.problems]))


def preview(arguments: Namespace) -> None:
    """Draw the action that a policy would choose on a bag's camera frames."""
    scope = f"{effects.POLICY} {effects.CAMERA_BAG} picture.*"
    settings = policy_settings(
        arguments, {"run.mode": "eval"}, lambda given: scope + effects.architecture_scope(given), inherit_scene=False
    )
    if not 0 <= arguments.every < float("inf"):
        raise RosRlError(f"--every is {arguments.every:g}. Give it in seconds, or 0 for every frame.")

    from ros_rl.affordance.loading import load_policy
    from ros_rl.affordance.picture import value_picture
    from ros_rl.core.actions import Observation
    from ros_rl.perception.pictures import encode_png
    from ros_rl.store.bags.cameras import iter_heightmaps
    from ros_rl.store.heightmap_file import write_heightmap
    from ros_rl.store.sources import open_bag

    _check_preview_folder(arguments, settings)
    frames, policy = [], load_policy(settings)
    with open_bag(arguments.bag, settings, print_progress) as bag:
        for number, (time_s, heightmap) in enumerate(iter_heightmaps(bag, settings, arguments.every, on_grid=True)):
            decision, file = policy.decide(Observation(heightmap)), arguments.out / f"{number:05d}.png"
            write_heightmap(file.with_suffix(".npz"), heightmap)
            write_atomically(
                file, encode_png(value_picture(decision, settings.picture.masks, settings.picture.rotations))
            )
            frames.append({"time": time_s, "picture": str(file)} | action_fields(decision.action))
            print_progress(f"{time_s:8.1f} s  {action_text(decision.action)}")
    print_result(
        arguments,
        {"frames": frames, "problems": bag.problems},
        f"{arguments.out}: {len(frames)} pictures and heightmaps",
    )


def _check_preview_folder(arguments: Namespace, settings: Settings) -> None:
    """Refuse to replace a numbered image that has no preview's heightmap beside it, since it may be user data."""
    from ros_rl.store.outputs import HEIGHTMAP, check_output

    background = Path(settings.camera.background).expanduser()
    for path in [arguments.out / "00000.npz", *arguments.out.glob("[0-9]" * 5 + "*.[pn][np][gz]")]:
        if not path.stem.isdecimal():
            continue
        check_output(path.with_suffix(".npz"), HEIGHTMAP, [background])
        if path.suffix == ".png" and not path.with_suffix(".npz").exists():
            raise RosRlError(f"'{path}' is not of an earlier preview, and would be lost. Name another folder.")


def import_bag(arguments: Namespace) -> None:
    """Recover the grasps and places in another program's bag, and write them as a run to review."""
    from ros_rl.core.records import Trial, Verdict
    from ros_rl.store.bags.recovery import ActionRecovery
    from ros_rl.store.sources import open_bag

    settings = _as_imported(command_settings(arguments, {}, f"{effects.BAG} {effects.RUN}"), arguments)
    actions, lines = list[dict[str, object]](), list[str]()

    def entries(recovery: ActionRecovery) -> Iterable[Any]:
        steps = 0
        for transition in recovery.transitions():
            intent, score = transition.intent, transition.result.score
            steps = steps + 1 if actions and actions[-1]["trial"] == intent.trial else 1
            yield from (intent, transition.result)
            if score.finished:
                yield Trial(intent.trial, steps, "ruined" if score.setback else "finished", Verdict(not score.setback))
            fields = {"action": intent.sequence, "trial": intent.trial, "time": recovery.times_s[-1]}
            actions.append(fields | action_fields(intent.action) | {"succeeded": score.succeeded})
            outcome = "succeeded" if score.succeeded else "failed"
            description = action_text(intent.action, with_value=False)
            lines.append(f"{intent.sequence:5}  {fields['time']:8.1f} s  {description}: {outcome}")

    with open_bag(arguments.bag, settings, print_progress) as bag:
        _write_run(settings, arguments.command, entries(ActionRecovery(bag, settings)))
    lines.append(f"{arguments.folder}: review them with `ros-rl report`, and relabel any with `ros-rl correct`.")
    print_result(arguments, {"actions": actions, "problems": bag.problems}, "\n".join(lines))


def import_good_robot(arguments: Namespace) -> None:
    """Convert a log folder of Good Robot or VPG (Visual Pushing and Grasping), or its demonstrations, into a run."""
    from ros_rl.store.good_robot.demonstrations import GoodRobotDemonstrations
    from ros_rl.store.good_robot.log import GoodRobotLog

    scope = f"task.* {effects.RUN}"
    if GoodRobotDemonstrations.is_demonstration_folder(arguments.log):
        demonstrations = GoodRobotDemonstrations(arguments.log)
        settings = replace(
            command_settings(arguments, {"task.name": FREEFORM_TASK}, scope), workspace=demonstrations.workspace
        )
        actions, trials = _write_run(
            _as_imported(settings, arguments), arguments.command, demonstrations.entries(settings)
        )
        counts = {"actions": actions, "trials": trials, "pictured": actions, "problems": demonstrations.problems}
        text = f"{arguments.folder}: {trials} demonstrations of {actions} actions in all, for `ros-rl imitate`."
        return print_result(
            arguments, {"task": settings.task.name, **counts}, "\n".join([*demonstrations.problems[:20], text])
        )
    log = GoodRobotLog(arguments.log)
    settings = _as_imported(
        replace(command_settings(arguments, {"task.name": log.task}, scope), workspace=log.workspace), arguments
    )
    log.task = settings.task.name
    actions, trials = _write_run(settings, arguments.command, log.entries(settings.task.blocks))
    result = {
        "task": log.task,
        "actions": actions,
        "trials": trials,
        "pictured": log.actions_with_heightmaps,
        "problems": log.problems,
    }
    text = f"{arguments.folder}: {actions} actions and {trials} finished trials of {log.task}. "
    text += f"{log.actions_with_heightmaps} of the actions have their heightmaps, and can be learned from."
    return print_result(arguments, result, "\n".join([*log.problems[:20], text]))


def _as_imported(settings: Settings, arguments: Namespace) -> Settings:
    return settings.updated({"run.mode": "eval", "run.policy": "imported", "run.folder": arguments.folder})


def _write_run(settings: Settings, command: str, entries: Iterable[Any]) -> tuple[int, int]:
    """Write a new run, and return its numbers of actions and trials.

    It is written in a temporary folder and then renamed, so that a failed import leaves nothing behind.
    """
    from ros_rl.store.run_writer import RunWriter

    folder = Path(settings.run.folder).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RosRlError(f"'{folder}' exists already, and an import never adds to a run. Name a new folder.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".import-", dir=folder.parent) as scratch:
            with RunWriter(settings, command, Path(scratch, "run")) as run:
                run.record_all(entries)
                cursor = run.position()
            if not cursor.finished_actions:
                raise RosRlError("No action was found. For a bag, `ros-rl bag inspect` says what it can be used for.")
            Path(scratch, "run").rename(folder)
    except OSError as error:
        raise RosRlError(f"Cannot write the run '{folder}': {error.strerror}. Check the path.") from None
    return cursor.finished_actions, cursor.finished_trials
