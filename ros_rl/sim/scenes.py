"""Resetting the simulated table for a task, and checking a trial's outcome against the true poses."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import ARRANGE_TASK, FREEFORM_TASK, TASKS
from ros_rl.core.plugins import load_plugin
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.user_classes import is_class_name
from ros_rl.robots.jaw_fit import warn_of_misfits
from ros_rl.sim import ground_truth, layouts
from ros_rl.sim.blocks import Block, scaled
from ros_rl.sim.model import TABLE_HEIGHT_M
from ros_rl.sim.object_sets import read_object_set
from ros_rl.sim.packs import sealed_pack, tight_pack
from ros_rl.sim.raycast import Light
from ros_rl.sim.scene_files import SceneFile, place_objects, read_scenes
from ros_rl.sim.vpg_scenes import MAX_OBJECTS
from ros_rl.sim.world import World
from ros_rl.tasks import ObjectPose, make_task
from ros_rl.tasks.clear import mostly_lifted

_CUBE_EDGE_RANGE_M = (0.04, 0.05)
_NEAR_M = 0.13  # A block this near in x and y is in the bin under the drop-off, or has been carried home.
_FALLEN_M = 0.1  # A block this far below the table's top has left it.
_PACKINGS = ("", "tight", "sealed")
_STRUCTURE_CHECKS = {
    "stack": ground_truth.is_stack,
    "row": ground_truth.is_row,
    "square": ground_truth.is_square,
    "unstack": ground_truth.is_flat,
}


class FeatureScene(Protocol):
    """A scene that an optional feature lays out and checks itself."""

    blocks: list[Block]

    def start(self) -> None:
        """Set things in motion, once all has settled."""

    def watch(self) -> None:
        """Intervene as the simulation advances."""

    def ground_truth(self) -> Verdict:
        """Return the trial's outcome, from the true poses."""


