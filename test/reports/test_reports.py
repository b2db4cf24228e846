"""The page, in a real browser, and the exports."""

import csv
import json
import re
import signal
import struct
import subprocess
import sys
import time
from dataclasses import replace
from html import unescape

import pytest
from browser import chromium_command
from graph_tools import TIMEOUT_S
from scenes import act, configured, table, transition
from tensorboardX.proto.event_pb2 import Event

from ros_rl.cli.main import main
from ros_rl.core.actions import Outcome
from ros_rl.reports.curves import SuccessCurve
from ros_rl.store.run import Run
from ros_rl.store.run_writer import RunWriter

MARKUP = "<!--<script>alert(1)<\\script> &amp; $title"
PROBE = """<script>
const seen = [], note = () => seen.push([element("text").textContent, element("values").src.length, location.hash]);
const choose = (id, value) => { element(id).value = value; element(id).dispatchEvent(new Event("change")); note(); };
note();
choose("run", 1);
choose("trial", 0);
element("steps").children[2].click(); note();
dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" })); note();
const names = [...element("run").options].map((each) => each.text);
onload = () => document.title = JSON.stringify({ seen, names, width: element("values").naturalWidth,
  bands: [...document.querySelectorAll("polygon")].filter((each) => each.getBBox().height > 10).length });
</script>"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("runs") / name for name in ("first", MARKUP)]
    for seed, folder in enumerate(folders):
        quick = "--set", "learner.updates_per_action=1", "--seed", str(seed)
        assert main(["train", "--policy", "bundled", "--actions", "20", "--out", str(folder), *quick]) == 0
    return folders


def test_two_runs_are_compared_and_stepped_through_in_a_browser(cli, runs, tmp_path):
    chromium = chromium_command(tmp_path / "profile")
    page = tmp_path / "page.html"
    assert cli("report", *runs, "--out", page)[0] == 0
    assert not re.search(r"""(src|href)=["'](?!data:)|https?://""", page.read_text())
    assert re.search(r"What differs.*run\.seed</td><td>0</td><td>1<", page.read_text())
    page.write_text(page.read_text() + PROBE)
    command = [*chromium, "--dump-dom", f"{page.as_uri()}#trial=0&step=3"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, check=True).stdout
    probed = json.loads(unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert (probed["names"], probed["width"], probed["bands"] >= 6) == (["first", MARKUP], 1202, True)
    texts, sizes, fragments = zip(*probed["seen"], strict=True)
    assert [text.partition(":")[0] for text in (texts[0], *texts[2:])] == [
        "Action 3",
        "Action 0",
        "Action 2",
        "Action 1",
    ]
    assert (len(set(sizes)), fragments[-1]) == (5, "#run=1&trial=0&step=1")


def test_a_page_follows_a_live_run_until_ctrl_c(tmp_path):
    page, scene = tmp_path / "report.html", table((0.5, 0, 0.05))

    def await_text(text):
        deadline = time.monotonic() + TIMEOUT_S
        while not (page.exists() and text in page.read_text()):
            assert time.monotonic() < deadline
            time.sleep(0.1)

    with (
        RunWriter(configured(run__folder=str(tmp_path), run__mode="eval"), "") as run,
        subprocess.Popen(
            [sys.executable, "-m", "ros_rl", "report", tmp_path, "--follow"],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background job ignores it.
        ) as follower,
    ):
        try:
            await_text('"reload_s": 5')
            run.import_transition(transition(scene, act("grasp"), scene), run.cell)
            await_text("Action 0: a grasp")
        finally:
            follower.send_signal(signal.SIGINT)
    assert (follower.returncode, '"reload_s": 0' in page.read_text()) == (0, True)


def test_a_curve_is_a_sliding_success_rate_with_its_interval():
    points = SuccessCurve("", "", [10, 20, 30, 40], [False, False, True, True], 2).points(3)
    assert [point[:2] for point in points] == [(10, 0), (20, 0), (40, 1)]
    assert points[-1][2:] == pytest.approx((0.342, 1), abs=0.001)


def test_the_csv_has_every_action_and_no_formula(cli, tmp_path):
    step = transition(table(), act("push", 0.5, -0.1), table(), 0.1)
    with RunWriter(configured(run__folder=str(tmp_path), run__cell="=1+1"), "") as run:
        run.import_transition(
            replace(step, result=replace(step.result, outcome=Outcome(refusal='@a, "b"\nc'))), run.cell
        )
        run.record(replace(step.intent, sequence=1))
    assert cli("export", tmp_path, "--csv", tmp_path / "a.csv")[0] == 0
    with (tmp_path / "a.csv").open(newline="") as file:
        first, second = csv.DictReader(file)
    assert [first[key] for key in ("cell", "y_m", "reward", "refusal")] == ["'=1+1", "-0.1", "0.1", '\'@a, "b"\nc']
    assert (first["interrupted"], second["interrupted"], second["reward"]) == ("0", "1", "")
    assert "is part of the run" in cli("export", tmp_path, "--csv", tmp_path / "run.sqlite")[2]


def test_tensorboard_gets_the_curves_the_rewards_and_the_loss(cli, runs, tmp_path):
    assert cli("export", runs[0], "--tensorboard", tmp_path)[0] == 0
    data, scalars = next(tmp_path.glob("events.out.tfevents.*")).read_bytes(), {}
    while data:
        (size,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        for value in event.summary.value:
            scalars.setdefault(value.tag, {})[event.step] = value.simple_value
    assert {"completion", "success/grasp", "success/place"} < set(scalars)
    with Run(runs[0]) as run:
        assert list(scalars["reward"].values()) == pytest.approx(
            [each.result.score.reward for each in run.transitions(0, 99)]
        )
        assert scalars["loss"][20] == pytest.approx(run.latest_checkpoint().loss)


def test_grasp_success_is_the_same_in_the_summary_and_on_the_page(cli, tmp_path):
    scene = table((0.5, 0, 0.05))
    with RunWriter(configured(run__folder=str(tmp_path)), "") as run:
        for index in range(4):  # Each lifts a cube, but the task rewards only the first.
            step = transition(scene, act("grasp"), scene, float(index == 0), index)
            run.record_all([step.intent, replace(step.result, outcome=Outcome(grasped=True, holding=True))])
    assert cli("correct", tmp_path, 3, "failure")[0] == 0
    assert "grasp success 75%" in cli("report", tmp_path)[1]
    assert "<td>grasp success</td><td>75% " in (tmp_path / "report.html").read_text()
