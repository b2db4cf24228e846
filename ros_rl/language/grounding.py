"""Finding the objects that a description refers to, or the reason why the arm must stay still."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.workspace import Workspace
from ros_rl.language.descriptions import Description
from ros_rl.language.lexicon import UNKNOWN, Token
from ros_rl.language.objects import SceneObject

# The direction of each side, from the speaker's: x is ahead of them, and y to their left.
SIDES = {"left": 1j, "right": -1j, "back": 1 + 0j, "front": -1 + 0j}
SIDE_OF_RELATION = {"left of": "left", "right of": "right", "behind": "back", "in front of": "front"}
_MIN_CONFIDENCE = 0.6  # That the best object must have.
_CANDIDATE_PROBABILITY = 0.3  # A second object that fits better than this makes a description ambiguous.
_NAME_MARGIN = 1.5  # In log odds. Of the objects that may have a name, those this near to the best are candidates.
_ALIAS_MARGIN = 0.5  # An object has only its most probable name, and any that is this near to it.
_MIN_DISTANCE_MARGIN_M = 0.012  # Of two objects that are more alike than these, neither is the nearer or the bigger.
_MIN_SIZE_MARGIN = 0.08  # Of the logarithm of a length.
_MAX_BESIDE_GAP_M = 0.08
_MIN_SIDE_COSINE = 0.6
_SIZES: dict[str, Callable[[SceneObject], float]] = {
    "big": lambda each: math.log(each.template.surface.area_m2(each.hull) * each.template.top_m) / 3,
    "small": lambda each: -_SIZES["big"](each),
    "tall": lambda each: math.log(each.template.top_m),
    "flat": lambda each: -math.log(each.template.top_m),
    "long": lambda each: math.log(each.template.rectangle.length_m + 0.002),
}


class RefusalError(RosRlError):
    """A step cannot be done, and the arm stays still.

    Attributes:
        kind: "not understood", "absent", "ambiguous", "no room", "holding" or "failed".
        candidates: The objects that it concerns.
    """

    def __init__(self, kind: str, text: str, candidates: Sequence[SceneObject] = ()) -> None:
        super().__init__(text)
        self.kind = kind
        self.candidates = tuple(candidates)


class Grounder:
    """Resolves descriptions among the objects of one heightmap.

    Attributes:
        objects: All of them.
    """

    def __init__(self, objects: Sequence[SceneObject], workspace: Workspace, facing_rad: float) -> None:
        """`facing_rad` is the direction in which the speaker faces, from the workspace's +x axis."""
        self.objects = list(objects)
        self._centre_m = complex(*workspace.centre_m)
        self._facing = np.exp(1j * facing_rad)

    def resolve(
        self, description: Description, excluded: Collection[SceneObject] = (), mentioned: Collection[SceneObject] = ()
    ) -> list[SceneObject]:
        """Return the object of a description, or those of a plural one.

        Args:
            description: What is sought.
            excluded: Objects that it cannot mean, such as the one that is put on it.
            mentioned: Those that "the other one" leaves out.

        Raises:
            RefusalError: Nothing fits, or several objects fit where one is meant.
        """
        left_out = [*(mentioned if description.other else ())]
        for exception in description.exceptions:  # "Except red" leaves out all that is red.
            left_out += self.resolve(replace(exception, plural=exception.plural or not exception.is_restricted))
        probabilities = {each: self._probability(description, each) for each in self.objects if each not in left_out}
        found = [each for each, probability in probabilities.items() if probability > _CANDIDATE_PROBABILITY]
        found = self._narrowed(description, found)
        for relation, anchor in description.relations:
            found = self._related(found, relation, anchor)
        found = self._ranked(description, found)
        possible = [each for each in found if each not in excluded]
        if max((probabilities[each] for each in possible), default=0) < _MIN_CONFIDENCE:
            unknown = "".join(
                f" The word '{word.text}' is not known." for word in description.words if word.kind == UNKNOWN
            )
            raise RefusalError(
                "absent", f"Nothing {'else ' * bool(found and not possible)}in view is '{description.text}'.{unknown}"
            )
        if description.any_one:
            return possible[: description.count or 1]
        if len(possible) < description.count:
            raise RefusalError("absent", f"Only {len(possible)} in view could be '{description.text}'.", possible)
        if len(possible) > (description.count or (math.inf if description.plural else 1)):
            raise RefusalError(
                "ambiguous",
                f"{len(possible)} objects in view could be '{description.text}'. Add a colour, shape, size or side.",
                possible,
            )
        return possible

    def _probability(self, description: Description, each: SceneObject) -> float:
        named = any(word.kind == "name" for word in description.words)
        return math.prod(self._fit(word, each, named) for word in description.words)

    def _fit(self, word: Token, each: SceneObject, named: bool) -> float:
        if word.kind == "name":
            return float(self._name_logit(word, each) > max(0, max(each.name_logits.values()) - _ALIAS_MARGIN))
        if word.kind == "noun":
            return float(word.meaning != "block" or named or not each.fits["hollow"])
        if word.kind == "shape" and word.meaning != "hollow" and each.fits["hollow"] and not named:
            return 0.0
        return each.fits.get(word.text, each.fits.get(word.meaning, 0.0))

    def _name_logit(self, word: Token, each: SceneObject) -> float:
        return max(
            (logit for name, logit in each.name_logits.items() if _has_name(name, word, each)), default=-math.inf
        )

    def _narrowed(self, description: Description, found: list[SceneObject]) -> list[SceneObject]:
        """Keep the best matches of a name. "The cube" or "the blocks" mean a named object only if nothing else fits."""
        for word in description.words:
            if word.kind == "name" and found and not description.plural:
                best = max(self._name_logit(word, each) for each in found)
                return [each for each in found if self._name_logit(word, each) > best - _NAME_MARGIN]
        if any(word.kind == "name" for word in description.words):
            return found
        if any(word.kind == "shape" or word.meaning == "block" for word in description.words):
            return [each for each in found if not each.name] or found
        if not any(word.meaning == "thing" for word in description.words) and (
            description.words or not description.plural
        ):
            return [each for each in found if not each.fits["hollow"]] or found
        return found

    def _related(self, found: list[SceneObject], relation: str, anchor: Description) -> list[SceneObject]:
        try:
            other = self.resolve(anchor)[0]
        except RefusalError as refusal:
            if relation not in ("on", "from") or refusal.kind != "absent":
                raise
            return [each for each in found if each.may_be_stack]  # What it stands on is hidden under it.
        found = [each for each in found if each is not other]
        if relation in ("on", "in", "from"):
            return [each for each in found if other.hull[each.template.mask].mean() > 0.5]
        if side := SIDE_OF_RELATION.get(relation):
            offsets = {each: (self._position_m(each) - self._position_m(other)) / SIDES[side] for each in found}
            return [each for each in found if offsets[each].real > _MIN_SIDE_COSINE * abs(offsets[each])]
        gaps_m = {each: gap_m(each, other) for each in found}
        return [each for each in found if gaps_m[each] < min(_MAX_BESIDE_GAP_M, min(gaps_m.values()) + 0.02)]

    def _ranked(self, description: Description, found: list[SceneObject]) -> list[SceneObject]:
        """Keep the objects that are the biggest, the leftmost and so on, with any that come too near to them."""
        sides = [side for side in description.sides if side != "middle"]
        if description.sizes:
            sizes = [
                [_SIZES["big" if size == "medium" else size](each) for each in found] for size in description.sizes
            ]
            values = np.sum(sizes, axis=0)
            medium = "medium" in description.sizes and found
            found = _best(
                found, -np.abs(values - np.median(values)) if medium else values, _MIN_SIZE_MARGIN, description
            )
        if description.distance and (anchor := description.distance[1]):
            other = self.resolve(anchor)[0]
            found = [each for each in found if each is not other]
            sign = 1 if description.distance[0] == "far" else -1
            distances_m = np.array([sign * math.dist(each.xy_m, other.xy_m) for each in found])
            found = _best(found, distances_m, _MIN_DISTANCE_MARGIN_M, description)
        elif description.distance:
            sides.append("back" if description.distance[0] == "far" else "front")
        if sides and (direction := sum(SIDES[side] for side in sides)):
            along_m = np.array([(self._position_m(each) / direction).real * abs(direction) for each in found])
            if len(found) == 1 and along_m[0] < -2 * _MIN_DISTANCE_MARGIN_M and description.words:
                return []  # The only one that fits is on the other side.
            found = _best(found, along_m, _MIN_DISTANCE_MARGIN_M, description)
        elif description.sides:
            off_centre_m = np.array([-abs(self._position_m(each)) for each in found])
            found = _best(found, off_centre_m, _MIN_DISTANCE_MARGIN_M, description)
        return found

    def _position_m(self, each: SceneObject) -> complex:
        """Return an object's position from the table's centre, in the speaker's axes."""
        return complex((complex(*each.xy_m) - self._centre_m) / self._facing)


def gap_m(a: SceneObject, b: SceneObject) -> float:
    """Return the distance between the outlines of two objects."""
    a_m, b_m = ((each.template.points_m[::5] + each.xy_m) @ (1, 1j) for each in (a, b))
    return float(np.abs(a_m[:, None] - b_m).min())


def _has_name(name: str, word: Token, each: SceneObject) -> bool:
    """Return whether a token says this name, in full or by its last word."""
    return name == word.meaning or (word.meaning not in each.name_logits and name.split()[-1:] == [word.meaning])


def _best(found: list[SceneObject], values: Array, margin: float, description: Description) -> list[SceneObject]:
    """Return the objects whose values are the highest, or of the description's rank, to within a margin."""
    if len(found) < max(description.rank, 1):
        return []
    descending = np.sort(values)[::-1]
    if description.plural and not description.count:
        keep = values > (descending[0] + descending[-1]) / 2 - margin / 2
    elif description.count:
        keep = values > descending[: description.count][-1] - margin
    else:
        keep = np.abs(values - descending[description.rank - 1]) < margin
    return [each for each, kept in zip(found, keep, strict=True) if kept]
