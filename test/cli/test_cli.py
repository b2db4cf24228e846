import base64
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from messages import millimetres
from PIL import Image
from scenes import BOX, CAMERA, assert_shows_box, view_of_box

from ros_rl.cli.commands import build_parser
from ros_rl.core.poses import BODY_FROM_OPTICAL
from ros_rl.store.heightmap_file import read_heightmap


@pytest.fixture
def frame_files(tmp_path, monkeypatch):
    folder = tmp_path / "mes données"
    folder.mkdir()
    monkeypatch.chdir(folder)
    depth, color = view_of_box()
    cv2.imwrite("depth.png", millimetres(depth))
    cv2.imwrite("color.png", color[..., ::-1])
    cv2.imwrite("eight.png", (depth * 200).astype(np.uint8))
    cv2.imwrite("depth.jpg", (depth * 200).astype(np.uint8))
    cv2.imwrite("small.png", color[::2, ::2])
    (folder / "cut.png").write_bytes((folder / "depth.png").read_bytes()[:2000])
    np.savetxt("k.txt", [[618.62, 0, 320], [0, 618.62, 240], [0, 0, 1]])
    np.savetxt("pose.txt", CAMERA)
    np.savetxt("inverse.txt", np.linalg.inv(CAMERA))
    np.savetxt("link.txt", CAMERA @ BODY_FROM_OPTICAL.T)
    np.save("objects.npy", np.array([{"depth": 1}]))
    words = "heightmap --color color.png --depth depth.png --depth-scale 0.001 --intrinsics k.txt --pose pose.txt "
    words += "--workspace 0.276 0.724 -0.224 0.224 -1e-4 0.3 --out map.npz"
    return words.split()


def with_flag(words, flag, *values):
    at = words.index(flag) if flag in words else len(words)
    return [*words[:at], flag, *values, *words[at + 1 + len(values) :]]


def test_a_frame_goes_in_and_a_grasp_comes_out(cli, frame_files, tmp_path):
    assert cli(*frame_files)[0] == 0
    assert_shows_box(read_heightmap(tmp_path / "mes données" / "map.npz"))
    status, out, _ = cli("infer", "map.npz", "--task", "clear", "--picture", "values.png", "--json")
    action = json.loads(out)
    assert (status, action["primitive"]) == (0, "grasp")
    assert list(action) == ["primitive", "x", "y", "z", "yaw", "value", "opening", "depth"]
    np.testing.assert_allclose([action["x"], action["y"], action["z"]], BOX, atol=0.02)
    assert cv2.imread("values.png").shape == (398, 1202, 3)

    for setting in ("masks=false", "rotations=true"):
        options = "--picture", f"{setting}.png", "--set", f"picture.{setting}"
        assert cli("infer", "map.npz", "--task", "clear", *options)[0] == 0
    masked, unmasked = cv2.imread("values.png"), cv2.imread("masks=false.png")
    assert masked[300, 74].tolist() == masked[300, 454].tolist() != unmasked[300, 454].tolist()  # far from the box
    assert cv2.imread("rotations=true.png").shape == (4 * 398, 4 * 380 + 62, 3)


DEPTH_FILES = {
    "metres.npy": lambda path, depth: np.save(path, depth),
    "millimetres.npy": lambda path, depth: np.save(path, np.asfortranarray(depth * 1000, ">f4")[..., None]),
    "alone.npz": lambda path, depth: np.savez(path, depth),
    "named.npz": lambda path, depth: np.savez_compressed(path, rgb=np.zeros(3), depth_image=depth),
    "single.tif": lambda path, depth: cv2.imwrite(path, depth.astype("f4")),
    "double.tif": lambda path, depth: cv2.imwrite(path, depth.astype("f8") * 1000),
    "half.tif": lambda path, depth: tifffile.imwrite(path, depth.astype("f2")),
    "big.tif": lambda path, depth: tifffile.imwrite(
        path, depth, bigtiff=True, byteorder=">", tile=(64, 64), compression="zlib"
    ),
}


