"""The predictor of frames, and what the arm does with it."""

import itertools
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import configured, table

from ros_rl.bench.dynamics import catches, predictions, squared_error
from ros_rl.bench.extrapolation import last_frame
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.foresight.arena import Arena, clips
from ros_rl.foresight.data_collection import ball_clips
from ros_rl.foresight.dynamics.network import ConvLstm, PredictorConfig
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
from ros_rl.foresight.dynamics.training import train_predictor
from ros_rl.foresight.episode_sources import episodes_in
from ros_rl.foresight.files import BUNDLED
from ros_rl.foresight.height_frames import highest_spot_m
from ros_rl.store.heightmap_file import write_heightmap
from ros_rl.store.run import Run


def steered(rng):
    """A dot that goes left or right as it is told."""
    choices = rng.integers(2, size=8)
    columns = (4 + np.cumsum([0, *(2 * choices[:-1] - 1)])) % 8
    return {
        "frame": np.tile(np.eye(8, dtype=np.float32)[columns][:, None, None], (1, 1, 4, 1)),
        "choice": choices.astype(np.float32),
    }


@pytest.mark.parametrize("memory", ["spatial", "convlstm", "bypass"])
def test_each_memory_learns_where_an_action_takes_a_dot(memory):
    own = {
        "memory": memory,
        "width": 8,
        "frames": 1,
        "horizon": 1,
        "updates": 150,
        "learning_rate": 0.02,
        "augment": "",
    }
    settings, rng = configured(**{f"dynamics__{name}": each for name, each in own.items()}), np.random.default_rng(0)
    _, errors = train_predictor(settings, [steered(rng) for _ in range(50)])
    assert errors["error"] < 0.15 * errors["last_frame_error"]  # one that ignored the action would have 0.25


def test_the_convlstm_is_as_large_as_spatialnet_and_gates_its_new_cell():
    sizes = [
        sum(
            each.numel() for each in Predictor.untrained(PredictorConfig(1, 3, 16, name), 0).network.memory.parameters()
        )
        for name in ("spatial", "convlstm")
    ]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)
    lstm = ConvLstm(4, 0).requires_grad_(False)
    lstm.gates.weight[:], lstm.gates.bias[:], lstm.peepholes[2] = 0, 0, 1
    hidden, cell = lstm(torch.zeros(1, 4, 1, 1), torch.full((1, 6, 1, 1), 3.0), [])[1][0, [0, 3], 0, 0]
    assert cell == pytest.approx(3 / (1 + math.exp(-1)))
    assert hidden == pytest.approx(cell.sigmoid() * cell.tanh())


def test_only_what_was_real_stays_in_memory_and_frames_may_have_any_size():
    predictor, frames = (
        Predictor.untrained(PredictorConfig(1, 2, 4, "spatial"), 0),
        np.random.default_rng(0).random((2, 1, 7, 10), np.float32),
    )
    short, long, fresh = (Forecaster(predictor) for _ in range(3))
    short(frames[0], 1)
    assert long(frames[0], 4).shape == (4, 1, 7, 10)
    assert (short(frames[1], 1) == (after := long(frames[1], 1))).all()
    assert (fresh(frames[1], 1) != after).any()


def test_loading_a_part_is_refused_unless_asked_for_and_then_says_what_was_left_out():
    grey, color = (Predictor.untrained(PredictorConfig(channels, 3, 8, "spatial"), channels) for channels in (1, 3))
    with pytest.raises(RosRlError, match="--partly"):
        color.start_from(grey, False, print)
    color.start_from(grey, True, (told := []).append)
    assert told[0].startswith("Not loaded, and so new: first.weight, last.weight, last.bias.")
    assert torch.equal(color.network.memory.carry.weight, grey.network.memory.carry.weight)


def test_bodies_stay_in_the_arena_and_never_gain_energy():
    arena = Arena(6, 2, np.random.default_rng(1))
    energy = np.square(arena.velocities).sum()
    for _ in range(200):
        arena.advance()
        assert (np.abs(arena.places - 0.5) < 0.5).all()
    assert 0 < np.square(arena.velocities).sum() < energy
    assert all((a["frame"] == b["frame"]).all() for a, b in itertools.islice(zip(clips(3), clips(3), strict=False), 2))


