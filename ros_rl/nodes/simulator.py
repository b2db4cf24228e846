"""The simulator node, which offers the interfaces of the arm's, the gripper's and the cameras' drivers."""

import math
import time
from pathlib import Path
from typing import Any

from builtin_interfaces.msg import Time
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

import ros_rl.srv as srv
from ros_rl.conversions.stamps import stamp_fields
from ros_rl.core.errors import RosRlError, unknown_name_error
from ros_rl.core.files import write_atomically
from ros_rl.core.poses import pose_from_rpy
from ros_rl.core.records import SceneRequest
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.convert import to_message
from ros_rl.nodes.simulated.camera import CameraPublisher
from ros_rl.nodes.simulated.driver import FAULTS, SimDriver, transform
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.live_view import LiveView
from ros_rl.sim.model import STEP_S
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.video import VideoRecorder
from ros_rl.sim.world import World
from ros_rl.store.outputs import GIF, check_output

_TICK_S = 0.02
_BAXTER_TICK_S = 0.01  # Baxter is commanded at 100 Hz.
_MAX_CATCH_UP_S = 0.12  # The most time that one tick simulates. After a longer stall, simulated time falls behind.
_IDLE_PERIOD_S = 0.1  # An idle arm's state is published this seldom, since each message costs its subscribers CPU time.
_IDLE_DELAY_S = 5.0  # The tick slows down to the idle period after this long without activity.
_CONTACT_CHECK_S = 0.02  # Physics is interrupted this soon after the tool touches something.
_FORCE_RISE_N = 10.0  # When not in real time, a force that has risen this much is published before physics goes on.


