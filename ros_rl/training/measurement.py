"""Measuring collisions, forces and durations in simulated trials."""

import time

from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.protocols import Policy, Workcell
from ros_rl.execution.local_workcell import LocalWorkcell
from ros_rl.sim.contacts import ContactMonitor
from ros_rl.sim.scenes import SimScene
from ros_rl.training.evaluation import TrialMeasurements

_FRAME_WAIT_S = 0.1  # Added to each action for the wait on a real camera, which the simulator does not have.


class TrialMeter:
    """Wraps a policy to time its decisions, and monitors the simulator's contacts.

    In a workcell that is not an in-process simulation, all measurements are zero.
    """

    def __init__(self, cell: Workcell, policy: Policy) -> None:
        self._policy = policy
        self._overhead_s = 0.0
        self._delivering_grasps = 0
        self._delivered_at_grasp: set[int] | None = None  # None unless the last action was a grasp.
        self._scene = cell.scene if isinstance(cell, LocalWorkcell) and isinstance(cell.scene, SimScene) else None
        self._monitor = ContactMonitor(self._scene.world) if self._scene else None
        if self._scene and self._monitor:  # Contacts count from then on: a falling heap may touch the parked arm.
            self._scene.after_reset = self._monitor.begin

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Return the wrapped policy's action, and add the time that it took to the trial's duration."""
        self._count_delivery()
        start_s = time.perf_counter()
        action = self._policy.choose(observation, explore)
        self._overhead_s += time.perf_counter() - start_s + _FRAME_WAIT_S
        if self._scene and action and action.primitive == Primitive.GRASP:
            self._delivered_at_grasp = self._scene.delivered
        return action

    def end_trial(self) -> TrialMeasurements:
        """Return the measurements of the trial that has just ended, and restart the timer."""
        if not (self._scene and self._monitor):
            return TrialMeasurements()
        scene, monitor = self._scene, self._monitor
        self._count_delivery()
        duration_s = scene.duration_s + self._overhead_s
        measured = TrialMeasurements(
            monitor.collision, monitor.peak_force_n, len(scene.target_blocks), duration_s, self._delivering_grasps
        )
        self._overhead_s, self._delivering_grasps = 0.0, 0
        return measured

    def _count_delivery(self) -> None:
        if self._scene and self._delivered_at_grasp is not None:
            self._delivering_grasps += bool(self._scene.delivered - self._delivered_at_grasp)
        self._delivered_at_grasp = None
