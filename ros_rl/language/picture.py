"""Draws a grounding, so that the user can see what was understood."""

import textwrap

import cv2
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.language.grounding import Grounding
from ros_rl.perception.pictures import resize_to_view, top_view, with_caption

_LINE_CHARACTERS = 38  # as many as fit across the picture


def grounding_picture(grounding: Grounding) -> Array:
    """Return an RGB top view, captioned with the grounding's answer.

    Candidates for the object to move are outlined in white and references in black. The place mask is whitened.
    """
    workspace, view = grounding.heightmap.workspace, top_view(grounding.heightmap)
    if grounding.place_mask is not None:
        inside = resize_to_view(grounding.place_mask.astype(np.uint8), workspace) > 0
        view[inside] = view[inside] // 3 + 170
    for segments, color in ((grounding.references, (0, 0, 0)), (grounding.moved, (255, 255, 255))):
        for segment in segments:
            mask = resize_to_view(segment.mask.astype(np.uint8), workspace)
            contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(view, contours, -1, color, 2, cv2.LINE_AA)
    for line in reversed(textwrap.wrap(grounding.answer, _LINE_CHARACTERS, max_lines=5)):
        view = with_caption(view, line.encode("ascii", "replace").decode())
    return view
