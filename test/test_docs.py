import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name} {at}")
    for page in PAGES
    for at, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_broken(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return not target.exists() or (anchor and anchor not in anchors(target))


@pytest.mark.parametrize("code", EXAMPLES)
def test_a_python_example_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    if "summary" in names:
        assert (names["summary"].trials, names["transition"].intent.sequence) == (1, 2)


def test_the_generated_pages_are_current():
    pages = runpy.run_path(ROOT / "docs" / "generate.py")["pages"]()
    assert [page.name for page, text in pages.items() if page.read_text() != text] == [], "run: ./run docs"


def test_every_launch_argument_is_documented():
    arguments = re.findall(r'<arg name="(\w+)"', "".join(path.read_text() for path in ROOT.glob("launch/*")))
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("graph.md", "bags.md"))
    assert arguments
    assert [name for name in arguments if f"`{name}`" not in pages] == []


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(link, page) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page))]
    sources = [*ROOT.glob("ros_rl/**/*.py"), *ROOT.glob("launch/*"), *ROOT.glob("config/*")]
    links += [
        (link, ROOT / "README.md") for path in sources for link in re.findall(r"docs/\w+\.md[#\w-]*", path.read_text())
    ]
    assert len(links) > 100
    assert [(page.name, link) for link, page in links if is_broken(link, page)] == []


def test_every_source_file_that_the_architecture_names_exists():
    text = "".join(prose(ROOT / "docs" / name) for name in ("architecture.md", "learning.md", "contributing.md"))
    names = re.findall(r"`([a-z_/]+/[a-z_]+\.py)`", text)
    assert len(names) > 20
    assert [name for name in names if not (ROOT / "ros_rl" / name).exists() and not (ROOT / name).exists()] == []
