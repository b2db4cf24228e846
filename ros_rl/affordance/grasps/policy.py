"""The bin-picking policy: take the best grasp if it is likely to succeed, and otherwise push first."""

import math

import cv2
import numpy as np

from ros_rl.affordance.baselines import uniform_values
from ros_rl.affordance.grasps.attempts import Attempts
from ros_rl.affordance.grasps.finder import distinct_grasps, find_grasps
from ros_rl.affordance.grasps.network import GraspNetwork, grasp_network
from ros_rl.affordance.grasps.poses import OPENING, YAW, X, Y
from ros_rl.affordance.grasps.pushes import score_pushes
from ros_rl.affordance.grasps.ranking import GraspRanker, ScoredGrasps
from ros_rl.affordance.grid import Grid, index_of
from ros_rl.affordance.policy import AffordancePolicy, Decision
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.grasps import Grasp
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import GRASP_NETWORK
from ros_rl.core.settings import Settings
from ros_rl.robots.gripper import MIN_OPENING_M
from ros_rl.store.checkpoint import Checkpoint

# Below the first score a push is tried first, and below the second the grasp is not tried at all.
_NETWORK_THRESHOLDS = 0.6, 0.3
_ANTIPODAL_THRESHOLDS = 0.2, 0.02
_RISE_PER_FAILURE = 0.1
_MAX_SKIP_SCORE = 0.85
_SCORE_PER_SECOND = 0.02  # Of two grasps that are about as good, the one that takes less time is chosen.
_FINGER_SPEED_M_S = 0.15
_EXPLORATION_NOISE = 0.03


class GraspPolicy(AffordancePolicy):
    """Chooses grasps with a depth and an opening width, for the task `clear`.

    Without a network it is the `antipodal` baseline, which differs only in how it scores the grasps.
    """

    def __init__(self, settings: Settings, network: GraspNetwork | None = None) -> None:
        super().__init__(settings, self._q_values)
        if self._task.places:
            raise RosRlError(
                f"The grasp network and the antipodal baseline cannot place, as the task '{settings.task.name}' "
                "needs. Use them with the task 'clear'."
            )
        self._grasp_network = network
        self._attempts = Attempts()

    def load(self, checkpoint: Checkpoint) -> None:
        """Load new weights. If they do not fit, raise RosRlError and keep the old ones."""
        self._grasp_network = grasp_network(0, checkpoint)

    @property
    def network_name(self) -> str:
        """The network's architecture, or an empty string for the baseline."""
        return GRASP_NETWORK if self._grasp_network else ""

    def decide(self, observation: Observation, explore: bool = False, action_mask: Array | None = None) -> Decision:
        """Choose the next action; None if nothing is left that is worth an attempt. See `AffordancePolicy.decide`."""
        grid, heightmap, attempts = self._grid(observation), observation.heightmap, self._attempts
        attempts.update(observation)
        ranker = GraspRanker(heightmap, self._settings, self._grasp_network)
        mask = attempts.open_pixels(heightmap)
        target = _target_pixels(grid, action_mask)
        if target is not None:
            edges = cv2.dilate(target.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
            mask = edges if mask is None else mask & edges
        grasps, scores = ranker.search(self._rng, mask)
        values = scores * attempts.discount(grasps)
        if target is not None:
            values *= [target[heightmap.workspace.pixel_at(*each[:2])] for each in grasps]

        push_below, skip_below = _NETWORK_THRESHOLDS if self._grasp_network else _ANTIPODAL_THRESHOLDS
        if explore:  # Only a grasp gives the network a label, and an untrained one's scores mean little.
            push_below, skip_below = _ANTIPODAL_THRESHOLDS[1], 0.0
        # An object that moves at each failed grasp is never given up by location, so failures raise the threshold too.
        skip_below = min(skip_below + _RISE_PER_FAILURE * len(attempts.since_pick(Primitive.GRASP)), _MAX_SKIP_SCORE)
        action, best_value = None, values.max(initial=0)
        may_push = self._settings.task.pushes and attempts.may_push and not ranker.space.gripper.suction
        if best_value < push_below and may_push:
            pushes, push_scores = score_pushes(heightmap, ranker.space, self._settings, self._rng, mask)
            if len(pushes):
                best_push = pushes[(push_scores * attempts.push_discount(pushes)).argmax()]
                if best_push[OPENING] < ranker.space.gripper.closed_gap_m + MIN_OPENING_M / 2:
                    best_push[OPENING] = 0.0  # An action's way to say "closed".
                action = action_of(Primitive.PUSH, best_push, 0.0, heightmap)
        if not action and best_value > skip_below:
            slow_s = ranker.space.slow_descent_m(grasps) / self._settings.safety.contact_speed_m_s
            slow_s += grasps[:, OPENING] / _FINGER_SPEED_M_S
            noise = self._rng.normal(0, _EXPLORATION_NOISE * explore, len(grasps))
            best = np.where(values > skip_below, values - _SCORE_PER_SECOND * slow_s + noise, -np.inf).argmax()
            action = action_of(Primitive.GRASP, grasps[best], float(scores[best]), heightmap)
        if action:
            attempts.add(observation, action)
        scored, suction = ScoredGrasps(grasps, scores), self._settings.gripper.is_suction
        return Decision(
            action, grid, lambda grid, _: rasterised(scored, grid), lambda top: distinct_grasps(scored, top, suction)
        )

    def grasps(self, heightmap: Heightmap, top: int, mask: Array | None = None) -> list[Grasp]:
        """Return the best distinct grasps, as `find_grasps` does."""
        return find_grasps(heightmap, self._settings, self._grasp_network, top, mask)

    def _q_values(self, grid: Grid, masks: Array) -> Array:
        ranker = GraspRanker(grid.heightmap, self._settings, self._grasp_network)
        return rasterised(ranker.search(np.random.default_rng(0)), grid)


def _target_pixels(grid: Grid, action_mask: Array | None) -> Array | None:
    """Return the heightmap's pixels to which a colour goal and a caller's mask limit the grasps; None for all."""
    target = None if grid.reading.wanted is None else np.asarray(grid.reading.wanted, bool)
    if action_mask is None:
        return target
    size = grid.heightmap.workspace.shape[::-1]
    allowed = cv2.resize((action_mask[Primitive.GRASP] > 0).view(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
    return np.asarray(allowed if target is None else allowed & target)


def action_of(primitive: Primitive, pose: Array, value: float, heightmap: Heightmap) -> Action:
    """Return the action for one row of a batch of grasps."""
    x_m, y_m, yaw_rad, opening_m, tip_z_m = pose.tolist()
    z_m = max(heightmap.surface_z_m(x_m, y_m), tip_z_m + 0.001)  # Over a hollow the surface is below the fingertips.
    return Action(primitive, x_m, y_m, z_m, yaw_rad % math.tau, value, opening_m, z_m - tip_z_m)


def rasterised(scored: ScoredGrasps, grid: Grid) -> Array:
    """Return Q-values on the action grid in which each grasp is a small square, for pictures."""
    q_values = uniform_values(grid, grid.masks)
    for grasp, score in zip(*scored, strict=True):
        for yaw_rad in (grasp[YAW], grasp[YAW] + math.pi):
            at = index_of(Action(Primitive.GRASP, grasp[X], grasp[Y], 0.0, yaw_rad), grid.heightmap.workspace)
            square = q_values[at[:2]][max(at.row - 1, 0) : at.row + 2, max(at.column - 1, 0) : at.column + 2]
            np.maximum(square, score, out=square)
    return q_values
