"""What the speed benchmarks are fed."""

from collections.abc import Iterator

from ros_rl.core.frames import Frame
from ros_rl.core.settings import Settings
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.tasks import make_task


def fresh_frames(settings: Settings, scenes: int = 10, per_scene: int = 10) -> Iterator[Frame]:
    """Of the task's first scenes. Each has noise of its own, so no cache can have seen it."""
    cell = simulated_cell(World(settings))
    for seed in range(scenes):
        cell.reset(make_task(settings).request(seed, seed))
        for _ in range(per_scene):
            yield cell.camera.capture()
