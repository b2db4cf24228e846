"""The settings of imitation from demonstrations."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting


@dataclass(frozen=True)
class ImitationSettings(SettingsSection):
    """Imitation from demonstrations, with a policy file from `ros-rl imitate`."""

    key: ClassVar[str] = "imitation"

    match: str = setting(
        "cycle",
        "How to choose among embedding matches: by cycle consistency with the demonstration, or by L2 distance alone.",
        choices=("cycle", "l2"),
    )
