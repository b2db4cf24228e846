"""The language model: a classifier for each colour and shape word, and the words that a user's captions taught."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ros_rl.core.colors import COLORS, SHAPE_NAMES
from ros_rl.language.appearance import PATCH_PX, Appearance
from ros_rl.language.lexicon import BUILT_IN
from ros_rl.language.migration import from_format_1
from ros_rl.learning.weights import arrays_to_tensors
from ros_rl.store.model_paths import resolve_model
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("language model", "ros_rl language", "ros-rl language train", version=2, oldest_version=1)
BUNDLED = Path(__file__).parent / "bundled" / "language.safetensors"
BLOCK_WORDS = (*COLORS, *(name.replace(" ", "") for name in SHAPE_NAMES))
_EMBEDDING_SIZE = 16  # Of an object's colour, and of its shape.


class LanguageModel(nn.Module):
    """Says which objects a word fits. Each word is classified by itself, so new combinations need no training.

    Attributes:
        vocabulary: The words that have a classifier.
        own_words: Those of the user's captions, each with the relation that it can stand for, or an empty string.
        color: Embeds an object's colour.
        shape: Embeds an object's outline and heights.
        meanings: Each word's linear classifier over both embeddings.
    """

    def __init__(self, vocabulary: Sequence[str] = BLOCK_WORDS, own_words: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.vocabulary = list(vocabulary)
        self.own_words = dict(own_words or {})
        self.color = _mlp(6, 64, 32, _EMBEDDING_SIZE)
        self.shape = _mlp(2 * PATCH_PX * PATCH_PX + 1, 48, 32, _EMBEDDING_SIZE)
        self.meanings = nn.Parameter(torch.zeros(len(vocabulary), 2 * _EMBEDDING_SIZE + 1))

    def forward(self, appearance: Appearance) -> Tensor:
        """Return the logits (objects, words) that each word fits each object."""
        rgb, patches, top_m = map(torch.as_tensor, appearance)
        chromaticity = 3 * rgb / (rgb.mean(dim=1, keepdim=True) + 0.02) - 3
        color = self.color(torch.cat([chromaticity, rgb], dim=1))
        shape = self.shape(torch.cat([patches.flatten(1), 100 * top_m.clamp(max=0.06)[:, None] - 4], dim=1))
        return torch.cat([color, shape, torch.ones_like(top_m)[:, None]], dim=1) @ self.meanings.T

    def with_words(self, own_words: Mapping[str, str]) -> "LanguageModel":
        """Return a copy that knows these words too. The classifier of each starts by favouring no object."""
        new = [word for word in own_words if word not in self.vocabulary]
        model = LanguageModel([*self.vocabulary, *new], {**self.own_words, **own_words})
        model.load_state_dict(self.state_dict() | {"meanings": nn.functional.pad(self.meanings, (0, 0, 0, len(new)))})
        return model

    def to_bytes(self, command: str) -> bytes:
        """Serialise the model as safetensors in half precision, with the shell command that trained it."""
        tensors = {name: tensor.half().numpy() for name, tensor in self.state_dict().items()}
        return FORMAT.to_bytes(
            tensors, {"vocabulary": self.vocabulary, "own_words": self.own_words, "command": command}
        )


def load_model(name: str) -> LanguageModel:
    """Load the model that `language.model` names. Raise RosRlError if the file is of another kind, or damaged."""
    path = resolve_model("bundled" if name == "random" else name, BUNDLED, "language.model", ["random"])
    arrays, metadata = FORMAT.read(path)
    try:
        tensors = arrays_to_tensors(arrays)
        if "own_words" not in metadata:
            tensors, metadata = from_format_1(tensors, metadata["vocabulary"])
        model = LanguageModel(metadata["vocabulary"], metadata["own_words"])
        relations = {"", *(token.meaning for token in BUILT_IN.values() if token.kind == "relation")}
        if not (set(BLOCK_WORDS) <= set(model.vocabulary) and set(model.own_words.values()) <= relations):
            raise ValueError
        model.load_state_dict(tensors)
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
        raise FORMAT.damaged_error(path) from None
    return model


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
