"""The functions that `import ros_rl` offers: from a frame to grasps, and training and evaluating in simulation."""

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from types import UnionType

import numpy as np
from numpy.typing import ArrayLike

from ros_rl.affordance import loading
from ros_rl.affordance.grasps.finder import project_mask
from ros_rl.affordance.grasps.policy import GraspPolicy
from ros_rl.affordance.policy import AffordancePolicy
from ros_rl.affordance.user_policy import Policy
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Frame, View, check_image_size
from ros_rl.core.grasps import Grasp
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.intrinsics_checks import checked_intrinsics
from ros_rl.core.learning_settings import ARRANGE_TASK, GRASP_NETWORK
from ros_rl.core.poses import check_rigid
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file
from ros_rl.execution.observation import observe
from ros_rl.perception.images import depth_in_metres, float_depth_scale_m
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.heightmap_file import read_background
from ros_rl.store.run import POLICY
from ros_rl.training import in_process
from ros_rl.training.evaluation import Evaluation

AnySettings = Settings | Mapping[str, object] | str | os.PathLike[str] | None


def make_frame(
    depth: ArrayLike,
    camera_matrix: ArrayLike,
    base_from_camera: ArrayLike,
    color: ArrayLike | None = None,
    depth_scale_m: float | None = None,
) -> Frame:
    """Return an RGB-D frame from arrays.

    Args:
        depth: (rows, columns), with 0 or NaN for no reading. Floats may be in metres or millimetres.
        camera_matrix: The 3 x 3 intrinsics, of an image without distortion.
        base_from_camera: The 4 x 4 pose of the optical frame in the workspace's frame, in metres.
        color: uint8 RGB (rows, columns, 3), aligned with the depth.
        depth_scale_m: The length of one unit of depth. Integer depth needs it: 0.001 for millimetres.
    """
    values, matrix, pose = np.asarray(depth), np.asarray(camera_matrix, float), np.asarray(base_from_camera, float)
    if (values.ndim, matrix.size, pose.shape) != (2, 9, (4, 4)):
        raise RosRlError(
            f"The depth, the camera matrix and the pose have the shapes {values.shape}, {matrix.shape} and "
            f"{pose.shape}. Give (rows, columns), (3, 3) and (4, 4)."
        )
    check_image_size(values.shape[1], values.shape[0], "The depth image")
    check_rigid(pose, "base_from_camera")
    if values.dtype.kind != "f" and not depth_scale_m:
        raise RosRlError("The depth is in whole numbers. Give their unit as depth_scale_m: 0.001 for millimetres.")
    rgb = None if color is None else np.ascontiguousarray(color)
    if rgb is not None and (rgb.shape != (*values.shape, 3) or rgb.dtype != np.uint8):
        raise RosRlError(f"The colour image is {rgb.dtype} {rgb.shape}. Give uint8 {(*values.shape, 3)}, or none.")
    rows, columns = values.shape
    intrinsics = checked_intrinsics(matrix.ravel().tolist(), columns, rows, "camera_matrix", size_stated=False)
    scale_m = depth_scale_m or float_depth_scale_m(values)
    color_view = None if rgb is None else View(rgb, intrinsics, pose)
    return Frame(View(depth_in_metres(values, scale_m), intrinsics, pose), color_view, scale_m, "depth_scale_m")


def find_grasps(
    scene: Frame | Heightmap, settings: AnySettings = None, top: int = 5, mask: ArrayLike | None = None
) -> list[Grasp]:
    """Return the best distinct top-down grasps at which the gripper is clear of everything else, the best first.

    Args:
        scene: A frame, which is projected into the settings' workspace, or a heightmap.
        settings: The workspace, the tote, the gripper and `run.policy`: as `Settings`, by dotted name, or in a file.
        top: How many at the most, up to 100.
        mask: Only what is not 0 in it is grasped. It has the shape of the scene: of a frame's colour image, or of its
            depth image if it has none, or of the heightmap.
    """
    if not isinstance(scene, Frame | Heightmap):
        raise RosRlError(f"The scene is a {type(scene).__name__}. Give what make_frame or read_heightmap returns.")
    settings, pixels = _settings(settings, {}), None if mask is None else np.asarray(mask)
    if isinstance(scene, Frame):
        pixels = None if pixels is None else project_mask(pixels, scene, settings.workspace)
        scene = observe({"camera": scene}, settings, background=read_background(settings), arm_parked=False).heightmap
    weights = Path(settings.run.policy).expanduser()
    weights = weights / POLICY if weights.is_dir() else weights
    return _grasp_policy(settings, weights.stat().st_mtime_ns if weights.exists() else 0).grasps(scene, top, pixels)


