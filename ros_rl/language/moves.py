"""Turning the steps of a command into moves of single objects, while keeping track of which object is which."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ros_rl.arrangement.segmentation import CHROMA_TOLERANCE, chroma_difference
from ros_rl.core.arrays import Array
from ros_rl.language.descriptions import Description
from ros_rl.language.grounding import Grounder, RefusalError
from ros_rl.language.objects import SceneObject
from ros_rl.language.parser import HOLD, ON_TABLE, REMOVE, STACK, Step
from ros_rl.perception.colors import main_color

_SAME_PLACE_M = 0.03


@dataclass(eq=False)
class TrackedObject:
    """An object that a command has mentioned.

    Attributes:
        seen: As it was last seen.
        xy_m: Where it is expected to be; None once it has left the table.
        label: The words for it.
    """

    seen: SceneObject
    xy_m: Array | None
    label: str

    def find(self, objects: Sequence[SceneObject], within_m: float = _SAME_PLACE_M) -> SceneObject | None:
        """Return the object of its colour that is nearest to where it is expected, if one is near enough."""
        if self.seen in objects or (xy_m := self.xy_m) is None:
            return self.seen if self.seen in objects else None
        chroma, within_m = self.seen.template.chroma, max(within_m, self.seen.template.rectangle.length_m / 3)
        near = [
            each
            for each in objects
            if math.dist(each.xy_m, xy_m) < within_m
            and chroma_difference(each.template.chroma, chroma) < 1.5 * CHROMA_TOLERANCE
        ]
        area_m2 = self.seen.template.area_m2
        return min(
            near,
            key=lambda each: (
                math.dist(each.xy_m, xy_m) + _SAME_PLACE_M * abs(math.log(each.template.area_m2 / area_m2))
            ),
            default=None,
        )


@dataclass(frozen=True, eq=False)
class Move:
    """What is to be done with one object: HOLD, REMOVE, ON_TABLE, or a relation to `reference`."""

    action: str
    moved: TrackedObject
    reference: TrackedObject | None = None

    def __str__(self) -> str:
        texts = {HOLD: "is picked up", REMOVE: "is removed", ON_TABLE: "goes on the table"}
        where = texts.get(self.action) or f"goes {self.action} '{self.reference and self.reference.label}'"
        return f"'{self.moved.label}' {where}."


class MoveSequencer:
    """Binds the descriptions of one command to objects.

    A description means what it meant when the command was given: "the leftmost" does not change as objects move.
    """

    def __init__(self, held: TrackedObject | None) -> None:
        """`held` is the object that an earlier command left in the gripper."""
        self._held = held
        self._tracked = [held] if held else []
        self._bound: dict[Description, list[TrackedObject]] = {}

    def bind_all(self, steps: Sequence[Step], grounder: Grounder) -> None:
        """Bind what can be bound now. Raise `RefusalError` for a step that no earlier step can make possible."""
        held, removed = self._held, list[TrackedObject]()
        for index, step in enumerate(steps):
            try:
                objects, reference = self._bind(step, grounder)
            except RefusalError as refusal:
                if not (index and _may_become_clear(refusal, steps[: index + 1], grounder)):
                    raise
                held = None
                continue
            if held and held not in objects:
                raise RefusalError(
                    "holding",
                    f"The gripper {'would hold' if index else 'holds'} '{held.label}'. Say where to put that first.",
                )
            named = [] if any(each.plural for each in step.objects) else objects
            if gone := next((each for each in (*named, reference) if each and each in removed), None):
                raise RefusalError("absent", f"'{gone.label}' would have been removed by then.")
            if step.action == "in" and reference and not reference.seen.is_hollow:
                raise RefusalError("no room", f"'{reference.label}' is not hollow.", [reference.seen])
            if step.may_mean_contents and (bowl := next((each for each in named if each.seen.is_hollow), None)):
                raise RefusalError(
                    "ambiguous", f"Say 'remove the {bowl.label}', or 'remove everything from the {bowl.label}'."
                )
            held = objects[0] if step.action == HOLD else None
            removed += objects * (step.action == REMOVE)

    def moves(self, step: Step, grounder: Grounder) -> list[Move]:
        """Return the moves of a step, in order."""
        objects, reference = self._bind(step, grounder)
        objects = [each for each in objects if each.xy_m is not None or each.seen in grounder.objects]  # Not removed.
        if not objects:
            raise RefusalError("absent", f"Nothing is left of '{step.objects[0].text}'.")
        if step.action == HOLD and len(objects) > 1:
            raise RefusalError(
                "ambiguous",
                f"The gripper holds one object, and {len(objects)} were asked for.",
                [each.seen for each in objects],
            )
        if step.action == STACK:
            if len(objects) < 2:
                raise RefusalError("absent", f"Nothing else in view is '{objects[0].label}'.")
            reference, *objects = self._stacking_order(objects)
        elif step.action == REMOVE or len(step.objects) == 1:
            objects.sort(key=lambda each: (each is not self._held, each.seen.is_hollow, -each.seen.template.top_m))
        if step.action in (STACK, "on") and reference and not reference.seen.is_hollow:
            return [Move("on", each, below) for each, below in zip(objects, [reference, *objects], strict=False)]
        return [Move(step.action, each, reference) for each in objects]

    def uncovered(self, step: Step, last: Move, grounder: Grounder) -> Move | None:
        """Return the move of an object that a step's "all" covers, and that its other moves have uncovered."""
        known = [seen for each in self._tracked if (seen := each.find(grounder.objects))]
        for description in step.objects:
            if not description.plural or description.count or description.is_restricted:
                continue
            with suppress(RefusalError):
                for each in grounder.resolve(description, known):
                    if not any(other.hull[each.template.mask].any() for other in known):
                        reference = last.moved if last.action == "on" else last.reference
                        return Move(last.action, self._track(each, description, grounder), reference)
        return None

    def _bind(self, step: Step, grounder: Grounder) -> tuple[list[TrackedObject], TrackedObject | None]:
        """Return a step's objects and its reference. Whichever is clear by itself is left out of the other."""
        references: list[TrackedObject] = []
        if step.reference:
            with suppress(RefusalError):  # It may be clear only once the object to move is left out.
                references = self._resolve(step.reference, grounder, [])
        objects = list(
            dict.fromkeys(each for mention in step.objects for each in self._resolve(mention, grounder, references))
        )
        if step.reference:
            references = self._resolve(step.reference, grounder, objects)
            if len(references) > 1:
                raise RefusalError(
                    "ambiguous",
                    f"'{step.reference.text}' is more than one place. Name one object.",
                    [each.seen for each in references],
                )
            if references[0] in objects:
                raise RefusalError("absent", f"Nothing else in view is '{step.reference.text}'.")
        return objects, references[0] if references else None

    def _resolve(
        self, description: Description, grounder: Grounder, excluded: list[TrackedObject]
    ) -> list[TrackedObject]:
        if description not in self._bound:
            if description.pronoun:
                if not self._held:
                    raise RefusalError(
                        "ambiguous", f"It is not clear what '{description.text}' is. Describe the object."
                    )
                self._bound[description] = [self._held]
            else:
                others, mentioned = (
                    [seen for each in group if (seen := each.find(grounder.objects))]
                    for group in (excluded, self._tracked)
                )
                found = grounder.resolve(description, others, mentioned)
                self._bound[description] = [self._track(each, description, grounder) for each in found]
        return self._bound[description]

    def _track(self, seen: SceneObject, description: Description, grounder: Grounder) -> TrackedObject:
        if not (tracked := next((each for each in self._tracked if each.find(grounder.objects) is seen), None)):
            color = main_color(seen.template.surface.heightmap, seen.template.mask)
            label = (seen.name or f"{color} object".strip()) if description.plural else description.text
            self._tracked.append(tracked := TrackedObject(seen, seen.xy_m, label))
        return tracked

    def _stacking_order(self, objects: list[TrackedObject]) -> list[TrackedObject]:
        """Return objects from the bottom up: a stack first, then by area, and one without a flat top last."""
        if sum(not each.seen.has_flat_top for each in objects) > 1:
            raise RefusalError("no room", "They cannot be stacked, since more than one has no flat top.")
        centre_m = np.mean([each.seen.xy_m for each in objects], axis=0)
        return sorted(
            objects,
            key=lambda each: (
                not each.seen.has_flat_top,
                each is self._held,
                not each.seen.may_be_stack,
                math.dist(each.seen.xy_m, centre_m) - math.log(each.seen.template.area_m2),
            ),
        )


def _may_become_clear(refusal: RefusalError, steps: Sequence[Step], grounder: Grounder) -> bool:
    """Return whether the earlier steps may uncover, move or single out the objects of the last one."""
    *earlier, step = steps
    if any(each.relations for each in (*step.objects, step.reference) if each):
        return True
    if refusal.kind == "absent":
        return any(each.may_be_stack for each in grounder.objects)
    return any(each.action == REMOVE for each in earlier)
