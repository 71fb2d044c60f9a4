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
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from service.formats.errors import ReadLimits
from service.formats.scratch import Scratch
from service.formats.upload import Upload
from solver.run import checkpoint

_SCRIPT = Path(__file__).with_name("unpack.py")
_WORKING_MEMORY = 2**28  # For the interpreter and the reader themselves.
_MOST_IDLE_MEMORY = _WORKING_MEMORY // 2
_POLL_MILLISECONDS = 10
_LAST_FREE_BYTES = 2**20  # With less, a failure is the disk's fault and not the file's.


class _Child:
    """Answers each line of JSON with another. It ends at its first failure, or when this process does."""

    def __init__(self) -> None:
        self._process = psutil.Popen(
            [sys.executable, "-P", str(_SCRIPT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self._replies = select.poll()
        self._replies.register(self._process.stdout, select.POLLIN)

    def ask(self, request: list[str], target: Path, limits: ReadLimits) -> bytes:
        """The reply, which is empty if the child has died."""
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        while True:
            has_ended = self._replies.poll(_POLL_MILLISECONDS)
            checkpoint()
            limits.check_unpacked(target.stat().st_size)
            if has_ended:
                return bytes(self._process.stdout.readline())
            limits.check_unpacked(self.memory() - _WORKING_MEMORY)

    def memory(self) -> int:
        with suppress(psutil.NoSuchProcess):
            memory = self._process.memory_info()
            return int(memory.rss - getattr(memory, "shared", 0))
        return 0

    def is_alive(self) -> bool:
        return not self._replies.poll(0)

    def stop(self) -> None:
        with suppress(BrokenPipeError, psutil.NoSuchProcess), self._process:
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


def unpack(upload: Upload, scratch: Scratch, converter: str, description: str, *options: str) -> tuple[Path, Any]:
    """Run one of the converters of `unpack.py`, and give the file that it wrote and what it returned."""
    source = upload.content.absolute() if isinstance(upload.content, Path) else scratch.hold(upload.content)
    target, child, reply = scratch.hold(), _take_child(), b""
    try:
        reply = child.ask([converter, str(source), str(target), *options], target, upload.limits)
    finally:
        if reply and child.memory() < _MOST_IDLE_MEMORY:
            _idle.append(child)
        else:
            child.stop()
    if not reply and shutil.disk_usage(target).free < _LAST_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if not reply:
        raise upload.unreadable(f"It starts like {description}, but is damaged, cut short or encrypted. Save it again.")
    return target, json.loads(reply)
