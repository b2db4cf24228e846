"""The teleoperation page in a real browser, and the requests that it must refuse."""

import base64
import http.client
import json
import math
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import urlsplit

import numpy as np
import pytest
from browser import TIMEOUT_S, Browser
from scenes import configured, table

from ros_rl.core.actions import Observation
from ros_rl.core.errors import CancelledError
from ros_rl.imitation.click_teleop import ClickTeleopPolicy
from ros_rl.learning.seeds import scene_seed
from ros_rl.sim.scenes import SimScene
from ros_rl.sim.world import World
from ros_rl.store.run import Run
from ros_rl.tasks import make_task

OTHER_SITE = """<iframe src="ADDRESS"></iframe><script>
const body = JSON.stringify({prompt_id: 1, button: "act", right: 0.5, up: 0.5, yaw: 0}), headers = {"X-Key": "KEY"};
window.tried = Promise.allSettled([
  fetch("ORIGIN/state", {headers}).then((response) => response.json()),
  fetch("ORIGIN/answer", {method: "POST", body, headers}),
  fetch("ORIGIN/answer", {method: "POST", body, mode: "no-cors"}),
]).then((all) => all.map((each) => each.status));
</script>"""


def test_clicks_become_a_demonstration_and_another_site_cannot_drive_the_page(tmp_path):
    world = World(settings := configured(task__name="shown"))
    SimScene(world).reset(make_task(settings).request(scene_seed("eval", 0, 0), 0))
    (cube, base), yaw_rad = world.block_positions_m[:2, :2], world.blocks[0].rotation.as_euler("zyx")[0]
    command = [sys.executable, "-m", "ros_rl", "teach", "--trials", "1", "--out", tmp_path / "run", "--json"]
    site = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    with Browser(tmp_path / "profile") as browser:
        teach = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        try:
            address, origin, key = re.search(r"((http://.*)/#(\S+))", teach.stderr.readline()).groups()
            page, says = browser.open(address), "document.getElementById('text').textContent.startsWith('{}')".format
            browser.until(page, says("Action 1: grasp"))

            # Another origin is refused even if it knows the key.
            html = OTHER_SITE.replace("ADDRESS", address).replace("ORIGIN", origin).replace("KEY", key)
            (tmp_path / "index.html").write_text(html)
            other = browser.open(f"http://127.0.0.1:{site.server_port}/")
            assert browser.until(other, "document.readyState == 'complete' && tried")[:2] == ["rejected", "rejected"]
            (frame,) = browser.call("Page.getFrameTree", other)["frameTree"]["childFrames"]
            assert frame["frame"]["url"].startswith("chrome-error:")

            browser.call("Page.bringToFront", page)
            for point_m, next_prompt in ((cube, "Action 2: place"), (base, "Action 3: grasp")):
                start = (point_m - (0.276, -0.224)) / 0.448
                end = start + 0.06 * np.array([math.cos(yaw_rad), math.sin(yaw_rad)])
                browser.drag(page, "table", start, end)
                (tmp_path / "page.png").write_bytes(
                    base64.b64decode(browser.call("Page.captureScreenshot", page)["data"])
                )
                browser.drag(page, "act")
                browser.until(page, says(next_prompt))
            browser.drag(page, "end")
            assert json.loads(teach.communicate(timeout=TIMEOUT_S)[0]) == {"trials": 1, "actions": 2}
            browser.until(page, says("Recording has ended"))
        finally:
            teach.kill()
            teach.communicate()
            site.shutdown()
            site.server_close()
    with Run(tmp_path / "run") as run:
        grasp, place = run.transitions()
    action = grasp.intent.action
    assert (action.x_m, action.y_m) == pytest.approx(cube, abs=0.002)
    assert action.yaw_rad == pytest.approx(yaw_rad, abs=0.05)
    assert place.result.after.heightmap.surface_z_m(*base) > 0.075


def test_an_answer_needs_the_key_the_host_and_the_current_prompt_id():
    ended = threading.Event()

    def check_cancelled():
        if ended.is_set():
            raise CancelledError

    with ClickTeleopPolicy(0, check_cancelled) as page, ThreadPoolExecutor(1) as pool:
        address, chosen = urlsplit(page.address), pool.submit(page.choose, Observation(table()))

        def send(path="/answer", headers=(), **changes):
            body = json.dumps({"prompt_id": 1, "button": "act", "right": 0.25, "up": 1, "yaw": 1} | changes)
            connection = http.client.HTTPConnection(address.netloc, timeout=TIMEOUT_S)
            post = path == "/answer"
            connection.request(
                "POST" if post else "GET", path, body * post, {"X-Key": address.fragment, **dict(headers)}
            )
            with connection.getresponse() as response:
                return response.status, response.read()

        try:
            while b'"grasp"' not in send("/state")[1]:
                assert not chosen.done()
            foreign_headers = {"X-Key": ""}, {"Origin": "null"}, {"Host": f"example.test:{address.port}"}
            assert {send(path, each)[0] for each in foreign_headers for path in ("/answer", "/state")} == {403}
            bad = {"right": 1.5}, {"yaw": math.nan}, {"up": "0"}, {"padding": "x" * 2000}
            assert [send(**each)[0] for each in (*bad, {"prompt_id": 0}, {"button": "go"})] == [400] * 4 + [409] * 2
            assert not chosen.done()
            assert [send()[0], send()[0]] == [200, 409]
            action = chosen.result(TIMEOUT_S)
        finally:
            ended.set()
    assert (address.hostname, action.x_m, action.y_m) == ("127.0.0.1", pytest.approx(0.388), pytest.approx(0.224))
