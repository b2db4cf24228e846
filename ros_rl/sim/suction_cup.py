"""A simulated suction cup, whose seal depends on the surface's flatness and tilt, and breaks under load.

The seal and the wrench limits follow the idea of Dex-Net 3.0's compliant contact model (Mahler et al., 2018). The
bellows are no body: they conform to what is within their stroke, without moving it. While the cup seals, three soft
constraints on its lip carry the object, and their forces are compared with what the vacuum can hold.
"""

import math

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.robot_settings import GripperSettings
from ros_rl.robots.gripper import CUP_STROKE_M, VACUUM_LEAKING_M, VACUUM_OFF_M, VACUUM_SEALED_M

LIP_ANCHORS = 3
_LIP_RAD = np.linspace(0, math.tau, 4 * LIP_ANCHORS, endpoint=False)
_LIP = np.column_stack([np.cos(_LIP_RAD), np.sin(_LIP_RAD), np.zeros_like(_LIP_RAD)])
_MAX_TILT_RAD = math.radians(30)
_MAX_WARP = 0.13  # How far the lip bends out of its plane, over the cup's radius.
_PEEL_LEVER = 0.7  # The cup peels off about a point this many radii from its centre.
_LIP_FRICTION = 0.5
_BELOW_TOOL_M = 0.0002  # Rays start here, so that they miss the tool itself.


class SuctionCup:
    """The vacuum of a model that `build_model` made for a suction gripper. It starts switched off."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, settings: GripperSettings) -> None:
        self._model = model
        self._data = data
        self._radius_m = settings.cup_diameter_m / 2
        self._holding_n = settings.force_n
        self._tool = model.body("palm").id
        self._anchors = np.zeros(0, int)  # The active constraints.
        self._on = self._sealed = False
        self._broken = False  # What has been torn off does not seal again.

    @property
    def gap_m(self) -> float:
        """The state of the vacuum, as the gap that stands for it."""
        return VACUUM_OFF_M if not self._on else VACUUM_SEALED_M if self._sealed else VACUUM_LEAKING_M

    @property
    def body(self) -> int:
        """MuJoCo's id of the object that it carries, or 0."""
        return int(self._model.eq_obj1id[self._anchors[0]]) if len(self._anchors) else 0

    def switch(self, on: bool) -> None:
        """Switch the vacuum on or off."""
        if on != self._on:
            self._release()
            self._on, self._broken = on, False
            self.update()

    def update(self) -> None:
        """Form the seal, or break it. Call this every few steps of the physics."""
        if len(self._anchors) and self._is_overloaded():
            self._release()
            self._broken = True
        elif self._on and not (len(self._anchors) or self._broken):
            self._seal()

    def _release(self) -> None:
        self._data.eq_active[self._anchors] = False
        self._anchors, self._sealed = np.zeros(0, int), False

    def _seal(self) -> None:
        model, data = self._model, self._data
        axes, geom = data.xmat[self._tool].reshape(3, 3), np.zeros(1, np.int32)
        down = axes[:, 2].copy()
        starts_m = data.xpos[self._tool] + self._radius_m * _LIP @ axes.T + _BELOW_TOOL_M * down
        hits = [(mujoco.mj_ray(model, data, start_m, down, None, True, -1, geom), int(geom[0])) for start_m in starts_m]
        depths_m, bodies = np.array([depth_m for depth_m, _ in hits]), {model.geom_bodyid[each] for _, each in hits}
        slopes_m = 2 * depths_m @ _LIP / len(_LIP)
        warp_m = np.ptp(depths_m - _LIP @ slopes_m) / 2
        self._sealed = bool(
            len(bodies) == 1
            and depths_m.min() >= 0
            and depths_m.mean() < CUP_STROKE_M
            and math.atan2(np.linalg.norm(slopes_m), self._radius_m) < _MAX_TILT_RAD
            and warp_m < _MAX_WARP * self._radius_m
        )
        if self._sealed:  # The table and a fixture have no constraints, so the seal ends as the cup rises.
            body = bodies.pop()
            self._anchors = np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_CONNECT) & (model.eq_obj1id == body))
            points_m = (starts_m + np.outer(depths_m, down))[:: len(_LIP) // LIP_ANCHORS]
            for anchor, point_m in zip(self._anchors, points_m, strict=False):
                model.eq_data[anchor, :6] = [*self._in_body_m(point_m, body), *self._in_body_m(point_m, self._tool)]
            data.eq_active[self._anchors] = True

    def _is_overloaded(self) -> bool:
        """Return whether the lip's forces pull, peel or slide the object off the cup."""
        data = self._data
        rows = (data.efc_type == mujoco.mjtConstraint.mjCNSTR_EQUALITY) & np.isin(data.efc_id, self._anchors)
        if not rows.any():
            return False
        forces_n = data.efc_force[rows].reshape(-1, 3) @ data.xmat[self._tool].reshape(3, 3)
        levers_m = self._model.eq_data[self._anchors, 3:6]
        force_n, moment_nm = forces_n.sum(axis=0), np.cross(levers_m - levers_m.mean(axis=0), forces_n).sum(axis=0)
        pressing_n = self._holding_n + force_n[2]  # The tool's z points at the object.
        peeling_n = math.hypot(*moment_nm[:2]) / (_PEEL_LEVER * self._radius_m)
        sliding_n = (math.hypot(*force_n[:2]) + abs(moment_nm[2]) / self._radius_m) / _LIP_FRICTION
        return bool(max(peeling_n, sliding_n) > pressing_n)

    def _in_body_m(self, point_m: Array, body: int) -> Array:
        return np.asarray((point_m - self._data.xpos[body]) @ self._data.xmat[body].reshape(3, 3))
