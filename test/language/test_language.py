"""Language commands: what they refer to in a scene, and what the arm then does."""

import json
import math

import cv2
import numpy as np
import pytest
from language_tools import BLUE, GREEN, NO_ENCODERS, RED, TABLE, colored_cubes, ground, in_metres
from scenes import configured

from ros_rl.bench.language import follow_sentences
from ros_rl.core.actions import Outcome
from ros_rl.language.executor import InstructionExecutor, preview
from ros_rl.language.interpreter import Interpreter
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.heightmap_file import write_heightmap
from ros_rl.store.run_writer import RunWriter
from ros_rl.tasks import make_task

SIZES = colored_cubes(("red", RED, 0.055), ("red", GREEN, 0.033), ("blue", BLUE))


@pytest.mark.parametrize(
    ("words", "direction"),
    [
        ("Put the red block on the green one.", (0, 0)),
        ("On top of GREEN, place the red cube!", (0, 0)),
        ("move red to the left of green", (-1, 0)),
        ("could you pick up the red one and set it right of the green block, please?", (1, 0)),
        ("red goes right behind green", (0, 1)),
        ("I\u2019d like the red cube in front of the green cube", (0, -1)),
    ],
)
def test_the_masks_are_on_the_named_block_and_at_the_named_place(words, direction):
    grounding = ground(words)
    assert np.abs(in_metres(grounding.moved[0]) - RED).max() < 0.032
    np.testing.assert_allclose(in_metres(grounding.place).mean(axis=0) - GREEN, np.multiply(direction, 0.056), 0, 0.01)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("the biggest block", RED),
        ("the little red one", GREEN),
        ("the medium cube", BLUE),
        ("the leftmost block", RED),
        ("the red one on the right", GREEN),
        ("the second block from the right", GREEN),
        ("the block furthest from me", BLUE),
        ("the cube closest to the blue one", GREEN),
        ("the block in the middle", GREEN),
        ("the cube that isn't red", BLUE),
    ],
)
def test_an_object_is_chosen_by_its_size_or_its_position(words, expected):
    (moved,) = ground(f"pick up {words}", SIZES).moved
    np.testing.assert_allclose(in_metres(moved).mean(axis=0), expected, atol=0.004)


def test_left_is_the_speakers():
    grounding = ground("put the leftmost block left of green", language__viewpoint_deg=0)
    np.testing.assert_allclose(in_metres(grounding.moved[0]).mean(axis=0), BLUE, 0, 0.004)
    np.testing.assert_allclose(in_metres(grounding.place).mean(axis=0) - GREEN, (0, 0.056), 0, 0.01)


def test_next_to_is_a_side_that_has_room():
    crowded = colored_cubes(("red", RED), ("green", GREEN), ("blue", (0.58, 0.02)))
    assert in_metres(ground("move red next to green", crowded).place).mean(axis=0)[0] < 0.48
    assert ground("move red right of green", crowded).refusal == "no room"


@pytest.mark.parametrize(
    ("words", "refusal", "expected"),
    [
        ("put the yellow block on the green one", "absent", "yellow block"),
        ("put red on the green cylinder", "absent", "green cylinder"),
        ("put the red ball on the green one", "absent", "'ball' is not known"),
        ("put the red block on the red block", "absent", "Nothing else"),
        ("put red on green, then pick up the pink one", "absent", "pink one"),
        ("put the cube on the green one", "ambiguous", "2 objects"),
        ("pick up the biggest block", "ambiguous", "3 objects"),
        ("pick up all the blocks", "ambiguous", "holds one"),
        ("put it on green", "ambiguous", "what 'it' is"),
        ("take the red block off the green one", "absent", "red block on or in green one"),
        ("pick up red and put blue on green", "holding", "would hold 'red'"),
        ("remove red, then put it on blue", "absent", "would have been removed"),
        ("put red in the green one", "no room", "not hollow"),
        ("don't put red on green", "not understood", "negation"),
        ("pon el bloque rojo encima del verde", "not understood", "'pon' is not known"),
        ("?!", "not understood", "no action"),
        ("put red on green " * 30, "not understood", "limit is 400"),
    ],
)
def test_what_cannot_be_done_is_answered_and_has_no_place(words, refusal, expected):
    grounding = ground(words)
    assert (grounding.refusal, grounding.place, expected in grounding.answer) == (refusal, None, True), grounding.answer


def test_an_empty_table_holds_nothing_that_can_be_named():
    assert ground("put red on green", colored_cubes()).refusal == "absent"


def test_the_baseline_moves_any_block():
    interpreter = Interpreter(settings := configured(language__model="random"))
    assert len({preview(settings, ["lift red"], TABLE, interpreter).moved[0].tobytes() for _ in range(12)}) == 3


def workcell_with(blocks, recorder=None):
    world = World(settings := configured(task__name="shown", sim__blocks=blocks, run__mode="eval", **NO_ENCODERS))
    cell = simulated_cell(world)
    cell.reset(make_task(settings).request(5, 0))
    return world, cell, InstructionExecutor(settings, cell, recorder)


