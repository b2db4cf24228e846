"""What the simulated UR driver adds to ros2_control: status topics, speed scaling and tool IO."""

from typing import Any

import numpy as np
from std_msgs.msg import Bool, Float64
from tf2_msgs.msg import TFMessage
from ur_dashboard_msgs.msg import RobotMode, SafetyMode
from ur_msgs.msg import ToolDataMsg
from ur_msgs.srv import SetIO

from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.simulated.driver import transform
from ros_rl.nodes.simulated.ros2_control import SimRos2Control
from ros_rl.robots.gripper import VACUUM_SEALED_M, GripperShape
from ros_rl.sim.world import World

_LOW_SPEED_SCALING = 0.1
_BASE_FROM_BASE_LINK = np.diag([-1.0, -1.0, 1.0, 1.0])
_STATUS = {"safety_mode": SafetyMode, "robot_mode": RobotMode, "robot_program_running": Bool}


class SimUr(SimRos2Control):
    """The UR driver. A gripper that has no action is on its tool connector."""

    _wrench_frame = "tool0_controller"

    def __init__(self, node: BaseNode, world: World, faults: set[str]) -> None:
        super().__init__(node, world, faults)
        robot = node.settings.robot
        self._gripper_settings = node.settings.gripper
        self._status_controller = robot.status_controller or "io_and_status_controller"
        self._status_publishers = {name: self._make_status_publisher(name) for name in _STATUS}
        self._sent_status = {name: msg_type() for name, msg_type in _STATUS.items()}
        self._program_was_played = False
        self._speed_publisher = robot.speed_scaling_topic and node.create_publisher(
            Float64, robot.speed_scaling_topic, 10
        )
        if not self._gripper:
            self._tool_data_publisher = node.create_publisher(ToolDataMsg, f"{self._status_controller}/tool_data", 10)
            node.create_service(SetIO, f"{self._status_controller}/set_io", self._set_io)

    def update(self, stamp: Any) -> None:
        """Apply the injected faults, publish the driver's topics, and update the controllers."""
        # A protective stop only pauses the program: a goal that is not cancelled goes on once it is cleared.
        if "protective_stop" in self._faults:
            self._world.speed_scaling = 0.0
        else:
            self._world.speed_scaling = _LOW_SPEED_SCALING if "low_speed" in self._faults else 1.0
        self._publish_status()
        super().update(stamp)

    def _publish_cycles(self, stamps: list[Any]) -> None:
        super()._publish_cycles(stamps)
        world, prefix, tcp = self._world, self._node.settings.robot.joint_prefix, None
        if "real_rates" in self._faults:  # The TCP's pose has a broadcaster of its own.
            tcp = transform(f"{prefix}base", f"{prefix}tool0_controller", _BASE_FROM_BASE_LINK @ world.base_from_flange)
        for stamp in stamps:
            if not self._gripper:
                self._publish_tool_data()
            if self._speed_publisher:
                self._speed_publisher.publish(Float64(data=100 * world.speed_scaling))
            if tcp:
                tcp.header.stamp = stamp
                self._tf_publisher.publish(TFMessage(transforms=[tcp]))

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
        if settings.is_suction:
            volts = settings.sealed_v * (1.5 if self._world.gap_m == VACUUM_SEALED_M else 0.5)
        self._tool_data_publisher.publish(ToolDataMsg(analog_input2=volts, tool_output_voltage=24))

    def _set_io(self, request: Any, response: Any) -> Any:
        settings = self._gripper_settings
        response.success = request.fun == SetIO.Request.FUN_SET_DIGITAL_OUT and 0 <= request.pin <= 17
        if response.success and request.pin == settings.pin:
            closing = bool(request.state) == settings.closes_high
            if "dead_gripper" not in self._faults:  # the arm sets its output whether or not the gripper responds
                shape = GripperShape.of(settings)
                self._world.command_gripper(shape.closed_gap_m if closing else shape.open_gap_m)
            self._gripping_until_s = self._world.time_s + settings.travel_s
        return response
