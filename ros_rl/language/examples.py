"""Sentences about tables, with their right answers: from the simulator's labels, or from moves that an arm made."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ros_rl.affordance.grid import index_of, pooled
from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.core.heightmap import LabelledTable
from ros_rl.core.records import Intent
from ros_rl.language import templates
from ros_rl.language.model import GroundingModel, words_of
from ros_rl.language.relations import RELATIONS, describing, features_about
from ros_rl.language.segmentation import Segment, layers_of
from ros_rl.language.templates import STRANGE, Description
from ros_rl.perception.colors import pixels_of_color

_NAMES = list(COLORS)
# No command that is trained on names both colours of such a pair, in either order.
HELD_OUT_PAIRS = frozenset(frozenset((name, _NAMES[(at + 3) % len(_NAMES)])) for at, name in enumerate(_NAMES))
_COMMANDS, _ABSENT, _BESIDE_GAP = 0.7, 0.2, 2.5


@dataclass(frozen=True, eq=False)
class ObjectFeatures:
    """What the model is shown of each thing on a table."""

    rgb: Array
    patches: Array
    top_m: Array

    @classmethod
    def of(cls, things: Sequence[Segment]) -> "ObjectFeatures":
        parts = [each.rgb for each in things], [each.patch for each in things], [each.top_m for each in things]
        return cls(*(np.array(part, np.float32) for part in parts))


@dataclass(frozen=True, eq=False)
class TrainingExample:
    words: list[str]
    roles: list[int] | None  # unknown for a user's own sentence
    sights: ObjectFeatures
    meant: Array | None  # bool (2, things): to be moved, and the reference. None if it is no command
    relations: Array  # bool: those that it may mean


@dataclass(frozen=True, eq=False)
class NamedTable:
    sights: ObjectFeatures
    names: list[tuple[str, str]]

    @classmethod
    def of(cls, table: LabelledTable, model: GroundingModel) -> "NamedTable | None":
        """The things that the model finds, each named after the block that most of it is."""
        named, owners = [], table.owners[::2, ::2]
        for thing in model.outliner.things(layers_of(table.heightmap)):
            numbers = owners[thing.core]
            owner = int(np.bincount(numbers + 1).argmax()) - 1
            if owner >= 0 and (name := table.names[owner]) and (numbers == owner).mean() > 0.9:
                named.append((thing, name))
        return cls(ObjectFeatures.of([thing for thing, _ in named]), [name for _, name in named]) if named else None

    def lesson(self, rng: random.Random, shunned: Collection[str] = ()) -> TrainingExample:
        """A new sentence, of no pattern whose `bare` form is shunned."""
        command, relation = rng.random() < _COMMANDS, rng.choice([0, 0, 1, *range(len(RELATIONS))])
        frame = templates.pattern(command, rng)
        while bare(frame) in shunned:
            frame = templates.pattern(command, rng)
        pair = [self._describe(rng), self._describe(rng)]
        while frozenset(each.color for each in pair) in HELD_OUT_PAIRS:
            pair[rng.randrange(2)] = self._describe(rng)
        fillers = templates.naming(pair[0], rng), templates.relating(relation, rng), templates.naming(pair[1], rng)
        words, roles = zip(*templates.tagged(frame, fillers, rng) or [(STRANGE, 0)], strict=True)
        meant = np.array([[each.fits(name) for name in self.names] for each in pair]) if command else None
        return TrainingExample(list(words), list(roles), self.sights, meant, np.arange(len(RELATIONS)) == relation)

    def _describe(self, rng: random.Random) -> Description:
        color, shape = rng.choice(self.names)
        if rng.random() < _ABSENT:
            color = rng.choice([*COLORS, STRANGE, STRANGE])
        if rng.random() < _ABSENT:
            shape = rng.choice([*SHAPE_NAMES, *[STRANGE] * 3])
        said = rng.random()
        return Description(color * (said < 0.8), shape * (0.45 < said < 0.97))


def bare(pattern: str) -> str:
    """Without case and punctuation."""
    return " ".join(word for word in words_of(pattern) if word != ",")


def lessons_of_move(
    grasp: Intent, place: Intent, said: str, model: GroundingModel, facing_rad: float, rng: random.Random
) -> list[TrainingExample]:
    """The reference is what the block was put on, or else nearest to. With nothing said, colours are named by hue."""
    heightmap = grasp.before.heightmap
    things = model.outliner.things(layers_of(heightmap))
    taken, put = (index_of(each.action, heightmap.workspace)[2:] for each in (grasp, place))
    moved = next((each for each in things if each.cells[taken]), None)
    if not moved or len(things) < 2:
        return []
    options = [(each, features_about(each, moved.radius_m, facing_rad)[put]) for each in things if each is not moved]
    reference, features = min(options, key=lambda option: option[1][2] - option[1][3])
    if features[2] > _BESIDE_GAP:
        return []
    sights, relations = ObjectFeatures.of(things), describing(features)
    meant = np.array([[each is one for each in things] for one in (moved, reference)])
    if said:
        return [TrainingExample(words_of(said), None, sights, meant, relations)]
    hues = {name: pooled(pixels_of_color(heightmap, name).astype(np.float32)) for name in COLORS}
    colors = [next((name for name in hues if hues[name][each.core].mean() > 0.6), "") for each in things]
    pair = [colors[things.index(each)] for each in (moved, reference)]
    meant, lessons = np.array([[color == name for color in colors] for name in pair]), []
    for relation in np.flatnonzero(relations).tolist() if all(pair) else []:
        a, b = (templates.naming(Description(color), rng) for color in pair)
        tagged = templates.tagged(templates.pattern(True, rng), (a, templates.relating(relation, rng), b))
        words, roles = zip(*tagged, strict=True)
        lessons.append(TrainingExample(list(words), list(roles), sights, meant, np.arange(len(RELATIONS)) == relation))
    return lessons
