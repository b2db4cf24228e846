"""Curves as SVG."""

from collections.abc import Sequence

from ros_rl.reports.curves import Curve

COLORS = ("#2563eb", "#c2570c", "#15803d", "#9333ea", "#be185d", "#0e7490", "#854d0e", "#475569")
_WIDTH, _HEIGHT, _LEFT, _TOP, _POINTS = 420, 170, 42, 8, 200


def chart(curves: Sequence[Curve], actions: int) -> str:
    """One kind of curve, of each run. Empty if none of them has a point."""
    if not any(curve.actions for curve in curves):
        return ""

    def at(action: float, share: float) -> str:
        return f"{_LEFT + _WIDTH * action / actions:.1f},{_TOP + _HEIGHT * (1 - share):.1f}"

    parts = [
        f'<svg viewBox="0 0 {_WIDTH + _LEFT + 26} {_HEIGHT + _TOP + 24}" role="img" aria-label="{curves[0].title}">'
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        y = _TOP + (1 - share) * _HEIGHT
        parts.append(f'<path d="M{_LEFT} {y}h{_WIDTH}" class="grid"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{share:.0%}</text>')
    for share, label in ((0, "0"), (0.5, "actions"), (1, f"{actions:,}")):
        parts.append(
            f'<text x="{_LEFT + share * _WIDTH}" y="{_TOP + _HEIGHT + 18}" text-anchor="middle">{label}</text>'
        )
    for curve, color in zip(curves, COLORS, strict=False):
        if points := curve.points(_POINTS):
            band = [at(x, low) for x, _, low, _ in points] + [at(x, high) for x, _, _, high in reversed(points)]
            line = [at(x, share) for x, share, _, _ in points]
            parts.append(f'<polygon points="{" ".join(band)}" fill="{color}"/>')
            parts.append(f'<polyline points="{" ".join([line[0], *line])}" stroke="{color}"/>')
    return f"<figure><figcaption>{curves[0].title}</figcaption>{''.join(parts)}</svg></figure>"
