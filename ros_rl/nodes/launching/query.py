"""Answers what a launch file asks with `$(command ...)`, since launch XML cannot read a settings file itself.

    python3 -m ros_rl.nodes.launching.query setting NAME [DEFAULT]
    python3 -m ros_rl.nodes.launching.query launchers

`ros2 launch` runs this module once for each query, so it imports little. `ros-rl launch` calls `answer` directly.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings_file import read_settings_file
from ros_rl.nodes.launching.watchdog import LAUNCHERS_VARIABLE

COMMAND = ("python3", "-P", "-m", "ros_rl.nodes.launching.query")
# The path is passed in the environment, because a command line would be split at its spaces and quotes.
SETTINGS_FILE_VARIABLE = "ROS_RL_SETTINGS_FILE"
# A launch file's conditions know fewer spellings than a settings file does.
_BOOLEANS = {"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}


def answer(words: Sequence[str], environment: Mapping[str, str], launcher_pid: int) -> str:
    """Return a setting's value in the settings file, or else the default; or the process ids of the launchers."""
    match words:
        case ["setting", name, *default] if len(default) <= 1:
            return _setting(Path(environment.get(SETTINGS_FILE_VARIABLE, "")), name, "".join(default))
        case ["launchers"]:
            return f"{environment.get(LAUNCHERS_VARIABLE, '')} {launcher_pid}".strip()
    raise RosRlError(f"A launch file asks for '{' '.join(words)}'. Ask for 'setting NAME DEFAULT' or 'launchers'.")


def file_settings(environment: Mapping[str, str]) -> dict[str, object]:
    """Return the settings in the launch's settings file, or none for a node that was started by hand."""
    return read_settings_file(Path(path)) if (path := environment.get(SETTINGS_FILE_VARIABLE)) else {}


def _setting(path: Path, name: str, default: str) -> str:
    # A file that does not exist is reported when the launch is checked.
    value = read_settings_file(path).get(name, "") if os.path.lexists(path) else ""
    if not isinstance(value, str):
        from ros_rl.core.settings import Settings

        value = str(Settings().updated({name: value}).flat()[name])
    if value and default in ("true", "false"):
        if value.lower() not in _BOOLEANS:
            raise RosRlError(f"{name} is '{value}' in '{path}', but must be true or false.")
        return _BOOLEANS[value.lower()]
    return value or default


def _main() -> int:
    try:
        file_settings(os.environ)
        sys.stdout.write(answer(sys.argv[1:], os.environ, os.getppid()))
    except RosRlError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(_main())
