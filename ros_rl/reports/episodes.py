"""What a report shows of a run of episodes."""

from collections.abc import Sequence

import numpy as np

from ros_rl.core.records import Episode
from ros_rl.reports.charts import POINTS, Points, path_plot
from ros_rl.reports.curves import Curve
from ros_rl.store.run import Run

_WINDOW, _PLOTS, _MAX_TERMS = 50, 12, 12


def episode_curves(episodes: Sequence[Episode], most: int = POINTS) -> dict[str, Points]:
    """By name, over the steps taken: means of a sliding window, with their 95 % intervals."""
    steps = np.cumsum([each.steps for each in episodes]).tolist()
    judged = [at for at, each in enumerate(episodes) if each.success is not None]
    completion = Curve("", "", [steps[at] for at in judged], [bool(episodes[at].success) for at in judged], _WINDOW)
    series = {"return": [each.reward for each in episodes], "length": [float(each.steps) for each in episodes]}
    for name in list(dict.fromkeys(name for each in episodes for name in each.terms))[:_MAX_TERMS]:
        series[f"term/{name}"] = [each.terms.get(name, 0.0) for each in episodes]
    ends = np.unique(np.linspace(1, len(episodes), min(most, len(episodes))).round().astype(int)).tolist()

    def point(values: list[float], end: int) -> tuple[int, float, float, float]:
        window = np.array(values[max(end - _WINDOW, 0) : end])
        mean, half = float(window.mean()), 1.96 * float(window.std() / np.sqrt(len(window)))
        return steps[end - 1], mean, mean - half, mean + half

    return {"completion": completion.points(most)} | {
        name: [point(each, end) for end in ends] for name, each in series.items()
    }


def title_of(name: str) -> str:
    return f"{name.removeprefix('term/').capitalize()}, over {_WINDOW} episodes"


def path_plots(run: Run, episodes: Sequence[Episode], numbers: Sequence[int]) -> str:
    """Of those episodes; or of the latest that have paths."""
    settings = run.settings
    edges_m = [float(settings[f"workspace.{axis}_{end}_m"]) for axis in "xy" for end in ("min", "max")]
    drawn = [at for at, each in enumerate(episodes) if any(each.paths_m.values()) and (not numbers or at in numbers)]
    return "".join(
        path_plot(f"{at}: {episodes[at]}", episodes[at].paths_m, edges_m) for at in drawn[-len(numbers) or -_PLOTS :]
    )
