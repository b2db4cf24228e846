"""Ground-truth collision checks from MuJoCo's contacts. They share no code with the executor's own checks."""

import math

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.sim.model import STEP_S
from ros_rl.sim.world import World

_LIFT_RADIUS_M = 0.015  # About where the last guarded move ended. It covers the backing off after a contact.
_CHECK_INTERVAL_STEPS = 3  # For a steady force and for the keep-out boxes. Nothing moves over 6 mm in that time.
_IMPACT_STEPS = 5  # After a contact begins or ends, the force is read at every step for this many.
# The kinds of geom. Any that is not on the robot is 0.
_LINK = 1  # The palm too.
_FINGER = 2


class ContactMonitor:
    """Finds collisions and the peak force on the gripper, at every step of the physics.

    These count as collisions:

    - A link or the palm touches anything.
    - The fingers or a held object touch anything but each other, except during a force-guarded move, while the fingers
      open or close, or while lifting straight up. A move counts as guarded only while it is vertical or slow.
    - Any of them enters a keep-out box.

    Attributes:
        collision: A description of the first collision since `begin`; empty if there was none.
        peak_force_n: The largest net contact force on the gripper since `begin`.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self.begin()
        world.after_step = self._check

    def begin(self) -> None:
        """Forget all contacts so far, and monitor the scene that is loaded now."""
        self.collision = ""
        self.peak_force_n = 0.0
        self._model = model = self._world.model
        self._palm = model.body("palm").id
        self._fingers = {model.body(name).id for name in ("left", "right")}
        bodies = model.geom_bodyid  # In order: the world, the links, the palm, the fingers, the blocks.
        on_robot = (bodies > 0) & (bodies <= max(self._fingers))
        self._geom_kinds = np.where(bodies > self._palm, _FINGER, _LINK) * on_robot
        box_count = len(self._world.settings.safety.keep_out_m)
        self._keep_out_geoms = [model.geom(f"keep-out {index}").id for index in range(box_count)]
        self._contact_allowed_at_m: tuple[float, ...] = (math.inf, math.inf)  # The TCP's x and y.
        self._tcp_m = tuple(self._world.data.xpos[self._palm, :2])
        self._max_guarded_step_m = 2 * self._world.settings.safety.contact_speed_m_s * STEP_S
        self._step = 0
        self._contact_count = 0
        self._contacts_changed_step = 0

    def _check(self) -> None:
        world = self._world
        if world.model is not self._model:
            self.begin()
        last_m, self._tcp_m = self._tcp_m, tuple(world.data.xpos[self._palm, :2])
        slow = math.dist(last_m, self._tcp_m) <= self._max_guarded_step_m
        if (world.force_guarded and slow) or world.fingers_moving:
            self._contact_allowed_at_m = self._tcp_m
        self._step += 1
        geom_pairs = world.data.contact.geom
        kinds = self._geom_kinds[geom_pairs]
        if (count := int(np.count_nonzero(kinds))) != self._contact_count:
            self._contact_count, self._contacts_changed_step = count, self._step
        check_due = self._step % _CHECK_INTERVAL_STEPS == 0
        if count and (check_due or self._step <= self._contacts_changed_step + _IMPACT_STEPS):
            self.peak_force_n = max(self.peak_force_n, math.hypot(*world.tool_force_n))
        if self.collision:
            return
        if count and (kinds == _LINK).any():
            palm_touches = (self._model.geom_bodyid[geom_pairs] == self._palm).any()
            self._record_collision("the palm" if palm_touches else "a link", "touched something")
        travelling = math.dist(world.data.xpos[self._palm, :2], self._contact_allowed_at_m) > _LIFT_RADIUS_M
        on_cup = world.body_on_cup
        carried = self._bodies_touching_fingers(geom_pairs, on_cup) if (count or on_cup) and travelling else set()
        if any(not self._model.body_jntnum[body] for body in carried):
            self._record_collision("the fingers or their load", "touched something on the table")
        if self._keep_out_geoms and check_due:
            self._check_keep_out(carried)

    def _bodies_touching_fingers(self, geom_pairs: Array, on_cup: int) -> set[int]:
        """Return the bodies that a chain of contacts joins to the fingers. A load in free air reaches no fixed one."""
        body_pairs = {frozenset(pair) for pair in self._model.geom_bodyid[geom_pairs].tolist()}
        bodies = self._fingers | ({on_cup} if on_cup else set())
        while joined := [pair for pair in body_pairs if len(pair & bodies) == 1]:
            bodies.update(*joined)
        return bodies - self._fingers

    def _check_keep_out(self, carried: set[int]) -> None:
        model, data = self._model, self._world.data
        geoms = np.flatnonzero((self._geom_kinds > 0) | np.isin(model.geom_bodyid, list(carried)))
        for box in self._keep_out_geoms:
            outside_m = np.maximum(np.abs(data.geom_xpos[geoms] - data.geom_xpos[box]) - model.geom_size[box], 0)
            for geom in geoms[np.linalg.norm(outside_m, axis=1) < model.geom_rbound[geoms]].tolist():
                if mujoco.mj_geomDistance(model, data, box, geom, 0.01, None) < 0:
                    part = "the arm" if self._geom_kinds[geom] else "the held object"
                    self._record_collision(part, "entered a keep-out box")

    def _record_collision(self, part: str, event: str) -> None:
        x_m, y_m, z_m = self._world.data.xpos[self._palm]
        self.collision = self.collision or f"{part} {event}, with the TCP at ({x_m:.3f}, {y_m:.3f}, {z_m:.3f}) m"
