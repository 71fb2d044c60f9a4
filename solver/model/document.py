"""A model as plain JSON, and back. A document is checked like any other input.

It holds the formula, what the formula learned, and numbers: no training rows and no code. A change
to what any of these mean needs a new `FORMAT`, and the old one must still load.
"""

import importlib
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, TypeVar, get_args

import numpy as np

from ..base.arrays import Matrix
from ..base.errors import InvalidRequest, shorten
from ..data.table import Kind
from ..design.design import build_design
from ..design.lags import Series
from ..design.learner import SIZES
from ..design.outline import outline_of
from ..design.weighting import Weighting
from ..losses import loss_of
from ..optimize.solution import Redundancy
from .model import Model
from .profile import Profile, Training
from .scorer import Scorer
from .uncertainty import SKETCHED, Uncertainty, sketch

S = TypeVar("S", bound=Scorer)

# Format 1 has "working" under the name "coefficients", and lacks "precision", "missing_codes", "kind", "state",
# "series", "training", "resolution" and the levels' numbers of rows.
FORMAT = 2
_KINDS = ("absorbed", "sparse", "mixed", "multinomial", "ordinal", "cox")


def document_of(model: Model) -> dict[str, Any]:
    design, uncertainty, redundancy = model.design, model.uncertainty, model.redundancy
    return {
        "format": FORMAT,
        "formula": design.outline.formula,
        "coefficients": usable_coefficients(model),
        "parameters": list(design.outline.parameters),
        "columns": list(design.outline.columns),
        "reserved": list(design.outline.reserved),
        "kinds": dict(design.kinds),
        "widths": dict(design.widths),
        "learned": dict(design.learned),
        "shift": design.shift.tolist(),
        "loss": model.loss.to_dict(),
        "working": model.coefficients.tolist(),
        "low": None if model.low is None else model.low.tolist(),
        "uncertainty": uncertainty and _uncertainty_part(uncertainty),
        "redundancy": redundancy and {name: part.tolist() for name, part in vars(redundancy).items()},
        "precision": {field: text for text, field in model.precision.fields.items()},
        "missing_codes": None if model.missing_codes is None else list(model.missing_codes),
        **({"kind": model.kind, "state": model.state()} if model.kind else {}),
        **knowledge_of(model),
    }


def usable_coefficients(model: Model) -> dict[str, float]:
    """By term, for the columns as they are written. Predictions use the `working` ones, with shifted columns."""
    return dict(zip(model.form.names, model.form.reported(model.coefficients, model.low).tolist(), strict=True))


def knowledge_of(scorer: Scorer) -> dict[str, Any]:
    """The entries for the fields of a `Scorer`."""
    series, training = scorer.series, scorer.training
    return ({"series": asdict(series)} if series else {}) | (
        {"training": training.profile.to_dict()} if training else {}
    )


def with_knowledge(scorer: S, document: Mapping[str, Any]) -> S:
    series = Series.from_dict(document["series"]) if document.get("series") else None
    profile = Profile.from_dict(document["training"], scorer.group_count) if document.get("training") else None
    if profile and profile.centres and list(profile.centres) != list(scorer.first.terms):
        raise ValueError("the training profile must have a mean for each term")
    sizes, categories = profile.sizes if profile else {}, scorer.design.categories
    if any(sizes[each.text].shape[1] != len(each.levels) for each in categories if each.text in sizes):
        raise ValueError("the training profile must have a count for each level")
    return (
        replace(scorer, series=series, training=Training(profile) if profile else None) if series or profile else scorer
    )


@contextmanager
def checking(document: Mapping[str, Any]) -> Iterator[None]:
    """Whatever goes wrong in reading a document is the document's fault."""
    try:
        if document["format"] not in range(1, FORMAT + 1):
            given = shorten(repr(document["format"]))
            raise InvalidRequest(f"The model has format {given}; this release reads up to {FORMAT}.")
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InvalidRequest(f"This is not a whole model document: {shorten(fault, 200)}.") from None


def load_single(document: Mapping[str, Any]) -> Model:
    """The model that `to_dict` described."""
    with checking(document):
        return with_knowledge(_load(document), document)


