"""Collision checking of the arm, its gripper and the held object along a path."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.execution.attached_object import OUTLINE_STEP_M, AttachedObject
from ros_rl.execution.clearance import Footprint, collision_map_of
from ros_rl.robots.arms import kinematics_of
from ros_rl.robots.convex import are_apart
from ros_rl.robots.gripper import GripperShape
from ros_rl.robots.kinematics import Capsule, LinkHull
from ros_rl.robots.paths import tool_down_joints_rad

CHECK_STEP_M = 0.01  # Between the poses that are checked, and between the points that sample the gripper.
MARGIN_M = 0.01  # Kept by the links from everything, and by the gripper from keep-out boxes.
_TABLE_BEYOND_M = 0.06  # The table is taken to extend this far beyond the workspace.
_TOUCH_M = 0.001  # A smaller overlap is touching, and no collision.
_AT_CONTACT_M = 0.004  # The TCP counts as over a line within this distance.
_ON_LINE_M = 0.0002  # The same, for a path that is planned to follow the line exactly.
_UPRIGHT_Z = -0.9995  # The tool points down if its z axis has a smaller z than this.
_FAR_M = 100.0
_SAME_JOINT_M = 0.03  # Capsules that were fitted to the housings on either side of a short link can be this far apart.

Box = tuple[float, ...]  # x min, x max, y min, y max, z min, z max
Point = tuple[float, float]


@dataclass(frozen=True)
class PlanningScene:
    """What a motion is checked against, beside the table, the keep-out boxes and the arm itself.

    Attributes:
        gap_m: Between the fingers.
        held: The object in the gripper.
        load_radius_m: Of a sphere about the fingertips that encloses what the tool carries.
        heightmap: What stands on the table.
        unseen: Boxes around parts of the table that are not in view, up to what may stand on them.
        contact: Over this line between two (x, y), the fingers and their object may touch things.
        guarded: The move is slow and under the force limit, so the fingers may enter unknown space at its end.
        touching: The fingers and their object may touch things anywhere, under the force limit.
        escape: Over this (x, y), the arm may rise out of the `unseen` boxes.
        lifting_at: The path begins with a lift at this (x, y), which has been checked as a motion of its own.
    """

    gap_m: float
    held: AttachedObject | None = None
    load_radius_m: float = 0.0
    heightmap: Heightmap | None = None
    unseen: tuple[Box, ...] = ()
    contact: tuple[Point, Point] | None = None
    guarded: bool = False
    touching: bool = False
    escape: Point | None = None
    lifting_at: Point | None = None


class CollisionChecker:
    """Checks arm poses for collisions, with the links as capsules and the gripper as boxes."""

    def __init__(self, settings: Settings) -> None:
        self._kinematics = kinematics = kinematics_of(settings.robot)
        self._settings = settings
        self._shape = GripperShape.of(settings.gripper)
        self._tool_length_m = settings.robot.tool_length_m
        self._keep_out = settings.safety.keep_out_m
        self._walls = settings.tote.walls_m(settings.workspace, min_thickness_m=1.2 * CHECK_STEP_M)
        table_z_m = settings.workspace.z_min_m
        # A table that is higher than the base cannot go on under it, so the plane is never above the base.
        self._tables: list[Box] = [(-_FAR_M, _FAR_M, -_FAR_M, _FAR_M, -_FAR_M, min(table_z_m, 0.0))]
        for region in filter(None, (settings.workspace, settings.tray)):
            edges_m = np.add(region.bounds_m[:4], [-_TABLE_BEYOND_M, _TABLE_BEYOND_M] * 2)
            self._tables.append((*edges_m, -_FAR_M, table_z_m))

        # The first link only spins on the spot. Each other capsule becomes spheres, a little larger, to cover it.
        spheres = [
            (each.link, 1.04 * each.radius_m, *point_m)
            for each in kinematics.capsules
            if each.link > 1
            for point_m in _points_along(each.start_m, each.end_m, each.radius_m / 2)
        ]
        links, self._sphere_radii_m, *centres_m = np.array(spheres).T
        self._sphere_links, self._sphere_centres_m = links.astype(int), np.transpose(centres_m)

        self._gripper_radius_m = math.hypot(self._shape.palm_thickness_m, self._shape.palm_width_m) / 2
        x_m, y_m, z_m = kinematics.flange_from_tool[:3, 3].tolist()
        flange = len(kinematics.joint_names) + 1
        gripper = Capsule(flange, self._gripper_radius_m, (x_m, y_m, self._gripper_radius_m / 2), (x_m, y_m, z_m))
        self._capsules = (*kinematics.capsules, gripper)
        shape, tool = self._shape, kinematics.flange_from_tool
        span_m = max(shape.palm_thickness_m, shape.open_gap_m + 2 * shape.finger_thickness_m)
        corners_m = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (-1, 0)))) * (
            span_m,
            shape.palm_width_m,
            z_m,
        )
        self._hulls = (*kinematics.hulls, LinkHull(flange, corners_m @ tool[:3, :3].T + tool[:3, 3]))
        pairs = [
            (a, b) for a, b in itertools.combinations(range(len(self._capsules)), 2) if self._can_collide(a, b, flange)
        ]
        # Pieces that overlap while the arm is at home do so by design.
        at_home = kinematics.link_poses(tool_down_joints_rad(settings.robot.home_m, kinematics)[None])
        links = np.minimum([each.link for each in self._capsules], flange - 1)[np.array(pairs)]
        by_design_m = np.where((np.diff(links)[:, 0] == 2) & bool(kinematics.hulls), _SAME_JOINT_M, MARGIN_M)
        self._pairs = np.array(pairs)[self._gaps_m(at_home, np.array(pairs))[0] > by_design_m]

    def first_collision(self, frames: Array, scene: PlanningScene) -> str:
        """Describe the first collision found among the arm's poses (n, links, 4, 4), or return an empty string."""
        tools = frames[:, -1] @ self._kinematics.flange_from_tool
        if scene.lifting_at:
            onward = np.linalg.norm(tools[:, :2, 3] - scene.lifting_at, axis=1) > _ON_LINE_M
            frames, tools = frames[onward], tools[onward]
        centres_m = _in_base_frame(frames, self._sphere_links, self._sphere_centres_m)
        radii_m = self._sphere_radii_m + MARGIN_M
        if scene.load_radius_m:
            centres_m = np.concatenate([centres_m, tools[:, None, :3, 3]], axis=1)
            radii_m = np.append(radii_m, scene.load_radius_m)
        if self._self_collides(frames, tools, scene):
            return "the arm into itself"
        everywhere = np.ones(len(frames), bool)
        escaped = ~_is_over(tools, scene.escape and (scene.escape, scene.escape))
        link = "a link or the load" if scene.load_radius_m else "a link"
        gripper = "the gripper or its object" if scene.held else "the gripper"
        for name, boxes, margin_m, poses in (
            ("the table", self._tables, -_TOUCH_M, everywhere),
            ("a keep-out box", self._keep_out, MARGIN_M, everywhere),
            ("what may stand on the table", scene.unseen, 0.0, escaped),
        ):
            for box in boxes:
                if (_distance_m(centres_m[poses], box) < radii_m).any():
                    return f"{link} into {name}"
                if self._gripper_in(tools[poses], box, margin_m, scene):
                    return f"{gripper} into {name}"
        # Where contact is allowed, an object may lie against a wall, and slide up along it.
        at_contact = _is_over(tools, scene.contact) | scene.touching
        for wall in self._walls:
            if (_distance_m(centres_m, wall) < radii_m).any():
                return f"{link} into the tote"
            for poses, carrying in ((at_contact, replace(scene, held=None)), (~at_contact, scene)):
                if self._gripper_in(tools[poses], wall, 0.0, carrying):
                    return f"{gripper} into the tote"
        if scene.heightmap is not None:
            if _spheres_touch(centres_m, radii_m, scene.heightmap):
                return "a link into what stands on the table, or may stand there unseen"
            if self._gripper_touches(tools, scene.heightmap, scene):
                return f"{gripper} into what stands on the table, or may stand there unseen"
        return ""

    def _can_collide(self, a: int, b: int, flange: int) -> bool:
        first, second = (min(self._capsules[at].link, flange - 1) for at in (a, b))
        return second - first > 1

    def _capsule_ends_m(self, frames: Array) -> tuple[Array, Array, Array]:
        links, radii_m, starts_m, ends_m = (
            np.array([getattr(each, name) for each in self._capsules])
            for name in ("link", "radius_m", "start_m", "end_m")
        )
        return _in_base_frame(frames, links, starts_m), _in_base_frame(frames, links, ends_m), radii_m

    def _gaps_m(self, frames: Array, pairs: Array) -> Array:
        (starts_m, ends_m, radii_m), (a, b) = self._capsule_ends_m(frames), pairs.T
        apart_m = _segment_distance_m(starts_m[:, a], ends_m[:, a], starts_m[:, b], ends_m[:, b])
        return np.asarray(apart_m - radii_m[a] - radii_m[b])

    def _self_collides(self, frames: Array, tools: Array, scene: PlanningScene) -> bool:
        near = self._gaps_m(frames, self._pairs) < MARGIN_M / 2
        if not all(
            self._hulls_are_apart(frames[near[:, at]], self._pairs[at]) for at in np.flatnonzero(near.any(axis=0))
        ):
            return True
        if scene.held and self._object_hits_link(frames, tools, scene.held):
            return True
        overhang_m = scene.held.overhang_m if scene.held else 0.0
        if not overhang_m and not scene.load_radius_m:
            return False
        starts_m, ends_m, radii_m = self._capsule_ends_m(frames)
        others = [a for a, b in self._pairs if b == len(self._capsules) - 1 and self._capsules[a].link <= 3]
        tips_m = tools[:, None, :3, 3]
        far_m = tips_m + overhang_m * tools[:, None, :3, 2]
        distances_m = _segment_distance_m(starts_m[:, others], ends_m[:, others], tips_m, far_m) - radii_m[others]
        return bool((distances_m < max(scene.load_radius_m, self._gripper_radius_m)).any())

    def _hulls_are_apart(self, frames: Array, pair: Array) -> bool:
        """Check two pieces whose capsules touch by their exact shapes, if those are known."""
        if not self._kinematics.hulls:
            return False
        hulls = [self._hulls[at] for at in pair]
        first_m, second_m = (
            hull.points_m @ np.swapaxes(frames[:, hull.link, :3, :3], 1, 2) + frames[:, hull.link, None, :3, 3]
            for hull in hulls
        )
        return are_apart(first_m, second_m, MARGIN_M / 2)

    def _object_hits_link(self, frames: Array, tools: Array, held: AttachedObject) -> bool:
        """Check the held object against the links up to the forearm. The wrist moves with the object."""
        if not len(held.outline_m):
            return False
        far = self._sphere_links <= len(self._kinematics.joint_names) - 3
        base = [each for each in self._kinematics.capsules if each.link <= 1]
        lines_m = [_points_along(each.start_m, each.end_m, each.radius_m / 2) for each in base]
        counts = [len(each) for each in lines_m]
        links = np.append(self._sphere_links[far], np.repeat([each.link for each in base], counts))
        radii_m = np.append(self._sphere_radii_m[far], np.repeat([each.radius_m for each in base], counts)) + MARGIN_M
        centres_m = (
            _in_base_frame(frames, links, np.vstack([self._sphere_centres_m[far], *lines_m])) - tools[:, None, :3, 3]
        )
        centres_m = centres_m @ tools[:, :3, :3]  # In the tool's frame, whose z points down.
        beyond_m = centres_m[..., 2] - centres_m[..., 2].clip(-held.rise_m, held.overhang_m)
        room_m2 = radii_m**2 - beyond_m**2
        near = (room_m2 > 0) & (np.linalg.norm(centres_m[..., :2], axis=-1) < held.radius_m + radii_m)
        apart_m = KDTree(held.outline_m).query(centres_m[near, :2])[0] if near.any() else np.zeros(0)
        return bool((apart_m**2 < room_m2[near]).any())

    def _gripper_in(self, tools: Array, box: Box, margin_m: float, scene: PlanningScene) -> bool:
        shape, overhang_m = self._shape, scene.held.overhang_m if scene.held else 0.0
        near = (
            _distance_m(tools[:, :3, 3], box) < max(self._tool_length_m, overhang_m) + self._gripper_radius_m + MARGIN_M
        )
        span_m = scene.gap_m + 2 * shape.finger_thickness_m
        parts = [
            (shape.palm_thickness_m, shape.palm_width_m, -self._tool_length_m, -shape.finger_length_m),
            (span_m, shape.finger_width_m, -shape.finger_length_m, 0.0),
        ]
        if held := scene.held:
            parts.append((held.width_m, held.length_m, -shape.finger_length_m, overhang_m))
            if _outline_in(tools, held, box, margin_m):
                return True
        for thickness_m, width_m, back_m, front_m in parts:
            # A part's bounding box settles most poses, and points all through it settle the rest.
            half_m = np.array([thickness_m, width_m, front_m - back_m]) / 2
            poses = tools[near]
            middles_m = poses[:, :3, 3] + (back_m + front_m) / 2 * poses[:, :3, 2]
            close = _inside(middles_m, box, np.abs(poses[:, :3, :3]) @ half_m + margin_m)
            if close.any():
                lattice_m = np.stack(
                    np.meshgrid(*(_points_along(-half, half, CHECK_STEP_M) for half in half_m)), -1
                ).reshape(-1, 3)
                points_m = lattice_m @ np.swapaxes(poses[close, :3, :3], 1, 2) + middles_m[close, None]
                if _inside(points_m, box, margin_m).any():
                    return True
        return False

    def _gripper_touches(self, tools: Array, heightmap: Heightmap, scene: PlanningScene) -> bool:
        upright, tips_m = tools[:, 2, 2] < _UPRIGHT_Z, tools[:, :3, 3]
        held, radius_m = scene.held, self._gripper_radius_m
        overhang_m = held.overhang_m if held else 0.0
        axis_m = (
            tips_m[~upright, None]
            + _points_along(-self._tool_length_m, overhang_m, CHECK_STEP_M)[:, None] * tools[~upright, None, :3, 2]
        )
        if _spheres_touch(axis_m, np.array(radius_m), heightmap):
            return True
        collision_map = collision_map_of(heightmap)
        contact_allowed = _is_over(tools, scene.contact) | scene.touching
        if held and len(held.outline_m):
            low = ~contact_allowed & (tips_m[:, 2] - overhang_m < collision_map.ceiling_z_m.max())
            points_m = held.outline_in_base_m(tools[low])
            tops_z_m = collision_map.highest_near_z_m(points_m[..., :2], OUTLINE_STEP_M / 2)
            if (points_m[..., 2] - overhang_m < tops_z_m - _TOUCH_M).any():
                return True
        reach_m = max(radius_m, math.hypot(held.width_m, held.length_m) / 2 if held else 0.0) + CHECK_STEP_M
        low = upright & (tips_m[:, 2] - overhang_m < collision_map.ceiling_z_m.max())
        low[low] = tips_m[low, 2] - overhang_m < collision_map.highest_near_z_m(tips_m[low, :2], reach_m)
        checked: set[tuple[float, ...]] = set()
        for at in sorted(
            np.flatnonzero(low), key=lambda at: tips_m[at, 2]
        ):  # Of a column of poses, check only the lowest.
            (x_m, y_m, z_m), yaw_rad = tips_m[at], math.atan2(tools[at, 1, 0], tools[at, 0, 0])
            if (pose_key := (round(x_m, 4), round(y_m, 4), round(yaw_rad, 3))) in checked:
                continue
            checked.add(pose_key)
            under = Footprint(heightmap, self._settings, x_m, y_m, yaw_rad, slack_half_px=0.5)
            floors_z_m = [under.palm_touches_z_m()]
            if not contact_allowed[at]:
                guarded = scene.guarded and math.dist((x_m, y_m), tips_m[-1, :2]) < _AT_CONTACT_M
                floors_z_m.append(under.under_fingers_z_m(scene.gap_m, scene.gap_m, guarded))
                if held:
                    floors_z_m.append(under.ceiling_z_m(held.width_m, held.length_m) + overhang_m)
            if z_m < max(floors_z_m) - _TOUCH_M:
                return True
        return False


