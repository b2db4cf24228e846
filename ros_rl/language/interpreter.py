"""The models that turn text into steps and a heightmap into objects, loaded as the settings say."""

import math
from collections.abc import Sequence

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.files import expand_home
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.language.descriptions import TokenReader, read_description
from ros_rl.language.encoders import EncoderError, ImageEncoder, TextEncoder
from ros_rl.language.grounding import Grounder, RefusalError
from ros_rl.language.lexicon import Lexicon, Token
from ros_rl.language.model import LanguageModel, load_model
from ros_rl.language.names import NamedObjects
from ros_rl.language.objects import find_objects
from ros_rl.language.parser import CommandParser, Step
from ros_rl.language.sentences import NotUnderstoodError

MAX_CHARACTERS = 400  # In one text of a command.
_USAGE_HINT = "Ask for something like 'put the red block on the green one'."


class Interpreter:
    """Parses commands and classifies objects. It reads the file of named objects again whenever that changes."""

    def __init__(
        self, settings: Settings, model: LanguageModel | None = None, named: NamedObjects | None = None
    ) -> None:
        """`model` and `named` stand in for the files that the settings name."""
        language = settings.language
        self.facing_rad = math.radians(language.viewpoint_deg)
        self._model = model or load_model(language.model)
        self._text_encoder = TextEncoder(language.text_encoder) if language.text_encoder else None
        self._image_encoder = ImageEncoder(language.image_encoder) if language.image_encoder else None
        self._baseline_rng = np.random.default_rng(settings.run.seed) if language.model == "random" else None
        self._names_path = expand_home(language.names) if language.names else None
        self._names_stamp_ns = -1
        self._named = named or NamedObjects()
        self._refresh_names()

    def parse(self, texts: Sequence[str]) -> list[Step]:
        """Return the steps of a command. Raise `RefusalError` unless every text is understood."""
        parser = CommandParser()
        for index, text in enumerate(texts):
            try:
                parser.read(self._tokenize(text))
            except (NotUnderstoodError, EncoderError) as error:
                number = f"Step {index + 1}: " if len(texts) > 1 else ""
                quoted = " ".join(text.split())[:MAX_CHARACTERS]
                hint = _USAGE_HINT if isinstance(error, NotUnderstoodError) else "Or use words that are known."
                raise RefusalError("not understood", f"{number}'{quoted}' was not understood. {error} {hint}") from None
        return parser.steps

    def look(self, heightmap: Heightmap) -> Grounder:
        """Return the grounder of a heightmap's objects. The `random` baseline shuffles their colours and shapes."""
        objects = find_objects(heightmap, self._model, self._named, self._image_encoder)
        if self._baseline_rng:
            fits = [each.fits for each in objects]
            for each, index in zip(objects, self._baseline_rng.permutation(len(objects)), strict=True):
                each.fits = fits[index]
        return Grounder(objects, heightmap.workspace, self.facing_rad)

    def mask_of(self, text: str, heightmap: Heightmap) -> Array:
        """Return the heightmap's pixels of what a noun phrase describes. Raise `RefusalError` if that is not clear."""
        try:
            reader = TokenReader(
                [token for token in self._tokenize(text) if token.kind != "filler" and token.text != "."]
            )
        except NotUnderstoodError as error:
            raise RefusalError("not understood", str(error)) from None
        description = read_description(reader)
        if description and (relation := reader.take("relation")):
            if anchor := read_description(reader):
                description.relations.append((relation.meaning, anchor))
            else:
                description = None
        if not description or description.pronoun or reader.peek().kind != "end":
            raise RefusalError(
                "not understood", f"'{text}' was not understood. Describe an object, as in 'the biggest red block'."
            )
        return np.asarray(np.any([each.template.mask for each in self.look(heightmap).resolve(description)], axis=0))

    def _tokenize(self, text: str) -> list[Token]:
        if len(text) > MAX_CHARACTERS:
            raise NotUnderstoodError(f"It has {len(text)} characters, and the limit is {MAX_CHARACTERS}.")
        self._refresh_names()
        return Lexicon(self._model.own_words, self._named.names, self._text_encoder).tokenize(text)

    def _refresh_names(self) -> None:
        if path := self._names_path:
            stamp_ns = path.stat().st_mtime_ns if path.exists() else 0
            if stamp_ns != self._names_stamp_ns:
                self._named, self._names_stamp_ns = NamedObjects.read(path), stamp_ns
