"""Exports a run as a LeRobot dataset of version 3.0, with an episode for each trial and a frame for each action."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Transition
from ros_rl.perception.pictures import encode_png
from ros_rl.store.run import Run

_FPS = 1  # A frame is a whole primitive, however long that took.
_HEIGHT_STEP_M = 0.002  # Of the height image, whose 255 steps then span 0.51 m.
_FILE_BYTES = 100_000_000
_FILES_PER_CHUNK = 1000
_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_IMAGES = ("observation.images.color", "observation.images.height")
# Each other feature's type, and the names of its elements if it is a vector.
_FEATURES: dict[str, tuple[str, list[str] | None]] = {
    "observation.state": ("float32", ["holding", "top_m"]),
    "action": ("float32", ["primitive", "x_m", "y_m", "z_m", "yaw_rad", "opening_m", "depth_m"]),
    "next.reward": ("float32", None),
    "next.success": ("bool", None),
    "next.done": ("bool", None),
    "timestamp": ("float32", None),
    **dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), ("int64", None)),
}


class _Moments:
    """The running statistics of one feature, from which LeRobot normalises it."""

    def __init__(self) -> None:
        self._parts: list[Array] = []

    def add(self, values: Array) -> None:
        """Add one frame's values (samples, elements)."""
        self._parts.append(np.array([values.min(0), values.max(0), values.mean(0), np.square(values).mean(0)]))

    def statistics(self, shape: tuple[int, ...]) -> dict[str, Any]:
        """Return the minimum, maximum, mean and standard deviation in this shape, and the number of frames."""
        low, high, mean, square = np.swapaxes(self._parts, 0, 1)
        deviation = np.sqrt(np.maximum(square.mean(0) - mean.mean(0) ** 2, 0))
        values = {"min": low.min(0), "max": high.max(0), "mean": mean.mean(0), "std": deviation}
        return {name: each.reshape(shape).tolist() for name, each in values.items()} | {"count": [len(self._parts)]}


