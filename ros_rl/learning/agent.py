"""A DQN or PPO agent: its network, its observation and action spaces, and its file format."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
import torch
from torch import Tensor

from ros_rl.core.agent_settings import AgentSettings
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.learning.encoders import FrozenEncoder, ObservationEncoder
from ros_rl.learning.networks import ActorCritic, QNetwork
from ros_rl.learning.spaces import ActionSpec, InputSpec, input_specs
from ros_rl.learning.weights import arrays_to_tensors, seeded, weights_to_arrays
from ros_rl.store.run import AGENT
from ros_rl.store.tensor_files import TensorFormat

Env = gymnasium.Env[Any, Any]
Actor = Callable[[Any], Any]  # Maps an observation to an action. It may keep state, so it serves one episode.
FORMAT = TensorFormat("agent", "ros_rl agent", "ros-rl train --env")


@dataclass(frozen=True)
class SpaceSpec:
    """The observation and action spaces that an agent was trained on.

    Attributes:
        env: The Gymnasium id of the environment.
        inputs: One entry for each leaf of the observation space.
        actions: The action space.
    """

    env: str
    inputs: list[InputSpec]
    actions: ActionSpec

    def check_fits(self, observations: gymnasium.Space[Any], actions: gymnasium.Space[Any], use: str) -> None:
        """Raise RosRlError unless the spaces equal the trained ones. `use` names their owner in the message."""
        if (input_specs(observations), ActionSpec.of(actions)) != (self.inputs, self.actions):
            spaces = " ".join(f"{observations!s:.200} and {actions!s:.200}".split())
            raise RosRlError(
                f"The agent was trained on '{self.env}', whose observations or actions are not those of {use} "
                f"({spaces}). Train an agent for it, with the same settings."
            )

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> Self:
        """Rebuild the configuration from the metadata of a model file."""
        fields = {name: value for name, value in metadata.items() if name != "command"}
        fields["inputs"] = [InputSpec(**each) for each in metadata["inputs"]]
        fields["actions"] = ActionSpec(**metadata["actions"])
        return cls(**fields)


@dataclass(frozen=True)
class AgentConfig(SpaceSpec):
    """Everything that is needed to rebuild an agent's network. It is stored in the agent's file.

    Attributes:
        algorithm: `dqn` or `ppo`.
        width: Units in each hidden layer.
        normalize: Whether vector inputs are standardised by running statistics.
        recurrent: Whether the actor and the critic each have a GRU (PPO only).
        encoder: Path of the weights of a frozen ResNet-18 that embeds images; empty to learn an encoder.
    """

    algorithm: str
    width: int
    normalize: bool
    recurrent: bool
    encoder: str

    @classmethod
    def of(cls, env: Env, settings: Settings) -> "AgentConfig":
        """Return the configuration that the settings ask for in this environment."""
        agent = settings.agent
        specs = input_specs(env.observation_space), ActionSpec.of(env.action_space)
        recurrent = settings.ppo.recurrent and agent.algorithm == "ppo"
        return cls(agent.env, *specs, agent.algorithm, agent.width, agent.normalize, recurrent, agent.encoder)


class Agent:
    """A Q-network or an actor-critic, with the preprocessing that it needs to act on raw observations."""

    network: QNetwork | ActorCritic

    def __init__(self, config: AgentConfig, seed: int = 0) -> None:
        self.config = config
        self._frozen_encoder = FrozenEncoder(Path(config.encoder).expanduser()) if config.encoder else None
        with seeded(seed):
            encoders = [
                ObservationEncoder(config.inputs, config.normalize, bool(self._frozen_encoder)) for _ in range(2)
            ]
            if config.algorithm == "dqn":
                self.network = QNetwork(encoders[0], config.width, config.actions.choices)
            else:
                self.network = ActorCritic(encoders, config.width, config.actions, config.recurrent)

    def read(self, observation: Any) -> list[Array]:
        """Convert an observation to one array for each input. A frozen encoder replaces images by embeddings."""
        arrays = []
        for spec in self.config.inputs:
            array = spec.read(observation)
            arrays.append(self._frozen_encoder(array) if self._frozen_encoder and spec.kind == "image" else array)
        return arrays

    def actor(self) -> Actor:
        """Return a greedy policy for one episode. Each has its own recurrent state, which starts at zero."""
        network = self.network
        actions = self.config.actions
        hidden = torch.zeros(1, self.config.width)

        @torch.inference_mode()
        def act(observation: Any) -> Any:
            nonlocal hidden
            inputs = stack_inputs([self.read(observation)])
            if isinstance(network, QNetwork):
                return actions.from_choice(int(network(inputs).argmax()))
            outputs, hidden = network.actor(inputs, hidden)
            return actions.from_factors(network.sample(outputs, None)[0].numpy())

        return act

    def to_bytes(self, command: str) -> bytes:
        """Serialise the agent as a safetensors file that records the command which trained it."""
        return FORMAT.to_bytes(weights_to_arrays(self.network), {"command": command, **asdict(self.config)})

    @classmethod
    def load(cls, path: Path, encoder: str = "") -> "Agent":
        """Load an agent from its file or its run folder. `encoder` overrides the stored path of a frozen encoder."""
        path = path / AGENT if path.is_dir() else path
        tensors, metadata = FORMAT.read(path)
        try:
            metadata["encoder"] = metadata["encoder"] and (encoder or metadata["encoder"])
            AgentSettings(algorithm=metadata["algorithm"], width=metadata["width"])  # Validates both values.
            agent = cls(AgentConfig.from_metadata(metadata))
            agent.network.load_state_dict(arrays_to_tensors(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged_error(path) from None
        return agent


def stack_inputs(observations: Sequence[Sequence[Array]]) -> list[Tensor]:
    """Stack preprocessed observations into one tensor for each input, with the batch along the first axis."""
    return [torch.from_numpy(np.array(column)) for column in zip(*observations, strict=True)]
