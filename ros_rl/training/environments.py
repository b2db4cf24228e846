"""The environments of one training or evaluation, with all that the settings put around them."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ros_rl.core.protocols import Tell
from ros_rl.core.settings import Settings
from ros_rl.envs.imagined import Experience, ImaginedFrames, image_shape
from ros_rl.envs.suites import wrapped_env
from ros_rl.envs.workers import Worker
from ros_rl.foresight.dynamics.network import Layout
from ros_rl.foresight.dynamics.predictor import Predictor
from ros_rl.foresight.files import model_path
from ros_rl.rl.agent import Env
from ros_rl.rl.tracks import KeepTrack
from ros_rl.store.run import PREDICTOR, Run

_OF_A_RUN = [f"wrappers.{name}" for name in ("side_px", "color", "frames", "imagine", "imagined")]


class Environments(ExitStack):
    """Each call makes one, and leaving closes them all. They share one predictor: that of `folder`, if it has one."""

    def __init__(
        self, settings: Settings, training: bool, folder: Path | None = None, tell: Tell = lambda _: None
    ) -> None:
        super().__init__()
        self._settings, self._training, view = settings, training, settings.wrappers
        self.predictor = self._predictor(folder, tell) if view.imagine else None
        self._experience = None
        if self.predictor and training and view.tune_every:
            self._experience = Experience(self.predictor, settings.dynamics, view.tune_every, settings.run.seed)

    def __call__(self) -> Env:
        settings, make = self._settings, partial(wrapped_env, self._settings, self._training)
        env = Worker(make) if self._training and settings.ppo.workers and settings.agent.algorithm == "ppo" else make()
        self.callback(env.close)
        if self.predictor:
            env = ImaginedFrames(env, self.predictor, settings.wrappers.imagined, self._experience)
        return KeepTrack(env) if self._training and settings.agent.log_steps else env

    def _predictor(self, folder: Path | None, tell: Tell) -> Predictor:
        settings, dynamics, name = self._settings, self._settings.dynamics, self._settings.wrappers.imagine
        if folder and (folder / PREDICTOR).exists():
            return Predictor.load(folder / PREDICTOR)
        with wrapped_env(settings, False) as env:
            channels = image_shape(env)[2] // settings.wrappers.frames
        if name == "scratch":
            layout = Layout(channels, dynamics.frames, dynamics.width, dynamics.memory)
            return Predictor.untrained(layout, settings.run.seed)
        prior = Predictor.load(model_path(name, "prior", "wrappers.imagine"))
        layout = prior.network.layout
        predictor = Predictor.untrained(Layout(channels, layout.frames, layout.width, layout.memory), settings.run.seed)
        predictor.start_from(prior, True, tell)
        return predictor


def with_view_of(folder: Path, settings: Settings) -> Settings:
    """An agent must be shown things as it was in its run."""
    with Run(folder) as run:
        stored = run.settings
    return settings.updated({name: stored[name] for name in _OF_A_RUN if name in stored})
