"""The few operations that every format must have, and all other functions written in them.

A tree holds the solver's own nodes, and shares its parts, so it is walked by identity and never compared or hashed.
Its calls are `Lookup`, `cases(test, value, ...)` whose tests are comparisons, a `+` of any length, and the functions
that have no entry in `_DEFINITIONS`. NaN stands for a missing value, and is the result where no case holds.
`finite` turns infinity into NaN, and `over` is a division whose divisor cannot be 0.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import and_, attrgetter, or_
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from ..base.run import checkpoint
from ..expression.functions import FUNCTIONS, LAST_DAY
from ..expression.graph import parsed_rule
from ..expression.nodes import BRACKETS, Call, Name, Node, Number, is_call

Key: TypeAlias = tuple[str | float, ...]

ZERO, ONE, NAN = Number(0.0), Number(1.0), Number(math.nan)
GAP = ""  # The label of missing text.
ERFC_CENTRE, ERFC_DEGREE = 3.75, 22  # These give erfc to about 14 digits.


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Call):
    """The value whose entry in `labels` the keys equal, or else `other`. A key is a number or a column of text."""

    labels: Sequence[Key]

    @property
    def keys(self) -> tuple[Node, ...]:
        return self.arguments[: len(self.labels[0])]

    @property
    def values(self) -> tuple[Node, ...]:
        return self.arguments[len(self.labels[0]) : -1]

    @property
    def other(self) -> Node:
        return self.arguments[-1]


def lookup(keys: Sequence[Node], table: Mapping[Key, Node], other: Node = NAN) -> Node:
    return Lookup("lookup", (*keys, *table.values(), other), labels=list(table)) if table else other


def cases(tests: Iterable[tuple[str, Node, Node]], values: Iterable[Node]) -> Node:
    """The value of the first test that holds. A test is a comparison's sign and its operands."""
    pairs = zip(tests, values, strict=True)
    return Call("cases", tuple(part for (sign, a, b), value in pairs for part in (Call(sign, (a, b)), value)))


def total(parts: Sequence[Node]) -> Node:
    return Call("+", tuple(parts)) if len(parts) > 1 else parts[0] if parts else ZERO


def polynomial(x: Node, coefficients: Iterable[float]) -> Node:
    """By Horner's rule. The constant comes first among the `coefficients`."""
    numbers: list[Node] = [Number(float(value)) for value in coefficients]
    return reduce(lambda higher, lower: call("+", call("*", higher, x), lower), reversed(numbers))


def is_nan(node: Node) -> bool:
    return isinstance(node, Number) and math.isnan(node.value)


def parts_of(root: Node, needs: Callable[[Call], Sequence[Node]] = attrgetter("arguments")) -> Iterator[Node]:
    """Each node once, after those that it `needs`."""
    seen, pending = set[int](), [(root, False)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif id(node) not in seen:
            checkpoint()
            seen.add(id(node))
            pending.append((node, True))
            pending += [(part, False) for part in reversed(needs(node))] if isinstance(node, Call) else []


def indispensable(root: Node) -> frozenset[Name]:
    """Columns in which a gap is sure to make the tree NaN."""
    found: dict[int, frozenset[Name]] = {}
    for node in parts_of(root):
        parts = [found[id(argument)] for argument in node.arguments] if isinstance(node, Call) else []
        if isinstance(node, Lookup):
            branches = [found[id(value)] for value in (*node.values, node.other) if not is_nan(value)]
            at_gap = node.values[node.labels.index((GAP,))] if (GAP,) in node.labels else node.other
            parts = [*parts[: len(node.keys) * is_nan(at_gap)], reduce(and_, branches or [frozenset()])]
        elif is_call(node, "cases"):
            parts = [reduce(and_, map(or_, parts[::2], parts[1::2]))]
        elif isinstance(node, Call) and node.function in ("is_missing", "^"):  # NaN^0 and 1^NaN are 1.
            parts = []
        found[id(node)] = frozenset([node] if isinstance(node, Name) else ()).union(*parts)
    return found[id(root)]


def call(function: str, *arguments: Node) -> Node:
    """Constants are worked out here, as a database may fail on one even in a case that it never takes."""
    constants = [argument.value for argument in arguments if isinstance(argument, Number)]
    if function in FUNCTIONS and len(constants) == len(arguments):
        with np.errstate(all="ignore"):
            return Number(float(FUNCTIONS[function].apply(*constants)))
    if function == "/" and isinstance(arguments[1], Number) and arguments[1].value:
        function = "over"
    if function == "erfc":
        return _erfc(*arguments)
    if function == "mod" and isinstance(arguments[1], Number) and float(np.float32(constants[0])) != constants[0]:
        function = "long_mod"
    if function not in _DEFINITIONS:
        return Call(function, arguments)
    return rule(_DEFINITIONS[function], **dict(zip("abc", arguments, strict=False)))


def rule(text: str, /, **bound: Node | float) -> Node:
    """The tree of a fixed text, such as `rule("a - b", a=..., b=...)`. Steps such as `t = a*a;` may come first."""
    known: dict[str, Node | float] = {"inf": math.inf, "nan": math.nan, **bound}

    def built(node: Node, is_test: bool = False) -> Node:
        if isinstance(node, Name):
            return value if isinstance(value := known[node.name], Node) else Number(float(value))
        if isinstance(node, Number):
            return node
        if is_test:
            return Call(node.function, tuple(map(built, node.arguments)))
        has_tests = node.function == "cases"
        return call(node.function, *(built(part, has_tests and k % 2 == 0) for k, part in enumerate(node.arguments)))

    *steps, result = text.split("; ")
    for name, _, step in (step.partition(" = ") for step in steps):
        known[name] = built(parsed_rule(step))
    return built(parsed_rule(result))


@cache
def _erfc_coefficients() -> list[float]:
    def smooth(u: Any) -> Any:
        z = ERFC_CENTRE * (1 + u) / (1 - u)
        return (1 + 2 * z) * special.erfcx(z)

    return list(np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(smooth, ERFC_DEGREE)))


