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
    """Return the image topics, keyed `depth` and `color`; an empty dict if this is not such a recording."""
    return {found[1].lower(): topic for topic in sorted(+bag.counts) if (found := _IMAGES.fullmatch(topic))}


class ViewerCalibration:
    """The calibration that such a recording holds once, at its start.

    Attributes:
        infos: Each stream's CameraInfo.
        depth_scale_m: Metres for each unit of depth; None if it is not recorded.
        static_transforms: (parent, child, parent_from_child) for each link that the ROS driver would publish.
    """

    def __init__(self, bag: Bag, topics: dict[str, str]) -> None:
        self._bag = bag
        prefixes = {stream: topic.removesuffix("image/data") for stream, topic in topics.items()}
        self.infos = {stream: self._first_message(prefix + "info/camera_info") for stream, prefix in prefixes.items()}
        if not all(self.infos.values()):
            raise RosRlError(
                f"The RealSense recording '{bag.path}' has no CameraInfo for its images. "
                "Record it as a .bag file, or through the ROS driver."
            )
        unit = self._first_message(prefixes["depth"].removesuffix("Depth_0/") + "option/Depth[ _]Units/value")
        self.depth_scale_m = float(f"{unit.data:.6g}") if unit and math.isfinite(unit.data) else None
        # Each stream's transform takes points from the device's reference sensor, the depth sensor, into that stream.
        extrinsics = {stream: self._first_message(prefix + r"tf/\d+") for stream, prefix in prefixes.items()}
        self.static_transforms: list[tuple[str, str, Array]] = [
            (_BODY_FRAME, FRAMES[stream], BODY_FROM_OPTICAL @ inverse(_pose(transform)))
            for stream, transform in extrinsics.items()
            if transform
        ]

    def _first_message(self, pattern: str) -> Any:
        topics = [topic for topic in self._bag.counts if re.fullmatch(pattern, topic)]
        return next((message.content for message in self._bag.messages(topics)), None) if topics else None


def with_frame_id(image: Any, stream: str) -> Any:
    """Return the image with its stream's frame name in place of the recording's '0'."""
    return SimpleNamespace(
        **vars(image) | {"header": SimpleNamespace(stamp=image.header.stamp, frame_id=FRAMES[stream])}
    )


def _pose(transform: Any) -> Array:
    translation, rotation = transform.translation, transform.rotation
    return pose_from([translation.x, translation.y, translation.z], [rotation.x, rotation.y, rotation.z, rotation.w])
