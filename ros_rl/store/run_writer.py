"""Writing a run folder: durably, idempotently, and by one process at a time."""

import fcntl
import hashlib
import json
import os
import sqlite3
import time
import uuid
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ros_rl import __version__
from ros_rl.core.errors import RosRlError, unknown_name
from ros_rl.core.files import write_atomically
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.records import Intent, Result, Transition, Trial
from ros_rl.core.settings import Settings
from ros_rl.perception.pictures import encode_png
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.packing import pack_heights
from ros_rl.store.run import BEST, DATABASE, POLICY, Run
from ros_rl.store.schema import CORRECTIONS, SCHEMA, VERDICTS
from ros_rl.tasks import make_task

_FIXED_FOR_A_RUN = ("task.name", "run.mode", "run.seed", "run.cell", "workspace.resolution_m")


class RunWriter(Run):
    """Opens the run in `settings.run.folder`, making it if need be."""

    def __init__(self, settings: Settings, command: str) -> None:
        self.folder = Path(settings.run.folder).expanduser()
        self._task = make_task(settings)
        self._keep_every = settings.learner.checkpoint_actions
        with self._errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.folder, os.O_RDONLY)
            try:
                self._open(settings, command)
                latest, best = self.latest_checkpoint(), self.best_checkpoint()
                self._saved_number = latest.number if latest else 0
                self._best_rating = sum(best.rating) if best else 0.0
            except BaseException:
                os.close(self._lock)
                raise

    def close(self) -> None:
        with suppress(sqlite3.Error):  # without a write-ahead log the run also opens from a read-only disk
            self._database.execute("PRAGMA busy_timeout = 0")
            self._database.execute("PRAGMA journal_mode = DELETE")
        super().close()
        os.close(self._lock)

    def record(self, entry: Intent | Result | Trial, cell: str | None = None) -> None:
        cell = cell or self.cell
        with self._errors(), self._database:
            if isinstance(entry, Intent):
                row = asdict(entry.action) | {"primitive": entry.action.primitive.label, "trial": entry.trial}
                row |= {"before": self._put_heightmap(entry.before.heightmap), "was_holding": entry.before.holding}
                self._insert_once("intents", cell, "sequence", entry.sequence, row)
            elif isinstance(entry, Result):
                row = asdict(entry.outcome) | asdict(entry.score)
                row["after"] = self._put_heightmap(entry.after.heightmap)
                self._insert_once("results", cell, "sequence", entry.sequence, row)
            else:
                row = {"actions": entry.actions, "ending": entry.ending}
                for judge, verdict in (("seen", entry.seen), ("true", entry.truth)):
                    row |= {f"{judge}_{key}": value for key, value in asdict(verdict).items()} if verdict else {}
                self._insert_once("trials", cell, "number", entry.number, row)

    def correct(self, verdict: str, sequence: int = -1, cell: str | None = None) -> tuple[int, Transition]:
        """Sets an operator's verdict on an action, or on the latest. Gives its cursor, and it as it reads now."""
        if verdict not in VERDICTS:
            raise unknown_name("verdict", verdict, VERDICTS)
        cell = cell or self.cell
        query = "SELECT position FROM results WHERE cell = ? AND ? IN (sequence, -1) ORDER BY sequence DESC LIMIT 1"
        if not (rows := self._rows(query, (cell, sequence))):
            which = "yet" if sequence == -1 else sequence
            raise RosRlError(f"The cell '{cell}' has no finished action {which}. Name one that the log shows.")
        cursor = rows[0][0] - 1
        (transition,) = self.transitions(cursor, 1)
        reward = self._task.reward_for_success(transition.intent.action.primitive, transition.result.score)
        with self._errors(), self._database:
            row = cell, transition.intent.sequence, time.time(), verdict, reward * (verdict == "success")
            self._database.execute("INSERT OR REPLACE INTO corrections VALUES (?, ?, ?, ?, ?)", row)
        return cursor, self.transitions(cursor, 1)[0]

    def take_over(self, other: Run) -> None:
        """Copies another run's transitions into this one, as a cell of their own, to be learned from."""
        for name in ("task.name", "workspace.resolution_m"):
            if other.settings[name] != self.settings[name]:
                raise RosRlError(
                    f"The run '{other.folder}' has {name} {other.settings[name]}, not {self.settings[name]}. "
                    "Learn from a run that matches."
                )
        if other.id == self.id:
            raise RosRlError(f"'{other.folder}' is this run itself. Resume it without --from.")
        cell = f"from {other.id}"
        for sequence in range(self.position(cell).finished_actions, other.transition_count):
            (transition,) = other.transitions(sequence, 1)
            intent, result = transition.intent, transition.result
            self.record(Intent(sequence, intent.trial, intent.before, intent.action), cell)
            self.record(Result(sequence, result.outcome, result.after, result.score), cell)
            if result.discarded:
                self.correct("discard", sequence, cell)

    def save(self, checkpoint: Checkpoint) -> None:
        data = checkpoint.to_bytes()
        if checkpoint.number // self._keep_every > self._saved_number // self._keep_every:
            write_atomically(self.folder / "checkpoints" / f"{checkpoint.number:06d}.safetensors", data)
        if sum(checkpoint.rating) > self._best_rating:
            write_atomically(self.folder / BEST, data)
            self._best_rating = sum(checkpoint.rating)
        write_atomically(self.folder / POLICY, data)
        self._saved_number = checkpoint.number

    def _open(self, settings: Settings, command: str) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RosRlError(f"Another process is writing '{self.folder}'. Stop it, or use another folder.") from None
        self._database = self._connect("rwc")
        if self._rows("SELECT name FROM sqlite_master"):
            version = self._check_format()
            self._check_resumable(settings)
            if version == 1:
                self._database.executescript(f"BEGIN; CREATE {CORRECTIONS}; PRAGMA user_version = 2;")
        else:
            self._database.executescript(SCHEMA)  # leaves its transaction open for the rows below
            self._database.execute("INSERT INTO facts VALUES ('id', ?)", (uuid.uuid4().hex,))
        with self._database:
            start = time.time(), command, __version__, json.dumps(settings.flat())
            self._database.execute("INSERT INTO starts VALUES (?, ?, ?, ?)", start)
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            self._database.execute(f"PRAGMA {pragma}")

    def _check_resumable(self, settings: Settings) -> None:
        stored, wanted = self.settings, settings.flat()
        # An evaluation's figures must not mix two policies. Training goes on from its own weights anyway.
        for name in (*_FIXED_FOR_A_RUN, *(["run.policy"] if settings.run.mode != "train" else [])):
            if stored[name] != wanted[name]:
                raise RosRlError(
                    f"The run '{self.folder}' has {name} {stored[name]}, not {wanted[name]}. "
                    f"Resume it as it was begun, or use a folder with no {DATABASE}."
                )

    def _insert_once(self, table: str, cell: str, key: str, number: int, row: dict[str, Any]) -> None:
        columns = ", ".join(row)
        stored = self._rows(f"SELECT {columns} FROM {table} WHERE cell = ? AND {key} = ?", (cell, number))
        if stored and tuple(stored[0]) != tuple(row.values()):
            raise RosRlError(
                f"The run's {table} already hold another entry with {key} {number} for the cell '{cell}'. "
                "Give each coordinator its own run.cell."
            )
        if table == "results" and not self._rows(
            "SELECT 1 FROM intents WHERE cell = ? AND sequence = ?", (cell, number)
        ):
            raise RosRlError(f"The result {number} of the cell '{cell}' has no intent. Record the intent first.")
        if not stored:
            self._database.execute(
                f"INSERT INTO {table} (cell, {key}, time_s, {columns}) VALUES (?, ?, ?{', ?' * len(row)})",
                (cell, number, time.time(), *row.values()),
            )

    def _put_heightmap(self, heightmap: Heightmap) -> str:
        """Stored by content, so an action's `after` and the next one's `before` are kept once."""
        row = (
            json.dumps(asdict(heightmap.workspace)),
            self._put_image(pack_heights(heightmap.height_m)),
            self._put_image(encode_png(heightmap.color)),
            None if heightmap.background_m is None else self._put_image(pack_heights(heightmap.background_m)),
        )
        digest = _digest(json.dumps(row).encode())
        self._database.execute("INSERT OR IGNORE INTO heightmaps VALUES (?, ?, ?, ?, ?)", (digest, *row))
        return digest

    def _put_image(self, data: bytes) -> str:
        digest = _digest(data)
        self._database.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", (digest, data))
        return digest


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
