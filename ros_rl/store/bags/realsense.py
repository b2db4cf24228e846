"""A recording of the RealSense Viewer or SDK: a ROS 1 bag with its own topics, no tf and no frame names."""

import math
import re
from types import SimpleNamespace
from typing import Any

from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import BODY_FROM_OPTICAL, inverse, pose_from
from ros_rl.store.bags.reader import Bag

# As the ROS driver names them, so that a calibration that was made with that driver fits.
FRAMES = {"depth": "camera_depth_optical_frame", "color": "camera_color_optical_frame"}
_BODY_FRAME = "camera_link"
_IMAGES = re.compile(r"/device_\d+/sensor_\d+/(Depth|Color)_0/image/data")


def viewer_topics(bag: Bag) -> dict[str, str]:
    """Return the image topics, keyed `depth` and `color`; none if this is no such recording."""
    return {found[1].lower(): topic for topic in sorted(+bag.counts) if (found := _IMAGES.fullmatch(topic))}


class ViewerCalibration:
    """What the recording says once, at its start: each stream's intrinsics and extrinsics, and the depth unit."""

    def __init__(self, bag: Bag, topics: dict[str, str]) -> None:
        self._bag = bag
        prefixes = {stream: topic.removesuffix("image/data") for stream, topic in topics.items()}
        self.infos = {stream: self._first(prefix + "info/camera_info") for stream, prefix in prefixes.items()}
        if not all(self.infos.values()):
            raise RosRlError(
                f"The RealSense recording '{bag.path}' has no CameraInfo for its images. "
                "Record it as a .bag file, or through the ROS driver."
            )
        unit = self._first(prefixes["depth"].removesuffix("Depth_0/") + "option/Depth[ _]Units/value")
        self.depth_scale_m = float(f"{unit.data:.6g}") if unit and math.isfinite(unit.data) else None
        # Each stream's transform takes points from the device's reference sensor, the depth sensor, into that stream.
        shifts = {stream: self._first(prefix + r"tf/\d+") for stream, prefix in prefixes.items()}
        # The parent, the child and the pose of each link that the ROS driver would publish.
        self.static_transforms: list[tuple[str, str, Array]] = [
            (_BODY_FRAME, FRAMES[stream], BODY_FROM_OPTICAL @ inverse(_pose(shift)))
            for stream, shift in shifts.items()
            if shift
        ]

    def _first(self, pattern: str) -> Any:
        topics = [topic for topic in self._bag.counts if re.fullmatch(pattern, topic)]
        return next((message.content for message in self._bag.messages(topics)), None) if topics else None


def named(image: Any, stream: str) -> Any:
    """Return the image with its stream's frame name in place of the recording's '0'."""
    return SimpleNamespace(
        **vars(image) | {"header": SimpleNamespace(stamp=image.header.stamp, frame_id=FRAMES[stream])}
    )


def _pose(transform: Any) -> Array:
    shift, turn = transform.translation, transform.rotation
    return pose_from([shift.x, shift.y, shift.z], [turn.x, turn.y, turn.z, turn.w])
