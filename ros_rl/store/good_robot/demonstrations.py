"""The demonstration folders of Good Robot: for each, a table of grasps and places, and a heightmap before each."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Result, Trial
from ros_rl.core.settings import Settings
from ros_rl.store.good_robot.folder import UpstreamFolder
from ros_rl.tasks import make_task

_TABLE = re.compile(r"executed-actions-(\d{1,9})\.log\.txt")
_MOMENTS = ("grasp", "place", "end")  # a grasp and its place are saved under one number
_REACH_M = 0.03  # How far beside or below a surface the fingertips may be.
_ABOVE_M = 0.15  # And how far above it, with a held object under them.
_THINNEST_M = 0.005


class UpstreamDemonstrations(UpstreamFolder):
    @staticmethod
    def are_in(folder: Path) -> bool:
        tables = folder if folder.name == "transitions" else folder / "transitions"
        return any(_TABLE.fullmatch(path.name) for path in tables.glob("executed-actions-*"))

    def entries(self, settings: Settings) -> Iterator[Intent | Result | Trial]:
        """Each is the trial with its own number. Only moves that worked were logged, so all count as successes."""
        task, sequence, count = make_task(settings), 0, 0
        tables = {int(m[1]): path for path in self._folder.glob("transitions/*") if (m := _TABLE.fullmatch(path.name))}
        for number, table in sorted(tables.items()):
            try:
                actions, seen = self._demonstration(number, table)
            except RosRlError as error:
                self.problems.append(f"Demonstration {number} is left out. {error}")
                continue
            task.begin(seen[0].heightmap)
            for action, before, after in zip(actions, seen, seen[1:], strict=False):
                outcome = Outcome(after.holding, after.holding)
                score = replace(task.score(before.heightmap, action, outcome, after.heightmap), setback=False)
                reward = task.reward_for_success(action.primitive, score)
                yield Intent(sequence, number, before, action)
                yield Result(sequence, outcome, after, replace(score, reward=reward, succeeded=True, changed=True))
                sequence += 1
            count += 1
            yield Trial(number, len(actions), "finished", task.verdict(seen[-1].heightmap))
        if not count:
            raise RosRlError(f"'{self._folder}' holds no whole demonstration. {' '.join(self.problems[-5:])}")

    def _demonstration(self, number: int, table: Path) -> tuple[list[Action], list[Observation]]:
        rows, name = self._numbers(table), re.compile(rf"((\d+)\.({'|'.join(_MOMENTS)})\.{number})\.depth\.png")
        files = filter(None, (name.fullmatch(path.name) for path in self._folder.glob("data/depth-heightmaps/*")))
        stems = [each[1] for each in sorted(files, key=lambda each: (int(each[2]), _MOMENTS.index(each[3])))]
        heightmaps = [heightmap for stem in stems if (heightmap := self._heightmap(stem))]
        if not rows or len(heightmaps) != len(rows) + 1 or len(stems) != len(heightmaps):
            raise RosRlError(
                f"It has {len(rows)} actions, and {len(heightmaps)} whole heightmaps where it needs one more."
            )
        actions = []
        for at, row in enumerate(rows):
            primitive = Primitive.PLACE if at % 2 else Primitive.GRASP
            sound = len(row) == 5 and all(map(math.isfinite, row)) and row[4] == primitive
            if not sound or self.workspace.margin_m(*row[:2]) < 0:
                raise RosRlError(
                    f"Row {at + 1} of {table.name} is not x, y, z, an angle and {primitive:d} for a {primitive.label} "
                    "in the workspace. Correct it, or info/heightmap-boundaries.txt."
                )
            if fault := _misfit(primitive, row[:3], heightmaps[at]):
                raise RosRlError(
                    f"Row {at + 1} of {table.name} is a {primitive.label} {fault}, so it is probably in another frame "
                    "than the heightmaps. Correct it, or info/heightmap-boundaries.txt."
                )
            actions.append(Action(primitive, row[0], row[1], heightmaps[at].surface_z_m(*row[:2]), row[3]))
        return actions, [Observation(heightmap, at % 2 == 1) for at, heightmap in enumerate(heightmaps)]


def _misfit(primitive: Primitive, point_m: list[float], heightmap: Heightmap) -> str:
    """Return how a demonstrated action contradicts the heightmap before it; empty if it does not."""
    (x_m, y_m, z_m), workspace = point_m, heightmap.workspace
    (row, column), reach = workspace.pixel_at(x_m, y_m), workspace.cells(_REACH_M)
    top_m = heightmap.surface_m[
        max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1
    ].max()
    if not workspace.z_min_m - _REACH_M <= z_m <= min(workspace.z_max_m, workspace.z_min_m + top_m + _ABOVE_M):
        return f"at z = {z_m:.2f} m, where the surface is at {workspace.z_min_m + top_m:.2f} m"
    if primitive == Primitive.GRASP and top_m < _THINNEST_M:
        return f"at ({x_m:.3f}, {y_m:.3f}) m, where the table is bare"
    return ""
