"""Curves and paths as SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

COLORS = ("#2563eb", "#c2570c", "#15803d", "#9333ea", "#be185d", "#0e7490", "#854d0e", "#475569")
POINTS = 200  # of a curve
_WIDTH, _HEIGHT, _LEFT, _TOP = 420, 170, 52, 8
_SIDE, _STEP_S = 200, 0.1
_FOR_EVER = 'calcMode="linear" repeatCount="indefinite"'
_PATH_COLORS = {"tool": COLORS[0], "cube": COLORS[1]}

Points = Sequence[tuple[int, float, float, float]]  # x, a value, and the ends of its interval


def chart(title: str, curves: Sequence[Points], end: int, unit: str = "actions", shares: bool = True) -> str:
    """One kind of curve, of each run. Empty if none of them has a point."""
    if not any(curves):
        return ""
    values = [0.0, 1.0] if shares else [value for points in curves for point in points for value in point[1:]]
    least, span = min(values), max(values) - min(values) or 1.0
    digits = max(1 - math.floor(math.log10(span)), 0)

    def at(x: float, value: float) -> str:
        return f"{_LEFT + _WIDTH * x / end:.1f},{_TOP + _HEIGHT * (1 - (value - least) / span):.1f}"

    parts = [f'<svg viewBox="0 0 {_WIDTH + _LEFT + 26} {_HEIGHT + _TOP + 24}" role="img" aria-label="{escape(title)}">']
    for share in (0, 0.25, 0.5, 0.75, 1):
        y, label = _TOP + (1 - share) * _HEIGHT, f"{share:.0%}" if shares else f"{least + share * span:.{digits}f}"
        parts.append(f'<path d="M{_LEFT} {y}h{_WIDTH}" class="grid"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{label}</text>')
    for share, label in ((0, "0"), (0.5, unit), (1, f"{end:,}")):
        parts.append(
            f'<text x="{_LEFT + share * _WIDTH}" y="{_TOP + _HEIGHT + 18}" text-anchor="middle">{label}</text>'
        )
    for points, color in zip(curves, COLORS, strict=False):
        if points:
            band = [at(x, low) for x, _, low, _ in points] + [at(x, high) for x, _, _, high in reversed(points)]
            line = [at(x, value) for x, value, _, _ in points]
            parts.append(f'<polygon points="{" ".join(band)}" fill="{color}"/>')
            parts.append(f'<polyline points="{" ".join([line[0], *line])}" stroke="{color}"/>')
    return f"<figure><figcaption>{escape(title)}</figcaption>{''.join(parts)}</svg></figure>"


def path_plot(caption: str, paths_m: Mapping[str, Sequence[Sequence[float]]], edges_m: Sequence[float]) -> str:
    """The table from above, with a dot that runs along each path. The goal is a ring."""
    x0, x1, y0, y1 = edges_m
    scale = _SIDE / max(x1 - x0, y1 - y0)
    parts = [f'<rect width="{scale * (x1 - x0):.0f}" height="{scale * (y1 - y0):.0f}" fill="#f4f6f9"/>']
    duration_s = 1 + _STEP_S * max(map(len, paths_m.values()))
    for name, path_m in paths_m.items():
        points = [f"{scale * (x_m - x0):.1f},{scale * (y1 - y_m):.1f}" for x_m, y_m in path_m]
        if color := _PATH_COLORS.get(name):
            motion = f'values="{";".join([*points, points[-1]])}" dur="{duration_s:.1f}s"'
            parts.append(f'<polyline points="{" ".join(points)}" stroke="{color}" opacity="0.5"/>')
            parts.append(f'<circle r="5" fill="{color}"><animateMotion {motion} {_FOR_EVER}/></circle>')
        elif points:
            parts.append(f'<circle r="10" transform="translate({points[-1]})" fill="none" stroke="{COLORS[2]}"/>')
    svg = f'<svg viewBox="0 0 {_SIDE} {_SIDE}" role="img" aria-label="{escape(caption)}">{"".join(parts)}</svg>'
    return f"<figure>{svg}<figcaption>{escape(caption)}</figcaption></figure>"
