"""The video predictor: its errors, the benefit of pretraining, and anomaly detection."""

import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.common import (
    BASELINE_FRACTION,
    TEST_SEED,
    TEST_TRIALS,
    Overrides,
    Report,
    at_least,
    at_most,
    measurement,
)
from ros_rl.bench.extrapolation import constant_velocity, find_objects, last_frame
from ros_rl.bench.surprise import MAX_FALSE_ALARM_RATE, measure_surprise
from ros_rl.core.files import write_atomically
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.data_collection import ball_clips, primitive_episodes
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.foresight.dynamics.training import PRETRAINING_CLIPS, generated_clips, train_predictor
from ros_rl.foresight.files import BUNDLED
from ros_rl.foresight.height_frames import FRAME_PIXEL_M
from ros_rl.skills.motion_models import ForecastFunction

_HORIZON_FRAMES = 3
_CONTEXT_FRAMES = 3  # A forecaster has seen this many before its first prediction that counts.
_FEW_SHOT_CLIPS = 20  # That is 500 frames.
_BALL_CLIPS = 240
_PRIMITIVE_EPISODES = 110
_LOST_DISTANCE_PX = 3.0  # About 4 cm.
_FINE_TUNING = {"dynamics.updates": 800, "dynamics.learning_rate": 0.002}
_PRIMITIVE_TRAINING = {"dynamics.updates": 3000, "dynamics.augment": "turn spin"}


def measure_dynamics(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TEST_TRIALS, scale: float = 1.0
) -> Report:
    """Compare the predictor with constant velocity, and its surprise signal with frame difference.

    Args:
        on_progress: Takes lines of progress.
        retrain: Train the models anew, in place of the bundled ones.
        trials: For each figure that enters a check.
        scale: Multiplies the length of all training.
    """
    baseline_trials = math.ceil(BASELINE_FRACTION * trials)
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        folder = _retrain(Path(scratch), scale, on_progress) if retrain else BUNDLED
        prior = Predictor.load(folder / "prior.safetensors")
        moving = Predictor.load(folder / "moving.safetensors")
        convlstm = Predictor.load(folder / "moving-convlstm.safetensors")
        test_settings = Settings().updated({"run.seed": TEST_SEED, "run.mode": "eval"})
        test_clips = list(ball_clips(test_settings, range(2 * baseline_trials)))
        forecasters: dict[str, Callable[[], ForecastFunction]] = {
            "ours": partial(Forecaster, moving),
            "ConvLSTM": partial(Forecaster, convlstm),
            "the prior alone": partial(Forecaster, prior),
            "constant velocity": constant_velocity,
            "last frame": lambda: last_frame,
        }
        errors = {name: _ball_errors(make, test_clips) for name, make in forecasters.items()}
        on_progress(str(errors))
        few_shot = _few_shot_errors(prior, test_clips, scale, on_progress)
        alarms = measure_surprise({"dynamics.primitives": str(folder / "primitives.safetensors")}, trials)
    error_ratio = errors["ours"]["squared"] / errors["constant velocity"]["squared"]
    ours, baseline = alarms["ours"], alarms["frame difference"]
    checks = [
        at_most("squared error three steps ahead, over constant velocity's", error_ratio, 1.0),
        at_most("after 200 updates, pretrained over scratch", few_shot["pretrained"] / few_shot["scratch"], 1.0),
        at_least("surprise: detection rate", ours["detected"], 0.9),
        at_most("surprise: false-alarm rate", ours["false alarms"], MAX_FALSE_ALARM_RATE),
        at_least("surprise: detection rate, less frame difference's", ours["detected"] - baseline["detected"], 0.0),
    ]
    measurements = [
        measurement("frame difference: detection rate", baseline["detected"]),
        measurement("frame difference: false-alarm rate", baseline["false alarms"]),
    ]
    details = {"errors": errors, "after 200 updates": few_shot, "surprise": alarms}
    return {"checks": checks, "measurements": measurements, "details": details}


