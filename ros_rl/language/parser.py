"""Parsing a command into steps. Every word must be accounted for, so that what is not understood moves nothing."""

from dataclasses import dataclass, replace

from ros_rl.language.clauses import PICKING_VERBS, Clause, Place, read_clauses
from ros_rl.language.descriptions import Description
from ros_rl.language.lexicon import Token
from ros_rl.language.sentences import NotUnderstoodError, requests_in

# A step's action is one of these, or a relation of lexicon.yaml, such as "left of".
HOLD = "hold"
REMOVE = "remove"
STACK = "stack"
ON_TABLE = "on the table"
_DIRECTIONAL = ("onto", "on to", "into", "in to", "to")  # After "pick", these name a destination, and "on" does not.


@dataclass(eq=False)
class Step:
    """One action on some objects.

    Attributes:
        action: HOLD, REMOVE, STACK, ON_TABLE, or the relation to `reference` in which to put them.
        objects: What is moved.
        reference: What the place is relative to.
        source: The index of the text that asks for it.
        may_mean_contents: Whether a container may stand for what is in it, as in "clear the bowl".
    """

    action: str
    objects: list[Description]
    reference: Description | None = None
    source: int = 0
    may_mean_contents: bool = False


class CommandParser:
    """Reads the texts of one command in order. A pronoun may refer to an earlier text.

    Attributes:
        steps: Those read so far.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._focus: list[Description] = []  # What "it" or "them" stands for.
        self._kept: list[Description] = []
        self._verb = ""
        self._source = -1

    def read(self, tokens: list[Token]) -> None:
        """Add the steps of one text. Raise `NotUnderstoodError`, with the cause, unless it asks for at least one."""
        self._source += 1
        for clause in read_clauses(requests_in(tokens)):
            self._add(clause)
        if not self.steps or self.steps[-1].source != self._source:
            raise NotUnderstoodError("It asks for no action.")

    def _add(self, clause: Clause) -> None:
        """Turn a clause into a step, unless it is empty or only points objects out."""
        verb = clause.verb or self._verb
        objects = [each for mention in clause.objects for each in self._referents(mention)] or self._implied(
            clause, verb
        )
        if not objects:
            return
        if verb == "keep":
            if clause.has_place:
                raise NotUnderstoodError("It says where to keep something, and not what to move.")
            self._keep(objects)
            return
        for each in objects:
            if each.plural and each not in self._focus:
                each.exceptions += [*self._kept, *(self._focus if each.other and self._verb == "find" else ())]
            if clause.source and not clause.source.pronoun and each not in self._focus:
                each.relations.append(("from", clause.source))
                each.text += f" on or in {clause.source.text}"
        if step := self._step_of(clause, verb, objects, self._without_modifiers(clause, verb, objects)):
            self._append(
                replace(step, source=self._source, may_mean_contents=clause.clears and not clause.destination), clause
            )
        self._focus, self._verb = objects, verb

    def _implied(self, clause: Clause, verb: str) -> list[Description]:
        """Return the objects of a clause that names none, as in "clear the table"."""
        if verb == "build" and (clause.verb or clause.has_place):
            return self._focus or [_everything(verb)]
        if verb in ("remove", "clean") and (clause.names_table or clause.destination == "off table"):
            return [_everything(verb)]
        if clause.has_place and self._focus:
            return self._focus
        if clause.has_place or clause.verb not in ("", *PICKING_VERBS):
            raise NotUnderstoodError("It does not say what to move.")
        return []

    def _append(self, step: Step, clause: Clause) -> None:
        """Add a step, in place of the one before if it only continues or repeats that."""
        previous = self.steps[-1] if self.steps else None
        if previous and previous.objects == step.objects and previous.source == step.source:
            same_place = step.reference is previous.reference
            if previous.action == HOLD or (same_place and previous.action in (step.action, "to")):
                self.steps.pop()  # "Carry it to the bowl and drop it in."
            elif step.action == ON_TABLE and not clause.destination:
                return  # "Move it next to the bowl and put it down."
        self.steps.append(step)

    def _keep(self, objects: list[Description]) -> None:
        """Leave these objects out of the plurals of this command, such as "everything"."""
        self._kept += objects
        for description in (each for step in self.steps for each in step.objects):
            if description.plural:
                description.exceptions += objects
            elif self.steps[-1].source == self._source:
                raise NotUnderstoodError(f"It does not say what '{objects[0].text}' is an exception to.")

    def _without_modifiers(self, clause: Clause, verb: str, objects: list[Description]) -> list[Place]:
        """Return the relation that names the destination, if any. The others tell which object is meant."""
        places = list(clause.places)
        directional = places and places[-1][0].text in _DIRECTIONAL
        only_picks = verb in ("lift", "find") or (verb == "take" and not objects[-1].is_specific)
        moves = (
            not (clause.destination in ("bin", "away", "off table") or verb == "remove" or only_picks) or directional
        )
        destination = [places.pop()] if places and moves and clause.destination != "table" else []
        if len(places) == 1 and destination and objects[-1].is_specific and (owner := places[0][1]):
            if not (anchor := destination[0][1]) or owner.is_specific:
                raise NotUnderstoodError("It names two places.")
            owner.relations.append((destination[0][0].meaning, anchor))  # "Put red on the block behind the bowl."
            return places
        for relation, anchor in places:
            if not anchor or anchor.pronoun:
                raise NotUnderstoodError(f"It does not say '{relation.text}' what.")
            objects[-1].relations.append((relation.meaning, anchor))
        return destination

    def _step_of(self, clause: Clause, verb: str, objects: list[Description], places: list[Place]) -> Step | None:
        previous = next((step for step in reversed(self.steps) if step.action != HOLD), None)
        leaves_table = clause.destination in ("bin", "away") or (clause.destination == "off table" and verb != "lift")
        throws_in = verb == "throw" and places and places[0][0].meaning == "in"
        clears_table = verb == "clean" and clause.names_table and not places
        if verb in ("throw", "clean") and not (leaves_table or throws_in or clears_table):
            raise NotUnderstoodError(f"The arm cannot {verb} an object.")
        if places:
            relation, reference = places[0]
            return Step(relation.meaning, objects, self._reference(reference, relation.meaning, objects))
        if leaves_table or (verb in ("remove", "clean") and not clause.source):
            return Step(REMOVE, objects)
        if verb in ("stack", "build") and (len(objects) > 1 or objects[0].plural):
            return Step(STACK, objects)
        comes_off = clause.source or (previous and previous.action == "on" and previous.objects == objects)
        if clause.destination == "table" or (clause.destination == "off" and comes_off and verb != "lift"):
            return Step(ON_TABLE, objects)
        if clause.destination in ("off", "vague") and verb != "lift":
            raise NotUnderstoodError(f"It does not say where to put '{objects[-1].text}'.")
        repeats = (clause.repeats and clause.verb in ("", "put")) or (
            previous and previous.action == REMOVE and not clause.verb
        )
        if previous and (clause.destination == "there" or repeats):
            on_tower = previous.action == "on" and previous.objects != objects
            return replace(
                previous, objects=objects, reference=previous.objects[-1] if on_tower else previous.reference
            )
        if clause.verb in ("lift", "take") or (verb == "lift" and not previous):
            return Step(HOLD, objects)
        if verb == "find":
            return None
        if verb == "put" and objects[0].pronoun:
            return Step(ON_TABLE, objects)  # "Put it down."
        raise NotUnderstoodError(f"It does not say where to put '{objects[-1].text}'.")

    def _referents(self, mention: Description) -> list[Description]:
        """Return the earlier mentions that a pronoun stands for, or else the mention itself."""
        if mention.pronoun == "them" and self._focus:
            moved = {each for step in self.steps for each in step.objects}
            if not (len(self._focus) > 1 or self._focus[0].plural) or not moved <= set(self._focus):
                raise NotUnderstoodError(f"It is not clear which objects '{mention.text}' stands for.")
        if mention.pronoun and self._focus:
            return self._focus
        if mention.pronoun == "them":
            mention.pronoun, mention.plural, mention.words = "", True, _everything("build").words
        return [mention]

    def _reference(self, mention: Description | None, relation: str, objects: list[Description]) -> Description:
        if mention and not mention.pronoun:
            return mention
        for step in reversed(self.steps):
            mentions = [step.reference] if relation == "in" else [*reversed(step.objects), step.reference]
            if step.action != REMOVE and (earlier := next((m for m in mentions if m and m not in objects), None)):
                return earlier
        if self._focus and self._focus != objects:
            return self._focus[-1]
        raise NotUnderstoodError(f"It does not say {relation} what.")


def _everything(verb: str) -> Description:
    if verb == "build":
        return Description("the blocks", [Token("noun", "block")], plural=True)
    return Description("everything", plural=True)
