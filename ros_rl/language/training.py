"""Training the grounding model on simulated tables, and on the moves in a user's own runs."""

import itertools
import math
import random
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import LabelledTable
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Intent, Transition
from ros_rl.core.settings import Settings
from ros_rl.language import templates, trainer
from ros_rl.language.examples import NamedTable, TrainingExample, bare, lessons_of_move
from ros_rl.language.grounding import check_resolution
from ros_rl.language.model import GroundingModel
from ros_rl.language.scenes import labelled_tables
from ros_rl.language.segmentation import layers_of
from ros_rl.learning.weights import seeded

_BATCH, _SORTED_BATCHES, _OWN_SHARE, _OUTLINED_TABLES, _PLACE_THINGS = 48, 5, 4, 1000, 150
_SCRATCH_RATE, _ONWARD_RATE = 0.006, 0.003


@dataclass(frozen=True)
class TrainingConfig:
    tables: int
    steps: int


FROM_SCRATCH, ONWARD = TrainingConfig(2400, 6000), TrainingConfig(200, 600)


def train_from_scratch(
    settings: Settings, course: TrainingConfig, shunned: Collection[str], on_progress: ProgressCallback
) -> GroundingModel:
    """No sentence has one of the `shunned` patterns."""
    check_resolution(settings.workspace.resolution_m)
    seed = settings.run.seed
    rng, tables = np.random.default_rng(seed), labelled_tables(settings, 2 * seed)  # odd seeds are for tests
    with seeded(seed):
        model = GroundingModel(templates.vocabulary())
        first = list(itertools.islice(tables, min(course.tables, _OUTLINED_TABLES)))
        on_progress(f"simulated {len(first)} tables")
        crops = [crop for table in first for crop in trainer.outline_examples(table)]
        trainer.fit_outliner(model, crops, course.steps // 2, rng, on_progress)
        found = (thing for table in first for thing in model.outliner.things(layers_of(table.heightmap)))
        if not (things := list(itertools.islice(found, _PLACE_THINGS))):
            raise RosRlError(f"{course.steps} steps were too few to find any block. Ask for 500 or more.")
        trainer.fit_places(model, things, course.steps // 4, rng, on_progress)
        named = _named(itertools.islice(itertools.chain(first, tables), course.tables), model)
        trainer.fit_words(model, _batches(named, [], shunned, seed), course.steps, _SCRATCH_RATE, on_progress)
    return model


def train_on(
    settings: Settings,
    model: GroundingModel,
    trials: Iterable[list[Transition]],
    captions: Mapping[int, str],
    course: TrainingConfig,
    on_progress: ProgressCallback,
) -> tuple[GroundingModel, int]:
    """Gives a new model, and how many moves it learned from. Simulated tables are mixed in, lest it forget."""
    seed, facing_rad = settings.run.seed, math.radians(settings.language.viewpoint_deg)
    rng, by_move, unused = random.Random(seed), list[list[TrainingExample]](), set(captions)
    for grasp, place in _moves(trials):
        check_resolution(grasp.before.heightmap.workspace.resolution_m)
        said = captions.get(grasp.sequence) or captions.get(place.sequence, "")
        if lessons := lessons_of_move(grasp, place, said, model, facing_rad, rng):
            by_move.append(lessons)
            unused -= {grasp.sequence, place.sequence}
    if unused:
        on_progress(
            f"These captions are of no move on or beside a block, and are not used: {str(sorted(unused))[1:-1][:200]}"
        )
    if not (own := list(itertools.chain(*by_move))):
        raise RosRlError(
            "No block was moved onto or beside another, with a caption or a known colour. Give other runs."
        )
    with seeded(seed):
        model = model.knowing([word for lesson in own for word in lesson.words if word != templates.STRANGE])
        named = _named(itertools.islice(labelled_tables(settings, 2 * seed), course.tables), model)
        trainer.fit_words(model, _batches(named, own, (), seed), course.steps, _ONWARD_RATE, on_progress)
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
    tables: list[NamedTable], own: list[TrainingExample], shunned: Collection[str], seed: int
) -> Iterator[list[TrainingExample]]:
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
