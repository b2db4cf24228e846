"""Labels grasps in simulation: random workcells and heaps, on each of which a floating gripper tries many grasps."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ros_rl.affordance.grasps.network import GraspNetwork
from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, YAW
from ros_rl.affordance.grasps.ranking import GraspRanker
from ros_rl.affordance.grasps.sampler import perturb
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import SceneRequest
from ros_rl.core.settings import Settings
from ros_rl.core.tote import STANDARD_HEIGHT_M
from ros_rl.execution.observation import observe
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.floating_gripper import FloatingGripper
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World

_GRASPS_PER_VIEW = 20
_VIEWS_PER_HEAP = 3  # Between two views, a third of the objects are taken away.
_SAME_PLACE_M = 0.03  # The grasps of one view are spread over its objects: each demotes those this near to it.
_FIRST_SEED = 10**9  # Far from those of any training or evaluation run.
_POSITION_ERROR_M = 0.0012  # Between the chosen and the executed grasp, on each horizontal axis.


@dataclass(frozen=True, eq=False)
class LabelledView:
    """One heightmap, the settings that differ from the defaults, and whether each grasp on it succeeded."""

    changes: dict[str, object]
    height_m: Array
    grasps: Array
    successes: Array

    @property
    def settings(self) -> Settings:
        """The settings of the workcell that made it."""
        return Settings().updated(self.changes)

    def heightmap(self, settings: Settings) -> Heightmap:
        """Return the heightmap, without colour."""
        return Heightmap(
            settings.workspace, self.height_m.astype(np.float32), np.zeros((*self.height_m.shape, 3), "u1")
        )


def label_heap(number: int, network: GraspNetwork | None, suction: bool = False) -> list[LabelledView]:
    """Make the heap with this number, and try grasps on it: half of them those that the network, if any, likes best."""
    rng = np.random.default_rng([_FIRST_SEED, number])
    changes = _with_suction(_random_workcell(rng), rng) if suction else _random_workcell(rng)
    settings = Settings().updated(changes)
    world = World(settings)
    scene = SimScene(world)
    packing = "" if settings.sim.objects else str(rng.choice(["", "", "tight", "sealed"]))
    count = int(rng.integers(6, 15 if settings.sim.objects else 22))
    try:
        scene.reset(SceneRequest("clear", count, _FIRST_SEED + number, number, packing))
    except RosRlError:  # Balls on an open table may never stay.
        return []
    camera, gripper, views = SimCamera(world, scene), FloatingGripper(world), []
    for removed in np.array_split(rng.permutation(len(world.blocks)), _VIEWS_PER_HEAP):
        heightmap = observe({"camera": camera.capture()}, settings).heightmap
        grasps = _choose_grasps(GraspRanker(heightmap, settings, network), rng)
        tools = grasps[:, [0, 1, TIP_Z, YAW]] + rng.normal(0, _POSITION_ERROR_M, (len(grasps), 4)) * (1, 1, 0, 0)
        successes = [gripper.try_grasp(*each) for each in zip(tools, grasps[:, OPENING].tolist(), strict=True)]
        views.append(LabelledView(changes, heightmap.height_m.astype(np.float16), grasps, np.array(successes, bool)))
        if len(views) < _VIEWS_PER_HEAP:
            for index in removed.tolist():
                world.teleport_block(index, (0.3 * index, 20.0, settings.workspace.z_min_m - 0.4))
            scene.settle()
            gripper.copy_heap()
    return views


def write_views(path: Path, views: list[LabelledView]) -> None:
    """Write views to a file, whole or not at all."""
    arrays: dict[str, Array] = {"changes": np.array([json.dumps(each.changes) for each in views])}
    for index, view in enumerate(views):
        arrays |= {f"{name}{index}": getattr(view, name) for name in ("height_m", "grasps", "successes")}
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
    write_atomically(path, file.getvalue())


def read_views(path: Path) -> Iterator[LabelledView]:
    """Yield the views of a file that `write_views` wrote."""
    with np.load(path) as arrays:
        for index, changes in enumerate(arrays["changes"]):
            layers = (arrays[f"{name}{index}"] for name in ("height_m", "grasps", "successes"))
            yield LabelledView(json.loads(changes), *layers)


def _random_workcell(rng: np.random.Generator) -> dict[str, object]:
    """Return settings for domain randomisation: the objects, the tote, the gripper, the camera and its calibration."""
    objects = ["generated", "generated\ngenerated:thin", ""][rng.choice(3, p=[0.72, 0.1, 0.18])]
    changes: dict[str, object] = {
        "task.name": "clear",
        "sim.objects": objects,
        "sim.friction_spread": 0.3,
        "sim.size_spread": 0.1,
        "sim.sensor": "realistic" if rng.random() < 0.45 else "simple",
        "sim.noise_spread": 0.3,
        "sim.camera_tilt_deg": rng.uniform(30, 40) if rng.random() < 0.6 else rng.uniform(0, 45),
        "sim.camera_distance_m": rng.uniform(0.75, 0.95),
        "sim.camera_spread_m": 0.05,
        "gripper.model": str(rng.choice(["robotiq", "rg2", "baxter"], p=[0.8, 0.08, 0.12])),
    }
    if objects and rng.random() < 0.85:
        changes["tote.height_m"] = STANDARD_HEIGHT_M if rng.random() < 0.6 else rng.uniform(0.04, 0.12)
    if rng.random() < 0.3:
        changes |= {"sim.pose_error_m": rng.uniform(0, 0.003), "sim.pose_error_deg": rng.uniform(0, 0.2)}
    if changes["gripper.model"] == "baxter":
        changes["gripper.force_n"] = 30.0
    elif rng.random() < 0.25:
        changes["gripper.finger_thickness_m"] = rng.uniform(0.005, 0.012)
        changes["gripper.finger_width_m"] = rng.uniform(0.012, 0.03)
        changes["gripper.finger_length_m"] = rng.uniform(0.05, 0.11)
    return changes


def _with_suction(changes: dict[str, object], rng: np.random.Generator) -> dict[str, object]:
    """Return the same workcell with a suction cup. Its holding force follows from its area, at 45 to 70 kPa."""
    diameter_m = 0.03 if rng.random() < 0.6 else rng.uniform(0.02, 0.05)
    cup = {"gripper.cup_diameter_m": diameter_m, "gripper.force_n": rng.uniform(45e3, 70e3) * np.pi * diameter_m**2 / 4}
    kept = {name: value for name, value in changes.items() if not name.startswith("gripper.")}
    return kept | cup | {"gripper.model": "suction", "sim.objects": changes["sim.objects"] or "generated"}


def _choose_grasps(ranker: GraspRanker, rng: np.random.Generator) -> Array:
    """Return the best grasps of several places, some variations of them, and some grasps at random."""
    grasps, scores = ranker.search(rng)
    if not len(grasps):
        return grasps
    chosen = []
    for _ in range(min(_GRASPS_PER_VIEW // 2, len(grasps))):
        chosen.append(best := int(scores.argmax()))
        scores = scores - 0.25 * (np.linalg.norm(grasps[:, :2] - grasps[best, :2], axis=1) < _SAME_PLACE_M)
        scores[best] = -np.inf
    others = rng.permutation(np.flatnonzero(np.isfinite(scores)))[: _GRASPS_PER_VIEW * 3 // 10]
    variations = perturb(grasps[chosen], _GRASPS_PER_VIEW // 5, ranker.space, rng)
    return np.vstack([grasps[chosen], variations, grasps[others]])
