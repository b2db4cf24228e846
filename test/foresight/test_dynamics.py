"""The frame predictor, and its uses: intercepting, previews and surprise."""

import itertools
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import configured, table

from ros_rl.bench.dynamics import prediction_pairs, squared_error
from ros_rl.bench.extrapolation import last_frame
from ros_rl.core.actions import Action, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.foresight.arena import Arena, arena_clips
from ros_rl.foresight.data_collection import ball_clips
from ros_rl.foresight.dynamics.network import ConvLstm, PredictorConfig
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
from ros_rl.foresight.dynamics.training import train_predictor
from ros_rl.foresight.episode_sources import episodes_in
from ros_rl.foresight.files import BUNDLED
from ros_rl.foresight.height_frames import highest_object_m
from ros_rl.skills.evaluation import SimulatedTrials
from ros_rl.store.heightmap_file import write_heightmap
from ros_rl.store.run import Run


def steered_dot_episode(rng):
    """A dot that each action moves one pixel to the left or the right."""
    actions = rng.integers(2, size=8)
    columns = (4 + np.cumsum([0, *(2 * actions[:-1] - 1)])) % 8
    return {
        "frame": np.tile(np.eye(8, dtype=np.float32)[columns][:, None, None], (1, 1, 4, 1)),
        "choice": actions.astype(np.float32),
    }


@pytest.mark.parametrize("memory", ["spatial", "convlstm", "bypass"])
def test_each_memory_learns_where_an_action_takes_a_dot(memory):
    dynamics = {
        "memory": memory,
        "width": 8,
        "frames": 1,
        "horizon": 1,
        "updates": 150,
        "learning_rate": 0.02,
        "augment": "",
    }
    settings, rng = (
        configured(**{f"dynamics__{name}": each for name, each in dynamics.items()}),
        np.random.default_rng(0),
    )
    _, errors = train_predictor(settings, [steered_dot_episode(rng) for _ in range(50)])
    assert errors["error"] < 0.15 * errors["last_frame_error"]  # Ignoring the action would give 0.25.


def test_the_convlstm_is_as_large_as_spatialnet_and_gates_its_output_by_the_new_cell_state():
    sizes = [
        sum(
            each.numel() for each in Predictor.untrained(PredictorConfig(1, 3, 16, name), 0).network.memory.parameters()
        )
        for name in ("spatial", "convlstm")
    ]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)
    lstm = ConvLstm(4, 0).requires_grad_(False)
    lstm.gates.weight[:], lstm.gates.bias[:], lstm.peepholes[2] = 0, 0, 1
    hidden, cell_state = lstm(torch.zeros(1, 4, 1, 1), torch.full((1, 6, 1, 1), 3.0), [])[1][0, [0, 3], 0, 0]
    assert cell_state == pytest.approx(3 / (1 + math.exp(-1)))
    assert hidden == pytest.approx(cell_state.sigmoid() * cell_state.tanh())


def test_only_real_frames_stay_in_the_recurrent_state_and_frames_may_have_any_size():
    predictor = Predictor.untrained(PredictorConfig(1, 2, 4, "spatial"), 0)
    frames = np.random.default_rng(0).random((2, 1, 7, 10), np.float32)
    short, long, fresh = (Forecaster(predictor) for _ in range(3))
    short(frames[0], 1)
    assert long(frames[0], 4).shape == (4, 1, 7, 10)
    assert (short(frames[1], 1) == (after := long(frames[1], 1))).all()
    assert (fresh(frames[1], 1) != after).any()


def test_partial_loading_must_be_requested_and_reports_the_skipped_tensors():
    grey, color = (Predictor.untrained(PredictorConfig(channels, 3, 8, "spatial"), channels) for channels in (1, 3))
    with pytest.raises(RosRlError, match="--partly"):
        color.start_from(grey, False, print)
    color.start_from(grey, True, (messages := []).append)
    assert messages[0].startswith("Not loaded, and so new: first.weight, last.weight, last.bias.")
    assert torch.equal(color.network.memory.carry.weight, grey.network.memory.carry.weight)


def test_bodies_stay_in_the_arena_and_never_gain_energy():
    arena = Arena(6, 2, np.random.default_rng(1))
    energy = np.square(arena.velocities).sum()
    for _ in range(200):
        arena.advance()
        assert (np.abs(arena.positions - 0.5) < 0.5).all()
    assert 0 < np.square(arena.velocities).sum() < energy
    assert all(
        (a["frame"] == b["frame"]).all()
        for a, b in itertools.islice(zip(arena_clips(3), arena_clips(3), strict=False), 2)
    )


