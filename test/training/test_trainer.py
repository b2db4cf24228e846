"""Keeping the best weights, falling back, starting from another task, and adapting during evaluation."""

import numpy as np
import pytest
from scenes import act, configured, table, transition

from ros_rl.affordance.loading import starting_checkpoint
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training import in_process
from ros_rl.training.trainer import Trainer

CUBE = table((0.5, 0, 0.05))
QUICK = {"learner__updates_per_action": 1, "learner__batch_size": 4, "learner__refreshes_per_action": 0}


def same_weights(a, b):
    return all(np.array_equal(a.tensors[name], b.tensors[name]) for name in a.tensors)


def train_on_outcomes(settings, outcomes):
    """Open the run, and let a new trainer learn from trials of one grasp each."""
    with RunWriter(settings, "") as run:
        published = []

        def publish(checkpoint):
            published.append(checkpoint)
            run.save(checkpoint)

        trainer = Trainer(settings, run.latest_checkpoint(), run.best_checkpoint(), run.transitions, publish, "")
        for number, succeeded in enumerate(outcomes, run.transition_count):
            step = transition(CUBE, act("grasp"), CUBE, float(succeeded), number, trial=number, finished=succeeded)
            run.record(step.intent)
            run.record(step.result)
        trainer.catch_up()
        return published, run.best_checkpoint()


@pytest.mark.parametrize("fall_back", [True, False])
def test_the_best_weights_are_kept_and_after_a_collapse_taken_again_even_past_a_restart(tmp_path, fall_back):
    changes = {"learner__rating_actions": 10, "learner__fall_back": fall_back, **QUICK}
    settings = configured(run__folder=str(tmp_path), run__policy="scratch", **changes)
    _, best = train_on_outcomes(settings, [False] * 5 + [True] * 50)
    assert (best.number, best.rating) == (15, [1, 1])
    published, still_best = train_on_outcomes(settings, [True] * 10 + [False] * 30)
    assert same_weights(still_best, best)
    assert [each.number for each in published if same_weights(each, best)] == ([68] if fall_back else [])


def test_one_task_starts_from_anothers_weights_and_explores_from_the_beginning(tmp_path):
    settings = configured(task__name="row", run__policy="bundled:stack", run__folder=str(tmp_path), run__actions=1)
    start, stack = (
        Trainer(settings, None, None, lambda _: [], print, "").checkpoint(),
        starting_checkpoint(configured()),
    )
    assert same_weights(start, stack)
    assert (start.task, start.total_actions) == ("row", 0)
    in_process.train(settings, simulated_cell(World(settings)))
    with Run(tmp_path) as run:
        assert run.latest_checkpoint().task == "row"


@pytest.mark.parametrize(("mode", "expected"), [("eval", []), ("adapt", [False] * 2 + [True] + [False] * 2 + [True])])
def test_learning_during_evaluation_is_optional_and_forgotten_after_each_trial(monkeypatch, mode, expected):
    settings = configured(task__name="clear", run__mode=mode, run__trials=2, task__eval_objects=2, run__seed=1)
    policy, loaded = in_process.load_policy(settings), []
    monkeypatch.setattr(in_process, "load_policy", lambda _: policy)
    monkeypatch.setattr(policy, "load", lambda weights, load=policy.load: (loaded.append(weights), load(weights)))
    assert in_process.evaluate(settings, simulated_cell(World(settings))).actions == 4
    assert [same_weights(each, starting_checkpoint(settings)) for each in loaded] == expected
