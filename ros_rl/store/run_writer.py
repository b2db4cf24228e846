"""Writing a run folder: durably, idempotently, and by one process at a time."""

import fcntl
import hashlib
import json
import os
import shutil
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from ros_rl import __version__
from ros_rl.core.errors import RosRlError, StorageError, unknown_name_error
from ros_rl.core.files import write_atomically
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.learning_settings import ARRANGE_TASK, FREEFORM_TASK, TASKS
from ros_rl.core.records import Episode, EpisodeData, Intent, Result, Transition, Trial
from ros_rl.core.settings import Settings
from ros_rl.store.checkpoint import Checkpoint
from ros_rl.store.outputs import RUN_WEIGHTS
from ros_rl.store.packing import pack_color, pack_episode_data, pack_heights
from ros_rl.store.provenance import calibration_file_texts, library_versions
from ros_rl.store.run import BEST, DATABASE, POLICY, SNAPSHOT, Run
from ros_rl.store.schema import FORMAT_VERSION, SCHEMA, VERDICTS, upgrade_script
from ros_rl.tasks import make_task

_TABLES = {Intent: "intents", Result: "results", Trial: "trials"}
_LOSS_INTERVAL_ACTIONS = 10
# The settings that may not change when a run is resumed.
_FIXED_FOR_A_RUN = (
    "task.name",
    "run.mode",
    "run.seed",
    "run.cell",
    "workspace.resolution_m",
    "agent.env",
    "skills.name",
)
_FIXED_FOR_AN_AGENT = ("agent.algorithm", "agent.width", "agent.normalize", "ppo.recurrent")


