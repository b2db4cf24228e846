"""The settings of the closed-loop skills, and of cloning them."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import SettingsSection, setting, whole_numbers


@dataclass(frozen=True)
class SkillSettings(SettingsSection):
    """Closed-loop skills, and what chooses among them. An agent is a run folder of `train --env`, or its file."""

    key: ClassVar[str] = "skills"

    name: str = setting("", "The skill whose trials are run.")
    cloned: str = setting("bundled", "bundled, a file of `ros-rl skill clone`, or scripts.")
    master: str = setting("bundled", "bundled, an agent, or an order: fixed, looping or random.")
    reacher: str = setting("bundled", "bundled, an agent, or script.")
    pusher: str = setting("bundled", "bundled, an agent, or script.")
    explorer: str = setting("bundled", "bundled, an agent, raster or random.")
    time_scales: str = setting(
        "", "The most steps of a cloned skill: one number, or one for each; empty for their own.", separator=" "
    )
    memory: int = setting(2, "How many of its latest choices a master is shown.", within=(0, 16))
    master_sees: str = setting(
        "positions", "The tracked objects, or the frozen network's keypoints.", choices=("positions", "keypoints")
    )
    calls: int = setting(20, "The most skills that a master or a plan may call.", within=(1, 10_000))
    graph: str = setting("bundled", "The planner's skill graph: bundled, or a YAML file.")
    replan: bool = setting(True, "Plan again after every skill, instead of following the first plan.")
    view_m: float = setting(0.112, "The side of the square that the wrist camera is sure to see.", "m", (0.04, 1.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_numbers("skills.time_scales", self.time_scales)


@dataclass(frozen=True)
class CloningSettings(SettingsSection):
    """Learning skills from demonstrations."""

    key: ClassVar[str] = "cloning"

    sees: str = setting("depth", "Images; or the tracked objects.", choices=("depth", "color", "both", "positions"))
    joints: bool = setting(False, "Also show it the joints' angles.")
    actions: str = setting("tool", "Whose velocities it gives.", choices=("tool", "joints"))
    frames: int = setting(3, "Images in a stack.", within=(1, 8))
    offsets: str = setting(
        "1 2 4 8", "The steps ahead whose actions it learns; only the first is carried out.", separator=" "
    )
    demonstrations: int = setting(0, "Use only the first this many episodes; 0 for all.", within=(0, 10**6))
    held_out: float = setting(0.05, "The share of episodes that only validate.", within=(0.0, 0.5))
    updates: int = setting(3000, "Steps of Adam.", within=(1, 10**7))
    batch_size: int = setting(32, "Steps in one update.", within=(1, 4096))
    learning_rate: float = setting(0.003, "Its size at its highest.", within=(1e-7, 0.1))
    augment: str = setting(
        "", "Depth augmentations, each as 'NAME STRENGTH CHANCE;', as `skill search` prints them.", separator=";"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if whole_numbers("cloning.offsets", self.offsets)[:1] != [1]:
            raise RosRlError(f"cloning.offsets is '{self.offsets}'. Begin it with 1, the action that is carried out.")
