"""Long runs made quickly: a few simulated trials are logged over and over, each time shifted across the table."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ros_rl.core.actions import Observation
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Intent, Result, Transition, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.in_process import train

_MAX_SHIFT_PX = 20


class SyntheticRunGenerator:
    """Simulates a short run of the bundled `stack` policy in `folder`, and writes longer ones from its trials."""

    def __init__(self, folder: Path, actions: int) -> None:
        self._settings = Settings().updated({"run.folder": str(folder), "run.actions": actions})
        train(self._settings, simulated_cell(World(self._settings)))
        with Run(folder) as run:
            self._trials = [run.trial_transitions(trial.number) for trial in run.trials()]
            checkpoint = run.latest_checkpoint()
        assert checkpoint is not None
        self._checkpoint = checkpoint

    def write_run(self, folder: Path, actions: int, unlearned_fraction: float, on_progress: ProgressCallback) -> int:
        """Write a run of whole trials with at least that many actions, and return their number.

        Its checkpoint is marked as not yet having learned from the last `unlearned_fraction` of them.
        """
        trials_per_batch = max(actions // 600, 1)
        with RunWriter(self._settings, "ros-rl bench", folder) as writer:
            trials = _shifted_trials(self._trials)
            while writer.transition_count < actions:
                writer.record_all(itertools.chain.from_iterable(itertools.islice(trials, trials_per_batch)))
                on_progress(f"logged {writer.transition_count} actions")
            count = writer.transition_count
            writer.save(replace(self._checkpoint, number=count - int(count * unlearned_fraction)))
        return count


def _shifted_trials(trials: list[list[Transition]]) -> Iterator[list[Intent | Result | Trial]]:
    """Yield each trial's records at each shift. A run stores equal images once, so all must differ as a camera's do."""
    all_shifts_px = list(itertools.product(range(-_MAX_SHIFT_PX, _MAX_SHIFT_PX), repeat=2))
    shifts_px = np.random.default_rng(0).permutation(all_shifts_px).tolist()
    sequences = itertools.count()
    for number, (shift_px, trial) in enumerate(itertools.product(shifts_px, trials)):
        records: list[Intent | Result | Trial] = []
        before = _shifted(trial[0].intent.before, shift_px)
        for transition, sequence in zip(trial, sequences, strict=False):
            action, after = transition.intent.action, _shifted(transition.result.after, shift_px)
            shift_y_m, shift_x_m = np.multiply(shift_px, before.heightmap.workspace.resolution_m).tolist()
            action = replace(action, x_m=action.x_m + shift_x_m, y_m=action.y_m + shift_y_m)
            records.append(Intent(sequence, number, before, action))
            records.append(replace(transition.result, sequence=sequence, after=after))
            before = after
        yield [*records, Trial(number, len(trial), "finished", Verdict(True))]


def _shifted(observation: Observation, shift_px: list[int]) -> Observation:
    heightmap = observation.heightmap
    height_m, color = (np.roll(layer, shift_px, (0, 1)) for layer in (heightmap.height_m, heightmap.color))
    return replace(observation, heightmap=replace(heightmap, height_m=height_m, color=color))
