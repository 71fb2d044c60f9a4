"""R's names for functions and their arguments, as the calls that they stand for. Each keeps its written spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..base.errors import listing
from .nodes import Call, Level, Node, Number, is_call, is_column, names_in

_SYNONYMS = {
    **dict.fromkeys(("factor", "as.factor", "as.character", "relevel"), "C"),
    **dict.fromkeys(("ifelse", "if_else"), "where"),
    **dict.fromkeys(("plogis", "expit"), "sigmoid"),
    **dict.fromkeys(("as.numeric", "as.double"), "I"),
    "pmax": "max",
    "pmin": "min",
    "is.na": "is_missing",
    "ns": "spline",
    "ceiling": "ceil",
    "qlogis": "logit",
}
# The arguments that may be named, in order. A slash parts two names for one.
_ARGUMENTS = {
    "C": "x ref",
    "where": "test/condition yes/true no/false",
    "spline": "x df",
    "s": "x k",
    "poly": "x degree",
    "legendre": "x degree",
    "chebyshev": "x degree",
    "fourier": "x harmonics/K period",
    "log": "x base",
    "round": "x digits",
    "lag": "x k/n",
    "diff": "x k/lag",
    "fill": "x value",
    "pool": "x min",
    "Surv": "time time2 event",
}
# R's options that are accepted at the one value that says what is done here.
_SETTLED = {"poly": {"raw": "TRUE"}, "s": {"bs": "cr"}, "scale": {"center": "TRUE", "scale": "TRUE"}}
_TAKES_LABELS = ("C", "fill", "c")


class Misspelt(Exception):
    """The reason, which the parser gives with the position."""


def call_of(function: str, arguments: Sequence[tuple[str | None, Node]]) -> Node:
    """Each of the `arguments` comes with its name, if it has one."""
    ours = _SYNONYMS.get(function, function)
    named = {name: node for name, node in arguments if name is not None}
    given = [node for name, node in arguments if name is None]
    if len(named) + len(given) < len(arguments):
        raise Misspelt("an argument is named twice")
    if ours == "scale" and _word(named.get("scale")) == "FALSE":
        ours, named = "center", {name: node for name, node in named.items() if name != "scale"}
    call = _lowered(function, ours, _in_order(ours, given, named) if named else given)
    if call.function == function and call.arguments == tuple(node for _, node in arguments) and not named:
        return call
    written = ", ".join(str(node) if name is None else f"{name} = {node}" for name, node in arguments)
    return replace(call, spelling=f"{function}({written})")


def _word(node: Node | None) -> str:
    word = node.label if isinstance(node, Level) else str(node)
    return {"T": "TRUE", "true": "TRUE", "F": "FALSE", "false": "FALSE"}.get(word, word)


def _in_order(function: str, given: Sequence[Node], named: Mapping[str, Node]) -> list[Node]:
    """As in R, the named arguments take their places and the others fill what is left."""
    places = [names.split("/") for names in _ARGUMENTS.get(function, "x").split()]
    slots: dict[int, Node] = {}
    for name, node in named.items():
        if (settled := _SETTLED.get(function, {}).get(name)) is not None:
            if _word(node) != settled:
                raise Misspelt(f"{name} can only be {settled} here")
        elif (place := next((k for k, names in enumerate(places) if name in names), -1)) < 0 or place in slots:
            known = listing(names[0] for names in places)
            raise Misspelt(f"it takes no argument {name!r}, only {known}. Write == to compare")
        else:
            slots[place] = node
    free = (place for place in range(len(named) + len(given)) if place not in slots)
    slots |= dict(zip(list(free), given, strict=False))
    if max(slots, default=-1) >= len(slots) and function != "Surv":  # Only its middle argument may be left out.
        raise Misspelt(f"its arguments are {listing(names[0] for names in places)}")
    return [slots[place] for place in sorted(slots)]


def _lowered(written: str, function: str, arguments: Sequence[Node]) -> Call:
    labels = [place for place, node in enumerate(arguments) if isinstance(node, Level)]
    if labels and (function not in _TAKES_LABELS or (function != "c" and labels != [1])):
        advice = "give numbers, inside C() for a category" if function == "where" else "put backticks around a name"
        raise Misspelt(f"it takes no quoted text there, so {advice}")
    match function, arguments:
        case "C", [x, baseline, *_] if written != "C" and (written != "relevel" or not isinstance(baseline, Level)):
            raise Misspelt(f'choose the baseline by its label in quotes, as in relevel({x}, ref = "b")')
        case "C", [Call("C", (x,)), *baseline]:
            return Call("C", (x, *baseline))
        case "log", [x, base]:
            return Call("I", (Call("/", (Call("log", (x,)), Call("log", (base,)))),))
        case "round", [x, digits]:
            unit = Call("^", (Number(10), digits))
            return Call("I", (Call("/", (Call("round", (Call("*", (x, unit)),)), unit)),))
    return Call(function, tuple(arguments))


def among(x: Node, values: Node) -> Node:
    """R's `x %in% values`, which are a list such as c("a", "b") or a range such as 1:3."""
    members = values.arguments if is_call(values, "c") else (values,)
    if not members or any(map(names_in, members)):
        raise Misspelt('it takes a list of values, as in g %in% c("a", "b"). To nest terms, write a + a:b')
    tests = tuple(_is(x, member) for member in members)
    return Call("max" if len(tests) > 1 else "I", tests, spelling=f"{Call('%in%', (x, values))}")


def _is(x: Node, member: Node) -> Node:
    if isinstance(member, Level):
        if not is_column(x):
            raise Misspelt("quoted text is compared with one column")
        return replace(x, label=member.label)
    if is_call(member, ":"):
        steps = Call("==", (Call("mod", (Call("-", (x, member.arguments[0])), Number(1))), Number(0)))
        ends = Call(">=", (x, Call("min", member.arguments))), Call("<=", (x, Call("max", member.arguments)))
        return Call("min", (steps, *ends))
    return Call("==", (x, member))


def counted_outcomes(response: Node) -> tuple[Node, Node] | None:
    """The share of successes and the number of trials, if the response is R's cbind(successes, failures)."""
    if not (is_call(response, "cbind") and len(response.arguments) == 2):
        return None
    trials = Call("+", response.arguments)
    return Call("I", (Call("/", (response.arguments[0], trials)),), spelling=str(response)), trials
