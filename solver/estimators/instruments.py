"""Two-stage least squares, as in y ~ x | d ~ z, or with absorbed effects y ~ x | firm | d ~ z."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import TINY, Indices, Matrix, Vector
from ..base.errors import FormulaSyntax, InvalidRequest, Singular, counted, listing, shorten
from ..base.run import require_memory
from ..data.block import Block
from ..data.table import Column, Source
from ..design.design import Design, build_design
from ..design.form import Linear
from ..design.outline import Outline, outline_of
from ..expression.nodes import Call, Node, bar_parts, names_in, walk
from ..expression.parser import parse_formula
from ..linalg.products import times
from ..linalg.row_products import lengths_of
from ..linalg.sparse import Factorisation
from ..losses.squared import Squared
from ..model.absorbed import without_intercept
from ..model.metrics import Metrics, ratio
from ..model.tables import JointTest
from ..optimize.dependencies import conditioning_notices
from ..optimize.factorisation import ROUNDING_ALLOWANCE, Factor
from ..optimize.solution import Solution
from ..optimize.sparse.newton import fit_coded
from ..optimize.sparse.within import factor_of
from ..optimize.two_stage import TwoStage, two_stage
from . import coded as shared
from .absorbed import Absorbed, constant_of
from .absorbed_problem import AbsorbedProblem
from .estimator import USUAL_FIELDS, Estimator
from .fit import Fit, Influence
from .problem import Problem

EXCLUDED = "\0instruments"  # The entry of `Block.columns` that holds the excluded instruments.
NOISE = 1e-10  # The share of a column that may be left when the instruments determine it, or say nothing of it.


@dataclass(frozen=True, kw_only=True)
class TwoStageSolution(Solution):
    """`scores` are the weighted slopes in the rows of `whole`, and `instrumented` the places of those terms."""

    stages: TwoStage
    whole: Block
    scores: Vector
    instrumented: Indices
    levels: Factorisation | None = None


@dataclass(frozen=True, kw_only=True)
class AbsorbedTwoStageSolution(TwoStageSolution, shared.SparseSolution):
    pass


class Instruments(Estimator):
    noun = "instruments"
    fields = USUAL_FIELDS | {"untransform"}
    has_instruments = True

    @cached_property
    def formulas(self) -> list[str]:
        """The model's own plain formula, and that with the excluded instruments too."""
        parsed = parse_formula(self.spec.formula)
        parts = bar_parts(parsed.right)
        assert parsed.instruments is not None
        has_dot = Call(".") in (*walk(parsed.right), *walk(parsed.instruments))
        if len(parts) < 2 or len(bar_parts(parsed.instruments)) > 1 or has_dot:
            raise FormulaSyntax(
                "Instruments are written y ~ x | d ~ z, where z instruments d, or y ~ 1 | d ~ z without other terms. "
                "Absorbed effects go in the middle, and every term is named, without a dot.",
                field="formula",
            )
        own = f"{parsed.response} ~ {parts[0]} + ({parts[-1]})"
        return [own, f"{own} + ({parsed.instruments})"]

    @property
    def formula(self) -> str:
        return self.formulas[-1]

    @property
    def many_passes(self) -> bool:
        return False  # The rows are held all the same, but as one block.

    def check(self) -> None:
        if not isinstance(self.spec.loss, Squared):
            detail = f"Instruments are for least squares, not for the {self.spec.loss.kind} loss."
            raise InvalidRequest(detail, field="loss")
        super().check()

    def _terms_of(self, node: Node, outline: Outline) -> set[frozenset[Node]]:
        if not names_in(node):
            return set()
        return set(map(frozenset, outline_of(f"{outline.response} ~ {node}", outline.columns).terms))

    def pose(self, source: Source) -> Problem:
        """The design is learned with the instruments, which then move out of it into `Block.columns`."""
        problem, parsed = super().pose(source), parse_formula(self.spec.formula)
        wide, parts = problem.design, bar_parts(parsed.right)
        require_memory(source.n_rows * (4 * problem.rows.width + 10), "the rows, for two-stage least squares")
        instrumented = self._terms_of(parts[-1], wide.outline)
        assert parsed.instruments is not None
        for node, role in ((parts[0], "an exogenous term"), (parsed.instruments, "an instrument")):
            if both := instrumented & self._terms_of(node, wide.outline):
                term = shorten(":".join(sorted(map(str, both.pop()))))
                raise FormulaSyntax(f"{term} is instrumented, so it cannot be {role} too.", field="formula")
        design, places = _narrowed(wide, self.formulas[0], isinstance(problem, AbsorbedProblem))
        block = problem.rows.whole()
        columns = {**block.columns, EXCLUDED: Column("matrix", np.delete(block.x.T, places, axis=0).T)}
        rows = problem.rows.joined(replace(block.with_design(block.x.T[places].T, block.offset), columns=columns))
        rows.rounding = None if rows.rounding is None else rows.rounding[places]
        return replace(problem, design=design, form=Linear(design), rows=rows, whole=rows)

    def _arranged(self, problem: Problem) -> tuple[Block, Vector, Indices, Indices]:
        """The rows as `TwoStage` has its columns, their rounding, the terms' places, and the instrumented terms."""
        design, block = problem.design, problem.rows.whole()
        terms = self._terms_of(bar_parts(parse_formula(self.spec.formula).right)[-1], design.outline)
        spans = zip(design.outline.terms, design.spans.values(), strict=True)
        late = np.array([j for term, span in spans if frozenset(term) in terms for j in span])
        early, excluded = np.delete(np.arange(len(design.names)), late), block.columns[EXCLUDED].values
        if excluded.shape[1] < len(late):
            raise InvalidRequest(
                f"{counted(len(late), 'instrumented column')} need as many instruments outside the model's terms, "
                f"but the formula has {excluded.shape[1]}.",
                field="formula",
            )
        x, places = np.empty((len(design.names) + excluded.shape[1], len(block))), np.empty(len(design.names), int)
        places[early], places[late] = np.arange(len(early)), np.arange(len(x) - len(late), len(x))
        x[places], x[len(early) : -len(late)], rounding = block.x.T, excluded.T, np.zeros(len(x))
        rounding[places] = 0.0 if problem.rows.rounding is None else problem.rows.rounding
        return block.with_design(x.T, block.offset), rounding, places, late

    def _stages(
        self,
        problem: Problem,
        columns: Matrix,
        factor: Factor,
        response: Vector,
        noise: Vector,
        places: Indices,
        late: Indices,
    ) -> TwoStage:
        stages = two_stage(columns, factor, response, noise, places, len(places) - len(late), len(noise) - len(places))
        if len(stages.unidentified):
            raise Singular(
                f"The instruments say nothing about {listing(problem.design.names[j] for j in stages.unidentified)} "
                "beyond what the other terms do, so the model is not identified. Add an instrument that does.",
                field="formula",
            )
        return stages

    def solve(self, problem: Problem) -> Solution:
        problem.require_enough_rows()
        (wide, rounding, places, late), whole, design = self._arranged(problem), problem.rows.whole(), problem.design
        norms = lengths_of(wide.x, wide.w)
        noise = NOISE * norms + ROUNDING_ALLOWANCE * rounding * math.sqrt(len(wide))
        anchor = float(whole.target[0]) * design.intercept
        wide = replace(wide, y=whole.target - anchor, offset=None)
        factor = factor_of(wide.slices(), noise)
        response = wide.transposed_times(wide.weighted(wide.y)) @ factor.root
        stages = self._stages(problem, wide.x, factor, response, noise, places, late)
        coefficients, own = stages.coefficients, stages.own
        scores = whole.weighted(whole.times(coefficients) - wide.y)
        coefficients[0] += anchor
        return TwoStageSolution(
            coefficients=coefficients,
            loss=self.spec.loss,
            rank=len(own.kept),
            unestimated=np.setdiff1d(np.arange(len(places)), own.kept).tolist(),
            redundancy=own.redundancy,
            warnings=conditioning_notices(own, design.names, design.spans),
            **_fields(stages, whole, scores, late),
        )

    def deviance_without(self, fit: Fit, columns: Sequence[int]) -> None:
        return None

    def whitener(self, fit: Fit) -> shared.Whitener:
        """The scores are those of the second stage's columns, with the model's own residuals."""
        solution = fit.solution
        assert isinstance(solution, TwoStageSolution)
        stages, whole = solution.stages, solution.whole
        root = stages.basis[:, : stages.instruments] @ stages.fitted
        parts = stages.columns, root, solution.scores, whole.w, solution.levels
        return shared.Whitener(whole, *parts, fit.scale, solution.rank)

    def influence(self, fit: Fit) -> Influence | None:
        return shared.influence_of(fit, self.whitener(fit), fit.solution.rank) if fit.has_theory else None

    def metrics(self, fit: Fit) -> Metrics:
        """The coefficients maximise no likelihood, and their F test is Wald's."""
        solution, first = fit.solution, int(fit.problem.rows.intercept)
        assert isinstance(solution, TwoStageSolution)
        explained = solution.stages.second.triangle[first:, first:] @ solution.coefficients[first:]
        test = JointTest.of(
            "", ratio(fit.scale * explained @ explained, fit.dispersion), len(explained), fit.df_residual
        )
        undefined = dict.fromkeys(("log_likelihood", "aic", "aicc", "bic"), math.nan)
        return super().metrics(fit) | undefined | {"f_statistic": test.statistic, "f_p_value": test.p_value}


