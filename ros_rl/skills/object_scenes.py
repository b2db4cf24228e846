"""Simulator scenes for the skills on unknown objects: one object to pick or push, among others."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.arrangement.simulation.geometry import (
    footprint_m,
    is_clear,
    moved,
    on_table,
    resting,
    scattered,
    stable_rotation,
)
from ros_rl.arrangement.templates import bounding_rectangle
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.settings import GENERATED_OBJECTS
from ros_rl.sim.blocks import Block
from ros_rl.sim.object_sets import ObjectSet, read_object_set
from ros_rl.sim.world import World
from ros_rl.skills import tasks

_GAP_M = 0.03  # Between any two objects.
_MARGIN_M = 0.03  # From the workspace's sides.
_OTHERS = {tasks.PICK_OBJECT: 3, tasks.PUSH_OBJECT: 2}
_MOVE_RANGE_M = 0.03, 0.08
_MAX_TURN_RAD = math.radians(45)
_TRIGGER_RANGE_M = 0.03, 0.09  # Of the fingertips' height above the object's top, at which it is moved.
_MIN_PUSHED_HEIGHT_M = 0.01
_MIN_PUSHED_ASPECT = 1.3  # The angle of a rounder or squarer object is hard to define.
_MAX_TILT_RAD = math.radians(45)  # A pushed object may rock onto the next facet, but not tip over.
_DRAWS = 300
_CROWDED_DRAWS = 8  # Each draw whose other objects find no room takes a second.


class ObjectScene:
    """The scene of one trial of `pick-object` or `push-object`, which implements `sim.scenes.FeatureScene`.

    Attributes:
        blocks: The target, and then the others. They are drawn from `sim.objects`, or else generated.
    """

    def __init__(self, world: World, request: SceneRequest, edge_m: float, rng: np.random.Generator) -> None:
        """Draw the layout. `edge_m`, the size of a cube, is not used."""
        self._world = world
        self._workspace = world.settings.workspace
        self._task = request.task
        self._rng = rng
        goal = tasks.sample_goal_m(request.task, request.seed, self._workspace)
        assert goal is not None
        self._goal = goal
        self._trigger_m = rng.uniform(*_TRIGGER_RANGE_M)
        self._may_move = True
        self.blocks = self._lay_out(
            read_object_set(world.settings) or ObjectSet(GENERATED_OBJECTS[:1], world.settings.gripper)
        )
        self._top_z_m = float(self.blocks[0].corners_m[:, 2].max())

    def start(self) -> None:
        """Note how the target has settled, and which of its points the goal names."""
        self._first_rotation = self._world.block_rotations[0]
        position_m = self._world.block_positions_m[0]
        self._point_m = (np.append(self._goal[:2], position_m[2]) - position_m) @ self._first_rotation

    def watch(self) -> None:
        """Disturb a trial of `pick-object`: move the object to be picked as the fingers near it, once per approach."""
        world = self._world
        if self._task != tasks.PICK_OBJECT:
            return
        tool_m = world.kinematics.tool_pose(world.joints_rad)[:3]
        if self._workspace.margin_m(*tool_m[:2]) < -_MARGIN_M:
            self._may_move = True
        near = math.dist(tool_m[:2], world.block_positions_m[0, :2]) < 0.1
        if self._may_move and near and tool_m[2] < self._top_z_m + self._trigger_m:
            self._may_move = False
            self._trigger_m = self._rng.uniform(*_TRIGGER_RANGE_M)
            self._move_target()

    def ground_truth(self) -> Verdict:
        """Return whether the target alone is lifted, or lies at its goal pose."""
        world = self._world
        heights_m = world.block_positions_m[:, 2] - self._workspace.z_min_m
        if self._task == tasks.PICK_OBJECT:
            return Verdict(bool(heights_m[0] > tasks.RAISED_M >= heights_m[1:].max()))
        point_m = world.block_positions_m[0] + world.block_rotations[0] @ self._point_m
        turn = world.block_rotations[0] @ self._first_rotation.T
        yaw_rad = math.atan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])
        return Verdict(
            math.dist(point_m[:2], self._goal[2:4]) <= tasks.PUSH_TOLERANCE_M
            and abs(math.remainder(yaw_rad - self._goal[4], math.tau)) <= tasks.PUSH_TOLERANCE_RAD
            and bool(turn[2, 2] > math.cos(_MAX_TILT_RAD))
        )

    def _lay_out(self, objects: ObjectSet) -> list[Block]:
        rng, workspace, goal = self._rng, self._workspace, self._goal
        crowded, has_target = 0, False
        for _ in range(_DRAWS):
            (drawn,) = objects.draw(1, rng)
            target = resting(drawn, workspace, rng) if self._task == tasks.PICK_OBJECT else self._pushable(drawn)
            if target is None:
                continue
            yaw_rad, has_target = rng.uniform(0, math.tau), True
            taken = moved([target], goal[0], goal[1], yaw_rad)
            if self._task == tasks.PUSH_OBJECT:
                taken += moved([target], goal[2], goal[3], yaw_rad + goal[4])
            if all(self._is_inside(each) for each in taken):
                others = [[resting(each, workspace, rng)] for each in objects.draw(_OTHERS[self._task], rng)]
                try:
                    return [taken[0], *scattered(others, taken, _GAP_M, _MARGIN_M, workspace, rng)]
                except RosRlError:
                    if (crowded := crowded + 1) == _CROWDED_DRAWS:
                        break
        if not has_target:
            raise RosRlError(
                f"None of these objects can be pushed to an angle. Give one that lies without rolling, over "
                f"{1000 * _MIN_PUSHED_HEIGHT_M:g} mm high, and is then over {_MIN_PUSHED_ASPECT} times as long as wide."
            )
        raise RosRlError(f"No scene of '{self._task}' fits into the workspace with these objects. Give smaller ones.")

    def _pushable(self, block: Block) -> Block | None:
        """Return the object lying on a stable face, or None if it has no angle to push it to."""
        if not (rotation := stable_rotation(block.shape, self._rng)):
            return None
        block = on_table(replace(block, rotation=rotation), self._workspace)
        _, length_m, width_m = bounding_rectangle(footprint_m(block))
        height_m = np.ptp(block.corners_m[:, 2])
        return block if length_m > _MIN_PUSHED_ASPECT * width_m and _MIN_PUSHED_HEIGHT_M < height_m < length_m else None

    def _is_inside(self, block: Block) -> bool:
        return min(self._workspace.margin_m(*each) for each in footprint_m(block)) > _MARGIN_M

    def _move_target(self) -> None:
        """Shift and turn the target, to a place that is clear of the other objects."""
        world, rng = self._world, self._rng
        target, *others = (
            Block(each.shape, each.rgb, position_m, Rotation.from_matrix(rotation))
            for each, position_m, rotation in zip(
                world.blocks, world.block_positions_m, world.block_rotations, strict=True
            )
        )
        centred = moved([target], -target.position_m[0], -target.position_m[1], 0.0)
        for _ in range(_DRAWS):
            shift_m = rng.uniform(*_MOVE_RANGE_M) * np.exp(1j * rng.uniform(0, math.tau))
            x_m, y_m = np.add(target.position_m[:2], (shift_m.real, shift_m.imag))
            (candidate,) = moved(centred, x_m, y_m, rng.uniform(-_MAX_TURN_RAD, _MAX_TURN_RAD))
            if self._is_inside(candidate) and is_clear(footprint_m(candidate), map(footprint_m, others), _GAP_M):
                world.teleport_block(0, candidate.position_m.tolist(), candidate.rotation)
                return
