"""Draws Q-maps as heat maps over the scene."""

import math

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, index_of
from ros_rl.affordance.policy import Decision
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.perception.pictures import draw_action, resize_to_view, top_view, with_axes, with_caption, with_color_bar


def value_picture(decision: Decision, masked: bool = True, rotations: bool = False) -> Array:
    """Return an RGB image of a decision's Q-maps, on one colour scale, with the chosen action drawn in.

    Args:
        decision: Its Q-function is evaluated again, for all primitives.
        masked: Whether to show values only inside the contact masks.
        rotations: Whether to show each rotation of the chosen primitive, instead of each primitive's best rotation.
    """
    heightmap, action = decision.grid.heightmap, decision.action
    workspace, scene = heightmap.workspace, top_view(heightmap)
    masks = decision.grid.masks | (not masked)
    q_values = np.where(masks[:, None], np.nan_to_num(decision.q_function(decision.grid, masks)), 0)
    brightest, dimmed = max(float(q_values.max()), 1e-6), cv2.convertScaleAbs(scene, alpha=0.7)

    def panel(primitive: int, layer: Array, title: str, chosen: bool) -> Array:
        levels = (np.clip(layer / brightest, 0, 1) * 255).astype(np.uint8)
        heat = resize_to_view(
            cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB), workspace
        )
        allowed = resize_to_view(masks[primitive].astype(np.uint8), workspace)[..., None]
        view = np.where(allowed, cv2.addWeighted(heat, 0.7, scene, 0.3, 0), dimmed)
        if action and chosen:
            draw_action(view, action, workspace)
        return with_caption(with_axes(view, workspace), f"{title}: up to {layer.max():.2f}")

    taken = index_of(action, workspace) if action else None
    if not (rotations and taken):
        chosen = taken.primitive if taken else None
        panels = [panel(each, q_values[each].max(axis=0), each.label, each == chosen) for each in Primitive]
        return with_color_bar(np.hstack(panels), brightest, "value")
    label = Primitive(taken.primitive).label
    tiles = [
        panel(
            taken.primitive,
            layer,
            f"{label} at {math.degrees(rotation * ROTATION_STEP_RAD):g}",
            rotation == taken.rotation,
        )
        for rotation, layer in enumerate(q_values[taken.primitive])
    ]
    rows = [np.hstack(tiles[start : start + 4]) for start in range(0, ROTATIONS, 4)]
    return with_color_bar(np.vstack(rows), brightest, "value")
