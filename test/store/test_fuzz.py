"""Every reader of users' files must give a result or a RosRlError on damaged ones. `--fuzz N` tries N times as many.

Each reader's sample is a few named parts, of which a case damages one. Text is edited, and bytes are corrupted.
"""

import json
import random
import re
import shutil
import sqlite3
import struct
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import zstandard
from bag_tools import frame_messages, mount, write_humble, write_mcap, write_ros1
from conversions.test_conversions import COLOR_FORMS, DEPTH_FORMS, png
from fuzzing import damaged, resource_limits
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from messages import compressed, millimetres
from scenes import CAMERA, configured, table, view_of_box
from sensor_msgs.msg import JointState
from store.test_good_robot import LOGS

from ros_rl.affordance.loading import load_policy
from ros_rl.conversions.images import read_color, read_depth
from ros_rl.core.errors import RosRlError
from ros_rl.core.frames import Intrinsics
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file
from ros_rl.core.workspace import Workspace
from ros_rl.language.captions import read_captions
from ros_rl.nodes.launching.description import read_launch_file
from ros_rl.perception.projection import project
from ros_rl.robots.ur import JOINT_NAMES, UrKinematics
from ros_rl.sim.vpg_scenes import read_vpg_scene
from ros_rl.skills.skill_graph import SkillGraph
from ros_rl.store.bags.inspection import inspect_bag
from ros_rl.store.bags.reader import Bag
from ros_rl.store.frame_files import read_depth_file, read_frame
from ros_rl.store.good_robot.demonstrations import GoodRobotDemonstrations
from ros_rl.store.good_robot.log import GoodRobotLog
from ros_rl.store.heightmap_file import read_heightmap, write_heightmap
from ros_rl.store.pose_files import read_pose
from ros_rl.store.run_writer import RunWriter
from ros_rl.store.sources import open_sources

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "test" / "samples"
INTRINSICS = Intrinsics(32, 24, 40.0, 40.0, 16.0, 12.0)
SMALL = Workspace(resolution_m=0.016)
DEPTH, RGB = view_of_box(INTRINSICS)
READERS = {}


def reader(cases, *forms):
    """Register a function that returns a sample's parts and a function to read them. Cheap readers get more cases."""

    def register(sample):
        for form in forms or [None]:
            name = f"{sample.__name__}, {form}" if form else sample.__name__
            READERS[name] = cases, partial(sample, form=form) if form else sample
        return sample

    return register


def as_files(folder, read):
    def write_and_read(parts):
        for name, content in parts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        read()

    return write_and_read


@reader(200)
def codecs(folder):
    messages = {name: each for name, each in (DEPTH_FORMS | COLOR_FORMS).items() if hasattr(each, "format")}

    def read(parts):
        for name, data in parts.items():
            message = compressed(messages[name].format, data)
            if name in DEPTH_FORMS:
                assert not (read_depth(message, Settings().camera)[0] <= 0).any()
            else:
                assert read_color(message).shape[2] == 3

    return {name: bytes(each.data) for name, each in messages.items()}, read


@reader(100, "matrices", "yaml")
def frame(folder, form):
    def read():
        pose = read_pose(folder / "pose")[0]
        project(read_frame(read_depth_file(folder / "depth"), folder / "color", 0.001, folder / "lens", pose), SMALL)

    parts = {
        "matrices": {
            "lens": "40 0 16\n0 40 12\n0 0 1\n",
            "pose": "\n".join(" ".join(map(str, row)) for row in CAMERA.tolist()),
        },
        "yaml": {
            "lens": "image_width: 32\nimage_height: 24\ncamera_matrix:\n  data: [40, 0, 16, 0, 40, 12, 0, 0, 1]\n"
            "distortion_model: plumb_bob\ndistortion_coefficients:\n  data: [0.01, 0, 0, 0, 0]\n",
            "pose": "parameters:\n  calibration_type: eye_on_base\n  robot_base_frame: base_link\ntransform:\n"
            "  translation: {x: 0.5, y: 0, z: 0.8}\n  rotation: {x: 1, y: 0, z: 0, w: 0}\n",
        },
    }
    return parts[form] | {"depth": png(millimetres(DEPTH)), "color": png(RGB)}, as_files(folder, read)


