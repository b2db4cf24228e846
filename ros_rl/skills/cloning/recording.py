"""Recording skill demonstrations: from the scripted skills in the simulator, or from bags."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import STEP_PERIOD_S, StreamStep
from ros_rl.learning.seeds import scene_seed
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.scenes import SimScene
from ros_rl.skills.cloning.bags import demonstration_steps
from ros_rl.skills.cloning.demonstrations import Demonstrations, check_size, encode_observation
from ros_rl.skills.context import HOVER_M, SkillContext
from ros_rl.skills.privileged_context import PrivilegedSkillContext
from ros_rl.skills.scripts import SCRIPTS, TIME_SCALES, is_idle, run_controller
from ros_rl.skills.tasks import BOWL
from ros_rl.skills.trials import set_scene
from ros_rl.store.sources import open_bag

_DETOUR_CALLS = 2
_NOISE_PROBABILITY = 0.3
_NOISE_STD_M_S = 0.06
_MAX_CAMERA_SHIFT_M = 0.12
_START_MARGIN_M = 0.05  # The tool starts at least this far inside the workspace.
_TYPICAL_EPISODE_STEPS = 60  # Lets a recording that would be too large fail after its first episode.


class _ScriptedDemonstrator:
    """Runs the scripts on true poses. Noise is injected into the executed actions, but not into the labels."""

    def __init__(self, settings: Settings, views: int) -> None:
        self._context = context = PrivilegedSkillContext(settings, position_noise_m=0.0)
        assert isinstance(context.local_cell.scene, SimScene)
        self._cameras = [SimCamera(context.world, context.local_cell.scene) for _ in range(views)]
        self._with_color = settings.cloning.sees in ("color", "both")
        self._call_count = 0
        self.steps: list[dict[str, Any]] = []

    def record_episode(self, episode: int) -> None:
        """Call random skills and then the solution, so that each is also learned from states that mistakes lead to."""
        context, bounds_m = self._context, self._context.workspace.bounds_m
        seed = scene_seed("train", context.settings.run.seed, episode)
        set_scene(context, BOWL, seed)
        rng = np.random.default_rng([seed, 6])
        for camera in self._cameras[1:]:
            camera.shift_m = rng.uniform(-_MAX_CAMERA_SHIFT_M, _MAX_CAMERA_SHIFT_M, 3)
        start_m = rng.uniform(np.add(bounds_m[0:4:2], _START_MARGIN_M), np.add(bounds_m[1:4:2], -_START_MARGIN_M))
        context.enter(start_m, HOVER_M)
        context.rest(closed=bool(rng.random() < 0.5))
        detours = rng.choice(list(SCRIPTS), _DETOUR_CALLS).tolist()
        for index, name in enumerate([*detours, *SCRIPTS]):
            self._call_count += 1
            labels = {"skill": name, "call": self._call_count, "episode": episode, "solves": index >= _DETOUR_CALLS}
            run_controller(context, partial(self._record_step, labels, rng), TIME_SCALES[name])

    def _record_step(self, labels: dict[str, Any], rng: np.random.Generator, context: SkillContext) -> StreamStep:
        step = SCRIPTS[labels["skill"]](context)
        arm, world = context.arm, self._context.world
        heightmaps = [
            coarse_heightmap([camera.capture_subsampled()], context.workspace, context.crop_z_m)
            for camera in self._cameras
        ]
        next_joints_rad = world.kinematics.inverse(arm.tool + STEP_PERIOD_S * step.velocity, arm.joints_rad)[0]
        targets = {
            "spots_m": world.block_positions_m[:, :2] - context.workspace.centre_m,
            "located": True,
            "tool_velocity": step.velocity,
            "joint_velocity": (next_joints_rad - arm.joints_rad) / STEP_PERIOD_S,
            "closed": step.closed,
        }
        self.steps.append(encode_observation(heightmaps, arm, context.workspace, self._with_color) | labels | targets)
        if is_idle(step, arm.closed) or rng.random() > _NOISE_PROBABILITY:
            return step
        return StreamStep(step.velocity + np.append(rng.normal(0, _NOISE_STD_M_S, 3), 0), step.closed)


def record_scripts(settings: Settings, episodes: int, views: int, on_progress: ProgressCallback) -> Demonstrations:
    """Record scripted cube-into-bowl episodes. Each view after the first is from a randomly shifted camera."""
    demonstrator = _ScriptedDemonstrator(settings, views)
    for episode in range(episodes):
        demonstrator.record_episode(episode)
        check_size(max(len(demonstrator.steps), _TYPICAL_EPISODE_STEPS * episodes), demonstrator.steps[0])
        if (episode + 1) % 10 == 0:
            on_progress(f"{episode + 1} of {episodes} episodes, {len(demonstrator.steps)} steps")
    return _with_skill_indices(demonstrator.steps, SCRIPTS)


def record_bags(settings: Settings, paths: Sequence[Path], skill: str, on_progress: ProgressCallback) -> Demonstrations:
    """Extract demonstrations from bags. Each is one episode of `skill`; if that is empty, `skills/active` labels it."""
    steps: list[dict[str, Any]] = []
    for path in paths:
        first_numbers = {name: steps[-1][name] + 1 if steps else 0 for name in ("call", "episode")}
        with open_bag(path, settings, on_progress) as bag:
            for step in demonstration_steps(bag, settings, skill):
                steps.append(step | {name: step[name] + number for name, number in first_numbers.items()})
                check_size(len(steps), step)
        on_progress(f"{path}: {len(steps)} steps so far")
    if not steps:
        raise RosRlError("No skill is active in these bags while the tool is over the workspace. Check the cell file.")
    demonstrated = dict.fromkeys(step["skill"] for step in steps)
    # The scripts' skills come first and in their usual order, on which `skills.master=fixed` relies.
    return _with_skill_indices(steps, [name for name in {**SCRIPTS, **demonstrated} if name in demonstrated])


def _with_skill_indices(steps: list[dict[str, Any]], skills: Iterable[str]) -> Demonstrations:
    names = list(skills)
    return Demonstrations.from_steps([step | {"skill": names.index(step["skill"])} for step in steps], names)
