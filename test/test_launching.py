import json
import os
import sys
from pathlib import Path

import pytest

from ros_rl.core.errors import RosRlError
from ros_rl.nodes.launching.description import read_launch_file
from ros_rl.nodes.launching.domains import claimed, domain_is_free, free_domain
from ros_rl.nodes.launching.launcher import _Child, _supervise

SIM = Path(__file__).parents[1] / "launch" / "sim.launch.xml"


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


def test_a_settings_file_that_ros_could_not_read_is_refused_once(cli, tmp_path):
    (tmp_path / "plain.yaml").write_text("task:\n  push_reward: 0.2\n")
    assert "ros__parameters" in cli("launch", "sim", f"config:={tmp_path / 'plain.yaml'}")[2]


def test_two_launches_cannot_share_a_domain(cli):
    domain = str(free_domain())
    with claimed(domain, "/sim/executor"):
        assert "Another launch" in cli("launch", "sim", f"domain:={domain}")[2]


def test_the_types_are_jazzys_on_the_wire(shared_data):
    expected = dict(line.split() for line in (shared_data / "jazzy_type_hashes.tsv").read_text().splitlines())
    standins = SIM.parents[1] / "standins"
    names = [str(path.relative_to(standins).with_suffix("")) for path in standins.glob("*/*/*")]
    assert set(names) - set(expected) == {"ur_msgs/msg/ToolDataMsg", "ur_msgs/srv/SetIO"}  # which the table lacks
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
        assert (node.remaps, node.parameter_files[0].name) == ([], f"{robot}.yaml")
        assert not any(node.parameters.get(name) for name in ("run.autostart", "safety.self_enable", "use_sim_time"))


@pytest.mark.parametrize("robot", ["ur5", "baxter"])
def test_a_cell_file_is_rehearsed_in_simulation(cli, robot):
    status, out, _ = cli("eval", "--cell", SIM.parents[1] / "config" / f"{robot}.yaml", "--trials", 1, "--json")
    assert (status, json.loads(out)["completion"]) == (0, 1)


def test_a_node_that_spins_while_it_leaves_says_where_and_is_no_failure(capfd):
    code = "from ros_rl.nodes.spinning import bound_teardown\nbound_teardown(0.1)\nwhile True: pass"
    assert _supervise([_Child([sys.executable, "-c", code], {})]) == 0
    assert "line 3" in capfd.readouterr().err
