"""Camera messages, built as drivers build them."""

import array

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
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
