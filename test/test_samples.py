"""Files written by each released format version must go on opening, whole. Never regenerate a sample."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ros_rl.affordance.grid import Grid
from ros_rl.affordance.networks import restored
from ros_rl.affordance.policy import valuer_of
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file
from ros_rl.store.heightmap_file import read_heightmap
from ros_rl.store.run import Run
from ros_rl.tasks import make_task


@pytest.fixture
def version_1(tmp_path):
    return shutil.copytree(Path(__file__).parent / "samples" / "v1", tmp_path / "v1")


def test_version_1_opens(version_1):
    assert Settings().updated(read_settings_file(version_1 / "settings.yaml")).learner.discount == 0.25
    heightmap = read_heightmap(version_1 / "heightmap.npz")
    assert heightmap.top_m == pytest.approx(0.0465, abs=1e-3)
    with Run(version_1 / "run") as run:
        transitions = run.transitions()
        assert [trial.ending for trial in run.trials()] == ["stalled", "stalled"]
        grid = Grid(heightmap, make_task(Settings()))
        values = valuer_of(restored(run.latest_checkpoint(), Settings()))(grid, grid.masks)
    assert [each.result.score.reward for each in transitions] == [0, 0, 0.25, 0.5]
    np.testing.assert_array_equal(transitions[0].intent.before.heightmap.height_m, heightmap.height_m)
    assert values[1, 11, 20, 21] == pytest.approx(0.11672, abs=1e-4)


def test_version_1_resumes(version_1, cli):
    options = "--config", version_1 / "settings.yaml", "--seed", 3, "--out", version_1 / "run"
    assert cli("train", *options, "--actions", 5)[0] == 0
    with Run(version_1 / "run") as run:
        assert run.latest_checkpoint().number == 5
