import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from graph_tools import TIMEOUT_S, executable

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file, without_ros_parameters
from ros_rl.nodes.launching import query
from ros_rl.nodes.launching.claims import claimed
from ros_rl.nodes.launching.description import read_launch_file
from ros_rl.nodes.launching.domains import domain_is_free, free_domain
from ros_rl.nodes.launching.launcher import _Child, _supervise

SIM = Path(__file__).parents[2] / "launch" / "sim.launch.xml"
FILE_ARGUMENTS = {"sim": "config", "ur5": "cell", "baxter": "cell", "hub": "config", "replay": "config"}
# For each launch argument: its setting, a value for the settings file, and another for the command line.
ARGUMENTS = {
    "task": ("task.name", "clear", "row"),
    "mode": ("run.mode", "adapt", "train"),
    "policy": ("run.policy", "my runs/it's first", "scratch"),
    "network": ("network.name", "pyramid", "equivariant"),
    "run": ("run.folder", "runs/from the file", "runs/given"),
    "seed": ("run.seed", 7, 0),
    "trials": ("run.trials", 3, 0),
    "actions": ("run.actions", 5, 0),
    "reset": ("reset.by", "operator", "arm"),
    "foresight": ("dynamics.surprise", "pause", "publish"),
    "skill": ("skills.name", "bowl", "reach"),
    "dry_run": ("safety.dry_run", True, False),
    "autostart": ("run.autostart", False, True),
    "real_time": ("sim.real_time", False, True),
    "view": ("sim.view", False, True),
    "goal": ("task.goal", "file.npz", "given.npz"),
    "film": ("sim.film", "file.gif", "given.gif"),
    "bag": ("source.paths", "bags/a", "bags/b"),
    "rescore": ("source.rescore", True, False),
    "reproject": ("source.reproject", True, False),
}


def launched_with(folder, name, in_file, **arguments):
    """The settings that each node of a launch ends up with."""
    path = folder / "my cell's.yaml"
    path.write_text(yaml.safe_dump({"/**": {"ros__parameters": in_file}}))
    nodes = read_launch_file(SIM.with_name(f"{name}.launch.xml"), {FILE_ARGUMENTS[name]: str(path), **arguments})
    return {
        node.executable: Settings().updated(read_settings_file(path) | without_ros_parameters(node.parameters)).flat()
        for node in nodes
    }


def declared_arguments(name):
    files = [name] if name in ("hub", "replay") else [name, "nodes"]
    return re.findall(r'<arg name="(\w+)"', "".join(SIM.with_name(f"{each}.launch.xml").read_text() for each in files))


@pytest.mark.parametrize("name", FILE_ARGUMENTS)
def test_the_file_wins_over_an_argument_that_was_not_given_and_loses_to_one_that_was(tmp_path, name):
    without_setting = {"cell", "config", "domain", "language", "logger", "name", "peer", "record", "sim", "trainer"}
    simulated = {"sim": "true"} if name in ("ur5", "baxter") else {}
    for argument in set(declared_arguments(name)) - without_setting:
        setting, in_file, given = ARGUMENTS[argument]
        nodes = launched_with(tmp_path, name, {setting: in_file}, **simulated)
        assert {each[setting] for each in nodes.values()} == {in_file}, argument
        nodes = launched_with(tmp_path, name, {setting: in_file}, **simulated, **{argument: str(given).lower()})
        assert given in {each[setting] for each in nodes.values()}, argument


def test_the_file_decides_which_nodes_start_and_what_the_run_is_called(tmp_path):
    nodes = launched_with(tmp_path, "ur5", {"task": {"name": "clear"}, "run": {"mode": "eval"}})
    assert ("trainer" in nodes, nodes["logger"]["run.folder"]) == (False, "runs/ur5-clear-eval")
    assert "foresight" in launched_with(tmp_path, "ur5", {"dynamics.surprise": "publish"})
    assert "foresight" not in launched_with(tmp_path, "ur5", {"dynamics.surprise": "publish"}, foresight="none")
    assert "foresight" not in launched_with(tmp_path, "ur5", {"dynamics.surprise": "ignore"})
    assert {"skills", "coordinator"} & set(launched_with(tmp_path, "ur5", {"skills.name": "bowl"})) == {"skills"}
    assert "simulator" in launched_with(tmp_path, "ur5", {"safety.simulated": "yes"})


