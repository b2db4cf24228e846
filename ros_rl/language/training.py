"""Trains the grounding model on simulated scenes, or fine-tunes it on the moves in a user's runs."""

import itertools
import math
import random
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import LabelledHeightmap
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Intent, Transition
from ros_rl.core.settings import Settings
from ros_rl.language import templates, trainer
from ros_rl.language.examples import TrainingExample, TrainingScene, examples_from_move, normalize_template
from ros_rl.language.grounding import check_resolution
from ros_rl.language.model import GroundingModel
from ros_rl.language.scenes import labelled_tables
from ros_rl.language.segmentation import segmenter_input
from ros_rl.learning.seeds import split_seed
from ros_rl.learning.weights import seeded

_BATCH_SIZE = 48
_BATCHES_PER_SORT = 5  # This many batches are sampled together, and their sentences grouped by length.
_USER_EXAMPLE_INTERVAL = 4  # In fine-tuning, every fourth example is from the user's runs.
_MAX_SEGMENTATION_SCENES = 1000
_PLACE_REFERENCES = 150  # segments about which the placement network is trained
_SCRATCH_LEARNING_RATE = 0.006
_FINE_TUNING_LEARNING_RATE = 0.003


@dataclass(frozen=True)
class TrainingConfig:
    """The size of a training job."""

    tables: int  # simulated scenes
    steps: int  # updates of the word stage. From scratch, segmentation gets half as many, and placement a quarter.


FROM_SCRATCH = TrainingConfig(tables=2400, steps=6000)
FINE_TUNING = TrainingConfig(tables=200, steps=600)


def train_from_scratch(
    settings: Settings, config: TrainingConfig, held_out: Collection[str], on_progress: ProgressCallback
) -> GroundingModel:
    """Train a new model on simulated scenes. No training sentence uses one of the `held_out` templates."""
    check_resolution(settings.workspace.resolution_m)
    seed = settings.run.seed
    rng = np.random.default_rng(seed)
    tables = labelled_tables(settings, split_seed(seed, training=True))
    with seeded(seed):
        model = GroundingModel(templates.vocabulary())
        first_tables = list(itertools.islice(tables, min(config.tables, _MAX_SEGMENTATION_SCENES)))
        on_progress(f"simulated {len(first_tables)} scenes")
        crops = [crop for table in first_tables for crop in trainer.segmentation_crops(table)]
        trainer.fit_segmenter(model, crops, config.steps // 2, rng, on_progress)

        segments = (each for table in first_tables for each in model.outliner.segment(segmenter_input(table.heightmap)))
        if not (references := list(itertools.islice(segments, _PLACE_REFERENCES))):
            raise RosRlError(f"After {config.steps} steps the segmenter finds no block. Ask for 500 steps or more.")
        trainer.fit_places(model, references, config.steps // 4, rng, on_progress)

        scenes = _segment_scenes(itertools.islice(itertools.chain(first_tables, tables), config.tables), model)
        batches = _batches(scenes, [], held_out, seed)
        trainer.fit_words(model, batches, config.steps, _SCRATCH_LEARNING_RATE, on_progress)
    return model


def fine_tune(
    settings: Settings,
    model: GroundingModel,
    trials: Iterable[list[Transition]],
    captions: Mapping[int, str],
    config: TrainingConfig,
    on_progress: ProgressCallback,
) -> tuple[GroundingModel, int]:
    """Fine-tune a copy of the model on recorded moves, mixed with simulated scenes so that it does not forget.

    `captions` holds the user's commands, by the number of the grasp or the place. Their new words join the vocabulary.

    Returns:
        The new model, and the number of moves that it learned from.

    Raises:
        RosRlError: If no move gives a training example.
    """
    seed, facing_rad = settings.run.seed, math.radians(settings.language.viewpoint_deg)
    rng = random.Random(seed)
    user_examples: list[TrainingExample] = []
    move_count, unused_captions = 0, set(captions)
    for grasp, place in _successful_moves(trials):
        check_resolution(grasp.before.heightmap.workspace.resolution_m)
        caption = captions.get(grasp.sequence) or captions.get(place.sequence, "")
        if examples := examples_from_move(grasp, place, caption, model, facing_rad, rng):
            user_examples += examples
            move_count += 1
            unused_captions -= {grasp.sequence, place.sequence}
    if unused_captions:
        numbers = ", ".join(map(str, sorted(unused_captions)))[:200]
        on_progress(f"These actions moved no block onto or beside another, so their captions are not used: {numbers}")
    if not user_examples:
        raise RosRlError(
            "No block was moved onto or beside another, with a caption or a known colour. Give other runs."
        )
    with seeded(seed):
        words = [word for example in user_examples for word in example.words if word != templates.UNKNOWN_WORD]
        model = model.with_words(words)
        scenes = _segment_scenes(
            itertools.islice(labelled_tables(settings, split_seed(seed, training=True)), config.tables), model
        )
        batches = _batches(scenes, user_examples, (), seed)
        trainer.fit_words(model, batches, config.steps, _FINE_TUNING_LEARNING_RATE, on_progress)
    return model, move_count


def _successful_moves(trials: Iterable[list[Transition]]) -> Iterator[tuple[Intent, Intent]]:
    """Yield each grasp that held an object and was followed by a successful place, with that place."""
    for grasp, place in (pair for trial in trials for pair in itertools.pairwise(trial)):
        primitives = grasp.intent.action.primitive, place.intent.action.primitive
        succeeded = grasp.result.outcome.grasped and place.result.score.succeeded
        discarded = grasp.result.discarded or place.result.discarded
        if primitives == (Primitive.GRASP, Primitive.PLACE) and succeeded and not discarded:
            yield grasp.intent, place.intent


def _segment_scenes(tables: Iterable[LabelledHeightmap], model: GroundingModel) -> list[TrainingScene]:
    return [scene for table in tables if (scene := TrainingScene.from_table(table, model))]


def _batches(
    scenes: list[TrainingScene], user_examples: list[TrainingExample], held_out: Collection[str], seed: int
) -> Iterator[list[TrainingExample]]:
    """Yield batches endlessly. Each has sentences of similar length, which saves most of the padding."""
    rng, excluded = random.Random(seed), set(map(normalize_template, held_out))
    while True:
        examples = [
            rng.choice(user_examples)
            if user_examples and index % _USER_EXAMPLE_INTERVAL == 0
            else rng.choice(scenes).sample_example(rng, excluded)
            for index in range(_BATCH_SIZE * _BATCHES_PER_SORT)
        ]
        examples.sort(key=lambda example: len(example.words))
        for start in rng.sample(range(0, len(examples), _BATCH_SIZE), _BATCHES_PER_SORT):
            yield examples[start : start + _BATCH_SIZE]
