"""Opening a run folder: to begin or resume the training of any learner, or to keep an evaluation."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Snapshot
from ros_rl.store.run import AGENT, DATABASE
from ros_rl.store.run_writer import RunWriter


class TrainingSession(RunWriter):
    """A run that is open for training. It holds the model that acts, and the snapshot from which training resumes."""

    def __init__(self, settings: Settings, command: str) -> None:
        super().__init__(settings.updated({"run.mode": "train"}), command)

    def stored_snapshot(self) -> Snapshot | None:
        """Return the learner's state from the last save, or None for a new run."""
        return Snapshot.from_bytes(data) if (data := self.snapshot_bytes()) else None

    def store_snapshot(self, snapshot: Snapshot, metrics: Mapping[str, object] | None = None) -> None:
        """Replace the learner's state, and note its metrics. The model is saved first, so it is never the older."""
        self.save_snapshot(snapshot.to_bytes())
        if metrics:
            self.note("learner", dict(metrics))

    def resume_agent(self, config: object, stored_config: Callable[[Path], object]) -> Snapshot | None:
        """Return `stored_snapshot`, having checked that the run's agent, if it has one, has this configuration."""
        if (path := self.folder / AGENT).exists() and (stored := stored_config(path)) != config:
            raise RosRlError(
                f"The run '{self.folder}' has another network, observation space or action space: {stored}, "
                f"not {config}. Resume it with the settings that began it."
            )
        return self.stored_snapshot()

    def store_agent(self, model_file: bytes) -> None:
        """Replace the run's agent."""
        write_atomically(self.folder / AGENT, model_file)


def evaluation_run(settings: Settings, command: str | None) -> AbstractContextManager[RunWriter | None]:
    """Return a new run in `run.folder` for an evaluation, or None without a command."""
    if command is not None and (Path(settings.run.folder).expanduser() / DATABASE).exists():
        raise RosRlError(
            f"'{settings.run.folder}' is a run already, and an evaluation does not resume. Name a new folder."
        )
    return nullcontext() if command is None else RunWriter(settings, command)
