"""A worker's simulated cell, which plays one trial at a time."""

from dataclasses import dataclass, field

from ros_rl.affordance.loading import load_policy
from ros_rl.core.records import Intent, Result, RunCursor, Trial
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.scene_files import SceneFile
from ros_rl.sim.world import World
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.training.evaluation import TrialMeasurements
from ros_rl.training.loop import TrialLoop
from ros_rl.training.measurement import TrialMeter
from ros_rl.training.memory_recorder import InMemoryRecorder
from ros_rl.training.parallel.trials import TrialResult
from ros_rl.training.trainer import Trainer


@dataclass
class _TrialRecorder(InMemoryRecorder):
    """Of the present trial, whose actions it numbers from 0."""

    number: int = 0
    entries: list[Intent | Result | Trial] = field(default_factory=list)

    def position(self) -> RunCursor:
        return RunCursor(next_trial=self.number)

    def record(self, entry: Intent | Result | Trial) -> None:
        super().record(entry)
        self.entries.append(entry)


class SimulationWorker:
    """Reads every file that its settings name at once."""

    def __init__(self, settings: Settings, scenes: list[SceneFile]) -> None:
        self._settings, self._notebook = settings.updated({"run.trials": 1, "run.actions": 0}), _TrialRecorder()
        self._cell, self._policy = simulated_cell(World(settings), scenes), load_policy(settings)
        self._meter = None if settings.run.mode == "train" else TrialMeter(self._cell, self._policy)
        adapting = settings.run.mode == "adapt"
        self._trainer = Trainer(settings, None, None, self._notebook.fetch, self._policy.load, "") if adapting else None

    def play(self, number: int, weights: Checkpoint | None) -> TrialResult:
        notebook, earlier = self._notebook, len(self._notebook.steps)
        notebook.number, notebook.entries = number, []
        if weights:
            self._policy.load(weights)
        self._policy.reseed(number)
        meter = self._meter
        policy = meter or self._policy
        TrialLoop(self._settings, self._cell, policy, notebook, self._trainer, survives_stops=bool(meter)).run()
        entries, measured = ([], meter.end_trial()) if meter else (notebook.entries, TrialMeasurements())
        return TrialResult(notebook.trials.pop(), notebook.steps[earlier:], entries, self._cell.calibration, measured)