def _class_of(kind: str | None) -> type[Model]:
    if kind is None:
        return Model
    if kind not in _KINDS:
        raise ValueError(f"there is no kind of model {kind!r}")
    found: type[Model] = importlib.import_module(f".{kind}", __package__).MODEL
    return found


def _load(document: Mapping[str, Any]) -> Model:
    names = [_texts(document, field) for field in ("columns", "reserved", "parameters")]
    outline, loss = outline_of(document["formula"], *names), loss_of(document["loss"])
    kinds = {name: document["kinds"][name] for name in outline.used}
    widths = {name: document["widths"][name] for name, kind in kinds.items() if kind == "matrix"}
    if not set(kinds.values()) <= set(get_args(Kind)) or not all(type(n) is int and n > 0 for n in widths.values()):
        raise ValueError("a column's kind or width is not valid")

    def recall(key: str, *_lesson: Any) -> Any:
        return document["learned"].get(key) if key.endswith(SIZES) else document["learned"][key]

    design = build_design(outline, kinds, widths, recall, loss.classes)
    design = replace(design, shift=numbers_in(document, "shift", len(design.names)))
    kind, codes = _class_of(document.get("kind")), document.get("missing_codes")
    working = "working" if document["format"] > 1 else "coefficients"
    count = len(document[working] if kind.kind else outline.parameters or design.names)
    precision = Weighting(**document.get("precision", {}))
    if not all(isinstance(text, str) for text in precision.fields) or precision.frequency or precision.subset:
        raise ValueError("precision must give weights or sigma as text")
    if codes is not None and not (isinstance(codes, list) and all(isinstance(c, str | int | float) for c in codes)):
        raise ValueError("missing_codes must be a list of numbers and labels")
    return kind.restored(
        document.get("state", {}),
        design=design,
        loss=loss,
        coefficients=numbers_in(document, working, count),
        low=None if document["low"] is None else numbers_in(document, "low", count),
        uncertainty=_uncertainty(document["uncertainty"], count) if document["uncertainty"] else None,
        redundancy=_redundancy(document["redundancy"], len(design.names)) if document["redundancy"] else None,
        precision=precision,
        missing_codes=codes,
    )


def _texts(document: Mapping[str, Any], field: str) -> list[str]:
    if not isinstance(names := document[field], list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{field} must be a list of names")
    return names


def numbers_in(document: Mapping[str, Any], field: str, *shape: int) -> Matrix:
    """A -1 in `shape` allows any size."""
    array = np.array(document[field], dtype=float)
    if not array.size and math.prod(shape) == 0:
        return np.zeros([max(size, 0) for size in shape])
    fits = array.ndim == len(shape) and all(want in (-1, got) for want, got in zip(shape, array.shape, strict=True))
    if not fits or not np.isfinite(array).all():
        raise ValueError(f"{field} must be finite numbers that match the formula's terms")
    return array


def _uncertainty_part(uncertainty: Uncertainty) -> dict[str, Any]:
    df, least = None if math.isinf(uncertainty.df) else uncertainty.df, uncertainty.resolution
    part = {"root": uncertainty.root.tolist(), "df": df, "sigma": uncertainty.sigma}
    if least is None:
        return part
    return part | {"resolution": (least @ sketch(len(least.T)) if len(least.T) > SKETCHED else least).tolist()}


def _uncertainty(part: Mapping[str, Any], count: int) -> Uncertainty:
    df = math.inf if part["df"] is None else float(numbers_in(part, "df"))
    sigma = None if part["sigma"] is None else float(numbers_in(part, "sigma"))
    if df <= 0 or (sigma or 0) < 0:
        raise ValueError("df and sigma must be positive")
    resolution = numbers_in(part, "resolution", count, -1) if "resolution" in part else None
    return Uncertainty(numbers_in(part, "root", count, -1), df, sigma, resolution)


def _redundancy(part: Mapping[str, Any], width: int) -> Redundancy:
    columns = numbers_in(part, "columns", -1).astype(int)
    if not np.array_equal(columns, np.intersect1d(columns, np.arange(width))):
        raise ValueError("the redundant columns must be distinct terms, in order")
    combinations = numbers_in(part, "combinations", width - len(columns), len(columns))
    return Redundancy(columns, combinations, numbers_in(part, "scales", len(columns)))
