"""The settings of DQN and PPO, and of the wrappers around their environments."""

from dataclasses import dataclass
from typing import ClassVar

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_base import SettingsSection, setting

ALGORITHMS, LOOKAHEAD = ("dqn", "ppo"), "lookahead"
_SHARE, _STEPS = (0.0, 1.0), (1, 10**8)


@dataclass(frozen=True)
class AgentSettings(SettingsSection):
    """What learns in a Gymnasium environment. Some environments bring tuned defaults, here and in `dqn` and `ppo`."""

    key: ClassVar[str] = "agent"

    env: str = setting("", "The environment's id; empty for none.")
    algorithm: str = setting("ppo", "The learner.", choices=(*ALGORITHMS, LOOKAHEAD))
    width: int = setting(64, "Units in each of the two hidden layers.", within=(4, 4096))
    discount: float = setting(0.99, "The weight of the next state's value.", within=(0.0, 0.9999))
    learning_rate: float = setting(0.001, "Adam's step size.", within=(1e-7, 0.1))
    anneal_steps: int = setting(0, "It falls to a tenth over this many steps; 0 to keep it.", within=(0, 10**8))
    batch_size: int = setting(64, "Steps in one update.", within=(1, 65536))
    normalize: bool = setting(False, "Standardise vector inputs by their running mean and spread.")
    encoder: str = setting("", "A file of ResNet-18 weights that embeds images, frozen; empty to learn from pixels.")
    save_steps: int = setting(5000, "The learner's whole state is saved this often.", within=_STEPS)
    log_steps: bool = setting(False, "DQN and PPO keep every step in the run, for a look-ahead planner to learn from.")


@dataclass(frozen=True)
class DqnSettings(SettingsSection):
    """Deep Q-learning."""

    key: ClassVar[str] = "dqn"

    capacity: int = setting(100_000, "Steps in replay, relabelled ones included.", within=(10, 10**7))
    warm_up: int = setting(1000, "Steps before the first update.", within=(0, 10**8))
    update_every: int = setting(1, "Steps from one update to the next.", within=_STEPS)
    target_every: int = setting(250, "Updates from one copy to the target network to the next.", within=_STEPS)
    double: bool = setting(True, "The online network picks the next action, and the target network values it.")
    rewards: int = setting(1, "How many steps' rewards a target sums before it trusts a value.", within=(1, 32))
    hindsight: int = setting(4, "Later achieved goals that each step is also stored with.", within=(0, 32))
    epsilon: float = setting(0.05, "The share of random actions, in the end.", within=_SHARE)
    explore_steps: int = setting(10_000, "It falls to that from 1 over this many.", within=_STEPS)


@dataclass(frozen=True)
class PpoSettings(SettingsSection):
    """Proximal policy optimisation."""

    key: ClassVar[str] = "ppo"

    envs: int = setting(8, "Copies of the environment.", within=(1, 1024))
    workers: bool = setting(False, "Each copy runs in a process of its own.")
    horizon: int = setting(128, "Steps of each between two rounds of updates.", within=(2, 100_000))
    epochs: int = setting(10, "Passes over them.", within=(1, 1000))
    gae: float = setting(0.95, "The λ of generalised advantage estimation.", within=_SHARE)
    clip: float = setting(0.2, "How far the ratio of the new policy to the old may count.", within=(0.01, 1.0))
    kl: float = setting(0.03, "A round ends at 1.5 times this divergence; 0 for never.", within=(0.0, 10.0))
    entropy: float = setting(0.0, "The weight of the entropy bonus.", within=_SHARE)
    recurrent: bool = setting(False, "Give the actor and the critic a GRU each.")


@dataclass(frozen=True)
class WrapperSettings(SettingsSection):
    """What stands between an environment and its agent. `eval` takes those that shape observations from a run."""

    key: ClassVar[str] = "wrappers"

    repeat_chance: float = setting(0.0, "Each time, that an action is taken once more.", within=(0.0, 0.95))
    random_chance: float = setting(0.0, "That an action is replaced by a random one.", within=_SHARE)
    disturb_every: int = setting(0, "Two random actions follow each this many; 0 for never.", within=(0, 10**6))
    jitter: float = setting(0.0, "Each episode's colours are up to this share off.", within=(0.0, 0.5))
    side_px: int = setting(0, "Images are resized to this; 0 to leave them.", within=(0, 512))
    color: str = setting("rgb", "What RGB images become.", choices=("rgb", "grey", "lab"))
    frames: int = setting(1, "Observations in a stack.", within=(1, 16))
    imagine: str = setting("", "The predictor of imagined frames: scratch, bundled, or a file; empty for none.")
    imagined: int = setting(3, "How many follow the real ones.", within=(1, 16))
    tune_every: int = setting(
        64, "Steps of training from one of its updates to the next; 0 for none.", within=(0, 10**8)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.imagine and self.color == "lab":
            raise RosRlError("Frames are imagined in rgb or grey, not in lab. Change wrappers.color.")
