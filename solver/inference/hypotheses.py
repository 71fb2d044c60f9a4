"""Tests and derived values that a caller writes in terms of the coefficients' names."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.errors import InvalidRequest, Notice, listing, shorten, suggestion
from ..base.run import require_memory, require_within
from ..expression.evaluate import evaluate
from ..expression.functions import check_functions
from ..expression.graph import Graph
from ..expression.nodes import Call, Name, Node, Number, names_in, walk
from ..expression.parser import parse_expression
from ..model.joint import Arranged
from ..model.model import Model
from ..model.tables import Estimate, JointTest
from .delta import Delta, Functions

DEPENDENT = 1e-10  # What remains of a constraint that the earlier ones imply, beside its own size.
_QUOTED = r"`(?:[^`]|``)*`"
_FACTOR = r"(?<![\w.])[\w.]+(?:\([^()]*\))?(?:\[[^\]]*\])?"


def derived_values(delta: Delta, derived: Mapping[str, str]) -> list[Estimate]:
    """As `car::deltaMethod`. Under the bootstrap, each is worked out anew for every resample."""
    fit, draws = delta.fit, delta.fit.model.uncertainty and delta.fit.model.uncertainty.draws
    nodes = [_parsed(_quoted(delta, text), text, "derived") for text in derived.values()]
    values, gradients = _linearised(delta, nodes, "derived")
    if undefined := [name for name, value in zip(derived, values, strict=True) if not np.isfinite(value)]:
        delta.warnings.append(
            Notice("not_estimable", f"At the estimates, {listing(undefined)} is not a finite number.")
        )
    deviations = None
    if isinstance(draws, np.ndarray):
        resampled = fit.estimates[:, None] + fit.model.form.reported(draws)
        found = [evaluate(node, lambda name: resampled[_place(delta, name, "derived")]) for node in nodes]
        deviations = np.array(found) - values[:, None]
    return delta.estimates(
        Functions(list(derived), np.where(np.isfinite(values), values, np.nan), gradients), deviations
    )


def hypothesis_test(delta: Delta, text: str) -> JointTest:
    """As `car::linearHypothesis`. Equations are separated by commas, and a lone expression is set equal to 0."""
    nodes = []
    for equation in _split(_quoted(delta, text), ","):
        sides = [_parsed(side, text, "tests", constant=True) for side in _split(equation, "==?")]
        nodes += [
            node for pair in pairwise(sides if sides[1:] else [*sides, Number(0)]) for node in _equated(delta, *pair)
        ]
    if not all(map(names_in, nodes)):
        raise InvalidRequest(f"Each equation in {shorten(text)!r} must name a term, as x = 0 does.", field="tests")
    values, gradients = _linearised(delta, nodes, "tests")
    kept = _independent(text, values, gradients) if np.isfinite(gradients).all() else np.arange(len(values))
    return delta.test(text, values[kept], gradients[kept])


def _equated(delta: Delta, left: Node, right: Node) -> list[Node]:
    """A term of several coefficients, such as a category, stands for each of them."""
    model = delta.fit.model
    if isinstance(left, Name) and left.name not in model.form.names and left.name in model.design.spans:
        span, form = model.design.spans[left.name], model.form
        names = [form.names[j] for j in form.places(span)] if isinstance(form, Arranged) else None
        return [Call("-", (Name(name), right)) for name in names or [model.design.names[j] for j in span]]
    return [Call("-", (left, right))]


def _independent(text: str, values: Vector, gradients: Matrix) -> list[int]:
    """The constraints that the earlier ones do not imply."""
    scaled = gradients / np.where(gradients.any(axis=0), np.abs(gradients).max(axis=0), 1.0)
    left = np.abs(np.diagonal(np.linalg.qr(scaled.T, "r")))
    if len(left) == len(scaled) and (left > DEPENDENT * np.linalg.norm(scaled, axis=1)).all():
        return list(range(len(scaled)))  # As for a category's many levels, which the loop would take minutes over.
    kept: list[int] = []
    for k, row in enumerate(scaled):
        shares = np.linalg.lstsq(scaled[kept].T, row)[0]
        if np.linalg.norm(row - shares @ scaled[kept]) > DEPENDENT * np.linalg.norm(row):
            kept.append(k)
        elif abs(values[k] - shares @ values[kept]) > DEPENDENT * (
            abs(values[k]) + np.abs(shares) @ np.abs(values[kept])
        ):
            raise InvalidRequest(f"{shorten(text)!r} contradicts itself: no coefficients can meet it.", field="tests")
    if not kept:
        raise InvalidRequest(f"{shorten(text)!r} holds for any coefficients, so it tests nothing.", field="tests")
    return kept


def _quoted(delta: Delta, text: str) -> str:
    """With backticks around each term's name, however it is spaced, so that log(x) and g[b] need none."""
    require_within("max_expression_length", len(text), "The length of the expression")
    model = delta.fit.model
    text = re.sub(rf"{_QUOTED}|({_FACTOR}(?::{_FACTOR})+)", partial(_in_order, model), text)
    dense = text.replace(" ", "")
    present = {name for name in (*model.form.names, *model.design.spans) if name.replace(" ", "") in dense}
    names = sorted(present, key=lambda name: (-len(name.replace(" ", "")), name))
    spelled = (rf"(?<![\w.`])({_spaced_freely(name)})(?![\w.(\[`])" for name in names)

    def quote(found: re.Match[str]) -> str:
        if found.lastindex is None:
            return found[0]
        return _in_backticks(found[0] if found[0] in present else names[found.lastindex - 1])

    return re.sub("|".join([*spelled, _QUOTED]), quote, text)


