"""No key of a settings file is dropped silently, whichever way the file is read."""

import os
import subprocess
import sys

import pytest
from graph_tools import TIMEOUT_S, executable

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_parameter_file, read_settings_file
from ros_rl.nodes.launching import query
from ros_rl.nodes.launching.domains import free_domain
from ros_rl.nodes.launching.preflight import ROBOTS_VARIABLE
from ros_rl.store.run import Run

BOX = '"0.276 0.724 -0.224 0.224 0 0.3;"'
HEAD = "/**:\n  ros__parameters:\n    version: 1\n"
SAFETY = f"    safety:\n      keep_out: {BOX}\n"
MISTAKES = {
    "beside ros__parameters": (f"{HEAD}  safety:\n    keep_out: {BOX}\n", "'safety' stands beside 'ros__parameters'"),
    "before ros__parameters": (f"/**:\n  safety: {{keep_out: {BOX}}}\n  ros__parameters: {{}}\n", "'safety' stands"),
    "beside the wildcard": (f"{HEAD}safety:\n  keep_out: {BOX}\n", "'safety' stands beside"),
    "for a misspelt node": (f"{HEAD}executer:\n  ros__parameters:\n{SAFETY}", "'executer' stands beside"),
    "wildcard twice": (HEAD + SAFETY + HEAD, "given twice"),
    "section twice": (f"{HEAD}{SAFETY}    safety:\n      slow_goals: 1\n", "'safety' is given twice"),
    "key twice": (f'{HEAD}{SAFETY}      keep_out: ""\n', "'keep_out' is given twice"),
    "nested and dotted": (f'{HEAD}{SAFETY}    safety.keep_out: ""\n', "safety.keep_out is given twice"),
    "second document": (f"{HEAD}---\n{HEAD}{SAFETY}", "single document"),
    "under a parameter of ROS": (f"{HEAD}    use_sim_time:\n      keep_out: {BOX}\n", "Unknown setting"),
}


def write_settings(folder, text):
    (folder / "cell.yaml").write_text(text)
    return folder / "cell.yaml"


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_key_that_would_have_no_effect_is_refused_in_process_and_by_a_launch(cli, tmp_path, mistake):
    text, message = MISTAKES[mistake]
    path = write_settings(tmp_path, text)
    with pytest.raises(RosRlError, match=message):
        Settings().updated(read_settings_file(path))
    status, _, err = cli("launch", "sim", f"config:={path}")
    assert (status, message in err) == (2, True)


def test_the_query_of_ros2_launch_refuses_a_bad_file_before_any_node_starts(tmp_path):
    text, message = MISTAKES["beside ros__parameters"]
    for path, expected in ((write_settings(tmp_path, text), message), (tmp_path / "absent.yaml", "Cannot read")):
        environment = os.environ | {query.SETTINGS_FILE_VARIABLE: str(path)}
        done = subprocess.run([*query.COMMAND, "launchers"], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout, expected in done.stderr) == (2, "", True)


@pytest.mark.parametrize("mistake", ["beside ros__parameters", "beside the wildcard", "key twice", "nested and dotted"])
def test_a_node_that_is_started_by_hand_refuses_a_bad_file(tmp_path, mistake):
    path = write_settings(tmp_path, MISTAKES[mistake][0])
    command = [sys.executable, executable("executor"), "--ros-args", "--params-file", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (done.returncode, str(path) in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_node_accepts_a_parameter_file_that_also_addresses_other_nodes(tmp_path):
    path = write_settings(tmp_path, f"{HEAD}{SAFETY}controller_manager:\n  ros__parameters:\n    update_rate: 500\n")
    assert read_parameter_file(path) == {"safety.keep_out": BOX.strip('"')}


LISTS = """
task:
  name: clear
  colors: [red, blue]
robot:
  drop_off: [0.2, -0.4, 0]
  wrench_topic: null
  tool_length_m:
gripper:
  # force_n: 20
camera: {color_topic: ~}
safety:
  keep_out:
    - [-1, -0.45, -1, 1, 0, 1.5]
    - 1 2 -1 1 0 1
reset: {tray: [0.3, 0.5, 0.25, 0.4]}
"""


def test_lists_nulls_and_empty_sections_mean_what_they_say(tmp_path):
    settings = Settings().updated(read_settings_file(write_settings(tmp_path, LISTS)))
    assert (settings.task.color_names, settings.robot.drop_off_m) == (["red", "blue"], (0.2, -0.4, 0))
    assert settings.safety.keep_out_m == [(-1, -0.45, -1, 1, 0, 1.5), (1, 2, -1, 1, 0, 1)]
    assert (settings.tray.bounds_m[:4], settings.camera.color_topic) == ([0.3, 0.5, 0.25, 0.4], "")
    assert (settings.robot.wrench_topic, settings.gripper) == (Settings().robot.wrench_topic, Settings().gripper)
    assert "robot.tool_length_m" not in read_settings_file(tmp_path / "cell.yaml")


def test_a_launch_gives_its_nodes_the_same_settings(cli, tmp_path):
    text = "task: {name: clear, eval_objects: 2}\ngripper:\n  # none\nrun: {cell: no}\n"
    text += "camera: {latency_s: 0, pose: null}\n"
    text += "safety: {keep_out: [[-1, -0.45, -1, 1, 0, 1.5]], slow_goals: 0}\nstart_type_description_service: false\n"
    (tmp_path / "cell.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    arguments = f"config:={tmp_path / 'cell.yaml'}", f"run:={tmp_path / 'run'}", f"domain:={free_domain()}"
    assert cli("launch", "sim", *arguments, "mode:=eval", "actions:=1", "real_time:=false")[0] == 0
    in_file = read_settings_file(tmp_path / "cell.yaml")
    with Run(tmp_path / "run") as run:
        expected = Settings().updated(in_file).flat()
        assert ({name: run.settings[name] for name in in_file}, run.transition_count) == (
            {name: expected[name] for name in in_file},
            1,
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("camera: {pose: absent.txt}", "Cannot read the pose file"),
        ("robot: {model: baxter}", "this launch file is for ur5"),
    ],
)
def test_the_keeper_for_which_all_nodes_wait_checks_the_file(tmp_path, text, message):
    environment = os.environ | {
        query.SETTINGS_FILE_VARIABLE: str(write_settings(tmp_path, text)),
        ROBOTS_VARIABLE: "ur5 ur5e",
    }
    command = [sys.executable, executable("keeper"), "--ros-args", "-p", "safety.simulated:=True"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (done.returncode, message in done.stderr) == (2, True)
