"""Naming conventions of topics, actions and services, and the names of the topics in ros_rl's own bags."""

import re

ENTRIES_TOPIC = "logger/entries"
SETTINGS_TOPIC = "logger/settings"
SOURCE_TOPIC = "heightmap/source"
ACTIVE_SKILL_TOPIC = "skills/active"  # the running skill's name; empty when it has ended
EPISODE_DATA_TOPIC = "skills/tracks"  # each episode's per-step signals
COMPRESSED_SUFFIXES = ("/compressed", "/compressedDepth")
_PLAIN_CONTROLLER = "joint_trajectory_controller"
_SCALED_CONTROLLER = "scaled_joint_trajectory_controller"
_RECTIFIED = re.compile(r"[/_]rect($|[/_])")


def info_topic(image_topic: str) -> str:
    """Return the CameraInfo topic that belongs to an image topic."""
    raw = image_topic.rpartition("/")[0] if image_topic.endswith(COMPRESSED_SUFFIXES) else image_topic
    return raw[: raw.rfind("/") + 1] + "camera_info"


def is_rectified(image_topic: str) -> bool:
    """Return whether an image topic's name marks its images as rectified."""
    return bool(_RECTIFIED.search(image_topic))


def republished_topic(camera: str, stream: str, image_topic: str) -> str:
    """Return the topic on which the heightmap node republishes the images that it has used.

    Like the original's, the name shows whether the images are rectified and how they are compressed.
    """
    transport = next((ending for ending in COMPRESSED_SUFFIXES if image_topic.endswith(ending)), "")
    image = "image_rect" if is_rectified(image_topic) else "image"
    return f"heightmap/{camera}/{stream}/{image}{transport}"


def trajectory_topic(trajectory_action: str) -> str:
    """Return the topic on which the same controller takes trajectories."""
    return trajectory_action[: trajectory_action.rfind("/") + 1] + "joint_trajectory"


def trajectory_actions(trajectory_action: str) -> list[str]:
    """Return the actions that a value of `robot.trajectory_action` stands for, the preferred one first.

    UR's scaled controller is deprecated in Kilted and gone in Lyrical, so its name also stands for its successor.
    """
    if controller_name(trajectory_action) != _SCALED_CONTROLLER:
        return [trajectory_action]
    return [trajectory_action, f"{_namespace(trajectory_action)}{_PLAIN_CONTROLLER}/follow_joint_trajectory"]


def canonical_action(trajectory_action: str) -> str:
    """Return one name for both of a UR's trajectory actions, so that executors on either know they share an arm."""
    if controller_name(trajectory_action) != _PLAIN_CONTROLLER:
        return trajectory_action
    return f"{_namespace(trajectory_action)}{_SCALED_CONTROLLER}/follow_joint_trajectory"


def controller_name(action: str) -> str:
    """Return the name, without its namespace, of the ros2_control controller that serves an action."""
    return action.rpartition("/")[0].rpartition("/")[2]


def list_controllers_service(action: str) -> str:
    """Return the service of the controller manager that runs an action's controller. They share a namespace."""
    return f"{_namespace(action)}controller_manager/list_controllers"


def _namespace(action: str) -> str:
    return action.rpartition("/")[0].removesuffix(controller_name(action))
