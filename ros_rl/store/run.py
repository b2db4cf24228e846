"""Reading a run folder, also while it is being written."""

import copy
import itertools
import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from ros_rl.core.actions import Action, Observation, Outcome, Primitive
from ros_rl.core.errors import RosRlError, StorageError
from ros_rl.core.files import read_bytes
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import (
    Correction,
    Entry,
    Episode,
    EpisodeData,
    Intent,
    Result,
    RunCursor,
    Score,
    Transition,
    Trial,
    Verdict,
)
from ros_rl.core.settings_base import Value
from ros_rl.core.workspace import Workspace
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.packing import unpack_color, unpack_heights, unpack_track
from ros_rl.store.schema import APPLICATION_ID, FORMAT_VERSION, added_tables
from ros_rl.store.tensor_files import MAX_BYTES

DATABASE, POLICY, BEST, SNAPSHOT = "run.sqlite", "policy.safetensors", "best.safetensors", "trainer.safetensors"
AGENT = "agent.safetensors"  # in place of a policy, where a run is of an environment
PREDICTOR = "predictor.safetensors"  # beside an agent that is shown imagined frames
FILM = "film.gif"  # which a report shows, where the folder holds one
_JOINED = "FROM results JOIN intents USING (cell, sequence) LEFT JOIN corrections USING (cell, sequence)"
_GRASPED = "CASE verdict WHEN 'success' THEN 1 WHEN 'failure' THEN 0 ELSE grasped END"
_SUCCEEDED = "CASE verdict WHEN 'success' THEN 1 WHEN 'failure' THEN 0 ELSE succeeded END"
_KINDS = list(itertools.product(Primitive, (False, True)))
_STORAGE_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class ActionSummary(NamedTuple):
    """A finished action, without its heightmaps, and as an operator has corrected it."""

    trial: int
    primitive: Primitive
    grasped: bool
    succeeded: bool = False
    refusal: str = ""

    @property
    def worked(self) -> bool:
        """What a success rate counts: for a grasp, that it lifted an object; otherwise, that the task rewarded it."""
        return self.grasped if self.primitive == Primitive.GRASP else self.succeeded


