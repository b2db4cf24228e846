"""The placement network learns from hindsight goals."""

import math

import numpy as np
import pytest
from arrangements import ANGLE, CUBE, RED, arranging, drawn

from ros_rl.affordance.loading import starting_checkpoint
from ros_rl.arrangement.hindsight import hindsight_example
from ros_rl.arrangement.learner import PlacementLearner
from ros_rl.arrangement.planar import compose
from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.records import Intent, Result, Score, Transition

EMPTY = drawn(seed=2)
SCORE = Score(0.0, 0.0, True, True)


def move(number, shape, start, tool_turn, end, slip):
    """Return the grasp and the place of a move in which the object shifts by `slip`, in the base frame."""
    before = drawn((shape, *start, 0.03, RED))
    after = drawn((shape, *np.add(end, slip), 0.03, RED), seed=1)
    tools = [compose(np.array(pose), np.array([0, -0.01, tool_turn])) for pose in (start, end)]
    grasp, place = (
        Action(kind, x, y, 0.03, yaw, 0.0, 0.07, 0.02)
        for kind, (x, y, yaw) in zip((Primitive.GRASP, Primitive.PLACE), tools, strict=True)
    )
    held = Observation(EMPTY, True)
    return (
        Transition(
            Intent(2 * number, 0, Observation(before), grasp), Result(2 * number, Outcome(True, True), held, SCORE)
        ),
        Transition(
            Intent(2 * number + 1, 0, held, place), Result(2 * number + 1, Outcome(), Observation(after), SCORE)
        ),
    )


def slipping_moves(count, seed):
    rng = np.random.default_rng(seed)
    poses = rng.uniform((0.35, -0.15, 0), (0.65, 0.15, math.tau), (count, 2, 3))
    return [move(n, CUBE, start, 0.0, end, (0.004, 0, 0)) for n, (start, end) in enumerate(poses)]


def test_the_label_is_the_shift_in_the_tool_s_frame():
    _, error_m = hindsight_example(
        *move(0, ANGLE, (0.4, 0.1, 0.3), math.pi / 2, (0.6, -0.1, 0.0), (0.005, 0, 0)), arranging()
    )
    assert error_m[0] == pytest.approx([0, -0.005, 0], abs=0.001)


def test_practice_learns_a_calibration_error_and_resumes_exactly():
    settings = arranging(learner__learning_rate=0.01, learner__averaging=0.05)
    log = [each for pair in slipping_moves(40, 0) for each in pair]
    learner = PlacementLearner(settings)
    for transition in log[:-3]:  # It stops with an object in the gripper.
        learner.learn(transition)
    resumed = PlacementLearner(settings)
    resumed.restore(learner.snapshot(), (log[at] for at in learner.memory.cursors))
    for transition in log[-3:]:
        learner.learn(transition)
        resumed.learn(transition)
    for name, tensor in learner.average.tensors().items():
        np.testing.assert_array_equal(tensor, resumed.average.tensors()[name])
    examples = [hindsight_example(*pair, settings) for pair in slipping_moves(8, 1)]
    residuals_m = [np.linalg.norm(learner.average.predict(inputs).error_m - error_m) for inputs, error_m in examples]
    assert np.mean([np.linalg.norm(error_m) for _, error_m in examples]) > 0.0035
    assert np.mean(residuals_m) < 0.0015


def test_fine_tuning_does_not_memorise_a_few_noisy_moves():
    settings, rng = arranging(learner__averaging=1.0, learner__learning_rate=0.01), np.random.default_rng(0)
    learner, bundled = (PlacementLearner(settings, starting_checkpoint(settings)) for _ in range(2))
    poses = rng.uniform((0.35, -0.15, 0), (0.65, 0.15, math.tau), (25, 2, 3))
    for n, (start, end) in enumerate(poses):
        for transition in move(n, ANGLE, start, rng.uniform(-0.3, 0.3), end, (0, 0, rng.normal(0, 0.08))):
            learner.learn(transition)
    inputs, _ = learner.memory.sample(25, rng)
    change_m = learner.average.predict(inputs).error_m - bundled.average.predict(inputs).error_m
    assert np.abs(change_m[:, 2]).mean() < 0.001  # The turns are pure noise. A weak prior gives 1.4 mm.
