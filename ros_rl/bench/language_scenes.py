"""The scenes of the test commands in commands.yaml, and checking a command's result against the true poses."""

import cmath
import itertools
import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.arrangement.segmentation import separate_objects, surface_of
from ros_rl.arrangement.simulation.geometry import footprint_m, is_clear, moved, on_table, points_m
from ros_rl.arrangement.templates import Template
from ros_rl.core.colors import COLORS
from ros_rl.core.records import SceneRequest
from ros_rl.core.settings import Settings
from ros_rl.language.names import NamedObjects
from ros_rl.sim.blocks import CUBE_EDGE_M, ON_SIDE, SHAPES, UPRIGHT, Block, Material, Piece, bowl_shape, scaled
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.raycast import Light
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World

_JITTER_M = 0.005
_BESIDE_GAP_M = 0.05  # The most between two objects that are next to each other, or left of each other and so on.
_SIDE_ANGLE_RAD = math.radians(35)
_UNMOVED_M = 0.02
_SIDES = {"left_of": -1 + 0j, "right_of": 1 + 0j, "behind": 1j, "in_front_of": -1j}


def _toy(color: str, shape: str = "cube", edge_m: float = 0.045, rotation: Rotation = UPRIGHT) -> Block:
    return Block(scaled(SHAPES[shape], edge_m / CUBE_EDGE_M), COLORS[color], np.zeros(3), rotation)


def _everyday(rgb: tuple[float, float, float], kind: str, *sizes_m: float, rotation: Rotation = UPRIGHT) -> Block:
    return Block((Piece(kind, np.array(sizes_m)),), rgb, np.zeros(3), rotation, material=Material())


NAMED = {
    "bowl": Block(bowl_shape(), (0.92, 0.92, 0.9), np.zeros(3), UPRIGHT),
    "marker": _everyday((0.08, 0.08, 0.08), "cylinder", 0.009, 0.06, rotation=ON_SIDE),
    "ball": _everyday(COLORS["yellow"], "sphere", 0.026),
    "can": _everyday(COLORS["blue"], "cylinder", 0.03, 0.04),
}
# Each scene's objects by their ids, with their x and y.
SCENES = {
    "cubes": {
        "red": (_toy("red"), 0.38, 0.04),
        "blue": (_toy("blue"), 0.46, -0.12),
        "green": (_toy("green"), 0.54, 0.12),
        "yellow": (_toy("yellow"), 0.62, -0.04),
    },
    "sizes": {
        "big_red": (_toy("red", edge_m=0.055), 0.38, -0.12),
        "small_red": (_toy("red", edge_m=0.033), 0.52, -0.03),
        "blue": (_toy("blue", edge_m=0.044), 0.64, -0.14),
        "green": (_toy("green", "cylinder", 0.044), 0.37, 0.10),
        "bowl": (NAMED["bowl"], 0.61, 0.12),
    },
    "shapes": {
        "arch": (_toy("orange", "arch", rotation=ON_SIDE), 0.38, 0.11),
        "plank": (_toy("purple", "plank"), 0.60, 0.12),
        "cube": (_toy("yellow"), 0.50, -0.01),
        "cylinder": (_toy("blue", "cylinder"), 0.38, -0.13),
        "triangle": (_toy("pink", "triangle"), 0.63, -0.13),
    },
    "desk": {
        "bowl": (NAMED["bowl"], 0.39, 0.11),
        "marker": (NAMED["marker"], 0.60, 0.13),
        "ball": (NAMED["ball"], 0.38, -0.13),
        "can": (NAMED["can"], 0.63, -0.12),
        "red": (_toy("red"), 0.51, -0.03),
    },
}


