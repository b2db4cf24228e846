"""The frame predictor, its file format, and its use on a stream of frames."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.foresight.dynamics.network import FrameNetwork, PredictorConfig
from ros_rl.foresight.files import model_path
from ros_rl.foresight.settings import DynamicsSettings
from ros_rl.learning.weights import arrays_to_tensors, seeded, weights_to_arrays
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("predictor", "ros_rl predictor", "ros-rl foresight train")
_MAX_INPUT_CHANNELS = 4096  # Keeps a damaged file from allocating a huge network.


@dataclass(eq=False)
class Predictor:
    """A frame-prediction network, with what is stored beside it.

    Attributes:
        network: The network.
        alarm_m: For a model of primitives, the surprise that one in twenty held-out actions exceeded.
    """

    network: FrameNetwork
    alarm_m: float = 0.0

    @classmethod
    def untrained(cls, config: PredictorConfig, seed: int) -> "Predictor":
        """Return a predictor with random weights that depend only on the seed."""
        with seeded(seed):
            return cls(FrameNetwork(config))

    @classmethod
    def load(cls, path: Path) -> "Predictor":
        """Load a file of `ros-rl foresight train`. Raise `RosRlError` if it is damaged or of another kind."""
        tensors, metadata = FORMAT.read(path)
        try:
            config = PredictorConfig(**metadata["layout"])
            DynamicsSettings(memory=config.memory, width=config.width, frames=config.frames)  # Checks their ranges.
            if max(config.channels, config.drawn, config.choices) > _MAX_INPUT_CHANNELS:
                raise ValueError
            predictor = cls(cls.untrained(config, 0).network, float(metadata["alarm_m"]))
            predictor.network.load_state_dict(arrays_to_tensors(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged_error(path) from None
        return predictor

    @classmethod
    def of_heightmaps(cls, dynamics: DynamicsSettings, setting_name: str) -> "Predictor":
        """Load the height-frame predictor that the setting "moving" or "primitives" names, and check its inputs."""
        name = getattr(dynamics, setting_name)
        predictor = cls.load(model_path(name, setting_name, f"dynamics.{setting_name}"))
        config = predictor.network.config
        with_primitives = setting_name == "primitives"
        if (config.channels, config.choices, bool(config.drawn)) != (1, 0, with_primitives):
            source = "runs of push, grasp and place" if with_primitives else "heightmaps with no actions"
            raise RosRlError(
                f"dynamics.{setting_name} is '{name}', a predictor of something else. Train one on {source}."
            )
        return predictor

    @property
    def channels(self) -> int:
        """The number of channels in one frame."""
        return self.network.config.channels

    @property
    def needs_actions(self) -> bool:
        """Whether it predicts from actions as well as frames."""
        return bool(self.network.config.drawn or self.network.config.choices)

    def forecaster(self) -> "Forecaster":
        """Return a forecaster for one episode."""
        return Forecaster(self)

    def to_bytes(self, command: str) -> bytes:
        """Return the contents of the predictor's file, which notes the command that trained it."""
        metadata = {"command": command, "layout": asdict(self.network.config), "alarm_m": self.alarm_m}
        return FORMAT.to_bytes(weights_to_arrays(self.network), metadata)

    def start_from(self, other: "Predictor", partly: bool, on_progress: ProgressCallback) -> None:
        """Copy another predictor's weights.

        Tensors whose names or shapes differ raise `RosRlError`. With `partly`, they are skipped and reported instead.
        """
        target, source = self.network.state_dict(), other.network.state_dict()
        matching = {name: each for name, each in source.items() if name in target and each.shape == target[name].shape}
        missing = [name for name in target if name not in matching]
        unused = [name for name in source if name not in matching]
        if missing or unused:
            report = f"Not loaded, and so new: {', '.join(missing) or 'none'}. Not used: {', '.join(unused) or 'none'}."
            if not partly:
                raise RosRlError(
                    f"The model to start from has another architecture. {report} Give --partly to load the rest."
                )
            on_progress(report)
        self.network.load_state_dict(matching, strict=False)


class Forecaster:
    """Runs a predictor along one episode, and keeps its frame stack and recurrent state between calls."""

    def __init__(self, predictor: Predictor) -> None:
        self._network = predictor.network
        self._frames = deque[Tensor](maxlen=self._network.config.frames)
        self._state: Tensor | None = None

    @torch.inference_mode()
    def __call__(self, frame: Array, steps: int, action_indices: Sequence[int] = ()) -> Array:
        """Observe the next real frame (channels, rows, columns), and return the `steps` frames predicted after it.

        A model with discrete actions needs one action for each step. The first frame fills the whole stack.
        """
        copies = 1 if self._frames else self._network.config.frames
        self._frames.extend([torch.from_numpy(np.nan_to_num(frame))] * copies)
        actions: list[Tensor | None] = [torch.tensor([index]) for index in action_indices]
        frames = torch.stack(list(self._frames))[None]
        predictions, self._state = self._network.roll_out(frames, self._state, actions or [None] * steps)
        return np.asarray(predictions[0].clamp(min=0).numpy())
