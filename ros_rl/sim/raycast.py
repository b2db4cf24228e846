"""Depth and colour rendering by ray casting, which needs no OpenGL and no display."""

from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from ros_rl.core.arrays import Array
from ros_rl.core.frames import Intrinsics
from ros_rl.perception.lens import pixel_rays, project_points
from ros_rl.sim.depth_noise import Surfaces
from ros_rl.sim.model import NO_DEPTH_GROUP

_BOX_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
_SKY_RGB = (237, 240, 245)
_MAX_RANGE_M = 10.0


@dataclass(frozen=True)
class Light:
    """A directional light: the unit vector towards it in the base frame, and a gain for each colour channel."""

    direction: tuple[float, ...] = (0.45, -0.25, 0.857)
    gain_rgb: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def sample(cls, spread: float, rng: np.random.Generator) -> "Light":
        """Return a random light, for domain randomisation. A spread of 0 gives the default one.

        At a spread of 1 it comes from any side, is 0.55 to 1.15 times as bright, and is up to 12 % warmer or colder.
        """
        if not spread:
            return cls()
        direction = np.add(cls.direction, spread * np.append(rng.uniform(-1, 1, 2), 0))
        tint = 1 + spread * (rng.uniform(-0.12, 0.12) * np.array([1, 0, -1]) + rng.uniform(-0.03, 0.03, 3))
        gain = (1 + spread * rng.uniform(-0.45, 0.15)) * tint
        return cls(tuple(direction / np.linalg.norm(direction)), tuple(gain))

    def shade(self, model: mujoco.MjModel, geoms: Array, normals: Array) -> Array:
        """Return the uint8 (n, 3) colours of rays that hit these n geoms (-1 for none) at these (n, 3) normals."""
        brightness = 0.68 + 0.37 * (normals @ np.array(self.direction))
        geom_rgb = model.geom_rgba[:, :3] * np.array(self.gain_rgb, np.float32)
        color = np.minimum(np.take(geom_rgb, geoms, axis=0) * brightness[:, None] * 255, 255).astype(np.uint8)
        color[geoms < 0] = _SKY_RGB
        return np.asarray(color)


class _Hits(NamedTuple):
    depth_m: Array
    geoms: Array  # -1 where a ray hits nothing.
    normals: Array


class _Rendering(NamedTuple):
    model: mujoco.MjModel
    light: Light
    geom_poses: Array
    depth_m: Array
    color: Array
    pixels: Array  # Those that were cast again, and their hits.
    hits: _Hits


