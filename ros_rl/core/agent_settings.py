"""Settings of DQN and PPO, and of the wrappers around their Gymnasium environments."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import SettingsSection, setting

ALGORITHMS = ("dqn", "ppo")  # the model-free ones
LOOKAHEAD = "lookahead"  # the model-based planner
_FRACTION_RANGE = (0.0, 1.0)
_STEP_RANGE = (1, 10**8)


@dataclass(frozen=True)
class AgentSettings(SettingsSection):
    """The agent for a Gymnasium environment. Some environments have tuned defaults, here and in `dqn` and `ppo`."""

    key: ClassVar[str] = "agent"

    env: str = setting("", "Gymnasium environment id; empty for none.")
    algorithm: str = setting("ppo", "The reinforcement learning algorithm.", choices=(*ALGORITHMS, LOOKAHEAD))
    width: int = setting(64, "Units in each of the two hidden layers.", within=(4, 4096))
    discount: float = setting(0.99, "Discount factor (gamma).", within=(0.0, 0.9999))
    learning_rate: float = setting(0.001, "Adam learning rate.", within=(1e-7, 0.1))
    anneal_steps: int = setting(
        0,
        "The learning rate decays linearly towards 0 at this step, but stops at a tenth; 0 for a constant rate.",
        within=(0, 10**8),
    )
    batch_size: int = setting(64, "Minibatch size, in environment steps.", within=(1, 65536))
    normalize: bool = setting(False, "Normalise vector observations by their running mean and standard deviation.")
    encoder: str = setting(
        "", "File of ResNet-18 weights to use as a frozen image encoder; empty to learn from pixels."
    )
    save_steps: int = setting(
        5000, "Environment steps between snapshots of the learner's whole state.", within=_STEP_RANGE
    )
    log_steps: bool = setting(
        False, "DQN and PPO: log every step in the run, as training data for a look-ahead planner."
    )


@dataclass(frozen=True)
class DqnSettings(SettingsSection):
    """Deep Q-learning (DQN)."""

    key: ClassVar[str] = "dqn"

    capacity: int = setting(100_000, "Replay buffer size in transitions, relabelled ones included.", within=(10, 10**7))
    warm_up: int = setting(1000, "Environment steps before the first gradient update.", within=(0, 10**8))
    update_every: int = setting(1, "Environment steps between gradient updates.", within=_STEP_RANGE)
    target_every: int = setting(250, "Gradient updates between copies to the target network.", within=_STEP_RANGE)
    double: bool = setting(
        True, "Double DQN: the online network picks the next action, and the target network values it."
    )
    rewards: int = setting(
        1, "The n of n-step returns: rewards that a target sums before it bootstraps.", within=(1, 32)
    )
    hindsight: int = setting(
        4,
        "Hindsight experience replay (HER): future achieved goals that each transition is also stored with.",
        within=(0, 32),
    )
    epsilon: float = setting(
        0.05, "Final probability of a random action in epsilon-greedy exploration.", within=_FRACTION_RANGE
    )
    explore_steps: int = setting(
        10_000, "Environment steps over which epsilon falls from 1 to `epsilon`.", within=_STEP_RANGE
    )
    max_repeat: int = setting(
        1, "While epsilon falls, each random action is held for 1 to this many steps.", within=(1, 1000)
    )


@dataclass(frozen=True)
class PpoSettings(SettingsSection):
    """Proximal policy optimisation (PPO)."""

    key: ClassVar[str] = "ppo"

    envs: int = setting(8, "Number of parallel environments.", within=(1, 1024))
    workers: bool = setting(False, "Run each environment in its own process.")
    horizon: int = setting(
        128, "Rollout length: steps of each environment between two rounds of updates.", within=(2, 100_000)
    )
    epochs: int = setting(10, "Optimisation epochs over each rollout.", within=(1, 1000))
    gae: float = setting(0.95, "The λ of generalised advantage estimation (GAE).", within=_FRACTION_RANGE)
    clip: float = setting(
        0.2, "Clip range of the probability ratio between the new and the old policy.", within=(0.01, 1.0)
    )
    kl: float = setting(
        0.03, "Target KL divergence. A round of updates stops early at 1.5 times this; 0 for never.", within=(0.0, 10.0)
    )
    entropy: float = setting(0.0, "Coefficient of the entropy bonus.", within=_FRACTION_RANGE)
    recurrent: bool = setting(False, "Give the actor and the critic a GRU each.")


@dataclass(frozen=True)
class WrapperSettings(SettingsSection):
    """Gymnasium wrappers around the environment. `eval` takes those that change observations from the run."""

    key: ClassVar[str] = "wrappers"

    repeat_chance: float = setting(
        0.0, "Probability that an action is repeated, drawn again after each repeat.", within=(0.0, 0.95)
    )
    random_chance: float = setting(
        0.0, "Probability that an action is replaced by a random one.", within=_FRACTION_RANGE
    )
    disturb_every: int = setting(
        0, "Insert two random actions after every this many steps; 0 for never.", within=(0, 10**6)
    )
    jitter: float = setting(
        0.0, "Colour jitter: the largest relative change of an episode's colours.", within=(0.0, 0.5)
    )
    side_px: int = setting(0, "Resize images to this side length in pixels; 0 to keep their size.", within=(0, 512))
    color: str = setting("rgb", "Colour space to which RGB images are converted.", choices=("rgb", "grey", "lab"))
    frames: int = setting(1, "Frame stacking: the number of observations in a stack.", within=(1, 16))
    imagine: str = setting(
        "",
        "Video predictor whose imagined future frames extend the observation: scratch, bundled or a file; empty for "
        "none.",
    )
    imagined: int = setting(3, "Number of imagined frames that follow the real ones.", within=(1, 16))
    tune_every: int = setting(
        64, "Training steps between fine-tuning updates of the video predictor; 0 to freeze it.", within=(0, 10**8)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.imagine and self.color == "lab":
            raise RosRlError("Frames are imagined in rgb or grey, not in lab. Change wrappers.color.")
