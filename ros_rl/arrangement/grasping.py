"""Chooses a grasp and its place together, so that the fingers fit at both and the object moves little in them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros_rl.affordance.grasps.feasibility import FreeSpace
from ros_rl.affordance.grasps.network import GraspNetwork
from ros_rl.affordance.grasps.policy import action_of
from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, YAW, HeightImage, shifted, spaced_m
from ros_rl.affordance.grasps.ranking import GraspRanker, ScoredGrasps
from ros_rl.affordance.grasps.sampler import sample_grasps
from ros_rl.arrangement.features import base_z_m, measure_faces, placement_inputs, turning_radius_m
from ros_rl.arrangement.network import PlacementNetwork
from ros_rl.arrangement.planar import compose, invert
from ros_rl.arrangement.planning import Placement
from ros_rl.arrangement.segmentation import Surface
from ros_rl.arrangement.templates import Template
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.settings import Settings

RELEASE_ROOM_M = 0.006  # By which the fingers open at the place.
DROP_M = 0.0015  # An object is released this far above its support.
_MAX_GRASPS = 120
_MAX_SCORED = 48
_MAX_SQUARING_RAD = 0.25
_MAX_PILE_DEPTH_M = 0.02  # Below the top of what may be a pile, so that the fingers take only the top object.
_ABOVE_SUPPORT_M = 0.004
_NECK_M = 0.018
_MIN_CHANCE = 0.1
_EXPLORATION_NOISE = 0.15  # Of the logarithm of a move's value.


@dataclass(frozen=True, eq=False)
class Move:
    """A grasp, and what is to follow it.

    Attributes:
        grasp: The first action.
        place: The second; None if the object is only put aside.
        placement: Where that takes the object.
        grasps: All grasps that were scored, with their values.
    """

    grasp: Action
    place: Action | None
    placement: Placement | None
    grasps: ScoredGrasps


class MovePlanner:
    """Plans moves on one surface, with the grasps of bin picking.

    `failed` holds the (x, y, yaw) of earlier grasps that failed, which are avoided. With `explore`, the choice varies.
    """

    def __init__(
        self,
        surface: Surface,
        settings: Settings,
        networks: tuple[GraspNetwork, PlacementNetwork],
        rng: np.random.Generator,
        failed: Array,
        explore: bool = False,
    ) -> None:
        self._surface = surface
        self._settings = settings
        self._ranker = GraspRanker(surface.heightmap, settings, networks[0])
        self._network = networks[1]
        self._gripper = self._ranker.space.gripper
        self._rng = rng
        self._failed = failed
        self._explore = explore
        self._grasps: dict[Template, Array] = {}

    def aside(self, template: Template, top_only: bool = False) -> Move | None:
        """Return the best grasp with which to put an object aside, or None if there is none worth trying."""
        grasps = self._squared_grasps(template).copy()
        if top_only:
            grasps[:, TIP_Z] = np.maximum(grasps[:, TIP_Z], base_z_m(template) + template.top_m - _MAX_PILE_DEPTH_M)
        grasps, chances = self._scored(template, self._ranker.space.fit(grasps))
        if not len(grasps):
            return None
        values = (
            chances * self._network.predict(placement_inputs(template, grasps, grasps[:, YAW], self._gripper)).value
        )
        best = self._choose(values)
        return Move(
            action_of(Primitive.GRASP, grasps[best], float(values[best]), self._surface.heightmap),
            None,
            None,
            ScoredGrasps(grasps, values),
        )

    def to_goal(self, placement: Placement, may_drop: bool = False) -> Move | None:
        """Return the best move to a placement, or None if the fingers fit at one end at most.

        With `may_drop`, they need not fit at the place, where the executor then lets go from higher up.
        """
        template, surface = placement.template, self._surface
        motion = compose(placement.pose, invert(template.pose))
        rise_m = surface.table_z_m(placement.pose) + placement.base_m + DROP_M - base_z_m(template)
        grasps = self._squared_grasps(template).copy()
        if len(grasps) and not may_drop:
            own = surface.grown(template.mask, 0.004) & (surface.height_m < template.base_m + template.top_m + 0.004)
            space = FreeSpace(surface.heightmap, self._settings, own & ~surface.grown(self._others(template), 0.002))
            places = np.column_stack(
                [compose(motion, grasps[:, :3]), self._release_gaps_m(template, grasps), grasps[:, TIP_Z]]
            )
            lowest_z_m = space.lowest_tip_z_m(places.astype(np.float32))
            grasps[:, TIP_Z] = np.maximum(grasps[:, TIP_Z], lowest_z_m - rise_m)
        grasps, chances = self._scored(template, self._ranker.space.fit(grasps))
        if not len(grasps):
            return None
        error_m, values = self._network.predict(
            placement_inputs(template, grasps, grasps[:, YAW] + motion[2], self._gripper)
        )
        values = values * chances
        best = self._choose(values)
        grasp, value = grasps[best], float(values[best])
        tool_from_object = compose(invert(grasp[:3]), template.pose) + error_m[best] / (
            1,
            1,
            turning_radius_m(template),
        )
        x_m, y_m, yaw_rad = compose(placement.pose, invert(tool_from_object)).tolist()
        if surface.workspace.margin_m(x_m, y_m) < 0:
            return None
        action = action_of(Primitive.GRASP, grasp, value, self._surface.heightmap)
        opening_m = float(self._release_gaps_m(template, grasp[None])[0])
        place = Action(
            Primitive.PLACE, x_m, y_m, action.z_m + rise_m, yaw_rad % math.tau, value, opening_m, action.depth_m
        )
        return Move(action, place, placement, ScoredGrasps(grasps, values))

    def _squared_grasps(self, template: Template) -> Array:
        """Sample grasps of an object, and centre each on it and turn it square to its faces, as closing would."""
        if template not in self._grasps:
            grasps = sample_grasps(self._surface.heightmap, self._ranker.space, self._rng, template.mask)[:_MAX_GRASPS]
            if template.base_m:
                grasps[:, TIP_Z] = np.maximum(grasps[:, TIP_Z], base_z_m(template) + _ABOVE_SUPPORT_M)
            if len(grasps):
                faces = measure_faces(template, grasps, self._gripper)
                grasps = shifted(grasps, faces.middle_m)
                grasps[:, YAW] += ((faces.slopes[:, 0] - faces.slopes[:, 1]) / 2).clip(
                    -_MAX_SQUARING_RAD, _MAX_SQUARING_RAD
                )
                grasps = grasps[faces.width_m > 0]
            self._grasps[template] = grasps
        return self._grasps[template]

    def _scored(self, template: Template, grasps: Array) -> ScoredGrasps:
        """Return the grasps that hold this object alone and are worth trying, with their chances of success."""
        if not len(grasps):
            return ScoredGrasps(grasps, np.zeros(0))
        surface, workspace = self._surface, self._surface.workspace
        others_z_m = (surface.heightmap.floor_z_m + surface.height_m) * self._others(template)
        others_z_m[~self._others(template)] = workspace.z_min_m - 1
        others = HeightImage(
            others_z_m, workspace.x_min_m, workspace.y_min_m, workspace.resolution_m, workspace.z_min_m - 1
        )
        between_z_m = others.sample(
            grasps, grasps[:, OPENING, None] * spaced_m(1.0, 0.05), self._ranker.space.finger_lines_m
        )
        grasps = grasps[between_z_m.max(axis=(1, 2)) < grasps[:, TIP_Z]]
        if not len(grasps):
            return ScoredGrasps(grasps, np.zeros(0))
        log_errors = placement_inputs(template, grasps, grasps[:, YAW], self._gripper).even[:, 0]
        shortlist = np.argsort(log_errors - 2 * self._ranker.geometric_scores(grasps))[:_MAX_SCORED]
        grasps, chances = self._ranker.score(grasps[shortlist])
        # A face that the camera does not see may slope, or lie further out than it seems.
        hidden = replace(others, values=template.hidden.astype(np.float32), outside=0.0)
        at_fingers = hidden.sample(
            grasps, grasps[:, OPENING, None] * np.array([-0.5, 0.5]), self._ranker.space.finger_lines_m
        )
        chances = chances * (1 - 0.6 * at_fingers.mean(axis=1).max(axis=1))
        # An object that is pinched at a narrow neck rolls about its length while it is carried.
        widths_m = measure_faces(template, grasps, self._gripper).width_m
        chances = chances * np.interp(widths_m / min(_NECK_M, widths_m.max()), (0.7, 1.0), (0.3, 1.0))
        for x_m, y_m, yaw_rad in self._failed:
            near = np.hypot(grasps[:, 0] - x_m, grasps[:, 1] - y_m) < 0.012
            chances = chances * np.where(near & (np.abs(np.sin(grasps[:, YAW] - yaw_rad)) < 0.35), 0.3, 1.0)
        return ScoredGrasps(grasps[chances > _MIN_CHANCE], chances[chances > _MIN_CHANCE])

    def _others(self, template: Template) -> Array:
        return np.asarray(self._surface.raised & ~self._surface.grown(template.mask, 0.002))

    def _release_gaps_m(self, template: Template, grasps: Array) -> Array:
        widths_m = measure_faces(template, grasps, self._gripper).width_m
        return np.array([self._gripper.reachable_gap_m(each + RELEASE_ROOM_M) for each in widths_m.tolist()])

    def _choose(self, values: Array) -> int:
        return int(
            (np.log(values + 1e-9) + self._rng.normal(0, _EXPLORATION_NOISE * self._explore, len(values))).argmax()
        )
