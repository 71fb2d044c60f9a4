"""The sparse solve, against dense linear algebra on the same columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import connected_components

from regressd.solver.base.errors import NotConverged
from regressd.solver.base.run import Limits, Run, running
from regressd.solver.linalg.row_products import lengths_of
from regressd.solver.linalg.sparse import Bordered, Factorisation, LevelBlock, SparseDesign, factorisation
from regressd.solver.linalg.sparse.plan import Effort


def dense(design):
    return design.times(np.eye(design.size))


def project(factor, x, w=None):
    """The coefficients of x on the design, and what they leave of it."""
    effects = factor.solve(factor.design.transposed_times(x, w), lengths_of(x, w))
    return effects, factor.design.residuals(x, effects)


def mix(design, columns, matrices):
    """Each level's q rows, multiplied by its block's q × q matrix."""
    return design.join([matrix @ piece for matrix, piece in zip(matrices, design.split(columns), strict=True)])


def panel(kind, workers, firms, rng, years=5):
    worker, year = np.divmod(np.arange(workers * years), years)
    if kind == "random":
        firm = rng.integers(firms, size=len(worker))
    elif kind == "dealt":
        firm = np.arange(len(worker)) % firms
    else:
        moves = (rng.random((workers, years)) < 0.15) * rng.integers(-2, 3, (workers, years))
        firm = ((rng.integers(firms, size=(workers, 1)) + moves.cumsum(axis=1)) % firms).ravel()
    return [LevelBlock(firm, firms), LevelBlock(worker, workers), LevelBlock(year, years)]


def test_the_design_has_each_rows_values_in_its_levels_columns():
    slopes = np.array([[1.0, 2], [1, 3], [1, 5]])
    design = SparseDesign([LevelBlock(np.array([1, 0, 1]), 2), LevelBlock(np.array([2, 2, 0]), 3, slopes)])
    pieces = [np.array([[10.0], [20]]), np.array([[1.0, 2], [3, 4], [5, 6]])]
    assert design.times(design.join(pieces)).tolist() == [20 + 5 + 12, 10 + 5 + 18, 20 + 1 + 10]
    assert design.split(design.transposed_times(np.ones(3)))[1].tolist() == [[1, 5], [0, 0], [2, 5]]


@pytest.mark.parametrize("seed", range(30))
def test_projection_and_rank_are_those_of_dummies(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 120)
    design = SparseDesign([LevelBlock(rng.integers(k, size=n), k) for k in rng.integers(1, 40, rng.integers(1, 5))])
    x, w = rng.normal(size=(n, 2)), rng.random(n) * (rng.random(n) > 0.1)
    z, root = dense(design), np.sqrt(w)[:, None]
    factor = Factorisation(design.gram(w), exact=True)
    expected = x - z @ np.linalg.lstsq(z * root, x * root, rcond=1e-10)[0]
    assert_allclose(project(factor, x, w)[1] * root, expected * root, atol=1e-9)
    assert factor.rank == np.linalg.matrix_rank(z * root)
    assert_allclose((w * factor.inverse().row_forms()).sum(), factor.rank)
    assert_allclose((z * root) @ factor.null_vectors(2), 0, atol=1e-9)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(("kind", "iterates"), [("random", True), ("movers", False), ("dealt", False)])
def test_each_panel_takes_its_route_to_the_planted_residuals(kind, iterates, count):
    rng = np.random.default_rng(1)
    design = SparseDesign(panel(kind, 4000, 903, rng, years=8)[:count])
    w = rng.random(design.n) + 0.1
    exact = Factorisation(design.gram(w), exact=True)
    noise = project(exact, rng.normal(size=design.n), w)[1]
    assert_allclose(design.transposed_times(noise, w), 0, atol=1e-9)
    x = np.c_[noise + design.times(rng.normal(size=design.size)), noise, np.ones(design.n)]
    assert_allclose(project(Factorisation(design.gram(w)), x, w)[1], np.c_[noise, noise, 0 * noise], atol=1e-9)
    assert design.plan(Effort.QUICK).dense != iterates
    if count == 2:
        assert exact.rank == design.size - connected_components(design.rows(w).T @ design.rows(w))[0]


def chained(rng):
    """Well connected levels, with a long chain hanging from them."""
    firm, worker, _ = panel("random", 1500, 900, rng, years=8)
    links = np.arange(2000)
    return [
        LevelBlock(np.r_[firm.codes, 899 + (links + 1) // 2], 1900),
        LevelBlock(np.r_[worker.codes, 1500 + links // 2], 2500),
    ]


def test_a_chain_that_stalls_conjugate_gradients_is_eliminated():
    rng = np.random.default_rng(2)
    design = SparseDesign(chained(rng))
    assert not design.plan(Effort.QUICK).dense
    within = project(Factorisation(design.gram()), rng.normal(size=design.n))[1]
    assert_allclose(within[-2000:], 0, atol=1e-8)  # Each link has a level to itself.
    assert design.effort == Effort.REDUCED


def test_a_few_large_firms_among_many_small_ones_give_the_exact_residuals():
    rng = np.random.default_rng(4)
    worker, shares = rng.integers(12_000, size=40_000), 1 / np.arange(1, 3001)
    home, other = (rng.choice(3000, count, p=shares / shares.sum()) for count in (12_000, 40_000))
    firm = np.where(rng.random(40_000) < 0.1, other, home[worker])
    design = SparseDesign([LevelBlock(worker, 12_000), LevelBlock(firm, 3000)])
    x = rng.normal(size=design.n)
    quick, exact = (project(Factorisation(design.gram(), exact), x)[1] for exact in (False, True))
    assert_allclose(quick, exact, atol=1e-9)
    assert_allclose(design.transposed_times(quick), 0, atol=1e-8)


def test_an_unfinished_solve_is_an_error(monkeypatch):
    rng = np.random.default_rng(2)
    design = SparseDesign(chained(rng))
    monkeypatch.setattr(factorisation, "MOST_STEPS", 3)
    with running(Run(Limits(max_memory_bytes=10**6))), pytest.raises(NotConverged, match="eight digits"):
        project(Factorisation(design.gram()), rng.normal(size=design.n))


@pytest.mark.parametrize("kind", ["random", "movers", "dealt"])
@pytest.mark.parametrize("qs", [(1, 1, 1), (2, 3, 1), (1, 2)])
def test_random_effects_have_the_dense_determinant_inverse_and_solution(kind, qs):
    rng = np.random.default_rng(3)
    blocks = panel(kind, 180, 163, rng)
    n = len(blocks[0].codes)
    order = rng.permutation(n)
    design = SparseDesign(
        [LevelBlock(b.codes[order], b.levels, rng.normal(size=(n, q))) for b, q in zip(blocks, qs, strict=False)]
    )
    lambdas = [np.tril(rng.normal(size=(q, q))) for q in qs]
    lambdas[1][:, -1] = 0  # A variance on the boundary.
    transposes = [each.T for each in lambdas]
    w, x, y = rng.random(n), rng.normal(size=(n, 2)), rng.normal(size=n)
    z = dense(design) @ mix(design, np.eye(design.size), lambdas)
    both = np.c_[z, x]
    whole = both.T * w @ both + np.diag(np.r_[np.ones(design.size), 0, 0])
    gram = design.gram(w).scaled(lambdas)
    factor = Factorisation(gram.plus([1.0] * len(qs)), exact=True)
    joint = Bordered(factor, mix(design, design.transposed_times(x, w), transposes), x.T * w @ x)

    assert_allclose(factor.log_determinant, np.linalg.slogdet(whole[:-2, :-2])[1])
    assert_allclose(joint.log_determinant, np.linalg.slogdet(whole)[1])
    solution = np.concatenate(joint.solve(z.T @ (w * y), x.T @ (w * y)))
    assert_allclose(solution, np.linalg.solve(whole, both.T @ (w * y)), atol=1e-10)
    expected = np.linalg.inv(whole[:-2, :-2])
    assert_allclose(factor.inverse().scaled(transposes).row_forms(), (z @ expected * z).sum(axis=1), atol=1e-10)
    assert_allclose(factor.inverse().diagonal, np.diag(expected))


def test_penalties_may_be_matrices_or_hold_a_level_at_zero():
    rng = np.random.default_rng(4)
    design = SparseDesign(
        [LevelBlock(np.arange(60) % 7, 7, rng.normal(size=(60, 2))), LevelBlock(np.arange(60) % 3, 3)]
    )
    z, y, matrix = dense(design), rng.normal(size=60), np.array([[2.0, 1], [1, 3]])
    whole = z.T @ z + mix(design, np.eye(17), [matrix, np.zeros((1, 1))])
    free = np.arange(17) != 14
    factor = Factorisation(design.gram().plus([matrix, np.array([np.inf, 0, 0])]), exact=True)
    solution = factor.solve(z.T @ y)
    assert_allclose(solution[free], np.linalg.solve(whole[np.ix_(free, free)], (z.T @ y)[free]))
    assert solution[14] == 0
    assert factor.aliased.tolist() == (~free).tolist()


@pytest.mark.parametrize("sides", [1, 4, 9])
@pytest.mark.parametrize("kind", ["random", "movers"])
def test_any_number_of_sides_in_any_number_of_tasks_has_the_dense_products(monkeypatch, kind, sides):
    monkeypatch.setattr("regressd.solver.linalg.sparse.multiply.TASK_ENTRIES", 50)
    monkeypatch.setattr("regressd.solver.linalg.sparse.design.TASK_ENTRIES", 777)
    rng = np.random.default_rng(sides)
    design = SparseDesign(panel(kind, 400, 170, rng, years=12))
    w, x, z = rng.random(design.n) + 0.1, rng.normal(size=(design.n, sides)), design.rows(np.ones(design.n)).toarray()
    gram, right, matrix = design.gram(w), z.T * w @ x, z.T * w @ z
    assert_allclose(gram.times(right), matrix @ right, atol=1e-9)
    assert_allclose(design.beside(x, x[0], right[:, 0]), x @ x[0] + z @ right[:, 0], atol=1e-10)
    expected = np.linalg.lstsq(matrix, right, rcond=1e-10)[0]
    near = (expected + rng.normal(size=expected.shape) / 100)[:, : sides - 1]
    # A loose solve leaves an error of its square in the products.
    found, products = Factorisation(gram).eliminate(right, np.zeros(sides), 1e6, near)
    assert_allclose(z @ found, z @ expected, atol=1e-3)
    assert_allclose(products, right.T @ expected, atol=1e-7)
