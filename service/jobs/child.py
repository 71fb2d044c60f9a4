"""The program of a job's process. It reads its server's messages from the descriptor that it is given.

The server sends its settings, then one `Claim` at a time; None cancels the latest request.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from regressd.solver.base.run import Run

from ..startup import hasten

if TYPE_CHECKING:
    from .messages import Tracker

_REPORT_SECONDS = 0.1


class Child:
    """The main thread fits. Another listens to the server, and tells it the progress of the fit in hand."""

    def __init__(self, server: Connection) -> None:
        self._server, self._settings = server, server.recv()
        self._requests: SimpleQueue[tuple[Any, Run]] = SimpleQueue()
        self._tracker: Tracker | None = None
        self._sending = threading.Lock()

    def serve(self) -> None:
        # Listening starts before the slow imports, so that even then this process cannot outlive its server.
        threading.Thread(target=self._listen, daemon=True).start()
        from .messages import Tracker
        from .performer import Performer

        performer = Performer(self._settings)
        self._conclude("ready")
        while True:
            request, run = self._requests.get()
            run.on_progress = self._tracker = Tracker()
            self._conclude(performer.perform(request, run))

    def _conclude(self, outcome: object) -> None:
        with self._sending:  # No report may follow, or it would pass for one of the next job.
            self._tracker = None
            self._server.send(outcome)

    def _listen(self) -> None:
        run = Run()
        try:
            while True:
                if not self._server.poll(_REPORT_SECONDS):
                    self._report()
                elif (request := self._server.recv()) is None:
                    run.canceled = True
                else:
                    self._requests.put((request, run := Run(self._settings.limits)))
        finally:  # The connection closes however the server ends.
            os.killpg(os.getpid(), signal.SIGKILL)

    def _report(self) -> None:
        with self._sending:
            if self._tracker is not None:
                self._server.send(self._tracker.progress)


if __name__ == "__main__":
    hasten()
    with suppress(OSError):  # When memory runs out, Linux should kill this process and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(EOFError):  # The server has gone before it sent its settings.
        Child(Connection(int(sys.argv[1]))).serve()
