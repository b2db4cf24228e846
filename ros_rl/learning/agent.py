"""A network with all that it takes to act on an environment's observations, and its file."""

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
from ros_rl.learning.encoders import FrozenEncoder, Fusion
from ros_rl.learning.networks import ActorCritic, QNetwork
from ros_rl.learning.spaces import Actions, Input, inputs_of
from ros_rl.learning.weights import arrays_of, seeded, tensors_of
from ros_rl.store.run import AGENT
from ros_rl.store.tensor_files import TensorFormat

Env = gymnasium.Env[Any, Any]
Actor = Callable[[Any], Any]  # from an observation to an action, for the length of one episode
FORMAT = TensorFormat("agent", "ros_rl agent", "ros-rl train --env")


@dataclass(frozen=True)
class SpaceSpec:
    """What an agent was trained on."""

    env: str
    inputs: list[Input]
    actions: Actions

    def check_fits(self, observations: gymnasium.Space[Any], actions: gymnasium.Space[Any], use: str) -> None:
        if (inputs_of(observations), Actions.of(actions)) != (self.inputs, self.actions):
            raise RosRlError(
                f"The agent was trained on '{self.env}', whose observations or actions are not those of {use}. "
                "Train one for it, with the same settings."
            )

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        facts = facts | {"inputs": [Input(**each) for each in facts["inputs"]], "actions": Actions(**facts["actions"])}
        return cls(**{name: fact for name, fact in facts.items() if name != "command"})


@dataclass(frozen=True)
class AgentConfig(SpaceSpec):
    algorithm: str
    width: int
    normalize: bool
    recurrent: bool
    encoder: str

    @classmethod
    def of(cls, env: Env, settings: Settings) -> "AgentConfig":
        agent, spaces = settings.agent, (inputs_of(env.observation_space), Actions.of(env.action_space))
        recurrent = settings.ppo.recurrent and agent.algorithm == "ppo"
        return cls(agent.env, *spaces, agent.algorithm, agent.width, agent.normalize, recurrent, agent.encoder)


class Agent:
    network: QNetwork | ActorCritic

    def __init__(self, design: AgentConfig, seed: int = 0) -> None:
        self.design = design
        self._embed = FrozenEncoder(Path(design.encoder).expanduser()) if design.encoder else None
        with seeded(seed):
            fusions = [Fusion(design.inputs, design.normalize, bool(self._embed)) for _ in range(2)]
            if design.algorithm == "dqn":
                self.network = QNetwork(fusions[0], design.width, design.actions.choices)
            else:
                self.network = ActorCritic(fusions, design.width, design.actions, design.recurrent)

    def read(self, observation: Any) -> list[Array]:
        return [
            self._embed(each.read(observation)) if self._embed and each.kind == "image" else each.read(observation)
            for each in self.design.inputs
        ]

    def actor(self) -> Actor:
        """Takes the best action. Each has a memory of its own, so nothing is carried from one episode to the next."""
        network, actions, memory = self.network, self.design.actions, torch.zeros(1, self.design.width)

        @torch.inference_mode()
        def act(observation: Any) -> Any:
            nonlocal memory
            inputs = batched([self.read(observation)])
            if isinstance(network, QNetwork):
                return actions.from_choice(int(network(inputs).argmax()))
            outputs, memory = network.actor(inputs, memory)
            return actions.from_factors(network.draw(outputs, None)[0].numpy())

        return act

    def to_bytes(self, command: str) -> bytes:
        return FORMAT.to_bytes(arrays_of(self.network), {"command": command, **asdict(self.design)})

    @classmethod
    def load(cls, path: Path, encoder: str = "") -> "Agent":
        """From its file or its run's folder. `encoder` says where a frozen one is now, if it has moved."""
        path = path / AGENT if path.is_dir() else path
        tensors, facts = FORMAT.read(path)
        try:
            facts["encoder"] = facts["encoder"] and (encoder or facts["encoder"])
            AgentSettings(algorithm=facts["algorithm"], width=facts["width"])  # which checks them
            agent = cls(AgentConfig.from_facts(facts))
            agent.network.load_state_dict(tensors_of(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged(path) from None
        return agent


def batched(rows: Sequence[Sequence[Array]]) -> list[Tensor]:
    return [torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)]
