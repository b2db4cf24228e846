"""Learning from demonstrations: few-shot imitation of each building task, and the training that five of them save."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.affordance.loading import checkpoint_named
from ros_rl.bench.common import TEST_SEED, TEST_TRIALS, VALIDATION_SEED, Report, at_least, at_most, measurement
from ros_rl.bench.demonstrator import ScriptedDemonstrator
from ros_rl.core.actions import Action, Observation
from ros_rl.core.errors import CancelledError
from ros_rl.core.learning_settings import BUILDING_TASKS
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Transition, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.imitation.examples import EmbeddedDemonstrations
from ros_rl.imitation.policy import ImitationPolicy
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.in_process import evaluate, train
from ros_rl.training.loop import TrialLoop
from ros_rl.training.memory_recorder import InMemoryRecorder
from ros_rl.training.metrics import summarize

_DEMONSTRATION_SEED = 2000
_BASELINE_TRIALS = 30
_VALIDATION_TRIALS = 30
_MAX_VALIDATION_FAILURES = 3  # That is a success rate of 90 %.
_VALIDATION_INTERVAL = 25  # In actions.
_VALIDATIONS_PER_ROUND = 4  # Resuming is slow, so a round of training covers several, and keeps their checkpoints.
_MAX_ACTIONS = 1000


class _TimedImitationPolicy(ImitationPolicy):
    latencies_s: list[float]

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        began = time.perf_counter()
        action = super().choose(observation, explore)
        self.latencies_s.append(time.perf_counter() - began)
        return action


def measure_imitation(on_progress: ProgressCallback) -> Report:
    """Imitate each building task from two demonstrations, embedded by the other three tasks' bundled policies."""
    details: dict[str, Any] = {}
    latencies_s: list[float] = []
    with tempfile.TemporaryDirectory(prefix="ros_rl-imitation-") as scratch:
        for task in BUILDING_TASKS:
            settings = Settings().updated({"task.name": task, "run.mode": "eval", "run.seed": TEST_SEED})
            embedders = [checkpoint_named(f"bundled:{other}", settings) for other in BUILDING_TASKS if other != task]
            file = Path(scratch, "examples.safetensors")
            file.write_bytes(
                EmbeddedDemonstrations.of(record_demonstrations(task, 2), embedders, settings).to_bytes("")
            )
            details[task] = {"megabytes": round(file.stat().st_size / 1e6, 1)}
            for match, trials in (("cycle", TEST_TRIALS), ("l2", _BASELINE_TRIALS)):
                variant = settings.updated({"imitation.match": match, "run.trials": trials})
                policy, recorder = _TimedImitationPolicy(variant, EmbeddedDemonstrations.read(file)), InMemoryRecorder()
                policy.latencies_s = latencies_s
                TrialLoop(variant, simulated_cell(World(variant)), policy, recorder).run()
                summary = summarize(variant.flat(), recorder.trials, recorder.steps)
                details[task][match] = {"completion": summary.completion, "efficiency": round(summary.efficiency, 3)}
                on_progress(f"by {match}, {summary}")
    checks = [
        at_least("mean success rate", np.mean([details[task]["cycle"]["completion"] for task in BUILDING_TASKS]), 0.6),
        at_most("99th percentile of a decision, in ms", 1000 * np.percentile(latencies_s, 99), 200),
    ]
    return {"checks": checks, "details": details | {"median_ms": round(1000 * float(np.median(latencies_s)))}}


