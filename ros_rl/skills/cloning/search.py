"""Monte Carlo tree search for the augmentations with which a position regressor transfers best to another sensor."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ros_rl.skills.cloning.augmentation import OPERATIONS, PROBABILITIES, Augmentation
from ros_rl.skills.cloning.dataset import Dataset
from ros_rl.skills.cloning.network import SkillNetwork
from ros_rl.skills.cloning.training import fit, validate
from ros_rl.skills.settings import CloningSettings

_PIPELINE_LENGTH = 8
_LEVELS_PER_AUGMENTATION = 3  # Its name, its strength and its probability.
_EXPLORATION_WEIGHT = 0.5  # In the upper confidence bound.
_ZERO_SCORE_ERROR_CM = 10.0
_FINE_TUNING_FRACTION = 0.1  # Of `cloning.updates`, for each candidate pipeline.


@dataclass
class _Node:
    visits: int = 0
    total_score: float = 0.0
    children: dict[Any, "_Node"] = field(default_factory=dict)


def search(score: Callable[[str], float], rounds: int, rng: np.random.Generator) -> tuple[str, float]:
    """Return the best pipeline that was tried, as text for `cloning.augment`, and its score.

    The empty pipeline is scored first, and then one more in each round. At each node, untried choices come first, and
    after that the one with the highest upper confidence bound.
    """
    root = _Node()
    best = ("", score(""))
    for _ in range(rounds):
        path = [root]
        choices: list[Any] = []
        while len(choices) < _LEVELS_PER_AUGMENTATION * _PIPELINE_LENGTH:
            node, options = path[-1], _next_options(choices)
            if untried := [option for option in options if option not in node.children]:
                choices.append(untried[rng.integers(len(untried))])
            else:
                choices.append(max(options, key=lambda option: _upper_confidence_bound(node, node.children[option])))
            path.append(node.children.setdefault(choices[-1], _Node()))
        starts = range(0, len(choices), _LEVELS_PER_AUGMENTATION)
        pipeline = [Augmentation(*choices[start : start + _LEVELS_PER_AUGMENTATION]) for start in starts]
        text = " ".join(str(each) for each in pipeline if each.name != "identity")
        value = score(text)
        for node in path:
            node.visits += 1
            node.total_score += value
        best = max(best, (text, value), key=lambda candidate: candidate[1])
    return best


def error_after_tuning_cm(
    regressor: SkillNetwork, data: Dataset, test: Dataset, settings: CloningSettings, pipeline: str, seed: int
) -> float:
    """Fine-tune a copy of the regressor on `data` with a pipeline, and return its median cube error on `test`."""
    tuned = copy.deepcopy(regressor)
    tuning = replace(settings, augment=pipeline, updates=math.ceil(_FINE_TUNING_FRACTION * settings.updates))
    fit(tuned, data, tuning, seed, lambda message: None, learn_actions=False)
    return validate(tuned, test, held_out=False)["error_cm"]


def error_to_score(error_cm: float) -> float:
    """Convert a position error to a score for `search`: 1 for no error, falling to 0 at 10 cm."""
    return 1 - min(error_cm / _ZERO_SCORE_ERROR_CM, 1)


def _next_options(choices: list[Any]) -> list[Any]:
    level = len(choices) % _LEVELS_PER_AUGMENTATION
    if level == 0:
        return [name for name in OPERATIONS if name == "identity" or name not in choices]
    return list(OPERATIONS[choices[-1]].strengths if level == 1 else PROBABILITIES)


def _upper_confidence_bound(parent: _Node, child: _Node) -> float:
    return child.total_score / child.visits + _EXPLORATION_WEIGHT * math.sqrt(math.log(parent.visits) / child.visits)
