"""A fitted model written out with its estimates."""

import re
from collections.abc import Mapping, Sequence

from regressd.solver.design.design import INTERCEPT
from regressd.solver.expression.nodes import Call, Name, Node, Number, rewrite
from regressd.solver.model.model import Model
from regressd.solver.model.summary.digits import digits_of
from regressd.solver.model.summary.figures import Reply, estimate, is_number, printable

MOST_TERMS = 16
MOST_EQUATIONS = 8
_SIGNS = {"*": " · ", "-": "−"}
_NAME_LABEL_OR_SIGN = re.compile(r"""`((?:[^`]|``)*)`|("[^"]*"|'[^']*')|[-*](?<![\d.]e-)""")
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)|\[[^][]*]")
_LOOSER_THAN_A_PRODUCT = re.compile(r"^-| ([-+<>&|]|[<>=!]=) ")


def equations(fit: Reply, model: Model, response: str) -> list[list[str]]:
    """Each is its left side and then its summands, so that a page can break the line between them.

    `fit` is the reply of one fit, or of one group.
    """
    outline, written, lines = model.design.outline, model.equations(response), []
    for left, label, minuend, constant in written[:MOST_EQUATIONS]:
        rows = [{"term": INTERCEPT, "estimate": constant}] * bool(constant) + fit["coefficients"]
        digits = digits_of({**fit, "coefficients": rows})
        if outline.curve is not None:
            right = [_curve(outline.curve, {row["term"]: row["estimate"] for row in rows}, digits)]
        else:
            own = [row for row in rows if row.get("class") == label]
            right = _sum(own, _further_terms(fit, outline.offset), digits)
        lines.append([f"{left} =", *([minuend, f"− ({' '.join(right)})"] if minuend else right)])
    return lines + [[f"… and likewise for {len(written) - len(lines):,} more"]] * (len(written) > len(lines))


def date_note(model: Model) -> list[str]:
    dates = [printable(name) for name, kind in model.design.kinds.items() if kind == "date"]
    return [f"As a number, a date ({', '.join(dates)}) is its days since 1970-01-01."] * bool(dates)


def _factor(term: str) -> str:
    """The term in brackets, where x > 0 or a - b would otherwise be misread after a coefficient."""
    outside, count = term, 1
    while count:
        outside, count = _INNERMOST_BRACKETS.subn("_", outside)
    return f"({printable(term)})" if _LOOSER_THAN_A_PRODUCT.search(outside) else printable(term)


def _further_terms(fit: Reply, offset: Node | None) -> list[str]:
    """The parts of the linear predictor that have no row among the coefficients."""
    return [
        *(row["term"] for row in fit.get("smooths", ())),
        *(f"effect[{row['term']}]" for row in fit.get("absorbed", ())),
        *(
            f"random intercept[{row['group']}]"
            if row["term"] == INTERCEPT
            else f"random slope[{row['group']}] · {_factor(row['term'])}"
            for row in fit.get("random", ())
        ),
        *([_factor(str(offset))] if offset else []),
    ]


def _sum(rows: Sequence[Reply], further: Sequence[str], digits: int) -> list[str]:
    rows = [row for row in rows if is_number(row["estimate"]) and row["estimate"]]
    if len(rows) > MOST_TERMS:  # The levels of a category must not crowd out the other terms.
        rows.sort(key=lambda row: "[" in row["term"])
    parts = [
        f"{'−' if row['estimate'] < 0 else '+'} {estimate(abs(row['estimate']), digits)}"
        + f" · {_factor(row['term'])}" * (row["term"] != INTERCEPT)
        for row in rows[:MOST_TERMS]
    ]
    parts += [f"+ … ({len(rows) - MOST_TERMS:,} more terms)"] * (len(rows) > MOST_TERMS)
    first, *rest = [*parts, *(f"+ {term}" for term in further)] or ["0"]
    return [re.sub(r"^\+ |(?<=^−) ", "", first), *rest]


def _curve(curve: Node, estimates: Mapping[str, float], digits: int) -> str:
    known: dict[Node, Node] = {}
    for name, value in estimates.items():
        if is_number(value):
            size = Number(abs(value), estimate(abs(value), digits))
            known[Name(name)] = _negated(size) if value < 0 else size
    text = str(rewrite(curve, lambda node: known.get(node) or _signs_gathered(node)))
    return _NAME_LABEL_OR_SIGN.sub(
        lambda found: _factor(found[1].replace("``", "`")) if found[1] else found[2] or _SIGNS[found[0]], text
    )


def _signs_gathered(node: Node) -> Node:
    """Minus signs move out of products and cancel, so that exp(-(-0.4)*x) + (-2) reads exp(0.4*x) - 2."""
    match node:
        case Call("negate", (inner,)):
            return _negated(inner)
        case Call("*" | "/", (Call("negate", (left,)), right)) | Call("*" | "/", (left, Call("negate", (right,)))):
            return _negated(_signs_gathered(Call(node.function, (left, right))))
        case Call("+" | "-", (left, Call("negate", (right,)))):
            return Call("-" if node.function == "+" else "+", (left, right))
    return node


def _negated(node: Node) -> Node:
    return node.arguments[0] if isinstance(node, Call) and node.function == "negate" else Call("negate", (node,))
