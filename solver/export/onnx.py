"""A tree as an ONNX graph in double precision, with an input for each column."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..base.run import checkpoint
from ..expression.nodes import Call, Level, Name, Node, Number
from .closed_form import ClosedForm
from .tree import GAP, NAN, Key, Lookup, cases, lookup, parts_of, rule

OPSETS = {"": 20, "ai.onnx.ml": 4}  # These are the first with StringSplit, and with a LabelEncoder for doubles.
FLAT_ANGLE = 1e18  # The arc tangent of anything larger is the same double.
_OPERATORS = {
    "+": "Sum",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "over": "Div",
    "^": "Pow",
    "negate": "Neg",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
    **{name: name.title() for name in ("exp", "log", "sqrt", "abs", "floor", "sin", "cos")},
}


def to_onnx(form: ClosedForm, name: str) -> bytes:
    """Text is a string, and every other input a double. An output that has an input's name gets an underscore."""
    writer, outputs = _OnnxWriter(form), []
    inputs = [
        helper.make_tensor_value_info(
            column,
            TensorProto.STRING if kind == "text" else TensorProto.DOUBLE,
            ["rows", form.widths[column]] if kind == "matrix" else ["rows"],
        )
        for column, kind in form.kinds.items()
    ]
    for output, tree in form.outputs.items():
        kind = TensorProto.STRING if output == "classes" else TensorProto.DOUBLE
        while output in form.kinds:
            output += "_"
        writer.nodes.append(helper.make_node("Identity", [writer.tensor(tree)], [output]))
        outputs.append(helper.make_tensor_value_info(output, kind, ["rows" if inputs else 1]))
    graph = helper.make_graph(writer.nodes, name, inputs, outputs, writer.constants)
    opsets = [helper.make_opsetid(*pair) for pair in OPSETS.items()]
    model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="regressd")
    return bytes(model.SerializeToString())


class _OnnxWriter:
    """`tensors` has the name of each node's value, and keeps the node so that no other can take its identity."""

    def __init__(self, form: ClosedForm) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.tensors: dict[int, tuple[str, Node]] = {}
        self.prefix = "t"
        while any(name.startswith(self.prefix) for name in form.kinds):
            self.prefix += "_"
        self.labels = {name: self.trimmed(name) for name, kind in form.kinds.items() if kind == "text"}

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        checkpoint()
        self.nodes.append(helper.make_node(operator, inputs, [name := f"{self.prefix}{len(self.nodes)}"], **attributes))
        return name

    def constant(self, values: Any, dtype: type = np.float64) -> str:
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, dtype, ndmin=1), name))
        return name

    def trimmed(self, column: str) -> str:
        """ONNX has no operator for this, but splitting at spaces, at most 0 times, drops those at the ends."""
        words = f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node("StringSplit", [column], [words, f"{words}_counts"], maxsplit=0))
        # If every label is blank, the words have no column.
        blanks = self.add("Expand", self.constant(GAP, object), self.add("Shape", column))
        padded = self.add("Concat", words, self.add("Unsqueeze", blanks, self.constant(1, np.int64)), axis=1)
        return self.column(padded, 0)

    def column(self, matrix: str, index: int) -> str:
        column = self.add("Gather", matrix, self.constant(index, np.int64), axis=1)
        return self.add("Reshape", column, self.constant(-1, np.int64))

    def tensor(self, root: Node) -> str:
        for node in parts_of(root, self.needs):
            if id(node) not in self.tensors:
                self.tensors[id(node)] = self.written(node), node
        return self.tensors[id(root)][0]

    def needs(self, node: Call) -> Sequence[Node]:
        """A look-up's values are written together, and so not each by itself."""
        return () if id(node) in self.tensors else node.keys if isinstance(node, Lookup) else node.arguments

    def written(self, node: Node) -> str:
        if isinstance(node, Number):
            return self.constant(node.value)
        if isinstance(node, Name):
            return self.labels.get(node.name, node.name) if node.index is None else self.column(node.name, node.index)
        if isinstance(node, Lookup):
            return self.lookup(node)
        parts = [self.tensors[id(argument)][0] for argument in node.arguments]
        match node.function, node.arguments:
            case "cases", _:
                result = self.tensor(NAN)
                for test, value in zip(parts[-2::-2], parts[::-2], strict=True):
                    result = self.add("Where", test, value, result)
                return result
            case "!=", _:
                return self.add("Or", self.add("Less", *parts), self.add("Greater", *parts))
            case "is_missing", _:
                return self.add("Cast", self.add("IsNaN", *parts), to=TensorProto.DOUBLE)
            case "finite", (a,):
                return self.tensor(rule("cases(abs(a) < inf, a)", a=a))
            case "sigmoid", (a,):
                return self.tensor(rule("1/(1 + exp(-a))", a=a))
            case "atan", (a,):
                return self.arc_tangent(a)
            case "*" | "over", arguments if any(map(_is_nearly_one, arguments)):
                # onnxruntime drops a factor that is 1 in single precision. Doubling both sides is exact.
                doubled = [
                    self.constant(2 * a.value) if isinstance(a, Number) else self.add("Sum", part, part)
                    for a, part in zip(arguments, parts, strict=True)
                ]
                result = self.add(_OPERATORS[node.function], *doubled)
                return self.add("Mul", result, self.constant(0.25)) if node.function == "*" else result
        return self.add(_OPERATORS[node.function], *parts)

    def arc_tangent(self, a: Node) -> str:
        """onnxruntime has it only in single precision. Adding the tangent of that one's error triples the digits."""
        a = rule("max(min(a, far), -far)", a=a, far=FLAT_ANGLE)
        single = self.add("Atan", self.add("Cast", self.tensor(a), to=TensorProto.FLOAT))
        rough = Name(self.add("Cast", single, to=TensorProto.DOUBLE))
        return self.tensor(rule("y + (a*cos(y) - sin(y))/(cos(y) + a*sin(y))", a=a, y=rough))

    def encoded(self, key: str, labels: Sequence[str | float], values: Sequence[str | float]) -> str:
        """NaN, or no text, for a key that is not among the `labels`."""
        default = [GAP if isinstance(values[0], str) else math.nan]
        parts = {"keys_tensor": labels, "values_tensor": values, "default_tensor": default}
        attributes = {
            name: numpy_helper.from_array(np.array(part, object if isinstance(part[0], str) else np.float64))
            for name, part in parts.items()
        }
        return self.add("LabelEncoder", key, domain="ai.onnx.ml", **attributes)

    def lookup(self, node: Lookup) -> str:
        keys = [self.tensor(key) for key in node.keys]
        if texts := [value.label for value in node.values if isinstance(value, Level)]:
            return self.encoded(keys[0], [label for (label,) in node.labels], texts)
        place = self.place(keys, node.labels)
        is_new = self.add("IsNaN", place)
        place = self.add("Where", is_new, self.constant(0.0), place)
        found = _Merger(self, place).merged(node.values)
        return self.add("Where", is_new, self.tensor(node.other), self.tensor(found))

    def place(self, keys: Sequence[str], labels: Sequence[Key]) -> str:
        """Each row's position among the distinct `labels`, or NaN."""
        if len(keys) == 1:
            return self.encoded(keys[0], [label for (label,) in labels], range(len(labels)))
        heads, lasts = (_numbered([label[part] for label in labels]) for part in (slice(-1), slice(-1, None)))
        head, last = Name(self.place(keys[:-1], list(heads))), Name(self.place(keys[-1:], list(lasts)))
        cell = self.tensor(rule("head*count + last", head=head, count=len(lasts), last=last))
        return self.encoded(cell, [heads[x[:-1]] * len(lasts) + lasts[x[-1:]] for x in labels], range(len(labels)))


