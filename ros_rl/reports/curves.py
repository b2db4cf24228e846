"""Learning curves as SVG."""

from collections.abc import Sequence

import numpy as np

from ros_rl.core.actions import Primitive
from ros_rl.core.records import Trial
from ros_rl.store.run import Step

_WIDTH, _HEIGHT, _LEFT, _TOP = 760, 200, 44, 34
_MAX_POINTS = 400


def learning_curves(trials: Sequence[Trial], steps: Sequence[Step]) -> str:
    ends = {step.trial: at + 1 for at, step in enumerate(steps)}
    completions = [(ends[trial.number], trial.verdict.completed) for trial in trials if trial.number in ends]
    grasps = [(at + 1, step.grasped) for at, step in enumerate(steps) if step.primitive == Primitive.GRASP]
    parts = [f'<svg viewBox="0 0 {_WIDTH + 2 * _LEFT} {_HEIGHT + 2 * _TOP}" role="img" aria-label="Learning curves">']
    for share in (0, 0.25, 0.5, 0.75, 1):
        y = _TOP + (1 - share) * _HEIGHT
        parts.append(f'<path d="M{_LEFT} {y}h{_WIDTH}" stroke="#e3e6ec"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{share:.0%}</text>')
    for share, label in ((0, "0"), (0.5, "actions"), (1, str(len(steps)))):
        parts.append(
            f'<text x="{_LEFT + share * _WIDTH}" y="{_TOP + _HEIGHT + 18}" text-anchor="middle">{label}</text>'
        )
    curves = (
        ("completion, last 20 trials", "#2563eb", completions, 20),
        ("grasp success, last 50 grasps", "#c2570c", grasps, 50),
    )
    for index, (label, color, events, window) in enumerate(curves):
        parts.append(f'<text x="{_LEFT + 200 * index}" y="14" fill="{color}">{label}</text>')
        points = " ".join(
            f"{_LEFT + _WIDTH * at / len(steps):.1f},{_TOP + _HEIGHT * (1 - share):.1f}"
            for at, share in _running_share(events, window)
        )
        parts.append(f'<polyline points="{points}" fill="none" stroke="{color}" stroke-width="2"/>')
    return "".join([*parts, "</svg>"])


def _running_share(events: Sequence[tuple[int, bool]], window: int) -> list[tuple[int, float]]:
    successes = [success for _, success in events]
    shown = range(0, len(events), len(events) // _MAX_POINTS + 1)
    return [(events[at][0], float(np.mean(successes[max(at + 1 - window, 0) : at + 1]))) for at in shown]
