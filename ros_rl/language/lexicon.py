"""Turning a sentence into tokens: the phrases of lexicon.yaml, the user's own words, and corrected spellings."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ros_rl.core.files import parse_yaml
from ros_rl.language.encoders import TextEncoder

UNKNOWN = "unknown"  # The kind of a word that is in no phrase.
NOUN_KINDS = ("name", "shape", "noun", "color", "word")  # `word` describes an object, as a user's captions taught.
_MAX_PHRASE_WORDS = 8
_MIN_SIMILARITY = 0.7  # The cosine similarity at which the text encoder's nearest phrase stands for an unknown word,
_MIN_MARGIN = 0.06  # if that of every phrase with another meaning is this much lower.
_SYNONYM_KINDS = ("verb", "filler", "name", "shape", "noun", "color")  # Opposites such as left and right embed alike.


class Token(NamedTuple):
    """A phrase of a sentence: its kind and its meaning, as in lexicon.yaml, and its words as they were typed."""

    kind: str
    meaning: str = ""
    text: str = ""
    plural: bool = False


def split_words(text: str) -> list[str]:
    """Split text into lower-case words without apostrophes, and the punctuation that separates clauses."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").replace("&", " and ")
    text = re.sub(
        r"\b(?!(?:it|that|let|what|where|there|he|she)')(\w+)'s\b(?! (?:left|right))", r"\1 is", text
    ).replace("'", "")
    text = re.sub(r"\s[-\u2013]\s|\u2014|:", ",", re.sub(r"[;!\n]", ".", text))
    return re.findall(r"[^\W_]+|[,.?]", text)


BUILT_IN = {
    phrase.strip(): Token(kind, meaning)
    for kind, meanings in parse_yaml(Path(__file__).with_suffix(".yaml").read_text(), "The lexicon").items()
    for meaning, phrases in meanings.items()
    for phrase in phrases.split("|")
}


class Lexicon:
    """The built-in phrases, with a user's own words and the names of their objects."""

    def __init__(
        self, own_words: Mapping[str, str] | None = None, names: Iterable[str] = (), encoder: TextEncoder | None = None
    ) -> None:
        """Without an encoder, an unknown word gets no synonym, and only the plainest typos are corrected."""
        names = list(names)
        last_words = {name.split()[-1]: Token("name", name.split()[-1]) for name in names}
        # "The ball" may be the "tennis ball". A last word that has a meaning of its own keeps it.
        singular = last_words | BUILT_IN | {name: Token("name", name) for name in names}
        plurals = {
            _plural(phrase): token._replace(plural=True)
            for phrase, token in singular.items()
            if token.kind in NOUN_KINDS
        }
        self._phrases = plurals | singular
        self._own_words = dict(own_words or {})
        self._words = {word for phrase in (*self._phrases, *self._own_words) for word in phrase.split()}
        self._encoder = encoder

    def tokenize(self, text: str) -> list[Token]:
        """Return the sentence's tokens."""
        words = split_words(text)
        for index, word in enumerate(words):
            if word not in self._words:
                words[index] = self._corrected(words, index)
        tokens = self._match(words)
        for index, token in enumerate(tokens):
            if token.kind == UNKNOWN:
                own = token.text in self._own_words
                tokens[index] = by_position(tokens, index, self._own_words[token.text]) if own else self._synonym(token)
            # An object may be named "orange", which before a noun is still the colour.
            colors_noun = index + 1 < len(tokens) and tokens[index + 1].kind in ("shape", "noun", "name")
            if token.kind == "name" and colors_noun and BUILT_IN.get(token.text, token).kind == "color":
                tokens[index] = BUILT_IN[token.text]._replace(text=token.text)
        return tokens

    def _match(self, words: list[str]) -> list[Token]:
        tokens, start = [], 0
        while start < len(words):
            phrases = (" ".join(words[start : start + count]) for count in range(_MAX_PHRASE_WORDS, 0, -1))
            phrase = next((each for each in phrases if each in self._phrases), words[start])
            tokens.append(self._phrases.get(phrase, Token(UNKNOWN))._replace(text=phrase))
            start += len(phrase.split())
        return tokens

    def _corrected(self, words: list[str], index: int) -> str:
        """Return the known word of which this one is a typo, or else the word itself.

        An English word is not corrected, since a plate is not a place, unless two of its letters are only swapped.
        """
        word = words[index]
        near = sorted(each for each in self._words if len(word) > 2 and _is_one_edit(word, each))
        candidates = [each for each in near if _without_repeats(sorted(each)) == _without_repeats(sorted(word))]
        if near and not candidates and self._encoder and not self._encoder.is_word(word):
            candidates = [each for each in near if each[0] == word[0]] or near

        def reading(candidate: str) -> list[Token]:
            return [token._replace(text="") for token in self._match([*words[:index], candidate, *words[index + 1 :]])]

        # Of several corrections, those that complete a longer phrase or keep all typed letters are more likely.
        def unlikeliness(candidate: str) -> tuple[int, int, bool]:
            tokens = reading(candidate)
            return sum(each.kind == UNKNOWN for each in tokens), len(tokens), len(candidate) <= len(word)

        best = [each for each in candidates if unlikeliness(each) == min(map(unlikeliness, candidates))]
        return best[0] if best and all(reading(each) == reading(best[0]) for each in best) else word

    def _synonym(self, token: Token) -> Token:
        """Return the token of the known phrase that means the same as an unknown word, if one clearly does."""
        if not self._encoder or not token.text.isalpha():
            return token
        phrases = [phrase for phrase, each in self._phrases.items() if phrase.count(" ") < 2 and not each.plural]
        ranked = sorted(zip(self._encoder.similarities(token.text, phrases), phrases, strict=False), reverse=True)
        if not ranked:
            return token
        best = self._phrases[ranked[0][1]]
        rival = next(similarity for similarity, phrase in ranked if self._phrases[phrase] != best)
        if best.kind in _SYNONYM_KINDS and ranked[0][0] > max(_MIN_SIMILARITY, rival + _MIN_MARGIN):
            return best._replace(text=token.text)
        return token


def by_position(tokens: list[Token], index: int, relation: str) -> Token:
    """Return the token for a word of the user's own, by where it stands. `relation` is its meaning as one, if any."""
    text, before = tokens[index].text, tokens[index - 1].kind if index else "separator"
    after = [each.kind for each in tokens[index + 1 :]]
    if before in (*NOUN_KINDS, "pronoun") and after[:1] in (["determiner"], ["color"]):
        return Token("relation", relation, text) if relation else tokens[index]
    if before in ("separator", "filler") and after[:1] in (
        ["determiner"],
        ["color"],
        ["verb"],
        ["separator"],
        ["pronoun"],
    ):
        return (
            Token("filler", "", text) if "verb" in after[:2] or after[0] == "separator" else Token("verb", "put", text)
        )
    return Token("filler", "", text) if before in ("noun", "name") else Token("word", text, text)


def _plural(phrase: str) -> str:
    return re.sub(r"(?<=[^aeiou])ys$", "ies", phrase + ("es" if phrase.endswith(("s", "x", "ch", "sh")) else "s"))


def _without_repeats(letters: list[str]) -> list[str]:
    return list(dict.fromkeys(letters))


def _is_one_edit(a: str, b: str) -> bool:
    """Return whether one letter that is added, dropped or changed, or one swap of neighbours, turns `a` into `b`."""
    first = next(
        (index for index, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), min(len(a), len(b))
    )
    a, b = a[first:], b[first:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
