"""The curves and path plots of a run of episodes, from a Gymnasium environment or a skill."""

from collections.abc import Sequence

import numpy as np

from ros_rl.core.records import Episode
from ros_rl.reports.charts import CURVE_POINTS, Points, path_plot
from ros_rl.reports.curves import SuccessCurve, window_ends
from ros_rl.store.run import Run

_WINDOW_EPISODES = 50
_DEFAULT_PATH_PLOTS = 12
_MAX_REWARD_TERMS = 12


def episode_curves(episodes: Sequence[Episode], max_points: int = CURVE_POINTS) -> dict[str, Points]:
    """Return sliding-window means with 95 % intervals, over the number of steps taken.

    The keys are `completion`, `return`, `length`, and `term/NAME` for each reward term.
    """
    steps = np.cumsum([each.steps for each in episodes]).tolist()
    with_outcome = [index for index, each in enumerate(episodes) if each.success is not None]
    successes = [bool(episodes[index].success) for index in with_outcome]
    completion = SuccessCurve("", "", [steps[index] for index in with_outcome], successes, _WINDOW_EPISODES)
    series = {"return": [each.reward for each in episodes], "length": [float(each.steps) for each in episodes]}
    for name in list(dict.fromkeys(name for each in episodes for name in each.terms))[:_MAX_REWARD_TERMS]:
        series[f"term/{name}"] = [each.terms.get(name, 0.0) for each in episodes]
    ends = window_ends(len(episodes), max_points)

    def point(values: list[float], end: int) -> tuple[int, float, float, float]:
        window = np.array(values[max(end - _WINDOW_EPISODES, 0) : end])
        mean, half_width = float(window.mean()), 1.96 * float(window.std() / np.sqrt(len(window)))
        return steps[end - 1], mean, mean - half_width, mean + half_width

    return {"completion": completion.points(max_points)} | {
        name: [point(each, end) for end in ends] for name, each in series.items()
    }


def episode_curve_title(name: str) -> str:
    """Return the chart caption for a key of `episode_curves`."""
    return f"{name.removeprefix('term/').capitalize()}, over {_WINDOW_EPISODES} episodes"


def path_plots(run: Run, episodes: Sequence[Episode], numbers: Sequence[int]) -> str:
    """Return the HTML path plots of the episodes with these numbers; if none is given, of the latest with paths."""
    settings = run.settings
    bounds_m = [float(settings[f"workspace.{axis}_{end}_m"]) for axis in "xy" for end in ("min", "max")]
    drawn = [
        index for index, each in enumerate(episodes) if any(each.paths_m.values()) and (not numbers or index in numbers)
    ]
    drawn = drawn[-(len(numbers) or _DEFAULT_PATH_PLOTS) :]
    return "".join(path_plot(f"{index}: {episodes[index]}", episodes[index].paths_m, bounds_m) for index in drawn)
