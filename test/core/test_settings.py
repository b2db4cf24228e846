from pathlib import Path

import pytest
from scenes import configured

from ros_rl.core.errors import RosRlError
from ros_rl.core.settings import Settings
from ros_rl.core.settings_file import read_settings_file


def from_text(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "réglages 1.yaml"
    path.write_bytes(text.encode(encoding))
    return Settings().updated(read_settings_file(path))


@pytest.mark.parametrize(("written", "meant"), [("1", 1.0), ("1e-4", 0.0001), (".019", 0.019), ("'0.5'", 0.5)])
def test_numbers_are_read_however_yaml_spells_them(tmp_path, written, meant):
    value = from_text(tmp_path, f"task:\n  push_reward: {written}\n").task.push_reward
    assert value == meant
    assert isinstance(value, float)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows_editors_are_read(tmp_path, encoding):
    assert from_text(tmp_path, "# café\r\nrun:\r\n  seed: 7\r\n", encoding).run.seed == 7


def test_text_that_looks_like_something_else_stays_text(tmp_path):
    settings = from_text(tmp_path, "run:\n  cell: no\n  folder: 007\n")
    assert (settings.run.cell, settings.run.folder) == ("no", "007")


def test_the_reference_page_is_current(cli):
    page = Path(__file__).parents[2] / "docs" / "settings.md"
    assert page.read_text() == cli("settings")[1], "run: ./run settings > docs/settings.md"


def test_the_simulation_file_describes_the_default_cell():
    settings = Settings().updated(read_settings_file(Path(__file__).parents[2] / "config" / "sim.yaml"))
    assert settings == configured(camera__latency_s=0, safety__slow_goals=0, safety__resume_s=0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learner:\n  discuont: 0.5", "Did you mean 'learner.discount'"),
        ("task:\n  name: stak", "Did you mean 'stack'"),
        ("workspace:\n  x_min_m: 276\n  x_max_m: 724", "metres, not millimetres"),
        ("workspace:\n  x_min_m: 0.8", "min is not below its max"),
        ("workspace:\n  x_max_m: 9", "each side must have"),
        ("run:\n  seed: 1.5", "whole number"),
        ("run:\n  seed: [1, 2]", "whole number"),
        ("learner:\n  discount: nan", "must be a number"),
        ("run:\n  autostart: maybe", "true or false"),
        ("run:\n  seed: 1\n  seed: 2", "twice"),
        ("version: 2", "Upgrade"),
        ("run: [", "not valid YAML"),
        ("just words", "no sections"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_settings_are_refused_with_a_remedy(tmp_path, text, message):
    with pytest.raises(RosRlError, match=message):
        from_text(tmp_path, text)


def test_the_upstream_settings_are_valid_for_the_nodes():
    changes = read_settings_file(Path(__file__).parents[2] / "config" / "upstream.yaml")
    assert Settings().updated(changes).network.name == "densenet"
