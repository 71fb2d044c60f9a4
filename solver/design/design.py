"""A formula with all that it learned from the training rows: enough to build the columns of any table."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import Vector
from ..base.errors import shorten
from ..base.run import require_within
from ..data.table import Kind, Label
from ..expression.nodes import Name, Node
from .factors import Category, Factor, width_of
from .layout import Layout, is_coded
from .learner import Classes as Classes
from .learner import Learner, Teacher, same_label
from .learner import check_use as check_use
from .outline import Outline
from .terms import Term

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Design:
    """`kinds`, `widths` (of matrix columns), `learned` and `shift` are plain data; the rest follows from them.

    `shift` is taken off each column so that an offset, such as a timestamp's, costs no digits.
    `classes` is set where the response is a label. y is 1 for the `positive` one of two, or else the label's place.
    """

    outline: Outline
    kinds: Mapping[str, Kind]
    widths: Mapping[str, int]
    learned: Mapping[str, Any]
    response: Node
    classes: Category | None
    layout: Layout
    offset: Node | None
    curve: Node | None
    names: Sequence[str]
    shift: Vector
    positive: int | None = 1

    @property
    def intercept(self) -> bool:
        return self.outline.intercept

    @cached_property
    def inputs(self) -> dict[str, Kind]:
        """The columns that a prediction needs."""
        return {name: self.kinds[name] for name in self.outline.inputs}

    def without_indicators(self) -> "Design":
        """The columns that remain once the coded terms are set apart."""
        return self._without_indicators

    @cached_property
    def _without_indicators(self) -> "Design":
        layout, kept = self.layout, self.layout.dense_places
        terms = [term for term in layout.terms if not is_coded(term)]
        names = [self.names[j] for j in kept.tolist()]
        return replace(self, layout=Layout(terms, self.intercept), names=names, shift=self.shift[kept])

    @cached_property
    def spans(self) -> dict[str, range]:
        """Each term as written, with its columns."""
        places = self.layout.places
        names = (":".join(map(str, term)) for term in self.outline.terms)
        return dict(zip(names, map(range, places, places[1:]), strict=False))

    @cached_property
    def categories(self) -> list[Category]:
        """Those among the terms, each once."""
        factors = (factor for term in self.layout.terms for factor in term)
        return list({factor.text: factor for factor in factors if isinstance(factor, Category)}.values())

    @cached_property
    def baselines(self) -> dict[str, Label]:
        """The level of each category that the others are compared with."""
        factors = (factor for term in self.layout.terms for factor in term)
        return {factor.text: factor.levels[0] for factor in factors if isinstance(factor, Category) and factor.skipped}

    @cached_property
    def known_levels(self) -> dict[str, Sequence[Label]]:
        """For each column that is a category as it stands."""
        factors = [self.classes, *(factor for term in self.layout.terms for factor in term)]
        return {f.node.name: f.levels for f in factors if isinstance(f, Category) and isinstance(f.node, Name)}

    def columns_of(self, name: str) -> list[int]:
        """The columns that a coefficient's name, or a whole term as written, stands for."""
        wanted = _squeezed(name)
        exact = [j for j, other in enumerate(self.names) if other == name]
        alike = exact or [j for j, other in enumerate(self.names) if _squeezed(other) == wanted]
        return alike or [j for term, span in self.spans.items() if _squeezed(term) == wanted for j in span]


def _squeezed(text: str) -> str:
    return text.replace(" ", "").replace("`", "").replace("**", "^")


def build_design(
    outline: Outline,
    kinds: Mapping[str, Kind],
    widths: Mapping[str, int],
    teacher: Teacher,
    labelled: Classes | None = None,
) -> Design:
    """The design, not yet shifted. `teacher` learns from data, or recalls what a stored model learned."""
    builder = Learner(kinds, widths, teacher)
    classes = labelled and builder.classes(outline.response, labelled)
    response = classes.node if classes else builder.arithmetic(outline.response)
    factors = {node: builder.factor(node) for node in dict.fromkeys(itertools.chain(*outline.terms))}
    terms = _code_categories(outline, factors)
    _require_room(terms, outline.intercept)
    layout = Layout(terms, outline.intercept)
    width = layout.places[-1]
    names = made_unique([INTERCEPT] * outline.intercept + [name for term in terms for name in names_of(term)])
    offset = builder.arithmetic(outline.offset) if outline.offset else None
    curve = builder.arithmetic(outline.curve) if outline.curve else None
    many, positive, _ = labelled or Classes()
    code = None if many else int(not (classes and positive is not None and same_label(positive, classes.levels[0])))
    parts = (response, classes, layout, offset, curve, names)
    return Design(outline, kinds, widths, builder.learned, *parts, np.zeros(width), code)


def _require_room(terms: Sequence[tuple[Factor, ...]], intercept: bool) -> None:
    """A coded term counts once for each number that a row has in it, and its columns count as levels."""
    count = int(intercept)
    for term in terms:
        if is_coded(term):
            text = shorten(":".join(factor.text for factor in term if isinstance(factor, Category)))
            require_within("max_levels", math.prod(map(width_of, term)), f"The number of columns of {text}")
            term = tuple(factor for factor in term if not isinstance(factor, Category))
        count += math.prod(map(width_of, term))
    require_within("max_terms", count, "The number of terms after expansion")


def names_of(term: Sequence[Factor]) -> list[str]:
    """As in R, the first factor varies fastest."""
    combinations = itertools.product(*(factor.names() for factor in reversed(term)))
    return [":".join(reversed(parts)) for parts in combinations]


def made_unique(names: list[str]) -> list[str]:
    """Coefficients are looked up by name, so the second x of x + poly(x, 2) is x.1, as in R's `make.unique`."""
    taken, repeats, unique = set(names), dict[str, int](), []
    for name in names:
        count = repeats.get(name, 0)
        while count and f"{name}.{count}" in taken:
            count += 1
        repeats[name] = count + 1
        unique.append(f"{name}.{count}" if count else name)
    return unique


def _code_categories(outline: Outline, factors: Mapping[Node, Factor]) -> list[tuple[Factor, ...]]:
    """A category loses its first level where the rest of its term is already spanned.

    Chambers and Hastie (1992), "Statistical Models in S", section 2.4.1.
    """
    categories = {node for node, factor in factors.items() if isinstance(factor, Category)}
    if not categories:
        return [tuple(factors[node] for node in term) for term in outline.terms]
    # The sets of categories in the terms so far, for each set of numeric factors.
    spanned: dict[frozenset[Node], list[frozenset[Node]]] = {frozenset(): [frozenset()] * outline.intercept}
    coded: dict[Term, tuple[Factor, ...]] = {}
    for term in sorted(outline.terms, key=len):
        own = frozenset(term) & categories
        earlier = spanned.setdefault(frozenset(term) - own, [])
        parts = [factors[node] for node in term]
        for k, (node, part) in enumerate(zip(term, parts, strict=True)):
            # A lone level keeps its column, to be reported as redundant and not lost in silence.
            if isinstance(part, Category) and any(own - {node} <= other for other in earlier):
                parts[k] = replace(part, skipped=int(len(part.levels) > 1))
        coded[term] = tuple(parts)
        earlier.append(own)
    return [coded[term] for term in outline.terms]
