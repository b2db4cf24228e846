import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import act, configured, cubes, table

from ros_rl.core.action_summary import ActionSummary
from ros_rl.core.actions import Outcome, Primitive
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest, Trial, Verdict
from ros_rl.perception.colors import pixels_of_color
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task
from ros_rl.tasks.change import scene_changed
from ros_rl.tasks.towers import find_towers
from ros_rl.training.metrics import summarize, wilson_interval

SPOTS = (0.35, -0.1), (0.45, 0.1), (0.55, -0.1), (0.65, 0.1)
HELD, NOTHING = Outcome(True, True), Outcome()


def in_edges(*towers):
    return cubes(0.05, *((0.5 + 0.05 * x, 0.05 * y, levels, 0) for x, y, levels in towers))


def started_task(name, heightmap, **changes):
    task = make_task(configured(task__name=name, **changes))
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

    task = started_task("stack", towers((1, 1, 1, 1)))
    score = task.score(towers(before), act(primitive, *SPOTS[0]), outcome, towers(after))
    assert (score.reward, score.setback, score.finished) == (pytest.approx(reward), setback, finished)
    assert task.verdict(towers(after)).completed == finished


@given(st.floats(0.03, 0.06), st.floats(0, math.tau), st.sampled_from([1.05, 1.2, 1.35]), st.integers(2, 4))
def test_a_row_is_read_at_any_size_angle_and_gap(edge_m, angle, spacing, count):
    along = np.array([math.cos(angle), math.sin(angle)]) * spacing * edge_m
    row = [(*(np.array([0.5, 0]) + (index - 1.5) * along), 1, angle) for index in range(count)]
    strays = [(0.32, 0.18, 1, 0), (0.68, -0.18, 1, 0)][: 4 - count]
    scene = cubes(edge_m, *row, *strays)
    reading = started_task("row", scene).read(scene)
    assert reading.progress == count / 4
    assert reading.built.sum() * 0.002**2 == pytest.approx(count * edge_m**2, rel=0.2)


@pytest.mark.parametrize(
    ("task", "towers", "progress"),
    [
        ("row", [(0, 0, 1), (1.6, 0, 1), (3.2, 0, 1), (0, 3, 1)], 1),  # gaps too wide
        ("row", [(0, 0, 1), (1.2, 0, 1), (1.2, 1.2, 1), (0, 1.2, 1)], 2),  # a cluster
        ("row", [(-2.4, 0, 1), (-1.2, 0, 1), (0, 0, 1), (0.3, 1.3, 1)], 3),  # bent
        ("row", [(4.4, 0, 1), (3.1, 0, 1), (1.9, 0, 1), (0.7, 0, 1)], 3),  # one is half outside
        ("square", [(0, 0, 1), (2, 0, 1), (0, 2, 1), (2, 2, 1)], 1),
        ("square", [(0, 0, 1), (1.2, 0, 1), (0, 3, 1), (3, 3, 1)], 2),
        ("square", [(0, 0, 2), (2, 0, 2)], 2),
        ("square", [(0, 0, 4)], 2),
        ("square", [(0, 0, 2), (1.2, 0, 1), (0, 3, 1)], 3),
        ("square", [(0, 0, 3), (1.2, 0, 1)], 3),
        ("square", [(0, 0, 2), (1.0, 0, 2)], 4),  # touching
        ("square", [(0, 0, 2), (1.7, 0, 1), (1.35, 0, 2)], 2),  # the tops lean together, but the bases are apart
        ("unstack", [(0, 0, 4)], 1),
        ("unstack", [(0, 0, 2), (2, 0, 2)], 2),
        ("unstack", [(0, 0, 1), (2, 0, 1), (0, 2, 1), (2, 2, 1)], 4),
    ],
)
def test_progress_is_read_from_the_heightmap(task, towers, progress):
    scene = in_edges(*towers)
    assert started_task(task, scene).read(scene).progress == progress / 4


