"""The value of an expression."""

from collections.abc import Callable
from typing import Any

import numpy as np

from solver.expression.functions import FUNCTIONS
from solver.expression.nodes import Name, Node, Number


def evaluate(node: Node, value_of: Callable[[Name], Any]) -> Any:
    """A number, or an array where the names stand for arrays. Undefined results are NaN or infinite."""
    if isinstance(node, Name):
        return value_of(node)
    with np.errstate(all="ignore"):
        return _value(node, value_of)


def _value(node: Node, value_of: Callable[[Name], Any]) -> Any:
    if isinstance(node, Number):
        return float(node.value)
    if isinstance(node, Name):
        return value_of(node)
    return FUNCTIONS[node.function].apply(*(_value(argument, value_of) for argument in node.arguments))
