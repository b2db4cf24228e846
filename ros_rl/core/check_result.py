"""What a check of a cell found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CheckResult:
    name: str  # what was checked, such as "controller"
    ready: bool
    message: str  # what was seen; and if it is not ready, the remedy