def export_lerobot(run: Run, folder: Path) -> None:
    """Write the run's own workcell's trials to a new folder, whole or not at all. Discarded actions are left out."""
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        raise RosRlError("--lerobot needs pyarrow. Install it, or ros_rl's extra 'lerobot'.") from None
    try:
        if folder.exists() and any(folder.iterdir()):
            raise RosRlError(f"'{folder}' is not empty, and nothing in it is replaced. Name a new folder.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder.parent) as scratch:
            _write_dataset(run, Path(scratch, "dataset"))
            Path(scratch, "dataset").rename(folder)
    except OSError as error:
        raise RosRlError(f"Cannot write '{folder}': {error.strerror}. Name a new folder.") from None


def _write_dataset(run: Run, folder: Path) -> None:
    task, moments = str(run.settings["task.name"]), {name: _Moments() for name in (*_IMAGES, *_FEATURES)}
    episodes: list[dict[str, Any]] = []
    pending: list[dict[str, Any]] = []
    frames = files = 0
    shapes = set()
    for number in sorted({step.trial for step in run.steps()}):
        if not (transitions := [each for each in run.trial_transitions(number) if not each.result.discarded]):
            continue
        shapes |= {each.intent.before.heightmap.color.shape for each in transitions}
        if sum(len(row[name]["bytes"]) for row in pending for name in _IMAGES) > _FILE_BYTES:
            _write_frames(folder, files, pending)
            files, pending = files + 1, []
        pending += _episode_rows(transitions, len(episodes), frames, moments)
        place = dict(zip(("data/chunk_index", "data/file_index"), divmod(files, _FILES_PER_CHUNK), strict=True))
        place |= {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        span = {"length": len(transitions), "dataset_from_index": frames, "dataset_to_index": frames + len(transitions)}
        episodes.append({"episode_index": len(episodes), "tasks": [task], **place, **span})
        frames += len(transitions)
    if len(shapes) != 1:
        problem = "has heightmaps of several sizes" if shapes else "holds no finished push, grasp or place"
        raise RosRlError(f"The run '{run.folder}' {problem}, so it makes no dataset. Export it as --csv.")
    _write_frames(folder, files, pending)
    _write_tables(folder / "meta", episodes, task)
    image = {"dtype": "image", "shape": shapes.pop(), "names": ["height", "width", "channels"]}
    features = dict.fromkeys(_IMAGES, image) | {
        name: {"dtype": dtype, "shape": [len(names or [name])], "names": names}
        for name, (dtype, names) in _FEATURES.items()
    }
    info = {"codebase_version": "v3.0", "robot_type": run.settings.get("robot.model"), "fps": _FPS}
    info |= {"total_episodes": len(episodes), "total_frames": frames, "total_tasks": 1, "chunks_size": _FILES_PER_CHUNK}
    info |= {"data_files_size_in_mb": _FILE_BYTES // 10**6, "video_files_size_in_mb": 200, "video_path": None}
    statistics = {name: each.statistics((3, 1, 1) if name in _IMAGES else (-1,)) for name, each in moments.items()}
    layout = {"splits": {"train": f"0:{len(episodes)}"}, "data_path": _DATA_PATH, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info | layout, indent=2))
    (folder / "meta/stats.json").write_text(json.dumps(statistics))


def _episode_rows(
    transitions: Sequence[Transition], episode: int, first_index: int, moments: dict[str, _Moments]
) -> list[dict[str, Any]]:
    rows = []
    for at, transition in enumerate(transitions):
        before, action, score = transition.intent.before, transition.intent.action, transition.result.score
        state = [before.holding, before.heightmap.top_m]
        command = [getattr(action, name) for name in _FEATURES["action"][1] or ()]
        outcome = score.reward, score.succeeded, at == len(transitions) - 1
        values = np.array(state, float), np.array(command, float), *outcome, at / _FPS, at, episode, first_index + at, 0
        row: dict[str, Any] = dict(zip(_FEATURES, values, strict=True))
        for name, value in row.items():
            moments[name].add(np.reshape(value, (1, -1)).astype(float))
        levels = np.rint(before.heightmap.surface_m / _HEIGHT_STEP_M).clip(0, 255).astype(np.uint8)
        for name, image in zip(_IMAGES, (before.heightmap.color, np.dstack([levels] * 3)), strict=True):
            moments[name].add(image[::4, ::4].reshape(-1, 3) / 255)
            row[name] = {"bytes": encode_png(image), "path": None}
        rows.append(row)
    return rows


def _write_frames(folder: Path, number: int, rows: list[dict[str, Any]]) -> None:
    import pyarrow as pa

    columns = [(name, pa.struct([("bytes", pa.binary()), ("path", pa.string())])) for name in _IMAGES]
    for name, (dtype, names) in _FEATURES.items():
        element = pa.from_numpy_dtype(np.dtype(dtype))
        columns.append((name, pa.list_(element, len(names)) if names else element))
    chunk, file = divmod(number, _FILES_PER_CHUNK)
    table = pa.Table.from_pylist(rows, pa.schema(columns))
    _write_parquet(folder / _DATA_PATH.format(chunk_index=chunk, file_index=file), table)


def _write_tables(folder: Path, episodes: list[dict[str, Any]], task: str) -> None:
    import pyarrow as pa

    _write_parquet(folder / "episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(episodes))
    # LeRobot reads this table with pandas, and takes the task's text from its index.
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": numpy_type, "metadata": None}
        for name, kind, numpy_type in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    metadata = {"pandas": json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})}
    _write_parquet(folder / "tasks.parquet", pa.table({"task_index": [0], "task": [task]}, metadata=metadata))


def _write_parquet(path: Path, table: Any) -> None:
    from pyarrow import parquet

    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, row_group_size=100)