def test_balls_keep_their_speed_and_even_the_pretrained_model_predicts_them_without_fine_tuning():
    settings = configured(run__mode="eval")
    held_out = list(ball_clips(settings, range(0, 9, 3)))
    for clip in held_out:
        steps_m = np.diff([highest_object_m(each, settings.workspace) for each in clip["frame"]], axis=0)
        assert 0.045 < np.median(np.linalg.norm(steps_m[-10:], axis=1)) / 0.2 < 0.155
    last_frame_error = squared_error(prediction_pairs(lambda: last_frame, held_out))
    for name, fraction in (("moving", 0.3), ("prior", 0.6)):
        predictor = Predictor.load(BUNDLED / f"{name}.safetensors")
        assert (
            squared_error(prediction_pairs(lambda predictor=predictor: Forecaster(predictor), held_out))
            < fraction * last_frame_error
        )


def test_the_arm_catches_a_ball_by_its_forecast():
    trials = SimulatedTrials(Settings().updated({"skills.name": "intercept", "dynamics.intercept_by": "predictor"}))
    assert any(trials.run(number).success for number in range(2))


def test_a_push_is_previewed_and_only_the_unexpected_is_an_alarm(cli, tmp_path):
    predictor, before = ActionOutcomePredictor(Settings()), table((0.45, 0.0, 0.045), (0.6, 0.15, 0.045))
    expected = predictor.expected(before, push := Action(Primitive.PUSH, 0.4, 0.0, 0.0, 0.0))
    assert expected.surface_z_m(0.45, 0) < 0.01 < 0.025 < expected.surface_z_m(0.533, 0)
    assert not predictor.surprise(expected, before, push, table((0.533, 0.0, 0.045), (0.6, 0.15, 0.045))).alarm
    surprise = predictor.surprise(expected, before, push, table((0.533, 0.0, 0.045)))
    assert (surprise.alarm, surprise.x_m, surprise.y_m) == pytest.approx((True, 0.6, 0.15), abs=0.02)
    write_heightmap(tmp_path / "table.npz", before)
    arguments = "foresight", "preview", tmp_path / "table.npz", "--out", tmp_path / "a.png", "--push"
    assert [cli(*arguments, *each)[0] for each in ((0.4, 0, 0), (4, 0, 0), (0.4, 0, "nan"))] == [0, 2, 2]


def test_a_run_and_its_bag_give_the_same_episodes_of_primitives_to_learn_from(cli, tmp_path):
    sample = Path(__file__).parents[1] / "samples" / "v2" / "run"
    run = shutil.copytree(sample, tmp_path / "run")
    assert cli("export", run, "--bag", tmp_path / "bag")[0] == 0
    with Run(run) as opened:
        kept = opened.transitions()[0]  # An operator discarded the other.
    (logged,), (bagged,) = (list(episodes_in([source], Settings(), print)) for source in (run, tmp_path / "bag"))
    assert logged["primitive"][:-1].tolist() == [kept.intent.action.primitive]
    np.testing.assert_allclose(bagged["frame"], logged["frame"], atol=0.01)
    arguments = ["foresight", "train", "--from", run, "--out", tmp_path / "m"]
    arguments += ["--set", "dynamics.updates=2", "--start", "bundled"]
    assert cli(*arguments)[0] == 2
    assert "drawing.weight" in cli(*arguments, "--partly")[2]
    assert ActionOutcomePredictor(configured(dynamics__primitives=str(tmp_path / "m"))).expected(
        kept.intent.before.heightmap, kept.intent.action
    ).height_m.shape == (17, 17)
    with pytest.raises(RosRlError, match="predictor of something else"):
        Predictor.of_heightmaps(configured(dynamics__moving=str(tmp_path / "m")).dynamics, "moving")


def test_recording_resumes_and_refuses_to_mix_kinds(cli, tmp_path):
    for count in (1, 2):
        _, out, _ = cli("foresight", "record", "balls", "--episodes", count, "--out", tmp_path, "--json")
        assert json.loads(out) == {"episodes": count}
    assert cli("foresight", "record", "primitives", "--out", tmp_path)[0] == 2
