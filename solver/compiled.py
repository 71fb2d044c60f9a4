"""How kernels are compiled: cached on disk, without the GIL, and ready before the first request."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from solver.kernel_cache import use_read_only_installs

F = TypeVar("F", bound=Callable[..., Any])

use_read_only_installs()


def kernel(signature: str | None = None, *, reorder: bool = False) -> Callable[[F], F]:
    """Compile a function of plain arrays with numba.

    A kernel that Python calls states its `signature`. It is then compiled (or loaded from the cache)
    on import and never again, so no request can meet an array layout that needs compiling. Kernels
    called only by other kernels state none. `reorder` lets sums be reassociated, and so vectorised.

    In a signature, `V` and `M` are read-only contiguous vectors and row-major matrices, which also
    accept writable ones; `S` is a read-only vector of any stride. The rest is numba's own notation.
    Pass a column-major matrix as its transpose: numba takes one with a single column for row-major.
    """
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": fastmath}
    if signature is None:
        return cast(Callable[[F], F], numba.njit(**options))
    types = numba.types
    notation = vars(types) | {
        "V": types.Array(types.float64, 1, "C", readonly=True),
        "S": types.Array(types.float64, 1, "A", readonly=True),
        "M": types.Array(types.float64, 2, "C", readonly=True),
    }
    return cast(Callable[[F], F], numba.njit(eval(signature, notation), **options))