def test_a_list_of_steps_is_carried_out_in_order_and_logged(tmp_path):
    steps = ["put green on the red cube, then the cylinder on top", "move yellow next to red"]
    with RunWriter(configured(task__name="shown"), "", tmp_path) as run:
        world, _, executor = workcell_with("red, green, blue cylinder, yellow", run)
        result = executor.follow(steps)
        assert (result.text, result.steps_done, run.transition_count) == ("Done.", 2, result.actions)
        assert [trial.verdict.completed for trial in run.trials()] == [True]
    red, green, blue, yellow = world.block_positions_m
    assert red[2] + 0.03 < green[2] < blue[2] - 0.03
    assert (math.dist(red[:2], blue[:2]) < 0.02, math.dist(red, yellow) < 0.08) == (True, True)


def test_a_later_command_puts_down_what_an_earlier_one_picked_up_and_clearing_finds_what_a_stack_hid():
    world, cell, executor = workcell_with("red, green, blue")
    assert (executor.follow(["pick up the red block"]).text, cell.executor.holding) == ("Done.", True)
    refused = executor.follow(["pick up the blue block"])
    assert (refused.refusal, refused.actions) == ("holding", 0)
    assert executor.follow(["put it on the green one"]).actions == 1
    assert world.block_positions_m[0, 2] > 0.055
    assert executor.follow(["clear the table"]).text == "Done."
    world.advance(1.0)
    assert cell.scene.delivered == {0, 1, 2}


def test_free_form_commands_are_done_by_the_true_poses():
    commands = [
        {"scene": "sizes", "say": "stack all the blocks", "expect": ["big_red small_red blue green stacked"]},
        {"scene": "desk", "say": "put the ball and the cube in the bowl", "expect": ["ball in bowl", "red in bowl"]},
        {"scene": "desk", "say": "put teh marker in the bowl", "expect": ["marker in bowl"]},
        {"scene": "cubes", "say": "put red on blue", "expect": ["blue on red"]},  # The check must notice this one.
    ]
    refusals = [{"scene": "desk", "say": text} for text in ("put the banana in the bowl", "clear the bowl")]
    sentences = {"commands": commands, "refusals": refusals}
    overrides = {"run.seed": 0, "language.text_encoder": "", "language.image_encoder": ""}
    outcomes = follow_sentences(sentences, overrides, None, print)["outcomes"]
    assert outcomes == {"done": 3, "wrong motion": 1, "rightly refused": 2}


@pytest.mark.parametrize("steps", [["put pink on red"], ["put green on red", "then sing a song"]])
def test_the_arm_stays_still_for_a_command_that_it_refuses(steps):
    world, _, executor = workcell_with("red, green")
    time_s, result = world.time_s, executor.follow(steps)
    assert (bool(result.refusal), result.actions, world.time_s) == (True, 0, time_s)


def test_a_block_that_cannot_be_placed_is_put_back():
    world, cell, executor = workcell_with("red, green")
    execute, start_m = cell.execute, world.block_positions_m

    def refusing_near_red(action, heightmap, drop_off):
        if math.dist((action.x_m, action.y_m), start_m[0, :2]) < 0.04:
            return Outcome(holding=True, refusal="kept out")
        return execute(action, heightmap, drop_off)

    cell.execute = refusing_near_red
    result = executor.follow(["put green on red"])
    assert (result.refusal, "was put back" in result.text, cell.executor.holding) == ("failed", True, False)
    np.testing.assert_allclose(world.block_positions_m, start_m, atol=0.015)


def test_say_uses_a_scene_file_and_moves_nothing_that_carries_another_object(cli, tmp_path):
    (scene := tmp_path / "stack.yaml").write_text(
        """version: 1
objects:
  - {box: [0.055, 0.055, 0.04], at: [0.5, 0.0], color: pink}
  - {box: [0.035, 0.035, 0.035], at: [0.5, 0.0], color: cyan}
  - {box: [0.045, 0.045, 0.045], at: [0.6, 0.12], color: purple}"""
    )
    refused = json.loads(cli("say", "put pink on purple", "--scene", scene, "--json")[1])
    assert (refused["refusal"], refused["actions"]) == ("no room", 0)
    for flags in ((), ("--set", "task.name=clear")):
        done = json.loads(cli("say", "take cyan off pink", "put it on purple", "--scene", scene, "--json", *flags)[1])
        assert (done["text"], done["actions"]) == ("Done.", 4)


def test_say_draws_what_it_understood(cli, tmp_path):
    write_heightmap(file := tmp_path / "table.npz", TABLE)
    status, out, _ = cli("say", "put red on green", "--heightmap", file, "--picture", tmp_path / "a.png", "--json")
    assert (status, json.loads(out)["refusal"]) == (0, "")
    assert cli("say", "put red on pink", "--heightmap", file, "--picture", tmp_path / "b.png")[0] == 1
    done, refused = (cv2.imread(str(tmp_path / name))[-336:] for name in ("a.png", "b.png"))
    row, column = round((0.224 - GREEN[1]) * 750), round((GREEN[0] - 0.276) * 750)
    assert done[row, column].min() > 170 > refused[row, column].min()
    assert cli("say", "put red on green", "--domain", 5)[0] == 2


def test_a_description_limits_the_grasps(cli, tmp_path):
    write_heightmap(file := tmp_path / "table.npz", TABLE)
    status, out, _ = cli("grasps", file, "--describe", "the rightmost block", "--json")
    assert status == 0
    assert max(math.dist(each["position"][:2], BLUE) for each in json.loads(out)["grasps"]) < 0.03
    status, _, err = cli("grasps", file, "--describe", "the cube")
    assert (status, "3 objects in view" in err) == (2, True)
