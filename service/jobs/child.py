"""The program of a job's process. It reads its server's messages from the descriptor that it is given.

The server sends its settings, then one request at a time; None cancels the latest request.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from solver.run import Run


def main(server: Connection) -> None:
    with suppress(OSError):  # When memory runs out, Linux should kill this process and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    settings = server.recv()
    requests: SimpleQueue[tuple[Any, Run]] = SimpleQueue()

    def listen() -> None:
        run = Run()
        try:
            while True:
                if (request := server.recv()) is None:
                    run.canceled = True
                else:
                    requests.put((request, run := Run(settings.limits)))
                del request
        finally:  # The connection closes however the server ends.
            os.killpg(os.getpid(), signal.SIGKILL)

    # Listening starts before the slow imports, so that even then this process cannot outlive its server.
    threading.Thread(target=listen, daemon=True).start()
    from service.jobs.performer import Performer

    performer = Performer(settings, server.send)
    server.send("ready")
    while True:
        server.send(performer.perform(*requests.get()))


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
