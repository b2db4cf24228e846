"""Finding the active trajectory controller of a ros2_control driver."""

from typing import Any

from control_msgs.action import FollowJointTrajectory
from controller_manager_msgs.srv import ListControllers
from trajectory_msgs.msg import JointTrajectory

from ros_rl.conversions.topics import controller_name, list_controllers_service, trajectory_actions, trajectory_topic
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import DeadlineError
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import GoalClient, ServiceClient

_DISCOVERY_S = 1.0  # a controller manager is in the same process as its controllers, so it is found within this


class ActiveControllerFinder:
    """The action and the topic of the controller that `find` chose last.

    An inactive controller serves its action too, so only the controller manager can tell which one to use.
    """

    def __init__(self, node: BaseNode, if_inactive: str) -> None:
        """`if_inactive` is a sentence that says how this driver's controller usually becomes active."""
        self._if_inactive = if_inactive
        robot = node.settings.robot
        self._node = node
        self._timeout_s = robot.timeout_s
        self._candidates = trajectory_actions(robot.trajectory_action)
        self._action = self._candidates[0]
        manager = list_controllers_service(self._action)
        self._list_controllers = ServiceClient(node, ListControllers, manager, timeout_s=robot.timeout_s)
        self._clients = {self._action: self._make_client(self._action)}
        self._publishers: dict[str, Any] = {}
        self.scales_speed = True  # whether a trajectory's time slows down with the speed slider

    @property
    def client(self) -> GoalClient:
        """The action client of the chosen controller."""
        return self._clients[self._action]

    def publisher(self) -> Any:
        """Return the publisher on the controller's trajectory topic, once the controller has subscribed."""
        node = self._node
        topic = trajectory_topic(self._action)
        if topic not in self._publishers:
            self._publishers[topic] = node.call_on_spin_thread(
                lambda: node.create_publisher(JointTrajectory, topic, 10)
            )
        publisher = self._publishers[topic]
        node.wait(publisher.get_subscription_count, f"the controller to subscribe to '{topic}'.", self._timeout_s)
        return publisher

    def find(self) -> CheckResult:
        """Choose the active one of the controllers that `robot.trajectory_action` can mean. This commands nothing."""
        node = self._node
        if not node.try_wait(self._served_actions, self._timeout_s):
            names = " or ".join(f"'{node.resolve_topic_name(action)}'" for action in self._candidates)
            remedy = "Start the driver, or correct robot.trajectory_action."
            return CheckResult("controller", False, f"The action {names} is not served. {remedy}")
        try:
            managed = node.try_wait(self._list_controllers.is_ready, _DISCOVERY_S)
            states = {state.name: state for state in self._list_controllers().controller} if managed else {}
        except DeadlineError as error:
            return CheckResult("controller", False, str(error))
        loaded = {action: state for action in self._candidates if (state := states.get(controller_name(action)))}
        if not loaded:  # a server outside ros2_control; if it is not ready, it rejects the first goal
            self._choose(next(iter(self._served_actions()), self._action), scales_speed=True)
            return CheckResult("controller", True, f"'{self.client.name}' is served, by no controller manager.")
        for action, state in loaded.items():
            if state.state == "active":
                self._choose(action, any("speed_scaling" in name for name in state.required_state_interfaces))
                return CheckResult("controller", True, f"'{self.client.name}' is served, and its controller is active.")
        name = controller_name(next(iter(loaded)))
        return CheckResult(
            "controller",
            False,
            f"The controller '{name}' is not active. {self._if_inactive} Otherwise run "
            f"`ros2 control switch_controllers --activate {name}`, or correct robot.trajectory_action.",
        )

    def _served_actions(self) -> list[str]:
        names = {action: f"{self._node.resolve_topic_name(action)}/_action/send_goal" for action in self._candidates}
        return [action for action, name in names.items() if self._node.count_services(name)]

    def _choose(self, action: str, scales_speed: bool) -> None:
        if action not in self._clients:
            self._clients[action] = self._node.call_on_spin_thread(lambda: self._make_client(action))
        self._action = action
        self.scales_speed = scales_speed

    def _make_client(self, action: str) -> GoalClient:
        advice = f"Check that this controller is the active one. {self._if_inactive}"
        return GoalClient(self._node, FollowJointTrajectory, action, self._timeout_s, advice)
