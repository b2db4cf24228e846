"""Errors that are shown to the user as one message, without a traceback."""

import difflib
from collections.abc import Iterable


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
    """The error for a misspelt name, with the nearest valid one."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0.0)[0]
    choices = f" Choose from: {', '.join(names)}." if len(names) <= 8 else ""
    return RosRlError(f"Unknown {kind} '{name}'. Did you mean '{nearest}'?{choices}")
