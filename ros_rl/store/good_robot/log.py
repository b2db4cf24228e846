"""The training and test logs of Good Robot and VPG."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_text
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Result, Score, Trial, Verdict
from ros_rl.store.good_robot.folder import GoodRobotFolder

_ROTATIONS = 16  # Upstream's rotation indices in a full turn.
_STACK_HEIGHT_TOLERANCE = 0.5  # In blocks. A real robot logs the stack's height as a noisy float.
_TASK_FLAGS = {"check_row": "row", "place": "stack"}  # Upstream's command-line flags, and the tasks they imply.


class GoodRobotLog(GoodRobotFolder):
    """The log folder of one upstream run.

    Upstream logs one more action than outcomes, leaves the last trial unfinished, and may omit any file but those of
    the actions and the rewards.

    Attributes:
        task: The task's name, inferred from upstream's flags and actions. It may be set before `entries` is called.
        count: The number of actions that have an outcome.
        actions_with_heightmaps: How many of the actions yielded so far have a heightmap before and after.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._actions = self._read_table("executed-action", 4)  # The primitive, the rotation, the row and the column.
        self._rewards = self._read_column("reward-value")
        if not len(self._actions) or not len(self._rewards):
            raise RosRlError(
                f"'{folder}' is no log of Good Robot or VPG: it lacks transitions/executed-action.log.txt or "
                "reward-value.log.txt, or they are empty. Name the folder of one run."
            )
        self.count = min(len(self._actions), len(self._rewards))
        names = "grasp-success", "partial-stack-success", "change-detected", "stack-height", "predicted-value"
        self._columns = {name: self._read_column(name) for name in names}
        self._trial_ends = sorted({int(end) for end in self._read_column("clearance") if 1 <= end <= self.count})
        self._flags = self._read_flags()
        places = (self._actions[:, 0] == Primitive.PLACE).any()
        inferred_task = next(
            (task for flag, task in _TASK_FLAGS.items() if self._flags.get(flag)), "stack" if places else "clear"
        )
        self.task = str(self._flags.get("task_type") or inferred_task).replace("vertical_square", "square")
        self._reactive = self._flags.get("method") == "reactive" or any(self._folder.glob("models/*reactive*"))
        self.actions_with_heightmaps = 0

    def entries(self, blocks: int) -> Iterator[Intent | Result | Trial]:
        """Yield the log as ros_rl's entries. Progress is the logged stack height over `blocks`, the goal's height."""
        start = 0
        for trial, end in enumerate([*self._trial_ends, self.count]):
            results: list[Result] = []
            for number in range(start, end):
                intent, result = self._transition(
                    number, trial, results[-1] if results else None, number == end - 1, blocks
                )
                results.append(result)
                yield from (intent, result)
            if trial < len(self._trial_ends):
                last = results[-1].score
                lifted = sum(each.outcome.grasped for each in results) if self.task == "clear" else 0
                ending = "finished" if last.finished else "setback" if last.setback else "stalled"
                yield Trial(trial, end - start, ending, Verdict(last.finished, lifted))
            start = end

    def _transition(
        self, number: int, trial: int, last: Result | None, ends_trial: bool, blocks: int
    ) -> tuple[Intent, Result]:
        def logged(name: str, default: float) -> float:
            values = self._columns[name]
            return float(values[number]) if number < len(values) and math.isfinite(values[number]) else default

        primitive_id, rotation, row, column = self._actions[number]
        rows, columns = self.workspace.shape
        if primitive_id not in list(Primitive) or not (
            0 <= row < rows and 0 <= column < columns and abs(rotation) <= 360
        ):
            raise RosRlError(
                f"Row {number + 1} of executed-action.log.txt in '{self._folder}' is no action in its "
                f"{columns} x {rows} pixels. Correct it, or info/heightmap-boundaries.txt."
            )
        if np.isinf(self._rewards[number]):
            raise RosRlError(f"Row {number + 1} of reward-value.log.txt in '{self._folder}' is infinite. Correct it.")
        primitive, reward = Primitive(int(primitive_id)), float(np.nan_to_num(self._rewards[number]))
        if self._reactive:  # VPG's reactive method logs a class label instead, and 0 is success.
            reward = float(reward == 0) * (0.5 if primitive == Primitive.PUSH else 1.0)
        grasped = primitive == Primitive.GRASP and bool(logged("grasp-success", reward >= 0.5))
        changed = bool(logged("change-detected", reward > 0)) or grasped
        placed = bool(logged("partial-stack-success", reward > 0))
        progress = 0.0 if self.task == "clear" else min(max(logged("stack-height", 0.0) / blocks, 0.0), 1.0)
        setback = bool(last and progress < last.score.progress - _STACK_HEIGHT_TOLERANCE / blocks)
        built = progress > 1 - _STACK_HEIGHT_TOLERANCE / blocks
        finished = ends_trial and number + 1 in self._trial_ends and (grasped if self.task == "clear" else built)
        worked = {Primitive.PUSH: changed and reward > 0, Primitive.GRASP: grasped, Primitive.PLACE: placed}
        succeeded = worked[primitive] and not setback

        before = self._read_heightmap(f"{number:06d}.0")
        after = self._read_heightmap(f"{number:06d}.2") or self._read_heightmap(f"{number + 1:06d}.{int(ends_trial)}")
        if before and not after and (finished or not changed):  # No value is bootstrapped from `after` then.
            after = before
        self.actions_with_heightmaps += bool(before and after)
        shape = self.workspace.shape
        blank = Heightmap(self.workspace, np.full(shape, np.nan, np.float32), np.zeros((*shape, 3), np.uint8))
        x_m = self.workspace.x_min_m + self.workspace.resolution_m * (column + 0.5)
        y_m = self.workspace.y_min_m + self.workspace.resolution_m * (row + 0.5)
        z_m = before.surface_z_m(x_m, y_m) if before else self.workspace.z_min_m
        yaw_rad = float(rotation) * math.tau / _ROTATIONS
        action = Action(primitive, float(x_m), float(y_m), z_m, yaw_rad, logged("predicted-value", 0.0))
        holding = grasped and self.task != "clear"
        intent = Intent(number, trial, Observation(before or blank, primitive == Primitive.PLACE), action)
        score = Score(reward, progress, succeeded, changed, setback, finished)
        return intent, Result(number, Outcome(grasped, holding), Observation(after or blank, holding), score)

    def _read_flags(self) -> dict[str, object]:
        if (path := self._folder / "commandline_args.json").exists():
            with suppress(RosRlError, RecursionError, TypeError, ValueError):
                return dict(json.loads(read_text(path, "file of flags")))
            self.problems.append(f"{path.name} is damaged, and is not used. If the task is wrong, give --task.")
        return {}

    def _read_column(self, name: str) -> Array:
        return self._read_table(name, 1)[:, 0]

    def _read_table(self, name: str, width: int) -> Array:
        """Return a log file as a (rows, width) array, without a last row that was cut off."""
        paths = [self._folder / "transitions" / f"{name}.log.{ending}" for ending in ("txt", "csv")]
        path = next(filter(Path.is_file, paths), paths[0])
        rows = self._read_number_rows(path)
        if rows and len(rows[-1]) < width:
            self.problems.append(f"The last row of {path.name} is cut off, and is not used.")
            rows.pop()
        if bad_row := next((index + 1 for index, row in enumerate(rows) if len(row) != width), 0):
            raise RosRlError(f"Row {bad_row} of '{path}' does not have {width} numbers. Use the file as it was logged.")
        return np.array(rows, float).reshape(-1, width)