@pytest.mark.parametrize("arguments", [{}, {"skill": "intercept"}, {"skill": "search", "foresight": "publish"}])
def test_no_setting_of_the_file_is_overridden_by_the_launch_file_itself(tmp_path, arguments):
    in_file = {"safety.self_enable": False, "safety.resume_s": 0.0, "safety.look_again": True, "run.cell": "bench"}
    in_file |= {"sim.frame_rate_hz": 9.0, "sim.wrist_down": False}
    for settings in launched_with(tmp_path, "sim", in_file, **arguments).values():
        assert in_file.items() <= settings.items()


def test_no_file_makes_a_real_arm_start_by_itself(tmp_path):
    with pytest.raises(RosRlError, match="Only a simulated arm"):
        launched_with(tmp_path, "ur5", {"run.autostart": True, "safety.self_enable": False})


def test_ros2_launch_gets_the_files_value_exactly(tmp_path):
    (tmp_path / "it's.yaml").write_text("/**: {ros__parameters: {run: {folder: runs/é 1}}}")
    environment = os.environ | {query.SETTINGS_FILE_VARIABLE: str(tmp_path / "it's.yaml")}
    for name, expected in (("run.folder", "runs/é 1"), ("run.mode", "default")):
        command = [*query.COMMAND, "setting", name, "default"]
        assert subprocess.check_output(command, env=environment, text=True) == expected


def test_an_old_distribution_is_refused_with_one_message(tmp_path):
    root = SIM.parents[1]
    commands = [
        [sys.executable, root / "run", "--version"],
        [sys.executable, "-m", "ros_rl", "launch", "sim"],
        [sys.executable, "-m", "ros_rl", "doctor"],
        [sys.executable, executable("executor")],
        ["cmake", "-S", root, "-B", tmp_path],
    ]
    for command in commands:
        environment = os.environ | {"ROS_DISTRO": "humble"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S)
        assert (done.returncode > 0, done.stderr.count("ros_rl needs ROS 2 Jazzy or later")) == (True, 1), command
        assert "Traceback" not in done.stderr


def test_every_simulated_node_is_kept_from_real_robots():
    nodes = read_launch_file(SIM, {})
    assert len(nodes) == 8
    for node in nodes:
        assert node.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert (node.environment["ROS_STATIC_PEERS"], node.environment["ROS_DOMAIN_ID"]) == ("", "77")
        assert {"__ns:=/sim", "/clock:=/sim/clock", "/tf:=/sim/tf", "/tf_static:=/sim/tf_static"} <= set(node.remaps)


def test_arguments_reach_the_nodes_and_paths_stay_text():
    nodes = {node.executable: node for node in read_launch_file(SIM, {"mode": "eval", "seed": "4", "run": "$(var 1)"})}
    assert "trainer" not in nodes
    assert "trainer" in [node.executable for node in read_launch_file(SIM, {"mode": "adapt"})]
    assert (nodes["logger"].parameters["run.seed"], nodes["logger"].parameters["run.folder"]) == (4, "$(var 1)")


