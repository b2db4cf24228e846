"""No key of a settings file is dropped silently, whichever way the file is read."""

import os
import subprocess
import sys

import pytest
from graph_tools import PATIENCE_S, executable

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_parameter_file, read_settings_file
from ros_rl.nodes.launching import query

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


def written(folder, text):
    (folder / "cell.yaml").write_text(text)
    return folder / "cell.yaml"


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_key_that_would_have_no_effect_is_refused_in_process_and_by_a_launch(cli, tmp_path, mistake):
    text, message = MISTAKES[mistake]
    path = written(tmp_path, text)
    with pytest.raises(RosRlError, match=message):
        Settings().updated(read_settings_file(path))
    status, _, err = cli("launch", "sim", f"config:={path}")
    assert (status, message in err) == (2, True)


def test_the_query_of_ros2_launch_refuses_it_before_any_node_starts(tmp_path):
    text, message = MISTAKES["beside ros__parameters"]
    for path, expected in ((written(tmp_path, text), message), (tmp_path / "absent.yaml", "Cannot read")):
        environment = os.environ | {query.SETTINGS_FILE_VARIABLE: str(path)}
        done = subprocess.run([*query.COMMAND, "launchers"], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout, expected in done.stderr) == (2, "", True)


@pytest.mark.parametrize("mistake", ["beside ros__parameters", "beside the wildcard", "key twice", "nested and dotted"])
def test_a_node_that_is_started_by_hand_refuses_it(tmp_path, mistake):
    path = written(tmp_path, MISTAKES[mistake][0])
    command = [sys.executable, executable("executor"), "--ros-args", "--params-file", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, str(path) in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_node_accepts_a_parameter_file_that_also_addresses_other_nodes(tmp_path):
    path = written(tmp_path, f"{HEAD}{SAFETY}controller_manager:\n  ros__parameters:\n    update_rate: 500\n")
    assert read_parameter_file(path) == {"safety.keep_out": BOX.strip('"')}