def prediction_pairs(
    make_forecaster: Callable[[], ForecastFunction], clips: Iterable[EpisodeData]
) -> Iterable[tuple[Any, Any]]:
    """Yield each frame as it was predicted three steps earlier, and as it was. Each clip has its own forecaster."""
    for clip in clips:
        frames = clip[FRAME] / np.float32(255 if clip[FRAME].dtype == np.uint8 else 1)
        forecast = make_forecaster()
        pairs = [
            (forecast(frame, _HORIZON_FRAMES)[-1], later)
            for frame, later in zip(frames, frames[_HORIZON_FRAMES:], strict=False)
        ]
        yield from pairs[_CONTEXT_FRAMES - 1 :]


def squared_error(pairs: Iterable[tuple[Any, Any]]) -> float:
    """Return the mean squared error over pairs of a predicted and an actual frame, leaving out unseen pixels."""
    return float(np.mean([np.nanmean(np.square(predicted - actual)) for predicted, actual in pairs]))


def fit_predictor(
    episodes: Iterable[EpisodeData],
    pretrained: Predictor | None,
    overrides: Overrides,
    scale: float,
    on_progress: ProgressCallback,
) -> Predictor:
    """Train a predictor from `pretrained`, or from scratch, for `scale` times the settings' updates."""
    settings = Settings().updated(overrides)
    settings = settings.updated({"dynamics.updates": math.ceil(scale * settings.dynamics.updates)})
    return train_predictor(settings, episodes, pretrained, on_progress=on_progress)[0]


def _ball_errors(make_forecaster: Callable[[], ForecastFunction], clips: Sequence[EpisodeData]) -> dict[str, float]:
    """Return the squared error, the fraction of balls with no prediction nearby, and the others' position error."""
    pairs = list(prediction_pairs(make_forecaster, clips))
    distances_px = np.concatenate(
        [
            np.linalg.norm(find_objects(actual)[1][:, None] - find_objects(predicted)[1], axis=2).min(1, initial=99)
            for predicted, actual in pairs
        ]
    )
    found_px = distances_px[distances_px < _LOST_DISTANCE_PX]
    errors = {"squared": squared_error(pairs), "lost": round(1 - len(found_px) / len(distances_px), 3)}
    if len(found_px):
        errors["centre_cm"] = round(100 * FRAME_PIXEL_M * float(found_px.mean()), 2)
    return errors


def _few_shot_errors(
    prior: Predictor, test_clips: Sequence[EpisodeData], scale: float, on_progress: ProgressCallback
) -> dict[str, float]:
    """Return the squared errors after 200 updates on 500 frames, from the prior and from scratch."""
    clips = list(ball_clips(Settings(), range(_FEW_SHOT_CLIPS)))
    overrides = {"dynamics.updates": 200, "dynamics.held_out": 0}
    models = {
        name: fit_predictor(clips, pretrained, overrides, scale, on_progress)
        for name, pretrained in (("pretrained", prior), ("scratch", None))
    }
    return {
        name: squared_error(prediction_pairs(partial(Forecaster, model), test_clips)) for name, model in models.items()
    }


def _retrain(folder: Path, scale: float, on_progress: ProgressCallback) -> Path:
    """Train every predictor into the folder, under the bundled files' names."""
    balls = list(ball_clips(Settings(), range(math.ceil(scale * _BALL_CLIPS))))
    models = {}
    for memory, suffix in (("spatial", ""), ("convlstm", "-convlstm")):
        architecture = {"dynamics.memory": memory}
        prior = fit_predictor(
            generated_clips(0, math.ceil(scale * PRETRAINING_CLIPS)), None, architecture, scale, on_progress
        )
        models[f"prior{suffix}"] = prior
        models[f"moving{suffix}"] = fit_predictor(balls, prior, architecture | _FINE_TUNING, scale, on_progress)
    episodes = primitive_episodes(Settings(), range(math.ceil(scale * _PRIMITIVE_EPISODES)))
    models["primitives"] = fit_predictor(episodes, None, _PRIMITIVE_TRAINING, scale, on_progress)
    for name, model in models.items():
        write_atomically(folder / f"{name}.safetensors", model.to_bytes("ros-rl bench dynamics --retrain"))
    return folder
