"""Which of the places where descents ended is the fit, or why none of them is."""

from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np

from ...base.arrays import Indices, Mask, Vector
from ...base.errors import NotConverged, NotFinite, Notice, RegressdError, RowText, counted, listing
from ...data.block import Block
from ...data.rows import Rows
from ...design.curve import outputs_on
from .explorer import SMALL_SAMPLE, Explorer
from .optimum import SIGNIFICANT_F, CurveDescent
from .structure import SeparableCurve

FAR_OUT = 1e6  # Times the values that the data suggests.
CANCELLED = 1e-5  # Rounding of this share of the cost shows that huge terms cancel.


def choose(
    explorer: Explorer, local: CurveDescent | None, ends: list[CurveDescent]
) -> tuple[CurveDescent, list[Notice]]:
    """`local` is where the start led. It is preferred unless another optimum is clearly lower."""
    ends = [end for end in ends if end.cost < np.inf]
    if not ends:
        raise _nowhere_finite(explorer)
    lowest = min(ends, key=lambda end: end.cost)
    settled = [end for end in ends if end.converged and not _ran_off(explorer, end)]
    level = [end for end in settled if not any(other.is_clearly_below(end) for other in settled)]
    started = [end for end in level if local is not None and end.point is local.point]
    best = min(started or level, key=lambda end: end.cost, default=None)
    # A descent that runs off reaches no optimum, but its cost still rules out one that is far higher.
    df = explorer.squares.rows.count - len(lowest.point)
    if best is None or beyond_chance(lowest.cost, best.cost - best.noise - lowest.noise, df):
        raise not_converged(explorer.squares.curve, lowest, _far_out(explorer, lowest))
    notices = []
    if local is not None and not started:
        outcome = f"led to a cost of {local.cost:.6g}" if local.cost < np.inf else "gave a curve that is not finite"
        detail = f"The start {outcome}. This fit, of cost {best.cost:.6g}, comes from a search instead."
        notices.append(Notice("start_abandoned", detail))
    if lowest.is_clearly_below(best):
        detail = (
            f"This is a local optimum, of cost {best.cost:.6g}. The cost falls to {lowest.cost:.6g} elsewhere, but "
            "reaches no minimum there. The curve may have more parameters than the data supports."
        )
        notices.append(Notice("lower_cost_in_the_limit", detail))
    return best, notices


def beyond_chance(lower: float, higher: float, df: int) -> bool:
    """Whether noise could hardly explain the gap between two costs, on `df` residual degrees of freedom."""
    return higher > lower + abs(lower) * SIGNIFICANT_F / max(df, 1)


def _ran_off(explorer: Explorer, end: CurveDescent) -> bool:
    """Whether only rounding ended the descent: parameters have merged, or huge terms cancel to their last digits."""
    curve = explorer.squares.curve
    terms = np.abs(end.triangle[:, : curve.n_linear] * end.point[: curve.n_linear]).sum()
    cancels = end.noise > CANCELLED * end.cost and terms > FAR_OUT * explorer.squares.response_length
    return bool(curve.nonlinear.any() and (cancels or not end.is_isolated) and _far_out(explorer, end).any())


@np.errstate(all="ignore")
def _far_out(explorer: Explorer, end: CurveDescent) -> Mask:
    """The parameters that have run off to sizes which nothing in the data suggests."""
    landscape = explorer.landscape(SMALL_SAMPLE)
    usual = np.quantile(np.abs(landscape.draw(200)), 0.75, axis=0)
    return np.asarray((np.abs(end.point) > FAR_OUT * np.fmax(usual, np.abs(explorer.hints))) & ~end.idle)


def _nowhere_finite(explorer: Explorer) -> RegressdError:
    curve, pool = explorer.squares.curve, explorer.pool
    points = explorer.landscape(SMALL_SAMPLE).draw(50)
    finite = np.sum([np.isfinite(curve.values(point, pool)) for point in points], axis=0)
    before = "The curve or its cost is not finite for any parameters that were tried, most often in row "
    after = (
        ". Look for a logarithm or root of a negative number, a division by zero or an overflow, and check the bounds."
    )
    return NotFinite(RowText(before, pool.index[finite.argmin()], after), field="formula")


def not_converged(curve: SeparableCurve, end: CurveDescent, far_out: Mask) -> RegressdError:
    if end.obstacle is not NotConverged:
        detail = f"The {end.loss.kind} loss has no minimum for this curve: it falls as the curve grows without limit."
        return end.obstacle(f"{detail} Check the loss and the response, or give bounds.", field="loss")
    moving = listing(compress(curve.names, far_out))
    cause = (
        f"keeps falling toward infinite values of {moving}" if moving else "was still falling when the descent ended"
    )
    return NotConverged(
        f"The curve has no best fit that could be found: the cost {cause}. The data may not show the whole shape, or "
        "an input may lie far from zero. Simplify the curve, centre the input, or give bounds.",
        last_iterate=dict(zip(curve.written, curve.to_written(end.point).tolist(), strict=True)),
    )


def refuse_poles(explorer: Explorer, end: CurveDescent, search: Callable[[Rows], list[CurveDescent]]) -> None:
    """An error if the rows that can have no pole, fitted alone by `search`, give a far better curve that has one.

    A falling power law has a pole at x = 0. The best finite curve is then a flat line, which says nothing of the data.
    """
    rows, curve = explorer.squares.rows, explorer.squares.curve
    is_regular = partial(_is_regular, curve, end.point)
    if end.cost == np.inf or not len(end.point) < np.count_nonzero(is_regular(explorer.pool)) < len(explorer.pool):
        return
    rest = rows.subset(is_regular)
    if (other := min(search(rest), key=lambda found: found.cost, default=None)) is None:
        return
    poles = np.concatenate(rows.collect(partial(_undefined_rows, curve, other.point)))
    cost = other.loss.cost(rest, partial(curve.values, end.point))
    if len(poles) and beyond_chance(other.cost + other.noise, cost, rest.count - len(end.point)):
        values = ", ".join(f"{name} = {value:.4g}" for name, value in zip(curve.names, other.point, strict=True))
        after = f" and {counted(len(poles) - 1)} besides" * (len(poles) > 1) + (
            ", where it divides by 0 or takes a negative power of 0. No curve that is finite there fits nearly as "
            "well. Leave such rows out with subset, or shift the input, as in (x + c)^b."
        )
        detail = RowText(f"The curve that fits the other rows ({values}) is not finite in row ", poles[0], after)
        raise NotFinite(detail, field="formula")


@np.errstate(all="ignore")
def _is_regular(curve: SeparableCurve, point: Vector, block: Block) -> Mask:
    parts = outputs_on(curve.singular, curve.names, point, block)
    return np.asarray((np.isfinite(parts) & (parts != 0)).all(axis=0))


@np.errstate(all="ignore")
def _undefined_rows(curve: SeparableCurve, point: Vector, block: Block) -> Indices:
    return block.index[~np.isfinite(curve.values(point, block))]
