"""Demonstrations of skills: by the scripts in the simulator, or from bags."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import PERIOD_S, StreamStep
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.scenes import SimScene
from ros_rl.skills.cloning.bags import steps_in
from ros_rl.skills.cloning.demonstrations import Demonstrations, check_size, seen
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.privileged_context import PrivilegedSkillContext
from ros_rl.skills.scripts import SCRIPTS, TIME_SCALES, drive, is_idle
from ros_rl.skills.tasks import BOWL
from ros_rl.skills.trials import set_scene
from ros_rl.store.sources import open_bag
from ros_rl.training.loop import scene_seed

_DETOURS, _NOISE_CHANCE, _NOISE_M_S, _VIEW_SHIFT_M = 2, 0.3, 0.06, 0.12
_USUAL_STEPS = 60


class _Demonstrator:
    """The scripts know the true poses. What is carried out has noise, and what is taught has none."""

    def __init__(self, settings: Settings, views: int) -> None:
        self._station = context = PrivilegedSkillContext(settings, error_m=0.0)
        assert isinstance(context.local.scene, SimScene)
        self._cameras = [SimCamera(context.world, context.local.scene) for _ in range(views)]
        self._in_color, self._calls = settings.cloning.sees in ("color", "both"), 0
        self.steps: list[dict[str, Any]] = []

    def show(self, episode: int) -> None:
        """Detours come first, so that each skill is also learned from where a master's mistakes lead."""
        context = self._station
        set_scene(context, BOWL, seed := scene_seed("train", context.settings.run.seed, episode))
        rng, workspace = np.random.default_rng([seed, 6]), context.workspace
        for camera in self._cameras[1:]:
            camera.shift_m = rng.uniform(-_VIEW_SHIFT_M, _VIEW_SHIFT_M, 3)
        context.enter(
            rng.uniform(np.add(workspace.bounds_m[0:4:2], 0.05), np.add(workspace.bounds_m[1:4:2], -0.05)), HOVER_M
        )
        context.rest(closed=bool(rng.random() < 0.5))
        detours = rng.choice(list(SCRIPTS), _DETOURS).tolist()
        for at, name in enumerate([*detours, *SCRIPTS]):
            self._calls += 1
            labels = {"skill": name, "call": self._calls, "episode": episode, "solves": at >= _DETOURS}
            drive(context, partial(self._step, labels, rng), TIME_SCALES[name])

    def _step(self, labels: dict[str, Any], rng: np.random.Generator, context: SkillContext) -> StreamStep:
        step, arm, world = SCRIPTS[labels["skill"]](context), context.arm, self._station.world
        views = [
            coarse_heightmap([each.capture_subsampled()], context.workspace, context.cut_z_m) for each in self._cameras
        ]
        ahead_rad = world.kinematics.inverse(arm.tool + PERIOD_S * step.velocity, arm.joints_rad)[0]
        self.steps.append(
            seen(views, arm, context.workspace, self._in_color)
            | labels
            | {"spots_m": world.block_positions_m[:, :2] - context.workspace.centre_m, "located": True}
            | {"tool_velocity": step.velocity, "joint_velocity": (ahead_rad - arm.joints_rad) / PERIOD_S}
            | {"closed": step.closed}
        )
        if is_idle(step, arm.closed) or rng.random() > _NOISE_CHANCE:
            return step
        return StreamStep(step.velocity + np.append(rng.normal(0, _NOISE_M_S, 3), 0), step.closed)


def record_scripts(settings: Settings, episodes: int, views: int, on_progress: ProgressCallback) -> Demonstrations:
    """All but the first view are from a camera that has been shifted at random."""
    demonstrator = _Demonstrator(settings, views)
    for episode in range(episodes):
        demonstrator.show(episode)
        check_size(max(len(demonstrator.steps), _USUAL_STEPS * episodes), demonstrator.steps[0])
        if (episode + 1) % 10 == 0:
            on_progress(f"{episode + 1} of {episodes} episodes, {len(demonstrator.steps)} steps")
    return _numbered(demonstrator.steps, SCRIPTS)


def record_bags(settings: Settings, paths: Sequence[Path], skill: str, on_progress: ProgressCallback) -> Demonstrations:
    steps: list[dict[str, Any]] = []
    for path in paths:
        first = {name: steps[-1][name] + 1 if steps else 0 for name in ("call", "episode")}
        with open_bag(path, settings, on_progress) as bag:
            for step in steps_in(bag, settings, skill):
                steps.append(step | {name: step[name] + number for name, number in first.items()})
                check_size(len(steps), step)
        on_progress(f"{path}: {len(steps)} steps so far")
    if not steps:
        raise RosRlError("No skill is active in these bags while the tool is over the workspace. Check the cell file.")
    shown = dict.fromkeys(step["skill"] for step in steps)
    return _numbered(steps, [name for name in {**SCRIPTS, **shown} if name in shown])


def _numbered(steps: list[dict[str, Any]], skills: Iterable[str]) -> Demonstrations:
    names = list(skills)
    return Demonstrations.of([step | {"skill": names.index(step["skill"])} for step in steps], names)