@reader(30, "ur5", "baxter", "upstream")
def settings(folder, form):
    parts = {"cell": (ROOT / "config" / f"{form}.yaml").read_text()}
    return parts, as_files(folder, lambda: Settings().updated(read_settings_file(folder / "cell")))


@reader(50)
def kinematics(folder):
    links = "shoulder", "upper_arm", "forearm", "wrist_1", "wrist_2", "wrist_3"
    rows = (0, 0, 0.089, 0), (0, 0, 0, 1.571), (-0.425, 0, 0, 0), (-0.392, 0, 0.109, 0), (0, -0.095, 0, 1.571)
    line = "  {}: {{x: {}, y: {}, z: {}, roll: {}, pitch: 0, yaw: 0}}\n"
    text = "".join(line.format(link, *row) for link, row in zip(links, [*rows, (0, 0.082, 0, -1.571)], strict=True))
    robot = configured(robot__kinematics=str(folder / "arm")).robot
    return {"arm": f"kinematics:\n{text}"}, as_files(folder, lambda: UrKinematics(robot))


@reader(60, "ur5", "replay")
def launch(folder, form):
    parts = {name: (ROOT / "launch" / name).read_text() for name in (f"{form}.launch.xml", "nodes.launch.xml")}
    return parts, as_files(folder, lambda: read_launch_file(folder / f"{form}.launch.xml", {"seed": "1"}))


@reader(200)
def scene(folder):
    def read():
        for block in read_vpg_scene(folder / "scene"):
            assert np.isfinite([*block.rgb, *block.position_m, *block.rotation.as_quat()]).all()

    return {"scene": "4.obj 1 0 0 -0.5 0 0.026 0 0 0\n8.obj 0 1 0 -0.38 0 0.026 0 1.5708 0\n"}, as_files(folder, read)


@reader(50)
def skill_graph(folder):
    def read():
        graph = SkillGraph.read(str(folder / "graph"))
        graph.plan({"cube_off_pad": 1}, graph.goal)

    return {"graph": (SAMPLES / "v3" / "fetch.yaml").read_text()}, as_files(folder, read)


@reader(200)
def captions(folder):
    text = 'action,trial,command\n0,0,"put red, then blue"\n2,0,on the green one\n'
    return {"words": text}, as_files(folder, lambda: read_captions(folder / "words", 200))


@reader(100)
def heightmap(folder):
    write_heightmap(folder / "map", table((0.5, 0, 0.05), workspace=SMALL))
    return {"map": (folder / "map").read_bytes()}, as_files(folder, lambda: read_heightmap(folder / "map"))


@reader(100)
def checkpoint(folder):
    data = (SAMPLES / "v1" / "run" / "policy.safetensors").read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:end])
    metadata = json.loads(header["__metadata__"]["ros_rl"])
    configuration = configured(
        task__name=metadata["task"], run__policy=str(folder / "policy"), workspace__resolution_m=0.004
    )

    def read(parts):
        text = json.dumps(
            header | {"__metadata__": {"ros_rl": parts["metadata"].replace("SETTINGS", parts["settings"])}}
        )
        (folder / "policy").write_bytes(struct.pack("<Q", len(text)) + text.encode() + data[end:])
        load_policy(configuration)

    shape = {name: value for name, value in metadata["settings"].items() if name.startswith(("network.", "task."))}
    outer = json.dumps(metadata | {"settings": "SETTINGS"}).replace('"SETTINGS"', "SETTINGS")
    return {"metadata": outer, "settings": json.dumps(shape)}, read


