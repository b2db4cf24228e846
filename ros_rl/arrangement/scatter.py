"""The reset of `arrange` by the arm: it takes the arrangement apart, and scatters the objects at random."""

import numpy as np

from ros_rl.affordance.loading import bundled_grasp_network
from ros_rl.arrangement.comparison import compare
from ros_rl.arrangement.goals import parts_of
from ros_rl.arrangement.grasping import MovePlanner
from ros_rl.arrangement.layout import FIXTURE_AREA_M2, plan_layout
from ros_rl.arrangement.network import placement_network
from ros_rl.arrangement.places import place_aside
from ros_rl.arrangement.refusals import is_unclear, may_be_hidden, needed_flip, refusal_of
from ros_rl.arrangement.segmentation import Surface, surface_of
from ros_rl.arrangement.templates import Template
from ros_rl.core.actions import Action
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.training.reset_policies import ResetPolicy, place_in_free_space


class ScatterArrangement(ResetPolicy):
    """Moves every object that lies within the goal's outlines to a free place, the highest first."""

    def __init__(self, settings: Settings, goal: Heightmap | None, rng: np.random.Generator) -> None:
        super().__init__(settings, 0, rng)
        if goal is None:
            raise RosRlError("The task 'arrange' needs a goal. Give --goal FILE, or goal:=FILE to a launch file.")
        self._goal = self._surface(goal)
        self._networks = bundled_grasp_network(), placement_network(0)
        self._latest: tuple[Surface, Action] | None = None  # The latest grasp, with the table before it.
        self._failed: list[tuple[float, float, float]] = []

    def grasp(self, heightmap: Heightmap, failures: int) -> Action | None:
        """Grasp the highest object of the arrangement that the fingers reach."""
        surface = self._surface(heightmap)
        self._failed = self._failed if failures else []
        planner = MovePlanner(surface, self._settings, self._networks, self._rng, np.reshape(self._failed, (-1, 3)))
        parts = [
            part
            for part in parts_of(surface)
            if part.area_m2 < FIXTURE_AREA_M2 and self._goal.raised[part.mask].mean() > 0.3
        ]
        for part in sorted(parts, key=lambda each: -each.base_m - each.top_m):
            whole = Template(surface, part.mask)
            if move := planner.aside(whole, top_only=True) or planner.aside(whole):
                self._latest = surface, move.grasp
                self._failed.append((move.grasp.x_m, move.grasp.y_m, move.grasp.yaw_rad))
                return move.grasp
        return None

    def place(self, heightmap: Heightmap) -> Action:
        """Place the object outside the goal's outlines and shadows, at a random yaw."""
        if not self._latest:
            return place_in_free_space(heightmap, self._rng)
        goal, (before, grasp) = self._goal, self._latest
        reserved = goal.raised | goal.without_thin_parts(goal.unseen, 0.012)
        return place_aside(before, self._surface(heightmap), grasp, reserved, self._settings.robot, self._rng)

    def operator_request(self, heightmap: Heightmap) -> str:
        """Ask for an operator if the arrangement still stands, or if an object is plainly lost or has fallen over."""
        surface = self._surface(heightmap)
        if not compare(surface, self._goal).missing:
            return "The arm cannot take the arrangement apart. Scatter its objects."
        layout = plan_layout(surface, self._goal, np.zeros_like(surface.height_m))
        may_turn_up = may_be_hidden(layout) or any(map(is_unclear, layout.spare))
        return needed_flip(layout) or (refusal_of(layout) if layout.gaps and not may_turn_up else "")

    def _surface(self, heightmap: Heightmap) -> Surface:
        return surface_of(heightmap, self._settings.task.goal_color)
