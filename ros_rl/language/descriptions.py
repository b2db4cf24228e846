"""Descriptions of objects, such as "the two cubes nearest to the bowl", and reading them from tokens."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ros_rl.language.lexicon import NOUN_KINDS, UNKNOWN, Token

_FIRST_KINDS = (*NOUN_KINDS, "determiner", "number", "size", "everything", "pronoun", "ordinal")
_PLACE_WORDS = ("on", "in", "to")  # As in "on the left", "in the middle" and "to the right".


@dataclass(eq=False)
class Description:
    """What a noun phrase says about one object or several. Each instance is one mention.

    Attributes:
        text: Its words, for messages.
        words: Its colours, shapes, names and other nouns, all of which must fit. An unknown word fits nothing.
        sizes: Such as "big", which choose among the objects that fit.
        sides: Such as "left", likewise.
        distance: "near" or "far", with the object from which it is measured, or None for the speaker.
        relations: The relations that it must have to other objects. "From" stands for on or in.
        rank: 2 for "the second from the left".
        count: The number of objects that it states, or 0.
        plural: Whether it may stand for several objects.
        any_one: Whether any object that fits will do.
        other: Whether it leaves out the objects that were mentioned before.
        pronoun: "it" or "them", until the parser has replaced it. One that remains means the held object.
        exceptions: The objects that it leaves out.
    """

    text: str = ""
    words: list[Token] = field(default_factory=list)
    sizes: list[str] = field(default_factory=list)
    sides: list[str] = field(default_factory=list)
    distance: "tuple[str, Description | None] | None" = None
    relations: "list[tuple[str, Description]]" = field(default_factory=list)
    rank: int = 1
    count: int = 0
    plural: bool = False
    any_one: bool = False
    other: bool = False
    pronoun: str = ""
    exceptions: "list[Description]" = field(default_factory=list)

    @property
    def is_specific(self) -> bool:
        """Whether it says more than "the block"."""
        return bool(self.sizes or self.sides or self.distance or any(word.kind != "noun" for word in self.words))

    @property
    def is_restricted(self) -> bool:
        """Whether what it stands for depends on the other objects, and so changes as they move."""
        return any((self.sizes, self.sides, self.distance, self.relations, self.exceptions, self.other))


class TokenReader:
    """A position in a list of tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.index = 0

    def peek(self, ahead: int = 0) -> Token:
        """Return a token without taking it. Beyond either end, its kind is "end"."""
        return self.tokens[self.index + ahead] if 0 <= self.index + ahead < len(self.tokens) else Token("end")

    def take(self, *kinds: str) -> Token | None:
        """Take the next token, if it is of one of these kinds or none is given."""
        if kinds and self.peek().kind not in kinds:
            return None
        self.index += 1
        return self.peek(-1)


def read_description(reader: TokenReader) -> Description | None:
    """Read a noun phrase, with what follows it to say which object is meant. If none begins here, read nothing."""
    start, description = reader.index, Description()
    first, second = reader.peek(), reader.peek(1)
    ranks = first.kind in ("side", "distance") and second.kind in (*NOUN_KINDS, "size", "side")
    if not (first.kind in _FIRST_KINDS or ranks) or not _read_head(reader, description):
        reader.index = start
        return None
    while any(_attempt(read, reader, description) for read in _SUFFIX_READERS):
        pass
    description.text = " ".join(token.text for token in reader.tokens[start : reader.index]).removeprefix("the ")
    return description


def _read_head(reader: TokenReader, description: Description) -> bool:
    """Read determiners, adjectives and nouns, and return whether they stand for any object."""
    if token := reader.take("pronoun"):
        description.pronoun = token.meaning
        while reader.peek().meaning == "all" or reader.peek().kind == "number":  # As in "them both".
            reader.take()
        return True
    if token := reader.take("everything"):
        description.plural, description.other = True, token.meaning == "other"
        if reader.peek().kind not in ("color", "shape", "size"):  # As in "everything red".
            return True
    pointing = ""
    while token := reader.take("determiner"):
        description.plural |= token.meaning in ("all", "these")
        description.any_one |= token.meaning == "any"
        description.other |= token.meaning == "other"
        pointing = {"this": "it", "these": "them"}.get(token.meaning, pointing)
    if reader.peek().kind == "table":
        return False
    while _read_word(reader, description):
        reader.take()
    is_part = description.words or description.sizes or description.plural
    if is_part and reader.peek().text == "of" and reader.peek(1).kind in (*_FIRST_KINDS, "side"):
        reader.take()
        return _read_whole(reader, description)
    if pointing and not description.is_specific and (not description.words or pointing == "it"):
        description.pronoun, description.words = pointing, []
    return description.is_specific or any(
        (description.words, description.pronoun, description.other, description.plural, description.rank > 1)
    )


def _read_word(reader: TokenReader, description: Description) -> bool:
    """Add the next token to a description, if it is an adjective or a noun of it, and return whether it was."""
    token, noun_follows = reader.peek(), reader.peek(1).kind in NOUN_KINDS
    has_noun = any(word.kind in ("noun", "name") for word in description.words)
    if token.kind in NOUN_KINDS or token.kind == UNKNOWN:
        if has_noun and (token.kind in ("color", "word") or (token.kind == UNKNOWN and not noun_follows)):
            return False
        description.words.append(token)
        description.plural |= token.plural
    elif has_noun or (description.words and not (token.kind == "size" and noun_follows)):
        return False
    elif token.kind == "size":
        description.sizes.append(token.meaning)
    elif token.kind == "number":
        description.count, description.plural = int(token.meaning), True
    elif token.kind == "ordinal":
        description.rank = int(token.meaning)
    elif token.kind == "side" and (
        token.text.endswith("most") or noun_follows or reader.peek(1).kind in ("size", "side")
    ):
        description.sides.append(token.meaning)
    elif token.kind == "distance" and reader.peek(1).kind not in ("speaker", "determiner"):
        if reader.peek(1).kind != "side":  # "The far left block" is the leftmost.
            description.distance = token.meaning, None
    elif token.kind == "determiner" and description.count:  # "Both the cubes", "the two other blocks".
        description.other |= token.meaning == "other"
    else:
        return False
    return True


