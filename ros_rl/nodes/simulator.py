"""The simulator node: stands where the arm's driver, the gripper's and the camera's stand."""

import time
from pathlib import Path
from typing import Any

from builtin_interfaces.msg import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

import ros_rl.srv as srv
from ros_rl.core.files import write_atomically
from ros_rl.core.records import SceneRequest
from ros_rl.nodes.base import BaseNode
from ros_rl.nodes.convert import to_message
from ros_rl.nodes.sim_camera import CameraPublisher
from ros_rl.nodes.sim_controllers import GripperController, TrajectoryController
from ros_rl.robots import gripper
from ros_rl.robots.ur import JOINT_NAMES
from ros_rl.sim.devices import SimCamera
from ros_rl.sim.film import Film
from ros_rl.sim.model import STEP_S
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.wire.stamps import stamp_fields

_TICK_S = 0.02
_ARM_LEAP_S, _GRIPPER_LEAP_S = 0.4, 0.048  # simulated between two looks at the graph, when not in real time


class SimulatorNode(BaseNode):
    """Physics runs in short stretches on the spinning thread. Time passes at its true rate while nothing moves."""

    def __init__(self) -> None:
        super().__init__("simulator", "workspace", "robot", "task", "sim")
        self._world = World(self.settings)
        self._scene = SimScene(self._world)
        self._camera = CameraPublisher(self, SimCamera(self._world, self._scene))
        self._arm, self._gripper = TrajectoryController(self, self._world), GripperController(self, self._world)
        self._clock_publisher = self.create_publisher(Clock, "/clock", 1)
        self._joint_publisher = self.create_publisher(JointState, "joint_states", 10)
        self.serve(srv.ResetScene, "scene/reset", self._reset, slow=False)
        self.serve(srv.JudgeScene, "scene/judge", self._judge, slow=False)
        self._film: Film | None = None
        self._film_wanted = bool(self.settings.sim.film)
        self._leaping = False
        self._ticked_at, self._frame_due_s = time.monotonic(), 0.0
        self.every(_TICK_S, self._tick)

    def _reset(self, request: Any, response: Any) -> None:
        self._finish_film()
        wanted = SceneRequest(request.task, request.objects, request.seed, request.trial, request.packing)
        response.objects = self._scene.reset(wanted)
        if self.settings.sim.camera_spread_m:
            self._camera.publish_pose()
        if self._film_wanted:
            self._film, self._film_wanted = Film(self._world), False

    def _judge(self, _: Any, response: Any) -> None:
        response.verdict = to_message(self._scene.judge())
        self._finish_film()

    def _finish_film(self) -> None:
        if film := self._film:
            self._film = None
            film.stop()
            self.background(lambda: write_atomically(Path(self.settings.sim.film).expanduser(), film.develop()))

    def _tick(self) -> None:
        now = time.monotonic()
        steps = int((now - self._ticked_at) / STEP_S)
        self._ticked_at += steps * STEP_S
        if not self._leaping:
            self._step(min(steps * STEP_S, 5 * _TICK_S))  # after a hitch, time slips instead of jumping

    def _step(self, duration_s: float) -> None:
        world = self._world
        world.advance(duration_s)
        stamp = Time(**stamp_fields(world.time_s))
        self._publish_joints(stamp)
        self._clock_publisher.publish(Clock(clock=stamp))
        self._arm.update()
        self._gripper.update()
        self.figures["simulated s"] = round(world.time_s)
        # A real camera's next frame comes within a thirtieth of a second, so a new subscriber gets one at once.
        if not self._camera.watched:
            self._frame_due_s = 0.0
        elif world.time_s >= self._frame_due_s:
            self._frame_due_s = world.time_s + 1 / self.settings.sim.frame_rate_hz
            self._camera.publish(stamp)

        # A goal that is overdue gets real time again, so that one that never ends does not spin a core.
        arm_leap_s = min(world.arm_remaining_s + _GRIPPER_LEAP_S, _ARM_LEAP_S) if world.arm_remaining_s > 0 else 0
        leap_s = _GRIPPER_LEAP_S if self._gripper.active else arm_leap_s
        self._leaping = leap_s > 0 and not self.settings.sim.real_time
        if self._leaping:
            self.soon(lambda: self._step(leap_s))

    def _publish_joints(self, stamp: Any) -> None:
        """In alphabetical order, as the UR driver sends them, so that a reader who goes by index fails here too."""
        world = self._world
        positions = [*world.joints_rad.tolist(), gripper.knuckle_from_gap_rad(world.gap_m)]
        speeds = [*world.joint_speeds_rad_s.tolist(), 0.0]
        message = JointState()
        message.header.stamp = stamp
        rows = sorted(zip((*JOINT_NAMES, gripper.JOINT_NAME), positions, speeds, strict=True))
        message.name, message.position, message.velocity = (list(column) for column in zip(*rows, strict=True))
        self._joint_publisher.publish(message)
