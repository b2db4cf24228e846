"""Supervised training of the grounding model's three parts."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import rnn

from ros_rl.affordance.grid import pooled
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import OCCUPIED_M, LabelledTable
from ros_rl.core.protocols import ProgressCallback
from ros_rl.language.examples import TrainingExample
from ros_rl.language.model import GroundingModel
from ros_rl.language.relations import features_about, holding_at
from ros_rl.language.segmentation import Segment, layers_of
from ros_rl.learning.optimizer import Optimizer

_CROP, _CROPS, _PLACES = 24, 16, 1024
_CONTACT_WEIGHT = 8  # one wrong cell between two blocks makes them one
_MEANING_HASTE = 8  # each word is in few of the sentences
_UNLABELLED = -100


def outline_examples(table: LabelledTable) -> list[Array]:
    """A crop about each block that is on top: its layers, the cells that are well inside a top, and their weights."""
    tops = [(table.owners == number).astype(np.float32) for number, name in enumerate(table.names) if name]
    inside = np.sum([cv2.erode(top, np.ones((5, 5))) for top in tops], axis=0)
    inside = pooled(inside * (table.heightmap.surface_m > OCCUPIED_M / 2))  # what a tower hides is nobody's top
    contacts = pooled(np.sum([cv2.dilate(top, np.ones((7, 7))) for top in tops], axis=0)) > 1
    layers = [*layers_of(table.heightmap), inside, 1 + _CONTACT_WEIGHT * contacts * (1 - inside)]
    padded = np.pad(np.stack(layers), ((0,), (_CROP,), (_CROP,))).astype(np.float16)
    corners = [np.argwhere(pooled(top)).mean(axis=0).astype(int) + _CROP // 4 for top in tops if top.any()]
    return [padded[:, row:, column:][:, : _CROP * 3 // 2, : _CROP * 3 // 2].copy() for row, column in corners]


def fit_outliner(
    model: GroundingModel, crops: Sequence[Array], steps: int, rng: np.random.Generator, on_progress: ProgressCallback
) -> None:
    def loss() -> Tensor:
        batch = []
        for at in rng.integers(len(crops), size=_CROPS):
            row, column = rng.integers(_CROP // 2 + 1, size=2)
            batch.append(np.rot90(crops[at][:, row:, column:][:, :_CROP, :_CROP], int(rng.integers(4)), (1, 2)))
        examples = torch.from_numpy(np.stack(batch).astype(np.float32))
        examples[:, :3] = (examples[:, :3] + 0.015 * torch.randn_like(examples[:, :3])).clamp(0, 1) * (
            examples[:, 4:5] > 0
        )
        logits, middle = model.outliner(examples[:, :5]), np.s_[:, 3:-3, 3:-3]
        return functional.binary_cross_entropy_with_logits(
            logits[middle], examples[:, 5][middle], examples[:, 6][middle]
        )

    _descend("outlines", {0.01: model.outliner.parameters()}, loss, steps, on_progress)


def fit_places(
    model: GroundingModel,
    things: Sequence[Segment],
    steps: int,
    rng: np.random.Generator,
    on_progress: ProgressCallback,
) -> None:
    maps = [features_about(each, rng.uniform(0.018, 0.05), rng.uniform(0, math.tau)).reshape(-1, 4) for each in things]
    features = np.concatenate([each[(each[:, 2] < 2.5) | (rng.random(len(each)) < 0.02)] for each in maps])

    def loss() -> Tensor:
        batch = features[rng.integers(len(features), size=_PLACES)]
        labels = torch.from_numpy(holding_at(batch).astype(np.float32))
        return functional.binary_cross_entropy_with_logits(model.places(torch.from_numpy(batch)), labels)

    _descend("places", {0.02: model.places.parameters()}, loss, steps, on_progress)


def fit_words(
    model: GroundingModel,
    batches: Iterator[list[TrainingExample]],
    steps: int,
    rate: float,
    on_progress: ProgressCallback,
) -> None:
    rest = [each for name, each in model.named_parameters() if not name.startswith(("outliner", "places", "meanings"))]
    groups: dict[float, Iterable[Tensor]] = {rate: rest, rate * _MEANING_HASTE: [model.meanings.weight]}
    _descend("words", groups, lambda: _word_loss(model, next(batches)), steps, on_progress)


def _word_loss(model: GroundingModel, lessons: Sequence[TrainingExample]) -> Tensor:
    numbers = model.encode([each.words for each in lessons])
    parsed, chosen = model.parse(numbers), [at for at, each in enumerate(lessons) if each.meant is not None]
    is_command = torch.tensor([float(each.meant is not None) for each in lessons])
    loss = functional.binary_cross_entropy_with_logits(parsed.understood, is_command)
    if not chosen:
        return loss
    commands, numbers, logits = [lessons[at] for at in chosen], numbers[chosen], parsed.roles[chosen]
    tags = torch.full(numbers.shape, _UNLABELLED)
    for row, lesson in zip(tags, commands, strict=True):
        row[: len(lesson.roles or [])] = torch.tensor(lesson.roles or [], dtype=torch.long)
    loss = loss + 0.3 * functional.cross_entropy(logits.transpose(1, 2), tags, reduction="sum") / len(commands)

    possible = torch.from_numpy(np.stack([each.relations for each in commands]))
    loss = loss - parsed.relations[chosen].log_softmax(dim=1).masked_fill(~possible, -1e4).logsumexp(dim=1).mean()

    # Where the roles are known, the words' meanings are learned in those, and so do not wait for the reader.
    roles = torch.where(tags[..., None] >= 0, functional.one_hot(tags.clamp(min=0), 4), logits.softmax(dim=2))
    matches = model.matches(numbers, roles, _looks(model, commands)).transpose(1, 2)
    meant = [torch.from_numpy(np.asarray(each.meant, np.float32).T) for each in commands]
    truths = rnn.pad_sequence(meant, batch_first=True, padding_value=-1)
    misses = torch.where(truths == 1, -matches, -torch.log(1e-6 - torch.expm1(matches)))
    return loss + misses[truths >= 0].sum() / (2 * len(commands))


def _looks(model: GroundingModel, lessons: Sequence[TrainingExample]) -> Tensor:
    """(lessons, things, size), each a little recoloured and perhaps mirrored."""
    rgb, patches, top_m = (
        torch.from_numpy(np.concatenate([getattr(each.sights, part) for each in lessons]))
        for part in ("rgb", "patches", "top_m")
    )
    rgb = (rgb * (0.8 + 0.35 * torch.rand(len(rgb), 1)) + 0.01 * torch.randn_like(rgb)).clamp(0, 1)
    patches = patches.flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
    looks = model.look(rgb, patches + 0.03 * torch.randn_like(patches) * (patches[:, :1] > 0), top_m)
    return rnn.pad_sequence(list(torch.split(looks, [len(each.sights.rgb) for each in lessons])), batch_first=True)


def _descend(
    what: str,
    by_rate: Mapping[float, Iterable[Tensor]],
    loss_of: Callable[[], Tensor],
    steps: int,
    on_progress: ProgressCallback,
) -> None:
    groups = [{"params": list(each), "lr": rate} for rate, each in by_rate.items()]
    adamw = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    optimizer, recent = Optimizer(adamw, (each for group in adamw.param_groups for each in group["params"])), []
    for step in range(1, steps + 1):
        optimizer.scale_learning_rate(min(20 * step / steps, 1 - (step - 1) / steps))
        loss = optimizer.step([loss_of()], max_norm=1.0)
        recent.append(np.nan if loss is None else loss)
        if step % max(steps // 5, 1) == 0:
            on_progress(f"{what}: step {step} of {steps}, loss {np.mean(recent):.4f}")
            recent.clear()
