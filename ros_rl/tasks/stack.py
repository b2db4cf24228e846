"""Stack equal cubes, in any order or in a given one."""

from ros_rl.core.actions import Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.colors import pixels_of_color
from ros_rl.tasks.building import Building
from ros_rl.tasks.towers import Tower, faces


class Stack(Building):
    place_reach_m = 0.0

    def read(self, heightmap: Heightmap) -> Reading:
        task = self.settings.task
        towers = self._towers(heightmap).all
        if task.colors:
            return self._read_in_order(heightmap, towers)
        levels = min(towers[0].levels, task.blocks) if towers else 1
        return Reading(levels / task.blocks, faces([towers[0]], heightmap) if levels > 1 else None)

    def _read_in_order(self, heightmap: Heightmap, towers: tuple[Tower, ...]) -> Reading:
        """Only tops can be seen. A tower counts if its top is right, and what should be under it is nowhere else."""
        order = [pixels_of_color(heightmap, name) for name in self.settings.task.color_names]
        tops = [next((at for at, cells in enumerate(order) if cells[each.cells].mean() > 0.5), None) for each in towers]
        for tower, top in zip(towers, tops, strict=True):
            if top == tower.levels - 1 and not any(below in tops for below in range(top)):
                wanted = order[tower.levels] if tower.levels < len(order) else None
                return Reading(tower.levels / len(order), faces([tower], heightmap), wanted)
        return Reading(0.0)
