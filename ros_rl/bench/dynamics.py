"""The predictor of frames: its errors, the worth of its pretraining, intercepting, and surprise."""

import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.bench.checks import at_least, at_most
from ros_rl.bench.extrapolation import constant_velocity, last_frame, objects_in, true_future
from ros_rl.bench.skills import BASELINE_SHARE, SEED, TRIALS, Changes, ProgressCallback
from ros_rl.bench.surprise import measure_surprise
from ros_rl.core.files import write_atomically
from ros_rl.core.records import EpisodeData
from ros_rl.core.settings import Settings
from ros_rl.foresight.data_collection import ball_clips, primitive_chains
from ros_rl.foresight.dynamics.predictor import Forecaster, Predictor
from ros_rl.foresight.dynamics.primitives import FRAME
from ros_rl.foresight.dynamics.training import CLIPS, generated_clips, train_predictor
from ros_rl.foresight.files import BUNDLED
from ros_rl.foresight.height_frames import CELL_M
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.skills import tasks
from ros_rl.skills.context import SkillContext
from ros_rl.skills.intercept import Foresee, intercept
from ros_rl.skills.trials import judge, set_scene
from ros_rl.training.loop import scene_seed

AHEAD, _KNOWN = 3, 3  # frames; and how many it has seen before the first prediction that counts
_FEW_CLIPS, _BALL_CLIPS, _CHAINS, _LOST_CELLS = 20, 240, 110, 3.0
_FINE = {"dynamics.updates": 800, "dynamics.learning_rate": 0.002}
_PRIMITIVES = {"dynamics.updates": 3000, "dynamics.augment": "turn spin"}


def measure_dynamics(
    on_progress: ProgressCallback, retrain: bool = False, trials: int = TRIALS, scale: float = 1.0
) -> dict[str, Any]:
    """`scale` shortens all training."""
    few, details = math.ceil(BASELINE_SHARE * trials), dict[str, Any]()
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        folder = _retrained(Path(scratch), scale, on_progress) if retrain else BUNDLED
        prior, moving, lstm = (
            Predictor.load(folder / f"{name}.safetensors") for name in ("prior", "moving", "moving-convlstm")
        )
        unseen = list(ball_clips(Settings().updated({"run.seed": SEED, "run.mode": "eval"}), range(2 * few)))
        ways: dict[str, Callable[[], Foresee]] = {
            "ours": partial(Forecaster, moving),
            "ConvLSTM": partial(Forecaster, lstm),
            "the prior alone": partial(Forecaster, prior),
        }
        plain: dict[str, Callable[[], Foresee]] = {
            "constant velocity": constant_velocity,
            "last frame": lambda: last_frame,
        }
        details["errors"] = errors = {name: ball_errors(way, unseen) for name, way in {**ways, **plain}.items()}
        on_progress(str(errors))
        details["after 200 updates"] = tuned = after_few_updates(prior, unseen, scale, on_progress)
        catchers: dict[str, Callable[[World], Foresee]] = {
            "ours": lambda _: Forecaster(moving),
            "current frame": lambda _: last_frame,
            "constant velocity": lambda _: constant_velocity(),
            "true future": true_future,
        }
        details["intercept"] = caught = {
            name: catches(way, trials if name == "ours" else few) for name, way in catchers.items()
        }
        on_progress(str(caught))
        details["surprise"] = measure_surprise({"dynamics.primitives": str(folder / "primitives.safetensors")}, trials)
    checks = [
        at_most(
            "squared error three steps ahead, over the last frame's",
            errors["ours"]["squared"] / errors["last frame"]["squared"],
            0.5,
        ),
        at_most("after 200 updates, pretrained over scratch", tuned["pretrained"] / tuned["scratch"], 1.0),
        at_least("intercepted, less with the current frame", caught["ours"] - caught["current frame"], 0.25),
        at_least("disturbances caught at 5 % of false alarms", details["surprise"]["ours"]["caught"], 0.9),
    ]
    return {"checks": checks, "details": details}


