"""Any model's predictions as trees over its input columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise

from ..base.errors import InvalidRequest, listing, suggestion
from ..base.run import checkpoint, require_memory
from ..data.table import Kind, spell
from ..design.groupings import Grouping
from ..expression.columns import by_kind
from ..expression.nodes import Level, Name, Node, Number, rewrite
from ..expression.parser import parse_expression
from ..groups.model import GroupedModel
from ..model.absorbed import AbsorbedModel
from ..model.classes import ClassModel, classes_of
from ..model.cox import CoxModel
from ..model.mixed import MixedModel
from ..model.model import Model
from ..model.ordinal import OrdinalModel
from ..model.request import ScoringOptions
from ..model.scorer import Scorer
from .inputs import Inputs
from .linear import TermTrees
from .options import ExportOptions
from .tree import NAN, ZERO, Key, call, cases, indispensable, lookup, rule, total

NUMBERS_PER_COEFFICIENT = 500  # The memory of its nodes and their text, in doubles.
# The inverse of each link, and 1 less that, which keeps its digits where it is small.
_MEANS = {
    "identity": "eta",
    "inverse": "finite(1/eta)",
    "log": "finite(exp(eta))",
    "logit": "sigmoid(eta)",
    "probit": "ndtr(eta)",
    "cloglog": "-expm1(-exp(eta))",
}
_COMPLEMENTS = {"logit": "sigmoid(-eta)", "probit": "ndtr(-eta)", "cloglog": "exp(-exp(eta))"}


@dataclass(frozen=True)
class ClosedForm:
    """`outputs` are named as the columns of a file of predictions. `widths` are those of the matrices among `kinds`."""

    outputs: Mapping[str, Node]
    kinds: Mapping[str, Kind]
    widths: Mapping[str, int]


def closed_form(scorer: Scorer, options: ExportOptions) -> ClosedForm:
    """Each output is NaN wherever a prediction would be null or refused."""
    if scorer.series is not None and (lags := [name for name in scorer.inputs if name in scorer.series.calls]):
        raise InvalidRequest(
            f"This model has no closed form, as {listing(lags)} depends on other rows. Make that a column of your "
            "table, and fit the model on it.",
            field="format",
        )
    scorer.check(asked := ScoringOptions.of(untransform=options.untransform, unknown_levels=options.unknown_levels))
    scorer.check_knowledge(asked)
    first = scorer.first
    require_memory(NUMBERS_PER_COEFFICIENT * scorer.group_count * len(first.coefficients), "the export")
    builder = _FormBuilder(scorer, Inputs(scorer.inputs, first.missing_codes), options)
    outputs = builder.chances() if isinstance(first, ClassModel) else {"predictions": builder.mean()}
    if options.output is not None and options.output not in outputs:
        detail = f"This model has no output {options.output!r}. {suggestion(options.output, outputs, 'outputs')}"
        raise InvalidRequest(detail, field="output")
    chosen = outputs if options.output is None else {options.output: outputs[options.output]}
    return ClosedForm(chosen, scorer.inputs, first.widths)


class _FormBuilder:
    """`members` has each group's linear predictors. A single model is group 0."""

    def __init__(self, scorer: Scorer, inputs: Inputs, options: ExportOptions) -> None:
        self.scorer, self.inputs, self.options = scorer, inputs, options
        self.members = {group: (model, _predictors(model, terms)) for group, model, terms in self._members()}

    def _members(self) -> Iterator[tuple[int, Model, TermTrees]]:
        scorer, terms = self.scorer, TermTrees(self.inputs, self.options.unknown_levels == "average")
        if not isinstance(scorer, GroupedModel):
            yield 0, scorer.first, terms
            return
        yield from ((group, model, terms) for group, model in scorer.models.items())
        if (stack := scorer.stack) is not None:
            sizes = scorer.training.profile.sizes if scorer.training else {}
            for group, shift, slopes in zip(stack.groups.tolist(), stack.shifts, stack.coefficients, strict=True):
                model = replace(stack.template, design=replace(stack.template.design, shift=shift), coefficients=slopes)
                yield group, model, replace(terms, sizes={text: rows[group] for text, rows in sizes.items()})

    def by_group(self, values: Mapping[int, Node]) -> Node:
        if not isinstance(self.scorer, GroupedModel):
            return values[0]
        grouping = self.scorer.grouping
        entries = ((grouping.keys[group], value) for group, value in sorted(values.items()))
        return self.inputs.lookup(list(map(Name, grouping.kinds)), entries)

    def checked(self, eta: Node) -> Node:
        """NaN where it is infinite, or where an input is missing that a function or a look-up would overlook."""
        first, needed = self.scorer.first, indispensable(eta)
        optional = first.design.outline.may_have_gaps.difference(first.reading(response=False).carried)
        names = [
            Name(name, index)
            for name in self.inputs.kinds
            for index in range(first.widths.get(name, 0)) or [None]
            if name not in optional
        ]
        gaps = [self.inputs.gap(name) for name in names if name not in needed]
        return call("finite", total([eta, cases([("==", total(gaps), ZERO)], [ZERO])]) if gaps else eta)

    def mean(self) -> Node:
        scorer, link = self.scorer, self.scorer.first.loss.link_function.name
        eta = self.checked(self.by_group({group: etas[0] for group, (_, etas) in self.members.items()}))
        mean = rule(_MEANS[link], eta=eta)
        if self.options.untransform is None or scorer.transform is None:
            return mean
        smearing = scorer.profile("untransform", "the mean").smearing if self.options.untransform == "mean" else None
        if smearing is None:
            return call("finite", rule(str(scorer.transform.inverse), value=mean, lowest=0))
        offsets = [self.by_group({group: Number(float(own[group])) for group in self.members}) for own in smearing.T]
        back = partial(rule, str(scorer.transform.inverse), lowest=rule("-inf"))
        return rule("finite(s/n)", s=total([back(value=call("+", mean, at)) for at in offsets]), n=len(offsets))

    def chances(self) -> dict[str, Node]:
        """Groups need not have the same classes."""
        names = {group: list(map(spell, classes_of(model.design))) for group, (model, _) in self.members.items()}
        places = {label: k for k, label in enumerate(dict.fromkeys(x for own in names.values() for x in own))}
        found: dict[str, dict[int, Node]] = {}
        for group, (model, etas) in self.members.items():
            chances = _chances(model, list(map(self.checked, etas)))
            best = reduce(partial(call, "max"), chances)
            chosen = cases((("==", chance, best) for chance in chances), (Number(places[x]) for x in names[group]))
            own = {f"probability[{label}]": chance for label, chance in zip(names[group], chances, strict=True)}
            for name, tree in ({"predictions": best, "classes": chosen} | own).items():
                found.setdefault(name, {})[group] = tree
        outputs = {name: self.by_group(trees) for name, trees in found.items()}
        labels: dict[Key, Node] = {(float(place),): Level(0, label=label) for label, place in places.items()}
        return outputs | {"classes": lookup([outputs["classes"]], labels)}