def train(
    policy: Policy | str, settings: AnySettings = None, *, actions: int, out: str | os.PathLike[str]
) -> Policy | AffordancePolicy:
    """Train in simulation until the run in `out` has this many actions, and return the trained policy.

    Args:
        policy: An instance of your own `Policy`, which learns in place; or what `--policy` takes, such as `scratch`.
        settings: The task, the scene and the learner: as `Settings`, by dotted name, or in a file.
        actions: A second call with more resumes the run.
        out: The run folder.
    """
    _check_policy(policy, Policy | str)
    changes: dict[str, object] = {"run.actions": actions, "run.folder": os.fspath(out)}
    if isinstance(policy, str):
        settings = _settings(settings, changes | {"run.policy": policy})
    else:
        settings = _settings(settings or getattr(policy, "settings", None), changes)
    if (
        policy == "scratch"
        and settings.task.name == "clear"
        and settings.is_bin_picking
        and settings.network == Settings().network
    ):
        settings = settings.updated({"network.name": GRASP_NETWORK})
    instance = policy if isinstance(policy, Policy) else None
    in_process.train(settings, simulated_cell(World(settings)), "ros_rl.train", policy=instance)
    return instance or loading.policy_of(settings, Checkpoint.read(Path(out).expanduser() / POLICY))


def evaluate(
    policy: Policy | AffordancePolicy | str,
    settings: AnySettings = None,
    *,
    trials: int = 100,
    out: str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Run simulated trials of a policy, as `ros-rl eval` does, and return their metrics.

    Args:
        policy: An instance of your own `Policy`, what `train` returned, or what `--policy` takes, such as `bundled`.
        settings: The task, the scene and `run.seed`: as `Settings`, by dotted name, or in a file. By default they are
            the policy object's own.
        trials: How many.
        out: A new folder in which to keep the evaluation as a run.
    """
    _check_policy(policy, Policy | AffordancePolicy | str)
    changes: dict[str, object] = {"run.trials": trials, "run.mode": "eval"}
    changes |= {"run.folder": os.fspath(out)} if out else {}
    name, instance = ({"run.policy": policy}, None) if isinstance(policy, str) else ({}, policy)
    if isinstance(instance, AffordancePolicy):
        name = {"run.policy": f"{type(instance).__module__}:{type(instance).__name__}"}
    settings = _settings(settings or getattr(instance, "settings", None), changes | name)
    if isinstance(instance, AffordancePolicy) and (trained := instance.settings.task.name) != settings.task.name:
        raise RosRlError(f"The policy was made for the task '{trained}', not '{settings.task.name}'. Set task.name.")
    cell = simulated_cell(World(settings))
    return in_process.evaluate(settings, cell, policy=instance, command="ros_rl.evaluate" if out else None)


def _check_policy(policy: object, kinds: UnionType | type) -> None:
    if not isinstance(policy, kinds):
        given = f"the class {policy.__name__}" if isinstance(policy, type) else f"a {type(policy).__name__}"
        raise RosRlError(f"The policy is {given}. Give an instance of a ros_rl.Policy, a name or a run folder.")


def _settings(settings: AnySettings, changes: Mapping[str, object]) -> Settings:
    if isinstance(settings, Settings):
        return settings.updated(changes)
    given = read_settings_file(Path(settings)) if isinstance(settings, str | os.PathLike) else settings or {}
    given = {
        name: value
        for key, each in given.items()
        for name, value in (
            [(f"{key}.{n}", v) for n, v in each.items()] if isinstance(each, Mapping) else [(key, each)]
        )
    }
    implied = {"task.name": "clear"} if (plain := Settings().updated(given)).is_bin_picking or plain.sim.scenes else {}
    if plain.task.goal:
        implied = {"task.name": ARRANGE_TASK}
    return Settings().updated({**implied, **given, **changes})


@lru_cache(maxsize=4)
def _grasp_policy(settings: Settings, weights_time_ns: int) -> GraspPolicy:
    """Load the policy once for all calls with these settings, and again if its file has changed."""
    return loading.load_grasp_policy(settings)
