"""The environments, and the bundled skills on the full simulated arm."""

import json
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scenes import configured

from ros_rl import envs
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import SceneRequest
from ros_rl.core.streaming import StreamStep
from ros_rl.learning.ppo import Ppo
from ros_rl.learning.rollouts import run_episodes
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills.context import SkillContext
from ros_rl.skills.evaluation import SimulatedTrials
from ros_rl.skills.goals import PushMdp
from ros_rl.skills.library import SkillLibrary
from ros_rl.skills.privileged_context import PrivilegedSkillContext
from ros_rl.skills.scripts import is_idle, time_scales
from ros_rl.skills.tracking import Tracker
from ros_rl.skills.trials import set_scene

HARD_TRIAL = 1  # Its disturbance and its injected skill failure both defeat a fixed sequence.


def trial(name, number=0, **changes):
    return SimulatedTrials(configured(skills__name=name, **changes)).run(number)


def master_env(**settings):
    return gymnasium.make("ros_rl/BowlSkills-v0", settings=configured(**settings).flat(), draft=True).unwrapped


@pytest.mark.parametrize("name", envs.IDS)
def test_an_environment_passes_the_checker(name):
    check_env(env := gymnasium.make(name).unwrapped)
    assert env.reset(seed=1)[0] in env.observation_space


@pytest.mark.parametrize("name", ["reach", "push-to-goal", "pick", "bowl", "search"])
def test_a_bundled_skill_completes_its_task(name):
    assert trial(name).success


def test_the_master_recovers_from_a_disturbance_and_the_fixed_order_does_not():
    results = [trial("bowl", HARD_TRIAL, sim__mishaps=True, skills__master=master) for master in ("bundled", "fixed")]
    assert [each.success for each in results] == [True, False]


def test_replanning_over_the_skill_graph_recovers_from_a_failed_skill():
    results = [trial("fetch", HARD_TRIAL, sim__skill_failures=0.2, skills__replan=replan) for replan in (True, False)]
    assert [each.success for each in results] == [True, False]


@pytest.mark.parametrize("changes", [{"robot__model": "baxter"}, {"robot__approach_speed_m_s": 0.08}])
def test_a_slower_arm_completes_the_same_task(changes):
    assert trial("bowl", **changes).success


def test_a_skill_can_be_retried_at_once_and_the_call_history_ends_with_the_episode():
    env = master_env(skills__cloned="scripts", skills__time_scales="2")
    first, _ = env.reset(seed=0)
    tool_poses = []
    for _ in range(2):
        observation, reward, *_ = env.step(0)
        tool_poses.append(env.context.arm.tool.copy())
    assert (math.dist(*tool_poses) > 0.01, env.context.steps, reward) == (True, 4, 0)
    assert observation[-8:].tolist() == [1, 0, 0, 0, 1, 0, 0, 0]
    assert first[-8:].tolist() == env.reset()[0][-8:].tolist() == [0] * 8


def test_time_scales_must_fit_the_skills():
    assert time_scales(["grip", "other"], "") == {"grip": 15, "other": 95}
    assert time_scales(["a", "b"], "3, 4") == {"a": 3, "b": 4}
    with pytest.raises(RosRlError, match="one each for a, b"):
        time_scales(["a", "b"], "1 2 3")


def test_training_a_master_on_keypoints_leaves_the_skills_unchanged():
    env = master_env(skills__master_sees="keypoints", skills__time_scales="1")
    before = env.mdp.skill_set.to_bytes("")
    learner = Ppo(lambda: env, configured(ppo__envs=1, ppo__horizon=4), lambda episode: None)
    learner.learn(4)
    assert (learner.updates > 0, env.mdp.skill_set.to_bytes("")) == (True, before)


