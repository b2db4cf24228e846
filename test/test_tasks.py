import math

import pytest
from scenes import act, configured, table

from ros_rl.core.actions import Outcome, Primitive
from ros_rl.core.records import SceneRequest, Trial, Verdict
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.run import Step
from ros_rl.tasks import make_task
from ros_rl.tasks.base import scene_changed
from ros_rl.training.metrics import summarize, wilson_interval

SPOTS = (0.35, -0.1), (0.45, 0.1), (0.55, -0.1), (0.65, 0.1)
HELD, NOTHING = Outcome(True, True), Outcome()


def begun(name, heightmap):
    task = make_task(configured(task__name=name))
    task.begin(heightmap)
    return task


@pytest.mark.parametrize("edge_m", [0.04, 0.05, 0.07])
@pytest.mark.parametrize(
    ("before", "primitive", "outcome", "after", "reward", "setback", "finished"),
    [
        ((1, 1, 1, 1), "grasp", HELD, (1, 1, 1, 0), 0.25, False, False),
        ((2, 1, 1, 0), "grasp", NOTHING, (2, 1, 1, 0), 0, False, False),
        ((2, 1, 0, 0), "place", NOTHING, (3, 1, 0, 0), 0.75, False, False),
        ((2, 1, 0, 0), "place", NOTHING, (2, 2, 0, 0), 0, False, False),
        ((3, 0, 0, 0), "place", NOTHING, (4, 0, 0, 0), 1, False, True),
        ((3, 1, 0, 0), "grasp", HELD, (2, 1, 0, 0), 0, True, False),
        ((3, 0, 0, 0), "place", NOTHING, (1, 1, 1, 1), 0, True, False),
        ((2, 1, 1, 0), "push", NOTHING, (2, 1, 0, 1), 0.05, False, False),
    ],
)
def test_stacking_earns_its_progress_at_any_cube_size(
    edge_m, before, primitive, outcome, after, reward, setback, finished
):
    def towers(levels):
        return table(*((*spot, count * edge_m) for spot, count in zip(SPOTS, levels, strict=True)), edge_m=edge_m)

    task = begun("stack", towers((1, 1, 1, 1)))
    score = task.score(towers(before), act(primitive), outcome, towers(after))
    assert (score.reward, score.setback, score.finished) == (pytest.approx(reward), setback, finished)
    assert task.verdict(towers(after)).completed == finished


def test_clearing_rewards_lifts_and_not_pushes_over_the_edge():
    both, one, none = table((0.5, 0.18, 0.05), (0.5, 0, 0.05)), table((0.5, 0.18, 0.05)), table()
    task = begun("clear", both)
    assert task.score(both, act("push", 0.45), NOTHING, table((0.5, 0.18, 0.05), (0.58, 0, 0.05))).reward == 0.1
    assert task.score(both, act("grasp"), Outcome(grasped=True), one).reward == 1
    last = task.score(one, act("push", 0.5, 0.13, math.pi / 2), NOTHING, none)
    assert (last.reward, last.succeeded, last.finished) == (0, False, True)
    assert task.verdict(none) == Verdict(False, lifted=1, lost=1)


@pytest.mark.parametrize(("task", "objects"), [("stack", 4), ("clear", 30)])
def test_sensor_noise_is_no_change(task, objects):
    cell = simulated_cell(World(configured()))
    for seed in range(4):
        cell.reset(SceneRequest(task, objects, seed))
        assert not scene_changed(cell.observe(), cell.observe())


def test_a_small_cube_moved_by_a_centimetre_is_a_change():
    assert scene_changed(table((0.5, 0, 0.04), edge_m=0.04), table((0.51, 0, 0.04), edge_m=0.04))


def test_efficiency_counts_the_actions_of_failed_trials_and_the_truth_decides():
    yes, no = Verdict(True), Verdict(False)
    trials = [Trial(0, 8, "finished", yes, yes), Trial(1, 30, "limit", no, no), Trial(2, 6, "finished", yes, no)]
    trials.append(Trial(3, 4, "finished", yes))
    steps = [Step(0, Primitive.GRASP, True), Step(0, Primitive.PLACE, False), Step(1, Primitive.GRASP, False)]
    summary = summarize("stack", trials, steps)
    assert (summary.completion, summary.efficiency) == (0.5, (6 + 4) / 48)
    assert (summary.grasp_success, summary.disagreements) == (0.5, 1)


def test_the_interval_is_wilsons():
    assert wilson_interval(90, 100) == pytest.approx((0.8256, 0.9448), abs=1e-4)
