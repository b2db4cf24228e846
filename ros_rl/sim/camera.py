"""The simulated RGB-D cameras: where they are mounted, and what they render."""

import math
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.poses import inverse, is_body_frame, look_at_pose, pose_difference, pose_from, pose_from_rpy
from ros_rl.perception.coarse_heightmap import subsampled_intrinsics
from ros_rl.robots.paths import tool_down_joints_rad
from ros_rl.sim.board import draw_board
from ros_rl.sim.depth_noise import realistic_noise, simple_noise
from ros_rl.sim.raycast import RayCaster
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.store.pose_files import read_mount

LINK_FROM_OPTICAL = pose_from([0.0, 0.015, 0.0], [-0.5, 0.5, -0.5, 0.5])  # The optical frame in the camera's body.
_INTRINSICS = Intrinsics(640, 480, 618.62, 618.62, 320.0, 240.0)
# Each fixed camera's direction from the workspace's centre. At 0 it is opposite the arm.
_BEARINGS_RAD = {"camera": 0.0, "camera2": 1.9, "camera3": -0.9, "camera4": 0.9}
_BRACKET_M = 0.1  # From the flange to a wrist camera.
_WRIST_DOWN_EYE_M = np.array([0, 0.07, -0.1])  # With `sim.wrist_down`: the camera, in the tool frame.
_WRIST_DOWN_TARGET_M = np.array([0, 0, 0.08])  # The point that it looks at, likewise.
# A pose file that is within these of the default camera, beyond the injected error, is a calibration of that camera.
_SAME_CAMERA_M = 0.01
_SAME_CAMERA_RAD = 0.02


