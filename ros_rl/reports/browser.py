"""The step-by-step trial browser of a report: each step's images and description, as JSON data for page.js."""

import base64
import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.actions import Action
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Transition, Trial
from ros_rl.perception.pictures import draw_action, top_view
from ros_rl.reports.values import ValueMaps
from ros_rl.store.run import Run

MAX_STEPS = 2000  # On a page, at about 50 kB each.
_DEFAULT_STEP_BUDGET = 200  # On a page for which no trials were requested.
_SAMPLED_TRIALS = 12  # At most this many are spread evenly over a run.


class TrialBrowser:
    """Renders trials for a report, caching them for a page that follows a live run.

    Args:
        wanted: The numbers of the trials to show. If it is empty, a sample is chosen.
        own_classes: The classes, as module:Class, that the user has named, and that may therefore be imported.
    """

    def __init__(self, wanted: Sequence[int] = (), own_classes: Collection[str] = ()) -> None:
        self.wanted = wanted
        self._own_classes = own_classes
        self._cache = dict[tuple[object, ...], Any]()

    def trials(self, run: Run, trials: Sequence[Trial], run_count: int) -> list[Any]:
        """Return the JSON data of the trials to show of one run.

        Args:
            run: The run.
            trials: Its finished trials.
            run_count: How many runs share the page, and so its budget of steps.
        """
        query = "SELECT trial, count(*) FROM results JOIN intents USING (cell, sequence) WHERE cell = ? GROUP BY trial"
        step_counts = dict(map(tuple, run.rows(query, (run.cell,))))
        finished = {trial.number: trial for trial in trials}
        numbers = self._choose_trials(run.folder, step_counts, finished, run_count)
        corrected = tuple(run.rows("SELECT count(*), max(corrected_s) FROM corrections")[0])
        owner = run.folder, run.cell
        keys = {(owner, number, step_counts[number], number in finished, corrected): number for number in numbers}
        self._cache = {key: each for key, each in self._cache.items() if key in keys or key[0] != owner}
        maps = ValueMaps(run, self._own_classes)
        for key, number in keys.items():
            if key not in self._cache:
                self._cache[key] = _render_trial(number, finished.get(number), run.trial_transitions(number), maps)
        return [self._cache[key] for key in keys]

    def _choose_trials(
        self, folder: Path, step_counts: dict[int, int], finished: dict[int, Trial], run_count: int
    ) -> list[int]:
        """Return the requested trials; or else the latest, the first, the latest failures and an even sample."""
        if self.wanted:
            if missing := sorted(set(self.wanted) - set(step_counts)):
                raise RosRlError(f"The run '{folder}' has no action in trial {missing[0]}. Name one of its trials.")
            if sum(step_counts[number] for number in self.wanted) * run_count > MAX_STEPS:
                raise RosRlError(f"Those trials have over {MAX_STEPS:,} steps, the limit for a page. Ask for fewer.")
            return sorted(set(self.wanted))
        numbers = sorted(step_counts)
        failed = [number for number in numbers if number in finished and not finished[number].verdict.completed]
        # A power of two, so that the sample mostly stays the same as the run grows.
        stride = 2 ** math.ceil(math.log2(max(len(numbers) / _SAMPLED_TRIALS, 1)))
        chosen: list[int] = []
        for number in dict.fromkeys([*numbers[:-3:-1], *numbers[:1], *failed[:-3:-1], *numbers[::stride]]):
            room = _DEFAULT_STEP_BUDGET / run_count - sum(step_counts[each] for each in chosen)
            if step_counts[number] <= (room if chosen else MAX_STEPS / run_count):
                chosen.append(number)
        return sorted(chosen)


def _render_trial(number: int, trial: Trial | None, transitions: list[Transition], maps: ValueMaps) -> dict[str, Any]:
    steps = []
    values_caption = maps.load_for_action(transitions[0].intent.sequence)
    for index, transition in enumerate(transitions):
        intent, result = transition.intent, transition.result
        before, after, action = intent.before.heightmap, result.after.heightmap, intent.action
        observed = bool(np.isfinite(before.height_m).any())
        view = top_view(before)
        draw_action(view, action, before.workspace)
        values = maps.render(intent, index) if observed else None
        steps.append(
            {
                "action": intent.sequence,
                "primitive": action.primitive.label,
                "succeeded": result.score.succeeded,
                "text": _describe_step(action, transition),
                "before": _jpeg_data_url(view),
                "after": _jpeg_data_url(top_view(after)),
                "values": "" if values is None else _jpeg_data_url(values),
            }
        )
    label = str(trial) if trial else f"trial {number}: unfinished after {len(steps)}"
    return {
        "number": number,
        "label": label,
        "completed": trial and trial.verdict.completed,
        "steps": steps,
        "values_caption": values_caption,
    }


def _describe_step(action: Action, transition: Transition) -> str:
    result, score = transition.result, transition.result.score
    cause = ActionSummary.of(transition.intent, result).failure_cause.partition(":")[0]
    how = "was discarded" if result.discarded else f"failed ({cause})" if cause else "succeeded"
    setback = " and undid progress" if score.setback and cause != "undid progress" else ""
    return (
        f"Action {result.sequence}: a {action.primitive.label} at ({action.x_m:.3f}, {action.y_m:.3f}) m and "
        f"{math.degrees(action.yaw_rad):.0f}°, valued at {action.value:.2f}, {how}"
        f"{setback}. Reward {score.reward:.2f}, progress {score.progress:.0%}. "
        f"{result.outcome.refusal}"
    ).strip()


def _jpeg_data_url(picture: Array) -> str:
    data = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
