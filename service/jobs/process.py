"""A server's handle on one warm child process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from ..errors import JobCrashed
from ..settings import Settings
from .messages import ProgressReport

# A fit that has not reached a checkpoint this soon after being canceled is killed.
GRACE_SECONDS = 0.35


class JobProcess:
    def __init__(self, settings: Settings) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "regressd.service.jobs.child", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the server to act on, and the new group holds whatever a fit starts in turn.
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self.send(settings)

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    def send(self, message: object) -> None:
        with suppress(OSError):  # The next `receive` reports a child that has died.
            self._connection.send(message)

    def receive(self, timeout: float) -> Any:
        """The child's next message, None if there is none in time, or `JobCrashed` if it has died."""
        try:
            return self._connection.recv() if self._connection.poll(max(timeout, 0)) else None
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):  # Its own exit status says more than that of a kill.
                self._child.wait(GRACE_SECONDS)
            self.close()
            return crashed(self._child.returncode)

    def interrupt(self) -> Any:
        """Stop the fit in hand. If the process stops by itself, it stays warm, and this gives its last message."""
        self.send(None)
        deadline = time.monotonic() + GRACE_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            if not isinstance(outcome := self.receive(left), ProgressReport | None):
                return outcome
        self.close()
        return None

    def close(self) -> None:
        if self.is_alive:
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._connection.close()


def crashed(exit_status: int) -> JobCrashed:
    if exit_status == -signal.SIGKILL:
        return JobCrashed(
            "The job's process was killed (SIGKILL), most likely for lack of memory. Give the server more, "
            "or lower REGRESSD_MAX_MEMORY_BYTES to have such a fit refused with its size."
        )
    cause = f"signal {-exit_status} ({signal.strsignal(-exit_status)})" if exit_status < 0 else f"status {exit_status}"
    return JobCrashed(f"The job's process ended with {cause}. The server's log may say more.")
