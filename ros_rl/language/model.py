"""The grounding model. Words take roles; each word judges each thing; and the relation says where."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from ros_rl.language.relations import FEATURES, RELATIONS
from ros_rl.language.segmentation import PATCH, InstanceSegmenter, chroma
from ros_rl.learning.weights import tensors_of
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("language model", "ros_rl language", "ros-rl language train")
BUNDLED = Path(__file__).parent / "bundled" / "language.safetensors"
PADDING, UNKNOWN = 0, 1
OTHER, MOVED, REFERENCE, RELATION = range(4)  # a word's roles
_WORD, _STATE, _LOOK, _TAIL = 32, 48, 16, 3


class Parsed(NamedTuple):
    """Logits, for n sentences."""

    roles: Tensor  # (n, words, 4)
    understood: Tensor  # (n,): it asks for one move
    relations: Tensor  # (n, relations)


def words_of(text: str) -> list[str]:
    """Lower case. Commas stay, as they part clauses. A half cube is one word, since it is no cube."""
    joined = re.sub(r"['\u2019]|(?<=\bhalf)[\s-]+", "", unicodedata.normalize("NFKC", text).casefold())
    return re.findall(r"[^\W_]+|,", joined)


class GroundingModel(nn.Module):
    """A word's judgement of a thing does not depend on the other words, so unseen pairs of colours cost nothing."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__()
        self.numbers = {word: number for number, word in enumerate(vocabulary, UNKNOWN + 1)}
        self.outliner = InstanceSegmenter()
        self.color = _layers(6, 64, 32, _LOOK)
        self.shape = _layers(2 * PATCH * PATCH + 1, 48, 32, _LOOK)
        self.words, self.meanings = (nn.Embedding(len(vocabulary) + 2, size) for size in (_WORD, 2 * _LOOK + 1))
        nn.init.zeros_(self.meanings.weight)
        self.reader = nn.LSTM(_WORD, _STATE, 2, batch_first=True, bidirectional=True)
        self.role, self.understood = nn.Linear(2 * _STATE, 4), nn.Linear(2 * _STATE, 1)
        self.relation = nn.Linear(2 * _STATE + _WORD, len(RELATIONS))
        self.places = _layers(FEATURES, 32, 32, len(RELATIONS))

    def encode(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        numbers = [torch.tensor([self.numbers.get(word, UNKNOWN) for word in words]) for words in sentences]
        return rnn.pad_sequence(numbers, batch_first=True, padding_value=PADDING)

    def parse(self, numbers: Tensor) -> Parsed:
        words, present = self.words(numbers), numbers != PADDING
        # Padding is read like any word, which is several times as fast as packing. So every sentence gets some.
        states = self.reader(torch.cat([words, self.words.weight[PADDING].expand(len(words), _TAIL, -1)], dim=1))[0]
        states = states[:, :-_TAIL]
        roles = self.role(states)
        heeded = roles.log_softmax(dim=2)[..., RELATION].detach().masked_fill(~present, -torch.inf).softmax(dim=1)
        relations = self.relation((heeded[..., None] * torch.cat([states, words], dim=2)).sum(dim=1))
        understood = self.understood(states.masked_fill(~present[..., None], -1).amax(dim=1))
        return Parsed(roles, understood[:, 0], relations)

    def look(self, rgb: Tensor, patches: Tensor, top_m: Tensor) -> Tensor:
        """A vector for each thing."""
        color = self.color(torch.cat([chroma(rgb), rgb], dim=1))
        shape = self.shape(torch.cat([patches.flatten(1), 100 * top_m.clamp(max=0.06)[:, None] - 4], dim=1))
        return torch.cat([color, shape, torch.ones_like(top_m)[:, None]], dim=1)

    def matches(self, numbers: Tensor, roles: Tensor, looks: Tensor) -> Tensor:
        """Log chances (n, 2, things) of being the one to move, and the reference: no word in that role objects.

        `roles` are chances (n, words, 4), and `looks` is (n, things, size).
        """
        objections = torch.sigmoid(-self.meanings(numbers) @ looks.transpose(1, 2))
        voices = (roles[..., [MOVED, REFERENCE]] * (numbers != PADDING)[..., None]).transpose(1, 2)
        return torch.log1p(-0.9999 * voices[..., None] * objections[:, None]).sum(dim=2)

    def knowing(self, words: Sequence[str]) -> "GroundingModel":
        """A copy with these words too. A new one reads as an unknown word did, and as yet objects to nothing."""
        new = sorted(set(words) - set(self.numbers))
        grown, state = GroundingModel([*self.numbers, *new]), self.state_dict()
        state["words.weight"] = torch.cat([self.words.weight, self.words.weight[[UNKNOWN] * len(new)]])
        state["meanings.weight"] = torch.cat([self.meanings.weight, 0 * self.meanings.weight[[UNKNOWN] * len(new)]])
        grown.load_state_dict(state)
        return grown

    def to_bytes(self, command: str) -> bytes:
        tensors = {name: tensor.half().numpy() for name, tensor in self.state_dict().items()}
        return FORMAT.to_bytes(tensors, {"vocabulary": list(self.numbers), "command": command})

    @classmethod
    def read(cls, path: Path) -> "GroundingModel":
        tensors, facts = FORMAT.read(path)
        try:
            model = cls(facts["vocabulary"])
            model.load_state_dict(tensors_of(tensors))
        except (KeyError, RuntimeError, TypeError):
            raise FORMAT.damaged(path) from None
        return model


def _layers(*widths: int) -> nn.Sequential:
    layers = [each for pair in itertools.pairwise(widths) for each in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
