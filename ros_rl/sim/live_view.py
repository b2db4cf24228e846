"""A live 3D view of the simulation in a browser on this machine, served by viser."""

import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import mujoco
import numpy as np

from ros_rl.core.errors import RosRlError
from ros_rl.sim.world import World

_HOST = "127.0.0.1"
_FIRST_PORT = 8080  # If it is taken, viser tries the next ones.
_FRAME_S = 1 / 30
_MAX_LAG_S = 0.25  # The simulation does not hurry to make up for a longer pause, such as one for learning.
_PATH_STRIDE = 10
_SPEEDS = {"real time": 1.0, "four times as fast": 4.0, "as fast as possible": float("inf")}


class LiveView:
    """Shows a world's bodies, its keep-out boxes and the planned path. Nothing in the page can move the arm.

    Attributes:
        url: The page's address.
    """

    def __init__(self, world: World, paces: bool) -> None:
        """Start serving. If it `paces`, the simulation is slowed to the page's speed while a browser shows it."""
        self._world = world
        self._server = _start_server()
        self.url = f"http://{_HOST}:{self._server.get_port()}"
        self._server.gui.configure_theme(show_share_button=False, show_logo=False)
        self._speed = self._server.gui.add_dropdown("Speed", list(_SPEEDS)) if paces else None
        self._clock = self._server.gui.add_text("Simulated time", "0 s", disabled=True)
        centre_m = np.array([*world.settings.workspace.centre_m, world.settings.workspace.z_min_m])
        self._server.initial_camera.position = centre_m + np.array([0.75, 0.45, 0.65])
        self._server.initial_camera.look_at = centre_m + np.array([-0.1, -0.05, 0.15])
        self._model: Any = None
        self._root: Any = None
        self._bodies: dict[int, Any] = {}
        self._path_rad: Any = None
        self._drawn_at = self._due_at = 0.0
        self._time_s = world.time_s
        self._server.on_client_connect(lambda _: setattr(self, "_drawn_at", 0.0))
        world.after_advance.append(self._update)
        self._draw()

    def await_browser(self, timeout_s: float) -> None:
        """Block until a browser shows the page, or the time is over."""
        deadline = time.monotonic() + timeout_s
        while not self._server.get_clients() and time.monotonic() < deadline:
            time.sleep(_FRAME_S)

    def close(self) -> None:
        """Stop serving."""
        self._world.after_advance.remove(self._update)
        with redirect_stdout(io.StringIO()):
            self._server.stop()

    def _update(self) -> None:
        passed_s, self._time_s, now = self._world.time_s - self._time_s, self._world.time_s, time.monotonic()
        if not self._server.get_clients():
            return
        if now > self._drawn_at + _FRAME_S:
            self._drawn_at = now
            self._draw()
        if self._speed:
            self._due_at = max(self._due_at, now - _MAX_LAG_S) + passed_s / _SPEEDS[self._speed.value]
            time.sleep(max(self._due_at - time.monotonic(), 0))

    def _draw(self) -> None:
        world, scene = self._world, self._server.scene
        with self._server.atomic():
            if world.model is not self._model:
                self._load(world.model)
            for body, frame in self._bodies.items():
                frame.position, frame.wxyz = world.data.xpos[body].copy(), world.data.xquat[body].copy()
            if world.planned_rad is not self._path_rad and len(world.planned_rad) > _PATH_STRIDE:
                self._path_rad, arm = world.planned_rad, world.kinematics
                tips_m = (arm.link_poses(self._path_rad[::_PATH_STRIDE])[:, -1] @ arm.flange_from_tool)[:, :3, 3]
                scene.add_line_segments("/path", np.stack([tips_m[:-1], tips_m[1:]], axis=1), (30, 140, 255))
            self._clock.value = f"{world.time_s:.0f} s"

    def _load(self, model: mujoco.MjModel) -> None:
        scene, self._model = self._server.scene, model
        if self._root:
            self._root.remove()
        self._root = scene.add_frame("/cell", show_axes=False)
        self._bodies = {body: scene.add_frame(f"/cell/{body}", show_axes=False) for body in range(model.nbody)}
        for index in np.flatnonzero(model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE).tolist():
            geom, mesh = model.geom(index), _mesh_of(model, index)
            is_keep_out = geom.name.startswith("keep-out")
            scene.add_mesh_simple(
                f"/cell/{geom.bodyid[0]}/{index}",
                mesh.vertices,
                mesh.faces,
                color=(230, 50, 50) if is_keep_out else tuple((255 * geom.rgba[:3]).astype(int).tolist()),
                opacity=0.3 if is_keep_out else None,
                flat_shading=geom.type[0] not in (mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CAPSULE),
                position=geom.pos.copy(),
                wxyz=geom.quat.copy(),
            )


def _mesh_of(model: mujoco.MjModel, index: int) -> Any:
    import trimesh

    kinds, (kind,), size_m = mujoco.mjtGeom, model.geom(index).type, model.geom_size[index]
    if kind == kinds.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[index])
        vertices_m = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        return trimesh.Trimesh(vertices_m, model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]], process=False)
    if kind == kinds.mjGEOM_CAPSULE:
        return trimesh.creation.capsule(2 * size_m[1], size_m[0], [16, 16])
    if kind == kinds.mjGEOM_CYLINDER:
        return trimesh.creation.cylinder(size_m[0], 2 * size_m[1])
    return trimesh.creation.icosphere(2, size_m[0]) if kind == kinds.mjGEOM_SPHERE else trimesh.creation.box(2 * size_m)


def _start_server() -> Any:
    """Start viser on loopback. It has no option to check a request's origin, so that is added to its web server."""
    try:
        import viser
        from websockets.asyncio import server as web
    except ImportError:
        raise RosRlError("The live view needs viser. Install it, or ros_rl's extra 'view'.") from None

    class PrivateServer(viser.ViserServer):
        def request_share_url(self, verbose: bool = True) -> None:
            """Never open viser's public tunnel, whatever a page asks."""

    serve = web.serve

    def serve_own_pages(*arguments: Any, process_request: Any, **options: Any) -> Any:
        return serve(*arguments, process_request=partial(_unless_foreign, process_request), **options)

    with patch.object(web, "serve", serve_own_pages), redirect_stdout(io.StringIO()):
        return PrivateServer(_HOST, _FIRST_PORT, label="ros_rl", verbose=False)


def _unless_foreign(respond: Callable[[Any, Any], Any], connection: Any, request: Any) -> Any:
    """Refuse a request from another site's page, or under another name, as DNS rebinding makes it."""
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    is_local = len(hosts) == 1 and hosts[0].rpartition(":")[0] in (_HOST, "localhost")
    if not (is_local and origins in ([], [f"http://{hosts[0]}"])):
        return connection.respond(HTTPStatus.FORBIDDEN, "This view serves only its own page.\n")
    if response := respond(connection, request):
        response.headers["X-Frame-Options"] = "DENY"
    return response
