"""A tree search for the augmentations with which a regressor does best on another sensor."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ros_rl.skills.cloning.augmentation import CHANCES, OPERATIONS, Augmentation
from ros_rl.skills.cloning.dataset import Dataset
from ros_rl.skills.cloning.network import SkillNetwork
from ros_rl.skills.cloning.training import fit, validate
from ros_rl.skills.settings import CloningSettings

_LENGTH, _CURIOSITY, _WORST_CM, _TUNING_SHARE = 8, 0.5, 10.0, 0.1


@dataclass
class _Node:
    visits: int = 0
    total: float = 0.0
    children: dict[Any, "_Node"] = field(default_factory=dict)


def search(score: Callable[[str], float], rounds: int, rng: np.random.Generator) -> tuple[str, float]:
    """The best pipeline that was tried, and its score. The first has no augmentation at all.

    Each operation is three levels of the tree: its name, its strength and its chance. Untried choices come first.
    """
    root, best = _Node(), ("", score(""))
    for _ in range(rounds):
        way, choices = [root], list[Any]()
        while len(choices) < 3 * _LENGTH:
            node, options = way[-1], _options(choices)
            if untried := [each for each in options if each not in node.children]:
                choices.append(untried[rng.integers(len(untried))])
            else:
                choices.append(max(options, key=lambda each: _promise(node, node.children[each])))
            way.append(node.children.setdefault(choices[-1], _Node()))
        pipeline = [Augmentation(*choices[at : at + 3]) for at in range(0, len(choices), 3)]
        value = score(text := " ".join(str(each) for each in pipeline if each.name != "identity"))
        for node in way:
            node.visits, node.total = node.visits + 1, node.total + value
        best = max(best, (text, value), key=lambda each: each[1])
    return best


def error_after_tuning_cm(
    regressor: SkillNetwork, data: Dataset, test: Dataset, settings: CloningSettings, pipeline: str, seed: int
) -> float:
    tuned, updates = copy.deepcopy(regressor), math.ceil(_TUNING_SHARE * settings.updates)
    fit(tuned, data, replace(settings, augment=pipeline, updates=updates), seed, lambda news: None, acts=False)
    return validate(tuned, test, held_out=False)["error_cm"]


def score_of(error_cm: float) -> float:
    return 1 - min(error_cm / _WORST_CM, 1)


def _options(choices: list[Any]) -> list[Any]:
    if len(choices) % 3 == 0:
        return [name for name in OPERATIONS if name == "identity" or name not in choices]
    return list(OPERATIONS[choices[-1]][0] if len(choices) % 3 == 1 else CHANCES)


def _promise(parent: _Node, child: _Node) -> float:
    return child.total / child.visits + _CURIOSITY * math.sqrt(math.log(parent.visits) / child.visits)
