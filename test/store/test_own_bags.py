"""Recording, exporting and learning from bags of our own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from bag_tools import truncate, write_humble
from mcap.reader import make_reader
from nodes.test_graph import run_to_the_end
from rclpy.serialization import deserialize_message
from scenes import cell_with
from std_msgs.msg import String

from ros_rl import msg
from ros_rl.cli.main import main
from ros_rl.nodes.launching.description import read_launch_file
from ros_rl.nodes.launching.domains import free_domain
from ros_rl.store.bags.message_types import OWN_TYPES, known_types
from ros_rl.store.run import Run

QUICK = "--set", "learner.updates_per_action=1"
MISCALIBRATED = {"pose_error_m": 0.008, "pose_error_deg": 0.5}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A run of 14 actions with one discarded, and its bag."""
    run = tmp_path_factory.mktemp("source") / "run"
    assert main(["train", "--policy", "bundled", "--actions", "14", "--out", str(run), *QUICK]) == 0
    assert main(["correct", str(run), "3", "discard"]) == 0
    assert main(["export", str(run), "--bag", str(run.with_name("bag"))]) == 0
    return run, run.with_name("bag")


def train_offline(cli, folder, *arguments):
    status, _, err = cli("train", "--out", folder, *QUICK, *arguments)
    assert status == 0, err
    with Run(folder) as run:
        return run.latest_checkpoint(), run.transitions(0, 99)


def as_ros_reads_it(bag):
    message_classes = {"ros_rl/msg/Entry": msg.Entry, "std_msgs/msg/String": String}
    with next(bag.glob("*.mcap")).open("rb") as file:
        return [
            (
                channel.topic,
                record.log_time * 1e-9 - 1.7e9,
                deserialize_message(record.data, message_classes[schema.name]),
            )
            for schema, channel, record in make_reader(file, validate_crcs=True).iter_messages()
        ]


def test_the_packaged_types_are_those_of_the_built_package():
    shares = [Path(prefix, "share", "ros_rl", "msg") for prefix in os.environ["AMENT_PREFIX_PATH"].split(":")]
    share, store = next(filter(Path.is_dir, shares)), known_types()
    for name in OWN_TYPES:
        built = json.loads((share / f"{name}.json").read_text())["type_hashes"][0]
        assert (built["type_name"], built["hash_string"]) == (
            f"ros_rl/msg/{name}",
            store.hash_rihs01(built["type_name"]),
        )


def test_an_export_is_a_standard_bag_with_the_whole_log(cli, source):
    run, bag = source
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    (_, _, settings), *entries = as_ros_reads_it(bag)
    assert (metadata["storage_identifier"], metadata["message_count"]) == ("mcap", 1 + len(entries))
    with Run(run) as stored:
        assert json.loads(settings.data)["settings"] == stored.settings
        parts = [
            sum(len(getattr(entry, part)) for *_, entry in entries)
            for part in ("intent", "result", "trial", "correction")
        ]
        assert parts == [14, 14, len(stored.trials()), 1]
    assert "never overwritten" in cli("export", run, "--bag", bag)[2]
    assert "14 actions of the task stack" in cli("bag", "inspect", bag)[1]


def test_a_bag_trains_the_same_weights_as_its_run_and_a_mix_duplicates_nothing(cli, source, tmp_path):
    run, bag = source
    humble = write_humble(tmp_path / "humble" / "b.db3", as_ros_reads_it(bag))
    weights, transitions = train_offline(cli, tmp_path / "0", "--from", run)
    assert (weights.number, [each.result.discarded for each in transitions]) == (
        14,
        [index == 3 for index in range(14)],
    )
    for number, sources in enumerate(([bag], [humble.parent], [humble, run, bag]), 1):
        np.testing.assert_equal(
            train_offline(cli, tmp_path / str(number), "--from", *sources)[0].tensors, weights.tensors
        )
    assert train_offline(cli, tmp_path / "1", "--from", bag, "--actions", 2)[0].number == 16
    crashed = truncate(humble, 0.5)
    assert 4 < train_offline(cli, tmp_path / "crashed", "--from", crashed)[0].number < 8


