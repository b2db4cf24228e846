"""The commands that work on a run folder: `report`, `video`, `export` and `correct`."""

import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path

from ros_rl.cli.console import action_text, print_progress, print_result
from ros_rl.cli.output_checks import check_flag_output
from ros_rl.cli.parser import refuse_flags
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically

_REFRESH_INTERVAL_S = 5.0


def report(arguments: Namespace) -> None:
    """Write an HTML report on a run, or one that compares several runs.

    With --json it prints their metrics, and writes a page only if --out or --follow is given.
    """
    folders, page = arguments.runs, arguments.out
    if not page and (arguments.follow or not arguments.json):
        page = folders[0] / "report.html" if len(folders) == 1 else Path("report.html")
    if not page:
        refuse_flags(arguments, "show task network", "with --json and no --out, which write no page")
    report_runs(arguments, folders, page, arguments.show, arguments.follow)


def report_runs(
    arguments: Namespace, folders: Sequence[Path], page: Path | None, trials: Sequence[int] = (), follow: bool = False
) -> None:
    """Print the metrics of runs, and write their report.

    Args:
        arguments: The command's flags, for --json and the check of the output file.
        folders: The run folders.
        page: The HTML file to write, or None for no page.
        trials: The trials to show action by action. If empty, the report chooses.
        follow: Whether to rewrite the page whenever a run changes, until Ctrl-C.
    """
    from ros_rl.store.run import DATABASE, Run
    from ros_rl.training.metrics import summarize_run

    with ExitStack() as stack:
        runs = [stack.enter_context(Run(folder)) for folder in folders]

        def runs_by_workcell() -> list[Run]:
            return [part for run in runs for part in run.by_cell()]

        if page:
            from ros_rl.reports.browser import TrialBrowser
            from ros_rl.reports.page import report_page
            from ros_rl.store.outputs import REPORT, WEB_PAGE

            in_run_folder = page.name == "report.html" and (page.parent / DATABASE).is_file()
            if in_run_folder and not any(page.parent.samefile(folder) for folder in folders):
                raise RosRlError(
                    f"'{page}' is part of the run '{page.parent}', and is reserved for its report. Give another name."
                )
            check_flag_output(arguments, "out", WEB_PAGE if in_run_folder else REPORT, page)
            browser = TrialBrowser(trials, [vars(arguments).get(flag, "") for flag in ("task", "network")])

            def write(reload_s: float) -> None:
                write_atomically(page, report_page(runs_by_workcell(), browser, reload_s).encode(errors="replace"))

            if follow:
                _follow(folders, lambda: write(_REFRESH_INTERVAL_S), f"Open {page}. It follows the run until Ctrl-C.")
            write(0.0)
        summaries = list(map(summarize_run, runs_by_workcell()))
    metrics = asdict(summaries[0]) if len(summaries) == 1 else {"runs": list(map(asdict, summaries))}
    print_result(arguments, metrics, "\n".join([*map(str, summaries), f"Report: {page}"]))


def video(arguments: Namespace) -> None:
    """Save one trial of a run as a video.

    A simulated trial is simulated again, with its logged actions. Of any other, the video shows the heightmaps.
    """
    from ros_rl.reports.trial_video import encode_video, trial_video
    from ros_rl.store.outputs import GIF, MP4
    from ros_rl.store.run import Run

    if (suffix := arguments.out.suffix.lower()) not in (".gif", ".mp4"):
        raise RosRlError(f"--out is '{arguments.out}'. End it in .gif or .mp4.")
    check_flag_output(arguments, "out", GIF if suffix == ".gif" else MP4)
    with Run(arguments.run) as run:
        pictures, frame_s, shown = trial_video(run, arguments.trial, arguments.task or "")
    write_atomically(arguments.out, encode_video(pictures, frame_s, suffix))
    print_result(arguments, {"video": str(arguments.out), "shows": shown}, f"{arguments.out} shows {shown}.")


def export(arguments: Namespace) -> None:
    """Export a run as a ROS bag, a LeRobot dataset, a CSV of its actions, or TensorBoard scalars."""
    from ros_rl.reports.exports import TensorBoardExporter, actions_csv
    from ros_rl.store.bags.entries import export_bag
    from ros_rl.store.outputs import ACTION_TABLE, check_outside_runs
    from ros_rl.store.run import Run

    written = {
        name: str(path) for name in ("bag", "lerobot", "csv", "tensorboard") if (path := getattr(arguments, name))
    }
    if not written or (arguments.follow and (arguments.bag or arguments.lerobot)):
        raise RosRlError("Give --bag, --lerobot, --csv or --tensorboard. Only the last two can --follow a run.")
    if len({Path(path).resolve() for path in written.values()}) < len(written):
        raise RosRlError("Two of the outputs have the same path. Give each its own.")
    for folder in filter(None, (arguments.bag, arguments.lerobot, arguments.tensorboard)):
        check_outside_runs(folder)
    with Run(arguments.run) as run, ExitStack() as stack:
        check_flag_output(arguments, "csv", ACTION_TABLE)
        if arguments.bag and run.subject:
            raise RosRlError(f"'{arguments.run}' holds episodes, which a bag has no messages for. Export it as --csv.")
        if arguments.lerobot:
            from ros_rl.reports.lerobot import export_lerobot

            export_lerobot(run, arguments.lerobot)
        if arguments.bag:
            export_bag(run, arguments.bag)
        exporter = arguments.tensorboard and stack.enter_context(closing(TensorBoardExporter(arguments.tensorboard)))

        def write() -> None:
            if exporter:
                exporter.update(run)
            if arguments.csv:
                write_atomically(arguments.csv, actions_csv(run))

        if arguments.follow:
            _follow([arguments.run], write, "It follows the run until Ctrl-C.")
        write()
    print_result(arguments, written, "\n".join(f"{name}: {path}" for name, path in written.items()))


def correct(arguments: Namespace) -> None:
    """Relabel one of a run's actions as a success or a failure, or discard it.

    The run must not be in progress. For one that is, use `ros-rl operate`.
    """
    from ros_rl.store.run_writer import RunWriter

    with RunWriter.reopen(arguments.run) as run:
        _, transition = run.correct(arguments.verdict, arguments.action, arguments.name)
    sequence = transition.intent.sequence
    text = f"Action {sequence}, a {action_text(transition.intent.action, with_value=False)}: {arguments.verdict}"
    print_result(arguments, {"action": sequence, "verdict": arguments.verdict}, text)


def _follow(folders: Sequence[Path], write: Callable[[], None], message: str) -> None:
    """Call `write` whenever a run's database has changed, until Ctrl-C. Print the message after the first call."""
    last_times_ns = None
    with suppress(KeyboardInterrupt):
        while True:
            paths = (path for folder in folders for path in folder.glob("run.sqlite*") if path.suffix != ".sqlite-shm")
            times_ns = []
            for path in paths:
                with suppress(FileNotFoundError):
                    times_ns.append(path.stat().st_mtime_ns)
            if times_ns != last_times_ns:
                write()
                if last_times_ns is None:
                    print_progress(message)
            last_times_ns = times_ns
            time.sleep(_REFRESH_INTERVAL_S / 2)
