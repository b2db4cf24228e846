"""The colours (RGB, 0 to 1) and shapes that a goal can name, and that the simulator's blocks have."""

SHAPE_NAMES = ("cube", "cuboid", "plank", "half cube", "cylinder", "half cylinder", "triangle", "arch")

COLORS: dict[str, tuple[float, float, float]] = {
    "red": (0.86, 0.22, 0.2),
    "blue": (0.2, 0.45, 0.85),
    "green": (0.25, 0.68, 0.32),
    "yellow": (0.96, 0.78, 0.18),
    "orange": (0.95, 0.52, 0.15),
    "purple": (0.58, 0.36, 0.74),
    "cyan": (0.2, 0.74, 0.76),
    "pink": (0.94, 0.52, 0.7),
}
