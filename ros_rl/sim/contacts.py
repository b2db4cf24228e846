"""Judging a trial's motions by MuJoCo's contacts. It shares no code with the executor's checks."""

import math

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.sim.world import World

_LIFT_RADIUS_M = 0.015  # from where the last guarded move ended; it covers the backing off after a contact
_REGULAR_STEPS = 3  # between checks of a steady force and of the keep-out boxes; nothing moves over 6 mm in them
_IMPACT_STEPS = 5  # after a contact begins or ends, the force is read at every step for this many
_LINK, _FINGER = 1, 2


class ContactMonitor:
    """Finds collisions and the peak force on the tool, at every step of the physics.

    A collision is a link or the palm touching anything; the fingers or a held object touching anything but each other
    outside a force-guarded move, working the fingers and lifting straight up; or any of them in a keep-out box.

    Attributes:
        collision: The first one since `begin`, in words; empty if there was none.
        peak_force_n: The largest sum of the contact forces on the gripper since `begin`.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self.begin()
        world.after_step = self._check

    def begin(self) -> None:
        """Starts afresh, on the scene that is loaded now."""
        self.collision, self.peak_force_n = "", 0.0
        self._model = model = self._world.model
        self._palm, self._fingers = model.body("palm").id, {model.body(name).id for name in ("left", "right")}
        bodies = model.geom_bodyid
        self._kinds = np.where(bodies > self._palm, _FINGER, _LINK) * ((bodies > 0) & (bodies <= max(self._fingers)))
        self._boxes = [model.geom(f"keep-out {at}").id for at in range(len(self._world.settings.safety.keep_out_m))]
        self._contact_at_m: tuple[float, ...] = (math.inf, math.inf)
        self._steps = self._contacts = self._changed_at = 0

    def _check(self) -> None:
        world = self._world
        if world.model is not self._model:
            self.begin()
        if world.guarded or world.working_fingers:
            self._contact_at_m = tuple(world.data.xpos[self._palm, :2])
        geoms, self._steps = world.data.contact.geom, self._steps + 1
        kinds = self._kinds[geoms]
        if (count := int(np.count_nonzero(kinds))) != self._contacts:
            self._contacts, self._changed_at = count, self._steps
        regular = self._steps % _REGULAR_STEPS == 0
        if count and (regular or self._steps <= self._changed_at + _IMPACT_STEPS):
            self.peak_force_n = max(self.peak_force_n, math.hypot(*world.tool_force_n))
        if self.collision:
            return
        if count and (kinds == _LINK).any():
            palm = (self._model.geom_bodyid[geoms] == self._palm).any()
            self._note("the palm" if palm else "a link", "touched something")
        travelling = math.dist(world.data.xpos[self._palm, :2], self._contact_at_m) > _LIFT_RADIUS_M
        carried = self._touching_fingers(geoms) if count and travelling else set()
        if any(not self._model.body_jntnum[body] for body in carried):
            self._note("the fingers or their load", "touched something on the table")
        if self._boxes and regular:
            self._check_boxes(carried)

    def _touching_fingers(self, geoms: Array) -> set[int]:
        """The bodies that a chain of contacts joins to the fingers. A load in free air leads to no fixed body."""
        pairs = {frozenset(pair) for pair in self._model.geom_bodyid[geoms].tolist()}
        bodies = set(self._fingers)
        while joined := [pair for pair in pairs if len(pair & bodies) == 1]:
            bodies.update(*joined)
        return bodies - self._fingers

    def _check_boxes(self, held: set[int]) -> None:
        model, data = self._model, self._world.data
        geoms = np.flatnonzero((self._kinds > 0) | np.isin(model.geom_bodyid, list(held)))
        for box in self._boxes:
            outside_m = np.maximum(np.abs(data.geom_xpos[geoms] - data.geom_xpos[box]) - model.geom_size[box], 0)
            for geom in geoms[np.linalg.norm(outside_m, axis=1) < model.geom_rbound[geoms]].tolist():
                if mujoco.mj_geomDistance(model, data, box, geom, 0.01, None) < 0:
                    self._note("the arm" if self._kinds[geom] else "the held object", "entered a keep-out box")

    def _note(self, who: str, what: str) -> None:
        x_m, y_m, z_m = self._world.data.xpos[self._palm]
        self.collision = self.collision or f"{who} {what}, with the TCP at ({x_m:.3f}, {y_m:.3f}, {z_m:.3f}) m"
