"""The settings of the look-ahead planner and the frame predictor."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.errors import unknown_name_error
from ros_rl.core.settings_base import SettingsSection, parse_positive_ints, setting

AUGMENTATIONS = ("turn", "spin", "warp", "pixels")
MEMORIES = ("spatial", "convlstm", "bypass")
_UNIT_RANGE = (0.0, 1.0)
_UPDATES_RANGE = (0, 10**8)
_MAX_HISTORY_OFFSET = 32
_AUGMENT_HELP = (
    "Data augmentations, with spaces between them: turn (flips and quarter turns), spin (any rotation), "
    "warp (scale and shift), pixels (photometric)."
)
_WORKERS_HELP = "Threads that prefetch batches; 0 for none."
_HELD_OUT_HELP = "The fraction of episodes held out for validation."


def augmentations(text: str) -> list[str]:
    """Parse the value of an `augment` setting into names. Raise `RosRlError` if one is not in `AUGMENTATIONS`."""
    names = text.replace(",", " ").split()
    for name in names:
        if name not in AUGMENTATIONS:
            raise unknown_name_error("augmentation", name, AUGMENTATIONS)
    return names


@dataclass(frozen=True)
class LookaheadSettings(SettingsSection):
    """The look-ahead planner. Its network width, discount, learning rate and batch size are in `agent`."""

    key: ClassVar[str] = "lookahead"

    model: str = setting("bundled", "The model of the skill push-ahead: bundled, a run folder, or its agent's file.")
    horizon: int = setting(5, "The steps that are predicted and planned; 0 to act greedily on Q.", within=(0, 16))
    commit: int = setting(1, "The steps of a plan that are executed before replanning.", within=(1, 16))
    score: str = setting(
        "full",
        "A plan's score: its return, averaged over the depths, or its final value alone.",
        choices=("full", "value"),
    )
    offsets: str = setting("1 2", "The past steps that the encoder observes, counted back from now.", separator=" ")
    bins: int = setting(31, "The number of bins in the predicted reward distribution.", within=(2, 255))
    blind: bool = setting(False, "Hide the actions from the transition model, as a baseline.")
    updates: int = setting(4000, "The total number of gradient steps; 0 only to collect data.", within=_UPDATES_RANGE)
    pretrain: int = setting(
        0, "The first this many updates pretrain the encoder, without rewards.", within=_UPDATES_RANGE
    )
    thaw_after: int = setting(
        0, "Updates after pretraining for which the image encoder stays frozen.", within=_UPDATES_RANGE
    )
    imagine_after: int = setting(
        200, "Updates after pretraining before the heads also learn from predicted states.", within=_UPDATES_RANGE
    )
    joint_after: int = setting(
        400,
        "Updates after pretraining before the transition model's gradient reaches the encoder.",
        within=_UPDATES_RANGE,
    )
    trace: float = setting(0.0, "The λ of the Q targets' λ-returns; 0 for one-step targets.", within=_UNIT_RANGE)
    teacher: str = setting(
        "q",
        "The policy that collects data, with noise: greedy Q, or the environment's script.",
        choices=("q", "script"),
    )
    epsilon: float = setting(
        0.2, "With the teacher q, the final probability of exploring in each action dimension.", within=_UNIT_RANGE
    )
    first_epsilon: float = setting(
        0.8, "The initial epsilon, which decays linearly over the first half of the steps.", within=_UNIT_RANGE
    )
    stickiness: float = setting(
        0.5, "The probability that an exploring action dimension repeats its last value.", within=(0.0, 0.99)
    )
    capacity: int = setting(500_000, "The replay buffer's capacity, in steps.", within=(100, 10**8))
    held_out: float = setting(0.05, _HELD_OUT_HELP, within=(0.0, 0.5))
    augment: str = setting("", _AUGMENT_HELP, separator=" ")
    workers: int = setting(0, _WORKERS_HELP, within=(0, 16))

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.history, augmentations(self.augment)  # Parsing them validates them.

    @property
    def history(self) -> list[int]:
        """The distinct values of `offsets`, in ascending order."""
        return sorted(set(parse_positive_ints("lookahead.offsets", self.offsets, _MAX_HISTORY_OFFSET)))


@dataclass(frozen=True)
class DynamicsSettings(SettingsSection):
    """The frame predictor. A model is `bundled`, or a file of `ros-rl foresight train`."""

    key: ClassVar[str] = "dynamics"

    moving: str = setting("bundled", "The model of objects that move by themselves.")
    primitives: str = setting("bundled", "The model of what a push, a grasp or a place does.")
    surprise: str = setting(
        "ignore",
        "What the coordinator does about surprise, the prediction error after each action.",
        choices=("ignore", "publish", "pause"),
    )
    alarm_m: float = setting(0.0, "A greater surprise is an alarm; 0 for the model's own threshold.", "m", (0.0, 1.0))
    intercept_by: str = setting(
        "line",
        "How intercept forecasts: by a straight line fitted to the object's last positions, or by the model `moving`.",
        choices=("line", "predictor"),
    )
    memory: str = setting("spatial", "A new model's recurrent core; bypass has no memory.", choices=MEMORIES)
    width: int = setting(16, "A new model's number of feature channels.", within=(4, 256))
    frames: int = setting(3, "The number of consecutive frames stacked in a new model's input.", within=(1, 8))
    horizon: int = setting(3, "The number of future frames that are predicted.", within=(1, 16))
    updates: int = setting(2000, "The number of gradient steps (Adam).", within=(1, 10**7))
    batch_size: int = setting(16, "Sequences in each batch.", within=(1, 1024))
    learning_rate: float = setting(0.003, "The peak learning rate.", within=(1e-7, 0.1))
    emphasis: float = setting(2.0, "The extra loss weight of a pixel that changes.", within=(0.0, 100.0))
    held_out: float = setting(0.1, _HELD_OUT_HELP, within=(0.0, 0.5))
    augment: str = setting("turn", _AUGMENT_HELP, separator=" ")
    workers: int = setting(0, _WORKERS_HELP, within=(0, 16))

    def __post_init__(self) -> None:
        super().__post_init__()
        augmentations(self.augment)
