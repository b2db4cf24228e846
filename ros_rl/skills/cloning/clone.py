"""Cloned skills at work, and their file."""

from collections import deque
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.streaming import Step
from ros_rl.rl.weights import arrays_of, tensors_of
from ros_rl.skills.cloning.demonstrations import seen
from ros_rl.skills.cloning.network import KEYPOINTS, Design, SkillNetwork
from ros_rl.skills.scripts import Control
from ros_rl.skills.station import Station
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("file of cloned skills", "ros_rl cloned skills", "ros-rl skill clone")
_Sight = dict[str, Array]


class Clone:
    """Nothing can train its network: it runs without gradients, and has no running statistics."""

    def __init__(self, network: SkillNetwork) -> None:
        self.network, self._design, self.names = network.requires_grad_(False), network.design, network.design.names

    def control(self, name: str) -> Control:
        skill, sights = torch.tensor([self.names.index(name)]), deque[_Sight](maxlen=self._design.frames)

        def act(station: Station) -> Step:
            sights.extend([self._see(station)] * (1 if sights else self._design.frames))
            signals = torch.from_numpy(sights[-1]["signals"])[None]
            velocity, closed = self.network(self._locate(station, list(sights), skill), signals, skill)
            velocity = (velocity[0, 0] * self.network.velocity_spread).numpy().astype(float)
            return Step(velocity, bool(closed[0, 0] > 0), self._design.of_joints)

        return act

    def keypoints(self, station: Station) -> Array:
        sight = self._see(station)
        signals, sights = torch.from_numpy(sight["signals"])[None], [sight] * self._design.frames
        each = (self._locate(station, sights, torch.tensor([skill])) for skill in range(len(self.names)))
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
    def load(cls, path: Path) -> "Clone":
        tensors, facts = FORMAT.read(path)
        try:
            network = SkillNetwork(Design(**{name: fact for name, fact in facts.items() if name != "command"}))
            network.load_state_dict(tensors_of(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged(path) from None
        return cls(network)

    def _see(self, station: Station) -> _Sight:
        arm = station.arm
        sight = seen([station.glance], arm, station.workspace, self._design.sees in ("color", "both"))
        if self._design.signals not in (Design.signals_of(0, False), len(sight["signals"])):
            raise RosRlError("These skills were cloned with another arm's joints. Clone them for this one.")
        return sight

    def _locate(self, station: Station, sights: list[_Sight], skill: Tensor) -> Tensor:
        if self._design.sees == "positions":
            return torch.tensor(np.array([[station.cube_m, station.bowl_m]]) - station.workspace.centre_m).float()
        depth = torch.from_numpy(np.concatenate([each["depth"] for each in sights]))[None] / 255
        color = torch.from_numpy(np.concatenate([each["color"][0] for each in sights]))[None] / 255
        return self.network.locate(depth[:, :0] if self._design.sees == "color" else depth, color, skill)[0]
