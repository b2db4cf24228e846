"""What an operator can ask of the running nodes."""

from typing import Any

from action_msgs.msg import GoalStatus
from std_srvs.srv import SetBool, Trigger

import ros_rl.action as action
import ros_rl.srv as srv
from ros_rl.core.arrays import Array
from ros_rl.core.errors import MotionError, RosRlError, UnsafeMotionError
from ros_rl.core.poses import quaternion_of
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import Goals, Service
from ros_rl.nodes.convert import from_message
from ros_rl.nodes.remote import BUSY, MOTION_TIMEOUT_S

_FIND_S = 15.0
_TRIGGERS = {"enable": "executor", "disable": "executor"} | dict.fromkeys(("start", "pause", "stop"), "coordinator")


class Operator:
    def __init__(self, node: BaseNode) -> None:
        self._node, self._clients = node, dict[str, Any]()

    def order(self, word: str, sequence: int = -1) -> str:
        """Gives the answer. A refusal is an error."""
        if word in _TRIGGERS:
            return self._confirmed(self._service(Trigger, f"{_TRIGGERS[word]}/{word}")())
        if word in ("grip", "release"):
            return self._confirmed(self._service(SetBool, "executor/grip")(data=word == "grip"))
        if word == "park":
            holding = self._run(action.Park, "executor/park", action.Park.Goal(keep_grip=True)).holding
            return "Parked, with an object in the gripper." if holding else "Parked."
        done = self._correct(sequence=sequence, verdict=word)
        taken = from_message(done.action)
        what = f"Action {done.sequence}, a {taken.primitive.label} at ({taken.x_m:.3f}, {taken.y_m:.3f}) m,"
        return f"{what} {'is discarded' if word == 'discard' else f'now counts as a {word}'}."

    def move(self, base_from_flange: Array, load_radius_m: float, table_load_m: float) -> None:
        goal = action.Move.Goal(load_radius_m=float(load_radius_m), table_load_m=float(table_load_m))
        goal.position_m, goal.quaternion = base_from_flange[:3, 3].copy(), quaternion_of(base_from_flange)
        self._run(action.Move, "executor/move", goal)

    def _correct(self, **fields: Any) -> Any:
        """A cell that was launched with a name has no logger but its hub's."""
        root, _, cell = self._node.get_namespace().rpartition("/")
        own, hubs = (self._client(srv.Correct, f"{where}logger/correct") for where in ("", f"{root}/hub/"))
        self._node.within(lambda: own.is_ready() or (cell and hubs.is_ready()), _FIND_S)
        if cell and hubs.is_ready() and not own.is_ready():
            return hubs(cell=cell, **fields)
        own.await_server(1.0)
        return own(**fields)

    def _service(self, kind: Any, name: str) -> Service:
        (service := self._client(kind, name)).await_server(_FIND_S)
        return service

    def _client(self, kind: Any, name: str) -> Service:
        if name not in self._clients:
            self._clients[name] = self._node.on_spinner(lambda: Service(self._node, kind, name, repeatable=False))
        service: Service = self._clients[name]
        return service

    def _run(self, kind: Any, name: str, goal: Any) -> Any:
        if name not in self._clients:
            self._clients[name] = self._node.on_spinner(lambda: Goals(self._node, kind, name, _FIND_S, BUSY))
        done = self._clients[name].run(goal, MOTION_TIMEOUT_S)
        if done.status != GoalStatus.STATUS_SUCCEEDED:
            raise (UnsafeMotionError if getattr(done.result, "refused", False) else MotionError)(done.result.error)
        return done.result

    @staticmethod
    def _confirmed(response: Any) -> str:
        if not response.success:
            raise RosRlError(response.message)
        return str(response.message)
