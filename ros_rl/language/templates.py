"""Samples training sentences from the model-written grammar in templates.yaml. Inference does not use the grammar."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ros_rl.core.colors import COLORS
from ros_rl.core.files import parse_yaml
from ros_rl.language.model import MOVED, OTHER, REFERENCE, RELATION, tokenize
from ros_rl.language.relations import RELATIONS

UNKNOWN_WORD = "\N{GREEK SMALL LETTER XI}"  # stands for any word that is not in the vocabulary
_GRAMMAR = parse_yaml(Path(__file__).with_suffix(".yaml").read_text().replace("?", UNKNOWN_WORD), "The grammar")
_CHOICES = {name: [choice.strip() for choice in choices.split("|")] for name, choices in _GRAMMAR.items()}
_COLOR_WORDS = {word for name in COLORS for word in _CHOICES.get(name, [name])}
_NOISE_PROBABILITY = 0.06  # of corrupting a word outside the slots; and, separately, of adding a filler word after it
_REPLACED_FRACTION = 0.7  # of the corrupted words become UNKNOWN_WORD. The rest are dropped.
_NEGATIONS = ("not", "dont", "never", "no")  # never corrupted, since the label would then be wrong


@dataclass(frozen=True)
class ObjectDescription:
    """What a sentence says about a block. An empty field is not mentioned, and UNKNOWN_WORD matches nothing."""

    color: str = ""
    shape: str = ""

    def fits(self, name: tuple[str, str]) -> bool:
        """Return whether a block of this (colour, shape) matches the description."""
        return self.color in ("", name[0]) and self.shape in ("", name[1])


def vocabulary() -> list[str]:
    """Return every word that the grammar can produce, sorted."""
    text = re.sub(r"<[^>]*>|\{\w*\}", " ", " ".join([*_GRAMMAR.values(), *COLORS, "colored coloured"]))
    return sorted(set(tokenize(text)) - {UNKNOWN_WORD})


def sample_template(is_command: bool, rng: random.Random) -> str:
    """Sample a request for one move, or a sentence that the arm must not act on, with slots {a}, {relation} and {b}."""
    return " ".join(_expand(f"<before> <{'command' if is_command else 'other'}> <after>", rng).split())


def object_phrase(description: ObjectDescription, rng: random.Random) -> str:
    """Sample a noun phrase for a description, such as "the little red cube"."""
    color = _expand(f"<{description.color}>", rng) if description.color in _CHOICES else description.color
    if color and not description.shape and rng.random() < 0.3:
        return color if rng.random() < 0.85 or color == UNKNOWN_WORD else f"the {color}"
    if color and rng.random() < 0.02:
        color += rng.choice((" colored", " coloured"))
    noun = UNKNOWN_WORD if description.shape == UNKNOWN_WORD else f"<{description.shape or 'block'}>"
    return " ".join(_expand(f"<the> <plain> {color} {noun}", rng).split())


def relation_phrase(relation: int, rng: random.Random) -> str:
    """Sample a phrase for an index into RELATIONS, such as "on top of"."""
    return _expand(f"<near> <{RELATIONS[relation]}>", rng).strip()


def fill_template(template: str, phrases: Sequence[str], rng: random.Random | None = None) -> list[tuple[str, int]]:
    """Fill a template's slots, and return each word with its role.

    Args:
        template: A sentence from `sample_template`.
        phrases: The texts for {a}, {relation} and {b}.
        rng: If given, words outside the slots are randomly dropped, made unknown or added, as data augmentation.
    """
    moved, relation, reference = phrases
    slots = {"{a}": (moved, MOVED), "{relation}": (relation, RELATION), "{b}": (reference, REFERENCE)}
    tagged = []
    for part in re.split(r"(\{\w+\})", template):
        text, role = slots.get(part, (part, OTHER))
        for word in tokenize(text):
            sample = rng.random() / _NOISE_PROBABILITY if rng and role == OTHER and word not in _NEGATIONS else 1.0
            if sample >= 1:
                tagged.append((word, role))
            elif sample < _REPLACED_FRACTION:
                tagged.append((UNKNOWN_WORD, role))
            if rng and role == OTHER and rng.random() < _NOISE_PROBABILITY:
                tagged.append((rng.choice(_CHOICES["idle"]), OTHER))
    # An unknown word after a colour may be a noun, as in "the red ball", so it must never be learned as irrelevant.
    previous_words = ["", *(word for word, _ in tagged)]
    return [
        pair
        for pair, previous in zip(tagged, previous_words, strict=False)
        if pair != (UNKNOWN_WORD, OTHER) or previous not in _COLOR_WORDS
    ]


def _expand(text: str, rng: random.Random) -> str:
    return re.sub(r"<([^>]+)>", lambda symbol: _expand(rng.choice(_CHOICES[symbol[1]]), rng), text)
