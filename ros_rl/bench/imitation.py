"""Each building task from two demonstrations; and what five save in training."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.affordance.loading import checkpoint_named
from ros_rl.bench.checks import at_least, at_most
from ros_rl.bench.demonstrator import Demonstrator
from ros_rl.core.actions import Action, Observation
from ros_rl.core.errors import CancelledError
from ros_rl.core.learning_settings import BUILDING
from ros_rl.core.records import Transition, Trial, Verdict
from ros_rl.core.settings import Settings
from ros_rl.imitation.examples import Examples
from ros_rl.imitation.policy import ImitationPolicy
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.in_process import evaluate, train
from ros_rl.training.loop import TrialLoop
from ros_rl.training.memory_recorder import InMemoryRecorder
from ros_rl.training.metrics import summarize

ProgressCallback = Callable[[str], None]
_TEST_SEED, _SHOWN_SEED = 1000, 2000
_TRIALS, _BASELINE_TRIALS, _EVERY, _MAX_ACTIONS = 100, 30, 25, 1000


class _Timed(ImitationPolicy):
    times_s: list[float]

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        began = time.perf_counter()
        action = super().choose(observation, explore)
        self.times_s.append(time.perf_counter() - began)
        return action


def measure_imitation(on_progress: ProgressCallback) -> dict[str, Any]:
    details: dict[str, Any] = {}
    times_s: list[float] = []
    with tempfile.TemporaryDirectory(prefix="ros_rl-imitation-") as scratch:
        for task in BUILDING:
            settings = Settings().updated({"task.name": task, "run.mode": "eval", "run.seed": _TEST_SEED})
            others = [checkpoint_named(f"bundled:{each}", settings) for each in BUILDING if each != task]
            file = Path(scratch, "examples.safetensors")
            file.write_bytes(Examples.of(demonstrated(task, 2), others, settings).to_bytes(""))
            details[task] = {"megabytes": round(file.stat().st_size / 1e6, 1)}
            for match, trials in (("cycle", _TRIALS), ("l2", _BASELINE_TRIALS)):
                chosen, tally = settings.updated({"imitation.match": match, "run.trials": trials}), InMemoryRecorder()
                policy = _Timed(chosen, Examples.read(file))
                policy.times_s = times_s
                TrialLoop(chosen, simulated_cell(World(chosen)), policy, tally).run()
                summary = summarize(chosen.flat(), tally.trials, tally.steps)
                details[task][match] = {"completion": summary.completion, "efficiency": round(summary.efficiency, 3)}
                on_progress(f"by {match}, {summary}")
    checks = [
        at_least("mean completion", np.mean([details[task]["cycle"]["completion"] for task in BUILDING]), 0.6),
        at_most("99th percentile of a decision, in ms", 1000 * np.percentile(times_s, 99), 200),
    ]
    return {"checks": checks, "details": details | {"median_ms": round(1000 * float(np.median(times_s)))}}


def measure_seeding(on_progress: ProgressCallback, seed: int = 0) -> dict[str, Any]:
    """The demonstrations' own actions count too."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-seeding-") as scratch:
        shown, settings = demonstrated("square", 5), Settings().updated({"task.name": "square"})
        with RunWriter(settings, "", Path(scratch, "shown")) as run:
            for trial in shown:
                run.record_all(entry for each in trial for entry in (each.intent, each.result))
                run.record(Trial(trial[0].intent.trial, len(trial), "finished", Verdict(True)))
        seeded = actions_to_reach(Path(scratch, "seeded"), [run.folder], seed, on_progress) + sum(map(len, shown))
        plain = actions_to_reach(Path(scratch, "plain"), [], seed, on_progress)
    check = at_most("actions to reach 90 % on square, with five demonstrations over without", seeded / plain, 0.5)
    return {"checks": [check], "details": {"with": seeded, "without": plain}}


def demonstrated(task: str, count: int) -> list[list[Transition]]:
    """The first trials that the demonstrator completes without a slip."""
    with tempfile.TemporaryDirectory(prefix="ros_rl-shown-") as scratch:
        settings = Settings().updated({"task.name": task, "run.mode": "eval", "run.seed": _SHOWN_SEED})
        world, trials = World(settings), list[list[Transition]]()
        cell, demonstrator = simulated_cell(world), Demonstrator(world)
        with RunWriter(settings, "", Path(scratch)) as run:
            while len(trials) < count:
                TrialLoop(settings.updated({"run.trials": len(run.trials()) + 1}), cell, demonstrator, run).run()
                last = run.trials()[-1]
                transitions = run.trial_transitions(last.number)
                if last.verdict.completed and all(each.result.score.succeeded for each in transitions):
                    trials.append(transitions)
    return trials


def actions_to_reach(folder: Path, demonstrations: list[Path], seed: int, on_progress: ProgressCallback) -> int:
    """Until the weights first complete 27 of 30 trials."""
    settings = Settings().updated({"task.name": "square", "run.seed": seed, "run.folder": str(folder)})
    settings = settings.updated({"run.policy": "scratch", "learner.checkpoint_actions": 1})
    for actions in range(_EVERY, _MAX_ACTIONS + 1, _EVERY):
        if actions % (4 * _EVERY) == _EVERY:  # resuming is slower than keeping checkpoints
            further = settings.updated({"run.actions": actions + 3 * _EVERY})
            train(further, simulated_cell(World(further)), demonstrations=demonstrations)
        with Run(folder) as run:
            number = actions + int(run.settings["learner.demonstrations"])
        failed = _failures(folder / "checkpoints" / f"{number:06d}.safetensors", seed)
        on_progress(f"{folder.name}, after {actions} actions: trials {failed} failed")
        if len(failed) <= _BASELINE_TRIALS // 10:
            return actions
    return _MAX_ACTIONS


def _failures(checkpoint: Path, seed: int) -> list[int]:
    """It stops once there are too many."""
    failed: list[int] = []

    def note(trial: Trial) -> None:
        failed.extend([] if trial.verdict.completed else [trial.number])
        if len(failed) > _BASELINE_TRIALS // 10:
            raise CancelledError

    test = {"run.policy": str(checkpoint), "run.trials": _BASELINE_TRIALS, "run.seed": _TEST_SEED + seed}
    settings = Settings().updated({"task.name": "square", **test})
    with suppress(CancelledError):
        evaluate(settings, simulated_cell(World(settings)), note)
    return failed
