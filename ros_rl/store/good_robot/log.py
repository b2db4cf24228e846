"""The log folders of Good Robot and VPG."""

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
from ros_rl.store.good_robot.folder import UpstreamFolder

_ROTATIONS = 16
_NOISE_LEVELS = 0.5  # of a stack's height, which is a float on a real cell
_TASK_FLAGS = {"check_row": "row", "place": "stack"}


class UpstreamLog(UpstreamFolder):
    """It has one action more than outcomes, its last trial is unfinished, and any other file may be absent."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._actions, self._rewards = self._table("executed-action", 4), self._column("reward-value")
        if not len(self._actions) or not len(self._rewards):
            raise RosRlError(
                f"'{folder}' is no log of Good Robot or VPG: it lacks transitions/executed-action.log.txt or "
                "reward-value.log.txt, or they are empty. Name the folder of one run."
            )
        self.count = min(len(self._actions), len(self._rewards))
        names = "grasp-success", "partial-stack-success", "change-detected", "stack-height", "predicted-value"
        self._columns = {name: self._column(name) for name in names}
        self._ends = sorted({int(end) for end in self._column("clearance") if 1 <= end <= self.count})
        self._flags = self._read_flags()
        places = (self._actions[:, 0] == Primitive.PLACE).any()
        named = next(
            (task for flag, task in _TASK_FLAGS.items() if self._flags.get(flag)), "stack" if places else "clear"
        )
        self.task = str(self._flags.get("task_type") or named).replace("vertical_square", "square")
        self._reactive = self._flags.get("method") == "reactive" or any(self._folder.glob("models/*reactive*"))
        self.pictured = 0

    def entries(self, blocks: int) -> Iterator[Intent | Result | Trial]:
        start = 0
        for trial, end in enumerate([*self._ends, self.count]):
            results: list[Result] = []
            for number in range(start, end):
                intent, result = self._transition(
                    number, trial, results[-1] if results else None, number == end - 1, blocks
                )
                results.append(result)
                yield from (intent, result)
            if trial < len(self._ends):
                last, lifted = results[-1].score, sum(each.outcome.grasped for each in results) * (self.task == "clear")
                ending = "finished" if last.finished else "setback" if last.setback else "stalled"
                yield Trial(trial, end - start, ending, Verdict(last.finished, lifted))
            start = end

    def _transition(
        self, number: int, trial: int, last: Result | None, final: bool, blocks: int
    ) -> tuple[Intent, Result]:
        def logged(name: str, otherwise: float) -> float:
            values = self._columns[name]
            return float(values[number]) if number < len(values) and math.isfinite(values[number]) else otherwise

        kind, turn, row, column = self._actions[number]
        rows, columns = self.workspace.shape
        if kind not in list(Primitive) or not (0 <= row < rows and 0 <= column < columns and abs(turn) <= 360):
            raise RosRlError(
                f"Row {number + 1} of executed-action.log.txt in '{self._folder}' is no action in its "
                f"{columns} x {rows} cells. Correct it, or info/heightmap-boundaries.txt."
            )
        if np.isinf(self._rewards[number]):
            raise RosRlError(f"Row {number + 1} of reward-value.log.txt in '{self._folder}' is infinite. Correct it.")
        primitive, reward = Primitive(int(kind)), float(np.nan_to_num(self._rewards[number]))
        if self._reactive:  # there it is a label, and 0 is success
            reward = float(reward == 0) * (0.5 if primitive == Primitive.PUSH else 1.0)
        grasped = primitive == Primitive.GRASP and bool(logged("grasp-success", reward >= 0.5))
        changed = bool(logged("change-detected", reward > 0)) or grasped
        placed = bool(logged("partial-stack-success", reward > 0))
        progress = min(max(logged("stack-height", 0.0) / blocks, 0.0), 1.0) * (self.task != "clear")
        setback = bool(last and progress < last.score.progress - _NOISE_LEVELS / blocks)
        built = progress > 1 - _NOISE_LEVELS / blocks
        finished = final and number + 1 in self._ends and (grasped if self.task == "clear" else built)
        succeeded = (changed and reward > 0, grasped, placed)[primitive] and not setback

        before = self._heightmap(f"{number:06d}.0")
        after = self._heightmap(f"{number:06d}.2") or self._heightmap(f"{number + 1:06d}.{int(final)}")
        if before and not after and (finished or not changed):  # nothing is bootstrapped from it then
            after = before
        self.pictured += bool(before and after)
        shape = self.workspace.shape
        blank = Heightmap(self.workspace, np.full(shape, np.nan, np.float32), np.zeros((*shape, 3), np.uint8))
        x_m, y_m = np.array([self.workspace.x_min_m, self.workspace.y_min_m]) + self.workspace.resolution_m * np.array(
            [column + 0.5, row + 0.5]
        )
        z_m = before.surface_z_m(x_m, y_m) if before else self.workspace.z_min_m
        action = Action(
            primitive, float(x_m), float(y_m), z_m, float(turn) * math.tau / _ROTATIONS, logged("predicted-value", 0.0)
        )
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

    def _column(self, name: str) -> Array:
        return self._table(name, 1)[:, 0]

    def _table(self, name: str, width: int) -> Array:
        """Up to a last row that was cut off."""
        paths = [self._folder / "transitions" / f"{name}.log.{ending}" for ending in ("txt", "csv")]
        path = next(filter(Path.is_file, paths), paths[0])
        rows = self._numbers(path)
        if rows and len(rows[-1]) < width:
            self.problems.append(f"The last row of {path.name} is cut off, and is not used.")
            rows.pop()
        if odd := next((at + 1 for at, row in enumerate(rows) if len(row) != width), 0):
            raise RosRlError(f"Row {odd} of '{path}' does not have {width} numbers. Use the file as it was logged.")
        return np.array(rows, float).reshape(-1, width)
