"""Anomaly detection: how often the surprise signal notices a cube that was moved, or that slipped from the gripper."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ros_rl.bench.common import TEST_SEED, VALIDATION_SEED, Overrides
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.foresight.data_collection import RandomActionPolicy
from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
from ros_rl.foresight.height_frames import frame_to_heightmap, heightmap_to_frame
from ros_rl.sim.world import World

MAX_FALSE_ALARM_RATE = 0.05  # The bundled model's threshold was set for this rate, on held-out training actions.
_ACTIONS_PER_EPISODE = 8
_MOVE_RANGE_M = (0.03, 0.1)
_SLIP_HEIGHT_RANGE_M = (0.01, 0.06)
_MIN_CLEARANCE_M = (0.04, 0.07)  # From the other cubes' centres: before a cube is moved, and after.
_MIN_CUBE_EDGE_M = 0.04
_PUSH_RADII_M = (0.02, 0.03, 0.04, 0.06, 0.08, 0.1, 0.13, 0.16)  # The baseline's fit chooses among these.
_GRASP_RADII_M = (0.02, 0.03, 0.045, 0.06)  # Likewise.


@dataclass(frozen=True, eq=False)
class SurpriseCase:
    """An action with the heightmaps around it. `kind` is "undisturbed", "moved" or "slipped"."""

    kind: str
    before: Heightmap
    action: Action
    after: Heightmap


@dataclass(frozen=True)
class FrameDifference:
    """The baseline detector, which has rules for an action's own effect where ours has a learned model.

    It ignores changes near the action, and expects a grasp to lower the surface by a cube. Elsewhere it compares the
    two heightmaps at the resolution and with the smoothing that our detector uses.

    Attributes:
        push_length_m: The length of a push.
        push_radius_m: Changes within this distance of a push's path are ignored.
        grasp_radius_m: Changes within this distance of a grasp or a place are ignored.
        threshold_m: A greater score is an alarm.
    """

    push_length_m: float
    push_radius_m: float
    grasp_radius_m: float
    threshold_m: float = 0.0

    @classmethod
    def fitted(cls, cases: Sequence[SurpriseCase], push_length_m: float) -> "FrameDifference":
        """Return the detector that catches the most disturbances in these cases, at the allowed false-alarm rate."""
        disturbed = np.array([case.kind != "undisturbed" for case in cases])
        candidates = []
        for radii_m in itertools.product(_PUSH_RADII_M, _GRASP_RADII_M):
            detector = cls(push_length_m, *radii_m)
            scores_m = np.array([detector.score_m(case) for case in cases])
            threshold_m = float(np.quantile(scores_m[~disturbed], 1 - MAX_FALSE_ALARM_RATE, method="higher"))
            detections = int((scores_m[disturbed] > threshold_m).sum())
            candidates.append((detections, replace(detector, threshold_m=threshold_m)))
        return max(candidates, key=lambda candidate: candidate[0])[1]

    def score_m(self, case: SurpriseCase) -> float:
        """Return the largest difference in height that the action does not explain."""
        action = case.action
        before, after = (
            frame_to_heightmap(heightmap_to_frame(each), each.workspace) for each in (case.before, case.after)
        )
        pushed = action.primitive == Primitive.PUSH
        direction = np.array([math.cos(action.yaw_rad), math.sin(action.yaw_rad)])
        offsets_m = before.workspace.centres_m() - (action.x_m, action.y_m)
        along_m = (offsets_m @ direction).clip(0, self.push_length_m if pushed else 0)
        distances_m = np.linalg.norm(offsets_m - along_m[..., None] * direction, axis=2)
        away = distances_m > (self.push_radius_m if pushed else self.grasp_radius_m)
        change_m = np.nan_to_num(after.height_m - before.height_m) * away
        score_m = float(np.abs(cv2.blur(change_m, (3, 3), borderType=cv2.BORDER_CONSTANT)).max())
        if action.primitive != Primitive.GRASP:
            return score_m
        lowered_m = case.before.surface_z_m(action.x_m, action.y_m) - case.after.surface_z_m(action.x_m, action.y_m)
        return max(score_m, _MIN_CUBE_EDGE_M - lowered_m)


def measure_surprise(overrides: Overrides, count: int) -> dict[str, dict[str, float]]:
    """Return the detection and false-alarm rates of our detector and of frame difference, on the same test cases.

    There are `count` moved cubes, `count` slips and twice as many undisturbed actions, failed ones included. Nothing is
    fitted on them: ours uses the threshold in its model file, and the baseline is fitted on as many validation cases.
    """
    test = Settings().updated({**overrides, "run.seed": TEST_SEED, "run.mode": "eval"})
    validation = test.updated({"run.seed": VALIDATION_SEED})
    baseline = FrameDifference.fitted(list(_cases(validation, count)), test.primitives.push_length_m)
    predictor = ActionOutcomePredictor(test)
    our_alarms, baseline_alarms = [], []
    for case in _cases(test, count):
        expected = predictor.expected(case.before, case.action)
        our_alarms.append((case.kind, predictor.surprise(expected, case.before, case.action, case.after).alarm))
        baseline_alarms.append((case.kind, baseline.score_m(case) > baseline.threshold_m))
    return {
        "ours": _alarm_rates(our_alarms),
        "frame difference": _alarm_rates(baseline_alarms),
        "frame difference, as fitted": {name: round(value, 4) for name, value in vars(baseline).items()},
    }


def _alarm_rates(alarms: Sequence[tuple[str, bool]]) -> dict[str, float]:
    def rate(kinds: Iterable[str]) -> float:
        return round(float(np.mean([alarm for kind, alarm in alarms if kind in kinds])), 3)

    return {
        "detected": rate({"moved", "slipped"}),
        "moved": rate({"moved"}),
        "slipped": rate({"slipped"}),
        "false alarms": rate({"undisturbed"}),
    }


def _cases(settings: Settings, count: int) -> Iterator[SurpriseCase]:
    collector = RandomActionPolicy(settings)
    remaining = {"undisturbed": 2 * count, "moved": count, "slipped": count}
    world, episode = collector.world, 0
    while any(remaining.values()):
        observation = collector.begin(episode)
        episode += 1
        for _ in range(_ACTIONS_PER_EPISODE):
            try_slip = remaining["slipped"] > 0 and (not remaining["undisturbed"] or collector.rng.random() < 0.3)
            push_probability = 0.0 if try_slip else 0.5
            if not (action := collector.choose(observation, push_probability)):
                continue
            with _inject_slip(world, collector.rng, try_slip and action.primitive == Primitive.GRASP) as slipped:
                after: Observation | None = collector.act(observation, action)
            if not after:
                continue
            outcomes = {"slipped" if slipped else "undisturbed": after.heightmap}
            try_move = remaining["moved"] and not slipped and collector.rng.random() < 0.6
            if try_move and _move_a_cube(world, collector.rng):
                after = Observation(collector.cell.observe(), after.holding)
                outcomes["moved"] = after.heightmap
            for kind, heightmap in outcomes.items():
                if remaining[kind]:
                    remaining[kind] -= 1
                    yield SurpriseCase(kind, observation.heightmap, action, heightmap)
            observation = after


@contextmanager
def _inject_slip(world: World, rng: np.random.Generator, enabled: bool) -> Iterator[list[bool]]:
    """Open the gripper once a cube has risen by 1 to 6 cm. The list that it yields is then no longer empty."""
    slipped: list[bool] = []
    release_z_m = world.block_positions_m[:, 2] + rng.uniform(*_SLIP_HEIGHT_RANGE_M)

    def release_if_risen() -> None:
        if enabled and not slipped and (world.block_positions_m[:, 2] > release_z_m).any():
            world.command_gripper(world.settings.gripper.open_gap_m)
            slipped.append(True)

    world.after_advance.append(release_if_risen)
    yield slipped
    world.after_advance.remove(release_if_risen)


def _move_a_cube(world: World, rng: np.random.Generator) -> bool:
    """Move a cube that stands alone on the table by 3 to 10 cm, to a free spot. Return whether there was one."""
    positions_m, workspace = world.block_positions_m, world.settings.workspace
    for cube in rng.permutation(np.repeat(np.arange(len(positions_m)), 5)):
        angle_rad = rng.uniform(0, math.tau)
        others_m = np.delete(positions_m[:, :2], cube, 0)
        direction = [math.cos(angle_rad), math.sin(angle_rad)]
        ends_m = positions_m[cube, :2] + np.outer([0, rng.uniform(*_MOVE_RANGE_M)], direction)
        clearances_m = np.linalg.norm(ends_m[:, None] - others_m, axis=2).min(1, initial=1.0)
        inside = min(workspace.margin_m(*end_m) for end_m in ends_m) > 0.03
        on_table = positions_m[cube, 2] < workspace.z_min_m + 0.03
        if inside and on_table and (clearances_m > _MIN_CLEARANCE_M).all():
            world.teleport_block(int(cube), [*ends_m[1], positions_m[cube, 2]])
            world.advance(0.1)
            return True
    return False
