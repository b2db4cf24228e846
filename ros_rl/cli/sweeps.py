"""The command `sweep`, and its table of results."""

import statistics
from argparse import Namespace
from typing import Any

from ros_rl.cli import effects
from ros_rl.cli.console import print_progress, print_result
from ros_rl.cli.settings import command_settings
from ros_rl.core.errors import RosRlError

_METRICS = ("completion", "efficiency", "grasp_success")


def sweep(arguments: Namespace) -> int:
    """Train and evaluate for every combination of seeds and setting values.

    Run the same command again to resume. The exit status is 1 if a run failed.
    """
    from ros_rl.training.parallel.sweep import sweep as run_sweep

    scope = f"{effects.LEARNER} {effects.SIMULATOR} {effects.RUN} {effects.WORKERS} run.actions run.trials"
    settings = command_settings(arguments, {"run.actions": 2000, "run.trials": 100, "run.policy": "scratch"}, scope)
    vary = {name: values for name, *values in arguments.vary}
    if len(vary) < len(arguments.vary) or not all(vary.values()):
        raise RosRlError("--vary takes a setting, once, and its values. Write it as `--vary learner.discount 0.3 0.5`.")
    for name in vary.keys() & settings.flat().keys():
        # Where several are varied, one may give another its effect.
        if not effects.in_scope(name, f"{scope} run.mode") or (
            len(vary) == 1 and effects.reason_unused(name, settings)
        ):
            raise RosRlError(
                f"{name} has no effect on this sweep, so its runs would be the same. Vary another setting."
            )
    rows = run_sweep(settings, arguments.seeds, vary, arguments.command, print_progress)
    seed_count = len(arguments.seeds)
    lines = [[*vary, "seed", *(name.replace("_", " ") for name in _METRICS)]]
    medians = []
    for start in range(0, len(rows), seed_count):
        group = rows[start : start + seed_count]
        lines += [_table_row(row, str(row["seed"])) for row in group]
        if not any("error" in row for row in group):  # A median of only the surviving runs would be biased.
            metrics = {name: statistics.median(row[name] for row in group) for name in _METRICS}
            medians.append({"settings": group[0]["settings"], **metrics})
            if seed_count > 1:
                lines.append(_table_row(medians[-1], "median"))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join(map(str.rjust, line, widths)) for line in lines]
    failures = [f"{row['folder']}: {row['error']}" for row in rows if "error" in row]
    print_result(arguments, {"runs": rows, "medians": medians}, "\n".join(text + failures))
    return 1 if failures else 0


def _table_row(row: dict[str, Any], seed: str) -> list[str]:
    percentages = ("failed" if "error" in row else f"{row[name]:.0%}" for name in _METRICS)
    return [*map(str, row["settings"].values()), seed, *percentages]
