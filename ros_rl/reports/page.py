"""A run as one self-contained HTML page."""

import base64
from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template

from ros_rl.core.files import read_bytes
from ros_rl.core.records import Trial
from ros_rl.reports.animation import trial_animation
from ros_rl.reports.curves import learning_curves
from ros_rl.store.run import Run
from ros_rl.training.metrics import summarize

FILM = "film.gif"  # shown too, where the run folder holds one


def report_page(run: Run) -> str:
    settings, trials, steps = run.settings, run.trials(), run.steps()
    summary = summarize(settings, trials, steps)
    low, high = summary.completion_interval
    figures = {
        "trials": summary.trials,
        "actions": summary.actions,
        f"completion (95% interval {low:.0%} to {high:.0%})": f"{summary.completion:.0%}",
        "efficiency": f"{summary.efficiency:.0%}",
        "grasp success": f"{summary.grasp_success:.0%}",
    }
    judging = "Judged from the camera."
    if any(trial.truth for trial in trials):
        judging = f"Judged from true poses; the camera disagreed in {summary.disagreements} of {len(trials)} trials."
    if settings["run.mode"] == "train":
        judging += " These are training trials: the policy explored, and a setback ended a trial."
    rows = [(trial.number, trial.actions, trial.ending, "yes" if trial.verdict.completed else "no") for trial in trials]
    return Template(Path(__file__).with_suffix(".html").read_text()).substitute(
        title=escape(run.folder.resolve().name),
        subtitle=escape(f"Task {summary.task}, starting from the policy {settings['run.policy']}. By {run.command}"),
        figures="".join(f"<div><dd>{value}</dd><dt>{name}</dt></div>" for name, value in figures.items()),
        judging=judging,
        animations=_animations(run, trials),
        curves=learning_curves(trials, steps),
        trials=_table(("trial", "actions", "ending", "completed"), rows),
        settings=_table(("setting", "value"), settings.items()),
    )


def _animations(run: Run, trials: list[Trial]) -> str:
    figures = []
    if (run.folder / FILM).exists():
        figures.append(
            (read_bytes(run.folder / FILM, "film", 100_000_000), "The first trial, at four times its speed.")
        )
    if acted := [trial for trial in trials if trial.actions]:
        trial = max(acted, key=lambda trial: (trial.verdict.completed, trial.number))
        gif = trial_animation(run.trial_transitions(trial.number), "completed" if trial.verdict.completed else "failed")
        figures.append((gif, f"Trial {trial.number} as the policy saw it. Grey is hidden from the camera."))
    return "".join(
        f'<figure><img alt="{caption}" src="data:image/gif;base64,{base64.b64encode(gif).decode()}">'
        f"<figcaption>{caption}</figcaption></figure>"
        for gif, caption in figures
    )


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = ["".join(f"<th>{name}</th>" for name in header)]
    lines += ["".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows]
    return "".join(f"<tr>{line}</tr>" for line in lines)
