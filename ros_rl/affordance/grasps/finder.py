"""Finds the best distinct grasps in a heightmap, for a caller that moves its own arm."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ros_rl.affordance.grasps.network import GraspNetwork
from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, YAW, spaced_m
from ros_rl.affordance.grasps.ranking import GraspRanker, ScoredGrasps
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame
from ros_rl.core.grasps import Grasp
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import project

MAX_GRASPS = 100
# Two grasps are distinct if they differ by one of these.
_DISTINCT_M = 0.02
_DISTINCT_RAD = math.radians(40)
_GRASPS_PER_SEARCH = 10
_GEOMETRY_WEIGHT = 0.03
_MASK_MARGIN_PX = 2  # A mask's outline is never exact.
_MIN_MASKED_FRACTION = 0.85  # Of what stands between the fingers.


def find_grasps(
    heightmap: Heightmap, settings: Settings, network: GraspNetwork | None, top: int, mask: Array | None = None
) -> list[Grasp]:
    """Return up to `top` distinct grasps at which the gripper is clear, the best first. Equal inputs give equal grasps.

    Args:
        heightmap: All of it counts as obstacles, and so does its obstacle map.
        settings: For the gripper, the tote, the keep-out boxes and the seed.
        network: Scores the grasps. Without one, the score is the antipodal one, which is no probability.
        top: From 1 to 100.
        mask: Of the heightmap's shape. Only what is not 0 in it is grasped.
    """
    if not 1 <= top <= MAX_GRASPS:
        raise RosRlError(f"{top} grasps were asked for. Ask for 1 to {MAX_GRASPS}.")
    workspace = heightmap.workspace
    allowed = np.ones(workspace.shape, bool)
    if mask is not None:
        _check_mask(mask, workspace.shape, "the heightmap")
        kernel = np.ones((2 * _MASK_MARGIN_PX + 1,) * 2, np.uint8)
        allowed = cv2.dilate((mask != 0).view(np.uint8), kernel) > 0
    ranker = GraspRanker(heightmap, replace(settings, workspace=workspace), network)
    rng, unexplored = np.random.default_rng(settings.run.seed), allowed.astype(np.uint8)
    found = ScoredGrasps(np.zeros((0, 5), np.float32), np.zeros(0, np.float32))
    for _ in range(2 + top // _GRASPS_PER_SEARCH):
        grasps, scores = ranker.search(rng, unexplored > 0)
        if network:  # Its scores saturate. Of grasps that it deems certain, one near an object's middle comes first.
            scores = scores * (1 - _GEOMETRY_WEIGHT * (1 - ranker.geometric_scores(grasps)))
        kept = np.ones(len(grasps), bool) if mask is None else _takes_only(allowed, grasps, ranker, workspace)
        found = ScoredGrasps(np.vstack([found.grasps, grasps[kept]]), np.append(found.scores, scores[kept]))
        best = distinct_grasps(found, top, ranker.space.gripper.suction)
        for each in best:  # One search spends its shortlist on the easiest objects, so the next looks elsewhere.
            radius_px = workspace.to_pixels(each.width_m / 2 + _DISTINCT_M / 2)
            cv2.circle(unexplored, workspace.pixel_at(*each.position_m[:2])[::-1], radius_px, (0,), cv2.FILLED)
    return best


def distinct_grasps(scored: ScoredGrasps, top: int, suction: bool) -> list[Grasp]:
    """Return the best `top` of these grasps, without any that is nearly the same as a better one."""
    grasps, scores = scored
    best: list[Grasp] = []
    remaining = np.argsort(-scores, kind="stable")
    while len(remaining) and len(best) < top:
        x_m, y_m, yaw_rad, opening_m, z_m = grasps[remaining[0]].tolist()
        width_m, score = 0.0 if suction else opening_m, float(scores[remaining[0]])
        best.append(Grasp((x_m, y_m, z_m), math.remainder(yaw_rad, math.pi), width_m, score))
        apart = np.linalg.norm(grasps[remaining, :2] - (x_m, y_m), axis=1) >= _DISTINCT_M
        turned = np.abs(np.sin(grasps[remaining, YAW] - yaw_rad)) >= math.sin(_DISTINCT_RAD)
        remaining = remaining[apart | turned]
    return best


def project_mask(mask: Array, frame: Frame, workspace: Workspace) -> Array:
    """Return the heightmap's pixels that a mask of the colour image shows, or of the depth image if there is none."""
    view = frame.color or frame.depth
    _check_mask(mask, view.image.shape[:2], "the colour image" if frame.color else "the depth image")
    painted = replace(view, image=np.dstack([(mask != 0).view(np.uint8)] * 3))
    return project(replace(frame, color=painted), workspace, min_coverage=0.0).color[..., 0] > 0


def _check_mask(mask: Array, shape: tuple[int, ...], owner: str) -> None:
    if mask.shape != shape:
        size = f"{mask.shape[1]} x {mask.shape[0]}" if mask.ndim == 2 else f"an array of shape {mask.shape}"
        raise RosRlError(f"The mask is {size}, but {owner} is {shape[1]} x {shape[0]}. Give one channel of that size.")


def _takes_only(mask: Array, grasps: Array, ranker: GraspRanker, workspace: Workspace) -> Array:
    """Return whether each grasp closes on the masked object, and hardly on anything else."""
    space = ranker.space
    masked = replace(space.surface, values=mask.astype(np.float32), outside=0.0)
    masked = replace(masked, x_min_m=workspace.x_min_m, y_min_m=workspace.y_min_m)
    along_m = grasps[:, OPENING, None] * spaced_m(1.0, 0.04)
    between = space.surface.sample(grasps, along_m, space.finger_lines_m) > grasps[:, TIP_Z, None, None]
    between |= space.gripper.suction
    taken = (between * masked.sample(grasps, along_m, space.finger_lines_m)).sum(axis=(1, 2))
    return np.asarray(taken > _MIN_MASKED_FRACTION * between.sum(axis=(1, 2)))
