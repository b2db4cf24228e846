"""Parsing a command into steps. Every word must be accounted for, so that what is not understood moves nothing."""

from dataclasses import dataclass, field, replace

from ros_rl.language.clauses import NotUnderstoodError, requests_in
from ros_rl.language.descriptions import Description, TokenReader, read_description
from ros_rl.language.lexicon import UNKNOWN, Token

# A step's action is one of these, or a relation of lexicon.yaml, such as "left of".
HOLD = "hold"
REMOVE = "remove"
STACK = "stack"
ON_TABLE = "on the table"
_PICKING = ("lift", "take", "find")
_DIRECTIONAL = ("onto", "on to", "into", "in to", "to")  # After "pick", these name a destination, and "on" does not.
_ONLY_BETWEEN_OBJECTS = ("determiner", "of", "speaker", "side")  # Left over, these kinds change nothing.


@dataclass(eq=False)
class Step:
    """One action on some objects.

    Attributes:
        action: HOLD, REMOVE, STACK, ON_TABLE, or the relation to `reference` in which to put them.
        objects: What is moved.
        reference: What the place is relative to.
        source: The index of the text that asks for it.
    """

    action: str
    objects: list[Description]
    reference: Description | None = None
    source: int = 0


@dataclass
class _Clause:
    """The parts of a step, as far as they have been read."""

    verb: str = ""
    objects: list[Description] = field(default_factory=list)
    places: list[tuple[Token, Description | None]] = field(default_factory=list)  # Relations, with their references.
    destination: str = ""  # "bin", "away", "off table", "off" (another object), "table" or "there".
    names_table: bool = False
    repeats: bool = False

    @property
    def has_place(self) -> bool:
        return bool(self.places or self.destination)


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
        reader, clause = TokenReader(requests_in(tokens)), _Clause()
        while reader.peek().kind != "end":
            clause = self._read_part(reader, clause)
        self._finish(clause)
        if not self.steps or self.steps[-1].source != self._source:
            raise NotUnderstoodError("It asks for no action.")

    def _read_part(self, reader: TokenReader, clause: _Clause) -> _Clause:
        """Read one phrase into the clause, and return that clause or the one that the phrase begins."""
        after_separator = reader.index > 0 and reader.peek(-1).kind == "separator"
        joined = after_separator or reader.peek(-1).kind == "of"
        if (
            clause.objects
            and reader.peek().text in ("all", "both", "each")
            and reader.peek(1).kind in ("request", "relation", "verb")
        ):
            reader.take()  # "They all go in the bowl."
            return clause
        if description := read_description(reader):
            if clause.objects and clause.has_place and (clause.verb != "remove" or clause.places):
                clause = self._finish(clause)
            elif clause.objects and description.pronoun:  # "The red one, it goes on the blue one."
                return clause
            elif clause.objects and not joined:
                raise NotUnderstoodError(f"It does not say what to do with '{description.text}'.")
            clause.objects.append(description)
            return clause
        token = reader.take()
        assert token is not None
        match token.kind:
            case "verb":
                return self._add_verb(token.meaning, clause, after_separator)
            case "bin" if reader.peek().kind in ("determiner", "color", "pronoun", "everything", "name", "number"):
                return self._add_verb("remove", clause, after_separator)
            case "bin":
                clause.destination = "bin"
            case "relation" | "source":
                self._read_place(token, reader, clause)
            case "away" if not clause.objects:  # "Take away the red and the blue block."
                clause.verb = "remove"
            case "away":
                clause.destination = clause.destination or "away"
            case "there":
                clause.destination = "" if clause.places or clause.verb in _PICKING else "there"
            case "except" if token.text == "but" and reader.peek().kind == "verb":
                return self._finish(clause)
            case "except":
                self._finish(clause)
                return _Clause("keep")
            case "table":
                clause.names_table = True
            case "copula" | "which":
                if token.kind == "copula" and not any(each.kind == "request" for each in reader.tokens):
                    raise NotUnderstoodError("It is a statement or a question.")
            case "separator" if (
                token.meaning == "then" and clause.objects and (clause.verb or clause.has_place or clause.repeats)
            ):
                return self._finish(clause)
            case "side" if token.meaning not in ("right", "back") or reader.peek(-2).meaning == "the":
                raise NotUnderstoodError(f"It does not say '{token.text}' of what.")
            case kind if kind not in ("separator", "request", *_ONLY_BETWEEN_OBJECTS):
                raise NotUnderstoodError(
                    f"The word '{token.text}' is {'not known' if kind == UNKNOWN else 'out of place'}."
                )
        return clause

    def _add_verb(self, verb: str, clause: _Clause, after_separator: bool) -> _Clause:
        if verb == "repeat":
            if after_separator and clause.objects and (clause.has_place or clause.verb == "remove"):
                clause = self._finish(clause)
            clause.repeats = True
        elif verb == "build" and not (after_separator and clause.has_place):
            clause.verb = verb
        elif (
            clause.objects
            and (after_separator or clause.has_place)
            and (clause.verb or clause.has_place or clause.repeats)
        ):
            clause = self._finish(clause)
            clause.verb = verb
        elif clause.verb != "build":
            clause.verb = verb
        return clause

    def _read_place(self, token: Token, reader: TokenReader, clause: _Clause) -> None:
        """Read what follows a relation or a word such as "off"."""
        start = reader.index
        while reader.peek().kind == "determiner" or reader.peek().text in ("far", "its"):
            reader.take()
        following, possessive = reader.peek(), reader.peek(-1).text == "its"
        if following.kind == "table":
            reader.take()
            if token.kind == "source":
                clause.destination = clause.destination or "off table"
            elif clause.verb in ("put", "") and not clause.has_place:
                clause.destination = "table"
            return
        if following.kind == "bin" and token.meaning in ("in", "to"):
            reader.take()
            clause.destination = "bin"
            return
        if following.kind == "side" and following.meaning in ("left", "right") and possessive:
            reader.take()
            clause.places.append((Token("relation", f"{following.meaning} of", "to"), Description("it", pronoun="it")))
            return
        if token.meaning in ("on", "in", "to") and following.kind == "relation":
            return  # The "to" of "to the left of".
        if token.meaning in ("in", "to") and following.kind in ("request", "verb"):
            if token.meaning == "to" or following.meaning == "build":
                return  # That of an infinitive, or "into a tower".
        reader.index = start
        if token.text == "off" and (
            reader.peek().kind == "relation" or (not clause.objects and clause.verb in ("take", "remove", "clean"))
        ):
            clause.verb = clause.verb if clause.objects else "remove"  # "Drop it off on ...", or "clear off the cubes".
            return
        reference = read_description(reader)
        if token.kind == "source":
            if clause.verb != "build":
                clause.destination = clause.destination or ("off" if reference else "away")
            elif reference:
                clause.objects.append(reference)
        elif reference and reader.peek().kind == "side" and reference.text.endswith("s") and token.meaning == "to":
            clause.places.append((Token("relation", f"{reader.peek().meaning} of", "to"), reference))
            reader.take()
        elif reference or token.text.startswith(("on t", "in", "ontop", "behind", "beside", "alongside")):
            clause.places.append((token, reference))
        elif token.meaning != "to" or following.kind == "speaker":
            raise NotUnderstoodError(f"It does not say '{token.text}' what.")

    def _finish(self, clause: _Clause) -> _Clause:
        """Turn a clause into a step, and return an empty clause."""
        verb = clause.verb or self._verb
        objects = [each for mention in clause.objects for each in self._referents(mention)]
        previous = self.steps[-1] if self.steps else None
        if not objects:
            if verb in ("remove", "clean", "build") and (
                clause.names_table or verb == "build" or clause.destination == "off table"
            ):
                objects = self._focus if verb == "build" and self._focus else [_everything(verb)]
            elif clause.verb == "remove" and not self.steps and not clause.places and not self._focus:
                raise NotUnderstoodError("It does not say what to remove.")
            elif clause.has_place and self._focus:
                objects = self._focus
            elif clause.has_place or clause.verb not in ("", *_PICKING):
                raise NotUnderstoodError("It does not say what to move.")
            else:
                return _Clause()
        if verb == "keep":
            if clause.has_place:
                raise NotUnderstoodError("It says where to keep something, and not what to move.")
            self._keep(objects)
            return _Clause()
        for each in objects:
            if each.plural and each not in self._focus:
                each.exceptions += [*self._kept, *(self._focus if each.other and self._verb == "find" else ())]
        places = self._without_modifiers(clause, verb, objects)
        if step := self._step_of(clause, verb, objects, places):
            step.source = self._source
            if previous and previous.action == HOLD:
                if previous.objects != step.objects:
                    raise NotUnderstoodError(f"It does not say where to put '{previous.objects[0].text}'.")
                if previous.source == self._source:
                    self.steps.pop()
            elif previous and previous.objects == step.objects and previous.source == self._source:
                # "It belongs on the red one, so put it there", or "carry it to the bowl and drop it in".
                same_place = step.reference is previous.reference and previous.action in (step.action, "to")
                if same_place or (step.action == ON_TABLE and not clause.destination):
                    step = previous if previous.action != "to" or not same_place else step
                    self.steps.pop()
            self.steps.append(step)
        self._focus, self._verb = objects, verb
        return _Clause()

    def _keep(self, objects: list[Description]) -> None:
        """Leave these objects out of the plurals of this command, such as "everything"."""
        self._kept += objects
        for description in (each for step in self.steps for each in step.objects):
            if description.plural:
                description.exceptions += objects
            elif self.steps[-1].source == self._source:
                raise NotUnderstoodError(f"It does not say what '{objects[0].text}' is an exception to.")

    def _without_modifiers(
        self, clause: _Clause, verb: str, objects: list[Description]
    ) -> list[tuple[Token, Description | None]]:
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

    def _step_of(
        self, clause: _Clause, verb: str, objects: list[Description], places: list[tuple[Token, Description | None]]
    ) -> Step | None:
        previous = next((step for step in reversed(self.steps) if step.action != HOLD), None)
        leaves_table = clause.destination in ("bin", "away") or (clause.destination == "off table" and verb != "lift")
        if (
            verb in ("throw", "clean")
            and not leaves_table
            and not (verb == "clean" and clause.names_table and not places)
        ):
            if not (verb == "throw" and places and places[0][0].meaning == "in"):
                raise NotUnderstoodError(f"The arm cannot {verb} an object.")
        if places:
            relation, reference = places[0]
            return Step(relation.meaning, objects, self._reference(reference, relation.meaning, objects))
        if leaves_table or (verb in ("remove", "clean") and clause.destination != "off"):
            return Step(REMOVE, objects)
        if verb in ("stack", "build") and (len(objects) > 1 or objects[0].plural):
            return Step(STACK, objects)
        if clause.destination == "table" or (clause.destination == "off" and verb != "lift"):
            return Step(ON_TABLE, objects)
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
