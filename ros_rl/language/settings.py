"""The settings of language commands."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.settings_base import SettingsSection, setting


@dataclass(frozen=True)
class LanguageSettings(SettingsSection):
    """Pick and place from natural-language commands. An encoder is a name on the Hugging Face Hub, or a folder."""

    key: ClassVar[str] = "language"

    model: str = setting(
        "bundled",
        "The colour and shape words: bundled, a file from `ros-rl language train`, or random (moves any block).",
    )
    names: str = setting("", "A file of objects that you have named, from `ros-rl language show`.")
    text_encoder: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2",
        "Finds synonyms of unknown words and tells them from typos; empty for none.",
    )
    image_encoder: str = setting(
        "facebook/dinov2-small", "Recognises named objects; empty to go by their colours and sizes alone."
    )
    viewpoint_deg: float = setting(
        90.0,
        "The direction in which the speaker faces, from +x. It defines left, right, behind and in front.",
        "°",
        (-360.0, 360.0),
    )
    attempts: int = setting(4, "The maximum number of grasp attempts for one move of a command.", within=(1, 50))
