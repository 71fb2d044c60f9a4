"""Text to expression trees. The text is never run as Python."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import pairwise

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from ..base.errors import FormulaSyntax, shorten
from ..base.run import require_within
from .habits import function_advice, sign_advice
from .nodes import (
    BRACKETS,
    PLAIN_NAME,
    Call,
    Day,
    Level,
    Name,
    Node,
    Number,
    balanced,
    bar_parts,
    is_call,
    is_column,
    summands,
)
from .spellings import Misspelt, among, call_of

GRAMMAR = rf"""
formula: expression "~" expression ["~" expression]
?expression: both | expression (OR | UNCORRELATED) both -> binary
?both: denial | both AND denial -> binary
?denial: comparison | "!" denial -> deny
?comparison: sum | sum COMPARISON sum -> binary | sum COMPARISON TEXT -> matches
?sum: product | sum (PLUS | MINUS) product -> binary
?product: special | product (TIMES | OVER) special -> binary
?special: interaction | special SPECIAL (interaction | label) -> percent
?interaction: signed | interaction COLON signed -> binary
?signed: power | MINUS signed -> negate | "+" signed
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number
     | (NAME | QUOTED) ["[" NUMBER "]"] -> name
     | NAME "(" [argument ("," argument)*] ")" -> call
     | BARE_DATE -> bare_date
     | "." -> dot
     | "(" expression ")" -> bracketed
argument: (expression | label) -> unnamed | NAME "=" (expression | label) -> named
label: TEXT

COMPARISON: "<=" | ">=" | "==" | "!=" | "<" | ">"
SPECIAL: "%in%" | "%%" | "%/%"
OR: "|"
UNCORRELATED.2: "||"
AND: "&&" | "&"
PLUS: "+"
MINUS: "-" | "−"
POWER.2: "^" | "**"
TIMES: "*"
OVER: "/"
COLON: ":"
BARE_DATE.3: /[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9](?![0-9.])/
NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
NAME: /{PLAIN_NAME}/
QUOTED: /`([^`]|``)*`/
TEXT: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""
# Longer sums are regrouped, so that their length does not count as depth. In brackets a minus sign may remove a
# term, which regrouping would upset, so those are left alone as far as the default limit on depth allows.
LONG_SUM, LONG_LIST_OF_TERMS = 50, 99
_QUOTES = 'Quotes are for labels, as in I(brand == "Kia"). Put backticks around a name, as in `Median Income`.'


@dataclass(frozen=True)
class Formula:
    """`instruments` follow a second ~. A bar is a call of "|", which is `or` unless an estimator gives it a meaning."""

    response: Node
    right: Node
    instruments: Node | None = None


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, object]):
    def formula(self, response: Node, right: Node, instruments: Node | None) -> Formula:
        return Formula(balanced(response, LONG_SUM), right, instruments)

    def bracketed(self, inner: Node) -> Node:
        if isinstance(inner, Call) and inner.function in ("|", "||"):
            return Call(BRACKETS, (inner,))
        return balanced(inner, LONG_SUM if all(sign > 0 for sign, _ in summands(inner)) else LONG_LIST_OF_TERMS)

    def percent(self, left: Node, operator: Token, right: Node) -> Node:
        try:
            if operator == "%in%":
                return among(left, right)
            if isinstance(right, Level):
                raise Misspelt("it takes numbers")
        except Misspelt as error:
            raise _fault(operator, str(error)) from None
        return Call("mod", (left, right)) if operator == "%%" else Call("floor", (Call("/", (left, right)),))

    def deny(self, operand: Node) -> Node:
        return Call("==", (operand, Number(0)))

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        return Call({"**": "^", "−": "-", "&&": "&"}.get(operator, str(operator)), (left, right))

    def matches(self, left: Node, operator: Token, text: Token) -> Node:
        if is_call(left, "lag"):
            raise _fault(text, f"put the comparison inside the lag, as in lag(g == {text})")
        if not is_column(left):
            raise _fault(text, 'compare quoted text with one column, inside I(), as in x + I(brand == "Kia")')
        if operator not in ("==", "!="):
            return Call(str(operator), (left, _day(text)))
        match = Name(left.name, label=text[1:-1])
        return match if operator == "==" else Call("-", (Number(1), match))

    def negate(self, _sign: Token, operand: Node) -> Node:
        return Call("negate", (operand,))

    def number(self, token: Token) -> Node:
        if math.isinf(value := float(token)):
            raise _fault(token, "the number is too large")
        return Number(value, str(token))

    def name(self, token: Token, index: Token | None) -> Node:
        if token == "pi" and index is None:
            return Number(math.pi, "pi")
        if index is not None and not (index.isdigit() and len(index) < 10):
            raise _fault(index, "the columns of a matrix are numbered 0, 1, 2 and so on")
        name = token[1:-1].replace("``", "`") if token.type == "QUOTED" else str(token)
        return Name(name, None if index is None else int(index))

    def call(self, function: Token, *given: tuple[str | None, Node] | None) -> Node:
        arguments = list(filter(None, given))
        if function == "negate" and len(arguments) != 1:
            raise _fault(function, "negate takes one argument")
        try:
            return call_of(str(function), arguments)
        except Misspelt as error:
            advice = function_advice(function)
            raise _fault(function, f"{error}. {advice or ''}".rstrip(". ")) from None

    def unnamed(self, value: Node) -> tuple[None, Node]:
        return None, balanced(value, LONG_SUM)

    def named(self, name: Token, value: Node) -> tuple[str, Node]:
        return str(name), balanced(value, LONG_SUM)

    def label(self, text: Token) -> Node:
        return Level(0, str(text), text[1:-1])

    def bare_date(self, token: Token) -> Node:
        raise _fault(token, f'put quotes around a date, as in date >= "{token}", or spaces around a minus sign')

    def dot(self) -> Node:
        return Call(".")


