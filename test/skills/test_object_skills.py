"""The skills on unknown and moving objects, and the models behind them."""

import math
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scenes import WORKSPACE, configured, table

from ros_rl.bench.objects import write_camera_pose
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest
from ros_rl.foresight.pushing import STEP_M, Pushes, PushModel
from ros_rl.perception.coarse_heightmap import COARSE_PIXEL_M
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.context import SkillContext
from ros_rl.skills.evaluation import SimulatedTrials
from ros_rl.skills.library import SkillLibrary
from ros_rl.skills.motion_models import LineFit


def trials(name, **changes):
    return SimulatedTrials(configured(skills__name=name, run__mode="eval", **changes))


def test_servoing_picks_an_object_that_is_moved_and_the_open_loop_grasp_misses_it(tmp_path):
    camera = {"camera__pose": str(write_camera_pose(tmp_path / "left.txt", 90, 30)), "skills__attempts": 1}
    results = [trials("pick-object", skills__servo=servo, **camera).run(0).success for servo in (True, False)]
    assert results == [True, False]


def test_an_object_is_pushed_to_a_position_and_an_angle_and_one_push_does_not_do():
    results = [trials("push-object", skills__calls=calls).run(0) for calls in (20, 1)]
    assert [(each.success, each.terms["seen achieved"]) for each in results] == [(True, 1), (False, 0)]


def test_a_ball_is_caught_although_its_frames_arrive_late():
    simulated = trials("intercept")
    cell, frames = simulated._context.cell, []
    observe = cell.observe_coarse

    def late(below_z_m, moving):
        frames[:] = [*frames[-2:] * moving, observe(below_z_m, moving)]
        return frames[0]  # That is 0.4 s old.

    cell.observe_coarse = late
    assert [simulated.run(number).success for number in range(2)] == [True, True]


def test_a_camera_on_another_clock_is_reported():
    simulated = trials("intercept")
    observe = simulated._context.cell.observe_coarse
    simulated._context.cell.observe_coarse = lambda *arguments: replace(observe(*arguments), stamp_s=1e9)
    with pytest.raises(RosRlError, match="Synchronise"):
        simulated.run(0)


def test_skills_work_on_a_table_that_the_background_says_is_higher_than_the_workspaces_floor():
    raised = World(configured(workspace__z_min_m=0.03))
    lower = configured(run__mode="eval", camera__self_correct=False)
    cell = replace(simulated_cell(raised), settings=lower)
    background = cell.observe()
    cell = replace(cell, background=background)
    assert np.nanmax(cell.observe_coarse(0.3, False).height_m) < 0.008
    context = SkillContext(cell, lower)
    context.table_heightmap()
    assert context.table_z_m(np.array([0.5, 0.0])) == pytest.approx(0.03, abs=0.003)


def test_an_object_that_was_grasped_where_the_table_showed_none_is_carried_home_as_a_large_one():
    simulated = trials("intercept", run__seed=1000)
    assert simulated.run(4).success  # It ends beside the table's rim, which the large object would overlap.
    executor = simulated._context.cell.executor
    in_steps = executor._held_object(None)
    executor.park(keep_grip=True)
    assert (executor.holding, executor._held_object(None).overhang_m > in_steps.overhang_m + 0.05) == (True, True)


def test_bad_goals_are_refused_before_the_arm_enters():
    world = World(settings := configured())
    context, library = SkillContext(simulated_cell(world), settings), SkillLibrary(settings)
    context.cell.reset(SceneRequest("stack", 2, 0))
    first, second = world.block_positions_m[:, :2]
    for name, goal, message in (
        ("pick-object", [], "Give 2 numbers"),
        ("pick-object", [520, 80], "outside the workspace"),
        ("pick-object", [0.277, 0.223], "no object within"),
        ("push-object", [*first, *first, 90], "in radians"),
        ("push-object", [*first, 0.5, math.nan, 0], "Give 5 numbers"),
        ("push-object", [*first, *second, 0], "Another object"),
        ("push-object", [*first, 0.72, 0, 0], "out of the workspace"),
    ):
        with pytest.raises(RosRlError, match=message):
            library.run(name, context, np.array(goal))
        assert not context.entered


def test_objects_that_have_no_angle_to_be_pushed_to_are_refused(tmp_path):
    trimesh.creation.box((0.04, 0.04, 0.04)).export(tmp_path / "cube.stl")
    with pytest.raises(RosRlError, match=r"1\.3 times as long"):
        trials("push-object", sim__objects=str(tmp_path)).run(0)


def test_a_line_is_fitted_only_to_the_positions_since_a_bounce():
    fit, coarse = LineFit(), replace(WORKSPACE, resolution_m=COARSE_PIXEL_M)
    for step in range(13):
        x_m = 0.68 - 0.021 * abs(step - 7)
        motion = fit(replace(table((x_m, 0.0, 0.045), workspace=coarse), stamp_s=100 + 0.2 * step))
    np.testing.assert_allclose(motion.velocity_m_s, (-0.105, 0), atol=0.005)
    np.testing.assert_allclose(motion.at(103.4), (0.47, 0), atol=0.008)


def bar_model():
    points_m = np.add.outer(np.arange(-0.014, 0.0141, 0.002), 1j * np.arange(-0.05, 0.0501, 0.002)).ravel()
    return PushModel(points_m, np.ones(len(points_m)), 0.022)


def push_at(y_m):
    return Pushes(np.array([-0.024 + 1j * y_m]), np.array([1 + 0j]))


@given(st.floats(0.025, 0.045))
def test_a_push_at_one_end_turns_a_bar_and_one_at_its_middle_only_moves_it(y_m):
    left, middle, right = (bar_model().predict(push_at(each), 10)[:, 0, -1].mean(axis=0) for each in (y_m, 0, -y_m))
    np.testing.assert_allclose(middle, (10 * STEP_M - 0.009, 0, 0), atol=0.003)
    assert left[2] < -0.15 < 0.15 < right[2]
    assert 0 < left[0] < middle[0]


def test_the_model_finds_a_centre_of_friction_that_is_off_the_middle():
    model, heavy = bar_model(), bar_model()
    heavy.centre_m = 0.012j
    for y_m in (0.03, -0.02, -0.01, 0.04):
        model.fit(push_at(y_m), 20, heavy.predict(push_at(y_m), 20)[:, 0, -1].mean(axis=0))
    assert model.centre_m.imag > 0.006
