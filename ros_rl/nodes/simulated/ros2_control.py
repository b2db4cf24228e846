"""A simulated ros2_control driver of any arm, with its gripper's driver beside it."""

from typing import Any
from xml.etree import ElementTree

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Vector3, WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, String

from ros_rl.conversions.stamps import stamp_fields
from ros_rl.core.arrays import Array
from ros_rl.core.robot_settings import DESCRIPTION_TOPIC
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.simulated.controller_manager import ControllerManager
from ros_rl.nodes.simulated.driver import SimDriver
from ros_rl.nodes.simulated.grippers import VacuumDriver, make_gripper_controller
from ros_rl.robots.urdf.documents import read_description
from ros_rl.sim.world import World

_ARM_FAST_FORWARD_S = 0.4
_GRIPPER_FAST_FORWARD_S = 0.048
_AFTER_GRIP_S = 0.4  # In which a client makes sure that the fingers have settled.
_AFTER_GOAL_S = 0.2  # In which a client may tare the force.
_BIAS_N = np.array([12.0, -35.0, 48.0])  # The offset of a force sensor that nobody has zeroed.
_NOISE_N = 1.0  # The standard deviation on each axis.
_EFFORT_NOISE_NM = 0.1
_CYCLE_S = 0.002  # The period of a UR5e's control loop.
_MAX_CYCLES = 60  # The most that are published at once, after the simulator was held up.


class SimRos2Control(SimDriver):
    """Offers a trajectory controller, the gripper, the wrench or the joint efforts, and a URDF's robot_description."""

    _wrench_frame = ""  # Empty for the flange's.

    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        super().__init__(node, world, faults)
        robot, gripper = node.settings.robot, node.settings.gripper
        self._controllers = ControllerManager(node, world, faults)
        self._gripper = make_gripper_controller(node, world, faults) if gripper.has_action else None
        self._vacuum = VacuumDriver(node, world, faults) if gripper.is_suction else None
        self._gripper_publisher = gripper.joint_topic and node.create_publisher(JointState, gripper.joint_topic, 10)
        wrench_topic = robot.force_from == "wrench" and robot.wrench_topic
        self._wrench_publisher = wrench_topic and node.create_publisher(WrenchStamped, wrench_topic, 10)
        self._last_wrench = WrenchStamped()
        self._noise = np.random.default_rng(0)
        self._gripping_until_s = self._taring_until_s = self._updated_s = 0.0
        if robot.urdf:
            text = ElementTree.tostring(read_description(robot.urdf, robot.xacro_args)[0], "unicode")
            node.create_publisher(String, DESCRIPTION_TOPIC, latched()).publish(String(data=text))

    @property
    def idle(self) -> bool:
        """Whether there is no goal, stream or gripper motion, and no client is likely to be taring the force."""
        taring = self._world.time_s < self._taring_until_s
        return not (self._controllers.has_goal or self._controllers.streaming or self._gripping or taring)

    @property
    def _gripping(self) -> bool:
        return self._world.time_s < self._gripping_until_s or bool(self._gripper and self._gripper.has_goal)

    def update(self, stamp: Any) -> None:
        """Publish the driver's topics, and update the controllers."""
        world = self._world
        if self._gripper:
            self._gripper.read_hardware()
        if self._vacuum:
            self._vacuum.publish()
        self._publish_cycles(self._cycle_stamps() if "real_rates" in self._faults else [stamp])
        self._updated_s = world.time_s
        self._publish_flange(stamp)
        if self._controllers.has_goal:
            self._taring_until_s = world.time_s + _AFTER_GOAL_S
        self._controllers.update()
        if self._gripper and self._gripper.has_goal:
            arrived = world.gripper_arrived and "dead_gripper" not in self._faults
            self._gripping_until_s = world.time_s + (0.0 if arrived else _AFTER_GRIP_S)
            self._gripper.update()

    def fast_forward_s(self) -> float:
        """Return how much time may be simulated at once.

        A goal that is overdue or held up runs in real time again, as do a stream and a tool in contact.
        """
        world = self._world
        if self.in_contact and self._controllers.has_goal:
            return 0.0
        if self._gripping:
            return _GRIPPER_FAST_FORWARD_S
        if world.arm_remaining_s <= 0 or not world.speed_scaling or self.in_contact or self._controllers.streaming:
            return 0.0
        return min(world.arm_remaining_s / world.speed_scaling + _GRIPPER_FAST_FORWARD_S, _ARM_FAST_FORWARD_S)

    def _cycle_stamps(self) -> list[Any]:
        """Return a stamp for each cycle of the control loop since the last update."""
        now_s = self._world.time_s
        cycles = min(round((now_s - self._updated_s) / _CYCLE_S), _MAX_CYCLES)
        return [Time(**stamp_fields(now_s - ago * _CYCLE_S)) for ago in reversed(range(cycles))]

    def _publish_cycles(self, stamps: list[Any]) -> None:
        """Publish what the driver does in each cycle of its control loop, once for each stamp."""
        world, arm = self._world, self._arm_joints()
        force_n = world.base_from_flange[:3, :3].T @ world.tool_force_n + _BIAS_N
        joint = self._node.settings.gripper.joint
        finger = {joint: (self._gripper.position, 0.0)} if self._gripper and not self._gripper_publisher else {}
        # At real rates, the gripper has a broadcaster of its own.
        joint_messages = [arm, finger] if "real_rates" in self._faults else [arm | finger]
        for stamp in stamps:
            self._publish_wrench(stamp, force_n + self._noise.normal(0.0, _NOISE_N, 3))
            for joints in joint_messages:
                self._publish_joints(stamp, joints, self._efforts_nm())
        if self._gripper and self._gripper_publisher and stamps:
            state = JointState(header=Header(stamp=stamps[-1]), name=[joint], position=[self._gripper.position])
            self._gripper_publisher.publish(state)

    def _efforts_nm(self) -> dict[str, float]:
        if self._node.settings.robot.force_from != "efforts" or "silent_wrench" in self._faults:
            return {}
        torques_nm = self._noise.normal(self._world.joint_torques_nm, _EFFORT_NOISE_NM)
        return dict(zip(self._world.kinematics.joint_names, torques_nm.tolist(), strict=True))

    def _publish_wrench(self, stamp: Any, force_n: Array) -> None:
        if not self._wrench_publisher or "silent_wrench" in self._faults:
            return
        if "stale_wrench" not in self._faults:
            x, y, z = force_n.tolist()
            self._last_wrench.header = Header(
                stamp=stamp, frame_id=self._wrench_frame or self._node.settings.robot.flange_frame
            )
            self._last_wrench.wrench.force = Vector3(x=x, y=y, z=z)
        self._wrench_publisher.publish(self._last_wrench)
