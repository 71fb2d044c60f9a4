"""Expressions that a request gives in place of a column, such as the weights `1/conc^2`, as columns of their own."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from ..base.errors import FormulaSyntax, InvalidRequest, NotANumber, shorten
from ..expression.columns import by_kind
from ..expression.evaluate import evaluate
from ..expression.functions import check_functions
from ..expression.nodes import Name, Node, is_call, names_in, rewrite, walk
from ..expression.parser import parse_expression
from .block import numbers_of
from .table import Column, Source, Table


def expression_of(source: Source, text: str, field: str) -> Node:
    """A column's name needs no backticks here, whatever signs it holds."""
    if (name := source.find(text)) is not None:
        return Name(name)
    try:
        node = parse_expression(text, field)
    except FormulaSyntax:
        if set(text).isdisjoint("()*/^<>=+&|"):  # It was meant as a name.
            source.resolve(text, field)
        raise
    check_functions(node, field)
    if not names_in(node):
        raise InvalidRequest(f"{field} must be a column, or arithmetic on columns; got {shorten(text)}.", field=field)

    def resolved(part: Node) -> Node:
        return Name(source.resolve(part.name, field), part.index, part.label) if isinstance(part, Name) else part

    return rewrite(node, resolved)


def with_expressions(source: Source, fields: Mapping[str, str]) -> Source:
    """`fields` maps each text to the request field that gave it. A text that is no column becomes one of that name."""
    nodes = {text: expression_of(source, text, field) for text, field in fields.items() if source.find(text) is None}
    if not nodes:
        return source
    reads = [name for node in nodes.values() for name in names_in(node)]
    return with_columns(source, {text: partial(_values, node, fields[text]) for text, node in nodes.items()}, reads)


def with_columns(source: Source, columns: Mapping[str, Callable[[Table], Column]], reads: Sequence[str]) -> Source:
    """With `columns` added or replaced. Each is worked out from a partition, of which they use only what it `reads`."""
    return source.through(partial(_extended, columns), reads)


def with_values(table: Table, columns: Mapping[str, Column]) -> Table:
    """One partition with these columns added, or in place of its own."""
    return _extended({name: partial(lambda own, _: own, column) for name, column in columns.items()}, table)


def _extended(columns: Mapping[str, Callable[[Table], Column]], table: Table) -> Table:
    return Table(
        list(dict.fromkeys([*table.names, *columns])),
        table.n_rows,
        lambda name: columns[name](table) if name in columns else table.column(name),
        lambda name: columns[name](table).as_text() if name in columns else table.written(name),
        has_codes=lambda name: name not in columns and table.has_codes(name),
        notices=table.notices,
        first_row=table.first_row,
        origin=table.origin,
    )


def _values(node: Node, field: str, table: Table) -> Column:
    columns = {}
    parts = list(walk(node))
    tested = [part.arguments[0] for part in parts if is_call(part, "is_missing")]
    for name in (part for part in parts if isinstance(part, Name)):
        columns[name] = column = table.column(name.name) if name.label is None else table.labels(name.name)
        if name in tested and parts.count(name) == tested.count(name):
            continue
        if name.label is None and (column.kind == "text" or (column.kind == "matrix") != (name.index is not None)):
            example = Name(name.name, label="label")
            detail = f"{field} needs one number in each row from {shorten(str(name))}. Compare text as in {example}."
            raise NotANumber(detail, column=name.name, field=field)

    def value_of(name: Name) -> np.ndarray:
        column = columns[name] if name in columns else table.labels(name.name)  # It is only tested for gaps.
        numbers = numbers_of(column, name)
        return numbers if name.label is None else np.where(column.missing(), np.nan, numbers)

    kinds = {name.name: column.kind for name, column in columns.items()}
    node = rewrite(node, lambda part: by_kind(part, kinds.get))
    return Column("number", np.asarray(evaluate(node, value_of), dtype=float))
