"""A task of your own: bring every cube into a zone.

PYTHONPATH=examples ./run train --task gather:Gather --actions 500 --out runs/gather
"""

import numpy as np

from ros_rl.core.heightmap import Heightmap
from ros_rl.tasks import Reading, Task

ZONE_FRACTION = 0.4  # of the workspace, at its low end in y


class Gather(Task):
    """Progress is the fraction of the cubes that lie in the zone."""

    place_reach_m = 1.0  # a cube may be put down anywhere

    def read(self, heightmap: Heightmap) -> Reading:
        """Return the progress, the cubes that already count, and the free part of the zone."""
        occupied = heightmap.surface_m > 0.02
        zone = np.zeros_like(occupied)
        zone[: round(ZONE_FRACTION * len(zone))] = True
        # Volumes in cubes, rounded, since any fall in the progress is a setback, even one that is only noise.
        cube_m3 = float(np.median(heightmap.surface_m[occupied])) ** 3 if occupied.any() else 1.0
        inside_m3 = float(heightmap.surface_m[occupied & zone].sum()) * heightmap.workspace.resolution_m**2
        return Reading(
            min(round(inside_m3 / cube_m3) / self.settings.task.blocks, 1.0), occupied & zone, zone & ~occupied
        )