@reader(20, "log", "demonstrations")
def good_robot(folder, form):
    def read():
        log = GoodRobotLog(folder) if form == "log" else GoodRobotDemonstrations(folder)
        configuration = Settings(workspace=log.workspace).updated({"task.name": log.task if form == "log" else "shown"})
        shutil.rmtree(folder / "run", ignore_errors=True)
        with RunWriter(configuration, "", folder / "run") as run:
            run.record_all(log.entries(4 if form == "log" else configuration))

    parts = {"info/heightmap-boundaries.txt": "0.276 0.724\n-0.224 0.224\n0 0.3\n"}
    parts["info/heightmap-resolution.txt"] = "0.016\n"
    if form == "log":
        logs = LOGS | {"executed-action": "1 4 12 12\n0 0 10 9\n2 2 11 11\n1 0 5 6\n1 0 5 5\n"}
        logs |= dict.fromkeys(("stack-height", "predicted-value", "grasp-success"), "1\n1\n2\n0\n")
        parts |= {f"transitions/{name}.log.txt": text for name, text in logs.items()}
        parts["commandline_args.json"], stems = '{"place": true, "task_type": "stack"}', ["000000.0", "000001.0"]
    else:
        parts["transitions/executed-actions-0.log.txt"] = "0.5 0 0.05 0.3 1\n0.6 0.1 0.05 0 2\n"
        stems = [f"000000.{moment}.0" for moment in ("grasp", "place", "end")]
    depth = png((table((0.5, 0, 0.05), workspace=SMALL).height_m * 1e5).astype(np.uint16))
    return parts | {f"data/depth-heightmaps/{stem}.depth.png": depth for stem in stems}, as_files(folder, read)


@reader(50, "mcap", "mcap without chunks", "sqlite", "compressed", "ros 1")
def foreign_bag(folder, form):
    """Damage the bytes of the bag's file."""
    joints = JointState(name=[*JOINT_NAMES, Settings().gripper.joint], position=[0.5] * 7)
    messages = [
        *mount(CAMERA),
        ("/joint_states", 0.0, joints),
        *frame_messages(0.1, millimetres(DEPTH), RGB, INTRINSICS),
    ]
    writers = {"mcap": write_mcap, "mcap without chunks": partial(write_mcap, use_chunking=False), "ros 1": write_ros1}
    data = writers.get(form, write_humble)(folder / "bag", messages).read_bytes()

    def read():
        with Bag(folder / "bag", {}) as bag:
            inspect_bag(bag, Settings(workspace=SMALL))

    return {"bag": zstandard.compress(data) if form == "compressed" else data}, as_files(folder, read)


@reader(20)
def own_bag(folder):
    """Damage one message at a time, since a checksum would reveal damage to the file."""
    with next(SAMPLES.glob("v2/run/bags/*/*.mcap")).open("rb") as file:
        records = [each for each in make_reader(file).iter_messages() if not each[1].topic.endswith(("states", "/tf"))]
    configuration = Settings().updated(
        read_settings_file(SAMPLES / "v2" / "settings.yaml") | {"source.reproject": True}
    )

    def read(parts):
        with (folder / "bag").open("wb") as file:
            writer, channels = Writer(file, compression=CompressionType.NONE), {}
            writer.start()
            for (schema, channel, message), part in zip(records, parts.values(), strict=True):
                if channel.id not in channels:
                    kind = writer.register_schema(schema.name, schema.encoding, b"")
                    channels[channel.id] = writer.register_channel(channel.topic, "cdr", kind)
                if isinstance(part, str):
                    part = b"\0\1\0\0" + struct.pack("<I", len(part.encode()) + 1) + part.encode() + b"\0"
                writer.add_message(channels[channel.id], message.log_time, part, 0)
            writer.finish()
        with open_sources([folder / "bag"], configuration, print) as (source,):
            list(source.records())

    return {
        f"{channel.topic} {index}": each.data[8:].partition(b"\0")[0].decode() if "String" in kind.name else each.data
        for index, (kind, channel, each) in enumerate(records)
    }, read


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused(name, tmp_path, request):
    cases, sample = READERS[name]
    parts, read = sample(tmp_path)
    read(parts)
    for case in range(cases * request.config.getoption("--fuzz")):
        rng = random.Random(f"{name} {case}")
        part = rng.choice(list(parts))
        try:
            with resource_limits(), suppress(RosRlError):
                read(parts | {part: damaged(parts[part], rng)})
        except BaseException as error:
            error.add_note(f"Case {case} damaged '{part}'; the files are in {tmp_path}.")
            raise


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{index + 1}: &a{index + 1} [*a{index}, *a{index}]\n" for index in range(40))
DOUBLING = '<let name="a" value="x"/>' + '<let name="a" value="$(var a)$(var a)"/>' * 40
NESTED = '<let name="a" value="$(if $(equals $(dirname) 1) x y)"/>'


