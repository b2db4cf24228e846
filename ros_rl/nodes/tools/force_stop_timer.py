"""Measures the latency of the executor's force stop in a simulated graph, from DDS source timestamps."""

import random
import time
from dataclasses import replace
from typing import Any

from action_msgs.msg import GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from geometry_msgs.msg import Vector3, WrenchStamped
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.qos import qos_profile_action_status_default

import ros_rl.action as action
import ros_rl.srv as srv
from ros_rl.core.actions import Action
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.batching import EVERY_SAMPLE_QOS
from ros_rl.nodes.clients import GoalClient, ServiceClient
from ros_rl.nodes.convert import from_message, to_message

_SPIKE_DELAY_RANGE_S = 0.02, 0.08  # After a trajectory starts. No trajectory is shorter than 0.1 s.
_SPIKE_FACTOR = 2.0  # Times the force limit.
_TIMEOUT_S = 60.0
_CANCELLED = GoalStatus.STATUS_CANCELING, GoalStatus.STATUS_CANCELED


class _NeverCalled(MutuallyExclusiveCallbackGroup):  # type: ignore[misc]
    def can_execute(self, entity: Any) -> bool:
        """Keep the executor from running any callback of this group."""
        return False


class ForceStopTimer:
    """Adds one wrench over the limit to each trajectory of an action, until the executor cancels one of them.

    A delay ends when the executor sends its cancel request. A second server of that service, which never answers,
    reads the time off the request. The simulated controller's own reaction, which is Python's, is thus left out.
    """

    def __init__(self, node: BaseNode) -> None:
        robot = node.settings.robot
        self._node = node
        self._random = random.Random(0)
        self._execute = GoalClient(node, action.Execute, "executor/execute", _TIMEOUT_S, "The executor is busy.")
        self._observe = ServiceClient(node, srv.Observe, "heightmap/observe", timeout_s=_TIMEOUT_S)
        self._set_fault = ServiceClient(node, srv.SetFault, "simulator/set_fault", timeout_s=_TIMEOUT_S)
        self._publisher = node.create_publisher(WrenchStamped, robot.wrench_topic, 1)
        self._timer = node.create_steady_timer(1.0, self._publish_spike)
        self._timer.cancel()
        self._heightmap: Any = None
        self._cancel_service: Any = None
        self._force_n = Vector3()
        self._goal_id = b""
        self._spiked_at_s: dict[bytes, float] = {}  # by the trajectory's goal id
        self._stopped = self._retreat = False
        self.wrench_count = 0
        node.subscribe_batched(WrenchStamped, robot.wrench_topic, self._on_wrench, EVERY_SAMPLE_QOS)
        status = f"{robot.trajectory_action}/_action/status"
        node.create_subscription(GoalStatusArray, status, self._on_status, qos_profile_action_status_default)

    def start(self) -> None:
        """Observe the table once, and switch the simulator to a UR5e's message rates."""
        node = self._node
        self._execute.await_server(_TIMEOUT_S)
        name = f"{node.settings.robot.trajectory_action}/_action/cancel_goal"
        self._cancel_service = node.call_on_spin_thread(
            lambda: node.create_service(CancelGoal, name, lambda *_: None, callback_group=_NeverCalled())
        )
        # With unseen pixels the executor would take a fresh frame, which would show the arm over the table.
        heightmap = from_message(self._observe().heightmap)
        self._heightmap = to_message(replace(heightmap, height_m=heightmap.surface_m))
        self._set_fault(name="real_rates", active=True)

    def delay_s(self, primitive: Action, retreat: bool) -> float | None:
        """Run one action. Return the time from the wrench to the cancel, or None if nothing was cancelled.

        Without `retreat`, the action is cancelled after its force stop, so that the next starts above its target.
        """
        self._stopped = False
        self._retreat = retreat
        goal = action.Execute.Goal(action=to_message(primitive), heightmap=self._heightmap)
        done = self._execute.run(goal, _TIMEOUT_S)
        delay_s = self._node.call_on_spin_thread(self._take_delay_s)
        error = "" if done.status == GoalStatus.STATUS_CANCELED else done.result.error
        if problem := error or (done.result.outcome.refusal if delay_s is None else ""):
            raise RosRlError(f"The benchmark's action failed. {problem}")
        return delay_s

    def _take_delay_s(self) -> float | None:
        """Empty the queue of cancel requests, and return the delay of the first that followed a spike."""
        delays_s = []
        with self._cancel_service.handle:
            while (taken := self._cancel_service.handle.service_take_request(CancelGoal.Request))[1]:
                request, info = taken
                if spiked_at_s := self._spiked_at_s.get(bytes(request.goal_info.goal_id.uuid)):
                    delays_s.append(info.source_timestamp * 1e-9 - spiked_at_s)
        self._spiked_at_s.clear()
        return delays_s[0] if delays_s else None

    def _on_wrench(self, message: Any, _: dict[str, Any]) -> None:
        if message.header.frame_id:  # a spike has none
            self._force_n = message.wrench.force
            self.wrench_count = self.wrench_count + 1

    def _on_status(self, goals: Any) -> None:
        for goal in goals.status_list:
            goal_id = bytes(goal.goal_info.goal_id.uuid)
            if self._stopped:
                return
            if goal.status == GoalStatus.STATUS_EXECUTING and goal_id != self._goal_id:
                self._goal_id = goal_id
                self._timer.timer_period_ns = round(self._random.uniform(*_SPIKE_DELAY_RANGE_S) * 1e9)
                self._timer.reset()
            elif goal.status in _CANCELLED and goal_id in self._spiked_at_s:
                self._stopped = True
                self._timer.cancel()
                if not self._retreat:
                    self._execute.cancel_now()

    def _publish_spike(self) -> None:
        self._timer.cancel()
        spike = WrenchStamped()
        force_n = self._force_n
        excess_n = _SPIKE_FACTOR * self._node.settings.safety.force_limit_n
        spike.wrench.force = Vector3(x=force_n.x, y=force_n.y, z=force_n.z + excess_n)
        self._spiked_at_s[self._goal_id] = time.time()  # the clock of DDS's source timestamps
        self._publisher.publish(spike)
