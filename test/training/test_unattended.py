"""Unattended training: resets by the arm, disturbances, and an operator's corrections."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import act, configured, table, transition

from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import load_policy
from ros_rl.core.errors import DisturbedError, RosRlError
from ros_rl.core.records import SceneRequest
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run_writer import RunWriter
from ros_rl.training.auto_reset import AutoResetWorkcell
from ros_rl.training.loop import TrialLoop
from ros_rl.training.supervisor import Supervisor

TRAY = {"reset__tray": "0.3 0.66 -0.43 -0.25", "sim__camera_distance_m": 1.0, "robot__home_x_m": 0.12}


def supervisor(**methods):
    vars(custom := Supervisor()).update(methods)
    return custom


def fail_if_asked(request):
    pytest.fail(f"an operator was asked: {request}")


@pytest.mark.parametrize(
    "changes",
    [{"task__name": "stack"}, {"task__name": "unstack"}, {"task__name": "clear", "task__eval_objects": 3, **TRAY}],
    ids=["stack", "unstack", "clear"],
)
def test_the_arm_resets_the_scene_between_trials(tmp_path, changes):
    settings = configured(run__folder=str(tmp_path), run__mode="eval", run__trials=2, reset__by="arm", **changes)
    world = World(settings)
    cell, blocks = simulated_cell(world), world.blocks
    with RunWriter(settings, "") as run:
        TrialLoop(
            settings,
            AutoResetWorkcell(cell, settings, supervisor(ask_operator=fail_if_asked)),
            load_policy(settings),
            run,
        ).run()
        assert [(trial.verdict.completed, trial.actions >= 2) for trial in run.trials()] == [(True, True)] * 2
        assert run.transition_count == sum(trial.actions for trial in run.trials())
    assert world.blocks is blocks


def test_the_arm_asks_an_operator_only_when_it_cannot_reset_and_checks_again_afterwards():
    settings, asked = configured(reset__by="arm"), []
    cell = simulated_cell(World(settings))
    cell.scene.reset(SceneRequest("stack", 3, 0))

    def operator(request):
        asked.append(request)
        if len(asked) == 2:
            cell.scene.reset_as_operator()
        return True

    AutoResetWorkcell(cell, settings, supervisor(ask_operator=operator)).reset(SceneRequest("stack", 4, 0))
    assert ["sees 3 cubes" in request for request in asked] == [True, True]


def test_an_action_during_which_a_hand_came_in_is_not_learned_from(tmp_path):
    settings = configured(run__folder=str(tmp_path), run__mode="eval", run__trials=1)
    world, pauses = World(settings), []
    cell = simulated_cell(world)
    execute, hand = cell.execute, []

    def execute_and_reach_in(*arguments):
        outcome = execute(*arguments)
        if not pauses:
            index = int(np.argmin(world.block_positions_m[:, 2]))
            hand.extend([index, world.block_positions_m[index]])
            world.after_advance.append(lambda: world.teleport_block(index, (0.5, 0.0, 0.36)))
            world.advance(0.1)
        return outcome

    def on_disturbance(error):
        pauses.append(error)
        world.after_advance.pop()
        world.teleport_block(*hand)
        world.advance(0.1)

    cell.execute = execute_and_reach_in
    with RunWriter(settings, "") as run:
        TrialLoop(
            settings, cell, load_policy(settings), run, supervisor=supervisor(handle_disturbance=on_disturbance)
        ).run()
        assert [type(each) for each in pauses] == [DisturbedError]
        assert (run.transitions()[0].intent.sequence, run.trials()[0].verdict.completed) == (1, True)


def test_corrections_stand_beside_the_results_and_reach_the_replay(tmp_path):
    settings, scene = configured(run__folder=str(tmp_path), task__name="clear"), table((0.5, 0, 0.05))
    learner = QLearner(settings, None)
    with RunWriter(settings, "") as run:
        with pytest.raises(RosRlError, match="no finished action yet"):
            run.correct("discard")
        for sequence, reward in enumerate((0.0, 1.0, 1.0)):
            step = transition(scene, act("grasp"), scene, reward, sequence)
            run.record(step.intent)
            run.record(step.result)
            learner.memory.add(step)
        for verdict, sequence in (("discard", 0), ("success", 0), ("failure", 1), ("discard", -1)):
            cursor, corrected = run.correct(verdict, sequence)
            learner.memory.amend(cursor, corrected.result)
        with pytest.raises(RosRlError, match="Did you mean 'success'"):
            run.correct("sucess")
        results = [each.result for each in run.transitions()]
    assert [(each.score.succeeded, each.discarded) for each in results] == [(True, False), (False, False), (True, True)]
    drawn = learner.memory.replay.sample(100, np.random.default_rng(0))
    assert {(each.succeeded, each.reward, each.discarded) for each in drawn} == {(1, 1, 0), (0, 0, 0), (1, 1, 1)}


@pytest.mark.parametrize("discarded", [False, True])
def test_a_discarded_action_moves_no_weight(discarded):
    learner, scene = QLearner(configured(task__name="clear", learner__batch_size=4), None), table((0.5, 0, 0.05))
    step, before = transition(scene, act("grasp"), scene, 1.0), learner.checkpoint(0, "", []).tensors
    learner.learn(replace(step, result=replace(step.result, discarded=discarded)))
    after = learner.checkpoint(0, "", []).tensors
    assert all(np.array_equal(before[name], after[name]) for name in before) == discarded
