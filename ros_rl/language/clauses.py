"""Dividing the tokens of a request into clauses, each with a verb, its objects and its places."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ros_rl.language.descriptions import Description, TokenReader, read_description
from ros_rl.language.lexicon import UNKNOWN, Token
from ros_rl.language.sentences import NotUnderstoodError

PICKING_VERBS = ("lift", "take", "find")
_HARMLESS_KINDS = ("separator", "request", "which", "determiner", "of", "speaker")  # Where they are left over.
_ADVERBS = ("on t", "ontop", "in", "behind", "beside", "alongside")  # These relations can do without an object.

Place = tuple[Token, Description | None]  # A relation, and its reference unless that is implied.


@dataclass
class Clause:
    """The parts of one step.

    Attributes:
        verb: Its meaning in lexicon.yaml; empty if the clause has none of its own.
        objects: What it is about.
        places: Where those are, or are to go.
        destination: "bin", "away", "off table", "table", "there" or "vague"; or "off", to leave another object.
        source: That object, if it is named.
        names_table: Whether the table is itself the verb's object.
        clears: Whether the verb is "clear" or the like, whose object may be what is emptied.
        repeats: Whether it has a word such as "too".
    """

    verb: str = ""
    objects: list[Description] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    destination: str = ""
    source: Description | None = None
    names_table: bool = False
    clears: bool = False
    repeats: bool = False

    @property
    def has_place(self) -> bool:
        """Whether it says where anything is, or is to go."""
        return bool(self.places or self.destination)

    @property
    def could_end(self) -> bool:
        """Whether it has objects, and says something about them."""
        return bool(self.objects and (self.verb or self.has_place or self.repeats))


def read_clauses(tokens: list[Token]) -> Iterator[Clause]:
    """Yield the clauses in order, some of which may be empty. Raise `NotUnderstoodError` at a word that fits none."""
    reader, clause = TokenReader(tokens), Clause()
    while reader.peek().kind != "end":
        if (following := _read_phrase(reader, clause)) is not clause:
            yield clause
            clause = following
    yield clause


def _read_phrase(reader: TokenReader, clause: Clause) -> Clause:
    """Read one phrase into the clause, and return that clause or the new one that the phrase begins."""
    previous = reader.peek(-1).kind
    is_floating = reader.peek().text in ("all", "both", "each") and reader.peek(1).kind in (
        "request",
        "relation",
        "verb",
    )
    if clause.objects and is_floating:  # "They all go in the bowl."
        reader.take()
        return clause
    if description := read_description(reader):
        return _add_object(description, clause, joined=previous in ("separator", "of"))
    token, following = reader.peek(), reader.peek(1)
    reader.take()
    match token.kind:
        case "verb" if token.meaning == "clear":
            clause = _add_verb("remove", clause, previous == "separator")
            clause.clears = True
        case "verb":
            return _add_verb(token.meaning, clause, previous == "separator")
        case "bin" if following.kind in ("determiner", "color", "pronoun", "everything", "name", "number"):
            return _add_verb("remove", clause, previous == "separator")
        case "bin":
            clause.destination = "bin"
        case "relation":
            _read_place(token, reader, clause)
        case "source":
            _read_source(token, reader, clause)
        case "away" if not clause.objects and clause.verb in ("take", "put", "throw", "remove", "clean"):
            clause.verb = "remove"  # "Take away the red and the blue block."
        case "away":
            clause.destination = clause.destination or "away"
        case "there" if not clause.places and clause.verb not in PICKING_VERBS:
            clause.destination = "there"
        case "there":
            pass
        case "except":
            return Clause() if token.text == "but" and following.kind == "verb" else Clause("keep")
        case "vague":
            clause.destination = clause.destination or "vague"
        case "table":
            clause.names_table = True
        case "copula":
            if not any(each.kind == "request" for each in reader.tokens):
                raise NotUnderstoodError("It is a statement or a question.")
        case "separator" if token.meaning == "then" and clause.could_end:
            return Clause()
        case "side":
            if token.text not in ("right", "back") or previous == "determiner":
                raise NotUnderstoodError(f"It does not say '{token.text}' of what.")
        case kind if kind not in _HARMLESS_KINDS:
            raise NotUnderstoodError(
                f"The word '{token.text}' is {'not known' if kind == UNKNOWN else 'out of place'}."
            )
    return clause


def _add_object(description: Description, clause: Clause, joined: bool) -> Clause:
    if clause.objects and clause.has_place and (clause.verb != "remove" or clause.places or clause.source):
        return Clause(objects=[description])
    if clause.objects and description.pronoun:  # "Move the red one so that it is on the blue one."
        return clause
    if clause.objects and not joined:
        raise NotUnderstoodError(f"It does not say what to do with '{description.text}'.")
    clause.objects.append(description)
    return clause


def _add_verb(verb: str, clause: Clause, after_separator: bool) -> Clause:
    if verb == "repeat":
        if after_separator and clause.objects and (clause.has_place or clause.verb == "remove"):
            return Clause(repeats=True)
        clause.repeats = True
    elif verb == "build" and not (after_separator and clause.has_place):
        clause.verb = verb
    elif clause.could_end and (after_separator or clause.has_place):
        return Clause(verb)
    elif clause.verb != "build":
        clause.verb = verb
    return clause


def _read_place(relation: Token, reader: TokenReader, clause: Clause) -> None:
    """Read what follows a relation."""
    start, following = reader.index, _after_determiners(reader)
    if following.kind == "table":
        reader.take()
        if clause.verb in ("put", "") and not clause.has_place:
            clause.destination = "table"
    elif following.kind == "bin" and relation.meaning in ("in", "to"):
        reader.take()
        clause.destination = "bin"
    elif following.meaning in ("left", "right") and reader.peek(-1).text == "its":
        reader.take()
        clause.places.append((Token("relation", f"{following.meaning} of", "to"), None))
    elif not _only_links(relation, following):
        reader.index = start
        reference = read_description(reader)
        if not reference and (following != reader.peek() or not relation.text.startswith(_ADVERBS)):
            raise NotUnderstoodError(f"It does not say '{relation.text}' what.")
        if reference and relation.meaning == "to" and reader.peek().meaning in ("left", "right"):
            relation = Token("relation", f"{reader.peek().meaning} of", "to")  # "To the red block's left."
            reader.take()
        clause.places.append((relation, reference))


def _only_links(relation: Token, following: Token) -> bool:
    """Return whether this is the "to" of an infinitive or of "to the left of", or the "into" of "into a tower"."""
    if following.kind == "relation":
        return relation.meaning in ("on", "in", "to")
    if relation.meaning == "to":
        return following.kind in ("request", "verb")
    return relation.meaning == "in" and following.meaning == "build"


def _read_source(word: Token, reader: TokenReader, clause: Clause) -> None:
    """Read what follows "from", "off" or "out of"."""
    start = reader.index
    if _after_determiners(reader).kind == "table":
        reader.take()
        clause.destination = clause.destination or "off table"
        return
    reader.index = start
    if word.text == "off" and reader.peek().kind == "relation":  # "Drop it off on the plank."
        return
    if word.text == "off" and not clause.objects and clause.verb in ("take", "remove", "clean"):
        clause.verb = "remove"  # "Clear off the cubes."
    elif (description := read_description(reader)) and clause.verb == "build":
        clause.objects.append(description)
    else:
        clause.source = description
        clause.destination = clause.destination or ("off" if description or word.text == "off" else "away")


def _after_determiners(reader: TokenReader) -> Token:
    while reader.peek().kind == "determiner" or reader.peek().text in ("far", "its"):
        reader.take()
    return reader.peek()