def test_it_learns_from_a_bag_where_no_ros_can_be_imported(source, tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["rclpy", "ros_rl.msg", "std_msgs", "rosidl_runtime_py"]))
from ros_rl.cli.main import main
sys.exit(main())"""
    arguments = "train", "--from", source[1], "--out", tmp_path, *QUICK
    assert subprocess.run([sys.executable, "-c", code, *arguments], check=False).returncode == 0
    with Run(tmp_path) as run:
        assert run.latest_checkpoint().number == 14


def test_rewards_are_recomputed_for_another_schedule_or_task(cli, source, tmp_path):
    bag, base = source[1], ("--set", "task.reward=base")
    assert "--rescore" in cli("train", "--from", bag, "--out", tmp_path / "run", *base)[2]
    rewards = {
        name: [each.result.score.reward for each in train_offline(cli, tmp_path / name, "--from", bag, *arguments)[1]]
        for name, arguments in (("logged", ()), ("same", ("--rescore",)), ("base", ("--rescore", *base)))
    }
    assert rewards["same"] == rewards["logged"]
    assert (0.5 in rewards["logged"], set(rewards["base"]) <= {0, 0.1, 1}) == (True, True)
    _, cleared = train_offline(cli, tmp_path / "clear", "--from", bag, "--rescore", "--task", "clear")
    assert {each.intent.action.primitive.label for each in cleared if each.result.score.reward == 1} == {"grasp"}
    assert len(cleared) < 9


def test_the_replay_graph_drops_nothing(cli, source, tmp_path):
    replay = Path(__file__).parents[2] / "launch" / "replay.launch.xml"
    nodes = read_launch_file(replay, {})
    assert {node.executable for node in nodes} == {"keeper", "logger", "trainer", "player"}
    assert {(node.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"], node.remaps[0]) for node in nodes} == {
        ("LOCALHOST", "__ns:=/replay")
    }
    (tmp_path / "quick.yaml").write_text("/**: {ros__parameters: {learner.updates_per_action: 1}}")
    arguments = "launch", "replay", "config:=quick.yaml", "run:=run", f"domain:={free_domain()}"
    status, _, err = run_to_the_end(*arguments, f"bag:={source[1]}", cwd=tmp_path)
    assert status == 0, err
    _, expected = train_offline(cli, tmp_path / "in process", "--from", source[1])
    with Run(tmp_path / "run") as run:
        assert run.latest_checkpoint().number == 14
        for got, wanted in zip(run.transitions(0, 99), expected, strict=True):
            assert (got.intent.action, got.result.score) == (wanted.intent.action, wanted.result.score)
            assert got.result.discarded == wanted.result.discarded


@pytest.mark.slow
def test_a_recorded_run_is_reprojected_with_a_corrected_calibration(cli, tmp_path):
    settings = {"camera": {"latency_s": 0.0, "self_correct": False}, "sim": MISCALIBRATED, "safety": {"slow_goals": 0}}
    (tmp_path / "cell.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": settings}}))
    arguments = "config:=cell.yaml", "mode:=eval", "actions:=4", "run:=run", "real_time:=false", "record:=true"
    status, _, err = run_to_the_end("launch", "sim", *arguments, f"domain:={free_domain()}", cwd=tmp_path)
    assert status == 0, err
    (bag,) = (tmp_path / "run" / "bags").iterdir()
    report = json.loads(cli("bag", "inspect", bag, "--json")[1])
    assert ([each["ready"] for each in report["uses"]], report["problems"]) == ([True] * 3, [])
    with Run(tmp_path / "run") as run:
        assert len(run.notes("calibration")) == 1
        logged = [each.intent.action for each in run.transitions()]

    _, cell = cell_with(**{f"sim__{name}": value for name, value in MISCALIBRATED.items()})
    cell.camera.capture()
    np.savetxt(tmp_path / "true.txt", cell.camera.caster.base_from_camera)
    _, plain = train_offline(cli, tmp_path / "plain", "--from", bag.parent)
    _, reprojected = train_offline(
        cli, tmp_path / "reprojected", "--from", bag, "--reproject", "--calibration", tmp_path / "true.txt"
    )
    assert [each.intent.action for each in plain] == [each.intent.action for each in reprojected] == logged
    for wrong, right in zip(plain, reprojected, strict=True):
        floors_m = [np.nanquantile(each.result.after.heightmap.height_m, 0.8) for each in (wrong, right)]
        assert floors_m[1] < 0.003 < floors_m[0]
