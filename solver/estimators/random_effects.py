"""A fit's random terms: from its rows to the sparse design, and from its optimum to the model and the reply."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Matrix, Vector
from ..base.errors import InvalidRequest, NotFinite, Notice, RowText, Separation, TooFewRows, listing, shorten
from ..base.run import require_memory
from ..data.block import Block
from ..data.codes import numbered
from ..data.table import spell
from ..design.groupings import Grouping
from ..design.random_terms import RandomFormula, Slopes
from ..linalg import products, sparse
from ..losses.binary import Logistic
from ..losses.families import NegativeBinomialFamily
from ..losses.likelihood import Likelihood, is_binomial
from ..losses.loss import Loss
from ..losses.squared import Squared
from ..model.mixed import CrossCovariance, RandomEffects
from ..model.satterthwaite import Satterthwaite
from ..optimize.mixed.components import places_of, times_l
from ..optimize.mixed.solve import Posterior, covariance_root
from .spec import FitSpec

FEW_GROUPS = 5
COLLINEAR = 1e-13  # An eigenvalue of the slopes' correlations that is rounding.
UNIT_CORRELATION = 1e-9  # A singular covariance gives ±1 but for rounding.
MOST_LINKS = 50_000  # Pairs of crossed levels whose covariances a model keeps. Past it, they would be as many as rows.
# The variance of the latent error that each link stands for (Nakagawa, Johnson and Schielzeth 2017).
LATENT_VARIANCES = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}
_UNDETERMINED = Notice(
    "variances_not_determined",
    "Other variances fit just as well, so those shown are arbitrary, as are the errors of terms that are constant "
    "within groups. The usual causes: a grouping that is also a fixed term, two that split the rows alike, or a "
    "slope on a column that is constant within each group. Remove that random effect.",
)


class RandomTerm(NamedTuple):
    """A random term on some rows. `moments` are the mean products of its columns."""

    grouping: Grouping
    slopes: Slopes
    block: sparse.LevelBlock
    moments: Matrix

    def __str__(self) -> str:
        return shorten(self.slopes.spelled(self.grouping.term))


def terms_on(block: Block, written: Sequence[tuple[RandomFormula, Slopes]], spec: FitSpec) -> list[RandomTerm]:
    # Where a row's own variance is unknown, or one trial cannot show it, a group needs more rows than effects.
    loss = spec.loss
    has_own_noise = spec.sigma is None if isinstance(loss, Squared) else isinstance(loss, Logistic) and not spec.weights
    keys = {
        each.groups: Grouping.checked(each.group, {name: block.columns[name] for name in each.groups})
        for each, _ in written
    }
    numbering, terms = {groups: numbered(list(rows.keys.values())) for groups, rows in keys.items()}, []
    for each, slopes in written:
        codes, firsts, _ = numbering[each.groups]
        grouping = keys[each.groups].take(firsts)
        values = None if slopes.design is None else slopes.values(block)
        moments = np.ones((1, 1)) if values is None else products.gram(values, block.counts) / block.n
        terms.append(term := RandomTerm(grouping, slopes, sparse.LevelBlock(codes, len(firsts), values), moments))
        if values is not None and not np.isfinite(moments).all():
            row, after = block.index[np.argmin(np.isfinite(values).all(axis=1))], ". Correct or remove that row."
            raise NotFinite(RowText(f"{term} is not finite in row ", row, after), field="formula")
        _check(term, block.n if has_own_noise else math.inf)
        if is_binomial(loss) and values is None:
            _refuse_separation(term, block)
    for a, b in combinations(terms, 2):
        if a.grouping.keys.keys() == b.grouping.keys.keys() and (both := {*a.slopes.names} & {*b.slopes.names}):
            detail = f"{a} and {b} both give each group its own {listing(sorted(both))}."
            raise InvalidRequest(f"{detail} Keep one, or write (0 + x | g) for a slope alone.", field="formula")
    return terms


def _check(term: RandomTerm, n: float) -> None:
    name, levels, q = shorten(term.grouping.term), len(term.grouping), term.block.q
    if levels < 2:
        raise TooFewRows(f"{name} has one level, so it has no variance. Remove {term}.", field="formula")
    if levels >= n:
        raise TooFewRows(
            f"Each level of {name} has one row, so its variance cannot be told from that of the rows. Remove {term}, "
            "or group by a column whose values repeat.",
            field="formula",
        )
    if levels * q >= n:
        raise TooFewRows(
            f"{term} has {levels * q:,} effects for {n:,} rows, so their variances cannot be told from that of the "
            f"rows. Keep fewer slopes, or only (1 | {name}).",
            field="formula",
        )
    sizes = np.sqrt(term.moments.diagonal())
    if not sizes.all() or np.linalg.eigvalsh(term.moments / sizes / sizes[:, None])[0] < COLLINEAR:
        detail = f"A column of {term} is constant or follows from the others, so it has no variance of its own."
        raise InvalidRequest(f"{detail} Remove it.", field="formula")


def _refuse_separation(term: RandomTerm, block: Block) -> None:
    """Laplace's approximation would give a finite variance there, but the likelihood itself has no maximum."""
    successes, failures = (np.bincount(term.block.codes, share) > 0 for share in (block.y, 1 - block.y))
    if not (successes & failures).any():
        name = shorten(term.grouping.term)
        detail = f"No level of {name} holds both outcomes, so the variance between levels is infinite."
        raise Separation(f"{detail} Fit one row for each level, without {term}.", field="formula")