def test_relabelling_with_the_true_goal_changes_nothing_and_standing_still_earns_nothing():
    env = gymnasium.make("ros_rl/PushToGoal-v0", draft=True).unwrapped
    observation, _ = env.reset(seed=3)
    for _ in range(8):
        observation, reward, terminated, _, info = env.step(PushMdp.script(observation))
        goals = observation["achieved_goal"], observation["desired_goal"]
        assert (env.compute_reward(*goals, info), env.compute_terminated(*goals, info)) == (
            pytest.approx(reward, abs=1e-5),
            terminated,
        )
        np.testing.assert_array_equal(
            env.with_goal(env.with_goal(observation, -goals[1]), goals[1])["observation"], observation["observation"]
        )
    assert env.compute_reward(*goals, {"before": goals[0], "others": {}}) == 0
    (episode,) = run_episodes(env, lambda: PushMdp.script, 1, 3)
    assert (episode.success, set(episode.terms)) == (True, {"progress", "arrival", "approach", "edge"})


def test_the_tracker_follows_a_cube_that_is_moved_while_the_arm_is_in_view():
    world = World(settings := configured())
    context = SkillContext(simulated_cell(world), settings)
    set_scene(context, "bowl", 1)
    context.rest()
    for xy_m, true_m in zip((context.cube_m, context.bowl_m), world.block_positions_m, strict=True):
        assert math.dist(xy_m, true_m[:2]) < 0.006
    xy_m = max(([0.65, y_m] for y_m in (-0.15, 0.15)), key=lambda xy: math.dist(xy, context.bowl_m))
    world.teleport_block(0, [*xy_m, 0.03])
    context.rest()
    assert math.dist(context.cube_m, xy_m) < 0.006


def test_a_bowl_is_found_wherever_it_stands_and_a_cube_is_not_taken_for_one():
    context = PrivilegedSkillContext(configured())
    for skill_task, seed in [*(("bowl", each) for each in (76, 86, 106, 154, 178)), ("pick", 0), ("pick", 2)]:
        set_scene(context, skill_task, seed)
        bowl_m = Tracker(context.cell.observe_coarse(0.3, False)).bowl_m
        assert (
            bowl_m is None
            if skill_task == "pick"
            else math.dist(bowl_m, context.world.block_positions_m[1, :2]) < 0.008
        )


def test_the_primitives_are_skills_and_bad_requests_name_their_cause():
    world = World(settings := configured())
    context, library = SkillContext(simulated_cell(world), settings), SkillLibrary(settings)
    context.cell.reset(SceneRequest("stack", 4, 0))
    assert [library.run(name, context) for name in ("place", "grasp", "place")] == [False, True, True]
    assert world.block_positions_m[:, 2].max() > 0.055
    for name, goal_m, message in (
        ("lfit", [], "Did you mean 'lift'"),
        ("reach", [0.5, 0.0], "x, y, z"),
        ("push-to-goal", [math.nan, 0.0], "in the workspace"),
        ("lift", [0.5], "no goal"),
        ("bowl", [], "no bowl"),
    ):
        with pytest.raises(RosRlError, match=message):
            library.run(name, context, np.array(goal_m))


def test_trials_are_logged_resumed_and_shown_with_their_paths(cli, tmp_path):
    for trials in (1, 2):
        status, out, err = cli("skill", "run", "reach", "--trials", trials, "--out", tmp_path, "--json")
        assert (status, json.loads(out)["trials"], err.count("trial")) == (0, trials, 1)
    assert cli("report", tmp_path)[0] == 0
    assert (tmp_path / "report.html").read_text().count("<animateMotion") == 2


@pytest.mark.slow
def test_the_benchmarks_retrain_and_run():
    from ros_rl.bench import goals, skills

    for measure in (skills.measure_skills, goals.measure_goals, goals.measure_planner):
        assert all(0 <= check["value"] < math.inf for check in measure(print, True, 1, 0.005)["checks"])


def test_a_step_that_moves_only_the_wrist_is_not_idle():
    assert is_idle(StreamStep(np.zeros(6), closed=False, of_joints=True), closed=False)
    assert not is_idle(StreamStep(np.array([0, 0, 0, 0, 0, 0.5]), closed=False, of_joints=True), closed=False)
