"""Reading a run folder, even while another process is writing it. docs/formats.md describes its contents."""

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
from typing import Any, Self

from ros_rl.core.action_summary import ActionSummary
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
from ros_rl.core.settings_base import SettingValue
from ros_rl.core.workspace import Workspace
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.packing import unpack_color, unpack_episode_data, unpack_heights
from ros_rl.store.schema import APPLICATION_ID, FORMAT_VERSION, tables_added_since
from ros_rl.store.tensor_files import MAX_BYTES

# The files of a run folder.
DATABASE = "run.sqlite"
POLICY = "policy.safetensors"  # The latest checkpoint.
BEST = "best.safetensors"  # The checkpoint with the highest recent success rates.
SNAPSHOT = "trainer.safetensors"
AGENT = "agent.safetensors"  # In place of a policy, in a run of a Gymnasium environment.
PREDICTOR = "predictor.safetensors"  # Beside an agent that observes predicted frames.
FILM = "film.gif"  # A report shows it, if there is one.

_FROM_TRANSITIONS = "FROM results JOIN intents USING (cell, sequence) LEFT JOIN corrections USING (cell, sequence)"
_CORRECTED_GRASPED = "CASE verdict WHEN 'success' THEN 1 WHEN 'failure' THEN 0 ELSE grasped END"
_CORRECTED_SUCCEEDED = "CASE verdict WHEN 'success' THEN 1 WHEN 'failure' THEN 0 ELSE succeeded END"
_ACTION_CATEGORIES = list(itertools.product(Primitive, (False, True)))  # A primitive, and whether it grasped.
_DISK_ERROR_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Run:
    """A read-only view of a run folder: its log of actions or episodes, its settings and its checkpoints.

    Use it as a context manager. It may be shared between threads. A log may hold the actions of several workcells;
    the methods on trials and actions cover only `cell`, unless they say otherwise.
    """

    _viewed_cell = ""  # Set in the views of `by_cell`.

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._database_lock = threading.RLock()  # Prefetching threads read the run too.
        if not (folder / DATABASE).is_file():
            raise RosRlError(f"'{folder}' is not a run: it holds no {DATABASE}. Name a folder written by ros_rl.")
        with self._database_access():
            self._database = self._connect("ro")
            # Empty stand-ins let an older run be queried without changing its file.
            for table in tables_added_since(self._check_format()):
                self._database.execute(f"CREATE TEMP TABLE {table}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database."""
        with self._database_lock:
            self._database.close()

    @property
    def id(self) -> str:
        """The run's unique id, which it keeps when it is resumed or moved."""
        return str(self.rows("SELECT value FROM facts WHERE key = 'id'")[0][0])

    @property
    def settings(self) -> dict[str, SettingValue]:
        """The settings with which the run was last started, by dotted name."""
        return dict(json.loads(self.rows("SELECT settings FROM starts ORDER BY rowid DESC LIMIT 1")[0][0]))

    @property
    def cell(self) -> str:
        """The name of the workcell that made this run. Others in its log share its trainer, or were imported."""
        return self._viewed_cell or str(self.settings["run.cell"])

    def by_cell(self) -> list[Self]:
        """Return a view of the run for each workcell that has finished a trial; just the run itself if none has.

        The views share this run's database connection, and so are open for as long as it is.
        """
        views = []
        for (cell,) in self.rows("SELECT DISTINCT cell FROM trials ORDER BY cell"):
            views.append(view := copy.copy(self))
            view._viewed_cell = cell
        return views or [self]

    @property
    def subject(self) -> str:
        """The environment id or skill name whose episodes the run holds; empty for a run of primitive actions."""
        settings = self.settings
        return str(settings.get("agent.env") or settings.get("skills.name", ""))

    @property
    def command(self) -> str:
        """The command line with which the run was last started."""
        return str(self.rows("SELECT command FROM starts ORDER BY rowid DESC LIMIT 1")[0][0])

    @property
    def transition_count(self) -> int:
        """The number of finished actions, over all workcells."""
        return int(self.rows("SELECT coalesce(max(position), 0) FROM results")[0][0])

    @property
    def episode_data_count(self) -> int:
        """The number of episodes whose per-step data is stored."""
        return int(self.rows("SELECT coalesce(max(number), 0) FROM tracks")[0][0])

    def check_initial_policy(self, policy: str) -> None:
        """Raise RosRlError if the run already has weights, and was initialised from a policy other than this one."""
        query = """SELECT settings FROM starts WHERE time_s <= coalesce((SELECT min(time_s) FROM intents), time_s)
                   OR rowid = 1 ORDER BY rowid"""
        earlier = [str(json.loads(row[0]).get("run.policy")) for row in self.rows(query)]
        if (self.folder / POLICY).exists() and Path(policy) not in map(Path, earlier):
            raise RosRlError(
                f"The run '{self.folder}' was begun from '{earlier[0]}' and resumes from its own weights, so the "
                f"policy '{policy}' would have no effect. Leave it out, or begin a new run with --policy and --from."
            )

    def position(self, cell: str | None = None) -> RunCursor:
        """Return how far a workcell, by default the run's own, has come: its next numbers and its finished counts."""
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
        """Return up to `limit` corrected transitions of all workcells, skipping the first `cursor`.

        They are in the order in which their results were logged, with operators' corrections applied.
        """
        rows = self.rows(f"SELECT * {_FROM_TRANSITIONS} WHERE position > ? ORDER BY position LIMIT ?", (cursor, limit))
        return [self._transition(row) for row in rows]

    def trial_transitions(self, number: int) -> list[Transition]:
        """Return the transitions of one trial in order, with operators' corrections applied."""
        rows = self.rows(
            f"SELECT * {_FROM_TRANSITIONS} WHERE cell = ? AND trial = ? ORDER BY sequence", (self.cell, number)
        )
        return [self._transition(row) for row in rows]

    def trial_intents(self, number: int) -> list[Intent]:
        """Return the intents of one trial in order, including those of interrupted actions."""
        query = "SELECT * FROM intents WHERE cell = ? AND trial = ? ORDER BY sequence"
        return [self._intent(row) for row in self.rows(query, (self.cell, number))]

    def interrupted(self) -> list[int]:
        """Return the sequence numbers of the actions without a result. In a live run, the last may still get one."""
        query = "SELECT sequence FROM intents LEFT JOIN results USING (cell, sequence) WHERE cell = ? AND after IS NULL"
        return [row[0] for row in self.rows(query, (self.cell,))]

    def steps(self) -> list[ActionSummary]:
        """Return a summary of each finished action, in order."""
        columns = f"trial, primitive, primitive = 'grasp' AND {_CORRECTED_GRASPED}, {_CORRECTED_SUCCEEDED}, refusal"
        tables = f"{_FROM_TRANSITIONS} LEFT JOIN slips USING (cell, sequence)"
        query = f"SELECT {columns}, slipped, setback {tables} WHERE cell = ? ORDER BY sequence"
        primitives = {each.label: each for each in Primitive}
        rows = self.rows(query, (self.cell,))
        return [
            ActionSummary(
                trial, primitives[name], bool(grasped), bool(succeeded), refusal, bool(slipped), bool(setback)
            )
            for trial, name, grasped, succeeded, refusal, slipped, setback in rows
        ]

    def action_counts(self) -> Counter[tuple[Primitive, bool]]:
        """Count the finished actions by primitive and by whether they grasped. This is much faster than `steps`."""
        sums = ", ".join(
            f"total(primitive = '{primitive.label}' AND grasped = {grasped})"
            for primitive, grasped in _ACTION_CATEGORIES
        )
        # The + keeps SQLite from using the index on `cell`, which is slower than a scan.
        query = f"SELECT {sums} FROM results CROSS JOIN intents USING (cell, sequence) WHERE +cell = ?"
        counts = Counter(dict(zip(_ACTION_CATEGORIES, map(int, self.rows(query, (self.cell,))[0]), strict=True)))
        query = f"""SELECT grasped, {_CORRECTED_GRASPED} FROM corrections CROSS JOIN results USING (cell, sequence)
                    CROSS JOIN intents USING (cell, sequence) WHERE cell = ? AND primitive = 'grasp'"""
        for logged, corrected in self.rows(query, (self.cell,)):
            counts[Primitive.GRASP, bool(logged)] -= 1
            counts[Primitive.GRASP, bool(corrected)] += 1
        return counts

    def trials(self) -> list[Trial]:
        """Return the finished trials, in order."""
        return [
            _trial_from_row(row)
            for row in self.rows("SELECT * FROM trials WHERE cell = ? ORDER BY number", (self.cell,))
        ]

    def episodes(self) -> list[Episode]:
        """Return the episodes of an agent or a skill in order, without their per-step data."""
        rows = self.rows("SELECT steps, reward, success, terms, paths FROM episodes ORDER BY number")
        return [
            Episode(steps, reward, None if success is None else bool(success), json.loads(terms), json.loads(paths))
            for steps, reward, success, terms, paths in rows
        ]

    def episode_data(self, cursor: int = 0) -> Iterator[EpisodeData]:
        """Yield the per-step data of each stored episode, imported or not, in order, skipping the first `cursor`."""
        while rows := self.rows("SELECT number, data FROM tracks WHERE number > ? ORDER BY number LIMIT 16", (cursor,)):
            yield from (unpack_episode_data(row["data"]) for row in rows)
            cursor = rows[-1]["number"]

    def entries(self) -> Iterator[tuple[float, Entry]]:
        """Yield the whole log of all workcells as (Unix time in seconds, entry).

        Results are as first logged, and corrections follow them as entries of their own.
        """
        tables = (
            ("intents", "time_s", self._intent),
            ("results", "time_s", self._result),
            ("trials", "time_s", _trial_from_row),
            ("corrections", "corrected_s", lambda row: Correction(row["sequence"], row["verdict"])),
        )
        # A clock that was set back must not put a result before its intent, so the order is by counters, not times.
        order = """
            SELECT kind, id FROM (
                SELECT 0 AS kind, rowid AS id, cell, trial, sequence FROM intents
                UNION ALL SELECT 1, position, cell, trial, sequence FROM results JOIN intents USING (cell, sequence)
                UNION ALL SELECT 2, rowid, cell, number, 1e18 FROM trials
                UNION ALL SELECT 3, c.rowid, cell, trial, sequence
                    FROM corrections c JOIN intents USING (cell, sequence)
            ) JOIN (SELECT cell, min(rowid) AS began FROM intents GROUP BY cell) USING (cell)
            ORDER BY began, trial, sequence, kind"""
        run_id = self.id
        for kind, row_id in self.rows(order):
            table, time_column, parse = tables[kind]
            for row in self.rows(f"SELECT * FROM {table} WHERE rowid = ?", (row_id,)):
                yield row[time_column], Entry.of(run_id, row["cell"], parse(row))

    def notes(self, kind: str) -> list[Any]:
        """Return the parsed content of each note of that kind, oldest first. docs/formats.md lists the kinds."""
        return [json.loads(row[0]) for row in self.rows("SELECT content FROM notes WHERE kind = ?", (kind,))]

    def latest_checkpoint(self) -> Checkpoint | None:
        """Return the newest checkpoint, or None if there is none yet."""
        return self._checkpoint(POLICY)

    def best_checkpoint(self) -> Checkpoint | None:
        """Return the checkpoint with the highest recent success rates, or None if there is none yet."""
        return self._checkpoint(BEST)

    def snapshot_bytes(self) -> bytes:
        """Return the serialised trainer snapshot; empty if there is none."""
        path = self.folder / SNAPSHOT
        return read_bytes(path, "trainer snapshot", 5 * MAX_BYTES) if path.exists() else b""

    def rows(self, query: str, parameters: Any = ()) -> list[sqlite3.Row]:
        """Run an SQL query on the tables of docs/formats.md, and return all its rows."""
        with self._database_access():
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
        numbers = [row[key] for key in ("x_m", "y_m", "z_m", "yaw_rad", "value")]
        query = "SELECT opening_m, depth_m FROM finger_targets WHERE cell = ? AND sequence = ?"
        for targets in self.rows(query, (row["cell"], row["sequence"])):
            numbers += targets
        before = Observation(self._heightmap(row["before"]), bool(row["was_holding"]))
        return Intent(row["sequence"], row["trial"], before, Action(Primitive[row["primitive"].upper()], *numbers))

    def _result(self, row: sqlite3.Row) -> Result:
        slipped = self.rows("SELECT 1 FROM slips WHERE cell = ? AND sequence = ?", (row["cell"], row["sequence"]))
        outcome = Outcome(bool(row["grasped"]), bool(row["holding"]), row["refusal"], bool(slipped))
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
        """Return the database's format version, refusing one that is foreign or too new."""
        if self.rows("PRAGMA application_id")[0][0] != APPLICATION_ID:
            raise RosRlError(f"'{self.folder / DATABASE}' is not a ros_rl run. Name another folder.")
        version = self.rows("PRAGMA user_version")[0][0]
        if not 1 <= version <= FORMAT_VERSION:
            raise RosRlError(f"The run '{self.folder}' has format version {version}. Upgrade ros_rl to open it.")
        return int(version)

    @contextmanager
    def _database_access(self) -> Iterator[None]:
        """Hold the thread lock, and turn SQLite's and the system's errors into RosRlError."""
        try:
            with self._database_lock:
                yield
        except (sqlite3.Error, OSError) as error:
            if (getattr(error, "sqlite_errorcode", 0) & 0xFF) in _DISK_ERROR_CODES:
                raise StorageError(
                    f"The disk of the run '{self.folder}' is full or failing ({error}). Nothing is lost; make room."
                ) from None
            raise RosRlError(
                f"Cannot use the run '{self.folder}': {error}. Check the path, its permissions and the free space; "
                "restore a damaged run from a copy."
            ) from None


def _trial_from_row(row: sqlite3.Row) -> Trial:
    _, number, _, actions, ending, *verdicts = row
    truth = None if verdicts[3] is None else _verdict(*verdicts[3:])
    return Trial(number, actions, ending, _verdict(*verdicts[:3]), truth)


@lru_cache(maxsize=1024)  # Even a long run has few distinct ones.
def _verdict(completed: int, lifted: int, lost: int) -> Verdict:
    return Verdict(bool(completed), lifted, lost)
