"""The executor node: push, grasp and place as a cancellable action."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse

import ros_rl.action as action
from ros_rl.cell.executor import Executor
from ros_rl.core.errors import RosRlError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.convert import from_message, to_message
from ros_rl.nodes.drivers import Joints, RosArm, RosGripper
from ros_rl.robots.ur import JOINT_NAMES

_Work = Callable[[Any, Any, Callable[[str], None]], None]


class ExecutorNode(BaseNode):
    """Takes one goal at a time, and offers its actions once the controllers and the joint states are there."""

    def __init__(self) -> None:
        super().__init__("executor", "workspace", "robot", "primitives")
        self._joints = Joints(self)
        self._arm, self._gripper = RosArm(self, self._joints), RosGripper(self, self._joints)
        self._primitives = Executor(self._arm, self._gripper, self.settings)
        self._occupied = False
        self.status = "waiting for the controllers"
        self.background(self._await_drivers)

    def _await_drivers(self) -> None:
        timeout_s = self.settings.run.timeout_s
        self._arm.goals.await_server(timeout_s)
        self._gripper.goals.await_server(timeout_s)
        self._joints.positions(JOINT_NAMES, timeout_s)
        self.soon(self._offer)

    def _offer(self) -> None:
        self.status = "ready"
        for kind, name, work in ((action.Execute, "execute", self._execute), (action.Park, "park", self._park)):
            ActionServer(
                self,
                kind,
                f"executor/{name}",
                partial(self._run, kind, work),
                goal_callback=self._admit,
                cancel_callback=self._cancel,
                callback_group=self.overlapping,
                result_timeout=10,  # a goal holds a heightmap, and rclpy keeps it this long
            )

    def _admit(self, _: Any) -> Any:
        if self._occupied or self.stopping.is_set():
            return GoalResponse.REJECT
        self._occupied = True
        self._joints.cancelled.clear()
        return GoalResponse.ACCEPT

    def _cancel(self, _: Any) -> Any:
        self._joints.cancelled.set()
        return CancelResponse.ACCEPT

    async def _run(self, kind: Any, work: _Work, handle: Any) -> Any:
        def report(phase: str) -> None:
            self.status = phase
            self.soon(lambda: handle.publish_feedback(kind.Feedback(phase=phase)))

        result = kind.Result()
        try:
            await self.in_worker(lambda: work(handle.request, result, report))
            handle.succeed()
        except RosRlError as error:
            result.error = str(error)
            handle.canceled() if handle.is_cancel_requested else handle.abort()
        finally:
            self._occupied = False
        self.status, self.fault = "ready", "" if handle.is_cancel_requested else result.error
        return result

    def _execute(self, goal: Any, result: Any, report: Callable[[str], None]) -> None:
        outcome = self._primitives.execute(
            from_message(goal.action), from_message(goal.heightmap), goal.drop_off, report
        )
        if outcome.refusal:
            self.get_logger().warning(f"Refused: {outcome.refusal}")
        result.outcome = to_message(outcome)

    def _park(self, goal: Any, result: Any, report: Callable[[str], None]) -> None:
        self._primitives.park(report)
