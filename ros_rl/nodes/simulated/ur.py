"""The UR driver, with a Robotiq's beside it or an RG2 on its tool connector."""

from typing import Any

import numpy as np
from geometry_msgs.msg import Vector3, WrenchStamped
from std_msgs.msg import Bool, Float64, Header
from ur_dashboard_msgs.msg import RobotMode, SafetyMode
from ur_msgs.msg import ToolDataMsg
from ur_msgs.srv import SetIO

from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.simulated.controllers import GripperController, TrajectoryController
from ros_rl.nodes.simulated.driver import SimDriver
from ros_rl.robots.gripper import GripperShape, knuckle_from_gap_rad
from ros_rl.sim.world import World

_ARM_LEAP_S, _GRIPPER_LEAP_S = 0.4, 0.048
_AFTER_GRIP_S = 0.4  # in which a client makes sure that the fingers have settled
_BIAS_N = np.array([12.0, -35.0, 48.0])  # of a sensor that nobody has zeroed
_LOW_SPEED = 0.1


class SimUr(SimDriver):
    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        super().__init__(node, world, faults)
        robot, self._gripper_settings = node.settings.robot, node.settings.gripper
        controller = robot.status_controller or "io_and_status_controller"
        self._arm = TrajectoryController(node, world, faults)
        self._robotiq = GripperController(node, world, faults) if self._gripper_settings.model == "robotiq" else None
        kinds = {"safety_mode": SafetyMode, "robot_mode": RobotMode, "robot_program_running": Bool}
        self._status = [node.create_publisher(kind, f"{controller}/{name}", latched()) for name, kind in kinds.items()]
        self._sent: list[Any] = [None] * len(kinds)
        self._speed = robot.speed_scaling_topic and node.create_publisher(Float64, robot.speed_scaling_topic, 10)
        self._wrench = robot.wrench_topic and node.create_publisher(WrenchStamped, robot.wrench_topic, 10)
        self._gripping_until_s = 0.0
        if not self._robotiq:
            self._tool_data = node.create_publisher(ToolDataMsg, f"{controller}/tool_data", 10)
            node.create_service(SetIO, f"{controller}/set_io", self._set_io)

    @property
    def idle(self) -> bool:
        gripping = self._world.time_s < self._gripping_until_s or (self._robotiq and self._robotiq.active)
        return not (self._arm.active or self._arm.streaming or gripping)

    def update(self, stamp: Any) -> None:
        world, faults = self._world, self._faults
        # A protective stop only pauses the program: a goal that is not cancelled goes on once it is cleared.
        world.speed_scaling = 0.0 if "protective_stop" in faults else _LOW_SPEED if "low_speed" in faults else 1.0
        self._publish_status()
        joints = self._arm_joints()
        if self._robotiq:
            joints[self._gripper_settings.joint] = knuckle_from_gap_rad(world.gap_m), 0.0
        else:
            self._publish_tool_data()
        self._publish_joints(stamp, joints)
        self._publish_flange(stamp)
        if self._speed:
            self._speed.publish(Float64(data=100 * world.speed_scaling))
        if self._wrench:
            x, y, z = (world.base_from_flange[:3, :3].T @ world.tool_force_n + _BIAS_N).tolist()
            message = WrenchStamped(header=Header(stamp=stamp, frame_id="tool0_controller"))
            message.wrench.force = Vector3(x=x, y=y, z=z)
            self._wrench.publish(message)
        self._arm.update()
        if self._robotiq and self._robotiq.active:
            self._gripping_until_s = world.time_s + _AFTER_GRIP_S * (not world.gripper_arrived)
            self._robotiq.update()

    def leap_s(self) -> float:
        """A goal that is overdue or held up gets real time again, as do a stream and a tool that presses."""
        world = self._world
        if world.time_s < self._gripping_until_s or (self._robotiq and self._robotiq.active):
            return _GRIPPER_LEAP_S
        if world.arm_remaining_s <= 0 or not world.speed_scaling or self.pressing or self._arm.streaming:
            return 0.0
        return min(world.arm_remaining_s / world.speed_scaling + _GRIPPER_LEAP_S, _ARM_LEAP_S)

    def _publish_status(self) -> None:
        """Only what has changed."""
        safety = SafetyMode.PROTECTIVE_STOP if "protective_stop" in self._faults else SafetyMode.NORMAL
        status = [
            SafetyMode(mode=safety),
            RobotMode(mode=RobotMode.RUNNING),
            Bool(data="stopped_program" not in self._faults),
        ]
        for publisher, message, sent in zip(self._status, status, self._sent, strict=True):
            if message != sent:
                publisher.publish(message)
        self._sent = status

    def _publish_tool_data(self) -> None:
        settings = self._gripper_settings
        closed_v = 0.8 * settings.empty_v
        volts = closed_v + GripperShape.of(settings).share_at(self._world.gap_m) * (settings.open_v - closed_v)
        self._tool_data.publish(ToolDataMsg(analog_input2=volts, tool_output_voltage=24))

    def _set_io(self, request: Any, response: Any) -> Any:
        settings = self._gripper_settings
        response.success = request.fun == SetIO.Request.FUN_SET_DIGITAL_OUT and 0 <= request.pin <= 17
        if response.success and request.pin == settings.pin:
            closing = bool(request.state) == settings.closes_high
            self._world.command_gripper(settings.closed_gap_m if closing else settings.open_gap_m)
            self._gripping_until_s = self._world.time_s + settings.travel_s
        return response
