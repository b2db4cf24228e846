"""Opening a language model of format 1, in which an LSTM gave each word of a sentence its role."""

from typing import Any

import torch
from torch import Tensor, nn

from ros_rl.language.lexicon import BUILT_IN

_GRAMMAR_WORDS = 465  # The vocabulary began with these, and a user's own words followed.
_RESERVED_TOKENS = 2  # Padding and the unknown word came before the vocabulary.
_RELATION_ROLE = 3
_RELATIONS = ("on", "next to", "left of", "right of", "behind", "in front of")


def from_format_1(tensors: dict[str, Tensor], vocabulary: list[str]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and metadata of format 2. The LSTM is asked once which of the user's words are relations."""
    tensors = {name: tensor.float() for name, tensor in tensors.items()}
    ids = {word: index for index, word in enumerate(vocabulary, _RESERVED_TOKENS)}
    lstm = nn.LSTM(32, 48, 2, batch_first=True, bidirectional=True)
    lstm.load_state_dict({name[7:]: tensor for name, tensor in tensors.items() if name.startswith("reader.")})

    @torch.no_grad()
    def relation_of(word: str) -> str:
        words = tensors["words.weight"][
            [*(ids[each] for each in f"put the red block {word} the green one".split()), 0, 0, 0]
        ]
        state = lstm(words[None])[0][0, 4]
        if (tensors["role.weight"] @ state + tensors["role.bias"]).argmax() != _RELATION_ROLE:
            return ""
        return _RELATIONS[
            (tensors["relation.weight"] @ torch.cat([state, words[4]]) + tensors["relation.bias"]).argmax()
        ]

    own = vocabulary[_GRAMMAR_WORDS:]
    kept = [
        word for word in vocabulary if word in own or (word in BUILT_IN and BUILT_IN[word].kind in ("color", "shape"))
    ]
    migrated = {name: tensor for name, tensor in tensors.items() if name.startswith(("color.", "shape."))}
    migrated["meanings"] = tensors["meanings.weight"][[ids[word] for word in kept]]
    return migrated, {"vocabulary": kept, "own_words": {word: relation_of(word) for word in own}}
