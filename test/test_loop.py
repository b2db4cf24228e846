"""The trial loop and the trainer, over the simulated cell and a real run folder."""

import numpy as np
import pytest
from scenes import act, configured

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import MotionError
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.in_process import evaluate, train
from ros_rl.training.loop import TrialLoop, scene_seed


class Script:
    def __init__(self, choose):
        self._choose, self.avoided = choose, []

    def choose(self, observation, explore=False, avoid=()):
        self.avoided.append(len(avoid))
        return self._choose(observation)


def play(tmp_path, choose, **changes):
    settings = configured(run__folder=str(tmp_path), run__trials=1, **changes)
    world = World(settings)
    script = Script(lambda observation: choose(world, observation))
    with RunWriter(settings, "") as run:
        TrialLoop(settings, simulated_cell(world), script, run).run()
        return run.trials()[0], script


def test_ten_actions_that_change_nothing_end_a_trial(tmp_path):
    trial, script = play(tmp_path, lambda *_: act("grasp", 0.9, 0.0))
    assert (trial.ending, trial.actions) == ("stalled", 10)
    assert script.avoided == list(range(10))


def test_no_action_ends_a_trial(tmp_path):
    trial, _ = play(tmp_path, lambda *_: None)
    assert (trial.ending, trial.actions, trial.verdict.completed) == ("no action", 0, False)


@pytest.mark.parametrize(("mode", "ending", "actions"), [("train", "setback", 3), ("eval", "limit", 30)])
def test_undoing_progress_ends_a_trial_in_training_only(tmp_path, mode, ending, actions):
    def build_and_undo(world, observation):
        return act("place" if observation.holding else "grasp", *world.block_positions_m[int(observation.holding), :2])

    trial, _ = play(tmp_path, build_and_undo, run__mode=mode)
    assert (trial.ending, trial.actions) == (ending, actions)


def test_an_interrupted_action_keeps_its_intent_and_is_not_learned_from(tmp_path):
    def jam():
        raise MotionError("jammed")

    def choose(world, _):
        world.watchers.append(jam)
        return act("grasp")

    with pytest.raises(MotionError):
        play(tmp_path, choose)
    with Run(tmp_path) as run:
        assert (run.position().next_sequence, run.transitions()) == (1, [])


def test_evaluation_never_shares_a_scene_with_training():
    seeds = {
        mode: {scene_seed(mode, seed, trial) for seed in range(9) for trial in range(99)} for mode in ("train", "eval")
    }
    assert len(seeds["train"] | seeds["eval"]) == 2 * 9 * 99


def trained(folder, actions, sources=()):
    settings = configured(
        run__folder=str(folder), run__actions=actions, run__policy="scratch", learner__updates_per_action=1
    )
    summary = train(settings, simulated_cell(World(settings)), "the command", sources)
    with Run(folder) as run:
        return summary, run.latest_checkpoint(), run.transitions(0, 99)


def test_training_is_repeatable_resumes_and_can_start_from_another_run(tmp_path):
    _, first, _ = trained(tmp_path / "a", 5)
    np.testing.assert_equal(trained(tmp_path / "b", 5)[1].tensors, first.tensors)

    summary, resumed, transitions = trained(tmp_path / "a", 8)
    assert (summary.actions, resumed.number, resumed.total_actions, resumed.command) == (8, 8, 8, "the command")
    assert [each.intent.sequence for each in transitions] == list(range(8))
    assert all((each.intent.action.primitive == Primitive.PLACE) == each.intent.before.holding for each in transitions)
    assert not np.array_equal(resumed.tensors["output.weight"], first.tensors["output.weight"])

    for _ in range(2):
        summary, learned, _ = trained(tmp_path / "c", 2, [tmp_path / "a"])
        assert (summary.actions, learned.number) == (2, 10)


@pytest.mark.parametrize(("task", "trials", "least"), [("stack", 10, 0.8), ("clear", 4, 0.75)])
def test_the_bundled_policies_do_their_tasks(task, trials, least):
    settings = configured(task__name=task, run__trials=trials, run__seed=77, task__eval_objects=10)
    summary = evaluate(settings, simulated_cell(World(settings)))
    assert summary.completion >= least
    assert summary.efficiency > 0.55
