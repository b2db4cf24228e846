"""Takes a goal from a demonstration. Only its last frame is used, and none of its actions."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path

from ros_rl.conversions.topics import ENTRIES_TOPIC
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Entry, Transition
from ros_rl.core.settings import Settings
from ros_rl.store.bags.cameras import iter_heightmaps
from ros_rl.store.bags.entries import read_entries
from ros_rl.store.run import DATABASE, Run
from ros_rl.store.sources import open_bag, pair_entries


def last_frame(path: Path, trial: int | None, settings: Settings, on_progress: ProgressCallback) -> Heightmap:
    """Return the last heightmap of a run folder or a bag.

    Args:
        path: A run, a bag with a run's log, or a bag of camera frames.
        trial: The trial of a log whose end to take; None for the last.
        settings: The workspace and the cameras, for a bag of frames.
        on_progress: Told of damage to a bag.
    """
    if ((path := expand_home(path)) / DATABASE).is_file():
        with Run(path) as run:
            return _last_logged(path, (entry for _, entry in run.entries()), trial)
    with open_bag(path, settings, on_progress) as bag:
        if bag.find(ENTRIES_TOPIC):
            return _last_logged(path, read_entries(bag, None), trial)
        if trial is not None:
            raise RosRlError(f"The bag '{path}' holds camera frames, and no trials. Leave --trial out.")
        frames = deque(iter_heightmaps(bag, settings, 0.0), maxlen=1)
    if not frames:
        raise RosRlError(f"The bag '{path}' gives no heightmap. `ros-rl bag inspect` says what it holds.")
    return frames[0][1]


def _last_logged(path: Path, entries: Iterable[Entry], trial: int | None) -> Heightmap:
    steps = (each for _, each in pair_entries(entries, "", other_task=True) if isinstance(each, Transition))
    last = deque((each for each in steps if trial in (None, each.intent.trial)), maxlen=1)
    which = "" if trial is None else f" in trial {trial}"
    if not last:
        raise RosRlError(f"'{path}' holds no finished action{which}. `ros-rl report` shows a run's trials.")
    if last[0].result.after.holding:
        raise RosRlError(f"'{path}' ends{which} with an object in the gripper. Name a finished trial with --trial.")
    return last[0].result.after.heightmap
