"""What `colcon test` runs: the package as it is installed, and each launch file as a user starts it."""

import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from rclpy.serialization import deserialize_message, serialize_message

import ros_rl
from ros_rl.nodes.launching.domains import free_domain

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "test" / "samples" / "v2"
TIMEOUT_S = 400  # reached only when something is broken
LAUNCHES = {
    "sim": ["trials:=1", "real_time:=false"],
    "ur5": ["sim:=true", "trials:=1", "real_time:=false"],
    "arm": ["sim:=true", f"cell:={ROOT / 'config' / 'ur5.yaml'}", "trials:=1", "real_time:=false"],
    "baxter": ["sim:=true", "trials:=1", "real_time:=false"],
    "replay": [f"bag:={SAMPLE / 'run' / 'bags'}", f"config:={SAMPLE / 'settings.yaml'}"],
}


@pytest.fixture
def prefix():
    if "ROS_RL_INSTALLED" not in os.environ:
        pytest.skip("only `colcon test` has an installed package")
    return Path(os.environ["ROS_RL_INSTALLED"])


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_the_installed_package_is_the_one_under_test_and_lacks_no_file(prefix):
    package = Path(ros_rl.__file__).parent
    assert package.is_relative_to(prefix)
    assert files_in(ROOT / "ros_rl") - files_in(package) == set()
    for part in ("launch", "config"):
        assert files_in(ROOT / part) == files_in(prefix / "share" / "ros_rl" / part)


def test_the_command_and_every_node_of_a_launch_file_are_installed(prefix):
    names = re.findall(r'pkg="ros_rl" exec="(\w+)"', "".join(path.read_text() for path in ROOT.glob("launch/*")))
    assert set(names) == {path.name for path in prefix.glob("lib/ros_rl/*") if os.access(path, os.X_OK)}
    assert subprocess.check_output([prefix / "bin" / "ros-rl", "--version"], text=True).strip() == ros_rl.__version__


@pytest.mark.parametrize(
    ("kind", "parts"), [("msg", [None]), ("srv", ["Request", "Response"]), ("action", ["Goal", "Result", "Feedback"])]
)
def test_every_interface_has_its_type_support(kind, parts):
    module, files = importlib.import_module(f"ros_rl.{kind}"), list(ROOT.glob(f"{kind}/*.{kind}"))
    assert files
    for interface in (getattr(module, file.stem) for file in files):
        for message in (getattr(interface, part) if part else interface for part in parts):
            assert deserialize_message(serialize_message(message()), message) == message()


def test_no_launch_file_is_left_untried():
    """test/nodes/test_grasp_service.py runs grasp.launch.xml."""
    assert {path.name for path in ROOT.glob("launch/*")} == {
        f"{name}.launch.xml" for name in (*LAUNCHES, "grasp", "hub", "nodes", "robotiq")
    }


@contextmanager
def launched(name, words, folder):
    """Interrupts it at the end, if it still runs. `ros2 launch` exits with 0 even when a node has failed."""
    for module in ("torch", "mujoco"):
        pytest.importorskip(module, reason="activate the virtual environment of docs/install.md to run the graph")
    launcher = ["ros2", "launch", "ros_rl"] if shutil.which("ros2") else [sys.executable, "-m", "ros_rl", "launch"]
    command, log = [*launcher, f"{name}.launch.xml", *words], folder / f"{name}.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(TIMEOUT_S)
        print(log.read_text())
    assert "Traceback" not in log.read_text()


def logged(folder):
    """The trials and actions of a run, and how many of those its weights have learned from."""
    from ros_rl.store.run import Run

    with Run(folder / "run") as run:
        return sum(len(cell.trials()) for cell in run.by_cell()), run.transition_count, run.latest_checkpoint().number


@pytest.mark.slow
@pytest.mark.parametrize("name", LAUNCHES)
def test_a_launch_file_runs_to_its_end_and_learns(name, tmp_path):
    with launched(name, [*LAUNCHES[name], "run:=run", f"domain:={free_domain()}"], tmp_path) as process:
        assert process.wait(TIMEOUT_S) == 0
    trials, actions, learned = logged(tmp_path)
    assert learned == actions > 0
    assert trials == 1 or name == "replay"


@pytest.mark.slow
def test_a_hub_logs_and_learns_for_a_named_cell(tmp_path):
    domain = f"domain:={free_domain()}"
    with (
        launched("hub", ["sim:=true", "run:=run", domain], tmp_path),
        launched("sim", [*LAUNCHES["sim"], "name:=left", domain], tmp_path) as cell,
    ):
        assert cell.wait(TIMEOUT_S) == 0
    trials, _, learned = logged(tmp_path)
    assert (trials, learned > 0) == (1, True)
