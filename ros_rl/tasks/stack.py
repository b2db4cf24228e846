"""The task `stack`: stack equal cubes, in any order or in a given order of colours."""

from ros_rl.core.actions import Reading
from ros_rl.core.heightmap import Heightmap
from ros_rl.perception.colors import pixels_of_color
from ros_rl.tasks.building import Building
from ros_rl.tasks.towers import Tower, top_face_mask


class Stack(Building):
    """Builds one tower of all the cubes."""

    place_reach_m = 0.0

    def read(self, heightmap: Heightmap) -> Reading:
        """Return the fraction of the cubes that are in the tallest tower, and mark its top as built."""
        task = self.settings.task
        towers = self._towers(heightmap).all
        if task.colors:
            return self._read_in_order(heightmap, towers)
        levels = min(towers[0].levels, task.blocks) if towers else 1
        return Reading(levels / task.blocks, top_face_mask([towers[0]], heightmap) if levels > 1 else None)

    def _read_in_order(self, heightmap: Heightmap, towers: tuple[Tower, ...]) -> Reading:
        """Count a tower if its top has the right colour, and the colours that belong under it are on no other top."""
        order = [pixels_of_color(heightmap, name) for name in self.settings.task.color_names]
        tops = [next((at for at, mask in enumerate(order) if mask[each.pixels].mean() > 0.5), None) for each in towers]
        for tower, top in zip(towers, tops, strict=True):
            if top == tower.levels - 1 and not any(below in tops for below in range(top)):
                wanted = order[tower.levels] if tower.levels < len(order) else None
                return Reading(tower.levels / len(order), top_face_mask([tower], heightmap), wanted)
        return Reading(0.0)
