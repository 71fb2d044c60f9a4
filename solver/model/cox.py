"""Proportional hazards: each row's hazard relative to the mean row's, and its chance of surviving to given times."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..base.errors import InvalidRequest, Notice, RowText, UnknownLevel, listing
from ..base.run import require_memory
from ..data.block import Block
from ..data.rows import Rows
from ..data.sampling import without_design
from ..data.table import Kind, Label, Source, spell
from ..data.totals import Totals
from ..design.design import Design
from ..design.faults import Faults
from ..design.form import matrix_of
from ..design.reader import Reading
from ..losses.cox import Survival
from ..losses.loss import Eta
from ..losses.risk_sets import RiskSets
from ..optimize.joint.likelihood import CoefficientLayout
from .baselines import Baseline
from .document import numbers_in
from .joint import Arranged
from .metrics import Metrics
from .model import Equation, Model, Outputs
from .prediction import Prediction
from .request import PredictionOptions

CURVES = ("survival", "survival_lower", "survival_upper")


def cox_form(design: Design) -> Arranged:
    return Arranged(design, CoefficientLayout(thresholds=0), design.names[1:])


def keys_of(loss: Survival, block: Block) -> tuple[list[tuple[Label, ...]], Indices]:
    """The labels of each stratum in the block, and each row's place among them."""
    if (codes := loss.strata_in(block)) is None:
        return [()], np.zeros(len(block), int)
    columns, rows = [block.columns[name] for name in loss.groups], np.unique(codes, return_index=True)[1]
    return [tuple(column.label(column.values[row]) for column in columns) for row in rows.tolist()], codes


