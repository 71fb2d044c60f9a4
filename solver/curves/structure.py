"""What the shape of an expression says about its parameters."""

from collections.abc import Sequence

from solver.expression.graph import Graph
from solver.expression.nodes import Name

WAVES = ("sin", "cos")
_NONLINEAR = 2


def linear_parameters(graph: Graph, root: int, parameters: Sequence[Name]) -> list[Name]:
    """A large set of parameters in which the expression is affine, all at once."""
    parts = graph.parts([root])
    # Of two that multiply each other, the outer one scales more of the curve.
    candidates = [name for name in parameters if _is_affine(graph, parts, {name})]
    candidates.sort(key=lambda name: len(graph.parts([root], through=name)))
    if _is_affine(graph, parts, set(candidates)):
        return candidates
    choices = []
    for order in (candidates, candidates[::-1]):
        chosen: list[Name] = []
        for name in order:
            if _is_affine(graph, parts, {*chosen, name}):
                chosen.append(name)
        choices.append(chosen)
    return max(choices, key=len)


def _is_affine(graph: Graph, parts: Sequence[int], names: set[Name]) -> bool:
    degrees: dict[int, int] = {}
    for vertex in parts:
        function, arguments, leaf = graph.vertices[vertex]
        inner = [degrees[argument] for argument in arguments]
        if not any(inner):
            degrees[vertex] = int(leaf in names)
        elif function == "*":
            degrees[vertex] = sum(inner)
        elif (
            function in ("+", "-", "negate")
            or (function, inner[-1]) == ("/", 0)
            or (function, inner[0]) == ("where", 0)
        ):
            degrees[vertex] = max(inner)
        else:
            degrees[vertex] = _NONLINEAR
    return degrees[parts[-1]] < _NONLINEAR


def components(graph: Graph, root: int, nonlinear: Sequence[Name]) -> list[list[Name]]:
    """The nonlinear parameters of each term and factor, such as one peak's place and width, in written order."""
    found, pending, seen = [], [(root, True)], {root}
    while pending:
        vertex, in_sum = pending.pop()
        function, arguments, _ = graph.vertices[vertex]
        if function in ("+", "-", "*", "/", "negate", "where", "min", "max"):
            pending += [(argument, function in ("+", "-")) for argument in reversed(arguments) if argument not in seen]
            seen.update(arguments)
        partial_sum = in_sum and function in ("+", "-")
        if not partial_sum and (names := _in_written_order(graph, vertex, nonlinear)) and names not in found:
            found.append(names)
    return found


def _in_written_order(graph: Graph, root: int, among: Sequence[Name]) -> list[Name]:
    leaves = (graph.vertices[vertex].leaf for vertex in graph.parts([root]))
    return [leaf for leaf in leaves if isinstance(leaf, Name) and leaf in among]


def wave_angles(graph: Graph, root: int, parameters: Sequence[Name]) -> list[int]:
    """The arguments of sines and cosines that depend on the parameters."""
    angles = (angle for vertex in graph.parts([root]) for wave in WAVES for angle in graph.operands(vertex, wave))
    return [angle for angle in dict.fromkeys(angles) if not graph.names[angle].isdisjoint(parameters)]
