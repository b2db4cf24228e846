"""The frame predictor behind the setting `wrappers.imagine`, and its training beside an agent's."""

from pathlib import Path

import numpy as np
import torch

from ros_rl.core.arrays import Array
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.envs.imagined import ImaginedFrames, image_shape
from ros_rl.envs.suites import wrapped_env
from ros_rl.foresight.dynamics.network import PredictorConfig
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.foresight.dynamics.trainer import PredictorTrainer, chains_for
from ros_rl.foresight.files import model_path
from ros_rl.foresight.settings import DynamicsSettings
from ros_rl.learning.agent import Env
from ros_rl.store.run import PREDICTOR

_BUFFER_FRAMES = 10_000
_LEARNING_RATE_SCALE = 0.3


class OnlinePredictorTrainer:
    """Goes on training one predictor on the latest frames of any number of environments.

    No gradient of the agent's reaches it.
    """

    def __init__(self, predictor: Predictor, dynamics: DynamicsSettings, every: int, seed: int = 0) -> None:
        self.chains = chains_for(predictor.network.layout, dynamics.horizon, _BUFFER_FRAMES)
        self.tuner, self._batch_size, self._every = PredictorTrainer(predictor, dynamics), dynamics.batch_size, every
        self._steps, self._rng = 0, np.random.default_rng([seed, 9])

    def add_frames(self, frames: Array) -> None:
        """Store consecutive frames, of shape (time, channels, rows, columns)."""
        self.chains.add({FRAME: frames})

    def count_step(self) -> None:
        """Count one step of an environment, and update the predictor when that is due."""
        self._steps += 1
        if self._steps % self._every == 0 and len(self.chains):
            with torch.enable_grad():  # An agent collects its steps without gradients.
                self.tuner.update(self.chains.sample(self._batch_size, self._rng), _LEARNING_RATE_SCALE)


class Imagination:
    """The predictor that all environments of one training or evaluation share: that of `folder`, if it has one."""

    def __init__(self, settings: Settings, training: bool, folder: Path | None, on_progress: ProgressCallback) -> None:
        stored, view = folder and folder / PREDICTOR, settings.wrappers
        self.predictor = Predictor.load(stored) if stored and stored.exists() else _new_predictor(settings, on_progress)
        self._count, self._trainer = view.imagined, None
        if training and view.tune_every:
            self._trainer = OnlinePredictorTrainer(
                self.predictor, settings.dynamics, view.tune_every, settings.run.seed
            )

    def wrap(self, env: Env) -> Env:
        """Return the environment with predicted frames after its real ones."""
        return ImaginedFrames(env, self.predictor, self._count, self._trainer)

    def to_bytes(self, command: str) -> bytes:
        """Return the predictor's file."""
        return self.predictor.to_bytes(command)


def _new_predictor(settings: Settings, on_progress: ProgressCallback) -> Predictor:
    dynamics, name = settings.dynamics, settings.wrappers.imagine
    with wrapped_env(settings, False) as env:
        channels = image_shape(env)[2] // settings.wrappers.frames
    if name == "scratch":
        config = PredictorConfig(channels, dynamics.frames, dynamics.width, dynamics.memory)
        return Predictor.untrained(config, settings.run.seed)
    prior = Predictor.load(model_path(name, "prior", "wrappers.imagine"))
    layout = prior.network.layout
    predictor = Predictor.untrained(
        PredictorConfig(channels, layout.frames, layout.width, layout.memory), settings.run.seed
    )
    predictor.start_from(prior, True, on_progress)
    return predictor
