"""Protecting users' files from a command's output, which may replace only an earlier output of the same kind."""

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

# The names in a run folder that hold weights, and all that belong to the run.
RUN_WEIGHTS = (POLICY, BEST, SNAPSHOT, AGENT, PREDICTOR, "checkpoints")
_RUN_CONTENTS = (*RUN_WEIGHTS, "bags", "sweep.json", *(DATABASE + end for end in ("", "-wal", "-shm", "-journal")))

MP4_SIGNATURE = b"\0\0\0\x0efreeros_rl"  # A box that players skip.


@dataclass(frozen=True)
class FileKind:
    """A kind of file that a command writes, and how to recognise an existing one."""

    name: str  # For error messages, with its article.
    recognizes: Callable[[Path], bool]  # For a file of another kind, it may raise instead of returning False.


def _starts_with(pattern: bytes) -> Callable[[Path], bool]:
    def recognizes(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(1000), re.DOTALL))

    return recognizes


def _is_heightmap(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return {"format_version.npy", "height.npy"} <= set(archive.namelist())


def _is_board(path: Path) -> bool:
    return "ros_rl".encode("utf-16-be") in read_bytes(path, "board", 10**7) and _starts_with(rb"%PDF")(path)


def tensor_kind(name: str, metadata_key: str) -> FileKind:
    """Return the kind of safetensors file that has this key in its metadata."""
    return FileKind(name, lambda path: has_metadata_key(path, metadata_key))


REPORT = FileKind("a page of `ros-rl report`", _starts_with(rb'.*<meta name="generator" content="ros_rl">'))
WEB_PAGE = FileKind("a web page", _starts_with(rb"<!doctype html>"))
PDF = FileKind("a board of `ros-rl board`", _is_board)
GIF = FileKind("a GIF", _starts_with(rb"GIF8"))
MP4 = FileKind("a video that ros_rl wrote", lambda path: read_bytes(path, "video", 10**9).endswith(MP4_SIGNATURE))
PICTURE = FileKind("a picture that ros_rl drew", _starts_with(rb"\x89PNG.*tEXtSoftware\0ros_rl"))
# A table to which the user has added a column, such as one of captions, is theirs.
ACTION_TABLE = FileKind(
    "a CSV file of `ros-rl export`",
    _starts_with(rb"cell,sequence,[^\n]*,trial_completed(,opening_m,depth_m)?\r?\n|episode,steps,return,"),
)
HEIGHTMAP = FileKind("a heightmap file", _is_heightmap)
POSE = FileKind("a pose file", lambda path: bool(read_mount(path)))


def check_outside_runs(path: Path) -> None:
    """Raise RosRlError if the path is, or lies inside, a file or folder that belongs to any run."""
    target = Path(os.path.realpath(path))
    for folder in target.parents:
        if target.relative_to(folder).parts[0] in _RUN_CONTENTS and (folder / DATABASE).is_file():
            raise RosRlError(f"'{path}' is part of the run '{folder}', which would be damaged. Give another name.")


def check_output(path: Path, kind: FileKind, inputs: Iterable[Path] = ()) -> None:
    """Raise RosRlError unless a file can be written there without losing anything. Call it before long work.

    Args:
        path: The output. It may exist if it is empty or of the same kind.
        kind: What the command is going to write.
        inputs: The command's input files, which the output must not replace.
    """
    try:
        _check_target(path, Path(os.path.realpath(path)), kind, inputs)
    except OSError as error:
        raise RosRlError(f"Cannot write '{path}': {error.strerror}. Check the path.") from None


def _check_target(path: Path, target: Path, kind: FileKind, inputs: Iterable[Path]) -> None:
    check_outside_runs(path)
    existing_parent = next((folder for folder in target.parents if os.path.lexists(folder)), target)
    is_not_a_file = target.exists() and not target.is_file()
    if is_not_a_file or not (existing_parent.is_dir() and os.access(existing_parent, os.W_OK | os.X_OK)):
        raise RosRlError(f"Cannot write the file '{path}'. Name a file in a folder that you may write to.")
    if not target.exists():
        return
    if any(each.exists() and target.samefile(each) for each in inputs):
        raise RosRlError(f"'{path}' is also an input of this command, and would be lost. Name another file.")
    with suppress(OSError, RosRlError, zipfile.BadZipFile):
        if not target.stat().st_size or kind.recognizes(target):
            return
    raise RosRlError(f"'{path}' exists and is not {kind.name}, so it is not replaced. Name another file, or delete it.")
