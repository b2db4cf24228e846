"""What a run records beside its settings, so that it can still be understood after the machine has changed."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_text
from ros_rl.core.settings import Settings

_LIBRARIES = ("torch", "mujoco-core", "numpy", "scipy", "opencv-python-headless", "safetensors", "rclpy", "ros-rclpy")


def library_versions() -> dict[str, str]:
    """Return the CPU architecture and the versions of Python, ROS and the main libraries that are installed."""
    versions = {"python": platform.python_version(), "machine": platform.machine()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions | ({"ros": os.environ["ROS_DISTRO"]} if "ROS_DISTRO" in os.environ else {})


def calibration_file_texts(settings: Settings) -> dict[str, str]:
    """Return, by setting name, the text of each calibration file that is configured and readable here."""
    paths = {f"{camera.key}.pose": camera.pose for camera in settings.cameras}
    files: dict[str, str] = {}
    for name, path in (paths | {"robot.kinematics": settings.robot.kinematics}).items():
        if path:
            with suppress(RosRlError):
                files[name] = read_text(Path(path).expanduser(), "calibration file")
    return files
