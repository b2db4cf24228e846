"""The import structure of the training package."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import ros_rl


def imported_modules(path):
    """Yield every name that may be a module, including from imports inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_modules_import_each_other_even_lazily():
    package = Path(ros_rl.__file__).parent
    paths = [path for folder in ("training", "envs", "learning") for path in (package / folder).rglob("*.py")]
    graph = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): set(
            imported_modules(path)
        )
        for path in paths
    }
    assert "ros_rl.training.parallel.worker" in graph["ros_rl.training.parallel.trials"]
    graphlib.TopologicalSorter(graph).prepare()  # Raises CycleError, which names the cycle.


def test_the_parent_of_evaluation_workers_does_not_import_pytorch():
    code = "import sys, ros_rl.training.parallel.trials; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
