"""`--ray`, on a real cluster of one machine, in namespaces that hold loopback alone and end with the test."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from training.test_workers import CRASHING, SCENE, read_log, wait_until

from ros_rl.store.run import Run

# Ray looks for outside addresses and a cloud's metadata by itself, and finds no way out of here.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Ray binds to 127.0.0.1.
ADDRESS = "127.0.0.1:6379"
HEAD = "start --head --block --port 6379 --num-cpus 2 --include-dashboard false --disable-usage-stats"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    """Runs `ros-rl` beside a cluster that cannot see the folder `private`, which is also where it is run."""
    if not find_spec("ray"):
        pytest.skip("Ray is not installed; it is the extra `ray`")
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not tools or subprocess.run([*ISOLATED, "ip", "link", "set", "lo", "up"], check=False).returncode:
        pytest.skip("Ray is tested only in a network namespace, and none can be made here")
    with tempfile.TemporaryDirectory() as name:  # pytest's paths are too long for Ray's sockets
        (private := Path(name, "private")).mkdir()
        environment = os.environ | ENVIRONMENT | {"CRASH_TOKEN": f"{name}/crash_token", "RAY_TMPDIR": name}
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        ray = f"{sys.executable} -m ray.scripts.scripts {HEAD} --object-store-memory 200000000"
        script = f"ip link set lo up && mount -t tmpfs none {private} && exec {ray}"
        with subprocess.Popen([*ISOLATED, "sh", "-c", script], env=environment, cwd=name) as head:

            def ros_rl(*args, **variables):
                inside = ["nsenter", "--target", head.pid, "--user", "--net", "--preserve-credentials"]
                command = map(str, [*inside, sys.executable, "-m", "ros_rl", *args])
                done = subprocess.run(
                    [*command],
                    env=environment | variables,
                    cwd=private,
                    capture_output=True,
                    text=True,
                    timeout=300,
                    check=False,
                )
                return done.returncode, done.stdout, done.stderr

            try:
                wait_until(lambda: head.poll() is not None or Path(name, "ray", "ray_current_cluster").exists())
                assert head.poll() is None
                yield ros_rl, private, Path(environment["CRASH_TOKEN"])
            finally:
                head.kill()


def test_a_cluster_trains_and_evaluates_as_this_machine_does_without_its_files_though_workers_die(cluster):
    ros_rl, folder, crash_token = cluster
    train = "train", *CRASHING, "--workers", 2, "--actions", 12, "--out"
    assert ros_rl(*train, "here")[0] == 0
    crash_token.touch()
    status, _, err = ros_rl(*train, "there", "--ray", ADDRESS)
    assert (status, "A worker was lost (WorkerCrashedError) during trial 1" in err) == (0, True), err
    (*here, weights), (*there, others) = read_log(folder / "here"), read_log(folder / "there")
    assert there == here
    np.testing.assert_equal(others.tensors, weights.tensors)

    (folder / "scene.txt").write_text(SCENE)
    evaluate = "eval", *CRASHING, "--policy", "there", "--scene", "scene.txt", "--trials", 3, "--json"
    status, out, err = ros_rl(*evaluate, "--workers", 3, "--ray", "auto")
    assert (status, out, "has 2 CPUs for 3 workers" in err) == (*ros_rl(*evaluate)[:2], True), err
    assert json.loads(out)["trials"] == 3


def test_a_sweeps_run_files_are_sent_to_the_cluster_and_back(cluster):
    ros_rl, folder, _ = cluster
    args = "sweep", "--task", "clear", *CRASHING[2:], "--seeds", 1, 2, "--trials", 1, "--workers", 2, "--actions"
    assert ros_rl(*args, 3, "--out", "far", "--ray", ADDRESS)[0] == 0
    with Run(folder / "far" / "seed=2") as run:
        run_id = run.id
    far, near = ros_rl(*args, 5, "--out", "far", "--ray", ADDRESS), ros_rl(*args, 5, "--out", "near")
    assert far[:2] == (0, near[1]), far[2]
    with Run(folder / "far" / "seed=2") as run:
        assert (run.id, run.transition_count) == (run_id, 5)
    np.testing.assert_equal(*(read_log(folder / each / "seed=2")[2].tensors for each in ("far", "near")))


@pytest.mark.parametrize(("address", "variables"), [("127.0.0.1:9", {}), (ADDRESS, {"RAY_AUTH_TOKEN": "0" * 64})])
def test_a_cluster_that_is_not_there_or_refuses_gets_one_message(cluster, address, variables):
    status, out, err = cluster[0]("eval", "--ray", address, **variables)
    assert (status, out, "Traceback" in err) == (2, "", False), err
    assert err.splitlines()[-1].startswith("ros-rl: Cannot join a Ray cluster")  # Ray may have logged a line itself
