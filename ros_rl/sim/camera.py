"""The simulated cameras."""

import math
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ros_rl.core.arrays import Array
from ros_rl.core.camera_settings import CameraConfig
from ros_rl.core.frames import Frame, Intrinsics, View
from ros_rl.core.poses import inverse, is_body_frame, looking_at, pose_from, pose_from_rpy
from ros_rl.perception.coarse_heightmap import thinned
from ros_rl.robots.paths import upright_joints_rad
from ros_rl.sim.board import draw_board
from ros_rl.sim.raycast import RayCaster
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.store.pose_files import read_mount

LINK_FROM_OPTICAL = pose_from([0.0, 0.015, 0.0], [-0.5, 0.5, -0.5, 0.5])
_LENS = Intrinsics(640, 480, 618.62, 618.62, 320.0, 240.0)
_EDGE_STEP_M, _EDGE_MISSING = 0.01, 0.3  # a depth edge, and the share of its pixels with no reading
_BEARINGS_RAD = {"camera": 0.0, "camera2": 1.9, "camera3": -0.9, "camera4": 0.9}  # from the side away from the arm
_BRACKET_M = 0.1  # from the flange to a camera on the wrist
_BESIDE_M, _BELOW_M = np.array([0, 0.07, -0.1]), np.array([0, 0, 0.08])  # `sim.wrist_down`, in the tool's frame
_ASKEW = np.ones(3) / math.sqrt(3)  # the direction and the axis of a pose's error


class SimCamera:
    """Stands where its pose file says, or else looks down at the workspace. Depth is noisy, holed and rounded."""

    def __init__(self, world: World, scene: SimScene, settings: CameraConfig | None = None) -> None:
        self._world, self._scene, self.settings = world, scene, settings or world.settings.camera
        self.named_frame = ""  # by its pose file
        self.shift_m = np.zeros(3)  # of a standing camera, beside the scene's
        self.on_wrist, self._mount = self._mounted()
        self.caster: RayCaster | None = None  # from its true pose, at the latest frame
        self._casters: dict[Intrinsics, RayCaster] = {}
        sim, first = world.settings.sim, self.settings.key == "camera"
        turn = Rotation.from_rotvec(_ASKEW * math.radians(sim.pose_error_deg) * first)
        self._error = pose_from((_ASKEW * sim.pose_error_m * first).tolist(), turn.as_quat())

    @property
    def parent_from_camera(self) -> Array:
        """As it is said to be: in the base's frame or the flange's. The present scene may have moved it."""
        pose = self._mount.copy()
        if not (self.on_wrist or self.settings.pose):
            pose = self._standing(self._scene.camera_shift_m + self.shift_m)
        return pose

    def capture(self) -> Frame:
        return self._frame(_LENS)

    def capture_subsampled(self) -> Frame:
        """Each pixel has the same noise as in a whole frame. Edges, where many are missing, are wider."""
        return self._frame(thinned(_LENS))

    def _frame(self, lens: Intrinsics) -> Frame:
        world, rng, noise = self._world, self._scene.rng, self._scene.noise_scale
        sim = world.settings.sim
        pose = world.base_from_flange @ self.parent_from_camera if self.on_wrist else self.parent_from_camera
        if lens not in self._casters or not np.array_equal(pose @ self._error, self._casters[lens].base_from_camera):
            self._casters[lens] = RayCaster(lens, pose @ self._error)
        self.caster = self._casters[lens]
        depth_m, color = self.caster.render(world.model, world.data, self._scene.light)
        if sim.board != "none":
            draw_board(world, View(depth_m, lens, self.caster.base_from_camera), color, rng)
        steps_m = cv2.morphologyEx(np.nan_to_num(depth_m), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        edges = steps_m > _EDGE_STEP_M * math.sqrt(_LENS.width / lens.width)  # or a sloping table would be all edge
        chance = rng.random(depth_m.shape, np.float32)
        depth_m += np.float32(sim.depth_noise_m * noise) * rng.standard_normal(depth_m.shape, np.float32)
        depth_m = depth_m.round(3)
        depth_m[(chance < sim.missing_depth * noise) | (edges & (chance < _EDGE_MISSING))] = np.nan
        return Frame(View(depth_m, lens, pose), View(color, lens, pose) if self.settings.color_topic else None)

    def _mounted(self) -> tuple[bool, Array]:
        settings, kinematics = self._world.settings, self._world.kinematics
        if self.settings.pose:
            mount = read_mount(Path(self.settings.pose).expanduser(), self.settings.on_wrist)
            pose, self.named_frame = mount.parent_from_camera, mount.camera_frame
            if settings.robot.model != "baxter" and mount.parent_frame == f"{settings.robot.joint_prefix}base":
                pose = pose_from_rpy((0, 0, 0), (0, 0, math.pi)) @ pose
            return mount.on_wrist, pose @ LINK_FROM_OPTICAL if is_body_frame(mount.camera_frame) else pose
        if settings.sim.wrist_down and self.settings.key == "camera":
            return True, kinematics.flange_from_tool @ looking_at(_BESIDE_M, _BELOW_M, np.array([1.0, 0, 0]))
        if not self.settings.on_wrist:
            return False, self._standing(np.zeros(3))
        flange = kinematics.frames(upright_joints_rad(settings.robot.home_m, kinematics)[None])[0, -1]
        ahead = np.append(self._target_m()[:2] - flange[:2, 3], 0)
        eye_m = flange[:3, 3] + _BRACKET_M * ahead / np.linalg.norm(ahead)
        return True, inverse(flange) @ looking_at(eye_m, self._target_m(), np.cross(ahead, (0, 0, 1)))

    def _target_m(self) -> Array:
        workspace = self._world.settings.workspace
        return np.array([*workspace.centre_m, workspace.z_min_m + 0.03])

    def _standing(self, shift_m: Array) -> Array:
        sim, target_m = self._world.settings.sim, self._target_m()
        east_m, north_m = target_m[:2] - self._world.kinematics.origins[0, :2, 3]
        tilt = math.radians(sim.camera_tilt_deg)
        bearing = math.atan2(north_m, east_m) + _BEARINGS_RAD[self.settings.key]
        away = np.array([math.sin(tilt) * math.cos(bearing), math.sin(tilt) * math.sin(bearing), math.cos(tilt)])
        right = np.array([-math.sin(bearing), math.cos(bearing), 0])
        return looking_at(target_m + sim.camera_distance_m * away + shift_m, target_m, right)
