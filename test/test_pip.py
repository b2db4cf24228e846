"""Installed by pip, away from the checkout and with no ROS."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np
import pytest
from packaging.requirements import Requirement
from scenes import BOX, CAMERA, LENS, WORKSPACE, view_of_box

ROOT = Path(__file__).parents[1]
BARE = {name: value for name, value in os.environ.items() if name in ("PATH", "PYTHONPYCACHEPREFIX", "TMPDIR")}
pytestmark = pytest.mark.slow


def call(*words, cwd):
    done = subprocess.run([str(word) for word in words], cwd=cwd, env=BARE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold."""
    folder = tmp_path_factory.mktemp("repository")
    call("git", "init", cwd=folder)
    call("git", "--work-tree", ROOT, "--git-dir", folder / ".git", "add", ".", cwd=ROOT)
    call("git", "-c", "user.name=test", "-c", "user.email=test@ros-rl.invalid", "commit", "-m", "All", cwd=folder)
    call("git", "checkout", ".", cwd=folder)
    return folder


def link_dependencies(requirements, site, extras=("",)):
    """Links in this environment's copies of what is declared and of no more, so nothing is downloaded."""
    for wanted in map(Requirement, requirements or []):
        if wanted.marker and not any(wanted.marker.evaluate({"extra": extra}) for extra in extras):
            continue
        found = next(metadata.distributions(name=wanted.name), None)
        if not (found and found.files):
            pytest.skip(f"{wanted.name} is the system's, and does not list its files")
        assert wanted.specifier.contains(found.version, prereleases=True), f"{wanted} is declared, not {found.version}"
        new = [top for top in {file.parts[0] for file in found.files} - {".."} if not os.path.lexists(site / top)]
        for top in new:
            (site / top).symlink_to(found.locate_file(top))
        if new or wanted.extras:
            link_dependencies(found.requires, site, ("", *wanted.extras))


def run_documented_examples(prefix, folder):
    """Run the manual's Python examples, and the commands of its page on plug-ins that need no ROS."""
    python = prefix / "bin" / "python"
    for page in sorted(ROOT.glob("docs/*.md")):
        for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            call(python, "-c", code, cwd=folder)
    shutil.copytree(ROOT / "examples", folder / "examples")
    for line in re.findall(r"^./run ((?!launch).*)", (ROOT / "docs" / "plug-ins.md").read_text(), re.MULTILINE):
        call("env", "PYTHONPATH=examples", python, prefix / "bin" / "ros-rl", *shlex.split(line, True), cwd=folder)
    assert len(json.loads(call(python, "-m", "ros_rl", "grasps", "map.npz", "--json", cwd=folder))["grasps"]) >= 2


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_trains_evaluates_and_infers_and_says_how_to_get_the_graph(source, repository, tmp_path):
    pip, offline = [sys.executable, "-m", "pip"], ["--no-index", "--no-deps", "--no-build-isolation"]
    target = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(*pip, "wheel", *offline, repository, cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
    venv.create(prefix := tmp_path / "environment", symlinks=True)
    call(*pip, "install", *offline, "--ignore-installed", "--prefix", prefix, target, cwd=tmp_path)
    (site,) = prefix.glob("lib/*/site-packages")
    link_dependencies(next(metadata.distributions(name="ros_rl", path=[str(site)])).requires, site)
    tracked = call("git", "ls-files", "ros_rl", cwd=repository).splitlines()
    assert [name for name in tracked if not (site / name).is_file()] == []
    command = [prefix / "bin" / "python", prefix / "bin" / "ros-rl"]

    def metrics(*words):
        return json.loads(call(*command, *words, "--json", cwd=tmp_path))

    metrics("train", "--task", "stack", "--policy", "bundled", "--actions", 3, "--out", "run")
    assert metrics("report", "run")["actions"] == 3
    assert metrics("eval", "--task", "stack", "--trials", 1)["completion"] == 1

    cv2.imwrite(str(tmp_path / "depth.png"), np.rint(view_of_box()[0] * 1000).astype(np.uint16))
    np.savetxt(tmp_path / "lens.txt", [[LENS.fx, 0, LENS.cx], [0, LENS.fy, LENS.cy], [0, 0, 1]])
    np.savetxt(tmp_path / "pose.txt", CAMERA)
    files = "--depth", "depth.png", "--intrinsics", "lens.txt", "--pose", "pose.txt", "--out", "map.npz"
    metrics("heightmap", *files, "--depth-scale", 0.001, "--workspace", *WORKSPACE.bounds_m)
    action = metrics("infer", "map.npz", "--task", "clear")
    assert (action["primitive"], [action["x"], action["y"]]) == ("grasp", pytest.approx(BOX[:2], abs=0.03))

    if source == "wheel":
        run_documented_examples(prefix, tmp_path)

    for words in (["demo"], ["launch", "sim"], ["doctor"], ["operate", "enable"], ["skill", "run", "pick", "--live"]):
        done = subprocess.run([*command, *words], cwd=tmp_path, env=BARE, capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n"), "./run in a clone" in done.stderr) == (2, 1, True), done
