"""The live view, in a real browser."""

import base64
import http.client
from contextlib import closing

import cv2
import numpy as np
import pytest
from browser import Browser
from scenes import cell_of_scene

from ros_rl.sim.live_view import LiveView

HANDSHAKE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
HANDSHAKE["Sec-WebSocket-Key"] = base64.b64encode(bytes(16)).decode()


@pytest.fixture
def viewed():
    world, _ = cell_of_scene({"box": [0.12] * 3, "at": [0.55, 0.1], "color": "green"})
    with closing(LiveView(world, paces=False)) as view:
        yield world, view


def status_of(view, **headers):
    with closing(http.client.HTTPConnection(view.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("GET", "/", headers=headers)
        return connection.getresponse().status


def test_only_its_own_page_on_loopback_is_served_and_no_tunnel_opens(viewed):
    _, view = viewed
    assert view.url.startswith("http://127.0.0.1:")
    assert (status_of(view), status_of(view, **HANDSHAKE, Origin=view.url)) == (200, 101)
    assert status_of(view, **HANDSHAKE, Origin="http://other.invalid") == 403
    assert status_of(view, **HANDSHAKE, Origin="null") == 403
    assert status_of(view, **HANDSHAKE, Host="rebound.invalid:8080", Origin="http://rebound.invalid:8080") == 403
    assert type(view._server).request_share_url.__module__ == LiveView.__module__


def test_a_browser_shows_the_object_and_follows_it(viewed, tmp_path):
    world, view = viewed
    with Browser(tmp_path, webgl=True) as browser:
        tab = browser.open(view.url)
        view.await_browser(100)

        def green_column(other_than=None):
            for _ in range(100):
                world.advance(0.05)
                data = base64.b64decode(browser.call("Page.captureScreenshot", tab)["data"])
                blue, green, red = cv2.split(
                    cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR).astype(np.int16)
                )
                columns = np.nonzero((green > red + 40) & (green > blue + 40))[1]
                if len(columns) > 2000 and (other_than is None or abs(columns.mean() - other_than) > 60):
                    return columns.mean()
            raise AssertionError("The cube is not shown there.")

        first = green_column()
        world.teleport_block(0, (0.55, -0.15, 0.07))
        assert green_column(other_than=first) < first
