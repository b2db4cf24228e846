"""Demonstrations, their dataset and the skill network, with a test for each of RLBC's bugs there."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from bag_tools import Bystander, frame_messages, write_mcap
from messages import millimetres
from scenes import configured
from std_msgs.msg import String

from ros_rl.core.errors import RosRlError
from ros_rl.skills.cloning.augmentation import OPERATIONS, Augmentation, augmented, parse_pipeline
from ros_rl.skills.cloning.dataset import Dataset
from ros_rl.skills.cloning.demonstrations import Demonstrations
from ros_rl.skills.cloning.policy import BehaviorCloningPolicy
from ros_rl.skills.cloning.search import search
from ros_rl.skills.cloning.training import fit, untrained
from ros_rl.skills.privileged_context import PrivilegedSkillContext
from ros_rl.skills.scripts import SCRIPTS, drive
from ros_rl.skills.settings import CloningSettings
from ros_rl.skills.trials import set_scene

SIDE, CELL_M = 16, 0.007


def toy(episodes=60):
    """One skill goes towards a bright spot, and the other away from it, for three times as long."""
    rng, steps = np.random.default_rng(0), []
    for call, (episode, skill) in enumerate((episode, skill) for episode in range(episodes) for skill in (0, 1)):
        for _ in range(2 + 4 * skill):
            depth, (column, row) = np.full((2, SIDE, SIDE), 204, np.uint8), 2 * rng.integers(1, SIDE // 2 - 1, 2)
            depth[:, row : row + 2, column : column + 2], depth[:, 0, 0] = 120, 150 + call % 40
            spot_m = (np.array([column, row]) + 1 - SIDE / 2) * CELL_M
            velocity = np.array([*spot_m, 0, 0]) * (3 - 6 * skill)
            steps.append(
                {"depth": depth, "color": np.zeros((2, 0, SIDE, SIDE), np.uint8), "signals": np.zeros(12)}
                | {"spots_m": np.array([spot_m] * 2), "located": True, "closed": bool(skill), "solves": True}
                | {"tool_velocity": velocity, "joint_velocity": np.full(6, float(call))}
                | {"skill": skill, "call": call, "episode": episode}
            )
    return Demonstrations.of(steps, ["towards", "away"])


def test_validation_shares_no_episode_and_each_skill_is_drawn_as_often():
    data, rng = Dataset(shown := toy(), CloningSettings(held_out=0.2, demonstrations=20)), np.random.default_rng(0)
    training, validation = (data.sample(600, rng, side) for side in (False, True))
    episodes = [set(shown.episode[batch.rows].tolist()) for batch in (training, validation)]
    assert (len(episodes[1]), episodes[0] & episodes[1], episodes[0] | episodes[1]) == (4, set(), set(range(20)))
    assert training.skill.mean() == pytest.approx(0.5, abs=0.06)


def test_no_stack_and_no_label_reaches_out_of_its_call():
    shown = toy()
    batch = Dataset(shown, CloningSettings(actions="joints")).sample(300, np.random.default_rng(0))
    calls = shown.call[batch.rows]
    assert (batch.velocity[..., 0] == calls[:, None]).all()
    assert (np.rint(255 * batch.depth[..., 0, 0]) == 150 + calls[:, None] % 40).all()
    assert np.array_equal(np.rint(255 * batch.depth[:, -1]), shown.depth[batch.rows, 0])


@pytest.mark.parametrize("sees", ["depth", "positions"])
def test_one_network_learns_two_opposite_skills_at_the_rate_that_is_set(sees):
    settings = CloningSettings(sees=sees, frames=1, offsets="1", updates=150, batch_size=16, held_out=0.2)
    data = Dataset(toy(), settings)

    def error(**changes):
        return fit(untrained(data, settings, 0), data, replace(settings, **changes), 0, lambda news: None)["velocity"]

    assert error() < 0.1 < 0.3 < error(learning_rate=1e-7, updates=20)


@pytest.mark.parametrize("name", sorted(set(OPERATIONS) - {"identity"}))
def test_each_augmentation_changes_depth_also_beside_colour(name):
    depth, color = toy(1).depth[0] / np.float32(255), np.ones((3, SIDE, SIDE), np.float32)
    pipeline, rng = [Augmentation(name, OPERATIONS[name][0][-1], 1)], np.random.default_rng(0)
    results = np.array([augmented(depth, color, pipeline, rng)[0] for _ in range(8)])
    assert (results.shape[1:], results.min() >= 0, results.max() <= 1) == (depth.shape, True, True)
    assert np.abs(results - depth).max() > 0.002
    assert parse_pipeline(str(pipeline[0])) == pipeline


def test_a_turned_image_takes_its_colour_and_its_labels_along():
    depth, rng = np.full((1, 64, 64), 0.8, np.float32), np.random.default_rng(0)
    depth[0, 10:14, 46:50] = 0.5
    for _ in range(10):
        moved, color, matrix = augmented(depth, (depth < 0.6).astype("f4"), [Augmentation("affine", 9, 1)], rng)
        cells = np.argwhere(moved[0] < 0.6).mean(0)[::-1] + 0.5 - 32
        np.testing.assert_allclose(matrix @ [16 * CELL_M, -20 * CELL_M, 1], cells * CELL_M, atol=0.003)
        assert np.array_equal(moved < 0.6, color > 0)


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
    (path := tmp_path / "file.safetensors").write_bytes(toy(1).to_bytes("")[:-9])
    torch.save({"weights": torch.zeros(1)}, tmp_path / "pickle.pth")
    for read, file in ((Demonstrations.read, path), (BehaviorCloningPolicy.load, tmp_path / "pickle.pth")):
        with pytest.raises(RosRlError, match="damaged"):
            read(file)
    with pytest.raises(RosRlError, match="a strength of"):
        parse_pipeline("missing 3 1")
    with pytest.raises(RosRlError, match="no colour"):
        untrained(Dataset(toy(), CloningSettings()), CloningSettings(sees="both"), 0)


def test_skills_are_recorded_cloned_in_colour_and_by_joints_and_run(cli, tmp_path):
    demos, clone, both = tmp_path / "demos.safetensors", tmp_path / "clone.safetensors", ("--set", "cloning.sees=both")
    assert json.loads(cli("skill", "record", "--episodes", 1, "--out", demos, *both, "--json")[1])["skills"] == [
        *SCRIPTS
    ]
    shown = Demonstrations.read(demos)
    assert not np.array_equal(shown.depth[:, 0], shown.depth[:, 1])
    tiny = "--set", "cloning.updates=2", "--set", "cloning.augment=affine 5 1; noise 0.04 1"
    assert cli("skill", "clone", demos, "--out", clone, *both, *tiny, "--set", "cloning.actions=joints")[0] == 0
    brief = [f"--set=skills.{each}" for each in (f"cloned={clone}", "master=fixed", "time_scales=1")]
    assert json.loads(cli("skill", "run", "bowl", "--trials", 1, *brief, "--json")[1])["actions"] == 4


def test_the_regressor_and_its_search_run(cli, tmp_path):
    (path := tmp_path / "demos.safetensors").write_bytes(toy().to_bytes(""))
    options = path, "--test", path, "--set", "cloning.updates=100", "--json"
    assert json.loads(cli("skill", "locate", *options)[1])["error_cm"] < 0.5
    found = json.loads(cli("skill", "search", *options, "--rounds", 2)[1])
    assert found["error_cm"] <= found["plain_error_cm"]


def test_demonstrations_are_read_from_a_bag(cli, tmp_path):
    context = PrivilegedSkillContext(configured(), error_m=0.0)
    set_scene(context, "bowl", 0)
    context.enter(context.cube_m + 0.02, 0.1)
    world, camera = context.world, context.local.camera
    bystander = Bystander(world, camera)

    def filmed(name, context):
        frame = camera.capture_subsampled()
        images = millimetres(frame.depth.image), frame.color.image, frame.depth.intrinsics
        bystander.messages += frame_messages(world.time_s, *images)
        return SCRIPTS[name](context)

    for name in ("approach", "grip", "lift", ""):
        bystander.messages.append(("/skills/active", world.time_s, String(data=name)))
        drive(context, lambda at: filmed(name or "lift", at), 20)  # noqa: B023
    bag, out = write_mcap(tmp_path / "bag" / "0.mcap", bystander.messages), tmp_path / "demos.safetensors"
    assert cli("skill", "record", "--from", bag, "--out", out)[0] == 0
    shown = Demonstrations.read(out)
    strides_m = [shown.tool_velocity[shown.skill == at, 2].sum() / 10 for at in range(3)]
    assert shown.names == ["approach", "grip", "lift"]
    assert (strides_m[1] < -0.04, strides_m[2] > 0.04) == (True, True)
    (closing,) = np.flatnonzero(shown.closed != shown.signals[:, 4])
    assert (shown.skill[closing], shown.signals[closing, 2] < 0.03, shown.signals[-1, 5]) == (1, True, 1)
    assert (shown.depth[0] < 140).sum() > 20