class CommandWorkcell:
    """A simulated workcell in which given objects are laid out.

    Attributes:
        world: The simulation.
        cell: Its workcell.
    """

    def __init__(self, settings: Settings) -> None:
        self.world = World(settings)
        self.cell = simulated_cell(self.world)
        assert isinstance(self.cell.scene, SimScene)
        self._scene = self.cell.scene
        self._ids: list[str] = []

    def lay_out(self, blocks: list[Block], rng: np.random.Generator) -> None:
        """Put the arm at home with an empty gripper, and the blocks on the table, under a random light."""
        self._scene.recover()
        self.cell.executor.forget_table()
        self._scene.reset(SceneRequest("stack", 1, 0))
        self.cell.park()
        self._scene.rng, self._scene.light = rng, Light.sample(self.world.settings.sim.light_spread, rng)
        self.world.load(blocks)
        self._scene.settle()
        self._start_m = self.world.block_positions_m

    def lay_out_scene(self, name: str, rng: np.random.Generator) -> None:
        """Lay out one of SCENES, with each object at a random yaw and shifted a little."""
        self._ids = list(SCENES[name])
        places_m = np.array([each[1:] for each in SCENES[name].values()]) + rng.uniform(
            -_JITTER_M, _JITTER_M, (len(self._ids), 2)
        )
        blocks = [on_table(each[0], self.world.settings.workspace) for each in SCENES[name].values()]
        self.lay_out(
            [
                moved([block], x_m, y_m, rng.uniform(0, math.tau))[0]
                for block, (x_m, y_m) in zip(blocks, places_m, strict=True)
            ],
            rng,
        )

    def show(self, named: NamedObjects, name: str, block: Block, rng: np.random.Generator) -> NamedObjects:
        """Put one object alone near the table's middle, and return the named objects with it added, if it is seen."""
        workspace = self.world.settings.workspace
        x_m, y_m = workspace.centre_m + rng.uniform(-0.05, 0.05, 2)
        self.lay_out(moved([on_table(block, workspace)], x_m, y_m, rng.uniform(0, math.tau)), rng)
        surface = surface_of(self.cell.observe())
        masks = separate_objects(surface)
        return named.with_view(name, Template(surface, max(masks, key=np.count_nonzero))) if masks else named

    def displaced(self) -> set[int]:
        """Return the indices of the objects that are no longer where they were laid out."""
        return set(
            np.flatnonzero(np.linalg.norm(self.world.block_positions_m - self._start_m, axis=1) > _UNMOVED_M).tolist()
        )

    def is_held(self, index: int) -> bool:
        """Return whether the gripper holds this object."""
        tool_m = self.world.kinematics.tool_pose(self.world.joints_rad)[:3]
        return self.cell.executor.holding and math.dist(self.world.block_positions_m[index], tool_m) < 0.12

    def subjects(self, facts: list[str]) -> set[int]:
        """Return the indices of the objects that may be moved to make these facts true."""
        return {
            self._ids.index(word) for fact in facts for word in fact.split()[: -1 if fact.endswith("stacked") else 1]
        }

    def holds(self, fact: str) -> bool:
        """Return whether a fact of commands.yaml, such as "red on green", is true."""
        words, world = fact.split(), self.world
        blocks = {
            name: replace(block, position_m=position_m, rotation=Rotation.from_matrix(rotation))
            for name, block, position_m, rotation in zip(
                self._ids, world.blocks, world.block_positions_m, world.block_rotations, strict=True
            )
        }
        if words[-1] == "stacked":
            order = sorted(words[:-1], key=lambda name: blocks[name].position_m[2])
            return all(self.holds(f"{upper} on {lower}") for lower, upper in itertools.pairwise(order))
        if words[-1] == "held":
            return self.is_held(self._ids.index(words[0]))
        a = blocks[words[0]]
        if words[-1] == "removed":
            return self._ids.index(words[0]) in self._scene.delivered and not self.is_held(self._ids.index(words[0]))
        b = blocks[words[2]]
        offset_m = complex(*(a.position_m - b.position_m)[:2])
        bottom_m = _z_range_m(a)[0]
        if words[1] == "on":
            return (
                not is_clear(a.position_m[None, :2], [footprint_m(b)], 0.001)
                and abs(bottom_m - _z_range_m(b)[1]) < 0.006
            )
        if words[1] == "in":
            return abs(offset_m) < 0.07 and 0 < bottom_m - world.settings.workspace.z_min_m + 0.01 < 0.08
        beside = (
            not is_clear(footprint_m(a), [footprint_m(b)], _BESIDE_GAP_M)
            and bottom_m < world.settings.workspace.z_min_m + 0.005
        )
        return beside and (words[1] == "next_to" or abs(cmath.phase(offset_m / _SIDES[words[1]])) < _SIDE_ANGLE_RAD)


def _z_range_m(block: Block) -> tuple[float, float]:
    if block.shape[0].kind == "sphere":
        radius_m = block.shape[0].dimensions_m[0]
        return block.position_m[2] - radius_m, block.position_m[2] + radius_m
    z_m = points_m(block)[:, 2]
    return float(z_m.min()), float(z_m.max())
