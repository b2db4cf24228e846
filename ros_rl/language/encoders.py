"""The pretrained text and image encoders of the extra `language`. Each is loaded when it is first needed."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


class EncoderError(RosRlError):
    """A pretrained encoder cannot be loaded."""


class TextEncoder:
    """A sentence encoder with mean pooling, such as all-MiniLM-L6-v2, by its name on the model hub or its folder."""

    def __init__(self, name: str) -> None:
        self._name = name

    def is_word(self, word: str) -> bool:
        """Return whether the encoder's vocabulary holds the whole word, as it does for common English words."""
        return len(_load("AutoTokenizer", self._name, "language.text_encoder").tokenize(word)) == 1

    def similarities(self, text: str, others: Sequence[str]) -> list[float]:
        """Return the cosine similarity of a text to each of the others."""
        return list(_embed_texts(self._name, tuple(others)) @ _embed_texts.__wrapped__(self._name, (text,))[0])


class ImageEncoder:
    """A vision transformer, such as dinov2-small, by its name on the model hub or its folder."""

    def __init__(self, name: str) -> None:
        self._name = name

    @torch.inference_mode()
    def embed(self, images: Array) -> Array:
        """Return a unit vector for each RGB image of (images, rows, columns, 3): that of its class token."""
        pixels = torch.from_numpy((images / np.float32(255) - _IMAGENET_MEAN) / _IMAGENET_STD).permute(0, 3, 1, 2)
        states = _load("AutoModel", self._name, "language.image_encoder")(pixel_values=pixels).last_hidden_state
        return np.asarray(torch.nn.functional.normalize(states[:, 0]).numpy())


@cache
@torch.inference_mode()
def _embed_texts(name: str, texts: tuple[str, ...]) -> Array:
    inputs = _load("AutoTokenizer", name, "language.text_encoder")(list(texts), padding=True, return_tensors="pt")
    states = _load("AutoModel", name, "language.text_encoder")(**inputs).last_hidden_state
    return np.asarray(torch.nn.functional.normalize((states * inputs["attention_mask"][..., None]).sum(1)).numpy())


@cache
def _load(loader: str, name: str, setting_name: str) -> Any:
    """Load a model or a tokenizer. Only safetensors weights are read, and none of the model's own code is run."""
    remedy = f"or set {setting_name} to '' to do without it."
    try:
        import transformers
    except ImportError:
        raise EncoderError(
            f"The encoder '{name}' needs an extra. Run `pip install \".[language]\"`, {remedy}"
        ) from None
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    options = {"use_safetensors": True} if loader == "AutoModel" else {}
    try:
        with torch.inference_mode(False):
            return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise EncoderError(
            f"The encoder '{name}' cannot be loaded ({cause}). Download it once while online, give its folder, {remedy}"
        ) from None
