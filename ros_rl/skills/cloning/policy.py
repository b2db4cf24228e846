"""Running cloned skills, and their file format."""

from collections import deque
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.streaming import StreamStep
from ros_rl.learning.weights import arrays_to_tensors, weights_to_arrays
from ros_rl.skills.cloning.demonstrations import encode_observation
from ros_rl.skills.cloning.network import (
    FEATURES_PER_KEYPOINT,
    KEYPOINTS,
    TOOL_SIGNALS,
    SkillNetwork,
    SkillNetworkConfig,
)
from ros_rl.skills.context import SkillContext
from ros_rl.skills.scripts import Controller
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("file of cloned skills", "ros_rl cloned skills", "ros-rl skill clone")
_Observation = dict[str, Array]


class BehaviorCloningPolicy:
    """A trained `SkillNetwork` as a `SkillSet`.

    The network is frozen: it has no gradients and no running statistics, so training a master policy cannot change it.
    """

    def __init__(self, network: SkillNetwork) -> None:
        self.network = network.requires_grad_(False)
        self.names = network.config.names
        self._config = network.config

    def controller(self, name: str) -> Controller:
        """Return a controller for one call of the skill. Its first observation fills the whole frame stack."""
        skill = torch.tensor([self.names.index(name)])
        history = deque[_Observation](maxlen=self._config.frames)

        def act(context: SkillContext) -> StreamStep:
            history.extend([self._observe(context)] * (1 if history else self._config.frames))
            signals = torch.from_numpy(history[-1]["signals"])[None]
            velocities, close_logits = self.network(self._keypoints_m(context, list(history), skill), signals, skill)
            velocity = (velocities[0, 0] * self.network.velocity_spread).numpy().astype(float)
            return StreamStep(velocity, bool(close_logits[0, 0] > 0), self._config.of_joints)

        return act

    def keypoints(self, context: SkillContext) -> Array:
        """Return every skill's keypoints in the current image, relative to the tool, as one feature vector."""
        observation = self._observe(context)
        signals = torch.from_numpy(observation["signals"])[None]
        history = [observation] * self._config.frames
        per_skill_m = (self._keypoints_m(context, history, torch.tensor([skill])) for skill in range(len(self.names)))
        return np.hstack([self.network.keypoint_features(each_m, signals)[0].numpy() for each_m in per_skill_m])

    @property
    def keypoint_size(self) -> int:
        """The length of the vector that `keypoints` returns. It raises `RosRlError` if the network takes no images."""
        if self._config.sees == "positions":
            raise RosRlError(
                "These skills see no images, so they have no keypoints. Set skills.master_sees to positions."
            )
        return FEATURES_PER_KEYPOINT * KEYPOINTS * len(self.names)

    def to_bytes(self, command: str) -> bytes:
        """Return the contents of the policy's file, which notes the command that trained it."""
        return FORMAT.to_bytes(weights_to_arrays(self.network), {"command": command, **asdict(self._config)})

    @classmethod
    def load(cls, path: Path) -> "BehaviorCloningPolicy":
        """Load a file of `ros-rl skill clone`. Raise `RosRlError` if it is damaged or of another kind."""
        tensors, metadata = FORMAT.read(path)
        try:
            config = SkillNetworkConfig(**{name: value for name, value in metadata.items() if name != "command"})
            network = SkillNetwork(config)
            network.load_state_dict(arrays_to_tensors(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged_error(path) from None
        return cls(network)

    def _observe(self, context: SkillContext) -> _Observation:
        arm = context.arm
        with_color = self._config.sees in ("color", "both")
        observation = encode_observation([context.latest_heightmap], arm, context.workspace, with_color)
        if self._config.signals not in (TOOL_SIGNALS, len(observation["signals"])):
            raise RosRlError(
                f"These skills were cloned for an arm with {self._config.signals - TOOL_SIGNALS} joints, but this one "
                f"has {len(arm.joints_rad)}. Clone them for this arm."
            )
        return observation

    def _keypoints_m(self, context: SkillContext, history: list[_Observation], skill: Tensor) -> Tensor:
        if self._config.sees == "positions":
            return torch.tensor(np.array([[context.cube_m, context.bowl_m]]) - context.workspace.centre_m).float()
        depth = torch.from_numpy(np.concatenate([each["depth"] for each in history]))[None] / 255
        color = torch.from_numpy(np.concatenate([each["color"][0] for each in history]))[None] / 255
        return self.network.locate(depth[:, :0] if self._config.sees == "color" else depth, color, skill)[0]
