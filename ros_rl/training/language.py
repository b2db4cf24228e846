"""Training the grounding model on simulated tables, and on the moves in a user's own runs."""

import itertools
import math
import random
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.language import fitting, phrasing
from ros_rl.affordance.language.grounding import check_resolution
from ros_rl.affordance.language.lessons import Lesson, NamedTable, bare, lessons_of_move
from ros_rl.affordance.language.model import GroundingModel
from ros_rl.affordance.language.things import layers_of
from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import LabelledTable
from ros_rl.core.protocols import Tell
from ros_rl.core.records import Intent, Transition
from ros_rl.core.settings import Settings
from ros_rl.rl.weights import seeded
from ros_rl.sim.tabletop import labelled_tables

_BATCH, _SORTED_BATCHES, _OWN_SHARE, _OUTLINED_TABLES, _PLACE_THINGS = 48, 5, 4, 1000, 150
_SCRATCH_RATE, _ONWARD_RATE = 0.006, 0.003


@dataclass(frozen=True)
class Course:
    tables: int
    steps: int


FROM_SCRATCH, ONWARD = Course(2400, 6000), Course(200, 600)


def train_from_scratch(settings: Settings, course: Course, shunned: Collection[str], tell: Tell) -> GroundingModel:
    """No sentence has one of the `shunned` patterns."""
    check_resolution(settings.workspace.resolution_m)
    seed = settings.run.seed
    rng, tables = np.random.default_rng(seed), labelled_tables(settings, 2 * seed)  # odd seeds are for tests
    with seeded(seed):
        model = GroundingModel(phrasing.vocabulary())
        first = list(itertools.islice(tables, min(course.tables, _OUTLINED_TABLES)))
        tell(f"simulated {len(first)} tables")
        crops = [crop for table in first for crop in fitting.outline_examples(table)]
        fitting.fit_outliner(model, crops, course.steps // 2, rng, tell)
        found = (thing for table in first for thing in model.outliner.things(layers_of(table.heightmap)))
        if not (things := list(itertools.islice(found, _PLACE_THINGS))):
            raise RosRlError(f"{course.steps} steps were too few to find any block. Ask for 500 or more.")
        fitting.fit_places(model, things, course.steps // 4, rng, tell)
        named = _named(itertools.islice(itertools.chain(first, tables), course.tables), model)
        fitting.fit_words(model, _batches(named, [], shunned, seed), course.steps, _SCRATCH_RATE, tell)
    return model


def train_on(
    settings: Settings,
    model: GroundingModel,
    trials: Iterable[list[Transition]],
    captions: Mapping[int, str],
    course: Course,
    tell: Tell,
) -> tuple[GroundingModel, int]:
    """Gives a new model, and how many moves it learned from. Simulated tables are mixed in, lest it forget."""
    seed, facing_rad = settings.run.seed, math.radians(settings.language.viewpoint_deg)
    rng, by_move, unused = random.Random(seed), list[list[Lesson]](), set(captions)
    for grasp, place in _moves(trials):
        check_resolution(grasp.before.heightmap.workspace.resolution_m)
        said = captions.get(grasp.sequence) or captions.get(place.sequence, "")
        if lessons := lessons_of_move(grasp, place, said, model, facing_rad, rng):
            by_move.append(lessons)
            unused -= {grasp.sequence, place.sequence}
    if unused:
        tell(f"These captions are of no move on or beside a block, and are not used: {str(sorted(unused))[1:-1][:200]}")
    if not (own := list(itertools.chain(*by_move))):
        raise RosRlError(
            "No block was moved onto or beside another, with a caption or a known colour. Give other runs."
        )
    with seeded(seed):
        model = model.knowing([word for lesson in own for word in lesson.words if word != phrasing.STRANGE])
        named = _named(itertools.islice(labelled_tables(settings, 2 * seed), course.tables), model)
        fitting.fit_words(model, _batches(named, own, (), seed), course.steps, _ONWARD_RATE, tell)
    return model, len(by_move)


def _moves(trials: Iterable[list[Transition]]) -> Iterator[tuple[Intent, Intent]]:
    """Each grasp that held, with the place that followed it if that succeeded."""
    for grasp, place in (pair for trial in trials for pair in itertools.pairwise(trial)):
        kinds = grasp.intent.action.primitive, place.intent.action.primitive
        worked = grasp.result.outcome.grasped and place.result.score.succeeded
        kept = not (grasp.result.discarded or place.result.discarded)
        if kinds == (Primitive.GRASP, Primitive.PLACE) and worked and kept:
            yield grasp.intent, place.intent


def _named(tables: Iterable[LabelledTable], model: GroundingModel) -> list[NamedTable]:
    return [named for table in tables if (named := NamedTable.of(table, model))]


def _batches(
    tables: list[NamedTable], own: list[Lesson], shunned: Collection[str], seed: int
) -> Iterator[list[Lesson]]:
    """Each has sentences of a like length, which saves most of the padding."""
    rng, patterns = random.Random(seed), set(map(bare, shunned))
    while True:
        lessons = [
            rng.choice(own) if own and at % _OWN_SHARE == 0 else rng.choice(tables).lesson(rng, patterns)
            for at in range(_BATCH * _SORTED_BATCHES)
        ]
        lessons.sort(key=lambda lesson: len(lesson.words))
        for start in rng.sample(range(0, len(lessons), _BATCH), _SORTED_BATCHES):
            yield lessons[start : start + _BATCH]
