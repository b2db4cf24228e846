"""The trial loop and the trainer, in the simulated workcell and with a real run folder."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import act, configured

from ros_rl.core.actions import Primitive
from ros_rl.core.errors import MotionError
from ros_rl.core.learning_settings import TASKS
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.in_process import evaluate, train
from ros_rl.training.loop import TrialLoop


class ScriptedPolicy:
    def __init__(self, choose):
        self._choose, self.calls = choose, []

    def choose(self, observation, explore=False):
        self.calls.append((observation.step, observation.failures))
        return self._choose(observation)


def run_scripted_trial(tmp_path, choose, **changes):
    settings = configured(run__folder=str(tmp_path), run__trials=1, **changes)
    world = World(settings)
    policy = ScriptedPolicy(lambda observation: choose(world, observation))
    with RunWriter(settings, "") as run:
        TrialLoop(settings, simulated_cell(world), policy, run).run()
        return run.trials()[0], policy


def test_ten_actions_that_change_nothing_end_a_trial(tmp_path):
    trial, policy = run_scripted_trial(tmp_path, lambda *_: act("grasp", 0.9, 0.0))
    assert (trial.ending, trial.actions) == ("stalled", 10)
    assert policy.calls == [(step, step) for step in range(10)]


def test_no_action_ends_a_trial(tmp_path):
    trial, _ = run_scripted_trial(tmp_path, lambda *_: None)
    assert (trial.ending, trial.actions, trial.verdict.completed) == ("no action", 0, False)


@pytest.mark.parametrize(
    ("mode", "reward", "ending", "actions"),
    [("train", "progress", "setback", 3), ("train", "base", "limit", 30), ("eval", "progress", "limit", 30)],
)
def test_undoing_progress_ends_a_trial_only_in_training_with_situation_removal(tmp_path, mode, reward, ending, actions):
    def build_and_undo(world, observation):
        return act("place" if observation.holding else "grasp", *world.block_positions_m[int(observation.holding), :2])

    trial, _ = run_scripted_trial(tmp_path, build_and_undo, run__mode=mode, task__reward=reward)
    assert (trial.ending, trial.actions) == (ending, actions)


def test_a_toppled_stack_ends_an_evaluation_too_and_camera_and_ground_truth_agree(tmp_path):
    def ram(world, _):
        x, y, _ = world.block_positions_m[0]
        towards_middle = math.atan2(-y, 0.5 - x)
        return act("push", x - 0.045 * math.cos(towards_middle), y - 0.045 * math.sin(towards_middle), towards_middle)

    trial, _ = run_scripted_trial(tmp_path, ram, run__mode="eval", task__name="unstack", task__blocks=2)
    assert (trial.ending, trial.seen.completed, trial.truth.completed) == ("ruined", False, False)


@pytest.mark.parametrize(("order", "completed"), [((0, 1, 2), True), ((1, 0, 2), False)])
def test_a_stack_of_named_colours_counts_only_in_their_order(tmp_path, order, completed):
    moves = iter([("grasp", order[1]), ("place", order[0]), ("grasp", order[2]), ("place", order[0])])

    def build(world, _):
        primitive, cube = next(moves, (None, None))
        return primitive and act(
            primitive, *world.block_positions_m[cube, :2], world.blocks[cube].rotation.as_rotvec()[2]
        )

    goal = {"task__blocks": 3, "task__colors": "Green, pink, red", "task__block_size_m": 0.035}
    trial, _ = run_scripted_trial(tmp_path, build, run__mode="eval", **goal)
    assert trial.truth.completed == completed
    with Run(tmp_path) as run:
        assert [each.result.score.succeeded for each in run.transitions()][:2] == [completed] * 2


def test_the_example_task_is_trained_scored_by_the_camera_and_reported_without_its_module(cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples")
        spots = iter([0.35, 0.45, 0.55, 0.65])

        def gather(world, observation):
            if observation.holding:
                return act("place", next(spots), -0.19, math.pi / 2)
            return act("grasp", *max(world.block_positions_m[:, :2], key=lambda xy: xy[1]))

        trial, _ = run_scripted_trial(tmp_path / "scripted", gather, task__name="gather:Gather", run__mode="eval")
        assert (trial.ending, trial.seen.completed, trial.truth) == ("finished", True, None)
        options = "--policy", "bundled:row", "--actions", 3, "--out", tmp_path / "trained"
        assert cli("train", "--task", "gather:Gather", *options)[0] == 0
    del sys.modules["gather"]
    assert cli("report", tmp_path / "scripted")[0] == 0


def test_an_interrupted_action_keeps_its_intent_and_is_not_learned_from(tmp_path):
    def jam():
        raise MotionError("jammed")

    def choose(world, _):
        world.after_advance.append(jam)
        return act("grasp")

    with pytest.raises(MotionError):
        run_scripted_trial(tmp_path, choose)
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
    assert not np.array_equal(resumed.tensors["grasp.output.weight"], first.tensors["grasp.output.weight"])

    for _ in range(2):
        summary, learned, _ = trained(tmp_path / "c", 2, [tmp_path / "a"])
        assert (summary.actions, learned.number) == (2, 10)


@pytest.mark.parametrize("task", TASKS)
def test_the_bundled_policies_do_their_tasks(task):
    settings = configured(task__name=task, run__trials=5, run__seed=77, task__eval_objects=10)
    summary = evaluate(settings, simulated_cell(World(settings)))
    assert summary.completion >= 0.8
    assert summary.efficiency > 0.5


@pytest.mark.slow
def test_the_bundled_policy_pushes_sealed_packs_apart_and_clears_them():
    settings = configured(task__name="clear", run__trials=5, run__seed=77, task__eval_packs=True)
    summary = evaluate(settings, simulated_cell(World(settings)))
    assert summary.completion >= 0.8
    assert 2 <= summary.pushes < summary.actions / 2
