"""Language commands, on scenes, colour pairs and sentence templates that were held out from training."""

import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ros_rl.bench.common import TEST_ENV_SEED, TEST_SEED, TEST_TRIALS, Report, at_least, at_most
from ros_rl.core.actions import Observation
from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.heightmap import LabelledHeightmap
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.language import templates
from ros_rl.language.examples import HELD_OUT_PAIRS
from ros_rl.language.executor import InstructionExecutor
from ros_rl.language.grounding import Grounder, Grounding, clearance_map_m
from ros_rl.language.held_out_templates import COMMAND_TEMPLATES, NON_COMMAND_TEMPLATES
from ros_rl.language.masked_policy import MaskedPolicy
from ros_rl.language.relations import NEXT_TO, ON, RELATIONS, relation_features, relation_labels
from ros_rl.language.scenes import labelled_tables
from ros_rl.language.segmentation import Segment, segmenter_input
from ros_rl.language.templates import ObjectDescription
from ros_rl.language.training import FROM_SCRATCH, train_from_scratch
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task

_SCENES = 500
_BASELINE_TRIALS = 30
_MAX_ACTIONS = 30
_IDEAL_ACTIONS = 6  # Three grasps and three places build a structure of four.
_TIMED_DECISIONS = 100
_MIN_PLACE_PX = 4  # A command whose true place region is smaller has no room, and is not asked.
# No scene holds any of these.
_UNKNOWN_OBJECTS = (
    "the black block",
    "the brown one",
    "white",
    "the ball",
    "the mug",
    "the red ball",
    "the green apple",
)


def measure_language(on_progress: ProgressCallback, retrain: bool = False) -> Report:
    """Evaluate grounding on still scenes, then ordered stacks and rows on the arm, beside a random choice of block.

    With `retrain`, the model is trained first, in place of the bundled one.
    """
    model = (
        train_from_scratch(Settings(), FROM_SCRATCH, COMMAND_TEMPLATES + NON_COMMAND_TEMPLATES, on_progress)
        if retrain
        else None
    )
    settings = Settings().updated({"run.mode": "eval", "run.seed": TEST_SEED, "sim.light_spread": 1})
    ours = Grounder(settings, model)
    baseline = Grounder(settings.updated({"language.model": "random"}), model)
    scenes = list(itertools.islice(labelled_tables(settings, TEST_ENV_SEED), _SCENES))
    rates = grounding_rates(ours, scenes, COMMAND_TEMPLATES, NON_COMMAND_TEMPLATES)
    details = {
        "ours": rates,
        "random block": grounding_rates(baseline, scenes, COMMAND_TEMPLATES, NON_COMMAND_TEMPLATES)["right"],
    }
    on_progress(str(details))
    checks = [
        at_least("right block and place", rates["right"], 0.95),
        at_most("commands about absent objects that would move the arm", rates["absent"], 0.02),
        at_most("99th percentile of a decision, in ms", _decision_p99_ms(settings, ours, scenes), 200),
    ]
    for task in ("stack", "row"):
        task_settings = settings.updated({"task.name": task})
        details[task] = _build_in_order(task_settings, ours, TEST_TRIALS, on_progress)
        details[f"{task}, random block"] = _build_in_order(task_settings, baseline, _BASELINE_TRIALS, on_progress)
        checks.append(at_least(f"a {task} of four in the commanded order", details[task]["completion"], 0.9))
    return {"checks": checks, "details": details}


def grounding_rates(
    grounder: Grounder, scenes: Sequence[LabelledHeightmap], patterns: Sequence[str], non_commands: Sequence[str]
) -> dict[str, Any]:
    """Ground valid and invalid commands in each scene, without moving the arm.

    The true place of a relation comes from the same geometric rule that labels the training data.

    Args:
        grounder: What is evaluated.
        scenes: Heightmaps with their true objects.
        patterns: Sentence templates of commands.
        non_commands: Sentence templates that name objects but ask for nothing.

    Returns:
        Under "right", the fraction of valid commands that are grounded correctly. Under "absent", "ambiguous" and
        "no command", the fraction of each invalid kind that would move the arm. Also their "counts", and the valid
        commands' "misses" by cause.
    """
    rng = random.Random(0)
    results: dict[str, list[bool]] = {}
    misses = Counter[str]()
    for scene in scenes:
        names = [name for name in scene.names if name]
        descriptions = {block: _describe(name, rng) for block, name in enumerate(scene.names) if name and name[0]}
        unique = {
            block: description
            for block, description in descriptions.items()
            if sum(map(description.fits, names)) == 1 and _is_visible(scene, block)
        }
        for moved, reference in itertools.permutations(unique, 2):
            relation = rng.randrange(len(RELATIONS))
            if frozenset((unique[moved].color, unique[reference].color)) not in HELD_OUT_PAIRS:
                continue
            region = _true_place_region(scene, moved, reference, relation)
            if region.sum() >= _MIN_PLACE_PX:
                command = _sentence(patterns, unique[moved], relation, unique[reference], rng)
                grounding = grounder.ground(command, scene.heightmap)
                results.setdefault("right", []).append(correct := _is_correct(grounding, scene, moved, region))
                misses[grounding.refusal or "wrong block or place"] += not correct
        if not unique:
            continue
        present = rng.choice(list(unique.values()))
        candidates = [
            ObjectDescription(color, shape) for color in COLORS for shape in ("", "", "", rng.choice(SHAPE_NAMES))
        ]
        invalid: dict[str, Sequence[ObjectDescription | str]] = {
            "absent": [each for each in candidates if not any(map(each.fits, names))] + [*_UNKNOWN_OBJECTS],
            "ambiguous": [each for each in descriptions.values() if sum(map(each.fits, names)) > 1],
        }
        for kind, options in invalid.items():
            for option in rng.sample(options, min(len(options), 2)):
                first, second = rng.sample([option, present], 2)
                command = _sentence(patterns, first, rng.randrange(len(RELATIONS)), second, rng)
                results.setdefault(kind, []).append(not grounder.ground(command, scene.heightmap).refusal)
        if len(unique) > 1:
            first, second = (_noun_phrase(each, rng) for each in rng.sample(list(unique.values()), 2))
            sentence = rng.choice(non_commands).format(a=first, b=second, relation="on")
            results.setdefault("no command", []).append(not grounder.ground(sentence, scene.heightmap).refusal)
    rates = {kind: round(float(np.mean(outcomes)), 4) for kind, outcomes in results.items()}
    return rates | {"counts": {kind: len(outcomes) for kind, outcomes in results.items()}, "misses": dict(+misses)}


