"""The motion primitives: one class in one file each, and the table that lists them.

To add one, derive from `MotionPrimitive`, give it a member of `Primitive`, and list it here. The planner, the executor
and the contact masks read only this table. A task offers it to the policy in `Task.primitives`.
"""

from ros_rl.core.actions import Primitive
from ros_rl.execution.primitives.base import MotionPrimitive
from ros_rl.execution.primitives.grasp import Grasp
from ros_rl.execution.primitives.place import Place
from ros_rl.execution.primitives.push import Push

__all__ = ["PRIMITIVES", "MotionPrimitive"]

PRIMITIVES: dict[Primitive, MotionPrimitive] = {
    Primitive.PUSH: Push(),
    Primitive.GRASP: Grasp(),
    Primitive.PLACE: Place(),
}
