"""Finding the model file that a setting or a flag names: one that is bundled with ros_rl, or the user's own."""

from collections.abc import Sequence
from pathlib import Path

from ros_rl.core.errors import RosRlError
from ros_rl.core.files import expand_home

# The values of run.policy that are not paths.
BUILT_IN_POLICIES = ("bundled", "scratch", "random", "heuristic", "antipodal", "template")


def resolve_model(name: str, bundled: Path, option: str, other_names: Sequence[str] = ()) -> Path:
    """Return the path of an existing file or folder.

    Args:
        name: `bundled`, or a path.
        bundled: The file that `bundled` stands for.
        option: The setting or flag that gave the name, for the error.
        other_names: Further valid values of that option, which the caller handles. The error lists them.
    """
    if not (path := bundled if name == "bundled" else expand_home(name)).exists():
        names = ", ".join(["bundled", *other_names])
        raise RosRlError(f"{option} is '{name}', which does not exist. Give a path, or one of: {names}.")
    return path
