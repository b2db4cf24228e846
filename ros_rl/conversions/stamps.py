"""Conversion between seconds and builtin_interfaces Time or Duration."""

from typing import Any


def seconds(stamp: Any) -> float:
    """Return a builtin_interfaces Time or Duration in seconds."""
    return float(stamp.sec + stamp.nanosec * 1e-9)


def stamp_fields(time_s: float) -> dict[str, int]:
    """Return the `sec` and `nanosec` fields of a Time or Duration."""
    sec, nanosec = divmod(round(time_s * 1e9), 10**9)
    return {"sec": sec, "nanosec": nanosec}
