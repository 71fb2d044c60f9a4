"""A tree as one SQL expression, which is NULL for a row without a prediction and fails for none.

sqlglot quotes names and labels, and translates the templates below from PostgreSQL's dialect.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from ..base.errors import InvalidRequest, listing, shorten
from ..base.run import require_memory
from ..expression.nodes import COMPARISONS, Call, Level, Name, Node, Number
from .closed_form import ClosedForm
from .options import Dialect
from .tree import Key, Lookup, is_nan, parts_of

LONGEST_REPEAT = 20_000  # A part is named once in a WITH clause if its copies would take more characters.
DEEPEST = 10  # So is one nested this deeply, as SQLite's parser has a stack of 100 entries.
LONGEST_SUM = 100  # Each operand makes a database's tree one level deeper, and SQLite and DuckDB stop at 1,000.
# PostgreSQL fails a query on overflow or underflow. Powers within exp(±350) can still be multiplied by each other.
FAR = 350
TINY = 1e-305  # Even its last digit is above the smallest double.

_SQLGLOT_NAMES = {"postgresql": "postgres", "sqlite": "sqlite", "duckdb": "duckdb"}
_INFINITY = "CAST('Infinity' AS DOUBLE PRECISION)"
_BINDING = {"+": 1, "-": 1, "*": 2, "over": 2}
_SIGNS = {"==": "=", "!=": "<>", "over": "/"}
_TIGHTEST = 3
# Each function follows floating-point arithmetic where a database would fail, with NULL for NaN.
_POWER = f"CASE WHEN :b * LN(ABS(:a)) < -{FAR} THEN 0 WHEN :b * LN(ABS(:a)) <= {FAR} THEN POWER(:a, :b) ELSE :inf END"
_TEMPLATES = {
    "negate": "(-:a)",
    "abs": "ABS(:a)",
    "floor": "FLOOR(:a)",
    "atan": "ATAN(:a)",
    "/": "CASE WHEN :b <> 0 THEN :a / :b WHEN :b = 0 THEN :a * :inf END",
    "exp": f"CASE WHEN :a <= {FAR} THEN EXP(GREATEST(:a, -{FAR})) ELSE :a * :inf END",
    "sigmoid": f"CASE WHEN ABS(:a) <= :inf THEN 1 / (1 + EXP(-GREATEST(LEAST(:a, {FAR}), -{FAR}))) END",
    "log": "CASE WHEN :a > 0 THEN LN(:a) WHEN :a = 0 THEN -:inf END",
    "sqrt": "CASE WHEN :a >= 0 THEN SQRT(:a) END",
    "sin": "CASE WHEN ABS(:a) < :inf THEN SIN(:a) END",
    "cos": "CASE WHEN ABS(:a) < :inf THEN COS(:a) END",
    "^": "CASE WHEN :a = 0 THEN CASE WHEN :b > 0 THEN 0 WHEN :b = 0 THEN 1 WHEN :b < 0 THEN :inf END "
    f"WHEN ABS(:a) <= :inf AND ABS(:b) <= :inf AND (:a > 0 OR :b = FLOOR(:b)) THEN {_POWER} END",
    "is_missing": "CASE WHEN ABS(:a) <= :inf THEN 0e0 ELSE 1e0 END",
    "finite": "NULLIF(NULLIF(NULLIF(:a, 'NaN'), 'Infinity'), '-Infinity')",
    "without_nan": "NULLIF(:a, 'NaN')",
    "text": "COALESCE(TRIM(CAST(:a AS TEXT)), '')",
    "number": "CAST(:a AS DOUBLE PRECISION)",
    "boolean": "CAST(CAST(:a AS INTEGER) AS DOUBLE PRECISION)",
    "date": "(CAST(EXTRACT(EPOCH FROM :a) AS DOUBLE PRECISION) / 86400)",
}
# Any of SQLite's columns may hold text, which a cast would turn into 0.
_OWN_TEMPLATES = {
    "sqlite": {
        "number": "CASE WHEN {a} = CAST({a} AS NUMERIC) THEN CAST({a} AS REAL) END",
        "boolean": "CASE WHEN LOWER({a}) IN ('1', '1.0', 'true') THEN 1e0 "
        "WHEN LOWER({a}) IN ('0', '0.0', 'false') THEN 0e0 END",
        "date": "CASE WHEN {a} LIKE '____-%' THEN ROUND((JULIANDAY({a}) - 2440587.5) * 86400000) / 86400000 END",
        "exp": "EXP({a})",
        "^": "POWER({a}, {b})",
        "finite": "NULLIF(NULLIF({a}, 9e999), -9e999)",
        "without_nan": "{a}",
    },
    # DuckDB's NULLIF is a macro, which doubles its argument out of sight.
    "duckdb": {
        "exp": "EXP({a})",
        "^": "POWER({a}, {b})",
        "finite": "CASE WHEN ISFINITE({a}) THEN {a} END",
        "without_nan": "CASE WHEN NOT ISNAN({a}) THEN {a} END",
    },
}


class _Text(NamedTuple):
    """`stage` is the number of WITH clauses that must come before it."""

    sql: str
    binding: int = _TIGHTEST
    depth: int = 0
    stage: int = 0

    def within(self, binding: int) -> str:
        return self.sql if self.binding >= binding else f"({self.sql})"


def to_sql(form: ClosedForm, dialect: Dialect) -> str:
    """Of the first output."""
    spellings = Counter(name.encode().lower() for name in form.kinds)
    if dialect != "postgresql" and (twins := [name for name in form.kinds if spellings[name.encode().lower()] > 1]):
        detail = f"{dialect} ignores letter case, so it cannot tell {listing(twins)} apart. Rename one, and fit again."
        raise InvalidRequest(detail, field="dialect")
    return _SqlWriter(form, dialect).write(next(iter(form.outputs.values())))


@cache
def _template(name: str, dialect: Dialect) -> str:
    """A format string in a and b."""
    if own := _OWN_TEMPLATES.get(dialect, {}).get(name):
        return own
    text = re.sub(r":(a|b|inf)\b", r"__\1__", _TEMPLATES[name])
    (text,) = sqlglot.transpile(text, read="postgres", write=_SQLGLOT_NAMES[dialect])
    return re.sub(r"__(a|b)__", r"{\1}", text.replace("__inf__", _number(math.inf, dialect)))


def _number(value: float, dialect: Dialect) -> str:
    """With an exponent, without which DuckDB would read a decimal and not a double."""
    if math.isinf(value):
        return "-" * (value < 0) + ("9e999" if dialect == "sqlite" else _INFINITY)
    text = repr(float(value)).removesuffix(".0")
    return "NULL" if math.isnan(value) else text if "e" in text else f"{text}e0"


def _may_pass_for_nan(test: Call, place: int) -> bool:
    """PostgreSQL and DuckDB have a NaN, which equals itself and ranks above every number. No test may hold for it."""
    is_harmless = (test.function[0], place) in (("<", 0), (">", 1), ("=", 0))
    return not (is_harmless or isinstance(test.arguments[place], Number))


def _without_underflow(node: Call) -> str | None:
    """A format string for a product or a quotient that could underflow, which would fail a query in PostgreSQL.

    Adding a number to one operand and taking it off again rounds away just those digits that the result cannot hold.
    """
    if node.function not in ("*", "/", "over"):
        return None
    (a, b), is_product = node.arguments, node.function == "*"
    rounded, other = ("{b}", "{a}") if is_product and isinstance(a, Number) else ("{a}", "{b}")
    if isinstance(constant := a if other == "{a}" else b, Number):
        factor = abs(constant.value) if is_product or not constant.value else 1 / abs(constant.value)
        if not 0 < factor < 1:
            return None
        step = f"{TINY / factor:.0e}"
    elif is_product:
        step = f"{TINY} / LEAST(GREATEST(ABS({other}), 1e-323), 1)"
    else:
        step = f"{TINY} * LEAST(GREATEST(ABS({other}), 1), 1e308)"
    rounded = f"({rounded} + {step} - {step})"
    if node.function == "/":
        return _template("/", "postgresql").replace("{a}", rounded, 1)
    return f"({rounded} {'*' if is_product else '/'} {other})"


class _SqlWriter:
    """`stages` holds the parts that are named in each WITH clause."""

    def __init__(self, form: ClosedForm, dialect: Dialect) -> None:
        self.kinds, self.dialect = form.kinds, dialect
        self.texts: dict[int, _Text] = {}
        self.stages: dict[int, list[str]] = defaultdict(list)
        self.prefix = "v"
        while any(re.fullmatch(rf"{self.prefix}\d+(_\d+)?", name, re.IGNORECASE) for name in form.kinds):
            self.prefix += "v"

    def write(self, root: Node) -> str:
        nodes, copies, size = list(parts_of(root)), Counter[int](), 0
        for node in nodes:
            for place, argument in enumerate(node.arguments if isinstance(node, Call) else ()):
                copies[id(argument)] += self.copies(node, place)
        for node in nodes:
            text = self.text(node)
            is_test = isinstance(node, Call) and node.function in COMPARISONS
            is_deep = text.depth >= DEEPEST and self.dialect == "sqlite" and node is not root
            if not is_test and (is_deep or (copies[id(node)] - 1) * len(text.sql) > LONGEST_REPEAT):
                text = text if isinstance(node, Number) else self.named(text)
            self.texts[id(node)] = text
            require_memory((size := size + len(text.sql)) / 8, "the SQL")
        result = self.texts[id(root)].sql
        is_text = isinstance(root, Lookup) and isinstance(root.values[0], Level)
        return self.staged(f"CAST({result} AS {'TEXT' if is_text else 'DOUBLE PRECISION'})")

    def copies(self, node: Node, place: int) -> int:
        """How often an argument is written or, for a key in DuckDB, worked out."""
        assert isinstance(node, Call)
        if isinstance(node, Lookup):
            is_key = place < len(node.labels[0])
            return len(node.labels) if is_key and (place or self.dialect == "duckdb") else 1
        if node.function in COMPARISONS:
            return self.operand(node, place).count("{a}")
        return template.count("{" + "ab"[place]) if (template := self.template(node)) else 1

    def template(self, node: Call) -> str | None:
        """None for a call that is written with its sign."""
        if self.dialect == "postgresql" and (guarded := _without_underflow(node)):
            return guarded
        return _template(node.function, self.dialect) if node.function in _TEMPLATES else None

    def operand(self, test: Call, place: int) -> str:
        return _template("without_nan", self.dialect) if _may_pass_for_nan(test, place) else "{a}"

    def named(self, text: _Text) -> _Text:
        name = f"{self.prefix}{text.stage}_{len(self.stages[text.stage])}"
        self.stages[text.stage].append(f"{text.sql} AS {name}")
        return _Text(name, stage=text.stage + 1)

    def staged(self, result: str) -> str:
        if not self.stages:
            return result
        # Without a fence, a database writes each part back into all the places that use it.
        fence = {"postgresql": " OFFSET 0", "sqlite": " LIMIT -1 OFFSET 0", "duckdb": ""}[self.dialect]
        clauses, source = [], ""
        for k in range(len(self.stages)):
            clauses.append(f"{self.prefix}{k} AS (SELECT {'*, ' * bool(k)}{', '.join(self.stages[k])}{source}{fence})")
            source = f" FROM {self.prefix}{k}"
        return "(WITH " + ",\n".join(clauses) + f"\nSELECT {result}{source})"

    def text(self, node: Node) -> _Text:
        if isinstance(node, Number):
            sql = self.literal(node.label if isinstance(node, Level) else node.value)
            return _Text(sql, 2 if sql.startswith("-") else _TIGHTEST)
        if isinstance(node, Name):
            return _Text(self.column(node), depth=1)
        parts, name, binding = [self.texts[id(argument)] for argument in node.arguments], node.function, _TIGHTEST
        nesting = 1
        if isinstance(node, Lookup):
            sql, nesting = self.lookup(node, parts), len(node.keys)
        elif name == "cases":
            pairs = zip(parts[::2], parts[1::2], strict=True)
            sql = "CASE " + " ".join(f"WHEN {test.sql} THEN {value.sql}" for test, value in pairs) + " END"
        elif name in COMPARISONS:
            operands = [self.operand(node, place).format(a=part.sql) for place, part in enumerate(parts)]
            sql, nesting = f" {_SIGNS.get(name, name)} ".join(operands), 0
        elif template := self.template(node):
            operands = [part.within(_TIGHTEST) for part in parts]
            sql = template.format(**dict(zip("ab", operands, strict=False)))
        else:
            binding = _BINDING[name]
            operands = [part.within(binding + (k > 0)) for k, part in enumerate(parts)]
            sql = _sum(operands) if name == "+" else f" {_SIGNS.get(name, name)} ".join(operands)
            nesting = parts[0].depth < max(part.depth for part in parts[1:])
        return _Text(sql, binding, nesting + max(part.depth for part in parts), max(part.stage for part in parts))

    def lookup(self, node: Lookup, parts: Sequence[_Text]) -> str:
        other = "" if is_nan(node.other) else f" ELSE {parts[-1].sql}"

        def case(k: int, entries: Sequence[tuple[Key, _Text]]) -> str:
            if k == len(node.keys):
                return entries[0][1].sql
            branches = defaultdict(list)
            for entry in entries:
                branches[entry[0][k]].append(entry)
            whens = (f"WHEN {self.literal(label)} THEN {case(k + 1, own)}" for label, own in branches.items())
            return f"CASE {parts[k].sql} {' '.join(whens)}{other} END"

        return case(0, list(zip(node.labels, parts[len(node.keys) : -1], strict=True)))

    def literal(self, value: str | float) -> str:
        if not isinstance(value, str):
            return _number(value, self.dialect)
        # In PostgreSQL's plain strings, a setting decides whether a backslash escapes the closing quote.
        is_escaped = self.dialect == "postgresql" and "\\" in value
        text = exp.Literal.string(_without_nul(value.replace("\\", "\\\\") if is_escaped else value))
        return "E" * is_escaped + text.sql(_SQLGLOT_NAMES[self.dialect], copy=False)

    def column(self, name: Name) -> str:
        # SQLite takes a name in double quotes for text if there is no such column, but not one in MySQL's backticks.
        quoting = "mysql" if self.dialect == "sqlite" else _SQLGLOT_NAMES[self.dialect]
        sql = exp.to_identifier(_without_nul(name.name), quoted=True).sql(quoting)
        if name.index is None:
            return _template(self.kinds[name.name], self.dialect).format(a=sql)
        cell = f"JSON_EXTRACT({sql}, '$[{name.index}]')" if self.dialect == "sqlite" else f"{sql}[{name.index + 1}]"
        return _template("number", self.dialect).format(a=cell)


def _sum(operands: Sequence[str]) -> str:
    while len(operands) > LONGEST_SUM:
        starts = range(0, len(operands), LONGEST_SUM)
        operands = ["(" + " + ".join(operands[start : start + LONGEST_SUM]) + ")" for start in starts]
    return " + ".join(operands)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise InvalidRequest(f"SQL cannot hold the NUL character in {shorten(text)!r}.", field="format")
    return text
