import os
from pathlib import Path

import pytest
from hypothesis import settings

from ros_rl.nodes.launching.domains import free_domain

# Before any node starts: this host only, and a domain that nothing else uses.
os.environ |= {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
    "ROS_STATIC_PEERS": "",
    "ROS_DOMAIN_ID": str(free_domain()),
    "ROS_PYTHON_CHECK_FIELDS": "1",
    "OMP_NUM_THREADS": "1",
}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--random-actions", type=int, default=600, help="how many the executor's property test sends")
    parser.addoption("--hazard-scenes", type=int, default=2, help="how many each arm from a URDF is tested in")
    parser.addoption("--reported-grasps", type=int, default=12, help="how many an outside client executes")
    parser.addoption("--reporting-gripper", default="robotiq", help="that client's gripper")
    parser.addoption("--kills", type=int, default=8, help="how many times a node of a live run is killed")
    parser.addoption("--fuzz", type=int, default=1, help="how many times the usual number of damaged files are read")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real frames and type hashes in ../shared/data are not here")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs `ros-rl`, giving its status, standard output and standard error."""
    from ros_rl.cli.main import main

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def ros():
    import rclpy

    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture
def graph(ros, tmp_path):
    from graph_tools import Graph

    with Graph(tmp_path) as graph:
        yield graph
