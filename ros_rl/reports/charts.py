"""Line charts and animated top-down paths, as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

# One for each run on a page.
COLORS = ("#2563eb", "#c2570c", "#15803d", "#9333ea", "#be185d", "#0e7490", "#854d0e", "#475569")
CURVE_POINTS = 200  # The most that a curve is drawn with.
# Lengths are in SVG user units.
_WIDTH = 420
_HEIGHT = 170
_LEFT_MARGIN = 52
_TOP_MARGIN = 8
_PATH_PLOT_SIDE = 200
_ANIMATION_STEP_S = 0.1  # For each point of a path.
_LOOP_ATTRIBUTES = 'calcMode="linear" repeatCount="indefinite"'
_PATH_COLORS = {"tool": COLORS[0], "cube": COLORS[1]}

Points = Sequence[tuple[int, float, float, float]]  # Each is x, a value, and the bounds of its interval.


def line_chart(title: str, curves: Sequence[Points], x_max: int, x_label: str = "actions", is_rate: bool = True) -> str:
    """Return an HTML figure with one line and confidence band for each run; empty if no curve has a point.

    Args:
        title: The caption.
        curves: One for each run, coloured in the order of `COLORS`.
        x_max: Where the x axis ends. It starts at 0.
        x_label: What the x axis counts.
        is_rate: Whether the y axis runs from 0 to 100 %, instead of fitting the values.
    """
    if not any(curves):
        return ""
    values = [0.0, 1.0] if is_rate else [value for points in curves for point in points for value in point[1:]]
    minimum, span = min(values), max(values) - min(values) or 1.0
    digits = max(1 - math.floor(math.log10(span)), 0)

    def coordinates(x: float, value: float) -> str:
        y = _TOP_MARGIN + _HEIGHT * (1 - (value - minimum) / span)
        return f"{_LEFT_MARGIN + _WIDTH * x / x_max:.1f},{y:.1f}"

    view_box = f"0 0 {_WIDTH + _LEFT_MARGIN + 26} {_HEIGHT + _TOP_MARGIN + 24}"
    parts = [f'<svg viewBox="{view_box}" role="img" aria-label="{escape(title)}">']
    for fraction in (0, 0.25, 0.5, 0.75, 1):
        y = _TOP_MARGIN + (1 - fraction) * _HEIGHT
        label = f"{fraction:.0%}" if is_rate else f"{minimum + fraction * span:.{digits}f}"
        parts.append(f'<path d="M{_LEFT_MARGIN} {y}h{_WIDTH}" class="grid"/>')
        parts.append(f'<text x="{_LEFT_MARGIN - 6}" y="{y + 4}" text-anchor="end">{label}</text>')
    for fraction, label in ((0, "0"), (0.5, x_label), (1, f"{x_max:,}")):
        x = _LEFT_MARGIN + fraction * _WIDTH
        parts.append(f'<text x="{x}" y="{_TOP_MARGIN + _HEIGHT + 18}" text-anchor="middle">{label}</text>')
    for points, color in zip(curves, COLORS, strict=False):
        if points:
            band = [coordinates(x, low) for x, _, low, _ in points] + [
                coordinates(x, high) for x, _, _, high in reversed(points)
            ]
            line = [coordinates(x, value) for x, value, _, _ in points]
            parts.append(f'<polygon points="{" ".join(band)}" fill="{color}"/>')
            parts.append(f'<polyline points="{" ".join([line[0], *line])}" stroke="{color}"/>')
    return f"<figure><figcaption>{escape(title)}</figcaption>{''.join(parts)}</svg></figure>"


def path_plot(caption: str, paths_m: Mapping[str, Sequence[Sequence[float]]], bounds_m: Sequence[float]) -> str:
    """Return an HTML figure of the table from above, with a dot that runs along each path.

    Args:
        caption: The caption.
        paths_m: Lists of (x, y) by name. `tool` and `cube` are drawn as paths; any other, such as the goal, as a
            ring at its last point.
        bounds_m: The table's x_min, x_max, y_min and y_max.
    """
    x0, x1, y0, y1 = bounds_m
    scale = _PATH_PLOT_SIDE / max(x1 - x0, y1 - y0)
    parts = [f'<rect width="{scale * (x1 - x0):.0f}" height="{scale * (y1 - y0):.0f}" fill="#f4f6f9"/>']
    duration_s = 1 + _ANIMATION_STEP_S * max(map(len, paths_m.values()))
    for name, path_m in paths_m.items():
        points = [f"{scale * (x_m - x0):.1f},{scale * (y1 - y_m):.1f}" for x_m, y_m in path_m]
        if color := _PATH_COLORS.get(name):
            motion = f'values="{";".join([*points, points[-1]])}" dur="{duration_s:.1f}s"'
            parts.append(f'<polyline points="{" ".join(points)}" stroke="{color}" opacity="0.5"/>')
            parts.append(f'<circle r="5" fill="{color}"><animateMotion {motion} {_LOOP_ATTRIBUTES}/></circle>')
        elif points:
            parts.append(f'<circle r="10" transform="translate({points[-1]})" fill="none" stroke="{COLORS[2]}"/>')
    view_box = f"0 0 {_PATH_PLOT_SIDE} {_PATH_PLOT_SIDE}"
    svg = f'<svg viewBox="{view_box}" role="img" aria-label="{escape(caption)}">{"".join(parts)}</svg>'
    return f"<figure>{svg}<figcaption>{escape(caption)}</figcaption></figure>"
