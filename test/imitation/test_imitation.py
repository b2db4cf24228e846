"""Demonstrations: imitating them, reading upstream's, and seeding replay with them."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import act, configured, cubes, transition

from ros_rl.affordance.grid import Grid, index_of
from ros_rl.affordance.learner import QLearner
from ros_rl.affordance.loading import checkpoint_named, load_policy
from ros_rl.affordance.policy import q_function_of
from ros_rl.bench.imitation import record_demonstrations
from ros_rl.core.actions import Observation, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.imitation.examples import DemonstratedAction, EmbeddedDemonstrations
from ros_rl.imitation.policy import ImitationPolicy, find_matches
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter
from ros_rl.tasks import make_task

EDGE_M = 0.046
A = (0.42, -0.1)
B = (0.56, 0.06)


def one_move(goal_m, levels=1, trial=0):
    """Return a grasp and a place that move the cube at A onto the one at B, or beside it."""
    before, held = cubes(EDGE_M, (*A, 1, 0), (*B, 1, 0)), cubes(EDGE_M, (*B, 1, 0))
    after = cubes(EDGE_M, (*B, 1, 0), (*goal_m, levels, 0))
    return [
        transition(before, act("grasp", *A), held, 1, 2 * trial, True, trial),
        transition(held, act("place", *goal_m, math.pi / 2), after, 1, 2 * trial + 1, False, trial),
    ]


def write_run(folder, trials, task="shown"):
    with RunWriter(configured(task__name=task), "", folder) as run:
        run.record_all(entry for trial in trials for each in trial for entry in (each.intent, each.result))
    return folder


@pytest.mark.parametrize("method", ["cycle", "l2"])
@pytest.mark.parametrize(("goal_m", "levels", "distance_m"), [(B, 2, 0.0), ((B[0] + 0.058, B[1]), 1, 0.058)])
def test_the_demonstration_decides_where_it_places_on_another_table(method, goal_m, levels, distance_m):
    settings = configured(task__name="shown", imitation__match=method)
    embedded = EmbeddedDemonstrations.of(
        [one_move(goal_m, levels)], [checkpoint_named("bundled:square", settings)], settings
    )
    policy, yaw_rad = ImitationPolicy(settings, embedded), 0.8
    grasp = policy.choose(Observation(cubes(EDGE_M, (0.45, 0.1, 1, yaw_rad), (0.6, -0.1, 1, yaw_rad))))
    assert min(math.dist((grasp.x_m, grasp.y_m), at) for at in ((0.45, 0.1), (0.6, -0.1))) < 0.008
    assert abs(math.sin(2 * (grasp.yaw_rad - yaw_rad))) < 0.5  # square to the faces
    table = cubes(EDGE_M, (0.47, 0.05, 1, yaw_rad))
    place = policy.choose(Observation(table, True, step=1))
    assert math.dist((place.x_m, place.y_m), (0.47, 0.05)) == pytest.approx(distance_m, abs=0.008)
    assert policy.choose(Observation(table, step=2)) is None  # Every demonstrated place has been made.
    assert policy.choose(Observation(table, step=0)).primitive == Primitive.GRASP


def test_the_cycle_is_measured_from_the_demonstrated_action():
    """Upstream measures from the live match, and so prefers whatever lies where the demonstration's did."""
    scene = np.array([[[0.0, 0.0], [1.0, 0.0], [0.0, 5.0]]])
    demonstrated_action = DemonstratedAction(
        Primitive.GRASP, 0, 0, scene[:, 0], scene, np.array([[0, 0], [30, 40], [9, 9]])
    )
    live, points = np.array([[[[0.6, 0.0]], [[-0.9, 0.0]]]]), np.array([[0.0, 0.0], [80.0, 80.0]])
    nearest, further = find_matches(demonstrated_action, live, points, np.ones(2, bool))
    assert [(each.index[0], each.cycle_error_px) for each in (nearest, further)] == [(0, 50), (1, 0)]


def test_a_square_is_built_from_two_demonstrations_without_its_own_policy(cli, tmp_path):
    run, file = (
        write_run(tmp_path / "run", record_demonstrations("square", 2), "square"),
        tmp_path / "square.safetensors",
    )
    made = json.loads(cli("imitate", run, "--task", "square", "--out", file, "--json")[1])
    assert (made["policies"], made["actions"], made["bytes"] < 10e6) == (["stack", "row", "unstack"], 12, True)
    metrics = json.loads(cli("eval", "--task", "square", "--policy", file, "--trials", 2, "--json")[1])
    assert metrics["completion"] == 1
    assert "of the task 'square'" in cli("eval", "--task", "row", "--policy", file)[2]
    assert "--demos" in cli("train", "--task", "square", "--policy", file, "--out", tmp_path / "x")[2]


