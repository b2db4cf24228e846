"""The bundled policies and the safety checks on arms that are known only by their URDFs."""

import json

import pytest
from scenes import act, cell_of_scene, table
from urdf_arms import MEASURED, arm_settings, urdf_of

from ros_rl.bench.hazards import run_hazard_trial, summarize_hazards
from ros_rl.core.settings_file import read_settings_file
from ros_rl.sim.contacts import ContactMonitor


@pytest.mark.parametrize("name", MEASURED)
def test_the_bundled_policy_stacks_with_no_retraining(cli, name):
    status, out, _ = cli("eval", "--urdf", urdf_of(name), "--trials", 1, "--seed", 5, "--json")
    result = json.loads(out)
    assert (status, result["completion"], result["collisions"]) == (0, 1, 0)


def test_a_large_arms_shoulder_clears_the_tote(cli):
    _, out, _ = cli("eval", "--urdf", urdf_of("ur10"), "--objects", "generated", "--tote", "--trials", 1, "--json")
    assert json.loads(out)["objects_lifted"] >= 9


@pytest.mark.parametrize("name", MEASURED)
def test_hazard_scenes_cause_no_collision(name, pytestconfig):
    count = pytestconfig.getoption("hazard_scenes")
    first = MEASURED.index(name) * count
    results = [run_hazard_trial(n, 5_000_000 + n, arm_settings(name)) for n in range(first, first + count)]
    print(name, totals := summarize_hazards(results)["details"]["all"])
    assert totals["collisions"] == 0


def test_an_arm_without_a_wrench_stops_on_an_unseen_fixture_by_its_efforts():
    changes = {key.replace(".", "__"): value for key, value in arm_settings("panda").items()}
    fixture = {"box": [0.15, 0.15, 0.045], "at": [0.5, 0], "fixed": True}
    world, cell = cell_of_scene(fixture, **changes, robot__force_from="efforts", robot__wrench_topic="")
    monitor = ContactMonitor(world)
    outcome = cell.executor.execute(act("grasp"), table((0.5, 0, 0.05), workspace=world.settings.workspace))
    assert "over the limit" in outcome.refusal
    assert 50 < monitor.peak_force_n < 150


def test_init_writes_a_cell_file_that_runs_and_replaces_none(cli, tmp_path):
    words = (
        "init",
        "--urdf",
        urdf_of("jaco"),
        "--gripper",
        "robotiq_2f140",
        "--out",
        (cell := tmp_path / "my cell.yaml"),
    )
    assert cli(*words)[0] == 0
    assert "robot.tool_length_m" not in read_settings_file(cell)  # A real arm must wait for a measured one.
    assert json.loads(cli("eval", "--cell", cell, "--trials", 1, "--json")[1])["grasp_success"] > 0.7
    text, (status, _, err) = cell.read_text(), cli(*words)
    assert (status, "replaces no file" in err, cell.read_text()) == (2, True, text)


@pytest.mark.parametrize(("cell", "name"), [("panda", "panda"), ("xarm7", "xarm7"), ("ur3e", "ur3e")])
def test_a_shipped_cell_file_works_with_another_urdf_of_that_arm(cli, pytestconfig, cell, name):
    file = pytestconfig.rootpath / "config" / f"{cell}.yaml"
    _, out, err = cli("eval", "--cell", file, "--urdf", urdf_of(name), "--trials", 1, "--seed", 5, "--json")
    assert json.loads(out or "{}").get("completion") == 1, err


def test_objects_that_do_not_fit_the_jaws_are_named_before_the_run(caplog):
    cell_of_scene(task__name="stack")
    assert not caplog.text
    cell_of_scene(task__name="stack", gripper__model="robotiq_hande")
    assert "the largest cubes (50 mm)" in caplog.text


def test_init_completes_a_table_of_which_one_edge_is_given(cli, tmp_path):
    words = "--urdf", urdf_of("jaco"), "--set", "workspace.x_min_m=0.25", "--out", tmp_path / "cell.yaml", "--json"
    found = json.loads(cli("init", *words)[1])["settings"]
    assert (found["workspace.x_min_m"], 0.4 < found["workspace.x_max_m"] < 0.7) == (0.25, True)
