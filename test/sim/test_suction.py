"""The simulated cup's seal, and picking with it."""

import json

import pytest
from scenes import cell_of_scene

from ros_rl.core.actions import Action, Primitive
from ros_rl.robots.gripper import VACUUM_LEAKING_M, VACUUM_SEALED_M
from ros_rl.robots.paths import Waypoint, plan_path

PLATE = {"box": [0.2, 0.1, 0.04], "at": [0.5, 0]}


def lifts(thing, x_m=0.5, **changes):
    """Press the cup onto a top that is 0.04 m high, switch the vacuum on, and rise. Return the gap and the rise."""
    world, _ = cell_of_scene(thing, gripper__model="suction", **changes)

    def move(z_m):
        world.command_arm(plan_path(world.joints_rad, [Waypoint(x_m, 0, z_m, 0, 0.2)], world.settings.robot))
        world.advance(world.arm_remaining_s + 0.2)

    move(0.2)
    move(0.048)
    start_m = world.block_positions_m[0, 2]
    world.command_gripper(0)
    sealed = world.gap_m == VACUUM_SEALED_M
    move(0.2)
    lifted = world.block_positions_m[0, 2] > start_m + 0.1
    assert world.gap_m == (VACUUM_SEALED_M if lifted else VACUUM_LEAKING_M)
    return sealed, lifted


@pytest.mark.parametrize(
    ("thing", "x_m", "changes", "expected"),
    [
        (PLATE, 0.5, {}, (True, True)),
        (PLATE, 0.595, {}, (False, False)),  # The lip overhangs the edge.
        (PLATE, 0.5, {"gripper__force_n": 2.0}, (True, False)),  # It is too heavy.
        (PLATE, 0.58, {"gripper__force_n": 15.0}, (True, False)),  # It peels off.
        (PLATE, 0.5, {"gripper__force_n": 15.0}, (True, True)),
        ({"cylinder": [0.008, 0.04], "at": [0.5, 0]}, 0.5, {}, (False, False)),
    ],
)
def test_the_seal_needs_a_flat_face_and_breaks_under_load(thing, x_m, changes, expected):
    assert lifts(thing, x_m, **changes) == expected


def test_the_executor_delivers_an_object_that_no_jaws_could_take():
    world, cell = cell_of_scene({"box": [0.12, 0.12, 0.03], "at": [0.5, 0]}, gripper__model="suction")
    assert cell.execute(Action(Primitive.GRASP, 0.5, 0, 0.03, 0), cell.observe(), drop_off=True).grasped
    world.advance(1)
    assert world.block_positions_m[0, 2] < -0.1


@pytest.mark.slow
def test_the_bundled_suction_policy_empties_most_of_a_tote(cli):
    _, out, _ = cli("eval", "--gripper", "suction", "--objects", "generated", "--tote", "--trials", 6, "--json")
    result = json.loads(out)
    assert result["objects_lifted"] >= 33
    assert (result["grasp_success"] > 0.65, result["collisions"]) == (True, 0)
