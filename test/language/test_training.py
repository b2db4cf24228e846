"""The language model's file, training it, and a user's captions."""

import itertools
import json
import random
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy
from language_tools import BLUE, GREEN, RED, colored_cubes, ground, in_metres
from scenes import act, configured, transition

from ros_rl.core.errors import RosRlError
from ros_rl.language.captions import read_captions
from ros_rl.language.model import BUNDLED, FORMAT, LanguageModel, load_model
from ros_rl.language.names import NamedObjects
from ros_rl.language.objects import find_objects
from ros_rl.language.scenes import labelled_tables
from ros_rl.language.training import TrainingConfig, train_from_scratch
from ros_rl.store.run_writer import RunWriter


def test_simulated_scenes_have_true_labels_under_a_light_that_varies():
    tables = list(itertools.islice(labelled_tables(configured(), 1), 6))
    for table in tables:
        # The camera fills a narrow gap between two blocks with points of their sides.
        blocks = cv2.morphologyEx((table.instance_ids >= 0).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5)))
        assert blocks[cv2.erode(table.heightmap.surface_m, np.ones((5, 5))) > 0.015].mean() > 0.99
    assert np.ptp([np.median(table.heightmap.color[..., 0]) for table in tables]) > 30


def test_a_foreign_newer_or_cut_off_model_is_refused(tmp_path):
    tensors, metadata = FORMAT.read(BUNDLED)
    files = {
        "no language model": safetensors.numpy.save(tensors),
        "Upgrade": replace(FORMAT, version=3).to_bytes(tensors, metadata),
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


def test_it_learns_a_new_colour_word_from_a_users_run_and_keeps_the_old_ones(cli, tmp_path):
    brown, rng, captions = (0.35, 0.2, 0.1), random.Random(0), ["action,command"]
    with RunWriter(configured(task__name="shown"), "", tmp_path / "run") as run:
        for trial, other in enumerate(["red", "green", "blue", "yellow"] * 2):
            a, b, c = rng.sample([RED, GREEN, BLUE], 3)
            before, held = colored_cubes((brown, a), (other, b), ("pink", c)), colored_cubes((other, b), ("pink", c))
            grasp = transition(before, act("grasp", *a), held, 1, 2 * trial, True, trial)
            place = transition(held, act("place", *b), before, 1, 2 * trial + 1, False, trial)
            run.record_all([grasp.intent, grasp.result, place.intent, place.result])
            captions += [f"{2 * trial},schlep the brown block astride the {other} one"] * (
                trial > 1
            )  # The rest are named by hue.
    (tmp_path / "said.csv").write_text("\n".join(captions))
    options = "--from", tmp_path / "run", "--captions", tmp_path / "said.csv", "--steps", 80, "--tables", 8
    status, out, _ = cli("language", "train", *options, "--out", tmp_path / "mine", "--json")
    assert (status, json.loads(out)["moves"]) == (0, 8)
    table, mine = colored_cubes(("red", RED), (brown, GREEN), ("blue", BLUE)), str(tmp_path / "mine")
    assert ground("move blue behind the brown cube", table).refusal == "absent"
    (reference,) = ground("move blue behind the brown cube", table, language__model=mine).references
    np.testing.assert_allclose(in_metres(reference).mean(axis=0), GREEN, atol=0.005)
    assert ground("schlep red astride blue", table, language__model=mine).answer == "'red' goes on 'blue'."


def fraction_named_rightly(model, tables):
    right = []
    for table in tables:
        for each in find_objects(table.heightmap, model, NamedObjects(), None):
            color, shape = table.names[np.bincount(table.instance_ids[each.template.mask] + 1).argmax() - 1] or ("", "")
            if color:
                right.append(min(each.fits[color], each.fits[shape.replace(" ", "")]) > 0.6)
    return np.mean(right)


@pytest.mark.slow
def test_it_learns_from_scratch():
    tables = list(itertools.islice(labelled_tables(configured(), 1), 20))
    model = train_from_scratch(configured(), TrainingConfig(200, 1200), print)
    assert fraction_named_rightly(model, tables) > 0.7 > 0.1 > fraction_named_rightly(LanguageModel(), tables)
