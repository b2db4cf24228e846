"""A real Chromium, driven over its debugging pipe."""

import itertools
import json
import os
import shutil
import subprocess
import time

import pytest

PATIENCE_S = 120


def chromium_command(profile):
    if not (browser := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("there is no Chromium on the PATH")
    quiet = "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"
    local = "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", f"--user-data-dir={profile}"
    return [browser, "--headless", *quiet, *local] + ["--no-sandbox"] * (os.geteuid() == 0)  # or root cannot start it


class Browser:
    def __init__(self, profile):
        command = [*chromium_command(profile), "--remote-debugging-pipe", "--window-size=900,1000"]
        # The pipe is descriptors 3 and 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._numbers, self._unread = itertools.count(), b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.communicate()

    def call(self, method, tab=None, **params):
        message = {"id": next(self._numbers), "method": method, "params": params} | ({"sessionId": tab} if tab else {})
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                more = self._process.stdout.read1()
                assert more, "the browser has ended"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            if (answer := json.loads(text)).get("id") == message["id"]:
                return answer.get("result", {})

    def open(self, address):
        target = self.call("Target.createTarget", url=address)["targetId"]
        return self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]

    def until(self, tab, script):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            answer = self.call("Runtime.evaluate", tab, expression=script, returnByValue=True, awaitPromise=True)
            if value := answer.get("result", {}).get("value"):
                return value
            assert time.monotonic() < deadline, f"waited in vain for {script}"
            time.sleep(0.05)

    def drag(self, tab, element, start=(0.5, 0.5), end=None):
        """With the mouse. Points are shares of the element, from its lower left."""
        box = self.until(tab, f"document.getElementById('{element}').getBoundingClientRect().toJSON()")
        end = start if end is None else end
        for kind, (right, up) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            at = {"x": box["left"] + right * box["width"], "y": box["bottom"] - up * box["height"]}
            self.call("Input.dispatchMouseEvent", tab, type=kind, button="left", clickCount=1, **at)
