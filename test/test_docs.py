import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[1], names)
    assert (names["summary"].trials, names["transition"].intent.sequence) == (1, 2)


def test_every_launch_argument_is_documented():
    arguments = re.findall(r'<arg name="(\w+)"', "".join(path.read_text() for path in ROOT.glob("launch/*")))
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("graph.md", "bags.md"))
    assert arguments
    assert [name for name in arguments if f"`{name}`" not in pages] == []
