"""Putting a text's clauses into the order of their actions, and telling requests from remarks and questions."""

import itertools

from ros_rl.core.errors import RosRlError
from ros_rl.language.descriptions import TokenReader, read_description
from ros_rl.language.lexicon import UNKNOWN, Token

_THEN = Token("separator", "then", "then")
_FIND = Token("verb", "find", "find")
_ACTION_KINDS = ("verb", "request", "bin")
_PADDING = ("back", "right", "round")
_REMARK_MARKERS = ("a statement", "done")  # Meanings which show that a clause only remarks on something.


class NotUnderstoodError(RosRlError):
    """The text is not a command that the arm can carry out."""


def requests_in(tokens: list[Token]) -> list[Token]:
    """Return the tokens that ask for something, without fillers and in the order in which it is to be done.

    A remark beside a request, as in "that one is in the way, remove it", only says what a pronoun stands for.

    Raises:
        NotUnderstoodError: The text has a negation, a condition or another refused phrase, or is a question.
    """
    requests: list[Token] = []
    for sentence in _split_after(tokens, (".", "?")):
        clauses = [_without_remark(_rephrased(each)) for each in _split_after(sentence, (",",))]
        kept = [token for clause in clauses for token in clause if token.kind != "filler"]
        # In "put it back right behind the red one", neither word is a side.
        while padding := [
            i
            for i in range(len(kept) - 1)
            if kept[i].text in _PADDING
            and kept[i + 1].kind == "relation"
            and kept[i - 1].text not in ("the", "its", "far")
        ]:
            del kept[padding[-1]]
        if refused := next((token for token in kept if token.kind == "refused"), None):
            raise NotUnderstoodError(f"It has {refused.meaning}, '{refused.text}'.")
        asks = any(token.kind in _ACTION_KINDS for token in kept)
        has_place = any(token.kind == "relation" for token in kept)
        if kept and sentence[-1].text == "?" and has_place and not asks and sentence[-2].kind != "filler":
            raise NotUnderstoodError("It is a question.")
        requests += _in_order(kept)
    return requests


def _split_after(tokens: list[Token], marks: tuple[str, ...]) -> list[list[Token]]:
    ends = [index + 1 for index, token in enumerate(tokens) if token.text in marks]
    return [tokens[start:end] for start, end in itertools.pairwise([0, *ends, len(tokens)]) if start < end]


def _rephrased(clause: list[Token]) -> list[Token]:
    """Drop a closing simile such as "like a roof", and turn "top A with B" into "put B on A"."""
    kinds, texts = [token.kind for token in clause], [token.text for token in clause]
    if "simile" in kinds and ((start := kinds.index("simile")) == 0 or "relation" in kinds[:start]):
        ending = [token for token in clause[start + 1 :] if token.kind not in ("determiner", "size", "shape", UNKNOWN)]
        if all(token.kind == "separator" for token in ending):
            return clause[:start] + ending
    start = next((index for index, token in enumerate(clause) if token.kind == "topping"), len(clause))
    if "with" not in texts[start:]:
        return clause
    middle = texts.index("with", start)
    end = next((index for index in range(middle, len(clause)) if kinds[index] == "separator"), len(clause))
    put, on = Token("verb", "put", "put"), Token("relation", "on", "onto")
    return [*clause[:start], put, *clause[middle + 1 : end], on, *clause[start + 1 : middle], *clause[end:]]


def _without_remark(clause: list[Token]) -> list[Token]:
    """Return a clause as it is, or if it is a remark, only the object that it is about."""
    words = [token for token in clause if token.kind not in ("filler", "separator")]
    if words and words[0].kind == "copula":
        raise NotUnderstoodError("It is a question.")
    for token, following in itertools.pairwise(clause):
        if token.text in ("i", "we", "im") and (
            (following.kind == "verb" and following.meaning != "find") or following.meaning == "past"
        ):
            raise NotUnderstoodError("It is a statement.")
    is_interjection = [token.kind for token in words] == [UNKNOWN] and clause[-1].text == ","
    states = any(token.kind == "copula" or token.meaning in _REMARK_MARKERS for token in clause)
    states |= bool(words) and words[0].text in ("its", "thats", "theyre") and len(words) > 1
    acts = any(
        token.kind == "request"
        or (token.kind == "verb" and token.text != "empty")
        or (token.kind == "refused" and token.meaning not in _REMARK_MARKERS)
        for token in clause
    )
    objects = bool(words) and words[0].text == "but"
    if acts or objects or not (states or is_interjection):
        return clause
    reader = TokenReader([token for token in words if token.kind != "refused"])
    subject = read_description(reader)
    is_object = subject and subject.words and not subject.pronoun and subject.words[-1].kind != UNKNOWN
    return (
        [_THEN, _FIND, *reader.tokens[: reader.index], _THEN]
        if is_object
        else clause[-1:] * (clause[-1].kind == "separator")
    )


def _in_order(tokens: list[Token]) -> list[Token]:
    """Reorder "before A, B", "B after A" and "B, but first A" in one sentence."""
    marks = [index for index, token in enumerate(tokens) if token.kind == "order"]
    if not marks:
        return tokens
    index, order = marks[0], tokens[marks[0]].meaning
    head, tail = tokens[:index], tokens[index + 1 :]
    if len(marks) > 1 or not any(
        token.kind in (*_ACTION_KINDS, "relation") for token in tail[: 1 + 8 * (order == "first")]
    ):
        raise NotUnderstoodError(f"It has a condition, '{tokens[index].text}'.")
    if any(token.kind != "separator" for token in head):
        return [*head, _THEN, *tail] if order == "before" else [*tail, _THEN, *head]
    subordinate, *rest = _split_after(tail, (",",))
    main = [token for clause in rest for token in clause]
    if not main and order != "first":
        raise NotUnderstoodError(f"It needs a comma after what comes {order}.")
    return [*main, _THEN, *subordinate] if order == "before" else [*subordinate, _THEN, *main]