class SimulatorNode(BaseNode):
    """Steps the physics in short stretches on the spin thread, and publishes `/clock`.

    Unless `sim.real_time` is set, motions are fast-forwarded. Time passes at its true rate while nothing moves.
    """

    def __init__(self) -> None:
        super().__init__("simulator", "workspace", "tote", "camera", "robot", "gripper", "reset", "task", "sim")
        settings = self.settings
        self._faults: set[str] = set()
        if settings.sim.film:
            check_output(Path(settings.sim.film).expanduser(), GIF)
        self._world = World(settings)
        self._scene = SimScene(self._world)
        self._view = LiveView(self._world, paces=False) if settings.sim.view else None
        if self._view:
            self.get_logger().info(f"Open {self._view.url} for the live view.")
        self._cameras = [CameraPublisher(self, SimCamera(self._world, self._scene, each)) for each in settings.cameras]
        self._driver = self._make_driver()
        self._clock_publisher = self.create_publisher(Clock, "/clock", 1)
        self._static_publisher = self.create_publisher(TFMessage, "/tf_static", latched())
        if settings.reset.by == "service":
            self.serve(srv.ResetScene, "scene/reset", self._reset, on_worker=False)
        else:
            self._scene.reset_as_operator()
        self.serve(srv.JudgeScene, "scene/judge", self._judge, on_worker=False)
        if settings.task.goal_is_simulated:
            self.serve(srv.GetGoal, "scene/goal", self._goal, on_worker=False)
        self.serve(srv.SetFault, "simulator/set_fault", self._set_fault, on_worker=False)
        self.create_service(Trigger, "simulator/set_table", self._set_table)
        self._video: VideoRecorder | None = None
        self._video_wanted = bool(settings.sim.film)
        self._fast_forwarding = False
        self._ticked_at = time.monotonic()
        self._published_s = -math.inf
        self._subscriber_count = 0
        self._subscribers_changed_s = -math.inf
        self._clock_published_s = -math.inf
        self._publish_static()
        self._tick_s = _BAXTER_TICK_S if settings.robot.model == "baxter" else _TICK_S
        self._busy_at_s = 0.0
        self._tick_timer = self.create_steady_timer(self._tick_s, self._tick)

    def close(self) -> None:
        """Finish the running job, and stop serving the live view."""
        super().close()
        if self._view:
            self._view.close()

    def _make_driver(self) -> SimDriver:
        """Create the robot's driver. The imports are late, since a host may lack other robots' messages."""
        if self.settings.robot.model == "baxter":
            from ros_rl.nodes.simulated.baxter import SimBaxter

            return SimBaxter(self, self._world, self._faults, self._request_fast_forward)
        if self.settings.robot.has_ur_driver:
            from ros_rl.nodes.simulated.ur import SimUr

            return SimUr(self, self._world, self._faults)
        from ros_rl.nodes.simulated.ros2_control import SimRos2Control

        return SimRos2Control(self, self._world, self._faults)

    def _publish_static(self) -> None:
        transforms = [each for camera in self._cameras for each in camera.transforms("lost_transform" in self._faults)]
        if (robot := self.settings.robot).has_ur_driver:
            half_turn = pose_from_rpy((0, 0, 0), (0, 0, math.pi))
            transforms.append(transform(self.settings.workspace.frame, f"{robot.joint_prefix}base", half_turn))
        self._static_publisher.publish(TFMessage(transforms=transforms))

    def _set_fault(self, request: Any, _: Any) -> None:
        if request.name not in FAULTS:
            raise unknown_name_error("fault", request.name, FAULTS)
        if request.active:
            self._faults.add(request.name)
        else:
            self._faults.discard(request.name)
        self._publish_static()

    def _set_table(self, _: Any, response: Any) -> Any:
        self._scene.reset_as_operator()
        self._publish_static()
        response.success = True
        response.message = "The scene has been reset."
        return response

    def _reset(self, request: Any, response: Any) -> None:
        self._finish_video()
        scene_request = SceneRequest(request.task, request.objects, request.seed, request.trial, request.packing)
        response.objects = self._scene.reset(scene_request)
        if self.settings.sim.camera_spread_m:
            self._publish_static()
        if self._video_wanted:
            self._video = VideoRecorder(self._world)
            self._video_wanted = False

    def _goal(self, _: Any, response: Any) -> None:
        response.goal = to_message(self._scene.goal())

    def _judge(self, _: Any, response: Any) -> None:
        verdict = self._scene.ground_truth()
        self._finish_video()
        if verdict is None:
            raise RosRlError(f"The task '{self.settings.task.name}' has no ground-truth check. Give it `is_complete`.")
        response.verdict = to_message(verdict)

    def _finish_video(self) -> None:
        if video := self._video:
            self._video = None
            video.stop()
            self.run_in_background(
                lambda: write_atomically(Path(self.settings.sim.film).expanduser(), video.render_gif())
            )

    def _tick(self) -> None:
        now = time.monotonic()
        steps = int((now - self._ticked_at) / STEP_S)
        self._ticked_at += steps * STEP_S
        if not self._fast_forwarding:
            duration_s = min(steps * STEP_S, _MAX_CATCH_UP_S)
            if self._driver.in_contact and not self.settings.sim.real_time:
                self._advance_in_contact(min(duration_s, self._tick_s))
            else:
                self._advance_to_contact(duration_s)
            self._publish()
        if "real_rates" in self._faults:
            period_s = STEP_S
        elif self._world.time_s > self._busy_at_s + _IDLE_DELAY_S:
            period_s = _IDLE_PERIOD_S
        else:
            period_s = self._tick_s
        self._tick_timer.timer_period_ns = round(period_s * 1e9)

    def _advance_to_contact(self, duration_s: float) -> None:
        """Advance by the duration, but stop soon after the tool touches something, so that clients can react."""
        was_in_contact = self._driver.in_contact
        while duration_s > STEP_S / 2:
            self._world.advance(min(duration_s, _CONTACT_CHECK_S))
            duration_s -= _CONTACT_CHECK_S
            if not was_in_contact and self._driver.in_contact:
                break

    def _advance_in_contact(self, duration_s: float) -> None:
        """Advance by the duration, but stop once the force has risen, so that a client has a tick to react."""
        max_force_n = math.hypot(*self._world.tool_force_n) + _FORCE_RISE_N
        for _ in range(round(duration_s / STEP_S)):
            self._world.advance(STEP_S)
            if math.hypot(*self._world.tool_force_n) > max_force_n:
                break

    def _request_fast_forward(self) -> None:
        """Queue the next stretch of physics at once, if the simulation is not in real time and the driver allows it."""
        if (
            not self._fast_forwarding
            and not self.settings.sim.real_time
            and (fast_forward_s := self._driver.fast_forward_s())
        ):
            self._fast_forwarding = True
            self.call_soon(lambda: self._fast_forward(fast_forward_s))

    def _fast_forward(self, duration_s: float) -> None:
        self._advance_to_contact(max(round(duration_s / _CONTACT_CHECK_S), 1) * _CONTACT_CHECK_S)
        self._fast_forwarding = False
        self._publish()

    def _publish(self) -> None:
        world = self._world
        stamp = Time(**stamp_fields(world.time_s))
        # A new subscriber, such as `ros-rl doctor`, may measure the rate of the joint states.
        if (subscriber_count := self._driver.subscriber_count) != self._subscriber_count:
            self._subscriber_count = subscriber_count
            self._subscribers_changed_s = world.time_s
        active = not self._driver.idle or world.time_s < self._subscribers_changed_s + _IDLE_DELAY_S
        full_rate = self.settings.sim.real_time or "real_rates" in self._faults
        if full_rate or active or world.time_s >= self._published_s + _IDLE_PERIOD_S:
            self._published_s = world.time_s
            self._driver.update(stamp)
            if "real_rates" not in self._faults or world.time_s >= self._clock_published_s + _TICK_S:
                self._clock_published_s = world.time_s  # A faster /clock would be a load that no real workcell has.
                self._clock_publisher.publish(Clock(clock=stamp))
        if active or any(camera.has_subscribers for camera in self._cameras):
            self._busy_at_s = world.time_s
        self.diagnostic_values["simulated s"] = round(world.time_s)
        for camera in self._cameras:
            # A real camera's next frame comes within a thirtieth of a second, so a new subscriber gets one at once.
            if not camera.has_subscribers or "silent_camera" in self._faults:
                camera.due_s = 0.0
            elif world.time_s >= camera.due_s:
                period_s = 1 / self.settings.sim.frame_rate_hz
                camera.due_s = max(camera.due_s, world.time_s - self._tick_s) + period_s  # Lateness does not add up.
                started_at = time.monotonic()
                camera.publish(stamp)
                # Simulated time stands still during rendering, since a real camera delays no controller.
                self._ticked_at += time.monotonic() - started_at
        self._request_fast_forward()