def _day(text: Token) -> Day:
    try:
        moment = datetime.fromisoformat(text[1:-1])
    except ValueError:
        raise _fault(text, 'text has no order, so use == or !=, or a date written as "2024-01-31"') from None
    return Day(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400, str(text))


def _fault(token: Token, reason: str) -> FormulaSyntax:
    position = (token.start_pos or 0) + 1
    return FormulaSyntax(f"At position {position} ({shorten(token, 30)}): {reason}.", position=position)


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, start=["formula", "expression"], parser="lalr", transformer=_TreeBuilder())


def _open_call(text: str) -> str:
    """The function whose parenthesis is still open at the end of `text`, if any."""
    opened: list[str] = []
    for before, token in pairwise(["", *re.findall(r"[\w.]+|\S", text)]):
        if token == "(":
            opened.append(before)
        elif token == ")" and opened:
            opened.pop()
    return opened[-1] if opened else ""


def _explain(text: str, start: str, error: UnexpectedInput) -> FormulaSyntax:
    ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    at = len(text) if ended else error.pos_in_stream or 0
    rest = text[at:]
    if start == "formula" and ("~" not in text or text.lstrip()[0] == "~"):
        advice = "A formula has a response, a ~ and terms, as in y ~ x."
    elif ended:
        advice = "Close the parenthesis." if text.count("(") > text.count(")") else "Complete the expression."
    elif rest[0] == "`" and rest.count("`") % 2:
        advice = "Close the backtick."
    elif habit := sign_advice(text, at) or (rest[0] in "=~,'\"" and function_advice(_open_call(text[:at]))):
        advice = habit
    elif rest[0] == "=":
        advice = "Write == to compare."
    elif rest[0] in "'\"":
        advice = _QUOTES
    elif rest[0] == "," and text.count("(", 0, at) == text.count(")", 0, at) and start == "formula":
        advice = "Put + between terms."
    elif rest[0] in "<>" and re.search("[<>]", text[:at].rpartition("(")[2]):
        advice = "Compare two things at a time, as in I((1 < x)*(x < 2))."
    elif rest[0] in "~()[],+*/^:<>":
        advice = "Check the operators and parentheses around it."
    elif re.search(r"(?<![\w.])[0-9.]+\s*$", text[:at]):
        advice = "Write * to multiply, and put backticks around a name that starts with a digit."
    else:
        advice = "Put backticks around a name with spaces or signs in it, as in `Median Income`."
    found = "it ends too early" if ended else f"{shorten(rest, 20)!r} was not expected"
    where = f" after {text[max(0, at - 30) : at]!r}" if at else ""
    return FormulaSyntax(f"Cannot read the {start} at position {at + 1}{where}: {found}. {advice}", position=at + 1)


@lru_cache(maxsize=128)
def _parse(text: str, start: str) -> object:
    try:
        return _parser().parse(text, start=start)
    except UnexpectedInput as error:
        raise _explain(text, start, error) from None


def _parse_field(text: str, start: str, field: str) -> object:
    require_within("max_expression_length", len(text), f"The length of the {start}")
    try:
        return _parse(text, start)
    except FormulaSyntax as error:
        error.facts["field"] = field
        raise


def require_shallow(node: Node) -> Node:
    """The node, regrouped if it is a long sum."""
    node = balanced(node, LONG_SUM)
    require_within("max_expression_depth", node.depth, "The depth of the expression")
    return node


def parse_expression(text: str, field: str = "expression") -> Node:
    node = _parse_field(text, "expression", field)
    assert isinstance(node, Node)
    return require_shallow(node)


def parse_formula(text: str) -> Formula:
    """The right side may be a sum of any length; the depth limit holds for each of its terms."""
    formula = _parse_field(text, "formula", "formula")
    assert isinstance(formula, Formula)
    parts = (*bar_parts(formula.right), formula.instruments or formula.response)
    terms = (node for part in parts for _, node in summands(part))
    require_shallow(max(formula.response, *terms, key=lambda node: node.depth))
    return formula
