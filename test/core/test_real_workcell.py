"""What a real arm gets by default, and what its cell file must say."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from graph_tools import TIMEOUT_S
from rcl_interfaces.srv import GetParameters
from std_srvs.srv import Trigger

from ros_rl.cli.commands import build_parser
from ros_rl.cli.settings import command_settings
from ros_rl.core.real_workcell import check_cell_file, check_tool_length, real_workcell_settings
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file

CONFIG = Path(__file__).parents[2] / "config"
REAL = {"use_sim_time": False, "safety__simulated": False, "safety__self_enable": False, "robot__timeout_s": 0.1}
LIMITS = [
    "travel_speed_m_s",
    "approach_speed_m_s",
    "acceleration_m_s2",
    "joint_speed_rad_s",
    "wrist_min_rad",
    "wrist_max_rad",
]


@pytest.mark.parametrize("model", ["ur5", "baxter"])
def test_a_real_arm_has_the_stock_files_limits_unless_it_is_given_others(model):
    stock = Settings().updated(read_settings_file(CONFIG / f"{model}.yaml")).robot
    bare = real_workcell_settings({"robot.model": model}).robot
    assert [getattr(bare, name) for name in LIMITS] == [getattr(stock, name) for name in LIMITS]
    assert real_workcell_settings({"robot.model": model, "robot.travel_speed_m_s": 0.5}).robot.travel_speed_m_s == 0.5


@pytest.mark.parametrize(
    ("command", "speed_m_s"),
    [("doctor", 0.08), ("doctor --sim", 0.25), ("eval", 0.25), ("teach --out x --live", 0.08), ("teach --out x", 0.25)],
)
def test_only_a_command_that_joins_a_real_cell_gets_the_cautious_defaults(command, speed_m_s):
    arguments = build_parser()[0].parse_args(command.split())
    assert command_settings(arguments, {}, scope="*").robot.approach_speed_m_s == speed_m_s


@pytest.mark.parametrize("model", ["ur5", "baxter"])
def test_the_tool_length_must_be_given_even_if_it_is_the_nominal_one(model):
    given = read_settings_file(CONFIG / f"{model}.yaml")
    stock = real_workcell_settings(given)
    assert check_cell_file(stock).ready
    assert not check_tool_length(stock).ready
    measured = real_workcell_settings(given | {"robot.tool_length_m": stock.robot.tool_length_m})
    assert check_tool_length(measured.updated({"safety.self_enable": False})).ready
    assert measured.flat().keys() == Settings().flat().keys()


@pytest.mark.parametrize("given", [{}, {"robot__tool_length_m": 0.174}], ids=["not given", "given"])
def test_a_real_executor_is_cautious_and_needs_its_tool_length(graph, given):
    graph.start("executor", **REAL, **given)
    message = graph.call(Trigger, "executor/enable").message
    assert ("robot.tool_length_m is not given" in message) == (not given)
    (speed,) = graph.call(GetParameters, "executor/get_parameters", names=["robot.approach_speed_m_s"]).values
    assert speed.double_value == 0.08


def test_a_real_executor_refuses_the_simulators_file(graph):
    graph.start("executor", **read_settings_file(CONFIG / "sim.yaml"), **REAL)
    assert graph.exit_status("executor") == 2
    assert "These settings are for the simulator" in graph.output("executor")


def test_the_doctor_reports_a_simulators_file_and_a_missing_tool_length(graph):
    command = ["doctor", "--cell", CONFIG / "sim.yaml", "--set", "robot.timeout_s=0.1", "--namespace", graph.namespace]
    done = subprocess.run([sys.executable, "-m", "ros_rl", *command, "--json"], capture_output=True, timeout=TIMEOUT_S)
    unready = {check["name"] for check in json.loads(done.stdout)["checks"] if not check["ready"]}
    assert {"cell file", "tool length"} <= unready
