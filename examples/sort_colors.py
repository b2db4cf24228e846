"""A task of your own, with its scene and its ground-truth check: red cubes to one side, and blue ones to the other.

PYTHONPATH=examples ./run train --task sort_colors:SortColors --actions 500 --out runs/sort
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import ros_rl

EDGE_M = 0.045
COLORS = ("red", "red", "blue", "blue")
SIDES = {"red": -1, "blue": 1}  # The sign of y in each colour's zone.
ZONE_FROM_M = 0.1


class SortColors(ros_rl.Task):
    """Progress is the fraction of the cubes that lie in their colour's zone."""

    place_reach_m = 1.0  # A cube may be put down anywhere.

    def read(self, heightmap: ros_rl.Heightmap) -> ros_rl.Reading:
        """Return the progress, the cubes that are sorted, and those that are not."""
        done = np.any([ros_rl.pixels_of_color(heightmap, name) & self.zone(name) for name in SIDES], axis=0)
        volume_m3 = heightmap.surface_m[done].sum() * heightmap.workspace.resolution_m**2
        progress = min(round(float(volume_m3) / EDGE_M**3) / len(COLORS), 1.0)
        return ros_rl.Reading(progress, built=done, wanted=(heightmap.surface_m > 0.02) & ~done)

    def read_holding(
        self, heightmap: ros_rl.Heightmap, held: ros_rl.HeldObject, reading: ros_rl.Reading
    ) -> ros_rl.Reading:
        """Show the network the free part of the zone in which the held cube belongs."""
        if held.color not in SIDES:
            return reading
        return replace(reading, wanted=self.zone(held.color, margin_m=EDGE_M / 2) & (heightmap.surface_m < 0.02))

    def lay_out(self, rng: np.random.Generator) -> list[dict[str, object]]:
        """Put the cubes in a loose line between the zones, in a random order."""
        places_m = rng.permutation(np.linspace(0.36, 0.64, len(COLORS)))
        return [
            {"box": [EDGE_M] * 3, "at": [x_m, rng.uniform(-0.05, 0.05)], "yaw": rng.uniform(0, 1.5), "color": color}
            for color, x_m in zip(COLORS, places_m, strict=True)
        ]

    def is_complete(self, objects: Sequence[ros_rl.ObjectPose]) -> bool:
        """Return whether each cube's centre is on the table, in its zone."""
        pairs = zip(COLORS, (each.position_m for each in objects), strict=True)
        return all(SIDES[color] * y_m > ZONE_FROM_M and z_m > 0 for color, (_, y_m, z_m) in pairs)

    def zone(self, color: str, margin_m: float = 0.0) -> np.ndarray:
        """Return the heightmap's pixels in a colour's zone."""
        return SIDES[color] * self.settings.workspace.centres_m()[..., 1] > ZONE_FROM_M + margin_m
