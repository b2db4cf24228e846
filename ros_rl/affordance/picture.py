"""A picture of the values."""

import math

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATION_STEP_RAD, ROTATIONS, index_of
from ros_rl.affordance.policy import Decision
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.perception.pictures import captioned, draw_action, to_view, top_view


def value_picture(decision: Decision, masked: bool = True, rotations: bool = False) -> Array:
    """RGB, on one colour scale: each primitive's best value over the rotations, or each rotation of the chosen one."""
    heightmap, action = decision.grid.heightmap, decision.action
    workspace, scene = heightmap.workspace, top_view(heightmap)
    masks = decision.grid.masks | (not masked)
    values = np.where(masks[:, None], np.nan_to_num(decision.q_function(decision.grid, masks)), 0)
    brightest, dimmed = max(float(values.max()), 1e-6), cv2.convertScaleAbs(scene, alpha=0.7)

    def panel(primitive: int, layer: Array, title: str, chosen: bool) -> Array:
        levels = (np.clip(layer / brightest, 0, 1) * 255).astype(np.uint8)
        heat = to_view(cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB), workspace)
        allowed = to_view(masks[primitive].astype(np.uint8), workspace)[..., None]
        view = np.where(allowed, cv2.addWeighted(heat, 0.7, scene, 0.3, 0), dimmed)
        if action and chosen:
            draw_action(view, action, workspace)
        return captioned(view, f"{title}: up to {layer.max():.2f}")

    taken = index_of(action, workspace) if action else None
    if not (rotations and taken):
        chosen = taken.primitive if taken else None
        return np.hstack([panel(each, values[each].max(axis=0), each.label, each == chosen) for each in Primitive])
    label = Primitive(taken.primitive).label
    tiles = [
        panel(taken.primitive, layer, f"{label} at {math.degrees(turn * ROTATION_STEP_RAD):g}", turn == taken.rotation)
        for turn, layer in enumerate(values[taken.primitive])
    ]
    return np.vstack([np.hstack(tiles[start : start + 4]) for start in range(0, ROTATIONS, 4)])