def _read_whole(reader: TokenReader, part: Description) -> bool:
    """Read what follows "of" in "all of the cubes" or "the smaller of the red ones"."""
    whole = Description()
    if not _read_head(reader, whole):
        return False
    part.words += whole.words
    part.sizes += whole.sizes
    part.sides += whole.sides
    part.other |= whole.other
    if part.plural:
        part.pronoun, part.count = whole.pronoun, part.count or whole.count
    return True


def _attempt(read: Callable[[TokenReader, Description], bool], reader: TokenReader, description: Description) -> bool:
    start = reader.index
    if description.pronoun or not read(reader, description):
        reader.index = start
    return reader.index > start


def _take_relative(reader: TokenReader) -> Token | None:
    """Take "that is" or the like, or the "is" of "whichever block is nearest"."""
    is_free_relative = any(each.text.startswith(("whichever", "whatever")) for each in reader.tokens[: reader.index])
    return reader.take("which", "copula") if is_free_relative else reader.take("which")


def _read_exceptions(reader: TokenReader, description: Description) -> bool:
    """Read "except the red one and the cube", or "that isn't red"."""
    if reader.take("negated"):
        if exception := read_description(reader):
            exception.plural = True
            description.exceptions.append(exception)
        return bool(exception)
    if not (description.plural and reader.take("except")):
        return False
    exceptions = []
    while exception := read_description(reader):
        exceptions.append(exception)
        if reader.peek().meaning != "and" or reader.peek(1).kind not in _FIRST_KINDS:
            description.exceptions += exceptions
            return True
        reader.take()
    return False


def _read_distance(reader: TokenReader, description: Description) -> bool:
    """Read "closest to me", "near me", "furthest from the bowl" or "furthest to the left"."""
    _take_relative(reader)
    if reader.peek().text == "the":
        reader.take()
    if reader.peek().meaning in ("next to", "in front of") and reader.peek(1).kind == "speaker":
        reader.index += 2
        description.distance = "near", None
        return True
    if not (distance := reader.take("distance")):
        return False
    if not _attempt(_read_side, reader, description):
        description.distance = distance.meaning, None if reader.take("speaker") else read_description(reader)
    return True


def _read_distance_origin(reader: TokenReader, description: Description) -> bool:
    """Read the end of "the closest block to me". In "move the closest block to the bowl", that is a destination."""
    if not description.distance or description.distance[1] or reader.peek().text not in ("to", "from"):
        return False
    reader.take()
    if reader.take("speaker"):
        return True
    has_other_place = any(each.kind in ("relation", "bin") for each in reader.tokens[reader.index :])
    if (has_other_place or all(each.meaning != "put" for each in reader.tokens)) and (
        origin := read_description(reader)
    ):
        description.distance = description.distance[0], origin
        return True
    return False


def _read_side(reader: TokenReader, description: Description) -> bool:
    """Read "on the far left", "in the middle of the table", "from the right" or "in front"."""
    _take_relative(reader)
    if reader.peek().text == "in front" and reader.peek(1).kind in ("relation", "separator", "verb", "end"):
        reader.take()
        description.sides.append("front")
        return True
    if reader.peek().meaning in _PLACE_WORDS or reader.peek().text == "from":
        reader.take()
    if reader.peek().meaning == "the":
        reader.take()
    elif reader.peek(-1).kind != "distance":
        return False
    if reader.peek().text == "far":
        reader.take()
    sides = []
    while side := reader.take("side"):
        sides.append(side.meaning)
    if not sides or reader.peek().kind in NOUN_KINDS:
        return False
    description.sides += sides
    if reader.peek().text == "of" and reader.peek(2).kind == "table":
        reader.index += 3
    return True


def _read_relative_clause(reader: TokenReader, description: Description) -> bool:
    """Read "that is red", "that is the biggest" or "that is behind the bowl"."""
    if not (relative := _take_relative(reader)):
        return False
    if relation := reader.take("relation"):
        # In "I want the cube sitting on the plank", that is where it is to go.
        if relative.text.startswith(("that", "which", "is")) and (anchor := read_description(reader)):
            description.relations.append((relation.meaning, anchor))
            return True
        return False
    if not (more := read_description(reader)):
        return False
    description.words += more.words
    description.sizes += more.sizes
    description.sides += more.sides
    description.distance = description.distance or more.distance
    return True


def _read_on_table(reader: TokenReader, description: Description) -> bool:
    """Read the end of "everything on the table", which changes nothing."""
    _take_relative(reader)
    reader.index += 3
    return (
        description.plural
        and (reader.peek(-3).meaning, reader.peek(-1).kind) == ("on", "table")
        and reader.peek().kind != "end"
    )


_SUFFIX_READERS = (
    _read_exceptions,
    _read_distance,
    _read_distance_origin,
    _read_side,
    _read_on_table,
    _read_relative_clause,
)
