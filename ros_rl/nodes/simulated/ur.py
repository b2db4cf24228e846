"""The simulated UR driver, with a Robotiq driver beside it or an RG2 on its tool connector."""

from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Vector3, WrenchStamped
from std_msgs.msg import Bool, Float64, Header
from tf2_msgs.msg import TFMessage
from ur_dashboard_msgs.msg import RobotMode, SafetyMode
from ur_msgs.msg import ToolDataMsg
from ur_msgs.srv import SetIO

from ros_rl.conversions.stamps import stamp_fields
from ros_rl.core.arrays import Array
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.simulated.controller_manager import ControllerManager
from ros_rl.nodes.simulated.controllers import GripperController
from ros_rl.nodes.simulated.driver import SimDriver, transform
from ros_rl.robots.gripper import GripperShape
from ros_rl.sim.world import World

_ARM_FAST_FORWARD_S = 0.4
_GRIPPER_FAST_FORWARD_S = 0.048
_AFTER_GRIP_S = 0.4  # In which a client makes sure that the fingers have settled.
_AFTER_GOAL_S = 0.2  # In which a client may tare the force.
_BIAS_N = np.array([12.0, -35.0, 48.0])  # The offset of a force sensor that nobody has zeroed.
_NOISE_N = 1.0  # The standard deviation on each axis.
_LOW_SPEED_SCALING = 0.1
_CYCLE_S = 0.002  # The period of a UR5e's control loop.
_MAX_CYCLES = 60  # The most that are published at once, after the simulator was held up.
_BASE_FROM_BASE_LINK = np.diag([-1.0, -1.0, 1.0, 1.0])
_STATUS = {"safety_mode": SafetyMode, "robot_mode": RobotMode, "robot_program_running": Bool}


