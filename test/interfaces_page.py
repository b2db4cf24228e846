"""Prints docs/interfaces.md, from the files in msg/, srv/ and action/. It needs nothing but Python."""

import itertools
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
KINDS = {
    "msg": ("Messages", ["field"]),
    "srv": ("Services", ["request", "response"]),
    "action": ("Actions", ["goal", "result", "feedback"]),
}
INTRODUCTION = """\
# Interfaces

This page is made from the files in `msg/`, `srv/` and `action/`. [The graph](graph.md#interfaces) says which node
offers each, and under what name. `T[<=1]` is an optional field: a list that is empty or has one item.
"""


def interfaces_page():
    lines = [INTRODUCTION]
    for kind, (title, parts) in KINDS.items():
        lines.append(f"## {title}\n")
        for path in sorted(ROOT.glob(f"{kind}/*.{kind}")):
            text = path.read_text().splitlines()
            about = [line.lstrip("# ") for line in itertools.takewhile(lambda line: line.startswith("#"), text)]
            lines += [f"### {path.stem}\n", " ".join([f"`ros_rl/{kind}/{path.stem}`.", *about]) + "\n"]
            sections = re.split(r"^---$", "\n".join(text[len(about) :]), flags=re.MULTILINE)
            for part, section in zip(parts, sections, strict=True):
                if rows := [_row(line) for line in section.splitlines() if line.strip()]:
                    lines += [f"| {part} | type | meaning |", "|---|---|---|", *rows, ""]
    return "\n".join(lines)


def _row(line):
    definition, _, comment = line.partition("#")
    kind, name, *default = definition.split() or ["", ""]
    base = kind.partition("[")[0]
    shown = f"[`{kind}`](#{base.lower()})" if (ROOT / "msg" / f"{base}.msg").exists() else kind and f"`{kind}`"
    notes = ["a constant"] * ("=" in name) + [comment.strip()] + [f"{value} by default" for value in default]
    return f"| {name and f'`{name}`'} | {shown} | {'; '.join(filter(None, notes))} |"


if __name__ == "__main__":
    print(interfaces_page(), end="")
