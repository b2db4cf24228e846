"""The page on which a user shows a task by clicking. To the trial loop it is a policy."""

import base64
import hashlib
import hmac
import json
import math
import queue
import secrets
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from ros_rl.core.actions import Action, Observation, Primitive
from ros_rl.core.errors import DisturbedError, RosRlError
from ros_rl.perception.pictures import encode_png, top_view
from ros_rl.training.supervisor import Supervisor

_SCRIPT = (Path(__file__).parent / "click_teleop.js").read_text()
_PAGE = (Path(__file__).parent / "click_teleop.html").read_text().replace("$script", _SCRIPT)
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'; "
    f"script-src 'sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'"
)
_MAX_BYTES, _LOOK_S, _SOCKET_S = 1000, 0.2, 10.0


class ClickTeleopPolicy:
    """It listens on loopback alone. A request must bring the key in the page's address, and come from that page."""

    def __init__(self, port: int, watch: Callable[[], None] = lambda: None) -> None:
        self._watch, self._key, self._lock = watch, secrets.token_urlsafe(24), threading.Lock()
        self._state: dict[str, Any] = {"turn": 0, "asks": "", "text": "Setting up.", "news": "", "picture": ""}
        self._answers: queue.Queue[dict[str, Any]] = queue.Queue()
        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", port), self._handler())
        except (OSError, OverflowError) as error:
            raise RosRlError(f"Cannot listen on port {port}: {error}. Leave --port out, for a free one.") from None
        self._host = f"127.0.0.1:{self._server.server_port}"
        self.address = f"http://{self._host}/#{self._key}"  # a fragment is sent nowhere, and is in no referrer
        threading.Thread(target=self._server.serve_forever, args=[_LOOK_S], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """None when the user ends the demonstration."""
        heightmap, primitive = observation.heightmap, Primitive.PLACE if observation.holding else Primitive.GRASP
        workspace, picture = heightmap.workspace, base64.b64encode(encode_png(top_view(heightmap))).decode()
        text = f"Action {observation.step + 1}: {primitive.label}." + " The last one did not succeed." * bool(
            observation.failures
        )
        width_m, height_m = workspace.x_max_m - workspace.x_min_m, workspace.y_max_m - workspace.y_min_m
        answer = self._ask(primitive.label, text, picture=f"data:image/png;base64,{picture}", width_m=width_m)
        if answer["do"] == "end":
            return None
        x_m, y_m = workspace.x_min_m + answer["right"] * width_m, workspace.y_min_m + answer["up"] * height_m
        return Action(primitive, x_m, y_m, heightmap.surface_z_m(x_m, y_m), float(answer["yaw"]))

    def confirm(self, request: str) -> None:
        self._ask("confirm", request)

    def announce(self, news: object) -> None:
        with self._lock:
            self._state["news"] = str(news)

    def _ask(self, what: str, text: str, **more: object) -> dict[str, Any]:
        with self._lock:
            self._state |= {"turn": self._state["turn"] + 1, "asks": what, "text": text, **more}
        while True:
            self._watch()
            try:
                return self._answers.get(timeout=_LOOK_S)
            except queue.Empty:
                continue

    def _take(self, body: bytes) -> HTTPStatus:
        """An answer counts once, and only for the picture that it was given on."""
        try:
            answer = json.loads(body)
            turn, wanted = answer["turn"], answer["do"]
            if wanted == "act" and not (
                0 <= answer["right"] <= 1 and 0 <= answer["up"] <= 1 and abs(answer["yaw"]) <= math.tau
            ):
                return HTTPStatus.BAD_REQUEST
        except (KeyError, RecursionError, TypeError, ValueError):
            return HTTPStatus.BAD_REQUEST
        with self._lock:
            asks = self._state["asks"]
            if (
                not asks
                or turn != self._state["turn"]
                or wanted not in (["go"] if asks == "confirm" else ["act", "end"])
            ):
                return HTTPStatus.CONFLICT
            self._state |= {"asks": "", "text": "The arm is at work."}
        self._answers.put(answer)
        return HTTPStatus.OK

    def _respond(self, request: BaseHTTPRequestHandler) -> tuple[HTTPStatus, str, str]:
        headers, plain = request.headers, "text/plain"
        # The host stops a site that has pointed its own name here; the origin and the key stop any other.
        if headers["Host"] != self._host or headers.get("Origin", f"http://{self._host}") != f"http://{self._host}":
            return HTTPStatus.FORBIDDEN, plain, "Use the address that `ros-rl teach` printed."
        if (request.command, request.path) == ("GET", "/"):
            return HTTPStatus.OK, "text/html", _PAGE
        if not hmac.compare_digest(headers.get("X-Key", "").encode(), self._key.encode()):
            return HTTPStatus.FORBIDDEN, plain, "Use the whole address that `ros-rl teach` printed, with its key."
        if (request.command, request.path) == ("GET", "/state"):
            with self._lock:
                return HTTPStatus.OK, "application/json", json.dumps(self._state)
        length = headers.get("Content-Length", "")
        if request.path != "/answer" or not (length.isdecimal() and len(length) < 9 and int(length) <= _MAX_BYTES):
            return HTTPStatus.BAD_REQUEST, plain, ""
        return self._take(request.rfile.read(int(length))), plain, ""

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        respond = self._respond

        class Handler(BaseHTTPRequestHandler):
            timeout = _SOCKET_S

            def do_GET(self) -> None:
                status, kind, text = respond(self)
                self.send_response(status)
                self.send_header("Content-Type", f"{kind}; charset=utf-8")
                self.send_header("Content-Security-Policy", _POLICY)
                self.send_header("Cache-Control", "no-store")
                self.send_header("X-Content-Type-Options", "nosniff")
                self.end_headers()
                self.wfile.write(text.encode())

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, *_: Any) -> None:
                """The terminal is for the trials."""

        return Handler


class PageSupervisor(Supervisor):
    """Asks the user, in the page, to set the table or to remove a disturbance."""

    def __init__(self, page: ClickTeleopPolicy) -> None:
        self._page = page

    def handle_disturbance(self, error: DisturbedError) -> None:
        """Show the error, and block until the user confirms."""
        self._page.confirm(str(error))

    def ask_operator(self, request: str) -> bool:
        """Show the request, and block until the user confirms."""
        self._page.confirm(request)
        return True
