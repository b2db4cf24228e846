"""The settings of the task, the Q-network and the learner."""

import re
from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.settings_base import SettingsSection, setting
from ros_rl.core.user_classes import is_class_name

BUILDING_TASKS = ("stack", "row", "square", "unstack")
TASKS = (*BUILDING_TASKS, "clear")
FREEFORM_TASK = "shown"  # The task for goals that a user demonstrates or states. It has no reward and no policy.
ARRANGE_TASK = "arrange"  # The task whose goal is a heightmap.
# The values of task.goal for which the simulator draws a new goal in each trial.
GENERATED_GOALS = (
    "generated",
    *(f"generated:{kind}" for kind in ("stack", "row", "square", "pyramid", "house", "objects", "kit")),
)
NETWORKS = ("equivariant", "pyramid", "densenet", "efficientnet")  # The pixel-wise Q-networks.
GRASP_NETWORK = "grasp"  # It scores sampled grasps instead, and serves only the task `clear`.
PLACEMENT_NETWORK = "placement"  # It predicts where a placed object comes to rest, for the task `arrange`.
_FRACTION = (0.0, 1.0)


@dataclass(frozen=True)
class TaskSettings(SettingsSection):
    """The task, its reward, and when a trial ends."""

    key: ClassVar[str] = "task"

    name: str = setting("stack", f"{', '.join(TASKS)}, {ARRANGE_TASK}, {FREEFORM_TASK}, or your own as module:Class.")
    goal: str = setting(
        "",
        "For `arrange`: a heightmap file of the finished arrangement. In simulation also a scene file, or one of "
        f"{', '.join(GENERATED_GOALS)}.",
    )
    goal_color: bool = setting(True, "For `arrange`: whether an object must have the colour that the goal shows.")
    blocks: int = setting(4, "The number of cubes in a building task. A `square` has four.", within=(2, 6))
    block_size_m: float = setting(
        0.0, "The cubes' edge length. With 0 it is measured, and simulated at 4 to 5 cm.", "m", (0.0, 0.07)
    )
    colors: str = setting(
        "",
        f"Colours to lift for `clear`, or their order from the bottom for `stack`: {', '.join(COLORS)}.",
        separator=",",
    )
    reward: str = setting(
        "auto",
        "The reward function; auto is trial for `stack` and progress for the others.",
        choices=("auto", "base", "situation_removal", "progress", "trial", "discounted"),
    )
    last_step: str = setting(
        "double",
        "The trial reward's target for the last action: 2 r, or (1 + discount) r.",
        choices=("double", "discount"),
    )
    pushes: bool = setting(True, "Whether the arm may push.")
    push_reward: float = setting(0.1, "The reward weight of a push, where a grasp has 1.", within=_FRACTION)
    stall_actions: int = setting(10, "A trial ends after this many actions in a row change nothing.", within=(1, 100))
    train_objects: int = setting(10, "Objects in a `clear` heap in training.", within=(1, 40))
    eval_objects: int = setting(30, "Objects in a `clear` heap in evaluation.", within=(1, 40))
    train_packs: float = setting(
        0.6, "The fraction of `clear` training trials with tightly packed blocks, not heaps.", within=_FRACTION
    )
    eval_packs: bool = setting(False, "Evaluate `clear` on packs in which no block has room for the fingers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name not in (*TASKS, ARRANGE_TASK, FREEFORM_TASK) and not is_class_name(self.name):
            raise unknown_name_error("task.name", self.name, (*TASKS, ARRANGE_TASK))
        if self.goal.startswith("generated:") and self.goal not in GENERATED_GOALS:
            raise unknown_name_error("generated goal", self.goal, GENERATED_GOALS)
        if 0 < self.block_size_m < 0.025:
            raise RosRlError(
                f"task.block_size_m is {self.block_size_m}, too low to tell from noise. Use 0.025 or more."
            )
        if self.name == "square" and self.blocks != 4:
            raise RosRlError(f"A square has 4 blocks, not {self.blocks}. Leave task.blocks out.")
        names = self.color_names
        for name in names:
            if name not in COLORS:
                raise unknown_name_error("colour", name, COLORS)
        if names and self.name in ("row", "square", "unstack", ARRANGE_TASK):
            raise RosRlError(
                f"The task '{self.name}' has no colour goal. Leave task.colors out, or use stack or clear."
            )
        if names and self.name == "stack" and not len(names) == len(set(names)) == self.blocks:
            raise RosRlError(
                f"task.colors must name {self.blocks} different colours, one for each block. Change it, or task.blocks."
            )

    @property
    def goal_is_simulated(self) -> bool:
        """Whether the task is `arrange`, with a goal that the simulator renders."""
        from_scene = self.goal in GENERATED_GOALS or self.goal.lower().endswith((".yaml", ".yml"))
        return self.name == ARRANGE_TASK and from_scene

    @property
    def reward_kind(self) -> str:
        """The reward function, with `auto` resolved for the task."""
        if self.reward != "auto":
            return self.reward
        # Only the trial reward penalises a grasp whose cube, held askew, then toppled the tower.
        return "trial" if self.name == "stack" else "progress"

    @property
    def color_names(self) -> list[str]:
        """The colours of `colors`, as a list in lower case."""
        return re.findall(r"[^\s,;]+", self.colors.lower())


@dataclass(frozen=True)
class NetworkSettings(SettingsSection):
    """The network that is trained from scratch. A checkpoint brings its own, and takes only `device` from here."""

    key: ClassVar[str] = "network"

    name: str = setting(
        "equivariant",
        "The architecture: equivariant or pyramid, which are compact Q-networks; densenet or efficientnet, which "
        "rotate their input; grasp, which scores sampled grasps for `clear`; or your own as module:Class.",
    )
    symmetric_grasps: bool = setting(True, "Give grasps that are 180 degrees apart the same Q-value.")
    depth_history: bool = setting(False, "Add the heightmaps from before the last two actions to the input.")
    marks: bool = setting(True, "Add the task's progress, and which pixels are built or wanted, to the input.")
    dilated: bool = setting(True, "For `efficientnet`: dilate its last stage, which doubles its resolution.")
    imagenet: str = setting("", "For `densenet` or `efficientnet`: a file of torchvision's ImageNet weights.")
    device: str = setting("auto", "auto (CUDA where there is one), cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name not in (*NETWORKS, GRASP_NETWORK) and not is_class_name(self.name):
            raise unknown_name_error("network.name", self.name, (*NETWORKS, GRASP_NETWORK))
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise unknown_name_error("network.device", self.device, ("auto", "cpu", "cuda"))
        if self.imagenet and self.name not in NETWORKS[2:]:
            raise RosRlError(f"There are no ImageNet weights for '{self.name}'. Use densenet or efficientnet.")


@dataclass(frozen=True)
class LearnerSettings(SettingsSection):
    """Q-learning: the update, the replay buffer, exploration and the hand-written priors."""

    key: ClassVar[str] = "learner"

    method: str = setting("q", "Q-learning, or a classifier of immediate success.", choices=("q", "reactive"))
    discount: float = setting(0.5, "The discount factor.", within=(0.0, 0.99))
    push_gain: float = setting(
        0.25, "A push also earns this fraction of the rise in the best grasp's value.", within=_FRACTION
    )
    optimizer: str = setting("adamw", "AdamW, or SGD with momentum 0.9.", choices=("adamw", "sgd"))
    learning_rate: float = setting(0.002, "The initial learning rate.", within=(1e-7, 0.1))
    weight_decay: float = setting(0.6, "The optimiser's weight decay.", within=(0.0, 10.0))
    averaging: float = setting(
        0.01, "The rate of the moving average (EMA) of the weights, which acts and bootstraps.", within=(1e-4, 1.0)
    )
    test_learning_rate: float = setting(1e-5, "Plain SGD's learning rate in the mode `adapt`.", within=(1e-7, 0.1))
    batch_size: int = setting(128, "Replayed actions in one update.", within=(1, 4096))
    mixed_precision: bool = setting(False, "Learn in bfloat16 where that is safe. Acting stays in full precision.")
    updates_per_action: int = setting(8, "Gradient updates after each action.", within=(1, 1000))
    refreshes_per_action: int = setting(2, "Cached next-state values recomputed after each action.", within=(0, 100))
    augment: bool = setting(True, "Rotate, mirror and shift replayed actions, for the compact networks.")
    replay: str = setting(
        "uniform", "Replay sampling: uniform, or prioritised by TD error (`surprise`).", choices=("uniform", "surprise")
    )
    replay_capacity: int = setting(
        10_000, "Actions in the replay buffer, 70 kB each; older ones are reloaded from disk.", within=(10, 1_000_000)
    )
    demonstrations: int = setting(
        0, "How many actions at the log's start are demonstrations; `train --demos` sets it.", within=(0, 10**6)
    )
    cold_start: bool = setting(
        False, "In the first 60 actions, reinitialise a primitive's head every 10 until it succeeds."
    )
    masks: bool = setting(True, "Choose, explore and bootstrap only inside the contact masks.")
    exploration: str = setting(
        "boltzmann", "The exploration rule in training: Boltzmann or epsilon-greedy.", choices=("boltzmann", "epsilon")
    )
    anneal_actions: int = setting(
        1000, "Actions over which exploration and the learning rate decay.", within=(1, 10**7)
    )
    temperature_start: float = setting(0.1, "Boltzmann temperature at first.", within=(1e-4, 100.0))
    temperature_end: float = setting(0.01, "Boltzmann temperature once annealed.", within=(1e-4, 100.0))
    epsilon_start: float = setting(0.5, "The fraction of actions that explore at first.", within=(1e-4, 1.0))
    epsilon_end: float = setting(0.01, "The fraction of actions that explore once annealed.", within=(1e-4, 1.0))
    retry_temperature: float = setting(
        0.05,
        "Sampling temperature added by each failure in a row, relative to the best value; 0 for greedy.",
        within=(0.0, 100.0),
    )
    rescue_after: int = setting(
        0, "After this many failures in a row the heuristic chooses; 0 for never.", within=(0, 100)
    )
    tolerance_m: float = setting(
        0.005, "The position error that Q smoothing allows for; 0 also switches edge weighting off.", "m", (0.0, 0.05)
    )
    q_smoothing: bool = setting(True, "Blur the Q-maps by `tolerance_m` before an action is chosen.")
    edge_weighting: bool = setting(True, "In tasks that place, prefer grasps and places away from edges.")
    feasibility_mask: bool = setting(True, "Unless exploring, avoid actions that leave the gripper no room.")
    avoid_repeats: bool = setting(True, "Unless exploring, avoid actions near those that just changed nothing.")
    checkpoint_actions: int = setting(250, "Actions between numbered checkpoints.", within=(1, 10**7))
    snapshot_actions: int = setting(25, "Actions between saves of the trainer's whole state.", within=(1, 10**7))
    rating_actions: int = setting(
        500, "The window, in actions, of the success rates by which the best weights are kept.", within=(5, 10**7)
    )
    fall_back: bool = setting(False, "Go back to the best weights when the success rates collapse.")
