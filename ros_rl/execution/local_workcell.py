"""The Workcell whose executor, cameras and scene are all in this process."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ros_rl.core.actions import Action, Outcome
from ros_rl.core.arrays import Array
from ros_rl.core.errors import DisturbedError, MotionError, UnsafeMotionError
from ros_rl.core.frames import Frame, calibration_of
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Camera, Scene
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.settings import Settings
from ros_rl.core.streaming import ArmState, StreamStep
from ros_rl.execution.disturbance import check_not_too_tall, check_unchanged
from ros_rl.execution.executor import Executor
from ros_rl.execution.observation import observe
from ros_rl.perception.coarse_heightmap import coarse_heightmap
from ros_rl.perception.fusion import fuse
from ros_rl.perception.self_calibration import CameraCorrector

_DECISION_TIME_S = 0.1  # Simulated time between a heightmap and the frame that it is compared with.

log = logging.getLogger(__name__)


@dataclass
class LocalWorkcell:
    """A workcell that needs no ROS, as used with the simulator.

    Attributes:
        executor: Moves the arm.
        cameras: By the name of their settings section.
        scene: Lays out the objects, and knows the ground truth.
        settings: All settings.
        background: The heightmap of the empty table, to be subtracted.
        calibration: The cameras' calibration in the latest frames.
    """

    executor: Executor
    cameras: Mapping[str, Camera]
    scene: Scene
    settings: Settings
    background: Heightmap | None = None
    calibration: dict[str, Any] = field(default_factory=dict)
    _warned: bool = False
    _check_due: bool = False

    def __post_init__(self) -> None:
        on_wrist = [name for name, camera in self.cameras.items() if getattr(camera, "on_wrist", False)]
        self._corrector = CameraCorrector(self.settings, log.warning, on_wrist)

    @property
    def camera(self) -> Camera:
        """The first camera."""
        return self.cameras["camera"]

    def park(self, keep_grip: bool = False) -> bool:
        """Move the arm home, open the gripper unless `keep_grip`, and return whether it holds an object."""
        self.executor.park(keep_grip=keep_grip)
        self._check_due = not self.executor.holding
        return self.executor.holding

    def reset(self, request: SceneRequest) -> int:
        """Park the arm, lay out the requested scene, and return its number of objects."""
        try:
            self.park()
        except (MotionError, UnsafeMotionError) as error:
            log.warning("The arm is put back at its home, as an operator would have to. %s", error)
            self.scene.recover()
        return self.scene.reset(request)

    def observe(self, tray: bool = False) -> Heightmap:
        """Return a heightmap of the workspace or the tray, with its obstacle map.

        Something too tall is given time to come down, since the jaws can shoot a block into the air. The first
        heightmap after parking may begin with a check of a camera's calibration, for which the arm moves.
        """
        try:
            return self._observe_once(tray)
        except DisturbedError:
            self.scene.settle()
            return self._observe_once(tray)

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        """Run an action. As on the ROS graph, an observed heightmap is first compared with a fresh frame.

        Training skips the comparison to save time, since only a block that still rolls can change a simulated table.
        """
        if self.settings.safety.look_again and self.settings.run.mode != "train" and heightmap.obstacles:
            self.scene.wait(_DECISION_TIME_S)
            fresh = fuse(self._capture(), self.settings, heightmap.workspace == self.settings.tray, self.background)
            check_not_too_tall(fresh.heightmap, fresh.too_tall, self.settings.safety)
            try:
                check_unchanged(heightmap, fresh.heightmap)
            except DisturbedError:
                self.scene.settle()
                raise
        self._check_due = False
        return self.executor.execute(action, heightmap, drop_off)

    def enter(self, tool: Array, heightmap: Heightmap | None) -> ArmState:
        """Travel to a tool pose (x, y, z, yaw), and open a stream of steps there."""
        self._check_due = False
        return self.executor.enter(tool, heightmap)

    def step(self, step: StreamStep) -> ArmState:
        """Take one step of the open stream, and return the arm's state."""
        return self.executor.step(step)

    def observe_coarse(self, below_z_m: float, moving: bool) -> Heightmap:
        """Return a coarse heightmap of what lies below that z, from subsampled frames."""
        frames = self._corrector.corrected({name: each.capture_subsampled() for name, each in self.cameras.items()})
        heightmap = coarse_heightmap(frames.values(), self.settings.workspace, below_z_m, self.background)
        return replace(heightmap, stamp_s=self.now_s())

    def now_s(self) -> float:
        """Return the simulated time."""
        return self.scene.now_s()

    def goal(self) -> Heightmap:
        """Return the simulated goal of this trial of `arrange`."""
        return self.scene.goal()

    def ground_truth(self) -> Verdict | None:
        """Return the ground truth of the trial's outcome, if the scene knows it."""
        return self.scene.ground_truth()

    def _capture(self) -> dict[str, Frame]:
        return self._corrector.corrected({name: camera.capture() for name, camera in self.cameras.items()})

    def _observe_once(self, tray: bool) -> Heightmap:
        frames, heightmap = self._map(tray)
        if self._check_due and not tray:
            if len(tools := self._corrector.begin_check(frames, heightmap)):
                self.executor.show_gripper(tools, heightmap, lambda at: self._corrector.add_view(self._capture(), at))
                heightmap = self._map(tray)[1]
            self._check_due = False
        return heightmap

    def _map(self, tray: bool) -> tuple[dict[str, Frame], Heightmap]:
        self.background = self._corrector.end_check(self.background)
        frames = self._capture()
        fused = observe(frames, self.settings, tray, self.background)
        self.calibration = calibration_of(frames)
        check_not_too_tall(fused.heightmap, fused.too_tall, self.settings.safety)
        if fused.disagreement and not self._warned:
            self._warned = True
            log.warning(fused.disagreement)
        return frames, fused.heightmap
