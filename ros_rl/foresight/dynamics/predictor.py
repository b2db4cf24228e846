"""A network that predicts frames, its file, and its use on a stream of them."""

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
from ros_rl.learning.weights import arrays_of, seeded, tensors_of
from ros_rl.store.tensor_files import TensorFormat

FORMAT = TensorFormat("predictor", "ros_rl predictor", "ros-rl foresight train")
_MAX_INPUTS = 4096


@dataclass(eq=False)
class Predictor:
    network: FrameNetwork
    alarm_m: float = 0.0  # of a model of primitives: the surprise that one in twenty held-out actions exceeded

    @classmethod
    def untrained(cls, layout: PredictorConfig, seed: int) -> "Predictor":
        with seeded(seed):
            return cls(FrameNetwork(layout))

    @classmethod
    def load(cls, path: Path) -> "Predictor":
        tensors, facts = FORMAT.read(path)
        try:
            layout = PredictorConfig(**facts["layout"])
            DynamicsSettings(memory=layout.memory, width=layout.width, frames=layout.frames)  # which checks them
            if max(layout.channels, layout.drawn, layout.choices) > _MAX_INPUTS:
                raise ValueError
            predictor = cls(cls.untrained(layout, 0).network, float(facts["alarm_m"]))
            predictor.network.load_state_dict(tensors_of(tensors))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise FORMAT.damaged(path) from None
        return predictor

    @classmethod
    def of_heightmaps(cls, dynamics: DynamicsSettings, role: str) -> "Predictor":
        """`role` is the setting that names it: moving or primitives."""
        predictor = cls.load(model_path(getattr(dynamics, role), role, f"dynamics.{role}"))
        layout, acts = predictor.network.layout, role == "primitives"
        if (layout.channels, layout.choices, bool(layout.drawn)) != (1, 0, acts):
            source = "runs of push, grasp and place" if acts else "heightmaps with no actions"
            raise RosRlError(f"dynamics.{role} names a predictor of something else. Train one on {source}.")
        return predictor

    @property
    def channels(self) -> int:
        """The number of channels in one frame."""
        return self.network.layout.channels

    @property
    def needs_actions(self) -> bool:
        """Whether it predicts from actions as well as frames."""
        return bool(self.network.layout.drawn or self.network.layout.choices)

    def forecaster(self) -> "Forecaster":
        """Return a forecaster for one episode."""
        return Forecaster(self)

    def to_bytes(self, command: str) -> bytes:
        facts = {"command": command, "layout": asdict(self.network.layout), "alarm_m": self.alarm_m}
        return FORMAT.to_bytes(arrays_of(self.network), facts)

    def start_from(self, other: "Predictor", partly: bool, on_progress: ProgressCallback) -> None:
        """Takes its weights. Those whose names or shapes differ are an error; with `partly`, left out and told."""
        ours, theirs = self.network.state_dict(), other.network.state_dict()
        shared = {name: each for name, each in theirs.items() if name in ours and each.shape == ours[name].shape}
        new, unused = ([name for name in names if name not in shared] for names in (ours, theirs))
        if new or unused:
            news = f"Not loaded, and so new: {', '.join(new) or 'none'}. Not used: {', '.join(unused) or 'none'}."
            if not partly:
                raise RosRlError(f"The model to start from has another layout. {news} Give --partly for the rest.")
            on_progress(news)
        self.network.load_state_dict(shared, strict=False)


class Forecaster:
    """Follows one episode."""

    def __init__(self, predictor: Predictor) -> None:
        self._network = predictor.network
        self._frames = deque[Tensor](maxlen=self._network.layout.frames)
        self._memory: Tensor | None = None

    @torch.inference_mode()
    def __call__(self, frame: Array, steps: int, choices: Sequence[int] = ()) -> Array:
        """Takes the next real frame, and gives that many after it. A model with actions needs one for each."""
        self._frames.extend(
            [torch.from_numpy(np.nan_to_num(frame))] * (1 if self._frames else self._frames.maxlen or 1)
        )
        actions: list[Tensor | None] = [torch.tensor([each]) for each in choices]
        frames = torch.stack(list(self._frames))[None]
        imagined, self._memory = self._network.imagine(frames, self._memory, actions or [None] * steps)
        return np.asarray(imagined[0].clamp(min=0).numpy())
