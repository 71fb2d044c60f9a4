"""Unpacks binary files in a child process.

A few damaged or crafted bytes can make a native reader abort, or claim all the memory there is, and
no header can be trusted to say so beforehand. A child can be watched, stopped and survived.
"""

import json
import os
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


def unpack(upload: Upload, scratch: Scratch, converter: str, description: str, *options: str) -> tuple[Path, Any]:
    """Run one of the converters of `unpack.py`, and give the file that it wrote and what it returned."""
    source, target = upload.content, scratch.new_path()
    if not isinstance(source, Path):
        source = scratch.new_path()
        source.write_bytes(upload.content)  # type: ignore[arg-type]
    target.touch()
    request = json.dumps([converter, str(source), str(target), *options]).encode()
    with scratch.new_path().open("w+b") as exchange, scratch.new_path().open("w+b") as reply:
        exchange.write(request)
        exchange.seek(0)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "RUST_BACKTRACE": "0",
        }
        command = [sys.executable, "-P", str(_SCRIPT)]
        with subprocess.Popen(
            command, stdin=exchange, stdout=reply, stderr=subprocess.DEVNULL, env=environment
        ) as child:
            try:
                _watch(child, target, upload)
            finally:
                child.kill()
        if child.returncode != 0:
            raise upload.unreadable(
                f"It starts like {description}, but is damaged, cut short or encrypted. Save it again."
            )
        reply.seek(0)
        return target, json.load(reply)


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
