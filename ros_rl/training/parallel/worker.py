"""The worker's side of parallel trials: a simulated workcell that runs one trial at a time."""

from dataclasses import dataclass, field, replace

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
from ros_rl.training.parallel.bundle import TrialResult, WorkerBundle
from ros_rl.training.trainer import Trainer


@dataclass
class _TrialRecorder(InMemoryRecorder):
    """Also keeps the whole log of the current trial, whose actions it numbers from 0."""

    number: int = 0
    entries: list[Intent | Result | Trial] = field(default_factory=list)

    def position(self) -> RunCursor:
        return RunCursor(next_trial=self.number)

    def record(self, entry: Intent | Result | Trial) -> None:
        super().record(entry)
        self.entries.append(entry)


class SimulationWorker:
    """A simulated workcell and a policy. It reads all files that its settings name on construction."""

    def __init__(self, settings: Settings, scenes: list[SceneFile]) -> None:
        self._settings = settings.updated({"run.trials": 1, "run.actions": 0})
        self._recorder = _TrialRecorder()
        self._cell = simulated_cell(World(settings), scenes)
        self._policy = load_policy(settings)
        self._meter = None if settings.run.mode == "train" else TrialMeter(self._cell, self._policy)
        adapting = settings.run.mode == "adapt"
        self._trainer = Trainer(settings, None, None, self._recorder.fetch, self._policy.load, "") if adapting else None

    def run_trial(self, number: int, weights: Checkpoint | None) -> TrialResult:
        """Run the trial with this number, having first loaded the weights if any are given."""
        recorder = self._recorder
        first_step = len(recorder.steps)
        recorder.number, recorder.entries = number, []
        if weights:
            self._policy.load(weights)
        self._policy.reseed(number)
        meter = self._meter
        policy = meter or self._policy
        TrialLoop(self._settings, self._cell, policy, recorder, self._trainer, survives_stops=bool(meter)).run()
        measured = meter.end_trial() if meter else TrialMeasurements()
        return TrialResult(
            recorder.trials.pop(), recorder.steps[first_step:], recorder.entries, self._cell.calibration, measured
        )


# This process's simulator, by bundle id. It is reused because a new one's first frame costs a tenth of a trial.
_cached: dict[str, SimulationWorker] = {}


def run_trial(bundle: WorkerBundle, number: int, weights: Checkpoint | None) -> TrialResult:
    """Run one trial in this process's simulator, which is built first if the bundle is new."""
    worker = _cached.pop(bundle.id, None)  # It is not put back after an error, which may leave the arm anywhere.
    _cached.clear()
    if not worker:
        with bundle.unpacked() as settings:
            worker = SimulationWorker(settings, bundle.scenes)
    result = worker.run_trial(number, weights)
    _cached[bundle.id] = worker
    return result if bundle.wants_entries else replace(result, entries=[])
