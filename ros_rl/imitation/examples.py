"""Demonstrations reduced to the embeddings that matching needs, and the file that stores them."""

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
from ros_rl.imitation.embedding import ActionEmbedder, downsample_mask, sample_points_px
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.tensor_files import IMITATION_FORMAT
from ros_rl.tasks import Task, make_task

FORMAT = IMITATION_FORMAT
MAX_ACTIONS = 200
MAX_POLICIES = 8
_TENSOR_FIELDS = ("action", "scene", "offsets")  # The fields of DemonstratedAction that are also tensor names.


@dataclass(frozen=True, eq=False)
class DemonstratedAction:
    """One demonstrated grasp or place, as embeddings."""

    primitive: Primitive
    progress: float  # the task's progress before the action
    places_before: int  # in the same demonstration
    action: Array  # (policies, features): the embedding of the action itself
    scene: Array  # (policies, points, features): the embeddings of the action and its alternatives, at the same yaw
    offsets: Array  # (points, 2): rows and columns of the action grid, from the action to each point


@dataclass(frozen=True, eq=False)
class EmbeddedDemonstrations:
    """Everything that an imitation policy needs. `ros-rl imitate` writes it to a file."""

    task: str
    checkpoints: list[Checkpoint]  # the policies that made the embeddings
    actions: list[DemonstratedAction]

    @classmethod
    def of(
        cls, trials: Sequence[Sequence[Transition]], checkpoints: list[Checkpoint], settings: Settings
    ) -> "EmbeddedDemonstrations":
        """Embed the trials' grasps and places. Pushes, failures and discarded actions are left out.

        Raises:
            RosRlError: If a trial lacks a successful grasp or place, or there are too many actions or policies.
        """
        demonstrations = [[each.intent for each in trial if is_imitable(each)] for trial in trials]
        if any(
            {each.action.primitive for each in demo} != {Primitive.GRASP, Primitive.PLACE} for demo in demonstrations
        ):
            raise RosRlError("A demonstration has no grasp and place that succeeded. Choose other trials with --show.")
        action_count = sum(map(len, demonstrations))
        if action_count > MAX_ACTIONS or len(checkpoints) > MAX_POLICIES:
            raise RosRlError(
                f"There are {action_count} actions and {len(checkpoints)} policies, but the limits are {MAX_ACTIONS} "
                f"and {MAX_POLICIES}. Give fewer."
            )
        embedder, task = ActionEmbedder(checkpoints, settings), make_task(settings)
        actions = []
        for intents in demonstrations:
            for index, intent in enumerate(intents):
                places_before = sum(each.action.primitive == Primitive.PLACE for each in intents[:index])
                actions.append(_embed_action(intent, places_before, task, embedder))
        return cls(settings.task.name, checkpoints, actions)

    def to_bytes(self, command: str) -> bytes:
        """Serialise the checkpoints and half-precision embeddings as safetensors, with the command that made them."""
        tensors = {
            f"policy.{index}": np.frombuffer(checkpoint.to_bytes(), np.uint8)
            for index, checkpoint in enumerate(self.checkpoints)
        }
        for index, action in enumerate(self.actions):
            tensors |= {f"{index}.{name}": getattr(action, name).astype(np.float16) for name in _TENSOR_FIELDS}
        steps = [(action.primitive.label, action.progress, action.places_before) for action in self.actions]
        metadata = {"task": self.task, "policies": len(self.checkpoints), "examples": steps, "command": command}
        return FORMAT.to_bytes(tensors, metadata)

    @classmethod
    def read(cls, path: Path) -> "EmbeddedDemonstrations":
        """Load a file of `ros-rl imitate`. Raises RosRlError if it is of another kind, too new or damaged."""
        tensors, metadata = FORMAT.read(path)
        try:
            policies = [tensors[f"policy.{index}"].tobytes() for index in range(metadata["policies"])]
            actions = [
                DemonstratedAction(
                    Primitive[label.upper()],
                    float(progress),
                    int(places_before),
                    *(tensors[f"{index}.{name}"].astype(np.float32) for name in _TENSOR_FIELDS),
                )
                for index, (label, progress, places_before) in enumerate(metadata["examples"])
            ]
            task = metadata["task"]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise FORMAT.damaged_error(path) from None
        shapes_agree = all(
            each.scene.shape == (len(policies), len(each.offsets), each.action.shape[-1]) for each in actions
        )
        if not shapes_agree or {each.primitive for each in actions} != {Primitive.GRASP, Primitive.PLACE}:
            raise FORMAT.damaged_error(path)
        return cls(task, [Checkpoint.from_bytes(policy, f"'{path}'") for policy in policies], actions)


def is_imitable(transition: Transition) -> bool:
    """Return whether a transition is a successful grasp or place that no operator has discarded."""
    result = transition.result
    return result.score.succeeded and not result.discarded and transition.intent.action.primitive != Primitive.PUSH


def _embed_action(intent: Intent, places_before: int, task: Task, embedder: ActionEmbedder) -> DemonstratedAction:
    heightmap, action = intent.before.heightmap, intent.action
    workspace, grid = heightmap.workspace, Grid.of(heightmap, task)
    from_corner_m = action.y_m - workspace.y_min_m, action.x_m - workspace.x_min_m
    action_px = np.divide(from_corner_m, workspace.resolution_m * POOLING) - 0.5
    points_px = np.vstack([action_px, sample_points_px(downsample_mask(grid.masks[action.primitive]))])
    scene = embedder.embed(heightmap, action.primitive, points_px, action.yaw_rad)[:, :, 0]
    return DemonstratedAction(
        action.primitive, grid.reading.progress, places_before, scene[:, 0], scene, points_px - action_px
    )
