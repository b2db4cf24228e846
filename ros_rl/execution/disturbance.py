"""Detects that someone has reached into the workcell, or has left something there that the arm cannot go round."""

from ros_rl.core.errors import DisturbedError, TableChangedError
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.safety_settings import SafetySettings
from ros_rl.tasks.change import scene_changed


def check_not_too_tall(heightmap: Heightmap, too_tall: bool, safety: SafetySettings) -> None:
    """Raise DisturbedError if something is too tall for the arm to move safely.

    Args:
        heightmap: With its obstacle map, if it has one.
        too_tall: Whether the frames show something above the workspace's top, which a heightmap leaves out.
        safety: For `tall_m`.
    """
    workspace = heightmap.workspace
    if too_tall or heightmap.top_m > min(safety.tall_m or float("inf"), workspace.z_max_m - workspace.z_min_m):
        raise DisturbedError(
            "Something over the table is too tall, as a hand would be. Take it away; if it belongs there, raise "
            "workspace.z_max_m or safety.tall_m."
        )
    if heightmap.obstacles and heightmap.obstacles.open_top_m:
        raise DisturbedError(
            "Something at ({:.3f}, {:.3f}) m is too tall for a camera to see its top, so it could reach anywhere over "
            "the table. Take it away or move the camera back; if it stands beside the workspace, put a box of "
            "safety.keep_out around it.".format(*heightmap.obstacles.open_top_m)
        )


def check_unchanged(chosen_on: Heightmap, fresh: Heightmap) -> None:
    """Raise TableChangedError if a fresh heightmap differs from the one on which an action was chosen."""
    if fresh.workspace == chosen_on.workspace and scene_changed(chosen_on, fresh):
        raise TableChangedError("The table has changed since the action's heightmap was taken. Keep clear of it.")
