"""The backend whose workers are processes on this machine."""

import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from ros_rl import __version__
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.training.parallel.calls import ONE_THREAD, WorkerLostError, run_in_worker

_STDERR_FD = 2


class ProcessBackend:
    """Starts each worker on first use, as a new interpreter: a fork would inherit threads, CUDA and locks."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        self._processes = set[_Process]()
        self._lock = threading.Lock()
        self._closed = False

    def call(self, work: Callable[[], Any], timeout_s: float) -> Any:
        """Run the work in an idle or new process and return its result, or raise WorkerLostError."""
        with self._lock:
            if self._closed:
                raise CancelledError
            process = _Process() if self._idle.empty() else self._idle.get()
            self._processes.add(process)
        began_s, deadline = time.monotonic(), threading.Timer(timeout_s, process.kill)  # It ends a blocked send too.
        deadline.start()
        try:
            process.connection.send(work)
            result = process.connection.recv()
        except (EOFError, OSError):
            status = process.kill()
            process.connection.close()
            if self._closed:
                raise CancelledError from None
            if time.monotonic() - began_s >= timeout_s:
                raise WorkerLostError(f"no result within {timeout_s:g} s") from None
            raise WorkerLostError(f"signal {-status}" if status < 0 else f"exit status {status}") from None
        finally:
            deadline.cancel()
        self._idle.put(process)
        return result

    def close(self) -> None:
        """Kill all the workers."""
        with self._lock:
            self._closed = True
        for process in self._processes:
            process.kill()


class _Process:
    def __init__(self) -> None:
        environment = ONE_THREAD | os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        try:
            self.connection, child_end = Pipe()
            with child_end:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(child_end.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=_STDERR_FD,  # What a user's task prints must not corrupt the output of --json.
                    pass_fds=[child_end.fileno()],
                    env=environment,
                    start_new_session=True,  # Ctrl-C reaches only the parent, which then ends its workers.
                )
        except OSError as error:
            raise RosRlError(f"Cannot start a worker: {error.strerror}. Ask for fewer --workers.") from None

    def kill(self) -> int:
        self._process.kill()
        if self._process.stdin:
            self._process.stdin.close()
        return self._process.wait()


def _serve(connection: Connection) -> None:
    def exit_with_parent() -> None:
        os.read(0, 1)  # Nothing is ever written, so this returns when the parent ends, even by SIGKILL.
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(run_in_worker(connection.recv(), __version__))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
