"""The simulator's goals, and its check of the true poses."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ros_rl.arrangement.simulation.geometry import moved, points_m, stable_rotation
from ros_rl.arrangement.simulation.ground_truth import count_in_place
from ros_rl.arrangement.simulation.kits import CLEARANCE_M, generate_kit
from ros_rl.sim.blocks import SHAPES, UPRIGHT, Block, Piece


def block(shape, z_m=0.025, rgb=(1, 0, 0)):
    return Block(SHAPES[shape], rgb, np.array([0, 0, z_m]), UPRIGHT)


@pytest.mark.parametrize(
    ("shape", "x_m", "yaw_deg", "in_place"),
    [
        ("cube", 0.009, 14, True),
        ("cube", 0.011, 0, False),
        ("cube", 0, 104, True),
        ("cube", 0, 107, False),
        ("cube", 0, 17, False),
        ("plank", 0, 90, False),
        ("plank", 0, 180, True),
        ("cylinder", 0, 47, True),
    ],
)
def test_a_pose_counts_within_10_mm_and_15_degrees_up_to_symmetry(shape, x_m, yaw_deg, in_place):
    assert count_in_place([block(shape)], moved([block(shape)], x_m, 0, math.radians(yaw_deg)), [True]) == in_place


def test_only_what_the_picture_shows_must_have_its_colour_and_each_object_counts_once():
    low, high = block("cube"), block("cube", 0.075, (0, 1, 0))
    assert count_in_place([low, high], [replace(low, rgb=(0, 0, 1)), high], [False, True]) == 2
    assert count_in_place([low, high], [low, replace(high, rgb=(0, 0, 1))], [False, True]) == 1
    assert count_in_place([low, low], [low], [True, True]) == 1
    assert count_in_place([low], [block("cube", 0.03)], [True]) == 0


def test_a_rod_rests_only_on_an_end_and_a_ball_not_at_all():
    rng = np.random.default_rng(0)
    for _ in range(3):
        assert abs(stable_rotation(SHAPES["cylinder"], rng).apply((0, 0, 1))[2]) == pytest.approx(1)
    points = Rotation.random(300, random_state=0).apply((0, 0, 0.03))
    assert stable_rotation((Piece("mesh", points),), rng) is None


@pytest.mark.parametrize("seed", range(5))
def test_a_kit_s_recesses_leave_the_stated_clearance(seed):
    *shapes, plate = generate_kit(np.random.default_rng(seed))
    planes = [ConvexHull(piece.dimensions_m[:, :2]).equations for piece in plate.shape]

    def hits_plate(xy_m):
        return any(((xy_m @ each[:, :2].T + each[:, 2]).max(axis=1) < 0).any() for each in planes)

    directions = np.array([(math.cos(a), math.sin(a)) for a in np.arange(16) * math.tau / 16])
    for shape in shapes:
        corners_m = points_m(shape)[:, :2]
        assert not any(hits_plate(corners_m + 0.98 * CLEARANCE_M * each) for each in directions)
        assert any(hits_plate(corners_m + 1.1 * CLEARANCE_M * each) for each in directions)
