"""Exporting a run for other tools: a CSV of its actions or episodes, and TensorBoard scalars."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.reports.curves import learning_curves
from ros_rl.reports.episodes import episode_curves
from ros_rl.store.run import Run

# The SQL of the CSV's columns that are not stored under the same name.
_DERIVED_COLUMNS = {
    "time": "strftime('%Y-%m-%dT%H:%M:%fZ', intents.time_s, 'unixepoch')",
    "interrupted": "after IS NULL",
    "correction": "verdict",
    "trial_completed": "coalesce(true_completed, seen_completed)",
}
_COLUMNS = (
    *("cell", "sequence", "trial", "time", "primitive", "x_m", "y_m", "z_m", "yaw_rad", "value", "interrupted"),
    *("grasped", "succeeded", "changed", "setback", "finished", "reward", "progress", "refusal", "correction"),
    *("trial_completed", "opening_m", "depth_m"),
)
_TABLES = """intents LEFT JOIN results USING (cell, sequence) LEFT JOIN corrections USING (cell, sequence)
    LEFT JOIN finger_targets USING (cell, sequence)
    LEFT JOIN (SELECT cell, number AS trial, true_completed, seen_completed FROM trials) USING (cell, trial)"""
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet would run text that begins with one of these.
_MAX_POINTS = 5000  # Of a TensorBoard curve.


def actions_csv(run: Run) -> bytes:
    """Return a UTF-8 CSV with a row for each action that was begun, or for each episode.

    Text that a spreadsheet would run as a formula is prefixed with an apostrophe.
    """
    columns = ", ".join(_DERIVED_COLUMNS.get(name, name) for name in _COLUMNS)
    query = f"SELECT {columns} FROM {_TABLES} ORDER BY intents.rowid"
    file = io.StringIO()
    writer = csv.writer(file)
    for row in _episode_rows(run) if run.subject else [_COLUMNS, *run.rows(query)]:
        writer.writerow(
            f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value for value in row
        )
    return file.getvalue().encode(errors="replace")


def _episode_rows(run: Run) -> list[Iterable[object]]:
    episodes = run.episodes()
    terms = list(dict.fromkeys(name for each in episodes for name in each.terms))
    return [["episode", "steps", "return", "completed", *terms]] + [
        [number, each.steps, each.reward, each.success, *(each.terms.get(name, 0.0) for name in terms)]
        for number, each in enumerate(episodes)
    ]


class TensorBoardExporter:
    """Writes a run's loss, rewards and learning curves as TensorBoard scalars, whose step counts actions.

    TensorBoard hides whatever an earlier export wrote to the same folder.
    """

    def __init__(self, folder: Path) -> None:
        from tensorboardX import SummaryWriter

        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._writer = SummaryWriter(str(folder.resolve()), purge_step=0, comet_config={"disabled": True})
        except OSError as error:
            raise RosRlError(f"Cannot write to '{folder}': {error.strerror}. Name a folder.") from None
        self._last_steps: dict[str, int] = {}

    def update(self, run: Run) -> None:
        """Write the points that are new since the last call."""
        series = {"loss": [tuple(row) for row in run.rows("SELECT number, loss FROM losses ORDER BY number")]}
        for view in run.by_cell():
            prefix = "" if view.cell == run.cell else f"{view.cell}/"
            for curve in learning_curves(view.trials(), view.steps()):
                series[prefix + curve.name] = [point[:2] for point in curve.points(_MAX_POINTS)]
            rewards = run.rows("SELECT reward FROM results WHERE cell = ? ORDER BY sequence", (view.cell,))
            series[f"{prefix}reward"] = [(step, row[0]) for step, row in enumerate(rewards, 1)]
        if run.subject:
            curves = episode_curves(run.episodes(), _MAX_POINTS)
            series |= {name: [point[:2] for point in points] for name, points in curves.items()}
        for name, points in series.items():
            for step, value in points:
                if step > self._last_steps.get(name, 0):
                    self._writer.add_scalar(name, value, step)
                    self._last_steps[name] = step
        self._writer.flush()

    def close(self) -> None:
        """Flush and close the event file."""
        self._writer.close()