class RunWriter(Run):
    """A run that is open for writing. It creates the run or resumes it, and locks the folder until it is closed.

    Each write is one synced transaction, and repeating an intent, a result or a trial changes nothing.

    Args:
        settings: Stored with this start. When resuming, those that are fixed for a run must be unchanged.
        command: The command line, which is stored too.
        folder: The run folder, in place of `settings.run.folder`.
    """

    def __init__(self, settings: Settings, command: str, folder: Path | None = None) -> None:
        self.folder = folder or Path(settings.run.folder).expanduser()
        self._database_lock = threading.RLock()
        if not folder and not settings.run.folder.strip():
            raise RosRlError("run.folder is empty. Name a folder for the run.")
        self._task = make_task(settings)
        self._last_packed: tuple[object, Sequence[bytes | None]] = None, ()
        self._checkpoint_interval = settings.learner.checkpoint_actions
        self._reserve_mb = settings.run.reserve_mb
        with self._database_access():
            foreign = [name for name in RUN_WEIGHTS if (self.folder / name).exists()]
            if foreign and not (self.folder / DATABASE).exists():
                raise RosRlError(
                    f"'{self.folder}' is not a run, and a run would replace its {foreign[0]}. Name another folder."
                )
            self.folder.mkdir(parents=True, exist_ok=True)
            self._folder_descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                self._open(settings, command)
                self.note("versions", library_versions())
                self.note("files", calibration_file_texts(settings))
                for leftover in (*self.folder.glob(".*.partial"), *self.folder.glob("checkpoints/.*.partial")):
                    leftover.unlink()
                latest, best = self.latest_checkpoint(), self.best_checkpoint()
                self._saved_number = latest.number if latest else 0
                self._best_rating = sum(best.rating) if best else 0.0
            except BaseException:
                os.close(self._folder_descriptor)
                raise

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        """Open a run for writing with the settings and command of its last start, so that these stay on record."""
        with Run(folder) as run:
            stored, command = run.settings, run.command
        known = Settings().flat()
        if stored["task.name"] not in (*TASKS, ARRANGE_TASK, FREEFORM_TASK):
            raise RosRlError(f"'{folder}' is a run of a custom task. Correct it live, with `ros-rl operate`.")
        return cls(Settings().updated({name: stored[name] for name in stored if name in known}), command, folder)

    def close(self) -> None:
        """Close the database and release the folder's lock."""
        # Without a write-ahead log, the run can also be opened from a read-only disk.
        with self._database_lock, suppress(sqlite3.Error):
            self._database.execute("PRAGMA busy_timeout = 0")
            self._database.execute("PRAGMA journal_mode = DELETE")
        super().close()
        os.close(self._folder_descriptor)

    def record(self, entry: Intent | Result | Trial, cell: str | None = None) -> None:
        """Append an entry to the log of a workcell, by default the run's own.

        Raises:
            RosRlError: If a different entry has the same number, or a result has no intent.
            StorageError: If the disk is failing or nearly full.
        """
        with self._database_access(), self._database:
            self._insert(entry, cell or self.cell, keep_first=False)

    def record_all(self, entries: Iterable[Intent | Result | Trial]) -> None:
        """Append entries in one transaction: all or none, and much faster than one by one."""
        with self._database_access(), self._database:
            for entry in entries:
                self._insert(entry, self.cell, keep_first=False)

    def record_episodes(self, episodes: Sequence[Episode]) -> None:
        """Append episodes in one transaction, with the per-step data of those that have it."""
        rows = [
            (time.time(), each.steps, each.reward, each.success, json.dumps(each.terms), json.dumps(each.paths_m))
            for each in episodes
        ]
        with self._database_access(), self._database:
            self._database.executemany("INSERT INTO episodes VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
            self._put_episode_data(each.data for each in episodes if each.data)

    def record_episode_data(self, episodes: Iterable[EpisodeData]) -> None:
        """Store the per-step data of episodes in one transaction, skipping any that the run already has."""
        with self._database_access(), self._database:
            self._put_episode_data(episodes)

    def import_transition(self, transition: Transition, cell: str) -> None:
        """Import a transition from elsewhere, unless the run has one with that workcell and sequence number."""
        with self._database_access(), self._database:
            self._insert(transition.intent, cell, keep_first=True)
            self._insert(transition.result, cell, keep_first=True)

    def note(self, kind: str, content: object) -> None:
        """Store JSON content at this point of the log, unless it equals the last note of its kind."""
        text = json.dumps(content)
        with self._database_access(), self._database:
            last = self.rows("SELECT content FROM notes WHERE kind = ? ORDER BY rowid DESC LIMIT 1", (kind,))
            if not last or last[0][0] != text:
                row = time.time(), self.transition_count, kind, text
                self._database.execute("INSERT INTO notes VALUES (?, ?, ?, ?)", row)

    def correct(self, verdict: str, sequence: int = -1, cell: str | None = None) -> tuple[int, Transition]:
        """Store an operator's correction of an action, replacing any earlier one.

        Args:
            verdict: `success`, `failure` or `discard`.
            sequence: The action's sequence number, or -1 for the latest.
            cell: Its workcell, by default the run's own.

        Returns:
            The action's cursor, as `transitions` takes it, and the corrected transition.
        """
        if verdict not in VERDICTS:
            raise unknown_name_error("verdict", verdict, VERDICTS)
        cell = cell or self.cell
        query = "SELECT position FROM results WHERE cell = ? AND ? IN (sequence, -1) ORDER BY sequence DESC LIMIT 1"
        if not (rows := self.rows(query, (cell, sequence)) if abs(sequence) < 2**63 else []):
            which = "yet" if sequence == -1 else sequence
            raise RosRlError(f"The workcell '{cell}' has no finished action {which}. Name one that the log shows.")
        cursor = rows[0][0] - 1
        (transition,) = self.transitions(cursor, 1)
        reward = self._task.reward_for_success(transition.intent.action.primitive, transition.result.score)
        with self._database_access(), self._database:
            row = cell, transition.intent.sequence, time.time(), verdict, reward * (verdict == "success")
            self._database.execute("INSERT OR REPLACE INTO corrections VALUES (?, ?, ?, ?, ?)", row)
        return cursor, self.transitions(cursor, 1)[0]

    def save(self, checkpoint: Checkpoint) -> None:
        """Save a checkpoint as the latest, and log its loss at intervals.

        It is also kept as a numbered checkpoint once in every `learner.checkpoint_actions`, and as the best if it is.
        """
        data = checkpoint.to_bytes()
        if checkpoint.number // self._checkpoint_interval > self._saved_number // self._checkpoint_interval:
            write_atomically(self.folder / "checkpoints" / f"{checkpoint.number:06d}.safetensors", data)
        if sum(checkpoint.rating) > self._best_rating:
            write_atomically(self.folder / BEST, data)
            self._best_rating = sum(checkpoint.rating)
        write_atomically(self.folder / POLICY, data)
        self._saved_number = checkpoint.number
        if checkpoint.loss and checkpoint.number % _LOSS_INTERVAL_ACTIONS == 0:
            with self._database_access(), self._database:
                row = checkpoint.number, time.time(), checkpoint.loss
                self._database.execute("INSERT OR REPLACE INTO losses VALUES (?, ?, ?)", row)

    def save_snapshot(self, data: bytes) -> None:
        """Replace the run's serialised trainer snapshot atomically."""
        write_atomically(self.folder / SNAPSHOT, data)

    def _open(self, settings: Settings, command: str) -> None:
        try:
            fcntl.flock(self._folder_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RosRlError(f"Another process is writing '{self.folder}'. Stop it, or use another folder.") from None
        self._database = self._connect("rwc")
        if self.rows("SELECT name FROM sqlite_master"):
            version = self._check_format()
            self._check_resumable(settings)
            if version < FORMAT_VERSION:
                self._database.executescript(f"BEGIN; {upgrade_script(version)}")
        else:
            self._database.executescript(SCHEMA)  # It leaves its transaction open for the rows below.
            self._database.execute("INSERT INTO facts VALUES ('id', ?)", (uuid.uuid4().hex,))
        with self._database:
            start = time.time(), command, __version__, json.dumps(settings.flat())
            self._database.execute("INSERT INTO starts VALUES (?, ?, ?, ?)", start)
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            self._database.execute(f"PRAGMA {pragma}")

    def _check_resumable(self, settings: Settings) -> None:
        stored, wanted = Settings().flat() | self.settings, settings.flat()
        fixed = list(_FIXED_FOR_A_RUN)
        if settings.agent.env:
            fixed += _FIXED_FOR_AN_AGENT
        if settings.skills.name:
            fixed += [name for name in wanted if name.startswith("skills.")]
        # An evaluation's metrics must not mix two policies. Training resumes from its own weights anyway.
        if settings.run.mode != "train":
            fixed.append("run.policy")
        for name in fixed:
            if stored[name] != wanted[name]:
                raise RosRlError(
                    f"The run '{self.folder}' has {name} {stored[name]}, not {wanted[name]}. "
                    f"Resume it as it was begun, or use a folder with no {DATABASE}."
                )
        # `bundled` and `scratch` may be mere defaults, and a run that is reopened has the policy of its last start.
        if settings.run.mode == "train" and settings.run.policy not in ("bundled", "scratch", stored["run.policy"]):
            self.check_initial_policy(settings.run.policy)

    def _insert(self, entry: Intent | Result | Trial, cell: str, keep_first: bool) -> None:
        table = _TABLES[type(entry)]
        key, number = ("number", entry.number) if isinstance(entry, Trial) else ("sequence", entry.sequence)
        where = f"WHERE cell = ? AND {key} = ?"
        stored = self.rows(f"SELECT * FROM {table} {where}", (cell, number))
        if stored and keep_first:
            return
        if isinstance(entry, Intent) and not stored:
            self._check_free_space()
        if isinstance(entry, Result) and not self.rows(f"SELECT 1 FROM intents {where}", (cell, number)):
            raise RosRlError(f"The result {number} of the workcell '{cell}' has no intent. Record the intent first.")
        row = self._row(entry)
        if not stored:
            self._database.execute(
                f"INSERT INTO {table} (cell, {key}, time_s, {', '.join(row)}) VALUES (?, ?, ?{', ?' * len(row)})",
                (cell, number, time.time(), *row.values()),
            )
            if isinstance(entry, Intent) and any(targets := (entry.action.opening_m, entry.action.depth_m)):
                self._database.execute("INSERT INTO finger_targets VALUES (?, ?, ?, ?)", (cell, number, *targets))
            if isinstance(entry, Result) and entry.outcome.slipped:
                self._database.execute("INSERT INTO slips VALUES (?, ?, 1)", (cell, number))
        elif any(stored[0][column] != value for column, value in row.items()):
            raise RosRlError(
                f"The run's {table} already hold another entry with {key} {number} for the workcell '{cell}'. "
                "Give each coordinator its own run.cell."
            )

    def _row(self, entry: Intent | Result | Trial) -> dict[str, Any]:
        if isinstance(entry, Intent):
            row = asdict(entry.action) | {"primitive": entry.action.primitive.label, "trial": entry.trial}
            del row["opening_m"], row["depth_m"]
            return row | {"before": self._put_heightmap(entry.before.heightmap), "was_holding": entry.before.holding}
        if isinstance(entry, Result):
            row = asdict(entry.outcome) | asdict(entry.score) | {"after": self._put_heightmap(entry.after.heightmap)}
            del row["slipped"]
            return row
        row = {"actions": entry.actions, "ending": entry.ending}
        for prefix, verdict in (("seen", entry.seen), ("true", entry.truth)):
            row |= {f"{prefix}_{key}": value for key, value in asdict(verdict).items()} if verdict else {}
        return row

    def _check_free_space(self) -> None:
        """Refuse to begin an action whose result might not fit on the disk."""
        if (free_mb := shutil.disk_usage(self.folder).free // 10**6) < self._reserve_mb:
            raise StorageError(
                f"The disk of the run '{self.folder}' is nearly full: {free_mb} MB are free, under run.reserve_mb. "
                "Nothing is lost; make room."
            )

    def _put_heightmap(self, heightmap: Heightmap) -> str:
        """Store a heightmap and return its digest. An action's `after` and the next one's `before` are stored once."""
        layers = heightmap.height_m, heightmap.color, heightmap.background_m
        content = heightmap.workspace, *(None if each is None else each.tobytes() for each in layers)
        if content != self._last_packed[0]:
            self._last_packed = content, _pack_layers(heightmap)
        images = (data and self._put_image(data) for data in self._last_packed[1])
        row = json.dumps(asdict(heightmap.workspace)), *images
        digest = _digest(json.dumps(row).encode())
        self._database.execute("INSERT OR IGNORE INTO heightmaps VALUES (?, ?, ?, ?, ?)", (digest, *row))
        return digest

    def _put_episode_data(self, episodes: Iterable[EpisodeData]) -> None:
        for data in map(pack_episode_data, episodes):
            self._database.execute("INSERT OR IGNORE INTO tracks VALUES (NULL, ?, ?)", (_digest(data), data))

    def _put_image(self, data: bytes) -> str:
        digest = _digest(data)
        self._database.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", (digest, data))
        return digest


def _pack_layers(heightmap: Heightmap) -> tuple[bytes, bytes, bytes | None]:
    background = None if heightmap.background_m is None else pack_heights(heightmap.background_m)
    return pack_heights(heightmap.height_m), pack_color(heightmap.color, heightmap.height_m), background


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
