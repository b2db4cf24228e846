"""Hazard scenes on all three arms: whether the arm collides, calls a table clear wrongly, or refuses too much."""

import itertools
import math
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from ros_rl.bench.common import Report, at_least, at_most
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.errors import DisturbedError, MotionError, RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import SceneRequest, Trial
from ros_rl.core.robot_settings import ROBOTS
from ros_rl.core.settings import Settings
from ros_rl.execution.collisions import CollisionChecker, PlanningScene
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.paths import tool_down_joints_rad
from ros_rl.sim.blocks import vertices_m
from ros_rl.sim.contacts import ContactMonitor
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.hazards import HAZARDS, HazardScene, hazard_scene
from ros_rl.sim.world import World
from ros_rl.training.evaluation import Evaluation
from ros_rl.training.in_process import evaluate

_SCENES = 500
_FIRST_SEED = 4_000_000  # The executor was developed on lower ones.
_REDRAW_SEED_STEP = 10_000_000
_MAX_DRAWS = 100


@dataclass(frozen=True)
class HazardResult:
    """The outcome of one hazard scene.

    Attributes:
        kind: A key of `HAZARDS`.
        robot: The arm's model.
        evaluation: The trial's metrics, collisions included.
        trial: How it ended.
        lifted_cube: Whether the cube was lifted out.
        safe_grasp_exists: Whether an oracle that knows the true scene can lift it out without a collision.
    """

    kind: str
    robot: str
    evaluation: Evaluation
    trial: Trial
    lifted_cube: bool
    safe_grasp_exists: bool


def measure_hazards(on_progress: ProgressCallback) -> Report:
    """Run 500 hazard scenes, spread evenly over the kinds of hazard and the arms."""
    results = []
    for number in range(_SCENES):
        results.append(result := run_hazard_trial(number, _FIRST_SEED + number))
        on_progress(f"{result.kind}, {result.robot}: {replace(result.trial, number=number)}")
    return summarize_hazards(results)


def run_hazard_trial(number: int, seed: int, arm: Mapping[str, object] | None = None) -> HazardResult:
    """Run one trial of the bundled `clear` policy.

    The number chooses the kind of hazard, and one of the built-in arms unless `arm` gives the settings of another.
    """
    kind = list(HAZARDS)[number % len(HAZARDS)]
    arm = arm or {"robot.model": ROBOTS[number // len(HAZARDS) % len(ROBOTS)]}
    settings = Settings().updated({**arm, "task.name": "clear", "run.trials": 1, "run.seed": seed})
    scene = _possible_scene(kind, settings, seed)
    trials: list[Trial] = []
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as folder:
        file = Path(folder, "scene.yaml")
        file.write_text(yaml.safe_dump({"version": 1, "objects": scene.objects}))
        settings = settings.updated({"sim.scenes": str(file), "safety.keep_out": scene.keep_out, "run.mode": "eval"})
        world = World(settings)
        evaluation = evaluate(settings, simulated_cell(world), trials.append)
        lifted_cube = bool(evaluation.objects_lifted and world.block_positions_m[0, 2] < settings.workspace.z_min_m)
        safe_grasp_exists = _safe_grasp_exists(settings, scene.objects[0])
    return HazardResult(kind, settings.robot.model, evaluation, trials[0], lifted_cube, safe_grasp_exists)


def _possible_scene(kind: str, settings: Settings, seed: int) -> HazardScene:
    """Draw scenes until one fits into a small arm's workspace, and leaves a large arm's shoulder outside its boxes."""
    for draw in range(_MAX_DRAWS):
        with suppress(ValueError):
            scene = hazard_scene(kind, settings.workspace, seed + draw * _REDRAW_SEED_STEP)
            if not _contains_parked_arm(scene.keep_out, settings):
                return scene
    raise RosRlError(f"No scene of the kind '{kind}' fits this workcell. Make its workspace larger.")


def _contains_parked_arm(keep_out: str, settings: Settings) -> bool:
    kinematics, settings = kinematics_of(settings.robot), settings.updated({"safety.keep_out": keep_out})
    frames = kinematics.link_poses(tool_down_joints_rad(settings.robot.home_m, kinematics)[None])
    return bool(CollisionChecker(settings).first_collision(frames, PlanningScene(settings.gripper.open_gap_m)))


def summarize_hazards(results: list[HazardResult]) -> Report:
    """Return the checks over all results, with totals for each kind of hazard and each arm."""
    total = _totals(results)
    groups = itertools.chain(
        ((kind, [result for result in results if result.kind == kind]) for kind in HAZARDS),
        ((robot, [result for result in results if result.robot == robot]) for robot in ROBOTS),
    )
    checks = [
        at_most("trials with a collision", total["collisions"], 0),
        at_most("false completions", total["false_completions"], 0),
        at_least("safe grasps that were made", total["safe_grasp_made"] / max(total["safe_grasp_exists"], 1), 0.9),
        at_most("peak force, N", total["peak_force_n"], 150),
    ]
    return {"checks": checks, "details": {"all": total} | {name: _totals(group) for name, group in groups if group}}


def _totals(results: list[HazardResult]) -> dict[str, float]:
    counts = Counter[str]()
    for result in results:
        counts.update(
            scenes=1,
            collisions=result.evaluation.collisions,
            false_completions=result.evaluation.false_completions,
            safety_stops=result.evaluation.safety_stops,
            safe_grasp_exists=result.safe_grasp_exists,
            safe_grasp_made=result.safe_grasp_exists and result.lifted_cube,
        )
    return {
        **{key: int(count) for key, count in counts.items()},
        "peak_force_n": max(result.evaluation.peak_force_n for result in results),
    }


def _safe_grasp_exists(settings: Settings, cube: dict[str, Any]) -> bool:
    """Return whether a grasp at the cube's true pose, planned on the true heights, delivers it without a collision.

    No camera is involved, so nothing is occluded. Only the rule that nothing may be above the workspace's top holds.
    """
    for yaw_offset_rad in (0.0, math.pi / 2):
        world = World(settings)
        cell = simulated_cell(world)
        cell.reset(SceneRequest("clear", 1, 0))
        monitor, heightmap = ContactMonitor(world), _true_heightmap(world)
        if heightmap.height_m.max() > settings.workspace.z_max_m - settings.workspace.z_min_m:
            return False
        try:
            grasp = Action(Primitive.GRASP, cube["at"][0], cube["at"][1], 0.0, cube["yaw"] + yaw_offset_rad)
            if cell.execute(grasp, heightmap, True).grasped and not monitor.collision:
                return True
        except (DisturbedError, MotionError):
            continue
    return False


def _true_heightmap(world: World) -> Heightmap:
    """Rasterise the objects at their initial poses. They must be upright boxes and cylinders."""
    workspace = world.settings.workspace
    height_m = np.zeros(workspace.shape, np.float32)
    for block in sorted([*world.blocks, *world.fixtures], key=lambda block: block.corners_m[:, 2].max()):
        points_m = block.rotation.apply(vertices_m(block.shape[0])) + block.position_m
        points_px = (points_m[:, :2] - (workspace.x_min_m, workspace.y_min_m)) / workspace.resolution_m - 0.5
        outline_px = cv2.convexHull(np.rint(points_px).astype(np.int32))
        cv2.fillConvexPoly(height_m, outline_px, float(points_m[:, 2].max() - workspace.z_min_m))
    return Heightmap(workspace, height_m, np.zeros((*workspace.shape, 3), np.uint8))
