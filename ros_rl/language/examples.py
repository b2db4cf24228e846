"""Builds labelled training examples, from simulated scenes or from recorded pick-and-place moves."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.grid import index_of, pooled
from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.heightmap import LabelledHeightmap
from ros_rl.core.records import Intent
from ros_rl.language import templates
from ros_rl.language.model import GroundingModel, tokenize
from ros_rl.language.relations import DEPTH_INSIDE, GAP, RELATIONS, plausible_relations, relation_features
from ros_rl.language.segmentation import Segment, segmenter_input
from ros_rl.language.templates import UNKNOWN_WORD, ObjectDescription
from ros_rl.perception.colors import pixels_of_color

_COLOR_NAMES = list(COLORS)
# No training command names both colours of such a pair, in either order.
HELD_OUT_PAIRS = frozenset(
    frozenset((name, _COLOR_NAMES[(index + 3) % len(_COLOR_NAMES)])) for index, name in enumerate(_COLOR_NAMES)
)
_COMMAND_PROBABILITY = 0.7  # The other sentences are ones that the arm must not act on.
_MISMATCH_PROBABILITY = 0.2  # of replacing a colour, and a shape, so that a description may match no object
_MAX_REFERENCE_GAP = 2.5  # in the GAP feature's units, so 5 cm. A block placed further away has no reference.


@dataclass(frozen=True, eq=False)
class ObjectFeatures:
    """The model's appearance input for the objects of one scene."""

    rgb: Array  # (objects, 3), from 0 to 1
    patches: Array  # (objects, 2, PATCH_PX, PATCH_PX)
    top_m: Array  # (objects,), above the table

    @classmethod
    def from_segments(cls, segments: Sequence[Segment]) -> "ObjectFeatures":
        """Stack the colour, shape patch and height of each segment."""
        return cls(
            np.array([segment.rgb for segment in segments], np.float32),
            np.array([segment.patch for segment in segments], np.float32),
            np.array([segment.top_m for segment in segments], np.float32),
        )


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """A sentence about a scene, with its labels."""

    words: list[str]
    roles: list[int] | None  # one for each word; None for a user's caption, whose roles are unknown
    objects: ObjectFeatures
    referents: Array | None  # bool (2, objects): what to move, and the reference. None if it is not a command
    relations: Array  # bool (relations,): those that the sentence may mean


@dataclass(frozen=True, eq=False)
class TrainingScene:
    """The segmented objects of a simulated scene with their true names, from which examples are sampled."""

    objects: ObjectFeatures
    names: list[tuple[str, str]]  # (colour, shape) of each object

    @classmethod
    def from_table(cls, table: LabelledHeightmap, model: GroundingModel) -> "TrainingScene | None":
        """Segment a table with the model, and name each segment after the block that covers over 90 % of it.

        Other segments are dropped. Returns None if none is left.
        """
        segments, names = [], []
        block_ids = table.instance_ids[::2, ::2]  # on the action grid
        for segment in model.outliner.segment(segmenter_input(table.heightmap)):
            covered = block_ids[segment.core]
            block = int(np.bincount(covered + 1).argmax()) - 1
            if block >= 0 and (name := table.names[block]) and (covered == block).mean() > 0.9:
                segments.append(segment)
                names.append(name)
        return cls(ObjectFeatures.from_segments(segments), names) if segments else None

    def sample_example(self, rng: random.Random, excluded: Collection[str] = ()) -> TrainingExample:
        """Generate a sentence about this scene, with its labels.

        Args:
            rng: The source of all random choices.
            excluded: Templates that must not be used, as `normalize_template` returns them.
        """
        is_command = rng.random() < _COMMAND_PROBABILITY
        relation = rng.choice([0, 0, 1, *range(len(RELATIONS))])  # "on" and "next to" are the most common
        template = templates.sample_template(is_command, rng)
        while normalize_template(template) in excluded:
            template = templates.sample_template(is_command, rng)
        pair = [self._sample_description(rng), self._sample_description(rng)]
        while frozenset(description.color for description in pair) in HELD_OUT_PAIRS:
            pair[rng.randrange(2)] = self._sample_description(rng)
        phrases = (
            templates.object_phrase(pair[0], rng),
            templates.relation_phrase(relation, rng),
            templates.object_phrase(pair[1], rng),
        )
        words, roles = zip(*templates.fill_template(template, phrases, rng) or [(UNKNOWN_WORD, 0)], strict=True)
        referents = np.array([[each.fits(name) for name in self.names] for each in pair]) if is_command else None
        return TrainingExample(list(words), list(roles), self.objects, referents, _one_hot(relation))

    def _sample_description(self, rng: random.Random) -> ObjectDescription:
        color, shape = rng.choice(self.names)
        if rng.random() < _MISMATCH_PROBABILITY:
            color = rng.choice([*COLORS, UNKNOWN_WORD, UNKNOWN_WORD])
        if rng.random() < _MISMATCH_PROBABILITY:
            shape = rng.choice([*SHAPE_NAMES, *[UNKNOWN_WORD] * 3])
        detail = rng.random()  # One draw decides whether the colour, the shape, both or neither is mentioned.
        return ObjectDescription(color if detail < 0.8 else "", shape if 0.45 < detail < 0.97 else "")


