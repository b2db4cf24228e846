"""Demonstrations, cut down to the embeddings that matching needs, and the file that holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ros_rl.affordance.grid import POOLING, Grid
from ros_rl.core.actions import Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.records import Intent, Transition
from ros_rl.core.settings import Settings
from ros_rl.imitation.embedding import Embedders, lattice, points_of
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.tensor_files import IMITATION_FORMAT
from ros_rl.tasks import Task, make_task

FORMAT = IMITATION_FORMAT
MAX_ACTIONS, MAX_POLICIES = 200, 8
_ARRAYS = ("action", "scene", "offsets")


@dataclass(frozen=True, eq=False)
class Example:
    """One grasp or place that was shown."""

    primitive: Primitive
    progress: float  # before it, as the task reads the table
    move: int  # how many places of its demonstration came before it
    action: Array  # (policies, units)
    scene: Array  # (policies, points, units): where else it could have been, at the same yaw
    offsets: Array  # (points, 2): from the action to each point, in grid cells


@dataclass(frozen=True, eq=False)
class Examples:
    task: str
    checkpoints: list[Checkpoint]  # whose embeddings these are
    all: list[Example]

    @classmethod
    def of(
        cls, trials: Sequence[Sequence[Transition]], checkpoints: list[Checkpoint], settings: Settings
    ) -> "Examples":
        """Pushes, and whatever failed or was discarded, are left out."""
        shown = [[each.intent for each in trial if is_exemplary(each)] for trial in trials]
        if not all({each.action.primitive for each in trial} == {Primitive.GRASP, Primitive.PLACE} for trial in shown):
            raise RosRlError("A demonstration has no grasp and place that succeeded. Choose other trials with --show.")
        if sum(map(len, shown)) > MAX_ACTIONS or len(checkpoints) > MAX_POLICIES:
            raise RosRlError(f"The limits are {MAX_ACTIONS} actions and {MAX_POLICIES} policies. Give fewer.")
        embedders, task, examples = Embedders(checkpoints, settings), make_task(settings), []
        for trial in shown:
            for at, intent in enumerate(trial):
                move = sum(each.action.primitive == Primitive.PLACE for each in trial[:at])
                examples.append(_example(intent, move, task, embedders))
        return cls(settings.task.name, checkpoints, examples)

    def to_bytes(self, command: str) -> bytes:
        tensors = {f"policy.{at}": np.frombuffer(each.to_bytes(), np.uint8) for at, each in enumerate(self.checkpoints)}
        for at, example in enumerate(self.all):
            tensors |= {f"{at}.{name}": getattr(example, name).astype(np.float16) for name in _ARRAYS}
        steps = [(each.primitive.label, each.progress, each.move) for each in self.all]
        facts = {"task": self.task, "policies": len(self.checkpoints), "examples": steps, "command": command}
        return FORMAT.to_bytes(tensors, facts)

    @classmethod
    def read(cls, path: Path) -> "Examples":
        tensors, facts = FORMAT.read(path)
        try:
            policies = [tensors[f"policy.{at}"].tobytes() for at in range(facts["policies"])]
            examples = [
                Example(
                    Primitive[label.upper()],
                    float(progress),
                    int(move),
                    *(tensors[f"{at}.{name}"].astype(np.float32) for name in _ARRAYS),
                )
                for at, (label, progress, move) in enumerate(facts["examples"])
            ]
            task = facts["task"]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise FORMAT.damaged(path) from None
        whole = all(each.scene.shape == (len(policies), len(each.offsets), each.action.shape[-1]) for each in examples)
        if not whole or {each.primitive for each in examples} != {Primitive.GRASP, Primitive.PLACE}:
            raise FORMAT.damaged(path)
        return cls(task, [Checkpoint.from_bytes(each, f"'{path}'") for each in policies], examples)


def is_exemplary(transition: Transition) -> bool:
    result = transition.result
    return result.score.succeeded and not result.discarded and transition.intent.action.primitive != Primitive.PUSH


def _example(intent: Intent, move: int, task: Task, embedders: Embedders) -> Example:
    heightmap, action = intent.before.heightmap, intent.action
    workspace, grid = heightmap.workspace, Grid.of(heightmap, task)
    corner_m = action.y_m - workspace.y_min_m, action.x_m - workspace.x_min_m
    at = np.divide(corner_m, workspace.resolution_m * POOLING) - 0.5
    points = np.vstack([at, points_of(lattice(grid.masks[action.primitive]))])
    scene = embedders.embed(heightmap, action.primitive, points, action.yaw_rad)[:, :, 0]
    return Example(action.primitive, grid.reading.progress, move, scene[:, 0], scene, points - at)