@dataclass(frozen=True, kw_only=True)
class CoxModel(Model):
    """`coefficients` are those of the columns after the intercept. `centre` is the mean row of the design, and
    `level` the mean offset. `formula` is the one that was asked for, and `strata` has the kinds of its columns.
    """

    kind = "cox"

    loss: Survival
    formula: str
    centre: Vector
    level: float
    strata: Mapping[str, Kind]
    baselines: Sequence[Baseline] = ()

    def state(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            "start": self.loss.start,
            "event": self.loss.event,
            "strata": [list(pair) for pair in self.strata.items()],
            "centre": self.centre.tolist(),
            "level": self.level,
            "baselines": [baseline.to_dict() for baseline in self.baselines],
        }

    @classmethod
    def restored(cls, state: Mapping[str, Any], **common: Any) -> Self:
        strata, width = dict(state["strata"]), len(common["design"].names)
        loss = Survival(start=state["start"], event=state["event"], groups=tuple(strata))
        if not all(isinstance(text, str) for text in (state["formula"], *loss.columns, *strata)):
            raise ValueError("the formula, start, event and strata must be text")
        if not set(strata.values()) <= {"number", "boolean", "date", "text"}:
            raise ValueError("the kind of a column of strata is not valid")
        if common["loss"].kind != cls.kind or len(common["coefficients"]) != width - 1 or not state["baselines"]:
            raise ValueError("the loss, the coefficients and the baselines must match the formula")
        baselines = [Baseline.from_dict(part, len(strata)) for part in state["baselines"]]
        own: dict[str, Any] = {
            "centre": numbers_in(state, "centre", width),
            "level": float(numbers_in(state, "level")),
            "loss": loss,
        }
        return cls(**common | own, formula=state["formula"], strata=strata, baselines=baselines)

    @cached_property
    def form(self) -> Arranged:
        return cox_form(self.design)

    @cached_property
    def inputs(self) -> Mapping[str, Kind]:
        return {**self.strata, **self.design.inputs}

    @cached_property
    def known_levels(self) -> Mapping[str, Collection[Label]]:
        own = {name: {baseline.key[k] for baseline in self.baselines} for k, name in enumerate(self.strata)}
        return {**own, **self.design.known_levels}

    @cached_property
    def slopes(self) -> Vector:
        """One for each column of the design, with 0 for the intercept."""
        return np.append(0.0, self.coefficients)

    @cached_property
    def terms(self) -> Sequence[str]:
        return self.design_terms

    def eta(self, block: Block) -> Vector:
        return block.linear(self.slopes) - float(self.centre @ self.slopes + self.level)

    def jacobian(self, block: Block) -> Matrix:
        return (block.x - self.centre)[:, 1:]

    def gradients(self, block: Block) -> Any:
        if block.indicators is None:
            return self.jacobian(block)
        from scipy.sparse.linalg import aslinearoperator

        centre = aslinearoperator(np.ones((len(block), 1))) @ aslinearoperator(self.centre[None, 1:])
        return aslinearoperator(matrix_of(block)[:, 1:]) - centre

    def equations(self, response: str) -> list[Equation]:
        at_mean = float((self.centre + self.design.shift) @ self.slopes + self.level)
        return [Equation("log(hazard / hazard of the mean row)", constant=-at_mean)]

    def reading(self, response: bool, lenient: bool = False) -> Reading:
        plain = super().reading(response, lenient)
        return replace(plain, carried={**dict.fromkeys(self.strata, True), **plain.carried})

    def metrics(self, rows: Rows, eta: Eta, totals: Totals | None = None) -> Metrics:
        block = without_design(rows, eta)
        sets = self.loss.risk_sets(block)
        return {"n": rows.n} | survival_metrics(sets, block.x[sets.order, 0])

    def check(self, options: PredictionOptions) -> None:
        if not np.isfinite(options.times).all():
            raise InvalidRequest("times must be finite numbers, in the units of the fit's times.", field="times")
        if options.untransform:
            raise InvalidRequest(
                "Cox regression predicts hazards, so there is nothing to untransform.", field="untransform"
            )
        super().check(replace(options, times=()))

    @cached_property
    def has_bands(self) -> bool:
        """Whether survival has intervals."""
        return self.uncertainty is not None and any(len(baseline.knots) for baseline in self.baselines)

    def _curves(self, options: PredictionOptions) -> tuple[str, ...]:
        return CURVES[: 3 if options.interval and self.has_bands else 1] if options.times else ()

    def blank_outputs(self, count: int, options: PredictionOptions) -> Outputs:
        require_memory(3 * count * len(options.times) * len(names := self._curves(options)), "every row's survival")
        own = {name: np.full((count, len(options.times)), np.nan) for name in names}
        return super().blank_outputs(count, options) | own | ({"overrun": np.zeros(count)} if own else {})

    def outputs(self, block: Block, options: PredictionOptions) -> Outputs:
        if not (names := self._curves(options)):
            return super().outputs(block, options)
        (found, places), times, eta = self._baselines_in(block), np.array(options.times, float), self.eta(block)
        hazards = np.array([np.full(len(times), np.nan) if own is None else own.at(times) for own in found])
        curves = np.full((len(names), len(block), len(times)), np.nan)
        curves[0] = np.exp(-np.exp(hazards[places] + eta[:, None]))
        if len(names) > 1 and self.uncertainty is not None:
            jacobian, members = self.jacobian(block), np.split(places.argsort(), np.bincount(places).cumsum()[:-1])
            for own, rows in zip(found, members, strict=True):
                if own is not None:
                    curves[1:, rows] = own.limits(times, eta[rows], jacobian[rows], self.uncertainty, options.level)
        overrun = np.array([own is not None and times.max() > own.end for own in found], float)[places]
        return super().outputs(block, options) | dict(zip(names, curves, strict=True)) | {"overrun": overrun}

    @cached_property
    def _by_key(self) -> dict[tuple[str, ...], Baseline]:
        return {tuple(map(spell, baseline.key)): baseline for baseline in self.baselines}

    def _baselines_in(self, block: Block) -> tuple[list[Baseline | None], Indices]:
        """That of each stratum in the block, if the fit saw it, and each row's place among them."""
        keys, places = keys_of(self.loss, block)
        return [self._by_key.get(tuple(map(spell, key))) for key in keys], places

    def rows(self, source: Source, reading: Reading) -> Rows:
        """A new stratum is a fault in rows to predict. They can still be evaluated, as that needs no baseline."""
        rows = super().rows(source, reading)
        if reading.response or reading.average or reading.faults is None or not self.strata:
            return rows
        return rows.transformed(partial(self._in_known_strata, reading.faults))

    def _in_known_strata(self, faults: Faults, block: Block) -> Block:
        found, places = self._baselines_in(block)
        known = np.array([baseline is not None for baseline in found])[places]
        new = block.take(~known)

        def error(place: int) -> UnknownLevel:
            labels = listing(new.columns[name].label(new.columns[name].values[place]) for name in self.strata)
            after = f" is in the stratum {labels}, which the fit never saw."
            return UnknownLevel(RowText("Row ", new.index[place], after), column=self.loss.groups[0])

        faults.add(new.index, error)
        return block.take(known) if len(new) else block

    def prediction(self, found: Outputs, warnings: list[Notice]) -> Prediction:
        if "survival" not in found:
            return super().prediction(found, warnings)
        detail = (
            "Some of the times lie past the end of follow-up. Survival is held at its last value, which is too high."
        )
        warnings = warnings + [Notice("extrapolation", detail)] * bool((found["overrun"] > 0).any())
        plain = super().prediction({k: v for k, v in found.items() if k not in (*CURVES, "overrun")}, warnings)
        return replace(plain, more=plain.more | {name: found[name] for name in CURVES if name in found})


def survival_metrics(sets: RiskSets, eta: Vector) -> Metrics:
    """The deviance is minus twice the log partial likelihood."""
    with np.errstate(all="ignore"):
        deviance = 2 * sets.hazards(eta).cost
    return {"n_events": int(sets.slots[-1]), "concordance": sets.concordance(eta), "deviance": deviance}


MODEL = CoxModel