class SimScene:
    """The simulator's `Scene`: it lays out the blocks, applies domain randomisation, and knows the ground truth.

    `files` stands in for the files of `sim.scenes`, on a machine that does not have them.

    Attributes:
        world: The simulation.
        rng: Seeded by each reset. The cameras' noise draws on it too, so that one seed fixes a whole trial.
        noise_scale: This trial's factor on the cameras' depth noise and missing pixels.
        camera_shift_m: This trial's offset of the fixed cameras.
        light: This trial's light.
        duration_s: The simulated time from the last reset to the last ground-truth check.
        after_reset: Called at the end of each reset.
    """

    def __init__(self, world: World, files: list[SceneFile] | None = None) -> None:
        self.world = world
        self._settings = world.settings
        self._workspace = world.settings.workspace
        self._files = files or read_scenes(self._settings.sim.scenes, self._workspace)
        if self._files and self._settings.task.name in _STRUCTURE_CHECKS:
            raise RosRlError(f"Scene files are for the task 'clear', not '{self._settings.task.name}'. Name that task.")
        self._objects = read_object_set(self._settings)
        if self._objects and self._settings.task.name in _STRUCTURE_CHECKS and not self._settings.skills.name:
            raise RosRlError(f"sim.objects is for the task 'clear', not '{self._settings.task.name}'. Name that task.")
        if self._settings.task.name in _STRUCTURE_CHECKS:
            edges_m = [self._settings.task.block_size_m] if self._settings.task.block_size_m else _CUBE_EDGE_RANGE_M
            cubes = {"the smallest cubes": (edges_m[0],) * 2, "the largest cubes": (edges_m[-1],) * 2}
            warn_of_misfits(self._settings.gripper, cubes)
        self._user_task = make_task(self._settings) if is_class_name(self._settings.task.name) else None
        self._is_users_scene = False
        self.rng = np.random.default_rng(0)
        self.noise_scale = 1.0
        self.camera_shift_m = np.zeros(3)
        self.light = Light()
        self.duration_s = 0.0
        self.after_reset: Callable[[], None] = lambda: None
        self._task = ""
        self._feature_scene: FeatureScene | None = None
        self._edge_m = 0.0
        self._began_s = 0.0
        self._operator_resets = 0
        self._fell_into_bin: dict[int, bool] = {}  # For each block that has left the table.
        self._still_stacked: set[int] = set()  # In `unstack`: the cubes that the arm has not carried off.
        self._toppled = False
        self._arrangements = None
        if self._settings.task.name == ARRANGE_TASK:
            self._arrangements = load_plugin("arrange scenes")(self, self._files, self._objects)
        world.after_advance += [self._collect_fallen, self._detect_toppling, self._update_feature_scene]

    def reset(self, request: SceneRequest) -> int:
        """Replace the blocks with the requested scene, let them settle, and return how many there are (at least 1)."""
        _check_request(request)
        if request.task == ARRANGE_TASK and not self._arrangements:
            raise RosRlError(f"The simulator was started for the task '{self._settings.task.name}'. Give it 'arrange'.")
        self.rng = np.random.default_rng(request.seed)
        self._task = request.task
        self._feature_scene = None
        self._fell_into_bin = {}
        self._still_stacked = set()
        self._toppled = False
        sim = self._settings.sim
        size_draw, friction_draw, noise_draw, *shift_draws = self.rng.uniform(-1, 1, 6)
        self.world.friction = sim.friction + friction_draw * sim.friction_spread
        self.noise_scale = 1 + noise_draw * sim.noise_spread
        self.camera_shift_m = np.array(shift_draws) * sim.camera_spread_m
        self.light = Light.sample(sim.light_spread, np.random.default_rng([request.seed, 2]))
        scale = 1 + size_draw * sim.size_spread
        entries = [_with_lists(each) for each in self._user_task.lay_out(self.rng)] if self._user_task else []
        self._is_users_scene = bool(entries)
        origin = Path(f"{self._settings.task.name}.lay_out")  # Errors name it, and meshes are in the current folder.
        self.world.load(place_objects(entries, self._workspace, origin) if entries else self._lay_out(request, scale))
        self.settle()
        if feature_scene := self._feature_scene:
            feature_scene.start()
        if request.task == "clear" and not (self._files or request.packing or self._is_users_scene):
            self._drop_strays_again(scale)
        if request.task == "unstack" and not self._is_users_scene:
            self._still_stacked = set(range(request.objects))
        self._began_s = self.world.time_s
        self.after_reset()
        return max(len(self.world.blocks), 1)

    @property
    def target_blocks(self) -> list[int]:
        """The indices of the blocks that the task is about: no obstacles, and with a colour goal only its colours."""
        colors = [COLORS[name] for name in self._settings.task.color_names]
        return [
            index
            for index, block in enumerate(self.world.blocks)
            if not block.obstacle and (not colors or block.rgb in colors)
        ]

    @property
    def delivered(self) -> set[int]:
        """The indices of the blocks that are in the bin, or have been released over it."""
        drop_off_m, fell = self._settings.robot.drop_off_m, self._fell_into_bin
        return {index for index in range(len(self.world.blocks)) if fell.get(index, self._is_near(index, drop_off_m))}

    def goal(self) -> Heightmap:
        """Return the goal of this trial of `arrange`, as the cameras saw it before the objects were scattered."""
        if not (self._arrangements and self._arrangements.goal):
            raise RosRlError("The simulator has no goal. Give it the task 'arrange', and a scene file as task.goal.")
        goal: Heightmap = self._arrangements.goal
        return goal

    def recover(self) -> None:
        """Put the arm back at its home position, as an operator would after a safety stop."""
        self.world.teleport_home()

    def reset_as_operator(self) -> None:
        """Lay out the task's scene as an operator would, outside any trial. Each call gives a different one."""
        self._operator_resets += 1
        seed = self._settings.run.seed + self._operator_resets
        self.reset(make_task(self._settings).request(seed, self._operator_resets))

    def now_s(self) -> float:
        """Return the simulated time."""
        return self.world.time_s

    def settle(self) -> None:
        """Advance until all blocks are at rest, for at most 8 s."""
        for _ in range(40):
            self.world.advance(0.2)
            if self.world.blocks_at_rest:
                return

    def wait(self, duration_s: float) -> None:
        """Let that much time pass. If all blocks are at rest, it is only added to the trial's duration."""
        if self.world.blocks_at_rest:
            self._began_s -= duration_s
        else:
            self.world.advance(duration_s)

    def ground_truth(self) -> Verdict | None:
        """Advance a second, so that whatever is going to fall does, and return the outcome from the true poses.

        For a user's task without a check of its own, return None.
        """
        self.duration_s = self.world.time_s - self._began_s
        self.world.advance(1.0)
        if self._feature_scene:
            return self._feature_scene.ground_truth()
        if self._user_task:
            poses = map(ObjectPose, self.world.block_positions_m, self.world.block_rotations)
            complete = self._user_task.is_complete(list(poses))
            return None if complete is None else Verdict(bool(complete))
        if self._task in _STRUCTURE_CHECKS:
            centres_m = self.world.block_positions_m - (0, 0, self._workspace.z_min_m)
            in_order = not self._settings.task.color_names or bool((np.diff(centres_m[:, 2]) > 0).all())
            intact = not self._toppled and not (self._task == "unstack" and self._blocks_outside())
            return Verdict(in_order and intact and _STRUCTURE_CHECKS[self._task](centres_m, self._edge_m))
        targets = self.target_blocks
        lifted = sum(self._fell_into_bin.get(index, False) for index in targets)
        lost = len(set(targets) & set(self._blocks_outside())) - lifted
        return Verdict(lifted + lost == len(targets) and mostly_lifted(lifted, lost), lifted, lost)

    def _lay_out(self, request: SceneRequest, scale: float) -> list[Block]:
        task, workspace, rng = self._settings.task, self._workspace, self.rng
        if request.task == ARRANGE_TASK and self._arrangements:
            self._feature_scene = self._arrangements
            start: list[Block] = self._arrangements.lay_out(request, scale)
            self._fell_into_bin = {}
            return start
        if request.task not in TASKS:
            edge_m = self._sample_edge_m(scale)
            scene: FeatureScene = load_plugin("skill scenes")[request.task](self.world, request, edge_m, rng)
            self._feature_scene = scene
            return scene.blocks
        names = self._settings.sim.named_blocks
        if names and request.task != "unstack":
            self._edge_m = self._sample_edge_m(scale)
            return layouts.named_blocks(names, self._edge_m, workspace, rng)
        if request.task in _STRUCTURE_CHECKS:
            self._edge_m = self._sample_edge_m(scale)
            lay_out = layouts.stacked_cubes if request.task == "unstack" else layouts.scattered_cubes
            blocks = lay_out(request.objects, self._edge_m, workspace, rng)
        elif self._files:
            file = self._files[request.trial % len(self._files)]
            blocks = file.blocks if file.exact else layouts.randomly_placed(file.blocks, scale, workspace, rng)
            if not task.colors:
                return blocks
        elif self._objects and not request.packing:
            objects = [
                replace(each, shape=scaled(each.shape, scale)) for each in self._objects.draw(request.objects, rng)
            ]
            blocks = layouts.falling_objects(objects, workspace, rng)
            if not task.colors:
                return blocks
        elif request.packing:
            pack = sealed_pack(rng) if request.packing == "sealed" else tight_pack(request.objects, rng)
            blocks = layouts.randomly_placed(pack, scale, workspace, rng)
        else:
            blocks = layouts.falling_heap(request.objects, scale, workspace, rng)
        # A free-form task has the same colours in every trial, so that they can be referred to by name.
        return layouts.painted(blocks, list(COLORS) if task.name == FREEFORM_TASK else task.color_names, rng)

    def _sample_edge_m(self, scale: float) -> float:
        return scale * (self._settings.task.block_size_m or self.rng.uniform(*_CUBE_EDGE_RANGE_M))

    def _drop_strays_again(self, scale: float) -> None:
        """Drop the blocks that rolled out of the workspace onto the heap again, until all stay inside."""
        for _ in range(30):
            strays = self._blocks_outside()
            if not strays:
                return
            self._fell_into_bin = {}
            occupied_m = list(self.world.block_positions_m)
            for index in strays:
                occupied_m.append(layouts.drop_position_m(occupied_m, scale, self._workspace, self.rng))
                self.world.teleport_block(index, occupied_m[-1].tolist())
            self.settle()
        count = len(self.world.blocks)
        raise RosRlError(f"A heap of {count} objects does not stay in the workspace. Use fewer, or make it larger.")

    def _blocks_outside(self) -> list[int]:
        return [
            index
            for index, (x_m, y_m, _) in enumerate(self.world.block_positions_m)
            if index in self._fell_into_bin or self._workspace.margin_m(x_m, y_m) < 0
        ]

    def _is_near(self, index: int, point_m: tuple[float, ...]) -> bool:
        return math.dist(self.world.block_positions_m[index, :2], point_m[:2]) < _NEAR_M

    def _collect_fallen(self) -> None:
        """Note where a block left the table, and move it far away on the floor, where it costs no physics."""
        table_z_m = self._workspace.z_min_m
        for index in np.flatnonzero(self.world.block_positions_m[:, 2] < table_z_m - _FALLEN_M).tolist():
            if index not in self._fell_into_bin:
                self._fell_into_bin[index] = self._is_near(index, self._settings.robot.drop_off_m)
                self.world.teleport_block(index, (0.3 * index, -20.0, table_z_m - TABLE_HEIGHT_M + 0.07))

    def _detect_toppling(self) -> None:
        """A cube has toppled if it comes down before the arm has carried it home."""
        for index in list(self._still_stacked):
            drop_m = self.world.blocks[index].position_m[2] - self.world.block_positions_m[index, 2]
            self._toppled |= bool(drop_m > self._edge_m / 2)
            if self._is_near(index, self._settings.robot.home_m):
                self._still_stacked.remove(index)

    def _update_feature_scene(self) -> None:
        if self._feature_scene:
            self._feature_scene.watch()


def _with_lists(entry: object) -> object:
    """Return a scene's entry with lists and Python's numbers in place of tuples and NumPy's types."""
    if isinstance(entry, dict):
        return {key: _with_lists(value) for key, value in entry.items()}
    if isinstance(entry, np.ndarray | np.generic):
        return entry.tolist()
    return [_with_lists(each) for each in entry] if isinstance(entry, list | tuple) else entry


def _check_request(request: SceneRequest) -> None:
    if request.task not in (*TASKS, ARRANGE_TASK) and request.task not in load_plugin("skill scenes"):
        raise unknown_name_error("task", request.task, (*TASKS, *load_plugin("skill scenes")))
    if request.packing not in _PACKINGS:
        raise unknown_name_error("packing", request.packing, _PACKINGS)
    if not 1 <= request.objects <= MAX_OBJECTS or (request.task == "square" and request.objects != 4):
        allowed = "exactly 4" if request.task == "square" else f"1 to {MAX_OBJECTS}"
        raise RosRlError(f"A scene of '{request.task}' cannot hold {request.objects} objects. Ask for {allowed}.")
