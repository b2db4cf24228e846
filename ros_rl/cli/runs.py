"""Commands on a run folder."""

import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path

from ros_rl.cli.output import action_text, progress, show
from ros_rl.cli.outputs import check_flag_output
from ros_rl.cli.parser import refuse_flags
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically

_FOLLOW_S = 5.0


def report(arguments: Namespace) -> None:
    """write a page on a run or compare several, or with --json give their figures"""
    folders, page = arguments.runs, arguments.out
    if not page and (arguments.follow or not arguments.json):
        page = folders[0] / "report.html" if len(folders) == 1 else Path("report.html")
    if not page:
        refuse_flags(arguments, "show", "with --json and no --out, which write no page")
    report_runs(arguments, folders, page, arguments.show, arguments.follow)


def report_runs(
    arguments: Namespace, folders: Sequence[Path], page: Path | None, trials: Sequence[int] = (), follow: bool = False
) -> None:
    from ros_rl.store.run import DATABASE, Run
    from ros_rl.training.metrics import summarize_run

    with ExitStack() as stack:
        runs = [stack.enter_context(Run(folder)) for folder in folders]

        def cells() -> list[Run]:
            return [cell for run in runs for cell in run.by_cell()]

        if page:
            from ros_rl.reports.browser import TrialBrowser
            from ros_rl.reports.page import report_page
            from ros_rl.store.outputs import REPORT, WEB_PAGE

            of_run = page.name == "report.html" and (page.parent / DATABASE).is_file()
            if of_run and not any(page.parent.samefile(folder) for folder in folders):
                raise RosRlError(
                    f"'{page}' is part of the run '{page.parent}', and is for its page. Give another name."
                )
            check_flag_output(arguments, "out", WEB_PAGE if of_run else REPORT, page)
            browser = TrialBrowser(trials)

            def write(reload_s: float) -> None:
                write_atomically(page, report_page(cells(), browser, reload_s).encode(errors="replace"))

            if follow:
                _follow(folders, lambda: write(_FOLLOW_S), f"Open {page}. It follows the run until Ctrl-C.")
            write(0.0)
        summaries = list(map(summarize_run, cells()))
    figures = asdict(summaries[0]) if len(summaries) == 1 else {"runs": list(map(asdict, summaries))}
    show(arguments, figures, "\n".join([*map(str, summaries), f"Report: {page}"]))


def export(arguments: Namespace) -> None:
    """write a run as a bag, a CSV of its actions, or TensorBoard scalars"""
    from ros_rl.reports.exports import TensorBoardExporter, actions_csv
    from ros_rl.store.bags.entries import export_bag
    from ros_rl.store.outputs import ACTION_TABLE, check_outside_runs
    from ros_rl.store.run import Run

    written = {name: str(path) for name in ("bag", "csv", "tensorboard") if (path := getattr(arguments, name))}
    if not written or (arguments.follow and arguments.bag):
        raise RosRlError("Give --bag, --csv or --tensorboard. Only the last two can --follow a run.")
    if len({Path(path).resolve() for path in written.values()}) < len(written):
        raise RosRlError("Two of --bag, --csv and --tensorboard have the same path. Give each its own.")
    for folder in filter(None, (arguments.bag, arguments.tensorboard)):
        check_outside_runs(folder)
    with Run(arguments.run) as run, ExitStack() as stack:
        check_flag_output(arguments, "csv", ACTION_TABLE)
        if arguments.bag and run.subject:
            raise RosRlError(f"'{arguments.run}' holds episodes, which a bag has no messages for. Export it as --csv.")
        if arguments.bag:
            export_bag(run, arguments.bag)
        scalars = arguments.tensorboard and stack.enter_context(closing(TensorBoardExporter(arguments.tensorboard)))

        def write() -> None:
            if scalars:
                scalars.update(run)
            if arguments.csv:
                write_atomically(arguments.csv, actions_csv(run))

        if arguments.follow:
            _follow([arguments.run], write, "It follows the run until Ctrl-C.")
        write()
    show(arguments, written, "\n".join(f"{name}: {path}" for name, path in written.items()))


def correct(arguments: Namespace) -> None:
    """correct or discard an outcome in a run that is not live"""
    from ros_rl.store.run_writer import RunWriter

    with RunWriter.reopened(arguments.run) as run:
        _, transition = run.correct(arguments.verdict, arguments.action, arguments.name)
    sequence = transition.intent.sequence
    text = f"Action {sequence}, a {action_text(transition.intent.action, False)}: {arguments.verdict}"
    show(arguments, {"action": sequence, "verdict": arguments.verdict}, text)


def _follow(folders: Sequence[Path], write: Callable[[], None], news: str) -> None:
    """Writes whenever a run's log has changed, until Ctrl-C."""
    seen = None
    with suppress(KeyboardInterrupt):
        while True:
            now = []
            for path in (
                path for folder in folders for path in folder.glob("run.sqlite*") if path.suffix != ".sqlite-shm"
            ):
                with suppress(FileNotFoundError):
                    now.append(path.stat().st_mtime_ns)
            if now != seen:
                write()
                if seen is None:
                    progress(news)
            seen = now
            time.sleep(_FOLLOW_S / 2)
