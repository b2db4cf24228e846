"""Finding out what a bag can be used for, as `ros-rl bag inspect` reports it."""

from collections.abc import Callable

from ros_rl.conversions.topics import ENTRIES_TOPIC, SOURCE_TOPIC
from ros_rl.core.camera_settings import CAMERA_TOPICS
from ros_rl.core.check_result import CheckResult
from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.store.bags.cameras import iter_heightmaps
from ros_rl.store.bags.entries import read_entries, recorded_settings
from ros_rl.store.bags.reader import Bag
from ros_rl.store.bags.recovery import ActionRecovery


def inspect_bag(bag: Bag, settings: Settings) -> list[CheckResult]:
    """Return whether the bag is ready for `train`, `reproject` and `preview`, found by trying each of them."""

    def train() -> str:
        if not bag.find(ENTRIES_TOPIC):
            count = sum(1 for _ in ActionRecovery(bag, settings).transitions())
            return _count_or_raise(count, "grasps and places are recovered; review them with `ros-rl import bag`")
        count = sum(bool(entry.result) for entry in read_entries(bag, None))
        task = recorded_settings(bag).get("task.name", "that it does not name")
        return _count_or_raise(count, f"actions of the task {task}")

    def reproject() -> str:
        bag.require(SOURCE_TOPIC, "Only a bag of record:=true has the frames to reproject.")
        count = sum(bool(entry.result) for entry in read_entries(bag, settings))
        return _count_or_raise(count, "actions have their frames")

    def preview() -> str:
        if not (first := next(iter_heightmaps(bag, settings, 1.0), None)):
            raise RosRlError("No depth image has its CameraInfo. Record both.")
        return f"A frame covers {(first[1].height_m >= 0).mean():.0%} of the workspace."

    def check(name: str, attempt: Callable[[], str]) -> CheckResult:
        try:
            with bag.reading_fields():
                return CheckResult(name, True, attempt())
        except RosRlError as error:
            return CheckResult(name, False, str(error).replace(f" {bag.topic_listing}", ""))

    results = [check("train", train), check("reproject", reproject), check("preview", preview)]
    presets = [name for name, (depth, _) in CAMERA_TOPICS.items() if bag.find(depth)]
    if presets and not results[-1].ready and settings.camera.preset not in presets:
        results[-1] = CheckResult("preview", False, f"{results[-1].message} Its topics fit the preset {presets[0]}.")
    return results


def _count_or_raise(count: int, what: str) -> str:
    if not count:
        raise RosRlError(f"No {what.partition(';')[0]}.")
    return f"{count} {what}."
