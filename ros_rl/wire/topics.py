"""What a topic's name says, and the names of those that a bag of ours holds."""

import re

ENTRIES, SETTINGS, SOURCE = "logger/entries", "logger/settings", "heightmap/source"
ACTIVE_SKILL = "skills/active"  # its name; empty when it has ended
TRACKS = "skills/tracks"
COMPRESSED = ("/compressed", "/compressedDepth")
_RECTIFIED = re.compile(r"[/_]rect($|[/_])")


def info_topic(image_topic: str) -> str:
    raw = image_topic.rpartition("/")[0] if image_topic.endswith(COMPRESSED) else image_topic
    return raw[: raw.rfind("/") + 1] + "camera_info"


def is_rectified(image_topic: str) -> bool:
    return bool(_RECTIFIED.search(image_topic))


def used_topic(camera: str, stream: str, image_topic: str) -> str:
    """Where the heightmap node sends on the images that it has used. The name keeps what the original's says."""
    transport = next((ending for ending in COMPRESSED if image_topic.endswith(ending)), "")
    return f"heightmap/{camera}/{stream}/image{'_rect' * is_rectified(image_topic)}{transport}"


def trajectory_topic(trajectory_action: str) -> str:
    """Of the same controller."""
    return trajectory_action[: trajectory_action.rfind("/") + 1] + "joint_trajectory"