class SimCamera:
    """A `Camera` at the extrinsics in its pose file, or else placed to look down at the workspace.

    Depth has the noise that `sim.sensor` names.

    Attributes:
        settings: This camera's section of the settings; by default the first camera's.
        on_wrist: Whether it moves with the flange (eye in hand).
        pose_file_frame: The camera frame that its pose file names; empty if there is none.
        shift_m: An offset of a fixed camera without a pose file, on top of the scene's random one.
        caster: The ray caster of the latest frame, which has the true pose; None before the first.
    """

    def __init__(self, world: World, scene: SimScene, settings: CameraConfig | None = None) -> None:
        self._world = world
        self._scene = scene
        self.settings = settings or world.settings.camera
        self.pose_file_frame = ""
        self.shift_m = np.zeros(3)
        self.on_wrist, self._parent_from_camera = self._find_mount(self.settings.pose)
        self.caster: RayCaster | None = None
        self._casters: dict[Intrinsics, RayCaster] = {}
        self._nominal_from_true = self._calibration_error() if self.settings.key == "camera" else np.eye(4)

    @property
    def parent_from_camera(self) -> Array:
        """The nominal 4 x 4 extrinsics, in the base or the flange frame. A scene's reset may move the camera."""
        if self.on_wrist or self.settings.pose:
            return self._parent_from_camera.copy()
        return self._default_fixed_pose(self._scene.camera_shift_m + self.shift_m)

    def capture(self) -> Frame:
        """Render a 640 x 480 frame. It carries the nominal pose, and is rendered from the true one."""
        return self._render(_INTRINSICS)

    def capture_subsampled(self) -> Frame:
        """Render only the pixels of a coarse heightmap. Each has a full frame's noise, but depth edges are wider."""
        return self._render(subsampled_intrinsics(_INTRINSICS))

    def _render(self, intrinsics: Intrinsics) -> Frame:
        world, sim = self._world, self._world.settings.sim
        rng, noise_scale = self._scene.rng, self._scene.noise_scale
        pose = world.base_from_flange @ self.parent_from_camera if self.on_wrist else self.parent_from_camera
        true_pose = pose @ self._nominal_from_true
        caster = self._casters.get(intrinsics)
        if caster is None or not np.array_equal(true_pose, caster.base_from_camera):
            caster = self._casters[intrinsics] = RayCaster(intrinsics, true_pose)
        self.caster = caster
        depth_m, color = caster.render(world.model, world.data, self._scene.light)
        if sim.board != "none":
            draw_board(world, View(depth_m, intrinsics, true_pose), color, rng)
        noise = sim.depth_noise_m * noise_scale, sim.missing_depth * noise_scale, _INTRINSICS.width / intrinsics.width
        if sim.sensor == "realistic":
            depth_m = realistic_noise(depth_m, caster.surfaces(), *noise, rng)
        else:
            depth_m = simple_noise(depth_m, *noise, rng)
        color_view = View(color, intrinsics, pose) if self.settings.color_topic else None
        return Frame(View(depth_m, intrinsics, pose), color_view)

    def _calibration_error(self) -> Array:
        """Return the true pose in the nominal one. A pose file that measures the displaced camera removes the error."""
        sim = self._world.settings.sim
        axes = (
            np.random.default_rng(sim.pose_error_seed).normal(size=(2, 3)) if sim.pose_error_seed else np.ones((2, 3))
        )
        shift, turn = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        rotation = Rotation.from_rotvec(turn * math.radians(sim.pose_error_deg))
        error = pose_from((shift * sim.pose_error_m).tolist(), rotation.as_quat())
        if not (sim.camera_pose or (self.settings.pose and (sim.pose_error_m or sim.pose_error_deg))):
            return error
        frame, (on_wrist, placed) = self.pose_file_frame, self._find_mount(sim.camera_pose)
        self.pose_file_frame = frame
        off_m, off_rad = pose_difference(self._parent_from_camera, placed @ error)
        measures_it = off_m < sim.pose_error_m + _SAME_CAMERA_M and off_rad < rotation.magnitude() + _SAME_CAMERA_RAD
        if on_wrist == self.on_wrist and (sim.camera_pose or measures_it):
            return np.asarray(inverse(self._parent_from_camera) @ placed @ error)
        return error

    def _find_mount(self, pose_file: str) -> tuple[bool, Array]:
        """Return whether the camera is on the wrist, and its optical frame's pose in the flange or the base frame."""
        settings, kinematics = self._world.settings, self._world.kinematics
        if pose_file:
            mount = read_mount(Path(pose_file).expanduser(), self.settings.on_wrist)
            pose, self.pose_file_frame = mount.parent_from_camera, mount.camera_frame
            if settings.robot.has_ur_driver and mount.parent_frame == f"{settings.robot.joint_prefix}base":
                pose = pose_from_rpy((0, 0, 0), (0, 0, math.pi)) @ pose  # A UR's `base` is `base_link` turned by 180°.
            return mount.on_wrist, pose @ LINK_FROM_OPTICAL if is_body_frame(mount.camera_frame) else pose
        if settings.sim.wrist_down and self.settings.key == "camera":
            tool_from_camera = look_at_pose(_WRIST_DOWN_EYE_M, _WRIST_DOWN_TARGET_M, np.array([1.0, 0, 0]))
            return True, kinematics.flange_from_tool @ tool_from_camera
        if not self.settings.on_wrist:
            return False, self._default_fixed_pose(np.zeros(3))
        base_from_flange = kinematics.link_poses(tool_down_joints_rad(settings.robot.home_m, kinematics)[None])[0, -1]
        ahead_m = np.append(self._target_m()[:2] - base_from_flange[:2, 3], 0)
        eye_m = base_from_flange[:3, 3] + _BRACKET_M * ahead_m / np.linalg.norm(ahead_m)
        return True, inverse(base_from_flange) @ look_at_pose(eye_m, self._target_m(), np.cross(ahead_m, (0, 0, 1)))

    def _target_m(self) -> Array:
        workspace = self._world.settings.workspace
        return np.array([*workspace.centre_m, workspace.z_min_m + 0.03])

    def _default_fixed_pose(self, shift_m: Array) -> Array:
        sim, target_m = self._world.settings.sim, self._target_m()
        from_arm_x_m, from_arm_y_m = target_m[:2] - self._world.kinematics.origins[0, :2, 3]
        tilt_rad = math.radians(sim.camera_tilt_deg)
        bearing_rad = math.atan2(from_arm_y_m, from_arm_x_m) + _BEARINGS_RAD[self.settings.key]
        cos, sin = math.cos(bearing_rad), math.sin(bearing_rad)
        to_camera = np.array([math.sin(tilt_rad) * cos, math.sin(tilt_rad) * sin, math.cos(tilt_rad)])
        return look_at_pose(target_m + sim.camera_distance_m * to_camera + shift_m, target_m, np.array([-sin, cos, 0]))
