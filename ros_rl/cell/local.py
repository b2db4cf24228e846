"""A cell whose parts are all in this process."""

from dataclasses import dataclass

from ros_rl.cell.executor import Executor
from ros_rl.core.actions import Action, Outcome
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.protocols import Camera, Scene
from ros_rl.core.records import SceneRequest, Verdict
from ros_rl.core.workspace import Workspace
from ros_rl.perception.projection import project


@dataclass(frozen=True)
class LocalCell:
    executor: Executor
    camera: Camera
    scene: Scene
    workspace: Workspace

    def reset(self, request: SceneRequest) -> int:
        self.executor.park()
        return self.scene.reset(request)

    def observe(self) -> Heightmap:
        return project(self.camera.capture(), self.workspace)

    def execute(self, action: Action, heightmap: Heightmap, drop_off: bool) -> Outcome:
        return self.executor.execute(action, heightmap, drop_off)

    def judge(self) -> Verdict | None:
        return self.scene.judge()
