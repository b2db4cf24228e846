"""Work that kills the worker which runs it, as the kernel does when memory runs out."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from ros_rl.core.errors import RosRlError


def die_once(token):
    """Kill this process if the token file exists, and delete the file so that a retry succeeds."""
    with suppress(FileNotFoundError):
        Path(token).unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def __getattr__(name):
    """Provide the task `worker_faults:Clear` lazily, so that the functions above need no NumPy."""
    if name != "Clear":
        raise AttributeError(name)
    from ros_rl.tasks.clear import Clear

    class CrashingClear(Clear):
        """Kills its worker during trial 1 if the file $CRASH_TOKEN exists, and raises an error for the seed 13."""

        def __init__(self, settings):
            super().__init__(settings)
            self.run_seed = settings.run.seed

        def request(self, seed, trial):
            if self.run_seed == 13:
                raise RosRlError("Unlucky.")
            self.trial = trial
            return super().request(seed, trial)

        def score(self, *arguments):
            if self.trial == 1:
                die_once(os.environ["CRASH_TOKEN"])
            return super().score(*arguments)

    return CrashingClear
