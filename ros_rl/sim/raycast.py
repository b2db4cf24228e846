"""Pictures by ray casting, which needs no OpenGL and no display."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Intrinsics
from ros_rl.perception.lens import pixel_rays, pixels_of
from ros_rl.sim.model import NO_DEPTH_GROUP

_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
_SKY = (237, 240, 245)


@dataclass(frozen=True)
class Light:
    direction: tuple[float, ...] = (0.45, -0.25, 0.857)
    gain_rgb: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def drawn(cls, spread: float, rng: np.random.Generator) -> "Light":
        """At a spread of 1: from any side, 0.55 to 1.15 times as bright, and up to 12 % warmer or colder."""
        if not spread:
            return cls()
        direction = np.add(cls.direction, spread * np.append(rng.uniform(-1, 1, 2), 0))
        tint = 1 + spread * (rng.uniform(-0.12, 0.12) * np.array([1, 0, -1]) + rng.uniform(-0.03, 0.03, 3))
        gain = (1 + spread * rng.uniform(-0.45, 0.15)) * tint
        return cls(tuple(direction / np.linalg.norm(direction)), tuple(gain))

    def on(self, model: mujoco.MjModel, geoms: Array, normals: Array) -> Array:
        shade = 0.68 + 0.37 * (normals @ np.array(self.direction))
        paint = model.geom_rgba[:, :3] * np.array(self.gain_rgb, np.float32)
        color = np.minimum(np.take(paint, geoms, axis=0) * shade[:, None] * 255, 255).astype(np.uint8)
        color[geoms < 0] = _SKY
        return np.asarray(color)


class RayCaster:
    """A fixed camera. The furniture is cast once; after that, only the pixels that something movable may cover."""

    def __init__(self, intrinsics: Intrinsics, base_from_camera: Array) -> None:
        self.intrinsics, self.base_from_camera = intrinsics, base_from_camera
        rays = pixel_rays(intrinsics).T @ base_from_camera[:3, :3].T
        self._lengths = np.linalg.norm(rays, axis=1)
        self._rays = rays / self._lengths[:, None]
        self._backdrop: tuple[Array, Array, Array] | None = None
        self._lit: tuple[Light, Array] | None = None  # the backdrop's colour
        self._last: tuple[mujoco.MjModel, Light, Array, Array, Array] | None = None  # a still scene is not cast again

    def render(self, model: mujoco.MjModel, data: mujoco.MjData, light: Light | None = None) -> tuple[Array, Array]:
        """Exact depth (float32 metres, NaN where nothing is hit or an object gives no readings) and RGB colour."""
        light = light or Light()
        if self._backdrop is None:
            groups = model.geom_group.copy()
            model.geom_group[:] = model.geom_bodyid > 0
            self._backdrop = self._cast(model, data, np.arange(len(self._rays)), np.eye(6, dtype=np.uint8)[0])
            model.geom_group[:] = groups
        if self._lit is None or self._lit[0] != light:
            self._lit = light, light.on(model, *self._backdrop[1:])
        poses = np.append(data.geom_xpos, data.geom_xmat)
        if self._last and self._last[0] is model and self._last[1] == light and np.array_equal(self._last[2], poses):
            return self._last[3].copy(), self._last[4].copy()
        depth_m, color = self._backdrop[0].copy(), self._lit[1].copy()
        pixels = self._covered_pixels(model, data)
        if len(pixels):
            depth_m[pixels], geoms, normals = self._cast(model, data, pixels, None)
            color[pixels] = light.on(model, geoms, normals)
            depth_m[pixels[model.geom_group[geoms] == NO_DEPTH_GROUP]] = np.nan
        shape = self.intrinsics.height, self.intrinsics.width
        self._last = model, light, poses, depth_m.reshape(shape), color.reshape(*shape, 3)
        return self._last[3].copy(), self._last[4].copy()

    def _cast(
        self, model: mujoco.MjModel, data: mujoco.MjData, pixels: Array, groups: Array | None
    ) -> tuple[Array, Array, Array]:
        """Each pixel's depth, geom and normal."""
        count = len(pixels)
        geoms, distances_m, normals = np.empty(count, np.int32), np.empty(count), np.empty(3 * count)
        eye_m, rays = self.base_from_camera[:3, 3].copy(), self._rays[pixels].reshape(-1)
        mujoco.mj_multiRay(model, data, eye_m, rays, groups, True, -1, geoms, distances_m, normals, count, 10.0)
        depth_m = np.where(geoms < 0, np.nan, distances_m / self._lengths[pixels]).astype(np.float32)
        return depth_m, geoms, normals.reshape(-1, 3)

    def _covered_pixels(self, model: mujoco.MjModel, data: mujoco.MjData) -> Array:
        """Those inside the picture of any movable geom's bounding box."""
        covered = np.zeros((self.intrinsics.height, self.intrinsics.width), bool)
        geoms = model.geom_bodyid > 0
        corners_m = model.geom_aabb[geoms, None, :3] + _CORNERS * model.geom_aabb[geoms, None, 3:]
        corners_m = corners_m @ data.geom_xmat[geoms].reshape(-1, 3, 3).swapaxes(1, 2) + data.geom_xpos[geoms, None]
        corners_m = (corners_m - self.base_from_camera[:3, 3]) @ self.base_from_camera[:3, :3]
        corners_m = corners_m[corners_m[..., 2].max(axis=1) > 0]
        corners_m[..., 2] = np.maximum(corners_m[..., 2], 1e-3)
        pixels = pixels_of(corners_m.reshape(-1, 3), self.intrinsics).reshape(-1, 8, 2)
        boxes = np.hstack([pixels.min(axis=1), pixels.max(axis=1) + 1]).clip(0).astype(int)
        for left, top, right, bottom in boxes.tolist():
            covered[top:bottom, left:right] = True
        return np.flatnonzero(covered)
