"""Model-written sentences to train on. The model itself never runs any of this."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ros_rl.core.colors import COLORS
from ros_rl.core.files import parse_yaml
from ros_rl.language.model import MOVED, OTHER, REFERENCE, RELATION, words_of
from ros_rl.language.relations import RELATIONS

STRANGE = "\N{GREEK SMALL LETTER XI}"  # stands for any word that is not in the vocabulary
_GRAMMAR = parse_yaml(Path(__file__).with_suffix(".yaml").read_text().replace("?", STRANGE), "The phrasings")
_CHOICES = {name: [choice.strip() for choice in choices.split("|")] for name, choices in _GRAMMAR.items()}
_SLIP = 0.06  # the chance that a word of a command's frame is left out or made strange, or is followed by another
_HUES = {word for name in COLORS for word in _CHOICES.get(name, [name])}
_NEGATIONS = ("not", "dont", "never", "no")  # without which the label would be wrong


@dataclass(frozen=True)
class Description:
    """Of a block. An empty part is left unsaid, and a STRANGE one fits nothing."""

    color: str = ""
    shape: str = ""

    def fits(self, name: tuple[str, str]) -> bool:
        return self.color in ("", name[0]) and self.shape in ("", name[1])


def vocabulary() -> list[str]:
    text = re.sub(r"<[^>]*>|\{\w*\}", " ", " ".join([*_GRAMMAR.values(), *COLORS, "colored coloured"]))
    return sorted(set(words_of(text)) - {STRANGE})


def pattern(command: bool, rng: random.Random) -> str:
    """With the slots {a}, {relation} and {b}: a request for one move, or something that the arm must not act on."""
    return " ".join(_expanded(f"<before> <{'command' if command else 'other'}> <after>", rng).split())


def naming(description: Description, rng: random.Random) -> str:
    color = _expanded(f"<{description.color}>", rng) if description.color in _CHOICES else description.color
    if color and not description.shape and rng.random() < 0.3:
        return color if rng.random() < 0.85 or color == STRANGE else f"the {color}"
    color += rng.choice((" colored", " coloured")) if color and rng.random() < 0.02 else ""
    noun = STRANGE if description.shape == STRANGE else f"<{description.shape or 'block'}>"
    return " ".join(_expanded(f"<the> <plain> {color} {noun}", rng).split())


def relating(relation: int, rng: random.Random) -> str:
    return _expanded(f"<near> <{RELATIONS[relation]}>", rng).strip()


def tagged(frame: str, fillers: Sequence[str], rng: random.Random | None = None) -> list[tuple[str, int]]:
    """The words of a pattern filled with {a}, {relation} and {b}, each with its role. With `rng`, some slip."""
    slots = dict(
        zip(("{a}", "{relation}", "{b}"), zip(fillers, (MOVED, RELATION, REFERENCE), strict=True), strict=True)
    )
    words = []
    for part in re.split(r"(\{\w+\})", frame):
        text, role = slots.get(part, (part, OTHER))
        for word in words_of(text):
            slip = rng.random() / _SLIP if rng and role == OTHER and word not in _NEGATIONS else 1.0
            words += [(word, role)] if slip >= 1 else [(STRANGE, role)] * (slip < 0.7)
            if rng and role == OTHER and rng.random() < _SLIP:
                words.append((rng.choice(_CHOICES["idle"]), OTHER))
    # A strange word after a colour may be a noun, as in "the red ball", so it must never be learned as harmless.
    last = ["", *(word for word, _ in words)]
    return [each for each, before in zip(words, last, strict=False) if each != (STRANGE, OTHER) or before not in _HUES]


def _expanded(text: str, rng: random.Random) -> str:
    return re.sub(r"<([^>]+)>", lambda found: _expanded(rng.choice(_CHOICES[found[1]]), rng), text)
