"""One or several runs as a self-contained HTML page."""

import base64
import json
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.reports.browser import TrialBrowser
from ros_rl.reports.charts import COLORS, POINTS, chart
from ros_rl.reports.curves import learning_curves
from ros_rl.reports.episodes import episode_curves, path_plots, title_of
from ros_rl.store.run import FILM, Run
from ros_rl.training.metrics import summarize, summarize_episodes, wilson_interval

_LISTED_TRIALS = 1000


class _Shown:
    """A run as it stands now."""

    def __init__(self, run: Run, name: str) -> None:
        self.run, self.name, self.settings = run, name, run.settings
        self.trials, self.steps, self.episodes = run.trials(), run.steps(), run.episodes()
        self.summary = summarize(self.settings, self.trials, self.steps, len(run.interrupted()))

    def figures(self) -> dict[str, str]:
        return self._episode_figures() if self.run.subject else self._trial_figures()

    def _episode_figures(self) -> dict[str, str]:
        summary = summarize_episodes(self.run.subject, self.episodes)
        judged = [each.success for each in self.episodes if each.success is not None]
        figures = {"task": summary.task, "episodes": f"{summary.trials:,}", "steps": f"{summary.actions:,}"}
        figures |= {"completion": _share(sum(judged), len(judged)), "mean return": f"{summary.mean_return:.4g}"}
        return figures | {f"mean {name}": f"{mean:.3g}" for name, mean in summary.terms.items()}

    def _trial_figures(self) -> dict[str, str]:
        summary = self.summary
        completed = sum(trial.verdict.completed for trial in self.trials)
        figures = {"task": summary.task, "trials": f"{summary.trials:,}", "actions": f"{summary.actions:,}"}
        figures |= {"completion": _share(completed, summary.trials), "efficiency": f"{summary.efficiency:.0%}"}
        for primitive in (Primitive.GRASP, Primitive.PLACE, Primitive.PUSH):
            tried = [step.worked for step in self.steps if step.primitive == primitive]
            figures[f"{primitive.label} success"] = _share(sum(tried), len(tried))
        return figures | {"interrupted actions": str(summary.interrupted), "judged": self._judging()}

    def _judging(self) -> str:
        if not any(trial.truth for trial in self.trials):
            return "from the camera"
        return f"from true poses; the camera disagreed in {self.summary.disagreements}"

    def provenance(self) -> dict[str, object]:
        facts: dict[str, object] = {"command": self.run.command}
        facts |= {f"version of {name}": each for note in self.run.notes("versions")[-1:] for name, each in note.items()}
        if sources := self.run.notes("source"):
            facts["also learned from"] = ", ".join(dict.fromkeys(note["path"] for note in sources))
        return facts | self.settings


def report_page(runs: Sequence[Run], browser: TrialBrowser, reload_s: float = 0.0) -> str:
    if len(runs) > len(COLORS):
        raise RosRlError(f"A page compares up to {len(COLORS)} runs, not {len(runs)}. Name fewer.")
    names = [run.folder.resolve().name for run in runs]
    shown = [
        _Shown(run, name if names.count(name) == 1 else _full_name(run, runs))
        for run, name in zip(runs, names, strict=True)
    ]
    header = ["", *(each.name for each in shown)]
    facts = _rows([each.provenance() for each in shown])
    differing = [row for row in facts if len(set(row[1:])) > 1 and row[0] not in ("command", "run.folder")]
    data = {
        "reload_s": reload_s,
        "runs": [
            {"name": each.name, "trials": [] if each.run.subject else browser.trials(each.run, each.trials, len(runs))}
            for each in shown
        ],
    }
    note = "Each share has its 95% interval in brackets, or as a band."
    plots = "".join(
        f'<h2>Paths of {escape(each.name)}: the tool is blue, and the cube orange</h2><div class="paths">{drawn}</div>'
        for each in shown
        if each.episodes and (drawn := path_plots(each.run, each.episodes, browser.wanted))
    )
    if any(each.settings["run.mode"] == "train" for each in shown):
        note += " In training the policy explores, and a setback may end a trial."
    here = Path(__file__)
    return Template(here.with_suffix(".html").read_text()).substitute(
        title=escape(", ".join(header[1:])),
        note=note + " This page follows the run." * bool(reload_s),
        figures=_table(header, _rows([each.figures() for each in shown]), colored=True),
        differences=f"<h2>What differs</h2>{_table(header, differing, colored=True)}" if differing else "",
        charts=_charts(shown),
        plots=plots,
        film=_film(runs[0].folder / FILM),
        trials="".join(_trials(each) for each in shown if not each.run.subject),
        settings=_table(header, facts, colored=True),
        data=json.dumps(data).replace("<", "\\u003c"),
        script=here.with_suffix(".js").read_text(),
    )


def _full_name(run: Run, runs: Sequence[Run]) -> str:
    shares_folder = any(each.folder == run.folder and each.cell != run.cell for each in runs)
    return f"{run.folder}: {run.cell}" if shares_folder else str(run.folder)


def _charts(shown: Sequence[_Shown]) -> str:
    actions = max(len(each.steps) for each in shown)
    steps = max(sum(one.steps for one in each.episodes) for each in shown)
    of_trials = zip(*(learning_curves(each.trials, each.steps) for each in shown), strict=True)
    charts = [chart(kind[0].title, [curve.points(POINTS) for curve in kind], actions) for kind in of_trials]
    of_episodes = [episode_curves(each.episodes) for each in shown]
    for name in dict.fromkeys(name for curves in of_episodes for name in curves):
        curves = [each.get(name, []) for each in of_episodes]
        charts.append(chart(title_of(name), curves, max(steps, 1), "steps", shares=name == "completion"))
    return "".join(charts)


def _share(part: int, whole: int) -> str:
    low, high = wilson_interval(part, whole)
    return f"{part / whole:.0%} ({low:.0%} to {high:.0%}) of {whole:,}" if whole else "none"


def _rows(columns: Sequence[dict[str, object] | dict[str, str]]) -> list[list[str]]:
    names = dict.fromkeys(name for column in columns for name in column)
    return [[name, *(str(column.get(name, "")) for column in columns)] for name in names]


def _trials(shown: _Shown) -> str:
    latest = shown.trials[-_LISTED_TRIALS:]
    rows = [(each.number, each.actions, each.ending, "yes" if each.verdict.completed else "no") for each in latest]
    which = "All trials" if len(latest) == len(shown.trials) else f"The last {len(latest):,} trials"
    table = _table(("trial", "actions", "ending", "completed"), rows)
    return f"<details><summary>{which} of {escape(shown.name)}</summary>{table}</details>"


def _film(path: Path) -> str:
    if not path.exists():
        return ""
    source = f"data:image/gif;base64,{base64.b64encode(read_bytes(path, 'film', 100_000_000)).decode()}"
    caption = "The first trial, at four times its speed"
    return f'<figure class="film"><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def _table(header: Sequence[str], rows: Iterable[Iterable[object]], colored: bool = False) -> str:
    styles = ["", *(f' style="color: {color}"' * colored for color in COLORS)]
    lines = ["".join(f"<th{style}>{escape(name)}</th>" for name, style in zip(header, styles, strict=False))]
    lines += ["".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows]
    return f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
