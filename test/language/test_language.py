"""Language commands: what the bundled model understands, what the arm then does, and training one."""

import itertools
import json
import math
import random
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy
from scenes import WORKSPACE, act, configured, cubes, transition

from ros_rl.bench.language import grounding_rates
from ros_rl.core.actions import Outcome
from ros_rl.core.colors import COLORS
from ros_rl.core.errors import RosRlError
from ros_rl.language import templates
from ros_rl.language.captions import read_captions
from ros_rl.language.examples import HELD_OUT_PAIRS, TrainingScene, normalize_template
from ros_rl.language.executor import InstructionExecutor
from ros_rl.language.grounding import Grounder, load_model
from ros_rl.language.model import BUNDLED, FORMAT
from ros_rl.language.scenes import labelled_tables
from ros_rl.language.training import TrainingConfig, train_from_scratch
from ros_rl.sim.devices import simulated_cell
from ros_rl.sim.world import World
from ros_rl.store.heightmap_file import write_heightmap
from ros_rl.store.run_writer import RunWriter
from ros_rl.tasks import make_task

RED, GREEN, BLUE = (0.4, -0.1), (0.52, 0.02), (0.64, 0.14)
PLAIN_TEMPLATES = ("put {a} {relation} {b}",), ("do not move {a}",)


def colored_cubes(*blocks):
    """Cubes of 4.5 cm on a wooden table, each given as (colour, (x, y))."""
    heightmap = cubes(0.045, *((x, y, 1, 0.3) for _, (x, y) in blocks))
    heightmap.color[:] = (190, 175, 155)
    for color, (x, y) in blocks:
        heightmap.color[cubes(0.045, (x, y, 1, 0.3)).height_m > 0] = 255 * np.array(COLORS.get(color, color))
    return heightmap


TABLE = colored_cubes(("red", RED), ("green", GREEN), ("blue", BLUE))


def in_metres(mask):
    return (np.argwhere(mask)[:, ::-1] + 0.5) * 0.004 + (WORKSPACE.x_min_m, WORKSPACE.y_min_m)


@pytest.fixture(scope="module")
def grounder():
    return Grounder(configured())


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
def test_the_masks_are_on_the_named_block_and_at_the_named_place(grounder, words, direction):
    grounding = grounder.ground(words, TABLE)
    assert grounding.refusal == ""
    assert np.abs(in_metres(grounding.moved[0].mask) - RED).max() < 0.032
    np.testing.assert_allclose(
        in_metres(grounding.place_mask).mean(axis=0) - GREEN, np.multiply(direction, 0.06), 0, 0.01
    )


def test_left_is_the_speakers():
    grounding = Grounder(configured(language__viewpoint_deg=180)).ground("put red left of green", TABLE)
    np.testing.assert_allclose(in_metres(grounding.place_mask).mean(axis=0) - GREEN, (0, -0.06), 0, 0.01)


def test_next_to_is_any_side_that_has_room(grounder):
    crowded = colored_cubes(("red", RED), ("green", GREEN), ("blue", (0.58, 0.02)))
    places_m = in_metres(grounder.ground("move red next to green", crowded).place_mask)
    assert np.linalg.norm(places_m - (0.58, 0.02), axis=1).min() > 0.045
    assert (np.ptp(places_m[:, 1]) > 0.1, places_m[:, 0].min() < 0.47) == (True, True)
    assert grounder.ground("move red right of green", crowded).refusal == "no room"


@pytest.mark.parametrize(
    ("words", "refusal", "expected"),
    [
        ("put the yellow block on the green one", "absent", "yellow block"),
        ("put red on the green cylinder", "absent", "green cylinder"),
        ("put the red ball on the green one", "absent", "'ball' is not known"),
        ("put the red block on the red block", "absent", "Nothing else"),
        ("put the cube on the green one", "ambiguous", "3 objects"),
        ("don't put red on green", "not understood", "don't put"),
        ("is the red block on the green one?", "not understood", "one move"),
        ("put red under green", "not understood", "one move"),
        ("put red on green and then put blue on red", "not understood", "one move"),
        ("pon el bloque rojo encima del verde", "not understood", "bloque"),
        ("?!", "not understood", "no words"),
        ("put red on green " * 30, "not understood", "limit is 400"),
    ],
)
def test_what_cannot_be_done_is_answered_and_has_no_mask(grounder, words, refusal, expected):
    grounding = grounder.ground(words, TABLE)
    assert (grounding.refusal, grounding.place_mask, expected in grounding.answer) == (refusal, None, True)


