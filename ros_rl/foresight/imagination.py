"""The frame predictor behind the setting `wrappers.imagine`, and its fine-tuning while an agent trains."""

from pathlib import Path

import numpy as np
import torch

from ros_rl.core.arrays import Array
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.envs.imagined import ImaginedFrames, image_shape
from ros_rl.envs.suites import make_wrapped_env
from ros_rl.foresight.dynamics.network import PredictorConfig
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.foresight.dynamics.trainer import PredictorTrainer, replay_buffer_for
from ros_rl.foresight.files import model_path
from ros_rl.foresight.settings import DynamicsSettings
from ros_rl.learning.agent import Env
from ros_rl.store.run import PREDICTOR

_BUFFER_FRAMES = 10_000
_LEARNING_RATE_SCALE = 0.3


class OnlinePredictorTrainer:
    """Fine-tunes one predictor on the latest frames of any number of environments.

    No gradient from the agent reaches the predictor.
    """

    def __init__(self, predictor: Predictor, dynamics: DynamicsSettings, update_every: int, seed: int = 0) -> None:
        """Prepare to take one gradient step for every `update_every` environment steps."""
        self._buffer = replay_buffer_for(predictor.network.config, dynamics.horizon, _BUFFER_FRAMES)
        self._trainer = PredictorTrainer(predictor, dynamics)
        self._batch_size = dynamics.batch_size
        self._update_every = update_every
        self._steps = 0
        self._rng = np.random.default_rng([seed, 9])

    def add_frames(self, frames: Array) -> None:
        """Store consecutive frames, of shape (time, channels, rows, columns)."""
        self._buffer.add({FRAME: frames})

    def count_step(self) -> None:
        """Count one step of an environment, and update the predictor when that is due."""
        self._steps += 1
        if self._steps % self._update_every == 0 and len(self._buffer):
            with torch.enable_grad():  # An agent collects its steps without gradients.
                self._trainer.update(self._buffer.sample(self._batch_size, self._rng), _LEARNING_RATE_SCALE)


class Imagination:
    """The frame predictor that all environments of one training or evaluation share."""

    def __init__(self, settings: Settings, training: bool, folder: Path | None, on_progress: ProgressCallback) -> None:
        """Load the predictor of the run `folder` if it has one, and otherwise create that of `wrappers.imagine`."""
        wrappers = settings.wrappers
        stored = folder / PREDICTOR if folder else None
        self.predictor = Predictor.load(stored) if stored and stored.exists() else _new_predictor(settings, on_progress)
        self._frame_count = wrappers.imagined
        self._trainer = None
        if training and wrappers.tune_every:
            self._trainer = OnlinePredictorTrainer(
                self.predictor, settings.dynamics, wrappers.tune_every, settings.run.seed
            )

    def wrap(self, env: Env) -> Env:
        """Return the environment with predicted frames after its real ones."""
        return ImaginedFrames(env, self.predictor, self._frame_count, self._trainer)

    def to_bytes(self, command: str) -> bytes:
        """Return the contents of the predictor's file."""
        return self.predictor.to_bytes(command)


def _new_predictor(settings: Settings, on_progress: ProgressCallback) -> Predictor:
    dynamics, name = settings.dynamics, settings.wrappers.imagine
    with make_wrapped_env(settings, False) as env:
        channels = image_shape(env)[2] // settings.wrappers.frames
    if name == "scratch":
        config = PredictorConfig(channels, dynamics.frames, dynamics.width, dynamics.memory)
        return Predictor.untrained(config, settings.run.seed)
    pretrained = Predictor.load(model_path(name, "prior", "wrappers.imagine"))
    source = pretrained.network.config
    config = PredictorConfig(channels, source.frames, source.width, source.memory)
    predictor = Predictor.untrained(config, settings.run.seed)
    predictor.start_from(pretrained, partly=True, on_progress=on_progress)
    return predictor
