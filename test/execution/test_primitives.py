"""A new motion primitive needs nothing of the planner or the executor but its row in the table."""

import math
from enum import IntEnum

import numpy as np
import pytest
from scenes import CUBE, act, cell_with

from ros_rl.core.actions import Action, Primitive
from ros_rl.execution.primitives import PRIMITIVES, MotionPrimitive
from ros_rl.execution.primitives.base import DescentTarget
from ros_rl.tasks import make_task


class MorePrimitives(IntEnum):
    SWEEP = 3

    label = Primitive.label


class Sweep(MotionPrimitive):
    """Moves the open fingers 6 cm along the yaw, 2 cm above the table."""

    def descent_target(self, under, held, settings):
        gap_m = under.gripper.open_gap_m
        return DescentTarget(under.table_z_m + 0.02, under.table_z_m + 0.04, gap_m, gap_m)

    def stroke_end_m(self, action, workspace, settings):
        return action.push_end_m(0.06, workspace)


SWEEP = Action(MorePrimitives.SWEEP, 0.5, -0.1, 0.0, math.pi / 2)


@pytest.fixture
def sweep_is_listed(monkeypatch):
    monkeypatch.setitem(PRIMITIVES, MorePrimitives.SWEEP, Sweep())


def test_the_table_lists_every_primitive():
    assert list(PRIMITIVES) == list(Primitive)


@pytest.mark.usefixtures("sweep_is_listed")
def test_a_new_primitive_is_planned_executed_and_scored():
    world, cell = cell_with((CUBE, 0.5, 0.0, 0))
    before, tool_m, gaps_m = cell.observe(), [], []
    world.after_advance.append(lambda: tool_m.append(world.kinematics.tool_pose(world.joints_rad)[:3]))
    world.after_advance.append(lambda: gaps_m.append(world.gap_m))
    outcome = cell.execute(SWEEP, before, False)
    assert (outcome.refusal, outcome.grasped, outcome.holding) == ("", False, False)
    low_m = np.array([point_m for point_m in tool_m if point_m[2] < 0.022])
    np.testing.assert_allclose([low_m[0], low_m[-1]], [(0.5, -0.1, 0.02), (0.5, -0.04, 0.02)], atol=0.004)
    assert min(gaps_m) > 0.07
    assert world.block_positions_m[0, 1] > 0.025
    np.testing.assert_allclose(tool_m[-1], world.settings.robot.home_m, atol=0.005)
    for name in ("stack", "unstack", "clear", "shown"):
        task = make_task(world.settings.updated({"task.name": name}))
        task.begin(before)
        assert task.score(before, SWEEP, outcome, cell.observe()).succeeded


@pytest.mark.usefixtures("sweep_is_listed")
def test_a_new_primitive_passes_through_the_same_safety_checks():
    _, cell = cell_with(safety__keep_out="0.45 0.55 0.0 0.05 0 0.1")
    heightmap = cell.observe()
    assert "keep-out" in cell.execute(SWEEP, heightmap, False).refusal
    _, cell = cell_with((CUBE, 0.6, 0.1, 0))
    assert cell.execute(act("grasp", 0.6, 0.1), cell.observe(), False).holding
    assert "Cannot sweep with an object" in cell.execute(SWEEP, cell.observe(), False).refusal
