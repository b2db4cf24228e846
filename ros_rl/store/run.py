"""Reading a run folder, also while it is being written."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.errors import RosRlError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Position, Result, Score, Transition, Trial, Verdict
from ros_rl.core.section import Value
from ros_rl.core.workspace import Workspace
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.packing import unpack_color, unpack_heights
from ros_rl.store.schema import APPLICATION_ID, CORRECTIONS, FORMAT_VERSION

DATABASE, POLICY, BEST = "run.sqlite", "policy.safetensors", "best.safetensors"
_JOINED = "FROM results JOIN intents USING (cell, sequence) LEFT JOIN corrections USING (cell, sequence)"


@dataclass(frozen=True)
class Step:
    """A finished action, without its heightmaps."""

    trial: int
    primitive: Primitive
    grasped: bool


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / DATABASE).is_file():
            raise RosRlError(f"'{folder}' is not a run: it holds no {DATABASE}. Name a folder written by ros_rl.")
        with self._errors():
            self._database = self._connect("ro")
            if self._check_format() == 1:
                self._database.execute(f"CREATE TEMP {CORRECTIONS}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def id(self) -> str:
        return str(self._rows("SELECT value FROM facts WHERE key = 'id'")[0][0])

    @property
    def settings(self) -> dict[str, Value]:
        """Those of the latest start."""
        return dict(json.loads(self._rows("SELECT settings FROM starts ORDER BY rowid DESC LIMIT 1")[0][0]))

    @property
    def cell(self) -> str:
        """The name of the cell that made this run. Its other cells were taken over from other runs."""
        return str(self.settings["run.cell"])

    @property
    def command(self) -> str:
        return str(self._rows("SELECT command FROM starts ORDER BY rowid DESC LIMIT 1")[0][0])

    @property
    def transition_count(self) -> int:
        return int(self._rows("SELECT coalesce(max(position), 0) FROM results")[0][0])

    def position(self, cell: str | None = None) -> Position:
        row = self._rows(
            """SELECT (SELECT coalesce(max(sequence) + 1, 0) FROM intents WHERE cell = :cell),
                      max((SELECT coalesce(max(trial) + 1, 0) FROM intents WHERE cell = :cell),
                          (SELECT coalesce(max(number) + 1, 0) FROM trials WHERE cell = :cell)),
                      (SELECT count(*) FROM results WHERE cell = :cell),
                      (SELECT count(*) FROM trials WHERE cell = :cell)""",
            {"cell": cell or self.cell},
        )[0]
        return Position(*row)

    def transitions(self, cursor: int = 0, limit: int = 8) -> list[Transition]:
        """Of all cells, in the order of their results, skipping the first `cursor`."""
        rows = self._rows(f"SELECT * {_JOINED} WHERE position > ? ORDER BY position LIMIT ?", (cursor, limit))
        return [self._transition(row) for row in rows]

    def trial_transitions(self, number: int) -> list[Transition]:
        rows = self._rows(f"SELECT * {_JOINED} WHERE cell = ? AND trial = ? ORDER BY sequence", (self.cell, number))
        return [self._transition(row) for row in rows]

    def steps(self) -> list[Step]:
        rows = self._rows(f"SELECT trial, primitive, grasped {_JOINED} WHERE cell = ? ORDER BY sequence", (self.cell,))
        return [Step(trial, Primitive[primitive.upper()], bool(grasped)) for trial, primitive, grasped in rows]

    def trials(self) -> list[Trial]:
        def verdict(row: sqlite3.Row, judge: str) -> Verdict:
            return Verdict(bool(row[f"{judge}_completed"]), row[f"{judge}_lifted"], row[f"{judge}_lost"])

        return [
            Trial(
                row["number"],
                row["actions"],
                row["ending"],
                verdict(row, "seen"),
                None if row["true_completed"] is None else verdict(row, "true"),
            )
            for row in self._rows("SELECT * FROM trials WHERE cell = ? ORDER BY number", (self.cell,))
        ]

    def latest_checkpoint(self) -> Checkpoint | None:
        return self._checkpoint(POLICY)

    def best_checkpoint(self) -> Checkpoint | None:
        return self._checkpoint(BEST)

    def _checkpoint(self, name: str) -> Checkpoint | None:
        return Checkpoint.read(self.folder / name) if (self.folder / name).exists() else None

    def _transition(self, row: sqlite3.Row) -> Transition:
        before = Observation(self._heightmap(row["before"]), bool(row["was_holding"]))
        action = Action(
            Primitive[row["primitive"].upper()], *(row[key] for key in ("x_m", "y_m", "z_m", "yaw_rad", "value"))
        )
        outcome = Outcome(bool(row["grasped"]), bool(row["holding"]), row["refusal"])
        flags = (bool(row[key]) for key in ("succeeded", "changed", "setback", "finished"))
        after = Observation(self._heightmap(row["after"]), outcome.holding)
        score = Score(row["reward"], row["progress"], *flags)
        if row["verdict"] == "success":
            score = replace(score, reward=row["corrected_reward"], succeeded=True, changed=True, setback=False)
        elif row["verdict"] == "failure":
            score = replace(score, reward=0.0, succeeded=False)
        return Transition(
            Intent(row["sequence"], row["trial"], before, action),
            Result(row["sequence"], outcome, after, score, discarded=row["verdict"] == "discard"),
        )

    def _heightmap(self, digest: str) -> Heightmap:
        workspace, height, color, background = self._rows(
            """SELECT workspace, (SELECT data FROM images WHERE images.digest = height),
                      (SELECT data FROM images WHERE images.digest = color),
                      (SELECT data FROM images WHERE images.digest = background)
               FROM heightmaps WHERE digest = ?""",
            (digest,),
        )[0]
        background_m = None if background is None else unpack_heights(background)
        return Heightmap(Workspace(**json.loads(workspace)), unpack_heights(height), unpack_color(color), background_m)

    def _connect(self, mode: str) -> sqlite3.Connection:
        database = sqlite3.connect(
            f"{(self.folder / DATABASE).resolve().as_uri()}?mode={mode}", uri=True, check_same_thread=False
        )
        database.row_factory = sqlite3.Row
        return database

    def _check_format(self) -> int:
        if self._rows("PRAGMA application_id")[0][0] != APPLICATION_ID:
            raise RosRlError(f"'{self.folder / DATABASE}' is not a ros_rl run. Name another folder.")
        version = self._rows("PRAGMA user_version")[0][0]
        if not 1 <= version <= FORMAT_VERSION:
            raise RosRlError(f"The run '{self.folder}' has format version {version}. Upgrade ros_rl to open it.")
        return int(version)

    def _rows(self, query: str, parameters: Any = ()) -> list[sqlite3.Row]:
        with self._errors():
            return self._database.execute(query, parameters).fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise RosRlError(
                f"Cannot use the run '{self.folder}': {error}. Check the path, its permissions and the free space; "
                "restore a damaged run from a copy."
            ) from None
