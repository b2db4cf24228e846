"""Errors that are shown to the user as one message, without a traceback."""

import difflib
from collections.abc import Iterable

_MIN_SIMILARITY = 0.65  # a valid name that is at least this similar is suggested
_MAX_LISTED = 40  # with more valid names than this, the message does not list them
_MAX_LISTED_WITH_SUGGESTION = 8


class RosRlError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""


class DeadlineError(RosRlError):
    """A wait timed out. The message names what was waited for."""


class UnsafeMotionError(RosRlError):
    """A motion was refused during planning, so nothing has moved."""


class MotionError(RosRlError):
    """A motion failed during execution. The arm is not at the end of the planned trajectory."""


class ContactError(MotionError):
    """A motion was stopped at the force limit. The arm stands still, and may be moved again."""

    @classmethod
    def at(cls, force_n: float, limit_n: float) -> "ContactError":
        """Return the error for a measured force over the limit, both in newtons."""
        return cls(f"The tool met {force_n:.0f} N, over the limit of {limit_n:g} N, so the arm backed off.")

    @classmethod
    def deflected(cls) -> "ContactError":
        """Return the error for a compliant arm that a contact under the force limit keeps off its path."""
        return cls("A contact kept the arm off its path, so the arm backed off.")


class DisturbedError(RosRlError):
    """The table differs from the action's heightmap, or holds something too tall. Nothing has moved."""


class TableChangedError(DisturbedError):
    """The table has changed since it was observed. A new heightmap remedies that, once the table is still."""


class NotSeenError(RosRlError):
    """A skill needs an object that the camera does not see."""


class GoalRefusedError(RosRlError):
    """An arrangement cannot be built from the objects on the table. The message names the object."""

    from_start = False  # Whether that was so before the trial's first action.


class StorageError(RosRlError):
    """A log entry could not be written, as on a full disk. Earlier entries are kept, and it may be sent again."""


class CancelledError(RosRlError):
    """The work was stopped on request."""


def unknown_name_error(kind: str, name: object, valid: Iterable[str]) -> RosRlError:
    """Return the error for a name that is not valid. It suggests a valid one only if that is a near miss."""
    names = list(valid)
    similarity = {each: _similarity(str(name)[:200].lower(), each.lower()) for each in names}
    nearest = max(names, key=similarity.__getitem__, default="")
    suggestion = f" Did you mean '{nearest}'?" if similarity.get(nearest, 0) >= _MIN_SIMILARITY else ""
    if len(names) <= (_MAX_LISTED_WITH_SUGGESTION if suggestion else _MAX_LISTED):
        return RosRlError(f"Unknown {kind} '{name}'.{suggestion} Choose from: {', '.join(names)}.")
    remedy = " `ros-rl settings` lists them all." if kind == "setting" else " Check its spelling."
    return RosRlError(f"Unknown {kind} '{name}'.{suggestion or remedy}")


def _similarity(given: str, valid: str) -> float:
    """Return a similarity from 0 to 1.

    A shared section or file extension does not count, or all settings of a section would be similar.
    """
    given_parts, valid_parts = given.split("."), valid.split(".")
    if (
        len(valid_parts) == 2 and given_parts[-1] == valid_parts[-1] and given_parts != valid_parts
    ):  # The right setting in another section.
        return 0.8 + 0.2 * difflib.SequenceMatcher(None, given_parts[0], valid_parts[0]).ratio()
    given_parts, valid_parts = (
        [each for each in given_parts if each not in valid_parts],
        [each for each in valid_parts if each not in given_parts],
    )
    if len(valid_parts) > len(given_parts) and "." not in given:  # A file without extension, or a bare setting name.
        return max(difflib.SequenceMatcher(None, given, each).ratio() for each in valid.split("."))
    return difflib.SequenceMatcher(None, ".".join(given_parts), ".".join(valid_parts)).ratio()