class AbsorbedInstruments(Instruments, Absorbed):
    noun = "instruments and absorbed effects"
    fields = Absorbed.fields & (Instruments.fields | {"effects"})

    def solve(self, problem: Problem) -> Solution:
        return self._solve(problem)

    def _solve(self, problem: Problem) -> Solution:
        """Least squares on all the columns gives the projections, and is then moved to the two-stage coefficients."""
        assert isinstance(problem, AbsorbedProblem)
        wide, rounding, places, late = self._arranged(problem)
        coded = problem.coded(wide, rounding)
        found = fit_coded(coded, self.spec.loss, np.zeros(coded.size), constant_of(coded))
        within, p = found.within, coded.width
        assert within.factor is not None
        response = within.factor.triangle @ found.coefficients[:p]
        stages = self._stages(problem, within.columns, within.factor, response, within.noise, places, late)
        change = -found.coefficients[:p]
        change[places] += stages.coefficients
        moves, narrow = times(within.columns, change), within.narrowed(places, problem.rows.whole(), stages.own)
        coefficients = np.concatenate([stages.coefficients, found.coefficients[p:] - within.coupling @ change])
        eta, scores = found.eta + moves, np.add(found.scores, wide.weighted(moves), out=moves)
        found = replace(found, coefficients=coefficients, eta=eta, scores=scores, within=narrow, first=narrow)
        fields = self.solution_fields(problem, found) | _fields(stages, problem.rows.whole(), scores, late)
        return AbsorbedTwoStageSolution(**fields, levels=within.factorisation)

    def influence(self, fit: Fit) -> Influence | None:
        return Absorbed.influence(self, fit)

    def explained(self, fit: Fit, gain: float) -> float:
        """The residuals are not orthogonal to the terms' part."""
        assert isinstance(fit.solution, TwoStageSolution)
        stages = fit.solution.stages
        return 2 * fit.scale * float(stages.response @ stages.terms @ stages.coefficients) - gain


