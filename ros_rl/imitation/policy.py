"""A policy that acts where the live scene's embeddings match a demonstration's. Nothing is trained."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATIONS, Grid
from ros_rl.affordance.policy import AffordancePolicy, Decision
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.imitation.embedding import STRIDE_PX, ActionEmbedder, downsample_mask, sample_points_px
from ros_rl.imitation.examples import DemonstratedAction, EmbeddedDemonstrations

_MAX_MATCHES = 3  # for each demonstrated action
_MIN_SEPARATION_PX = 3 * STRIDE_PX  # between two matches, on the action grid
_CYCLE_TOLERANCE_PX = 3.0  # Cycle errors up to this count as equally consistent.
_MIN_TEMPERATURE = 0.1  # of the scores about a match. The match's own embedding distance is added to it.


@dataclass(frozen=True, eq=False)
class Match:
    """A point and rotation in the live scene that resembles a demonstrated action."""

    distances: Array  # (points, rotations): squared embedding distances from the demonstrated action
    index: tuple[int, int]  # of this match in `distances`
    cycle_error_px: float  # how far from the demonstrated action it lands, when matched back into the demonstration

    @property
    def distance(self) -> float:
        """The squared embedding distance of this match from the demonstrated action."""
        return float(self.distances[self.index])


class ImitationPolicy(AffordancePolicy):
    """Imitates the demonstrated actions whose task progress is nearest to the present one.

    If the progress never changes in the demonstrations, it counts its own places instead, and stops after the last.
    """

    def __init__(self, settings: Settings, demonstrations: EmbeddedDemonstrations) -> None:
        if demonstrations.task != settings.task.name:
            raise RosRlError(
                f"The demonstrations are of the task '{demonstrations.task}', not '{settings.task.name}'. "
                "Use that task, or another policy."
            )
        for checkpoint in demonstrations.checkpoints:
            checkpoint.check_fits(checkpoint.task, settings.workspace.resolution_m)
        super().__init__(settings.updated({"task.pushes": False}), self._match_values)
        self._demonstrated = demonstrations.actions
        self._embedder = ActionEmbedder(demonstrations.checkpoints, settings)
        self._counts_places = len({action.progress for action in demonstrations.actions}) == 1
        self._holding_by_step: dict[int, bool] = {}

    def decide(
        self,
        observation: Observation,
        explore: bool = False,
        action_mask: Array | None = None,
    ) -> Decision:
        """Choose an action as the base class does, but never explore. The action is None once all places are made."""
        self._track_gripper(observation)
        if self._counts_places and self._places_made > max(action.places_before for action in self._demonstrated):
            return Decision(None, self._grid(observation), self._q_function)
        return super().decide(observation, False, action_mask)

    def decision_for(self, observation: Observation, action: Action) -> Decision:
        """Return the decision for an action that was chosen elsewhere, and keep the count of places up to date."""
        self._track_gripper(observation)
        return super().decision_for(observation, action)

    def _track_gripper(self, observation: Observation) -> None:
        """Remember the gripper's state by step, so that a repeated request counts once and step 0 starts afresh."""
        earlier = {step: holding for step, holding in self._holding_by_step.items() if step < observation.step}
        self._holding_by_step = earlier | {observation.step: observation.holding}

    @property
    def _places_made(self) -> int:
        history = self._holding_by_step
        return sum(holding and not history.get(step + 1, True) for step, holding in history.items())

    def _match_values(self, grid: Grid, masks: Array) -> Array:
        """Return a Q-map that is near 1 at the chosen match, and lower the worse a pixel and rotation matches."""
        values = np.zeros((len(Primitive), ROTATIONS, *masks.shape[1:]), np.float32)
        for primitive in (Primitive.GRASP, Primitive.PLACE):
            if not masks[primitive].any():
                continue
            embedded = downsample_mask(cv2.dilate(masks[primitive].astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
            points_px, allowed = sample_points_px(embedded), downsample_mask(masks[primitive])[embedded]
            live = self._embedder.embed(grid.heightmap, primitive, points_px)
            matches = [
                match
                for demonstrated in self._actions_at_this_stage(grid, primitive)
                for match in find_matches(demonstrated, live, points_px, allowed)
            ]
            if self._settings.imitation.match == "cycle":
                best = min(matches, key=lambda match: (max(match.cycle_error_px, _CYCLE_TOLERANCE_PX), match.distance))
            else:
                best = min(matches, key=lambda match: match.distance)
            coarse_maps = np.zeros((live.shape[2], *embedded.shape), np.float32)
            coarse_maps[:, embedded] = _scores(best, points_px).T
            for rotation, coarse in enumerate(coarse_maps):
                fine = cv2.resize(coarse, None, fx=STRIDE_PX, fy=STRIDE_PX)
                values[primitive, rotation :: len(coarse_maps)] = fine[: masks.shape[1], : masks.shape[2]]
        return values

    def _actions_at_this_stage(self, grid: Grid, primitive: Primitive) -> list[DemonstratedAction]:
        def stage_difference(action: DemonstratedAction) -> float:
            if self._counts_places:
                return abs(action.places_before - self._places_made)
            return abs(action.progress - grid.reading.progress)

        actions = [action for action in self._demonstrated if action.primitive == primitive]
        smallest = min(map(stage_difference, actions))
        return [action for action in actions if stage_difference(action) == smallest]


def load_imitation_policy(settings: Settings, path: Path) -> ImitationPolicy:
    """Return the policy in a file of `ros-rl imitate`."""
    return ImitationPolicy(settings, EmbeddedDemonstrations.read(path))


def find_matches(demonstrated: DemonstratedAction, live: Array, points_px: Array, allowed: Array) -> list[Match]:
    """Find the few nearest neighbours of a demonstrated action, at separate points, and their cycle errors.

    Args:
        demonstrated: The action to match.
        live: The live scene's embeddings (policies, points, rotations, features).
        points_px: (points, 2), as row and column on the action grid.
        allowed: Boolean (points,). Only these may be matched.

    Returns:
        The matches, nearest first.
    """
    weights = _feature_weights(demonstrated.scene)
    scaled_live, scaled_scene = live * weights[:, None, None], demonstrated.scene * weights[:, None]
    distances = np.square(scaled_live - (demonstrated.action * weights)[:, None, None]).sum(axis=(0, 3))
    available = allowed.copy()
    matches: list[Match] = []
    while available.any() and len(matches) < _MAX_MATCHES:
        point, rotation = divmod(int(np.where(available[:, None], distances, np.inf).argmin()), distances.shape[1])
        back_match = np.square(scaled_scene - scaled_live[:, point, rotation][:, None]).sum(axis=(0, 2)).argmin()
        matches.append(Match(distances, (point, rotation), float(np.hypot(*demonstrated.offsets[back_match]))))
        available &= np.hypot(*(points_px - points_px[point]).T) > _MIN_SEPARATION_PX
    return matches


def _feature_weights(scene: Array) -> Array:
    """Return weights (policies, features) that put two points of the scene at a squared distance of about 2."""
    variances = scene.var(axis=1)
    # Adding the mean variance keeps a nearly constant feature from being amplified.
    weights = 1 / np.sqrt(variances + variances.mean(axis=1, keepdims=True) + 1e-9)
    return np.asarray(weights / np.sqrt((variances * weights**2).sum() + 1e-9))


def _scores(best: Match, points_px: Array) -> Array:
    """Return scores (points, rotations). Those far from the match are halved, so that a rejected nearer one loses."""
    elsewhere = np.hypot(*(points_px - points_px[best.index[0]]).T) > _MIN_SEPARATION_PX
    excess = np.maximum(best.distances - best.distance, 0)
    return np.asarray(np.exp(-excess / (_MIN_TEMPERATURE + best.distance)) * (1 - 0.5 * elsewhere[:, None]))
