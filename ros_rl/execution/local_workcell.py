"""A cell whose parts are all in this process."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ros_rl.core.actions import Action, Outcome
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DisturbedError, MotionError, UnsafeMotionError
from ros_rl.core.frames import calibration_of
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Camera, Scene
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.execution.disturbance import check_sight, check_unchanged
from ros_rl.execution.executor import Executor
from ros_rl.execution.observation import observe
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.perception.fusion import fuse

_DECISION_S = 0.1  # from a heightmap to the frame that it is compared with

log = logging.getLogger(__name__)


@dataclass
class LocalWorkcell:
    executor: Executor
    cameras: Mapping[str, Camera]
    scene: Scene
    settings: Settings
    background: Heightmap | None = None
    calibration: dict[str, Any] = field(default_factory=dict)  # of the latest frames
    _warned: bool = False

    @property
    def camera(self) -> Camera:
        return self.cameras["camera"]

    def park(self, keep_grip: bool = False) -> bool:
        self.executor.park(keep_grip=keep_grip)
        return self.executor.holding

    def reset(self, request: SceneRequest) -> int:
        try:
            self.park()
        except (MotionError, UnsafeMotionError) as error:
            log.warning("The arm is put back at its home, as an operator would have to. %s", error)
            self.scene.recover()
        return self.scene.reset(request)

    def observe(self, tray: bool = False) -> Heightmap:
        """What is too tall is given time to come down, since the jaws can shoot a block into the air."""
        try:
            return self._look(tray)
        except DisturbedError:
            self.scene.settle()
            return self._look(tray)

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        """As on the graph, a heightmap that this cell observed is first compared with a fresh frame.

        Training leaves that out to save time, since only a block that still rolls can change this table.
        """
        if self.settings.safety.look_again and self.settings.run.mode != "train" and heightmap.obstacles:
            self.scene.wait(_DECISION_S)
            frames = {name: camera.capture() for name, camera in self.cameras.items()}
            fresh = fuse(frames, self.settings, heightmap.workspace == self.settings.tray, self.background)
            check_sight(fresh.heightmap, fresh.too_tall, self.settings.safety)
            try:
                check_unchanged(heightmap, fresh.heightmap)
            except DisturbedError:
                self.scene.settle()
                raise
        return self.executor.execute(action, heightmap, drop_off)

    def enter(self, tool: Array, heightmap: Heightmap | None) -> ArmState:
        return self.executor.enter(tool, heightmap)

    def step(self, step: StreamStep) -> ArmState:
        return self.executor.step(step)

    def observe_coarse(self, below_z_m: float, moving: bool) -> Heightmap:
        return coarse_heightmap(
            [each.capture_subsampled() for each in self.cameras.values()], self.settings.workspace, below_z_m
        )

    def judge(self) -> Verdict | None:
        return self.scene.judge()

    def _look(self, tray: bool) -> Heightmap:
        frames = {name: camera.capture() for name, camera in self.cameras.items()}
        sight, self.calibration = observe(frames, self.settings, tray, self.background), calibration_of(frames)
        check_sight(sight.heightmap, sight.too_tall, self.settings.safety)
        if sight.disagreement and not self._warned:
            self._warned = True
            log.warning(sight.disagreement)
        return sight.heightmap
