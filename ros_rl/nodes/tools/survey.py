"""Finds the topics and actions of an arm's running driver, for `ros-rl init`. It commands nothing."""

from typing import Any

from controller_manager_msgs.srv import ListControllers
from rclpy.action import get_action_names_and_types

from ros_rl.conversions.topics import controller_name, list_controllers_service
from ros_rl.core.camera_settings import CAMERA_TOPICS
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.clients import ServiceClient

_DISCOVERY_S = 2.0
_GRIPPER_ACTIONS = ("control_msgs/action/GripperCommand", "control_msgs/action/ParallelGripperCommand")


def survey_drivers(node: BaseNode) -> dict[str, object]:
    """Return the settings that the graph reveals, by dotted name. What is absent or ambiguous is left out."""
    node.try_wait(lambda: False, _DISCOVERY_S)
    prefix = node.get_namespace().rstrip("/") + "/"

    def named(entries: Any, *types: str) -> list[str]:
        names = (name for name, found in entries if name.startswith(prefix) and set(found) & set(types))
        return sorted(name.removeprefix(prefix) for name in names)

    actions = get_action_names_and_types(node)
    topics = [(name, types) for name, types in node.get_topic_names_and_types() if node.count_publishers(name)]
    trajectories = [
        each for each in named(actions, "control_msgs/action/FollowJointTrajectory") if _is_active(node, each)
    ]
    of_gripper = [each for each in trajectories if "gripper" in each]
    joint_topics, images = named(topics, "sensor_msgs/msg/JointState"), named(topics, "sensor_msgs/msg/Image")
    candidates = {
        "robot.trajectory_action": [each for each in trajectories if each not in of_gripper],
        "robot.gripper_action": named(actions, *_GRIPPER_ACTIONS) or of_gripper,
        "robot.joint_topic": ["joint_states"] if "joint_states" in joint_topics else joint_topics,
        "robot.wrench_topic": named(topics, "geometry_msgs/msg/WrenchStamped")[:1],
        "robot.driver": ["ur"] * bool(named(topics, "ur_dashboard_msgs/msg/SafetyMode")),
        "camera.preset": [name for name, wanted in CAMERA_TOPICS.items() if set(wanted) <= set(images)],
    }
    found: dict[str, object] = {name: values[0] for name, values in candidates.items() if len(values) == 1}
    return found if "robot.wrench_topic" in found else found | {"robot.force_from": "efforts"}


def _is_active(node: BaseNode, action: str) -> bool:
    """Return whether an action's controller is active, or belongs to no controller manager."""
    service = list_controllers_service(action)
    client = node.call_on_spin_thread(lambda: ServiceClient(node, ListControllers, service))
    if not node.try_wait(client.is_ready, _DISCOVERY_S / 2):
        return True
    return all(each.state == "active" for each in client().controller if each.name == controller_name(action))