def satterthwaite(found: Posterior, root: Matrix, spread: Matrix, df: float) -> tuple[Satterthwaite, Matrix]:
    """Also the changes in the random terms' covariances. The profiled scale errs in one more direction of its own."""
    optimum, system = found.optimum, found.system
    inverse = np.linalg.inv(found.dense_root) / system.scales / math.sqrt(found.scale)
    own = math.sqrt(2 / optimum.mode.df)

    def along(changes: Matrix, value: Any) -> Matrix:
        return np.concatenate([np.tensordot(spread.T, changes, 1), [own * value]])

    changes = along(inverse @ optimum.changes.covariance @ inverse.T, np.eye(len(inverse)))
    variances = found.scale * np.concatenate([each.covariance.ravel() for each in system.roots])
    uncertainty = Satterthwaite(
        root, df, changes=changes, sigma_changes=along(optimum.changes.scale / found.scale, 1.0)
    )
    return uncertainty, along(optimum.changes.variances, variances)


def effects_of(
    terms: Sequence[RandomTerm], found: Posterior, spread: Matrix, changes: Matrix
) -> tuple[list[RandomEffects], list[CrossCovariance]]:
    """`spread` is a root of the parameters' covariance. `changes` has those of the terms' covariances, flattened."""
    system, scale = found.system, found.scale
    if system.gram.cells is None:
        return [], []
    design, random, links = system.gram.cells.design, [], []
    require_memory(6 * design.size * len(found.dense_root), "the errors of the groups' effects")
    conditional = system.sparse_inverse.scaled([root.factor.T for root in system.terms])
    loadings = times_l(system.loadings(found.dense_root), system.roots) * math.sqrt(scale)
    moves = spread.T @ found.optimum.changes.effects
    for b, (term, root) in enumerate(zip(terms, system.terms, strict=True)):
        part, q = root.component, root.component.q
        own, changes = changes[:, : q * q].reshape(-1, q, q), changes[:, q * q :]
        arrays = part.of(found.effects).T, scale * conditional.cells(b, b), part.of(loadings).T, part.of(moves).T
        random.append(
            RandomEffects(term.grouping, term.slopes, scale * root.covariance, own, *map(np.ascontiguousarray, arrays))
        )
    for a, b in combinations(range(len(terms)), 2):
        cells = design.cell_places(a, b)[:, 0, 0] - design.size
        if len(cells) <= max(MOST_LINKS, design.size):
            starts = [system.terms[k].component.span.start for k in (a, b)]
            ends = design.pattern.rows()[cells].astype(np.int64), design.pattern.columns[cells].astype(np.int64)
            first, second = ends if starts[0] < starts[1] else ends[::-1]
            order = np.argsort(keys := (first - starts[0]) * len(terms[b].grouping) + second - starts[1])
            links.append(CrossCovariance(a, b, keys[order], scale * conditional.cells(a, b)[order]))
    return random, links


