"""What the simulated arm drivers share: joint states, tf, and the faults that can be injected."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import Quaternion, TransformStamped, Vector3
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from ros_rl.core.arrays import Array
from ros_rl.core.poses import quaternion_of
from ros_rl.nodes.base import BaseNode
from ros_rl.sim.world import World

# The names that `simulator/set_fault` accepts.
FAULTS = (
    "protective_stop",
    "stopped_program",
    "rejected_goals",
    "endless_goals",
    "low_speed",
    "early_stall",
    "silent_camera",
    "lost_transform",
    "shuffled_joints",
    "silent_joints",
    "unplayed_program",
    "inactive_controller",
    "switched_controller",
    "silent_wrench",
    "stale_wrench",
    "dead_gripper",
    "narrow_grasp_epsilon",
    "real_rates",
)
_CONTACT_FORCE_N = 15.0
_TF_PERIOD_S = 0.05  # As for robot_state_publisher.


class SimDriver(ABC):
    """The base class of the simulated arm drivers. `faults` is the simulator node's live set of injected faults."""

    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        self._node = node
        self._world = world
        self._faults = faults
        self._joint_publisher = node.create_publisher(JointState, node.settings.robot.joint_topic, 10)
        self._tf_publisher = node.create_publisher(TFMessage, "/tf", 100)
        self._tf_at_s = -math.inf
        self._shuffler = random.Random(0)

    @property
    def in_contact(self) -> bool:
        """Whether the tool touches something firmly enough that a client may soon stop it."""
        limit_n = self._node.settings.safety.force_limit_n or math.inf
        return float(np.linalg.norm(self._world.tool_force_n)) > min(_CONTACT_FORCE_N, limit_n / 3)

    @property
    def subscriber_count(self) -> int:
        """The number of subscribers to the joint states."""
        return int(self._joint_publisher.get_subscription_count())

    @property
    def idle(self) -> bool:
        """Whether it is certain that no client is waiting for the arm or the gripper."""
        return False

    @abstractmethod
    def update(self, stamp: Any) -> None:
        """Publish the state and end the goals that are due. This is called after each stretch of physics."""

    @abstractmethod
    def fast_forward_s(self) -> float:
        """Return how much time may be simulated at once when not in real time, or 0 to run at the true rate."""

    def _publish_joints(
        self, stamp: Any, joints: Mapping[str, tuple[float, float]], efforts: Mapping[str, float] | None = None
    ) -> None:
        """Publish (position, velocity) by joint name, and any efforts, with NaN for a joint that has none.

        The order is alphabetical, as with the real drivers, so that a client that goes by index fails here too.
        """
        if "silent_joints" in self._faults:
            return
        parts = [sorted(joints)]
        if "shuffled_joints" in self._faults:
            self._shuffler.shuffle(parts[0])
            parts = [parts[0][::2], parts[0][1::2]]
        for names in filter(None, parts):
            positions, speeds = zip(*(joints[name] for name in names), strict=True)
            effort = [efforts.get(name, math.nan) for name in names] if efforts else []
            self._joint_publisher.publish(
                JointState(header=Header(stamp=stamp), name=names, position=positions, velocity=speeds, effort=effort)
            )

    def _arm_joints(self) -> dict[str, tuple[float, float]]:
        world = self._world
        states = zip(world.joints_rad.tolist(), world.joint_speeds_rad_s.tolist(), strict=True)
        return dict(zip(world.kinematics.joint_names, states, strict=True))

    def _publish_flange(self, stamp: Any) -> None:
        if self._world.time_s >= self._tf_at_s + _TF_PERIOD_S and "lost_transform" not in self._faults:
            self._tf_at_s = self._world.time_s
            settings = self._node.settings
            pose = self._world.base_from_flange @ self._world.kinematics.link_from_flange.T
            flange = transform(settings.workspace.frame, settings.robot.flange_frame, pose)
            flange.header.stamp = stamp
            self._tf_publisher.publish(TFMessage(transforms=[flange]))


def transform(parent: str, child: str, pose: Array) -> Any:
    """Return the 4 x 4 pose parent_from_child as a TransformStamped with stamp 0."""
    stamped = TransformStamped(header=Header(frame_id=parent), child_frame_id=child)
    stamped.transform.translation = Vector3(**dict(zip("xyz", pose[:3, 3].tolist(), strict=True)))
    stamped.transform.rotation = Quaternion(**dict(zip("xyzw", quaternion_of(pose).tolist(), strict=True)))
    return stamped
