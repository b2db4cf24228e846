"""A gripper without an arm, which tries many grasps on one settled heap to label them for pretraining."""

import math

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.robots.gripper import GripperShape
from ros_rl.sim.model import DAMPING_S, FLOATING_AXES, STEP_S, build_model
from ros_rl.sim.suction_cup import SuctionCup
from ros_rl.sim.world import FINGER_SPEED_M_S, World

_PARKED = np.array([0.0, 0.0, 2.0, 0.0])
_ROBOT_DOFS = FLOATING_AXES + 2  # With the two fingers.
_CHUNK_STEPS = 3  # The servo commands and the checks are updated this often.
_CHUNK_S = _CHUNK_STEPS * STEP_S
_APPROACH_M = 0.03
_APPROACH_S = 0.35
_LIFT_M = 0.13
_LIFT_S = 0.55  # The peak acceleration is then 2.1 m/s², about the arm's limit.
_SHAKE_M = 0.012
_SHAKE_S = 0.17
_STALL_CHUNKS = 5
_STALL_TRAVEL_M = 0.0003
_EMPTY_GAP_M = 0.0005


class FloatingGripper:
    """A copy of a world's objects, tote and gripper. Objects are held by friction alone, as on the arm."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._shape = GripperShape.of(world.settings.gripper)
        self._force_limit_n = world.settings.safety.force_limit_n or math.inf
        self._model = build_model(world.settings, [*world.blocks, *world.fixtures], world.friction, floating=True)
        self._data, self._settled = mujoco.MjData(self._model), mujoco.MjData(self._model)
        self._palm = self._model.body("palm").id
        self._cup = SuctionCup(self._model, self._data, world.settings.gripper) if self._shape.suction else None
        self.copy_heap()

    def copy_heap(self) -> None:
        """Take the objects' present poses from the world. Each grasp starts from them."""
        data, object_qpos = self._data, 7 * len(self._world.blocks)
        mujoco.mj_resetData(self._model, data)
        data.qpos[-object_qpos:] = self._world.data.qpos[-object_qpos:]
        self._teleport(_PARKED, self._shape.open_gap_m)
        mujoco.mj_step(self._model, data, 25)  # Resting objects go to sleep, and then cost nothing.
        mujoco.mj_copyData(self._settled, self._model, data)

    def try_grasp(self, tool: Array, opening_m: float) -> bool:
        """Return whether a top-down grasp at (x, y, z, yaw) lifts exactly one object, and keeps it through a shake.

        It fails if the palm touches anything on the way down, or the force on the gripper passes the force limit.
        """
        if self._cup:
            self._cup.switch(False)
        mujoco.mj_copyData(self._data, self._model, self._settled)
        self._teleport(tool, opening_m)
        if self._touched_bodies(self._palm, self._palm + 2):  # Only then does the descent change anything.
            mujoco.mj_copyData(self._data, self._model, self._settled)
            self._teleport(tool + np.array([0, 0, _APPROACH_M, 0]), opening_m)
            if not self._move(np.array([0, 0, -_APPROACH_M, 0]), _APPROACH_S):
                return False
        if self._touched_bodies(self._palm, self._palm):
            return False
        self._close()
        heights_m = self._heights_m()
        shake = np.array([-math.sin(tool[3]), math.cos(tool[3]), 0, 0]) * _SHAKE_M
        for offset, duration_s in ((np.array([0, 0, _LIFT_M, 0]), _LIFT_S), (shake, _SHAKE_S), (-shake, _SHAKE_S)):
            if not self._move(offset, duration_s):
                return False
        return int(np.count_nonzero(self._heights_m() - heights_m > _LIFT_M / 2)) == 1

    def _heights_m(self) -> Array:
        return np.array(self._data.qpos[_ROBOT_DOFS + 2 :: 7])

    def _gap_m(self) -> float:
        if self._cup:
            return self._cup.gap_m
        return float(self._data.qpos[FLOATING_AXES] + self._data.qpos[FLOATING_AXES + 1])

    def _teleport(self, tool: Array, gap_m: float) -> None:
        self._data.qpos[:_ROBOT_DOFS] = [*tool, gap_m / 2, gap_m / 2]
        self._data.ctrl[:] = [*tool, gap_m]
        mujoco.mj_fwdPosition(self._model, self._data)

    def _touched_bodies(self, first: int, last: int) -> bool:
        """Return whether any of the bodies with these ids is in contact."""
        bodies = self._model.geom_bodyid[self._data.contact.geom]
        return bool(((bodies >= first) & (bodies <= last)).any())

    def _close(self) -> None:
        """Close the fingers until they stall, and then grip with the full force; or switch the vacuum on."""
        if self._cup:
            self._cup.switch(True)
            return
        control, gaps_m = self._data.ctrl, [self._gap_m()]
        while len(gaps_m) <= _STALL_CHUNKS or gaps_m[-1 - _STALL_CHUNKS] - gaps_m[-1] > _STALL_TRAVEL_M:
            control[-1] = max(control[-1] - FINGER_SPEED_M_S * _CHUNK_S, self._world.grip_set_point_m)
            mujoco.mj_step(self._model, self._data, _CHUNK_STEPS)
            gaps_m.append(self._gap_m())
        control[-1] = self._world.grip_set_point_m

    def _move(self, offset: Array, duration_s: float) -> bool:
        """Move from rest to rest. Return False as soon as the force is over the limit or the fingers are empty."""
        data, chunks = self._data, round(duration_s / _CHUNK_S)
        phases_rad = np.linspace(0, math.pi, chunks + 1)[1:]
        fractions = (1 - np.cos(phases_rad) + DAMPING_S * math.pi / duration_s * np.sin(phases_rad)) / 2
        for set_point in data.ctrl[:-1] + fractions[:, None] * offset:
            data.ctrl[:-1] = set_point
            mujoco.mj_step(self._model, data, _CHUNK_STEPS)
            if self._cup:
                self._cup.update()
            force_n = math.hypot(*data.qfrc_constraint[:3])
            if force_n > self._force_limit_n or self._gap_m() < self._shape.closed_gap_m + _EMPTY_GAP_M:
                return False
        return True
