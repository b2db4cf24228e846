"""A small tf buffer: transforms at a frame's stamp, interpolated but never extrapolated."""

import bisect
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from ros_rl.conversions.stamps import seconds
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.core.poses import inverse, pose_from, quaternion_of

_CACHE_S = 10.0  # the history of a moving transform, as in tf2


@dataclass
class _Link:
    parent: str
    static: bool
    samples: list[tuple[float, ...]] = field(default_factory=list)  # stamp, x, y, z, then the quaternion

    def at(self, stamp_s: float | None) -> Array | None:
        """Return parent_from_child at the stamp, or the latest for None. Return None outside the known interval."""
        samples = self.samples[:]  # another thread may be adding
        stamp_s = samples[-1][0] if stamp_s is None else stamp_s
        after = 0 if self.static else bisect.bisect_left(samples, (stamp_s,))
        if after < len(samples) and (self.static or samples[after][0] == stamp_s):
            return pose_from(samples[after][1:4], samples[after][4:])
        if not 0 < after < len(samples):
            return None
        a, b = np.array(samples[after - 1 : after + 1])
        fraction = (stamp_s - a[0]) / (b[0] - a[0])
        rotation = Slerp([0, 1], Rotation.from_quat([a[4:], b[4:]]))(fraction)
        return pose_from(a[1:4] + fraction * (b[1:4] - a[1:4]), rotation.as_quat())


class TransformTree:
    """A tree of tf frames with a short history of each transform, which works without tf2_ros."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add(self, message: Any, static: bool, keep_static: bool = False) -> None:
        """Add a TFMessage's transforms, dropping invalid ones as tf2 does. `keep_static` protects static ones."""
        for stamped in message.transforms:
            parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            translation, rotation = stamped.transform.translation, stamped.transform.rotation
            quaternion = rotation.x, rotation.y, rotation.z, rotation.w
            sample = (seconds(stamped.header.stamp), translation.x, translation.y, translation.z, *quaternion)
            rigid = all(map(math.isfinite, sample)) and abs(math.hypot(*sample[4:]) - 1) <= 0.01
            if not (rigid and parent and child and parent != child):
                continue
            link = self._links.get(child)
            if link and link.static and keep_static:
                continue
            if link and link.static and not static and link.parent != parent:
                continue  # a ZED publishes odometry to its own link, which must not replace the calibrated mount
            restarted = link is not None and sample[0] < link.samples[-1][0] - _CACHE_S
            if link is None or static or link.static or link.parent != parent or restarted:
                self._links[child] = _Link(parent, static, [sample])
            else:
                bisect.insort(link.samples, sample)
                del link.samples[: bisect.bisect_left(link.samples, (link.samples[-1][0] - _CACHE_S,))]

    def add_static(self, parent: str, child: str, parent_from_child: Array) -> None:
        """Add a static transform from a 4 x 4 matrix, replacing any that the child frame has."""
        self._links[child] = _Link(parent, True, [(0.0, *parent_from_child[:3, 3], *quaternion_of(parent_from_child))])

    def are_connected(self, target: str, source: str) -> bool:
        """Return whether a chain of transforms connects the two frames."""
        return bool(set(self._ancestry(target.lstrip("/"))) & set(self._ancestry(source.lstrip("/"))))

    def lookup(self, target: str, source: str, stamp_s: float | None) -> Array:
        """Return the 4 x 4 target_from_source at the stamp, or the latest for None.

        Raises:
            RosRlError: The frames are not connected, or a transform is not known at that time.
        """
        up_target, up_source = self._branches(target, source)
        return np.asarray(inverse(self._chain(up_target, stamp_s)) @ self._chain(up_source, stamp_s))

    def between(self, target: str, source: str) -> list[str]:
        """Return the child frames of the transforms that connect the two frames."""
        return [child for branch in self._branches(target, source) for child in branch]

    def newest_stamps_s(self) -> dict[str, float]:
        """Return the newest stamp of each non-static transform, by its child frame."""
        return {child: link.samples[-1][0] for child, link in list(self._links.items()) if not link.static}

    def _branches(self, target: str, source: str) -> tuple[list[str], list[str]]:
        """Return the frames from each of the two up to their common ancestor, without it."""
        up_target, up_source = self._ancestry(target.lstrip("/")), self._ancestry(source.lstrip("/"))
        common = next((frame for frame in up_source if frame in up_target), None)
        if common is None:
            raise RosRlError(
                f"No transform joins '{source}' (whose root is '{up_source[-1]}') to '{target}' (whose root is "
                f"'{up_target[-1]}'). Check the two names, and that the camera's pose is on tf or in camera.pose."
            )
        return up_target[: up_target.index(common)], up_source[: up_source.index(common)]

    def _ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while frames[-1] in self._links and self._links[frames[-1]].parent not in frames:
            frames.append(self._links[frames[-1]].parent)
        return frames

    def _chain(self, children: list[str], stamp_s: float | None) -> Array:
        pose = np.eye(4)
        for child in children:
            link = self._links[child]
            step = link.at(stamp_s)
            if step is None:
                raise RosRlError(
                    f"The transform from '{link.parent}' to '{child}' is known from {link.samples[0][0]:.2f} to "
                    f"{link.samples[-1][0]:.2f} s, but the frame is stamped {stamp_s:.2f} s. "
                    "Check its publisher, and that the clocks agree."
                )
            pose = step @ pose
        return pose
