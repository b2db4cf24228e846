"""What the grasp network is shown of a grasp: a patch of the heightmap in the gripper's frame, and its geometry."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ros_rl.affordance.grasps.antipodal import GraspGeometry, antipodal_score, measure, seen_surface
from ros_rl.affordance.grasps.poses import OPENING, TIP_Z, spaced_m
from ros_rl.affordance.grasps.suction import SuctionGeometry, flatness_score, measure_suction
from ros_rl.core.arrays import Array
from ros_rl.core.heightmap import Heightmap
from ros_rl.core.settings import Settings
from ros_rl.robots.gripper import GripperShape

PATCH_ALONG_M = spaced_m(0.1085, 0.0035)  # 32 columns
# 24 rows, 3 mm apart under the fingers and further apart beyond, so that they span a long object.
PATCH_ACROSS_M = (lambda index: 0.003 * index + 0.000045 * index**3)(np.arange(-11.5, 12, dtype=np.float32))
# The features, with a typical size of each. The first four are what the patch's finger channel is drawn from.
FEATURE_SCALES = np.array(
    [0.05, 0.01, 0.02, 1, 0.05, 0.05, 0.07, 0.03, 0.03, 0.05, 0.05, 1, 0.5, 0.5, 0.5, 0.01, 0.03, 0.1, 0.03], np.float32
)
OPENING_FEATURE, THICKNESS_FEATURE, WIDTH_FEATURE, SCORE_FEATURE = range(4)


class GraspInputs(NamedTuple):
    """The network's inputs for n grasps.

    Attributes:
        patches: float32 (n, 24, 32, 2): the surface's height above the fingertips in metres, and 1 where it is unseen.
        features: float32 (n, features), in the order and the units of `GraspDescriber.inputs`.
    """

    patches: Array
    features: Array


class GraspDescriber:
    """Measures grasps on one heightmap."""

    def __init__(self, heightmap: Heightmap, settings: Settings) -> None:
        self._gripper = GripperShape.of(settings.gripper)
        self._heightmap = heightmap
        self._table_z_m = heightmap.workspace.z_min_m
        self._surface = seen_surface(heightmap, settings)
        self._layers = replace(self._surface, values=np.dstack([self._surface.values, np.isnan(heightmap.height_m)]))

    def features(self, grasps: Array) -> Array:
        """Return (n, features): the opening, the gripper's dimensions, the hand-written score and the geometry."""
        gripper = self._gripper
        geometry: GraspGeometry | SuctionGeometry
        if gripper.suction:
            geometry = measure_suction(grasps, self._heightmap, self._layers, gripper.finger_width_m / 2)
            score, width_m = flatness_score(geometry), geometry.edge_m
        else:
            geometry = measure(grasps, self._surface, gripper, self._table_z_m)
            score, width_m = antipodal_score(geometry, gripper), geometry.width_m
        columns = (
            grasps[:, OPENING],
            gripper.finger_thickness_m,
            gripper.finger_width_m,
            score,
            gripper.closed_gap_m,
            grasps[:, TIP_Z] - self._table_z_m,
            gripper.finger_length_m,
            width_m - gripper.closed_gap_m,
            *geometry,
        )
        return np.column_stack(np.broadcast_arrays(*map(np.asarray, columns))).astype(np.float32)

    def inputs(self, grasps: Array, features: Array | None = None) -> GraspInputs:
        """Return the network's inputs. `features` saves measuring the same grasps again."""
        patches = self._layers.sample(grasps, PATCH_ALONG_M, PATCH_ACROSS_M, smooth=True)
        patches[..., 0] -= grasps[:, TIP_Z, None, None]
        return GraspInputs(patches, self.features(grasps) if features is None else features)
