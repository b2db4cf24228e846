"""Camera messages, built as drivers build them."""

import array

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from ros_rl.conversions.stamps import stamp_fields


def header(stamp_s=0.0, frame="optical"):
    return Header(stamp=Time(**stamp_fields(stamp_s)), frame_id=frame)


def image(pixels, encoding, padding=0, big_endian=False, **stamp):
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=77)
    message = Image(header=header(**stamp), height=pixels.shape[0], width=pixels.shape[1], encoding=encoding)
    message.step, message.is_bigendian, message.data = rows.shape[1], int(big_endian), array.array("B", rows.tobytes())
    return message


def compressed(image_format, data, **stamp):
    return CompressedImage(header=header(**stamp), format=image_format, data=array.array("B", bytes(data)))


def camera_info(intrinsics, **fields):
    k = [intrinsics.fx, 0.0, intrinsics.cx, 0.0, intrinsics.fy, intrinsics.cy, 0.0, 0.0, 1.0]
    return CameraInfo(width=intrinsics.width, height=intrinsics.height, k=k, distortion_model="plumb_bob", **fields)


def tf(parent, child, pose, stamp_s=0.0):
    stamped = TransformStamped(header=header(stamp_s, parent), child_frame_id=child)
    translation, rotation = stamped.transform.translation, stamped.transform.rotation
    translation.x, translation.y, translation.z = pose[:3, 3].tolist()
    rotation.x, rotation.y, rotation.z, rotation.w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
    return TFMessage(transforms=[stamped])


def millimetres(depth_m):
    return np.rint(np.nan_to_num(depth_m) * 1000).astype(np.uint16)


def point_cloud(depth_m, rgb, lens, cloud_from_optical, stamp_s=1.0, frame="optical"):
    """An organised cloud as PCL lays it out: x, y, z, padding, and the colour packed into a float."""
    v, u = np.mgrid[: lens.height, : lens.width]
    points = np.dstack([(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, np.ones(u.shape)]) * depth_m[..., None]
    data = np.zeros((*u.shape, 5), "<f4")
    data[..., :3] = points @ cloud_from_optical[:3, :3].T + cloud_from_optical[:3, 3]
    data.view(np.uint8)[..., 16:19] = rgb[..., ::-1]
    offsets = {"x": 0, "y": 4, "z": 8, "rgb": 16}
    fields = [PointField(name=name, offset=at, datatype=PointField.FLOAT32, count=1) for name, at in offsets.items()]
    cloud = PointCloud2(height=lens.height, width=lens.width, fields=fields, point_step=20, row_step=20 * lens.width)
    cloud.header.frame_id, cloud.header.stamp.sec, cloud.header.stamp.nanosec = (
        frame,
        int(stamp_s),
        int(stamp_s % 1 * 1e9),
    )
    cloud.data = array.array("B", data.tobytes())
    return cloud
