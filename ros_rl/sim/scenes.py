"""Setting the table for a task, and judging it from the true poses."""

import math

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.settings import TASKS
from ros_rl.sim.blocks import COLORS, SHAPES, Block, box, radius_m
from ros_rl.sim.model import TABLE_HEIGHT_M
from ros_rl.sim.world import World
from ros_rl.tasks.clear import mostly_lifted

MAX_OBJECTS = 40
_CUBE_EDGES_M = (0.04, 0.05)
_BIN_RADIUS_M = 0.13
_ATTEMPTS = 1000


class SimScene:
    def __init__(self, world: World) -> None:
        self._world, self._workspace = world, world.settings.workspace
        self._task = ""
        self._edge_m = 0.0
        self._fallen: dict[int, bool] = {}  # by block: whether it fell into the bin under the home position
        self.rng = np.random.default_rng(0)  # the camera's noise draws on it too, so that a seed fixes a whole trial
        world.watchers.append(self._collect_fallen)

    def reset(self, request: SceneRequest) -> None:
        if request.task not in TASKS:
            raise unknown_name("task", request.task, TASKS)
        if not 1 <= request.objects <= MAX_OBJECTS:
            raise RosRlError(f"A scene cannot hold {request.objects} objects. Ask for 1 to {MAX_OBJECTS}.")
        self.rng = np.random.default_rng(request.seed)
        self._task, self._fallen = request.task, {}
        if request.task == "stack":
            self._scatter_cubes(request.objects)
        else:
            self._drop_heap(request.objects)

    def judge(self) -> Verdict:
        """Lets a second pass, so that whatever is going to fall does."""
        self._world.advance(1.0)
        if self._task == "stack":
            return Verdict(is_stack(self._world.block_positions_m, self._edge_m, self._workspace.z_min_m))
        lifted = sum(self._fallen.values())
        lost = len(self._outside()) - lifted
        return Verdict(lifted + lost == len(self._world.blocks) and mostly_lifted(lifted, lost), lifted, lost)

    def _scatter_cubes(self, count: int) -> None:
        edge_m = self._edge_m = self.rng.uniform(*_CUBE_EDGES_M)
        x0, x1, y0, y1, z0, _ = self._workspace.bounds_m
        spots: list[Array] = []
        for _ in range(_ATTEMPTS):
            spot = self.rng.random(2) * (x1 - x0, y1 - y0) + (x0, y0)
            inside = self._workspace.margin_m(*spot) >= edge_m
            if inside and all(math.dist(spot, other) > edge_m * math.sqrt(2) for other in spots):
                spots.append(spot)
            if len(spots) == count:
                break
        else:
            raise RosRlError(f"{count} cubes do not fit the workspace. Make it larger.")
        colors, cubes = self.rng.permutation(len(COLORS)), []
        for index, spot in enumerate(spots):
            half_yaw = self.rng.uniform(0, math.pi)
            turn = np.array([math.cos(half_yaw), 0, 0, math.sin(half_yaw)])
            color = COLORS[colors[index % len(COLORS)]]
            cubes.append(Block(box(edge_m, edge_m, edge_m), color, np.append(spot, z0 + edge_m / 2), turn))
        self._world.load(cubes)
        self._settle()

    def _drop_heap(self, count: int) -> None:
        shapes, blocks = list(SHAPES.values()), []
        taken: list[Array] = []
        for index in range(count):
            turn = self.rng.normal(size=4)
            taken.append(self._free_spot(taken))
            shape = shapes[self.rng.integers(len(shapes))]
            blocks.append(Block(shape, COLORS[index % len(COLORS)], taken[-1], turn / np.linalg.norm(turn)))
        self._world.load(blocks)
        for _ in range(30):
            self._settle()
            outside = self._outside()
            if not outside:
                return
            self._fallen = {}
            taken = list(self._world.block_positions_m)
            for index in outside:
                taken.append(self._free_spot(taken))
                self._world.put(index, taken[-1].tolist())
        raise RosRlError(f"A heap of {count} objects does not stay in the workspace. Use fewer, or make it larger.")

    def _free_spot(self, taken: list[Array]) -> Array:
        """A point over the middle half of the workspace, as low as it can be without touching another block."""
        x0, x1, y0, y1, z0, _ = self._workspace.bounds_m
        reach_m = max(radius_m(shape) for shape in SHAPES.values())
        spot = np.append(self._workspace.centre_m + self.rng.uniform(-0.25, 0.25, 2) * (x1 - x0, y1 - y0), z0 + reach_m)
        while any(math.dist(spot, other) < 2 * reach_m for other in taken):
            spot[2] += 0.02
        return spot

    def _settle(self) -> None:
        for _ in range(20):
            self._world.advance(0.2)
            if self._world.blocks_at_rest:
                return

    def _outside(self) -> list[int]:
        positions_m = self._world.block_positions_m
        return [
            index
            for index, (x_m, y_m, _) in enumerate(positions_m)
            if index in self._fallen or self._workspace.margin_m(x_m, y_m) < 0
        ]

    def _collect_fallen(self) -> None:
        """Notes where a block left the table, and lays it aside on the floor, where it costs no physics."""
        robot, table_z_m = self._world.settings.robot, self._workspace.z_min_m
        positions_m = self._world.block_positions_m
        for index in np.flatnonzero(positions_m[:, 2] < table_z_m - 0.1).tolist():
            if index not in self._fallen:
                from_home_m = math.dist(positions_m[index, :2], (robot.home_x_m, robot.home_y_m))
                self._fallen[index] = from_home_m < _BIN_RADIUS_M
                self._world.put(index, (0.3 * index, -20.0, table_z_m - TABLE_HEIGHT_M + 0.07))


def is_stack(centres_m: Array, edge_m: float, table_z_m: float) -> bool:
    """Whether each cube rests on the one below, offset by less than half an edge."""
    centres_m = centres_m[np.argsort(centres_m[:, 2])]
    levels = (centres_m[:, 2] - table_z_m) / edge_m - 0.5
    offsets_m = np.linalg.norm(np.diff(centres_m[:, :2], axis=0), axis=1)
    return bool(np.allclose(levels, np.arange(len(levels)), atol=0.1) and (offsets_m < edge_m / 2).all())
