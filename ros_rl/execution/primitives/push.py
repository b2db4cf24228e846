"""The push primitive."""

from ros_rl.core.actions import Action
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.execution.attached_object import AttachedObject
from ros_rl.execution.clearance import Footprint
from ros_rl.execution.primitives.base import DescentTarget, MotionPrimitive

_HEIGHT_ABOVE_TABLE_M = 0.01


class Push(MotionPrimitive):
    """Lowers the fingers to just above the table, and moves them along the yaw. By default they are closed."""

    contact_region = "beside_object"
    closed_fingers = True
    half_turn_symmetric = False
    min_palm_clearance_m = 0.025  # The edge of a pushed object can rise this far towards the palm as it tips over.

    def descent_target(self, under: Footprint, held: AttachedObject | None, settings: Settings) -> DescentTarget:
        """Aim just above the table. A push more than a finger's length above the surface would topple its object."""
        gripper = under.gripper
        return DescentTarget(
            z_m=under.table_z_m + _HEIGHT_ABOVE_TABLE_M,
            max_useful_z_m=under.under_fingers_z_m(0.0, gripper.closed_gap_m) + gripper.finger_length_m,
            min_gap_m=0.0,
            max_gap_m=gripper.closed_gap_m,
        )

    def stroke_end_m(self, action: Action, workspace: Workspace, settings: Settings) -> tuple[float, float]:
        """Return the point `primitives.push_length_m` ahead, or the workspace's edge if that is nearer."""
        return action.push_end_m(settings.primitives.push_length_m, workspace)
