"""The place primitive."""

from ros_rl.core.actions import Action
from ros_rl.core.errors import UnsafeMotionError
from ros_rl.core.settings import Settings
from ros_rl.execution.attached_object import GRIP_PATCH_M, AttachedObject
from ros_rl.execution.clearance import Footprint
from ros_rl.execution.primitives.base import DescentTarget, MotionPrimitive

MAX_RELEASE_HEIGHT_M = 0.06  # Above what is seen under an object. From higher up it would be dropped, not placed.
_MAX_INSERTION_M = 0.015  # Below what is seen at the TCP, since a camera sees only a part of a recess's floor.


class Place(MotionPrimitive):
    """Lowers the held object to just above whatever is under it, and opens the fingers."""

    contact_region = "place_area"
    releases = True

    def descent_target(self, under: Footprint, held: AttachedObject | None, settings: Settings) -> DescentTarget:
        """Aim to keep the object's bottom clear of all that may be under it, seen or not."""
        held = held or AttachedObject(0.0, 0.0, 0.0)
        clearance_m, open_gap_m = settings.primitives.clearance_m, under.gripper.open_gap_m
        sides_m = held.width_m + clearance_m, held.length_m + clearance_m
        z_m = under.ceiling_z_m(*sides_m) + held.overhang_m + clearance_m
        max_useful_z_m = under.highest_z_m(*sides_m) + held.overhang_m + MAX_RELEASE_HEIGHT_M
        if z_m > max_useful_z_m:
            raise UnsafeMotionError("The object would enter space that no camera sees. Place it elsewhere.")
        return DescentTarget(z_m, max_useful_z_m, min_gap_m=min(held.width_m, open_gap_m), max_gap_m=open_gap_m)


def precise_descent_target(action: Action, gap_m: float, under: Footprint, held: AttachedObject) -> DescentTarget:
    """Return the target of a precise place under the force limit, whose fingers open to `gap_m`.

    The object goes as low as the action says, but not into the table, nor far into what is seen at the TCP.
    """
    support_z_m = max(under.table_z_m, under.highest_z_m(GRIP_PATCH_M, GRIP_PATCH_M) - _MAX_INSERTION_M)
    z_m = max(action.z_m - action.depth_m, support_z_m + held.overhang_m)
    return DescentTarget(z_m, z_m + MAX_RELEASE_HEIGHT_M, min(held.grip_gap_m or held.width_m, gap_m), gap_m)
