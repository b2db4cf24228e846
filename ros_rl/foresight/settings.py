"""The settings of the look-ahead planner and the frame predictor."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.errors import unknown_name
from ros_rl.core.settings_base import SettingsSection, setting, whole_numbers

AUGMENTATIONS = ("turn", "spin", "warp", "pixels")
MEMORIES = ("spatial", "convlstm", "bypass")
_SHARE, _UPDATES, _MAX_OFFSET = (0.0, 1.0), (0, 10**8), 32
_AUGMENT = f"Any of {', '.join(AUGMENTATIONS)}, with spaces between them."


def augmentations(text: str) -> list[str]:
    for word in (words := text.replace(",", " ").split()):
        if word not in AUGMENTATIONS:
            raise unknown_name("augmentation", word, AUGMENTATIONS)
    return words


@dataclass(frozen=True)
class LookaheadSettings(SettingsSection):
    """The look-ahead planner. Its width, discount, step size and batch are in `agent`."""

    key: ClassVar[str] = "lookahead"

    model: str = setting("bundled", "For the skill push-ahead: bundled, a run folder, or its agent's file.")
    horizon: int = setting(5, "Steps that it learns to imagine, and plans; 0 to act on Q alone.", within=(0, 16))
    commit: int = setting(1, "Steps of a plan that are taken before the next is made.", within=(1, 16))
    score: str = setting("full", "A plan's rewards and final value; or that value alone.", choices=("full", "value"))
    offsets: str = setting("1 2", "The earlier steps that it is shown.", separator=" ")
    bins: int = setting(31, "Of the reward.", within=(2, 255))
    blind: bool = setting(False, "Hide the actions from the successor, as a baseline.")
    updates: int = setting(4000, "Steps of Adam in all; 0 only to log.", within=_UPDATES)
    pretrain: int = setting(0, "The first this many teach only the encoder, with no rewards.", within=_UPDATES)
    thaw_after: int = setting(0, "After those, the encoder of images is frozen for this many.", within=_UPDATES)
    imagine_after: int = setting(200, "And the heads learn from imagined states after this many.", within=_UPDATES)
    joint_after: int = setting(
        400, "And the successor's gradient reaches the encoder after this many.", within=_UPDATES
    )
    trace: float = setting(0.0, "The λ by which a target trusts a chain's later steps.", within=_SHARE)
    teacher: str = setting(
        "q", "Whose actions are logged, with noise: its own, or a script's.", choices=("q", "script")
    )
    epsilon: float = setting(0.2, "The chance that a factor of its own action is not its best.", within=_SHARE)
    first_epsilon: float = setting(0.8, "It falls to that from this, over half of the steps.", within=_SHARE)
    stickiness: float = setting(0.5, "The chance that such a factor stays as it was.", within=(0.0, 0.99))
    capacity: int = setting(500_000, "The latest this many steps are learned from.", within=(100, 10**8))
    held_out: float = setting(0.05, "The share of episodes that only validate.", within=(0.0, 0.5))
    augment: str = setting("", _AUGMENT, separator=" ")
    workers: int = setting(0, "Threads that make batches ahead; 0 for none.", within=(0, 16))

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.history, augmentations(self.augment)

    @property
    def history(self) -> list[int]:
        return sorted(set(whole_numbers("lookahead.offsets", self.offsets, _MAX_OFFSET)))


@dataclass(frozen=True)
class DynamicsSettings(SettingsSection):
    """The predictor of frames. A model is bundled, or a file of `ros-rl foresight train`."""

    key: ClassVar[str] = "dynamics"

    moving: str = setting("bundled", "The model of objects that move by themselves.")
    primitives: str = setting("bundled", "The model of what a push, a grasp or a place does.")
    surprise: str = setting(
        "ignore", "What the coordinator does about each action's surprise.", choices=("ignore", "publish", "pause")
    )
    alarm_m: float = setting(0.0, "A greater surprise is an alarm; 0 for the model's own threshold.", "m", (0.0, 1.0))
    lead_s: float = setting(0.8, "For intercept: from a frame until the jaws meet the object.", "s", (0.2, 3.0))
    memory: str = setting("spatial", "A new model's memory.", choices=MEMORIES)
    width: int = setting(16, "Its channels.", within=(4, 256))
    frames: int = setting(3, "The frames that it is shown at once.", within=(1, 8))
    horizon: int = setting(3, "Frames ahead that it learns to predict.", within=(1, 16))
    updates: int = setting(2000, "Steps of Adam.", within=(1, 10**7))
    batch_size: int = setting(16, "Chains in one update.", within=(1, 1024))
    learning_rate: float = setting(0.003, "Its size at its highest.", within=(1e-7, 0.1))
    emphasis: float = setting(2.0, "The extra weight of a pixel that changes.", within=(0.0, 100.0))
    held_out: float = setting(0.1, "The share of episodes that only validate.", within=(0.0, 0.5))
    augment: str = setting("turn", _AUGMENT, separator=" ")
    workers: int = setting(0, "Threads that make batches ahead; 0 for none.", within=(0, 16))

    def __post_init__(self) -> None:
        super().__post_init__()
        augmentations(self.augment)
