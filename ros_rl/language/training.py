"""Trains the colour and shape words on simulated scenes, and fine-tunes them on the moves in a user's runs."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ros_rl.arrangement.segmentation import separate_objects, surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Transition
from ros_rl.core.settings import Settings
from ros_rl.language.appearance import Appearance, appearance_of
from ros_rl.language.examples import Example, MoveLabeller, successful_moves
from ros_rl.language.model import BLOCK_WORDS, LanguageModel
from ros_rl.language.objects import segment
from ros_rl.language.scenes import labelled_tables
from ros_rl.learning.optimizer import Optimizer, warmup_linear_decay
from ros_rl.learning.seeds import split_seed
from ros_rl.learning.weights import seeded

_BATCH_SIZE = 128
_USER_FRACTION = 0.25  # Of a batch, in fine-tuning.
_LEARNING_RATE = 0.004
_NEW_WORD_LR_SCALE = 8  # In fine-tuning the classifiers learn faster, since those of new words start from nothing.


@dataclass(frozen=True)
class TrainingConfig:
    """The size of a training job: the number of simulated scenes, and of gradient steps."""

    tables: int
    steps: int


FROM_SCRATCH = TrainingConfig(tables=2400, steps=6000)
FINE_TUNING = TrainingConfig(tables=200, steps=600)


def train_from_scratch(settings: Settings, config: TrainingConfig, on_progress: ProgressCallback) -> LanguageModel:
    """Train a new model on simulated scenes."""
    with seeded(settings.run.seed):
        model = LanguageModel()
        _fit(model, _simulated_examples(settings, config.tables, on_progress), [], config.steps, on_progress)
    return model


def fine_tune(
    settings: Settings,
    model: LanguageModel,
    trials: Iterable[list[Transition]],
    captions: Mapping[int, str],
    config: TrainingConfig,
    on_progress: ProgressCallback,
) -> tuple[LanguageModel, int]:
    """Fine-tune a copy of the model on recorded moves, mixed with simulated scenes so that it does not forget.

    `captions` holds the user's commands, by the number of the grasp or the place. Their new words join the model.

    Returns:
        The new model, and the number of moves that it learned from.

    Raises:
        RosRlError: If no move gives a training example.
    """
    labeller, own, move_count, unused = MoveLabeller(model, settings), [], 0, set(captions)
    for grasp, place in successful_moves(trials):
        if examples := labeller.label(grasp, place, captions.get(grasp.sequence) or captions.get(place.sequence, "")):
            own += examples
            move_count += 1
            unused -= {grasp.sequence, place.sequence}
    if unused:
        numbers = ", ".join(map(str, sorted(unused)))[:200]
        on_progress(f"These captions describe no move of a block onto or beside another, and are not used: {numbers}")
    if not own:
        raise RosRlError(
            "No block was moved onto or beside another, with a caption or a known colour. Give other runs."
        )
    with seeded(settings.run.seed):
        model = model.with_words(labeller.own_words)
        _fit(model, _simulated_examples(settings, config.tables, on_progress), own, config.steps, on_progress)
    return model, move_count


def _simulated_examples(settings: Settings, tables: int, on_progress: ProgressCallback) -> list[Example]:
    """Segment simulated scenes as a command would, and label each object that is nearly all of one block."""
    examples = []
    for table in itertools.islice(labelled_tables(settings, split_seed(settings.run.seed, training=True)), tables):
        surface = surface_of(table.heightmap)
        for mask in (part for group in separate_objects(surface) for part in segment(surface, group)):
            block = int(np.bincount(table.instance_ids[mask] + 1).argmax()) - 1
            if block >= 0 and (name := table.names[block]) and (table.instance_ids[mask] == block).mean() > 0.7:
                labels = {word: word in (name[0], name[1].replace(" ", "")) for word in BLOCK_WORDS}
                examples.append(Example(appearance_of([Template(surface, mask)]), labels))
    on_progress(f"{tables} simulated scenes gave {len(examples)} objects.")
    return examples


def _fit(
    model: LanguageModel,
    simulated: Sequence[Example],
    own: Sequence[Example],
    steps: int,
    on_progress: ProgressCallback,
) -> None:
    """Minimise the binary cross-entropy of the labelled words, with colour jitter, noise and random flips."""
    examples = [*simulated, *own]
    rgb, patches, top_m = (
        torch.from_numpy(np.concatenate(column)) for column in zip(*(each.appearance for each in examples), strict=True)
    )
    labels = torch.tensor([[each.labels.get(word, np.nan) for word in model.vocabulary] for each in examples]).float()
    groups: list[dict[str, Any]] = [
        {"params": [model.meanings], "lr": _LEARNING_RATE * (_NEW_WORD_LR_SCALE if own else 1)},
        {"params": [*model.color.parameters(), *model.shape.parameters()]},
    ]
    optimizer = Optimizer(torch.optim.Adam(groups, _LEARNING_RATE, eps=1e-5, fused=True), model.parameters())
    own_count = round(_BATCH_SIZE * _USER_FRACTION) if own else 0
    for step in range(steps):
        rows = torch.randint(len(simulated), (_BATCH_SIZE,))
        rows[:own_count] = len(simulated) + torch.randint(max(len(own), 1), (own_count,))
        colors = rgb[rows] * (0.8 + 0.35 * torch.rand(_BATCH_SIZE, 1)) + 0.01 * torch.randn(_BATCH_SIZE, 3)
        shapes = patches[rows].flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
        shapes = shapes + 0.03 * torch.randn_like(shapes) * (shapes[:, :1] > 0)
        logits = model(Appearance(colors.clamp(0, 1).numpy(), shapes.numpy(), top_m[rows].numpy()))
        known = labels[rows].isfinite()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits[known], labels[rows][known])
        optimizer.scale_learning_rate(warmup_linear_decay(step, steps))
        optimizer.step([loss], max_norm=1.0)
        if (step + 1) % max(steps // 5, 1) == 0:
            on_progress(f"Step {step + 1} of {steps}: loss {loss.item():.4f}")
