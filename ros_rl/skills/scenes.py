"""Simulator scenes for the skill tasks: their layouts, disturbances and ground-truth success checks."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.sim.blocks import Block, Piece, Shape, bowl_shape, box
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.object_scenes import ObjectScene

CUBE_BLOCK = 0  # Indices among the world's blocks.
BOWL_BLOCK = 1

_MIN_SEPARATION_M = 0.155  # From the bowl's centre to the cube's, which leaves room for a finger between them.
_FOUND_WITHIN_M = 0.12  # A search succeeds if the tool ends this near the cube, horizontally.
_BALL_SPEED_RANGE_M_S = (0.05, 0.15)
_MAX_FIRST_BALL_ANGLE_RAD = math.radians(50)  # From the x axis.


class SkillTaskScene:
    """The scene of one trial of a skill task, which implements `sim.scenes.FeatureScene`.

    Attributes:
        blocks: The cube and then the bowl, as far as the task has them. For `intercept` they are balls instead.
    """

    def __init__(self, world: World, request: SceneRequest, edge_m: float, rng: np.random.Generator) -> None:
        """Draw the layout and any disturbance. `edge_m` is the cube's edge length, or the balls' diameter."""
        self._world = world
        self._workspace = world.settings.workspace
        self._task = request.task
        self._edge_m = edge_m
        self._rng = rng
        self._goal_m = tasks.sample_goal_m(request.task, request.seed, self._workspace)
        self.blocks = self._balls(request.objects) if self._task == tasks.INTERCEPT else self._cube_and_bowl()
        disturbed = world.settings.sim.mishaps and self._task == tasks.BOWL
        self._disturbance = str(rng.choice(["moved", "dropped"])) if disturbed else ""
        self._trigger_distance_m = rng.uniform(0.03, 0.12)
        self._drop_delay_s = rng.uniform(0.0, 0.4)
        self._lifted_at_s = math.inf

    def start(self) -> None:
        """Launch any balls, once the scene has settled. The first runs roughly along x, so it comes within reach."""
        if self._task != tasks.INTERCEPT:
            return
        for ball in range(len(self.blocks)):
            angle_rad = self._rng.uniform(-1, 1) * (math.pi if ball else _MAX_FIRST_BALL_ANGLE_RAD)
            speed_m_s = self._rng.uniform(*_BALL_SPEED_RANGE_M_S) * self._rng.choice([-1, 1])
            self._world.set_block_velocity(ball, [speed_m_s * math.cos(angle_rad), speed_m_s * math.sin(angle_rad)])

    def watch(self) -> None:
        """Apply the trial's one disturbance when it is due: move the cube as the fingers near it, or drop it."""
        if not self._disturbance:
            return
        world = self._world
        cube_m, bowl_m = world.block_positions_m
        tool_m = world.kinematics.tool_pose(world.joints_rad)[:3]
        if cube_m[2] > self._workspace.z_min_m + 0.06:
            self._lifted_at_s = min(self._lifted_at_s, world.time_s)
        move_due = self._disturbance == "moved" and math.dist(tool_m, cube_m) < self._trigger_distance_m
        if move_due or world.time_s > self._lifted_at_s + self._drop_delay_s:
            xy_m = self._sample_xy_m(
                0.05, lambda xy: math.dist(xy, bowl_m[:2]) > _MIN_SEPARATION_M and math.dist(xy, tool_m[:2]) > 0.1
            )
            world.teleport_block(CUBE_BLOCK, [*xy_m, self._workspace.z_min_m + self._edge_m / 2 + 0.002])
            self._disturbance = ""

    def ground_truth(self) -> Verdict:
        """Return whether the task is complete, from the true poses."""
        world, positions_m = self._world, self._world.block_positions_m
        tool_m = world.kinematics.tool_pose(world.joints_rad)[:3]
        if self._goal_m is not None:
            if self._task == tasks.REACH:
                return Verdict(math.dist(tool_m, self._goal_m) <= tasks.REACH_TOLERANCE_M)
            return Verdict(math.dist(positions_m[CUBE_BLOCK, :2], self._goal_m) <= tasks.PUSH_TOLERANCE_M)
        cube_m = positions_m[CUBE_BLOCK, :2]
        cube_height_m = float(positions_m[CUBE_BLOCK, 2] - self._workspace.z_min_m)
        if self._task == tasks.SEARCH:
            return Verdict(math.dist(tool_m[:2], cube_m) < _FOUND_WITHIN_M)
        if self._task in (tasks.PICK, tasks.INTERCEPT):
            return Verdict(cube_height_m > tasks.RAISED_M)
        over_bowl = math.dist(cube_m, positions_m[BOWL_BLOCK, :2]) <= tasks.IN_BOWL_M
        return Verdict(over_bowl and 0 < cube_height_m < self._edge_m / 2 + 0.015)

    def _cube_and_bowl(self) -> list[Block]:
        task, goal_m, centre_m = self._task, self._goal_m, self._workspace.centre_m
        if task == tasks.REACH:
            return []
        if goal_m is not None:
            return [self._cube(self._sample_xy_m(tasks.GOAL_MARGIN_M, lambda xy: math.dist(xy, goal_m) > 0.08))]
        if task in (tasks.PICK, tasks.SEARCH):
            return [self._cube(self._sample_xy_m(0.05 if task == tasks.PICK else 0.035))]
        if task == tasks.BOWL:
            bowl_m = self._sample_xy_m(0.085)
            cube_m = self._sample_xy_m(0.05, lambda xy: math.dist(xy, bowl_m) > _MIN_SEPARATION_M)
        else:  # For `fetch`, the bowl is clear of the pad, and the cube starts off it.
            bowl_m = self._sample_xy_m(0.08, lambda xy: math.dist(xy, centre_m) > 0.18)
            cube_m = self._sample_xy_m(0.08, lambda xy: math.dist(xy, centre_m) > 0.1 and math.dist(xy, bowl_m) > 0.22)
        return [self._cube(cube_m), self._block(bowl_shape(), "blue", [*bowl_m, self._workspace.z_min_m])]

    def _balls(self, count: int) -> list[Block]:
        radius_m = self._edge_m / 2
        centres_m: list[Array] = []
        for _ in range(count):
            centres_m.append(
                self._sample_xy_m(0.04, lambda xy: all(math.dist(xy, other) > 2.4 * radius_m for other in centres_m))
            )
        ball = (Piece("sphere", np.array([radius_m])),)
        return [self._block(ball, "red", [*xy_m, self._workspace.z_min_m + radius_m]) for xy_m in centres_m]

    def _cube(self, xy_m: Array) -> Block:
        return self._block(box(*[self._edge_m] * 3), "red", [*xy_m, self._workspace.z_min_m + self._edge_m / 2])

    def _block(self, shape: Shape, color: str, position_m: list[float]) -> Block:
        return Block(
            shape, COLORS[color], np.array(position_m), Rotation.from_euler("z", self._rng.uniform(0, math.tau))
        )

    def _sample_xy_m(self, margin_m: float, accept: Callable[[Array], bool] = lambda xy: True) -> Array:
        """Draw a position at least `margin_m` inside the workspace, by rejection sampling."""
        x0, x1, y0, y1, _, _ = self._workspace.bounds_m
        for _ in range(10_000):
            xy_m = self._rng.uniform((x0, y0), (x1, y1))
            if self._workspace.margin_m(*xy_m) >= margin_m and accept(xy_m):
                return xy_m
        raise RosRlError(
            f"The scene of '{self._task}' does not fit the workspace of {x1 - x0:.3g} x {y1 - y0:.3g} m. "
            "Make it 0.45 m square, or larger."
        )


# The simulator finds these as a plug-in.
SCENES = {name: ObjectScene if name in tasks.OBJECT_TASKS else SkillTaskScene for name in tasks.SKILL_TASKS}
