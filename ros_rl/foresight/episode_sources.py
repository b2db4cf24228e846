"""Episodes, step by step, from runs and bags."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ros_rl.conversions.episodes import read_signals
from ros_rl.conversions.topics import ENTRIES, TRACKS
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import home_expanded
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Entry, EpisodeData, Transition
from ros_rl.core.settings import Settings
from ros_rl.foresight.dynamics.primitives import FRAME, track_of
from ros_rl.foresight.height_frames import FRAME_S, JITTER_S, frame_of
from ros_rl.store.bags.cameras import heightmaps
from ros_rl.store.bags.entries import read_entries, recorded_settings
from ros_rl.store.bags.reader import Bag
from ros_rl.store.run import DATABASE, Run
from ros_rl.store.sources import expanded, open_bag, paired

_CLIP_FRAMES = 100
_PUSH = "primitives.push_length_m"


def episodes_in(paths: Sequence[Path], settings: Settings, on_progress: ProgressCallback) -> Iterator[EpisodeData]:
    """An agent's or a skill's steps; or chains of primitives; or, from a bag with neither, its camera's frames."""
    for path in paths:
        count = 0
        for each in expanded(home_expanded(path)):
            for track in _of_run(each) if (each / DATABASE).is_file() else _of_bag(each, settings, on_progress):
                count += 1
                yield track
        if not count:
            raise RosRlError(
                f"'{path}' holds no steps. DQN and PPO keep theirs with agent.log_steps, and a camera's bag needs a "
                f"frame every {FRAME_S:g} s."
            )
        on_progress(f"{count} episodes in '{path}'")


def _of_run(path: Path) -> Iterator[EpisodeData]:
    with Run(path) as run:
        yield from run.tracks()
        yield from _of_primitives((entry for _, entry in run.entries()), float(run.settings[_PUSH]))


def _of_bag(path: Path, settings: Settings, on_progress: ProgressCallback) -> Iterator[EpisodeData]:
    with open_bag(path, settings, on_progress) as bag:
        if topic := bag.find(TRACKS):
            yield from (read_signals(message.content.signals) for message in bag.messages([topic]))
        elif bag.find(ENTRIES):
            push_length_m = float(recorded_settings(bag).get(_PUSH, settings.primitives.push_length_m))
            yield from _of_primitives(read_entries(bag, None), push_length_m)
        else:
            yield from _of_camera(bag, settings)


def _of_primitives(entries: Iterable[Entry], push_length_m: float) -> Iterator[EpisodeData]:
    """A chain breaks wherever an action did not begin on the table that the last one left."""
    chains: list[list[Transition]] = [[]]
    for _, lesson in itertools.chain(paired(entries, "", False), [("", None)]):
        last = chains[-1][-1] if chains[-1] else None
        if isinstance(lesson, Transition):
            before, action = lesson.intent.before.heightmap, lesson.intent.action
            if lesson.result.outcome.refusal or np.isnan(before.height_m).all() or not np.isfinite(action.x_m):
                continue
            if not last or last.result.after.heightmap.digest != before.digest:
                chains.append([])
            chains[-1].append(lesson)
        elif lesson and last and lesson.sequence == last.intent.sequence and lesson.verdict == "discard":
            chains[-1].pop()
        while len(chains) > (lesson is not None):
            if chain := chains.pop(0):
                tables = [chain[0].intent.before.heightmap, *(each.result.after.heightmap for each in chain)]
                yield track_of(tables, [each.intent.action for each in chain], push_length_m)


def _of_camera(bag: Bag, settings: Settings) -> Iterator[EpisodeData]:
    """A clip ends where the frames are not evenly spaced, since a predictor knows one time step."""
    frames, last_s = list[Array](), -np.inf
    for time_s, heightmap in heightmaps(bag, settings, FRAME_S - JITTER_S / 4):
        if frames and (abs(time_s - last_s - FRAME_S) > JITTER_S or len(frames) == _CLIP_FRAMES):
            yield from [{FRAME: np.array(frames)}] * (len(frames) > 1)
            frames = []
        frames, last_s = [*frames, frame_of(heightmap)], time_s
    yield from [{FRAME: np.array(frames)}] * (len(frames) > 1)