class _Merger:
    """Makes one tree of a look-up's values, with a table for each number in which they differ.

    A graph works out every branch for every row, so a tree for each group would cost rows times groups.
    """

    def __init__(self, writer: _OnnxWriter, place: str) -> None:
        self.writer, self.place = writer, Name(place)
        self.index = writer.add("Cast", place, to=TensorProto.INT64)
        self.known: dict[tuple[int, ...], Node] = {}

    def merged(self, trees: Sequence[Node]) -> Node:
        if (identities := tuple(map(id, trees))) not in self.known:
            self.known[identities] = self._merged(trees)
        return self.known[identities]

    def _merged(self, trees: Sequence[Node]) -> Node:
        first = trees[0]
        if all(tree is first for tree in trees):
            return first
        if len(shapes := _numbered(list(map(_shape, trees)))) > 1:
            kinds = [shapes[_shape(tree)] for tree in trees]
            kind = self._merged([Number(k) for k in kinds])
            branches = [
                self.merged([tree if own == k else stand_in for tree, own in zip(trees, kinds, strict=True)])
                for k, stand_in in sorted(dict(zip(kinds, trees, strict=True)).items())
            ]
            return cases((("==", kind, Number(k)) for k in range(len(shapes))), branches)
        if isinstance(first, Number):
            values = self.writer.constant([tree.value for tree in trees if isinstance(tree, Number)])
            return Name(self.writer.add("Gather", values, self.index))
        if lookups := [tree for tree in trees if isinstance(tree, Lookup)]:
            keys = map(self.merged, zip(*(each.keys for each in lookups), strict=True))
            table = {
                (float(k), *label): value
                for k, each in enumerate(lookups)
                for label, value in zip(each.labels, each.values, strict=True)
            }
            return lookup([self.place, *keys], table, self.merged([each.other for each in lookups]))
        if isinstance(first, Name):
            return first
        columns = zip(*(tree.arguments for tree in trees if isinstance(tree, Call)), strict=True)
        return Call(first.function, tuple(map(self.merged, columns)))


def _shape(node: Node) -> tuple[Any, ...]:
    """What trees must share at their roots to be merged."""
    if isinstance(node, Lookup):
        return "lookup", *(isinstance(label, str) for label in node.labels[0])
    return (node.function, len(node.arguments)) if isinstance(node, Call) else (node,) if isinstance(node, Name) else ()


def _numbered(items: Sequence[tuple[Any, ...]]) -> dict[tuple[Any, ...], int]:
    return {item: place for place, item in enumerate(dict.fromkeys(items))}


def _is_nearly_one(node: Node) -> bool:
    return isinstance(node, Number) and 0 < abs(node.value - 1) < float(np.finfo(np.float32).eps)
