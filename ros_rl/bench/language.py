"""Commands on tables, colour pairs and sentence patterns that training never saw."""

import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from ros_rl.bench.common import at_least, at_most
from ros_rl.core.actions import Observation
from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.heightmap import LabelledTable
from ros_rl.core.settings import Settings
from ros_rl.language import templates
from ros_rl.language.examples import HELD_OUT_PAIRS
from ros_rl.language.executor import InstructionExecutor
from ros_rl.language.grounding import Grounder, Grounding, room_m
from ros_rl.language.held_out_templates import NOT_COMMANDS, PATTERNS
from ros_rl.language.masked_policy import MaskedPolicy
from ros_rl.language.relations import NEXT_TO, ON, RELATIONS, features_about, holding_at
from ros_rl.language.scenes import labelled_tables
from ros_rl.language.segmentation import Segment, layers_of
from ros_rl.language.templates import Description
from ros_rl.language.training import FROM_SCRATCH, train_from_scratch
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task
from ros_rl.training.loop import scene_seed

ProgressCallback = Callable[[str], None]
_SEED, _TABLES, _TRIALS, _BASELINE_TRIALS, _MAX_ACTIONS, _TIMED = 1000, 500, 100, 30, 30, 100
_STRANGERS = ("the black block", "the brown one", "white", "the ball", "the mug", "the red ball", "the green apple")


def measure_language(on_progress: ProgressCallback, retrain: bool = False) -> dict[str, Any]:
    model = train_from_scratch(Settings(), FROM_SCRATCH, PATTERNS + NOT_COMMANDS, on_progress) if retrain else None
    settings = Settings().updated({"run.mode": "eval", "run.seed": _SEED, "sim.light_spread": 1})
    ours, baseline = Grounder(settings, model), Grounder(settings.updated({"language.model": "random"}), model)
    tables = list(itertools.islice(labelled_tables(settings, 2 * _SEED + 1), _TABLES))
    found = understanding(ours, tables, PATTERNS, NOT_COMMANDS)
    details = {"ours": found, "random block": understanding(baseline, tables, PATTERNS, NOT_COMMANDS)["right"]}
    on_progress(str(details))
    checks = [
        at_least("right block and place", found["right"], 0.95),
        at_most("commands about absent objects that would move the arm", found["absent"], 0.02),
        at_most("99th percentile of a decision, in ms", _decision_ms(settings, ours, tables), 200),
    ]
    for task in ("stack", "row"):
        own = settings.updated({"task.name": task})
        details[task] = in_order(own, ours, PATTERNS, _TRIALS, on_progress)
        details[f"{task}, random block"] = in_order(own, baseline, PATTERNS, _BASELINE_TRIALS, on_progress)
        checks.append(at_least(f"a {task} of four in the commanded order", details[task]["completion"], 0.9))
    return {"checks": checks, "details": details}


def understanding(
    grounder: Grounder, tables: Sequence[LabelledTable], patterns: Sequence[str], others: Sequence[str]
) -> dict[str, Any]:
    """The share of proper commands that are understood rightly; and of each improper kind, that would move the arm."""
    rng, results, misses = random.Random(0), dict[str, list[bool]](), Counter[str]()
    for table in tables:
        names = [name for name in table.names if name]
        described = {at: _describe(name, rng) for at, name in enumerate(table.names) if name and name[0]}
        unique = {at: each for at, each in described.items() if sum(map(each.fits, names)) == 1 and _in_view(table, at)}
        for a, b in itertools.permutations(unique, 2):
            relation = rng.randrange(len(RELATIONS))
            pair = frozenset((unique[a].color, unique[b].color))
            if pair in HELD_OUT_PAIRS and (region := _true_place(table, a, b, relation)).sum() >= 4:
                words = _sentence(patterns, unique[a], relation, unique[b], rng)
                grounding = grounder.ground(words, table.heightmap)
                results.setdefault("right", []).append(right := _is_right(grounding, table, a, region))
                misses[grounding.refusal or "wrong block or place"] += not right
        if not unique:
            continue
        present = rng.choice(list(unique.values()))
        absent = [Description(color, shape) for color in COLORS for shape in ("", "", "", rng.choice(SHAPE_NAMES))]
        improper: dict[str, Sequence[Description | str]] = {
            "absent": [each for each in absent if not any(map(each.fits, names))] + [*_STRANGERS],
            "ambiguous": [each for each in described.values() if sum(map(each.fits, names)) > 1],
        }
        for kind, options in improper.items():
            for option in rng.sample(options, min(len(options), 2)):
                first, second = rng.sample([option, present], 2)
                words = _sentence(patterns, first, rng.randrange(len(RELATIONS)), second, rng)
                results.setdefault(kind, []).append(not grounder.ground(words, table.heightmap).refusal)
        if len(unique) > 1:
            first, second = (_named(each, rng) for each in rng.sample(list(unique.values()), 2))
            words = rng.choice(others).format(a=first, b=second, relation="on")
            results.setdefault("no command", []).append(not grounder.ground(words, table.heightmap).refusal)
    shares = {kind: round(float(np.mean(each)), 4) for kind, each in results.items()}
    return shares | {"counts": {kind: len(each) for kind, each in results.items()}, "misses": dict(+misses)}


