"""Defaults that come with the choice of a device. A setting that is given along with the choice overrides them."""

import math
from collections.abc import Mapping

from ros_rl.core.camera_settings import CAMERA_TOPICS
from ros_rl.core.gripper_presets import GRIPPERS

# Heaps of real objects are smaller than those of toy blocks, and cannot be packed.
_OBJECT_HEAPS: dict[str, object] = {"task.eval_objects": 10, "task.train_packs": 0.0}
# An error along the table does not show in the table's plane, so only a regular check finds it.
_INEXACT_CAMERA: dict[str, object] = {"camera.check_every": 500}
_REAL_ARM: dict[str, object] = {
    "robot.travel_speed_m_s": 0.25,
    "robot.approach_speed_m_s": 0.08,
    "robot.acceleration_m_s2": 0.8,
} | _INEXACT_CAMERA
# The estimate takes the torque that accelerates the arm for a contact.
_FORCE_FROM_EFFORTS: dict[str, object] = {"robot.acceleration_m_s2": 0.6, "robot.blend_m": 0.0}
# A UR's gripper cable runs outside its wrist. Baxter's joint speed and wrist range are always limited.
_REAL_UR: dict[str, object] = {"robot.joint_speed_rad_s": 1.0, "robot.wrist_min_rad": -4.8, "robot.wrist_max_rad": 1.6}


def real_arm_defaults(model: str) -> dict[str, object]:
    """Return the cautious limits that a real arm of this model has unless its settings give others."""
    if model == "urdf":  # Nothing says that its force is accurate enough in motion.
        return _REAL_ARM | _FORCE_FROM_EFFORTS | {"robot.joint_speed_rad_s": 1.0}
    # A CB3 estimates the force from its motor currents, which is too noisy while it travels.
    return _REAL_ARM | ({"robot.blend_m": 0.0} if model == "ur5" else {}) | ({} if model == "baxter" else _REAL_UR)


def with_presets(changes: Mapping[str, object], current: Mapping[str, object]) -> dict[str, object]:
    """Return `changes` on top of the defaults of each device that they newly choose.

    `current` holds the value of every setting before the changes. Both are keyed by dotted name.
    """

    def chosen(name: str) -> str:
        return str(changes.get(name, current[name]))

    def is_new(name: str) -> bool:
        return name in changes and chosen(name) != str(current[name])

    if is_new("robot.urdf") and chosen("robot.urdf"):
        changes = {"robot.model": "urdf", **changes}
    if chosen("robot.urdf"):
        changes = {**changes, "robot.base_frame": chosen("workspace.frame")}
    if is_new("robot.force_from") and chosen("robot.force_from") == "efforts":
        changes = {**_FORCE_FROM_EFFORTS, **changes}
    if chosen("robot.model") == "baxter" and (is_new("robot.model") or is_new("robot.side")):
        changes = {**_baxter_defaults(chosen("robot.side")), **changes}
    if is_new("robot.joint_prefix") and chosen("robot.model") != "baxter":
        prefix = chosen("robot.joint_prefix")
        changes = {"workspace.frame": f"{prefix}base_link", "robot.flange_frame": f"{prefix}tool0", **changes}
    if is_new("gripper.model"):
        changes = {**GRIPPERS.get(chosen("gripper.model"), {}), **changes}
    if chosen("sim.objects") and not current["sim.objects"]:
        changes = {**_OBJECT_HEAPS, **changes}
    if any(is_new(name) and not current[name] for name in ("sim.pose_error_m", "sim.pose_error_deg")):
        changes = {**_INEXACT_CAMERA, **changes}
    for name in (name for name in current if name.endswith(".preset") and is_new(name)):
        topics = (name.replace("preset", each) for each in ("depth_topic", "color_topic"))
        changes = {**dict(zip(topics, CAMERA_TOPICS.get(chosen(name), ("", "")), strict=True)), **changes}
    return dict(changes)


def _baxter_defaults(side: str) -> dict[str, object]:
    sign = -1 if side == "right" else 1
    return {
        "workspace.frame": "base",
        "workspace.x_min_m": 0.385,
        "workspace.x_max_m": 0.833,
        "workspace.y_min_m": round(sign * 0.26 - 0.224, 3),
        "workspace.y_max_m": round(sign * 0.26 + 0.224, 3),
        "workspace.z_min_m": -0.12,
        "workspace.z_max_m": 0.14,
        "robot.flange_frame": f"{side}_hand",
        "robot.tool_yaw_rad": math.pi / 2,
        "robot.home_x_m": 0.3,
        "robot.home_y_m": sign * 0.7,
        "robot.home_z_m": 0.08,
        "robot.joint_speed_rad_s": 0.5,  # its joints lag their commands by 0.4 s
        "robot.joint_topic": "robot/joint_states",
        "robot.wrench_topic": f"robot/limb/{side}/endpoint_state",
        "camera.self_correct": False,  # its own kinematics are only good to about 5 mm
        "gripper.model": "baxter",
        "gripper.force_n": 30.0,
        "gripper.joint": f"{side[0]}_gripper_l_finger_joint",
    }
