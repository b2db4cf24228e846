"""The settings of the closed-loop skills and of behaviour cloning."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import SettingsSection, parse_positive_ints, setting


@dataclass(frozen=True)
class SkillSettings(SettingsSection):
    """Closed-loop skills, and how they are sequenced. An agent is a run folder of `train --env`, or its file."""

    key: ClassVar[str] = "skills"

    name: str = setting("", "The skill whose trials are run.")
    cloned: str = setting("bundled", "The low-level skills: bundled, a file of `ros-rl skill clone`, or scripts.")
    master: str = setting(
        "bundled", "The master policy, which chooses skills in `bowl`: bundled, an agent, fixed, looping or random."
    )
    reacher: str = setting("bundled", "The policy of `reach`: bundled, an agent, script or random.")
    pusher: str = setting("bundled", "The policy of `push-to-goal`: bundled, an agent, script or random.")
    explorer: str = setting("bundled", "The policy of `search`: bundled, an agent, raster or random.")
    push_by: str = setting(
        "model",
        "How `push-object` chooses a stroke: by looking ahead, by a script, or at random.",
        choices=("model", "script", "random"),
    )
    servo: bool = setting(True, "In `pick-object`, track the object during the approach, and follow it.")
    attempts: int = setting(3, "The most approaches in `pick-object`.", within=(1, 100))
    time_scales: str = setting(
        "", "The step limit of the cloned skills: one number, or one for each; empty for the defaults.", separator=" "
    )
    memory: int = setting(2, "How many of its latest choices the master policy observes.", within=(0, 16))
    master_sees: str = setting(
        "positions",
        "What the master policy observes: the tracked objects' positions, or the frozen skill network's keypoints.",
        choices=("positions", "keypoints"),
    )
    calls: int = setting(
        20,
        "The most skill calls of the master policy or the skill-graph planner, or strokes of `push-object`.",
        within=(1, 10_000),
    )
    graph: str = setting("bundled", "The skill graph over which `fetch` plans: bundled, or a YAML file.")
    replan: bool = setting(True, "Replan over the skill graph after every skill, instead of following the first plan.")
    view_m: float = setting(
        0.112, "For `search`: the side of the square that the wrist camera is sure to see.", "m", (0.04, 1.0)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_positive_ints("skills.time_scales", self.time_scales)


@dataclass(frozen=True)
class CloningSettings(SettingsSection):
    """Behaviour cloning of skills from demonstrations."""

    key: ClassVar[str] = "cloning"

    sees: str = setting(
        "depth",
        "The policy's input: images, or the tracked objects' positions.",
        choices=("depth", "color", "both", "positions"),
    )
    joints: bool = setting(False, "Add the joint angles to the policy's input.")
    actions: str = setting(
        "tool", "The action space: the tool's velocity, or joint velocities.", choices=("tool", "joints")
    )
    frames: int = setting(3, "The number of consecutive images stacked in the input.", within=(1, 8))
    offsets: str = setting(
        "1 2 4 8", "The steps ahead whose actions are predicted; only the first is executed.", separator=" "
    )
    demonstrations: int = setting(0, "Use only the first this many episodes; 0 for all.", within=(0, 10**6))
    held_out: float = setting(0.05, "The fraction of episodes held out for validation.", within=(0.0, 0.5))
    updates: int = setting(3000, "The number of gradient steps (AdamW).", within=(1, 10**7))
    batch_size: int = setting(32, "Demonstration steps in each batch.", within=(1, 4096))
    learning_rate: float = setting(0.003, "The peak learning rate.", within=(1e-7, 0.1))
    augment: str = setting(
        "", "Depth augmentations, each as 'NAME STRENGTH PROBABILITY;', as `skill search` prints them.", separator=";"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if parse_positive_ints("cloning.offsets", self.offsets)[:1] != [1]:
            raise RosRlError(f"cloning.offsets is '{self.offsets}'. Begin it with 1, the action that is executed.")
