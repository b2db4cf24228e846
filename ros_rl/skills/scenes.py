"""The scenes of the closed-loop skills, their mishaps, and their judge."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.sim.blocks import Block, Piece, Shape, box
from ros_rl.sim.world import World
from ros_rl.skills import tasks

_RADIUS_M, _WALL_M, _RIM_M, _BOTTOM_M, _SIDES = 0.07, 0.008, 0.035, 0.004, 10
_APART_M = 0.155  # from the bowl's centre to the cube's: room for a finger between them
_FOUND_M = 0.12
_BALL_SPEEDS_M_S, _MAX_SLANT_RAD = (0.05, 0.15), math.radians(50)


def _bowl() -> Shape:
    """About the middle of its underside."""

    def piece(angles: Array, radii_m: tuple[float, ...], top_m: float) -> Piece:
        return Piece(
            "mesh",
            np.array([(r * math.cos(a), r * math.sin(a), z) for a in angles for r in radii_m for z in (0, top_m)]),
        )

    angles = np.linspace(0, math.tau, _SIDES + 1)
    walls = (piece(np.array(pair), (_RADIUS_M, _RADIUS_M + _WALL_M), _RIM_M) for pair in itertools.pairwise(angles))
    return (piece(angles[1:], (_RADIUS_M,), _BOTTOM_M), *walls)


class SkillTaskScene:
    """The cube is block 0, and the bowl block 1. To intercept, there are balls instead."""

    def __init__(self, world: World, request: SceneRequest, edge_m: float, rng: np.random.Generator) -> None:
        self._world, self._workspace, self._name, self._edge_m = world, world.settings.workspace, request.task, edge_m
        self._goal_m, self._rng = tasks.goal_of(request.task, request.seed, self._workspace), rng
        self.blocks = self._balls(request.objects) if self._name == tasks.INTERCEPT else self._laid_out()
        disturbed = world.settings.sim.mishaps and self._name == tasks.BOWL
        self._mishap = str(rng.choice(["moved", "dropped"])) if disturbed else ""
        self._trigger_m, self._carried_s = rng.uniform(0.03, 0.12), rng.uniform(0.0, 0.4)
        self._raised_s = math.inf

    def start(self) -> None:
        """Once all has settled. The first ball runs up and down the table, so that it comes within the arm's reach."""
        for ball in range(len(self.blocks) * (self._name == tasks.INTERCEPT)):
            angle = self._rng.uniform(-1, 1) * (math.pi if ball else _MAX_SLANT_RAD)
            speed_m_s = self._rng.uniform(*_BALL_SPEEDS_M_S) * self._rng.choice([-1, 1])
            self._world.launch(ball, [speed_m_s * math.cos(angle), speed_m_s * math.sin(angle)])

    def watch(self) -> None:
        """Once in a trial, the cube is moved as the fingers near it; or it lands on the table while it is carried."""
        if not self._mishap:
            return
        world, (cube_m, bowl_m) = self._world, self._world.block_positions_m
        tool_m = world.kinematics.tool_pose(world.joints_rad)[:3]
        if cube_m[2] > self._workspace.z_min_m + 0.06:
            self._raised_s = min(self._raised_s, world.time_s)
        moved = self._mishap == "moved" and math.dist(tool_m, cube_m) < self._trigger_m
        if moved or world.time_s > self._raised_s + self._carried_s:
            spot_m = self._spot(
                0.05, lambda at: math.dist(at, bowl_m[:2]) > _APART_M and math.dist(at, tool_m[:2]) > 0.1
            )
            world.put(0, [*spot_m, self._workspace.z_min_m + self._edge_m / 2 + 0.002])
            self._mishap = ""

    def judge(self) -> Verdict:
        world, positions_m = self._world, self._world.block_positions_m
        tool_m = world.kinematics.tool_pose(world.joints_rad)[:3]
        if self._goal_m is not None:
            reaching = self._name == tasks.REACH
            off_m = math.dist(tool_m if reaching else positions_m[0, :2], self._goal_m)
            return Verdict(off_m <= (tasks.REACHED_M if reaching else tasks.PUSHED_M))
        cube_m, over_m = positions_m[0, :2], float(positions_m[0, 2] - self._workspace.z_min_m)
        if self._name == tasks.SEARCH:
            return Verdict(math.dist(tool_m[:2], cube_m) < _FOUND_M)
        if self._name in (tasks.PICK, tasks.INTERCEPT):
            return Verdict(over_m > tasks.RAISED_M)
        return Verdict(
            math.dist(cube_m, positions_m[1, :2]) <= tasks.IN_BOWL_M and 0 < over_m < self._edge_m / 2 + 0.015
        )

    def _laid_out(self) -> list[Block]:
        name, goal_m, centre_m = self._name, self._goal_m, self._workspace.centre_m
        if name == tasks.REACH:
            return []
        if goal_m is not None:
            return [self._cube(self._spot(tasks.GOAL_MARGIN_M, lambda at: math.dist(at, goal_m) > 0.08))]
        if name in (tasks.PICK, tasks.SEARCH):
            return [self._cube(self._spot(0.05 if name == tasks.PICK else 0.035, lambda at: True))]
        if name == tasks.BOWL:
            bowl_m = self._spot(0.085, lambda at: True)
            cube_m = self._spot(0.05, lambda at: math.dist(at, bowl_m) > _APART_M)
        else:  # the bowl is clear of the pad, and the cube is off it
            bowl_m = self._spot(0.08, lambda at: math.dist(at, centre_m) > 0.18)
            cube_m = self._spot(0.08, lambda at: math.dist(at, centre_m) > 0.1 and math.dist(at, bowl_m) > 0.22)
        return [self._cube(cube_m), self._block(_bowl(), "blue", [*bowl_m, self._workspace.z_min_m])]

    def _balls(self, count: int) -> list[Block]:
        spots_m, radius_m = list[Array](), self._edge_m / 2
        for _ in range(count):
            spots_m.append(self._spot(0.04, lambda at: all(math.dist(at, each) > 2.4 * radius_m for each in spots_m)))
        ball = (Piece("sphere", np.array([radius_m])),)
        return [self._block(ball, "red", [*each, self._workspace.z_min_m + radius_m]) for each in spots_m]

    def _cube(self, spot_m: Array) -> Block:
        return self._block(box(*[self._edge_m] * 3), "red", [*spot_m, self._workspace.z_min_m + self._edge_m / 2])

    def _block(self, shape: Shape, color: str, position_m: list[float]) -> Block:
        return Block(
            shape, COLORS[color], np.array(position_m), Rotation.from_euler("z", self._rng.uniform(0, math.tau))
        )

    def _spot(self, margin_m: float, fits: Callable[[Array], bool]) -> Array:
        x0, x1, y0, y1, _, _ = self._workspace.bounds_m
        for _ in range(10_000):
            spot_m = self._rng.uniform((x0, y0), (x1, y1))
            if self._workspace.margin_m(*spot_m) >= margin_m and fits(spot_m):
                return spot_m
        raise RosRlError(f"The scene of '{self._name}' does not fit the workspace. Make it 0.45 m square, or larger.")


SCENES = dict.fromkeys(tasks.SKILL_TASKS, SkillTaskScene)  # The simulator finds these as a plug-in.
