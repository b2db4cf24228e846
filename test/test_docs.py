import re
from pathlib import Path

import pytest
from interfaces_page import interfaces_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name} {at}")
    for page in PAGES
    for at, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_a_python_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    if "summary" in names:
        assert (names["summary"].trials, names["transition"].intent.sequence) == (1, 2)


def test_the_page_of_interfaces_is_current():
    page = (ROOT / "docs" / "interfaces.md").read_text()
    assert page == interfaces_page(), "run: python3 test/interfaces_page.py > docs/interfaces.md"


def test_every_launch_argument_is_documented():
    arguments = re.findall(r'<arg name="(\w+)"', "".join(path.read_text() for path in ROOT.glob("launch/*")))
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("graph.md", "bags.md"))
    assert arguments
    assert [name for name in arguments if f"`{name}`" not in pages] == []
