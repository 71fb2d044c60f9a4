"""Which columns of a coded design to leave out: as in R, each one that follows from those before it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from ...base.arrays import Indices, Mask, Matrix, Vector
from ...base.run import checkpoint
from ...data.block import Block
from .arrangement import Arrangement, upper_triangle
from .within import Within

INVOLVED = 1e-7  # The share of a dependency below which a column has no part in it.
UNMOVED = 1e-11  # A true dependency moves no row by more than this share of its largest term.
DRAWS = 32  # Null vectors at a time. They settle as many dependencies in each set of linked columns.


def last_of_dependencies(own: Arrangement, within: Within) -> Indices:
    """Some of the design's columns that earlier ones determine, given equations that have `aliased` coefficients.

    Dependencies among the levels alone come first. Those that share no rows are settled together.
    """
    width, aliased = own.coded.width, within.aliased
    if count := len(aliased[aliased >= width][:DRAWS]):
        vectors = within.factorisation.exactly().null_vectors(count)
        involved = np.abs(vectors).max(axis=1) > INVOLVED
        labels = linked_sets(upper_triangle(within.factorisation.matrix), involved)[involved]
        columns, vectors = own.columns[width:][involved], vectors[involved]
    else:
        vectors = np.array([within.null_vector(seed) * within.sizes for seed in range(min(len(aliased), DRAWS))]).T
        involved = np.abs(vectors).max(axis=1) > INVOLVED
        columns, vectors, labels = own.columns[involved], vectors[involved], np.zeros(involved.sum(), int)
    order = np.argsort(-columns)
    chosen = columns[order][_pivots(vectors[order], labels[order])]
    return chosen if len(chosen) else own.columns[aliased]


def entry_sizes(block: Block) -> Vector:
    """The typical size of each column's entries, leaving out the zeros of other levels' rows."""
    assert block.indicators is not None
    counts = replace(block.indicators, values=None).transposed_times(np.ones(block.dense.shape), np.ones(len(block)))
    squares = block.squares()
    return np.where(squares > 0, np.sqrt(squares / np.maximum(counts, 1)), 1.0)


def completed(amounts: Vector, block: Block, own: Arrangement, within: Within) -> Vector:
    """Given `amounts` of the columns that are held, the design's coefficients that change no row of `block`."""
    for _ in range(2):  # The second round restores the digits that nearly dependent terms cost the first.
        amounts = amounts - own.reported(within.solve(within.weighted(block.times(amounts)))[0])
    return amounts


def null_vector(block: Block, own: Arrangement, within: Within, redundant: Sequence[int]) -> Vector:
    """Random coefficients that change no row of `block`, given the `redundant` columns, which `own` holds at 0."""
    amounts = np.zeros(block.width)
    amounts[list(redundant)] = np.random.default_rng(0).uniform(1, 2, len(redundant))
    return completed(amounts / entry_sizes(block), block, own, within)


def involved_in(block: Block, null: Vector) -> Mask:
    """The columns that take part in the dependencies of a `null_vector`."""
    return np.asarray(np.abs(null * entry_sizes(block)) > INVOLVED)


def is_idle(block: Block, null: Vector) -> bool:
    """Whether these coefficients change no row, as opposed to changing them very little."""
    return bool(np.abs(block.times(null)).max() <= UNMOVED * np.abs(null * entry_sizes(block)).max())


def linked_sets(links: Any, used: Mask) -> Indices:
    """A label for each column. Those that are `used` share one if a chain of `links` among them joins them."""
    labels = np.full(len(used), -1)
    labels[used] = csgraph.connected_components(links[used][:, used], directed=False)[1]
    return labels


def _pivots(rows: Matrix, labels: Indices) -> Indices:
    """Among the rows of each label, those that are no combination of the ones before."""
    places, pivots = np.arange(len(rows)), [np.zeros(0, int)]
    for _ in range(rows.shape[1]):
        checkpoint()
        _, firsts, members = np.unique(labels, return_index=True, return_inverse=True)
        pivots.append(places[firsts])
        units = (rows[firsts] / np.linalg.norm(rows[firsts], axis=1, keepdims=True))[members]
        for _ in range(2):  # The second pass takes out what rounding left of the first.
            rows = rows - np.einsum("ij,ij->i", rows, units)[:, None] * units
        left = np.abs(rows).max(axis=1) > INVOLVED
        rows, labels, places = rows[left], labels[left], places[left]
    return np.concatenate(pivots)
