"""A headless Chromium, driven by the DevTools protocol over a pipe."""

import itertools
import json
import os
import shutil
import subprocess
import time

import pytest

TIMEOUT_S = 120


def chromium_command(profile):
    if not (browser := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("there is no Chromium on the PATH")
    quiet = "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"
    local = "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", f"--user-data-dir={profile}"
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium does not start as root without it.
    return [browser, "--headless", *quiet, *local, *as_root]


class Browser:
    def __init__(self, profile, webgl=False):
        command = [*chromium_command(profile), "--remote-debugging-pipe", "--window-size=900,1000"]
        command += ["--enable-unsafe-swiftshader"] * webgl  # WebGL on the CPU
        # The pipe is descriptors 3 and 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._message_ids = itertools.count()
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.communicate()

    def call(self, method, tab=None, **params):
        message = {"id": next(self._message_ids), "method": method, "params": params}
        if tab:
            message["sessionId"] = tab
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                more = self._process.stdout.read1()
                assert more, "the browser has ended"
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            if (response := json.loads(text)).get("id") == message["id"]:
                return response.get("result", {})

    def open(self, address):
        target = self.call("Target.createTarget", url=address)["targetId"]
        return self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]

    def until(self, tab, script):
        """Evaluate a script in a tab until its value is truthy, and return that value."""
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            response = self.call("Runtime.evaluate", tab, expression=script, returnByValue=True, awaitPromise=True)
            if value := response.get("result", {}).get("value"):
                return value
            assert time.monotonic() < deadline, f"timed out waiting for {script}"
            time.sleep(0.05)

    def drag(self, tab, element, start=(0.5, 0.5), end=None):
        """Drag the mouse over an element. Points are fractions of its size, from its lower left corner."""
        box = self.until(tab, f"document.getElementById('{element}').getBoundingClientRect().toJSON()")
        end = start if end is None else end
        for event_type, (right, up) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            position = {"x": box["left"] + right * box["width"], "y": box["bottom"] - up * box["height"]}
            self.call("Input.dispatchMouseEvent", tab, type=event_type, button="left", clickCount=1, **position)
