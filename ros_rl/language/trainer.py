"""The supervised losses and update loops of the grounding model's three stages: segmentation, placement and words."""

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
from ros_rl.core.heightmap import MIN_OBJECT_HEIGHT_M, LabelledHeightmap
from ros_rl.core.protocols import ProgressCallback
from ros_rl.language.examples import TrainingExample
from ros_rl.language.model import ROLE_COUNT, GroundingModel
from ros_rl.language.relations import FEATURE_COUNT, GAP, relation_features, relation_labels
from ros_rl.language.segmentation import Segment, segmenter_input
from ros_rl.learning.optimizer import Optimizer

_CROP_PX = 24  # The side of a training crop, on the action grid.
_CROP_BATCH_SIZE = 16
_PLACE_BATCH_SIZE = 1024
_CONTACT_WEIGHT = 8  # The extra loss weight between touching blocks, where one wrong pixel merges them.
_CLASSIFIER_LR_SCALE = 8  # A word's classifier learns faster, since each word is in few of the sentences.
_UNLABELLED = -100  # The default ignore_index of cross_entropy.


def segmentation_crops(table: LabelledHeightmap) -> list[Array]:
    """Return a crop (7, side, side) about each uncovered block: the five input channels, the label and its weight.

    The side is 1.5 times a training crop's, which leaves room for random shifts.
    """
    tops = [(table.instance_ids == block).astype(np.float32) for block, name in enumerate(table.names) if name]
    cores = np.sum([cv2.erode(top, np.ones((5, 5))) for top in tops], axis=0)
    cores = pooled(
        cores * (table.heightmap.surface_m > MIN_OBJECT_HEIGHT_M / 2)
    )  # Pixels that a tower occludes are no core.
    contacts = pooled(np.sum([cv2.dilate(top, np.ones((7, 7))) for top in tops], axis=0)) > 1
    channels = [*segmenter_input(table.heightmap), cores, 1 + _CONTACT_WEIGHT * contacts * (1 - cores)]
    padded = np.pad(np.stack(channels), ((0,), (_CROP_PX,), (_CROP_PX,))).astype(np.float16)
    corners = [np.argwhere(pooled(top)).mean(axis=0).astype(int) + _CROP_PX // 4 for top in tops if top.any()]
    side_px = _CROP_PX * 3 // 2
    return [padded[:, row:, column:][:, :side_px, :side_px].copy() for row, column in corners]


def fit_segmenter(
    model: GroundingModel, crops: Sequence[Array], steps: int, rng: np.random.Generator, on_progress: ProgressCallback
) -> None:
    """Train the segmenter on `segmentation_crops`, with random shifts, quarter rotations and colour noise."""

    def loss() -> Tensor:
        samples = []
        for index in rng.integers(len(crops), size=_CROP_BATCH_SIZE):
            row, column = rng.integers(_CROP_PX // 2 + 1, size=2)
            shifted = crops[index][:, row:, column:][:, :_CROP_PX, :_CROP_PX]
            samples.append(np.rot90(shifted, int(rng.integers(4)), (1, 2)))
        batch = torch.from_numpy(np.stack(samples).astype(np.float32))
        observed = batch[:, 4:5] > 0
        batch[:, :3] = (batch[:, :3] + 0.015 * torch.randn_like(batch[:, :3])).clamp(0, 1) * observed
        logits, labels, weights = model.outliner(batch[:, :5]), batch[:, 5], batch[:, 6]
        interior = np.s_[:, 3:-3, 3:-3]  # The border lacks context.
        return functional.binary_cross_entropy_with_logits(logits[interior], labels[interior], weights[interior])

    _optimize("segmentation", {0.01: model.outliner.parameters()}, loss, steps, on_progress)


def fit_places(
    model: GroundingModel,
    segments: Sequence[Segment],
    steps: int,
    rng: np.random.Generator,
    on_progress: ProgressCallback,
) -> None:
    """Fit the placement network to `relation_labels`, about these segments with random radii and viewpoints."""
    maps = [
        relation_features(segment, rng.uniform(0.018, 0.05), rng.uniform(0, math.tau)).reshape(-1, FEATURE_COUNT)
        for segment in segments
    ]
    # Most pixels are far from the reference and satisfy no relation, so only 2 % of those are kept.
    features = np.concatenate([each[(each[:, GAP] < 2.5) | (rng.random(len(each)) < 0.02)] for each in maps])

    def loss() -> Tensor:
        batch = features[rng.integers(len(features), size=_PLACE_BATCH_SIZE)]
        labels = torch.from_numpy(relation_labels(batch).astype(np.float32))
        return functional.binary_cross_entropy_with_logits(model.places(torch.from_numpy(batch)), labels)

    _optimize("placement", {0.02: model.places.parameters()}, loss, steps, on_progress)


def fit_words(
    model: GroundingModel,
    batches: Iterator[list[TrainingExample]],
    steps: int,
    learning_rate: float,
    on_progress: ProgressCallback,
) -> None:
    """Train the parser, the object embeddings and the word classifiers. Segmentation and placement stay fixed."""
    rest = [each for name, each in model.named_parameters() if not name.startswith(("outliner", "places", "meanings"))]
    groups: dict[float, Iterable[Tensor]] = {
        learning_rate: rest,
        learning_rate * _CLASSIFIER_LR_SCALE: [model.meanings.weight],
    }
    _optimize("words", groups, lambda: _word_loss(model, next(batches)), steps, on_progress)


def _word_loss(model: GroundingModel, examples: Sequence[TrainingExample]) -> Tensor:
    """Sum the losses of command detection and, for commands, of the roles, the relation and the matched objects."""
    tokens = model.encode([example.words for example in examples])
    logits = model.parse(tokens)
    is_command = torch.tensor([float(example.referents is not None) for example in examples])
    loss = functional.binary_cross_entropy_with_logits(logits.is_command, is_command)
    command_rows = [index for index, example in enumerate(examples) if example.referents is not None]
    if not command_rows:
        return loss

    commands = [examples[index] for index in command_rows]
    tokens, role_logits = tokens[command_rows], logits.roles[command_rows]
    tags = torch.full(tokens.shape, _UNLABELLED)
    for row, command in zip(tags, commands, strict=True):
        row[: len(command.roles or [])] = torch.tensor(command.roles or [], dtype=torch.long)
    loss = loss + 0.3 * functional.cross_entropy(role_logits.transpose(1, 2), tags, reduction="sum") / len(commands)

    plausible = torch.from_numpy(np.stack([command.relations for command in commands]))
    relation_log_probs = logits.relations[command_rows].log_softmax(dim=1)
    loss = loss - relation_log_probs.masked_fill(~plausible, -1e4).logsumexp(dim=1).mean()

    # Teacher forcing: with the true roles, the word classifiers need not wait for the parser to learn.
    true_roles = functional.one_hot(tags.clamp(min=0), ROLE_COUNT)
    roles = torch.where(tags[..., None] >= 0, true_roles, role_logits.softmax(dim=2))
    log_probs = model.match_log_probs(tokens, roles, _augmented_embeddings(model, commands)).transpose(1, 2)
    referents = [torch.from_numpy(np.asarray(command.referents, np.float32).T) for command in commands]
    labels = rnn.pad_sequence(referents, batch_first=True, padding_value=-1)
    match_losses = torch.where(labels == 1, -log_probs, -torch.log(1e-6 - torch.expm1(log_probs)))
    return loss + match_losses[labels >= 0].sum() / (2 * len(commands))


def _augmented_embeddings(model: GroundingModel, examples: Sequence[TrainingExample]) -> Tensor:
    """Return padded object embeddings (examples, objects, size), after colour jitter, noise and random flips."""
    rgb, patches, top_m = (
        torch.from_numpy(np.concatenate([getattr(example.objects, field) for example in examples]))
        for field in ("rgb", "patches", "top_m")
    )
    rgb = (rgb * (0.8 + 0.35 * torch.rand(len(rgb), 1)) + 0.01 * torch.randn_like(rgb)).clamp(0, 1)
    patches = patches.flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
    embeddings = model.embed_objects(rgb, patches + 0.03 * torch.randn_like(patches) * (patches[:, :1] > 0), top_m)
    counts = [len(example.objects.rgb) for example in examples]
    return rnn.pad_sequence(list(torch.split(embeddings, counts)), batch_first=True)


def _optimize(
    stage: str,
    parameters_by_lr: Mapping[float, Iterable[Tensor]],
    next_loss: Callable[[], Tensor],
    steps: int,
    on_progress: ProgressCallback,
) -> None:
    """Run AdamW with a linear warm-up over 5 % of the steps and a linear decay, and report the loss five times."""
    groups = [{"params": list(parameters), "lr": lr} for lr, parameters in parameters_by_lr.items()]
    adamw = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    optimizer = Optimizer(adamw, (parameter for group in adamw.param_groups for parameter in group["params"]))
    recent_losses = []
    for step in range(1, steps + 1):
        optimizer.scale_learning_rate(min(20 * step / steps, 1 - (step - 1) / steps))
        loss = optimizer.step([next_loss()], max_norm=1.0)
        recent_losses.append(np.nan if loss is None else loss)
        if step % max(steps // 5, 1) == 0:
            on_progress(f"{stage}: step {step} of {steps}, loss {np.mean(recent_losses):.4f}")
            recent_losses.clear()
