"""A summary of each column, and of how the numeric ones vary together."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ..base.errors import Interrupted, InvalidRequest, Notice, RegressdError, listing
from ..base.run import checkpoint, report_progress
from ..base.threads import map_in_threads, serial_blas
from ..data.frames import Data, as_source
from ..data.gaps import Codes, suspect_missing_codes, with_missing_codes
from ..data.table import Source, Table
from .comoments import Comoments, comoments, require_room_for_covariances
from .dependence import near_dependent
from .profiles import Labels, Numbers, Variable, profile_of
from .quantiles import quartiles_of

ColumnProfile: TypeAlias = Numbers | Labels | RegressdError

FEW_ROWS = 10_000  # Starting threads would take longer than sorting these.
_STATISTICS = ("count", "missing", "mean", "std", "min", "q25", "median", "q75", "max")


@serial_blas
def describe(
    data: Data, columns: Sequence[str] | None = None, ddof: int = 1, missing_codes: Codes = None
) -> dict[str, Any]:
    """The reply of /v1/describe. A column that cannot be read is an error if it was named, and else a warning."""
    source = with_missing_codes(as_source(data), missing_codes)
    if ddof < 0:
        raise InvalidRequest(f"ddof must not be negative, got {ddof}. Samples take 1, populations 0.", field="ddof")
    names = _chosen(source, columns)
    report_progress("summarising", 0.0)
    kinds, profiles = source.reduce(partial(_survey, names), _merged, names)
    faults = [profile for profile in profiles.values() if isinstance(profile, RegressdError)]
    if faults and columns is not None:
        raise faults[0]
    numbers = {variable: profile for variable, profile in profiles.items() if isinstance(profile, Numbers)}
    report_progress("covariances", 0.0)
    moments, labels = comoments(source, list(numbers), list(numbers.values())), list(map(str, numbers))
    scaled = moments.scaled_covariance(min(ddof, source.n_rows))
    with np.errstate(over="ignore"):
        covariance = scaled * moments.units * moments.units[:, None]
        deviations = np.sqrt(scaled.diagonal()) * moments.units
    figures = {
        variable: [mean, deviation, profile.least, *quartiles.tolist(), profile.greatest]
        for (variable, profile), mean, deviation, quartiles in zip(
            numbers.items(), moments.means.tolist(), deviations.tolist(), quartiles_of(source, numbers), strict=True
        )
    }
    warnings = [*source.notices, *(Notice("column_skipped", fault.detail) for fault in faults)]
    warnings += suspect_missing_codes(source, [variable.column for variable in numbers])
    return {
        "rows": source.n_rows,
        "columns": [
            {"name": str(variable), "type": kinds[variable.column]}
            | _summary(profile, source.n_rows, figures.get(variable, ()))
            for variable, profile in profiles.items()
        ],
        "covariance": {"columns": labels, "values": covariance},
        "correlation": {"columns": labels, "values": moments.correlation()},
        "near_dependent": near_dependent(moments.joint, moments.n_joint, [labels[j] for j in moments.dense]),
        "warnings": [notice.to_dict() for notice in [*warnings, *_notices(moments, labels, source.n_rows)]],
    }


def _chosen(source: Source, columns: Sequence[str] | None) -> list[str]:
    if columns is None:
        return list(source.names)
    names = [source.resolve(name, "columns") for name in ([columns] if isinstance(columns, str) else columns)]
    if not names or len(set(names)) < len(names):
        raise InvalidRequest("columns must name one column or more, each once. Leave it out for all.", field="columns")
    return names


TableProfile: TypeAlias = tuple[dict[str, str], dict[Variable, ColumnProfile]]


def _survey(names: Sequence[str], table: Table) -> TableProfile:
    kinds: dict[str, str] = {}
    found: dict[Variable, ColumnProfile] = {}
    numeric = 0
    for name in names:
        checkpoint()
        try:
            column = table.column(name)
        except Interrupted:
            raise
        except RegressdError as fault:
            kinds[name], found[Variable(name)] = "unreadable", fault
            continue
        kinds[name] = "number" if column.kind == "matrix" else column.kind
        places = range(column.values.shape[1]) if column.kind == "matrix" else [None]
        numeric += len(places) * (column.kind != "text")
        require_room_for_covariances(numeric)  # As soon as it is known, since typing the rest takes long.
        found |= {Variable(name, place): Numbers() for place in places}
    readable = [variable for variable, profile in found.items() if isinstance(profile, Numbers)]
    run = map_in_threads if table.n_rows > FEW_ROWS else map
    for variable, profile in zip(readable, run(partial(profile_of, table), readable), strict=True):
        checkpoint()
        found[variable] = profile
    return kinds, found


def _merged(first: TableProfile, second: TableProfile) -> TableProfile:
    profiles = dict[Variable, Any](first[1])
    for variable, profile in profiles.items():
        if not isinstance(profile, RegressdError):
            # A matrix that could not be read has one entry for all of its places.
            other = second[1].get(variable) or second[1][Variable(variable.column)]
            profiles[variable] = other if isinstance(other, RegressdError) else profile + other
    return first[0], profiles


def _summary(profile: ColumnProfile, n_rows: int, figures: Sequence[float]) -> dict[str, Any]:
    summary: dict[str, Any] = dict.fromkeys(_STATISTICS)
    if not isinstance(profile, RegressdError):
        summary |= zip(_STATISTICS, (profile.count, n_rows - profile.count, *figures), strict=False)
    if isinstance(profile, Labels):
        counts = profile.frequencies
        top, times = min((counts or {}).items(), key=lambda item: (-item[1], item[0]), default=(None, None))
        summary |= {"distinct": None if counts is None else len(counts), "top": top, "top_count": times}
    return summary


def _notices(moments: Comoments, labels: Sequence[str], n_rows: int) -> list[Notice]:
    notices = []
    if gappy := [labels[j] for j in np.flatnonzero(moments.counts.diagonal() < n_rows).tolist()]:
        detail = (
            f"Values are missing in {listing(gappy)}. Each covariance and correlation uses the rows that hold both "
            f"of its columns; near_dependent uses the {moments.n_joint:,} that hold every column at least half filled."
        )
        notices.append(Notice("pairwise_rows", detail))
    if len(moments.dense) > 1 and moments.n_joint <= len(moments.dense):
        detail = (
            f"Any {len(moments.dense):,} columns are dependent on {moments.n_joint:,} rows, so near_dependent "
            "may miss sets among the later columns."
        )
        notices.append(Notice("few_rows", detail))
    return notices
