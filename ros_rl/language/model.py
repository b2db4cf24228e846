"""The grounding model: it segments objects, tags each word's role, matches words to objects, and scores places."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from ros_rl.language.relations import FEATURE_COUNT, RELATIONS
from ros_rl.language.segmentation import PATCH_PX, InstanceSegmenter, chromaticity
from ros_rl.learning.weights import arrays_to_tensors
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("language model", "ros_rl language", "ros-rl language train")
BUNDLED = Path(__file__).parent / "bundled" / "language.safetensors"

# Reserved token ids. The vocabulary follows them.
PADDING = 0
UNKNOWN = 1

# A word's role in a command.
OTHER = 0
MOVED = 1  # It describes the object to move.
REFERENCE = 2  # It describes the object that the place is relative to.
RELATION = 3
ROLE_COUNT = 4

_WORD_SIZE = 32  # of a word embedding
_LSTM_SIZE = 48  # in each direction
_APPEARANCE_SIZE = 16  # of an object's colour embedding, and of its shape embedding
_EXTRA_PADDING = 3  # tokens that are appended to every sentence


class ParseLogits(NamedTuple):
    """The parser's output for a batch of sentences."""

    roles: Tensor  # (batch, words, ROLE_COUNT)
    is_command: Tensor  # (batch,): the sentence asks for exactly one move
    relations: Tensor  # (batch, relations)


def tokenize(text: str) -> list[str]:
    """Split text into lower-case words and commas, which separate clauses. Other punctuation is dropped.

    "half cube" becomes one word, so that it does not match a cube.
    """
    joined = re.sub(r"['\u2019]|(?<=\bhalf)[\s-]+", "", unicodedata.normalize("NFKC", text).casefold())
    return re.findall(r"[^\W_]+|,", joined)


class GroundingModel(nn.Module):
    """The networks that ground a command.

    Each word is matched to each object independently of the other words, so the model generalises to pairs of colours
    that it never saw together. The submodules' names are also the tensor names in model files.

    Attributes:
        token_ids: The vocabulary, from word to token id.
        outliner: Segments the objects.
        color: Embeds an object's colour.
        shape: Embeds an object's shape patch and height.
        words: The parser's word embeddings.
        meanings: Each word's linear classifier over object embeddings.
        reader: The parser's bidirectional LSTM.
        role: The head that tags each word's role.
        understood: The head that tells commands from other sentences.
        relation: The head that classifies the spatial relation.
        places: Maps a pixel's relation features to a logit for each relation.
    """

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__()
        self.token_ids = {word: token for token, word in enumerate(vocabulary, UNKNOWN + 1)}
        self.outliner = InstanceSegmenter()
        self.color = _mlp(6, 64, 32, _APPEARANCE_SIZE)
        self.shape = _mlp(2 * PATCH_PX * PATCH_PX + 1, 48, 32, _APPEARANCE_SIZE)
        self.words = nn.Embedding(len(vocabulary) + 2, _WORD_SIZE)
        self.meanings = nn.Embedding(len(vocabulary) + 2, 2 * _APPEARANCE_SIZE + 1)
        nn.init.zeros_(self.meanings.weight)
        self.reader = nn.LSTM(_WORD_SIZE, _LSTM_SIZE, 2, batch_first=True, bidirectional=True)
        self.role = nn.Linear(2 * _LSTM_SIZE, ROLE_COUNT)
        self.understood = nn.Linear(2 * _LSTM_SIZE, 1)
        self.relation = nn.Linear(2 * _LSTM_SIZE + _WORD_SIZE, len(RELATIONS))
        self.places = _mlp(FEATURE_COUNT, 32, 32, len(RELATIONS))

    def encode(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """Return the token ids (batch, words) of tokenized sentences, padded to the longest."""
        tokens = [torch.tensor([self.token_ids.get(word, UNKNOWN) for word in words]) for words in sentences]
        return rnn.pad_sequence(tokens, batch_first=True, padding_value=PADDING)

    def parse(self, tokens: Tensor) -> ParseLogits:
        """Tag the words of token ids (batch, words), and classify each sentence and its relation."""
        words, present = self.words(tokens), tokens != PADDING
        # The LSTM reads padding like any word, which is several times as fast as packing. So every sentence gets some.
        padding = self.words.weight[PADDING].expand(len(words), _EXTRA_PADDING, -1)
        states = self.reader(torch.cat([words, padding], dim=1))[0][:, :-_EXTRA_PADDING]
        roles = self.role(states)
        attention = roles.log_softmax(dim=2)[..., RELATION].detach().masked_fill(~present, -torch.inf).softmax(dim=1)
        relations = self.relation((attention[..., None] * torch.cat([states, words], dim=2)).sum(dim=1))
        is_command = self.understood(states.masked_fill(~present[..., None], -1).amax(dim=1))
        return ParseLogits(roles, is_command[:, 0], relations)

    def embed_objects(self, rgb: Tensor, patches: Tensor, top_m: Tensor) -> Tensor:
        """Return embeddings (objects, size) of the fields of ObjectFeatures. The last element is a constant 1."""
        color = self.color(torch.cat([chromaticity(rgb), rgb], dim=1))
        shape = self.shape(torch.cat([patches.flatten(1), 100 * top_m.clamp(max=0.06)[:, None] - 4], dim=1))
        return torch.cat([color, shape, torch.ones_like(top_m)[:, None]], dim=1)

    def match_log_probs(self, tokens: Tensor, roles: Tensor, embeddings: Tensor) -> Tensor:
        """Score how well each object matches the two descriptions. It matches if no word in that role rejects it.

        Args:
            tokens: Token ids (batch, words).
            roles: Probabilities (batch, words, ROLE_COUNT).
            embeddings: (batch, objects, size), from `embed_objects`.

        Returns:
            Log probabilities (batch, 2, objects) of being the object to move, and of being the reference.
        """
        rejections = torch.sigmoid(-self.meanings(tokens) @ embeddings.transpose(1, 2))
        word_weights = (roles[..., [MOVED, REFERENCE]] * (tokens != PADDING)[..., None]).transpose(1, 2)
        return torch.log1p(-0.9999 * word_weights[..., None] * rejections[:, None]).sum(dim=2)

    def with_words(self, words: Sequence[str]) -> "GroundingModel":
        """Return a copy whose vocabulary includes these words.

        A new word starts with the unknown token's embedding, and with a zero classifier that favours no object.
        """
        new_words = sorted(set(words) - set(self.token_ids))
        model, state = GroundingModel([*self.token_ids, *new_words]), self.state_dict()
        unknowns = [UNKNOWN] * len(new_words)
        state["words.weight"] = torch.cat([self.words.weight, self.words.weight[unknowns]])
        state["meanings.weight"] = torch.cat([self.meanings.weight, 0 * self.meanings.weight[unknowns]])
        model.load_state_dict(state)
        return model

    def to_bytes(self, command: str) -> bytes:
        """Serialise the model as safetensors in half precision, with the shell command that trained it."""
        tensors = {name: tensor.half().numpy() for name, tensor in self.state_dict().items()}
        return FORMAT.to_bytes(tensors, {"vocabulary": list(self.token_ids), "command": command})

    @classmethod
    def read(cls, path: Path) -> "GroundingModel":
        """Load a model file. Raises RosRlError if it is of another kind, too new or damaged."""
        tensors, metadata = FORMAT.read(path)
        try:
            model = cls(metadata["vocabulary"])
            model.load_state_dict(arrays_to_tensors(tensors))
        except (KeyError, RuntimeError, TypeError):
            raise FORMAT.damaged_error(path) from None
        return model


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
