"""Unpacks binary files in a child process.

A few damaged or crafted bytes can make a native reader abort, or claim all the memory there is, and
no header can be trusted to say so beforehand. A child can be watched, stopped and survived.
Starting one takes far longer than reading most files, so a child that did well is kept for the next.
"""

import atexit
import errno
import json
import os
import select
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from numpy.typing import NDArray

from regressd.solver.base.run import checkpoint

from .errors import ReadLimits
from .upload import Scratch, Upload

_SCRIPT = Path(__file__).with_name("unpack.py")
_WORKING_MEMORY = 2**28  # For the interpreter and the reader themselves.
_MOST_IDLE_MEMORY = _WORKING_MEMORY * 7 // 8  # Arrow's allocator keeps what a large file took, for the next.
_POLL_MILLISECONDS = 10
_LAST_FREE_BYTES = 2**20  # With less, a failure is the disk's fault and not the file's.


class Answer(NamedTuple):
    """What a converter returned."""

    facts: Any
    content: NDArray[np.uint8]


class _Child:
    """Answers one request after another. It ends at its first failure, or when this process does."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()  # Unlike a pipe, it lets both ends copy at once.
        with theirs:
            self._process = psutil.Popen(
                [sys.executable, "-P", str(_SCRIPT)],
                stdin=theirs,
                stdout=theirs,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
        self._replies, self._arrivals = self._socket.makefile("rb"), select.poll()
        self._arrivals.register(self._socket, select.POLLIN)

    def ask(self, request: list[Any], content: bytes, target: Path | None, limits: ReadLimits) -> Answer:
        """Raises `ConnectionError` if the child has died."""
        self._socket.sendall(json.dumps([len(content), *request]).encode() + b"\n")
        self._socket.sendall(content)
        while not self._arrivals.poll(_POLL_MILLISECONDS):
            checkpoint()
            limits.check_unpacked(max(self.memory() - _WORKING_MEMORY, target.stat().st_size if target else 0))
        if (line := self._replies.readline()).endswith(b"\n"):
            size, facts = json.loads(line)
            limits.check_unpacked(target.stat().st_size if target else size)
            if self._replies.readinto((received := np.empty(size, np.uint8)).data) == size:
                return Answer(facts, received)
        raise ConnectionError

    def memory(self) -> int:
        with suppress(psutil.NoSuchProcess):
            memory = self._process.memory_info()
            return int(memory.rss - getattr(memory, "shared", 0))
        return 0

    def is_alive(self) -> bool:
        return not self._arrivals.poll(0)

    def stop(self) -> None:
        with suppress(psutil.NoSuchProcess), self._process, self._socket, self._replies:
            self._process.kill()


_idle: list[_Child] = []  # At most as many as files were ever read at once.
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _idle.pop().stop()


def _take_child() -> _Child:
    with suppress(IndexError):
        while not (child := _idle.pop()).is_alive():
            child.stop()
        return child
    return _Child()


def unpack(
    upload: Upload, description: str, request: list[Any], content: bytes = b"", target: Path | None = None
) -> Answer:
    """Run a converter of `unpack.py`, whose name and arguments are `request`. It may write to `target`."""
    child, answer = _take_child(), None
    try:
        with suppress(ConnectionError):
            answer = child.ask(request, content, target, upload.limits)
    finally:
        if answer and child.memory() < _MOST_IDLE_MEMORY:
            _idle.append(child)
        else:
            child.stop()
    if answer:
        return answer
    if target and shutil.disk_usage(target).free < _LAST_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    raise upload.unreadable(f"It starts like {description}, but is damaged, cut short or encrypted. Save it again.")


def unpack_to_file(upload: Upload, description: str, converter: str, scratch: Scratch, option: Any) -> tuple[Path, Any]:
    """For a converter from one file to another: the file that it wrote, and its facts."""
    source = upload.content.absolute() if isinstance(upload.content, Path) else scratch.hold(upload.content)
    target = scratch.hold()
    return target, unpack(upload, description, [converter, str(source), str(target), option], target=target).facts
