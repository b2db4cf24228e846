"""Acting where the live embeddings match a demonstration's. Nothing is learned."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ros_rl.affordance.grid import ROTATIONS, Grid
from ros_rl.affordance.policy import AffordancePolicy, Decision
from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.imitation.embedding import STRIDE, Embedders, lattice, points_of
from ros_rl.imitation.examples import Example, Examples

_CANDIDATES, _APART_BLOCKS = 3, 3
_NEAR_CELLS = 3.0  # a way back that ends this near the demonstrated action has found it
_SHARPNESS = 0.1


@dataclass(frozen=True, eq=False)
class Match:
    distances: Array  # (points, rotations), from the example's action
    best: tuple[int, int]
    cycle_cells: float

    @property
    def distance(self) -> float:
        return float(self.distances[self.best])


class ImitationPolicy(AffordancePolicy):
    """It takes the examples at the task's present progress; or for a task that has none, at its own count of moves."""

    def __init__(self, settings: Settings, examples: Examples) -> None:
        if examples.task != settings.task.name:
            raise RosRlError(f"The demonstrations are of the task '{examples.task}', not '{settings.task.name}'.")
        for checkpoint in examples.checkpoints:
            checkpoint.check_fits(checkpoint.task, settings.workspace.resolution_m)
        super().__init__(settings.updated({"task.pushes": False}), self._values)
        self._examples, self._embedders = examples.all, Embedders(examples.checkpoints, settings)
        self._counts = len({each.progress for each in examples.all}) == 1
        self._held: dict[int, bool] = {}  # by step

    def decide(
        self,
        observation: Observation,
        explore: bool = False,
        within: Array | None = None,
    ) -> Decision:
        self._note(observation)
        if self._counts and self._moves > max(each.move for each in self._examples):
            return Decision(None, self._grid(observation), self._q_function)
        return super().decide(observation, False, within)

    def in_hindsight(self, observation: Observation, action: Action) -> Decision:
        self._note(observation)
        return super().in_hindsight(observation, action)

    def _note(self, observation: Observation) -> None:
        step = observation.step
        self._held = {at: held for at, held in self._held.items() if at < step} | {step: observation.holding}

    @property
    def _moves(self) -> int:
        return sum(held and not self._held.get(step + 1, True) for step, held in self._held.items())

    def _values(self, grid: Grid, wanted: Array) -> Array:
        """Near 1 at the chosen match, and less the worse a cell and rotation matches."""
        values = np.zeros((len(Primitive), ROTATIONS, *wanted.shape[1:]), np.float32)
        for primitive in (each for each in (Primitive.GRASP, Primitive.PLACE) if wanted[each].any()):
            blocks = lattice(cv2.dilate(wanted[primitive].astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
            points, allowed = points_of(blocks), lattice(wanted[primitive])[blocks]
            live = self._embedders.embed(grid.heightmap, primitive, points)
            matches = [each for example in self._due(grid, primitive) for each in match(example, live, points, allowed)]
            by_cycle = self._settings.imitation.match == "cycle"
            best = min(matches, key=lambda each: (by_cycle * max(each.cycle_cells, _NEAR_CELLS), each.distance))
            layers = np.zeros((live.shape[2], *blocks.shape), np.float32)
            layers[:, blocks] = _scores(best, points).T
            for rotation, layer in enumerate(layers):
                fine = cv2.resize(layer, None, fx=STRIDE, fy=STRIDE)
                values[primitive, rotation :: len(layers)] = fine[: wanted.shape[1], : wanted.shape[2]]
        return values

    def _due(self, grid: Grid, primitive: Primitive) -> list[Example]:
        def lag(example: Example) -> float:
            return abs(example.move - self._moves if self._counts else example.progress - grid.reading.progress)

        examples = [each for each in self._examples if each.primitive == primitive]
        return [each for each in examples if lag(each) == min(map(lag, examples))]


def load_imitation_policy(settings: Settings, path: Path) -> ImitationPolicy:
    """Return the policy of a file of `ros-rl imitate`."""
    return ImitationPolicy(settings, Examples.read(path))


def match(example: Example, live: Array, points: Array, allowed: Array) -> list[Match]:
    """The nearest few places. Each is matched back into the demonstration, where it should find the action."""
    weights = _weights(example.scene)
    scaled = live * weights[:, None, None]
    distances = np.square(scaled - (example.action * weights)[:, None, None]).sum(axis=(0, 3))
    scene, free, matches = example.scene * weights[:, None], allowed.copy(), list[Match]()
    while free.any() and len(matches) < _CANDIDATES:
        point, rotation = divmod(int(np.where(free[:, None], distances, np.inf).argmin()), distances.shape[1])
        back = np.square(scene - scaled[:, point, rotation][:, None]).sum(axis=(0, 2)).argmin()
        matches.append(Match(distances, (point, rotation), float(np.hypot(*example.offsets[back]))))
        free &= np.hypot(*(points - points[point]).T) > _APART_BLOCKS * STRIDE
    return matches


def _weights(scene: Array) -> Array:
    """(policies, units), such that two of the demonstration's points are at a squared distance of about 2."""
    variances = scene.var(axis=1)
    weights = 1 / np.sqrt(variances + variances.mean(axis=1, keepdims=True) + 1e-9)  # a nearly dead unit stays quiet
    return np.asarray(weights / np.sqrt((variances * weights**2).sum() + 1e-9))


def _scores(best: Match, points: Array) -> Array:
    """Places that matched better, but did not lead back, count for less."""
    elsewhere = np.hypot(*(points - points[best.best[0]]).T) > _APART_BLOCKS * STRIDE
    excess = np.maximum(best.distances - best.distance, 0)
    return np.asarray(np.exp(-excess / (_SHARPNESS + best.distance)) * (1 - 0.5 * elsewhere[:, None]))