def test_only_successes_of_the_chosen_trials_are_imitated_also_from_a_bag(cli, tmp_path):
    trials = [one_move(B, 2, trial) for trial in range(3)]
    run, file = write_run(tmp_path / "run", trials), tmp_path / "shown.safetensors"
    assert cli("correct", run, 1, "failure")[0] == cli("export", run, "--bag", tmp_path / "bag")[0] == 0
    options = "--task", "shown", "--with", "bundled:stack", "--out", file
    assert "imitating trial 1, 2" in cli("imitate", tmp_path / "bag", *options)[2]
    assert "no grasp and place that succeeded" in cli("imitate", run, "--show", 0, *options)[2]
    assert "no trial 7" in cli("imitate", run, "--show", 7, *options)[2]
    assert "No trial there finishes" in cli("imitate", run, "--task", "row", "--out", file)[2]
    assert "building tasks" in cli("imitate", run, "--task", "shown", "--with", "bundled:clear", "--out", file)[2]
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(RosRlError, match="cut off"):
        load_policy(configured(task__name="shown", run__policy=str(file)))


def test_a_file_never_chooses_code_to_import():
    settings = configured(task__name="shown")
    foreign = replace(checkpoint_named("bundled:stack", settings), task="this:s")
    with pytest.raises(RosRlError, match="cannot serve"):
        EmbeddedDemonstrations.of([one_move(B, 2)], [foreign], settings)


def test_upstreams_demonstrations_are_read_each_action_with_its_own_heightmap(cli, tmp_path):
    grasp, place = one_move(B, 2)
    observations = grasp.intent.before, place.intent.before, place.result.after
    for name in ("transitions", "info", "data/depth-heightmaps"):
        (tmp_path / "demos" / name).mkdir(parents=True)
    (tmp_path / "demos/info/heightmap-boundaries.txt").write_text("0.276 0.724\n-0.224 0.224\n0 0.3\n")
    for number, stems in ((0, ("000002.grasp", "000002.place", "000003.end")), (10, ("000004.grasp", "000005.end"))):
        rows = f"{A[0]} {A[1]} 0.04 6.2 1.000\n{B[0]} {B[1]} 0.04 1.571 2.000\n"  # 6.2 rounds to rotation 16
        (tmp_path / f"demos/transitions/executed-actions-{number}.log.txt").write_text(rows)
        for stem, observation in zip(stems, observations, strict=False):
            steps = np.rint(observation.heightmap.height_m * 1e5).astype(np.uint16)
            cv2.imwrite(str(tmp_path / f"demos/data/depth-heightmaps/{stem}.{number}.depth.png"), steps)
    found = json.loads(cli("import", "good-robot", tmp_path / "demos", "--out", tmp_path / "run", "--json")[1])
    assert (found["trials"], found["actions"], "Demonstration 10 is left out" in found["problems"][0]) == (1, 2, True)
    with Run(tmp_path / "run") as run:
        first, second = run.transitions()
    assert index_of(first.intent.action, first.intent.before.heightmap.workspace).rotation == 0
    seen = first.intent.before, second.intent.before, second.result.after
    for read, written in zip(seen, observations, strict=True):
        np.testing.assert_allclose(read.heightmap.height_m, written.heightmap.height_m, atol=0.0003)
    assert cli("imitate", tmp_path / "run", "--task", "shown", "--with", "bundled:row", "--out", tmp_path / "f")[0] == 0
    for point, fault in ((f"{A[0]} {A[1]} 0.76", "at z = 0.76 m"), ("0.7 0.2 0.02", "the table is bare")):
        (tmp_path / "demos/transitions/executed-actions-0.log.txt").write_text(f"{point} 0 1\n{B[0]} {B[1]} 0.04 0 2\n")
        status, _, err = cli("import", "good-robot", tmp_path / "demos", "--out", tmp_path / "other")
        assert (status, fault in err, (tmp_path / "other").exists()) == (2, True, False)


def test_demonstrations_teach_where_to_place_and_plain_successes_do_not():
    def contrast(demonstrations):
        settings = configured(task__name="shown", learner__demonstrations=demonstrations, learner__averaging=0.5)
        learner, (_, place) = QLearner(settings), one_move(B, 2)
        for _ in range(2):
            learner.learn(place)
        grid = Grid.of(place.intent.before.heightmap, make_task(settings))
        values = q_function_of(learner.average)(grid, grid.allowed(True))
        return values[index_of(place.intent.action, grid.heightmap.workspace)] / values[2][:, grid.masks[2]].mean()

    assert contrast(2) > 3 * contrast(0)


def test_training_with_demonstrations_resumes_and_refuses_to_take_them_later(cli, tmp_path):
    demos, options = write_run(tmp_path / "shown", [one_move(B, 2)], "stack"), ("--set", "learner.updates_per_action=1")
    for actions in (1, 2):
        assert cli("train", "--demos", demos, "--actions", actions, "--out", tmp_path / "a", *options)[0] == 0
    with Run(tmp_path / "a") as run:
        assert (run.settings["learner.demonstrations"], run.latest_checkpoint().number) == (2, 4)
    assert cli("train", "--actions", 1, "--out", tmp_path / "b", *options)[0] == 0
    assert "not begun with" in cli("train", "--demos", demos, "--actions", 2, "--out", tmp_path / "b")[2]