@pytest.mark.parametrize(
    ("primitive", "outcome", "after", "reward", "ruined"),
    [
        ("grasp", HELD, [(0, 0, 2), (3, 0, 1)], 0.75, False),
        ("grasp", HELD, [(0, 0, 3)], 0, False),  # the wrong cube
        ("grasp", HELD, [(0, 0, 1), (0, 2, 1), (3, 0, 1)], 0, True),
        ("grasp", NOTHING, [(0, 0, 2), (0, 2, 1), (3, 0, 1)], 0, True),
        ("push", NOTHING, [(0, 0, 1), (0, 2, 1), (0, -2, 1), (3, 0, 1)], 0, True),
    ],
)
def test_unstacking_counts_only_cubes_that_were_lifted_down(primitive, outcome, after, reward, ruined):
    before = in_edges((0, 0, 3), (3, 0, 1))
    task = started_task("unstack", before)
    score = task.score(before, act(primitive), outcome, in_edges(*after))
    assert (score.reward, score.setback, score.finished) == (reward, ruined, ruined)
    assert task.verdict(in_edges((0, 0, 1), (2, 0, 1), (0, 2, 1), (2, 2, 1))).completed != ruined


@pytest.mark.parametrize(("aimed_at", "reward"), [(1.2, 0.5), (0.6, 0)])
def test_a_cube_that_tumbles_into_the_row_earns_nothing(aimed_at, reward):
    before, after = in_edges((0, 0, 1)), in_edges((0, 0, 1), (1.2, 0, 1))
    score = started_task("row", before).score(before, act("place", 0.5 + 0.05 * aimed_at), NOTHING, after)
    assert (score.reward, score.progress) == (reward, 0.5)


def test_a_table_that_is_taken_for_hundreds_of_cubes_is_refused():
    raised = table((0.5, 0, 0.02), edge_m=1)
    with pytest.raises(RosRlError, match="z_min_m"):
        make_task(configured(task__name="row")).read(raised)


@pytest.mark.parametrize("blocks", [2, 3, 6])
def test_the_number_of_blocks_is_a_setting(blocks):
    tower = cubes(0.04, (0.5, 0, blocks, 0))
    assert started_task("stack", tower, task__blocks=blocks).verdict(tower).completed
    assert started_task("stack", tower, task__blocks=5).verdict(tower).completed == (blocks >= 5)
    assert started_task("unstack", tower, task__blocks=blocks).read(tower).progress == 1 / blocks


@pytest.mark.parametrize("seed", range(4))
def test_the_camera_measures_the_simulators_cubes_and_names_their_colours(seed):
    world = World(configured())
    cell = simulated_cell(world)
    for scene, levels in (("unstack", [4]), ("row", [1, 1, 1, 1])):
        cell.reset(SceneRequest(scene, 4, seed))
        heightmap = cell.observe()
        towers = find_towers(heightmap)
        assert towers.edge_m == pytest.approx(2 * world.block_positions_m[0, 2], abs=0.001)
        assert [tower.levels for tower in towers.all] == levels
    for block, (x, y, _) in zip(world.blocks, world.block_positions_m, strict=True):
        assert min(math.dist(tower.centre_m, (x, y)) for tower in towers.all) < 0.003
        named = [name for name in COLORS if pixels_of_color(heightmap, name)[heightmap.workspace.pixel_at(x, y)]]
        assert [COLORS[name] for name in named] == [block.rgb]


def test_clearing_a_colour_rewards_only_that_colour_and_ends_when_it_is_gone():
    both, blue_only, red_only = table((0.4, 0, 0.05), (0.6, 0, 0.05)), table((0.6, 0, 0.05)), table((0.4, 0, 0.05))
    for heightmap in (both, blue_only):
        heightmap.color[:, 112:][heightmap.height_m[:, 112:] > 0] = (20, 60, 150)
    task = started_task("clear", both, task__colors="red")
    wrong = task.score(both, act("grasp", 0.6), Outcome(grasped=True), red_only)
    right = task.score(both, act("grasp", 0.4), Outcome(grasped=True), blue_only)
    assert (wrong.reward, wrong.finished, right.reward, right.finished) == (0, False, 1, True)
    assert task.verdict(blue_only) == Verdict(True, lifted=1)


def test_clearing_rewards_lifts_and_not_pushes_over_the_edge():
    both, one, none = table((0.5, 0.18, 0.05), (0.5, 0, 0.05)), table((0.5, 0.18, 0.05)), table()
    task = started_task("clear", both)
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
    steps = [
        ActionSummary(0, Primitive.GRASP, True),
        ActionSummary(0, Primitive.PLACE, False),
        ActionSummary(1, Primitive.GRASP, False),
    ]
    summary = summarize(configured().flat(), trials, steps)
    assert (summary.completion, summary.efficiency) == (0.5, (6 + 4) / 48)
    assert (summary.grasp_success, summary.disagreements) == (0.5, 1)


def test_the_interval_is_wilsons():
    assert wilson_interval(90, 100) == pytest.approx((0.8256, 0.9448), abs=1e-4)
