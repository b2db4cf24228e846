"""The simulator node: stands where the arm's driver, the gripper's and the camera's stand."""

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
from ros_rl.core.errors import unknown_name
from ros_rl.core.files import write_atomically
from ros_rl.core.poses import pose_from_rpy
from ros_rl.core.records import SceneRequest
from ros_rl.nodes.base import BaseNode, latched
from ros_rl.nodes.convert import to_message
from ros_rl.nodes.simulated.camera import CameraPublisher
from ros_rl.nodes.simulated.driver import FAULTS, SimDriver, transform
from ros_rl.sim.camera import SimCamera
from ros_rl.sim.film import Film
from ros_rl.sim.model import STEP_S
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.store.outputs import GIF, check_output

_TICK_S, _BAXTER_TICK_S, _MAX_SLIP_S = 0.02, 0.01, 0.12
_IDLE_S = 0.1  # an idle arm is published this seldom, since each message costs its listeners' CPU
_DOZE_S = 5.0  # in real time, only once it has been idle for this long
_FEEL_S = 0.02  # a leap is cut short this soon after the tool meets something
_FORCE_RISE_N = 10.0  # out of real time, a force that has risen this much is published before physics goes on


class SimulatorNode(BaseNode):
    """Physics runs in short stretches on the spinning thread. Time passes at its true rate while nothing moves."""

    def __init__(self) -> None:
        super().__init__("simulator", "workspace", "camera", "robot", "gripper", "reset", "task", "sim")
        settings, self._faults = self.settings, set[str]()
        if settings.sim.film:
            check_output(Path(settings.sim.film).expanduser(), GIF)
        self._world = World(settings)
        self._scene = SimScene(self._world)
        self._cameras = [CameraPublisher(self, SimCamera(self._world, self._scene, each)) for each in settings.cameras]
        self._driver = self._make_driver()
        self._clock_publisher = self.create_publisher(Clock, "/clock", 1)
        self._static_publisher = self.create_publisher(TFMessage, "/tf_static", latched())
        if settings.reset.by == "service":
            self.serve(srv.ResetScene, "scene/reset", self._reset, slow=False)
        else:
            self._scene.set_by_hand()
        self.serve(srv.JudgeScene, "scene/judge", self._judge, slow=False)
        self.serve(srv.SetFault, "simulator/set_fault", self._set_fault, slow=False)
        self.create_service(Trigger, "simulator/set_table", self._set_table)
        self._film: Film | None = None
        self._film_wanted = bool(settings.sim.film)
        self._leaping, self._ticked_at, self._published_s = False, time.monotonic(), -math.inf
        self._listeners, self._joined_s, self._clocked_s = 0, -math.inf, -math.inf
        self._publish_static()
        self._tick_s, self._busy_at_s = _BAXTER_TICK_S if settings.robot.model == "baxter" else _TICK_S, 0.0
        self._ticker = self.every(self._tick_s, self._tick)

    def _make_driver(self) -> SimDriver:
        """A cell has only its own vendors' message packages."""
        if self.settings.robot.model == "baxter":
            from ros_rl.nodes.simulated.baxter import SimBaxter

            return SimBaxter(self, self._world, self._faults, self._hurry)
        from ros_rl.nodes.simulated.ur import SimUr

        return SimUr(self, self._world, self._faults)

    def _publish_static(self) -> None:
        transforms = [each for camera in self._cameras for each in camera.transforms("lost_transform" in self._faults)]
        if (robot := self.settings.robot).model != "baxter":
            half_turn = pose_from_rpy((0, 0, 0), (0, 0, math.pi))
            transforms.append(transform(self.settings.workspace.frame, f"{robot.joint_prefix}base", half_turn))
        self._static_publisher.publish(TFMessage(transforms=transforms))

    def _set_fault(self, request: Any, _: Any) -> None:
        if request.name not in FAULTS:
            raise unknown_name("fault", request.name, FAULTS)
        (self._faults.add if request.active else self._faults.discard)(request.name)
        self._publish_static()

    def _set_table(self, _: Any, response: Any) -> Any:
        self._scene.set_by_hand()
        self._publish_static()
        response.success, response.message = True, "The table is set anew."
        return response

    def _reset(self, request: Any, response: Any) -> None:
        self._finish_film()
        wanted = SceneRequest(request.task, request.objects, request.seed, request.trial, request.packing)
        response.objects = self._scene.reset(wanted)
        if self.settings.sim.camera_spread_m:
            self._publish_static()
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
            duration_s = min(steps * STEP_S, _MAX_SLIP_S)  # after a hitch, time slips instead of jumping
            if self._driver.pressing and not self.settings.sim.real_time:
                self._advance_in_contact(min(duration_s, self._tick_s))
            else:
                self._advance_to_contact(duration_s)
            self._publish()
        dozing = self._world.time_s > self._busy_at_s + _DOZE_S
        period_s = STEP_S if "real_rates" in self._faults else _IDLE_S if dozing else self._tick_s
        self._ticker.timer_period_ns = round(period_s * 1e9)

    def _advance_to_contact(self, duration_s: float) -> None:
        """Advance by the duration, but stop soon after the tool meets something, so that clients hear of it."""
        pressed = self._driver.pressing
        while duration_s > STEP_S / 2:
            self._world.advance(min(duration_s, _FEEL_S))
            duration_s -= _FEEL_S
            if not pressed and self._driver.pressing:
                break

    def _advance_in_contact(self, duration_s: float) -> None:
        """Advance by the duration, but stop once the force has risen, so that a client has a tick to react."""
        most_n = math.hypot(*self._world.tool_force_n) + _FORCE_RISE_N
        for _ in range(round(duration_s / STEP_S)):
            self._world.advance(STEP_S)
            if math.hypot(*self._world.tool_force_n) > most_n:
                break

    def _hurry(self) -> None:
        """Goes on at once, when not in real time, for as long as the driver allows."""
        if not self._leaping and not self.settings.sim.real_time and (leap_s := self._driver.leap_s()):
            self._leaping = True
            self.soon(lambda: self._leap(leap_s))

    def _leap(self, duration_s: float) -> None:
        self._advance_to_contact(max(round(duration_s / _FEEL_S), 1) * _FEEL_S)
        self._leaping = False
        self._publish()

    def _publish(self) -> None:
        world = self._world
        stamp = Time(**stamp_fields(world.time_s))
        if (listeners := self._driver.listeners) != self._listeners:  # a newcomer, such as the doctor, may time them
            self._listeners, self._joined_s = listeners, world.time_s
        heeded = not self._driver.idle or world.time_s < self._joined_s + _DOZE_S
        always = self.settings.sim.real_time or "real_rates" in self._faults
        if always or heeded or world.time_s >= self._published_s + _IDLE_S:
            self._published_s = world.time_s
            self._driver.update(stamp)
            if "real_rates" not in self._faults or world.time_s >= self._clocked_s + _TICK_S:
                self._clocked_s = world.time_s  # a faster /clock would be a load that no real cell has
                self._clock_publisher.publish(Clock(clock=stamp))
        if heeded or any(camera.watched for camera in self._cameras):
            self._busy_at_s = world.time_s
        self.figures["simulated s"] = round(world.time_s)
        for camera in self._cameras:
            # A real camera's next frame comes within a thirtieth of a second, so a new subscriber gets one at once.
            if not camera.watched or "silent_camera" in self._faults:
                camera.due_s = 0.0
            elif world.time_s >= camera.due_s:
                period_s = 1 / self.settings.sim.frame_rate_hz
                camera.due_s = (
                    max(camera.due_s, world.time_s - self._tick_s) + period_s
                )  # so that lateness does not add up
                began = time.monotonic()
                camera.publish(stamp)
                self._ticked_at += time.monotonic() - began  # a real camera holds no controller up, so time waits
        self._hurry()
