import runpy
from pathlib import Path

import pytest


def test_a_set_up_step_is_skipped_once_whole_and_repeated_if_interrupted_or_outdated(tmp_path):
    step = runpy.run_path(str(Path(__file__).parents[1] / "run"))["step"]
    step.__globals__["VENV"], done = tmp_path, []

    def interrupted():
        raise KeyboardInterrupt

    for inputs in ("old", "old", "new"):
        step("packages", inputs, "", lambda inputs=inputs: done.append(inputs))
    assert done == ["old", "new"]
    with pytest.raises(KeyboardInterrupt):
        step("packages", "newer", "", interrupted)
    step("packages", "new", "", lambda: done.append("again"))
    assert done[-1] == "again"
