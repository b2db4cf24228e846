"""The client behind `ros-rl operate`."""

from typing import Any

from action_msgs.msg import GoalStatus
from std_srvs.srv import SetBool, Trigger

import ros_rl.action as action
import ros_rl.srv as srv
from ros_rl.core.arrays import Array
from ros_rl.core.errors import MotionError, RosRlError, UnsafeMotionError
from ros_rl.core.poses import quaternion_of
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import GoalClient, ServiceClient
from ros_rl.nodes.convert import from_message
from ros_rl.nodes.remote import BUSY_MESSAGE, MOTION_TIMEOUT_S

_DISCOVERY_TIMEOUT_S = 15.0
# The node that serves each command's Trigger service.
_TRIGGERS = {"enable": "executor", "disable": "executor"} | dict.fromkeys(("start", "pause", "stop"), "coordinator")


class Operator:
    """Sends an operator's commands to the running nodes. No request is ever sent twice."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._clients: dict[str, Any] = {}

    def send_command(self, command: str, sequence: int = -1) -> str:
        """Send a command and return the reply as text. A refusal raises RosRlError.

        Args:
            command: enable, disable, start, pause, stop, grip, release or park; or success, failure or discard, which
                correct the label of a logged action.
            sequence: The number of the action to correct, or -1 for the latest.
        """
        if command in _TRIGGERS:
            return self._success_message(self._service(Trigger, f"{_TRIGGERS[command]}/{command}")())
        if command in ("grip", "release"):
            return self._success_message(self._service(SetBool, "executor/grip")(data=command == "grip"))
        if command == "park":
            holding = self._run_goal(action.Park, "executor/park", action.Park.Goal(keep_grip=True)).holding
            return "Parked, with an object in the gripper." if holding else "Parked."
        done = self._correct(sequence=sequence, verdict=command)
        corrected = from_message(done.action)
        description = (
            f"Action {done.sequence}, a {corrected.primitive.label} at ({corrected.x_m:.3f}, {corrected.y_m:.3f}) m,"
        )
        return f"{description} {'is discarded' if command == 'discard' else f'now counts as a {command}'}."

    def move(self, base_from_flange: Array, load_radius_m: float, table_load_m: float) -> None:
        """Move the flange to a pose.

        Args:
            base_from_flange: The 4 x 4 target pose.
            load_radius_m: The radius of a ball about the fingertips that contains whatever the tool carries.
            table_load_m: The greatest height of anything on the table.

        Raises:
            UnsafeMotionError: The executor refused the motion.
            MotionError: The motion failed.
        """
        goal = action.Move.Goal(load_radius_m=float(load_radius_m), table_load_m=float(table_load_m))
        goal.position_m = base_from_flange[:3, 3].copy()
        goal.quaternion = quaternion_of(base_from_flange)
        self._run_goal(action.Move, "executor/move", goal)

    def _correct(self, **fields: Any) -> Any:
        """Send a correction to this workcell's logger, or to the hub's, which is all that a named workcell has."""
        root, _, cell = self._node.get_namespace().rpartition("/")
        own_logger, hub_logger = (self._client(srv.Correct, f"{where}logger/correct") for where in ("", f"{root}/hub/"))
        self._node.try_wait(lambda: own_logger.is_ready() or (cell and hub_logger.is_ready()), _DISCOVERY_TIMEOUT_S)
        if cell and hub_logger.is_ready() and not own_logger.is_ready():
            return hub_logger(cell=cell, **fields)
        own_logger.await_server(1.0)
        return own_logger(**fields)

    def _service(self, interface: Any, name: str) -> ServiceClient:
        (service := self._client(interface, name)).await_server(_DISCOVERY_TIMEOUT_S)
        return service

    def _client(self, interface: Any, name: str) -> ServiceClient:
        if name not in self._clients:
            self._clients[name] = self._node.call_on_spin_thread(
                lambda: ServiceClient(self._node, interface, name, repeatable=False)
            )
        service: ServiceClient = self._clients[name]
        return service

    def _run_goal(self, interface: Any, name: str, goal: Any) -> Any:
        if name not in self._clients:
            self._clients[name] = self._node.call_on_spin_thread(
                lambda: GoalClient(self._node, interface, name, _DISCOVERY_TIMEOUT_S, BUSY_MESSAGE)
            )
        done = self._clients[name].run(goal, MOTION_TIMEOUT_S)
        if done.status != GoalStatus.STATUS_SUCCEEDED:
            error_type = UnsafeMotionError if getattr(done.result, "refused", False) else MotionError
            raise error_type(done.result.error)
        return done.result

    @staticmethod
    def _success_message(response: Any) -> str:
        if not response.success:
            raise RosRlError(response.message)
        return str(response.message)
