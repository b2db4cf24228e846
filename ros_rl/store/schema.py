"""The SQL tables of a run's database. docs/formats.md describes them."""

FORMAT_VERSION = 6
APPLICATION_ID = int.from_bytes(b"rsrl", "big")

# An operator's latest correction of an action is stored beside its result, which is never changed.
_ADDED_IN_V2 = (
    """corrections (
    cell TEXT NOT NULL, sequence INTEGER NOT NULL, corrected_s REAL NOT NULL, verdict TEXT NOT NULL,
    corrected_reward REAL NOT NULL,
    PRIMARY KEY (cell, sequence)
)""",
    "notes (time_s REAL NOT NULL, position INTEGER NOT NULL, kind TEXT NOT NULL, content TEXT NOT NULL)",
    "losses (number INTEGER PRIMARY KEY, time_s REAL NOT NULL, loss REAL NOT NULL)",
)
_ADDED_IN_V3 = (
    """episodes (
    number INTEGER PRIMARY KEY, time_s REAL NOT NULL, steps INTEGER NOT NULL, reward REAL NOT NULL, success INTEGER,
    terms TEXT NOT NULL, paths TEXT NOT NULL
)""",
)
# A row of `tracks` holds one episode's per-step data.
_ADDED_IN_V4 = ("tracks (number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL)",)
# An action has a row here only if it has an opening or a depth of its own.
_ADDED_IN_V5 = (
    """finger_targets (
    cell TEXT NOT NULL, sequence INTEGER NOT NULL, opening_m REAL NOT NULL, depth_m REAL NOT NULL,
    PRIMARY KEY (cell, sequence)
)""",
)
# A grasp has a row here if it lost its object on the way.
_ADDED_IN_V6 = ("slips (cell TEXT NOT NULL, sequence INTEGER NOT NULL, slipped INTEGER, PRIMARY KEY (cell, sequence))",)
VERDICTS = ("success", "failure", "discard")  # What an operator may correct an action to.


def tables_added_since(version: int) -> list[str]:
    """Return the definitions of the tables that a run of that version lacks. No version has changed a table."""
    newer = (_ADDED_IN_V2, _ADDED_IN_V3, _ADDED_IN_V4, _ADDED_IN_V5, _ADDED_IN_V6)[version - 1 :]
    return [table for tables in newer for table in tables]


def upgrade_script(version: int) -> str:
    """Return the SQL that upgrades a database from that version to the current one."""
    tables = "".join(f"CREATE TABLE {table};" for table in tables_added_since(version))
    return f"{tables} PRAGMA user_version = {FORMAT_VERSION};"


SCHEMA = f"""
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE starts (time_s REAL NOT NULL, command TEXT NOT NULL, version TEXT NOT NULL, settings TEXT NOT NULL);
CREATE TABLE images (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE heightmaps (
    digest TEXT PRIMARY KEY, workspace TEXT NOT NULL,
    height TEXT NOT NULL REFERENCES images, color TEXT NOT NULL REFERENCES images, background TEXT REFERENCES images
);
CREATE TABLE intents (
    cell TEXT NOT NULL, sequence INTEGER NOT NULL, time_s REAL NOT NULL, trial INTEGER NOT NULL,
    before TEXT NOT NULL REFERENCES heightmaps, was_holding INTEGER NOT NULL,
    primitive TEXT NOT NULL, x_m REAL NOT NULL, y_m REAL NOT NULL, z_m REAL NOT NULL, yaw_rad REAL NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (cell, sequence)
);
CREATE TABLE results (
    position INTEGER PRIMARY KEY,
    cell TEXT NOT NULL, sequence INTEGER NOT NULL, time_s REAL NOT NULL,
    after TEXT NOT NULL REFERENCES heightmaps,
    grasped INTEGER NOT NULL, holding INTEGER NOT NULL, refusal TEXT NOT NULL,
    reward REAL NOT NULL, progress REAL NOT NULL, succeeded INTEGER NOT NULL, changed INTEGER NOT NULL,
    setback INTEGER NOT NULL, finished INTEGER NOT NULL,
    UNIQUE (cell, sequence), FOREIGN KEY (cell, sequence) REFERENCES intents
);
CREATE TABLE trials (
    cell TEXT NOT NULL, number INTEGER NOT NULL, time_s REAL NOT NULL, actions INTEGER NOT NULL, ending TEXT NOT NULL,
    seen_completed INTEGER NOT NULL, seen_lifted INTEGER NOT NULL, seen_lost INTEGER NOT NULL,
    true_completed INTEGER, true_lifted INTEGER, true_lost INTEGER,
    PRIMARY KEY (cell, number)
);
{upgrade_script(1)}
PRAGMA application_id = {APPLICATION_ID};
"""