class Run:
    _viewed_cell = ""

    def __init__(self, folder: Path) -> None:
        self.folder, self._turn = folder, threading.RLock()  # loaders read it too
        if not (folder / DATABASE).is_file():
            raise RosRlError(f"'{folder}' is not a run: it holds no {DATABASE}. Name a folder written by ros_rl.")
        with self._errors():
            self._database = self._connect("ro")
            for table in added_tables(self._check_format()):
                self._database.execute(f"CREATE TEMP TABLE {table}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._turn:
            self._database.close()

    @property
    def id(self) -> str:
        return str(self.rows("SELECT value FROM facts WHERE key = 'id'")[0][0])

    @property
    def settings(self) -> dict[str, Value]:
        """Those of the latest start."""
        return dict(json.loads(self.rows("SELECT settings FROM starts ORDER BY rowid DESC LIMIT 1")[0][0]))

    @property
    def cell(self) -> str:
        """The name of the cell that made this run. Its other cells are a hub's, or were taken over from elsewhere."""
        return self._viewed_cell or str(self.settings["run.cell"])

    def by_cell(self) -> list[Self]:
        """A view for each cell that has finished a trial here, open for as long as this is; at first, itself."""
        views = []
        for (cell,) in self.rows("SELECT DISTINCT cell FROM trials ORDER BY cell"):
            views.append(view := copy.copy(self))
            view._viewed_cell = cell
        return views or [self]

    @property
    def subject(self) -> str:
        """The environment or the skill whose episodes it holds; empty if it holds actions instead."""
        settings = self.settings
        return str(settings.get("agent.env") or settings.get("skills.name", ""))

    @property
    def command(self) -> str:
        return str(self.rows("SELECT command FROM starts ORDER BY rowid DESC LIMIT 1")[0][0])

    @property
    def transition_count(self) -> int:
        return int(self.rows("SELECT coalesce(max(position), 0) FROM results")[0][0])

    @property
    def track_count(self) -> int:
        return int(self.rows("SELECT coalesce(max(number), 0) FROM tracks")[0][0])

    def check_begun_from(self, policy: str) -> None:
        """Refuse a starting policy for a run that already has weights of its own, which came from another."""
        query = """SELECT settings FROM starts WHERE time_s <= coalesce((SELECT min(time_s) FROM intents), time_s)
                   OR rowid = 1 ORDER BY rowid"""
        earlier = [str(json.loads(row[0]).get("run.policy")) for row in self.rows(query)]
        if (self.folder / POLICY).exists() and Path(policy) not in map(Path, earlier):
            raise RosRlError(
                f"The run '{self.folder}' was begun from '{earlier[0]}' and goes on from its own weights, so the "
                f"policy '{policy}' would have no effect. Leave it out, or begin a new run with --policy and --from."
            )

    def position(self, cell: str | None = None) -> RunCursor:
        row = self.rows(
            """SELECT (SELECT coalesce(max(sequence) + 1, 0) FROM intents WHERE cell = :cell),
                      max(coalesce((SELECT trial + 1 FROM intents WHERE cell = :cell ORDER BY sequence DESC), 0),
                          (SELECT coalesce(max(number) + 1, 0) FROM trials WHERE cell = :cell)),
                      (SELECT count(*) FROM results WHERE cell = :cell),
                      (SELECT count(*) FROM trials WHERE cell = :cell)""",
            {"cell": cell or self.cell},
        )[0]
        return RunCursor(*row)

    def transitions(self, cursor: int = 0, limit: int = 8) -> list[Transition]:
        """Of all cells, in the order of their results, skipping the first `cursor`."""
        rows = self.rows(f"SELECT * {_JOINED} WHERE position > ? ORDER BY position LIMIT ?", (cursor, limit))
        return [self._transition(row) for row in rows]

    def trial_transitions(self, number: int) -> list[Transition]:
        rows = self.rows(f"SELECT * {_JOINED} WHERE cell = ? AND trial = ? ORDER BY sequence", (self.cell, number))
        return [self._transition(row) for row in rows]

    def trial_intents(self, number: int) -> list[Intent]:
        """Those that were interrupted too."""
        query = "SELECT * FROM intents WHERE cell = ? AND trial = ? ORDER BY sequence"
        return [self._intent(row) for row in self.rows(query, (self.cell, number))]

    def interrupted(self) -> list[int]:
        """The sequence numbers of the actions that have no result. In a live run, the last may still get one."""
        query = "SELECT sequence FROM intents LEFT JOIN results USING (cell, sequence) WHERE cell = ? AND after IS NULL"
        return [row[0] for row in self.rows(query, (self.cell,))]

    def steps(self) -> list[ActionSummary]:
        columns = f"trial, primitive, primitive = 'grasp' AND {_GRASPED}, {_SUCCEEDED}, refusal"
        query = f"SELECT {columns} {_JOINED} WHERE cell = ? ORDER BY sequence"
        primitives = {each.label: each for each in Primitive}
        rows = self.rows(query, (self.cell,))
        return [ActionSummary(row[0], primitives[row[1]], bool(row[2]), bool(row[3]), row[4]) for row in rows]

    def tally(self) -> Counter[tuple[Primitive, bool]]:
        """The finished actions, by primitive and by whether they grasped. It is much quicker than `steps`."""
        sums = ", ".join(f"total(primitive = '{each.label}' AND grasped = {held})" for each, held in _KINDS)
        query = f"SELECT {sums} FROM results CROSS JOIN intents USING (cell, sequence) WHERE +cell = ?"
        tally = Counter(dict(zip(_KINDS, map(int, self.rows(query, (self.cell,))[0]), strict=True)))
        query = f"""SELECT grasped, {_GRASPED} FROM corrections CROSS JOIN results USING (cell, sequence)
                    CROSS JOIN intents USING (cell, sequence) WHERE cell = ? AND primitive = 'grasp'"""
        for logged, corrected in self.rows(query, (self.cell,)):
            tally[Primitive.GRASP, bool(logged)] -= 1
            tally[Primitive.GRASP, bool(corrected)] += 1
        return tally

    def trials(self) -> list[Trial]:
        return [_trial(row) for row in self.rows("SELECT * FROM trials WHERE cell = ? ORDER BY number", (self.cell,))]

    def episodes(self) -> list[Episode]:
        rows = self.rows("SELECT steps, reward, success, terms, paths FROM episodes ORDER BY number")
        return [
            Episode(steps, reward, None if success is None else bool(success), json.loads(terms), json.loads(paths))
            for steps, reward, success, terms, paths in rows
        ]

    def tracks(self, cursor: int = 0) -> Iterator[EpisodeData]:
        """Its own and those that it took over, in their order, skipping the first `cursor`."""
        while rows := self.rows("SELECT number, data FROM tracks WHERE number > ? ORDER BY number LIMIT 16", (cursor,)):
            yield from (unpack_track(row["data"]) for row in rows)
            cursor = rows[-1]["number"]

    def entries(self) -> Iterator[tuple[float, Entry]]:
        """The whole log as it was written, each entry with its time. Results are without their corrections."""
        tables = (
            ("intents", "time_s", self._intent),
            ("results", "time_s", self._result),
            ("trials", "time_s", _trial),
            ("corrections", "corrected_s", lambda row: Correction(row["sequence"], row["verdict"])),
        )
        # A clock that was set back must not put a result before its intent, so each cell goes by its own counts.
        order = """
            SELECT kind, id FROM (
                SELECT 0 AS kind, rowid AS id, cell, trial, sequence FROM intents
                UNION ALL SELECT 1, position, cell, trial, sequence FROM results JOIN intents USING (cell, sequence)
                UNION ALL SELECT 2, rowid, cell, number, 1e18 FROM trials
                UNION ALL SELECT 3, c.rowid, cell, trial, sequence
                    FROM corrections c JOIN intents USING (cell, sequence)
            ) JOIN (SELECT cell, min(rowid) AS began FROM intents GROUP BY cell) USING (cell)
            ORDER BY began, trial, sequence, kind"""
        run = self.id
        for kind, number in self.rows(order):
            table, time, read = tables[kind]
            for row in self.rows(f"SELECT * FROM {table} WHERE rowid = ?", (number,)):
                yield row[time], Entry.of(run, row["cell"], read(row))

    def notes(self, kind: str) -> list[Any]:
        """Oldest first. docs/formats.md lists the kinds."""
        return [json.loads(row[0]) for row in self.rows("SELECT content FROM notes WHERE kind = ?", (kind,))]

    def latest_checkpoint(self) -> Checkpoint | None:
        return self._checkpoint(POLICY)

    def best_checkpoint(self) -> Checkpoint | None:
        return self._checkpoint(BEST)

    def snapshot_bytes(self) -> bytes:
        """Empty if there is none."""
        path = self.folder / SNAPSHOT
        return read_bytes(path, "trainer's state", 5 * MAX_BYTES) if path.exists() else b""

    def rows(self, query: str, parameters: Any = ()) -> list[sqlite3.Row]:
        """Of the tables in docs/formats.md."""
        with self._errors():
            return self._database.execute(query, parameters).fetchall()

    def _checkpoint(self, name: str) -> Checkpoint | None:
        return Checkpoint.read(self.folder / name) if (self.folder / name).exists() else None

    def _transition(self, row: sqlite3.Row) -> Transition:
        result = self._result(row)
        score = result.score
        if row["verdict"] == "success":
            score = replace(score, reward=row["corrected_reward"], succeeded=True, changed=True, setback=False)
        elif row["verdict"] == "failure":
            score = replace(score, reward=0.0, succeeded=False)
        result = replace(result, score=score, discarded=row["verdict"] == "discard")
        return Transition(self._intent(row), result, row["cell"])

    def _intent(self, row: sqlite3.Row) -> Intent:
        numbers = (row[key] for key in ("x_m", "y_m", "z_m", "yaw_rad", "value"))
        before = Observation(self._heightmap(row["before"]), bool(row["was_holding"]))
        return Intent(row["sequence"], row["trial"], before, Action(Primitive[row["primitive"].upper()], *numbers))

    def _result(self, row: sqlite3.Row) -> Result:
        outcome = Outcome(bool(row["grasped"]), bool(row["holding"]), row["refusal"])
        flags = (bool(row[key]) for key in ("succeeded", "changed", "setback", "finished"))
        after = Observation(self._heightmap(row["after"]), outcome.holding)
        return Result(row["sequence"], outcome, after, Score(row["reward"], row["progress"], *flags))

    def _heightmap(self, digest: str) -> Heightmap:
        workspace, height, color, background = self.rows(
            """SELECT workspace, (SELECT data FROM images WHERE images.digest = height),
                      (SELECT data FROM images WHERE images.digest = color),
                      (SELECT data FROM images WHERE images.digest = background)
               FROM heightmaps WHERE digest = ?""",
            (digest,),
        )[0]
        height_m, background_m = unpack_heights(height), None if background is None else unpack_heights(background)
        return Heightmap(Workspace(**json.loads(workspace)), height_m, unpack_color(color, height_m), background_m)

    def _connect(self, mode: str) -> sqlite3.Connection:
        database = sqlite3.connect(
            f"{(self.folder / DATABASE).resolve().as_uri()}?mode={mode}", uri=True, check_same_thread=False
        )
        database.row_factory = sqlite3.Row
        return database

    def _check_format(self) -> int:
        if self.rows("PRAGMA application_id")[0][0] != APPLICATION_ID:
            raise RosRlError(f"'{self.folder / DATABASE}' is not a ros_rl run. Name another folder.")
        version = self.rows("PRAGMA user_version")[0][0]
        if not 1 <= version <= FORMAT_VERSION:
            raise RosRlError(f"The run '{self.folder}' has format version {version}. Upgrade ros_rl to open it.")
        return int(version)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with self._turn:
                yield
        except (sqlite3.Error, OSError) as error:
            if (getattr(error, "sqlite_errorcode", 0) & 0xFF) in _STORAGE_CODES:
                raise StorageError(
                    f"The disk of the run '{self.folder}' is full or failing ({error}). Nothing is lost; make room."
                ) from None
            raise RosRlError(
                f"Cannot use the run '{self.folder}': {error}. Check the path, its permissions and the free space; "
                "restore a damaged run from a copy."
            ) from None


def _trial(row: sqlite3.Row) -> Trial:
    _, number, _, actions, ending, *verdicts = row
    truth = None if verdicts[3] is None else _verdict(*verdicts[3:])
    return Trial(number, actions, ending, _verdict(*verdicts[:3]), truth)


@lru_cache(maxsize=1024)  # a long run has few different ones
def _verdict(completed: int, lifted: int, lost: int) -> Verdict:
    return Verdict(bool(completed), lifted, lost)