def _outline_in(tools: Array, held: AttachedObject, box: Box, margin_m: float) -> bool:
    """Check the outline against a box, with its lines vertical, as they are whenever a measured object is carried."""
    reach_m = math.hypot(held.radius_m, max(held.overhang_m, held.rise_m)) + MARGIN_M
    points_m = held.outline_in_base_m(tools[_distance_m(tools[:, :3, 3], box) < reach_m])
    return bool(_inside(points_m, (*box[:4], box[4] - held.rise_m, box[5] + held.overhang_m), margin_m).any())


def _points_along(
    start: Array | float | tuple[float, ...], end: Array | float | tuple[float, ...], step_m: float
) -> Array:
    return np.linspace(start, end, math.ceil(np.linalg.norm(np.subtract(end, start)) / step_m) + 1)


def _in_base_frame(frames: Array, links: Array, points_m: Array) -> Array:
    """Transform points, each given in the frame of one link, to (poses, points, 3) in the base's frame."""
    weights = np.zeros((frames.shape[1], 4, len(links)))  # One product is many times faster than one for each point.
    weights[links, :, np.arange(len(links))] = np.column_stack([points_m, np.ones(len(links))])
    rows = np.swapaxes(frames[:, :, :3], 1, 2).reshape(len(frames), 3, -1)
    return np.swapaxes(rows @ weights.reshape(-1, len(links)), 1, 2)


