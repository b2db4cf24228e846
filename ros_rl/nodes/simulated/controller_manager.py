"""A driver's controller manager: which trajectory controllers are loaded, and which of them is active."""

from typing import Any

from controller_manager_msgs.msg import ControllerState
from controller_manager_msgs.srv import ListControllers

from ros_rl.conversions.topics import controller_name, list_controllers_service, trajectory_actions
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.simulated.controllers import TrajectoryController
from ros_rl.sim.world import World

# While no program plays, the UR driver's controller_stopper keeps every motion controller inactive.
_DEACTIVATING_FAULTS = {"stopped_program", "unplayed_program", "inactive_controller"}


class ControllerManager:
    """Loads the controller that `robot.trajectory_action` names.

    With the default it is Jazzy's UR driver, which also loads an inactive joint_trajectory_controller that has no speed
    scaling. With `joint_trajectory_controller/follow_joint_trajectory` it is Lyrical's, which has no other.
    """

    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        action = node.settings.robot.trajectory_action
        self._faults = faults
        self._scales_speed = node.settings.robot.has_ur_driver
        self._prefix = node.settings.robot.joint_prefix
        self._controllers = [TrajectoryController(node, world, faults, name) for name in trajectory_actions(action)]
        node.create_service(ListControllers, list_controllers_service(action), self._list)
        self.update()

    @property
    def has_goal(self) -> bool:
        """Whether any controller is executing a goal."""
        return any(controller.has_goal for controller in self._controllers)

    @property
    def streaming(self) -> bool:
        """Whether any controller has recently received a streamed step."""
        return any(controller.streaming for controller in self._controllers)

    def update(self) -> None:
        """Activate the controller that the injected faults call for, and update all of them."""
        self._switch()
        for controller in self._controllers:
            controller.update()

    def _switch(self) -> None:
        chosen = self._controllers[-1 if "switched_controller" in self._faults else 0]
        for controller in self._controllers:
            controller.active = controller is chosen and not self._faults & _DEACTIVATING_FAULTS

    def _list(self, _: Any, response: Any) -> Any:
        self._switch()
        for controller in self._controllers:
            scaled = self._scales_speed and controller is self._controllers[0]
            state = ControllerState(
                name=controller_name(controller.action),
                state="active" if controller.active else "inactive",
                required_state_interfaces=[f"{self._prefix}speed_scaling/speed_scaling_factor"] if scaled else [],
            )
            response.controller.append(state)
        return response
