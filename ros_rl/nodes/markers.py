"""Standard messages that show a workcell in RViz or Foxglove. With stamp 0, they use the latest tf."""

import array
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from ros_rl.core.arrays import Array
from ros_rl.core.grasps import Grasp
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.poses import pose_from, pose_from_rpy, quaternion_of
from ros_rl.core.settings import Settings

Rgba = tuple[float, float, float, float]
_GRASP_FINGER_M = 0.04
_GRASP_STEM_M = 0.07
_LINE_M = 0.003


def marker(frame: str, name: str, kind: int, rgba: Rgba, scale: Sequence[float], pose: Array | None = None) -> Any:
    """Return a marker of the namespace `name`, at a 4 x 4 pose or at the origin."""
    result = Marker(header=Header(frame_id=frame), ns=name, type=kind)
    result.color = ColorRGBA(**dict(zip("rgba", map(float, rgba), strict=True)))
    result.scale = Vector3(**dict(zip("xyz", map(float, scale), strict=True)))
    result.pose = pose_message(np.eye(4) if pose is None else pose)
    return result


def pose_message(pose: Array) -> Any:
    """Return a 4 x 4 pose as a geometry_msgs/Pose."""
    orientation = Quaternion(**dict(zip("xyzw", quaternion_of(pose).tolist(), strict=True)))
    return Pose(position=points(pose[None, :3, 3])[0], orientation=orientation)


def points(points_m: Array) -> list[Any]:
    """Return an array (n, 3) as geometry_msgs/Points."""
    return [Point(x=x, y=y, z=z) for x, y, z in points_m.astype(float).tolist()]


def marker_array(markers: Sequence[Any], replaces_all: bool = True) -> Any:
    """Number the markers, and return them as one message."""
    for number, each in enumerate(markers):
        each.id = number
    return MarkerArray(markers=[*[Marker(action=Marker.DELETEALL)] * replaces_all, *markers])


def scene_markers(settings: Settings) -> Any:
    """Return the workspace's outline, the tote's walls and the keep-out boxes."""
    frame = settings.workspace.frame
    corners_m = np.array(list(itertools.product(*np.reshape(settings.workspace.bounds_m, (3, 2)))))
    outline = marker(frame, "workspace", Marker.LINE_LIST, (0.9, 0.9, 0.9, 1), (_LINE_M, 0, 0))
    outline.points = points(
        corners_m[[end for a in range(8) for bit in (1, 2, 4) if not a & bit for end in (a, a + bit)]]
    )
    boxes = [
        marker(frame, name, Marker.CUBE, rgba, np.ptp(box, axis=1).tolist(), pose_from_rpy(box.mean(axis=1).tolist()))
        for name, rgba, group in (
            ("keep-out", (0.9, 0.2, 0.2, 0.3), settings.safety.keep_out_m),
            ("tote", (0.3, 0.4, 0.6, 0.8), settings.tote.walls_m(settings.workspace)),
        )
        for box in np.reshape(group, (-1, 3, 2))
    ]
    return marker_array([outline, *boxes])


def grasp_markers(grasps: Sequence[Grasp], frame: str) -> Any:
    """Return a fork for each grasp, from red for a score of 0 to green for 1, labelled with its rank and score."""
    markers = []
    for rank, grasp in enumerate(grasps, 1):
        pose, rgba = pose_from(grasp.position_m, grasp.orientation), (1 - grasp.score, grasp.score, 0.1, 1.0)
        half_m, up_m = grasp.width_m / 2, -_GRASP_FINGER_M
        fork = marker(frame, "grasps", Marker.LINE_LIST, rgba, (_LINE_M, 0, 0), pose)
        fingers = [(-half_m, 0, 0), (-half_m, 0, up_m), (half_m, 0, 0), (half_m, 0, up_m)]
        fork.points = points(np.array([*fingers, *fingers[1::2], (0, 0, up_m), (0, 0, -_GRASP_STEM_M)]))
        label_pose = pose @ pose_from_rpy((0, 0, -_GRASP_STEM_M - 0.01))
        label = marker(frame, "scores", Marker.TEXT_VIEW_FACING, rgba, (0, 0, 0.012), label_pose)
        label.text = f"{rank}:{grasp.score:.2f}"
        markers += [fork, label]
    return marker_array(markers)


def publish_cloud(publisher: Any, heightmap: Heightmap) -> None:
    """Publish a heightmap's seen pixels as a coloured PointCloud2, if anybody subscribes."""
    if not publisher.get_subscription_count():
        return
    seen = np.isfinite(heightmap.height_m)
    rows = np.empty((np.count_nonzero(seen), 4), "<f4")
    rows[:, :2] = heightmap.workspace.centres_m().reshape(*seen.shape, 2)[seen]
    rows[:, 2] = (heightmap.floor_z_m + heightmap.height_m)[seen]
    rows.view("<u4")[:, 3] = heightmap.color[seen] @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    names = "x", "y", "z", "rgb"
    fields = [
        PointField(name=name, offset=4 * at, datatype=PointField.FLOAT32, count=1) for at, name in enumerate(names)
    ]
    cloud = PointCloud2(header=Header(frame_id=heightmap.workspace.frame), height=1, width=len(rows), fields=fields)
    cloud.point_step, cloud.row_step, cloud.is_dense = 16, rows.nbytes, True
    cloud.data = array.array("B", rows.tobytes())
    publisher.publish(cloud)
