"""A figure beside its target."""

from typing import Any


def at_least(name: str, value: float, target: float) -> dict[str, Any]:
    return {"name": name, "value": round(float(value), 4), "target": target, "met": bool(value >= target)}


def at_most(name: str, value: float, target: float) -> dict[str, Any]:
    return {"name": name, "value": round(float(value), 4), "target": target, "met": bool(value <= target)}
