"""The settings of language commands."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting


@dataclass(frozen=True)
class LanguageSettings(SettingsSection):
    """Commands in words."""

    key: ClassVar[str] = "language"

    model: str = setting("bundled", "bundled, a file of `ros-rl language train`, or random to move any block.")
    viewpoint_deg: float = setting(
        90.0, "Where the speaker faces, from +x; left, right, behind and in front are theirs.", "°", (-360.0, 360.0)
    )
    on_policy: str = setting("bundled:stack", "The policy that puts one block on another.")
    beside_policy: str = setting("bundled:row", "The policy that puts one beside another.")
    grasp_policy: str = setting("bundled:clear", "A policy that knows all shapes, and must agree with their grasps.")
    attempts: int = setting(4, "Grasps that one step may take.", within=(1, 50))