def measure_seeding(on_progress: ProgressCallback, seed: int = 0, trials: int = TEST_TRIALS) -> Report:
    """Count the actions that `square` takes to learn, with five demonstrations in the replay buffer and without.

    Training stops at the first checkpoint that succeeds in 90 % of the validation trials. That checkpoint alone is
    then evaluated on the test scenes. The demonstrations' own actions count as actions of training.
    """
    with tempfile.TemporaryDirectory(prefix="ros_rl-seeding-") as scratch:
        demonstrations = record_demonstrations("square", 5)
        with RunWriter(Settings().updated({"task.name": "square"}), "", Path(scratch, "demonstrations")) as run:
            for trial in demonstrations:
                run.record_all(record for transition in trial for record in (transition.intent, transition.result))
                run.record(Trial(trial[0].intent.trial, len(trial), "finished", Verdict(True)))
        seeded = _train_and_test(Path(scratch, "with"), [run.folder], seed, trials, on_progress)
        seeded["actions"] += sum(map(len, demonstrations))
        unseeded = _train_and_test(Path(scratch, "without"), [], seed, trials, on_progress)
    ratio = seeded["actions"] / unseeded["actions"]
    checks = [
        at_most("actions to reach 90 % in validation, with five demonstrations over without", ratio, 0.5),
        at_least("success rate on the test scenes, with demonstrations", seeded["completion"], 0.9),
    ]
    measurements = [
        measurement("actions, with demonstrations", seeded["actions"]),
        measurement("actions, without", unseeded["actions"]),
        measurement("success rate on the test scenes, without demonstrations", unseeded["completion"]),
    ]
    return {"checks": checks, "measurements": measurements, "details": {"with": seeded, "without": unseeded}}


def record_demonstrations(task: str, count: int) -> list[list[Transition]]:
    """Return the first `count` trials that the scripted demonstrator completes with no failed action."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-demonstrations-") as scratch:
        settings = Settings().updated({"task.name": task, "run.mode": "eval", "run.seed": _DEMONSTRATION_SEED})
        world = World(settings)
        cell, demonstrator = simulated_cell(world), ScriptedDemonstrator(world)
        trials: list[list[Transition]] = []
        with RunWriter(settings, "", Path(scratch)) as run:
            while len(trials) < count:
                TrialLoop(settings.updated({"run.trials": len(run.trials()) + 1}), cell, demonstrator, run).run()
                last = run.trials()[-1]
                transitions = run.trial_transitions(last.number)
                if last.verdict.completed and all(each.result.score.succeeded for each in transitions):
                    trials.append(transitions)
    return trials


def _train_and_test(
    folder: Path, demonstrations: list[Path], seed: int, trials: int, on_progress: ProgressCallback
) -> dict[str, Any]:
    """Train until a checkpoint passes validation, or to the limit of actions. Then test that checkpoint."""
    settings = Settings().updated({"task.name": "square", "run.seed": seed, "run.folder": str(folder)})
    settings = settings.updated({"run.policy": "scratch", "learner.checkpoint_actions": 1})
    trained_actions = 0
    for actions in range(_VALIDATION_INTERVAL, _MAX_ACTIONS + 1, _VALIDATION_INTERVAL):
        if actions > trained_actions:
            trained_actions += _VALIDATIONS_PER_ROUND * _VALIDATION_INTERVAL
            resumed = settings.updated({"run.actions": trained_actions})
            train(resumed, simulated_cell(World(resumed)), demonstrations=demonstrations)
        with Run(folder) as run:
            number = actions + int(run.settings["learner.demonstrations"])
        checkpoint = folder / "checkpoints" / f"{number:06d}.safetensors"
        failed = _failed_validation_trials(checkpoint)
        on_progress(f"{folder.name} demonstrations, after {actions} actions: validation trials {failed} failed")
        if passed := len(failed) <= _MAX_VALIDATION_FAILURES:
            break
    test_settings = _evaluation_settings(checkpoint, TEST_SEED, trials)
    test = evaluate(test_settings, simulated_cell(World(test_settings)))
    on_progress(f"{folder.name} demonstrations, test: {test}")
    return {
        "actions": actions,
        "passed validation": passed,
        "completion": test.completion,
        "efficiency": round(test.efficiency, 3),
    }


def _failed_validation_trials(checkpoint: Path) -> list[int]:
    """Return the numbers of the trials that fail. Validation stops as soon as there are too many."""
    failed: list[int] = []

    def after_trial(trial: Trial) -> None:
        if not trial.verdict.completed:
            failed.append(trial.number)
        if len(failed) > _MAX_VALIDATION_FAILURES:
            raise CancelledError

    settings = _evaluation_settings(checkpoint, VALIDATION_SEED, _VALIDATION_TRIALS)
    with suppress(CancelledError):
        evaluate(settings, simulated_cell(World(settings)), after_trial)
    return failed


def _evaluation_settings(checkpoint: Path, seed: int, trials: int) -> Settings:
    overrides = {"task.name": "square", "run.policy": str(checkpoint), "run.seed": seed, "run.trials": trials}
    return Settings().updated(overrides)
