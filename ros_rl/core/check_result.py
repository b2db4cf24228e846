"""The result of a workcell check, as `ros-rl doctor` and the executor report it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CheckResult:
    """Whether one part of the workcell is ready, and why."""

    name: str  # what was checked, such as "controller"
    ready: bool
    message: str  # what was measured and, if it is not ready, the remedy
