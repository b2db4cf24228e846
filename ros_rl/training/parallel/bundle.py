"""The data that is sent to a worker, and the data that it returns. Neither needs PyTorch or a shared folder."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import MAX_TEXT_BYTES, read_bytes
from ros_rl.core.records import Intent, Result, Trial
from ros_rl.core.settings import Settings
from ros_rl.sim.scene_files import SceneFile, read_scenes
from ros_rl.store.model_paths import BUILT_IN_POLICIES
from ros_rl.store.run import POLICY
from ros_rl.store.tensor_files import MAX_BYTES
from ros_rl.training.evaluation import TrialMeasurements


@dataclass(frozen=True)
class WorkerBundle:
    """Settings together with the contents of the files that they name.

    The files are read once, so all trials use the same policy, even that of a run which is still training.

    Attributes:
        settings: The settings for one worker.
        files: By setting name, the original path and the contents of each file.
        scenes: The scene files, already parsed, since they name further files.
        id: A unique key, by which a worker recognises the bundle and reuses its simulator.
        wants_entries: Whether each trial's whole log is to be returned.
    """

    settings: Settings
    files: dict[str, list[tuple[Path, bytes]]]
    scenes: list[SceneFile]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    wants_entries: bool = True

    @classmethod
    def of(cls, settings: Settings) -> "WorkerBundle":
        """Read the files that the settings name, and bundle them."""
        flat = settings.flat()
        policy = Path(settings.run.policy).expanduser()
        limits = {f"{camera.key}.pose": MAX_TEXT_BYTES for camera in settings.cameras}
        limits |= {"robot.kinematics": MAX_TEXT_BYTES, "network.imagenet": MAX_BYTES, "camera.background": MAX_BYTES}
        files = {
            name: [_read(Path(str(flat[name])).expanduser(), f"file of {name}", limit)]
            for name, limit in limits.items()
            if flat[name]
        }
        if settings.run.policy not in BUILT_IN_POLICIES and policy.exists():  # Otherwise the worker reports it.
            files["run.policy"] = [_read(policy / POLICY if policy.is_dir() else policy, "policy", MAX_BYTES)]
        overrides = {"run.workers": 1, "run.ray": ""}
        if settings.run.ray:
            overrides["network.device"] = "cpu"
        return cls(settings.updated(overrides), files, read_scenes(settings.sim.scenes, settings.workspace))

    @contextmanager
    def unpacked(self) -> Iterator[Settings]:
        """Write the files to a temporary folder, and yield settings that name the copies.

        A RosRlError from the block is raised again with the user's own paths in its message.
        """
        with tempfile.TemporaryDirectory(prefix="ros_rl-") as folder:
            originals: dict[str, str] = {}
            changes: dict[str, str] = {}
            for name, files in self.files.items():
                copies = [Path(folder, f"{name}-{index}-{path.name[-100:]}") for index, (path, _) in enumerate(files)]
                for copy, (path, data) in zip(copies, files, strict=True):
                    copy.write_bytes(data)
                    originals[str(copy)] = str(path)
                changes[name] = "\n".join(map(str, copies))
            try:
                yield self.settings.updated(changes)
            except RosRlError as error:
                message = str(error)
                for copied, original in originals.items():
                    message = message.replace(copied, original)
                raise type(error)(message) from None


@dataclass(frozen=True)
class TrialResult:
    """What a worker returns for one trial.

    Attributes:
        trial: The trial's outcome.
        steps: A summary of each action.
        entries: The trial's whole log, with its actions numbered from 0, if the bundle wants it.
        calibration: The calibration of the simulated cameras.
        measured: In evaluation, the simulator's measurements.
    """

    trial: Trial
    steps: list[ActionSummary]
    entries: list[Intent | Result | Trial]
    calibration: dict[str, Any]
    measured: TrialMeasurements


def _read(path: Path, what: str, limit_bytes: int) -> tuple[Path, bytes]:
    return path, read_bytes(path, what, limit_bytes)
