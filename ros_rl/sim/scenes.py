"""Setting the table for a task, and judging it from the true poses."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.learning_settings import SHOWN, TASKS
from ros_rl.core.plugins import plugin
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.sim import layouts, truth
from ros_rl.sim.blocks import Block
from ros_rl.sim.model import FRICTION, TABLE_HEIGHT_M
from ros_rl.sim.packs import sealed_pack, tight_pack
from ros_rl.sim.raycast import Light
from ros_rl.sim.scene_files import SceneFile, read_scenes
from ros_rl.sim.vpg_scenes import MAX_OBJECTS
from ros_rl.sim.world import World
from ros_rl.tasks import make_task
from ros_rl.tasks.clear import mostly_lifted

_CUBE_EDGES_M = (0.04, 0.05)
_BIN_RADIUS_M = 0.13
_PACKINGS = ("", "tight", "sealed")
_STRUCTURES = {"stack": truth.is_stack, "row": truth.is_row, "square": truth.is_square, "unstack": truth.is_flat}


class FeatureScene(Protocol):
    """A scene that an optional feature lays out and checks itself."""

    blocks: list[Block]

    def start(self) -> None:
        """Set things in motion, once all has settled."""

    def watch(self) -> None:
        """Intervene as the simulation advances."""

    def judge(self) -> Verdict:
        """Return the trial's outcome, from the true poses."""


