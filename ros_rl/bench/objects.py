"""The skills on unknown objects among others, from four camera poses, beside a script and an open-loop grasp."""

import math
import tempfile
from pathlib import Path

import numpy as np

from ros_rl.bench.common import TEST_SEED, TEST_TRIALS, Overrides, Report, at_least, measurement
from ros_rl.core.poses import look_at_pose
from ros_rl.core.protocols import ProgressCallback
from ros_rl.core.records import Episode
from ros_rl.core.settings import Settings
from ros_rl.skills import tasks
from ros_rl.skills.evaluation import SimulatedTrials

# Each camera's bearing from the table's centre, where 0 is opposite the arm, and its tilt from the vertical.
CAMERAS_DEG = {"opposite": (0, 35), "left": (90, 30), "beside the arm": (-120, 40), "overhead": (0, 5)}
_CAMERA_DISTANCE_M = 0.8
_BASELINES: dict[str, dict[str, Overrides]] = {
    tasks.PICK_OBJECT: {"open loop": {"skills.servo": False}},
    tasks.PUSH_OBJECT: {"script": {"skills.push_by": "script"}, "random": {"skills.push_by": "random"}},
}
# Failed pushes of the test seed and of the next one were studied, so pushing is measured on another.
_SEEDS = {tasks.PICK_OBJECT: TEST_SEED, tasks.PUSH_OBJECT: TEST_SEED + 2}
_TARGETS = {tasks.PICK_OBJECT: 0.85, tasks.PUSH_OBJECT: 0.8}
_FEW_CALLS = 6


def measure_objects(on_progress: ProgressCallback, objects: str = "generated") -> Report:
    """Run each skill and its baselines on the same trials of a set of objects."""
    checks, measurements, details = [], [], {}
    for name, baselines in _BASELINES.items():
        details[name] = figures = {
            label: run_from_all_cameras(name, {"sim.objects": objects, **overrides}, TEST_TRIALS, on_progress)
            for label, overrides in {"ours": {}, **baselines}.items()
        }
        checks.append(at_least(f"{name}: success rate", figures["ours"]["success"], _TARGETS[name]))
        measurements += [measurement(f"{name}: success rate, {each}", figures[each]["success"]) for each in baselines]
    return {"checks": checks, "measurements": measurements, "details": details}


def run_from_all_cameras(
    name: str, overrides: Overrides, trials: int, on_progress: ProgressCallback
) -> dict[str, float]:
    """Run a skill's trials, an equal part with each camera. Return success rates, and the mean steps and strokes."""
    episodes: dict[str, list[Episode]] = {}
    with tempfile.TemporaryDirectory(prefix="ros_rl-") as scratch:
        for first, (camera, angles_deg) in enumerate(CAMERAS_DEG.items()):
            pose_file = write_camera_pose(Path(scratch, f"{first}.txt"), *angles_deg)
            given = {"skills.name": name, "run.mode": "eval", "run.seed": _SEEDS[name], "camera.pose": str(pose_file)}
            simulated = SimulatedTrials(Settings().updated({**given, **overrides}))
            episodes[camera] = [simulated.run(number) for number in range(first, trials, len(CAMERAS_DEG))]
            on_progress(f"{name}, {camera}: {[int(bool(each.success)) for each in episodes[camera]]}")
    everything = [each for group in episodes.values() for each in group]
    succeeded = np.array([bool(each.success) for each in everything])
    pushes = np.array([each.terms.get("calls of push", 0) for each in everything])
    figures = {
        "success": succeeded.mean(),
        **{camera: np.mean([bool(each.success) for each in group]) for camera, group in episodes.items()},
        "false completions": np.mean([each.terms["seen achieved"] and not each.success for each in everything]),
        "unconfirmed successes": np.mean([each.success and not each.terms["seen achieved"] for each in everything]),
        "steps": np.mean([each.steps for each in everything]),
    }
    if name == tasks.PUSH_OBJECT:
        figures |= {
            "strokes": pushes.mean(),
            f"success in {_FEW_CALLS} strokes": (succeeded & (pushes <= _FEW_CALLS)).mean(),
        }
    return {key: round(float(value), 3) for key, value in figures.items()}


def write_camera_pose(path: Path, bearing_deg: float, tilt_deg: float) -> Path:
    """Write the extrinsics of a camera that looks at the default workspace's centre, and return the file's path."""
    workspace, bearing_rad, tilt_rad = Settings().workspace, math.radians(bearing_deg), math.radians(tilt_deg)
    target_m = np.array([*workspace.centre_m, workspace.z_min_m + 0.03])
    cos, sin = math.cos(bearing_rad), math.sin(bearing_rad)
    eye_m = target_m + _CAMERA_DISTANCE_M * np.array(
        [math.sin(tilt_rad) * cos, math.sin(tilt_rad) * sin, math.cos(tilt_rad)]
    )
    np.savetxt(path, look_at_pose(eye_m, target_m, np.array([-sin, cos, 0])))
    return path