@pytest.mark.parametrize("name", DEPTH_FILES)
def test_float_depth_in_any_ordinary_file_needs_no_scale(cli, frame_files, name):
    DEPTH_FILES[name](name, view_of_box()[0])
    words = [word for word in with_flag(frame_files, "--depth", name) if word not in ("--depth-scale", "0.001")]
    assert cli(*words)[::2] == (0, "")
    assert_shows_box(read_heightmap(Path("map.npz")))
    assert cli(*with_flag(frame_files, "--depth", name), "--background", "depth.png")[0] == 0
    assert read_heightmap(Path("map.npz")).top_m < 0.002


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--depth eight.png", "8-bit"),
        ("--depth depth.jpg", "JPEG"),
        ("--depth color.png", "colour image"),
        ("--depth cut.png", "cut off"),
        ("--depth k.txt", "not an image"),
        ("--depth nowhere.png", "No such file"),
        ("--color depth.png", "not swapped"),
        ("--color small.png", "aligned"),
        ("--depth-scale 1", "depth scale of 0.001"),
        ("--depth-scale -1", "metres in one step"),
        ("--pose inverse.txt", "inverse"),
        ("--pose link.txt", "camera_link"),
        ("--depth objects.npy", "Python objects"),
        ("--workspace 0.276 0.724 0.4 0.848 0 0.3", "out of view"),
        ("--pose color.png", "not a text file"),
        ("--workspace 276 724 -224 224 0 300", "not millimetres"),
        ("--workspace 0.7 0.3 -0.2 0.2 0 0.3", "lower edge first"),
        ("--resolution 2", "not millimetres"),
        ("--out k.txt/map.npz", "Cannot write"),
    ],
)
def test_a_bad_frame_gets_one_message_and_writes_nothing(cli, frame_files, tmp_path, change, message):
    status, out, err = cli(*with_flag(frame_files, *change.split()))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.rglob("*.npz*"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--help"),
        ("trian", "Did you mean 'train'"),
        ("train --task stak --out run", "Did you mean 'stack'"),
        ("train --actions -5 --out run", "must be from 0"),
        ("train --policy random --out run", "no weights"),
        ("train --policy nowhere --out run", "policy is 'nowhere', which does not exist"),
        ("train --from nowhere --out run", "not a run"),
        ("train --set learner.discont=0.5 --out run", "Did you mean 'learner.discount'"),
        ("train --task nowhere:Task --out run", "PYTHONPATH"),
        ("train --task pathlib:Path --out run", "is not a task"),
        ("train --task square --set task.blocks=5 --out run", "has 4 blocks"),
        ("train --set task.colors=red,bleu --out run", "Did you mean 'blue'"),
        ("train --set task.colors=red,blue --out run", "4 different colours"),
        ("train --set task.block_size_m=45 --out run", "not millimetres"),
        ("train --network densnet --out run", "Did you mean 'densenet'"),
        ("train --network pyramid --policy bundled --out run", "network.name equivariant, not pyramid"),
        ("train --policy bundled:heap --out run", "No policy is bundled"),
        ("train --device cuda:99 --out run", "no device 'cuda:99'"),
        ("train --device gpu --out run", "Choose from: auto, cpu, cuda"),
        ("eval --task row --policy bundled:stack", "made for the task 'stack'"),
        ("eval --task clear --policy bundled:clear --set task.colors=red", "never learned to heed colours"),
        ("eval --scene nowhere.txt", "No such file"),
        ("eval --scene .", "no scene file"),
        ("eval --policy heuristic --learn", "no weights"),
        ("convert nowhere.pth --task clear --out policy.safetensors", "No such file"),
        ("eval --trials 0", "1 or more"),
        ("eval --robot ur6", "Did you mean 'ur5'"),
        ("report .", "not a run"),
        ("infer nowhere.npz --task clear", "No such file"),
        ("bench latnecy", "Did you mean 'latency'"),
        ("launch simm", "Did you mean 'sim.launch.xml'"),
        ("eval --robot xarm6", "'xarm6'. Choose from: ur5"),
        ("eval --set robot.payload_kg=2", "'robot.payload_kg'. `ros-rl settings` lists"),
        ("eval --set robot.keep_out=0", "Did you mean 'safety.keep_out'"),
        ("launch sim.launch.xml tsak:=clear", "Did you mean 'task'"),
        ("launch sim.launch.xml task:=claer", "Did you mean 'clear'"),
        ("launch sim.launch.xml task=clear", "name:=value"),
        ("launch sim.launch.xml domain:=999", "0 to 232"),
        ("launch sim.launch.xml config:=nowhere.yaml", "No such file"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_train_eval_and_report(cli, tmp_path):
    run = tmp_path / "<b>run & co"
    status, out, err = cli("train", "--policy", "bundled", "--actions", 14, "--out", run, "--json")
    trained = json.loads(out)
    assert (status, trained["actions"]) == (0, 14)
    assert "trial 0" in err
    assert json.loads(cli("report", run, "--json")[1]) == trained

    metrics = json.loads(cli("eval", "--policy", run, "--trials", 2, "--seed", 3, "--json")[1])
    assert metrics["trials"] == 2
    assert metrics["completion_interval"][0] < metrics["completion"] <= metrics["completion_interval"][1]

    assert cli("report", run)[0] == 0
    page = (run / "report.html").read_text()
    assert "&lt;b&gt;run &amp; co" in page
    assert "<b>" not in page
    assert Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', page)[1]))).size == (336, 336)


def test_help_needs_neither_torch_nor_ros_and_the_library_needs_no_ros():
    code = """
import importlib, pkgutil, sys, ros_rl, ros_rl.cli.main
assert not {"torch", "mujoco", "rclpy"} & set(sys.modules)
for module in pkgutil.walk_packages(ros_rl.__path__[:1], "ros_rl."):
    if module.name.split(".")[1] not in ("nodes", "__main__"):
        importlib.import_module(module.name)
assert "torch" in sys.modules and not {"rclpy", "ros_rl.msg"} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_every_command_and_argument_has_a_help_text():
    def check(parser):
        assert parser.description, parser.prog
        assert parser.format_help()
        for action in parser._actions:
            if isinstance(action.choices, dict):
                for subparser in action.choices.values():
                    check(subparser)
            else:
                assert action.help, (parser.prog, action.dest)
                assert not action.help.startswith("("), (parser.prog, action.dest)

    check(build_parser()[0])