def _spaced_freely(name: str) -> str:
    """A pattern in which spaces around signs are optional. A level, in brackets, is spelled exactly."""
    return " *".join(map(re.escape, re.findall(r"\[[^\]]*\]|[\w.]+(?: +[\w.]+)*|\S", name)))


def _in_order(model: Model, found: re.Match[str]) -> str:
    """An interaction as the fit spells it, whichever factor was written first."""
    if found[1] is None:
        return found[0]
    names, factors = (*model.form.names, *model.design.spans), sorted(found[1].split(":"))
    return next((name for name in names if sorted(name.split(":")) == factors), found[0])


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _split(text: str, separator: str) -> list[str]:
    """At each `separator` that is outside parentheses and backticks, and no part of a comparison."""
    parts, start, depth = [], 0, 0
    for token in re.finditer(rf"{_QUOTED}|[<>!]=|[()]|({separator})", text):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[1] and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    return [*parts, text[start:]]


def _parsed(quoted: str, text: str, field: str, constant: bool = False) -> Node:
    if not quoted.strip():
        raise InvalidRequest(f"{shorten(text)!r} is incomplete. Write it as in a = 0, b = 0 or as in a/b.", field=field)
    # A level in brackets that is no term's would be a syntax error, where the nearest name is more use.
    node = parse_expression(re.sub(rf"{_QUOTED}|([\w.]+(?:\([^()]*\))?\[[^\]]*\])", _quote_level, quoted), field)
    if any(isinstance(part, Call) and part.function in ("<", "<=", ">", ">=", "!=") for part in walk(node)):
        raise InvalidRequest(f"{shorten(text)!r} holds an inequality, but {field} takes none.", field=field)
    if not (constant or names_in(node)):
        raise InvalidRequest(f"{shorten(text)!r} names no term, so there is nothing to estimate.", field=field)
    check_functions(node, field)
    return node


def _quote_level(found: re.Match[str]) -> str:
    return found[0] if found[1] is None else _in_backticks(found[1])


def _place(delta: Delta, name: Name, field: str) -> int:
    names = delta.fit.model.form.names
    if name.name in names:
        return names.index(name.name)
    if len(alike := [j for j, other in enumerate(names) if _squeezed(other) == _squeezed(name.name)]) == 1:
        return alike[0]
    hint = suggestion(name.name, names, "terms")
    raise InvalidRequest(f"{field} names {shorten(name.name)!r}, which is not a coefficient. {hint}", field=field)


def _squeezed(name: str) -> str:
    return re.sub(r"[ `]|^\((?=Intercept\)$)|(?<=^\(Intercept)\)", "", name)


def _linearised(delta: Delta, nodes: Sequence[Node], field: str) -> tuple[Vector, Matrix]:
    """The values at the estimates, with their exact gradients."""
    pairs = list(
        dict.fromkeys((k, part) for k, node in enumerate(nodes) for part in walk(node) if isinstance(part, Name))
    )
    require_within("max_terms", len(pairs), f"The number of derivatives for {field}")
    require_memory(6 * len(nodes) * len(delta.fit.estimates), f"the gradients for {field}")
    order = {name: j for j, name in enumerate(dict.fromkeys(name for _, name in pairs))}
    places, graph = {name: _place(delta, name, field) for name in order}, Graph()
    roots = [graph.add(node) for node in nodes]
    program = graph.program([*roots, *(graph.derivative(roots[k], name) for k, name in pairs)])
    outputs = np.array(program(lambda name: delta.fit.estimates[places[name]]), dtype=float)
    values, slopes = outputs[: len(nodes)], np.zeros((len(nodes), len(order)))
    slopes[[k for k, _ in pairs], [order[name] for _, name in pairs]] = outputs[len(nodes) :]
    with np.errstate(invalid="ignore"):
        return values, slopes @ delta.working(list(places.values()))