def test_balls_keep_their_speed_and_even_the_prior_foresees_them_since_its_clips_have_their_pace():
    settings = configured(run__mode="eval")
    unseen = list(ball_clips(settings, range(0, 9, 3)))
    for clip in unseen:
        steps_m = np.diff([highest_spot_m(each, settings.workspace) for each in clip["frame"]], axis=0)
        assert 0.045 < np.median(np.linalg.norm(steps_m[-10:], axis=1)) / 0.2 < 0.155
    repeated = squared_error(predictions(lambda: last_frame, unseen))
    for name, share in (("moving", 0.3), ("prior", 0.6)):
        predictor = Predictor.load(BUNDLED / f"{name}.safetensors")
        assert squared_error(predictions(lambda predictor=predictor: Forecaster(predictor), unseen)) < share * repeated


def test_the_arm_catches_a_ball_by_its_forecast():
    predictor = Predictor.of_heightmaps(Settings().dynamics, "moving")
    assert catches(lambda _: Forecaster(predictor), 2, seed=0) >= 0.5


def test_a_push_is_previewed_and_only_the_unexpected_is_an_alarm(cli, tmp_path):
    previewer, before = ActionOutcomePredictor(Settings()), table((0.45, 0.0, 0.045), (0.6, 0.15, 0.045))
    expected = previewer.expected(before, push := Action(Primitive.PUSH, 0.4, 0.0, 0.0, 0.0))
    assert expected.surface_z_m(0.45, 0) < 0.01 < 0.025 < expected.surface_z_m(0.533, 0)
    assert not previewer.surprise(expected, before, push, table((0.533, 0.0, 0.045), (0.6, 0.15, 0.045))).alarm
    surprise = previewer.surprise(expected, before, push, table((0.533, 0.0, 0.045)))
    assert (surprise.alarm, surprise.x_m, surprise.y_m) == pytest.approx((True, 0.6, 0.15), abs=0.02)
    write_heightmap(tmp_path / "table.npz", before)
    words = "foresight", "preview", tmp_path / "table.npz", "--out", tmp_path / "a.png", "--push"
    assert [cli(*words, *each)[0] for each in ((0.4, 0, 0), (4, 0, 0), (0.4, 0, "nan"))] == [0, 2, 2]


def test_a_run_and_its_bag_give_the_same_chains_of_primitives_to_learn_from(cli, tmp_path):
    sample = Path(__file__).parents[1] / "samples" / "v2" / "run"
    run = shutil.copytree(sample, tmp_path / "run")
    assert cli("export", run, "--bag", tmp_path / "bag")[0] == 0
    with Run(run) as opened:
        kept = opened.transitions()[0]  # an operator discarded the other
    (logged,), (bagged,) = (list(episodes_in([source], Settings(), print)) for source in (run, tmp_path / "bag"))
    assert logged["primitive"][:-1].tolist() == [kept.intent.action.primitive]
    np.testing.assert_allclose(bagged["frame"], logged["frame"], atol=0.01)
    words = (
        "foresight",
        "train",
        "--from",
        run,
        "--out",
        tmp_path / "m",
        "--set",
        "dynamics.updates=2",
        "--start",
        "bundled",
    )
    assert cli(*words)[0] == 2
    assert "drawing.weight" in cli(*words, "--partly")[2]
    assert ActionOutcomePredictor(configured(dynamics__primitives=str(tmp_path / "m"))).expected(
        kept.intent.before.heightmap, kept.intent.action
    ).height_m.shape == (17, 17)
    with pytest.raises(RosRlError, match="predictor of something else"):
        Predictor.of_heightmaps(configured(dynamics__moving=str(tmp_path / "m")).dynamics, "moving")


def test_recording_resumes_and_keeps_to_one_kind(cli, tmp_path):
    for count in (1, 2):
        assert json.loads(cli("foresight", "record", "balls", "--episodes", count, "--out", tmp_path, "--json")[1]) == {
            "episodes": count
        }
    assert cli("foresight", "record", "primitives", "--out", tmp_path)[0] == 2
