"""Behaviour cloning: demonstrations, the dataset and the network, with a test for each bug that RLBC has in them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from bag_tools import WorkcellRecorder, frame_messages, write_mcap
from messages import millimetres
from scenes import configured
from std_msgs.msg import String

from ros_rl.core.errors import RosRlError
from ros_rl.skills.cloning.augmentation import OPERATIONS, Augmentation, apply_pipeline, parse_pipeline
from ros_rl.skills.cloning.dataset import Dataset
from ros_rl.skills.cloning.demonstrations import Demonstrations
from ros_rl.skills.cloning.policy import BehaviorCloningPolicy
from ros_rl.skills.cloning.search import search
from ros_rl.skills.cloning.training import create_skill_network, fit
from ros_rl.skills.privileged_context import PrivilegedSkillContext
from ros_rl.skills.scripts import SCRIPTS, run_controller
from ros_rl.skills.settings import CloningSettings
from ros_rl.skills.trials import set_scene

SIDE_PX = 16
PIXEL_M = 0.007


def toy_demonstrations(episodes=60):
    """One skill moves towards a raised patch. The other moves away from it, and has three times as many steps."""
    rng, steps = np.random.default_rng(0), []
    for call, (episode, skill) in enumerate((episode, skill) for episode in range(episodes) for skill in (0, 1)):
        for _ in range(2 + 4 * skill):
            depth, (column, row) = (
                np.full((2, SIDE_PX, SIDE_PX), 204, np.uint8),
                2 * rng.integers(1, SIDE_PX // 2 - 1, 2),
            )
            depth[:, row : row + 2, column : column + 2], depth[:, 0, 0] = 120, 150 + call % 40
            xy_m = (np.array([column, row]) + 1 - SIDE_PX / 2) * PIXEL_M
            velocity = np.array([*xy_m, 0, 0]) * (3 - 6 * skill)
            steps.append(
                {"depth": depth, "color": np.zeros((2, 0, SIDE_PX, SIDE_PX), np.uint8), "signals": np.zeros(12)}
                | {"spots_m": np.array([xy_m] * 2), "located": True, "closed": bool(skill), "solves": True}
                | {"tool_velocity": velocity, "joint_velocity": np.full(6, float(call))}
                | {"skill": skill, "call": call, "episode": episode}
            )
    return Demonstrations.from_steps(steps, ["towards", "away"])


def test_validation_shares_no_episode_and_each_skill_is_drawn_as_often():
    data, rng = (
        Dataset(demos := toy_demonstrations(), CloningSettings(held_out=0.2, demonstrations=20)),
        np.random.default_rng(0),
    )
    training, validation = (data.sample(600, rng, held_out) for held_out in (False, True))
    episodes = [set(demos.episode[batch.rows].tolist()) for batch in (training, validation)]
    assert (len(episodes[1]), episodes[0] & episodes[1], episodes[0] | episodes[1]) == (4, set(), set(range(20)))
    assert training.skill.mean() == pytest.approx(0.5, abs=0.06)


def test_no_frame_stack_or_label_crosses_the_boundary_of_a_skill_call():
    demos = toy_demonstrations()
    batch = Dataset(demos, CloningSettings(actions="joints")).sample(300, np.random.default_rng(0))
    calls = demos.call[batch.rows]
    assert (batch.velocity[..., 0] == calls[:, None]).all()
    assert (np.rint(255 * batch.depth[..., 0, 0]) == 150 + calls[:, None] % 40).all()
    assert np.array_equal(np.rint(255 * batch.depth[:, -1]), demos.depth[batch.rows, 0])


@pytest.mark.parametrize("sees", ["depth", "positions"])
def test_one_network_learns_two_opposite_skills_at_the_configured_learning_rate(sees):
    settings = CloningSettings(sees=sees, frames=1, offsets="1", updates=150, batch_size=16, held_out=0.2)
    data = Dataset(toy_demonstrations(), settings)

    def error(**changes):
        return fit(
            create_skill_network(data, settings, 0), data, replace(settings, **changes), 0, lambda message: None
        )["velocity"]

    assert error() < 0.1 < 0.3 < error(learning_rate=1e-7, updates=20)


@pytest.mark.parametrize("name", sorted(set(OPERATIONS) - {"identity"}))
def test_each_augmentation_changes_the_depth_even_when_there_is_colour(name):
    depth, color = toy_demonstrations(1).depth[0] / np.float32(255), np.ones((3, SIDE_PX, SIDE_PX), np.float32)
    pipeline, rng = [Augmentation(name, OPERATIONS[name].strengths[-1], 1)], np.random.default_rng(0)
    results = np.array([apply_pipeline(depth, color, pipeline, rng)[0] for _ in range(8)])
    assert (results.shape[1:], results.min() >= 0, results.max() <= 1) == (depth.shape, True, True)
    assert np.abs(results - depth).max() > 0.002
    assert parse_pipeline(str(pipeline[0])) == pipeline


def test_an_affine_augmentation_moves_depth_colour_and_labels_together():
    depth, rng = np.full((1, 64, 64), 0.8, np.float32), np.random.default_rng(0)
    depth[0, 10:14, 46:50] = 0.5
    for _ in range(10):
        warped, color, matrix = apply_pipeline(depth, (depth < 0.6).astype("f4"), [Augmentation("affine", 9, 1)], rng)
        centre_px = np.argwhere(warped[0] < 0.6).mean(0)[::-1] + 0.5 - 32
        np.testing.assert_allclose(matrix @ [16 * PIXEL_M, -20 * PIXEL_M, 1], centre_px * PIXEL_M, atol=0.003)
        assert np.array_equal(warped < 0.6, color > 0)


def test_the_search_finds_what_its_score_rewards():
    def score(text):
        names = [each.name for each in parse_pipeline(text)]
        tried.append(names)
        return float(names[:1] == ["holes"]) - 0.1 * ("invert" in names)

    tried = []
    best, value = search(score, 100, np.random.default_rng(0))
    assert (best.startswith("holes"), value, all(len(set(names)) == len(names) for names in tried)) == (True, 1, True)
    assert np.mean([names[:1] == ["holes"] for names in tried[-30:]]) > 0.5  # by chance, 1 in 14


def test_bad_files_and_settings_are_refused(tmp_path):
    (path := tmp_path / "file.safetensors").write_bytes(toy_demonstrations(1).to_bytes("")[:-9])
    torch.save({"weights": torch.zeros(1)}, tmp_path / "pickle.pth")
    for read, file in ((Demonstrations.read, path), (BehaviorCloningPolicy.load, tmp_path / "pickle.pth")):
        with pytest.raises(RosRlError, match="damaged"):
            read(file)
    with pytest.raises(RosRlError, match="a strength of"):
        parse_pipeline("missing 3 1")
    with pytest.raises(RosRlError, match="no colour"):
        create_skill_network(Dataset(toy_demonstrations(), CloningSettings()), CloningSettings(sees="both"), 0)


def test_skills_are_recorded_cloned_with_colour_and_joint_actions_and_run(cli, tmp_path):
    recorded, clone = tmp_path / "demos.safetensors", tmp_path / "clone.safetensors"
    both = "--set", "cloning.sees=both"
    _, out, _ = cli("skill", "record", "--episodes", 1, "--out", recorded, *both, "--json")
    assert json.loads(out)["skills"] == [*SCRIPTS]
    demos = Demonstrations.read(recorded)
    assert not np.array_equal(demos.depth[:, 0], demos.depth[:, 1])
    tiny = "--set", "cloning.updates=2", "--set", "cloning.augment=affine 5 1; noise 0.04 1"
    assert cli("skill", "clone", recorded, "--out", clone, *both, *tiny, "--set", "cloning.actions=joints")[0] == 0
    short_episode = [f"--set=skills.{each}" for each in (f"cloned={clone}", "master=fixed", "time_scales=1")]
    assert json.loads(cli("skill", "run", "bowl", "--trials", 1, *short_episode, "--json")[1])["actions"] == 4


def test_the_regressor_and_its_search_run(cli, tmp_path):
    (path := tmp_path / "demos.safetensors").write_bytes(toy_demonstrations().to_bytes(""))
    options = path, "--test", path, "--set", "cloning.updates=100", "--json"
    assert json.loads(cli("skill", "locate", *options)[1])["error_cm"] < 0.5
    found = json.loads(cli("skill", "search", *options, "--rounds", 2)[1])
    assert found["error_cm"] <= found["plain_error_cm"]


def test_demonstrations_are_read_from_a_bag(cli, tmp_path):
    context = PrivilegedSkillContext(configured(), position_noise_m=0.0)
    set_scene(context, "bowl", 0)
    context.enter(context.cube_m + 0.02, 0.1)
    world, camera = context.world, context.local_cell.camera
    recorder = WorkcellRecorder(world, camera)

    def record_frame_and_step(name, context):
        frame = camera.capture_subsampled()
        images = millimetres(frame.depth.image), frame.color.image, frame.depth.intrinsics
        recorder.messages += frame_messages(world.time_s, *images)
        return SCRIPTS[name](context)

    for name in ("approach", "grip", "lift", ""):
        recorder.messages.append(("/skills/active", world.time_s, String(data=name)))
        run_controller(context, lambda context: record_frame_and_step(name or "lift", context), 20)  # noqa: B023
    bag, out = write_mcap(tmp_path / "bag" / "0.mcap", recorder.messages), tmp_path / "demos.safetensors"
    assert cli("skill", "record", "--from", bag, "--out", out)[0] == 0
    demos = Demonstrations.read(out)
    displacements_m = [demos.tool_velocity[demos.skill == skill, 2].sum() / 10 for skill in range(3)]
    assert demos.names == ["approach", "grip", "lift"]
    assert (displacements_m[1] < -0.04, displacements_m[2] > 0.04) == (True, True)
    (closing,) = np.flatnonzero(demos.closed != demos.signals[:, 4])
    assert (demos.skill[closing], demos.signals[closing, 2] < 0.03, demos.signals[-1, 5]) == (1, True, 1)
    assert (demos.depth[0] < 140).sum() > 20