def test_a_file_that_includes_ours_sets_its_arguments_as_under_ros2_launch(tmp_path):
    path = tmp_path / "x.launch.xml"
    path.write_text(
        f'<launch><arg name="task" default="row"/><let name="seed" value="5"/><include file="{SIM}"/></launch>'
    )
    for given, task in (({}, "row"), ({"task": "square"}, "square")):
        parameters = read_launch_file(path, given)[-1].parameters
        assert (parameters["task.name"], parameters["run.seed"]) == (task, 5)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("<group/>", "<group>"),
        ('<node pkg="a" exec="b" on_exit="shutdown" respawn="true"/>', "<node>"),
        ('<node pkg="a" exec="b" on_exit="shutdown"><remap from="a" to="b"/></node>', "<remap>"),
        ('<set_env name="A" value="$(command ls)"/>', "command ls"),
    ],
)
def test_what_the_launcher_does_not_know_is_refused(tmp_path, body, named):
    path = tmp_path / "x.launch.xml"
    path.write_text(f"<launch>{body}</launch>")
    with pytest.raises(RosRlError, match=f"{named}.*ros2 launch"):
        read_launch_file(path, {})


def test_a_domain_with_a_node_in_it_is_not_free(graph):
    assert not domain_is_free(int(os.environ["ROS_DOMAIN_ID"]))


def test_a_mistake_in_the_settings_file_is_refused_once(cli, tmp_path):
    (tmp_path / "plain.yaml").write_text("task:\n  push_rewrad: 0.2\n")
    status, _, error = cli("launch", "sim", f"config:={tmp_path / 'plain.yaml'}")
    assert (status, error.count("push_rewrad")) == (2, 1)


def test_two_launches_cannot_share_a_domain(cli):
    domain = str(free_domain())
    with claimed({"ROS_DOMAIN_ID": domain, "ROS_RL_CLAIMS": "executor"}, "/sim", {}):
        assert re.search("Another launch .* add domain:=", cli("launch", "sim", f"domain:={domain}")[2])


def test_the_types_are_jazzys_on_the_wire(shared_data):
    expected = dict(line.split() for line in (shared_data / "jazzy_type_hashes.tsv").read_text().splitlines())
    standins = SIM.parents[1] / "standins"
    names = [str(path.relative_to(standins).with_suffix("")) for path in standins.glob("*/*/*")]
    assert set(names) - set(expected) == {  # which the table lacks
        "baxter_bridge/srv/Open",
        "baxter_core_msgs/msg/EndpointState",
        "controller_manager_msgs/msg/ChainConnection",
        "controller_manager_msgs/msg/ControllerState",
        "controller_manager_msgs/srv/ListControllers",
        "ur_msgs/msg/ToolDataMsg",
        "ur_msgs/srv/SetIO",
    }
    for name in expected:
        files = (Path(prefix, "share", f"{name}.json") for prefix in os.environ["AMENT_PREFIX_PATH"].split(":"))
        assert expected[name] in next(file for file in files if file.exists()).read_text()


@pytest.mark.parametrize("robot", ["ur5", "baxter"])
def test_a_real_cell_has_the_simulations_nodes_without_the_driver_and_waits_for_its_operator(robot):
    file = SIM.with_name(f"{robot}.launch.xml")
    (_, *real), (_, *simulated, driver) = read_launch_file(file, {}), read_launch_file(file, {"sim": "true"})
    assert (driver.executable, driver.environment["ROS_DOMAIN_ID"]) == ("simulator", "77")
    assert [node.executable for node in real] == [node.executable for node in simulated]
    for node in real:
        assert (node.remaps, Path(node.environment[query.SETTINGS_FILE_VARIABLE]).name) == ([], f"{robot}.yaml")
        assert not any(node.parameters.get(name) for name in ("run.autostart", "safety.self_enable", "use_sim_time"))


@pytest.mark.parametrize("robot", ["ur5", "baxter"])
def test_a_cell_file_is_rehearsed_in_simulation(cli, robot):
    status, out, _ = cli("eval", "--cell", SIM.parents[1] / "config" / f"{robot}.yaml", "--trials", 1, "--json")
    assert (status, json.loads(out)["completion"]) == (0, 1)


def test_a_node_that_spins_while_it_leaves_says_where_and_is_no_failure(capfd):
    code = "from ros_rl.nodes.spinning import limit_teardown_time\nlimit_teardown_time(0.1)\nwhile True: pass"
    assert _supervise([_Child([sys.executable, "-c", code], {})]) == 0
    assert "line 3" in capfd.readouterr().err