class SimUr(SimDriver):
    """Offers the UR driver's controllers, status topics, speed scaling, wrench and tool IO."""

    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        super().__init__(node, world, faults)
        robot = node.settings.robot
        self._gripper_settings = node.settings.gripper
        self._status_controller = robot.status_controller or "io_and_status_controller"
        self._controllers = ControllerManager(node, world, faults)
        self._robotiq = GripperController(node, world, faults) if self._gripper_settings.model == "robotiq" else None
        self._status_publishers = {name: self._make_status_publisher(name) for name in _STATUS}
        self._sent_status = {name: msg_type() for name, msg_type in _STATUS.items()}
        self._program_was_played = False
        self._speed_publisher = robot.speed_scaling_topic and node.create_publisher(
            Float64, robot.speed_scaling_topic, 10
        )
        self._wrench_publisher = robot.wrench_topic and node.create_publisher(WrenchStamped, robot.wrench_topic, 10)
        self._last_wrench = WrenchStamped()
        self._noise = np.random.default_rng(0)
        self._gripping_until_s = self._taring_until_s = self._updated_s = 0.0
        if not self._robotiq:
            self._tool_data_publisher = node.create_publisher(ToolDataMsg, f"{self._status_controller}/tool_data", 10)
            node.create_service(SetIO, f"{self._status_controller}/set_io", self._set_io)

    @property
    def idle(self) -> bool:
        """Whether there is no goal, stream or gripper motion, and no client is likely to be taring the force."""
        taring = self._world.time_s < self._taring_until_s
        return not (self._controllers.has_goal or self._controllers.streaming or self._gripping or taring)

    @property
    def _gripping(self) -> bool:
        return self._world.time_s < self._gripping_until_s or bool(self._robotiq and self._robotiq.has_goal)

    def update(self, stamp: Any) -> None:
        """Apply the injected faults, publish the driver's topics, and update the controllers."""
        world, faults = self._world, self._faults
        # A protective stop only pauses the program: a goal that is not cancelled goes on once it is cleared.
        if "protective_stop" in faults:
            world.speed_scaling = 0.0
        else:
            world.speed_scaling = _LOW_SPEED_SCALING if "low_speed" in faults else 1.0
        self._publish_status()
        if self._robotiq:
            self._robotiq.read_hardware()
        self._publish_cycles(self._cycle_stamps() if "real_rates" in faults else [stamp])
        self._updated_s = world.time_s
        self._publish_flange(stamp)
        if self._controllers.has_goal:
            self._taring_until_s = world.time_s + _AFTER_GOAL_S
        self._controllers.update()
        if self._robotiq and self._robotiq.has_goal:
            arrived = world.gripper_arrived and "dead_gripper" not in faults
            self._gripping_until_s = world.time_s + (0.0 if arrived else _AFTER_GRIP_S)
            self._robotiq.update()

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
        """Return a stamp for each cycle of a UR5e's control loop since the last update."""
        now_s = self._world.time_s
        cycles = min(round((now_s - self._updated_s) / _CYCLE_S), _MAX_CYCLES)
        return [Time(**stamp_fields(now_s - ago * _CYCLE_S)) for ago in reversed(range(cycles))]

    def _publish_cycles(self, stamps: list[Any]) -> None:
        """Publish what the driver does in each cycle of its control loop, once for each stamp."""
        world, prefix = self._world, self._node.settings.robot.joint_prefix
        flange = world.base_from_flange
        arm = self._arm_joints()
        force_n = flange[:3, :3].T @ world.tool_force_n + _BIAS_N
        knuckle = {self._gripper_settings.joint: (self._robotiq.knuckle_rad, 0.0)} if self._robotiq else {}
        joint_messages = [arm | knuckle]
        tcp = None
        if "real_rates" in self._faults:  # the gripper has a broadcaster of its own, and so has the TCP's pose
            joint_messages = [arm, knuckle]
            tcp = transform(f"{prefix}base", f"{prefix}tool0_controller", _BASE_FROM_BASE_LINK @ flange)
        for stamp in stamps:
            self._publish_wrench(stamp, force_n + self._noise.normal(0.0, _NOISE_N, 3))
            for joints in joint_messages:
                self._publish_joints(stamp, joints)
            if not self._robotiq:
                self._publish_tool_data()
            if self._speed_publisher:
                self._speed_publisher.publish(Float64(data=100 * world.speed_scaling))
            if tcp:
                tcp.header.stamp = stamp
                self._tf_publisher.publish(TFMessage(transforms=[tcp]))

    def _publish_wrench(self, stamp: Any, force_n: Array) -> None:
        if not self._wrench_publisher or "silent_wrench" in self._faults:
            return
        if "stale_wrench" not in self._faults:
            x, y, z = force_n.tolist()
            self._last_wrench.header = Header(stamp=stamp, frame_id="tool0_controller")
            self._last_wrench.wrench.force = Vector3(x=x, y=y, z=z)
        self._wrench_publisher.publish(self._last_wrench)

    def _make_status_publisher(self, name: str) -> Any:
        return self._node.create_publisher(_STATUS[name], f"{self._status_controller}/{name}", latched())

    def _publish_status(self) -> None:
        """Publish only what differs from the last message, or at first from a message of zeros."""
        faults, program = self._faults, "robot_program_running"
        if "unplayed_program" in faults and self._program_was_played:  # a new driver has no message to latch
            self._node.destroy_publisher(self._status_publishers[program])
            self._status_publishers[program] = self._make_status_publisher(program)
            self._sent_status[program] = Bool()
        self._program_was_played = "unplayed_program" not in faults
        safety = SafetyMode.PROTECTIVE_STOP if "protective_stop" in faults else SafetyMode.NORMAL
        status = {
            "safety_mode": SafetyMode(mode=safety),
            "robot_mode": RobotMode(mode=RobotMode.RUNNING),
            program: Bool(data=not faults & {"stopped_program", "unplayed_program"}),
        }
        for name, message in status.items():
            if message != self._sent_status[name]:
                self._status_publishers[name].publish(message)
        self._sent_status = status

    def _publish_tool_data(self) -> None:
        settings = self._gripper_settings
        closed_v = 0.8 * settings.empty_v
        volts = closed_v + GripperShape.of(settings).open_fraction_at(self._world.gap_m) * (settings.open_v - closed_v)
        self._tool_data_publisher.publish(ToolDataMsg(analog_input2=volts, tool_output_voltage=24))

    def _set_io(self, request: Any, response: Any) -> Any:
        settings = self._gripper_settings
        response.success = request.fun == SetIO.Request.FUN_SET_DIGITAL_OUT and 0 <= request.pin <= 17
        if response.success and request.pin == settings.pin:
            closing = bool(request.state) == settings.closes_high
            if "dead_gripper" not in self._faults:  # the arm sets its output whether or not the gripper responds
                self._world.command_gripper(settings.closed_gap_m if closing else settings.open_gap_m)
            self._gripping_until_s = self._world.time_s + settings.travel_s
        return response
