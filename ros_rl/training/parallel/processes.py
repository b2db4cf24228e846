"""Workers that are processes of this machine."""

import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from ros_rl import __version__
from ros_rl.core.errors import CancelledError, RosRlError
from ros_rl.training.parallel.calls import ONE_THREAD, LostError, answer

_STDERR = 2


class Processes:
    """Each begins when it is first needed, as a new interpreter: a fork would inherit threads, CUDA and locks."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        self._all, self._turn, self._closed = set[_Process](), threading.Lock(), False

    def call(self, work: Callable[[], Any]) -> Any:
        with self._turn:
            if self._closed:
                raise CancelledError
            self._all.add(process := _Process() if self._idle.empty() else self._idle.get())
        try:
            process.line.send(work)
            reply = process.line.recv()
        except (EOFError, OSError):
            status = process.end()
            process.line.close()
            if self._closed:
                raise CancelledError from None
            raise LostError(f"signal {-status}" if status < 0 else f"exit status {status}") from None
        self._idle.put(process)
        return reply

    def close(self) -> None:
        with self._turn:
            self._closed = True
        for process in self._all:
            process.end()


class _Process:
    def __init__(self) -> None:
        environment = ONE_THREAD | os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        try:
            self.line, theirs = Pipe()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=_STDERR,  # what a user's task prints must not spoil --json
                    pass_fds=[theirs.fileno()],
                    env=environment,
                    start_new_session=True,  # Ctrl-C is for the command alone, which then ends its workers
                )
        except OSError as error:
            raise RosRlError(f"Cannot start a worker: {error.strerror}. Ask for fewer --workers.") from None

    def end(self) -> int:
        self._process.kill()
        if self._process.stdin:
            self._process.stdin.close()
        return self._process.wait()


def _serve(line: Connection) -> None:
    def end_with_the_command() -> None:
        os.read(0, 1)  # nothing is ever written: it returns when the command has ended, even by SIGKILL
        os._exit(0)

    threading.Thread(target=end_with_the_command, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            line.send(answer(line.recv(), __version__))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
