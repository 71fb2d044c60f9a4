"""A fitted model written out with its estimates."""

import math

import numpy as np

from solver.expression.nodes import Name, Node, Number, rewrite
from solver.losses.loss import Loss
from solver.result import FitResult
from solver.summary import figure

MOST_TERMS = 16


def link_name(loss: Loss) -> str:
    """Known by the prediction at zero, so that a new loss need say nothing about it."""
    return {0.0: "", 0.5: "logit", 1.0: "log"}.get(float(loss.mean(np.zeros(1))[0]), "link")


def equation(result: FitResult, response: str) -> list[str]:
    """The left side and then each summand, so that a page can break the line between them."""
    outline, loss = result.model.design.outline, result.model.loss
    left = f"{link_name(loss)}({response})" if link_name(loss) else response
    if outline.curve is not None:
        estimates = result.estimates

        def estimated(node: Node) -> Node:
            known = isinstance(node, Name) and math.isfinite(estimates.get(node.name, math.nan))
            return (
                Number(estimates[node.name], figure(estimates[node.name])) if known and isinstance(node, Name) else node
            )

        return [f"{left} =", str(rewrite(outline.curve, estimated)).replace("*", " · ").replace("`", "")]
    rows = [row for row in result.coefficients if math.isfinite(row.estimate) and row.estimate]
    parts = [
        f"{'−' if row.estimate < 0 else '+'} {figure(abs(row.estimate))}"
        + ("" if outline.intercept and row is result.coefficients[0] else f" · {row.term}")
        for row in rows[:MOST_TERMS]
    ]
    parts += [f"+ … ({len(rows) - MOST_TERMS:,} more terms)"] * (len(rows) > MOST_TERMS)
    parts += [f"+ {outline.offset}"] * (outline.offset is not None)
    return [f"{left} =", *([parts[0].removeprefix("+ "), *parts[1:]] if parts else ["0"])]
