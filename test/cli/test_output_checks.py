"""No command replaces an input, a part of a run, or a file of another kind than it writes."""

import hashlib
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from bag_tools import frame_messages, mount, write_mcap
from messages import millimetres
from scenes import CAMERA, LENS, table, view_of_box

from ros_rl.store.heightmap_file import write_heightmap

SAMPLES = Path(__file__).parents[1] / "samples"
FRAME = "heightmap --depth depth.png --depth-scale 0.001 --intrinsics k.txt --pose pose.txt"
FRAME += " --workspace 0.276 0.724 -0.224 0.224 0 0.3"
WRITING_COMMANDS = [
    "report A --out",
    "export A --csv",
    f"{FRAME} --out",
    "infer map.npz --task clear --picture",
    "board --out",
    "calibrate --sim --out",
    "background --sim --out",
    "convert snapshot.pth --task clear --out",
    "say nothing --picture",
    "language train --out",
    "imitate A --task stack --out",
    "skill record --out",
    "skill clone demonstrations.safetensors --out",
    "foresight train --out",
    "foresight preview map.npz --push 0.5 0 0 --out",
    "foresight batch A --out",
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "AB":
        shutil.copytree(SAMPLES / "v2" / "run", name)
    shutil.copy(SAMPLES / "v3" / "demonstrations.safetensors", tmp_path)
    shutil.copy(SAMPLES / "v4" / "predictor.safetensors", tmp_path)
    depth, rgb = view_of_box()
    cv2.imwrite("depth.png", millimetres(depth))
    np.savetxt("k.txt", [[618.62, 0, 320], [0, 618.62, 240], [0, 0, 1]])
    np.savetxt("pose.txt", CAMERA)
    np.savez("depth.npz", depth=depth)
    write_heightmap(Path("map.npz"), table((0.5, 0, 0.05)))
    write_mcap(tmp_path / "b.mcap", mount(CAMERA) + frame_messages(0.0, millimetres(depth), rgb, LENS))
    Path("notes.csv").write_text("action,command\n0,put red on green\n")
    Path("notes.html").write_text("<!doctype html><p>Mine.")
    cv2.imwrite("color.png", rgb)
    Path("link.html").symlink_to("B/run.sqlite")
    return tmp_path


def file_hashes(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", WRITING_COMMANDS, ids=lambda command: command[:16])
def test_an_output_never_replaces_another_file(cli, folder, command):
    before = file_hashes(folder)
    targets = dict.fromkeys(
        ["B/run.sqlite", "B/policy.safetensors", "B/run.sqlite-wal", "link.html"], "part of the run"
    )
    targets |= {
        "notes.csv": "is not",
        "notes.html": "is not",
        "color.png": "is not",
        "b.mcap": "is not",
        "depth.png": "",
        "": "is empty",
        "A": "Cannot write",
    }
    for target, message in targets.items():
        status, _, err = cli(*command.split(), target)
        assert (status, message in err, err.count("\n")) == (2, True, 1), err
    assert file_hashes(folder) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FRAME.replace('depth.png', 'depth.npz')} --out depth.npz", "also an input"),
        ("foresight train --start predictor.safetensors --out ./predictor.safetensors", "also an input"),
        ("skill clone demonstrations.safetensors --out predictor.safetensors", "not a file of cloned skills"),
        ("train --policy models/policy.safetensors --actions 1 --out models", "would replace its policy"),
        ("report A --out B/report.html", "part of the run"),
        ("export A --bag B/checkpoints", "part of the run"),
        ("bag preview b.mcap --out frames", "not of an earlier preview"),
    ],
)
def test_an_output_never_replaces_an_input_or_a_similar_file_of_another_kind(cli, folder, command, message):
    for name in ("models", "frames"):
        Path(name).mkdir()
    shutil.copy("A/policy.safetensors", "models")
    cv2.imwrite("frames/00000.png", view_of_box()[1])
    before = file_hashes(folder)
    status, _, err = cli(*command.split())
    assert (status, message in err, file_hashes(folder) == before) == (2, True, True), err


@pytest.mark.parametrize("command", ["train --out", "sweep --out", "import bag b.mcap --out", "export A --bag"])
def test_an_empty_folder_name_is_refused(cli, folder, command):
    before = file_hashes(folder)
    status, _, err = cli(*command.split(), "")
    assert (status, "is empty" in err, file_hashes(folder) == before) == (2, True, True)


@pytest.mark.parametrize(
    "command", [*WRITING_COMMANDS[:5], "bag preview b.mcap --out"], ids=lambda command: command[:16]
)
def test_a_command_replaces_its_own_earlier_output(cli, folder, command):
    assert [cli(*command.split(), "A/output")[0] for _ in range(2)] == [0, 0]
