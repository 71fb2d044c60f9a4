"""A fit result as text for a terminal."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Reply = Mapping[str, Any]

WIDTH = 100
LISTED_ROWS = 20
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_METRIC_LINES = (
    {"sigma": "Residual standard error", "df_residual": "Degrees of freedom"},
    {"r2": "R-squared", "adjusted_r2": "Adjusted R-squared", "r2_uncentered": "Uncentred R-squared"},
    {"f_statistic": "F statistic", "f_p_value": "p-value"},
    {"accuracy": "Accuracy", "auc": "AUC", "log_loss": "Log loss"},
    {"rmse": "RMSE", "mae": "MAE"},
    {"deviance": "Deviance", "log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC"},
)


def summarise(reply: Reply) -> str:
    """`reply` is a result's `to_dict()`, before or after a trip through JSON."""
    parts = [f"Formula: {printable(reply['formula'])}"]
    for group in reply.get("groups", ()):
        title = ", ".join(f"{name} = {value}" for name, value in group["key"].items())
        parts.append(f"== {printable(title)} ==")
        parts += [_wrapped("Not fitted", group["error"]["detail"])] if "error" in group else _fit(group)
    parts += _warnings(reply) if "groups" in reply else _fit(reply)
    if model := reply.get("model"):
        parts.append(f"Saved as {model['name']}@{model['version']}.")
    return "\n\n".join(filter(None, parts)) + "\n"


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that a terminal does not obey them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], str(text))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def figure(value: Any, digits: int = 6) -> str:
    """A number for people to read, or a dash where it is undefined."""
    if not is_number(value):
        return "-"
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e10 else f"{value:.{digits}g}"


def p_value(value: Any) -> str:
    return "<1e-300" if is_number(value) and value < 1e-300 else figure(value, 3)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left and the others to the right."""
    sizes = [max(map(_columns_taken, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (size - _columns_taken(cell)) for cell, size in zip(row, sizes, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip())
    return "\n".join(lines)


def _columns_taken(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _wrapped(label: str, text: str) -> str:
    return textwrap.fill(f"{label}: {printable(text)}", WIDTH, subsequent_indent="  ")


def _fit(reply: Reply) -> list[str]:
    metrics, validation = reply["metrics"], reply.get("validation")
    return [
        _setting(reply),
        _coefficients(reply["coefficients"], reply.get("level", 0.95)),
        _metrics(metrics),
        "Out of fold:\n" + textwrap.indent(_metrics(validation.get("metrics", validation)), "  ") if validation else "",
        _diagnostics(reply.get("diagnostics")),
        _predictions(reply),
        *_warnings(reply),
    ]


def _described(option: Reply) -> str:
    settings = [
        f"{name} {figure(value) if isinstance(value, float) else printable(value)}"
        for name, value in option.items()
        if name != "kind" and isinstance(value, str | int | float) and not isinstance(value, bool)
    ]
    return str(option["kind"]) + (f" ({', '.join(settings)})" if settings else "")


def _setting(reply: Reply) -> str:
    metrics, solver = reply["metrics"], reply["solver"]
    rows = f"{metrics['n']:,}" + (f" ({metrics['n_dropped']:,} dropped)" if metrics["n_dropped"] else "")
    lines = [f"Rows: {rows}   Loss: {_described(reply['loss'])}   Method: {solver['method']}"]
    if penalty := reply.get("penalty"):
        lines.append(f"Penalty: {_described(penalty)}" + ", chosen by cross-validation" * ("path" in penalty))
    if (errors := reply.get("std_errors")) and errors != {"kind": "classical"}:
        lines.append(f"Standard errors: {_described(errors)}")
    return "\n".join(lines)


def _coefficients(rows: Sequence[Reply], level: float) -> str:
    if not any(is_number(row["std_error"]) for row in rows):
        return aligned([["", "Estimate"], *([printable(row["term"]), figure(row["estimate"])] for row in rows)])
    ends = [f"{50 * (1 + sign * level):g}%" for sign in (-1, 1)]
    table = [["", "Estimate", "Std. error", *ends, "Statistic", "p-value", ""]]
    for row in rows:
        stars = next((mark for limit, mark in _STARS if is_number(row["p_value"]) and row["p_value"] < limit), "")
        numbers = [figure(row[name]) for name in ("estimate", "std_error", "lower", "upper")]
        tests = [figure(row["statistic"], 4), p_value(row["p_value"]), stars.ljust(3)]
        table.append([printable(row["term"]), *numbers, *tests])
    legend = "\n---\n" + "   ".join(f"{mark} p < {limit}" for limit, mark in _STARS)
    return aligned(table) + legend * any(row[-1].strip() for row in table)


def _metrics(metrics: Reply) -> str:
    lines = (
        "   ".join(
            f"{label}: {p_value(metrics[name]) if name == 'f_p_value' else figure(metrics[name], 5)}"
            for name, label in line.items()
            if is_number(metrics.get(name))
        )
        for line in _METRIC_LINES
    )
    return "\n".join(filter(None, lines))


def _diagnostics(diagnostics: Reply | None) -> str:
    if not diagnostics or not diagnostics["most_influential"]:
        return ""
    columns = {"observed": "Observed", "predicted": "Predicted", "leverage": "Leverage", "cooks_distance": "Cook's D"}
    table = [["Most influential", *columns.values()]]
    table += [
        [f"row {row['row']}", *(figure(row[name], 4) for name in columns)]
        for row in diagnostics["most_influential"][:3]
    ]
    checks = [f"Durbin-Watson: {figure(diagnostics['durbin_watson'], 3)}"] * is_number(diagnostics["durbin_watson"])
    if test := diagnostics["breusch_pagan"]:
        checks.append(f"Breusch-Pagan p-value: {p_value(test['p_value'])}")
    if factors := [entry for entry in diagnostics["vif"] if is_number(entry["value"])]:
        worst = max(factors, key=lambda entry: entry["value"])
        checks.append(f"Largest VIF: {figure(worst['value'], 3)} ({printable(worst['term'])})")
    return f"{aligned(table)}\n{'   '.join(checks)}".rstrip()


def _predictions(reply: Reply) -> str:
    """Those for new rows or with an interval. A plain list of the fitted values would only bury the rest."""
    values, metrics = reply.get("predictions"), reply["metrics"]
    if values is None or ("lower" not in reply and len(values) == metrics["n"] + metrics["n_dropped"]):
        return ""
    names = [name for name in ("predictions", "lower", "upper") if name in reply]
    shown = np.array([reply[name][:LISTED_ROWS] for name in names], dtype=float).T.tolist()
    table = [["Row", "Prediction", *(name.title() for name in names[1:])]]
    table += [[str(row), *map(figure, numbers)] for row, numbers in enumerate(shown, 1)]
    if "classes" in reply:
        for line, label in zip(table, ["Class", *reply["classes"]], strict=False):
            line.append("-" if label is None else printable(label))
    more = len(values) - LISTED_ROWS
    return aligned(table) + (f"\n… and {more:,} more, which the JSON reply holds." if more > 0 else "")


def _warnings(reply: Reply) -> list[str]:
    return ["\n".join(_wrapped("Warning", warning["detail"]) for warning in reply["warnings"])]
