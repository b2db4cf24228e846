"""What a motion primitive tells the planner, the executor and the policy's priors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from ros_rl.core.actions import Action
from ros_rl.core.settings import Settings
from ros_rl.core.workspace import Workspace
from ros_rl.execution.attached_object import AttachedObject
from ros_rl.execution.clearance import Footprint
from ros_rl.robots.gripper import GripperShape

ContactRegion = Literal["on_object", "beside_object", "place_area"]


@dataclass(frozen=True)
class DescentTarget:
    """How low a primitive takes the fingertips. Heights are z in the workspace's frame.

    Attributes:
        z_m: The height that it aims for. The planner stops higher if a finger or the palm would hit something.
        max_useful_z_m: If the palm would keep the fingertips above this height, the action is refused.
        min_gap_m: The narrowest gap between the fingers while they are down.
        max_gap_m: The widest such gap. All that the fingers sweep between the two must be clear.
    """

    z_m: float
    max_useful_z_m: float
    min_gap_m: float
    max_gap_m: float


class MotionPrimitive(ABC):
    """A top-down motion: set the fingers, travel, descend, make an optional stroke, work the fingers and go home.

    A subclass only describes the motion. The planner builds the trajectories and has each one validated, so a new
    primitive cannot bypass the collision checks or the force limit.

    Attributes:
        contact_region: Where the contact masks let a policy choose it.
        closed_fingers: Whether the fingers are closed before the approach, unless the action gives an opening.
        grasps: Whether the fingers close at the end of the contact, and lift what they hold.
        releases: Whether the fingers keep their object during the approach, and open at the end of the contact. Only
            such a primitive is accepted while an object is held.
        half_turn_symmetric: Whether yaws that are 180 degrees apart give the same motion.
        min_palm_clearance_m: Kept between the palm and objects, if it is more than `primitives.clearance_m`.
    """

    contact_region: ClassVar[ContactRegion] = "on_object"
    closed_fingers: ClassVar[bool] = False
    grasps: ClassVar[bool] = False
    releases: ClassVar[bool] = False
    half_turn_symmetric: ClassVar[bool] = True
    min_palm_clearance_m: ClassVar[float] = 0.0

    @abstractmethod
    def descent_target(self, under: Footprint, held: AttachedObject | None, settings: Settings) -> DescentTarget:
        """Return how low the fingertips go, given the heights under the tool and the object that it holds.

        Raises:
            UnsafeMotionError: To refuse the action.
        """

    def approach_gap_m(self, action: Action, gripper: GripperShape) -> float:
        """Return the gap between the empty fingers: as they descend, or after they have let go."""
        if action.is_precise_place or (action.opening_m and not self.releases):
            return gripper.reachable_gap_m(action.opening_m)
        return gripper.closed_gap_m if self.closed_fingers else gripper.open_gap_m

    def stroke_end_m(self, action: Action, workspace: Workspace, settings: Settings) -> tuple[float, float] | None:
        """Return the x and y to which the tool moves along the action's yaw once it is down, or None for no stroke."""
        return None
