"""Reads captions: a CSV file in which a user gives a command for each of a run's actions."""

import csv
import io
import re
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_text

_MAX_BYTES = 10_000_000


def read_captions(path: Path, max_characters: int) -> dict[int, str]:
    """Return the commands in a CSV file, by action number.

    The `action` and `command` columns are found by their headers, so the CSV of `ros-rl export` can be used once a
    `command` column is added. Rows without a command are skipped.

    Raises:
        RosRlError: If there are no such columns or no commands, a row is malformed, a command is longer than
            `max_characters`, or an action has two different commands.
    """
    text = read_text(path, "file of captions", _MAX_BYTES)
    for delimiter in ",;\t|":
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise RosRlError(f"'{path}' is not a CSV file ({error}). Save it again as CSV.") from None
        for index, row in enumerate(rows):
            headers = [field.strip().lower() for field in row]
            if {"action", "command"} <= set(headers):
                return _parse_rows(path, rows, index + 1, headers, delimiter, max_characters)
    raise RosRlError(f"'{path}' has no columns called action and command. Add a header row with those names.")


def _parse_rows(
    path: Path, rows: list[list[str]], first_row: int, headers: list[str], delimiter: str, max_characters: int
) -> dict[int, str]:
    captions: dict[int, str] = {}
    last_column = len(headers) - 1
    for line, row in enumerate(rows[first_row:], first_row + 1):
        # An unquoted delimiter in the last column is part of its text.
        row = [*row[:last_column], f"{delimiter} ".join(row[last_column:])]
        fields = dict(zip(headers, row, strict=False))
        number = fields.get("action", "").strip()
        command = " ".join(fields.get("command", "").split())
        if not re.search(r"\w", command) or (number.lower(), command.lower()) == ("action", "command"):
            continue
        integer = re.fullmatch(r"(\d{1,15})([.,]0+)?", number)  # Spreadsheets may write 3 as 3.0 or 3,0.
        if not integer or len(command) > max_characters:
            raise RosRlError(
                f"Row {line} of '{path}' has the action '{number[:20]}' and a command of {len(command)} characters. "
                f"Give an action number, and a command of up to {max_characters} characters."
            )
        if captions.setdefault(int(integer[1]), command) != command:
            raise RosRlError(f"Row {line} of '{path}' gives action {integer[1]} a second command. Keep one.")
    if not captions:
        raise RosRlError(f"'{path}' has no command under its header row. Write one beside each grasp's number.")
    return captions