def _erfc(size: Node) -> Node:
    """Of a `size` that is not negative. Shepherd and Laframboise (1981), "Chebyshev approximation of
    (1 + 2x) exp(x²) erfc x in 0 ≤ x < ∞".
    """
    series = polynomial(rule("1 - over(2*k, z + k)", z=size, k=ERFC_CENTRE), _erfc_coefficients())
    return rule("over(series*exp(-z^2), 1 + 2*z)", series=series, z=size)


def _whole(unit: int) -> str:
    """The date a, in whole units of this many milliseconds since 1970."""
    return f"cases(abs(a) <= {LAST_DAY}, floor((a*86400000 + 0.5)/{unit}))"


# Years start in March here. Neri and Schneider (2023), "Euclidean affine functions and their application to calendar
# algorithms".
_CALENDAR = (
    f"n = 4*{_whole(86_400_000)} + 2877875; k = 4*floor(mod(n, 146097)/4) + 3; "
    "m = floor((5*floor(mod(k, 1461)/4) + 2)/153); "
)
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_NEAR_ZERO = "abs(a) < 1e-4"  # There, three terms of a series keep the digits that the plain formula would lose.
_DEFINITIONS = {
    **{sign: f"cases(a {sign} b, 1, a {opposite} b, 0)" for sign, opposite in _OPPOSITES.items()},
    **dict.fromkeys(("I", BRACKETS), "a"),
    **dict.fromkeys(("|", "||"), "cases(a != 0, 1, b != 0, 1, a == b, 0)"),
    "&": "cases(a == 0, 0, b == 0, 0, abs(a) + abs(b) > 0, 1)",
    "where": "cases(a != 0, b, a == 0, c)",
    "min": "cases(a <= b, a, a > b, b)",
    "max": "cases(a >= b, a, a < b, b)",
    "sign": "cases(a > 0, 1, a < 0, -1, a == 0, 0)",
    "ceil": "-floor(-a)",
    "round": "r = floor(a); cases(a - r < 0.5, r, a - r > 0.5, r + 1, a >= r, r + mod(r, 2))",
    "mod": "a - b*floor(a/b)",
    # Dekker's split of b makes both products exact.
    "long_mod": "t = b*134217729; h = t - (t - b); q = floor(a/b); r = (a - q*h) - q*(b - h); r + b*(r*sign(b) < 0)",
    "log2": "log(a)/log(2)",
    "log10": "log(a)/log(10)",
    "log1p": f"cases({_NEAR_ZERO}, ((a/3 - 0.5)*a + 1)*a, a >= -1, log(1 + a))",
    "expm1": f"cases({_NEAR_ZERO}, ((a/6 + 0.5)*a + 1)*a, a != 0, exp(a) - 1)",
    "logit": "log(a/(1 - a))",
    "tan": "sin(a)/cos(a)",
    "asin": "atan(a/sqrt((1 - a)*(1 + a)))",
    "acos": "2*atan(sqrt((1 - a)/(1 + a)))",
    "sinh": "(expm1(a) - expm1(-a))/2",
    "cosh": "(exp(a) + exp(-a))/2",
    "tanh": "t = expm1(-2*abs(a)); -sign(a)*over(t, 2 + t)",
    "erf": f"cases({_NEAR_ZERO}, 2/sqrt(pi)*a*(1 - a^2/3), a != 0, sign(a)*(1 - erfc(abs(a))))",
    "ndtr": "t = erfc(abs(a)/sqrt(2))/2; cases(a < 0, t, a >= 0, 1 - t)",
    "log_cosh": "cases(abs(a) < 1, log1p(2*sinh(a/2)^2), a != 0, abs(a) + log((1 + exp(-2*abs(a)))/2))",
    "log_add_exp": "max(a, b) + log1p(exp(-abs(a - b)))",
    "hour": f"mod({_whole(3_600_000)}, 24)",
    "weekday": f"mod({_whole(86_400_000)} + 3, 7) + 1",
    "month": _CALENDAR + "mod(m + 2, 12) + 1",
    "quarter": "floor((month(a) + 2)/3)",
    "year": _CALENDAR + "100*floor(n/146097) + floor(k/1461) + floor(m/10)",
}
