"""Long runs in little time: a few simulated trials are logged over and over, each time shifted anew."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ros_rl.core.actions import Observation
from ros_rl.core.records import Intent, Result, Transition, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.in_process import train

_SHIFT = 20  # cells


class SyntheticRunGenerator:
    """A short run of the bundled `stack` policy."""

    def __init__(self, folder: Path, actions: int) -> None:
        self._settings = Settings().updated({"run.folder": str(folder), "run.actions": actions})
        train(self._settings, simulated_cell(World(self._settings)))
        with Run(folder) as run:
            self._trials, weights = (
                [run.trial_transitions(each.number) for each in run.trials()],
                run.latest_checkpoint(),
            )
        assert weights is not None
        self._weights = weights

    def grow(self, folder: Path, actions: int, unlearned_share: float, on_progress: Callable[[str], None]) -> int:
        """Writes a run of whole trials with at least that many actions, and gives their number."""
        with RunWriter(self._settings, "ros-rl bench", folder) as writer:
            entries = _repeated(self._trials)
            while writer.transition_count < actions:
                writer.record_all(itertools.chain.from_iterable(itertools.islice(entries, max(actions // 600, 1))))
                on_progress(f"logged {writer.transition_count} actions")
            count = writer.transition_count
            writer.save(replace(self._weights, number=count - int(count * unlearned_share)))
        return count


def _repeated(trials: list[list[Transition]]) -> Iterator[list[Intent | Result | Trial]]:
    """A run stores equal images once. These are all different, as a camera's are."""
    shifts = np.random.default_rng(0).permutation(list(itertools.product(range(-_SHIFT, _SHIFT), repeat=2))).tolist()
    sequences = itertools.count()
    for number, (shift, trial) in enumerate(itertools.product(shifts, trials)):
        entries: list[Intent | Result | Trial] = []
        before = _shifted(trial[0].intent.before, shift)
        for transition, sequence in zip(trial, sequences, strict=False):
            action, after = transition.intent.action, _shifted(transition.result.after, shift)
            y_m, x_m = np.multiply(shift, before.heightmap.workspace.resolution_m).tolist()
            entries.append(
                Intent(sequence, number, before, replace(action, x_m=action.x_m + x_m, y_m=action.y_m + y_m))
            )
            entries.append(replace(transition.result, sequence=sequence, after=after))
            before = after
        yield [*entries, Trial(number, len(trial), "finished", Verdict(True))]


def _shifted(observation: Observation, cells: list[int]) -> Observation:
    heightmap = observation.heightmap
    height_m, color = (np.roll(layer, cells, (0, 1)) for layer in (heightmap.height_m, heightmap.color))
    return replace(observation, heightmap=replace(heightmap, height_m=height_m, color=color))
