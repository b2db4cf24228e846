"""A picture of the values."""

import cv2
import numpy as np

from ros_rl.affordance.policy import Decision
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.pictures import captioned, draw_action, to_view, top_view


def value_picture(heightmap: Heightmap, decision: Decision) -> Array:
    """RGB: for each primitive, the best value over the rotations inside its mask, all on one colour scale."""
    workspace, scene = heightmap.workspace, top_view(heightmap)
    best = np.where(decision.masks, np.nan_to_num(decision.values.max(axis=1)), 0)
    levels = (np.clip(best / max(float(best.max()), 1e-6), 0, 1) * 255).astype(np.uint8)
    panels = []
    for primitive in Primitive:
        heat = cv2.applyColorMap(to_view(levels[primitive], workspace), cv2.COLORMAP_VIRIDIS)[..., ::-1]
        allowed = to_view(decision.masks[primitive].astype(np.uint8), workspace)[..., None]
        panel = np.where(allowed, 0.8 * heat + 0.2 * scene, 0.7 * scene).astype(np.uint8)
        if decision.action and decision.action.primitive == primitive:
            draw_action(panel, decision.action, workspace)
        panels.append(captioned(panel, f"{primitive.label}: up to {best[primitive].max():.2f}"))
    return np.hstack(panels)
