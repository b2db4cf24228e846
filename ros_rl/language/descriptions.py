"""Descriptions of objects, such as "the two cubes nearest to the bowl", and reading them from tokens."""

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
        relations: The relations that it must have to other objects.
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
    """Read a noun phrase, with what follows it about its position. If none begins here, read nothing."""
    start, description = reader.index, Description()
    first, second = reader.peek(), reader.peek(1)
    ranks = first.kind in ("side", "distance") and second.kind in (*NOUN_KINDS, "size", "side")
    if not (first.kind in _FIRST_KINDS or ranks) or not _read_head(reader, description):
        reader.index = start
        return None
    while _read_suffix(reader, description):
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
    pointing, has_noun = "", False
    if [reader.peek(ahead).kind for ahead in range(3)] == ["determiner", "size", "verb"] or reader.peek(
        1
    ).kind == "table":
        return description.plural and bool(description.words or reader.peek(-1).kind == "everything")
    while True:
        token, following = reader.peek(), reader.peek(1)
        if token.kind == "determiner" and not description.is_specific and not has_noun:
            description.plural |= token.meaning in ("all", "these")
            description.any_one |= token.meaning == "any"
            description.other |= token.meaning == "other"
            pointing = {"this": "it", "these": "them"}.get(token.meaning, pointing)
        elif (
            token.text == "of"
            and following.kind in (*_FIRST_KINDS, "side")
            and (has_noun or description.sizes or description.plural)
        ):
            # "All of the cubes", "the smaller of the red ones". With "one of the cubes", which one is not said.
            whole = Description()
            reader.take()
            if not _read_head(reader, whole):
                return False
            description.words += whole.words
            description.sizes += whole.sizes
            description.pronoun = whole.pronoun if description.plural else ""
            description.other |= whole.other
            description.count = description.count or whole.count * description.plural
            return True
        elif token.kind in NOUN_KINDS and not (has_noun and (token.kind in ("color", "word") or token.text == "round")):
            description.words.append(token)
            description.plural |= token.plural
            has_noun |= token.kind in ("noun", "name")
        elif token.kind == UNKNOWN and (following.kind in NOUN_KINDS or not has_noun):
            description.words.append(token)
        elif has_noun:
            break
        elif token.kind == "number":
            description.count, description.plural = int(token.meaning), True
        elif (token.kind == "size" and not description.words) or (token.kind == "size" and following.kind in NOUN_KINDS):
            description.sizes.append(token.meaning)
        elif token.kind == "ordinal":
            description.rank = int(token.meaning)
        elif (
            token.kind == "side"
            and not description.words
            and (token.text.endswith("most") or following.kind in (*NOUN_KINDS, "size", "side"))
        ):
            description.sides.append(token.meaning)
        elif token.kind == "distance" and not description.words and following.kind != "speaker":
            if following.kind != "side":  # "The far left block" is the leftmost.
                description.distance = token.meaning, None
        else:
            break
        reader.take()
    if pointing and not description.is_specific and (not description.words or pointing == "it"):
        description.pronoun, description.words = pointing, []
    described = description.words or description.is_specific or description.pronoun or description.rank > 1
    return bool(described or description.other or (description.plural and reader.peek().kind != "table"))


def _read_suffix(reader: TokenReader, description: Description) -> bool:
    """Read one phrase such as "on the left", "closest to me" or "except the red one", and return whether there was one."""
    start = reader.index
    relative = reader.take("which")
    if (
        not relative
        and reader.peek().kind == "copula"
        and any(each.text.startswith(("whichever", "whatever")) for each in reader.tokens[:start])
    ):
        relative = reader.take()
    if description.plural and (reader.peek().kind == "except"):
        reader.take()
        while exception := read_description(reader):
            description.exceptions.append(exception)
            if reader.peek().meaning != "and" or reader.peek(1).kind not in _FIRST_KINDS:
                return True
            reader.take()
    elif reader.take("negated"):
        if exception := read_description(reader):
            exception.plural = True
            description.exceptions.append(exception)
            return True
    elif description.distance and not description.distance[1] and reader.peek().text in ("to", "from"):
        reader.take()  # "The closest block to me". With "to the bowl", that may be where it is to go.
        if reader.take("speaker"):
            return True
        if any(each.kind == "relation" for each in reader.tokens[reader.index :]) or reader.tokens[0].meaning != "put":
            if anchor := read_description(reader):
                description.distance = description.distance[0], anchor
                return True
    elif relative and reader.peek().text in ("the", "a") and reader.peek(1).kind in ("size", "side", "shape", "color"):
        if more := read_description(reader):
            description.words += more.words
            description.sizes += more.sizes
            description.sides += more.sides
            return True
    elif not description.pronoun and _read_position(reader, description):
        return True
    elif relative and reader.peek().kind in ("color", "size"):
        token = reader.peek()
        reader.take()
        description.words.append(token) if token.kind == "color" else description.sizes.append(token.meaning)
        return True
    elif relative and relative.text.startswith(("that", "which", "is")) and (relation := reader.take("relation")):
        if anchor := read_description(reader):
            description.relations.append((relation.meaning, anchor))
            return True
    reader.index = start
    return False


def _read_position(reader: TokenReader, description: Description) -> bool:
    start = reader.index
    if reader.peek().text == "the" and reader.peek(1).kind == "distance":
        reader.take()
    distance = reader.take("distance")
    near_speaker = reader.peek().meaning in ("next to", "in front of") and reader.peek(1).kind == "speaker"
    if near_speaker:
        reader.take()
    if reader.take("speaker") if distance or near_speaker else None:
        description.distance = distance.meaning if distance else "near", None
        return True
    if reader.peek().meaning in _PLACE_WORDS or reader.peek().text == "from":
        reader.take()
    elif reader.peek().text == "in front" and reader.peek(1).kind in ("relation", "separator", "verb", "end"):
        reader.take()
        description.sides.append("front")
        return True
    before_article = reader.index
    if reader.peek().meaning == "the":
        reader.take()
    if reader.peek().text == "far" and reader.peek(1).kind == "side":
        reader.take()
    sides = []
    while side := reader.take("side"):
        sides.append(side.meaning)
    if sides and (before_article < reader.index - len(sides) or distance) and reader.peek().kind not in NOUN_KINDS:
        description.sides += sides
        if reader.peek().text == "of" and reader.peek(2).kind == "table":
            reader.index += 3
        return True
    if reader.peek().kind == "table" and not distance and description.plural and reader.tokens[start].meaning == "on":
        reader.take()  # "Everything on the table".
        return True
    if distance:
        reader.index = before_article if reader.tokens[before_article - 1].kind == "distance" else before_article - 1
        description.distance = distance.meaning, read_description(reader)
        return True
    reader.index = start
    return False
