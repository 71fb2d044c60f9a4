"""The one table of functions and operators."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from solver.errors import FormulaSyntax, UnknownFunction, shorten, suggestion
from solver.expression.nodes import Call, Node, walk


@dataclass(frozen=True)
class Function:
    """`arity` None means two or more arguments."""

    apply: Callable[..., Any]
    arity: int | None = 1


def _comparison(compare: Callable[..., Any]) -> Function:
    # An undefined operand stays undefined, where numpy would answer false.
    return Function(lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b)), 2)


FUNCTIONS: dict[str, Function] = {
    "+": Function(np.add, 2),
    "-": Function(np.subtract, 2),
    "*": Function(np.multiply, 2),
    "/": Function(np.divide, 2),
    "^": Function(np.power, 2),
    "negate": Function(np.negative),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "I": Function(lambda x: x),
    "exp": Function(np.exp),
    "log": Function(np.log),
    "log2": Function(np.log2),
    "log10": Function(np.log10),
    "log1p": Function(np.log1p),
    "expm1": Function(np.expm1),
    "sqrt": Function(np.sqrt),
    "abs": Function(np.abs),
    "sign": Function(np.sign),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "tan": Function(np.tan),
    "asin": Function(np.arcsin),
    "acos": Function(np.arccos),
    "atan": Function(np.arctan),
    "sinh": Function(np.sinh),
    "cosh": Function(np.cosh),
    "tanh": Function(np.tanh),
    "erf": Function(special.erf),
    "sigmoid": Function(special.expit),
    "min": Function(lambda *values: reduce(np.minimum, values), None),
    "max": Function(lambda *values: reduce(np.maximum, values), None),
    "where": Function(lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test != 0, a, b)), 3),
}


def check_functions(node: Node, field: str, also: Collection[str] = ()) -> None:
    """Refuse unknown functions and wrong argument counts. `also` names one-argument extras."""
    for call in walk(node):
        if not isinstance(call, Call):
            continue
        name, count = call.function, len(call.arguments)
        if name in also and count == 1:
            continue
        if name in (":", "."):
            raise FormulaSyntax(
                f"{name!r} belongs between the terms of a formula, not inside {shorten(str(node))}. "
                "Use * to multiply, or parentheses to show where the term ends.",
                field=field,
            )
        if name not in FUNCTIONS and name not in also:
            hint = suggestion(name, [*filter(str.isidentifier, FUNCTIONS), *also], "functions")
            raise UnknownFunction(f"There is no function {shorten(name)!r} here. {hint}", field=field)
        arity = FUNCTIONS[name].arity if name in FUNCTIONS else 1
        if count < 2 if arity is None else count != arity:
            wanted = {None: "two or more arguments", 1: "one argument"}.get(arity, f"{arity} arguments")
            raise FormulaSyntax(f"{name} takes {wanted}, but {shorten(str(call))} has {count}.", field=field)
