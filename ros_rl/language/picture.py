"""What was understood of a step, and its picture for the user."""

import textwrap
from dataclasses import dataclass

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.pictures import resize_to_view, top_view, with_caption

_LINE_CHARACTERS = 38  # as many as fit across the picture


@dataclass(frozen=True, eq=False)
class Grounding:
    """What one move refers to in a heightmap. The masks have the heightmap's shape.

    Attributes:
        heightmap: The table before the move.
        answer: For the user: what was understood, or why it is refused.
        refusal: The kind of the refusal, if it is one.
        moved: The mask of the object to move, or those of the candidates for a description.
        references: The mask of the object that the place is relative to, if there is one.
        place: The pixels that the object will cover.
    """

    heightmap: Heightmap
    answer: str
    refusal: str = ""
    moved: tuple[Array, ...] = ()
    references: tuple[Array, ...] = ()
    place: Array | None = None


def grounding_picture(grounding: Grounding) -> Array:
    """Return an RGB top view, captioned with the grounding's answer.

    Candidates for the object to move are outlined in white and references in black. The place is whitened.
    """
    workspace, view = grounding.heightmap.workspace, top_view(grounding.heightmap)
    if grounding.place is not None:
        inside = resize_to_view(grounding.place.astype(np.uint8), workspace) > 0
        view[inside] = view[inside] // 3 + 170
    for masks, color in ((grounding.references, (0, 0, 0)), (grounding.moved, (255, 255, 255))):
        for mask in masks:
            contours, _ = cv2.findContours(
                resize_to_view(mask.astype(np.uint8), workspace), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
            )
            cv2.drawContours(view, contours, -1, color, 2, cv2.LINE_AA)
    for line in reversed(textwrap.wrap(grounding.answer, _LINE_CHARACTERS, max_lines=5)):
        view = with_caption(view, line.encode("ascii", "replace").decode())
    return view
