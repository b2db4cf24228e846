"""Reading episodes from run folders and bags, for the frame predictor and the look-ahead planner to learn from."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ros_rl.conversions.episodes import read_signals
from ros_rl.conversions.topics import ENTRIES_TOPIC, EPISODE_DATA_TOPIC
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Entry, EpisodeData, Transition
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.primitives import FRAME, encode_episode
from ros_rl.foresight.height_frames import FRAME_S, JITTER_S, heightmap_to_frame
from ros_rl.store.bags.cameras import iter_heightmaps
from ros_rl.store.bags.entries import read_entries, recorded_settings
from ros_rl.store.bags.reader import Bag
from ros_rl.store.run import DATABASE, Run
from ros_rl.store.sources import expand_source_path, open_bag, pair_entries

_MAX_CLIP_FRAMES = 100
_PUSH_LENGTH_SETTING = "primitives.push_length_m"


def episodes_in(paths: Sequence[Path], settings: Settings, on_progress: ProgressCallback) -> Iterator[EpisodeData]:
    """Yield the episodes of runs and bags.

    These are the logged steps of an agent or a skill, or sequences of pushes, grasps and places. A bag with neither
    gives clips of its camera's height frames.

    Raises:
        RosRlError: A path holds no episode.
    """
    for path in paths:
        count = 0
        for source in expand_source_path(expand_home(path)):
            is_run = (source / DATABASE).is_file()
            for episode in _run_episodes(source) if is_run else _bag_episodes(source, settings, on_progress):
                count += 1
                yield episode
        if not count:
            raise RosRlError(
                f"'{path}' holds no steps. DQN and PPO keep theirs with agent.log_steps, and a camera's bag needs a "
                f"frame every {FRAME_S:g} s."
            )
        on_progress(f"{count} episodes in '{path}'")


def _run_episodes(path: Path) -> Iterator[EpisodeData]:
    with Run(path) as run:
        yield from run.episode_data()
        yield from _primitive_episodes((entry for _, entry in run.entries()), float(run.settings[_PUSH_LENGTH_SETTING]))


def _bag_episodes(path: Path, settings: Settings, on_progress: ProgressCallback) -> Iterator[EpisodeData]:
    with open_bag(path, settings, on_progress) as bag:
        if topic := bag.find(EPISODE_DATA_TOPIC):
            yield from (read_signals(message.content.signals) for message in bag.messages([topic]))
        elif bag.find(ENTRIES_TOPIC):
            push_length_m = float(recorded_settings(bag).get(_PUSH_LENGTH_SETTING, settings.primitives.push_length_m))
            yield from _primitive_episodes(read_entries(bag, None), push_length_m)
        else:
            yield from _camera_clips(bag, settings)


def _primitive_episodes(entries: Iterable[Entry], push_length_m: float) -> Iterator[EpisodeData]:
    """Split the transitions into episodes wherever an action did not begin on the heightmap that the last one left."""
    pending: list[list[Transition]] = [[]]
    for _, record in itertools.chain(pair_entries(entries, "", False), [("", None)]):  # None marks the end.
        last = pending[-1][-1] if pending[-1] else None
        if isinstance(record, Transition):
            before, action = record.intent.before.heightmap, record.intent.action
            if record.result.outcome.refusal or np.isnan(before.height_m).all() or not np.isfinite(action.x_m):
                continue
            if not last or last.result.after.heightmap.digest != before.digest:
                pending.append([])
            pending[-1].append(record)
        elif record and last and record.sequence == last.intent.sequence and record.verdict == "discard":
            pending[-1].pop()
        still_open = 0 if record is None else 1  # The newest episode may grow, or lose an action to a correction.
        while len(pending) > still_open:
            if transitions := pending.pop(0):
                tables = [
                    transitions[0].intent.before.heightmap,
                    *(each.result.after.heightmap for each in transitions),
                ]
                yield encode_episode(tables, [each.intent.action for each in transitions], push_length_m)


def _camera_clips(bag: Bag, settings: Settings) -> Iterator[EpisodeData]:
    """Split the frames into clips wherever they are not evenly spaced, since a predictor learns one time step."""
    frames: list[Array] = []
    last_s = -np.inf
    for time_s, heightmap in iter_heightmaps(bag, settings, FRAME_S - JITTER_S / 4):
        if frames and (abs(time_s - last_s - FRAME_S) > JITTER_S or len(frames) == _MAX_CLIP_FRAMES):
            if len(frames) > 1:
                yield {FRAME: np.array(frames)}
            frames = []
        frames.append(heightmap_to_frame(heightmap))
        last_s = time_s
    if len(frames) > 1:
        yield {FRAME: np.array(frames)}
