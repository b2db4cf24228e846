"""Times and durations."""

from typing import Any


def seconds(stamp: Any) -> float:
    """Of a builtin_interfaces Time or Duration."""
    return float(stamp.sec + stamp.nanosec * 1e-9)


def stamp_fields(time_s: float) -> dict[str, int]:
    sec, nanosec = divmod(round(time_s * 1e9), 10**9)
    return {"sec": sec, "nanosec": nanosec}
