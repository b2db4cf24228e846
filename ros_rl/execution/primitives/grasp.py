"""The grasp primitive."""

from ros_rl.core.settings import Settings
from ros_rl.execution.attached_object import GRIP_PATCH_M, AttachedObject
from ros_rl.execution.clearance import Footprint
from ros_rl.execution.primitives.base import DescentTarget, MotionPrimitive


class Grasp(MotionPrimitive):
    """Lowers the open fingers around an object, closes them along the yaw, and lifts."""

    grasps = True

    def descent_target(self, under: Footprint, held: AttachedObject | None, settings: Settings) -> DescentTarget:
        """Aim `primitives.grasp_depth_m` below the top. Above all that is between the jaws, a grasp is useless."""
        gripper = under.gripper
        between_jaws_z_m = under.highest_z_m(gripper.open_gap_m, gripper.finger_width_m)
        return DescentTarget(
            z_m=under.highest_z_m(GRIP_PATCH_M, GRIP_PATCH_M) - settings.primitives.grasp_depth_m,
            max_useful_z_m=max(between_jaws_z_m, under.table_z_m + GRIP_PATCH_M),
            min_gap_m=gripper.open_gap_m,
            max_gap_m=gripper.open_gap_m,
        )
