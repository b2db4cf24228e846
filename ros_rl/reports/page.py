"""The HTML report of one or several runs, as a single self-contained page."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.reports.browser import TrialBrowser
from ros_rl.reports.charts import COLORS, CURVE_POINTS, line_chart
from ros_rl.reports.curves import learning_curves
from ros_rl.reports.episodes import episode_curve_title, episode_curves, path_plots
from ros_rl.store.run import FILM, Run
from ros_rl.training.metrics import count_failures, picks_per_hour, summarize, summarize_episodes, wilson_interval

_LISTED_TRIALS = 1000  # In a run's table of trials.


class _RunReport:
    """The data of one run, as it is when the page is made."""

    def __init__(self, run: Run, name: str) -> None:
        self.run = run
        self.name = name
        self.settings = run.settings
        self.trials = run.trials()
        self.steps = run.steps()
        self.episodes = run.episodes()
        self.summary = summarize(self.settings, self.trials, self.steps, len(run.interrupted()))

    def metrics(self) -> dict[str, str]:
        """Return the formatted headline metrics, by row label."""
        return self._episode_metrics() if self.run.subject else self._trial_metrics()

    def _episode_metrics(self) -> dict[str, str]:
        summary = summarize_episodes(self.run.subject, self.episodes)
        outcomes = [each.success for each in self.episodes if each.success is not None]
        metrics = {"task": summary.task, "episodes": f"{summary.trials:,}", "steps": f"{summary.actions:,}"}
        metrics |= {
            "completion": _format_rate(sum(outcomes), len(outcomes)),
            "mean return": f"{summary.mean_return:.4g}",
        }
        return metrics | {f"mean {name}": f"{mean:.3g}" for name, mean in summary.terms.items()}

    def _trial_metrics(self) -> dict[str, str]:
        summary = self.summary
        completed = sum(trial.verdict.completed for trial in self.trials)
        metrics = {"task": summary.task, "trials": f"{summary.trials:,}", "actions": f"{summary.actions:,}"}
        metrics |= {"completion": _format_rate(completed, summary.trials), "efficiency": f"{summary.efficiency:.0%}"}
        for primitive in (Primitive.GRASP, Primitive.PLACE, Primitive.PUSH):
            outcomes = [step.worked for step in self.steps if step.primitive == primitive]
            metrics[f"{primitive.label} success"] = _format_rate(sum(outcomes), len(outcomes))
        if rate := picks_per_hour(self.run):
            metrics["picks per hour"] = f"{rate:,.0f}"
        return metrics | {"interrupted actions": str(summary.interrupted), "success judged": self._verdict_source()}

    def _verdict_source(self) -> str:
        if not any(trial.truth for trial in self.trials):
            return "from the camera"
        return f"from true poses; the camera disagreed in {self.summary.disagreements}"

    def provenance(self) -> dict[str, object]:
        """Return the command, library versions, imported sources and settings, by row label."""
        rows: dict[str, object] = {"command": self.run.command}
        rows |= {f"version of {name}": each for note in self.run.notes("versions")[-1:] for name, each in note.items()}
        if sources := self.run.notes("source"):
            rows["also learned from"] = ", ".join(dict.fromkeys(note["path"] for note in sources))
        return rows | self.settings


def report_page(runs: Sequence[Run], browser: TrialBrowser, reload_s: float = 0.0) -> str:
    """Return the HTML page that reports on the runs, side by side.

    Args:
        runs: One for each colour of the charts at the most.
        browser: Renders the trials that can be stepped through.
        reload_s: The period at which the page reloads itself to follow a live run; 0 for never.
    """
    if len(runs) > len(COLORS):
        raise RosRlError(f"A page compares up to {len(COLORS)} runs, not {len(runs)}. Name fewer.")
    names = [run.folder.resolve().name for run in runs]
    reports = [
        _RunReport(run, name if names.count(name) == 1 else _full_name(run, runs))
        for run, name in zip(runs, names, strict=True)
    ]
    header = ["", *(each.name for each in reports)]
    provenance = _rows([each.provenance() for each in reports])
    differing = [row for row in provenance if len(set(row[1:])) > 1 and row[0] not in ("command", "run.folder")]
    failures = _rows([count_failures(each.steps) for each in reports])
    data = {
        "reload_s": reload_s,
        "runs": [
            {"name": each.name, "trials": [] if each.run.subject else browser.trials(each.run, each.trials, len(runs))}
            for each in reports
        ],
    }
    note = "Each rate has its 95% confidence interval in brackets, or as a band."
    plots = "".join(
        f'<h2>Paths of {escape(each.name)}: the tool is blue, and the cube orange</h2><div class="paths">{drawn}</div>'
        for each in reports
        if each.episodes and (drawn := path_plots(each.run, each.episodes, browser.wanted))
    )
    if any(each.settings["run.mode"] == "train" for each in reports):
        note += " In training the policy explores, and a setback may end a trial."
    if reload_s:
        note += " This page follows the run."
    this_file = Path(__file__)
    return Template(this_file.with_suffix(".html").read_text()).substitute(
        title=escape(", ".join(header[1:])),
        note=note,
        metrics=_table(header, _rows([each.metrics() for each in reports]), colored=True),
        differences=f"<h2>What differs</h2>{_table(header, differing, colored=True)}" if differing else "",
        failures=f"<h2>Failed actions, by cause</h2>{_table(header, failures, colored=True)}" if failures else "",
        charts=_charts(reports),
        plots=plots,
        film=_film(runs[0].folder / FILM),
        trials="".join(_trial_table(each) for each in reports if not each.run.subject),
        settings=_table(header, provenance, colored=True),
        data=json.dumps(data).replace("<", "\\u003c"),
        script=this_file.with_suffix(".js").read_text(),
    )


def _full_name(run: Run, runs: Sequence[Run]) -> str:
    folder_is_shared = any(each.folder == run.folder and each.cell != run.cell for each in runs)
    return f"{run.folder}: {run.cell}" if folder_is_shared else str(run.folder)


def _charts(reports: Sequence[_RunReport]) -> str:
    actions = max(len(each.steps) for each in reports)
    steps = max(sum(episode.steps for episode in each.episodes) for each in reports)
    trial_curves = zip(*(learning_curves(each.trials, each.steps) for each in reports), strict=True)
    charts = [
        line_chart(kind[0].title, [curve.points(CURVE_POINTS) for curve in kind], actions) for kind in trial_curves
    ]
    curves_by_run = [episode_curves(each.episodes) for each in reports]
    for name in dict.fromkeys(name for curves in curves_by_run for name in curves):
        curves = [each.get(name, []) for each in curves_by_run]
        charts.append(
            line_chart(episode_curve_title(name), curves, max(steps, 1), "steps", is_rate=name == "completion")
        )
    return "".join(charts)


def _format_rate(successes: int, count: int) -> str:
    low, high = wilson_interval(successes, count)
    return f"{successes / count:.0%} ({low:.0%} to {high:.0%}) of {count:,}" if count else "none"


def _rows(columns: Sequence[Mapping[str, object]]) -> list[list[str]]:
    names = dict.fromkeys(name for column in columns for name in column)
    return [[name, *(str(column.get(name, "")) for column in columns)] for name in names]


def _trial_table(report: _RunReport) -> str:
    latest = report.trials[-_LISTED_TRIALS:]
    rows = [(each.number, each.actions, each.ending, "yes" if each.verdict.completed else "no") for each in latest]
    which = "All trials" if len(latest) == len(report.trials) else f"The last {len(latest):,} trials"
    table = _table(("trial", "actions", "ending", "completed"), rows)
    return f"<details><summary>{which} of {escape(report.name)}</summary>{table}</details>"


def _film(path: Path) -> str:
    if not path.exists():
        return ""
    source = f"data:image/gif;base64,{base64.b64encode(read_bytes(path, 'film', 100_000_000)).decode()}"
    caption = "The first trial, at four times its speed"
    return f'<figure class="film"><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def _table(header: Sequence[str], rows: Iterable[Iterable[object]], colored: bool = False) -> str:
    styles = ["", *(f' style="color: {color}"' if colored else "" for color in COLORS)]
    lines = ["".join(f"<th{style}>{escape(name)}</th>" for name, style in zip(header, styles, strict=False))]
    lines += ["".join(f"<td>{escape(str(value))}</td>" for value in row) for row in rows]
    return f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