def test_an_empty_table_holds_nothing_that_can_be_named(grounder):
    assert grounder.ground("put red on green", colored_cubes()).refusal == "absent"


def test_the_baseline_moves_any_block():
    baseline = Grounder(configured(language__model="random"))
    assert len({baseline.ground("put red on green", TABLE).moved[0].centre_px.tobytes() for _ in range(20)}) == 3


def test_simulated_scenes_have_true_labels_and_training_excludes_the_held_out_colour_pairs():
    model, rng = load_model("bundled"), random.Random(0)
    tables = list(itertools.islice(labelled_tables(configured(), 1), 6))
    for table in tables:
        assert (table.instance_ids[cv2.erode(table.heightmap.surface_m, np.ones((5, 5))) > 0.015] >= 0).mean() > 0.99
    assert np.ptp([np.median(table.heightmap.color[..., 0]) for table in tables]) > 30  # the light varies
    scene = TrainingScene.from_table(tables[0], model)
    examples = [scene.sample_example(rng) for _ in range(3000)]
    pairs = {frozenset(word for word in each.words if word in COLORS) for each in examples}
    assert (pairs & HELD_OUT_PAIRS, sum(len(pair) == 2 for pair in pairs) > 15) == (set(), True)


def test_an_excluded_template_is_sampled_again():
    scene = TrainingScene.from_table(next(labelled_tables(configured(), 1)), load_model("bundled"))
    same_rng = random.Random(3)
    command, _ = same_rng.random() < 0.7, same_rng.choice(range(9))
    first = normalize_template(templates.sample_template(command, same_rng))
    assert scene.sample_example(random.Random(3), {first}).words != scene.sample_example(random.Random(3)).words


def workcell_with(blocks, **changes):
    world = World(settings := configured(task__name="shown", sim__blocks=blocks, run__mode="eval", **changes))
    cell = simulated_cell(world)
    cell.reset(make_task(settings).request(5, 0))
    return world, cell


def test_a_list_of_steps_is_carried_out_in_order_and_logged(grounder, tmp_path):
    world, cell = workcell_with("red, green, blue cylinder, yellow")
    steps = ["put green on the red cube", "put the cylinder on the green block", "move yellow next to blue"]
    with RunWriter(world.settings, "", tmp_path) as run:
        result = InstructionExecutor(world.settings, cell, run, grounder).follow(steps)
        assert (result.text, result.steps_done, run.transition_count) == ("Done.", 3, result.actions)
        assert [trial.verdict.completed for trial in run.trials()] == [True]
    red, green, blue, yellow = world.block_positions_m
    assert red[2] + 0.03 < green[2] < blue[2] - 0.03
    assert (math.dist(red[:2], blue[:2]) < 0.02, math.dist(red, yellow) < 0.08) == (True, True)


@pytest.mark.parametrize("steps", [["put pink on red"], ["put green on red", "then sing a song"]])
def test_the_arm_stays_still_for_a_command_that_it_refuses(grounder, steps):
    world, cell = workcell_with("red, green")
    time_s, result = world.time_s, InstructionExecutor(world.settings, cell, grounder=grounder).follow(steps)
    assert (bool(result.refusal), result.actions, world.time_s) == (True, 0, time_s)


def test_a_block_that_cannot_be_placed_is_put_back(grounder):
    world, cell = workcell_with("red, green")
    execute, start_m = cell.execute, world.block_positions_m

    def refusing_near_red(action, heightmap, drop_off):
        if math.dist((action.x_m, action.y_m), start_m[0, :2]) < 0.04:
            return Outcome(holding=True, refusal="kept out")
        return execute(action, heightmap, drop_off)

    cell.execute = refusing_near_red
    result = InstructionExecutor(world.settings, cell, grounder=grounder).follow(["put green on red"])
    assert (result.refusal, "was put back" in result.text, cell.executor.holding) == ("failed", True, False)
    np.testing.assert_allclose(world.block_positions_m, start_m, atol=0.015)


