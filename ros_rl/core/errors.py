"""Errors that are shown to the user as one message, without a traceback."""

import difflib
from collections.abc import Iterable

_NEAR_MISS = 0.65


class RosRlError(Exception):
    """Something that the user can mend. The message names the cause and the remedy."""


class DeadlineError(RosRlError):
    """A wait ran out. The message names what was waited for."""


class UnsafeMotionError(RosRlError):
    """A motion was refused while it was planned, so nothing has moved."""


class MotionError(RosRlError):
    """A motion failed under way. The arm is not where the plan ended."""


class ContactError(MotionError):
    """A motion was stopped at the force limit. The arm stands still, and may be moved again."""

    @classmethod
    def at(cls, force_n: float, limit_n: float) -> "ContactError":
        return cls(f"The tool met {force_n:.0f} N, over the limit of {limit_n:g} N, so the arm backed off.")


class DisturbedError(RosRlError):
    """The table is not as the action's heightmap shows it, or holds something too tall. Nothing has moved."""


class TableChangedError(DisturbedError):
    """The kind of disturbance that a new heightmap remedies, once the table is still."""


class NotSeenError(RosRlError):
    """A skill needs an object that the camera does not see."""


class StorageError(RosRlError):
    """An entry could not be written, as on a full disk. All before it is kept, and it may be sent again."""


class CancelledError(RosRlError):
    """The work was stopped on request."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> RosRlError:
    """Return the error for a name that is not valid. It suggests a valid one only if that is a near miss."""
    names = list(valid)
    likeness = {each: _likeness(str(name)[:200].lower(), each.lower()) for each in names}
    nearest = max(names, key=likeness.__getitem__, default="")
    suggestion = f" Did you mean '{nearest}'?" if likeness.get(nearest, 0) >= _NEAR_MISS else ""
    if len(names) <= (8 if suggestion else 40):
        return RosRlError(f"Unknown {kind} '{name}'.{suggestion} Choose from: {', '.join(names)}.")
    remedy = " `ros-rl settings` lists them all." if kind == "setting" else " Check its spelling."
    return RosRlError(f"Unknown {kind} '{name}'.{suggestion or remedy}")


def _likeness(given: str, valid: str) -> float:
    """From 0 to 1. A shared section or file ending does not count, or all settings of a section would be alike."""
    ours, theirs = given.split("."), valid.split(".")
    if len(theirs) == 2 and ours[-1] == theirs[-1] and ours != theirs:  # The right setting in another section.
        return 0.8 + 0.2 * difflib.SequenceMatcher(None, ours[0], theirs[0]).ratio()
    ours, theirs = [each for each in ours if each not in theirs], [each for each in theirs if each not in ours]
    if len(theirs) > len(ours) and "." not in given:  # A file's name without its ending, or a setting's own name.
        return max(difflib.SequenceMatcher(None, given, each).ratio() for each in valid.split("."))
    return difflib.SequenceMatcher(None, ".".join(ours), ".".join(theirs)).ratio()
