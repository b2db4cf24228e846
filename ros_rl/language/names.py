"""Objects that the user has named by showing each once, and recognising them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ros_rl.arrangement.templates import Template
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.language.appearance import aligned_crop, median_rgb
from ros_rl.language.encoders import ImageEncoder
from ros_rl.language.lexicon import BUILT_IN, split_words
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("file of named objects", "ros_rl names", "ros-rl language show")
MAX_VIEWS = 200
_MAX_NAME_WORDS = 5
_IMAGE_PX = 98  # Seven of DINOv2's patches.
_MARGIN = 1.25  # An image's side, in lengths of its object.
_BACKGROUND = 128
_GREY_ADDED = 0.05  # To each channel, so that a dark object is grey instead of any hue that its noise gives.
_MEASURES = 7
# A logistic model of whether two views show one object, fitted on generated objects by `bench names --retrain`. It
# weighs 1, the differences in chroma, in brightness and in four sizes, and one less the embeddings' similarity.
WEIGHTS = np.array([9.1, -47.2, -1.5, -13.3, -3.5, 0.0, -13.8, -4.6])
WEIGHTS_WITHOUT_ENCODER = np.array([8.4, -46.5, -1.9, -13.4, -3.6, 0.0, -16.1, 0.0])


@dataclass(frozen=True, eq=False)
class View:
    """One view of an object.

    Attributes:
        image: RGB (side, side, 3), of the object alone, from above and with its length horizontal.
        measures: Its fractions of red and green, and the logarithms of its brightness and of four sizes.
    """

    image: Array
    measures: Array

    @classmethod
    def of(cls, template: Template) -> "View":
        """Cut an object out of its heightmap."""
        surface, (_, length_m, width_m) = template.surface, template.rectangle
        pixel_m = surface.workspace.resolution_m
        seen = (template.mask & np.isfinite(surface.heightmap.height_m)).astype(np.float32)[..., None]
        filled = cv2.blur(surface.heightmap.color * seen, (3, 3)) / np.maximum(cv2.blur(seen, (3, 3)), 1e-3)[..., None]
        color = np.where(seen > 0, surface.heightmap.color, filled)
        color = np.where(template.mask[..., None], color, _BACKGROUND).astype(np.float32) - _BACKGROUND
        image = aligned_crop(template, color, _IMAGE_PX, _MARGIN * (length_m + pixel_m) / _IMAGE_PX) + _BACKGROUND
        rgb = median_rgb(template) + _GREY_ADDED
        volume_m3 = template.height_m.sum() * pixel_m**2
        sizes = np.log(np.add([rgb.sum(), length_m, width_m, template.top_m, volume_m3 ** (1 / 3)], pixel_m))
        return cls(
            image.round().clip(0, 255).astype(np.uint8), np.append(rgb[:2] / rgb.sum(), sizes).astype(np.float32)
        )


def embed(views: Sequence[View], encoder: ImageEncoder | None) -> Array:
    """Return a unit vector for each view: the mean over both ways in which its length can be horizontal."""
    if not encoder:
        return np.ones((len(views), 1))
    images = np.array([view.image for view in views])
    embeddings = encoder.embed(images) + encoder.embed(images[:, ::-1, ::-1])
    return np.asarray(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))


def differences(a: Sequence[View], b: Sequence[View], similarities: Array) -> Array:
    """Return the inputs (a, b, weights) of the logistic model, given the similarities (a, b) of the embeddings."""
    apart = np.abs(np.array([view.measures for view in a])[:, None] - np.array([view.measures for view in b]))
    ones = np.ones_like(similarities)
    return np.dstack([ones, apart[..., :2].sum(axis=2), apart[..., 2:], 1 - similarities])


class NamedObjects:
    """A user's named objects. A name may have several views, such as one for each face on which its object can lie.

    Attributes:
        names: The name of each view.
        views: In the order in which they were shown.
    """

    def __init__(self, names: Sequence[str] = (), views: Sequence[View] = ()) -> None:
        self.names = list(names)
        self.views = list(views)
        self._embeddings: Array | None = None

    def with_view(self, name: str, template: Template) -> "NamedObjects":
        """Return a copy with one more view. Raise RosRlError if the name cannot be used in a command."""
        if len(self.views) == MAX_VIEWS:
            raise RosRlError(f"A file holds up to {MAX_VIEWS} views of named objects. Begin another file.")
        return NamedObjects([*self.names, normalized_name(name)], [*self.views, View.of(template)])

    def logits(self, objects: Sequence[Template], encoder: ImageEncoder | None) -> dict[str, Array]:
        """Return for each name the log odds (objects,) that an object is the one of that name."""
        if not (self.views and objects):
            return dict.fromkeys(self.names, np.zeros(0))
        if self._embeddings is None:
            self._embeddings = embed(self.views, encoder)
        views = [View.of(each) for each in objects]
        weights = WEIGHTS if encoder else WEIGHTS_WITHOUT_ENCODER
        logits = differences(self.views, views, self._embeddings @ embed(views, encoder).T) @ weights
        return {name: logits[np.equal(self.names, name)].max(axis=0) for name in self.names}

    def to_bytes(self) -> bytes:
        """Return the file's contents. It holds the images, so that any encoder can be used with it."""
        images, measures = (np.array([getattr(view, part) for view in self.views]) for part in ("image", "measures"))
        return FORMAT.to_bytes({"images": images, "measures": measures}, {"names": self.names})

    @classmethod
    def read(cls, path: Path) -> "NamedObjects":
        """Read a file of `ros-rl language show`. Raise RosRlError if it is of another kind, or damaged."""
        tensors, metadata = FORMAT.read(path)
        try:
            names, images, measures = (
                list(map(normalized_name, metadata["names"])),
                tensors["images"],
                tensors["measures"],
            )
        except (KeyError, TypeError, RosRlError):
            raise FORMAT.damaged_error(path) from None
        shapes = (len(names), _IMAGE_PX, _IMAGE_PX, 3), (len(names), _MEASURES)
        if (images.shape, measures.shape) != shapes or images.dtype != np.uint8 or len(names) > MAX_VIEWS:
            raise FORMAT.damaged_error(path)
        return cls(names, list(map(View, images, measures)))


def normalized_name(name: str) -> str:
    """Return a name as commands will hold it. Raise RosRlError if it is empty, too long, or needed as another word."""
    words = [word for word in split_words(name) if word not in ",.?"]
    text = " ".join(words[words[:1] in (["the"], ["a"], ["an"], ["my"]) :])
    if not 1 <= len(text.split()) <= _MAX_NAME_WORDS:
        raise RosRlError(f"The name '{name[:60]}' has {len(text.split())} words. Give 1 to {_MAX_NAME_WORDS}.")
    if (
        (token := BUILT_IN.get(text))
        and token.kind not in ("shape", "filler")
        and text != "orange"
        and token.meaning != "another action"
    ):
        raise RosRlError(f"'{text}' has another meaning in a command. Choose another name, or add a word to it.")
    return text
