"""Making the Gymnasium environments of one training or evaluation run, with all their wrappers."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ros_rl.core.plugins import load_plugin
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.envs.suites import make_wrapped_env
from ros_rl.envs.workers import SubprocessEnv
from ros_rl.learning.agent import Env
from ros_rl.learning.episode_recording import RecordEpisode
from ros_rl.store.run import Run

# The settings that shape an observation.
_OBSERVATION_SETTINGS = [f"wrappers.{name}" for name in ("side_px", "color", "frames", "imagine", "imagined")]


class EnvFactory(ExitStack):
    """A context manager that makes one environment on each call, and closes them all on exit.

    Attributes:
        imagination: With `wrappers.imagine`, the frame predictor that all the environments share: the one stored in
            `folder`, if there is one. Otherwise None.
    """

    def __init__(
        self,
        settings: Settings,
        training: bool,
        folder: Path | None = None,
        on_progress: ProgressCallback = lambda _: None,
    ) -> None:
        super().__init__()
        self._settings = settings
        self._training = training
        self.imagination = (
            load_plugin("imagined frames")(settings, training, folder, on_progress)
            if settings.wrappers.imagine
            else None
        )

    def __call__(self) -> Env:
        """Make one more environment."""
        settings = self._settings
        make = partial(make_wrapped_env, settings, self._training)
        in_subprocess = self._training and settings.ppo.workers and settings.agent.algorithm == "ppo"
        env = SubprocessEnv(make, settings.run.worker_timeout_s) if in_subprocess else make()
        self.callback(env.close)
        if self.imagination:
            env = self.imagination.wrap(env)
        return RecordEpisode(env) if self._training and settings.agent.log_steps else env


def with_observation_settings_of(folder: Path, settings: Settings) -> Settings:
    """Return the settings with the observation wrappers that the run in `folder` was trained with."""
    with Run(folder) as run:
        stored = run.settings
    return settings.updated({name: stored[name] for name in _OBSERVATION_SETTINGS if name in stored})
