"""The check for a ROS 2 distribution that is too old. `run` uses it too, so it must stay valid in Python 3.8."""

import os

# These lack the `if` substitution of launch files. Up to Humble they lack rclpy.event_handler too.
_TOO_OLD = ("ardent", "bouncy", "crystal", "dashing", "eloquent", "foxy", "galactic", "humble", "iron")


def distro_error() -> str:
    """Return why the sourced ROS 2 distribution cannot be used, or an empty string if it can."""
    distro = os.environ.get("ROS_DISTRO", "")
    if distro.lower() not in _TOO_OLD:
        return ""
    return (
        f"ROS_DISTRO is '{distro}', but ros_rl needs ROS 2 Jazzy or later. Source Jazzy, or use ./run in a shell in "
        "which no ROS 2 is sourced."
    )
