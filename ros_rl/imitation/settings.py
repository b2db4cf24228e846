"""The settings of imitation from demonstrations."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting


@dataclass(frozen=True)
class ImitationSettings(SettingsSection):
    """Acting on a file of `ros-rl imitate`."""

    key: ClassVar[str] = "imitation"

    match: str = setting(
        "cycle", "Take the match that leads back to the demonstration, or the nearest.", choices=("cycle", "l2")
    )