def _predictors(model: Model, terms: TermTrees) -> list[Node]:
    checkpoint()
    design = model.design
    if design.curve is not None:
        return [terms.inputs.value(design.curve, dict(zip(model.form.names, model.coefficients.tolist(), strict=True)))]
    if isinstance(model, CoxModel):
        return [terms.predictor(design, model.slopes, constant=-float(model.centre @ model.slopes + model.level))]
    if isinstance(model, OrdinalModel):
        return [terms.predictor(design, model.slopes)]
    if isinstance(model, ClassModel):
        return [terms.predictor(design, own) for own in model.coefficients.reshape(-1, len(design.names))]
    return [total([terms.predictor(design, model.coefficients, model.low), *_level_effects(model, terms)])]


def _level_effects(model: Model, terms: TermTrees) -> Iterator[Node]:
    if isinstance(model, AbsorbedModel):
        for grouping, (*effects, mean) in zip(model.groupings, model.level_effects, strict=True):
            yield _effect(terms.inputs, grouping, effects, Number(mean) if terms.average else NAN)
    for each in model.random if isinstance(model, MixedModel) else ():
        design = each.slopes.design
        for j, own in zip(each.slopes.columns, each.effects.T, strict=True):
            effect = _effect(terms.inputs, each.grouping, own.tolist(), ZERO)
            yield effect if design is None else call("*", effect, replace(terms, average=False).column(design, j))


def _effect(inputs: Inputs, grouping: Grouping, effects: Sequence[float], other: Node) -> Node:
    """A grouping's key is a column, or the text of an expression."""
    require_memory(NUMBERS_PER_COEFFICIENT * len(grouping), "the export")
    typed = partial(by_kind, kind_of=inputs.kinds.get)
    nodes = [Name(key) if key in inputs.kinds else rewrite(parse_expression(key), typed) for key in grouping.keys]
    levels = zip(*grouping.labels.values(), strict=True)
    return inputs.lookup(nodes, zip(levels, map(Number, effects), strict=False), other)


def _chances(model: Model, etas: Sequence[Node]) -> list[Node]:
    if not isinstance(model, OrdinalModel):
        highest = reduce(partial(call, "max"), [ZERO, *etas])  # Taking it off keeps every power from overflowing.
        powers = [rule("exp(eta - highest)", eta=eta, highest=highest) for eta in (ZERO, *etas)]
        whole = total(powers)
        return [call("over", power, whole) for power in powers]
    link, ends = model.loss.link_function.name, [rule("t - eta", t=t, eta=etas[0]) for t in model.thresholds]
    below, above = ([rule(texts[link], eta=end) for end in ends] for texts in (_MEANS, _COMPLEMENTS))
    between = [
        rule("cases(end < 0, b - a, end >= 0, c - d)", end=end, a=a, b=b, c=c, d=d)
        for end, (a, b), (c, d) in zip(ends, pairwise(below), pairwise(above), strict=False)
    ]
    return [below[0], *between, above[-1]]
