"""The training means that contributions and smearing rest on, for each group or for the one model."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..base.arrays import Indices, Mask, Matrix
from ..data.block import Block
from ..data.rows import add
from ..data.table import Source, Table
from ..design.faults import Faults
from ..design.reader import Reading
from ..design.training import fitted_rows
from .scoring import Part
from .untransform import Transform

if TYPE_CHECKING:
    from .scorer import Scorer


def effects_of(scorer: "Scorer", source: Source, reading: Reading) -> dict[str, Any]:
    """Fields of a `Profile`. `source` and `reading` are the fit's."""
    terms, transform = scorer.first.terms, scorer.transform
    transform = transform if transform and transform.curve != "other" else None
    if not terms and transform is None:
        return {}
    usable, names = fitted_rows(source, scorer.design.outline, reading)
    with np.errstate(all="ignore"):
        sums = source.reduce(partial(_sums, scorer, reading, usable, transform), add, names)
        count, weight, *totals = sums.T
        found: dict[str, Any] = {}
        if terms:
            baseline, *centres = (total / count for total in totals[: 1 + len(terms)])
            found = {"baseline": baseline, "centres": dict(zip(terms, centres, strict=True))}
        if transform is not None:
            found["smearing"] = transform.offsets([total / weight for total in totals[bool(terms) + len(terms) :]])
    return found


def _sums(
    scorer: "Scorer", reading: Reading, usable: Callable[[Table], Mask], transform: Transform | None, table: Table
) -> Matrix:
    """For each group: its observations, its weight, its linear predictor and terms, and the smearing's summands."""
    fitted, weighting, terms = usable(table), reading.weighting, scorer.first.terms
    counts = (
        fitted * 1.0 if weighting.frequency is None else np.where(fitted, table.column(weighting.frequency).values, 0)
    )
    weights = np.where(fitted, weighting.of(table), 0.0) if weighting.fields else counts
    groups = scorer.groups_of(table)

    def of(part: Part, block: Block) -> tuple[Indices, Any]:
        rows, model = part.places(block.index), part.model
        with np.errstate(all="ignore"):
            plain = [model.eta(block), *model.term_values(block).values()] if terms else []
            weighted = transform.summands(block.y - model.mean(block)) if transform else []
        used = slice(None) if fitted[rows].all() else fitted[rows]
        count, weight = counts[rows][used], weights[rows][used]
        ones = np.ones(len(count))
        pairs = [(count, ones), (weight, ones), *((count, v[used]) for v in plain)]
        pairs += [(weight, v[used]) for v in weighted]
        if groups is None:
            return np.zeros(1, int), np.array([[by @ values for by, values in pairs]])
        present, codes = np.unique(groups[rows][used], return_inverse=True)
        return present, np.array([np.bincount(codes, by * values) for by, values in pairs]).T

    width = 2 + bool(terms) + len(terms) + (len(transform.summands(np.zeros(0))) if transform else 0)
    sums = np.zeros((scorer.group_count, width))
    for part in scorer.parts(table, Faults()):
        blocks = part.model.rows(part.table, part.model.reading(response=transform is not None, lenient=True))
        for present, totals in blocks.collect(partial(of, part)):
            sums[present] += totals
    return sums
