"""Covariances that hold when the errors' variances differ, or when rows move together in clusters or in time.

MacKinnon and White (1985), "Some heteroskedasticity-consistent covariance matrix estimators with improved finite
sample properties", and Zeileis, Köll and Graham (2020), "Various versatile variances", whose adjustments these are.
Scores are taken in the coordinates in which the Hessian is the identity, so the meat's root is the covariance's.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import InvalidRequest, Notice, RowText, shorten
from ..base.run import require_memory
from ..data.block import Block, join_blocks, join_columns
from ..data.codes import numbered
from ..data.rows import Rows
from ..data.table import Column, spell
from ..design.form import Form
from ..estimators.coded import Whitener
from ..estimators.fit import Influence, Whitened
from ..estimators.spec import FitSpec
from ..linalg.products import gram
from ..linalg.row_products import sums_by
from ..linalg.triangles import stack_triangles, triangle_of
from ..model.uncertainty import Uncertainty

if TYPE_CHECKING:
    from .coded_meat import CodedMeat

# The power of 1 - leverage that divides each score.
POWERS = {"hc0": 0.0, "hc1": 0.0, "hc2": 0.5, "hc3": 1.0}
FULL_LEVERAGE = 1 - 1e-10
# Scores that cancel leave rounding. An error this far below what scores of their usual size would give is only that.
RESOLUTION = 1e-8
CHOLESKY_RCOND = 1e-2  # Below this, the scores' squares have lost digits that QR keeps.
ALONE = ' alone determines a coefficient (its leverage is 1). Use "hc1", or remove the term that singles it out.'
_INDEFINITE = Notice(
    "indefinite_covariance",
    "Multi-way clustering gave some combination of the coefficients a negative variance, which was set to 0 as fixest "
    "does. It is a sign of too few clusters, so treat the standard errors with care.",
)


def _uncertainty(influence: Influence, meat_root: Matrix, size: float) -> Uncertainty:
    """`size` is the length of all the whitened scores, before any of them cancel."""
    root = influence.root
    return Uncertainty(
        root @ meat_root, influence.df, resolution=root * (RESOLUTION * size / max(root.shape[1], 1) ** 0.5)
    )


def _on_codes(influence: Influence, kind: str | None = None) -> "CodedMeat | None":
    """All the rows' scores, if they can stay on codes. With a `kind`, they are its `row_scores`."""
    rows, coded = influence.rows, influence.coded
    if coded is None or not coded.has_room(rows):
        return None
    from .coded_meat import CodedMeat  # It needs scipy's sparse matrices, which are slow to import.

    found = coded(block := rows.whole())
    if kind is not None and POWERS[kind]:
        checked_leverages(found.curvatures, kind)
    return CodedMeat(block, found.columns, found.scores if kind is None else row_scores(found, kind, block), coded.root)


def _size(found: Whitened) -> float:
    return float(np.square(found.scores) @ np.einsum("ij,ij->i", found.columns, found.columns))


def by_rows(influence: Influence, kind: str) -> Uncertainty:
    """As R's `vcovHC`."""
    if not influence.root.shape[1]:
        return Uncertainty(influence.root, influence.df)
    if (coded := _on_codes(influence, kind)) is None or (root := coded.root_by_rows()) is None:
        root = influence.rows.reduce(partial(_block_triangle, influence.whiten, kind), stack_triangles).T
    adjustment = influence.rows.n / (influence.rows.n - influence.parameters) if kind == "hc1" else 1.0
    return _uncertainty(influence, root * math.sqrt(adjustment), float(np.linalg.norm(root)))


def row_scores(whitened: Whitened, kind: str, block: Block) -> Vector:
    """Those whose squares weigh the rows in the meat."""
    _, scores, _ = found = whitened.per_observation(block)
    if POWERS[kind]:
        leverages = checked_leverages(found.leverages(), kind)
        if leverages.max() > FULL_LEVERAGE:
            raise undefined_errors(kind, RowText("row ", block.index[leverages.argmax()], ALONE))
        scores = scores / (1 - leverages) ** POWERS[kind]
    return scores if block.counts is None else scores * np.sqrt(block.counts)


def _block_triangle(whiten: Callable[[Block], Whitened], kind: str, block: Block) -> Matrix:
    columns, scores = (found := whiten(block)).columns, row_scores(found, kind, block)
    triangle, failed = lapack.dpotrf(gram(columns, np.square(scores)))
    is_sound = not failed and lapack.dtrcon(triangle)[0] > CHOLESKY_RCOND
    return triangle if is_sound else triangle_of(np.asfortranarray(columns * scores[:, None]))


def checked_leverages(values: Vector, kind: str) -> Vector:
    if np.isnan(values).any():
        raise undefined_errors(kind, 'this model gives its rows no leverage. Use "hc0" or "hc1".')
    return values


