"""Settings together with the files that they name, so that a worker needs no shared folder."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import MAX_TEXT_BYTES, read_bytes
from ros_rl.core.settings import Settings
from ros_rl.sim.scene_files import SceneFile, read_scenes
from ros_rl.store.model_paths import BUILT_IN_POLICIES
from ros_rl.store.run import POLICY
from ros_rl.store.tensor_files import MAX_BYTES


@dataclass(frozen=True)
class WorkerBundle:
    """Files are read once, so all trials have the same policy, even that of a run which is still training."""

    settings: Settings
    files: dict[str, list[tuple[Path, bytes]]]  # by setting
    scenes: list[SceneFile]  # as read, since they name further files
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, settings: Settings) -> "WorkerBundle":
        flat, policy = settings.flat(), Path(settings.run.policy).expanduser()
        limits = {f"{camera.key}.pose": MAX_TEXT_BYTES for camera in settings.cameras}
        limits |= {"robot.kinematics": MAX_TEXT_BYTES, "network.imagenet": MAX_BYTES, "camera.background": MAX_BYTES}
        files = {
            name: [_read(Path(str(flat[name])).expanduser(), f"file of {name}", limit)]
            for name, limit in limits.items()
            if flat[name]
        }
        if settings.run.policy not in BUILT_IN_POLICIES and policy.exists():  # or else the worker says what is wrong
            files["run.policy"] = [_read(policy / POLICY if policy.is_dir() else policy, "policy", MAX_BYTES)]
        own = {"run.workers": 1, "run.ray": ""} | ({"network.device": "cpu"} if settings.run.ray else {})
        return cls(settings.updated(own), files, read_scenes(settings.sim.scenes, settings.workspace))

    @contextmanager
    def unpacked(self) -> Iterator[Settings]:
        """Settings that name copies of the files. An error names the user's own."""
        with tempfile.TemporaryDirectory(prefix="ros_rl-") as folder:
            originals: dict[str, str] = {}
            changes: dict[str, str] = {}
            for name, files in self.files.items():
                copies = [Path(folder, f"{name}-{at}-{path.name[-100:]}") for at, (path, _) in enumerate(files)]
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


def _read(path: Path, what: str, limit_bytes: int) -> tuple[Path, bytes]:
    return path, read_bytes(path, what, limit_bytes)