class RayCaster:
    """Renders from one camera pose.

    The static background is cast once. After that, only the pixels that a moving body may cover are cast, and nothing
    is cast while the scene stands still.
    """

    def __init__(self, intrinsics: Intrinsics, base_from_camera: Array) -> None:
        self.intrinsics = intrinsics
        self.base_from_camera = base_from_camera
        rays = pixel_rays(intrinsics).T @ base_from_camera[:3, :3].T
        self._range_per_depth = np.linalg.norm(rays, axis=1)
        self._directions = rays / self._range_per_depth[:, None]
        self._background: _Hits | None = None
        self._background_color: tuple[Light, Array] | None = None
        self._last: _Rendering | None = None

    def render(self, model: mujoco.MjModel, data: mujoco.MjData, light: Light | None = None) -> tuple[Array, Array]:
        """Render the scene without noise.

        Returns:
            Depth, float32 (height, width) in metres, with NaN where nothing is hit or an object gives no readings;
            and RGB colour, uint8 (height, width, 3).
        """
        light = light or Light()
        geom_poses, last = np.append(data.geom_xpos, data.geom_xmat), self._last
        if not (last and last.model is model and last.light == light and np.array_equal(last.geom_poses, geom_poses)):
            depth_m, color = self._render_background(model, data, light)
            pixels = self._covered_pixels(model, data)
            depth_m[pixels], geoms, normals = hits = self._cast(model, data, pixels, None)
            if len(pixels):
                color[pixels] = light.shade(model, geoms, normals)
                depth_m[pixels[model.geom_group[geoms] == NO_DEPTH_GROUP]] = np.nan
            shape = self.intrinsics.height, self.intrinsics.width
            depth_m, color = depth_m.reshape(shape), color.reshape(*shape, 3)
            last = self._last = _Rendering(model, light, geom_poses, depth_m, color, pixels, hits)
        return last.depth_m.copy(), last.color.copy()

    def surfaces(self) -> Surfaces:
        """Return what each pixel of the last rendering shows."""
        assert self._last is not None
        assert self._background is not None
        last, geoms, normals = self._last, self._background.geoms.copy(), self._background.normals.copy()
        geoms[last.pixels], normals[last.pixels] = last.hits.geoms, last.hits.normals
        cosines = np.abs(np.einsum("ij,ij->i", normals, self._directions)).astype(np.float32)
        albedos, shiny = last.model.geom_rgba[:, :3].mean(axis=1), last.model.geom_user[:, 0].astype(np.float32)
        layers = np.arccos(np.minimum(cosines, 1)), albedos[geoms], shiny[geoms]
        return Surfaces(*(layer.reshape(last.depth_m.shape) for layer in layers))

    def _render_background(self, model: mujoco.MjModel, data: mujoco.MjData, light: Light) -> tuple[Array, Array]:
        """Return copies of the flattened depth and colour of the world body's geoms alone."""
        if self._background is None:
            groups = model.geom_group.copy()
            model.geom_group[:] = model.geom_bodyid > 0  # For this cast, group 0 holds only the world body's geoms.
            only_group_0 = np.eye(6, dtype=np.uint8)[0]
            self._background = self._cast(model, data, np.arange(len(self._directions)), only_group_0)
            model.geom_group[:] = groups
        if self._background_color is None or self._background_color[0] != light:
            self._background_color = light, light.shade(model, self._background.geoms, self._background.normals)
        return self._background.depth_m.copy(), self._background_color[1].copy()

    def _cast(self, model: mujoco.MjModel, data: mujoco.MjData, pixels: Array, groups: Array | None) -> _Hits:
        count = len(pixels)
        geoms, ranges_m, normals = np.empty(count, np.int32), np.empty(count), np.empty(3 * count)
        eye_m, rays = self.base_from_camera[:3, 3].copy(), self._directions[pixels].reshape(-1)
        if count:
            mujoco.mj_multiRay(
                model, data, eye_m, rays, groups, True, -1, geoms, ranges_m, normals, count, _MAX_RANGE_M
            )
        depth_m = np.where(geoms < 0, np.nan, ranges_m / self._range_per_depth[pixels]).astype(np.float32)
        return _Hits(depth_m, geoms, normals.reshape(-1, 3))

    def _covered_pixels(self, model: mujoco.MjModel, data: mujoco.MjData) -> Array:
        """Return the flat indices of the pixels within the image of any moving geom's bounding box."""
        covered = np.zeros((self.intrinsics.height, self.intrinsics.width), bool)
        moving = model.geom_bodyid > 0
        in_geom_m = model.geom_aabb[moving, None, :3] + _BOX_CORNERS * model.geom_aabb[moving, None, 3:]
        in_base_m = in_geom_m @ data.geom_xmat[moving].reshape(-1, 3, 3).swapaxes(1, 2) + data.geom_xpos[moving, None]
        in_camera_m = (in_base_m - self.base_from_camera[:3, 3]) @ self.base_from_camera[:3, :3]
        in_camera_m = in_camera_m[in_camera_m[..., 2].max(axis=1) > 0]
        in_camera_m[..., 2] = np.maximum(in_camera_m[..., 2], 1e-3)
        corners_px = project_points(in_camera_m.reshape(-1, 3), self.intrinsics).reshape(-1, 8, 2)
        boxes_px = np.hstack([corners_px.min(axis=1), corners_px.max(axis=1) + 1]).clip(0).astype(int)
        for left, top, right, bottom in boxes_px.tolist():
            covered[top:bottom, left:right] = True
        return np.flatnonzero(covered)
