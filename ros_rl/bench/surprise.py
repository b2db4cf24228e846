"""How often the surprise signal catches a cube that was moved, or that slipped out of the jaws."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ros_rl.bench.skills import SEED, Changes
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.foresight.data_collection import RandomActionPolicy
from ros_rl.foresight.dynamics.primitives import ActionOutcomePredictor
from ros_rl.foresight.height_frames import frame_of, heightmap_of
from ros_rl.sim.world import World

_ACTIONS, _FALSE_ALARMS, _MOVED_M, _SLIP_M, _ROOM_M = 8, 0.05, (0.03, 0.1), (0.01, 0.06), 0.07


def measure_surprise(changes: Changes, count: int) -> dict[str, Any]:
    """Of that many moves and slips, and twice as many undisturbed actions, failed ones included.

    Each method's threshold is that which gives it 5 % of false alarms in these.
    """
    settings = Settings().updated({**changes, "run.seed": SEED, "run.mode": "eval"})
    previewer, scores, alarms = (
        ActionOutcomePredictor(settings),
        dict[str, list[tuple[float, float]]](),
        dict[str, list[bool]](),
    )
    for kind, before, action, after in _cases(RandomActionPolicy(settings), count):
        ours = previewer.surprise(previewer.expected(before, action), before, action, after)
        plain = previewer.surprise(heightmap_of(frame_of(before), before.workspace), before, action, after)
        scores.setdefault(kind, []).append((ours.error_m, plain.error_m))
        alarms.setdefault(kind, []).append(ours.alarm)
    thresholds_m = np.quantile(scores.pop("undisturbed"), 1 - _FALSE_ALARMS, axis=0, method="higher")
    scores["caught"] = [each for kind in scores.values() for each in kind]
    shares = {kind: (np.array(each) > thresholds_m).mean(0).round(3).tolist() for kind, each in scores.items()}
    return {
        "ours": {kind: share[0] for kind, share in shares.items()},
        "frame difference": {kind: share[1] for kind, share in shares.items()},
        "alarms at the model's own threshold": {kind: round(float(np.mean(each)), 3) for kind, each in alarms.items()},
    }


def _cases(dabbler: RandomActionPolicy, count: int) -> Iterator[tuple[str, Heightmap, Action, Heightmap]]:
    left, world, episode = {"undisturbed": 2 * count, "moved": count, "slipped": count}, dabbler.world, 0
    while any(left.values()):
        observation, episode = dabbler.begin(episode), episode + 1
        for _ in range(_ACTIONS):
            slips = left["slipped"] > 0 and (not left["undisturbed"] or dabbler.rng.random() < 0.3)
            if not (action := dabbler.choose(observation, 0.0 if slips else 0.5)):
                continue
            with _slipping(world, dabbler.rng, slips and action.primitive == Primitive.GRASP) as slipped:
                after: Observation | None = dabbler.act(observation, action)
            if not after:
                continue
            cases = {"slipped" if slipped else "undisturbed": after.heightmap}
            if left["moved"] and not slipped and dabbler.rng.random() < 0.6 and _move_a_cube(world, dabbler.rng):
                cases["moved"] = (after := Observation(dabbler.cell.observe(), after.holding)).heightmap
            for kind, table in cases.items():
                if left[kind]:
                    left[kind] -= 1
                    yield kind, observation.heightmap, action, table
            observation = after


@contextmanager
def _slipping(world: World, rng: np.random.Generator, wanted: bool) -> Iterator[list[bool]]:
    """The jaws give way once the cube has risen by 1 to 6 cm."""
    happened, over_m = list[bool](), world.block_positions_m[:, 2] + rng.uniform(*_SLIP_M)

    def watch() -> None:
        if wanted and not happened and (world.block_positions_m[:, 2] > over_m).any():
            world.command_gripper(world.settings.gripper.open_gap_m)
            happened.append(True)

    world.watchers.append(watch)
    yield happened
    world.watchers.remove(watch)


def _move_a_cube(world: World, rng: np.random.Generator) -> bool:
    """One that stands by itself on the table, by 3 to 10 cm to a free spot."""
    places_m, workspace = world.block_positions_m, world.settings.workspace
    for cube in rng.permutation(np.repeat(np.arange(len(places_m)), 5)):
        angle, others_m = rng.uniform(0, math.tau), np.delete(places_m[:, :2], cube, 0)
        spots_m = places_m[cube, :2] + np.outer([0, rng.uniform(*_MOVED_M)], [math.cos(angle), math.sin(angle)])
        room_m = np.linalg.norm(spots_m[:, None] - others_m, axis=2).min(1, initial=1.0)
        inside = min(workspace.margin_m(*each) for each in spots_m) > 0.03
        if inside and places_m[cube, 2] < workspace.z_min_m + 0.03 and (room_m > (0.04, _ROOM_M)).all():
            world.put(int(cube), [*spots_m[1], places_m[cube, 2]])
            world.advance(0.1)
            return True
    return False