def _distance_m(points_m: Array, box: Box) -> Array:
    return np.asarray(np.linalg.norm(points_m - np.clip(points_m, box[::2], box[1::2]), axis=-1))


def _inside(points_m: Array, box: Box, margin_m: Array | float) -> Array:
    return np.asarray(((points_m + margin_m > box[::2]) & (points_m - margin_m < box[1::2])).all(axis=-1))


def _is_over(tools: Array, line: tuple[Point, Point] | None) -> Array:
    if line is None:
        return np.zeros(len(tools), bool)
    tips_m = tools[:, :2, 3]
    return np.asarray(_segment_distance_m(tips_m, tips_m, np.array(line[0]), np.array(line[1])) < _AT_CONTACT_M)


def _segment_distance_m(a_start: Array, a_end: Array, b_start: Array, b_end: Array) -> Array:
    def dot(u: Array, v: Array) -> Array:
        return np.asarray((u * v).sum(axis=-1, keepdims=True))

    a, b, apart = a_end - a_start, b_end - b_start, a_start - b_start
    aa, bb, ab, tiny = dot(a, a), dot(b, b), dot(a, b), 1e-12
    s = np.clip((ab * dot(b, apart) - bb * dot(a, apart)) / (aa * bb - ab**2 + tiny), 0, 1)
    t = np.clip((ab * s + dot(b, apart)) / (bb + tiny), 0, 1)
    s = np.clip((ab * t - dot(a, apart)) / (aa + tiny), 0, 1)
    return np.asarray(np.linalg.norm(apart + s * a - t * b, axis=-1))


def _spheres_touch(centres_m: Array, radii_m: Array, heightmap: Heightmap) -> bool:
    """Check spheres against the collision map: first by their bounding cubes, and then the rest exactly."""
    collision_map = collision_map_of(heightmap)
    radii_m = np.broadcast_to(radii_m, centres_m.shape[:-1])
    low = centres_m[..., 2] - radii_m < collision_map.ceiling_z_m.max()
    for radius_m in np.unique(radii_m[low]):
        points_m = centres_m[low & (radii_m == radius_m)]
        depths_m = collision_map.highest_near_z_m(points_m[:, :2], radius_m) - (points_m[:, 2] - radius_m)
        near_m = points_m[depths_m > 0]
        if any(collision_map.touches_sphere(centre_m, radius_m) for centre_m in np.unique(near_m.round(3), axis=0)):
            return True
    return False
