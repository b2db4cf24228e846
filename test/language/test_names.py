"""Naming an object by showing it once."""

import json

import numpy as np
import pytest
from language_tools import BLUE, GREEN, RED, colored_cubes, ground, in_metres

from ros_rl.arrangement.objects import objects_in
from ros_rl.bench.names import pick_named
from ros_rl.core.errors import RosRlError
from ros_rl.language.encoders import ImageEncoder
from ros_rl.language.names import FORMAT, NamedObjects, View, embed
from ros_rl.store.heightmap_file import write_heightmap


def show(cli, tmp_path, name, heightmap, *flags):
    write_heightmap(tmp_path / "shown.npz", heightmap)
    return cli("language", "show", name, "--heightmap", tmp_path / "shown.npz", "--out", tmp_path / "names", *flags)


def test_objects_are_added_to_a_file_and_found_by_their_names_elsewhere(cli, tmp_path):
    assert show(cli, tmp_path, "The Big Die", colored_cubes(("red", RED, 0.055)))[0] == 0
    pair = colored_cubes(("red", RED, 0.03), ("blue", BLUE))
    status, _, err = show(cli, tmp_path, "eraser", pair)
    assert (status, "2 objects are in view" in err) == (2, True)
    status, out, _ = show(cli, tmp_path, "eraser", pair, "--at", *RED, "--json")
    assert json.loads(out)["names"] == ["big die", "eraser"]
    table, names = colored_cubes(("red", GREEN, 0.03), ("red", BLUE, 0.055)), str(tmp_path / "names")
    for words, expected in (("eraser", GREEN), ("big die", BLUE), ("die", BLUE)):
        (moved,) = ground(f"pick up the {words}", table, language__names=names).moved
        np.testing.assert_allclose(in_metres(moved).mean(axis=0), expected, atol=0.004)
    without = colored_cubes(("red", BLUE, 0.055), ("green", GREEN, 0.03))
    assert ground("pick up the eraser", without, language__names=names).refusal == "absent"
    twins = colored_cubes(("red", BLUE, 0.03), ("red", GREEN, 0.03))
    assert ground("pick up the eraser", twins, language__names=names).refusal == "ambiguous"


@pytest.mark.parametrize(
    ("name", "message"), [("left", "another meaning"), ("red", "another meaning"), ("?", "0 words")]
)
def test_a_name_that_no_command_could_hold_is_refused(cli, tmp_path, name, message):
    status, _, err = show(cli, tmp_path, name, colored_cubes(("red", RED)))
    assert (status, message in err, (tmp_path / "names").exists()) == (2, True, False)


def test_a_damaged_file_is_refused(tmp_path):
    (tmp_path / "names").write_bytes(
        FORMAT.to_bytes({"images": np.zeros(3), "measures": np.zeros(3)}, {"names": ["x"]})
    )
    with pytest.raises(RosRlError, match="damaged"):
        NamedObjects.read(tmp_path / "names")


def test_the_image_encoder_tells_patterns_apart_that_have_the_same_colour_and_size():
    def view(at, striped):
        heightmap = colored_cubes(("red", at))
        if striped:
            heightmap.color[::4] //= 3
        return View.of(objects_in(heightmap)[0])

    plain, striped, again = embed(
        [view(RED, False), view(RED, True), view(BLUE, True)], ImageEncoder("facebook/dinov2-small")
    )
    assert striped @ again > striped @ plain + 0.1


def test_a_named_object_among_five_is_picked_and_an_absent_one_is_not():
    overrides = {"sim.objects": "generated", "run.seed": 0, "language.image_encoder": ""}
    rates = pick_named(overrides, 2, print)
    assert (rates["picked"], rates["absent"]) == (1, 0)
