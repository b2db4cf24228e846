"""The settings of language commands."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting


@dataclass(frozen=True)
class LanguageSettings(SettingsSection):
    """Pick and place from natural-language commands."""

    key: ClassVar[str] = "language"

    model: str = setting(
        "bundled",
        "The grounding model: bundled, a file from `ros-rl language train`, or random (moves any block).",
    )
    viewpoint_deg: float = setting(
        90.0,
        "The direction in which the speaker faces, from +x. It defines left, right, behind and in front.",
        "°",
        (-360.0, 360.0),
    )
    on_policy: str = setting("bundled:stack", "The policy that puts one block on another.")
    beside_policy: str = setting("bundled:row", "The policy that puts one block beside another.")
    grasp_policy: str = setting(
        "bundled:clear", "A policy trained on all shapes. Its grasp values multiply those of the other two policies."
    )
    attempts: int = setting(4, "The maximum number of grasp attempts for one step of a command.", within=(1, 50))
