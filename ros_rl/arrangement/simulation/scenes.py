"""Lays out a simulated trial of `arrange`: it builds the goal, takes its picture, and scatters its objects."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.arrangement.goals import check_goal
from ros_rl.arrangement.segmentation import HEIGHT_TOLERANCE_M
from ros_rl.arrangement.simulation.generated import generate_goal, resting_objects
from ros_rl.arrangement.simulation.geometry import footprint_m, on_table, points_m, scattered
from ros_rl.arrangement.simulation.ground_truth import UNSPECIFIED_RGB, count_in_place, shows
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import GENERATED_GOALS
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.perception.fusion import fuse
from ros_rl.sim import layouts
from ros_rl.sim.blocks import Block
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.object_sets import ObjectSet
from ros_rl.sim.scene_files import SceneFile, read_yaml_scene
from ros_rl.sim.scenes import SimScene
from ros_rl.store.heightmap_file import read_background

_GAP_M = 0.006  # The least between two scattered objects.
_MARGIN_M = 0.015  # Likewise, from the workspace's sides.
_MIN_AREA_M2 = 0.99e-4
_MAX_SETTLING_M = 0.01


class ArrangementScenes:
    """The scenes of `arrange`, as a `FeatureScene` of the simulator.

    With `files`, the trials start from those. Otherwise the goal's own objects are scattered, each on the face on which
    it rests in the goal, while its fixtures and obstacles stay.

    Attributes:
        goal: The picture of this trial's goal; None if `task.goal` is a heightmap file.
        blocks: The objects at the trial's start.
    """

    def __init__(self, scene: SimScene, files: Sequence[SceneFile], objects: ObjectSet | None) -> None:
        self._scene = scene
        self._settings = settings = scene.world.settings
        self._files = files
        self._generated = ObjectSet(("generated",), settings.gripper)
        self._objects = objects or self._generated
        self._cameras = {each.key: SimCamera(scene.world, scene, each) for each in settings.cameras}
        self._background = read_background(settings)
        self._written: list[Block] = []
        if not settings.task.goal:
            raise RosRlError("The task 'arrange' needs a goal. Give --goal FILE, or goal:=FILE to a launch file.")
        if settings.task.goal in GENERATED_GOALS and files:
            raise RosRlError("A generated goal brings its own objects. Leave --scene out, or give a file as the goal.")
        if not (settings.task.goal_is_simulated or files):
            raise RosRlError(
                f"The heightmap '{settings.task.goal}' does not tell the simulator which objects to lay out. Add "
                "--scene FILE, or give a scene file as the goal."
            )
        if settings.task.goal_is_simulated and settings.task.goal not in GENERATED_GOALS:
            self._written = read_yaml_scene(expand_home(settings.task.goal), settings.workspace, [UNSPECIFIED_RGB])
        for number, block in enumerate(self._written, 1):
            area_m2, height_m = cv2.contourArea(footprint_m(block)), np.ptp(points_m(block)[:, 2])
            if not block.obstacle and (area_m2 < _MIN_AREA_M2 or height_m < HEIGHT_TOLERANCE_M):
                raise RosRlError(
                    f"Object {number} of the goal '{settings.task.goal}' is too small for the camera. Give it 1 cm² "
                    "as seen from above and a height of 4 mm, or leave it out."
                )
        self.goal: Heightmap | None = None
        self.blocks: list[Block] = []
        self._wanted: list[Block] = []
        self._colored: list[bool] = []  # For each wanted object, whether the picture tells its colour.
        self._to_move = 0

    def lay_out(self, request: SceneRequest, scale: float) -> list[Block]:
        """Take the goal's picture, and return the objects with which the trial starts."""
        settings, rng = self._settings, self._scene.rng
        workspace, standing = settings.workspace, []
        if settings.task.goal_is_simulated:
            built = self._written or generate_goal(settings.task.goal.partition(":")[2], settings, self._objects, rng)
            standing = [each for each in self._photograph(built) if each.obstacle]
        if self._files:
            file = self._files[request.trial % len(self._files)]
            self.blocks = file.blocks if file.exact else layouts.randomly_placed(file.blocks, scale, workspace, rng)
            return self.blocks
        spare_colors = itertools.cycle(
            [rgb for rgb in COLORS.values() if all(rgb != each.rgb for each in self._wanted)] or COLORS.values()
        )
        loose = [
            replace(each, rgb=next(spare_colors)) if each.rgb == UNSPECIFIED_RGB else each for each in self._wanted
        ]
        distractors = resting_objects(settings.sim.distractors, self._generated, settings, rng)
        loose += [replace(each, obstacle=True) for each in distractors]
        groups = [[on_table(each, workspace)] for each in loose]
        self.blocks = scattered(groups, standing, _GAP_M, _MARGIN_M, workspace, rng) + standing
        return self.blocks

    def start(self) -> None:
        """Count the objects that have to be moved."""
        self._to_move = len(self._wanted) - self._count_in_place()

    def watch(self) -> None:
        """Do nothing: only the arm moves these objects."""

    def ground_truth(self) -> Verdict:
        """Return whether every object of the goal has one in its place."""
        completed = self._count_in_place() == len(self._wanted)
        return Verdict(completed, self._to_move * completed)

    def _count_in_place(self) -> int:
        return count_in_place(self._wanted, self._as_they_lie(), self._colored) if self._wanted else 0

    def _photograph(self, built: list[Block]) -> list[Block]:
        """Let the goal settle, keep its picture and its objects' poses, and return all objects as they then lie."""
        world, settings = self._scene.world, self._settings
        world.load(built)
        self._scene.settle()
        settled, name = self._as_they_lie(), f"The goal '{settings.task.goal}'"
        moved_m = (
            np.linalg.norm(world.block_positions_m - [each.position_m for each in world.blocks], axis=1)
            if settled
            else []
        )
        if self._written and max(moved_m, default=0) > _MAX_SETTLING_M:
            raise RosRlError(f"{name} falls over. Put each object's centre over what supports it.")
        self._wanted = [each for each in settled if not each.obstacle]
        if not self._wanted:
            raise RosRlError(f"{name} has only fixtures and obstacles. Add an object that the arm is to move.")
        frames = {key: camera.capture() for key, camera in self._cameras.items()}
        self.goal = fuse(frames, settings, background=self._background).heightmap
        check_goal(self.goal, settings, name)
        self._colored = [settings.task.goal_color and shows(self.goal, each) for each in self._wanted]
        return settled + world.fixtures

    def _as_they_lie(self) -> list[Block]:
        world = self._scene.world
        if not world.blocks:
            return []
        return [
            replace(block, position_m=position_m, rotation=Rotation.from_matrix(rotation))
            for block, position_m, rotation in zip(
                world.blocks, world.block_positions_m, world.block_rotations, strict=True
            )
        ]
