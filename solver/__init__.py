"""Regression on numpy arrays, mappings of columns and data frames. It keeps no state and does no I/O.

>>> import solver
>>> solver.fit({"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}, "y ~ x").estimates
{'(Intercept)': 1.0, 'x': 2.0}

The names below load on first use, so that importing `solver.errors` alone stays quick.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from solver.analysis.describe import describe as describe
    from solver.analysis.surface import surface as surface
    from solver.document import load_model as load_model
    from solver.errors import RegressdError as RegressdError
    from solver.fitting import fit as fit
    from solver.minimum.minimize import minimize as minimize
    from solver.model import Model as Model
    from solver.result import FitResult as FitResult
    from solver.spec import FitSpec as FitSpec

_HOMES = {
    "describe": "analysis.describe",
    "surface": "analysis.surface",
    "minimize": "minimum.minimize",
    "load_model": "document",
    "RegressdError": "errors",
    "fit": "fitting",
    "Model": "model",
    "FitResult": "result",
    "FitSpec": "spec",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'solver' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"solver.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "warm_up"]


def warm_up() -> None:
    """Load every module and kernel now, so that no later call waits for one."""
    from solver.compiled import load_kernels

    for module in pkgutil.walk_packages(__path__, "solver."):
        importlib.import_module(module.name)
    load_kernels()
    __getattr__("fit")({"x": [1, 2, 3], "y": [1, 3, 4]}, predict=True)