def _fields(stages: TwoStage, whole: Block, scores: Vector, instrumented: Indices) -> dict[str, Any]:
    """`optimality` is what the residuals still have in common with the projected terms, beside their length."""
    squares = float(scores @ (scores if whole.w is None else scores / whole.w))
    left = (scores @ stages.columns) @ stages.basis[:, : stages.instruments] @ stages.fitted
    return {
        "method": "two_stage",
        "iterations": 1,
        "objective": squares / len(whole),
        "optimality": math.sqrt(
            float(left @ left) / max(squares, NOISE * float(stages.response @ stages.response), TINY)
        ),
        "root": stages.second.root,
        "facts": {"condition_number": stages.second.condition},
        "stages": stages,
        "whole": whole,
        "scores": scores,
        "instrumented": instrumented,
    }


def _narrowed(wide: Design, formula: str, absorbed: bool) -> tuple[Design, Indices]:
    """The design of `formula` with what a `wide` one learned, and the places of its columns there."""
    outline = outline_of(formula, wide.outline.columns, wide.outline.reserved)
    kinds = {name: wide.kinds[name] for name in outline.used}
    design = build_design(outline, kinds, wide.widths, lambda key, *_: wide.learned[key])
    design, known = without_intercept(design) if absorbed else design, {name: j for j, name in enumerate(wide.names)}
    if missing := [name for name in design.names if name not in known]:
        raise FormulaSyntax(f"An instrument cannot be part of the model's term {missing[0]}.", field="formula")
    places = np.array([known[name] for name in design.names])
    return replace(design, shift=wide.shift[places]), places
