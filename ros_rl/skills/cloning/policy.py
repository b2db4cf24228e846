"""Cloned skills at work, and their file."""

from collections import deque
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.streaming import StreamStep
from ros_rl.learning.weights import arrays_of, tensors_of
from ros_rl.skills.cloning.demonstrations import seen
from ros_rl.skills.cloning.network import KEYPOINTS, SkillNetwork, SkillNetworkConfig
from ros_rl.skills.context import SkillContext
from ros_rl.skills.scripts import Control
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("file of cloned skills", "ros_rl cloned skills", "ros-rl skill clone")
_Sight = dict[str, Array]


class BehaviorCloningPolicy:
    """Nothing can train its network: it runs without gradients, and has no running statistics."""

    def __init__(self, network: SkillNetwork) -> None:
        self.network, self._design, self.names = network.requires_grad_(False), network.design, network.design.names

    def control(self, name: str) -> Control:
        skill, sights = torch.tensor([self.names.index(name)]), deque[_Sight](maxlen=self._design.frames)

        def act(context: SkillContext) -> StreamStep:
            sights.extend([self._see(context)] * (1 if sights else self._design.frames))
            signals = torch.from_numpy(sights[-1]["signals"])[None]
            velocity, closed = self.network(self._locate(context, list(sights), skill), signals, skill)
            velocity = (velocity[0, 0] * self.network.velocity_spread).numpy().astype(float)
            return StreamStep(velocity, bool(closed[0, 0] > 0), self._design.of_joints)

        return act

    def keypoints(self, context: SkillContext) -> Array:
        sight = self._see(context)
        signals, sights = torch.from_numpy(sight["signals"])[None], [sight] * self._design.frames
        each = (self._locate(context, sights, torch.tensor([skill])) for skill in range(len(self.names)))
        return np.hstack([self.network.relative(keypoints_m, signals)[0].numpy() for keypoints_m in each])

    @property
    def keypoint_size(self) -> int:
        if self._design.sees == "positions":
            raise RosRlError(
                "These skills see no images, so they have no keypoints. Set skills.master_sees to positions."
            )
        return 5 * KEYPOINTS * len(self.names)

    def to_bytes(self, command: str) -> bytes:
        return FORMAT.to_bytes(arrays_of(self.network), {"command": command, **asdict(self._design)})

    @classmethod
    def load(cls, path: Path) -> "BehaviorCloningPolicy":
        tensors, facts = FORMAT.read(path)
        try:
            network = SkillNetwork(
                SkillNetworkConfig(**{name: fact for name, fact in facts.items() if name != "command"})
            )
            network.load_state_dict(tensors_of(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged(path) from None
        return cls(network)

    def _see(self, context: SkillContext) -> _Sight:
        arm = context.arm
        sight = seen([context.glance], arm, context.workspace, self._design.sees in ("color", "both"))
        if self._design.signals not in (SkillNetworkConfig.signals_of(0, False), len(sight["signals"])):
            raise RosRlError("These skills were cloned with another arm's joints. Clone them for this one.")
        return sight

    def _locate(self, context: SkillContext, sights: list[_Sight], skill: Tensor) -> Tensor:
        if self._design.sees == "positions":
            return torch.tensor(np.array([[context.cube_m, context.bowl_m]]) - context.workspace.centre_m).float()
        depth = torch.from_numpy(np.concatenate([each["depth"] for each in sights]))[None] / 255
        color = torch.from_numpy(np.concatenate([each["color"][0] for each in sights]))[None] / 255
        return self.network.locate(depth[:, :0] if self._design.sees == "color" else depth, color, skill)[0]
