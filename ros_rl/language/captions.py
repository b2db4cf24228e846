"""A user's own words for the moves of a run: a table with an action's number and a command in each row."""

import csv
import io
import re
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import read_text

_MAX_BYTES = 10_000_000


def read_captions(path: Path, most_characters: int) -> dict[int, str]:
    """The columns are found by their titles, so the CSV of `ros-rl export` serves once it has one for the command."""
    text = read_text(path, "file of captions", _MAX_BYTES)
    for delimiter in ",;\t|":
        try:
            rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise RosRlError(f"'{path}' is no CSV file ({error}). Save it again as one.") from None
        for at, row in enumerate(rows):
            titles = [cell.strip().lower() for cell in row]
            if {"action", "command"} <= set(titles):
                return _captions(path, rows, at + 1, titles, delimiter, most_characters)
    raise RosRlError(f"'{path}' has no columns called action and command. Put those titles above them.")


def _captions(
    path: Path, rows: list[list[str]], first: int, titles: list[str], delimiter: str, most_characters: int
) -> dict[int, str]:
    captions: dict[int, str] = {}
    for line, row in enumerate(rows[first:], first + 1):
        last = len(titles) - 1
        row = [*row[:last], f"{delimiter} ".join(row[last:])]  # an unquoted comma stays in the last
        cells = dict(zip(titles, row, strict=False))
        number, command = cells.get("action", "").strip(), " ".join(cells.get("command", "").split())
        if not re.search(r"\w", command) or (number.lower(), command.lower()) == ("action", "command"):
            continue
        if not (whole := re.fullmatch(r"(\d{1,15})([.,]0+)?", number)) or len(command) > most_characters:
            raise RosRlError(
                f"Row {line} of '{path}' needs an action's number, not '{number[:20]}', and a command of up to "
                f"{most_characters} characters. Correct it."
            )
        if captions.setdefault(int(whole[1]), command) != command:
            raise RosRlError(f"Row {line} of '{path}' gives action {whole[1]} a second command. Keep one.")
    if not captions:
        raise RosRlError(f"'{path}' has no command under its titles. Write one beside each grasp's number.")
    return captions