class SimScene:
    def __init__(self, world: World, files: list[SceneFile] | None = None) -> None:
        self.world, self._settings, self._workspace = world, world.settings, world.settings.workspace
        self._files = files or read_scenes(self._settings.sim.scenes, self._workspace)
        if self._files and self._settings.task.name in _STRUCTURES:
            raise RosRlError(f"Scene files are for the task 'clear', not '{self._settings.task.name}'. Name that task.")
        self._task = ""
        self._feature_scene: FeatureScene | None = None
        self._edge_m, self._by_hand = 0.0, 0
        self._fallen: dict[int, bool] = {}  # by block: whether it fell into the bin under the drop-off
        self._untouched: set[int] = set()  # of a stack to be taken apart: the cubes that the arm has not carried off
        self._toppled = False
        self.after_reset: Callable[[], None] = lambda: None
        self._began_s = self.duration_s = 0.0  # of the trial, by the simulated clock; its duration once it is judged
        self.rng = np.random.default_rng(0)  # the camera's noise draws on it too, so that a seed fixes a whole trial
        self.noise_scale, self.camera_shift_m, self.light = 1.0, np.zeros(3), Light()
        world.watchers += [
            self._collect_fallen,
            self._watch_stack,
            lambda: self._feature_scene.watch() if self._feature_scene else None,
        ]

    def reset(self, request: SceneRequest) -> int:
        if request.task not in TASKS and request.task not in plugin("skill scenes"):
            raise unknown_name("task", request.task, (*TASKS, *plugin("skill scenes")))
        if request.packing not in _PACKINGS:
            raise unknown_name("packing", request.packing, _PACKINGS)
        if not 1 <= request.objects <= MAX_OBJECTS or (request.task == "square" and request.objects != 4):
            raise RosRlError(f"This scene cannot hold {request.objects} objects. Ask for 1 to {MAX_OBJECTS}.")
        self.rng = np.random.default_rng(request.seed)
        self._task, self._fallen, self._untouched, self._toppled = request.task, {}, set(), False
        sim, self._feature_scene = self._settings.sim, None
        size, friction, noise, *shift = self.rng.uniform(-1, 1, 6)
        self.world.friction = FRICTION + friction * sim.friction_spread
        self.noise_scale, self.camera_shift_m = 1 + noise * sim.noise_spread, np.array(shift) * sim.camera_spread_m
        self.light = Light.drawn(sim.light_spread, np.random.default_rng([request.seed, 2]))
        scale = 1 + size * sim.size_spread
        self.world.load(self._blocks(request, scale))
        self.settle()
        if feature_scene := self._feature_scene:
            feature_scene.start()
        if request.task == "clear" and not (self._files or request.packing):
            self._drop_strays_again(scale)
        if request.task == "unstack":
            self._untouched = set(range(request.objects))
        self._began_s = self.world.time_s
        self.after_reset()
        return max(len(self.world.blocks), 1)

    @property
    def wanted(self) -> list[int]:
        """The blocks that the task is about: no obstacles, and with a colour goal only those of its colours."""
        colors = [COLORS[name] for name in self._settings.task.color_names]
        return [
            index
            for index, block in enumerate(self.world.blocks)
            if not block.obstacle and (not colors or block.rgb in colors)
        ]

    def recover(self) -> None:
        self.world.park_at_once()

    def set_by_hand(self) -> None:
        """As an operator would: the task's scene, and another each time."""
        self._by_hand += 1
        self.reset(make_task(self._settings).request(self._settings.run.seed + self._by_hand, self._by_hand))

    def settle(self) -> None:
        for _ in range(40):
            self.world.advance(0.2)
            if self.world.blocks_at_rest:
                return

    def wait(self, duration_s: float) -> None:
        if not self.world.blocks_at_rest:
            self.world.advance(duration_s)

    def judge(self) -> Verdict:
        """Lets a second pass, so that whatever is going to fall does."""
        self.duration_s = self.world.time_s - self._began_s
        self.world.advance(1.0)
        if self._feature_scene:
            return self._feature_scene.judge()
        colors = self._settings.task.color_names
        if self._task in _STRUCTURES:
            centres_m = self.world.block_positions_m - (0, 0, self._workspace.z_min_m)
            in_order = not colors or bool((np.diff(centres_m[:, 2]) > 0).all())
            intact = not self._toppled and not (self._task == "unstack" and self._outside())
            return Verdict(in_order and intact and _STRUCTURES[self._task](centres_m, self._edge_m))
        wanted = self.wanted
        lifted = sum(self._fallen.get(index, False) for index in wanted)
        lost = len(set(wanted) & set(self._outside())) - lifted
        return Verdict(lifted + lost == len(wanted) and mostly_lifted(lifted, lost), lifted, lost)

    def _blocks(self, request: SceneRequest, scale: float) -> list[Block]:
        task, workspace, rng = self._settings.task, self._workspace, self.rng
        if request.task not in TASKS:
            edge_m = scale * (task.block_size_m or rng.uniform(*_CUBE_EDGES_M))
            scene: FeatureScene = plugin("skill scenes")[request.task](self.world, request, edge_m, rng)
            self._feature_scene = scene
            return scene.blocks
        named = self._settings.sim.named_blocks
        if named and request.task != "unstack":
            self._edge_m = scale * (task.block_size_m or rng.uniform(*_CUBE_EDGES_M))
            return layouts.named_blocks(named, self._edge_m, workspace, rng)
        if request.task in _STRUCTURES:
            self._edge_m = scale * (task.block_size_m or rng.uniform(*_CUBE_EDGES_M))
            lay_out = layouts.stacked_cubes if request.task == "unstack" else layouts.scattered_cubes
            blocks = lay_out(request.objects, self._edge_m, workspace, rng)
        elif self._files:
            file = self._files[request.trial % len(self._files)]
            blocks = file.blocks if file.exact else layouts.set_down(file.blocks, scale, workspace, rng)
            if not task.colors:
                return blocks
        elif request.packing:
            pack = sealed_pack(rng) if request.packing == "sealed" else tight_pack(request.objects, rng)
            blocks = layouts.set_down(pack, scale, workspace, rng)
        else:
            blocks = layouts.falling_heap(request.objects, scale, workspace, rng)
        return layouts.painted(blocks, list(COLORS) if task.name == SHOWN else task.color_names, rng)  # to be named

    def _drop_strays_again(self, scale: float) -> None:
        for _ in range(30):
            outside = self._outside()
            if not outside:
                return
            self._fallen = {}
            taken_m = list(self.world.block_positions_m)
            for index in outside:
                taken_m.append(layouts.drop_spot_m(taken_m, scale, self._workspace, self.rng))
                self.world.put(index, taken_m[-1].tolist())
            self.settle()
        count = len(self.world.blocks)
        raise RosRlError(f"A heap of {count} objects does not stay in the workspace. Use fewer, or make it larger.")

    def _outside(self) -> list[int]:
        positions_m = self.world.block_positions_m
        return [
            index
            for index, (x_m, y_m, _) in enumerate(positions_m)
            if index in self._fallen or self._workspace.margin_m(x_m, y_m) < 0
        ]

    def _near(self, index: int, point_m: tuple[float, ...]) -> bool:
        return math.dist(self.world.block_positions_m[index, :2], point_m[:2]) < _BIN_RADIUS_M

    def _collect_fallen(self) -> None:
        """Notes where a block left the table, and lays it aside on the floor, where it costs no physics."""
        table_z_m = self._workspace.z_min_m
        for index in np.flatnonzero(self.world.block_positions_m[:, 2] < table_z_m - 0.1).tolist():
            if index not in self._fallen:
                self._fallen[index] = self._near(index, self._settings.robot.drop_off_m)
                self.world.put(index, (0.3 * index, -20.0, table_z_m - TABLE_HEIGHT_M + 0.07))

    def _watch_stack(self) -> None:
        """A cube has toppled if it comes down before the arm has carried it home."""
        for index in list(self._untouched):
            drop_m = self.world.blocks[index].position_m[2] - self.world.block_positions_m[index, 2]
            self._toppled |= bool(drop_m > self._edge_m / 2)
            if self._near(index, self._settings.robot.home_m):
                self._untouched.remove(index)
