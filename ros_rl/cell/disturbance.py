"""Signs that someone has reached into the cell."""

from ros_rl.core.errors import DisturbedError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.safety_settings import SafetySettings
from ros_rl.tasks.change import scene_changed


def check_sight(heightmap: Heightmap, too_tall: bool, safety: SafetySettings) -> None:
    """`too_tall` is the frames' word on what is above the heightmap's box."""
    workspace = heightmap.workspace
    if too_tall or heightmap.top_m > min(safety.tall_m or float("inf"), workspace.z_max_m - workspace.z_min_m):
        raise DisturbedError(
            "Something over the table is too tall, as a hand would be. Take it away; if it belongs there, raise "
            "workspace.z_max_m or safety.tall_m."
        )


def check_unchanged(chosen_on: Heightmap, fresh: Heightmap) -> None:
    if fresh.workspace == chosen_on.workspace and scene_changed(chosen_on, fresh):
        raise DisturbedError("The table has changed since the action's heightmap was taken. Keep clear of it.")
