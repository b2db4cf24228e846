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
from ros_rl.store.good_robot.folder import GoodRobotFolder
from ros_rl.tasks import make_task

_ACTIONS_FILE = re.compile(r"executed-actions-(\d{1,9})\.log\.txt")
_PHASES = ("grasp", "place", "end")  # In heightmap file names. A grasp and its place share one number.
_TOLERANCE_M = 0.03  # How far beside or below a surface the fingertips may be.
_MAX_ABOVE_M = 0.15  # How far above a surface they may be, with a held object under them.
_MIN_OBJECT_HEIGHT_M = 0.005  # A grasp needs something at least this high nearby.


class GoodRobotDemonstrations(GoodRobotFolder):
    """A folder of Good Robot's demonstrations, each an alternating sequence of grasps and places."""

    @staticmethod
    def is_demonstration_folder(folder: Path) -> bool:
        """Return whether the folder holds demonstrations, as opposed to a training log."""
        tables = folder if folder.name == "transitions" else folder / "transitions"
        return any(_ACTIONS_FILE.fullmatch(path.name) for path in tables.glob("executed-actions-*"))

    def entries(self, settings: Settings) -> Iterator[Intent | Result | Trial]:
        """Yield the log entries of each demonstration, as the trial with that demonstration's number.

        Upstream logged only moves that worked, so every action counts as a success. A faulty demonstration is skipped
        and noted in `problems`; if none is left, RosRlError is raised.
        """
        task = make_task(settings)
        sequence = count = 0
        paths = self._folder.glob("transitions/*")
        tables = {int(match[1]): path for path in paths if (match := _ACTIONS_FILE.fullmatch(path.name))}
        for number, table in sorted(tables.items()):
            try:
                actions, observations = self._read_demonstration(number, table)
            except RosRlError as error:
                self.problems.append(f"Demonstration {number} is left out. {error}")
                continue
            task.begin(observations[0].heightmap)
            for action, before, after in zip(actions, observations, observations[1:], strict=False):
                outcome = Outcome(after.holding, after.holding)
                score = replace(task.score(before.heightmap, action, outcome, after.heightmap), setback=False)
                reward = task.reward_for_success(action.primitive, score)
                yield Intent(sequence, number, before, action)
                yield Result(sequence, outcome, after, replace(score, reward=reward, succeeded=True, changed=True))
                sequence += 1
            count += 1
            yield Trial(number, len(actions), "finished", task.verdict(observations[-1].heightmap))
        if not count:
            raise RosRlError(f"'{self._folder}' holds no whole demonstration. {' '.join(self.problems[-5:])}")

    def _read_demonstration(self, number: int, table: Path) -> tuple[list[Action], list[Observation]]:
        rows = self._read_number_rows(table)
        name = re.compile(rf"((\d+)\.({'|'.join(_PHASES)})\.{number})\.depth\.png")
        files = filter(None, (name.fullmatch(path.name) for path in self._folder.glob("data/depth-heightmaps/*")))
        stems = [each[1] for each in sorted(files, key=lambda each: (int(each[2]), _PHASES.index(each[3])))]
        heightmaps = [heightmap for stem in stems if (heightmap := self._read_heightmap(stem))]
        if not rows or len(heightmaps) != len(rows) + 1 or len(stems) != len(heightmaps):
            raise RosRlError(
                f"It has {len(rows)} actions, and {len(heightmaps)} whole heightmaps where it needs one more."
            )
        actions = []
        for index, row in enumerate(rows):
            primitive = Primitive.PLACE if index % 2 else Primitive.GRASP
            well_formed = len(row) == 5 and all(map(math.isfinite, row)) and row[4] == primitive
            if not well_formed or self.workspace.margin_m(*row[:2]) < 0:
                raise RosRlError(
                    f"Row {index + 1} of {table.name} is not x, y, z, an angle and {primitive:d} for a "
                    f"{primitive.label} in the workspace. Correct it, or info/heightmap-boundaries.txt."
                )
            if contradiction := _contradiction(primitive, row[:3], heightmaps[index]):
                raise RosRlError(
                    f"Row {index + 1} of {table.name} is a {primitive.label} {contradiction}, so it is probably in "
                    "another frame than the heightmaps. Correct it, or info/heightmap-boundaries.txt."
                )
            actions.append(Action(primitive, row[0], row[1], heightmaps[index].surface_z_m(*row[:2]), row[3]))
        return actions, [Observation(heightmap, index % 2 == 1) for index, heightmap in enumerate(heightmaps)]


def _contradiction(primitive: Primitive, point_m: list[float], heightmap: Heightmap) -> str:
    """Return how a demonstrated action contradicts the heightmap before it; empty if it does not."""
    x_m, y_m, z_m = point_m
    workspace = heightmap.workspace
    row, column = workspace.pixel_at(x_m, y_m)
    radius_px = workspace.to_pixels(_TOLERANCE_M)
    top_m = heightmap.surface_m[
        max(row - radius_px, 0) : row + radius_px + 1, max(column - radius_px, 0) : column + radius_px + 1
    ].max()
    max_z_m = min(workspace.z_max_m, workspace.z_min_m + top_m + _MAX_ABOVE_M)
    if not workspace.z_min_m - _TOLERANCE_M <= z_m <= max_z_m:
        return f"at z = {z_m:.2f} m, where the surface is at {workspace.z_min_m + top_m:.2f} m"
    if primitive == Primitive.GRASP and top_m < _MIN_OBJECT_HEIGHT_M:
        return f"at ({x_m:.3f}, {y_m:.3f}) m, where the table is bare"
    return ""
