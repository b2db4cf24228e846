"""Point-and-click teleoperation in a web page, for recording demonstrations."""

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
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'; "
    f"script-src 'sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'"
)
_MAX_BODY_BYTES = 1000
_POLL_INTERVAL_S = 0.2
_SOCKET_TIMEOUT_S = 10.0


class ClickTeleopPolicy:
    """A policy whose actions are a user's clicks on a web page. Use it as a context manager, which stops the server.

    The server listens on loopback only. A request must carry the random key from the page's address, and come from
    that page.

    Args:
        port: The TCP port on 127.0.0.1, or 0 for a free one.
        check_cancelled: Called regularly while waiting for the user. It may raise, to end the wait.

    Attributes:
        address: The URL for the user to open, including the key.
    """

    def __init__(self, port: int, check_cancelled: Callable[[], None] = lambda: None) -> None:
        self._check_cancelled = check_cancelled
        self._key = secrets.token_urlsafe(24)
        self._lock = threading.Lock()
        # What the page polls. The prompt is "grasp", "place" or "confirm", or empty while no answer is awaited.
        self._state: dict[str, Any] = {
            "prompt_id": 0,
            "prompt": "",
            "text": "Setting up.",
            "message": "",
            "picture": "",
        }
        self._answers: queue.Queue[dict[str, Any]] = queue.Queue()
        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", port), self._handler_class())
        except (OSError, OverflowError) as error:
            raise RosRlError(f"Cannot listen on port {port}: {error}. Leave --port out, to get a free one.") from None
        self._host = f"127.0.0.1:{self._server.server_port}"
        self.address = f"http://{self._host}/#{self._key}"  # Browsers send no fragment, even in a referrer.
        threading.Thread(target=self._server.serve_forever, args=[_POLL_INTERVAL_S], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def choose(self, observation: Observation, explore: bool = False) -> Action | None:
        """Show the heightmap, and wait for a grasp or a place. Return None if the user ends the demonstration."""
        heightmap, primitive = observation.heightmap, Primitive.PLACE if observation.holding else Primitive.GRASP
        workspace, picture = heightmap.workspace, base64.b64encode(encode_png(top_view(heightmap))).decode()
        text = f"Action {observation.step + 1}: {primitive.label}."
        if observation.failures:
            text += " The last one did not succeed."
        width_m, height_m = workspace.x_max_m - workspace.x_min_m, workspace.y_max_m - workspace.y_min_m
        answer = self._ask(primitive.label, text, picture=f"data:image/png;base64,{picture}", width_m=width_m)
        if answer["button"] == "end":
            return None
        x_m, y_m = workspace.x_min_m + answer["right"] * width_m, workspace.y_min_m + answer["up"] * height_m
        return Action(primitive, x_m, y_m, heightmap.surface_z_m(x_m, y_m), float(answer["yaw"]))

    def confirm(self, request: str) -> None:
        """Show a request, and wait until the user presses Continue."""
        self._ask("confirm", request)

    def announce(self, message: object) -> None:
        """Show a message below the picture, without waiting."""
        with self._lock:
            self._state["message"] = str(message)

    def _ask(self, prompt: str, text: str, **extra_state: object) -> dict[str, Any]:
        with self._lock:
            self._state |= {"prompt_id": self._state["prompt_id"] + 1, "prompt": prompt, "text": text, **extra_state}
        while True:
            self._check_cancelled()
            try:
                return self._answers.get(timeout=_POLL_INTERVAL_S)
            except queue.Empty:
                continue

    def _accept_answer(self, body: bytes) -> HTTPStatus:
        """Queue a valid answer. It counts once, and only for the prompt and picture that it was given on."""
        try:
            answer = json.loads(body)
            prompt_id, button = answer["prompt_id"], answer["button"]
            if button == "act" and not (
                0 <= answer["right"] <= 1 and 0 <= answer["up"] <= 1 and abs(answer["yaw"]) <= math.tau
            ):
                return HTTPStatus.BAD_REQUEST
        except (KeyError, RecursionError, TypeError, ValueError):
            return HTTPStatus.BAD_REQUEST
        with self._lock:
            prompt = self._state["prompt"]
            enabled_buttons = ["go"] if prompt == "confirm" else ["act", "end"]
            if not prompt or prompt_id != self._state["prompt_id"] or button not in enabled_buttons:
                return HTTPStatus.CONFLICT
            self._state |= {"prompt": "", "text": "The arm is moving."}
        self._answers.put(answer)
        return HTTPStatus.OK

    def _respond(self, request: BaseHTTPRequestHandler) -> tuple[HTTPStatus, str, str]:
        """Return the status, content type and body of the response."""
        headers, plain = request.headers, "text/plain"
        # The Host check stops DNS rebinding. The Origin check and the key stop other cross-site requests.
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
        if request.path != "/answer" or not (length.isdecimal() and len(length) < 9 and int(length) <= _MAX_BODY_BYTES):
            return HTTPStatus.BAD_REQUEST, plain, ""
        return self._accept_answer(request.rfile.read(int(length))), plain, ""

    def _handler_class(self) -> type[BaseHTTPRequestHandler]:
        respond = self._respond

        class Handler(BaseHTTPRequestHandler):
            timeout = _SOCKET_TIMEOUT_S

            def do_GET(self) -> None:
                status, content_type, text = respond(self)
                self.send_response(status)
                self.send_header("Content-Type", f"{content_type}; charset=utf-8")
                self.send_header("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
                self.send_header("Cache-Control", "no-store")
                self.send_header("X-Content-Type-Options", "nosniff")
                self.end_headers()
                self.wfile.write(text.encode())

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, *_: Any) -> None:
                """Log nothing, since the terminal shows the trials."""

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
