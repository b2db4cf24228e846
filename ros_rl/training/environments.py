"""The environments of one training or evaluation, with all that the settings put around them."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ros_rl.core.plugins import plugin
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.envs.suites import wrapped_env
from ros_rl.envs.workers import Worker
from ros_rl.learning.agent import Env
from ros_rl.learning.episode_recording import RecordEpisode
from ros_rl.store.run import Run

_OF_A_RUN = [f"wrappers.{name}" for name in ("side_px", "color", "frames", "imagine", "imagined")]


class Environments(ExitStack):
    """Each call makes one, and leaving closes them all. They share one predictor: that of `folder`, if it has one."""

    def __init__(
        self,
        settings: Settings,
        training: bool,
        folder: Path | None = None,
        on_progress: ProgressCallback = lambda _: None,
    ) -> None:
        super().__init__()
        self._settings, self._training = settings, training
        self.imagination = (
            plugin("imagined frames")(settings, training, folder, on_progress) if settings.wrappers.imagine else None
        )

    def __call__(self) -> Env:
        settings, make = self._settings, partial(wrapped_env, self._settings, self._training)
        env = Worker(make) if self._training and settings.ppo.workers and settings.agent.algorithm == "ppo" else make()
        self.callback(env.close)
        if self.imagination:
            env = self.imagination.wrap(env)
        return RecordEpisode(env) if self._training and settings.agent.log_steps else env


def with_view_of(folder: Path, settings: Settings) -> Settings:
    """An agent must be shown things as it was in its run."""
    with Run(folder) as run:
        stored = run.settings
    return settings.updated({name: stored[name] for name in _OF_A_RUN if name in stored})