def in_order(
    settings: Settings, grounder: Grounder, patterns: Sequence[str], trials: int, on_progress: ProgressCallback
) -> dict[str, float]:
    """Three steps, each putting the next cube on or next to the last. The order is random; the true poses judge."""
    world, task, rng = World(settings), make_task(settings), random.Random(settings.run.seed)
    cell, relation = simulated_cell(world), ON if settings.task.name == "stack" else NEXT_TO
    commander, completed, actions = InstructionExecutor(settings, cell, grounder=grounder), 0, 0
    for trial in range(trials):
        cell.reset(task.request(scene_seed("eval", settings.run.seed, trial), trial))
        colors = [Description(name) for block in world.blocks for name, rgb in COLORS.items() if rgb == block.rgb]
        answer = commander.follow([_sentence(patterns, b, relation, a, rng) for a, b in itertools.pairwise(colors)])
        verdict, centres_m = cell.judge(), world.block_positions_m
        ordered = (np.diff(centres_m, axis=0) @ (centres_m[-1] - centres_m[0]) > 0).all()
        upright = relation != ON or centres_m[-1, 2] > centres_m[0, 2]
        done = bool(verdict and verdict.completed and ordered and upright and answer.actions <= _MAX_ACTIONS)
        completed, actions = completed + done, actions + answer.actions
        on_progress(
            f"{settings.task.name} {trial}: {'' if done else 'not '}completed in {answer.actions}. {answer.text}"
        )
    return {"completion": completed / trials, "efficiency": round(6 * completed / max(actions, 1), 3)}


def _decision_ms(settings: Settings, grounder: Grounder, tables: Sequence[LabelledTable]) -> float:
    """From words and a heightmap to the grasp."""
    policy, times_s = MaskedPolicy(settings), list[float]()
    for table in tables:
        names = [" ".join(name) for name in table.names if name]
        began = time.perf_counter()
        grounding = grounder.ground(f"put the {names[0]} next to the {names[-1]}", table.heightmap)
        if not grounding.refusal and policy.choose(grounding, Observation(table.heightmap), 0):
            times_s.append(time.perf_counter() - began)
        if len(times_s) == _TIMED:
            break
    return 1000 * float(np.percentile(times_s, 99))


def _in_view(table: LabelledTable, block: int) -> bool:
    """Half of its top, at least."""
    return bool(np.isfinite(table.heightmap.height_m)[table.owners == block].sum() > (table.owners == block).sum() / 2)


def _describe(name: tuple[str, str], rng: random.Random) -> Description:
    return Description(name[0], name[1] * (rng.random() < 0.4))


def _named(description: Description | str, rng: random.Random) -> str:
    return description if isinstance(description, str) else templates.naming(description, rng)


def _sentence(
    patterns: Sequence[str], a: Description | str, relation: int, b: Description | str, rng: random.Random
) -> str:
    return rng.choice(patterns).format(a=_named(a, rng), relation=templates.relating(relation, rng), b=_named(b, rng))


def _true_place(table: LabelledTable, moved: int, reference: int, relation: int) -> Array:
    layers, square = layers_of(table.heightmap), np.ones((3, 3), np.uint8)
    cores = [cv2.erode((table.owners[::2, ::2] == at).astype(np.uint8), square) > 0 for at in (moved, reference)]
    a, b = (Segment(core, layers) for core in cores)
    region = holding_at(features_about(b, a.radius_m, math.pi / 2))[..., relation]
    return region if relation == ON else np.asarray(region & (room_m(table.heightmap, a) > a.radius_m + 0.006))


def _is_right(grounding: Grounding, table: LabelledTable, moved: int, region: Array) -> bool:
    """Nine tenths of the grasp mask lie on the block, and of the place mask within 8 mm of the true place."""
    if grounding.place_mask is None:
        return False
    near = cv2.dilate(region.astype(np.uint8), np.ones((5, 5), np.uint8))
    on_block = table.owners[::2, ::2][grounding.moved[0].core] == moved
    return bool(on_block.mean() >= 0.9 and near[grounding.place_mask].mean() >= 0.9)
