"""Memory for a body of known size."""

import ctypes
import mmap
import sys
from io import BytesIO

_HUGE_PAGE = 2**21


def buffer_for(size: int) -> BytesIO:
    """Zeros that take no memory until they are overwritten, so a size that is only announced costs nothing.

    Most of the time to receive a large body goes to page faults. Huge pages, which numpy also asks for, avoid them.
    """
    zeros = bytes(size)
    if sys.platform == "linux" and size >= 2 * _HUGE_PAGE:
        address = ctypes.cast(ctypes.c_char_p(zeros), ctypes.c_void_p).value or 0
        skipped = -address % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped), mmap.MADV_HUGEPAGE
        )
    return BytesIO(zeros)
