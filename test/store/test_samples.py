"""Files of every released format version must still open, completely. Never regenerate a sample."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import table

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.loading import load_policy
from ros_rl.affordance.networks import restore_network
from ros_rl.affordance.policy import q_function_of
from ros_rl.core.actions import Observation
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.language.executor import preview
from ros_rl.language.interpreter import Interpreter
from ros_rl.skills.cloning.demonstrations import Demonstrations
from ros_rl.skills.cloning.policy import BehaviorCloningPolicy
from ros_rl.store.checkpoint import Snapshot
from ros_rl.store.heightmap_file import read_heightmap
from ros_rl.store.run import Run
from ros_rl.tasks import make_task


@pytest.fixture
def version_1(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "samples" / "v1", tmp_path / "v1")


def test_version_1_opens(version_1):
    assert Settings().updated(read_settings_file(version_1 / "settings.yaml")).learner.discount == 0.25
    heightmap = read_heightmap(version_1 / "heightmap.npz")
    assert heightmap.top_m == pytest.approx(0.0465, abs=1e-3)
    with Run(version_1 / "run") as run:
        transitions = run.transitions()
        assert [trial.ending for trial in run.trials()] == ["stalled", "stalled"]
        grid = Grid.of(heightmap, make_task(Settings()))
        values = q_function_of(restore_network(run.latest_checkpoint(), Settings()))(grid, grid.masks)
    assert [each.result.score.reward for each in transitions] == [0, 0, 0.25, 0.5]
    np.testing.assert_array_equal(transitions[0].intent.before.heightmap.height_m, heightmap.height_m)
    assert values[1, 11, 20, 21] == pytest.approx(0.11672, abs=1e-4)


def test_version_1_resumes(version_1, cli):
    options = "--config", version_1 / "settings.yaml", "--seed", 3, "--out", version_1 / "run"
    assert cli("train", *options, "--actions", 5)[0] == 0
    with Run(version_1 / "run") as run:
        assert run.latest_checkpoint().number == 5


@pytest.fixture
def version_2(tmp_path):
    """A run with its snapshot and a correction, and the bag of format 1 that was recorded with it."""
    return shutil.copytree(Path(__file__).parents[1] / "samples" / "v2", tmp_path / "v2")


def test_version_2_opens_and_resumes_from_its_snapshot(version_2, cli):
    with Run(version_2 / "run") as run:
        assert [each.result.discarded for each in run.transitions()] == [False, True]
        assert run.notes("calibration")[0]["camera"]["depth"]["intrinsics"]["width"] == 640
    assert cli("train", "--config", version_2 / "settings.yaml", "--out", version_2 / "run", "--actions", 3)[0] == 0
    with Run(version_2 / "run") as run:
        assert run.latest_checkpoint().number == 3
        assert Snapshot.from_bytes(run.snapshot_bytes()).tensors["optimizer.0.step"] >= 2


def test_a_bag_of_format_1_is_learned_from_and_reprojected(version_2, cli):
    options = "--config", version_2 / "settings.yaml", "--from", version_2 / "run" / "bags", "--reproject"
    assert cli("train", *options, "--out", version_2 / "reprojected")[0] == 0
    with Run(version_2 / "run") as logged, Run(version_2 / "reprojected") as reprojected:
        for original, recomputed in zip(logged.transitions(), reprojected.transitions(), strict=True):
            assert (original.intent.action, original.result.score) == (
                recomputed.intent.action,
                recomputed.result.score,
            )
            assert recomputed.result.after.heightmap.top_m == pytest.approx(
                original.result.after.heightmap.top_m, abs=0.001
            )


def test_a_language_model_and_demonstrations_of_format_1_still_act():
    folder, scene = Path(__file__).parents[1] / "samples" / "teaching-v1", table((0.4, 0.1, 0.045), (0.6, 0, 0.045))
    scene.color[:, 112:][scene.height_m[:, 112:] > 0] = 50, 110, 220
    model, policy = (str(folder / f"{name}.safetensors") for name in ("language", "demonstrations"))
    settings = Settings().updated({"task.name": "shown", "language.model": model, "run.policy": policy})
    (moved,) = preview(settings, ["put red on blue"], scene, Interpreter(settings)).moved
    assert np.argwhere(moved).mean(axis=0) == pytest.approx((161.5, 61.5), abs=2)
    place = load_policy(settings).choose(Observation(table((0.6, 0, 0.045)), holding=True))
    assert (place.x_m, place.y_m) == pytest.approx((0.6, 0), abs=0.008)


def test_the_words_that_a_user_taught_a_language_model_of_format_1_keep_their_meanings():
    """The sample model was fine-tuned on captions that use "schlep" for "put" and "astride" for "on"."""
    model = Path(__file__).parents[1] / "samples" / "teaching-v1" / "language-own-words.safetensors"
    scene = table((0.4, 0.1, 0.045), (0.6, 0, 0.045))
    scene.color[:, 112:][scene.height_m[:, 112:] > 0] = 89, 51, 26
    settings = Settings().updated({"language.model": str(model), "language.text_encoder": ""})
    grounding = preview(settings, ["schlep the brown block astride the red one"], scene, Interpreter(settings))
    assert grounding.answer == "'brown block' goes on 'red one'."
    assert np.argwhere(grounding.moved[0]).mean(axis=0) == pytest.approx((111.5, 161.5), abs=2)


def test_version_3_opens_and_its_agent_resumes_and_its_skills_still_act(tmp_path, cli):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples" / "v3", tmp_path / "v3")
    with Run(folder / "run") as run:
        before = run.episodes()
    assert cli("train", "--config", folder / "settings.yaml", "--out", folder / "run", "--actions", 61)[0] == 0
    with Run(folder / "run") as run:
        snapshot = Snapshot.from_bytes(run.snapshot_bytes())
        assert (len(before) > 0, run.episodes(), len(snapshot.tensors["replay.0"]) > 55) == (True, before, True)
    demonstrations = Demonstrations.read(folder / "demonstrations.safetensors")
    depth, skill = (
        torch.from_numpy(demonstrations.depth[None, :3, 0]) / 255,
        torch.from_numpy(demonstrations.skill[2:3]),
    )
    keypoints_m, _ = BehaviorCloningPolicy.load(folder / "cloned.safetensors").network.locate(
        depth, depth[:, :0], skill
    )
    np.testing.assert_allclose(keypoints_m[0, :2], demonstrations.spots_m[2], atol=0.01)
    assert cli("skill", "plan", "--graph", folder / "fetch.yaml", "--have", "cube_lifted")[1] == "deliver\npark\n"


def test_version_4_opens_and_its_planner_resumes_and_its_predictor_still_predicts(tmp_path, cli):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples" / "v4", tmp_path / "v4")
    options = "--config", folder / "settings.yaml", "--out", folder / "run", "--actions", 30
    assert cli("train", *options, "--set", "lookahead.updates=3")[0] == 0
    with Run(folder / "run") as run:
        assert [episode["seen"].shape for episode in run.episode_data()] == [(10, 4), (22, 4)]
        assert Snapshot.from_bytes(run.snapshot_bytes()).tensors["optimizer.0.step"] == 3
    forecast = Forecaster(Predictor.load(folder / "predictor.safetensors"))
    assert forecast(np.eye(8, dtype=np.float32)[None], 2).sum() == pytest.approx(25.662, abs=0.01)


def test_a_stack_run_of_version_4_opens_acts_and_resumes_and_its_bag_is_learned_from(tmp_path, cli):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples" / "v4-stack", tmp_path / "sample")
    quick = "--set", "learner.updates_per_action=1"
    assert "completion 100%" in cli("eval", "--policy", folder / "run" / "policy.safetensors", "--trials", 1)[1]
    assert cli("train", "--from", folder / "bag", "--out", tmp_path / "offline", *quick)[0] == 0
    assert cli("train", "--policy", "bundled", "--out", folder / "run", "--actions", 8, *quick)[0] == 0
    with Run(folder / "run") as run, Run(tmp_path / "offline") as offline:
        assert ([trial.actions for trial in run.trials()], run.latest_checkpoint().number) == ([6], 8)
        assert [each.intent.action for each in offline.transitions()] == [
            each.intent.action for each in run.transitions(0, 7)
        ]


def test_version_5_opens_with_its_finger_targets_and_its_grasp_network_acts_and_resumes(tmp_path, cli):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples" / "v5" / "run", tmp_path / "run")
    with Run(folder) as run:
        actions = [each.intent.action for each in run.transitions()]
    assert [each.opening_m > 0 and each.depth_m > 0 for each in actions] == [True, True]
    policy = load_policy(Settings().updated({"task.name": "clear", "run.policy": str(folder)}))
    assert policy.choose(Observation(table((0.6, 0, 0.045)))).value > 0.9
    options = "--objects", "generated", "--tote", "--policy", "bundled", "--set", "task.train_objects=3"
    assert cli("train", *options, "--actions", 3, "--out", folder)[0] == 0
    with Run(folder) as run:
        assert ([each.intent.action for each in run.transitions(0, 2)], run.transition_count) == (actions, 3)


def test_version_6_opens_with_its_slip_and_its_evaluation():
    with Run(Path(__file__).parents[1] / "samples" / "v6" / "run") as run:
        assert (run.steps()[0].failure_cause, run.transitions()[0].result.outcome.slipped) == ("slipped", True)
        assert run.notes("evaluation")[0]["failures"]["slipped"] >= 1
