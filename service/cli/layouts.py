"""Replies as tables for people. Each function takes a reply as plain JSON."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from regressd.solver.model.summary import (
    Reply,
    aligned,
    figure,
    metrics_text,
    prediction_table,
    printable,
    summarise,
)
from regressd.solver.model.summary.figures import cell

from ..models.reply_table import reply_columns
from ..spreadsheet import csv_text

MOST_CORRELATED = 12


def _cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return printable(", ".join(f"{name}: {item}" for name, item in value.items()))
    return cell(value)


def records(*names: str, empty: str = "") -> Callable[[Sequence[Reply]], str]:
    """One line for each item of a list."""

    def layout(items: Sequence[Reply]) -> str:
        header = [name.replace("_", " ").capitalize() for name in names]
        rows = [[_cell(item.get(name)) for name in names] for item in items]
        is_text = [any(isinstance(item.get(name), str | list | dict) for item in items) for name in names]
        return aligned([header, *rows], left=is_text) if rows else empty

    return layout


def description(reply: Reply) -> str:
    summaries = records("name", "type", "count", "missing", "mean", "std", "min", "q25", "median", "q75", "max")
    parts = [summaries(reply["columns"])]
    names = list(map(printable, reply["correlation"]["columns"]))
    if 2 <= len(names) <= MOST_CORRELATED:
        values = (["-" if r is None else f"{r:.3f}" for r in row] for row in reply["correlation"]["values"])
        parts.append(
            aligned([["Correlation", *names], *([name, *row] for name, row in zip(names, values, strict=True))])
        )
    for found in reply["near_dependent"]:
        parts.append(f"Nearly dependent: {_cell(found['columns'])}. Consider dropping {_cell(found['drop'])}.")
    return "\n\n".join(parts)


def surface(reply: Reply) -> str:
    (first, down), *second = reply["axes"].items()
    title, header = (f"{first} \\ {second[0][0]}", map(figure, second[0][1])) if second else (first, ["Cost"])
    rows = [
        [figure(at), *map(figure, costs if second else [costs])] for at, costs in zip(down, reply["cost"], strict=True)
    ]
    return f"{aligned([[printable(title), *header], *rows])}\n\n{_optimum(reply['minimum'], reply['optimum'])}"


def minimum(reply: Reply) -> str:
    return _optimum(reply["minimum"], reply["argmin"])


def _optimum(value: float, place: Mapping[str, float]) -> str:
    return f"Minimum {figure(value, 10)} at " + ", ".join(
        f"{printable(n)} = {figure(at, 10)}" for n, at in place.items()
    )


def saved(reply: Reply) -> str:
    return f"{reply['name']}@{reply['version']}"


def predictions_csv(reply: Reply) -> str:
    return csv_text(reply_columns(reply))


def predictions(reply: Reply, times: Sequence[float] = ()) -> str:
    """What was asked for beyond the predictions stands beside them. Rows' errors and drift come below."""
    cells = prediction_table(reply, len(reply["predictions"]), times)
    columns = reply_columns({name: reply.get(name) for name in ("predictions", "kept", "contributions")})
    del columns["predictions"]
    for name, values in columns.items():
        for row, value in zip(cells, [name, *values], strict=True):
            row.append(cell(value))
    return aligned(cells) + _errors_text(reply) + _drift_text(reply)


def _errors_text(reply: Reply) -> str:
    details = [printable(entry["detail"]) for entry in reply.get("row_errors") or ()]
    return "\n".join(["\n", *details]) if details else ""


def evaluation(reply: Reply) -> str:
    metrics = f"Rows: {reply['metrics']['n']:,}\n{metrics_text(reply['metrics'])}"
    if reply.get("predictions") is not None:
        return f"{metrics}\n\n{predictions(reply)}"
    return metrics + _errors_text(reply) + _drift_text(reply)


def _drift_text(reply: Reply) -> str:
    entries = (entry | {"psi": entry["psi"] and round(entry["psi"], 4)} for entry in reply.get("drift") or ())
    rows = [list(map(cell, entry.values())) for entry in entries]
    return "\n\n" + aligned([list(reply["drift"][0]), *rows]) if rows else ""


def job_result(reply: Reply) -> str:
    return f"{reply['dataset']}{_drift_text(reply)}" if "null_rows" in reply else summarise(reply)