def test_say_draws_what_it_understood(cli, tmp_path):
    write_heightmap(file := tmp_path / "table.npz", TABLE)
    status, out, _ = cli("say", "put red on green", "--heightmap", file, "--picture", tmp_path / "a.png", "--json")
    assert (status, json.loads(out)["refusal"]) == (0, "")
    assert cli("say", "put red on pink", "--heightmap", file, "--picture", tmp_path / "b.png")[0] == 1
    done, refused = (cv2.imread(str(tmp_path / name))[-336:] for name in ("a.png", "b.png"))
    row, column = round((0.224 - GREEN[1]) * 750), round((GREEN[0] - 0.276) * 750)
    assert done[row, column].min() > 170 > refused[row, column].min()
    assert cli("say", "put red on green", "--domain", 5)[0] == 2


def test_a_foreign_newer_or_cut_off_model_is_refused(tmp_path):
    tensors, metadata = FORMAT.read(BUNDLED)
    files = {
        "no language model": safetensors.numpy.save(tensors),
        "Upgrade": replace(FORMAT, version=2).to_bytes(tensors, metadata),
        "cut off": BUNDLED.read_bytes()[:5000],
        "damaged": FORMAT.to_bytes(tensors, metadata | {"vocabulary": ["red"]}),
    }
    for message, data in files.items():
        (tmp_path / "model").write_bytes(data)
        with pytest.raises(RosRlError, match=message):
            load_model(str(tmp_path / "model"))


@pytest.mark.parametrize(
    "text",
    [
        'action,command\n0,"take red, put it on green"\n2,\n',
        "\ufeffMy moves\r\n\r\nAction; Command\r\n0,0;take red, put it on green\r\n",
        "command\tprimitive\taction\ntake red,  put it on green\tgrasp\t0.0\n",
        "action,command\n0,take red, put it on green\n",
    ],
)
def test_captions_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "c.csv").write_bytes(text.encode())
    assert read_captions(tmp_path / "c.csv", 400) == {0: "take red, put it on green"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("0,put it\n", "no columns"), ("action,command\nx,go\n", "Row 2"), ("action,command\n1,a\n1,b\n", "second")],
)
def test_bad_captions_are_refused(tmp_path, text, message):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(RosRlError, match=message):
        read_captions(tmp_path / "c.csv", 400)


def test_it_learns_a_new_colour_word_from_a_users_run_and_keeps_the_old_ones(cli, tmp_path, grounder):
    brown, rng, captions = (0.35, 0.2, 0.1), random.Random(0), ["action,command"]
    with RunWriter(configured(task__name="shown"), "", tmp_path / "run") as run:
        for trial, other in enumerate(["red", "green", "blue", "yellow"] * 2):
            a, b, c = rng.sample([RED, GREEN, BLUE], 3)
            before, held = colored_cubes((brown, a), (other, b), ("pink", c)), colored_cubes((other, b), ("pink", c))
            grasp = transition(before, act("grasp", *a), held, 1, 2 * trial, True, trial)
            place = transition(held, act("place", *b), before, 1, 2 * trial + 1, False, trial)
            run.record_all([grasp.intent, grasp.result, place.intent, place.result])
            captions += [f"{2 * trial},put the brown block on the {other} one"] * (
                trial > 1
            )  # The rest are named by hue.
    (tmp_path / "said.csv").write_text("\n".join(captions))
    options = "--from", tmp_path / "run", "--captions", tmp_path / "said.csv", "--steps", 80, "--tables", 8
    status, out, _ = cli("language", "train", *options, "--out", tmp_path / "mine", "--json")
    assert (status, json.loads(out)["moves"]) == (0, 8)
    fine_tuned = Grounder(configured(language__model=tmp_path.joinpath("mine").as_posix()))
    table = colored_cubes(("red", RED), (brown, GREEN), ("blue", BLUE))
    assert grounder.ground("move blue behind the brown cube", table).refusal == "absent"
    (reference,) = fine_tuned.ground("move blue behind the brown cube", table).references
    np.testing.assert_allclose(in_metres(reference.mask).mean(axis=0), GREEN, atol=0.005)
    assert fine_tuned.ground("put red on blue", table).refusal == ""


@pytest.mark.slow
def test_it_learns_from_scratch():
    settings, tables = configured(), list(itertools.islice(labelled_tables(configured(), 1), 40))
    model = train_from_scratch(settings, TrainingConfig(150, 1200), (), print)
    metrics = grounding_rates(Grounder(settings, model), tables, *PLAIN_TEMPLATES)
    baseline = grounding_rates(Grounder(configured(language__model="random"), model), tables, *PLAIN_TEMPLATES)
    assert metrics["right"] > baseline["right"] + 0.25