def normalize_template(template: str) -> str:
    """Return a template without case and punctuation, for comparing it with others."""
    return " ".join(word for word in tokenize(template) if word != ",")


def examples_from_move(
    grasp: Intent, place: Intent, caption: str, model: GroundingModel, facing_rad: float, rng: random.Random
) -> list[TrainingExample]:
    """Turn a recorded grasp and place into training examples.

    The reference is the object that the block was put on, or else nearest to.

    Args:
        grasp: The grasp, whose heightmap shows the scene.
        place: The place that followed it.
        caption: The user's command for the move. If it is empty, one sentence is generated for each plausible
            relation, with the colours named by hue.
        model: Segments the scene.
        facing_rad: The direction in which the speaker faces, from the workspace's +x axis.
        rng: Samples the generated sentences.

    Returns:
        No examples if the grasp was on no segment, the place was near no other, or a needed colour has no name.
    """
    heightmap = grasp.before.heightmap
    segments = model.outliner.segment(segmenter_input(heightmap))
    grasp_pixel, place_pixel = (index_of(each.action, heightmap.workspace)[2:] for each in (grasp, place))
    moved = next((segment for segment in segments if segment.mask[grasp_pixel]), None)
    if not moved or len(segments) < 2:
        return []
    candidates = [
        (segment, relation_features(segment, moved.radius_m, facing_rad)[place_pixel])
        for segment in segments
        if segment is not moved
    ]
    reference, features = min(candidates, key=lambda candidate: candidate[1][GAP] - candidate[1][DEPTH_INSIDE])
    if features[GAP] > _MAX_REFERENCE_GAP:
        return []
    objects, relations = ObjectFeatures.from_segments(segments), plausible_relations(features)
    if caption:
        referents = np.array([[segment is referent for segment in segments] for referent in (moved, reference)])
        return [TrainingExample(tokenize(caption), None, objects, referents, relations)]

    color_maps = {name: pooled(pixels_of_color(heightmap, name).astype(np.float32)) for name in COLORS}
    colors = [next((name for name in COLORS if color_maps[name][each.core].mean() > 0.6), "") for each in segments]
    pair = [colors[segments.index(referent)] for referent in (moved, reference)]
    if not all(pair):
        return []
    referents = np.array([[color == name for color in colors] for name in pair])
    examples = []
    for relation in np.flatnonzero(relations).tolist():
        moved_phrase, reference_phrase = (templates.object_phrase(ObjectDescription(color), rng) for color in pair)
        template = templates.sample_template(True, rng)
        phrases = moved_phrase, templates.relation_phrase(relation, rng), reference_phrase
        words, roles = zip(*templates.fill_template(template, phrases), strict=True)
        examples.append(TrainingExample(list(words), list(roles), objects, referents, _one_hot(relation)))
    return examples


def _one_hot(relation: int) -> Array:
    return np.asarray(np.arange(len(RELATIONS)) == relation)
