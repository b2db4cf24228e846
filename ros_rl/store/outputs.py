"""Protects users' files from a command's output: it replaces only an earlier output of the same kind."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_bytes
from ros_rl.store.pose_files import read_mount
from ros_rl.store.run import AGENT, BEST, DATABASE, POLICY, PREDICTOR, SNAPSHOT
from ros_rl.store.tensor_files import has_metadata_key

RUN_WEIGHTS = (POLICY, BEST, SNAPSHOT, AGENT, PREDICTOR, "checkpoints")
_RUN_PARTS = (*RUN_WEIGHTS, "bags", "sweep.json", *(DATABASE + ending for ending in ("", "-wal", "-shm", "-journal")))


@dataclass(frozen=True)
class FileKind:
    """A kind of file that a command writes."""

    name: str  # with its article
    recognizes: Callable[[Path], bool]  # It may also raise, for a file of another kind.


def _starting(pattern: bytes) -> Callable[[Path], bool]:
    def recognizes(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(1000), re.DOTALL))

    return recognizes


def _is_heightmap(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return {"format_version.npy", "height.npy"} <= set(archive.namelist())


def _is_board(path: Path) -> bool:
    return "ros_rl".encode("utf-16-be") in read_bytes(path, "board", 10**7) and _starting(rb"%PDF")(path)


def tensor_kind(name: str, metadata_key: str) -> FileKind:
    """Return the kind of safetensors file that has this key in its metadata."""
    return FileKind(name, lambda path: has_metadata_key(path, metadata_key))


REPORT = FileKind("a page of `ros-rl report`", _starting(rb'.*<meta name="generator" content="ros_rl">'))
WEB_PAGE = FileKind("a web page", _starting(rb"<!doctype html>"))
PDF = FileKind("a board of `ros-rl board`", _is_board)
GIF = FileKind("a GIF", _starting(rb"GIF8"))
PICTURE = FileKind("a picture that ros_rl drew", _starting(rb"\x89PNG.*tEXtSoftware\0ros_rl"))
# A table to which the user has added a column, such as one of captions, is theirs.
ACTION_TABLE = FileKind(
    "a table of `ros-rl export`", _starting(rb"cell,sequence,[^\n]*,trial_completed\r?\n|episode,steps,return,")
)
HEIGHTMAP = FileKind("a heightmap file", _is_heightmap)
POSE = FileKind("a pose file", lambda path: bool(read_mount(path)))


def check_outside_runs(path: Path) -> None:
    """Raise RosRlError if a file or folder is, or lies in, a part of any run."""
    target = Path(os.path.realpath(path))
    for folder in target.parents:
        if target.relative_to(folder).parts[0] in _RUN_PARTS and (folder / DATABASE).is_file():
            raise RosRlError(f"'{path}' is part of the run '{folder}', which would be damaged. Give another name.")


def check_output(path: Path, kind: FileKind, inputs: Iterable[Path] = ()) -> None:
    """Raise RosRlError unless a file of that kind can be written there without a loss. Call it before long work."""
    try:
        _check_target(path, Path(os.path.realpath(path)), kind, inputs)
    except OSError as error:
        raise RosRlError(f"Cannot write '{path}': {error.strerror}. Check the path.") from None


def _check_target(path: Path, target: Path, kind: FileKind, inputs: Iterable[Path]) -> None:
    check_outside_runs(path)
    nearest = next((folder for folder in target.parents if os.path.lexists(folder)), target)
    special = target.exists() and not target.is_file()
    if special or not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise RosRlError(f"Cannot write the file '{path}'. Name a file in a folder that you may write to.")
    if not target.exists():
        return
    if any(each.exists() and target.samefile(each) for each in inputs):
        raise RosRlError(f"'{path}' is also an input of this command, and would be lost. Name another file.")
    with suppress(OSError, RosRlError, zipfile.BadZipFile):
        if not target.stat().st_size or kind.recognizes(target):
            return
    raise RosRlError(f"'{path}' exists and is not {kind.name}, so it is not replaced. Name another file, or delete it.")