def _build_in_order(
    settings: Settings, grounder: Grounder, trials: int, on_progress: ProgressCallback
) -> dict[str, float]:
    """Command each cube on or next to the one before, in a random order of colours. Check by the true poses."""
    world, task, rng = World(settings), make_task(settings), random.Random(settings.run.seed)
    cell = simulated_cell(world)
    relation = ON if settings.task.name == "stack" else NEXT_TO
    commander = InstructionExecutor(settings, cell, grounder=grounder)
    successes = total_actions = 0
    for trial in range(trials):
        cell.reset(task.request(scene_seed("eval", settings.run.seed, trial), trial))
        cubes = [ObjectDescription(name) for block in world.blocks for name, rgb in COLORS.items() if rgb == block.rgb]
        commands = [
            _sentence(COMMAND_TEMPLATES, cube, relation, previous, rng) for previous, cube in itertools.pairwise(cubes)
        ]
        result = commander.follow(commands)
        verdict, centres_m = cell.ground_truth(), world.block_positions_m
        ordered = (np.diff(centres_m, axis=0) @ (centres_m[-1] - centres_m[0]) > 0).all()
        upright = relation != ON or centres_m[-1, 2] > centres_m[0, 2]
        success = bool(verdict and verdict.completed and ordered and upright and result.actions <= _MAX_ACTIONS)
        successes += success
        total_actions += result.actions
        outcome = "completed" if success else "not completed"
        on_progress(f"{settings.task.name} {trial}: {outcome} in {result.actions}. {result.text}")
    efficiency = _IDEAL_ACTIONS * successes / max(total_actions, 1)
    return {"completion": successes / trials, "efficiency": round(efficiency, 3)}


def _decision_p99_ms(settings: Settings, grounder: Grounder, scenes: Sequence[LabelledHeightmap]) -> float:
    """Return the 99th percentile of the time from a command and a heightmap to a grasp."""
    policy = MaskedPolicy(settings)
    times_s: list[float] = []
    for scene in scenes:
        names = [" ".join(name) for name in scene.names if name]
        began = time.perf_counter()
        grounding = grounder.ground(f"put the {names[0]} next to the {names[-1]}", scene.heightmap)
        if not grounding.refusal and policy.choose(grounding, Observation(scene.heightmap), 0):
            times_s.append(time.perf_counter() - began)
        if len(times_s) == _TIMED_DECISIONS:
            break
    return 1000 * float(np.percentile(times_s, 99))


def _is_visible(scene: LabelledHeightmap, block: int) -> bool:
    """Return whether the camera sees over half of the block's top."""
    top = scene.instance_ids == block
    return bool(np.isfinite(scene.heightmap.height_m)[top].sum() > top.sum() / 2)


def _describe(name: tuple[str, str], rng: random.Random) -> ObjectDescription:
    color, shape = name
    return ObjectDescription(color, shape if rng.random() < 0.4 else "")


def _noun_phrase(description: ObjectDescription | str, rng: random.Random) -> str:
    return description if isinstance(description, str) else templates.object_phrase(description, rng)


def _sentence(
    patterns: Sequence[str],
    moved: ObjectDescription | str,
    relation: int,
    reference: ObjectDescription | str,
    rng: random.Random,
) -> str:
    return rng.choice(patterns).format(
        a=_noun_phrase(moved, rng), relation=templates.relation_phrase(relation, rng), b=_noun_phrase(reference, rng)
    )


def _true_place_region(scene: LabelledHeightmap, moved: int, reference: int, relation: int) -> Array:
    layers, kernel = segmenter_input(scene.heightmap), np.ones((3, 3), np.uint8)
    moved_segment, reference_segment = (
        Segment(cv2.erode((scene.instance_ids[::2, ::2] == block).astype(np.uint8), kernel) > 0, layers)
        for block in (moved, reference)
    )
    region = relation_labels(relation_features(reference_segment, moved_segment.radius_m, math.pi / 2))[..., relation]
    if relation == ON:
        return region
    return np.asarray(region & (clearance_map_m(scene.heightmap, moved_segment) > moved_segment.radius_m + 0.006))


def _is_correct(grounding: Grounding, scene: LabelledHeightmap, moved: int, region: Array) -> bool:
    """Return whether 90 % of the grasp mask lie on the block, and 90 % of the place mask within 8 mm of the region."""
    if grounding.place_mask is None:
        return False
    near_region = cv2.dilate(region.astype(np.uint8), np.ones((5, 5), np.uint8))
    on_block = scene.instance_ids[::2, ::2][grounding.moved[0].core] == moved
    return bool(on_block.mean() >= 0.9 and near_region[grounding.place_mask].mean() >= 0.9)
