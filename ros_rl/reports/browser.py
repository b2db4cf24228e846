"""The trials that a page can be stepped through, as pictures and plain data."""

import base64
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ros_rl.core.actions import Action
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Transition, Trial
from ros_rl.perception.pictures import draw_action, top_view
from ros_rl.reports.values import ValueMaps
from ros_rl.store.run import Run

MAX_STEPS = 2000  # on a page, at about 50 kB each
_SHOWN, _USUAL_STEPS = 12, 200


class TrialBrowser:
    """Keeps what it has drawn, for a page that follows a live run."""

    def __init__(self, wanted: Sequence[int] = ()) -> None:
        self.wanted, self._drawn = wanted, dict[tuple[object, ...], Any]()

    def trials(self, run: Run, trials: Sequence[Trial], runs: int) -> list[Any]:
        query = "SELECT trial, count(*) FROM results JOIN intents USING (cell, sequence) WHERE cell = ? GROUP BY trial"
        sizes, finished = dict(map(tuple, run.rows(query, (run.cell,)))), {trial.number: trial for trial in trials}
        numbers = self._chosen(run.folder, sizes, finished, runs)
        corrected = tuple(run.rows("SELECT count(*), max(corrected_s) FROM corrections")[0])
        whose = run.folder, run.cell
        keys = {(whose, number, sizes[number], number in finished, corrected): number for number in numbers}
        self._drawn = {key: each for key, each in self._drawn.items() if key in keys or key[0] != whose}
        maps = ValueMaps(run)
        for key, number in keys.items():
            if key not in self._drawn:
                self._drawn[key] = _trial(number, finished.get(number), run.trial_transitions(number), maps)
        return [self._drawn[key] for key in keys]

    def _chosen(self, folder: Path, sizes: dict[int, int], finished: dict[int, Trial], runs: int) -> list[int]:
        """Those asked for; or the latest, the latest failures, and others from all over the run."""
        if self.wanted:
            if missing := sorted(set(self.wanted) - set(sizes)):
                raise RosRlError(f"The run '{folder}' has no action in trial {missing[0]}. Name one of its trials.")
            if sum(sizes[number] for number in self.wanted) * runs > MAX_STEPS:
                raise RosRlError(f"Those trials have over {MAX_STEPS:,} steps, the limit for a page. Ask for fewer.")
            return sorted(set(self.wanted))
        every = sorted(sizes)
        failed = [number for number in every if number in finished and not finished[number].verdict.completed]
        stride = 2 ** math.ceil(math.log2(max(len(every) / _SHOWN, 1)))  # so that they stay the same as the run grows
        chosen: list[int] = []
        for number in dict.fromkeys([*every[:-3:-1], *every[:1], *failed[:-3:-1], *every[::stride]]):
            room = _USUAL_STEPS / runs - sum(sizes[each] for each in chosen)
            chosen += [number] if sizes[number] <= (room if chosen else MAX_STEPS / runs) else []
        return sorted(chosen)


def _trial(number: int, trial: Trial | None, transitions: list[Transition], maps: ValueMaps) -> dict[str, Any]:
    steps, by = [], maps.begin(transitions[0].intent.sequence)
    for at, transition in enumerate(transitions):
        intent, result = transition.intent, transition.result
        before, after, action = intent.before.heightmap, result.after.heightmap, intent.action
        seen = bool(np.isfinite(before.height_m).any())
        view = top_view(before)
        draw_action(view, action, before.workspace)
        values = maps.picture(intent, at) if seen else None
        steps.append(
            {
                "action": intent.sequence,
                "primitive": action.primitive.label,
                "good": result.score.succeeded,
                "text": _described(action, transition),
                "before": _jpeg(view),
                "after": _jpeg(top_view(after)),
                "values": "" if values is None else _jpeg(values),
            }
        )
    label = str(trial) if trial else f"trial {number}: unfinished after {len(steps)}"
    return {"number": number, "label": label, "good": trial and trial.verdict.completed, "steps": steps, "by": by}


def _described(action: Action, transition: Transition) -> str:
    result, score = transition.result, transition.result.score
    how = "was discarded" if result.discarded else "succeeded" if score.succeeded else "failed"
    return (
        f"Action {result.sequence}: a {action.primitive.label} at ({action.x_m:.3f}, {action.y_m:.3f}) m and "
        f"{math.degrees(action.yaw_rad):.0f}°, valued at {action.value:.2f}, {how}"
        f"{' and undid progress' * score.setback}. Reward {score.reward:.2f}, progress {score.progress:.0%}. "
        f"{result.outcome.refusal}"
    ).strip()


def _jpeg(picture: Array) -> str:
    data = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}"
