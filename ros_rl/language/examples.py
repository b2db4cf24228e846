"""Training examples from a user's recorded moves, and the new words of their captions."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.records import Intent, Transition
from ros_rl.core.settings import Settings
from ros_rl.language.appearance import Appearance, appearance_of
from ros_rl.language.grounding import SIDE_OF_RELATION, SIDES
from ros_rl.language.lexicon import UNKNOWN, Lexicon, by_position
from ros_rl.language.model import BLOCK_WORDS, LanguageModel
from ros_rl.language.names import NamedObjects
from ros_rl.language.objects import SceneObject, find_objects
from ros_rl.language.parser import CommandParser
from ros_rl.language.sentences import NotUnderstoodError
from ros_rl.perception.colors import main_color

_MAX_REFERENCE_GAP_M = 0.05  # A block that is placed further from any other has no reference.
_MIN_SIDE_COSINE = 0.6


class Example(NamedTuple):
    """One object's appearance, and whether each of some words fits it."""

    appearance: Appearance
    labels: dict[str, bool]


def successful_moves(trials: Iterable[list[Transition]]) -> Iterator[tuple[Intent, Intent]]:
    """Yield each grasp that held an object and was followed by a successful place, with that place."""
    for grasp, place in (pair for trial in trials for pair in itertools.pairwise(trial)):
        primitives = grasp.intent.action.primitive, place.intent.action.primitive
        succeeded = grasp.result.outcome.grasped and place.result.score.succeeded
        discarded = grasp.result.discarded or place.result.discarded
        if primitives == (Primitive.GRASP, Primitive.PLACE) and succeeded and not discarded:
            yield grasp.intent, place.intent


class MoveLabeller:
    """Labels the objects of recorded moves.

    Attributes:
        own_words: The new words of the captions so far, as `LanguageModel` keeps them.
    """

    def __init__(self, model: LanguageModel, settings: Settings) -> None:
        self.own_words: dict[str, str] = {}
        self._model = model
        self._facing = np.exp(1j * math.radians(settings.language.viewpoint_deg))

    def label(self, grasp: Intent, place: Intent, caption: str) -> list[Example]:
        """Return an example for each object in view; none if the move or its caption cannot be used.

        The reference is the object that the moved one was put on, or else nearest to. Without a caption, both are
        described by their hues.
        """
        heightmap = grasp.before.heightmap
        objects = find_objects(heightmap, self._model, NamedObjects(), None)
        grasp_m, place_m = (np.array([each.action.x_m, each.action.y_m]) for each in (grasp, place))
        if len(objects) < 2:
            return []
        moved = min(objects, key=lambda each: _distance_m(each, grasp_m))
        reference = min((each for each in objects if each is not moved), key=lambda each: _distance_m(each, place_m))
        gap_m = _distance_m(reference, place_m) - moved.template.rectangle.length_m / 2
        if _distance_m(moved, grasp_m) > 0.01 or gap_m > _MAX_REFERENCE_GAP_M:
            return []
        labels: dict[SceneObject, dict[str, bool]] = {each: {} for each in objects}
        if caption:
            descriptions = self._read(caption, self._relation(reference, place_m))
            for referent, words in zip((moved, reference), descriptions, strict=False):
                for each, word in itertools.product(objects, words):
                    # Another object fails the description, but which word it fails is known only if there is one.
                    if each is referent or (word == words[0] and len(words) == 1) or word not in BLOCK_WORDS:
                        labels[each][word] = labels[each].get(word, False) or each is referent
        else:
            hues = {each: main_color(heightmap, each.template.mask) for each in objects}
            if hues[moved] and hues[reference]:
                labels = {each: {hues[one]: hues[each] == hues[one] for one in (moved, reference)} for each in objects}
        return [Example(appearance_of([each.template]), known) for each, known in labels.items() if known]

    def _read(self, caption: str, relation: str) -> list[list[str]]:
        """Return the words of a caption's two descriptions, and learn the unknown ones from where they stand."""
        tokens = Lexicon(self._model.own_words | self.own_words).tokenize(caption)
        new = {}
        for index, token in enumerate(tokens):
            if token.kind == UNKNOWN:
                tokens[index] = by_position(tokens, index, relation)
                new[token.text] = relation if tokens[index].kind == "relation" else ""
        parser = CommandParser()
        try:
            parser.read(tokens)
        except NotUnderstoodError:
            return []
        (step, *more) = parser.steps
        if more or len(step.objects) > 1 or not step.reference:
            return []
        self.own_words |= new
        known = [*self._model.vocabulary, *self.own_words]
        return [
            [word.meaning for word in each.words if word.meaning in known] for each in (step.objects[0], step.reference)
        ]

    def _relation(self, reference: SceneObject, place_m: Array) -> str:
        """Return the most specific relation in which a place stands to the reference."""
        if _distance_m(reference, place_m) < 0.004:
            return "on"
        offset = complex(*(place_m - reference.xy_m)) / self._facing
        sides = (
            name
            for name, side in SIDE_OF_RELATION.items()
            if (offset / SIDES[side]).real > _MIN_SIDE_COSINE * abs(offset)
        )
        return next(sides, "next to")


def _distance_m(each: SceneObject, xy_m: Array) -> float:
    return float(np.linalg.norm(each.template.points_m + each.xy_m - xy_m, axis=1).min())