def with_db(statement):
    def change(data):
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(data)
            database.executescript(statement)
            return database.serialize()

    return change


def swap(old, new):
    return lambda content: content.replace(old, new)


# Inputs that once gave a traceback, a wrong result or a hang: the reader, the part, its change, and any error expected.
REGRESSIONS = [
    ("settings, ur5", "cell", lambda _: 'task: {name: "\\UFFFFFFFF"}', "not valid YAML"),
    ("settings, ur5", "cell", lambda _: 'camera: {pose: "\\0"}', "stands for no character"),
    ("settings, ur5", "cell", lambda _: "camera: {pose: ~cell-7/pose.txt}", "camera.pose: .* begin it with ~/"),
    ("settings, ur5", "cell", lambda _: ALIASES + "robot: {model: *a40}", "limit of 100,000 values"),
    ("launch, replay", "replay.launch.xml", swap('delay="2.0"', 'delay="2,0"'), "in seconds"),
    ("launch, replay", "replay.launch.xml", swap("<launch>", f"<launch>{DOUBLING}"), "100,000 characters"),
    ("launch, replay", "replay.launch.xml", swap("<launch>", f"<launch>{NESTED}"), "ros2 launch"),
    ("launch, replay", "replay.launch.xml", swap("$(var task)", "$(var task"), "ros2 launch"),
    ("launch, replay", "replay.launch.xml", swap("$(var task)", "$(if true 'row' 'stack')"), "ros2 launch"),
    ("launch, replay", "replay.launch.xml", swap("<param ", '<param if="false" '), "with 'if'"),
    ("launch, replay", "replay.launch.xml", swap("OMP_NUM_THREADS", "A=B"), "<set_env>"),
    ("heightmap", "map", lambda data: re.sub(rb"(?s)(PK\x01\x02.{6})\x08", rb"\1c", data), "not a heightmap"),
    ("checkpoint", "settings", lambda _: "true", "'settings' is of the wrong type"),
    ("checkpoint", "settings", lambda _: "[" * 100_000, "another program's"),
    ("checkpoint", "metadata", swap('"resolution_m": 0.004', '"resolution_m": []'), "wrong type"),
    ("good_robot, log", "info/heightmap-resolution.txt", lambda _: "fine", "needs one number"),
    ("good_robot, log", "transitions/clearance.log.txt", lambda _: "0.5\n", None),
    ("good_robot, log", "transitions/clearance.log.txt", lambda _: "3\n" * 1_000_001, "1,000,000 rows"),
    ("good_robot, log", "transitions/reward-value.log.txt", swap("0.5", "inf"), "Row 2 .* is infinite"),
    ("good_robot, log", "transitions/executed-action.log.txt", swap("1 4 ", "1 1e308 "), "Row 1 .* is no action"),
    ("good_robot, log", "commandline_args.json", lambda _: "[" * 100_000, None),
    ("codecs", "rvl", lambda data: data + bytes(40_000_000), None),
    ("foreign_bag, sqlite", "bag", with_db("UPDATE messages SET timestamp = NULL WHERE id = 2"), None),
    ("foreign_bag, sqlite", "bag", with_db("UPDATE topics SET name = NULL WHERE id = 2"), None),
    ("foreign_bag, mcap without chunks", "bag", swap(b"string frame_id", b"string frame_ix"), None),
    ("own_bag", "/sim/logger/settings 0", lambda _: '{"format": 1, "settings": 3}', "not ros_rl's"),
    ("own_bag", "/sim/heightmap/source 2", lambda _: "[" * 100_000, None),
    ("own_bag", "/sim/heightmap/source 2", swap('"fx": ', f'"fx": {"9" * 400}, "fy": '), None),
]


@pytest.mark.parametrize(("name", "part", "change", "message"), REGRESSIONS, ids=[each[0] for each in REGRESSIONS])
def test_failures_that_fuzzing_found_stay_fixed(tmp_path, name, part, change, message):
    parts, read = READERS[name][1](tmp_path)
    changed = change(parts[part])
    assert changed != parts[part]
    with resource_limits(), pytest.raises(RosRlError, match=message) if message else nullcontext():
        read(parts | {part: changed})