def _spreads(each: RandomEffects) -> tuple[Vector, Matrix]:
    """The standard deviations and correlations of the effects as they are reported."""
    covariance = each.slopes.reported @ each.covariance @ each.slopes.reported.T
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
    with np.errstate(all="ignore"):
        correlations = covariance / deviations / deviations[:, None]
    return deviations, np.where(np.abs(correlations) > 1 - UNIT_CORRELATION, np.sign(correlations), correlations)


def variance_tables(random: Sequence[RandomEffects]) -> dict[str, list[dict[str, Any]]]:
    rows, pairs = [], []
    for each in random:
        (deviations, correlations), group, names = _spreads(each), each.grouping.term, each.slopes.names
        rows += [{"group": group, "term": name, "sd": sd} for name, sd in zip(names, deviations.tolist(), strict=True)]
        pairs += [
            {"group": group, "terms": [names[i], names[j]], "value": float(correlations[i, j])}
            for i, j in combinations(range(len(names)), 2)
        ]
    return {"random": rows, "correlations": pairs} if random else {}


def effect_table(random: Sequence[RandomEffects]) -> list[dict[str, Any]]:
    """Each level's effects, with their conditional standard deviations as lme4's `ranef` gives them."""
    require_memory(80 * sum(each.effects.size for each in random), "the list of effects")
    rows = []
    for each in random:
        reported, order, labels = each.slopes.reported, each.grouping.order(), list(each.grouping.labels.values())
        levels = labels[0] if len(labels) == 1 else [":".join(map(spell, key)) for key in zip(*labels, strict=True)]
        deviations = np.sqrt(np.einsum("ij,ljk,ik->il", reported, each.conditional, reported).clip(min=0))
        for name, values, errors in zip(each.slopes.names, reported @ each.effects.T + 0.0, deviations, strict=True):
            rows += [
                {"group": each.grouping.term, "level": levels[k], "term": name, "estimate": value, "std_error": error}
                for k, value, error in zip(order.tolist(), values[order].tolist(), errors[order].tolist(), strict=True)
            ]
    return rows


def variance_notices(terms: Sequence[RandomTerm], random: Sequence[RandomEffects], found: Posterior) -> list[Notice]:
    notices, roots, inside = [], found.system.terms, list[int]()
    for term, each, root, place in zip(
        terms, random, roots, places_of([root.component for root in roots]), strict=True
    ):
        rank = root.rank
        names, group = each.slopes.names, shorten(each.grouping.term)
        if len(each.grouping) < FEW_GROUPS:
            detail = (
                f"{group} has only {len(each.grouping)} levels, so its variance is a rough guess. Unless the levels "
                f"stand for a larger population, fit them as fixed terms, as in C({next(iter(each.grouping.keys))})."
            )
            notices.append(Notice("few_groups", detail))
        if rank == 0:
            finding = f"The variance of {term} is 0: the levels of {group} differ no more than chance explains."
            advice = "The estimates are the same without that term."
        elif len(names) == 2 and abs(correlation := _spreads(each)[1][0, 1]) == 1:
            finding = f"In {term}, the correlation is {correlation:+.0f}."
            advice = "The data shows one way in which the groups differ, not two. Write || for |, or drop the slope."
        else:
            finding = f"The {len(names)} effects of {term} vary in only {rank} of their directions."
            advice = "The data would support fewer slopes, or || in place of |."
        if rank < len(names):
            notices.append(Notice("boundary_fit", f"{finding} That is the optimum, and the fit is valid. {advice}"))
        inside += range(place.start, place.stop) if rank else ()
    # Where a whole term is 0 the criterion may be all but flat, and yet have no other minimum.
    is_flat = covariance_root(found.optimum.hessian[np.ix_(inside, inside)]).shape[1] < len(inside)
    return list(dict.fromkeys(notices)) + [_UNDETERMINED] * is_flat


def intraclass_correlation(between: float, loss: Loss, noise: float, mean: float) -> float:
    """The groups' share of the variance that the other terms leave, on the scale of the link (Johnson 2014).

    `noise` is a typical row's variance under least squares, and `mean` is that of the response.
    """
    if is_binomial(loss):
        noise = LATENT_VARIANCES.get(loss.link, math.nan)
    elif isinstance(loss, Likelihood):
        excess = 1 / loss.family.theta if isinstance(loss.family, NegativeBinomialFamily) else 0.0
        noise = math.log1p(1 / mean + excess) if loss.link == "log" else math.nan
    return between / (between + noise)