def undefined_errors(kind: str, culprit: str) -> InvalidRequest:
    """`culprit` may name a row."""
    return InvalidRequest(f"{kind} is undefined here, because " + culprit, field="std_errors")


class _Sums(NamedTuple):
    """One row of `values` for each of the `labels`."""

    labels: Column
    values: Matrix


def _summed(labels: Column, columns: Matrix, factors: Sequence[Vector]) -> _Sums:
    """The sums for each label of the `columns` times each of the `factors`, side by side."""
    places, firsts, _ = numbered([labels])
    sums = np.hstack([sums_by(places, len(firsts), columns, factor) for factor in factors])
    return _Sums(labels.take(firsts), sums)


def _merged(parts: list[_Sums]) -> _Sums:
    values = np.concatenate([part.values for part in parts])
    return _summed(join_columns([part.labels for part in parts]), values, [np.ones(len(values))])


def require_clusters(count: int, name: str) -> int:
    if count < 2:
        detail = f"Clustering needs two clusters or more, but {shorten(name)!r} is the same in every row fitted."
        raise InvalidRequest(detail, field="cluster")
    return count


def _gathered(first: list[_Sums], second: list[_Sums]) -> list[_Sums]:
    """Adds up only when the parts have doubled in size, so that many small clusters cost no quadratic time."""
    parts = first + second
    size = sum(part.values.size for part in parts)
    require_memory(4 * size, "the clusters' sums")
    return parts if size < 2 * parts[0].values.size else [_merged(parts)]


def _cluster_sums(whiten: Callable[[Block], Whitened], name: str, kind: str, block: Block) -> tuple[list[_Sums], float]:
    columns, scores, curvatures = found = whiten(block)
    factors = [scores]
    if POWERS[kind]:
        require_memory(
            8 * len(np.unique(block.columns[name].values)) * columns.shape[1] ** 2, "the clusters' leverages"
        )
        factors += [checked_leverages(curvatures, kind) * column for column in columns.T]
    return [_summed(block.columns[name], columns, factors)], _size(found)


def by_clusters(
    influence: Influence, kind: str, names: Sequence[str], form: Form
) -> tuple[Uncertainty, int, list[Notice]]:
    """As R's `vcovCL` for one column, and as fixest for several. Also the fewest clusters that any of them has."""
    rows, width = influence.rows, influence.root.shape[1]
    adjustment = (rows.n - 1) / (rows.n - influence.parameters) if kind == "hc1" else 1.0
    if len(names) > 1 and width:
        return _multi_way(influence, names, adjustment, form)
    if not width:
        return Uncertainty(influence.root, influence.df), rows.n, []
    if not POWERS[kind] and (coded := _on_codes(influence)):
        cells, count, _ = next(cluster_cells(coded.block, names))
        if (root := coded.root_by_cells(cells, count)) is not None:
            return _uncertainty(influence, root * math.sqrt(adjustment * count / (count - 1)), coded.size), count, []
    if isinstance(influence.whiten, Whitener) and not POWERS[kind]:  # It holds all the rows.
        values, size = influence.whiten.cluster_sums(names[0])
    else:
        of_block = partial(_cluster_sums, influence.whiten, names[0], kind)
        parts, squares = rows.reduce(of_block, lambda a, b: (_gathered(a[0], b[0]), a[1] + b[1]))
        (labels, values), size = _merged(parts), math.sqrt(squares)
    count, scores = require_clusters(len(values), names[0]), values[:, :width]
    if POWERS[kind]:
        leverages, axes = np.linalg.eigh(values[:, width:].reshape(count, width, width))
        if leverages.max() > FULL_LEVERAGE:
            label = labels.label(labels.values[leverages[:, -1].argmax()])
            raise undefined_errors(kind, f"the cluster {shorten(spell(label))!r}{ALONE}")
        along = np.einsum("gjk,gj->gk", axes, scores) / (1 - leverages) ** POWERS[kind]
        scores = np.einsum("gjk,gk->gj", axes, along)
    else:
        adjustment *= count / (count - 1)
    meat_root = triangle_of(np.array(scores, order="F")).T * math.sqrt(adjustment)
    return _uncertainty(influence, meat_root, size), count, []


def _all_scores(influence: Influence, names: Sequence[str], purpose: str) -> Block:
    """Every row's whitened score as the design of one block, with the columns `names`."""
    require_memory(3 * influence.rows.most_rows * (influence.root.shape[1] + len(names) + 2), purpose)
    whiten = influence.whiten

    def of(block: Block) -> Block:
        columns, scores, _ = whiten(block)
        return Block(
            columns * scores[:, None], block.y, block.index, columns={name: block.columns[name] for name in names}
        )

    return join_blocks(influence.rows.collect(of))