def predictions(new_foresee: Callable[[], Foresee], clips: Iterable[EpisodeData]) -> Iterable[tuple[Any, Any]]:
    """Each frame as it was foreseen three steps before, and as it was. Memory runs through a whole clip."""
    for clip in clips:
        frames, foresee = clip[FRAME] / np.float32(255 if clip[FRAME].dtype == np.uint8 else 1), new_foresee()
        pairs = [(foresee(frame, AHEAD)[-1], later) for frame, later in zip(frames, frames[AHEAD:], strict=False)]
        yield from pairs[_KNOWN - 1 :]


def squared_error(pairs: Iterable[tuple[Any, Any]]) -> float:
    return float(np.mean([np.nanmean(np.square(guess - real)) for guess, real in pairs]))


def ball_errors(new_foresee: Callable[[], Foresee], clips: Sequence[EpisodeData]) -> dict[str, float]:
    """A ball is lost if none is foreseen within 4 cm of it. The centres' error is of the others."""
    pairs = list(predictions(new_foresee, clips))
    cells = np.concatenate(
        [
            np.linalg.norm(objects_in(real)[1][:, None] - objects_in(guess)[1], axis=2).min(1, initial=99)
            for guess, real in pairs
        ]
    )
    found = cells[cells < _LOST_CELLS]
    centre_cm = round(100 * CELL_M * float(found.mean()), 2) if len(found) else None
    return {"squared": squared_error(pairs), "lost": round(1 - len(found) / len(cells), 3)} | (
        {"centre_cm": centre_cm} if centre_cm else {}
    )


def after_few_updates(
    prior: Predictor, unseen: Sequence[EpisodeData], scale: float, on_progress: ProgressCallback
) -> dict[str, float]:
    """On 500 frames."""
    clips, changes = list(ball_clips(Settings(), range(_FEW_CLIPS))), {"dynamics.updates": 200, "dynamics.held_out": 0}
    tuned = {
        name: trained(clips, start, changes, scale, on_progress)
        for name, start in (("pretrained", prior), ("scratch", None))
    }
    return {name: squared_error(predictions(partial(Forecaster, each), unseen)) for name, each in tuned.items()}


def catches(new_foresee: Callable[[World], Foresee], trials: int, seed: int = SEED) -> float:
    world, caught = World(Settings()), 0
    context = SkillContext(simulated_cell(world), world.settings)
    for trial in range(trials):
        set_scene(context, tasks.INTERCEPT, scene_seed("eval", seed, trial))
        caught += judge(context, tasks.INTERCEPT, intercept(context, new_foresee(world)))
    return caught / trials


def trained(
    tracks: Iterable[EpisodeData],
    start: Predictor | None,
    changes: Changes,
    scale: float,
    on_progress: ProgressCallback,
) -> Predictor:
    settings = Settings().updated(changes)
    settings = settings.updated({"dynamics.updates": math.ceil(scale * settings.dynamics.updates)})
    return train_predictor(settings, tracks, start, on_progress=on_progress)[0]


def _retrained(folder: Path, scale: float, on_progress: ProgressCallback) -> Path:
    balls, models = list(ball_clips(Settings(), range(math.ceil(scale * _BALL_CLIPS)))), {}
    for memory, ending in (("spatial", ""), ("convlstm", "-convlstm")):
        kind = {"dynamics.memory": memory}
        models[f"prior{ending}"] = prior = trained(
            generated_clips(0, math.ceil(scale * CLIPS)), None, kind, scale, on_progress
        )
        models[f"moving{ending}"] = trained(balls, prior, kind | _FINE, scale, on_progress)
    chains = primitive_chains(Settings(), range(math.ceil(scale * _CHAINS)))
    for name, model in (models | {"primitives": trained(chains, None, _PRIMITIVES, scale, on_progress)}).items():
        write_atomically(folder / f"{name}.safetensors", model.to_bytes("ros-rl bench dynamics --retrain"))
    return folder
