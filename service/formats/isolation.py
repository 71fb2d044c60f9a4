"""Unpacks binary files in a child process.

A few damaged or crafted bytes can make a native reader abort, or claim all the memory there is, and
no header can be trusted to say so beforehand. A child can be watched, stopped and survived.
"""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

from service.formats.scratch import Scratch
from service.formats.upload import Upload
from solver.run import checkpoint

_SCRIPT = Path(__file__).with_name("unpack.py")
_WORKING_MEMORY = 2**28  # For the interpreter and the reader themselves.
_POLL_SECONDS = 0.01
_LAST_FREE_BYTES = 2**20  # With less, a failure is the disk's fault and not the file's.


def unpack(upload: Upload, scratch: Scratch, converter: str, description: str, *options: str) -> tuple[Path, Any]:
    """Run one of the converters of `unpack.py`, and give the file that it wrote and what it returned."""
    source = upload.content if isinstance(upload.content, Path) else scratch.hold(upload.content)
    target, reply = scratch.hold(b""), scratch.new_path()
    command = [sys.executable, "-P", str(_SCRIPT), json.dumps([converter, str(source), str(target), *options])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with (
        reply.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, env=environment) as child,
    ):
        try:
            _watch(child, target, upload)
        finally:
            child.kill()
    if child.returncode != 0 and shutil.disk_usage(target).free < _LAST_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if child.returncode != 0:
        raise upload.unreadable(f"It starts like {description}, but is damaged, cut short or encrypted. Save it again.")
    return target, json.loads(reply.read_bytes())


def _watch(child: "subprocess.Popen[bytes]", target: Path, upload: Upload) -> None:
    process = psutil.Process(child.pid)
    while child.returncode is None:
        checkpoint()
        try:
            memory = process.memory_info()
            upload.limits.check_unpacked(memory.rss - getattr(memory, "shared", 0) - _WORKING_MEMORY)
            child.wait(_POLL_SECONDS)
        except (subprocess.TimeoutExpired, psutil.NoSuchProcess):
            child.poll()
        upload.limits.check_unpacked(target.stat().st_size)