def cluster_cells(block: Block, names: Sequence[str]) -> Iterator[tuple[Indices, int, float]]:
    """For each subset of the columns: the rows' cells, how many there are, and its sign in inclusion and exclusion."""
    for size in range(1, len(names) + 1):
        for chosen in combinations(names, size):
            cells, firsts, _ = numbered([block.columns[name] for name in chosen])
            yield cells, require_clusters(len(firsts), chosen[0]), 1.0 if size % 2 else -1.0


def _multi_way(
    influence: Influence, names: Sequence[str], adjustment: float, form: Form
) -> tuple[Uncertainty, int, list[Notice]]:
    """Cameron, Gelbach and Miller (2011), "Robust inference with multiway clustering": inclusion and exclusion."""
    if coded := _on_codes(influence):
        subsets = list(cluster_cells(coded.block, names))
        meat, size_of_scores = coded.signed(subsets), coded.size
    else:
        block = _all_scores(influence, names, "multi-way clustering")
        subsets = list(cluster_cells(block, names))
        sums = ((sign, sums_by(cells, count, block.x)) for cells, count, sign in subsets)
        meat = sum((sign * each.T @ each for sign, each in sums), np.zeros((block.width, block.width)))
        size_of_scores = float(np.linalg.norm(block.x))
    fewest = min(count for _, count, _ in subsets)
    values, vectors = np.linalg.eigh(meat * (adjustment * fewest / (fewest - 1)))
    found = _uncertainty(influence, vectors * np.sqrt(np.maximum(values, 0.0)), size_of_scores)
    if values[0] > -RESOLUTION * size_of_scores**2 / len(values):
        return found, fewest, []
    reported = form.reported(influence.root @ vectors)
    values, vectors = np.linalg.eigh((reported * values) @ reported.T)
    return replace(found, root=form.working(vectors * np.sqrt(np.maximum(values, 0.0)))), fewest, [_INDEFINITE]


def lags_for(spec: FitSpec, rows: Rows) -> int:
    """By default the rule of thumb of Newey and West (1994), or as many as the longest series has."""
    assert spec.std_errors is not None
    if spec.std_errors.lags is not None:
        return spec.std_errors.lags
    longest = rows.count
    if panel := spec.panel:
        longest = int(numbered([join_columns(rows.collect(lambda block: block.columns[panel]))]).sizes.max())
    return min(int(4 * (rows.n / 100) ** (2 / 9)), longest - 1)


def series_order(block: Block, lags: int, time: str, panel: str | None) -> tuple[Indices, Indices]:
    """The rows by series and time, and each row's series."""
    n, times = len(block), block.columns[time].values
    series = np.zeros(n, int) if panel is None else np.unique(block.columns[panel].values, return_inverse=True)[1]
    order = np.argsort(times)
    order = order if panel is None else order[np.argsort(series[order], kind="stable")]
    if len(twins := np.flatnonzero((np.diff(times[order]) == 0) & (np.diff(series[order]) == 0))):
        after = (
            f" repeats a value of {shorten(time)!r}. Set panel to the column that names each series, or use cluster."
        )
        detail = RowText(
            '"hac" errors need one row for each time, but row ', block.index[order[twins[0] :][:2].max()], after
        )
        raise InvalidRequest(detail, field="time")
    if lags >= np.bincount(series).max():
        raise InvalidRequest(f"lags is {lags:,}, but no series has more rows than that.", field="std_errors")
    return order, series


def newey_west(influence: Influence, lags: int, time: str, panel: str | None) -> Uncertainty:
    """Newey and West (1987), within each series. Bartlett's weights make the meat a sum of squared moving sums."""
    n = influence.rows.count
    if coded := _on_codes(influence):
        order, series = series_order(coded.block, lags, time, panel)
        if (root := coded.root_in_series(order, series[order], lags)) is not None:
            return _uncertainty(influence, root * math.sqrt(n / (n - influence.parameters)), coded.size)
    block = _all_scores(influence, [time, *([panel] if panel else [])], "Newey-West errors")
    order, series = series_order(block, lags, time, panel)
    require_memory(3 * (length := n + lags * (int(series.max()) + 1)) * block.x.shape[1], "Newey-West errors")
    spaced = np.zeros((length + lags + 1, block.x.shape[1]))  # Zeros between the series keep their sums apart.
    spaced[np.arange(n) + lags * (series[order] + 1) + 1] = block.x[order]
    running = np.cumsum(spaced, axis=0)
    moving = np.asfortranarray(running[lags + 1 :] - running[: -lags - 1])
    adjustment = n / (n - influence.parameters) / (lags + 1)
    return _uncertainty(influence, triangle_of(moving).T * math.sqrt(adjustment), float(np.linalg.norm(block.x)))
